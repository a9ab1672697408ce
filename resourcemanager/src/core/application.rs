//! What the core remembers of an application and its attempts.
//!
//! ```text
//! application  ACCEPTED ─► RUNNING ─► FINISHED      or from either: FAILED, KILLED
//!                  ▲──────────┘ a failed attempt, while others are left
//! ```
//!
//! Under Kerberos it is `NEW` before that: see [`job_tokens`](super::job_tokens). The states of an
//! attempt are in [`attempt_state`](super::attempt_state).

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use spinnery_records::{
    Acl, ApplicationAcls, ApplicationId, ApplicationState, AttemptId, ContainerId, ContainerStatus,
    ExecutionType, FinalStatus, LogAggregationContext, NodeId, Priority, RequestKey, Resources,
    Timestamp,
};

use super::journal::BatchNumbers;
use super::log_progress::LogProgress;
use super::nodes::ApplicationNodes;
use super::updates::PendingUpdate;
use super::{Allocation, AmSpec, Attempt, ContainerChange, Core, Refusal, RefusedUpdate};

/// What is fixed about an application when it is submitted.
#[derive(Debug)]
pub struct SubmissionContext {
    pub id: ApplicationId,
    pub user: Arc<str>,
    pub name: String,
    /// The application's type, such as `SPARK`.
    pub kind: String,
    pub tags: Vec<String>,
    /// The node label of the asks that name none.
    pub partition: Option<Arc<str>>,
    /// The node label under which the ApplicationMaster (AM) runs.
    pub am_partition: Arc<str>,
    pub is_unmanaged: bool,
    pub submitted_at: Timestamp,
    pub max_attempts: u32,
    /// How long a failed attempt counts against `max_attempts`. `None` is for ever.
    pub failure_window: Option<Duration>,
    pub keep_containers: bool,
    pub acls: ApplicationAcls,
    pub log_aggregation_context: Option<Arc<LogAggregationContext>>,
}

/// The core's record of one application.
///
/// An application *ends* when its state becomes final. It is *retired* when it holds no containers
/// either, which after a successful finish is a little later. Only its report remains then.
pub struct Application {
    pub context: Arc<SubmissionContext>,
    pub viewers: Acl,
    pub modifiers: Acl,
    pub queue: Arc<str>,
    pub priority: Priority,
    /// When its lifetime is over, in monotonic time. Its other times are the wall clock's.
    pub deadline: Option<Timestamp>,
    pub state: ApplicationState,
    pub final_status: FinalStatus,
    pub diagnostics: Arc<str>,
    pub launched_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// The latest attempts, oldest first. An application that no queue took has none.
    pub attempts: VecDeque<Attempt>,
    pub meter: ResourceMeter,
    pub batches: BatchNumbers,
    pub logs: LogProgress,
    /// See [`Core::defer_progress`].
    pub has_unsaved_progress: bool,
    /// `None` once the application is retired, so that an ended one takes little memory.
    pub live: Option<Box<LiveState>>,
}

/// A node's id, with the port of its web server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeWebAddress {
    pub id: NodeId,
    pub web_port: u16,
}

/// The part of an application's record that is needed only until it is retired.
#[derive(Default)]
pub struct LiveState {
    /// How to launch its AM. `None` if that is unmanaged and has no tokens.
    pub am: Option<AmSpec>,
    /// Whether it comes from a backup, and nothing has confirmed yet that it should still run.
    pub is_on_hold: bool,
    /// Whether its tokens are left valid at its end.
    pub keeps_tokens: bool,
    /// Why one of its tokens cannot be renewed at present.
    pub renewal_failure: Option<String>,
    /// Where the current attempt's AM was placed.
    pub am_node: Option<NodeId>,
    /// When the attempts that count against the limit failed, in monotonic time.
    pub failures: Vec<Timestamp>,
    /// The hosts on which its AMs have failed, which later ones avoid.
    pub failed_hosts: BTreeSet<String>,
    pub nodes: ApplicationNodes,
    pub pending_updates: BTreeMap<ContainerId, PendingUpdate>,
    /// The containers that are named to the AM as about to be preempted.
    pub preemption_warnings: BTreeSet<ContainerId>,
    /// Containers from before a restart or failover that were released before their nodes came
    /// back.
    pub early_releases: BTreeSet<ContainerId>,
    /// The ends of containers that have not been sent to the AM.
    pub completed: VecDeque<Completion>,
    /// Ends that are in the last reply, which the AM has not confirmed.
    pub unconfirmed: Vec<Completion>,
    pub am_session: AmSession,
}

/// The end of a container, on its way to the AM.
pub struct Completion {
    /// The node that reported the end. It repeats that until the AM has confirmed it, so that a
    /// restart of the ResourceManager cannot lose it.
    pub reported_by: Option<NodeId>,
    pub status: ContainerStatus,
}

/// The state of the exchange with the current attempt's AM.
#[derive(Default)]
pub struct AmSession {
    pub last_contact: Timestamp,
    /// The id of the last reply. `None` until the AM registers with this ResourceManager.
    pub response_id: Option<i32>,
    pub last_reply: Option<Arc<Allocation>>,
    /// The grants that have not been sent to the AM, each with the request that it answers.
    pub granted: BTreeMap<ContainerId, (RequestKey, ExecutionType)>,
    /// Whether the last reply had no room for all of them.
    pub has_undelivered_grants: bool,
    /// Containers of earlier attempts, whose nodes came back after the AM had registered.
    pub inherited: Vec<ContainerId>,
    pub updated: Vec<(ContainerChange, ContainerId)>,
    pub refused_updates: Vec<RefusedUpdate>,
    /// The number of the last change of a node's state that the AM has been sent.
    pub seen_node_changes: u64,
}

