//! Usage reports for the cluster, its nodes, its labels and its applications.

use std::ops::Bound;
use std::sync::Arc;

use spinnery_records::{
    ApplicationId, ContainerGrant, ContainerId, LowerTierSupport, NodeId, Priority, Resources,
    Tier, Timestamp,
};

use crate::calculator::ResourceCalculator;
use crate::state::{
    Account, ContainerTier, MetricsState, NodeLoad, Partition, PartitionKey, Request, State,
};
use crate::wait::WaitKind;

/// What is held and asked for in the lower tier. An overflow application's request is pending in
/// both tiers at once, so the two amounts must not be added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LowerTierUsage {
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub containers: usize,
    pub pending_containers: u64,
}

/// The capacity and usage of the whole cluster, or of one partition. Apart from the last four, the
/// figures are those of the guaranteed tier.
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
    pub lower_tier: LowerTierUsage,
    /// How much the nodes allow to be allocated beyond their capacity.
    pub slack: Resources,
    /// How much the lower tier holds beyond the nodes' capacity.
    pub reclaimed: Resources,
    /// How many containers the nodes of all partitions have evicted.
    pub evicted: u64,
}

impl LowerTierUsage {
    pub(super) fn of(account: &Account) -> Self {
        let Account { used, reserved, pending, containers, pending_containers, .. } = *account;
        LowerTierUsage { used, reserved, pending, containers, pending_containers }
    }
}

impl ClusterUsage {
    /// The sum over these partitions of the guaranteed tier, and over their twins.
    fn of(state: &State, partitions: impl Iterator<Item = PartitionKey>) -> Self {
        let root = &state.queues[state.queues.root];
        let mut guaranteed = Account::default();
        let mut lower = Account::default();
        let mut nodes = 0;
        let mut capacity = Resources::ZERO;
        let mut slack = Resources::ZERO;
        let mut reclaimed = Resources::ZERO;
        for key in partitions {
            let twin = key.in_tier(ContainerTier::Lower);
            guaranteed += &root.accounts.at(key);
            lower += &root.accounts.at(twin);
            nodes += state.cluster.partitions[key].node_count;
            capacity += state.cluster.partitions[key].capacity;
            slack += state.cluster.partitions[twin].slack;
            reclaimed += state.cluster.partitions[twin].lower_tier_room.reclaimed;
        }
        ClusterUsage {
            nodes,
            containers: guaranteed.containers,
            reserved_containers: guaranteed.reserved_containers,
            pending_containers: guaranteed.pending_containers,
            capacity,
            used: guaranteed.used,
            reserved: guaranteed.reserved,
            pending: guaranteed.pending,
            lower_tier: LowerTierUsage::of(&lower),
            slack,
            reclaimed,
            evicted: root.counts.evicted,
        }
    }
}

/// The state of an application in a queue, as far as the metrics count it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    pub user: Arc<str>,
    /// When its attempt got its first container.
    pub running_since: Option<Timestamp>,
    pub is_asking: bool,
    pub wait: Option<WaitKind>,
}

/// The capacity and usage of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeUsage {
    pub capacity: Resources,
    /// What its guaranteed containers hold.
    pub used: Resources,
    /// What is reserved on it in the guaranteed tier.
    pub reserved: Resources,
    /// Its containers of both tiers.
    pub containers: usize,
    pub lower_tier: LowerTierUsage,
    pub lower_tier_support: LowerTierSupport,
    /// How much it allows to be allocated beyond its capacity.
    pub slack: Resources,
    /// How much the lower tier holds beyond its capacity.
    pub reclaimed: Resources,
    /// How many containers it has evicted since it was added.
    pub evicted: u64,
}

/// The usage of one application, over all partitions and both tiers.
#[derive(Clone, Debug, PartialEq)]
pub struct ApplicationUsage {
    pub queue: Arc<str>,
    pub priority: Priority,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub containers: usize,
    pub reserved_containers: usize,
    /// What it uses in the guaranteed tier, as a fraction of its queue's guarantee or share.
    pub queue_fraction: f32,
    /// What it uses, as a fraction of all partitions together.
    pub cluster_fraction: f32,
    /// The lower of its queue's tier and its tag's.
    pub tier: Tier,
    /// The lower tier's part of the figures above.
    pub lower_tier: LowerTierUsage,
    /// How many of its containers their nodes have evicted.
    pub evicted: u64,
}

/// A node label, with the number and the total capacity of its nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelReport {
    pub name: Arc<str>,
    pub exclusive: bool,
    pub nodes: usize,
    pub capacity: Resources,
}

