//! The room that one partition's nodes have for the lower tier, in total.

use spinnery_records::{LowerTierSupport, Resources};

use super::Node;

/// The sums over a partition's nodes, apart for each level of [`LowerTierSupport`], because
/// best-effort containers can use only the room on some of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LowerTierRoom {
    by_support: [RoomSum; 3],
    /// How much the lower tier holds beyond the nodes' capacity.
    pub reclaimed: Resources,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct RoomSum {
    nodes: usize,
    used: Resources,
    free: Resources,
}

impl LowerTierRoom {
    pub(super) fn add(&mut self, node: &Node) {
        let sum = &mut self.by_support[node.lower_tier_support as usize];
        sum.nodes += 1;
        sum.used += node.lower.used;
        sum.free += node.lower.free();
        self.reclaimed += node.reclaimed();
    }

    pub(super) fn remove(&mut self, node: &Node) {
        let sum = &mut self.by_support[node.lower_tier_support as usize];
        sum.nodes -= 1;
        sum.used -= node.lower.used;
        sum.free -= node.lower.free();
        self.reclaimed -= node.reclaimed();
    }

    /// How many nodes support at least this much.
    pub fn nodes_with(&self, support: LowerTierSupport) -> usize {
        self.by_support[support as usize..].iter().map(|sum| sum.nodes).sum()
    }

    /// What is free on the nodes that support at least this much.
    pub fn free_with(&self, support: LowerTierSupport) -> Resources {
        self.by_support[support as usize..].iter().map(|sum| sum.free).sum()
    }

    /// What the queues have to share. While some nodes can run best-effort containers, the free
    /// room on the others is left out: a queue that waits for it would wait for ever, and the queue
    /// that holds all usable room would seem to be within its share.
    pub fn size(&self) -> Resources {
        let support = match self.nodes_with(LowerTierSupport::Full) {
            0 => LowerTierSupport::OpportunisticOnly,
            _ => LowerTierSupport::Full,
        };
        self.by_support.iter().map(|sum| sum.used).sum::<Resources>() + self.free_with(support)
    }
}
