//! Deletes uploaded logs when they are old. One pass over the root is called a sweep.
//!
//! Hadoop leaves that to MapReduce's history server, which many clusters do not run. Here any
//! NodeManager may sweep: the age of one file in the root says whether a sweep is due. Two sweeps
//! at once, or one beside a history server, do no harm.
//!
//! A site without a history server may have had a retention set for years with no effect, and a
//! NodeManager that is only being tried must not act on it. So a second file in the root records
//! when Spinnery's retention began, and what was uploaded before then stays.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spinnery_conf::accounts;
use spinnery_conf::file_systems::Location;
use spinnery_conf::node::LogRetention;
use spinnery_filesystems::{FileStatus, FileSystemClient, FileUrl};
use spinnery_records::{ApplicationId, Timestamp};

use super::failure::Failure;
use super::operation::{Notice, Operation, Reporter};
use super::remote::{FILE_MODE, Layout};
use super::upload::exists;
use crate::login::HelperLogin;
use crate::logs::LogManager;
use crate::now;

/// The file whose modification time is that of the last sweep.
const LAST_SWEEP: &str = ".last-sweep";
/// The file whose modification time is when retention began. Its content is for people.
const START: &str = ".retention-start";
const START_CONTENT: &str = "version 1\nSpinnery's NodeManagers delete no logs that were uploaded \
                             before this file was written.\n";
/// Nodes that start together check at different times within this.
const SPREAD: Duration = Duration::from_secs(60);
/// If no sweep has come for this long after it was due, Spinnery has been away, as between two
/// trials, and its retention begins anew.
const LONGEST_ABSENCE: Duration = Duration::from_hours(7 * 24);
const REASON: &str = "it is older than yarn.log-aggregation.retain-seconds";

/// The instructions to the helper for one step of retention.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sweep {
    layout: Layout,
    age: Duration,
    interval: Duration,
    covers_older_layout: bool,
    deletes_earlier_logs: bool,
    /// The root's path, if it is a local or mounted directory.
    local_root: Option<PathBuf>,
    /// The NodeManager's user, as HDFS knows it.
    sweeper: String,
    step: Step,
}

#[derive(Clone, Serialize, Deserialize)]
enum Step {
    /// Only record that retention has begun.
    Start,
    /// Sweep the root, if that is due.
    Root,
    /// Sweep one user's directory, as part of a sweep that is under way.
    User { name: String, period: Period },
}

/// The upload times of the files to delete, in milliseconds. Both ends are excluded.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Period {
    after_ms: i64,
    before_ms: i64,
}

/// Something that a sweep reports to the NodeManager.
#[derive(Serialize, Deserialize)]
pub enum SweepNotice {
    /// This helper has recorded the start of retention.
    Started,
    /// A directory in the root that only its owner may sweep.
    #[serde(rename = "OthersFolder")]
    OthersDirectory { name: String, period: Period },
    /// Why one user's directory could not be swept.
    Unswept(String),
}

/// Sweeps at the site's interval, if the site has a retention.
pub async fn run(manager: &LogManager) {
    let Some(settings) = &manager.settings.aggregation else { return };
    let Some(retention) = &settings.retention else { return };
    let local_root = match manager.file_systems.locate(&settings.root) {
        Ok(Location::Local(path)) => Some(PathBuf::from(path)),
        _ => None,
    };
    let sweep = Sweep {
        layout: Layout::of(settings),
        age: retention.age,
        interval: retention.interval,
        covers_older_layout: retention.covers_older_layout,
        deletes_earlier_logs: retention.deletes_earlier_logs,
        local_root,
        sweeper: manager.login.user().to_owned(),
        step: Step::Root,
    };
    // The start is recorded at once, so that this node's first uploads come after it.
    Sweep { step: Step::Start, ..sweep.clone() }.send(manager).await;
    let mut pause = retention.interval.min(SPREAD).mul_f64(fastrand::f64());
    while manager.tasks.sleep(pause).await {
        pause = retention.interval;
        sweep.send(manager).await;
    }
}

fn warn_unswept(cause: &str) {
    tracing::warn!(cause, "some old logs could not be deleted");
}