/// The sum of what an application has held over time, in amounts times milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceMeter {
    held: Resources,
    since: Timestamp,
    total: Resources,
    /// The time up to which an earlier run has counted.
    counted_until: Timestamp,
    /// What the preempted containers had held, in the same unit as the total.
    pub preempted: Resources,
    pub preemptions: Preemptions,
    /// What the containers that their nodes evicted had held, in the same unit as the total.
    pub evicted: Resources,
    pub evictions: u64,
}

/// The count and the size of the containers that were preempted from an application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preemptions {
    pub ams: u32,
    pub others: u32,
    pub memory_mb: u64,
    pub vcores: u64,
}

impl Preemptions {
    pub fn count(&mut self, size: Resources, is_am: bool) {
        let count = if is_am { &mut self.ams } else { &mut self.others };
        *count = count.saturating_add(1);
        self.memory_mb = self.memory_mb.saturating_add(size.memory_mb());
        self.vcores = self.vcores.saturating_add(size.vcores());
    }
}

impl ResourceMeter {
    pub fn resumed(counted_until: Timestamp, total: Resources) -> Self {
        ResourceMeter { total, counted_until, ..ResourceMeter::default() }
    }

    /// Counts a container of an earlier run, for the time since that run's count too.
    pub fn record_recovered(&mut self, now: Timestamp, size: Resources, granted_at: Timestamp) {
        self.record(now, size, Resources::ZERO);
        self.total += size.times(now.0.saturating_sub(granted_at.max(self.counted_until).0));
    }

    pub fn total(&self, now: Timestamp) -> Resources {
        self.total + self.held.times(now.0.saturating_sub(self.since.0))
    }

    pub fn record(&mut self, now: Timestamp, gained: Resources, lost: Resources) {
        self.total = self.total(now);
        self.since = now;
        self.held = self.held + gained - lost;
    }

    pub fn with_preemptions(self, preempted: Resources, preemptions: Preemptions) -> Self {
        ResourceMeter { preempted, preemptions, ..self }
    }

    pub fn with_evictions(self, evicted: Resources, evictions: u64) -> Self {
        ResourceMeter { evicted, evictions, ..self }
    }

    pub fn held(&self) -> Resources {
        self.held
    }
}

impl Application {
    pub fn attempt(&self, id: AttemptId) -> Result<&Attempt, Refusal> {
        self.attempts.iter().rfind(|attempt| attempt.id == id).ok_or(Refusal::UnknownAttempt(id))
    }
}

/// An attempt that has not ended, with the parts of its application that change along with it.
pub struct CurrentAttempt<'a> {
    pub context: &'a SubmissionContext,
    pub attempt: &'a mut Attempt,
    pub live: &'a mut LiveState,
}

/// The applications in the core's memory, oldest first.
pub type Applications = BTreeMap<ApplicationId, Box<Application>>;

/// Returns the attempt if it is its application's latest and has not ended. This takes the map and
/// not the core, so that the core's other fields can be borrowed beside the result.
pub fn current(applications: &mut Applications, id: AttemptId) -> Option<CurrentAttempt<'_>> {
    let Application { context, attempts, live, .. } =
        &mut **applications.get_mut(&id.application)?;
    let attempt =
        attempts.back_mut().filter(|attempt| attempt.id == id && !attempt.state().has_ended())?;
    Some(CurrentAttempt { context, attempt, live: live.as_mut()? })
}

/// Returns the live state of an application that has not been retired.
pub fn live(applications: &mut Applications, id: ApplicationId) -> Option<&mut LiveState> {
    applications.get_mut(&id)?.live.as_deref_mut()
}

impl Core {
    pub(super) fn application(&self, id: ApplicationId) -> Result<&Application, Refusal> {
        let loaded = || self.loaded.iter().find(|application| application.context.id == id);
        let known = self.applications.get(&id).map(Box::as_ref).or_else(loaded);
        known.ok_or(Refusal::UnknownApplication(id))
    }

    /// Adds an application that is yet to be retired.
    pub(super) fn insert_application(&mut self, application: Box<Application>) {
        if let Some(live) = &application.live {
            self.unfinished.add(&application.context.user, live.am.as_ref());
            self.unretired.insert(application.context.id);
        }
        self.applications.insert(application.context.id, application);
    }

    pub(super) fn truncate_diagnostics(&self, diagnostics: &str) -> String {
        truncate_to_tail(diagnostics, self.settings.max_diagnostics_bytes)
    }
}

/// Keeps the end of over-long diagnostics, where the cause usually is.
pub fn truncate_to_tail(diagnostics: &str, max_bytes: usize) -> String {
    match diagnostics.len().saturating_sub(max_bytes) {
        0 => diagnostics.to_owned(),
        excess => format!("...{}", &diagnostics[diagnostics.ceil_char_boundary(excess)..]),
    }
}
