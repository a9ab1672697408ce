//! Figures of the cluster, its nodes, queues and applications.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use spinnery_conf::queues::{QueueSpec, QueueState, SchedulerKind};
use spinnery_records::{ApplicationId, ContainerGrant, ContainerId, NodeId, Priority, Resources};

use crate::Scheduler;
use crate::books::{Account, Application, Partition, PartitionKey, Queue, QueueKey, User};
use crate::measure::round_down;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterUsage {
    pub nodes: usize,
    pub containers: usize,
    pub capacity: Resources,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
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
    pub cluster_fraction: f32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelReport {
    pub name: Arc<str>,
    pub exclusive: bool,
    pub nodes: usize,
    pub capacity: Resources,
}

/// A queue in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueReport {
    pub path: Arc<str>,
    /// Its settings, without its children.
    pub spec: QueueSpec,
    /// The children's paths.
    pub children: Vec<Arc<str>>,
    pub is_parent: bool,
    pub is_automatic: bool,
    pub status: QueueStatus,
    /// Capacity's effective capacity, or Fair's instantaneous share.
    pub guarantee: Resources,
    /// At most the partition.
    pub maximum: Resources,
    /// Fair's `minResources`.
    pub minimum: Resources,
    /// Fair's share if every queue were busy.
    pub steady_share: Resources,
    /// `QueueInfo`'s capacity: a fraction of the parent under Capacity, of the cluster under Fair.
    pub capacity: f32,
    /// Likewise.
    pub maximum_capacity: f32,
    /// What it holds, as a fraction of `guarantee`.
    pub current_capacity: f32,
    /// The guarantee as a fraction of the partition.
    pub absolute_capacity: f32,
    pub absolute_maximum_capacity: f32,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub containers: usize,
    /// In the queue or beneath it, in all partitions.
    pub applications: u32,
    /// Those that no limit on running applications holds back.
    pub running_applications: u32,
    /// A Capacity leaf's limits on applications: in all, and of one user.
    pub maximum_applications: Option<(u32, u32)>,
    pub maximum_allocation: Resources,
    /// What a leaf's masters hold.
    pub masters: Resources,
    pub master_limit: Option<Resources>,
    pub users: Vec<UserReport>,
}

/// A user within a leaf.
#[derive(Clone, Debug, PartialEq)]
pub struct UserReport {
    pub name: Arc<str>,
    pub weight: f32,
    pub used: Resources,
    pub limit: Option<Resources>,
    pub masters: Resources,
    pub applications: usize,
    /// Those that no limit on applications or masters holds back.
    pub active_applications: u32,
}

/// Prints as Hadoop's `QueueState` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueStatus {
    Running,
    /// Stopped, with applications left.
    Draining,
    Stopped,
}

impl fmt::Display for QueueStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            QueueStatus::Running => "RUNNING",
            QueueStatus::Draining => "DRAINING",
            QueueStatus::Stopped => "STOPPED",
        })
    }
}

impl Queue {
    pub(crate) fn status(&self) -> QueueStatus {
        match (self.spec.state, self.applications) {
            (QueueState::Running, _) => QueueStatus::Running,
            (QueueState::Stopped, 0) => QueueStatus::Stopped,
            (QueueState::Stopped, _) => QueueStatus::Draining,
        }
    }
}

impl Scheduler {
    pub fn cluster_usage(&self) -> ClusterUsage {
        let Account { used, reserved, pending, containers } =
            self.queues[self.queues.root].accounts.values().sum();
        let capacity =
            self.cluster.partitions.iter().map(|(_, partition)| partition.capacity).sum();
        ClusterUsage {
            nodes: self.cluster.nodes.len(),
            containers,
            capacity,
            used,
            reserved,
            pending,
        }
    }

    pub fn node_usage(&self, id: &NodeId) -> Option<NodeUsage> {
        let node = &self.cluster.nodes[self.cluster.node(id)?];
        let claimed =
            node.claims.iter().map(|&claim| self.requests[self.claims[claim].request].size);
        let (capacity, used, containers) = (node.capacity, node.used, node.containers.len());
        Some(NodeUsage { capacity, used, reserved: claimed.sum(), containers })
    }