/// Records in `root` that retention begins now.
pub fn mark_start(files: &FileSystemClient, root: &FileUrl) -> io::Result<()> {
    let mut file = files.create(&root.join(START), FILE_MODE)?;
    file.write_all(START_CONTENT.as_bytes())?;
    file.finish()
}

impl Period {
    fn contains(self, time_ms: i64) -> bool {
        self.after_ms < time_ms && time_ms < self.before_ms
    }
}

/// The NodeManager's side.
impl Sweep {
    async fn send(&self, manager: &LogManager) {
        let login = manager.own_login_for(&self.layout.root);
        let sweep = Operation::Sweep(self.clone());
        let notices = match sweep.send(manager, &self.sweeper, &login, None).await {
            Ok(notices) => notices,
            Err(failure) => return warn_unswept(&failure.cause),
        };
        for notice in notices {
            match (notice, &self.local_root) {
                (Notice::Sweep(SweepNotice::Started), _) => tracing::info!(
                    "log retention begins; what is already in {} is kept, unless {} is true",
                    self.layout.root,
                    LogRetention::DELETES_EARLIER_KEY
                ),
                (Notice::Sweep(SweepNotice::OthersDirectory { name, period }), Some(root)) => {
                    if let Err(failure) = self.send_as_owner(manager, root, name, period).await {
                        warn_unswept(&failure.cause);
                    }
                }
                (Notice::Sweep(SweepNotice::Unswept(cause)), _) => warn_unswept(&cause),
                _ => {}
            }
        }
    }

    async fn send_as_owner(
        &self,
        manager: &LogManager,
        root: &Path,
        name: String,
        period: Period,
    ) -> Result<(), Failure> {
        let directory = root.join(&name);
        let Ok(Some(owner)) = manager.executor.owner_of(&directory).await else {
            return Err(Failure::temporary(format!("{} is another user's", directory.display())));
        };
        let sweep = Operation::Sweep(Sweep { step: Step::User { name, period }, ..self.clone() });
        sweep.send(manager, &owner.user, &HelperLogin::Simple, Some(&owner)).await.map(drop)
    }
}

/// The helper's side.
impl Sweep {
    pub(super) fn perform(&self, files: &FileSystemClient, reporter: &Reporter) -> io::Result<()> {
        match &self.step {
            Step::User { name, period } => self.sweep_user(files, name, *period, reporter),
            _ if !exists(files, &self.layout.root)? => Ok(()),
            Step::Start => self.start_ms(files, reporter).map(drop),
            Step::Root => self.sweep_root(files, reporter),
        }
    }

    fn sweep_root(&self, files: &FileSystemClient, reporter: &Reporter) -> io::Result<()> {
        let root = &self.layout.root;
        let is_recent = |time: Timestamp| {
            Duration::from_millis(now().0.abs_diff(time.0)) < self.interval / 10 * 9
        };
        if self.last_sweep(files).is_some_and(is_recent) {
            return Ok(());
        }
        let after_ms = self.start_ms(files, reporter)?;
        // A root in which the NodeManager may not write is swept by every node.
        let _ = files.create(&root.join(LAST_SWEEP), FILE_MODE).and_then(|file| file.finish());
        let period = Period { after_ms, before_ms: self.cutoff(files) };
        let own_user = self.own_user();
        for FileStatus { name, owner, .. } in directories_in(files, root)? {
            // The owner of a local directory could swap a link in, and lead us to files elsewhere.
            if self.local_root.is_some() && owner != own_user {
                reporter.notify(Notice::Sweep(SweepNotice::OthersDirectory { name, period }))?;
            } else if let Err(error) = self.sweep_user(files, &name, period, reporter) {
                reporter.notify(Notice::Sweep(SweepNotice::Unswept(error.to_string())))?;
            }
        }
        Ok(())
    }

    /// When retention began, by the file system's clock. If it has not, it begins now.
    fn start_ms(&self, files: &FileSystemClient, reporter: &Reporter) -> io::Result<i64> {
        if self.deletes_earlier_logs {
            return Ok(i64::MIN);
        }
        self.recorded_start_ms(files, reporter).map_err(|error| {
            let key = LogRetention::DELETES_EARLIER_KEY;
            let message =
                format!("{error}. Without that file nothing is deleted, unless {key} is true");
            io::Error::new(error.kind(), message)
        })
    }

