//! Builds a consistent store from the records in a backup or a damaged file.
//!
//! A damaged file is also scanned for earlier copies of the missing records. An application from
//! such a copy is as safe as one from a backup, since the core holds every restored application
//! until a node or an administrator confirms it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::Deserialize;
use spinnery_records::{ApplicationId, Timestamp};

use super::report::{Report, damage_of};
use crate::core::SavedApplication;
use crate::store::embedded::{Confidence, FoundRecord, Inspection, RecordName, StoreImage};
use crate::store::loading::Startup;
use crate::store::{FORMAT, History, Section, is_cluster_record, is_delegation_token};

/// How far a restore raises the epoch at least. It is meant to exceed the starts between two
/// backups, in case the clock is wrong.
const MIN_EPOCH_JUMP: u32 = 1000;

/// The few fields of an application's record that salvaging needs, mainly to order its versions and
/// to order applications by their end.
#[derive(Clone, Copy, Default, Deserialize)]
struct ApplicationSummary {
    saved_at: u64,
    finished_at: Option<u64>,
    is_unmanaged: bool,
}

impl ApplicationSummary {
    fn of(value: &[u8]) -> Self {
        FORMAT.open(value).unwrap_or_default()
    }
}

/// The best value found so far for one record.
struct Candidate {
    value: Vec<u8>,
    confidence: Confidence,
    /// Whether another value was found that is as likely to be the latest.
    is_ambiguous: bool,
}

/// Collects the best value of each record from a backup or a damaged file.
#[derive(Default)]
pub struct Salvage {
    candidates: BTreeMap<RecordName, Candidate>,
    /// Records that were found in their place, and could not be read.
    unreadable: BTreeSet<RecordName>,
}

impl Salvage {
    pub fn read(&mut self, image: &StoreImage) -> io::Result<Inspection> {
        let inspection = image.read(&mut |found| self.consider(&found))?;
        if !inspection.damage.is_empty() {
            image.scan(&mut |found| self.consider(&found))?;
        }
        Ok(inspection)
    }

    fn consider(&mut self, found: &FoundRecord) -> io::Result<()> {
        // A token may have been cancelled since this copy of it was written.
        if is_delegation_token(found.name) {
            return Ok(());
        }
        // The history is rebuilt from the applications, and records that were set aside are of no
        // use.
        if matches!(found.section, Section::History | Section::Damaged) || found.name == "history" {
            return Ok(());
        }
        let record = RecordName::new(found.section, found.name);
        let is_known = found.section != Section::Cluster || is_cluster_record(found.name);
        if !is_known || damage_of(found)?.is_some() {
            if found.confidence != Confidence::Scanned {
                self.unreadable.insert(record);
            }
            return Ok(());
        }
        let rank = |confidence, value| (confidence, version_of(&record, value));
        match self.candidates.get_mut(&record) {
            Some(known)
                if rank(known.confidence, &known.value) > rank(found.confidence, found.value) => {}
            Some(known)
                if rank(known.confidence, &known.value) == rank(found.confidence, found.value) =>
            {
                let is_application = matches!(found.section, Section::Unended | Section::Ended);
                known.is_ambiguous |= known.value != found.value && !is_application;
            }
            _ => {
                let value = found.value.to_vec();
                let confidence = found.confidence;
                self.candidates
                    .insert(record, Candidate { value, confidence, is_ambiguous: false });
            }
        }
        Ok(())
    }

    /// Builds the restored store's records. The report's damage lists what is lost or may be out of
    /// date.
    pub fn finish(mut self, max_completed: u64) -> (Records, Report) {
        let mut report = Report::default();
        let ambiguous = self.candidates.extract_if(.., |_, candidate| candidate.is_ambiguous);
        self.unreadable.extend(ambiguous.map(|(record, _)| record));
        let is_empty = self.candidates.is_empty();
        let [cluster, unended, mut launches, ended] =
            [Section::Cluster, Section::Unended, Section::Launches, Section::Ended]
                .map(|section| self.take(section));

        let mut records = Records::default();
        let mut restored = BTreeSet::new();
        for (name, candidate) in cluster {
            if candidate.confidence == Confidence::Scanned && !matches!(&*name, "run" | "keys") {
                report.damage.push(format!("the cluster's {name} may be out of date"));
            }
            restored.insert(name.clone());
            records.add(Section::Cluster, name, candidate.value);
        }
        if !restored.contains("keys") && !is_empty {
            let effect = "running ApplicationMasters need another attempt";
            report.damage.push(format!("the signing keys are lost, so {effect}"));
        }

        for (name, candidate) in unended {
            let Ok(mut saved) = FORMAT.open::<SavedApplication>(&candidate.value) else { continue };
            // An application that ends during a backup of ZooKeeper is in both sections.
            if ended.contains_key(&name) {
                continue;
            }
            match launches.remove(&name) {
                Some(launch) => records.add(Section::Launches, name.clone(), launch.value),
                None if ApplicationSummary::of(&candidate.value).is_unmanaged => {}
                None => report.damage.push(format!("the launch context of {name} is lost")),
            }
            if candidate.confidence == Confidence::Scanned {
                report.damage.push(format!("the record of {name} may be out of date"));
            }
            saved.mark_restored();
            report.unended.push(saved.id());
            restored.insert(name.clone());
            records.add(Section::Unended, name, FORMAT.seal(&saved));
        }
        restored.extend(ended.keys().cloned());
        report.ended = records.add_ended(ended, max_completed);

        // An intact backup of ZooKeeper can have the launch context of a later submission.
        let is_damaged = !self.unreadable.is_empty();
        let orphans = launches
            .into_iter()
            .filter(|(_, launch)| is_damaged || launch.confidence != Confidence::Verified);
        let lost = orphans
            .map(|(name, _)| name)
            .chain(self.unreadable.into_iter().map(|record| record.name));
        let is_name =
            |name: &String| is_cluster_record(name) || name.parse::<ApplicationId>().is_ok();
        let lost: BTreeSet<String> =
            lost.filter(|name| is_name(name) && !restored.contains(name)).collect();
        report.damage.extend(lost.iter().map(|name| format!("the record of {name} is lost")));
        (records, report)
    }

