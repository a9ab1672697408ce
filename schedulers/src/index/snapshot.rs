//! Works out where each request, application, user and queue belongs in the index.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use super::Index;
use crate::limits;
use crate::orderings::{Rank, Schedulable, application_weight, rank};
use crate::policies::{EffectivePolicy, Policies, Ranker};
use crate::state::{
    Account, ActionSet, AdmissionState, AppKey, Application, Child, NodeScope, PartitionKey, Queue,
    QueueKey, Request, SchedulerRequestKey, ShapeAction, State, UserKey,
};

/// A read-only view of the records, the index and the policies together.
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

    /// See [`Ranker::effective_policy`].
    pub fn effective_policy(&self, queue: &Queue, scope: NodeScope) -> Option<EffectivePolicy> {
        if queue.spec.ordering.is_policy() {
            self.ranker().effective_policy(queue, scope)
        } else {
            None
        }
    }

    pub fn wanted_by_request(&self, request: &Request, scope: NodeScope) -> ActionSet {
        let mut wanted = ActionSet::default();
        // A reservation is served first in its own partition, but cannot move to another. So only
        // borrowing counts the reserved containers too.
        let count = if scope.borrows() { request.count } else { request.unreserved() };
        if count == 0 || request.asleep_in.contains(&scope) {
            return wanted;
        }
        if !scope.borrows() || may_borrow(self.state, request) {
            wanted.insert(ShapeAction::Grant(request.shape));
        }
        let is_overdue =
            || self.ranker().overdue_above(request.application, request.partition).next().is_some();
        // No node is closed to others for the sake of a container that is running already, unless
        // its ApplicationMaster waits for that.
        let is_awaited =
            !matches!(request.scheduler_key, SchedulerRequestKey::AutomaticPromotion(_));
        if !scope.borrows()
            && is_awaited
            && (is_large_enough_to_reserve(self.state, request) || is_overdue())
        {
            wanted.insert(ShapeAction::Reserve(request.shape));
        }
        wanted
    }

    pub fn application_position(&self, app: AppKey, scope: NodeScope) -> Option<(Rank, ActionSet)> {
        let application = &self.state.applications[app];
        let mut wanted = self.index.requests_of(app, scope)?.wanted();
        let reservations = application.reservations[scope.tier()];
        if reservations > 0 && reservations >= reservable_nodes(self.state) {
            wanted.drop_reservations();
        }
        let is_in_line =
            !wanted.is_empty() && application.admission_state == AdmissionState::Active;
        is_in_line.then(|| (application_rank(self.state, application, scope.partition()), wanted))
    }

    /// A user's rank and wanted actions. Under Hadoop's orderings a user has the rank of the user's
    /// first application.
    pub fn user_position(&self, key: UserKey, scope: NodeScope) -> Option<(Rank, ActionSet)> {
        let leaf = &self.state.queues[self.state.users[key].queue];
        let applications =
            &self.index.users.get(key)?.get(scope).filter(|level| !level.blocked)?.members;
        let first = applications.first_key()?;
        let wanted = applications.wanted();
        match self.effective_policy(leaf, scope) {
            Some(effective) => {
                self.ranker().position_under(&effective, leaf, Child::User(key), scope, wanted)
            }
            None => Some((first, wanted)),
        }
    }

    pub fn queue_position(
        &self,
        key: QueueKey,
        parent: &Queue,
        scope: NodeScope,
    ) -> Option<(Rank, ActionSet)> {
        let queue = &self.state.queues[key];
        let wanted =
            Some(self.wanted_by_queue(queue, scope)).filter(|wanted| !wanted.is_empty())?;
        if let Some(effective) = self.effective_policy(parent, scope) {
            return self.ranker().position_under(
                &effective,
                parent,
                Child::Queue(key),
                scope,
                wanted,
            );
        }
        let account = queue.accounts.at(scope.partition());
        let limits = queue.limits.at(scope.partition());
        let schedulable = Schedulable {
            held: account.held(),
            demand: account.demand().each_min(limits.maximum),
            guarantee: limits.guarantee,
            minimum: limits.minimum,
            weight: limits.weight.into(),
            priority: queue.spec.priority,
            creation_order: queue.creation_order,
        };
        let calculator = self.state.cluster.calculator(scope.partition());
        Some((rank(&parent.spec.ordering, &schedulable, &calculator), wanted))
    }

    /// What is wanted beneath a queue and allowed by its maximum.
    pub fn wanted_by_queue(&self, queue: &Queue, scope: NodeScope) -> ActionSet {
        let level = self.index.queues.get(queue.key).and_then(|scopes| scopes.get(scope));
        let Some(level) = level.filter(|level| !level.blocked && !level.members.is_empty()) else {
            return ActionSet::default();
        };
        let maximum = self.state.maximum_in(queue, scope);
        let account = queue.accounts.get(scope.partition());
        let room = maximum - account.map_or(Resources::ZERO, Account::held);
        // Under Capacity a request that is too large for the queue's remaining room is still
        // chosen, and keeps that room from later requests. Under Fair it is skipped.
        let keeps_room = self.state.plan.kind == SchedulerKind::Capacity && room.memory_mb() > 0;
        // It keeps no room if it would have to wait for ApplicationMasters (AMs) to end, as they
        // may need that room to finish.
        let beside_ams = maximum - account.map_or(Resources::ZERO, |account| account.am_used);
        let bound_of_reservations = if keeps_room { &beside_ams } else { &room };
        let mut wanted = level.members.wanted();
        self.state.shapes.keep_fitting(scope.tier(), &mut wanted, &room, bound_of_reservations);
        wanted
    }
}

pub(crate) fn application_rank(
    state: &State,
    application: &Application,
    partition: PartitionKey,
) -> Rank {
    let ordering = &state.queues[application.queue].spec.ordering;
    let total = application.total_in(partition.tier());
    let schedulable = Schedulable {
        held: total.held(),
        demand: total.demand(),
        guarantee: Resources::ZERO,
        minimum: Resources::ZERO,
        weight: application_weight(ordering, total.demand()),
        priority: application.priority,
        creation_order: application.creation_order,
    };
    rank(ordering, &schedulable, &state.cluster.calculator(partition))
}

pub(crate) fn is_large_enough_to_reserve(state: &State, request: &Request) -> bool {
    let settings = &state.plan.reservations;
    let size = request.size;
    let is_large = || {
        let queue = &state.queues[state.applications[request.application].queue];
        let smallest =
            limits::fair_calculator(state, queue).only_counted_types(settings.smallest_request);
        (0..MAX_RESOURCE_TYPES).any(|kind| (1..=size[kind]).contains(&smallest[kind]))
    };
    settings.node_fraction > 0.0 && (settings.smallest_request.is_zero() || is_large())
}

/// Whether a request may borrow room in another partition. AMs and running containers may not.
fn may_borrow(state: &State, request: &Request) -> bool {
    let is_am = state.applications[request.application].am.is_awaited;
    !is_am && request.scheduler_key.is_for_new_containers()
}

/// How many nodes one application may have reserved.
fn reservable_nodes(state: &State) -> usize {
    (state.cluster.nodes.len() as f32 * state.plan.reservations.node_fraction).ceil() as usize
}
