//! The NodeManager's end of one supervisor.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use futures_util::future::BoxFuture;
use rustix::process::Signal as UnixSignal;
use spinnery_container_executor::processes::ProcessTable;
use spinnery_records::{ContainerId, Signal};

use super::exit_file;
use super::supervisor::{OomWatch, Report, Request, VERSION};
use crate::executor::{Target, UserSwitch};
use crate::helper::Channel;
use crate::resources::Isolation;
use crate::runtime::{Event, Execution, Exit, Outcome, Update};
use crate::store::records::SavedLeader;
use crate::tasks::blocking;

/// What it takes to end a container, and to learn how it ended, without its supervisor.
pub(super) struct Container {
    pub id: ContainerId,
    pub owner: Option<UserSwitch>,
    pub exit_file: PathBuf,
    pub oom_record: PathBuf,
    pub kill_timeout: Duration,
    pub has_cgroups: bool,
}

/// The process runtime's [`Execution`].
pub(super) struct SupervisedRun {
    container: Container,
    /// None if the supervisor had gone before this NodeManager came.
    channel: Option<Channel>,
    supervisor: i32,
    origin: Origin,
    /// The command's pid, once the supervisor has reported it.
    leader: Option<i32>,
    /// The supervisor's version. An earlier NodeManager's counts as the first until it has
    /// reported.
    version: u32,
    reported: Option<Outcome>,
}

enum Origin {
    /// This NodeManager forked the supervisor. The message is empty once it has been sent.
    Prepared { start_message: Vec<u8> },
    /// An earlier NodeManager did, and may have stored the command's process.
    Reattached { stored_leader: Option<SavedLeader> },
}

impl SupervisedRun {
    pub fn prepared(
        container: Container,
        channel: Channel,
        supervisor: i32,
        start_message: Vec<u8>,
    ) -> Self {
        SupervisedRun::new(container, Some(channel), supervisor, Origin::Prepared { start_message })
    }

    pub fn reattached(
        container: Container,
        channel: Option<Channel>,
        supervisor: i32,
        stored_leader: Option<SavedLeader>,
    ) -> Self {
        SupervisedRun::new(container, channel, supervisor, Origin::Reattached { stored_leader })
    }

    fn new(
        container: Container,
        channel: Option<Channel>,
        supervisor: i32,
        origin: Origin,
    ) -> Self {
        let version = if matches!(origin, Origin::Prepared { .. }) { VERSION } else { 1 };
        SupervisedRun {
            container,
            channel,
            supervisor,
            origin,
            leader: None,
            version,
            reported: None,
        }
    }

    /// Sends a request, unless the supervisor would not know it. A failure shows as the end of the
    /// supervisor's reports.
    async fn send(&mut self, request: Request) {
        let Some(channel) = &mut self.channel else { return };
        if self.version < request.first_version() {
            return;
        }
        // A job that runs as the NodeManager's user can pause its supervisor.
        if !matches!(request, Request::Signal(_)) {
            Target::Processes(vec![self.supervisor]).signal(UnixSignal::CONT, None);
        }
        let _ = channel.send(&request).await;
    }
}

impl Execution for SupervisedRun {
    fn supervisor(&self) -> i32 {
        self.supervisor
    }

