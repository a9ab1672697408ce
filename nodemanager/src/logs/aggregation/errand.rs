//! The helper that does all work on the remote file system, and the NodeManager's side of it.
//!
//! It is a process of its own so that it can read logs as the job's user, and be ended at any
//! point.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spinnery_filesystems::{FileSystemSettings, FileUrl, Files};
use spinnery_records::ApplicationId;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::failure::Failure;
use super::remote;
use super::retention::{Sweep, SweepFinding};
use super::selection::Piece;
use super::upload::Upload;
use crate::disks::Directories;
use crate::executor::{UserSwitch, own_program};
use crate::helper::{Helper, Parent, Role};
use crate::node::Node;

/// How long a helper may show no progress.
const TIMEOUT: Duration = Duration::from_secs(600);
const TIMEOUT_AT_SHUTDOWN: Duration = Duration::from_secs(20);
const MAX_FINDINGS: usize = 1_000_000;

#[derive(Serialize, Deserialize)]
pub enum Errand {
    MakeRoot { root: FileUrl, group: Option<String>, has_retention: bool },
    Upload(Box<Upload>),
    Sweep(Sweep),
}

/// What an errand has to tell besides its success.
#[derive(Serialize, Deserialize)]
pub enum Finding {
    /// Nothing was uploaded, because the root is missing.
    NoRoot,
    Uploaded(Piece),
    /// What was left out of a container's logs, and why.
    LeftOut {
        container: String,
        summary: String,
    },
    Sweep(SweepFinding),
}

#[derive(Serialize, Deserialize)]
enum Word {
    Progress,
    Found(Finding),
    Deleting { url: String, reason: String },
    Done(Result<(), Failure>),
}

/// How an errand speaks to the NodeManager.
pub struct Voice(Parent);

impl Voice {
    pub fn progress(&self) -> io::Result<()> {
        self.0.send(&Word::Progress)
    }

    pub fn found(&self, finding: Finding) -> io::Result<()> {
        self.0.send(&Word::Found(finding))
    }

    /// Deletes an uploaded file. The NodeManager hears of it first, so that its log has every
    /// deletion even if the helper is killed.
    pub fn delete(&self, files: &Files, url: &FileUrl, reason: &str) -> io::Result<()> {
        self.0.send(&Word::Deleting { url: url.to_string(), reason: reason.to_owned() })?;
        files.delete(url).map(drop)
    }
}

/// The helper's whole life.
pub fn run() -> io::Result<()> {
    let mut parent = Parent::connect()?;
    let (file_systems, user, errand): (FileSystemSettings, String, Errand) = parent.receive()?;
    parent.exit_when_it_hangs_up()?;
    let files = Files::new(&file_systems, &user);
    let voice = Voice(parent);
    let outcome = match errand {
        Errand::MakeRoot { root, group, has_retention } => {
            remote::make_root(&files, &root, group.as_deref(), has_retention)
        }
        Errand::Upload(upload) => upload.perform(&files, &voice),
        Errand::Sweep(sweep) => sweep.perform(&files, &voice),
    };
    voice.0.send(&Word::Done(outcome.map_err(Failure::from)))
}

impl Errand {
    /// Has a helper do this in the name of `user`, and on this machine as `switch` says.
    pub async fn send(
        &self,
        node: &Node,
        user: &str,
        switch: Option<&UserSwitch>,
    ) -> Result<Vec<Finding>, Failure> {
        let mut command = match self {
            // It opens nothing that a job has named, and in a job's user namespace it could not
            // give a local root to another of the NodeManager's groups.
            Errand::MakeRoot { .. } => own_program(Role::Logs),
            Errand::Upload(_) | Errand::Sweep(_) => command(node, switch),
        };
        command.stderr(Stdio::piped());
        let mut helper = Helper::spawn(command)
            .map_err(|error| Failure::temporary(format!("cannot start a helper: {error}")))?;
        let order = (&node.settings.file_systems, user, self);
        // A failure to send shows as the end of the helper's words.
        let _ = patiently(node, helper.channel.send(&order)).await;
        let mut findings = Vec::new();
        let outcome = loop {
            match patiently(node, helper.channel.receive()).await {
                Some(Some(Word::Progress)) => {}
                Some(Some(Word::Found(_))) if findings.len() == MAX_FINDINGS => {
                    let cause = format!("it has over {MAX_FINDINGS} files to keep track of");
                    break Some(Err(Failure::temporary(cause)));
                }
                Some(Some(Word::Found(finding))) => findings.push(finding),
                Some(Some(Word::Deleting { url, reason })) => {
                    tracing::info!(file = url, reason, "deleting uploaded logs");
                }
                Some(Some(Word::Done(outcome))) => break Some(outcome),
                Some(None) => break None,
                None => break Some(Err(Failure::temporary("it has stalled"))),
            }
        };
        // A job can pause a process of its own user.
        let ending = timeout(TIMEOUT_AT_SHUTDOWN, helper.hang_up()).await.unwrap_or_default();
        outcome.unwrap_or_else(|| {
            Err(Failure::temporary(format!("its helper ended early: {ending}")))
        })?;
        Ok(findings)
    }
}

fn command(node: &Node, switch: Option<&UserSwitch>) -> Command {
    let Some(switch) = switch else { return node.executor.own_helper(Role::Logs) };
    // Given no disks, the executor makes no directories, and has no use for the application.
    let job = (switch.user.as_str(), ApplicationId { cluster_timestamp: 0, number: 0 });
    let mut command = Command::new(&switch.executor);
    command.args(node.executor.helper_arguments(
        switch,
        job,
        &Directories::default(),
        &[],
        Role::Logs,
    ));
    command
}

async fn patiently<T>(node: &Node, work: impl Future<Output = T>) -> Option<T> {
    let giving_up = async {
        if !node.tasks.pause(TIMEOUT).await {
            sleep(TIMEOUT_AT_SHUTDOWN).await;
        }
    };
    tokio::select! {
        outcome = work => Some(outcome),
        () = giving_up => None,
    }
}
