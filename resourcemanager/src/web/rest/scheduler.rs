//! `/scheduler`: the queue tree, in the shape of the scheduler that the site has chosen.

use std::sync::Arc;

use spinnery_conf::queues::{Ordering, Preemption, SchedulerKind};
use spinnery_records::{ResourceTypes, Resources};
use spinnery_schedulers::{ClusterUsage, QueueReport};
use spinnery_web::fields;
use spinnery_web::rest::{Document, RestError, RestResult, SUBCLASS, Value, text};

use super::{RestRequest, amounts, capacity, lower_tier};
use crate::core::{Core, Identity, QueueOverview};
use crate::lower_tier::LowerTierSummary;

/// What the description of each queue needs to know of the whole cluster.
pub struct ClusterOverview {
    pub types: ResourceTypes,
    pub preemption: Option<Preemption>,
    kind: SchedulerKind,
    usage: ClusterUsage,
    smallest: Resources,
}

pub async fn show(request: RestRequest) -> RestResult {
    let types = request.services.reports.resource_types().clone();
    let read = request.services.reports.read(|core| {
        let plan = core.scheduler().plan();
        let usage = core.scheduler().cluster_usage();
        let preemption = plan.preemption;
        let kind = plan.kind;
        let smallest = plan.allocation.minimum;
        Ok(ClusterOverview { types, preemption, kind, usage, smallest })
    });
    let cluster = read.await?;
    let root = tree(&request, &cluster, "root".into(), None).await?;
    let content = match cluster.kind {
        SchedulerKind::Fair => fields! { SUBCLASS: "fairScheduler", "rootQueue": root },
        SchedulerKind::Capacity | SchedulerKind::Fifo => root,
    };
    Ok(Document::named("scheduler", fields! { "schedulerInfo": content }))
}

/// A queue and those beneath it, each in a read of its own. One that has gone meanwhile is left
/// out.
async fn tree(
    request: &RestRequest,
    cluster: &ClusterOverview,
    path: Arc<str>,
    parent: Option<&QueueReport>,
) -> Result<Value, RestError> {
    let caller = request.caller.identity().clone();
    let found =
        request.services.reports.read(move |core| Ok(overview(core, &caller, &path))).await?;
    let Some(queue) = found else { return Ok(Value::Absent) };
    let mut children = Vec::new();
    for child in &queue.report.children {
        children
            .push(Box::pin(tree(request, cluster, Arc::clone(child), Some(&queue.report))).await?);
    }
    children.retain(|child| *child != Value::Absent);
    let children = fields! { "queue": Value::List(children) };
    let in_hadoops_shape = match cluster.kind {
        SchedulerKind::Capacity => capacity::describe(cluster, &queue, parent, children),
        SchedulerKind::Fair => fair(cluster, &queue.report, children),
        SchedulerKind::Fifo => fifo(cluster, &queue.report),
    };
    let lower_tier = LowerTierSummary::of_queue(&queue.report).map(lower_tier::describe);
    Ok(in_hadoops_shape.and(fields! { "lowerTier": lower_tier }))
}

fn overview(core: &Core, caller: &Identity, path: &str) -> Option<QueueOverview> {
    let mut queue = core.queue_overview(path)?;
    if !core.shows_users_of(path, caller) {
        queue.report.users.retain(|user| user.name == caller.user);
    }
    Some(queue)
}

fn fair(cluster: &ClusterOverview, queue: &QueueReport, children: Value) -> Value {
    let show = |resources| amounts(&cluster.types, resources);
    let spec = &queue.spec;
    let application_counts = queue.counts.applications;
    let is_leaf = !queue.is_parent;
    fields! {
        SUBCLASS: is_leaf.then_some("fairSchedulerLeafQueueInfo"),
        "maxApps": java_limit(spec.maximum_running),
        "minResources": show(queue.minimum),
        "maxResources": show(queue.maximum),
        "usedResources": show(queue.used),
        "amUsedResources": show(queue.ams),
        "amMaxResources": show(queue.am_limit.unwrap_or(Resources::ZERO)),
        "demandResources": show((queue.used + queue.pending).each_min(queue.configured_maximum)),
        "steadyFairResources": show(queue.steady_share),
        "fairResources": show(queue.guarantee),
        "clusterResources": show(cluster.usage.capacity),
        "reservedResources": show(queue.reserved),
        "maxContainerAllocation": show(queue.maximum_allocation),
        "pendingContainers": queue.pending_containers,
        "allocatedContainers": queue.containers,
        "reservedContainers": queue.reserved_containers,
        "queueName": &queue.path,
        "schedulingPolicy": match spec.ordering {
            Ordering::Fifo => "FIFO",
            Ordering::Drf { .. } => "DRF",
            other => other.name(),
        },
        "preemptable": spec.preemption.preemptable,
        "childQueues": (!queue.children.is_empty()).then_some(children),
        "numPendingApps": is_leaf.then_some(application_counts.pending),
        "numActiveApps": is_leaf.then_some(application_counts.running),
    }
}

fn fifo(cluster: &ClusterOverview, root: &QueueReport) -> Value {
    let used = cluster.usage.used.memory_mb();
    let all = cluster.usage.capacity.memory_mb();
    fields! {
        SUBCLASS: "fifoScheduler",
        "capacity": 1.0_f32,
        "usedCapacity": used as f32 / all as f32,
        "qstate": text(root.status),
        "minQueueMemoryCapacity": cluster.smallest.memory_mb(),
        "maxQueueMemoryCapacity": root.maximum_allocation.memory_mb(),
        "numNodes": cluster.usage.nodes,
        "usedNodeCapacity": used,
        "availNodeCapacity": all.saturating_sub(used),
        "totalNodeCapacity": all,
        "numContainers": cluster.usage.containers,
    }
}

/// A limit as Hadoop shows it, for which none is the largest `int`.
pub fn java_limit(limit: Option<u32>) -> i32 {
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(i32::MAX)
}
