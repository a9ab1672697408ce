//! Decides whether the node is healthy, from its disks, its store, containers that do not end, and
//! the site's health scripts.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;
use spinnery_conf::node::{HealthScript, HealthSettings, NodeManagerSettings};
use spinnery_records::{NodeHealth, Timestamp};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::admission::StoppingHolder;
use crate::disks::Disks;
use crate::executor::Target;
use crate::heartbeat_trigger::HeartbeatTrigger;
use crate::state::SharedState;
use crate::store::Store;
use crate::tasks::blocking;
use crate::{admission, lock, now};

/// The most of a script's output that goes into a report, and so into every heartbeat.
const MAX_REPORT_BYTES: usize = 4096;
/// How many containers a report names.
const MAX_NAMED: usize = 5;
const DISK_TIMEOUT: Duration = Duration::from_secs(120);
/// The name under which the disk check's result is kept. No script can have it.
const DISKS: &str = "";

/// Runs the disk checks and the health scripts, and sums their results up.
pub struct HealthChecker {
    settings: HealthSettings,
    disk_check_interval: Option<Duration>,
    admission_timeout: Duration,
    disks: Arc<Disks>,
    store: Store,
    state: SharedState,
    heartbeat: HeartbeatTrigger,
    results: Mutex<CheckResults>,
}

struct CheckResults {
    /// The report of each check that fails, by the check's name.
    failures: BTreeMap<String, String>,
    checked_at: Timestamp,
}

impl HealthChecker {
    pub fn new(
        settings: &NodeManagerSettings,
        disks: Arc<Disks>,
        store: Store,
        state: SharedState,
        heartbeat: HeartbeatTrigger,
    ) -> Self {
        HealthChecker {
            settings: settings.health.clone(),
            disk_check_interval: settings.disks.check_interval,
            admission_timeout: admission::timeout(&settings.launch),
            disks,
            store,
            state,
            heartbeat,
            results: Mutex::new(CheckResults { failures: BTreeMap::new(), checked_at: now() }),
        }
    }

    /// The node's health, as heartbeats and `/health` report it.
    pub fn status(&self) -> NodeHealth {
        let (disks_suffice, disks) = self.disks.health();
        let store = self.store.failure();
        // An unhealthy node loses its containers. So a failing store, which only refuses new ones,
        // makes the node unhealthy only once none runs.
        let is_useful = store.is_none()
            || self.state.lock().containers().any(|container| container.processes().is_some());
        let overdue = Vec::from_iter(self.state.lock().overdue_holders(self.admission_timeout));
        // Otherwise the ResourceManager would go on granting what these containers hold.
        let aborts_launches = overdue.iter().any(|holder| holder.has_aborted_launch);
        let overdue = self.overdue_report(&overdue);
        let results = lock(&self.results);
        let reports = results.failures.values().chain([&disks]).chain(&store);
        let reports = reports.chain(self.store.damage()).chain(&overdue);
        let reports = reports.filter(|report| !report.is_empty());
        NodeHealth {
            is_healthy: disks_suffice
                && is_useful
                && !aborts_launches
                && results.failures.is_empty(),
            report: reports.map(String::as_str).collect::<Vec<_>>().join(";"),
            checked_at: results.checked_at,
        }
    }

    fn overdue_report(&self, overdue: &[StoppingHolder]) -> Option<String> {
        if overdue.is_empty() {
            return None;
        }
        let names = overdue.iter().take(MAX_NAMED).map(|holder| holder.id.to_string());
        Some(format!(
            "containers that were stopped over {} ago have not ended, and still hold resources: {}",
            humantime::format_duration(self.admission_timeout),
            names.collect::<Vec<_>>().join(", ")
        ))
    }

    /// Runs every script once, if the site wants that before the node registers.
    pub async fn check_before_registering(&self) {
        if !self.settings.checks_before_joining {
            return;
        }
        let scripts = self.settings.scripts.iter();
        join_all(scripts.map(async |script| self.record(&script.name, check_script(script).await)))
            .await;
    }

    /// Repeats the scripts and the disk check at their intervals, until it is dropped.
    pub async fn run(&self) {
        let settings = &self.settings;
        let scripts = join_all(settings.scripts.iter().map(async |script| {
            if !settings.checks_before_joining {
                self.record(&script.name, check_script(script).await);
            }
            while !script.interval.is_zero() {
                sleep(script.interval).await;
                self.record(&script.name, check_script(script).await);
            }
        }));
        tokio::join!(scripts, self.watch_disks());
    }

