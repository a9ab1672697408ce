//! Loads a store at start-up, sets damaged records aside, and begins a new epoch.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spinnery_records::Timestamp;
use spinnery_storage::{OpenError, Unreadable};
use spinnery_tls::CertificateAuthority;
use tracing::error;

use super::{
    Backend, CERTIFICATE_AUTHORITY, CLIENT_TOKEN_SECRET, Change, DELEGATION_KEYS,
    DELEGATION_SEQUENCE, FORMAT, History, Section, Store, delegation_token_name,
    is_delegation_token,
};
use crate::core::{EncodedLaunchContext, Recovered, SavedApplication};
use crate::delegation::{SavedDelegation, SavedToken};
use crate::keys::{ClientTokenSecret, SavedKeys};

/// How many values are in memory at once, in their stored form.
const READ_BATCH_SIZE: usize = 256;
const MILLIS_PER_HOUR: u64 = 3_600_000;

/// The parameters for opening a store.
pub struct StoreOptions {
    pub now: Timestamp,
    /// The lowest epoch that this start may have.
    pub first_epoch: u32,
    /// How many of the latest completed applications to load.
    pub completed_in_memory: u64,
    /// How many completed applications the store keeps.
    pub completed_in_store: u64,
}

/// What a store held when it was opened.
pub struct Contents {
    /// The state from which the core recovers.
    pub recovered: Recovered,
    /// The master keys for tokens.
    pub keys: SavedKeys,
    pub security: SavedSecurity,
}

/// What only the store of a secured cluster holds.
#[derive(Default)]
pub struct SavedSecurity {
    pub delegation: SavedDelegation,
    pub client_token_secret: Option<ClientTokenSecret>,
    pub certificate_authority: Option<CertificateAuthority>,
}

/// The record `run`, which identifies the ResourceManager's latest start.
#[derive(Serialize, Deserialize)]
pub(super) struct Startup {
    pub epoch: u32,
    pub cluster_timestamp: u64,
}

impl Startup {
    /// A start for a cluster whose earlier starts are not known. Its epoch is the number of hours
    /// since 1970, which exceeds any cluster's restarts and fits in a container's id.
    pub fn after_unknown(now: Timestamp) -> Self {
        let epoch = u32::try_from(now.0 / MILLIS_PER_HOUR).unwrap_or(u32::MAX);
        Startup { epoch, cluster_timestamp: now.0 }
    }
}

/// Decodes an application's record. One that is stored under another application's id counts as
/// damaged, because it would never be replaced or deleted.
pub(super) fn open_application(name: &str, value: &[u8]) -> Result<SavedApplication, Unreadable> {
    let saved: SavedApplication = FORMAT.open(value)?;
    if saved.id().to_string() != name {
        return Err(Unreadable::Damaged(format!("it belongs to {}", saved.id())));
    }
    Ok(saved)
}

/// Decodes a delegation token's record. One that is stored under another's name counts as damaged,
/// because cancelling the token would not delete it.
pub(super) fn open_delegation_token(name: &str, value: &[u8]) -> Result<SavedToken, Unreadable> {
    let saved: SavedToken = FORMAT.open(value)?;
    if delegation_token_name(saved.sequence_number) != name {
        return Err(Unreadable::Damaged(format!("it belongs to token {}", saved.sequence_number)));
    }
    Ok(saved)
}

pub(super) fn open_authority(value: &[u8]) -> Result<CertificateAuthority, Unreadable> {
    let authority = CertificateAuthority::from_stored(FORMAT.open_bytes(value)?);
    authority.map_err(|error| Unreadable::Damaged(error.to_string()))
}

/// The state of loading a store.
struct Loader {
    store: Store,
    /// The changes that repair damage. They are written only after everything has been read, so
    /// that a store with a newer format is left untouched.
    repairs: Vec<Change>,
    damaged: BTreeSet<(Section, String)>,
}

