//! Reads the store at the start, and sets aside what is damaged.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use spinnery_protocol::security::ContainerToken;
use spinnery_records::{ApplicationId, AttemptId, ContainerId, ResourceTypes};
use spinnery_storage::{OpenError, Unreadable};

use super::records::{
    End, Leader, Run, SavedApplication, SavedKey, SavedKeys, SavedNode, SavedResource, SavedStop,
};
use super::{FORMAT, Kind, MAX_RECORD_BYTES};
use crate::container::Launch;
use crate::rpc::launches;

/// Room for a record's version and checksum.
const MAX_FILE_BYTES: u64 = MAX_RECORD_BYTES as u64 + 64;

#[derive(Default)]
pub struct Contents {
    /// A NodeManager has run on this store before.
    pub is_used: bool,
    pub node: Option<SavedNode>,
    pub keys: SavedKeys,
    pub attempt_keys: BTreeMap<AttemptId, SavedKey>,
    pub applications: BTreeMap<ApplicationId, SavedApplication>,
    pub containers: BTreeMap<ContainerId, SavedContainer>,
    pub resources: BTreeMap<u64, SavedResource>,
}

#[derive(Default)]
pub struct SavedContainer {
    pub launch: Option<Launch>,
    pub size: Option<ContainerToken>,
    pub run: Option<Run>,
    pub leader: Option<Leader>,
    pub stop: Option<SavedStop>,
    pub end: Option<End>,
    /// The record that says whether it has run is damaged.
    pub is_in_doubt: bool,
}

impl SavedContainer {
    pub fn is_unended(&self) -> bool {
        self.launch.is_some() && self.end.is_none() && !self.is_in_doubt
    }

    /// Whether it is to be taken back from its supervisor.
    pub fn was_running(&self) -> bool {
        self.is_unended() && self.run.is_some()
    }
}

pub(super) fn load(folder: &Path, types: &ResourceTypes) -> Result<Contents, OpenError> {
    let (mut contents, mut damaged) = (Contents::default(), Vec::new());
    for entry in fs::read_dir(folder)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        let Some((kind, name)) = Kind::of(&file) else { continue };
        contents.is_used = true;
        match read(&folder.join(&file)).and_then(|it| contents.take(kind, name, &it, types)) {
            Ok(()) => {}
            Err(Unreadable::Newer(version)) => return Err(FORMAT.newer(version.into())),
            Err(Unreadable::Damaged(cause)) => {
                if let Ok(container) = contents.container(name) {
                    container.is_in_doubt |= matches!(kind, Kind::Run | Kind::End);
                }
                damaged.push((file, cause));
            }
        }
    }
    // Nothing is changed until all has been read, and none of it found to be too new.
    for (record, cause) in damaged {
        tracing::error!(?record, ?cause, "a stored record is damaged, and is set aside");
        let aside = folder.join(format!("damaged.{record}"));
        if let Err(error) = fs::rename(folder.join(&record), aside) {
            tracing::warn!(?record, "it stays where it is: {error}");
        }
    }
    contents.match_applications();
    Ok(contents)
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
    fn container(&mut self, name: &str) -> Result<&mut SavedContainer, Unreadable> {
        Ok(self.containers.entry(parse(name)?).or_default())
    }

    fn take(
        &mut self,
        kind: Kind,
        name: &str,
        value: &[u8],
        types: &ResourceTypes,
    ) -> Result<(), Unreadable> {
        match kind {
            Kind::Node => self.node = Some(FORMAT.open(value)?),
            Kind::Keys => self.keys = FORMAT.open(value)?,
            Kind::Attempt => drop(self.attempt_keys.insert(parse(name)?, FORMAT.open(value)?)),
            Kind::Application => drop(self.applications.insert(parse(name)?, FORMAT.open(value)?)),
            Kind::Resource => drop(self.resources.insert(parse(name)?, FORMAT.open(value)?)),
            Kind::Launch => {
                let launch = launches::parse(FORMAT.open_bytes(value)?, types).map_err(damage)?;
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

    /// A launch says all that the damaged record of its application did.
    fn match_applications(&mut self) {
        let unended = self.containers.values().filter(|container| container.is_unended());
        for launch in unended.flat_map(|container| &container.launch) {
            let id = launch.token.grant.id.application();
            self.applications.entry(id).or_insert_with(|| launch.application());
        }
    }
}
