//! The NodeManager's side of one run under a supervisor.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal as UnixSignal;
use spinnery_container_executor::processes::{Process, ProcessTable};
use spinnery_records::{Signal, Timestamp};

use super::{Course, ContainerTask, unstored};
use crate::executor::Target;
use crate::helper::Channel;
use crate::launch::exit_file::{self, Outcome};
use crate::launch::socket;
use crate::launch::supervisor::{SupervisorSpec, Request, Report};
use crate::ledger::{Controls, Processes, StopReason};
use crate::os::boot;
use crate::store::Kind;
use crate::store::records::{SavedLeader, SavedRun};
use crate::tasks::blocking;
use crate::{layout, monitor, now};

/// How one run ended.
#[derive(Default)]
pub(super) struct Ending {
    /// None if nothing tells.
    pub outcome: Option<Outcome>,
    /// The reason to stop it, if there was one.
    pub stop: Option<StopReason>,
}

impl Ending {
    fn not_started(reason: String) -> Self {
        Ending { outcome: Some(Outcome::NotStarted(reason)), stop: None }
    }
}

impl ContainerTask {
    /// Runs the command in its cgroups, until all its processes and the cgroups are gone.
    pub(super) async fn run_once(
        &self,
        assignment: &SupervisorSpec,
        local: &Path,
        course: &mut Course,
    ) -> Ending {
        let (ending, leader) = match self.apply_limits().await {
            Ok(()) => self.supervise(assignment, local, course).await,
            Err(error) => (Ending::not_started(error.to_string()), None),
        };
        self.leave_cgroups(ending, leader).await
    }

    /// The same, for a run that an earlier NodeManager began. It may be long over.
    pub(super) async fn rejoin(
        &self,
        run: &SavedRun,
        stored: Option<SavedLeader>,
        orders: &mut Controls,
    ) -> Ending {
        let local = Path::new(&run.local);
        let (mut ending, leader) = match socket::connect(&layout::socket(local, self.id)).await {
            Ok(mut channel) => {
                let age = now().since(Timestamp(run.started_ms));
                let since = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
                self.watch(&mut channel, (run.supervisor, since), orders).await
            }
            Err(_) => Default::default(),
        };
        ending.stop = ending.stop.or_else(|| orders.stop.try_recv().ok());
        ending.outcome = self.outcome_of(ending.outcome, local, leader).await;
        let stored_pid = stored.as_ref().map(|stored| stored.pid);
        // Its supervisor was killed while no NodeManager ran. The pid may be another's by now.
        if let Some(pid) =
            stored_pid.filter(|&pid| ending.outcome.is_none() && identify(pid) == stored)
        {
            self.kill_session(pid).await;
        }
        self.leave_cgroups(ending, leader.or(stored_pid).or(Some(run.supervisor))).await
    }

    /// Removes the cgroups, which may show that the kernel has enforced their limit.
    async fn leave_cgroups(&self, Ending { outcome, stop }: Ending, leader: Option<i32>) -> Ending {
        if self.node.cgroups.is_none() {
            return Ending { outcome, stop };
        }
        let node = Arc::clone(&self.node);
        let id = self.id;
        let owner = self.application.switch.clone();
        let was_killed = outcome == Some(Outcome::Exited(128 + libc::SIGKILL));
        let overrun = blocking(move || {
            let overrun = leader.and_then(|it| monitor::overrun_at_exit(&node, id, it, was_killed));
            node.cgroups.as_ref()?.remove(id, owner.as_ref());
            overrun
        });
        let overrun = overrun.await;
        Ending { outcome, stop: stop.or(overrun) }
    }

    /// Fits the container's cgroups to its present size.
    async fn apply_limits(&self) -> io::Result<()> {
        if self.node.cgroups.is_none() {
            return Ok(());
        }
        let node = Arc::clone(&self.node);
        let id = self.id;
        let size = node.with_container(id, |it| it.grant.resources).map_err(io::Error::other)?;
        let node_vcores = node.ledger().capacity.vcores();
        blocking(move || node.cgroups.iter().try_for_each(|it| it.limit(id, size, node_vcores)))
            .await
    }

    /// Also returns the command's pid, if it got one.
    async fn supervise(
        &self,
        assignment: &SupervisorSpec,
        local: &Path,
        course: &mut Course,
    ) -> (Ending, Option<i32>) {
        let listener = self.listen_for_successors(local).await;
        let exit_file = layout::exit_file(local, self.id);
        let started = self
            .node
            .nursery
            .start_supervisor(&self.node.executor, self.id, exit_file, listener)
            .await;
        let (mut channel, supervisor) = match started {
            Ok(started) => started,
            Err(error) => {
                return (Ending::not_started(format!("cannot start a supervisor: {error}")), None);
            }
        };
        // After the supervisor's start and before its assignment, so that a crash at any point
        // neither loses the container nor runs it twice.
        let run = SavedRun {
            local: local.display().to_string(),
            supervisor,
            started_ms: now().0,
            failures_ms: course.retry.failures.iter().map(|time| time.0).collect(),
            diagnostics: course.notes.text().to_owned(),
        };
        self.node.store.put(Kind::Run, self.id, &run);
        if let Err(failure) = self.node.store.confirm_writes().await {
            channel.close().await;
            return (Ending { outcome: None, stop: Some(unstored(&failure)) }, None);
        }
        // A failure to send shows as the end of the supervisor's reports.
        let _ = channel.send(assignment).await;
        let watched = (supervisor, Instant::now());
        let (Ending { outcome, stop }, leader) =
            self.watch(&mut channel, watched, &mut course.orders).await;
        channel.close().await;
        let outcome = self.outcome_of(outcome, local, leader).await;
        let outcome = outcome.or_else(|| Some(Outcome::NotStarted("its supervisor died".into())));
        (Ending { outcome, stop }, leader)
    }

