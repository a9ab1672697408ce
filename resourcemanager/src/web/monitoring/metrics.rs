//! The cluster as Prometheus's metrics. No label names an application or a user, of which there is
//! no end.

use spinnery_conf::queues::DEFAULT_PARTITION;
use spinnery_records::{NodeState, ResourceTypes, Resources};
use spinnery_schedulers::WaitKind;
use spinnery_web::metrics::{Scrape, bytes};

use super::snapshot::{QueueActivity, Snapshot};
use crate::core::{ClusterMetrics, QueueOverview};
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
    scrape.histogram(
        "spinnery_scheduler_round_seconds",
        "How long the scheduling thread took over each batch of calls.",
        reports.round_latencies(),
    );
    for (queue, queue_activity) in &snapshot.queues {
        add_queue(scrape, queue, queue_activity, reports.resource_types());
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

fn add_queue(
    scrape: &mut Scrape,
    queue: &QueueOverview,
    queue_activity: &QueueActivity,
    types: &ResourceTypes,
) {
    let report = &queue.report;
    let counts = &queue.report.counts;
    let own =
        [("queue", &*report.path), ("kind", if report.is_parent { "parent" } else { "leaf" })];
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
        .counter("spinnery_queue_container_wait_seconds", "How long those grants took in all.")
        .with(&own, counts.waits.total.as_secs_f64());
    scrape
        .counter("spinnery_queue_containers_released", "Containers that have ended, in any way.")
        .with(&own, counts.released as f64);
    scrape
        .counter("spinnery_queue_containers_preempted", "Those of them that were preempted.")
        .with(&own, counts.preempted as f64);

    let labelled = queue.labelled.iter().map(|(label, report)| (label.as_str(), report));
    for (partition, report) in [(DEFAULT_PARTITION, report)].into_iter().chain(labelled) {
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
