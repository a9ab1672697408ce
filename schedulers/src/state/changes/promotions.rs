//! Moves applications and their running containers between the tiers.
//!
//! A promotion is a request in the guaranteed tier that only the container's own node can satisfy.
//! So it passes the same orderings and limits as a new container.
//!
//! On a full cluster every overflow container has such a request. If they were all in the index,
//! each release would have them tried one by one. So a node lists those for its containers, and
//! keeps awake only the ones that fit there now.

use spinnery_records::{ContainerClass, ExecutionType, Tier};

use crate::state::{
    AdmissionState, AppKey, ContainerKey, ContainerTier, Locality, NodeKey, Request, RequestSlot,
    SchedulerRequestKey, Shape, State,
};
use crate::{Decision, work};

impl State {
    pub fn set_tagged_tier(&mut self, app: AppKey, tier: Tier) {
        self.records.applications[app].tagged_tier = tier;
        self.follow_tier(app);
    }

    /// Gives an application the tier that its queue and its tag now call for, and moves its
    /// requests accordingly. Its guaranteed containers stay so until they end.
    pub(super) fn follow_tier(&mut self, app: AppKey) {
        let application = &self.records.applications[app];
        let tier = self.records.queues[application.queue].tier.max(application.tagged_tier);
        if tier == application.tier {
            return;
        }
        let before = application.tiers_for(ExecutionType::Guaranteed);
        self.set_tier(app, tier);
        let after = self.records.applications[app].tiers_for(ExecutionType::Guaranteed);
        self.start_using_lower_tier();
        for &joined in after.iter().filter(|tier| !before.contains(tier)) {
            for slot in self.asked_as_guaranteed(app, before[0]) {
                let request = &self.records.requests[slot];
                let Request { scheduler_key, partition, size, count, .. } = *request;
                let locations = request.locations.clone();
                self.open_request(
                    app,
                    scheduler_key,
                    partition.in_tier(joined),
                    size,
                    count,
                    locations,
                );
            }
        }
        for &left in before.iter().filter(|tier| !after.contains(tier)) {
            self.asked_as_guaranteed(app, left)
                .into_iter()
                .for_each(|slot| self.close_request(slot));
        }
        self.follow_promotions_of(app);
    }

    /// An application's requests in a tier for new containers that it has asked for as guaranteed.
    fn asked_as_guaranteed(&self, app: AppKey, tier: ContainerTier) -> Vec<RequestSlot> {
        let requests = self.records.applications[app].requests[tier].iter();
        let is_guaranteed = |key: &SchedulerRequestKey| {
            matches!(key, SchedulerRequestKey::Containers(_, ExecutionType::Guaranteed))
        };
        requests.filter(|(key, _)| is_guaranteed(key)).map(|(_, &slot)| slot).collect()
    }

    /// Runs [`State::follow_promotion`] for each of an application's containers.
    pub(super) fn follow_promotions_of(&mut self, app: AppKey) {
        let application = &self.records.applications[app];
        if application.has_used_lower_tier() {
            work::count(application.containers.len());
            let containers = Vec::from_iter(application.containers.values().copied());
            containers.into_iter().for_each(|key| self.follow_promotion(key));
        }
    }

    /// Opens or closes a container's request for automatic promotion, so that it has one exactly if
    /// [`State::is_owed_promotion`].
    pub(super) fn follow_promotion(&mut self, key: ContainerKey) {
        if self.records.containers[key].class != ContainerClass::BestEffort {
            return;
        }
        match (self.is_owed_promotion(key), self.promotion_of(key)) {
            (true, None) => self.ask_to_promote(key),
            (false, Some(slot)) => self.close_request(slot),
            (true, Some(_)) | (false, None) => {}
        }
    }

