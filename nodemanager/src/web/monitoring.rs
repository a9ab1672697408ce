//! The routes for monitoring systems: health, Prometheus's metrics, and Hadoop's JMX bean.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use spinnery_records::Resources;
use spinnery_web::authentication::WebCaller;
use spinnery_web::jmx::{self, Bean};
use spinnery_web::metrics::{Scrape, bytes};

use crate::disks::DiskStatistics;
use crate::localize::LocalizerCounters;
use crate::lower_tier::LowerTierReport;
use crate::state::{Container, Counters, Measurement, Phase};
use crate::web::NodeView;

pub fn routes() -> Router<Arc<NodeView>> {
    Router::new()
        .route("/health", get(health))
        .route("/ready", get(ready))
        .route("/prom", get(scrape))
        .route("/metrics", get(scrape))
        .route("/jmx", get(jmx))
}

/// Reports the node's own health alone, since restarting it would not bring the ResourceManager
/// back.
async fn health(State(node): State<Arc<NodeView>>) -> (StatusCode, String) {
    match node.health.status() {
        health if health.is_healthy => (StatusCode::OK, "healthy\n".into()),
        health => (StatusCode::SERVICE_UNAVAILABLE, health.report + "\n"),
    }
}

/// Reports whether the node is healthy and the ResourceManager answers.
async fn ready(State(node): State<Arc<NodeView>>) -> (StatusCode, String) {
    if !node.state.lock().counters().is_connected {
        return (StatusCode::SERVICE_UNAVAILABLE, "waiting for the ResourceManager\n".into());
    }
    health(State(node)).await
}

async fn scrape(State(node): State<Arc<NodeView>>, uri: Uri, caller: WebCaller) -> Scrape {
    let metrics = NodeMetrics::of(&node);
    let mut scrape = Scrape::of_daemon(metrics.counters.since);
    scrape
        .gauge("spinnery_nodemanager_healthy", "Whether its disks, store and health scripts pass.")
        .set(node.health.status().is_healthy.into());
    scrape
        .gauge("spinnery_nodemanager_connected", "Whether the ResourceManager answers.")
        .set(metrics.counters.is_connected.into());
    // Anyone may see the daemon's health, but only a user may see what the node runs.
    if caller.user().is_err() {
        return scrape;
    }
    metrics.add_to(&mut scrape);
    if node.settings.exports_hadoop_metrics && uri.path() == "/prom" {
        metrics.bean().add_to(&mut scrape);
    }
    scrape
}

async fn jmx(
    State(node): State<Arc<NodeView>>,
    caller: WebCaller,
    Query(request): Query<jmx::Request>,
) -> Response {
    if let Err(refusal) = caller.user() {
        return refusal.into_response();
    }
    match request.selection() {
        Ok(selection) => selection.answer(vec![NodeMetrics::of(&node).bean()]),
        Err(malformed) => malformed.answer(),
    }
}

/// A snapshot of every number that the metrics show.
struct NodeMetrics {
    counters: Counters,
    localizer: LocalizerCounters,
    /// The guaranteed containers that wait in the admission queue.
    queued: usize,
    applications: usize,
    starting: usize,
    running: usize,
    capacity: Resources,
    allocated: Resources,
    /// The use of all containers together.
    used: Measurement,
    used_by_lower_tier: Measurement,
    lower_tier: LowerTierReport,
    machine: Measurement,
    logical_processors: u32,
    directories: DiskStatistics,
}

impl NodeMetrics {
    fn of(node: &NodeView) -> Self {
        let directories = node.disks.statistics();
        let state = node.state.lock();
        let live = state.containers().filter(|container| !container.has_ended());
        let running = live.clone().filter(|container| container.processes().is_some()).count();
        let is_guaranteed = |container: &&Container| container.grant().class.is_guaranteed();
        let guaranteed = live.clone().filter(is_guaranteed);
        let lower_tier = live.clone().filter(|container| !is_guaranteed(container));
        NodeMetrics {
            counters: state.counters().clone(),
            used: total_use(live.clone()),
            used_by_lower_tier: total_use(lower_tier),
            lower_tier: state.lower_tier().report(),
            localizer: node.localizer.counters(),
            queued: guaranteed.filter(|container| container.phase() == Phase::Scheduled).count(),
            applications: state
                .applications()
                .filter(|application| !application.tasks().is_ending())
                .count(),
            starting: live.clone().count() - running,
            running,
            capacity: state.capacity(),
            allocated: live.map(|container| container.grant().resources).sum(),
            machine: state.machine_usage(),
            logical_processors: node.settings.hardware.logical_processors,
            directories,
        }
    }

