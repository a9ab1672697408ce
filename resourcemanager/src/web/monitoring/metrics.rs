//! The cluster as Prometheus's metrics. No label names an application or a user, of which there is
//! no end.

use spinnery_conf::queues::DEFAULT_PARTITION;
use spinnery_records::{NodeState, ResourceTypes, Resources};
use spinnery_schedulers::{QueueReport, WaitKind};
use spinnery_web::metrics::{Scrape, bytes};

use super::snapshot::{QueueActivity, Snapshot};
use crate::core::{ClusterMetrics, QueueOverview};
use crate::lower_tier::LowerTierSummary;
use crate::service::ReportService;

const NODE_STATES: [NodeState; 7] = [
    NodeState::Running,
    NodeState::Unhealthy,
    NodeState::Decommissioning,
    NodeState::Decommissioned,
    NodeState::Lost,
    NodeState::Rebooted,
    NodeState::Shutdown,
];

type Labels<'a> = [(&'a str, &'a str)];

pub fn add(scrape: &mut Scrape, snapshot: &Snapshot, reports: &ReportService) {
    add_cluster(scrape, &snapshot.cluster, reports.resource_types());
    add_cluster_lower_tier(scrape, &snapshot.cluster, reports);
    scrape.histogram(
        "spinnery_scheduler_round_seconds",
        "How long the scheduling thread took over each batch of calls.",
        reports.round_latencies(),
    );
    for (queue, queue_activity) in &snapshot.queues {
        add_queue(scrape, queue, queue_activity, reports.resource_types());
        // The root always has these metrics, so that a rate sees the first eviction.
        if &*queue.report.path == "root" || uses_lower_tier(queue) {
            add_queue_lower_tier(scrape, queue, reports.resource_types());
        }
    }
    let root = snapshot.queues.iter().find(|(queue, _)| &*queue.report.path == "root");
    for kind in WaitKind::ALL {
        let count = root
            .and_then(|(_, queue_activity)| queue_activity.waiting.get(&kind))
            .copied()
            .unwrap_or(0);
        scrape
            .gauge("spinnery_waiting_applications", "Applications, by what they wait for first.")
            .with(&[("reason", kind.name())], count as f64);
    }
}

fn add_cluster(scrape: &mut Scrape, metrics: &ClusterMetrics, types: &ResourceTypes) {
    for state in NODE_STATES {
        scrape
            .gauge("spinnery_nodes", "Nodes, by state.")
            .with(&[("state", &state.to_string().to_lowercase())], metrics.nodes_in(state) as f64);
    }
    let usage = metrics.all_partitions;
    for (measure, amounts) in [
        ("capacity", usage.capacity),
        ("allocated", usage.used),
        ("reserved", usage.reserved),
        ("pending", usage.pending),
    ] {
        add_amounts(scrape, "cluster", &[("measure", measure)], amounts, types);
    }
    scrape
        .gauge("spinnery_cluster_used_memory_bytes", "The memory that containers really use.")
        .set(bytes(metrics.utilized_mb));
    scrape
        .gauge("spinnery_cluster_used_vcores", "The CPU that containers really use.")
        .set(metrics.utilized_vcores);
    scrape
        .counter(
            "spinnery_applications_rejected",
            "Submissions that failed before any queue had them.",
        )
        .set(metrics.rejected as f64);
    scrape.histogram(
        "spinnery_container_wait_seconds",
        "How long each container took from its ask to its grant.",
        metrics.grant_waits,
    );
}

fn add_cluster_lower_tier(scrape: &mut Scrape, metrics: &ClusterMetrics, reports: &ReportService) {
    let usage = metrics.all_partitions;
    let measured = reports.cluster_reclamation();
    for (measure, amounts) in [
        ("allocated", usage.lower_tier.used),
        ("reserved", usage.lower_tier.reserved),
        ("pending", usage.lower_tier.pending),
        ("slack", usage.slack),
        ("reclaimed", usage.reclaimed),
        ("potential_slack", measured.potential_slack),
    ] {
        let labels = [("measure", measure)];
        add_amounts(scrape, "cluster_lower_tier", &labels, amounts, reports.resource_types());
    }
    scrape
        .gauge("spinnery_cluster_lower_tier_used_memory_bytes", "The lower tier's real use.")
        .set(bytes(measured.lower_tier_used_mb));
    scrape
        .gauge("spinnery_cluster_lower_tier_used_vcores", "The lower tier's real use.")
        .set(measured.lower_tier_used_vcores);
}

/// The labels that all of a queue's metrics have.
fn queue_labels(report: &QueueReport) -> [(&str, &str); 2] {
    [("queue", &*report.path), ("kind", if report.is_parent { "parent" } else { "leaf" })]
}

/// A queue's report in each partition, with that partition's label.
fn partitions(queue: &QueueOverview) -> impl Iterator<Item = (&str, &QueueReport)> {
    let labelled = queue.labelled.iter().map(|(label, report)| (label.as_str(), report));
    [(DEFAULT_PARTITION, &queue.report)].into_iter().chain(labelled)
}

