//! The supervisor: a process that starts one container and stays until the last of its processes
//! has gone.
//!
//! It is a subreaper: a process whose parent exits becomes its child, and not init's. So whatever
//! the job does with `setsid` and double forks, "no children left" means "nothing left". It runs
//! as the NodeManager's user and outside the container's cgroups, where the job's limits cannot
//! starve it.
//!
//! It outlives the NodeManager, but only for as long as its lease; see `liveness`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, set_child_subreaper, wait};
use serde::{Deserialize, Serialize};
use spinnery_container_executor::processes::{HIGHEST_OOM_SCORE, ProcessDirectory};

use super::exit_file;
use super::lease::Lease;
use super::termination::Termination;
use crate::cgroups::oom::OomListener;
use crate::executor::{Target, UserSwitch, hiding};
use crate::helper::{self, Parent};
use crate::os::sys::{self, SignalQueue};
use crate::runtime::Outcome;
use crate::runtime::work_directory::WorkDirectory;

const MAX_FAILURE_BYTES: u64 = 4096;
/// The version of the messages that this supervisor knows. A supervisor disconnects on a request of
/// a later version; see [`Request::first_version`].
pub const VERSION: u32 = 3;

/// The message that tells a supervisor what to run. The sender borrows the work directory, and the
/// receiver owns it.
#[derive(Serialize, Deserialize)]
pub struct SupervisorSpec<W = WorkDirectory> {
    #[serde(rename = "work_folder")]
    pub work_directory: W,
    /// Present if the container runs as another user.
    pub switch: Option<SwitchedLaunch>,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Duration,
    pub niceness: i32,
    /// How long the container may run until the first [`Request::Renew`].
    pub lease: Duration,
    /// The stores, which the container must not see; see `executor::hiding`.
    pub hidden_directories: Vec<PathBuf>,
    pub oom_watch: Option<OomWatch>,
    /// Whether the OOM killer must choose the container first.
    pub has_highest_oom_score: bool,
}

/// A memory cgroup of version 1 for an [`OomListener`], and the file for its record.
#[derive(Serialize, Deserialize)]
pub struct OomWatch {
    pub group: PathBuf,
    pub record: PathBuf,
}

/// How to start a container as another user, through the setuid executor.
#[derive(Serialize, Deserialize)]
pub struct SwitchedLaunch {
    pub user: UserSwitch,
    /// The executor's arguments, which have it run the helper that enters the work directory.
    pub arguments: Vec<String>,
}

/// A message from the NodeManager to a running supervisor. A later release sends these to the
/// supervisors that it finds, so their form must not change.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// End every process.
    Stop,
    /// Send this signal to the command's process group.
    Signal(i32),
    /// Let the container run for this long from now.
    Renew { lease_ms: u64 },
    /// End every process at once, without SIGTERM.
    Kill,
    /// Listen to this memory cgroup from now on, as the container is moving there.
    WatchOom(OomWatch),
}

impl Request {
    /// The first version of the supervisor that knows this request.
    pub fn first_version(&self) -> u32 {
        match self {
            Request::Stop | Request::Signal(_) => 1,
            Request::Renew { .. } => 2,
            Request::Kill | Request::WatchOom(_) => 3,
        }
    }
}

/// A message from a supervisor to the NodeManager. Its form must not change either.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The command runs. Each NodeManager that connects is sent this first.
    Started {
        leader: i32,
        #[serde(default = "first_version")]
        version: u32,
    },
    Ended(Outcome),
}

fn first_version() -> u32 {
    1
}

