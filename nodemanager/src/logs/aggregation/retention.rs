//! Deleting uploaded logs when they are old.
//!
//! Hadoop leaves that to MapReduce's history server, which many clusters do not run. Here the
//! NodeManagers take turns: the age of one file in the root says whether a sweep is due. Two sweeps
//! at once, or one beside a history server, do no harm.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spinnery_conf::accounts;
use spinnery_conf::file_systems::Location;
use spinnery_filesystems::{FileUrl, Files, Status};
use spinnery_records::{ApplicationId, Timestamp};

use super::errand::{Errand, Finding, Voice};
use super::remote::{FILE_MODE, Layout};
use super::upload::exists;
use crate::node::Node;
use crate::now;

const LAST_SWEEP: &str = ".last-sweep";
/// Nodes that start together look at different times within this.
const SPREAD: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
pub struct Sweep {
    layout: Layout,
    age: Duration,
    interval: Duration,
    covers_older_layout: bool,
    /// Whether the logs are in a local or mounted folder.
    is_local: bool,
    /// Who the NodeManager is.
    sweeper: String,
    /// One user's folder, as part of a sweep that is under way.
    only: Option<String>,
}

pub async fn run(node: &Node) {
    let Some(settings) = &node.settings.logs.aggregation else { return };
    let Some(retention) = &settings.retention else { return };
    let local_root = match node.settings.file_systems.locate(&settings.root) {
        Ok(Location::Local(path)) => Some(path),
        _ => None,
    };
    let sweep = Sweep {
        layout: Layout::of(settings),
        age: retention.age,
        interval: retention.interval,
        covers_older_layout: retention.covers_older_layout,
        is_local: local_root.is_some(),
        sweeper: node.settings.user.clone(),
        only: None,
    };
    let mut pause = retention.interval.min(SPREAD).mul_f64(fastrand::f64());
    while node.tasks.pause(pause).await {
        pause = retention.interval;
        let swept = Errand::Sweep(sweep.clone()).send(node, &sweep.sweeper, None).await;
        for finding in swept.inspect_err(complain).unwrap_or_default() {
            match (finding, &local_root) {
                (Finding::OthersFolder(user), Some(root)) => {
                    let _ = sweep.as_owner(node, Path::new(root), user).await.inspect_err(complain);
                }
                (Finding::Unswept(cause), _) => complain(&cause),
                _ => {}
            }
        }
    }
}

fn complain(cause: &String) {
    tracing::warn!(cause, "some old logs could not be deleted");
}

impl Sweep {
    async fn as_owner(&self, node: &Node, root: &Path, user: String) -> Result<(), String> {
        let folder = root.join(&user);
        let Ok(Some(owner)) = node.executor.owner_of(&folder).await else {
            return Err(format!("{} is another user's", folder.display()));
        };
        let sweep = Errand::Sweep(Sweep { only: Some(user), ..self.clone() });
        sweep.send(node, &owner.user, Some(&owner)).await.map(drop)
    }

    pub(super) fn perform(&self, files: &Files, voice: &Voice) -> io::Result<()> {
        let root = &self.layout.root;
        if let Some(user) = &self.only {
            return self.sweep_user(files, user, self.cutoff(files), voice);
        }
        let is_recent = |it| now().0.abs_diff(it) < self.interval.as_millis() as u64 / 10 * 9;
        if !exists(files, root)? || self.last_sweep(files).is_some_and(|it| is_recent(it.0)) {
            return Ok(());
        }
        // A root in which the NodeManager may not write is swept by every node.
        let _ = files.create(&root.join(LAST_SWEEP), FILE_MODE).and_then(|file| file.finish());
        let cutoff = self.cutoff(files);
        let own_user = accounts::name_of(rustix::process::geteuid().as_raw());
        for Status { name, owner, .. } in folders_in(files, root)? {
            // The owner of a local folder could swap a link in, and lead us to files elsewhere.
            if self.is_local && Some(&owner) != own_user.as_ref() {
                voice.found(Finding::OthersFolder(name))?;
            } else if let Err(error) = self.sweep_user(files, &name, cutoff, voice) {
                voice.found(Finding::Unswept(error.to_string()))?;
            }
        }
        Ok(())
    }

    fn last_sweep(&self, files: &Files) -> Option<Timestamp> {
        let mark = files.status(&self.layout.root.join(LAST_SWEEP)).ok()?;
        (mark.owner == self.sweeper).then(|| Timestamp::from_i64(mark.modified_ms))
    }

    /// The file system's clock must agree, so that a node whose own runs ahead deletes nothing new.
    fn cutoff(&self, files: &Files) -> i64 {
        let present = self.last_sweep(files).map_or(now(), |mark| mark.min(now()));
        present.as_i64().saturating_sub(self.age.as_millis().try_into().unwrap_or(i64::MAX))
    }

    /// Goes on after a failure, and returns the first.
    fn sweep_user(&self, files: &Files, user: &str, cutoff: i64, voice: &Voice) -> io::Result<()> {
        let (buckets, mut shelves) = (self.layout.buckets(user), Vec::new());
        shelves.extend(folders_in(files, &buckets)?.iter().map(|it| buckets.join(&it.name)));
        if self.covers_older_layout || !self.layout.is_bucketed {
            shelves.push(self.layout.unbucketed(user));
        }
        let mut failure = None;
        for shelf in shelves {
            voice.progress()?;
            let folders = folders_in(files, &shelf).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                Vec::new()
            });
            for Status { name, modified_ms, .. } in folders {
                if modified_ms < cutoff && name.parse::<ApplicationId>().is_ok() {
                    failure =
                        failure.or(sweep_application(files, &shelf.join(&name), cutoff).err());
                    voice.progress()?;
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

/// No file goes before it is old itself, so it does not matter whether the application still runs.
fn sweep_application(files: &Files, folder: &FileUrl, cutoff: i64) -> io::Result<()> {
    for file in listing(files, folder)? {
        if !file.is_folder && file.modified_ms < cutoff {
            files.delete(&folder.join(&file.name))?;
        }
    }
    if listing(files, folder)?.is_empty() {
        files.delete(folder)?;
    }
    Ok(())
}

/// Another sweep may have removed the folder, and a user need not have one.
fn listing(files: &Files, folder: &FileUrl) -> io::Result<Vec<Status>> {
    match files.list(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed,
    }
}

fn folders_in(files: &Files, folder: &FileUrl) -> io::Result<Vec<Status>> {
    Ok(listing(files, folder)?.into_iter().filter(|entry| entry.is_folder).collect())
}
