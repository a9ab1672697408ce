//! The ResourceManager's JMX beans, with Hadoop's names.

use serde_json::json;
use spinnery_conf::queues::{Amount, DEFAULT_PARTITION, SchedulerKind};
use spinnery_records::{NodeState, Resources};
use spinnery_schedulers::{ApplicationCounts, QueueReport};
use spinnery_web::jmx::Bean;

use super::snapshot::{AGES, QueueActivity, Snapshot};
use crate::core::ClusterMetrics;
use crate::lower_tier::{LowerTierSummary, containers_entered};
use crate::service::ReportService;
use crate::service::ServiceError;

const SERVICE: &str = "ResourceManager";
pub const QUEUES: &str = "QueueMetrics";
pub const NODES: &str = "RMNMInfo";

/// All beans but the list of nodes.
pub fn of(snapshot: &Snapshot) -> Vec<Bean> {
    // The FIFO scheduler has one queue, and no root above it.
    let shown = snapshot
        .queues
        .iter()
        .filter(|(queue, _)| snapshot.kind != SchedulerKind::Fifo || !queue.report.is_parent);
    let queues =
        shown.map(|(queue, queue_activity)| of_queue(&queue.report, queue_activity, snapshot));
    queues.chain([of_cluster(&snapshot.cluster)]).chain(of_lower_tier(&snapshot.cluster)).collect()
}

/// Hadoop's bean for opportunistic containers, which here counts the whole lower tier. A promotion
/// counts as a release, and a demotion as an allocation.
fn of_lower_tier(metrics: &ClusterMetrics) -> Option<Bean> {
    const NAME: &str = "OpportunisticSchedulerMetrics";
    let running = LowerTierSummary::of_cluster(metrics)?.allocated.containers;
    let entered = containers_entered(&metrics.counts);
    let mut bean = Bean::of_metrics(SERVICE, NAME, &[]);
    bean.set(&format!("tag.{NAME}"), SERVICE)
        .set("AllocatedOContainers", running)
        .set("AggregateOContainersAllocated", entered)
        .set("AggregateOContainersReleased", entered.saturating_sub(running));
    Some(bean)
}

/// Adds our attributes for the lower tier, where there is anything to say of it.
fn set_lower_tier(bean: &mut Bean, summary: Option<LowerTierSummary>) {
    let Some(summary) = summary else { return };
    set_amounts(bean, "LowerTierAllocated", summary.allocated.resources);
    bean.set("LowerTierAllocatedContainers", summary.allocated.containers)
        .set("AggregateContainersEvicted", summary.evictions);
    if let Some(pending) = summary.pending {
        set_amounts(bean, "LowerTierPending", pending.resources);
        bean.set("LowerTierPendingContainers", pending.containers);
    }
    if let Some(reclamation) = summary.reclamation {
        set_amounts(bean, "Slack", reclamation.slack);
        set_amounts(bean, "Reclaimed", reclamation.reclaimed);
    }
    if let Some(seconds) = summary.evicted_seconds {
        bean.set("AggregateMemoryMBSecondsEvicted", seconds.memory_mb())
            .set("AggregateVcoreSecondsEvicted", seconds.vcores());
    }
}

fn of_cluster(metrics: &ClusterMetrics) -> Bean {
    let mut bean = Bean::of_metrics(SERVICE, "ClusterMetrics", &[]);
    for (name, state) in [
        ("Active", NodeState::Running),
        ("Decommissioning", NodeState::Decommissioning),
        ("Decommissioned", NodeState::Decommissioned),
        ("Lost", NodeState::Lost),
        ("Unhealthy", NodeState::Unhealthy),
        ("Rebooted", NodeState::Rebooted),
        ("Shutdown", NodeState::Shutdown),
    ] {
        bean.set(&format!("Num{name}NMs"), metrics.nodes_in(state));
    }
    let capacity = metrics.all_partitions.capacity;
    bean.set("tag.ClusterMetrics", SERVICE)
        .set_rate("AMContainerAllocationDelay", metrics.ams.allocation)
        .set_rate("AMLaunchDelay", metrics.ams.launch)
        .set_rate("AMRegisterDelay", metrics.ams.registration)
        .set("CapabilityMB", capacity.memory_mb())
        .set("CapabilityVirtualCores", capacity.vcores())
        .set("UtilizedMB", metrics.utilized_mb)
        .set("UtilizedVirtualCores", metrics.utilized_vcores.round() as u64)
        .set("ContainerAssignedPerSecond", metrics.granted_last_second);
    set_lower_tier(&mut bean, LowerTierSummary::of_cluster(metrics));
    bean
}

