//! Keeps each container's [`Presence`].

use spinnery_records::{ContainerId, NodeId, Timestamp};

use crate::Scheduler;
use crate::books::{NodeContainer, Presence};

impl Scheduler {
    /// `None` unless the container is live.
    pub fn presence(&self, id: ContainerId) -> Option<Presence> {
        let key = self.container_key(id)?;
        let listed = &self.cluster.nodes[self.containers[key].node].containers;
        listed.iter().find(|container| container.key == key).map(|container| container.presence)
    }

    /// Notes that a container's token has gone out, unless it has come further already.
    pub fn await_launch(&mut self, id: ContainerId, now: Timestamp) {
        if let Some(container) = self.node_container_mut(id)
            && container.presence == Presence::Granted
        {
            container.presence = Presence::Awaited;
            container.awaited_since = container.awaited_since.max(now);
        }
    }

    pub fn set_presence(&mut self, id: ContainerId, presence: Presence) {
        if let Some(container) = self.node_container_mut(id) {
            container.presence = presence;
        }
    }

    /// In no particular order.
    pub fn presences_on(&self, node: &NodeId) -> impl Iterator<Item = (ContainerId, Presence)> {
        self.node_containers(node).iter().map(|container| (container.id, container.presence))
    }

    /// Each with the time at which its token went out.
    pub fn awaited_on(&self, node: &NodeId) -> impl Iterator<Item = (ContainerId, Timestamp)> {
        let listed = self.node_containers(node).iter();
        let awaited = listed.filter(|container| container.presence == Presence::Awaited);
        awaited.map(|container| (container.id, container.awaited_since))
    }

    fn node_containers(&self, node: &NodeId) -> &[NodeContainer] {
        self.cluster.node(node).map_or(&[], |node| &self.cluster.nodes[node].containers)
    }

    /// It searches from the end, because the containers that change are mostly the newest.
    fn node_container_mut(&mut self, id: ContainerId) -> Option<&mut NodeContainer> {
        let key = self.container_key(id)?;
        let listed = &mut self.cluster.nodes[self.containers[key].node].containers;
        listed.iter_mut().rfind(|container| container.key == key)
    }
}
