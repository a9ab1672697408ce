//! Reads the store at the start, and sets aside what is damaged.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use spinnery_protocol::security::ContainerToken;
use spinnery_records::{ApplicationId, AttemptId, ContainerId, ResourceTypes};
use spinnery_storage::{OpenError, Unreadable};

use super::records::{
    SavedApplication, SavedEnd, SavedKey, SavedKeys, SavedLeader, SavedNode, SavedResource,
    SavedRun, SavedSilence, SavedStop,
};
use super::{FORMAT, Kind, MAX_RECORD_BYTES};
use crate::start_request::{self, StartRequest};

/// Room for a record's version and checksum.
const MAX_FILE_BYTES: u64 = MAX_RECORD_BYTES as u64 + 64;
/// How the names of the files that are not records begin.
const OTHER_FILES: [&str; 3] = ["VERSION", "draft", "damaged."];

/// All that a store held when it was opened.
#[derive(Default)]
pub struct Contents {
    /// Whether a NodeManager has run on this store before.
    pub is_used: bool,
    pub node: Option<SavedNode>,
    pub keys: SavedKeys,
    pub attempt_keys: BTreeMap<AttemptId, SavedKey>,
    pub applications: BTreeMap<ApplicationId, SavedApplication>,
    pub containers: BTreeMap<ContainerId, SavedContainer>,
    pub resources: BTreeMap<u64, SavedResource>,
    pub silence: Option<SavedSilence>,
    /// What is damaged or missing.
    damage: Vec<String>,
}

/// The records of one container. See the table in `store` for each.
#[derive(Default)]
pub struct SavedContainer {
    pub launch: Option<StartRequest>,
    pub size: Option<ContainerToken>,
    pub run: Option<SavedRun>,
    pub leader: Option<SavedLeader>,
    pub stop: Option<SavedStop>,
    pub end: Option<SavedEnd>,
    /// Whether the record that says if it has run is damaged or missing.
    pub is_in_doubt: bool,
}

impl SavedContainer {
    /// Whether it has yet to end, and its records can be trusted.
    pub fn is_unended(&self) -> bool {
        self.launch.is_some() && self.end.is_none() && !self.is_in_doubt
    }

    /// Whether it was handed to a supervisor, and so is to be reattached.
    pub fn was_running(&self) -> bool {
        self.is_unended() && self.run.is_some()
    }
}

pub(super) fn load(directory: &Path, types: &ResourceTypes) -> Result<Contents, OpenError> {
    let mut contents = Contents::default();
    let mut damaged = Vec::new();
    for entry in fs::read_dir(directory)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        let Some((kind, name)) = Kind::of(&file) else {
            if !OTHER_FILES.iter().any(|other| file.starts_with(other)) {
                tracing::warn!(?file, "a file in the store is no record, and is ignored");
            }
            continue;
        };
        contents.is_used = true;
        match read(&directory.join(&file))
            .and_then(|value| contents.add_record(kind, name, &value, types))
        {
            Ok(()) => {}
            Err(Unreadable::Newer(version)) => return Err(FORMAT.newer(version.into())),
            Err(Unreadable::Damaged(cause)) => {
                if let Ok(container) = contents.container(name) {
                    container.is_in_doubt |= matches!(kind, Kind::Run | Kind::End);
                }
                damaged.push((kind, file, cause));
            }
        }
    }
    // Nothing is changed until all has been read, and none of it found to be too new.
    contents.note_missing_records(directory);
    for (kind, record, cause) in damaged {
        tracing::error!(?record, ?cause, "a stored record is damaged, and is set aside");
        let aside = directory.join(format!("damaged.{record}"));
        let mut moved = fs::rename(directory.join(&record), &aside);
        if kind.may_hold_secrets() {
            moved = moved.and_then(|()| fs::write(&aside, ""));
        }
        if let Err(error) = moved {
            tracing::warn!(?record, "it stays as it is: {error}");
        }
        contents.damage.push(format!("the record {record} is damaged"));
    }
    contents.rebuild_applications();
    Ok(contents)
}

/// Reads the `node` record of a store that may be another NodeManager's.
pub(super) fn peek_node(directory: &Path) -> Option<SavedNode> {
    FORMAT.open(&read(&directory.join(Kind::Node.file(""))).ok()?).ok()
}

/// Reads the `run` records of such a store.
pub(super) fn peek_runs(directory: &Path) -> Vec<(ContainerId, SavedRun)> {
    let run = |entry: fs::DirEntry| {
        let file = entry.file_name();
        let (Kind::Run, name) = Kind::of(file.to_str()?)? else { return None };
        Some((name.parse().ok()?, FORMAT.open(&read(&entry.path()).ok()?).ok()?))
    };
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(run).collect()
}

