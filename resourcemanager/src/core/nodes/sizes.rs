//! Nodes whose size an administrator sets. The scheduler preempts what then no longer fits.

use std::collections::BTreeMap;

use spinnery_conf::membership::{NodeSize, NodeSizes};
use spinnery_records::{NodeId, Resources};
use tracing::info;

use crate::core::{Core, Refusal};

/// Replaces the memory and the vcores. dynamic-resources.xml cannot name other resource types, so
/// those stay as they are.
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
            self.deferred_overcommit_timeouts.remove(&id);
            let deadline = match overcommit_timeout {
                // Only placement warns containers, so the timeout would run out unannounced.
                Some(timeout) if self.awaits_nodes => {
                    self.deferred_overcommit_timeouts.insert(id.clone(), timeout);
                    None
                }
                timeout => timeout.map(|timeout| self.now + timeout),
            };
            self.scheduler.resize_node(&id, capacity, deadline);
            if let Some(node) = self.nodes.get_mut(&id) {
                node.capacity = capacity;
                node.outbox.next().capacity = Some(capacity.into());
            }
        }
        Ok(())
    }

    /// Starts the timeouts of the nodes that were shrunk while placement waited.
    pub(super) fn start_deferred_overcommit_timeouts(&mut self) {
        for (id, timeout) in std::mem::take(&mut self.deferred_overcommit_timeouts) {
            if let Some(node) = self.nodes.get(&id) {
                self.scheduler.resize_node(&id, node.capacity, Some(self.now + timeout));
            }
        }
    }
}