    fn take(&mut self, section: Section) -> BTreeMap<String, Candidate> {
        let taken = self.candidates.extract_if(.., |record, _| record.section == section);
        taken.map(|(record, candidate)| (record.name, candidate)).collect()
    }
}

/// A number that is higher for a later version of a record, if its content shows that.
fn version_of(RecordName { section, name }: &RecordName, value: &[u8]) -> u64 {
    match (section, name.as_str()) {
        (Section::Unended | Section::Ended, _) => ApplicationSummary::of(value).saved_at,
        (Section::Cluster, "run") => {
            FORMAT.open::<Startup>(value).map_or(0, |run| run.epoch.into())
        }
        _ => 0,
    }
}

/// The last start that a store records, if that can be read.
pub fn last_startup_in(image: &StoreImage) -> Option<Startup> {
    let mut run = None;
    let mut visit = |found: FoundRecord| {
        if (found.section, found.name) == (Section::Cluster, "run") {
            run = FORMAT.open(found.value).ok();
        }
        Ok(())
    };
    image.read(&mut visit).ok()?;
    run
}

/// The complete contents of a restored store.
#[derive(Default)]
pub struct Records {
    values: Vec<RestoredRecord>,
    epoch: u32,
}

struct RestoredRecord {
    section: Section,
    name: String,
    value: Vec<u8>,
}

impl Records {
    fn add(&mut self, section: Section, name: String, value: Vec<u8>) {
        self.values.push(RestoredRecord { section, name, value });
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Section, &str, &[u8])> {
        self.values.iter().map(|record| (record.section, record.name.as_str(), &record.value[..]))
    }

    /// Raises the epoch above that of any start since the backup, so that no container id is used
    /// twice. `replaced` is the last start of the store that is replaced, if that is known.
    pub fn jump_epoch(&mut self, replaced: Option<Startup>, now: Timestamp) {
        let is_run = |record: &mut RestoredRecord| {
            record.section == Section::Cluster && record.name == "run"
        };
        let stored = self.values.extract_if(.., is_run).next();
        let stored = stored.and_then(|record| FORMAT.open::<Startup>(&record.value).ok());
        let mut run = Startup::after_unknown(now);
        for known in stored.into_iter().chain(replaced) {
            run.epoch = run.epoch.max(known.epoch.saturating_add(MIN_EPOCH_JUMP));
            run.cluster_timestamp = run.cluster_timestamp.max(known.cluster_timestamp);
        }
        self.epoch = run.epoch;
        self.add(Section::Cluster, "run".to_owned(), FORMAT.seal(&run));
    }

    pub fn next_epoch(&self) -> u32 {
        self.epoch.saturating_add(1)
    }

    /// Adds the latest ended applications, numbered in the order of their ends. Returns how many.
    fn add_ended(&mut self, ended: BTreeMap<String, Candidate>, limit: u64) -> u64 {
        let mut ended = Vec::from_iter(ended);
        ended.sort_by_cached_key(|(_, candidate)| {
            ApplicationSummary::of(&candidate.value).finished_at
        });
        let excess = ended.len().saturating_sub(usize::try_from(limit).unwrap_or(usize::MAX));
        let mut history = History::default();
        for (name, candidate) in ended.into_iter().skip(excess) {
            self.add(Section::History, history.next.to_string(), FORMAT.seal(&name));
            self.add(Section::Ended, name, candidate.value);
            history.next += 1;
        }
        if history.next > 0 {
            self.add(Section::Cluster, "history".to_owned(), FORMAT.seal(&history));
        }
        history.next
    }
}
