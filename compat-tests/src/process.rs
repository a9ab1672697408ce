//! Child processes that are waited for with a deadline, and never outlive the harness.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

const POLL_INTERVAL: Duration = Duration::from_millis(25);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Makes orphaned descendants our children, and turns signals into errors, so that clean-up runs.
pub fn take_charge() -> Result<()> {
    rustix::process::set_child_subreaper(Some(getpid()))?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// Whether a signal has asked the harness to stop.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Polls until `probe` returns a value. `what` describes that value in the error for a timeout.
pub fn wait_for<T>(
    what: &str,
    timeout: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(answer) = probe()? {
            return Ok(answer);
        }
        ensure!(!interrupted(), "interrupted");
        ensure!(started.elapsed() < timeout, "waited {} s for {what}", timeout.as_secs());
        sleep(POLL_INTERVAL);
    }
}

/// A running program whose output goes to a log file. Dropping it kills it.
pub struct Process {
    name: String,
    child: Child,
}

impl Process {
    /// Starts `command` with its output appended to `NAME.log` in the directory `logs`.
    pub fn start(name: &str, command: &mut Command, logs: &Path) -> Result<Self> {
        let log =
            File::options().create(true).append(true).open(logs.join(format!("{name}.log")))?;
        let child = command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { name: name.to_owned(), child })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.status()? {
            Some(status) => bail!("{} ended by itself ({status})", self.name),
            None => Ok(()),
        }
    }

    /// Sends SIGTERM and waits for the program to end.
    pub fn stop(&mut self, timeout: Duration) -> Result<ExitStatus> {
        if self.status()?.is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        wait_for(&format!("{} to stop on SIGTERM", self.name), timeout, || self.status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only when the child is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A guard that kills every descendant process when it is dropped, even those that called `setsid`.
/// This process is a subreaper, so the children of each killed process become its own. Killing
/// children until none is left therefore ends the whole tree.
pub struct Sweep;

impl Drop for Sweep {
    fn drop(&mut self) {
        while let Some(child) = any_child() {
            let _ = kill_process(child, Signal::KILL);
            if waitpid(Some(child), WaitOptions::empty()).is_err() {
                return;
            }
        }
    }
}

fn any_child() -> Option<Pid> {
    let parent_line = format!("PPid:\t{}", std::process::id());
    let is_child = |directory: &PathBuf| {
        fs::read(directory.join("status")).is_ok_and(|status| {
            String::from_utf8_lossy(&status).lines().any(|line| line == parent_line)
        })
    };
    let child = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path()).find(is_child)?;
    Pid::from_raw(child.file_name()?.to_str()?.parse().ok()?)
}