fn read(path: &Path) -> Result<Vec<u8>, Unreadable> {
    let mut value = Vec::new();
    // One that is cut off here fails its checksum.
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut value));
    read.map(|_| value).map_err(damage)
}

fn damage(cause: impl Display) -> Unreadable {
    Unreadable::Damaged(cause.to_string())
}

fn parse<T: FromStr<Err: Display>>(name: &str) -> Result<T, Unreadable> {
    name.parse().map_err(damage)
}

impl Contents {
    pub(super) fn note_damage(&mut self, what: String) {
        tracing::error!("the store is damaged: {what}");
        self.damage.push(what);
    }

    pub(super) fn damage_report(&self) -> Option<String> {
        let first = self.damage.first()?;
        let more = match self.damage.len() - 1 {
            0 => String::new(),
            others => format!(", and the log names {others} more"),
        };
        Some(format!("the NodeManager's store was damaged when it started: {first}{more}"))
    }

    /// Notes the records that others imply, as after a cleaner has removed old files. The order in
    /// which records are written and removed never leaves these gaps.
    fn note_missing_records(&mut self, directory: &Path) {
        let mut needed = Vec::from_iter(self.is_used.then(|| Kind::Node.file("")));
        for (id, container) in &self.containers {
            match (&container.launch, &container.end) {
                (_, Some(_)) => {}
                (None, None) => needed.push(Kind::Launch.file(id)),
                (Some(launch), None) => {
                    needed.push(Kind::Keys.file(""));
                    needed.push(Kind::Application.file(id.application()));
                    if launch.is_redacted || container.leader.is_some() {
                        needed.push(Kind::Run.file(id));
                    }
                }
            }
        }
        for record in BTreeSet::from_iter(needed) {
            if !directory.join(&record).exists() {
                self.note_damage(format!("the record {record} is missing"));
            }
        }
        for container in self.containers.values_mut() {
            let has_started = container.leader.is_some()
                || container.launch.as_ref().is_some_and(|launch| launch.is_redacted);
            container.is_in_doubt |= has_started && container.run.is_none();
        }
    }

    fn container(&mut self, name: &str) -> Result<&mut SavedContainer, Unreadable> {
        Ok(self.containers.entry(parse(name)?).or_default())
    }

    /// Decodes one record, and adds it.
    fn add_record(
        &mut self,
        kind: Kind,
        name: &str,
        value: &[u8],
        types: &ResourceTypes,
    ) -> Result<(), Unreadable> {
        match kind {
            Kind::Node => self.node = Some(FORMAT.open(value)?),
            Kind::Silence => self.silence = Some(FORMAT.open(value)?),
            Kind::Keys => self.keys = FORMAT.open(value)?,
            Kind::Attempt => drop(self.attempt_keys.insert(parse(name)?, FORMAT.open(value)?)),
            Kind::Application => drop(self.applications.insert(parse(name)?, FORMAT.open(value)?)),
            Kind::Resource => drop(self.resources.insert(parse(name)?, FORMAT.open(value)?)),
            Kind::Launch => {
                let launch =
                    start_request::parse(FORMAT.open_bytes(value)?, types).map_err(damage)?;
                if launch.token.grant.id != parse(name)? {
                    return Err(damage("it is another container's"));
                }
                self.container(name)?.launch = Some(launch);
            }
            Kind::Size => {
                let token = ContainerToken::parse(FORMAT.open_bytes(value)?, types);
                self.container(name)?.size = Some(token.map_err(damage)?.0);
            }
            Kind::Run => self.container(name)?.run = Some(FORMAT.open(value)?),
            Kind::Leader => self.container(name)?.leader = Some(FORMAT.open(value)?),
            Kind::Stop => self.container(name)?.stop = Some(FORMAT.open(value)?),
            Kind::End => self.container(name)?.end = Some(FORMAT.open(value)?),
        }
        Ok(())
    }

    /// Rebuilds a damaged or missing `application` record from a start request, which says all that
    /// it did.
    fn rebuild_applications(&mut self) {
        let unended = self.containers.values().filter(|container| container.is_unended());
        for launch in unended.flat_map(|container| &container.launch) {
            let id = launch.token.grant.id.application();
            self.applications.entry(id).or_insert_with(|| SavedApplication::of(launch));
        }
    }
}