impl Store {
    /// Loads a store, repairs it and records a new start.
    pub fn open(
        backend: Box<dyn Backend>,
        opening: &StoreOptions,
    ) -> Result<(Self, Contents), OpenError> {
        let store = Store {
            backend,
            history: History::default(),
            max_completed: opening.completed_in_store,
        };
        let mut loader = Loader { store, repairs: Vec::new(), damaged: BTreeSet::new() };
        let run = loader.next_startup(opening)?;
        let keys = SavedKeys::resumed(loader.cluster_record("keys")?, opening.now);
        let labels = loader.cluster_record("labels")?.unwrap_or_default();
        let drains = loader.cluster_record("drains")?.unwrap_or_default();
        let nodes = loader.cluster_record("nodes")?.unwrap_or_default();
        let ledgers = loader.cluster_record("ledgers")?;
        let security = loader.security()?;
        let unfinished = loader.unfinished()?;
        let mut completed = loader.latest_completed(opening.completed_in_memory)?;
        // An application in both sections is unfinished: a crash cut the write of its end short, so
        // the end was never acknowledged.
        let unfinished_ids: BTreeSet<_> = unfinished.iter().map(|(saved, _)| saved.id()).collect();
        completed.retain(|saved| !unfinished_ids.contains(&saved.id()));

        loader.erase_damaged_secrets()?;

        let Loader { mut store, repairs, .. } = loader;
        if !repairs.is_empty() {
            store.backend.write(&repairs)?;
        }
        let start = [("run", FORMAT.seal(&run)), ("keys", FORMAT.seal(&keys))];
        store.backend.write(&start.map(|(name, value)| Section::Cluster.put(name, value)))?;
        let epoch = run.epoch;
        let cluster_timestamp = Timestamp(run.cluster_timestamp);
        let recovered = Recovered {
            epoch,
            cluster_timestamp,
            unfinished,
            completed,
            labels,
            drains,
            nodes,
            ledgers,
        };
        Ok((store, Contents { recovered, keys, security }))
    }
}

impl Loader {
    fn next_startup(&mut self, opening: &StoreOptions) -> Result<Startup, OpenError> {
        let now = opening.now.0;
        let run = match self.cluster_record::<Startup>("run")? {
            Some(last) => Startup {
                epoch: last.epoch.saturating_add(1),
                // The clock may have been set back since.
                cluster_timestamp: now.max(last.cluster_timestamp.saturating_add(1)),
            },
            None if self.store.backend.names(Section::Cluster)?.is_empty() => {
                Startup { epoch: 0, cluster_timestamp: now }
            }
            None => {
                error!("the store does not tell its last epoch, so the epoch jumps");
                Startup::after_unknown(opening.now)
            }
        };
        Ok(Startup { epoch: run.epoch.max(opening.first_epoch), ..run })
    }

    fn security(&mut self) -> Result<SavedSecurity, OpenError> {
        let mut names = self.store.backend.names(Section::Cluster)?;
        names.retain(|name| is_delegation_token(name));
        let tokens = self.read(Section::Cluster, &names, open_delegation_token)?;
        let delegation = SavedDelegation {
            keys: self.cluster_record(DELEGATION_KEYS)?.unwrap_or_default(),
            sequence: self.cluster_record(DELEGATION_SEQUENCE)?.unwrap_or_default(),
            tokens: tokens.into_values().collect(),
        };
        let name = [CERTIFICATE_AUTHORITY.to_owned()];
        let mut authorities =
            self.read(Section::Cluster, &name, |_, value| open_authority(value))?;
        Ok(SavedSecurity {
            delegation,
            client_token_secret: self.cluster_record(CLIENT_TOKEN_SECRET)?,
            certificate_authority: authorities.remove(CERTIFICATE_AUTHORITY),
        })
    }

