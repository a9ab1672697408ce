//! The ResourceManager's whole state, changed only by [`Core::step`].
//!
//! The core has no clock, no randomness and no I/O, so the same inputs always give the same
//! effects. It keeps the lifecycles of applications, attempts, containers and nodes. The
//! [`Scheduler`] decides who holds what, and who is next.
//!
//! To follow a call, start at its variant of [`Input`] in [`Core::step`]. Users' calls lead to
//! `clients`, those of ApplicationMasters (AMs) to `ams`, and those of NodeManagers to `nodes`.
//! They meet in `attempts`, `containers` and `updates`. `journal` says what waits for the store, and
//! `reports` what readers see.

mod access;
mod activities;
mod admin;
mod ams;
mod application;
mod attempt_state;
mod attempts;
mod clients;
mod clocks;
mod containers;
mod distributed;
mod effect;
mod events;
mod holds;
mod inherited_times;
mod input;
mod invariants;
mod job_tokens;
mod journal;
mod log_progress;
mod metrics;
mod nodes;
mod queues;
mod recovery;
mod refusal;
mod releases;
mod reports;
mod saved;
mod settings;
mod summaries;
mod timers;
mod unfinished;
mod updates;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ApplicationId, AttemptId, NodeId, ResourceTypes, Timestamp};
use spinnery_schedulers::Scheduler;

pub use access::{Access, QueueRights};
use application::{Application, Applications};
pub use application::{NodeWebAddress, Preemptions, SubmissionContext};
pub use attempt_state::Attempt;
use clocks::Pauses;
pub use clocks::WallClock;
pub use distributed::{OfferedNode, RemoteGrantRules};
pub use effect::*;
use events::EventBuffer;
pub use events::{ContainerExit, ContainerInfo, Event, EventKind};
use inherited_times::InheritedTimes;
pub use input::*;
use journal::Journal;
use metrics::Counters;
pub use metrics::{AmTimings, ClusterMetrics};
pub use nodes::Drain;
use nodes::Nodes;
pub use nodes::NodesDigest;
pub use queues::QueueOverview;
pub use recovery::UnrecoverableApplication;
pub use refusal::Refusal;
use releases::Releases;
pub use reports::*;
pub use saved::{Batch, Record, Recovered, SavedApplication, SavedDrains, SavedLabels};
pub use settings::CoreSettings;
pub use summaries::{ApplicationSelection, ApplicationSummary};
use timers::{Timer, Timers};
pub use unfinished::UnfinishedSize;
use unfinished::UnfinishedTotals;

/// The state machine of the ResourceManager: [`Input`]s go in, and [`Effect`]s come out.
pub struct Core {
    settings: CoreSettings,
    /// The cluster timestamp, which is the first part of the application ids that this core issues.
    started_at: Timestamp,
    /// The number of restarts, which is part of every container's id.
    epoch: u32,
    /// Monotonic time: see [`clocks`].
    now: Timestamp,
    wall_clock: WallClock,
    inherited: InheritedTimes,
    pauses: Pauses,
    types: ResourceTypes,
    scheduler: Scheduler,
    applications: Applications,
    /// The applications that are yet to be retired, so that a list of them need not visit all.
    unretired: BTreeSet<ApplicationId>,
    unfinished: UnfinishedTotals,
    /// The completed applications that are still remembered, oldest first.
    completed: VecDeque<ApplicationId>,
    /// The highest number, among this run's applications, of one that only the store remembers.
    highest_evicted: u32,
    /// Completed applications that were read back from the store for a caller, newest first.
    loaded: VecDeque<Application>,
    last_application_number: u32,
    nodes: Nodes,
    releases: Releases,
    counters: Counters,
    timers: Timers,
    /// The `allocate` calls that wait for the next placement.
    allocating: Vec<(AmCaller, ReplyTo<Arc<Allocation>>)>,
    journal: Journal,
    /// Whether, after a restart, placement waits for the nodes to report their containers.
    awaits_nodes: bool,
    /// The timeouts of the nodes that were shrunk meanwhile. They start when placement resumes.
    deferred_overcommit_timeouts: BTreeMap<NodeId, Duration>,
    /// The registered nodes, as the store has them.
    stored_nodes: NodesDigest,
    /// The recovered attempts whose AMs' nodes have not registered yet.
    ams_awaiting_nodes: BTreeMap<NodeId, Vec<AttemptId>>,
    /// The graceful decommissionings that are under way, those of an earlier run included.
    drains: BTreeMap<NodeId, Drain>,
    events: EventBuffer,
    effects: Vec<Effect>,
}

impl Core {
    /// Creates a core without a store, whose replies wait for nothing.
    pub fn new(
        now: Timestamp,
        settings: CoreSettings,
        plan: impl Into<Arc<QueuePlan>>,
        types: ResourceTypes,
    ) -> Self {
        let mut timers = Timers::default();
        timers.set(now + settings.node_wait, Timer::NodeWaitOver { since: now });
        let nodes = Nodes::new(&settings.node_lists.excluded, now);
        Core {
            settings,
            started_at: now,
            epoch: 0,
            now,
            wall_clock: WallClock::default(),
            inherited: InheritedTimes::new(now),
            pauses: Pauses::default(),
            types: types.clone(),
            scheduler: Scheduler::new(plan, types),
            applications: Applications::new(),
            unretired: BTreeSet::new(),
            unfinished: UnfinishedTotals::default(),
            completed: VecDeque::new(),
            highest_evicted: 0,
            loaded: VecDeque::new(),
            last_application_number: 0,
            nodes,
            releases: Releases::default(),
            counters: Counters::default(),
            timers,
            allocating: Vec::new(),
            journal: Journal::default(),
            awaits_nodes: false,
            deferred_overcommit_timeouts: BTreeMap::new(),
            stored_nodes: NodesDigest::default(),
            ams_awaiting_nodes: BTreeMap::new(),
            drains: BTreeMap::new(),
            events: EventBuffer::new(now),
            effects: Vec::new(),
        }
    }

