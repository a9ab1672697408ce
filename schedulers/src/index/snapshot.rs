//! Works out where each request, application, user and queue belongs in the index.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use super::Index;
use crate::limits;
use crate::orderings::{Contender, Rank, application_weight, rank};
use crate::policies::{Policies, Ranker, Rule};
use crate::state::{
    Account, AppKey, Application, Child, Lane, PartitionKey, Purpose, Queue, QueueKey, Request,
    Stage, State, UserKey, Want, Wants,
};

/// The records, the index and the policies, borrowed to be read.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot<'a> {
    pub state: &'a State,
    pub index: &'a Index,
    pub policies: &'a Policies,
}

impl<'a> Snapshot<'a> {
    pub fn ranker(&self) -> Ranker<'a> {
        Ranker::new(self.state, self.policies, self.index)
    }

    /// See [`Ranker::rule_in`].
    pub fn rule_in(&self, queue: &Queue, lane: Lane) -> Option<Rule> {
        if queue.spec.ordering.is_policy() { self.ranker().rule_in(queue, lane) } else { None }
    }

    pub fn request_wants(&self, request: &Request, lane: Lane) -> Wants {
        let mut wants = Wants::default();
        // A reservation has the first turn at room in its own partition, but cannot follow to
        // another.
        let count = if lane.borrows() { request.count } else { request.unreserved() };
        if count == 0 || request.asleep_in.contains(&lane) {
            return wants;
        }
        if !lane.borrows() || may_borrow(self.state, request) {
            wants.insert(Want::Take(request.shape));
        }
        let is_overdue =
            || self.ranker().overdue_above(request.application, request.partition).next().is_some();
        if !lane.borrows() && (is_large_enough_to_reserve(self.state, request) || is_overdue()) {
            wants.insert(Want::Reserve(request.shape));
        }
        wants
    }

    pub fn application_place(&self, app: AppKey, lane: Lane) -> Option<(Rank, Wants)> {
        let application = &self.state.applications[app];
        let mut wants = self.index.requests_of(app, lane)?.wants();
        if application.reservations > 0 && application.reservations >= reservable_nodes(self.state)
        {
            wants.drop_reservations();
        }
        let is_in_line = !wants.is_empty() && application.stage == Stage::Active;
        is_in_line.then(|| (application_rank(self.state, application, lane.partition()), wants))
    }

    /// Under Hadoop's orderings a user stands where the user's first application would.
    pub fn user_place(&self, key: UserKey, lane: Lane) -> Option<(Rank, Wants)> {
        let leaf = &self.state.queues[self.state.users[key].queue];
        let applications =
            &self.index.users.get(key)?.get(lane).filter(|level| !level.blocked)?.members;
        let first = applications.first_key()?;
        let wants = applications.wants();
        match self.rule_in(leaf, lane) {
            Some(rule) => self.ranker().place_under(&rule, leaf, Child::User(key), lane, wants),
            None => Some((first, wants)),
        }
    }

    pub fn queue_place(&self, key: QueueKey, parent: &Queue, lane: Lane) -> Option<(Rank, Wants)> {
        let queue = &self.state.queues[key];
        let wants = Some(self.queue_wants(queue, lane)).filter(|wants| !wants.is_empty())?;
        if let Some(rule) = self.rule_in(parent, lane) {
            return self.ranker().place_under(&rule, parent, Child::Queue(key), lane, wants);
        }
        let account = queue.accounts.at(lane.partition());
        let limits = queue.limits.at(lane.partition());
        let contender = Contender {
            held: account.held(),
            demand: account.demand().each_min(limits.maximum),
            guarantee: limits.guarantee,
            minimum: limits.minimum,
            weight: limits.weight.into(),
            priority: queue.spec.priority,
            seniority: queue.seniority,
        };
        let measure = self.state.cluster.measure(lane.partition());
        Some((rank(&parent.spec.ordering, &contender, &measure), wants))
    }

    /// What is wanted beneath a queue and allowed by its maximum.
    pub fn queue_wants(&self, queue: &Queue, lane: Lane) -> Wants {
        let level = self.index.queues.get(queue.key).and_then(|lanes| lanes.get(lane));
        let Some(level) = level.filter(|s| !s.blocked && !s.members.is_empty()) else {
            return Wants::default();
        };
        let maximum = self.state.maximum_in(queue, lane);
        let account = queue.accounts.get(lane.partition());
        let room = maximum - account.map_or(Resources::ZERO, Account::held);
        // Under Capacity a request that is too large for the room still takes its turn, and keeps
        // the room from those behind it. Under Fair it is passed over.
        let keeps_room = self.state.plan.kind == SchedulerKind::Capacity && room.memory_mb() > 0;
        // Not if it would have to wait for ApplicationMasters, which may need that room to finish.
        let beside_ams = maximum - account.map_or(Resources::ZERO, |account| account.am_used);
        let bound_of_reservations = if keeps_room { &beside_ams } else { &room };
        let mut wants = level.members.wants();
        self.state.shapes.keep_fitting(&mut wants, &room, bound_of_reservations);
        wants
    }
}

pub(crate) fn application_rank(
    state: &State,
    application: &Application,
    partition: PartitionKey,
) -> Rank {
    let ordering = &state.queues[application.queue].spec.ordering;
    let total = &application.total;
    let contender = Contender {
        held: total.held(),
        demand: total.demand(),
        guarantee: Resources::ZERO,
        minimum: Resources::ZERO,
        weight: application_weight(ordering, total.demand()),
        priority: application.priority,
        seniority: application.seniority,
    };
    rank(ordering, &contender, &state.cluster.measure(partition))
}

pub(crate) fn is_large_enough_to_reserve(state: &State, request: &Request) -> bool {
    let settings = &state.plan.reservations;
    let size = request.size;
    let is_large = || {
        let queue = &state.queues[state.applications[request.application].queue];
        let smallest = limits::fair_measure(state, queue).counted(settings.smallest_request);
        (0..MAX_RESOURCE_TYPES).any(|kind| (1..=size[kind]).contains(&smallest[kind]))
    };
    settings.node_fraction > 0.0 && (settings.smallest_request.is_zero() || is_large())
}

/// AMs and running containers stay in their own partition.
fn may_borrow(state: &State, request: &Request) -> bool {
    let is_am = state.applications[request.application].am.is_awaited;
    !is_am && matches!(request.purpose, Purpose::Containers(_))
}

/// How many nodes one application may have reserved.
fn reservable_nodes(state: &State) -> usize {
    (state.cluster.nodes.len() as f32 * state.plan.reservations.node_fraction).ceil() as usize
}
