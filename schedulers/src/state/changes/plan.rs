//! Placement plans, and the one function that turns them into containers and reservations.
//!
//! Each part that decides where containers go writes a [`PlacementPlan`]: the allocator for the
//! next request or for a reservation that can be fulfilled, and preemption for the node that it is
//! clearing. [`State::commit`] checks each placement against the records and against those before
//! it in the plan, and applies all of them or none. So a gang is only a longer plan, and no mistake
//! in a search can overfill a node or take a queue past its maximum.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use spinnery_records::Resources;

use crate::Decision;
use crate::state::{
    Account, AdmissionState, ContainerTier, NodeKey, NodeScope, PartitionKey, QueueKey,
    RequestSlot, RequestedLocations, ReservationKey, State,
};

/// A list of placements of one tier, which are applied all together or not at all.
pub(crate) struct PlacementPlan(SmallVec<[Placement; 1]>);

/// One container of a request, on one node.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub request: RequestSlot,
    pub node: NodeKey,
    pub action: Action,
}

/// What a placement does on its node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Grant,
    /// Grants the container in place of one of the request's reservations, which may be on another
    /// node.
    Fulfill(ReservationKey),
    /// Reserves an open node, until room has gathered there.
    Reserve,
    /// Reserves a node on which containers are being preempted. Those may still fill the queues
    /// above the request, so no maximum is checked before the reservation is fulfilled.
    ReserveForPreemption,
}

/// Why a plan was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    /// A request is gone, or not active, or does not want that many.
    NotWanted,
    /// A node is gone, or a request may not go there.
    WrongNode,
    /// A node has too little room, or is reserved for another.
    NoRoom,
    /// This queue would hold more than its maximum.
    QueueMaximum(QueueKey),
}

impl PlacementPlan {
    /// A plan for one container.
    pub fn single(request: RequestSlot, node: NodeKey, action: Action) -> Self {
        PlacementPlan::from_iter([Placement { request, node, action }])
    }
}

impl FromIterator<Placement> for PlacementPlan {
    /// Grants come first, because a reservation closes its node.
    fn from_iter<I: IntoIterator<Item = Placement>>(placements: I) -> Self {
        let mut placements: SmallVec<_> = placements.into_iter().collect();
        placements.sort_by_key(|placement: &Placement| !placement.action.grants());
        PlacementPlan(placements)
    }
}

impl Action {
    fn grants(self) -> bool {
        matches!(self, Action::Grant | Action::Fulfill(_))
    }
}

impl State {
    /// Applies a whole plan and adds its grants to `decisions`, or refuses it and changes nothing.
    pub fn commit(
        &mut self,
        plan: &PlacementPlan,
        decisions: &mut Vec<Decision>,
    ) -> Result<(), Conflict> {
        let mut checked = CheckedPlacements::default();
        for (position, placement) in plan.0.iter().enumerate() {
            checked.check(self, placement)?;
            if position + 1 < plan.0.len() {
                checked.add(self, placement);
            }
        }
        // A grant may cancel other reservations of its request, so those that are to be fulfilled
        // are removed before any grant.
        for placement in &plan.0 {
            if let Action::Fulfill(reservation) = placement.action {
                self.cancel_reservation(reservation);
            }
        }
        for &Placement { request, node, action } in &plan.0 {
            match action {
                Action::Grant | Action::Fulfill(_) => {
                    let tier = self.requests[request].tier();
                    decisions.push(self.grant(request, node));
                    if !tier.is_lower() {
                        self.review_promotions_on(node);
                    }
                }
                Action::Reserve => self.add_reservation(request, node, false),
                Action::ReserveForPreemption => self.add_reservation(request, node, true),
            }
        }
        Ok(())
    }
}

/// What the placements that have been checked so far will change. For a plan of one it stays empty.
#[derive(Default)]
struct CheckedPlacements {
    requests: FxHashMap<RequestSlot, Remaining>,
    used_on: FxHashMap<(NodeKey, ContainerTier), Resources>,
    reserved_nodes: FxHashSet<(NodeKey, ContainerTier)>,
    fulfilled: FxHashSet<ReservationKey>,
    /// What each queue will be charged. A fulfilled reservation counts as used and still as
    /// reserved, which errs on the safe side.
    queues: FxHashMap<(QueueKey, PartitionKey), Account>,
}

/// What a request will still want after the placements that have been checked.
struct Remaining {
    count: u32,
    reservations: u32,
    locations: RequestedLocations,
}

impl CheckedPlacements {
    fn check(&self, state: &State, placement: &Placement) -> Result<(), Conflict> {
        self.check_request(state, placement)?;
        self.check_location(state, placement)?;
        self.check_room(state, placement)?;
        self.check_queues(state, placement)
    }