    /// Applies one input at a monotonic time. A run of inputs must be followed by
    /// [`Input::Settle`].
    pub fn step(&mut self, now: Timestamp, input: Input, effects: &mut Vec<Effect>) {
        self.now = self.now.max(now);
        self.scheduler.note_time(self.now);
        self.events.set_time(self.wall_now());
        let durable_for = input.must_be_durable_for();
        let is_admin_command = matches!(input, Input::Administer(..));
        let reply = match input {
            Input::NewApplication(reply) => Some(reply.answer(Ok(self.new_application()))),
            Input::Submit(submission, reply) => Some(reply.answer(self.submit(*submission))),
            Input::Kill { caller, application, note, reply } => {
                Some(reply.answer(self.kill(&caller, application, &note)))
            }
            Input::FailAttempt { caller, attempt, reply } => {
                Some(reply.answer(self.fail_attempt_for(&caller, attempt)))
            }
            Input::Signal { caller, container, signal, reply } => {
                Some(reply.answer(self.signal(&caller, container, signal)))
            }
            Input::Move { caller, application, queue, reply } => {
                Some(reply.answer(self.move_application(&caller, application, &queue)))
            }
            Input::SetPriority { caller, application, priority, reply } => {
                Some(reply.answer(self.set_priority(&caller, application, priority)))
            }
            Input::SetDeadline { caller, application, deadline, reply } => {
                Some(reply.answer(self.set_deadline(&caller, application, deadline)))
            }
            Input::Administer(command, reply) => Some(reply.answer(self.administer(command))),
            Input::ReleaseApplications(ids, reply) => {
                Some(reply.answer(self.release_applications(ids)))
            }
            Input::AmLaunch(attempt, outcome) => {
                self.note_am_launch(attempt, outcome);
                None
            }
            Input::RegisterAm(call, address, reply) => {
                Some(reply.answer(self.register_am(call, address)))
            }
            Input::Allocate(call, request, reply) => self.allocate(call, *request, reply),
            Input::FinishAm(attempt, final_status, reply) => {
                Some(reply.answer(self.finish_am(attempt, final_status)))
            }
            Input::RegisterNode(node, reply) => Some(reply.answer(self.register_node(*node))),
            Input::Heartbeat(heartbeat, reply) => Some(reply.answer(self.heartbeat(heartbeat))),
            Input::UnregisterNode(node, reply) => {
                self.unregister_node(&node);
                Some(reply.answer(Ok(())))
            }
            Input::Saved(batch) => {
                self.note_saved(batch);
                None
            }
            Input::SaveFailed(cause) => {
                self.note_save_failure(cause);
                None
            }
            Input::ApplicationLoaded(saved) => {
                self.keep_loaded(*saved);
                None
            }
            Input::TrialFinished(choice) => {
                self.scheduler.apply_trial_result(*choice);
                None
            }
            Input::TokensChecked(application, outcome) => {
                self.note_token_check(application, outcome);
                None
            }
            Input::RenewalFailure(application, failure) => {
                self.note_renewal_failure(application, failure);
                None
            }
            Input::WallClockSet(wall) => {
                self.set_wall_clock(wall);
                None
            }
            Input::Paused(length) => {
                self.note_pause(length);
                None
            }
            Input::Stop => {
                self.save_ledgers();
                self.save_all_progress();
                None
            }
            Input::Settle => {
                self.fire_timers();
                self.release_slice();
                self.check_registered_nodes();
                self.place();
                self.answer_allocate_calls();
                self.send_batch();
                self.effects.extend(self.events.take());
                None
            }
        };
        match (reply, durable_for) {
            (Some(reply), Some(application)) => self.once_saved(application, reply),
            (Some(reply), None) if is_admin_command => self.once_records_are_saved(reply),
            (reply, _) => self.effects.extend(reply),
        }
        effects.append(&mut self.effects);
    }

    /// Makes FLEX's trials leave as [`Effect::RunTrial`], so that they do not hold up placement.
    pub fn run_trials_externally(&mut self) {
        self.scheduler.run_trials_externally();
    }

    /// The cluster timestamp, which differs from that of every other run with the same store.
    pub fn started_at(&self) -> Timestamp {
        self.started_at
    }

    /// When the core next needs an [`Input::Settle`], if nothing else happens before.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let placement = if self.awaits_nodes { None } else { self.scheduler.next_deadline() };
        let releases = self.releases.are_pending().then_some(self.now);
        [self.timers.next(), placement, releases].into_iter().flatten().min()
    }
}

/// AMs and nodes number their exchanges, so that a repeated call can get the same reply.
fn next_response_id(id: i32) -> i32 {
    id.checked_add(1).unwrap_or(0)
}
