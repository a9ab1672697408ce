//! The process that starts one container and stays until the last of its processes has gone.
//!
//! It is a subreaper: a process whose parent exits becomes its child, and not init's. So whatever
//! the job does with `setsid` and double forks, "no children left" means "nothing left". It runs
//! as the NodeManager's user and outside the container's cgroups, where the job's limits cannot
//! starve it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, set_child_subreaper, wait};
use serde::{Deserialize, Serialize};

use super::exit_file::{self, Outcome};
use super::work_folder::WorkFolder;
use crate::executor::{Target, UserSwitch};
use crate::helper::{self, Parent};
use crate::os::sys::{self, SignalQueue};

/// The pause between rounds of SIGKILL grows up to this, for processes stuck in the kernel.
const LONGEST_KILL_PAUSE: Duration = Duration::from_secs(1);
const MAX_FAILURE_BYTES: u64 = 4096;

/// The first message to a supervisor.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub work_folder: WorkFolder,
    /// Present if the container runs as another user.
    pub switch: Option<SwitchedLaunch>,
    pub exit_file: PathBuf,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Duration,
    pub niceness: i32,
}

#[derive(Serialize, Deserialize)]
pub struct SwitchedLaunch {
    pub user: UserSwitch,
    /// What has the executor run the helper that enters the work folder.
    pub arguments: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// End every process.
    Stop,
    /// Send this signal to the command's process group.
    Signal(i32),
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Started { leader: i32 },
    Ended(Outcome),
}

pub fn run() -> io::Result<()> {
    let signals = SignalQueue::divert(&[libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?;
    set_child_subreaper(Some(getpid()))?;
    let mut parent = Parent::connect()?;
    let assignment: Assignment = parent.receive()?;
    let outcome = supervise(&assignment, &mut parent, signals)
        .unwrap_or_else(|error| Outcome::NotStarted(error.to_string()));
    let recorded = exit_file::write(&assignment.exit_file, outcome.clone());
    // If the NodeManager has died, the file is all that is needed.
    parent.send(&Report::Ended(outcome)).or(recorded)
}

fn supervise(
    assignment: &Assignment,
    parent: &mut Parent,
    signals: SignalQueue,
) -> io::Result<Outcome> {
    let (mut command, failures) = match &assignment.switch {
        None => (assignment.work_folder.prepare()?, None),
        Some(switch) => {
            // The job never holds this file, so the executor's failures cannot be taken for its.
            let failures = memory_file(b"")?;
            let mut command = Command::new(&switch.user.executor);
            command.args(&switch.arguments).stdout(Stdio::null()).stderr(failures.try_clone()?);
            command.stdin(memory_file(&helper::encode(&assignment.work_folder)?)?);
            (command, Some(failures))
        }
    };
    if assignment.niceness != 0 {
        // As with `nice`, lacking the right to go faster is no reason not to run.
        let _ = rustix::process::nice(assignment.niceness);
    }
    let leader = Pid::from_child(&sys::start_afresh(&mut command).spawn()?);
    drop(command);
    // A dead NodeManager is noticed below, when its socket is read.
    let _ = parent.send(&Report::Started { leader: leader.as_raw_pid() });

    let mut watch = Watch {
        leader,
        exit_code: None,
        user: assignment.switch.as_ref().map(|switch| &switch.user),
        grace: assignment.grace,
        parent: Some(parent),
        signals,
        next_kill: None,
        kill_pause: Duration::from_millis(1),
    };
    let exit_code = watch.until_all_are_gone();
    Ok(match failures.and_then(written_to) {
        Some(text) => Outcome::NotStarted(format!("{text} (exit code {exit_code})")),
        None => Outcome::Exited(exit_code),
    })
}

fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("launch", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

fn written_to(mut file: File) -> Option<String> {
    let mut text = Vec::new();
    file.rewind().and_then(|()| file.take(MAX_FAILURE_BYTES).read_to_end(&mut text)).ok()?;
    (!text.is_empty()).then(|| String::from_utf8_lossy(text.trim_ascii()).into_owned())
}

struct Watch<'a> {
    leader: Pid,
    exit_code: Option<i32>,
    user: Option<&'a UserSwitch>,
    grace: Duration,
    /// None once the NodeManager has gone.
    parent: Option<&'a mut Parent>,
    signals: SignalQueue,
    /// Set from the moment that the container is being stopped.
    next_kill: Option<Instant>,
    kill_pause: Duration,
}

impl Watch<'_> {
    fn until_all_are_gone(&mut self) -> i32 {
        while self.collect_ended() {
            if self.exit_code.is_some() {
                self.stop();
            }
            if self.next_kill.is_some_and(|due| due <= Instant::now()) {
                Target::Below(getpid().as_raw_pid()).signal(Signal::KILL, self.user);
                self.next_kill = Some(Instant::now() + self.kill_pause);
                self.kill_pause = (self.kill_pause * 9 / 8).min(LONGEST_KILL_PAUSE);
            }
            self.await_event();
        }
        self.exit_code.unwrap_or(128 + libc::SIGKILL)
    }

    /// Collects the children that have ended, and tells whether any may be left.
    fn collect_ended(&mut self) -> bool {
        // Bounded, so that a job that sheds orphans without pause cannot put off its own end.
        for _ in 0..4096 {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader && self.exit_code.is_none() => {
                    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
                    self.exit_code = status.exit_status().or(by_signal);
                }
                Ok(Some(_)) => {}
                Err(Errno::CHILD) => return false,
                Ok(None) | Err(_) => return true,
            }
        }
        // Has the wait that follows return at once.
        let _ = rustix::process::kill_process(getpid(), Signal::CHILD);
        true
    }

    fn stop(&mut self) {
        if self.next_kill.is_none() {
            Target::Below(getpid().as_raw_pid()).signal(Signal::TERM, self.user);
            self.next_kill = Some(Instant::now() + self.grace);
        }
    }

    /// Sleeps until a signal or an order comes, or the next SIGKILL is due.
    fn await_event(&mut self) {
        if self.parent.as_ref().is_some_and(|parent| parent.has_message()) || self.poll() {
            self.obey();
        }
        while let Some(signal) = self.signals.take() {
            if signal != libc::SIGCHLD {
                self.stop();
            }
        }
    }

    /// Tells whether the NodeManager's socket has something to read.
    fn poll(&self) -> bool {
        let mut sources = vec![PollFd::new(&self.signals, PollFlags::IN)];
        sources.extend(self.parent.iter().map(|it| PollFd::new(it.socket(), PollFlags::IN)));
        let pause = self.next_kill.map(|due| due.saturating_duration_since(Instant::now()));
        let timeout = pause.and_then(|pause| Timespec::try_from(pause).ok());
        poll(&mut sources, timeout.as_ref()).is_ok()
            && sources.get(1).is_some_and(|socket| !socket.revents().is_empty())
    }

    fn obey(&mut self) {
        match self.parent.as_mut().map(|parent| parent.receive()) {
            Some(Ok(Order::Stop)) => self.stop(),
            Some(Ok(Order::Signal(number))) => {
                // Once the leader is collected, its pid may be another process's.
                if let (Some(signal), None) = (Signal::from_named_raw(number), self.exit_code) {
                    Target::Group(self.leader.as_raw_pid()).signal(signal, self.user);
                }
            }
            // No NodeManager will take this container back, so it must not run unwatched.
            Some(Err(_)) | None => {
                self.parent = None;
                self.stop();
            }
        }
    }
}