/// The supervisor's main function. With a `listener`, the container outlives this NodeManager.
pub fn run(mut first: Parent, listener: Option<UnixListener>, exit_file: &Path) -> io::Result<()> {
    let signals = SignalQueue::divert(&[libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?;
    set_child_subreaper(Some(getpid()))?;
    // If no spec comes, the next NodeManager reads that the command never ran, and runs it.
    let spec = first.receive::<SupervisorSpec>();
    let mut parent = Some(first);
    let outcome = spec
        .and_then(|spec| supervise(spec, &mut parent, listener.as_ref(), signals))
        .unwrap_or_else(|error| Outcome::NotStarted(error.to_string()));
    // The file is written before the sockets close, since a NodeManager reads it when they do.
    let recorded = exit_file::write(exit_file, outcome.clone());
    // If the NodeManager has died, the file is all that is needed.
    match parent.map(|parent| parent.send(&Report::Ended(outcome))) {
        Some(Ok(())) => Ok(()),
        _ => recorded,
    }
}

fn supervise(
    spec: SupervisorSpec,
    parent: &mut Option<Parent>,
    listener: Option<&UnixListener>,
    signals: SignalQueue,
) -> io::Result<Outcome> {
    hiding::cover(&spec.hidden_directories)?;
    let oom_listener =
        spec.oom_watch.and_then(|watch| OomListener::start(&watch.group, watch.record).ok());
    let (mut command, failures) = match &spec.switch {
        None => (spec.work_directory.prepare()?, None),
        Some(switch) => {
            // The job never holds this file, so the executor's failures cannot be taken for its.
            let failures = memory_file(b"")?;
            let mut command = Command::new(&switch.user.executor);
            command.args(&switch.arguments).stdout(Stdio::null()).stderr(failures.try_clone()?);
            command.stdin(memory_file(&helper::encode(&spec.work_directory)?)?);
            (command, Some(failures))
        }
    };
    if spec.niceness != 0 {
        // As with `nice`, lacking the right to go faster is no reason not to run.
        let _ = rustix::process::nice(spec.niceness);
    }
    sys::start_in_new_session(&mut command);
    // The executor sets the score itself.
    let leader = if spec.has_highest_oom_score && spec.switch.is_none() {
        spawn_with_highest_oom_score(&mut command)?
    } else {
        command.spawn()?
    };
    let leader = Pid::from_child(&leader);
    drop((command, spec.work_directory));
    let mut supervisor = Supervisor {
        leader,
        exit_code: None,
        user: spec.switch.as_ref().map(|switch| &switch.user),
        grace: spec.grace,
        parent,
        listener,
        signals,
        oom_listener,
        lease: Lease::new(spec.lease, Instant::now()),

        has_lease_expired: false,
        termination: None,
    };
    supervisor.report_start();
    sys::return_free_memory();
    let exit_code = supervisor.until_all_are_gone();
    Ok(match failures.and_then(read_failure) {
        Some(text) => Outcome::NotStarted(format!("{text} (exit code {exit_code})")),
        None if supervisor.has_lease_expired => Outcome::LeaseExpired(exit_code),
        None => Outcome::Exited(exit_code),
    })
}

/// The command inherits the score, and so has it before it can fork. The supervisor takes its own
/// back, since it must outlive the container.
fn spawn_with_highest_oom_score(command: &mut Command) -> io::Result<Child> {
    let own = ProcessDirectory::own()?;
    let earlier = own.oom_score()?;
    own.set_oom_score(HIGHEST_OOM_SCORE)?;
    let child = command.spawn();
    let _ = own.set_oom_score(&earlier);
    child
}

fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("launch", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

fn read_failure(mut file: File) -> Option<String> {
    let mut text = Vec::new();
    file.rewind().and_then(|()| file.take(MAX_FAILURE_BYTES).read_to_end(&mut text)).ok()?;
    (!text.is_empty()).then(|| String::from_utf8_lossy(text.trim_ascii()).into_owned())
}

/// A supervisor's state while its container has processes.
struct Supervisor<'a> {
    leader: Pid,
    exit_code: Option<i32>,
    user: Option<&'a UserSwitch>,
    grace: Duration,
    /// None while there is no NodeManager.
    parent: &'a mut Option<Parent>,
    listener: Option<&'a UnixListener>,
    signals: SignalQueue,
    oom_listener: Option<OomListener>,
    lease: Lease,
    /// Whether the container is being stopped because its lease ran out.
    has_lease_expired: bool,
    /// Set from the moment that the container is being stopped.
    termination: Option<Termination<'a>>,
}

impl Supervisor<'_> {
    fn until_all_are_gone(&mut self) -> i32 {
        while self.reap_children() {
            if self.exit_code.is_some() {
                self.stop();
            }
            if self.termination.is_none() && self.lease.has_expired(Instant::now()) {
                self.has_lease_expired = true;
                self.stop();
            }
            if let Some(termination) = &mut self.termination {
                termination.advance();
            }
            self.await_event();
            self.note_oom();
        }
        self.note_oom();
        self.exit_code.unwrap_or(128 + libc::SIGKILL)
    }

    fn note_oom(&mut self) {
        if let Some(listener) = &mut self.oom_listener {
            listener.update();
        }
    }

    /// Reaps the children that have ended, and returns whether any may be left.
    fn reap_children(&mut self) -> bool {
        // The loop is bounded, so that a job that keeps creating orphans cannot put off its own
        // end.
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
        // This makes the next wait return at once.
        let _ = rustix::process::kill_process(getpid(), Signal::CHILD);
        true
    }

    fn stop(&mut self) {
        self.termination
            .get_or_insert_with(|| Termination::begin(self.leader, self.user, self.grace));
    }

    /// Reports the start to the connected NodeManager. A dead one is noticed when its socket is
    /// read.
    fn report_start(&self) {
        let started = Report::Started { leader: self.leader.as_raw_pid(), version: VERSION };
        let _ = self.parent.as_ref().map(|parent| parent.send(&started));
    }

    /// Sleeps until a signal, a request or a new NodeManager comes, or a deadline passes, and
    /// handles what came.
    fn await_event(&mut self) {
        if self.parent.as_ref().is_some_and(Parent::has_message) || self.poll() {
            match (self.parent.as_mut().map(Parent::receive), self.listener) {
                (Some(request), _) => self.handle(request),
                (None, Some(listener)) => {
                    *self.parent = listener.accept().ok().map(|(socket, _)| Parent::new(socket));
                    self.report_start();
                }
                (None, None) => {}
            }
        }
        while let Some(signal) = self.signals.take() {
            if signal != libc::SIGCHLD {
                self.stop();
            }
        }
    }

    /// Waits, and returns whether the NodeManager has sent something or the next one has connected.
    fn poll(&self) -> bool {
        let socket = self.parent.as_ref().map(|parent| parent.socket().as_fd());
        let socket = socket.or(self.listener.map(AsFd::as_fd));
        let mut sources = vec![PollFd::new(&self.signals, PollFlags::IN)];
        sources.extend(socket.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)));
        sources.extend(self.oom_listener.as_ref().map(|events| PollFd::new(events, PollFlags::IN)));
        let due = self
            .termination
            .as_ref()
            .map_or_else(|| self.lease.next_check(), Termination::deadline);
        let timeout = Timespec::try_from(due.saturating_duration_since(Instant::now())).ok();
        poll(&mut sources, timeout.as_ref()).is_ok()
            && socket.is_some()
            && !sources[1].revents().is_empty()
    }

    fn handle(&mut self, request: io::Result<Request>) {
        match request {
            Ok(Request::Stop) => self.stop(),
            Ok(Request::Signal(number)) => {
                // Once the leader is reaped, its pid may be another process's.
                if let (Some(signal), None) = (Signal::from_named_raw(number), self.exit_code) {
                    Target::Group(self.leader.as_raw_pid()).signal(signal, self.user);
                }
            }
            Ok(Request::Renew { lease_ms }) => {
                self.lease = Lease::new(Duration::from_millis(lease_ms), Instant::now());
            }
            Ok(Request::Kill) => {
                self.termination = Some(Termination::at_once(self.leader, self.user));
            }
            Ok(Request::WatchOom(OomWatch { group, record })) => {
                if self.oom_listener.as_ref().is_none_or(|listener| listener.group() != group) {
                    self.oom_listener = OomListener::start(&group, record).ok();
                }
            }
            Err(_) => {
                *self.parent = None;
                // No NodeManager will recover this container, so it must not run unwatched.
                if self.listener.is_none() {
                    self.stop();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_and_reports_keep_the_form_that_running_supervisors_know() {
        let requests = [Request::Stop, Request::Signal(3), Request::Renew { lease_ms: 9 }];
        assert_eq!(
            serde_json::to_string(&requests).unwrap(),
            r#"["Stop",{"Signal":3},{"Renew":{"lease_ms":9}}]"#
        );
        let watch = OomWatch { group: "/a".into(), record: "/b".into() };
        assert_eq!(
            serde_json::to_string(&[Request::Kill, Request::WatchOom(watch)]).unwrap(),
            r#"["Kill",{"WatchOom":{"group":"/a","record":"/b"}}]"#
        );
        let reports = r#"[{"Started":{"leader":7}},{"Started":{"leader":7,"version":2}},
            {"Ended":{"exited":1}}]"#;
        assert!(matches!(
            serde_json::from_str::<Vec<Report>>(reports).unwrap()[..],
            [
                Report::Started { leader: 7, version: 1 },
                Report::Started { leader: 7, version: 2 },
                Report::Ended(Outcome::Exited(1))
            ]
        ));
    }
}
