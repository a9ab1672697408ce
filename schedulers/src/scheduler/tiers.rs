//! The scheduler's methods for the lower tier: what nodes offer to it, evictions from it, and
//! the moves of containers into and out of it.

use spinnery_records::{
    ApplicationId, ContainerClass, ContainerId, LowerTierSupport, NodeId, Resources, Tier,
};

use super::{GUARANTEED, LOWER, ResizeError, Scheduler};
use crate::calculator::only_counted_types;
use crate::limits;
use crate::state::{Account, AppKey, ClassChange, ContainerKey, PartitionKey, SchedulerRequestKey};

impl Scheduler {
    /// Sets which lower-tier containers a node gets. One that has just been added gets none.
    pub fn set_lower_tier_support(&mut self, id: &NodeId, support: LowerTierSupport) {
        self.state.set_lower_tier_support(id, support);
    }

    /// Sets how much may be allocated on a node beyond its capacity, in the lower tier. It counts
    /// only with [`LowerTierSupport::Full`]. Less slack ends no container, since the node evicts by
    /// itself.
    pub fn set_node_slack(&mut self, id: &NodeId, slack: Resources) {
        self.state.set_node_slack(id, slack);
    }

    /// Whether the maximums of an application's queues allow it this much more in the lower tier,
    /// on unlabelled nodes. It is for containers that are granted outside this scheduler.
    pub fn allows_in_lower_tier(&mut self, id: ApplicationId, size: Resources) -> bool {
        let Some(app) = self.state.application(id) else { return false };
        self.state.start_using_lower_tier();
        self.update_limits();
        let leaf = self.state.applications[app].queue;
        let scope = PartitionKey::DEFAULT.in_tier(LOWER).own_scope();
        let size = only_counted_types(self.state.plan.calculator, size);
        limits::check_queue_maximums(&self.state, leaf, scope, &size, Account::held).is_ok()
    }

    /// Counts a lower-tier container that is about to be released as evicted by its node. After
    /// three evictions there, its application backs off that node for a while.
    pub fn count_eviction(&mut self, id: ContainerId) {
        self.state.count_eviction(id);
    }

    /// Asks for an opportunistic container to become guaranteed on its node. A
    /// [`ClassChanged`](crate::Decision::ClassChanged) follows once room and limits allow that.
    ///
    /// A best-effort application cannot leave the lower tier in this way. Its container becomes a
    /// best-effort one at once, as are all that it asks for as guaranteed.
    pub fn promote(&mut self, id: ContainerId) -> Result<(), ResizeError> {
        let key = self.container_to_update(id)?;
        let container = &self.state.containers[key];
        if container.class != ContainerClass::Opportunistic {
            self.change_class(key, container.class);
        } else if self.state.applications[container.application].tier != Tier::BestEffort {
            self.state.ask_to_promote(key);
        } else {
            self.check_support(key, ContainerClass::BestEffort)?;
            self.change_class(key, ContainerClass::BestEffort);
        }
        Ok(())
    }

    /// Answers the promotions that an application still waits for after it has become best-effort,
    /// as [`Scheduler::promote`] would now. Where the node cannot run a best-effort container, the
    /// request is dropped and the container stays opportunistic.
    pub(super) fn answer_promotions_if_best_effort(&mut self, app: AppKey) {
        let application = &self.state.applications[app];
        if application.tier != Tier::BestEffort {
            return;
        }
        let promoted = |scheduler_key: &SchedulerRequestKey| match *scheduler_key {
            SchedulerRequestKey::Promotion(key) => Some(key),
            _ => None,
        };
        for key in Vec::from_iter(application.requests[GUARANTEED].keys().filter_map(promoted)) {
            self.state.cancel_promotion(key);
            if self.check_support(key, ContainerClass::BestEffort).is_ok() {
                self.change_class(key, ContainerClass::BestEffort);
            }
        }
    }

    /// Makes a container opportunistic at once, which frees its guaranteed room. A
    /// [`ClassChanged`](crate::Decision::ClassChanged) follows.
    pub fn demote(&mut self, id: ContainerId) -> Result<(), ResizeError> {
        let key = self.container_to_update(id)?;
        if self.state.containers[key].is_am {
            return Err(ResizeError::ExecutionTypeNotAllowed);
        }
        self.check_support(key, ContainerClass::Opportunistic)?;
        self.change_class(key, ContainerClass::Opportunistic);
        Ok(())
    }

    fn check_support(&self, key: ContainerKey, class: ContainerClass) -> Result<(), ResizeError> {
        let node = &self.state.cluster.nodes[self.state.containers[key].node];
        if node.lower_tier_support < class.needed_support() {
            return Err(ResizeError::ExecutionTypeNotAllowed);
        }
        Ok(())
    }

    fn change_class(&mut self, key: ContainerKey, class: ContainerClass) {
        self.decisions.push(self.state.set_class(key, class, ClassChange::Requested));
        self.follow_moved_containers();
    }

    /// Withdraws the warnings of the containers that have left the tier in which they were picked.
    pub(super) fn follow_moved_containers(&mut self) {
        for (id, left) in self.state.pending_work.take_moved_containers() {
            if self.tiers[left].preemptions.let_go(id, &mut self.decisions) {
                self.tiers[left.other()].preemptions.take_over_killed(id);
            }
        }
    }
}
