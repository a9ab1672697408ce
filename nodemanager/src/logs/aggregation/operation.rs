//! The helper that carries out every operation on the remote file system, and the NodeManager's
//! side of it.
//!
//! It is a process of its own so that it can read logs as the job's user, and be ended at any
//! point.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spinnery_filesystems::{FileSystemClient, FileSystemSettings, FileUrl};
use spinnery_records::ApplicationId;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::failure::Failure;
use super::remote;
use super::retention::{Sweep, SweepNotice};
use super::selection::UploadedPrefix;
use super::upload::Upload;
use crate::disks::Directories;
use crate::executor::{Placement, UserSwitch, own_program};
use crate::helper::{Helper, Parent, Role};
use crate::login::HelperLogin;
use crate::logs::LogManager;

/// How long a helper may show no progress.
const TIMEOUT: Duration = Duration::from_secs(600);
const TIMEOUT_AT_SHUTDOWN: Duration = Duration::from_secs(20);
const MAX_NOTICES: usize = 1_000_000;

/// One job for the helper. A NodeManager may send it to a newer program, so the names in it are a
/// format.
#[derive(Serialize, Deserialize)]
pub enum Operation {
    #[serde(rename = "MakeRoot")]
    CreateRoot {
        root: FileUrl,
        group: Option<String>,
        has_retention: bool,
    },
    Upload(Box<Upload>),
    Sweep(Sweep),
}

/// The helper's instructions. They are sent as an array, in this order.
#[derive(Deserialize)]
struct Request {
    file_systems: FileSystemSettings,
    user: String,
    operation: Operation,
    #[serde(default)]
    login: HelperLogin,
}

/// Something that an operation reports besides its result.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// Nothing was uploaded, because the root is missing.
    NoRoot,
    /// The start of a running container's file has been uploaded.
    Uploaded(UploadedPrefix),
    /// What was left out of a container's logs, and why.
    LeftOut {
        container: String,
        summary: String,
    },
    Sweep(SweepNotice),
}

/// One line from the helper to the NodeManager.
#[derive(Serialize, Deserialize)]
enum Message {
    Progress,
    Found(Notice),
    Deleting { url: String, reason: String },
    Done(Result<(), Failure>),
}

/// The helper's channel for progress and notices.
pub struct Reporter(Parent);

impl Reporter {
    /// Shows that the helper has not stalled.
    pub fn progress(&self) -> io::Result<()> {
        self.0.send(&Message::Progress)
    }

    pub fn notify(&self, notice: Notice) -> io::Result<()> {
        self.0.send(&Message::Found(notice))
    }

    /// Deletes an uploaded file. The NodeManager is told first, so that its log has every deletion
    /// even if the helper is killed.
    pub fn delete(&self, files: &FileSystemClient, url: &FileUrl, reason: &str) -> io::Result<()> {
        self.0.send(&Message::Deleting { url: url.to_string(), reason: reason.to_owned() })?;
        files.delete(url).map(drop)
    }
}

/// The helper's main function.
pub fn run() -> io::Result<()> {
    let mut parent = Parent::connect()?;
    let Request { file_systems, user, operation, login } = parent.receive()?;
    parent.exit_on_disconnect()?;
    let reporter = Reporter(parent);
    // An operation that fails is repeated, so it need not wait for the KDC.
    let files = login.file_systems(&file_systems, &user, Duration::ZERO);
    let outcome = files.and_then(|files| match operation {
        Operation::CreateRoot { root, group, has_retention } => {
            remote::create_root(&files, &root, group.as_deref(), has_retention)
        }
        Operation::Upload(upload) => upload.perform(&files, &reporter),
        Operation::Sweep(sweep) => sweep.perform(&files, &reporter),
    });
    reporter.0.send(&Message::Done(outcome.map_err(Failure::from)))
}

impl Operation {
    /// Has a helper carry this out. It calls HDFS in the name of `user` with `login`, and runs on
    /// this machine as `switch` says.
    pub async fn send(
        &self,
        manager: &LogManager,
        user: &str,
        login: &HelperLogin,
        switch: Option<&UserSwitch>,
    ) -> Result<Vec<Notice>, Failure> {
        let mut command = match self {
            // It opens nothing that a job has named, and in a job's user namespace it could not
            // give a local root to another of the NodeManager's groups.
            Operation::CreateRoot { .. } => own_program(Role::Logs),
            Operation::Upload(_) | Operation::Sweep(_) => command(manager, switch),
        };
        command.stderr(Stdio::piped());
        let mut helper = Helper::spawn_with(command, login.variables())
            .map_err(|error| Failure::temporary(format!("cannot start a helper: {error}")))?;
        let request = (&manager.file_systems, user, self, login);
        // A failure to send shows as the end of the helper's messages.
        let _ = with_stall_timeout(manager, helper.channel.send(&request)).await;
        let mut notices = Vec::new();
        let outcome = loop {
            match with_stall_timeout(manager, helper.channel.receive()).await {
                Some(Some(Message::Progress)) => {}
                Some(Some(Message::Found(_))) if notices.len() == MAX_NOTICES => {
                    let cause = format!("it has over {MAX_NOTICES} files to keep track of");
                    break Some(Err(Failure::temporary(cause)));
                }
                Some(Some(Message::Found(notice))) => notices.push(notice),
                Some(Some(Message::Deleting { url, reason })) => {
                    tracing::info!(file = url, reason, "deleting uploaded logs");
                }
                Some(Some(Message::Done(outcome))) => break Some(outcome),
                Some(None) => break None,
                None => break Some(Err(Failure::temporary("it has stalled"))),
            }
        };
        // A job can pause a process of its own user.
        let ending = timeout(TIMEOUT_AT_SHUTDOWN, helper.close()).await.unwrap_or_default();
        outcome.unwrap_or_else(|| {
            Err(Failure::temporary(format!("its helper ended early: {ending}")))
        })?;
        Ok(notices)
    }
}

fn command(manager: &LogManager, switch: Option<&UserSwitch>) -> Command {
    let Some(switch) = switch else { return manager.executor.own_helper(Role::Logs) };
    // Given no disks, the executor creates no directories, and has no use for the application's id.
    let application = ApplicationId { cluster_timestamp: 0, number: 0 };
    let mut command = Command::new(&switch.executor);
    command.args(manager.executor.helper_arguments(
        switch,
        &switch.user,
        application,
        &Directories::default(),
        &Placement::default(),
        Role::Logs,
    ));
    command
}

/// Waits for the helper, for a shorter time once the NodeManager is stopping. None means that it
/// has stalled.
async fn with_stall_timeout<T>(manager: &LogManager, work: impl Future<Output = T>) -> Option<T> {
    let deadline = async {
        if !manager.tasks.sleep(TIMEOUT).await {
            sleep(TIMEOUT_AT_SHUTDOWN).await;
        }
    };
    tokio::select! {
        outcome = work => Some(outcome),
        () = deadline => None,
    }
}
