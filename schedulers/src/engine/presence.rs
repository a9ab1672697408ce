//! Keeps each container's [`Presence`].

use spinnery_records::{ContainerId, NodeId, Timestamp};

use crate::Scheduler;
use crate::books::{Container, Presence};

impl Scheduler {
    /// `None` unless the container is live.
    pub fn presence(&self, id: ContainerId) -> Option<Presence> {
        self.container_key(id).map(|key| self.containers[key].presence)
    }

    /// Notes that a container's token has gone out, unless it has come further already.
    pub fn await_launch(&mut self, id: ContainerId, now: Timestamp) {
        if let Some(container) = self.container_key(id).map(|key| &mut self.containers[key])
            && container.presence == Presence::Granted
        {
            let after_ms = now.since(container.granted_at()).as_millis();
            container.presence = Presence::Awaited;
            container.awaited_after_ms = after_ms.try_into().unwrap_or(u32::MAX);
        }
    }

    pub fn set_presence(&mut self, id: ContainerId, presence: Presence) {
        if let Some(key) = self.container_key(id) {
            self.containers[key].presence = presence;
        }
    }

    /// In no particular order.
    pub fn presences_on(&self, node: &NodeId) -> impl Iterator<Item = (ContainerId, Presence)> {
        self.records_on(node).map(|container| (container.id(), container.presence))
    }

    /// Each with the time at which its token went out.
    pub fn awaited_on(&self, node: &NodeId) -> impl Iterator<Item = (ContainerId, Timestamp)> {
        self.records_on(node).filter_map(|it| Some((it.id(), it.awaited_since()?)))
    }

    fn records_on(&self, node: &NodeId) -> impl Iterator<Item = &Container> {
        let keys = self.cluster.node(node).map_or(&[][..], |it| &self.cluster.nodes[it].containers);
        keys.iter().map(|&key| &self.containers[key])
    }
}