fn add_queue(
    scrape: &mut Scrape,
    queue: &QueueOverview,
    queue_activity: &QueueActivity,
    types: &ResourceTypes,
) {
    let report = &queue.report;
    let counts = &queue.report.counts;
    let own = queue_labels(report);
    let and = |name, value| [own[0], own[1], (name, value)];
    let applications = counts.applications;
    let granted = counts.granted;

    scrape
        .gauge("spinnery_queue_applications", "One is pending until it has a container.")
        .with(&and("state", "pending"), applications.pending as f64)
        .with(&and("state", "running"), applications.running as f64);
    scrape
        .counter("spinnery_queue_applications_submitted", "Applications that the queue has taken.")
        .with(&own, applications.submitted as f64);
    scrape
        .counter("spinnery_queue_applications_ended", "Applications, by how they ended.")
        .with(&and("state", "finished"), applications.finished as f64)
        .with(&and("state", "failed"), applications.failed as f64)
        .with(&and("state", "killed"), applications.killed as f64);
    let waiting = scrape
        .gauge("spinnery_queue_waiting_applications", "By what they wait for first; no zeros.");
    for (kind, &count) in &queue_activity.waiting {
        waiting.with(&and("reason", kind.name()), count as f64);
    }
    scrape
        .counter("spinnery_queue_containers_granted", "Grants, by the closest place asked for.")
        .with(&and("locality", "host"), granted.host as f64)
        .with(&and("locality", "rack"), granted.rack as f64)
        .with(&and("locality", "anywhere"), granted.anywhere as f64);
    scrape
        .counter("spinnery_queue_container_wait_seconds", "How long guaranteed grants took.")
        .with(&own, counts.waits.total.as_secs_f64());
    scrape
        .counter("spinnery_queue_container_waits", "The number of those grants.")
        .with(&own, counts.waits.count as f64);
    scrape
        .counter("spinnery_queue_containers_released", "Containers that have ended, in any way.")
        .with(&own, counts.released as f64);
    scrape
        .counter("spinnery_queue_containers_preempted", "Those of them that were preempted.")
        .with(&own, counts.preempted as f64);
    scrape
        .gauge("spinnery_queue_used_memory_bytes", "The memory that its containers really use.")
        .with(&own, bytes(queue_activity.used.memory_mb));
    scrape
        .gauge("spinnery_queue_used_cores", "The CPU that its containers really use.")
        .with(&own, queue_activity.used.cores);

    for (partition, report) in partitions(queue) {
        let and = |name, value| [own[0], own[1], ("partition", partition), (name, value)];
        scrape
            .gauge("spinnery_queue_containers", "Containers, by state.")
            .with(&and("state", "allocated"), report.containers as f64)
            .with(&and("state", "reserved"), report.reserved_containers as f64)
            .with(&and("state", "pending"), report.pending_containers as f64);
        for (measure, amounts) in [
            ("guarantee", report.guarantee),
            ("maximum", report.maximum),
            ("allocated", report.used),
            ("reserved", report.reserved),
            ("pending", report.pending),
        ] {
            add_amounts(scrape, "queue", &and("measure", measure), amounts, types);
        }
    }
}

fn uses_lower_tier(queue: &QueueOverview) -> bool {
    partitions(queue).any(|(_, report)| LowerTierSummary::of_queue(report).is_some())
}

fn add_queue_lower_tier(scrape: &mut Scrape, queue: &QueueOverview, types: &ResourceTypes) {
    let own = queue_labels(&queue.report);
    let counts = &queue.report.counts;
    scrape
        .gauge("spinnery_queue_tier_info", "The queue's tier.")
        .with(&[own[0], own[1], ("tier", queue.report.tier.name())], 1.0);
    scrape
        .counter("spinnery_queue_containers_evicted", "Those that their nodes have evicted.")
        .with(&own, counts.evicted as f64);
    scrape
        .counter("spinnery_queue_evicted_memory_byte_seconds", "What evicted containers had held.")
        .with(&own, bytes(counts.evicted_millis.memory_mb()) / 1000.0);
    scrape
        .counter("spinnery_queue_evicted_vcore_seconds", "What evicted containers had held.")
        .with(&own, counts.evicted_millis.vcores() as f64 / 1000.0);
    scrape
        .counter("spinnery_queue_containers_promoted", "Moves out of the lower tier.")
        .with(&own, counts.promoted as f64);
    scrape
        .counter("spinnery_queue_containers_demoted", "Moves into the lower tier.")
        .with(&own, counts.demoted as f64);
    for (partition, report) in partitions(queue) {
        let and = |name, value| [own[0], own[1], ("partition", partition), (name, value)];
        let usage = report.lower_tier;
        scrape
            .gauge("spinnery_queue_lower_tier_containers", "Lower-tier containers, by state.")
            .with(&and("state", "allocated"), usage.containers as f64)
            .with(&and("state", "pending"), usage.pending_containers as f64);
        for (measure, amounts) in
            [("allocated", usage.used), ("reserved", usage.reserved), ("pending", usage.pending)]
        {
            add_amounts(scrape, "queue_lower_tier", &and("measure", measure), amounts, types);
        }
    }
}

fn add_amounts(
    scrape: &mut Scrape,
    of: &str,
    labels: &Labels,
    amounts: Resources,
    types: &ResourceTypes,
) {
    scrape
        .gauge(&format!("spinnery_{of}_memory_bytes"), "Memory, as the scheduler counts it.")
        .with(labels, bytes(amounts.memory_mb()));
    scrape
        .gauge(&format!("spinnery_{of}_vcores"), "Vcores, as the scheduler counts them.")
        .with(labels, amounts.vcores() as f64);
    for (index, (name, _)) in types.iter().enumerate().skip(Resources::VCORES + 1) {
        scrape
            .gauge(&format!("spinnery_{of}_resources"), "Other resources, each in its own unit.")
            .with(&[labels, &[("resource", name)]].concat(), amounts[index] as f64);
    }
}