    fn start(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let (Origin::Prepared { start_message }, Some(channel)) =
                (&mut self.origin, &mut self.channel)
            {
                // A failure to send shows as the end of the supervisor's reports.
                let _ = channel.send_encoded(&std::mem::take(start_message)).await;
            }
        })
    }

    fn next_event(&mut self) -> BoxFuture<'_, Event> {
        Box::pin(async {
            let Some(channel) = &mut self.channel else { return Event::Ended };
            match channel.receive().await {
                Some(Report::Started { leader, version }) => {
                    self.leader = Some(leader);
                    self.version = version;
                    Event::Started { leader }
                }
                Some(Report::Ended(outcome)) => {
                    self.reported = Some(outcome);
                    Event::Ended
                }
                None => Event::Ended,
            }
        })
    }

    fn update(&mut self, update: Update) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let request = match update {
                Update::Stop => Request::Stop,
                Update::Kill if self.version >= Request::Kill.first_version() => Request::Kill,
                Update::Kill => {
                    self.send(Request::Signal(libc::SIGKILL)).await;
                    Request::Stop
                }
                Update::Signal(Signal::ThreadDump) => Request::Signal(libc::SIGQUIT),
                Update::Signal(Signal::GracefulShutdown) => Request::Signal(libc::SIGTERM),
                Update::Signal(Signal::ForcefulShutdown) => Request::Signal(libc::SIGKILL),
                Update::RenewLease(lease) => {
                    Request::Renew { lease_ms: lease.as_millis().try_into().unwrap_or(u64::MAX) }
                }
            };
            self.send(request).await;
        })
    }

    fn isolate(&mut self, isolation: Isolation) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            if let Some(group) = isolation.oom_group {
                let record = self.container.oom_record.clone();
                let request = Request::WatchOom(OomWatch { group, record });
                if self.version < request.first_version() {
                    // The record would go on describing the former group.
                    let _ = fs::remove_file(&self.container.oom_record);
                }
                self.send(request).await;
            }
            isolation.placement.apply_below(self.supervisor, self.container.owner.as_ref()).await
        })
    }

    fn finish(self: Box<Self>) -> BoxFuture<'static, Exit> {
        let SupervisedRun { container, channel, supervisor, origin, leader, reported, .. } = *self;
        Box::pin(async move {
            match origin {
                Origin::Prepared { .. } => {
                    if let Some(channel) = channel {
                        channel.close().await;
                    }
                    let outcome = container.outcome(reported, leader).await;
                    let died = || Outcome::NotStarted("its supervisor died".into());
                    Exit { outcome: Some(outcome.unwrap_or_else(died)), pid: leader }
                }
                Origin::Reattached { stored_leader } => {
                    drop(channel);
                    let outcome = container.outcome(reported, leader).await;
                    let stored_pid = stored_leader.as_ref().map(|stored| stored.pid);
                    // Its supervisor was killed while no NodeManager ran. The pid may have passed
                    // to another process since.
                    if outcome.is_none()
                        && let Some(pid) = stored_pid
                        && SavedLeader::of(pid) == stored_leader
                    {
                        container.kill_session(pid).await;
                    }
                    Exit { outcome, pid: leader.or(stored_pid).or(Some(supervisor)) }
                }
            }
        })
    }
}

impl Container {
    /// What a supervisor that has exited reported or wrote down. If it did neither after it had
    /// started the command, the container's processes are killed here.
    async fn outcome(&self, reported: Option<Outcome>, leader: Option<i32>) -> Option<Outcome> {
        let known = reported.or_else(|| exit_file::read(&self.exit_file));
        let (None, Some(leader)) = (&known, leader) else { return known };
        tracing::warn!(container = %self.id, "its supervisor ended early");
        if !self.has_cgroups {
            self.kill_session(leader).await;
        }
        Some(Outcome::Exited(128 + libc::SIGKILL))
    }

    /// Kills what can still be traced to the container: its session, and what descends from that.
    async fn kill_session(&self, session: i32) {
        let deadline = Instant::now() + self.kill_timeout;
        while Instant::now() < deadline {
            let owner = self.owner.clone();
            let any_were_left = blocking(move || {
                let pids = live_processes_of(session);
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

fn live_processes_of(session: i32) -> Vec<i32> {
    let table = ProcessTable::read();
    let members = table.iter().filter(|process| process.session == session);
    let children = members.clone().flat_map(|member| table.children(member.pid));
    let escaped = children.filter(|child| child.session != session);
    let escaped = escaped.flat_map(|child| table.below(child.pid).into_iter().chain([child]));
    members.chain(escaped).filter(|process| !process.is_zombie).map(|process| process.pid).collect()
}