    fn add_to(&self, scrape: &mut Scrape) {
        let counters = &self.counters;
        scrape
            .gauge("spinnery_node_applications", "Unended applications that have been here.")
            .set(self.applications as f64);
        scrape
            .gauge("spinnery_node_containers", "Containers, by state.")
            .with(&[("state", "starting")], self.starting as f64)
            .with(&[("state", "running")], self.running as f64);
        scrape
            .counter("spinnery_node_containers_started", "Containers that the node has taken.")
            .set(counters.started as f64);
        scrape
            .counter("spinnery_node_containers_ended", "Containers, by how they ended.")
            .with(&[("state", "completed")], counters.completed as f64)
            .with(&[("state", "failed")], counters.failed as f64)
            .with(&[("state", "killed")], counters.killed as f64);
        scrape
            .counter("spinnery_node_containers_over_memory", "Those killed for their memory.")
            .set(counters.over_memory as f64);
        scrape.histogram(
            "spinnery_node_container_launch_seconds",
            "From the request to start a container until its command runs.",
            counters.launches,
        );
        self.add_lower_tier_to(scrape);
        for (measure, amounts) in [
            ("capacity", self.capacity),
            ("allocated", self.allocated),
            ("lower_tier", self.lower_tier.allocated),
            ("slack", self.lower_tier.slack.unwrap_or_default()),
            ("potential_slack", self.lower_tier.potential_slack),
        ] {
            scrape
                .gauge("spinnery_node_memory_bytes", "Memory, as the scheduler counts it.")
                .with(&[("measure", measure)], bytes(amounts.memory_mb()));
            scrape
                .gauge("spinnery_node_vcores", "Vcores, as the scheduler counts them.")
                .with(&[("measure", measure)], amounts.vcores() as f64);
        }
        for (by, measurement) in [
            ("containers", self.used),
            ("lower_tier", self.used_by_lower_tier),
            ("machine", self.machine),
        ] {
            scrape
                .gauge("spinnery_node_used_memory_bytes", "The physical memory in use.")
                .with(&[("scope", by)], measurement.physical_bytes as f64);
            scrape
                .gauge("spinnery_node_used_cores", "The logical processors kept busy.")
                .with(&[("scope", by)], measurement.cores.into());
        }
        for (kind, directories) in
            [("local", self.directories.local), ("logs", self.directories.logs)]
        {
            scrape
                .gauge("spinnery_node_folders", "Local and log directories, by their last check.")
                .with(&[("kind", kind), ("state", "good")], directories.good as f64)
                .with(&[("kind", kind), ("state", "bad")], directories.bad as f64);
            scrape
                .gauge(
                    "spinnery_node_folders_used_ratio",
                    "How full the good ones are, on average.",
                )
                .with(&[("kind", kind)], f64::from(directories.used_percentage) / 100.0);
        }
        for (cache, files) in
            [("hit", self.localizer.cache_hits), ("miss", self.localizer.cache_misses)]
        {
            scrape
                .counter("spinnery_node_localized_files", "Resources that containers have needed.")
                .with(&[("cache", cache)], files.count as f64);
            scrape
                .counter("spinnery_node_localized_bytes", "Their size.")
                .with(&[("cache", cache)], files.bytes as f64);
        }
    }

