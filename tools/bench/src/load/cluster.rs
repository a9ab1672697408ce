//! A ResourceManager under the scheduling load.
//!
//! Nodes and ApplicationMasters (AMs) are tasks that call the daemon on their own. A measurement
//! controls only how fast containers exit, since each exit leads to a heartbeat, a request and an
//! allocation.

use std::cell::{Cell, Ref, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::applications::{CALL_INTERVAL, RequestMode, RunningApplication};
use super::model::{ClusterModel, Counts};
use super::nodes::NodeManager;
use super::statuses::StatusFormat;
use super::tiers;
use super::workload::{ClusterShape, Population};
use crate::daemons::{Daemon, Setup, Site};
use crate::usage::{CpuSeconds, Pid};

/// The rate at which containers exit as fast as others replace them.
pub const UNLIMITED_RATE: f64 = f64::MAX;
/// The fraction of the cluster that the applications' initial tasks fill.
const NEARLY_FULL: f64 = 0.85;
/// Containers exit only while those that run hold this fraction of the cluster. The rest is for
/// reservations, and for allocations that their AMs have yet to collect. With less, the rate would
/// be set by how often AMs call, and not by the daemon.
const MIN_UTILIZATION: f64 = 0.7;
const TICK: Duration = Duration::from_millis(1);
/// After this long without an allocation, containers exit regardless, since reservations can hold
/// all the free resources until one does.
const STALL: Duration = Duration::from_secs(2);
/// The fraction of the running containers that then exits at once.
const EXITS_AFTER_STALL: f64 = 0.01;
const FILL_TIMEOUT: Duration = Duration::from_mins(4);

/// A real ResourceManager with simulated nodes and AMs. Dropping it stops the daemon.
pub struct Cluster {
    peers: JoinSet<Result<Infallible>>,
    model: Rc<RefCell<ClusterModel>>,
    request_mode: Rc<Cell<RequestMode>>,
    doubles_heartbeats: Rc<Cell<bool>>,
    /// How full the cluster must be for a container to exit.
    min_utilization: f64,
    /// How long all the nodes took to connect and register.
    pub nodes_registered_in: Duration,
    pub shape: ClusterShape,
    pub daemon: Daemon,
    pub site: Rc<Site>,
}

/// The measurements of one interval. CPU use is in cores.
pub struct Window {
    /// The lesser of the rates of allocations and of completions that were reported to AMs.
    pub containers_per_second: f64,
    /// The greater of the two rates, so that a daemon is not charged for allocations that only fill
    /// the cluster.
    pub grants_or_completions_per_second: f64,
    pub heartbeats_per_second: f64,
    pub longest_heartbeat: Duration,
    pub daemon_cpu: f64,
    /// The part of `daemon_cpu` that was spent in the kernel.
    pub daemon_cpu_in_kernel: f64,
    pub generator_cpu: f64,
}

struct Counters {
    counts: Counts,
    daemon: CpuSeconds,
    generator: CpuSeconds,
    at: Instant,
}

impl Cluster {
    /// A nearly full cluster, whose ApplicationMasters want more.
    pub async fn busy(setup: &Setup, shape: ClusterShape) -> Result<Self> {
        let counts = shape.fair_counts(Population::Utilization(NEARLY_FULL));
        let mut cluster = Cluster::start(setup, shape, &counts).await?;
        cluster.request_mode.set(RequestMode::Backlog);
        // Such a scheduler would spend most of the filling waiting for heartbeats. Twice as many
        // are still fewer than it gets while it is measured.
        cluster.doubles_heartbeats.set(setup.grants_one_per_heartbeat());
        // The first completion shows that the cluster is nearly full.
        cluster.run_until(UNLIMITED_RATE, |model| model.counts().completed > 0).await?;
        cluster.doubles_heartbeats.set(false);
        Ok(cluster)
    }

    /// A cluster with about so many containers, whose ApplicationMasters want no more.
    pub async fn steady(setup: &Setup, shape: ClusterShape, containers: usize) -> Result<Self> {
        let counts = shape.fair_counts(Population::Containers(containers));
        let mut cluster = Cluster::start(setup, shape, &counts).await?;
        let all: usize = counts.iter().sum();
        cluster.run_until(0.0, |model| model.running() >= all).await?;
        Ok(cluster)
    }

    /// Starts the daemon and its peers. Each application requests as many containers as `counts`
    /// says.
    async fn start(setup: &Setup, shape: ClusterShape, counts: &[usize]) -> Result<Self> {
        let began = Instant::now();
        let site = Rc::new(Site::new(&setup.clone().under_load(shape))?);
        let daemon = site.resource_manager().await?;
        let format = if setup.is_apache() { StatusFormat::Hadoop } else { StatusFormat::Spinnery };
        let model = Rc::new(RefCell::new(ClusterModel::new(shape, format)?));
        // Nodes register first. Each AM gets a report of every node that joins after it, and five
        // million such reports exhaust Apache YARN's heap.
        let registering_since = Instant::now();
        let nodes = NodeManager::register_all(&site, shape, &model).await?;
        let nodes_registered_in = registering_since.elapsed();
        let mut applications = RunningApplication::start_all(&site, shape, counts, &model).await?;
        eprintln!("  all had registered after {} s", began.elapsed().as_secs());

        let start = Instant::now();
        let mut peers = JoinSet::new();
        let doubles_heartbeats = Rc::new(Cell::new(false));
        for node in nodes {
            peers.spawn_local(node.run(start, Rc::clone(&doubles_heartbeats)));
        }
        let request_mode = Rc::new(Cell::new(RequestMode::FirstTasks));
        fastrand::Rng::with_seed(3).shuffle(&mut applications);
        let spacing = CALL_INTERVAL / applications.len() as u32;
        for (index, application) in applications.into_iter().enumerate() {
            peers.spawn_local(
                application.run(start + spacing * index as u32, Rc::clone(&request_mode)),
            );
        }
        Ok(Cluster {
            peers,
            model,
            request_mode,
            doubles_heartbeats,
            min_utilization: MIN_UTILIZATION * if shape.has_tiers { tiers::MAX_RATIO } else { 1.0 },
            nodes_registered_in,
            shape,
            daemon,
            site,
        })
    }

    pub fn model(&self) -> Ref<'_, ClusterModel> {
        self.model.borrow()
    }

    /// The model, for checking allocations while the cluster runs.
    pub fn shared_model(&self) -> Rc<RefCell<ClusterModel>> {
        Rc::clone(&self.model)
    }

    /// Runs for `length`, while at most `target_rate` containers exit each second.
    pub async fn run(&mut self, length: Duration, target_rate: f64) -> Result<Window> {
        self.run_during(target_rate, async {
            sleep(length).await;
            Ok(())
        })
        .await
        .map(|(window, ())| window)
    }

    /// Like [`Cluster::run`], for as long as `event` takes.
    pub async fn run_during<T>(
        &mut self,
        target_rate: f64,
        event: impl Future<Output = Result<T>>,
    ) -> Result<(Window, T)> {
        self.model.borrow_mut().take_longest_heartbeat();
        let before = self.read()?;
        let outcome = tokio::select! {
            outcome = event => outcome,
            failure = exit_containers(&self.model, self.min_utilization, target_rate) => failure,
            Some(peer) = self.peers.join_next() => peer?.map(|never| match never {}),
        };
        self.daemon.ensure_running()?;
        let outcome = outcome?;
        self.model().ensure_containers_fit()?;
        let after = self.read()?;
        let seconds = (after.at - before.at).as_secs_f64();
        let granted = after.counts.granted - before.counts.granted;
        let completed = after.counts.completed - before.counts.completed;
        let window = Window {
            containers_per_second: granted.min(completed) as f64 / seconds,
            grants_or_completions_per_second: granted.max(completed) as f64 / seconds,
            heartbeats_per_second: (after.counts.heartbeats - before.counts.heartbeats) as f64
                / seconds,
            longest_heartbeat: self.model.borrow_mut().take_longest_heartbeat(),
            daemon_cpu: (after.daemon.all - before.daemon.all) / seconds,
            daemon_cpu_in_kernel: (after.daemon.in_kernel - before.daemon.in_kernel) / seconds,
            generator_cpu: (after.generator.all - before.generator.all) / seconds,
        };
        Ok((window, outcome))
    }

    async fn run_until(
        &mut self,
        target_rate: f64,
        is_filled: impl Fn(&ClusterModel) -> bool,
    ) -> Result<()> {
        let model = self.shared_model();
        let start = Instant::now();
        let watching = async {
            while !is_filled(&model.borrow()) {
                let utilization = model.borrow().utilization();
                ensure!(
                    start.elapsed() < FILL_TIMEOUT,
                    "only {utilization:.2} of the cluster was filled"
                );
                sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        };
        self.run_during(target_rate, watching).await?;
        eprintln!(
            "  {} containers ran after another {} s",
            self.model().running(),
            start.elapsed().as_secs()
        );
        Ok(())
    }

    fn read(&self) -> Result<Counters> {
        Ok(Counters {
            counts: self.model().counts(),
            daemon: self.daemon.pid.cpu()?,
            generator: Pid::own().cpu()?,
            at: Instant::now(),
        })
    }

    /// Frees a fraction of the cluster and keeps it free, by replacing only the containers that
    /// exit.
    pub async fn keep_free(&mut self, free_fraction: f64) -> Result<()> {
        self.request_mode.set(RequestMode::Nothing);
        // After two intervals each AM has withdrawn its requests, and collected earlier
        // allocations.
        self.run(CALL_INTERVAL * 2, 0.0).await?;
        while self.model().utilization() > 1.0 - free_fraction
            && self.model.borrow_mut().exit_any()?
        {}
        // Some exits are never reported as successes, since the container was preempted meanwhile.
        loop {
            let completed = self.model().counts().completed;
            self.run(CALL_INTERVAL * 3 / 2, 0.0).await?;
            if self.model().counts().completed == completed {
                break;
            }
        }
        self.request_mode.set(RequestMode::Replacements);
        self.min_utilization = 0.0;
        Ok(())
    }

    /// Waits until the ResourceManager has stopped the containers that over-commit any node.
    pub async fn finish(mut self) -> Result<()> {
        self.request_mode.set(RequestMode::Nothing);
        while self.model().is_any_node_over_committed() {
            self.run(CALL_INTERVAL, 0.0).await?;
        }
        Ok(())
    }
}

/// Makes containers exit at the target rate. It returns only on an error.
async fn exit_containers<T>(
    model: &RefCell<ClusterModel>,
    min_utilization: f64,
    target_rate: f64,
) -> Result<T> {
    let start = Instant::now();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut exited = 0.0;
    let mut granted = 0;
    let mut granted_at = start;
    loop {
        ticks.tick().await;
        let mut model = model.borrow_mut();
        if model.counts().granted > granted {
            granted = model.counts().granted;
            granted_at = Instant::now();
        }
        let mut forced = 0.0;
        if granted_at.elapsed() > STALL {
            forced = model.running() as f64 * EXITS_AFTER_STALL;
            granted_at = Instant::now();
        }
        let allowed = target_rate * start.elapsed().as_secs_f64();
        while exited < allowed
            && (forced > 0.0 || model.utilization() >= min_utilization)
            && model.exit_any()?
        {
            exited += 1.0;
            forced -= 1.0;
        }
    }
}
