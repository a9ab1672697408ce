//! The lower tier's figures for the cluster, a queue, a node or an application.
//!
//! The pages, REST, the beans and RPC all show the same [`LowerTierSummary`], so they agree on the
//! figures, and on when there are any. A site that uses no tiers has none, and its replies keep
//! Hadoop's shapes exactly.

use spinnery_records::{Resources, Tier};
use spinnery_schedulers::{LowerTierUsage, QueueCounts, QueueReport};

use crate::core::{ApplicationDetails, ClusterMetrics, NodeReport};

/// What is allocated, asked for, reclaimed and evicted in the lower tier. A field is `None` where
/// it does not apply.
#[derive(Clone, Copy, Debug)]
pub struct LowerTierSummary {
    /// The tier of a queue, or of an application that has not ended.
    pub tier: Option<Tier>,
    pub allocated: ContainerTotal,
    pub pending: Option<ContainerTotal>,
    pub reclamation: Option<Reclamation>,
    pub evictions: u64,
    /// What the evicted containers had held, in resource-seconds.
    pub evicted_seconds: Option<Resources>,
}

/// A number of containers, and the sum of their sizes.
#[derive(Clone, Copy, Debug)]
pub struct ContainerTotal {
    pub containers: u64,
    pub resources: Resources,
}

/// The allocation beyond the capacity of one node, or of all.
#[derive(Clone, Copy, Debug)]
pub struct Reclamation {
    /// How much may be allocated beyond it.
    pub slack: Resources,
    /// How much is allocated beyond it.
    pub reclaimed: Resources,
}

impl LowerTierSummary {
    /// The figures of all partitions, once the lower tier has been asked for or offered room.
    pub fn of_cluster(metrics: &ClusterMetrics) -> Option<Self> {
        let usage = &metrics.all_partitions;
        let summary = LowerTierSummary {
            reclamation: Some(Reclamation { slack: usage.slack, reclaimed: usage.reclaimed }),
            ..LowerTierSummary::with_counts(usage.lower_tier, &metrics.counts)
        };
        (!summary.is_empty() || has_had_containers(&metrics.counts)).then_some(summary)
    }

    /// A queue's figures in the report's partition. Its evictions are those of all partitions.
    pub fn of_queue(queue: &QueueReport) -> Option<Self> {
        let summary = LowerTierSummary {
            tier: Some(queue.tier),
            ..LowerTierSummary::with_counts(queue.lower_tier, &queue.counts)
        };
        (!summary.is_empty() || has_had_containers(&queue.counts)).then_some(summary)
    }

    pub fn of_node(node: &NodeReport) -> Option<Self> {
        let summary = LowerTierSummary {
            pending: None,
            reclamation: Some(Reclamation { slack: node.slack, reclaimed: node.reclaimed }),
            evictions: node.evictions,
            ..LowerTierSummary::of(node.lower_tier)
        };
        (!summary.is_empty()).then_some(summary)
    }

    pub fn of_application(details: &ApplicationDetails) -> Option<Self> {
        let usage = details.usage.as_ref();
        let summary = LowerTierSummary {
            tier: usage.map(|usage| usage.tier),
            evictions: details.evictions,
            evicted_seconds: Some(details.evicted_seconds),
            ..LowerTierSummary::of(usage.map(|usage| usage.lower_tier).unwrap_or_default())
        };
        (!summary.is_empty()).then_some(summary)
    }

    fn of(usage: LowerTierUsage) -> Self {
        LowerTierSummary {
            tier: None,
            allocated: ContainerTotal {
                containers: usage.containers as u64,
                resources: usage.used,
            },
            pending: Some(ContainerTotal {
                containers: usage.pending_containers,
                resources: usage.pending,
            }),
            reclamation: None,
            evictions: 0,
            evicted_seconds: None,
        }
    }

    fn with_counts(usage: LowerTierUsage, counts: &QueueCounts) -> Self {
        LowerTierSummary {
            evictions: counts.evicted,
            evicted_seconds: Some(counts.evicted_millis.map(|millis| millis / 1000)),
            ..LowerTierSummary::of(usage)
        }
    }

    fn is_empty(&self) -> bool {
        self.tier.is_none_or(|tier| tier == Tier::Guaranteed)
            && self.allocated.containers == 0
            && self.pending.is_none_or(|pending| pending.containers == 0)
            && self.reclamation.is_none_or(|reclamation| reclamation.slack.is_zero())
            && self.evictions == 0
    }
}

/// How many containers have entered the lower tier, by a grant or by a demotion.
pub fn containers_entered(counts: &QueueCounts) -> u64 {
    counts.allocated_in_lower_tier + counts.demoted
}

fn has_had_containers(counts: &QueueCounts) -> bool {
    containers_entered(counts) > 0
}
