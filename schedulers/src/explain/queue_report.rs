//! Reports of a queue's effective limits, and of its use of them.

use std::sync::Arc;

use spinnery_conf::queues::{QueueSpec, SchedulerKind};
use spinnery_records::{Resources, Tier};

use super::LowerTierUsage;
use crate::limits;
use crate::state::{ContainerTier, PartitionKey, QueueCounts, QueueKey, QueueStatus, State, User};

/// A report of one queue's limits and usage in one partition. Apart from `lower_tier` and
/// `counts`, the figures are those of the guaranteed tier.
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
    pub tier: Tier,
    /// Capacity's effective capacity, or Fair's instantaneous share.
    pub guarantee: Resources,
    /// Its maximum, capped at the size of the partition.
    pub maximum: Resources,
    /// Its maximum without that cap.
    pub configured_maximum: Resources,
    /// Fair's `minResources`.
    pub minimum: Resources,
    /// Fair's share if every queue were busy.
    pub steady_share: Resources,
    /// `QueueInfo`'s capacity: a fraction of the parent under Capacity, of the cluster under Fair.
    pub capacity: f32,
    /// The maximum, as a fraction of the same kind as `capacity`.
    pub maximum_capacity: f32,
    /// What it holds, as a fraction of `guarantee`.
    pub current_capacity: f32,
    /// What it holds, as a fraction of the partition.
    pub absolute_used_capacity: f32,
    /// The guarantee as a fraction of the partition.
    pub absolute_capacity: f32,
    pub absolute_maximum_capacity: f32,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    /// Hadoop's `AvailableMB`: what is left of the guarantee.
    pub available: Resources,
    pub containers: usize,
    pub reserved_containers: usize,
    pub pending_containers: u64,
    pub lower_tier: LowerTierUsage,
    /// Its metrics, over all partitions.
    pub counts: QueueCounts,
    /// The applications in the queue or beneath it, over all partitions.
    pub applications: u32,

    /// A Capacity leaf's limits on applications: in all, and of one user.
    pub maximum_applications: Option<(u32, u32)>,
    pub maximum_allocation: Resources,
    /// What a leaf's ApplicationMasters (AMs) hold.
    pub ams: Resources,
    pub am_limit: Option<Resources>,
    pub users: Vec<UserReport>,
}

/// A report of one user's limits and usage within a leaf.
#[derive(Clone, Debug, PartialEq)]
pub struct UserReport {
    pub name: Arc<str>,
    pub weight: f32,
    /// What it holds in the guaranteed tier, to which `limit` applies.
    pub used: Resources,
    pub lower_tier_used: Resources,
    pub limit: Option<Resources>,
    pub ams: Resources,
    /// What its ApplicationMasters may hold, which is never more than the queue's may.
    pub am_limit: Option<Resources>,
    /// Whether one of its active applications waits for a container.
    pub is_asking: bool,
    pub applications: usize,
    /// The applications that no limit on applications or AMs holds back.
    pub active_applications: u32,
}

pub(crate) fn queue_report(state: &State, name: &str, label: &str) -> Option<QueueReport> {
    Some(report_queue(state, state.find_queue(name).ok()?, state.cluster.partition(label)?))
}

pub(crate) fn queue_reports(state: &State, label: &str) -> Vec<QueueReport> {
    let Some(partition) = state.cluster.partition(label) else { return Vec::new() };
    state.queues.all().into_iter().map(|queue| report_queue(state, queue, partition)).collect()
}

pub(crate) fn queue_paths(state: &State, name: &str) -> Vec<Arc<str>> {
    let queues = state.find_queue(name).into_iter().flat_map(|top| state.queues.downward(top));
    queues.map(|queue| state.queues[queue].path.clone()).collect()
}

pub(crate) fn queue_paths_after<'a>(
    state: &'a State,
    path: Option<&str>,
) -> impl Iterator<Item = &'a Arc<str>> {
    state.queues.paths_after(path)
}

fn report_queue(state: &State, key: QueueKey, partition: PartitionKey) -> QueueReport {
    let queue = &state.queues[key];
    let calculator = state.cluster.calculator(partition);
    let limits = queue.limits.at(partition);
    let account = queue.accounts.at(partition);
    let maximum = limits.maximum.each_min(calculator.total);
    let above = queue.parent.map_or(limits, |parent| state.queues[parent].limits.at(partition));
    let part = |own: f32, whole: f32| if whole > 0.0 { own / whole } else { 0.0 };
    let (absolute, capacities) = if state.plan.kind == SchedulerKind::Fair {
        let memory = |amount: Resources| {
            part(amount.memory_mb() as f32, calculator.total.memory_mb() as f32)
        };
        ([limits.guarantee, maximum].map(memory), [limits.guarantee, maximum].map(memory))
    } else {
        let own = limits.guarantee_fraction;
        let most = limits.maximum_fraction;
        ([own, most], [part(own, above.guarantee_fraction), part(most, above.maximum_fraction)])
    };
    let am_limit = if queue.is_parent {
        None
    } else {
        limits::am_limit(state, key, partition, Resources::ZERO)
    };
    let user = |user: &User| UserReport {
        name: user.name.clone(),
        weight: user.weight,
        used: user.accounts.at(partition).used,
        lower_tier_used: user.accounts.at(partition.in_tier(ContainerTier::Lower)).used,
        limit: limits::limit_of(state, user, partition).map(|limit| calculator.reported(limit)),
        ams: user.ams.at(partition),
        am_limit: limits::user_am_limit(state, user, partition)
            .map(|limit| calculator.reported(limit.each_min(am_limit.unwrap_or(limit)))),
        is_asking: user.asking.values().any(|&asking| asking > 0),
        applications: user.applications.len(),
        active_applications: user.active,
    };
    let maximum_applications =
        if queue.is_parent { None } else { limits::maximum_applications(state, key) };
    QueueReport {
        path: queue.path.clone(),
        spec: queue.spec.clone(),
        children: queue.children.iter().map(|&child| state.queues[child].path.clone()).collect(),
        is_parent: queue.is_parent,
        is_automatic: queue.is_automatic,
        status: queue.status(),
        tier: queue.tier,
        lower_tier: LowerTierUsage::of(&queue.accounts.at(partition.in_tier(ContainerTier::Lower))),
        guarantee: limits.guarantee,
        maximum,
        configured_maximum: limits.maximum,
        minimum: limits.minimum,
        steady_share: limits.steady_share,
        capacity: capacities[0],
        maximum_capacity: capacities[1],
        current_capacity: calculator.ratio(account.held(), limits.guarantee) as f32,
        absolute_used_capacity: calculator.share(account.held()) as f32,
        absolute_capacity: absolute[0],
        absolute_maximum_capacity: absolute[1],
        used: account.used,
        reserved: account.reserved,
        pending: account.pending,
        available: match (state.plan.kind, queue.parent) {
            (SchedulerKind::Capacity, _) => limits.guarantee - account.held(),
            (_, None) => calculator.total - account.used,
            (_, Some(_)) => limits.guarantee - account.used,
        },
        containers: account.containers,
        reserved_containers: account.reserved_containers,
        pending_containers: account.pending_containers,
        counts: queue.counts,
        applications: queue.applications,

        maximum_applications,
        maximum_allocation: state.maximum_allocation_in(key),
        ams: queue.leaf.ams.at(partition),
        am_limit: am_limit.map(|limit| calculator.reported(limit)),
        users: queue.leaf.users.values().map(|&key| user(&state.users[key])).collect(),
    }
}
