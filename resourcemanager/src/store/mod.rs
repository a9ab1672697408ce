//! The ResourceManager's state store, which Hadoop calls the `RMStateStore`.
//!
//! A [`Backend`] holds named values in sections, on a local disk (`embedded`) or in ZooKeeper
//! (`zookeeper`). [`Store`] maps the core's records onto those values, `loading` reads them at
//! start-up, `writer` runs the thread that writes them, and `maintenance` backs them up and
//! restores them.
//!
//! | Section | Name | Value |
//! |---|---|---|
//! | `cluster` | `run`, `keys`, `labels`, `drains`, `nodes`, `ledgers`, `history` | One record each |
//! | `cluster` | `delegation-keys`, `delegation-sequence`, `client-token-secret` | The same, under Kerberos |
//! | `cluster` | `certificate-authority` | The key and certificate that certify AMs, if the site asks for that |
//! | `cluster` | `delegation-token-N` | The delegation token with that sequence number |
//! | `unended`, `launches` | An application's id | Its record; its AM's launch context |
//! | `ended` | An application's id | Its last record |
//! | `history` | A number | The id of the application that was the nth to end |
//! | `damaged` | `SECTION.NAME` | What could not be read; empty for a secret |
//!
//! The changes of one write are ordered so that the store stays consistent wherever a crash cuts
//! the write short.
//!
//! Each value is a version byte, MessagePack with named fields, and a CRC-32. The embedded store
//! has format 2. In ZooKeeper the format is 1, which is the root node's data, and a value over
//! 400 KiB is split over its node's children. A backup is a redb database with the same tables,
//! unencrypted, and a table `backup` with its version and time.

mod embedded;
mod loading;
mod maintenance;
mod writer;
mod zookeeper;

use std::collections::BTreeSet;
use std::io;

pub use embedded::EmbeddedBackend;
pub use loading::{Contents, SavedSecurity, StoreOptions};
pub use maintenance::{Maintenance, MaintenanceError, Report, Restored, verify_file};
use serde::{Deserialize, Serialize};
use spinnery_records::ApplicationId;
use spinnery_storage::Format;
pub use spinnery_storage::OpenError;
use spinnery_tls::CertificateAuthority;
use tracing::error;
pub use writer::{Outcome, PendingWrites, StoreHandle};
pub(crate) use zookeeper::{AclError, ZooKeeperBackend, apply_acl, effective_acl};

use crate::core::{Record, SavedApplication};
use crate::delegation::DelegationChanges;
use crate::keys::{ClientTokenSecret, SavedKeys};

/// The version of each value, and of the store in ZooKeeper.
const FORMAT: Format = Format { version: 1 };
const DELEGATION_KEYS: &str = "delegation-keys";
const DELEGATION_SEQUENCE: &str = "delegation-sequence";
const DELEGATION_TOKEN_PREFIX: &str = "delegation-token-";
const CLIENT_TOKEN_SECRET: &str = "client-token-secret";
const CERTIFICATE_AUTHORITY: &str = "certificate-authority";
/// The records in the `cluster` section that hold keys.
const SECRET_CLUSTER_RECORDS: [&str; 4] =
    ["keys", DELEGATION_KEYS, CLIENT_TOKEN_SECRET, CERTIFICATE_AUTHORITY];
/// Its other records, besides the delegation tokens.
const PLAIN_CLUSTER_RECORDS: [&str; 7] =
    ["run", "labels", "drains", "nodes", "ledgers", "history", DELEGATION_SEQUENCE];
/// How many more completed applications one write may delete than it adds, so that a lowered limit
/// is reached gradually.
const MAX_EXTRA_EXPIRIES: usize = 1000;

/// A group of records: a table in the embedded store, and a parent znode in ZooKeeper. The module's
/// documentation lists what each holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Cluster,
    Unended,
    Launches,
    Ended,
    History,
    Damaged,
}

impl Section {
    pub const ALL: [Section; 6] = {
        use Section::*;
        [Cluster, Unended, Launches, Ended, History, Damaged]
    };

