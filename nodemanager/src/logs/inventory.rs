//! Takes stock of what an earlier NodeManager left in the log directories, and decides what becomes
//! of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use spinnery_conf::node::{AggregationSettings, LogSettings};
use spinnery_records::{ApplicationId, ContainerId, Timestamp};

use super::aggregation::journal::{Journal, PENDING, UPLOADED};
use super::aggregation::token_file::{self, TokenFile};
use super::inherited::InheritedLogs;
use super::{AppLogAggregator, RetainedLogs};
use crate::os::{self, IoContext};

/// What the log directories held at the start.
#[derive(Default)]
pub(super) struct Inventory {
    pub retained: RetainedLogs,
    /// The uploads that a journal says are unfinished. Each has a hold on its application's logs.
    pub unfinished: Vec<AppLogAggregator>,
    /// The logs that no journal lists. Each entry has a hold too.
    pub inherited: Vec<InheritedLogs>,
}

/// One application's entries in the log directories.
#[derive(Default)]
struct LogEntries {
    changed: Timestamp,
    directories: Vec<PathBuf>,
    pending_journals: Vec<PathBuf>,
    closed_journals: Vec<PathBuf>,
}

impl Inventory {
    /// Reads the log directories. Logs expire from the time they last changed, but never while they
    /// await an upload.
    pub fn take(directories: &[PathBuf], settings: &LogSettings) -> Self {
        let mut inventory = Inventory::default();
        for (id, log_entries) in log_entries(directories) {
            inventory.retained.set_expiry(id, Some(log_entries.changed + settings.local_retention));
            match &settings.aggregation {
                Some(aggregation) => inventory.plan_uploads(id, log_entries, aggregation),
                None if log_entries.pending_journals.is_empty() => {}
                None => inventory.leave(id, "yarn.log-aggregation-enable is false"),
            }
        }
        erase_unused_tokens(directories);
        inventory
    }

    fn plan_uploads(
        &mut self,
        id: ApplicationId,
        log_entries: LogEntries,
        settings: &AggregationSettings,
    ) {
        let mut unlisted = containers_in(&log_entries.directories, id);
        let mut header = None;
        let mut is_understood = true;
        for path in log_entries.closed_journals {
            if let Ok((_, closed_header, containers)) = Journal::reopen(path) {
                unlisted.retain(|id| !containers.contains_key(id));
                header = Some(closed_header);
            }
        }
        for path in log_entries.pending_journals {
            match Journal::reopen(path.clone()) {
                Ok((journal, pending_header, containers)) => {
                    unlisted.retain(|id| !containers.contains_key(id));
                    header = Some(pending_header.clone());
                    let aggregator =
                        AppLogAggregator::resume(id, journal, pending_header, containers, settings);
                    self.retained.hold(id, Some(aggregator.viewers()));
                    self.unfinished.push(aggregator);
                }
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    tracing::warn!(application = %id, "its logs are uploaded without their journal: {error}");
                    let _ = fs::remove_file(path);
                }
                Err(error) => {
                    self.leave(id, &error.to_string());
                    is_understood = false;
                }
            }
        }
        // Without a journal, only the directory itself can say that it holds nothing to upload.
        if header.is_none()
            && let Some(cause) = why_unreadable(&log_entries.directories)
        {
            self.leave(id, &cause);
        } else if is_understood && !unlisted.is_empty() {
            self.retained.hold(id, None);
            self.inherited.push(InheritedLogs {
                id,
                containers: unlisted,
                header,
                cache_user: None,
            });
        }
    }

    /// Keeps logs that cannot be uploaded for good, and says so.
    fn leave(&mut self, id: ApplicationId, cause: &str) {
        tracing::warn!(
            "the logs of {id} were never uploaded, and stay until you remove them: {cause}"
        );
        self.retained.hold(id, None);
    }
}

/// Erases the token files that have no pending journal, as a crash or a damaged journal leaves.
fn erase_unused_tokens(directories: &[PathBuf]) {
    for path in directories.iter().flat_map(|directory| os::children(directory)) {
        let name = os::name_of(&path);
        let is_token_file =
            path.extension().is_some_and(|extension| extension == token_file::EXTENSION)
                && name.split('.').next().is_some_and(|id| id.parse::<ApplicationId>().is_ok());
        if is_token_file
            && !path.with_extension(PENDING).exists()
            && let Err(error) = TokenFile::beside(&path).erase()
        {
            tracing::warn!("{error}");
        }
    }
}

fn log_entries(directories: &[PathBuf]) -> BTreeMap<ApplicationId, LogEntries> {
    let mut found: BTreeMap<_, LogEntries> = BTreeMap::new();
    for entry in directories.iter().flat_map(fs::read_dir).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let mut parts = name.split('.');
        let (Some(Ok(id)), kind) = (parts.next().map(str::parse), parts.next_back()) else {
            continue;
        };
        let Ok(changed) = entry.metadata().and_then(|status| status.modified()) else { continue };
        if matches!(kind, None | Some(PENDING | UPLOADED)) {
            let log_entries = found.entry(id).or_default();
            log_entries.changed = log_entries.changed.max(changed.into());
            match kind {
                None => log_entries.directories.push(entry.path()),
                Some(PENDING) => log_entries.pending_journals.push(entry.path()),
                Some(_) => log_entries.closed_journals.push(entry.path()),
            }
        }
    }
    found
}

fn why_unreadable(directories: &[PathBuf]) -> Option<String> {
    let mut real = directories.iter().filter(|directory| directory.is_dir());
    let failure =
        real.find_map(|directory| fs::read_dir(directory).context("list", directory).err());
    failure.map(|error| error.to_string())
}

/// The application's containers that have an entry in these directories.
pub(super) fn containers_in(directories: &[PathBuf], id: ApplicationId) -> BTreeSet<ContainerId> {
    let entries = directories.iter().flat_map(fs::read_dir).flatten().flatten();
    let containers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    containers.filter(|container: &ContainerId| container.application() == id).collect()
}