    async fn watch_disks(&self) {
        while let Some(interval) = self.disk_check_interval {
            sleep(interval).await;
            let checked = Arc::clone(&self.disks);
            let mut check = pin!(blocking(move || checked.check()));
            if timeout(DISK_TIMEOUT, &mut check).await.is_err() {
                self.record(DISKS, Some("A disk has not answered for two minutes".to_owned()));
                check.await;
            }
            self.record(DISKS, None);
        }
    }

    /// Stores a check's result, logs a change, and asks for a heartbeat.
    fn record(&self, check: &str, failure: Option<String>) {
        let mut results = lock(&self.results);
        results.checked_at = now();
        let earlier = match &failure {
            Some(failure) => results.failures.insert(check.to_owned(), failure.clone()),
            None => results.failures.remove(check),
        };
        match (earlier, failure) {
            (None, Some(report)) => tracing::warn!(check, report, "the node is unhealthy"),
            (Some(_), None) => tracing::info!(check, "the health check passes again"),
            _ => {}
        }
        self.heartbeat.request();
    }
}

/// Runs a script, and returns its report if it finds the node unhealthy.
async fn check_script(script: &HealthScript) -> Option<String> {
    match timeout(script.timeout, run_script(script)).await {
        Ok(Ok(failure)) => failure,
        Ok(Err(error)) => {
            let path = script.program.path.display();
            let cause =
                script.program.defect().map_or(error.to_string(), |why| format!("it {why}"));
            Some(format!("Cannot run {path}: {cause}"))
        }
        Err(_) => Some("Node health script timed out".to_owned()),
    }
}

/// A running script. Dropping it kills its process group, unless it has been waited for.
struct ScriptProcess(tokio::process::Child);

impl Drop for ScriptProcess {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id() {
            Target::Group(leader.cast_signed()).signal(Signal::KILL, None);
        }
    }
}

async fn run_script(script: &HealthScript) -> io::Result<Option<String>> {
    let spawn = |command| {
        let mut command = Command::from(command);
        command.args(&script.arguments).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()
    };
    let mut running = ScriptProcess(match spawn(script.program.command()) {
        Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
            spawn(script.program.shell_command())?
        }
        spawned => spawned?,
    });
    let failure = match running.0.stdout.take() {
        Some(output) => error_report_in(output).await?,
        None => None,
    };
    let status = running.0.wait().await?;
    if !status.success() {
        // As in `NodeHealthScriptRunner`, so that a bug in a script cannot empty the cluster.
        let path = script.program.path.display();
        tracing::warn!("the health script {path} ended with {status}, which counts as healthy");
        return Ok(None);
    }
    Ok(failure)
}

/// The output from its first line that starts with ERROR, if one does.
async fn error_report_in(output: impl AsyncRead + Unpin) -> io::Result<Option<String>> {
    let mut output = BufReader::new(output);
    let mut failure = Vec::new();
    let mut piece = Vec::new();
    let mut is_line_start = true;
    while (&mut output).take(MAX_REPORT_BYTES as u64).read_until(b'\n', &mut piece).await? > 0 {
        if !failure.is_empty() || is_line_start && piece.starts_with(b"ERROR") {
            failure.extend(piece.iter().take(MAX_REPORT_BYTES - failure.len()));
        }
        is_line_start = piece.ends_with(b"\n");
        piece.clear();
    }
    Ok((!failure.is_empty()).then(|| String::from_utf8_lossy(failure.trim_ascii()).into_owned()))
}

#[cfg(test)]
mod tests {
    use spinnery_conf::{Program, Site};

    use super::*;

    async fn failure(text: &str, timeout: Duration) -> Option<String> {
        let name = "script".to_owned();
        let program = Program::new("/bin/sh", Site::from_pairs([("", ""); 0]).environment());
        let arguments = vec!["-c".to_owned(), text.to_owned()];
        check_script(&HealthScript { name, program, arguments, timeout, interval: timeout }).await
    }

    #[tokio::test]
    async fn only_a_line_that_starts_with_error_fails_the_node() {
        let run = |text| failure(text, Duration::from_secs(600));
        assert_eq!(run("echo no ERROR here").await, None);
        assert_eq!(run("seq 99999; echo ERROR fan; echo why").await.unwrap(), "ERROR fan\nwhy");
        assert_eq!(run("echo ERROR; seq 99999").await.unwrap().len(), MAX_REPORT_BYTES);
        assert_eq!(run("echo ERROR fan; exit 1").await, None);
    }

    #[tokio::test]
    async fn a_script_that_hangs_fails_the_node() {
        let failure = failure("sleep 600", Duration::from_millis(50)).await;
        assert_eq!(failure.unwrap(), "Node health script timed out");
    }
}