    /// The section's name in the stored format.
    pub fn name(self) -> &'static str {
        match self {
            Section::Cluster => "cluster",
            Section::Unended => "unended",
            Section::Launches => "launches",
            Section::Ended => "ended",
            Section::History => "history",
            Section::Damaged => "damaged",
        }
    }

    /// Whether the record with this name holds keys or credentials.
    fn holds_secret(self, name: &str) -> bool {
        match self {
            Section::Launches => true,
            Section::Cluster => SECRET_CLUSTER_RECORDS.contains(&name),
            Section::Damaged => match name.strip_prefix("cluster.") {
                Some(name) => Section::Cluster.holds_secret(name),
                None => name.starts_with("launches."),
            },
            Section::Unended | Section::Ended | Section::History => false,
        }
    }

    fn put(self, name: impl ToString, value: Vec<u8>) -> Change {
        Change { section: self, name: name.to_string(), value: Some(value) }
    }

    fn delete(self, name: impl ToString) -> Change {
        Change { section: self, name: name.to_string(), value: None }
    }
}

/// Whether this version knows a record of that name in the `cluster` section.
fn is_cluster_record(name: &str) -> bool {
    PLAIN_CLUSTER_RECORDS.contains(&name)
        || SECRET_CLUSTER_RECORDS.contains(&name)
        || is_delegation_token(name)
}

fn is_delegation_token(name: &str) -> bool {
    name.strip_prefix(DELEGATION_TOKEN_PREFIX).is_some_and(|number| number.parse::<i32>().is_ok())
}

fn delegation_token_name(sequence_number: i32) -> String {
    format!("{DELEGATION_TOKEN_PREFIX}{sequence_number}")
}

/// A new value for one record, or its deletion.
pub struct Change {
    pub section: Section,
    pub name: String,
    /// `None` deletes the record.
    pub value: Option<Vec<u8>>,
}

/// The storage beneath a [`Store`]: named values in sections. Every call may block.
pub trait Backend: Send {
    /// The value of each name, or `None` where there is none.
    fn get(&mut self, section: Section, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>>;

    fn names(&mut self, section: Section) -> io::Result<Vec<String>>;

    /// Applies changes, and returns when all are durable. After an error or a crash, some prefix of
    /// them is. No two changes may have the same section and name.
    fn write(&mut self, changes: &[Change]) -> io::Result<()>;
}

/// The range of numbers in the `history` section: from `first` up to, but not including, `next`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct History {
    first: u64,
    next: u64,
}

/// An open state store, which turns the core's records into changes of a [`Backend`].
pub struct Store {
    backend: Box<dyn Backend>,
    history: History,
    /// How many completed applications are kept.
    max_completed: u64,
}