fn of_queue(report: &QueueReport, queue_activity: &QueueActivity, snapshot: &Snapshot) -> Bean {
    let path = if snapshot.kind == SchedulerKind::Fifo { &report.spec.name } else { &*report.path };
    let levels = path.split('.').enumerate().map(|(level, name)| (format!("q{level}"), name));
    let mut bean = Bean::of_metrics(SERVICE, QUEUES, &levels.collect::<Vec<_>>());
    bean.set("tag.Queue", path);
    for (age, count) in AGES.into_iter().zip(queue_activity.by_age) {
        bean.set(&format!("running_{age}"), count);
    }
    let counts = &report.counts;
    set_application_counts(&mut bean, "Apps", counts.applications);
    set_application_counts(&mut bean, "UnmanagedApps", counts.unmanaged);
    set_amounts(&mut bean, "Allocated", report.used);
    set_amounts(&mut bean, "Pending", report.pending);
    set_amounts(&mut bean, "Reserved", report.reserved);
    set_amounts(&mut bean, "Available", report.available);
    bean.set("AllocatedContainers", report.containers)
        .set("PendingContainers", report.pending_containers)
        .set("ReservedContainers", report.reserved_containers)
        .set("ActiveApplications", queue_activity.asking)
        .set("ActiveUsers", queue_activity.asking_users)
        .set("AggregateContainersAllocated", counts.allocated)
        .set("AggregateContainersReleased", counts.released)
        .set("AggregateNodeLocalContainersAllocated", counts.granted.host)
        .set("AggregateRackLocalContainersAllocated", counts.granted.rack)
        .set("AggregateOffSwitchContainersAllocated", counts.granted.anywhere)
        .set("AggregateContainersPreempted", counts.preempted)
        .set("AggregateMemoryMBPreempted", counts.preempted_resources.memory_mb())
        .set("AggregateVcoresPreempted", counts.preempted_resources.vcores())
        .set("AggregateMemoryMBSecondsPreempted", counts.preempted_millis.memory_mb() / 1000)
        .set("AggregateVcoreSecondsPreempted", counts.preempted_millis.vcores() / 1000)
        .set_rate("AppAttemptFirstContainerAllocationDelay", counts.first_waits);
    set_lower_tier(&mut bean, LowerTierSummary::of_queue(report));
    match snapshot.kind {
        SchedulerKind::Capacity => set_capacities(&mut bean, report),
        SchedulerKind::Fair => set_shares(&mut bean, report),
        SchedulerKind::Fifo => {}
    }
    bean
}

fn set_capacities(bean: &mut Bean, report: &QueueReport) {
    set_amounts(bean, "AMResourceLimit", report.am_limit.unwrap_or_default());
    set_amounts(bean, "UsedAMResource", report.ams);
    set_amounts(bean, "Guaranteed", report.guarantee);
    set_amounts(bean, "MaxCapacity", report.maximum);
    bean.set("UsedCapacity", report.current_capacity)
        .set("AbsoluteUsedCapacity", report.absolute_used_capacity)
        .set("GuaranteedCapacity", report.capacity)
        .set("GuaranteedAbsoluteCapacity", report.absolute_capacity)
        .set("MaxCapacity", report.maximum_capacity)
        .set("MaxAbsoluteCapacity", report.absolute_maximum_capacity);
}

fn set_shares(bean: &mut Bean, report: &QueueReport) {
    // Hadoop shows the limit as it is set, which may be none, and not the cluster's size.
    let mut maximum = report.maximum;
    for (index, limit) in report.spec.share(DEFAULT_PARTITION).maximum.0.into_iter().enumerate() {
        match limit {
            Amount::Absolute(amount) => maximum[index] = amount,
            Amount::Percent(100.0) => maximum[index] = u64::MAX,
            _ => {}
        }
    }
    set_amounts(bean, "FairShare", report.guarantee);
    set_amounts(bean, "SteadyFairShare", report.steady_share);
    set_amounts(bean, "MinShare", report.minimum);
    set_amounts(bean, "MaxShare", maximum);
    set_amounts(bean, "MaxAMShare", report.am_limit.unwrap_or_default());
    set_amounts(bean, "AmResourceUsage", report.ams);
    let most_running = report.spec.maximum_running.and_then(|limit| i32::try_from(limit).ok());
    let policy = report.spec.ordering.name();
    // Hadoop's own names for these two are in capitals.
    let policy =
        if matches!(policy, "drf" | "fifo") { policy.to_uppercase() } else { policy.into() };
    bean.set("MaxApps", most_running.unwrap_or(i32::MAX)).set("tag.SchedulingPolicy", policy);
}

fn set_application_counts(bean: &mut Bean, stem: &str, application_counts: ApplicationCounts) {
    for (state, count) in [
        ("Submitted", application_counts.submitted),
        ("Pending", application_counts.pending),
        ("Running", application_counts.running),
        ("Completed", application_counts.finished),
        ("Killed", application_counts.killed),
        ("Failed", application_counts.failed),
    ] {
        bean.set(&format!("{stem}{state}"), count);
    }
}

/// Sets memory and vcores, capped at the largest Java `long` and `int`.
fn set_amounts(bean: &mut Bean, stem: &str, amounts: Resources) {
    bean.set(&format!("{stem}MB"), i64::try_from(amounts.memory_mb()).unwrap_or(i64::MAX))
        .set(&format!("{stem}VCores"), i32::try_from(amounts.vcores()).unwrap_or(i32::MAX));
}

pub async fn of_nodes(reports: &ReportService) -> Result<Bean, ServiceError> {
    const LIVE: [NodeState; 3] =
        [NodeState::Running, NodeState::Unhealthy, NodeState::Decommissioning];
    let nodes = reports.nodes(LIVE.to_vec()).await?;
    let nodes = nodes.iter().map(|node| {
        let mut entry = json!({
            "HostName": &*node.id.host,
            "Rack": &*node.rack,
            "State": node.state.to_string(),
            "NodeId": node.id.to_string(),
            "NodeHTTPAddress": format!("{}:{}", node.id.host, node.web_port),
            "LastHealthUpdate": node.health.checked_at.0,
            "HealthReport": node.health.report,
            "NodeManagerVersion": &*node.version,
        });
        // An unhealthy node is not in the scheduler.
        if node.state != NodeState::Unhealthy {
            entry["NumContainers"] = node.containers.into();
            entry["UsedMemoryMB"] = node.used.memory_mb().into();
            entry["AvailableMemoryMB"] = (node.capacity - node.used).memory_mb().into();
        }
        entry
    });
    let mut bean =
        Bean::new(SERVICE, NODES, "org.apache.hadoop.yarn.server.resourcemanager.RMNMInfo");
    // A string that holds JSON, as in Hadoop.
    bean.set("LiveNodeManagers", serde_json::Value::from_iter(nodes).to_string());
    Ok(bean)
}