    /// Whether a container is a best-effort one of an application that may have guaranteed ones.
    /// None is promoted while the application waits for its ApplicationMaster's container, since it
    /// could take the room that the queue's or the user's limit leaves for that.
    pub(in crate::state) fn is_owed_promotion(&self, key: ContainerKey) -> bool {
        let container = &self.records.containers[key];
        let application = &self.records.applications[container.application];
        container.class == ContainerClass::BestEffort
            && application.tier != Tier::BestEffort
            && application.admission_state != AdmissionState::NoAttempt
            && !application.am.is_awaited
    }

    /// Asks for guaranteed room for a container in the lower tier, on its node.
    pub fn ask_to_promote(&mut self, key: ContainerKey) {
        let container = &self.records.containers[key];
        let scheduler_key = match container.class.asked_as() {
            ExecutionType::Guaranteed => SchedulerRequestKey::AutomaticPromotion(key),
            ExecutionType::Opportunistic => SchedulerRequestKey::Promotion(key),
        };
        let partition = self.records.cluster.nodes[container.node].partition;
        let node = container.node;
        let slot = self.ask_on_node_of(key, scheduler_key, partition, container.size);
        if scheduler_key == SchedulerRequestKey::AutomaticPromotion(key) {
            let promotion = (slot, self.records.requests[slot].shape);
            self.records.cluster.nodes[node].promotions.push(promotion);
            self.wake_only_if_it_fits(node, promotion);
        }
    }

    /// Follows a change of a node's guaranteed room: the automatic promotions that fit there wake,
    /// and the others fall asleep.
    pub fn review_promotions_on(&mut self, node: NodeKey) {
        let count = self.records.cluster.nodes[node].promotions.len();
        work::count(count / 4);
        for position in 0..count {
            self.wake_only_if_it_fits(node, self.records.cluster.nodes[node].promotions[position]);
        }
    }

    fn wake_only_if_it_fits(&mut self, node: NodeKey, (slot, shape): (RequestSlot, Shape)) {
        let load = &self.records.cluster.nodes[node].guaranteed;
        if load.is_open() && self.records.shapes.size(shape).fits_in(&load.free()) {
            self.wake(slot);
        } else if self.records.requests[slot].asleep_in.is_empty() {
            let scope = self.records.requests[slot].partition.own_scope();
            self.put_to_sleep(slot, scope, Locality::Host, None);
        }
    }

    /// Drops a container's request for promotion, and returns whether it had one.
    pub fn cancel_promotion(&mut self, key: ContainerKey) -> bool {
        self.promotion_of(key).map(|slot| self.close_request(slot)).is_some()
    }

    /// Changes a container's class in place, whether or not its new tier has room. Its request to
    /// grow moves along.
    ///
    /// The version rises unless this is an automatic promotion. An ApplicationMaster never hears of
    /// that, and would quote the old version in its next update.
    pub fn set_class(
        &mut self,
        key: ContainerKey,
        class: ContainerClass,
        cause: ClassChange,
    ) -> Decision {
        let growth = self.cancel_growth(key);
        self.cancel_promotion(key);
        self.refund_container(key);
        let container = &mut self.records.containers[key];
        let was = std::mem::replace(&mut container.class, class);
        if cause == ClassChange::Requested {
            container.version = container.version.saturating_add(1);
        }
        let app = container.application;
        let node = container.node;
        let id = container.id;
        self.charge_container(key);

        let left = ContainerTier::of(was);
        if left != ContainerTier::of(class) {
            self.note_freed(node, left);
            self.pending_work.moved_containers.push((id, left));
            self.count(app, |counts| match left {
                ContainerTier::Guaranteed => counts.demoted += 1,
                ContainerTier::Lower => counts.promoted += 1,
            });
        }
        if let Some(growth) = growth {
            self.ask_to_grow(key, growth);
        }
        self.follow_promotion(key);
        Decision::ClassChanged { grant: self.describe(key), was }
    }
}

/// Why a container's class changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClassChange {
    /// Its ApplicationMaster has asked for that.
    Requested,
    Automatic,
}
