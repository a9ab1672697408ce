//! The ResourceManager's whole state, changed only by [`Core::step`].
//!
//! The core has no clock, no randomness and no I/O, so the same inputs always give the same
//! effects. It keeps the lifecycles of applications, attempts, containers and nodes; who holds
//! what, and who is next, is the [`Scheduler`]'s business.

mod access;
mod admin;
mod application;
mod attempts;
mod clients;
mod containers;
mod effect;
mod input;
mod invariants;
mod log_progress;
mod masters;
mod nodes;
mod queues;
mod refusal;
mod reports;
mod resizing;
mod settings;
mod timers;

use std::collections::VecDeque;
use std::sync::Arc;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ApplicationId, ResourceTypes, Timestamp};
use spinnery_schedulers::Scheduler;

pub use access::{Access, QueueRights};
use application::Applications;
pub use application::{Attempt, Facts};
pub use effect::*;
pub use input::*;
pub use nodes::Drain;
use nodes::Nodes;
use queues::Tallies;
pub use queues::{QueueOverview, Tally};
pub use refusal::Refusal;
pub use reports::*;
pub use settings::CoreSettings;
use timers::{Timer, Timers};

pub struct Core {
    settings: CoreSettings,
    /// The first part of the ids that this core issues.
    started_at: Timestamp,
    now: Timestamp,
    scheduler: Scheduler,
    applications: Applications,
    /// The ended applications that are still remembered, oldest first.
    ended: VecDeque<ApplicationId>,
    last_application_number: u32,
    nodes: Nodes,
    tallies: Tallies,
    timers: Timers,
    /// The `allocate` calls that wait for the next placement.
    allocating: Vec<(MasterCall, ReplyTo<Arc<Allocation>>)>,
    effects: Vec<Effect>,
}

impl Core {
    pub fn new(
        now: Timestamp,
        settings: CoreSettings,
        plan: QueuePlan,
        types: ResourceTypes,
    ) -> Self {
        let mut timers = Timers::default();
        timers.set(now + settings.node_gathering, Timer::NodesGathered);
        let nodes = Nodes::new(&settings.node_lists.excluded, now);
        Core {
            settings,
            started_at: now,
            now,
            scheduler: Scheduler::new(plan, types),
            applications: Applications::new(),
            ended: VecDeque::new(),
            last_application_number: 0,
            nodes,
            tallies: Tallies::default(),
            timers,
            allocating: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// Applies one input. A run of inputs must be followed by [`Input::Settle`].
    pub fn step(&mut self, now: Timestamp, input: Input, effects: &mut Vec<Effect>) {
        self.now = self.now.max(now);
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
            Input::Administer(order, reply) => Some(reply.answer(self.administer(order))),
            Input::MasterLaunch(attempt, outcome) => {
                self.note_master_launch(attempt, outcome);
                None
            }
            Input::RegisterMaster(call, address, reply) => {
                Some(reply.answer(self.register_master(call, address)))
            }
            Input::Allocate(call, request, reply) => self.allocate(call, *request, reply),
            Input::FinishMaster(attempt, verdict, reply) => {
                Some(reply.answer(self.finish_master(attempt, verdict)))
            }
            Input::RegisterNode(node, reply) => Some(reply.answer(self.register_node(*node))),
            Input::Heartbeat(heartbeat, reply) => Some(reply.answer(self.heartbeat(heartbeat))),
            Input::UnregisterNode(node, reply) => {
                self.unregister_node(&node);
                Some(reply.answer(Ok(())))
            }
            Input::Settle => {
                self.fire_timers();
                self.place();
                self.answer_allocate_calls();
                None
            }
        };
        effects.append(&mut self.effects);
        effects.extend(reply);
    }

    /// When the core next needs an [`Input::Settle`], if nothing else happens before.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next().into_iter().chain(self.scheduler.next_deadline()).min()
    }
}

/// Masters and nodes number their exchanges, so that a repeated call can get the same reply.
fn next_response_id(id: i32) -> i32 {
    id.checked_add(1).unwrap_or(0)
}
