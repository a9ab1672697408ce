//! The NodeManager's side of one run under a supervisor.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal as UnixSignal;
use spinnery_container_executor::processes::ProcessTable;
use spinnery_records::Signal;

use super::Life;
use crate::executor::{Executor, Target};
use crate::helper::{Helper, Role};
use crate::launch::exit_file::{self, Outcome};
use crate::launch::supervisor::{Assignment, Order, Report};
use crate::ledger::{Orders, Processes, Stop};
use crate::monitor;
use crate::tasks::blocking;

impl Life {
    /// Runs the command in its cgroups, until all its processes and the cgroups are gone. Also
    /// returns the reason to stop it, if there was one.
    pub(super) async fn run_once(
        &self,
        assignment: &Assignment,
        orders: &mut Orders,
    ) -> (Outcome, Option<Stop>) {
        let (outcome, stop, leader) = match self.apply_limits().await {
            Ok(()) => self.supervise(assignment, orders).await,
            Err(error) => (Outcome::NotStarted(error.to_string()), None, None),
        };
        if self.node.cgroups.is_none() {
            return (outcome, stop);
        }
        let (node, id, owner) = (Arc::clone(&self.node), self.id, self.application.switch.clone());
        let was_killed = outcome == Outcome::Exited(128 + libc::SIGKILL);
        let overrun = blocking(move || {
            let overrun = leader.and_then(|it| monitor::overrun_at_exit(&node, id, it, was_killed));
            node.cgroups.as_ref()?.remove(id, owner.as_ref());
            overrun
        });
        let overrun = overrun.await;
        (outcome, stop.or(overrun))
    }

    /// Fits the container's cgroups to its present size.
    async fn apply_limits(&self) -> io::Result<()> {
        if self.node.cgroups.is_none() {
            return Ok(());
        }
        let (node, id) = (Arc::clone(&self.node), self.id);
        let size = node.with_container(id, |it| it.grant.resources).map_err(io::Error::other)?;
        let node_vcores = node.ledger().capacity.vcores();
        blocking(move || node.cgroups.iter().try_for_each(|it| it.limit(id, size, node_vcores)))
            .await
    }

    /// The last part of the answer is the command's pid, if it got one.
    async fn supervise(
        &self,
        assignment: &Assignment,
        orders: &mut Orders,
    ) -> (Outcome, Option<Stop>, Option<i32>) {
        let mut command = Executor::own_helper(Role::Supervise);
        command.arg(self.id.to_string());
        let mut helper = match Helper::spawn(command) {
            Ok(helper) => helper,
            Err(error) => {
                return (
                    Outcome::NotStarted(format!("cannot start a supervisor: {error}")),
                    None,
                    None,
                );
            }
        };
        let supervisor = helper.process.id().unwrap_or_default().cast_signed();
        // A failure to send shows as the end of the supervisor's reports.
        let _ = helper.send(assignment).await;
        let (mut stop, mut started) = (None, None);
        let reported = loop {
            let order = tokio::select! {
                report = helper.receive() => match report {
                    Some(Report::Started { leader }) => {
                        started = Some(leader);
                        self.node.ledger().count_launch(self.id);
                        self.record(Some(Processes { supervisor, leader, since: Instant::now() }));
                        continue;
                    }
                    Some(Report::Ended(outcome)) => break Some(outcome),
                    None => break None,
                },
                Ok(order) = &mut orders.stop, if !orders.stop.is_terminated() => {
                    stop = Some(order);
                    // A job that runs as the NodeManager's user can pause its supervisor.
                    Target::Processes(vec![supervisor]).signal(UnixSignal::CONT, None);
                    Order::Stop
                }
                () = orders.resized.notified() => {
                    if let Err(error) = self.apply_limits().await {
                        tracing::warn!(container = %self.id, "its cgroup keeps an old limit: {error}");
                    }
                    continue;
                }
                Some(signal) = orders.signals.recv() => Order::Signal(match signal {
                    Signal::ThreadDump => libc::SIGQUIT,
                    Signal::GracefulShutdown => libc::SIGTERM,
                    Signal::ForcefulShutdown => libc::SIGKILL,
                }),
            };
            let _ = helper.send(&order).await;
        };
        self.record(None);
        let ending = helper.hang_up().await;
        let outcome = match (reported.or_else(|| exit_file::read(&assignment.exit_file)), started) {
            (Some(outcome), _) => outcome,
            (None, None) => Outcome::NotStarted(format!("its supervisor ended {ending}")),
            (None, Some(leader)) => {
                tracing::warn!(container = %self.id, "its supervisor ended early {ending}");
                // Where there are cgroups, they find everything.
                if self.node.cgroups.is_none() {
                    self.kill_session(leader).await;
                }
                Outcome::Exited(128 + libc::SIGKILL)
            }
        };
        (outcome, stop, started)
    }

    fn record(&self, processes: Option<Processes>) {
        let _ = self.node.with_container(self.id, |container| container.processes = processes);
    }

    /// Kills what can still be traced to a container once its supervisor has been killed.
    async fn kill_session(&self, session: i32) {
        let deadline = Instant::now() + self.node.settings.launch.kill_patience;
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