    pub fn containers_on(&self, id: &NodeId) -> Vec<ContainerGrant> {
        let keys =
            self.cluster.node(id).into_iter().flat_map(|node| &self.cluster.nodes[node].containers);
        keys.map(|&key| self.describe(key)).collect()
    }

    pub fn container(&self, id: ContainerId) -> Option<ContainerGrant> {
        self.container_key(id).map(|key| self.describe(key))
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
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let of = move |app| self.applications[app].containers.range(range);
        self.application(id).into_iter().flat_map(of).map(|(_, &key)| self.describe(key))
    }

    pub fn application_usage(&self, id: ApplicationId) -> Option<ApplicationUsage> {
        let application = &self.applications[self.application(id)?];
        let Account { used, reserved, pending, containers } = application.total();
        let (queue, partition) = (&self.queues[application.queue], application.master.partition);
        let measure = self.cluster.measure(partition);
        Some(ApplicationUsage {
            queue: queue.path.clone(),
            priority: application.priority,
            used,
            reserved,
            pending,
            containers,
            reserved_containers: application.claims,
            queue_fraction: measure.ratio(used, queue.limits.at(partition).guarantee) as f32,
            cluster_fraction: measure.share(used) as f32,
        })
    }

    /// How much more the application could be given now, as its master is told.
    pub fn headroom(&self, id: ApplicationId) -> Resources {
        let Some(app) = self.application(id) else { return Resources::ZERO };
        let application = &self.applications[app];
        match self.plan.kind {
            SchedulerKind::Fifo => self.free_in(PartitionKey::DEFAULT),
            SchedulerKind::Fair => self.fair_headroom(application),
            SchedulerKind::Capacity => {
                let is_in_use = |&key: &PartitionKey| {
                    key == application.master.partition
                        || application.accounts.at(key) != Account::default()
                };
                let partitions =
                    self.cluster.partitions.iter().map(|(key, _)| key).filter(is_in_use);
                partitions.map(|key| self.capacity_headroom(application, key)).sum()
            }
        }
    }

    fn capacity_headroom(&self, application: &Application, partition: PartitionKey) -> Resources {
        let (queue, user) = (&self.queues[application.queue], &self.users[application.user]);
        let of_queue =
            self.reachable(application.queue, partition) - queue.accounts.at(partition).held();
        let of_user = self
            .limit_of(user, partition)
            .map_or(of_queue, |limit| limit - user.accounts.at(partition).held());
        let measure = self.cluster.measure(partition);
        let headroom = round_down(of_queue.each_min(of_user), self.plan.allocation.minimum);
        measure.smaller(self.free_in(partition), measure.reported(headroom))
    }

    fn fair_headroom(&self, application: &Application) -> Resources {
        let (queue, partition) = (&self.queues[application.queue], PartitionKey::DEFAULT);
        let (limits, used) = (queue.limits.at(partition), queue.accounts.at(partition).used);
        let hosts = application.blacklist.iter().filter(|place| !place.starts_with('/'));
        let shunned = hosts
            .flat_map(|host| self.cluster.nodes_at(host))
            .map(|node| self.cluster.nodes[node].free());
        let available = (self.free_in(partition) - shunned.sum()).each_min(limits.maximum - used);
        // A resource that the queue's ordering does not share out is bound by no share.
        let shared = self.fair_measure(queue).counted(Resources::UNLIMITED);
        available.each_min((limits.guarantee - used).each_max(Resources::UNLIMITED - shared))
    }

    fn limit_of(&self, user: &User, partition: PartitionKey) -> Option<Resources> {
        let limit = self.user_limit(&self.queues[user.queue], partition.own_lane())?;
        Some(self.weighted(&limit, user))
    }

