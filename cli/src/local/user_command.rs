//! Runs the user's command after `spinnery local --`, and cleans up the processes that it leaves.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use spinnery_container_executor::processes::signal_below;
use tokio::process::Command;
use tokio::time::timeout;

use crate::signals::{Interrupts, killed_by};
use crate::terminal::print_note;

/// How long an interrupted command may take to clean up.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
/// How long to wait before forwarding a signal. A terminal's Ctrl-C also reaches the command
/// directly, and a second signal might cut its cleanup short.
const SIGNAL_FORWARD_DELAY: Duration = Duration::from_millis(500);

/// How the user's command ended, with the status that `spinnery local` exits with.
pub enum Termination {
    Exited(ExitCode),
    Interrupted(ExitCode),
}

/// Runs the command against the cluster in `config_dir`, until it exits or a signal arrives.
pub async fn run(
    program: &OsString,
    arguments: &[OsString],
    config_dir: &Path,
    interrupts: &mut Interrupts,
) -> anyhow::Result<Termination> {
    // The command's orphans are reparented to this process, so `kill_descendants` finds them.
    set_child_subreaper(Some(getpid()))?;
    let mut command = Command::new(program);
    command.args(arguments).env("HADOOP_CONF_DIR", config_dir).env("YARN_CONF_DIR", config_dir);
    let mut child = match command.kill_on_drop(true).spawn() {
        Ok(child) => child,
        Err(error) => {
            print_note(format_args!("cannot run {}: {error}", program.display()));
            // A shell exits with these statuses for the same errors.
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            return Ok(Termination::Exited(ExitCode::from(status)));
        }
    };
    let interrupt = tokio::select! {
        biased;
        interrupt = interrupts.next() => interrupt,
        status = child.wait() => {
            let status = status?;
            return Ok(match (status.code(), status.signal()) {
                (Some(code), _) => Termination::Exited(ExitCode::from(code as u8)),
                (None, signal) => Termination::Interrupted(killed_by(signal.unwrap_or_default())),
            });
        }
    };
    if timeout(SIGNAL_FORWARD_DELAY, child.wait()).await.is_err() {
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(pid, interrupt.signal)?;
        }
        tokio::select! {
            _ = timeout(GRACE_PERIOD, child.wait()) => {}
            _ = interrupts.next() => {}
        }
    }
    Ok(Termination::Interrupted(interrupt.exit_code()))
}

/// Kills and reaps every descendant of this process that it has permission to signal.
pub fn kill_descendants() {
    let deadline = Instant::now() + GRACE_PERIOD;
    while signal_below(getpid().as_raw_pid(), Signal::KILL) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}
