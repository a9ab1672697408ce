//! Tiers in the scheduling load: which queues are below the guaranteed tier, and how much a
//! simulated node lends to them.

use spinnery_records::{Resources, Tier};

use crate::queues::{self, Keys};

/// The parent queues that are not guaranteed. They have about a third of the weight.
const LOWER_TIERS: [(usize, Tier); 3] =
    [(7, Tier::BestEffort), (8, Tier::BestEffort), (9, Tier::Overflow)];
/// The defaults of `spinnery.nodemanager.reclaim.margin`, `admit` and `max-ratio`.
const MARGIN: f64 = 0.1;
const ADMIT: f64 = 0.9;
pub const MAX_RATIO: f64 = 1.5;

pub fn tier_of(leaf: usize) -> Tier {
    let lower = LOWER_TIERS.iter().find(|(parent, _)| *parent == queues::parent_of(leaf));
    lower.map_or(Tier::Guaranteed, |&(_, tier)| tier)
}

/// The keys of yarn-site.xml that set the tiers, and the node choice that costs most.
pub fn keys() -> Keys {
    let mut keys = queues::keys([("spinnery.scheduler.node-choice", "packed")]);
    for (parent, tier) in LOWER_TIERS {
        keys.push((format!("spinnery.queue.root.p{parent}.tier"), tier.to_string()));
    }
    keys
}

/// The most that a node lets both tiers hold. Beyond it the node evicts.
pub fn most_allocated(capacity: Resources) -> Resources {
    let scaled = |amount: u64| (amount as f64 * MAX_RATIO) as u64;
    Resources::new(scaled(capacity.memory_mb()), scaled(capacity.vcores()))
}

/// The slack of a node whose containers have all warmed up. It works from the node's totals, since
/// a list of the containers for each heartbeat would take CPU time from the daemon.
pub fn slack(capacity: Resources, allocated: Resources, used: Resources) -> Resources {
    let slack_of = |resource: usize| {
        let capacity = capacity[resource] as f64;
        let unused = allocated[resource] as f64 - used[resource] as f64 * (1.0 + MARGIN);
        (unused - capacity * (1.0 - ADMIT)).clamp(0.0, capacity * (MAX_RATIO - 1.0)) as u64
    };
    Resources::new(slack_of(Resources::MEMORY), slack_of(Resources::VCORES))
}
