//! Nodes whose size an administrator sets, and the containers that then no longer fit.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::take;

use spinnery_conf::membership::{NodeSize, NodeSizes};
use spinnery_conf::queues::Calculator;
use spinnery_records::{ContainerId, NodeId, Resources, Timestamp};
use tracing::info;

use crate::core::application::live;
use crate::core::timers::Timer;
use crate::core::{Core, Refusal};

/// A node that runs more than it has room for, and may do so only for a while.
pub struct Overcommitment {
    deadline: Timestamp,
    warned: Vec<ContainerId>,
}

/// dynamic-resources.xml has no word for other resource types, which stay as they are.
pub(super) fn with_size(mut capacity: Resources, size: &NodeSize) -> Resources {
    capacity[Resources::MEMORY] = size.capacity.memory_mb();
    capacity[Resources::VCORES] = size.capacity.vcores();
    capacity
}

impl Core {
    pub(in crate::core) fn refresh_node_sizes(&mut self, sizes: NodeSizes) -> Result<(), Refusal> {
        let in_full = sizes.0.iter().map(|(id, size)| {
            let present = self.nodes.get(id).map_or(Resources::ZERO, |node| node.capacity);
            (id.clone(), NodeSize { capacity: with_size(present, size), ..*size })
        });
        self.resize_nodes(in_full.collect())?;
        self.settings.node_sizes = sizes;
        Ok(())
    }

    /// Resizes all the nodes, or none.
    pub(in crate::core) fn resize_nodes(
        &mut self,
        sizes: BTreeMap<NodeId, NodeSize>,
    ) -> Result<(), Refusal> {
        if let Some(unknown) = sizes.keys().find(|id| self.nodes.get(id).is_none()) {
            return Err(Refusal::Rejected(format!(
                "Resource update get failed on all nodes due to change resource on an \
                 unrecognized node: {unknown}"
            )));
        }
        for (id, NodeSize { capacity, overcommit_timeout }) in sizes {
            info!(%capacity, ?overcommit_timeout, "node {id} is resized");
            self.withdraw_warnings(&id);
            self.scheduler.set_node_capacity(&id, capacity);
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            (node.capacity, node.outbox.next().capacity) = (capacity, Some(capacity.into()));
            node.overcommitment = overcommit_timeout.map(|timeout| {
                self.timers.set(self.now + timeout, Timer::NodeDeadline(id.clone()));
                Overcommitment { deadline: self.now + timeout, warned: Vec::new() }.into()
            });
            self.review_overcommitment(&id);
        }
        Ok(())
    }

    /// Warns the containers that would have to go, or at the deadline preempts them.
    pub(super) fn review_overcommitment(&mut self, id: &NodeId) {
        let Some(deadline) = self.withdraw_warnings(id) else { return };
        let excess = self.excess_on(id);
        let Some(node) = self.nodes.get_mut(id) else { return };
        if excess.is_empty() || deadline <= self.now {
            node.overcommitment = None;
            return excess.into_iter().for_each(|container| self.preempt(container));
        }
        for &container in &excess {
            if let Some(live) = live(&mut self.applications, container.application()) {
                live.warnings.by_node_size.insert(container);
            }
        }
        node.overcommitment = Some(Overcommitment { deadline, warned: excess }.into());
    }

    /// Gives the deadline, if there is one.
    fn withdraw_warnings(&mut self, id: &NodeId) -> Option<Timestamp> {
        let overcommitment = self.nodes.get_mut(id)?.overcommitment.as_mut()?;
        for id in take(&mut overcommitment.warned) {
            if let Some(live) = live(&mut self.applications, id.application()) {
                live.warnings.by_node_size.remove(&id);
            }
        }
        Some(overcommitment.deadline)
    }

    /// The newest containers first and AMs last, as `SchedulerNode.getContainersToKill` has it.
    fn excess_on(&self, id: &NodeId) -> Vec<ContainerId> {
        let Some(node) = self.nodes.get(id) else { return Vec::new() };
        let fits = |used: Resources| match self.scheduler.plan().calculator {
            Calculator::MemoryOnly => used.memory_mb() <= node.capacity.memory_mb(),
            Calculator::Dominant => used.fits_in(&node.capacity),
        };
        let mut grants = self.scheduler.containers_on(id);
        grants.sort_by_key(|grant| (grant.is_am, Reverse((grant.granted_at, grant.id))));
        let mut used: Resources = grants.iter().map(|grant| grant.resources).sum();
        let mut excess = Vec::new();
        for grant in grants {
            if fits(used) {
                break;
            }
            used -= grant.resources;
            excess.push(grant.id);
        }
        excess
    }
}