    fn check_request(&self, state: &State, placement: &Placement) -> Result<(), Conflict> {
        let slot = placement.request;
        if !state.requests.contains(slot) {
            return Err(Conflict::NotWanted);
        }
        let request = &state.requests[slot];
        let remaining = self.requests.get(&slot);
        let count = remaining.map_or(request.count, |remaining| remaining.count);
        let reservations =
            remaining.map_or(request.reservations.len() as u32, |remaining| remaining.reservations);
        let is_wanted = match placement.action {
            Action::Grant => count > 0,
            Action::Fulfill(reservation) => {
                let is_own = state.reservations.contains(reservation)
                    && state.reservations[reservation].request == slot;
                count > 0 && is_own && !self.fulfilled.contains(&reservation)
            }
            Action::Reserve | Action::ReserveForPreemption => count > reservations,
        };
        let is_active =
            state.applications[request.application].admission_state == AdmissionState::Active;
        if is_wanted && is_active { Ok(()) } else { Err(Conflict::NotWanted) }
    }

    fn check_location(&self, state: &State, placement: &Placement) -> Result<(), Conflict> {
        if !state.cluster.nodes.contains(placement.node) {
            return Err(Conflict::WrongNode);
        }
        if let Action::Fulfill(reservation) = placement.action
            && state.reservations[reservation].node == placement.node
        {
            return Ok(());
        }
        let request = &state.requests[placement.request];
        let node = &state.cluster.nodes[placement.node];
        let may_borrow = || {
            placement.action == Action::Grant
                && request.partition.is_default()
                && state.cluster.partitions[node.partition].is_shared
        };
        let remaining = self.requests.get(&placement.request);
        let will_do = (node.partition == request.partition.guaranteed() || may_borrow())
            && state.locality(request, node).is_some()
            && remaining.is_none_or(|remaining| remaining.locations.locality(node).is_some());
        if will_do { Ok(()) } else { Err(Conflict::WrongNode) }
    }

    fn check_room(&self, state: &State, placement: &Placement) -> Result<(), Conflict> {
        let tier = state.requests[placement.request].tier();
        let load = state.cluster.nodes[placement.node].load(tier);
        let first_reservation = load
            .reservations
            .iter()
            .copied()
            .find(|reservation| !self.fulfilled.contains(reservation));
        let is_open =
            first_reservation.is_none() && !self.reserved_nodes.contains(&(placement.node, tier));
        let fits = || {
            let used = self.used_on.get(&(placement.node, tier)).copied().unwrap_or_default();
            state
                .shapes
                .size(state.requests[placement.request].shape)
                .fits_in(&(load.free() - used))
        };
        let has_room = match placement.action {
            Action::Grant => is_open && fits(),
            Action::Fulfill(reservation) => {
                (is_open || first_reservation == Some(reservation)) && fits()
            }
            Action::Reserve => is_open,
            Action::ReserveForPreemption => true,
        };
        if has_room { Ok(()) } else { Err(Conflict::NoRoom) }
    }

    fn check_queues(&self, state: &State, placement: &Placement) -> Result<(), Conflict> {
        let reading: fn(&Account) -> Resources = match placement.action {
            Action::Grant | Action::Reserve => Account::held,
            // A reservation is part of what the queues hold already, but a maximum may have shrunk
            // since.
            Action::Fulfill(_) => |account| account.used,
            Action::ReserveForPreemption => return Ok(()),
        };
        let request = &state.requests[placement.request];
        let is_own =
            state.cluster.nodes[placement.node].partition == request.partition.guaranteed();
        let scope = if is_own {
            request.partition.own_scope()
        } else {
            NodeScope::borrowing(request.tier())
        };
        let size = state.shapes.size(request.shape);
        for (key, queue) in state.queues.upward(state.applications[request.application].queue) {
            let mut room = state.maximum_in(queue, scope);
            let planned = self.queues.get(&(key, scope.partition()));
            for account in queue.accounts.get(scope.partition()).into_iter().chain(planned) {
                room -= reading(account);
            }
            if !size.fits_in(&room) {
                return Err(Conflict::QueueMaximum(key));
            }
        }
        Ok(())
    }

