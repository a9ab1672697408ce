//! A node's slack, which is how much it allows to be allocated beyond its capacity.
//!
//! The node computes its slack from measurements, so it differs a little in every heartbeat. Each
//! change makes the scheduler reindex the node and look for requests that now fit. So the scheduler
//! gets a new value only when the slack has moved by a twentieth.
//!
//! Part of the slack is what each container leaves unused. When the ResourceManager releases a
//! running container, the scheduler frees its whole size, while the node counts that part until the
//! container has stopped. Lest it be granted twice, the container's size is deducted meanwhile.

use spinnery_records::{
    ContainerGrant, ContainerState, ContainerStatus, LowerTierSupport, NodeId, NodeState, Resources,
};

use crate::core::Core;
use crate::core::timers::Timer;

/// A change of one part in this many is passed on.
const PARTS: u64 = 20;

fn has_moved(in_force: Resources, reported: Resources) -> bool {
    let mut amounts = in_force.amounts().iter().zip(reported.amounts());
    amounts.any(|(&old, &new)| old != new && old.abs_diff(new).saturating_mul(PARTS) >= old)
}

impl Core {
    /// Takes the slack from a heartbeat. The end of a container frees its room and lowers the slack
    /// by what it had left unused, so with `has_ends` any change counts.
    pub(super) fn apply_slack(&mut self, id: &NodeId, reported: Resources, has_ends: bool) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        let may_reclaim =
            node.state == NodeState::Running && node.lower_tier_support == LowerTierSupport::Full;
        let stopping: Resources = node.stopping.values().copied().sum();
        let slack = if may_reclaim { reported - stopping } else { Resources::ZERO };
        if slack == node.slack || !(has_ends || has_moved(node.slack, slack)) {
            return;
        }
        node.slack = slack;
        self.scheduler.set_node_slack(id, slack);
        if !node.has_slack_timer {
            node.has_slack_timer = true;
            let timer = Timer::SlackExpiry { registration: node.registration };
            self.timers.set(self.now + self.settings.slack_expiry, timer);
        }
    }

    /// Deducts a running container that has just been released from its node's slack.
    pub(in crate::core) fn deduct_from_slack(&mut self, grant: &ContainerGrant) {
        let Some(node) = self.nodes.get_mut(&grant.node) else { return };
        if node.slack.is_zero() && node.stopping.is_empty() {
            return;
        }
        node.stopping.insert(grant.id, grant.resources);
        node.slack -= grant.resources.each_min(node.slack);
        self.scheduler.set_node_slack(&grant.node, node.slack);
    }

    /// Ends the deductions for the containers that a node no longer runs. `statuses` is its report,
    /// sorted by container.
    pub(super) fn end_slack_deductions(&mut self, id: &NodeId, statuses: &[ContainerStatus]) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        node.stopping.retain(|container, _| {
            let place = statuses.binary_search_by_key(container, |status| status.id);
            place.is_ok_and(|place| statuses[place].state != ContainerState::Complete)
        });
    }

    pub(super) fn clear_slack(&mut self, id: &NodeId) {
        if let Some(node) = self.nodes.known_mut(id) {
            node.slack = Resources::ZERO;
            self.scheduler.set_node_slack(id, Resources::ZERO);
        }
    }

    /// Drops the slack of a node that has been silent for too long, and else sets the timer again.
    pub(in crate::core) fn expire_slack(&mut self, registration: u64) {
        let Some(node) = self.nodes.registered_as(registration) else { return };
        let due = node.last_contact + self.settings.slack_expiry;
        if due > self.now && !node.slack.is_zero() {
            return self.timers.set(due, Timer::SlackExpiry { registration });
        }
        node.has_slack_timer = false;
        let id = node.id.clone();
        self.clear_slack(&id);
    }
}