    fn recorded_start_ms(&self, files: &FileSystemClient, reporter: &Reporter) -> io::Result<i64> {
        let url = self.layout.root.join(START);
        if exists(files, &url)? {
            let start = self.own_file(files, &url)?;
            let last_seen = self.last_sweep(files).unwrap_or_default().max(start);
            if now().since(last_seen) < self.interval.saturating_add(LONGEST_ABSENCE) {
                return Ok(start.as_i64());
            }
        }
        mark_start(files, &self.layout.root)?;
        reporter.notify(Notice::Sweep(SweepNotice::Started))?;
        Ok(self.own_file(files, &url)?.as_i64())
    }

    /// The time of a file in the root. Any user can create one there, so only the NodeManager's
    /// counts.
    fn own_file(&self, files: &FileSystemClient, url: &FileUrl) -> io::Result<Timestamp> {
        let FileStatus { owner, modified_ms, .. } = files.status(url)?;
        // In a local root, a link of another user's could lead to any old file of ours.
        let is_link = self.local_root.iter().any(|root| root.join(url.name()).is_symlink());
        if is_link || owner != self.own_user() {
            let message = format!("{url} was not written by the NodeManager's user; remove it");
            return Err(io::Error::other(message));
        }
        Ok(Timestamp::from_i64(modified_ms))
    }

    /// The owner of the files that this helper creates.
    fn own_user(&self) -> String {
        if self.local_root.is_none() {
            return self.sweeper.clone();
        }
        let uid = rustix::process::geteuid().as_raw();
        accounts::name_of(uid).unwrap_or_else(|| uid.to_string())
    }

    fn last_sweep(&self, files: &FileSystemClient) -> Option<Timestamp> {
        self.own_file(files, &self.layout.root.join(LAST_SWEEP)).ok()
    }

    /// The time before which uploads are old. The file system's clock must agree, so that a node
    /// whose own runs ahead deletes nothing new.
    fn cutoff(&self, files: &FileSystemClient) -> i64 {
        let present = self.last_sweep(files).map_or(now(), |mark| mark.min(now()));
        present.as_i64().saturating_sub(self.age.as_millis().try_into().unwrap_or(i64::MAX))
    }

    /// Sweeps one user's directory. It goes on after a failure, and returns the first.
    fn sweep_user(
        &self,
        files: &FileSystemClient,
        user: &str,
        period: Period,
        reporter: &Reporter,
    ) -> io::Result<()> {
        let buckets = self.layout.buckets(user);
        let mut parents: Vec<_> = directories_in(files, &buckets)?
            .iter()
            .map(|bucket| buckets.join(&bucket.name))
            .collect();
        if self.covers_older_layout || !self.layout.is_bucketed {
            parents.push(self.layout.unbucketed(user));
        }
        let mut failure = None;
        for parent in parents {
            reporter.progress()?;
            let directories = directories_in(files, &parent).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                Vec::new()
            });
            for FileStatus { name, modified_ms, .. } in directories {
                if period.contains(modified_ms) && name.parse::<ApplicationId>().is_ok() {
                    let swept = sweep_application(files, &parent.join(&name), period, reporter);
                    failure = failure.or(swept.err());
                    reporter.progress()?;
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

/// Deletes an application's old files, and its directory once that is empty. No file goes before it
/// is old itself, so it does not matter whether the application still runs.
fn sweep_application(
    files: &FileSystemClient,
    directory: &FileUrl,
    period: Period,
    reporter: &Reporter,
) -> io::Result<()> {
    for file in listing(files, directory)? {
        if !file.is_directory && period.contains(file.modified_ms) {
            reporter.delete(files, &directory.join(&file.name), REASON)?;
        }
    }
    if listing(files, directory)?.is_empty() {
        files.delete(directory)?;
    }
    Ok(())
}

/// Lists a directory that may be missing: another sweep may have removed it, and a user need not
/// have one.
fn listing(files: &FileSystemClient, directory: &FileUrl) -> io::Result<Vec<FileStatus>> {
    match files.list(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed,
    }
}

fn directories_in(files: &FileSystemClient, directory: &FileUrl) -> io::Result<Vec<FileStatus>> {
    Ok(listing(files, directory)?.into_iter().filter(|entry| entry.is_directory).collect())
}
