//! Figures of the cluster, its nodes and applications.

use std::ops::Bound;
use std::sync::Arc;

use spinnery_records::{
    ApplicationId, ContainerGrant, ContainerId, Latencies, NodeId, Priority, Resources, Timestamp,
};

use super::WaitKind;
use crate::Scheduler;
use crate::books::{Account, Partition, PartitionKey, Phase};
use crate::measure::Measure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterUsage {
    pub nodes: usize,
    pub containers: usize,
    pub reserved_containers: usize,
    pub pending_containers: u64,
    pub capacity: Resources,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
}

impl ClusterUsage {
    fn new(nodes: usize, capacity: Resources, account: Account) -> Self {
        let Account {
            used,
            reserved,
            pending,
            containers,
            reserved_containers,
            pending_containers,
            ..
        } = account;
        ClusterUsage {
            nodes,
            containers,
            reserved_containers,
            pending_containers,
            capacity,
            used,
            reserved,
            pending,
        }
    }
}

/// What the metrics count of an application that is in a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    pub user: Arc<str>,
    /// When its attempt got its first container.
    pub running_since: Option<Timestamp>,
    pub is_asking: bool,
    pub wait: Option<WaitKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeUsage {
    pub capacity: Resources,
    pub used: Resources,
    pub reserved: Resources,
    pub containers: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApplicationUsage {
    pub queue: Arc<str>,
    pub priority: Priority,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub containers: usize,
    pub reserved_containers: usize,
    /// What it uses, as a fraction of its queue's guarantee or share.
    pub queue_fraction: f32,
    /// Of all partitions together.
    pub cluster_fraction: f32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelReport {
    pub name: Arc<str>,
    pub exclusive: bool,
    pub nodes: usize,
    pub capacity: Resources,
}

impl Scheduler {
    pub fn cluster_usage(&self) -> ClusterUsage {
        let accounts = self.queues[self.queues.root].accounts.iter();
        let real = accounts.filter(|&(key, _)| key != PartitionKey::POOL);
        let account = real.map(|(_, account)| account).sum();
        ClusterUsage::new(self.cluster.nodes.len(), self.whole_capacity(), account)
    }

    fn whole_capacity(&self) -> Resources {
        self.cluster.partitions.iter().map(|(_, partition)| partition.capacity).sum()
    }

    /// Of the nodes without a label.
    pub fn default_partition_usage(&self) -> ClusterUsage {
        let partition = &self.cluster.partitions[PartitionKey::DEFAULT];
        let account = self.queues[self.queues.root].accounts.at(PartitionKey::DEFAULT);
        ClusterUsage::new(partition.node_count, partition.capacity, account)
    }

    /// How long each container took from its ask to its grant.
    pub fn grant_waits(&self) -> Latencies {
        self.grant_waits
    }

    pub fn activity(&self, id: ApplicationId) -> Option<Activity> {
        let application = &self.applications[self.application(id)?];
        Some(Activity {
            user: self.users[application.user].name.clone(),
            running_since: match application.phase {
                Phase::Running(since) => Some(since),
                Phase::Pending(_) | Phase::Over => None,
            },
            is_asking: !application.requests.is_empty(),
            wait: self.why(id).map(|wait| wait.kind),
        })
    }

    pub fn node_usage(&self, id: &NodeId) -> Option<NodeUsage> {
        let node = &self.cluster.nodes[self.cluster.node(id)?];
        let claimed =
            node.claims.iter().map(|&claim| self.requests[self.claims[claim].request].size);
        let (capacity, used, containers) = (node.capacity, node.used, node.containers.len());
        Some(NodeUsage { capacity, used, reserved: claimed.sum(), containers })
    }

    pub fn containers_on(&self, id: &NodeId) -> Vec<ContainerGrant> {
        let keys = self
            .cluster
            .node(id)
            .into_iter()
            .flat_map(|node| self.cluster.nodes[node].container_keys());
        keys.map(|key| self.describe(key)).collect()
    }

    pub fn container(&self, id: ContainerId) -> Option<ContainerGrant> {
        self.container_key(id).map(|key| self.describe(key))
    }

    /// `None` unless the container is live.
    pub fn is_master(&self, id: ContainerId) -> Option<bool> {
        self.container_key(id).map(|key| self.containers[key].is_master)
    }

    /// An application's live containers, in the order of their ids.
    pub fn containers(&self, id: ApplicationId) -> impl Iterator<Item = ContainerGrant> {
        self.containers_after(id, None)
    }

    pub fn containers_after(
        &self,
        id: ApplicationId,
        after: Option<ContainerId>,
    ) -> impl Iterator<Item = ContainerGrant> {
        // The place among the ids counts, whichever application `after` names.
        let after =
            after.map(|after| ContainerId { attempt: id.attempt(after.attempt.number), ..after });
        let later = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let of = move |app| self.applications[app].containers.range(later);
        self.application(id).into_iter().flat_map(of).map(|(_, &key)| self.describe(key))
    }

    pub fn application_usage(&self, id: ApplicationId) -> Option<ApplicationUsage> {
        let application = &self.applications[self.application(id)?];
        let Account { used, reserved, pending, containers, .. } = application.total;
        let (queue, partition) = (&self.queues[application.queue], application.master.partition);
        let measure = self.cluster.measure(partition);
        let total = self.whole_capacity();
        Some(ApplicationUsage {
            queue: queue.path.clone(),
            priority: application.priority,
            used,
            reserved,
            pending,
            containers,
            reserved_containers: application.claims,
            queue_fraction: measure.ratio(used, queue.limits.at(partition).guarantee) as f32,
            cluster_fraction: Measure { total, ..measure }.share(used) as f32,
        })
    }

    /// The cluster's labels by name, without the default partition.
    pub fn labels(&self) -> Vec<LabelReport> {
        let labelled =
            self.cluster.partitions.iter().filter(|(key, _)| *key != PartitionKey::DEFAULT);
        let report = |(_, partition): (_, &Partition)| LabelReport {
            name: partition.label.clone(),
            exclusive: !partition.is_shared,
            nodes: partition.node_count,
            capacity: partition.capacity,
        };
        let mut labels: Vec<LabelReport> = labelled.map(report).collect();
        labels.sort_by(|a, b| a.name.cmp(&b.name));
        labels
    }
}
