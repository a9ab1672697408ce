//! Checks records one by one, and sums up what a store holds.

use std::io;

use serde::de::{DeserializeOwned, IgnoredAny};
use spinnery_records::{ApplicationId, Timestamp};
use spinnery_schedulers::PolicyState;
use spinnery_storage::Unreadable;

use crate::core::{NodesDigest, SavedApplication, SavedDrains, SavedLabels};
use crate::delegation::{SavedDelegationKeys, SavedSequence};
use crate::keys::{ClientTokenSecret, SavedKeys};
use crate::store::embedded::FoundRecord;
use crate::store::loading::{Startup, open_application, open_authority, open_delegation_token};
use crate::store::{
    CERTIFICATE_AUTHORITY, CLIENT_TOKEN_SECRET, DELEGATION_KEYS, DELEGATION_SEQUENCE, FORMAT,
    History, Section, is_delegation_token,
};

/// A summary of what a store or a backup holds, and of its damage.
#[derive(Debug, Default)]
pub struct Report {
    /// The unfinished applications.
    pub unended: Vec<ApplicationId>,
    /// The number of completed applications.
    pub ended: u64,
    /// The epoch of the last start.
    pub epoch: Option<u32>,
    /// When the backup was taken, if this is one.
    pub backed_up_at: Option<Timestamp>,
    /// Records that a daemon has found damaged and set aside.
    pub set_aside: Vec<String>,
    /// One sentence for each piece of damage, and for each of its consequences.
    pub damage: Vec<String>,
}

impl Report {
    /// Counts a record, and returns whether it is intact. A record in a newer format is an error.
    pub(super) fn check(&mut self, found: &FoundRecord) -> io::Result<bool> {
        if let Some(cause) = damage_of(found)? {
            let record = format!("{}/{}", found.section.name(), found.name);
            self.damage.push(format!("the record {record:.100?} is damaged: {cause}"));
            return Ok(false);
        }
        match found.section {
            Section::Unended => self.unended.extend(found.name.parse::<ApplicationId>()),
            Section::Ended => self.ended += 1,
            Section::Damaged => self.set_aside.push(found.name.to_owned()),
            Section::Cluster if found.name == "run" => {
                self.epoch = FORMAT.open::<Startup>(found.value).ok().map(|run| run.epoch);
            }
            Section::Cluster | Section::Launches | Section::History => {}
        }
        Ok(true)
    }
}

/// Why the daemon could not read this record, if it could not. One in a newer format is an error.
pub fn damage_of(found: &FoundRecord) -> io::Result<Option<String>> {
    fn opens_as<T: DeserializeOwned>(value: &[u8]) -> Result<(), Unreadable> {
        FORMAT.open::<T>(value).map(drop)
    }
    let FoundRecord { section, name, value, .. } = *found;
    let opened = match (section, name) {
        (Section::Unended | Section::Ended, _) => {
            open_application(name, value).map(drop::<SavedApplication>)
        }
        (Section::Launches, _) => FORMAT.open_bytes(value).map(drop),
        (Section::History, _) => opens_as::<String>(value),
        (Section::Damaged, _) => Ok(()),
        (Section::Cluster, "run") => opens_as::<Startup>(value),
        (Section::Cluster, "keys") => opens_as::<SavedKeys>(value),
        (Section::Cluster, "labels") => opens_as::<SavedLabels>(value),
        (Section::Cluster, "drains") => opens_as::<SavedDrains>(value),
        (Section::Cluster, "nodes") => opens_as::<NodesDigest>(value),
        (Section::Cluster, "ledgers") => opens_as::<PolicyState>(value),
        (Section::Cluster, "history") => opens_as::<History>(value),
        (Section::Cluster, DELEGATION_KEYS) => opens_as::<SavedDelegationKeys>(value),
        (Section::Cluster, DELEGATION_SEQUENCE) => opens_as::<SavedSequence>(value),
        (Section::Cluster, CLIENT_TOKEN_SECRET) => opens_as::<ClientTokenSecret>(value),
        (Section::Cluster, CERTIFICATE_AUTHORITY) => open_authority(value).map(drop),
        (Section::Cluster, _) if is_delegation_token(name) => {
            open_delegation_token(name, value).map(drop)
        }
        (Section::Cluster, _) => opens_as::<IgnoredAny>(value),
    };
    match opened {
        Ok(()) => Ok(None),
        Err(Unreadable::Damaged(cause)) => Ok(Some(cause)),
        Err(Unreadable::Newer(version)) => Err(io::Error::other(FORMAT.newer(version.into()))),
    }
}
