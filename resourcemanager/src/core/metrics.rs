//! The cluster in numbers, for the REST API, the pages and the metrics.
//!
//! What happens within a queue is counted by the scheduler, in the queue itself.

use std::collections::BTreeMap;

use spinnery_conf::queues::DEFAULT_PARTITION;
use spinnery_records::{Latencies, NodeState, Resources, Timestamp, Timing};
use spinnery_schedulers::{ClusterUsage, QueueCounts};

use super::Core;

/// The cluster's totals at one instant. All counts start at zero with each term.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterMetrics {
    /// The counts of the root queue.
    pub counts: QueueCounts,
    pub default_partition: ClusterUsage,
    pub all_partitions: ClusterUsage,
    /// What is left of the default partition, as Hadoop reckons for this kind of scheduler.
    pub available: Resources,
    pub nodes: BTreeMap<NodeState, usize>,
    /// What the containers really use, by their nodes' last heartbeats.
    pub utilized_mb: u64,
    pub utilized_vcores: f64,
    /// How many containers were granted in the last whole second.
    pub granted_last_second: u64,
    /// The submissions that failed before they were in a queue.
    pub rejected: u64,
    /// How long containers took from their ask to their grant.
    pub grant_waits: Latencies,
    pub ams: AmTimings,
}

/// How long ApplicationMasters took over each of the three steps by which they come to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AmTimings {
    pub allocation: Timing,
    pub launch: Timing,
    pub registration: Timing,
}

/// The counts that the core keeps itself, since they belong to no queue.
#[derive(Default)]
pub struct Counters {
    pub rejected: u64,
    pub ams: AmTimings,
    /// The grants of the latest two seconds that had any, by the seconds' parity.
    recent_grants: [SecondOfGrants; 2],
}

#[derive(Clone, Copy, Default)]
struct SecondOfGrants {
    second: u64,
    count: u64,
}

impl Counters {
    pub fn count_grant(&mut self, now: Timestamp) {
        let second = now.0 / 1000;
        let slot = &mut self.recent_grants[second as usize % 2];
        if slot.second != second {
            *slot = SecondOfGrants { second, count: 0 };
        }
        slot.count += 1;
    }

    fn granted_before(&self, now: Timestamp) -> u64 {
        let last = self.recent_grants.iter().find(|slot| slot.second + 1 == now.0 / 1000);
        last.map_or(0, |slot| slot.count)
    }
}

impl ClusterMetrics {
    pub fn nodes_in(&self, state: NodeState) -> usize {
        self.nodes.get(&state).copied().unwrap_or(0)
    }
}

impl Core {
    /// This visits no application or container, and adds up two numbers of each node.
    pub fn cluster_metrics(&self) -> ClusterMetrics {
        let root = self.scheduler.queue_report("root", DEFAULT_PARTITION);
        let mut utilized_mb = 0;
        let mut utilized_vcores = 0.0;
        for node in self.nodes.registered() {
            let used = node.utilization.containers;
            utilized_mb += used.memory_mb();
            utilized_vcores += used.vcores();
        }
        ClusterMetrics {
            counts: root.as_ref().map_or_else(QueueCounts::default, |root| root.counts),
            default_partition: self.scheduler.default_partition_usage(),
            all_partitions: self.scheduler.cluster_usage(),
            available: root.map_or(Resources::ZERO, |root| root.available),
            nodes: self.nodes.counts().clone(),
            utilized_mb,
            utilized_vcores,
            granted_last_second: self.counters.granted_before(self.now),
            rejected: self.counters.rejected,
            grant_waits: self.scheduler.grant_waits(),
            ams: self.counters.ams,
        }
    }
}
