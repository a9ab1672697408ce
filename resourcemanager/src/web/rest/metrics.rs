//! `/metrics`. As in Hadoop, the plain figures are those of the guaranteed tier, on the nodes
//! without a label.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::NodeState;
use spinnery_web::fields;
use spinnery_web::rest::{Document, RestResult};

use super::{RestRequest, amounts, lower_tier};
use crate::lower_tier::LowerTierSummary;

pub async fn show(RestRequest { services, .. }: RestRequest) -> RestResult {
    let read =
        services.reports.read(|core| Ok((core.cluster_metrics(), core.scheduler().plan().kind)));
    let (figures, kind) = read.await?;
    let application_counts = figures.counts.applications;
    let usage = figures.default_partition;
    let all = figures.all_partitions;
    let total = usage.capacity;
    let available = figures.available;
    let percent =
        |used: f64, all: u64| if all > 0 { (used * 100.0 / all as f64) as i32 } else { 0 };
    let has_partitions = kind == SchedulerKind::Capacity;
    let across =
        |resources| has_partitions.then(|| amounts(services.reports.resource_types(), resources));
    let lower_tier = LowerTierSummary::of_cluster(&figures).map(|summary| {
        lower_tier::describe_measured(summary, services.reports.cluster_reclamation())
    });
    let content = fields! {
        "appsSubmitted": application_counts.submitted,
        "appsCompleted": application_counts.finished,
        "appsPending": application_counts.pending,
        "appsRunning": application_counts.running,
        "appsFailed": application_counts.failed,
        "appsKilled": application_counts.killed,
        "reservedMB": usage.reserved.memory_mb(),
        "availableMB": available.memory_mb(),
        "allocatedMB": usage.used.memory_mb(),
        "pendingMB": usage.pending.memory_mb(),
        "reservedVirtualCores": usage.reserved.vcores(),
        "availableVirtualCores": available.vcores(),
        "allocatedVirtualCores": usage.used.vcores(),
        "pendingVirtualCores": usage.pending.vcores(),
        "containersAllocated": usage.containers,
        "containersReserved": usage.reserved_containers,
        "containersPending": usage.pending_containers,
        "totalMB": total.memory_mb(),
        "utilizedMB": figures.utilized_mb,
        "totalVirtualCores": total.vcores(),
        "utilizedVirtualCores": figures.utilized_vcores as u64,
        "utilizedMBPercent": percent(figures.utilized_mb as f64, total.memory_mb()),
        "utilizedVirtualCoresPercent": percent(figures.utilized_vcores, total.vcores()),
        // What Hadoop has where it does not measure this.
        "rmSchedulerBusyPercent": -1,
        "totalNodes": figures.nodes.values().sum::<usize>(),
        "lostNodes": figures.nodes_in(NodeState::Lost),
        "unhealthyNodes": figures.nodes_in(NodeState::Unhealthy),
        "decommissioningNodes": figures.nodes_in(NodeState::Decommissioning),
        "decommissionedNodes": figures.nodes_in(NodeState::Decommissioned),
        "rebootedNodes": figures.nodes_in(NodeState::Rebooted),
        "activeNodes": figures.nodes_in(NodeState::Running),
        "shutdownNodes": figures.nodes_in(NodeState::Shutdown),
        "containerAssignedPerSecond": figures.granted_last_second,
        "totalUsedResourcesAcrossPartition": across(all.used),
        "totalClusterResourcesAcrossPartition": across(all.capacity),
        "totalReservedResourcesAcrossPartition": across(all.reserved),
        "totalAllocatedContainersAcrossPartition": if has_partitions { all.containers } else { 0 },
        "crossPartitionMetricsAvailable": has_partitions,
        // There are no such queues.
        "rmEventQueueSize": 0,
        "schedulerEventQueueSize": 0,
        "lowerTier": lower_tier,
    };
    Ok(Document::named("clusterMetrics", content))
}
