//! The lower tier: best-effort, overflow and opportunistic containers.

mod classes;
mod evictions;
mod node_choice;
mod overflow;
mod room;
mod sharing;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::{
    ApplicationId, Ask, ContainerClass, ExecutionType, LowerTierSupport, Resources, Tier,
};

use crate::cluster::*;

/// Gives the queues with these paths their tiers.
fn with_tiers(mut plan: QueuePlan, tiers: &[(&str, Tier)]) -> QueuePlan {
    plan.tiers = tiers.iter().map(|&(path, tier)| (path.to_owned(), tier)).collect();
    plan
}

/// A guaranteed queue `prod` and a queue `batch` of this tier, which have half of the cluster each.
fn prod_and_batch(tier: Tier) -> QueuePlan {
    let plan = QueuePlan::capacity([elastic("prod", 50.0), elastic("batch", 50.0)]);
    with_tiers(plan, &[("root.batch", tier)])
}

fn opportunistic(count: u32, size: Resources) -> Ask {
    Ask { execution_type: ExecutionType::Opportunistic, ..Ask::anywhere(key(1), size, count) }
}

impl Cluster {
    /// Nodes of 10 GB and 10 vcores that know tiers.
    fn tiered(plan: QueuePlan, nodes: usize) -> Self {
        let mut cluster = Cluster::of(plan, nodes, size(10, 10));
        for number in 0..nodes {
            cluster.set_lower_tier_support(&node(number), LowerTierSupport::Full);
        }
        cluster
    }

    /// Has every node report this much slack, in gigabytes and in vcores.
    fn report_slack(&mut self, amount: u64) {
        for number in 0..self.cluster_usage().nodes {
            self.set_node_slack(&node(number), size(amount, amount));
        }
    }

    /// How many guaranteed, best-effort and opportunistic containers an application holds.
    fn classes(&mut self, id: ApplicationId) -> [usize; 3] {
        let held = self.held_by(id);
        ContainerClass::ALL.map(|class| held.iter().filter(|grant| grant.class == class).count())
    }
}