    fn add(&mut self, state: &State, placement: &Placement) {
        let request = &state.requests[placement.request];
        let node = &state.cluster.nodes[placement.node];
        let remaining = self.requests.entry(placement.request).or_insert_with(|| Remaining {
            count: request.count,
            reservations: request.reservations.len() as u32,
            locations: request.locations.clone(),
        });
        if let Action::Fulfill(reservation) = placement.action {
            self.fulfilled.insert(reservation);
            remaining.reservations -= 1;
        }
        let charge = if placement.action.grants() {
            remaining.count -= 1;
            remaining.locations.count_off(&node.id.host, &node.rack);
            *self.used_on.entry((placement.node, request.tier())).or_default() += request.size;
            Account { used: request.size, ..Account::default() }
        } else {
            remaining.reservations += 1;
            self.reserved_nodes.insert((placement.node, request.tier()));
            Account::reserved(request.size)
        };
        for (queue, _) in state.queues.upward(state.applications[request.application].queue) {
            for partition in
                state.cluster.partitions.accounted_under(node.partition_in(request.tier()))
            {
                *self.queues.entry((queue, partition)).or_default() += &charge;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use spinnery_conf::queues::{Amounts, QueuePlan, QueueSpec};
    use spinnery_records::{ApplicationId, Ask, NodeId, Priority, RequestKey, ResourceTypes};

    use super::*;
    use crate::state::{ApplicationMaster, Attempt};

    /// Three nodes of 4 GB, and one request for containers of 2 GB.
    struct Fixture {
        state: State,
        leaf: QueueKey,
        request: RequestSlot,
        nodes: Vec<NodeKey>,
    }

    fn gb(gigabytes: u64) -> Resources {
        Resources::new(gigabytes * 1024, 1)
    }

    impl Fixture {
        fn new(count: u32, queue_maximum: Resources) -> Self {
            let spec = QueueSpec::new("q", Amounts::percent(100.0));
            let plan = QueuePlan::capacity([spec.clone()]);
            let mut state = State::new(plan.into(), ResourceTypes::default());
            let root = state.queues.root;
            let leaf = state.add_queue(root, "q", &spec);
            state.limits_mut(root, PartitionKey::DEFAULT).maximum = Resources::UNLIMITED;
            state.limits_mut(leaf, PartitionKey::DEFAULT).maximum = queue_maximum;
            for port in 1..=3 {
                state.add_node(NodeId::new("host", port), "/rack", gb(4));
            }
            let id = ApplicationId { cluster_timestamp: 1, number: 1 };
            let unmanaged = ApplicationMaster {
                asks: Vec::new(),
                size: Resources::ZERO,
                partition: PartitionKey::DEFAULT,
                is_awaited: false,
            };
            let app = state.add_application(id, "ann".into(), leaf, Priority(0), None, unmanaged);
            state.start_attempt(app, Attempt::new(id.attempt(1), 0), false);
            state.set_admission_state(app, AdmissionState::Active);
            let key = RequestKey { priority: Priority(1), request_id: 0 };
            state.apply_asks(app, vec![Ask::anywhere(key, gb(2), count)]);
            Fixture {
                leaf,
                request: state.all_requests_of(app)[0],
                nodes: state.cluster.nodes.keys(),
                state,
            }
        }

        /// Commits a plan of actions on numbered nodes, and returns how many grants it made.
        fn commit(&mut self, steps: &[(Action, usize)]) -> Result<usize, Conflict> {
            let placement = |&(action, node): &(Action, usize)| Placement {
                request: self.request,
                node: self.nodes[node],
                action,
            };
            let plan = steps.iter().map(placement).collect();
            let before = self.account();
            let mut decisions = Vec::new();
            let outcome = self.state.commit(&plan, &mut decisions);
            if outcome.is_err() {
                assert_eq!(self.account(), before);
                assert_eq!(decisions, []);
            }
            outcome.map(|()| decisions.len())
        }

        fn account(&self) -> Account {
            self.state.queues[self.leaf].accounts.at(PartitionKey::DEFAULT)
        }
    }

    #[test]
    fn a_plan_of_several_placements_is_applied_whole() {
        let mut fixture = Fixture::new(4, gb(12));
        let steps =
            [(Action::Reserve, 1), (Action::Grant, 0), (Action::Grant, 0), (Action::Grant, 1)];
        assert_eq!(fixture.commit(&steps), Ok(3));
        let account = fixture.account();
        assert_eq!(
            (account.containers, account.reserved_containers, account.pending_containers),
            (3, 1, 1)
        );
    }

    #[test]
    fn placements_that_are_allowed_only_one_by_one_are_all_refused() {
        let on_one_node = [(Action::Grant, 0); 3];
        assert_eq!(Fixture::new(3, gb(12)).commit(&on_one_node), Err(Conflict::NoRoom));
        let reserved_twice = [(Action::Reserve, 0); 2];
        assert_eq!(Fixture::new(3, gb(12)).commit(&reserved_twice), Err(Conflict::NoRoom));

        let spread = [(Action::Grant, 0), (Action::Grant, 1), (Action::Reserve, 2)];
        assert_eq!(Fixture::new(2, gb(12)).commit(&spread), Err(Conflict::NotWanted));
        let mut fixture = Fixture::new(3, gb(5));
        assert_eq!(fixture.commit(&spread), Err(Conflict::QueueMaximum(fixture.leaf)));
    }

    #[test]
    fn a_reservation_is_fulfilled_once_and_that_opens_its_node() {
        let mut fixture = Fixture::new(3, gb(12));
        assert_eq!(fixture.commit(&[(Action::Reserve, 0)]), Ok(0));
        let fulfill = Action::Fulfill(fixture.state.reservations.keys()[0]);
        assert_eq!(fixture.commit(&[(Action::Grant, 0)]), Err(Conflict::NoRoom));
        assert_eq!(fixture.commit(&[(fulfill, 0), (fulfill, 1)]), Err(Conflict::NotWanted));
        assert_eq!(fixture.commit(&[(fulfill, 0), (Action::Grant, 0)]), Ok(2));
        assert_eq!(fixture.account().reserved_containers, 0);
    }
}
