//! A ResourceManager under the scheduling load.
//!
//! Nodes and ApplicationMasters are tasks that call by themselves. What a measurement controls is
//! how fast containers exit, since each exit leads to a heartbeat, an ask and a grant.

use std::cell::{Cell, Ref, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::applications::{Asking, CALL_INTERVAL, RunningApplication};
use super::ledger::{Counts, Ledger};
use super::nodes::NodeManager;
use super::statuses::Dialect;
use super::workload::{Population, Shape};
use crate::daemons::{Daemon, Setup, Site};
use crate::usage::{CpuSeconds, Pid};

/// As a pace: containers exit as fast as others take their place.
pub const FLAT_OUT: f64 = f64::MAX;
/// How much of the cluster the applications' first tasks come to.
const NEARLY_FULL: f64 = 0.85;
/// Containers exit only while those that run hold this much of the cluster. The rest is room for
/// reservations, and for grants that their ApplicationMasters have yet to collect. With less room
/// for those, the rate would be set by how often ApplicationMasters call, and not by the daemon.
const LEAST_FULLNESS: f64 = 0.7;
const TICK: Duration = Duration::from_millis(1);
/// After this long without a grant containers exit all the same, since reservations can hold the
/// last of the room until one does.
const STALL: Duration = Duration::from_secs(2);
/// The part of the running containers that then exits at once.
const EXITS_AFTER_STALL: f64 = 0.01;
const FILL_TIMEOUT: Duration = Duration::from_mins(4);

/// Dropping it ends the daemon.
pub struct Cluster {
    peers: JoinSet<Result<Infallible>>,
    ledger: Rc<RefCell<Ledger>>,
    asking: Rc<Cell<Asking>>,
    /// How full the cluster must be for a container to exit.
    level: f64,
    pub shape: Shape,
    pub daemon: Daemon,
    pub site: Rc<Site>,
}

/// What happened in one stretch of time. CPU is in cores.
pub struct Window {
    /// The lesser of the containers granted, and the ends that ApplicationMasters were told of.
    pub containers_per_second: f64,
    /// The greater of the two, so that a daemon is not charged for grants that only fill the cluster.
    pub grants_or_ends_per_second: f64,
    pub heartbeats_per_second: f64,
    pub longest_heartbeat: Duration,
    pub daemon_cpu: f64,
    /// The part of that which its system calls and wake-ups took.
    pub daemon_cpu_in_kernel: f64,
    pub generator_cpu: f64,
}

struct Reading {
    counts: Counts,
    daemon: CpuSeconds,
    generator: CpuSeconds,
    at: Instant,
}

impl Cluster {
    /// A nearly full cluster, whose ApplicationMasters want more.
    pub async fn busy(setup: &Setup, shape: Shape) -> Result<Self> {
        let counts = shape.fair_counts(Population::Fullness(NEARLY_FULL));
        let mut cluster = Cluster::start(setup, shape, &counts).await?;
        cluster.asking.set(Asking::Backlog);
        // The first end shows that it is nearly full.
        cluster.run_until(FLAT_OUT, |ledger| ledger.counts().completed > 0).await?;
        Ok(cluster)
    }

    /// A cluster with about so many containers, whose ApplicationMasters want no more.
    pub async fn steady(setup: &Setup, shape: Shape, containers: usize) -> Result<Self> {
        let counts = shape.fair_counts(Population::Containers(containers));
        let mut cluster = Cluster::start(setup, shape, &counts).await?;
        let all: usize = counts.iter().sum();
        cluster.run_until(0.0, |ledger| ledger.running() >= all).await?;
        Ok(cluster)
    }

    /// Each application comes to have as many containers as `counts` says.
    async fn start(setup: &Setup, shape: Shape, counts: &[usize]) -> Result<Self> {
        let began = Instant::now();
        let site = Rc::new(Site::new(&setup.clone().under_load(shape))?);
        let daemon = site.resource_manager().await?;
        let dialect = if setup.is_apache() { Dialect::Hadoop } else { Dialect::Spinnery };
        let ledger = Rc::new(RefCell::new(Ledger::new(shape, dialect)?));
        // Nodes come first. Each ApplicationMaster is told of every node that joins after it, and
        // five million such reports exhaust Apache YARN's heap.
        let nodes = NodeManager::register_all(&site, shape, &ledger).await?;
        let mut applications = RunningApplication::start_all(&site, shape, counts, &ledger).await?;
        eprintln!("  all had registered after {} s", began.elapsed().as_secs());

        let start = Instant::now();
        let mut peers = JoinSet::new();
        for node in nodes {
            peers.spawn_local(node.run(start));
        }
        let asking = Rc::new(Cell::new(Asking::FirstTasks));
        fastrand::Rng::with_seed(3).shuffle(&mut applications);
        let spacing = CALL_INTERVAL / applications.len() as u32;
        for (place, application) in applications.into_iter().enumerate() {
            peers.spawn_local(application.run(start + spacing * place as u32, Rc::clone(&asking)));
        }
        Ok(Cluster { peers, ledger, asking, level: LEAST_FULLNESS, shape, daemon, site })
    }

    pub fn ledger(&self) -> Ref<'_, Ledger> {
        self.ledger.borrow()
    }

    /// For checking grants while the cluster runs.
    pub fn shared_ledger(&self) -> Rc<RefCell<Ledger>> {
        Rc::clone(&self.ledger)
    }

    /// Lets at most `pace` containers exit each second.
    pub async fn run(&mut self, length: Duration, pace: f64) -> Result<Window> {
        self.run_during(pace, async {
            sleep(length).await;
            Ok(())
        })
        .await
        .map(|(window, ())| window)
    }

    /// The same, for as long as `event` takes.
    pub async fn run_during<T>(
        &mut self,
        pace: f64,
        event: impl Future<Output = Result<T>>,
    ) -> Result<(Window, T)> {
        self.ledger.borrow_mut().take_longest_heartbeat();
        let before = self.read()?;
        let outcome = tokio::select! {
            outcome = event => outcome,
            failure = exit_containers(&self.ledger, self.level, pace) => failure,
            Some(peer) = self.peers.join_next() => peer?.map(|never| match never {}),
        };
        self.daemon.ensure_running()?;
        let outcome = outcome?;
        self.ledger().ensure_containers_fit()?;
        let after = self.read()?;
        let seconds = (after.at - before.at).as_secs_f64();
        let granted = after.counts.granted - before.counts.granted;
        let completed = after.counts.completed - before.counts.completed;
        let window = Window {
            containers_per_second: granted.min(completed) as f64 / seconds,
            grants_or_ends_per_second: granted.max(completed) as f64 / seconds,
            heartbeats_per_second: (after.counts.heartbeats - before.counts.heartbeats) as f64
                / seconds,
            longest_heartbeat: self.ledger.borrow_mut().take_longest_heartbeat(),
            daemon_cpu: (after.daemon.all - before.daemon.all) / seconds,
            daemon_cpu_in_kernel: (after.daemon.in_kernel - before.daemon.in_kernel) / seconds,
            generator_cpu: (after.generator.all - before.generator.all) / seconds,
        };
        Ok((window, outcome))
    }

    async fn run_until(&mut self, pace: f64, is_filled: impl Fn(&Ledger) -> bool) -> Result<()> {
        let ledger = self.shared_ledger();
        let start = Instant::now();
        let watching = async {
            while !is_filled(&ledger.borrow()) {
                let fullness = ledger.borrow().fullness();
                ensure!(
                    start.elapsed() < FILL_TIMEOUT,
                    "only {fullness:.2} of the cluster was filled"
                );
                sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        };
        self.run_during(pace, watching).await?;
        eprintln!(
            "  {} containers ran after another {} s",
            self.ledger().running(),
            start.elapsed().as_secs()
        );
        Ok(())
    }

    fn read(&self) -> Result<Reading> {
        Ok(Reading {
            counts: self.ledger().counts(),
            daemon: self.daemon.pid.cpu()?,
            generator: Pid::own().cpu()?,
            at: Instant::now(),
        })
    }

    /// From now on `room` of the cluster is free, and each container that exits is asked for again.
    pub async fn keep_free(&mut self, room: f64) -> Result<()> {
        self.asking.set(Asking::Nothing);
        // Each has then withdrawn its asks, and collected what was granted before.
        self.run(CALL_INTERVAL * 2, 0.0).await?;
        while self.ledger().fullness() > 1.0 - room && self.ledger.borrow_mut().exit_any()? {}
        // Some ends never arrive as successes, since the container was preempted meanwhile.
        loop {
            let completed = self.ledger().counts().completed;
            self.run(CALL_INTERVAL * 3 / 2, 0.0).await?;
            if self.ledger().counts().completed == completed {
                break;
            }
        }
        self.asking.set(Asking::Replacements);
        self.level = 0.0;
        Ok(())
    }

    /// Waits for the stop orders that explain any node with more containers than fit.
    pub async fn finish(mut self) -> Result<()> {
        self.asking.set(Asking::Nothing);
        while self.ledger().is_any_node_over_committed() {
            self.run(CALL_INTERVAL, 0.0).await?;
        }
        Ok(())
    }
}

/// Returns only an error.
async fn exit_containers<T>(ledger: &RefCell<Ledger>, level: f64, pace: f64) -> Result<T> {
    let start = Instant::now();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut exited = 0.0;
    let mut granted = 0;
    let mut granted_at = start;
    loop {
        ticks.tick().await;
        let mut ledger = ledger.borrow_mut();
        if ledger.counts().granted > granted {
            granted = ledger.counts().granted;
            granted_at = Instant::now();
        }
        let mut forced = 0.0;
        if granted_at.elapsed() > STALL {
            forced = ledger.running() as f64 * EXITS_AFTER_STALL;
            granted_at = Instant::now();
        }
        let allowed = pace * start.elapsed().as_secs_f64();
        while exited < allowed
            && (forced > 0.0 || ledger.fullness() >= level)
            && ledger.exit_any()?
        {
            exited += 1.0;
            forced -= 1.0;
        }
    }
}