pub(crate) fn cluster_usage(state: &State) -> ClusterUsage {
    ClusterUsage::of(state, state.cluster.partitions.iter().map(|(key, _)| key))
}

fn whole_capacity(state: &State) -> Resources {
    state.cluster.partitions.iter().map(|(_, partition)| partition.capacity).sum()
}

pub(crate) fn default_partition_usage(state: &State) -> ClusterUsage {
    ClusterUsage::of(state, [PartitionKey::DEFAULT].into_iter())
}

pub(crate) fn activity(
    state: &State,
    id: ApplicationId,
    wait: Option<WaitKind>,
) -> Option<Activity> {
    let application = &state.applications[state.application(id)?];
    Some(Activity {
        user: state.users[application.user].name.clone(),
        running_since: match application.metrics_state {
            MetricsState::Running(since) => Some(since),
            MetricsState::Pending(_) | MetricsState::Uncounted => None,
        },
        is_asking: application.awaited_requests().next().is_some(),
        wait,
    })
}

pub(crate) fn node_usage(state: &State, id: &NodeId) -> Option<NodeUsage> {
    let node = &state.cluster.nodes[state.cluster.node(id)?];
    let reserved = |load: &NodeLoad| {
        let requests = load.reservations.iter().map(|&key| state.reservations[key].request);
        requests.map(|slot| state.requests[slot].size).sum()
    };
    Some(NodeUsage {
        capacity: node.guaranteed.capacity,
        used: node.guaranteed.used,
        reserved: reserved(&node.guaranteed),
        containers: node.containers.len(),
        lower_tier: LowerTierUsage {
            used: node.lower.used,
            reserved: reserved(&node.lower),
            containers: node.lower.containers as usize,
            ..LowerTierUsage::default()
        },
        lower_tier_support: node.lower_tier_support,
        slack: node.slack(),
        reclaimed: node.reclaimed(),
        evicted: node.evicted,
    })
}

pub(crate) fn containers_on(state: &State, id: &NodeId) -> Vec<ContainerGrant> {
    let keys = state
        .cluster
        .node(id)
        .into_iter()
        .flat_map(|node| state.cluster.nodes[node].container_keys());
    keys.map(|key| state.describe(key)).collect()
}

pub(crate) fn container(state: &State, id: ContainerId) -> Option<ContainerGrant> {
    state.container_key(id).map(|key| state.describe(key))
}

pub(crate) fn is_am(state: &State, id: ContainerId) -> Option<bool> {
    state.container_key(id).map(|key| state.containers[key].is_am)
}

pub(crate) fn containers(state: &State, id: ApplicationId) -> impl Iterator<Item = ContainerGrant> {
    containers_after(state, id, None)
}

pub(crate) fn containers_after(
    state: &State,
    id: ApplicationId,
    after: Option<ContainerId>,
) -> impl Iterator<Item = ContainerGrant> {
    // Only the attempt and container numbers of `after` count, whichever application it names.
    let after =
        after.map(|after| ContainerId { attempt: id.attempt(after.attempt.number), ..after });
    let later = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
    let of = move |app| state.applications[app].containers.range(later);
    state.application(id).into_iter().flat_map(of).map(|(_, &key)| state.describe(key))
}

pub(crate) fn application_usage(state: &State, id: ApplicationId) -> Option<ApplicationUsage> {
    let application = &state.applications[state.application(id)?];
    let lower = *application.total_in(ContainerTier::Lower);
    let Account { used, reserved, containers, reserved_containers, .. } =
        [application.total, lower].iter().sum();
    let pending = if application.has_used_lower_tier() {
        state.distinct_awaited_requests(application).map(Request::pending).sum()
    } else {
        application.total.pending
    };
    let queue = &state.queues[application.queue];
    let partition = application.am.partition;
    let calculator = state.cluster.calculator(partition);
    let total = whole_capacity(state);
    Some(ApplicationUsage {
        queue: queue.path.clone(),
        priority: application.priority,
        used,
        reserved,
        pending,
        containers,
        reserved_containers,
        queue_fraction: calculator
            .ratio(application.total.used, queue.limits.at(partition).guarantee)
            as f32,
        cluster_fraction: ResourceCalculator { total, ..calculator }.share(used) as f32,
        tier: application.tier,
        lower_tier: LowerTierUsage::of(&lower),
        evicted: application.evictions.as_ref().map_or(0, |evictions| evictions.total),
    })
}

pub(crate) fn labels(state: &State) -> Vec<LabelReport> {
    let labelled = state.cluster.partitions.iter().filter(|(key, _)| *key != PartitionKey::DEFAULT);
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