    /// The socket to give to the supervisor, if the container is to outlive this NodeManager.
    async fn listen_for_successors(&self, local: &Path) -> Option<UnixListener> {
        if !self.node.store.is_on() {
            return None;
        }
        let path = layout::socket(local, self.id);
        let exit_file = layout::exit_file(local, self.id);
        let listening = blocking(move || {
            // That of the last run must not be taken for this one's.
            let _ = std::fs::remove_file(exit_file);
            socket::listen(&path)
        });
        let listener = listening.await.inspect_err(|error| {
            tracing::warn!(container = %self.id, "it will not outlive this NodeManager: {error}");
        });
        listener.ok()
    }

    /// Passes orders on until the supervisor reports the end, or goes. Also returns the command's
    /// pid.
    async fn watch(
        &self,
        channel: &mut Channel,
        (supervisor, since): (i32, Instant),
        orders: &mut Controls,
    ) -> (Ending, Option<i32>) {
        let mut stop = None;
        let mut started = None;
        let mut renewals = self.node.liveness.renewals();
        let mut has_lease = false;
        // A job that runs as the NodeManager's user can pause its supervisor.
        let wake = || Target::Processes(vec![supervisor]).signal(UnixSignal::CONT, None);
        let outcome = loop {
            let order = tokio::select! {
                report = channel.receive() => match report {
                    Some(Report::Started { leader, version }) => {
                        started = Some(leader);
                        has_lease = version >= 2;
                        self.note_start(Processes { supervisor, leader, since });
                        continue;
                    }
                    Some(Report::Ended(outcome)) => break Some(outcome),
                    None => break None,
                },
                Ok(order) = &mut orders.stop, if !orders.stop.is_terminated() => {
                    stop = Some(order);
                    wake();
                    Request::Stop
                }
                Ok(()) = renewals.changed(), if has_lease => {
                    wake();
                    let lease_ms = self.node.liveness.lease().as_millis();
                    Request::Renew { lease_ms: lease_ms.try_into().unwrap_or(u64::MAX) }
                }
                () = orders.resized.notified() => {
                    if let Err(error) = self.apply_limits().await {
                        tracing::warn!(container = %self.id, "its cgroup keeps an old limit: {error}");
                    }
                    continue;
                }
                Some(signal) = orders.signals.recv() => Request::Signal(match signal {
                    Signal::ThreadDump => libc::SIGQUIT,
                    Signal::GracefulShutdown => libc::SIGTERM,
                    Signal::ForcefulShutdown => libc::SIGKILL,
                }),
            };
            let _ = channel.send(&order).await;
        };
        self.record(None);
        (Ending { outcome, stop }, started)
    }

    /// What a supervisor that has exited has reported or has written down. If it did neither
    /// after it had started the command, its work is done for it.
    async fn outcome_of(
        &self,
        reported: Option<Outcome>,
        local: &Path,
        leader: Option<i32>,
    ) -> Option<Outcome> {
        let known = reported.or_else(|| exit_file::read(&layout::exit_file(local, self.id)));
        let (None, Some(leader)) = (&known, leader) else { return known };
        tracing::warn!(container = %self.id, "its supervisor ended early");
        // Where there are cgroups, they find everything.
        if self.node.cgroups.is_none() {
            self.kill_session(leader).await;
        }
        Some(Outcome::Exited(128 + libc::SIGKILL))
    }

    fn note_start(&self, processes: Processes) {
        self.node.ledger().count_launch(self.id);
        if let Some(record) = identify(processes.leader) {
            self.node.store.put(Kind::Leader, self.id, &record);
        }
        if !self.may_run_again {
            self.node.store.redact_launch(self.id);
        }
        self.record(Some(processes));
    }

    fn record(&self, processes: Option<Processes>) {
        let _ = self.node.with_container(self.id, |container| container.processes = processes);
    }

    /// Kills what can still be traced to a container once its supervisor has been killed.
    async fn kill_session(&self, session: i32) {
        let deadline = Instant::now() + self.node.settings.launch.kill_timeout;
        while Instant::now() < deadline {
            let owner = self.application.switch.clone();
            let any_were_left = blocking(move || {
                let table = ProcessTable::read();
                let members = table.iter().filter(|process| process.session == session);
                let strays = members.clone().flat_map(|member| table.children(member.pid));
                let strays = strays.filter(|child| child.session != session);
                let strays = strays.flat_map(|it| table.below(it.pid).into_iter().chain([it]));
                let alive = members.chain(strays).filter(|process| !process.is_zombie);
                let pids: Vec<i32> = alive.map(|process| process.pid).collect();
                let any = !pids.is_empty();
                if any {
                    Target::Processes(pids).signal(UnixSignal::KILL, owner.as_ref());
                }
                any
            });
            if !any_were_left.await {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        tracing::warn!(container = %self.id, "processes of session {session} could not be killed");
    }
}

fn identify(pid: i32) -> Option<SavedLeader> {
    Some(SavedLeader { boot: boot::id().to_owned(), pid, started_ticks: Process::read(pid)?.started })
}