    /// Erases the bytes of damaged secrets, which version 0.1.0 kept.
    fn erase_damaged_secrets(&mut self) -> Result<(), OpenError> {
        let mut names = self.store.backend.names(Section::Damaged)?;
        let is_rewritten = |name: &String| {
            self.repairs
                .iter()
                .any(|change| change.section == Section::Damaged && change.name == *name)
        };
        names.retain(|name| Section::Damaged.holds_secret(name) && !is_rewritten(name));
        for (name, value) in names.iter().zip(self.store.backend.get(Section::Damaged, &names)?) {
            if value.is_some_and(|value| !value.is_empty()) {
                self.repairs.push(Section::Damaged.put(name, Vec::new()));
            }
        }
        Ok(())
    }

    /// Reads the unfinished applications with their launch contexts, and deletes the launch
    /// contexts that belong to none.
    fn unfinished(
        &mut self,
    ) -> Result<Vec<(SavedApplication, Option<EncodedLaunchContext>)>, OpenError> {
        let names = self.store.backend.names(Section::Launches)?;
        let launch =
            |_: &str, value: &[u8]| Ok(EncodedLaunchContext(FORMAT.open_bytes(value)?.into()));
        let mut launches = self.read(Section::Launches, &names, launch)?;
        let names = self.store.backend.names(Section::Unended)?;
        let applications = self.read(Section::Unended, &names, open_application)?;
        let with_launch = |(name, saved)| (saved, launches.remove(&name));
        let unfinished = applications.into_iter().map(with_launch).collect();
        self.repairs.extend(launches.into_keys().map(|name| Section::Launches.delete(name)));
        Ok(unfinished)
    }

    /// Reads the `count` latest completed applications, oldest first.
    fn latest_completed(&mut self, count: u64) -> Result<Vec<SavedApplication>, OpenError> {
        let history = match self.cluster_record("history")? {
            Some(history) => history,
            None => {
                let names = self.store.backend.names(Section::History)?;
                let numbers = || names.iter().filter_map(|name| name.parse::<u64>().ok());
                History {
                    first: numbers().min().unwrap_or(0),
                    next: numbers().max().map_or(0, |last| last.saturating_add(1)),
                }
            }
        };
        self.store.history = history;
        let numbers = history.next.saturating_sub(count).max(history.first)..history.next;
        let numbers: Vec<String> = numbers.map(|number| number.to_string()).collect();
        let ids = self.store.ids_in_history(&numbers)?;
        let names: Vec<String> = ids.iter().map(ToString::to_string).collect();
        let mut completed = self.read(Section::Ended, &names, open_application)?;
        Ok(names.iter().filter_map(|name| completed.remove(name)).collect())
    }

    fn cluster_record<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, OpenError> {
        Ok(self
            .read(Section::Cluster, &[name.to_owned()], |_, value| FORMAT.open(value))?
            .remove(name))
    }

    fn read<T>(
        &mut self,
        section: Section,
        names: &[String],
        decode: impl Fn(&str, &[u8]) -> Result<T, Unreadable>,
    ) -> Result<BTreeMap<String, T>, OpenError> {
        let mut records = BTreeMap::new();
        for names in names.chunks(READ_BATCH_SIZE) {
            for (name, value) in names.iter().zip(self.store.backend.get(section, names)?) {
                let Some(value) = value else { continue };
                match decode(name, &value) {
                    Ok(record) => drop(records.insert(name.clone(), record)),
                    Err(Unreadable::Newer(version)) => {
                        return Err(FORMAT.newer(version.into()));
                    }
                    Err(Unreadable::Damaged(cause)) => self.set_aside(section, name, value, &cause),
                }
            }
        }
        Ok(records)
    }

    /// Moves a damaged record to the `damaged` section, without its bytes if it is a secret.
    fn set_aside(&mut self, section: Section, name: &str, value: Vec<u8>, cause: &str) {
        if self.damaged.insert((section, name.to_owned())) {
            let place = format!("{}.{name}", section.name());
            error!(?place, ?cause, "a stored record is damaged, and is set aside");
            let kept = if section.holds_secret(name) { Vec::new() } else { value };
            self.repairs.push(Section::Damaged.put(place, kept));
            // The record `run` is overwritten instead, so that the store always has one.
            if (section, name) != (Section::Cluster, "run") {
                self.repairs.push(section.delete(name));
            }
        }
    }
}