impl Store {
    /// Writes records, of which no two may have the same kind and id. After an error the same
    /// records can be written again.
    fn save<'a>(&mut self, records: impl IntoIterator<Item = &'a Record>) -> io::Result<()> {
        let mut launches = Vec::new();
        let mut changes = Vec::new();
        let mut retired = Vec::new();
        let mut amended = Vec::new();
        let mut history = self.history;
        for record in records {
            match record {
                Record::Launch(id, launch) => launches.push((*id, launch)),
                Record::Labels(labels) => {
                    changes.push(Section::Cluster.put("labels", FORMAT.seal(labels)));
                }
                Record::Drains(drains) => {
                    changes.push(Section::Cluster.put("drains", FORMAT.seal(drains)));
                }
                Record::Nodes(digest) => {
                    changes.push(Section::Cluster.put("nodes", FORMAT.seal(digest)));
                }
                Record::Amendment(saved) => amended.push(&**saved),
                Record::Ledgers(ledgers) => {
                    changes.push(Section::Cluster.put("ledgers", FORMAT.seal(ledgers)));
                }
                Record::Application(saved) if !saved.is_retired() => {
                    changes.push(Section::Unended.put(saved.id(), FORMAT.seal(saved)));
                }
                Record::Application(saved) => {
                    changes.push(
                        Section::History.put(history.next, FORMAT.seal(&saved.id().to_string())),
                    );
                    changes.push(Section::Ended.put(saved.id(), FORMAT.seal(saved)));
                    history.next += 1;
                    retired.push(saved.id());
                }
            }
        }
        retired.sort_unstable();
        // An application's record must never be there without its launch context.
        let launches = (launches.into_iter())
            .filter(|(id, _)| retired.binary_search(id).is_err())
            .map(|(id, launch)| Section::Launches.put(id, FORMAT.seal_bytes(&launch.0)));
        changes.splice(..0, launches);

        if !retired.is_empty() {
            self.expire(&mut history, &retired, &mut changes)?;
            changes.push(Section::Cluster.put("history", FORMAT.seal(&history)));
        }
        self.amend(amended, &mut changes)?;
        for id in retired {
            changes.extend([Section::Unended.delete(id), Section::Launches.delete(id)]);
        }
        self.backend.write(&changes)?;
        self.history = history;
        Ok(())
    }

    /// Replaces the records of ended applications, except those that have expired or are about to.
    fn amend(
        &mut self,
        mut records: Vec<&SavedApplication>,
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let in_ended = changes.iter().filter(|change| change.section == Section::Ended);
        let expiring: BTreeSet<&str> = in_ended.map(|change| change.name.as_str()).collect();
        records.retain(|saved| !expiring.contains(saved.id().to_string().as_str()));
        let names: Vec<String> = records.iter().map(|saved| saved.id().to_string()).collect();
        for (saved, stored) in records.iter().zip(self.backend.get(Section::Ended, &names)?) {
            if stored.is_some() {
                changes.push(Section::Ended.put(saved.id(), FORMAT.seal(saved)));
            }
        }
        Ok(())
    }

    /// Deletes the oldest completed applications beyond the limit, except those that this write
    /// adds.
    fn expire(
        &mut self,
        history: &mut History,
        retired: &[ApplicationId],
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        let end = history.next.saturating_sub(self.max_completed).min(self.history.next);
        let numbers = (history.first..end).take(retired.len() + MAX_EXTRA_EXPIRIES);
        let numbers: Vec<String> = numbers.map(|number| number.to_string()).collect();
        history.first += numbers.len() as u64;
        let mut ids = self.ids_in_history(&numbers)?;
        ids.sort_unstable();
        ids.dedup();
        ids.retain(|id| retired.binary_search(id).is_err());
        changes.extend(ids.into_iter().map(|id| Section::Ended.delete(id)));
        changes.extend(numbers.into_iter().map(|number| Section::History.delete(number)));
        Ok(())
    }

    fn ids_in_history(&mut self, numbers: &[String]) -> io::Result<Vec<ApplicationId>> {
        let mut ids = Vec::new();
        for (number, value) in numbers.iter().zip(self.backend.get(Section::History, numbers)?) {
            let Some(value) = value else { continue };
            match FORMAT.open::<String>(&value).ok().and_then(|id| id.parse().ok()) {
                Some(id) => ids.push(id),
                None => {
                    error!("history.{number} is damaged, so an ended application is not listed")
                }
            }
        }
        Ok(ids)
    }

    fn save_keys(&mut self, keys: &SavedKeys) -> io::Result<()> {
        self.backend.write(&[Section::Cluster.put("keys", FORMAT.seal(keys))])
    }

    fn save_client_token_secret(&mut self, secret: &ClientTokenSecret) -> io::Result<()> {
        self.backend.write(&[Section::Cluster.put(CLIENT_TOKEN_SECRET, FORMAT.seal(secret))])
    }

    fn save_certificate_authority(&mut self, authority: &CertificateAuthority) -> io::Result<()> {
        let value = FORMAT.seal_bytes(&authority.to_stored());
        self.backend.write(&[Section::Cluster.put(CERTIFICATE_AUTHORITY, value)])
    }

    fn save_delegation(&mut self, delegation: &DelegationChanges) -> io::Result<()> {
        let section = Section::Cluster;
        let mut changes = Vec::new();
        if let Some(keys) = &delegation.keys {
            changes.push(section.put(DELEGATION_KEYS, FORMAT.seal(keys)));
        }
        changes.push(section.put(DELEGATION_SEQUENCE, FORMAT.seal(&delegation.sequence)));
        for token in &delegation.tokens {
            changes.push(
                section.put(delegation_token_name(token.sequence_number), FORMAT.seal(token)),
            );
        }
        for &sequence_number in &delegation.removed {
            changes.push(section.delete(delegation_token_name(sequence_number)));
        }
        self.backend.write(&changes)
    }

    /// Reads the last record of a completed application, if the store still has it.
    pub fn ended(&mut self, id: ApplicationId) -> io::Result<Option<SavedApplication>> {
        let value = self.backend.get(Section::Ended, &[id.to_string()])?.pop().flatten();
        let unreadable = |cause| io::Error::other(format!("its record is unreadable: {cause}"));
        let open = |value: Vec<u8>| loading::open_application(&id.to_string(), &value);
        value.map(|value| open(value).map_err(unreadable)).transpose()
    }
}