    /// The applications in a queue or beneath it.
    pub fn applications_in(&self, queue: &str) -> Vec<ApplicationId> {
        let queues = self.find_queue(queue).into_iter().flat_map(|top| self.queues.downward(top));
        let mut ids: Vec<_> = queues
            .flat_map(|leaf| self.applications_of(leaf))
            .map(|app| self.applications[app].id)
            .collect();
        ids.sort_unstable();
        ids
    }

    /// The cluster's labels by name, without the default partition.
    pub fn labels(&self) -> Vec<LabelReport> {
        let labelled =
            self.cluster.partitions.iter().filter(|(key, _)| *key != PartitionKey::DEFAULT);
        let report = |(_, partition): (_, &Partition)| LabelReport {
            name: partition.label.clone(),
            exclusive: !partition.is_shared,
            nodes: partition.node_count(),
            capacity: partition.capacity,
        };
        let mut labels: Vec<LabelReport> = labelled.map(report).collect();
        labels.sort_by(|a, b| a.name.cmp(&b.name));
        labels
    }

    pub fn queue_report(&self, name: &str, label: &str) -> Option<QueueReport> {
        Some(self.report_queue(self.find_queue(name).ok()?, self.cluster.partition(label)?))
    }

    /// Every queue, each before its children.
    pub fn queue_reports(&self, label: &str) -> Vec<QueueReport> {
        let Some(partition) = self.cluster.partition(label) else { return Vec::new() };
        self.queues.all().into_iter().map(|queue| self.report_queue(queue, partition)).collect()
    }

    fn report_queue(&self, key: QueueKey, partition: PartitionKey) -> QueueReport {
        let (queue, measure) = (&self.queues[key], self.cluster.measure(partition));
        let (limits, account) = (queue.limits.at(partition), queue.accounts.at(partition));
        let maximum = limits.maximum.each_min(measure.total);
        let above = queue.parent.map_or(limits, |parent| self.queues[parent].limits.at(partition));
        let part = |own: f32, whole: f32| if whole > 0.0 { own / whole } else { 0.0 };
        let (absolute, capacities) = if self.plan.kind == SchedulerKind::Fair {
            let memory = |amount: Resources| {
                part(amount.memory_mb() as f32, measure.total.memory_mb() as f32)
            };
            ([limits.guarantee, maximum].map(memory), [limits.guarantee, maximum].map(memory))
        } else {
            let (own, most) = (limits.guarantee_fraction, limits.maximum_fraction);
            ([own, most], [part(own, above.guarantee_fraction), part(most, above.maximum_fraction)])
        };
        let user = |user: &User| UserReport {
            name: user.name.clone(),
            weight: user.weight,
            used: user.accounts.at(partition).used,
            limit: self.limit_of(user, partition).map(|limit| measure.reported(limit)),
            masters: user.masters.at(partition),
            applications: user.applications.len(),
            active_applications: user.active,
        };
        let master_limit =
            self.master_limit(key, partition, Resources::ZERO).filter(|_| !queue.is_parent);
        QueueReport {
            path: queue.path.clone(),
            spec: (*queue.spec).clone(),
            children: queue.children.iter().map(|&child| self.queues[child].path.clone()).collect(),
            is_parent: queue.is_parent,
            is_automatic: queue.is_automatic,
            status: queue.status(),
            guarantee: limits.guarantee,
            maximum,
            minimum: limits.minimum,
            steady_share: limits.steady_share,
            capacity: capacities[0],
            maximum_capacity: capacities[1],
            current_capacity: measure.ratio(account.held(), limits.guarantee) as f32,
            absolute_capacity: absolute[0],
            absolute_maximum_capacity: absolute[1],
            used: account.used,
            reserved: account.reserved,
            pending: account.pending,
            containers: account.containers,
            applications: queue.applications,
            running_applications: queue.running,
            maximum_applications: self.maximum_applications(key).filter(|_| !queue.is_parent),
            maximum_allocation: self.maximum_allocation_in(key),
            masters: queue.leaf.masters.at(partition),
            master_limit: master_limit.map(|limit| measure.reported(limit)),
            users: queue.leaf.users.values().map(|&key| user(&self.users[key])).collect(),
        }
    }
}