    fn add_lower_tier_to(&self, scrape: &mut Scrape) {
        let LowerTierReport { running, queued, estimated, .. } = self.lower_tier;
        scrape
            .gauge("spinnery_node_lower_tier_containers", "Best-effort and opportunistic ones.")
            .with(&[("state", "queued")], queued as f64)
            .with(&[("state", "running")], running as f64);
        for (reason, &count) in &self.counters.evicted {
            scrape
                .counter("spinnery_node_containers_evicted", "Those evicted or refused, by reason.")
                .with(&[("reason", reason)], count as f64);
        }
        scrape
            .gauge("spinnery_node_estimated_memory_bytes", "What containers are expected to use.")
            .set(bytes(estimated.memory_mb));
        scrape
            .gauge("spinnery_node_estimated_vcores", "What containers are expected to use.")
            .set(estimated.millivcores as f64 / 1000.0);
    }

    fn bean(&self) -> Bean {
        let NodeMetrics { ref counters, capacity, allocated, used, machine, lower_tier, .. } =
            *self;
        let LocalizerCounters { localizations, cache_hits: hits, cache_misses: misses } =
            self.localizer;
        let DiskStatistics { local, logs } = self.directories;
        let percent =
            |hit: u64, miss: u64| (hit as f64 * 100.0 / (hit as f64 + miss as f64)) as u64;
        let mut bean = Bean::of_metrics("NodeManager", "NodeManagerMetrics", &[]);
        bean.set("ContainersLaunched", counters.started)
            .set("ContainersCompleted", counters.completed)
            .set("ContainersFailed", counters.failed)
            .set("ContainersKilled", counters.killed)
            .set("ContainersIniting", self.starting)
            .set("ContainersGuaranteedQueued", self.queued)
            .set("ContainersOpportunisticQueued", lower_tier.queued)
            .set("RunningOpportunisticContainers", lower_tier.running)
            .set("AllocatedOpportunisticGB", lower_tier.allocated.memory_mb().div_ceil(1024))
            .set("AllocatedOpportunisticVCores", lower_tier.allocated.vcores())
            .set("ContainersRunning", self.running)
            .set("ApplicationsRunning", self.applications)
            .set("AllocatedContainers", self.starting + self.running)
            .set("AllocatedGB", allocated.memory_mb().div_ceil(1024))
            .set("AvailableGB", (capacity - allocated).memory_mb() / 1024)
            .set("AllocatedVCores", allocated.vcores())
            // The default calculator grants more vcores than a node has.
            .set(
                "AvailableVCores",
                capacity.vcores().cast_signed().wrapping_sub_unsigned(allocated.vcores()),
            )
            .set_rate("ContainerLaunchDuration", counters.launches.timing)
            .set_rate("LocalizationDurationMillis", localizations)
            .set("LocalizedCacheHitFiles", hits.count)
            .set("LocalizedCacheMissFiles", misses.count)
            .set("LocalizedCacheHitFilesRatio", percent(hits.count, misses.count))
            .set("LocalizedCacheHitBytes", hits.bytes)
            .set("LocalizedCacheMissBytes", misses.bytes)
            .set("LocalizedCacheHitBytesRatio", percent(hits.bytes, misses.bytes))
            .set("BadLocalDirs", local.bad)
            .set("BadLogDirs", logs.bad)
            .set("GoodLocalDirsDiskUtilizationPerc", local.used_percentage as u64)
            .set("GoodLogDirsDiskUtilizationPerc", logs.used_percentage as u64)
            .set("ContainerUsedMemGB", used.physical_bytes >> 30)
            .set("ContainerUsedVMemGB", used.virtual_bytes >> 30)
            .set("ContainerCpuUtilization", used.cores / self.logical_processors.max(1) as f32)
            .set("NodeUsedMemGB", machine.physical_bytes >> 30)
            .set("NodeUsedVMemGB", machine.virtual_bytes >> 30)
            .set("NodeCpuUtilization", machine.cores);
        // No container here is ever paused or upgraded.
        for never in ["ContainersPaused", "ContainersReIniting", "ContainersRolledBackOnFailure"] {
            bean.set(never, 0);
        }
        bean
    }
}

fn total_use<'a>(containers: impl Iterator<Item = &'a Container>) -> Measurement {
    let mut used = Measurement::default();
    for measurement in containers.filter_map(Container::usage) {
        used.physical_bytes += measurement.physical_bytes;
        used.virtual_bytes = used.virtual_bytes.saturating_add(measurement.virtual_bytes);
        used.cores += measurement.cores;
    }
    used
}
