//! The loop that picks who acts next and what goes wrong, and the guarantees that it checks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use spinnery_records::{ApplicationId, AttemptId, ContainerId, Timestamp};
use spinnery_resourcemanager::core::{Input, Refusal, ReplyTo};

use crate::ams::Am;
use crate::clients::Job;
use crate::manager::{Disk, EXPIRY, Manager, WriteFault};
use crate::nodes::Node;
use crate::tiers::{JobKind, TierCounts};

const STEPS_WITH_FAULTS: usize = 900;
const JOB_KINDS: [JobKind; 6] = [
    JobKind::Guaranteed,
    JobKind::Guaranteed,
    JobKind::Overflow,
    JobKind::Overflow,
    JobKind::BestEffort,
    JobKind::Opportunistic,
];
const JOBS: usize = JOB_KINDS.len();
const HOUR_MS: u64 = 3_600_000;

/// The result of a step. An error describes the guarantee that was broken.
pub type Check<T = ()> = Result<T, String>;

/// Faults outside the core, planted to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    AcknowledgesBeforeWriting,
    ReusesItsEpoch,
    IgnoresRecoveredContainers,
    MisreadsSizes,
    HasNoFence,
    ReportsAllAsGuaranteed,
}

/// What one run of the simulation does.
#[derive(Clone, Copy)]
pub struct Plan {
    pub seed: u64,
    pub has_faults: bool,
    pub crash_at: Option<(usize, WriteFault)>,
    pub bug: Option<Bug>,
}

/// What has happened in a run that broke no guarantee.
#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    pub restarts: usize,
    pub writes: usize,
    pub containers: usize,
    pub undisturbed: usize,
    pub tiers: TierCounts,
}

/// A call whose reply has not been read. Its caller sends it again if none comes.
pub struct Pending<T>(mpsc::Receiver<Result<T, Refusal>>);

/// Why a call has no reply.
#[derive(PartialEq)]
pub enum NoReply {
    /// The ResourceManager holds it until its change is stored.
    Held,
    Lost,
}

/// The whole simulation: ResourceManagers, nodes, ApplicationMasters, clients and their network.
pub struct World {
    pub plan: Plan,
    pub random: fastrand::Rng,
    pub has_faults: bool,
    now: Duration,
    disk: Arc<Mutex<Disk>>,
    /// The ResourceManagers by run. After a failover the one before the last lingers, and does not
    /// know it.
    pub managers: BTreeMap<usize, Manager>,
    pub nodes: Vec<Node>,
    pub ams: BTreeMap<ContainerId, Am>,
    pub jobs: Vec<Job>,
    /// Every container, with the run that granted it.
    granted: BTreeMap<ContainerId, usize>,
    /// What the ResourceManager has cause to stop.
    pub stoppable_containers: BTreeSet<ContainerId>,
    pub stoppable_attempts: BTreeSet<AttemptId>,
    pub stoppable_applications: BTreeSet<ApplicationId>,
    pub evicted: BTreeSet<ContainerId>,
    /// The containers whose demotion has been asked for, which their nodes may not know yet.
    pub demoting: BTreeSet<ContainerId>,
    pub summary: Summary,
}

/// Prints a run's seed if the code under test panics.
struct PrintOnPanic(u64);

impl Drop for PrintOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("this run had SEEDS={}..{}", self.0, self.0 + 1);
        }
    }
}

impl Plan {
    pub fn with_faults(seed: u64) -> Self {
        Plan { seed, has_faults: true, crash_at: None, bug: None }
    }

    pub fn without_faults(seed: u64) -> Self {
        Plan { has_faults: false, ..Plan::with_faults(seed) }
    }
}

impl<T> Pending<T> {
    pub fn poll(&self) -> Result<Result<T, Refusal>, NoReply> {
        self.0.try_recv().map_err(|error| match error {
            mpsc::TryRecvError::Empty => NoReply::Held,
            mpsc::TryRecvError::Disconnected => NoReply::Lost,
        })
    }
}

impl World {
    pub fn run(plan: Plan) -> Check<Summary> {
        let _seed = PrintOnPanic(plan.seed);
        let mut world = World {
            plan,
            random: fastrand::Rng::with_seed(plan.seed),
            has_faults: plan.has_faults,
            now: Duration::ZERO,
            disk: Arc::default(),
            managers: BTreeMap::new(),
            nodes: (0..3).map(Node::new).collect(),
            ams: BTreeMap::new(),
            jobs: JOB_KINDS.map(Job::new).into(),
            granted: BTreeMap::new(),
            stoppable_containers: BTreeSet::new(),
            stoppable_attempts: BTreeSet::new(),
            stoppable_applications: BTreeSet::new(),
            evicted: BTreeSet::new(),
            demoting: BTreeSet::new(),
            summary: Summary::default(),
        };
        world.start_manager(0)?;
        let steps_with_faults = if plan.has_faults { STEPS_WITH_FAULTS } else { 0 };
        for _ in 0..steps_with_faults {
            world.inject_fault()?;
            world.step(100)?;
        }
        world.has_faults = false;
        world.managers.retain(|&run, _| run == world.summary.restarts);
        world.nodes.iter_mut().for_each(|node| node.is_cut_off = false);
        let limit = world.now + 10 * EXPIRY;
        while !(world.jobs.iter().all(Job::has_ended) && world.nodes.iter().all(Node::is_empty)) {
            world.step(200)?;
            world.check(world.now < limit, || "the work never came to an end".into())?;
        }
        world.check_ends()?;
        world.latest().check_invariants()?;
        Ok(Summary { containers: world.granted.len(), ..world.summary })
    }

    fn step(&mut self, max_millis: u64) -> Check {
        self.now += Duration::from_millis(self.random.u64(..max_millis));
        self.managers.values_mut().for_each(|manager| manager.now = self.now);
        let node = self.random.usize(..self.nodes.len());
        let job = self.random.usize(..JOBS);
        match self.random.u8(..20) {
            0..6 => self.node_acts(node),
            6..12 => self.am_acts(),
            12..15 => self.client_acts(job),
            15..17 => self.write(),
            17..19 => self.launch_am(),
            _ => self.end_a_worker(node),
        }
    }

    fn inject_fault(&mut self) -> Check {
        let node = self.random.usize(..self.nodes.len());
        match self.random.u32(..1000) {
            0..5 => self.restart(false)?,
            5..9 => self.restart(true)?,
            9..40 => self.managers.retain(|&run, _| run == self.summary.restarts),
            40 => self.lose_node(node),
            41..45 => self.nodes[node].is_cut_off = false,
            45 => self.crash_an_am(),
            46..48 if self.nodes[node].is_cut_off => {
                // A node that is cut off outlasts its expiry, while the others send heartbeats.
                for _ in 0..1000 {
                    self.step(150)?;
                }
            }
            48..100 => self.latest().check_invariants()?,
            100..130 => self.change_slack(node),
            130..145 => self.evict_newest(node),
            145..150 => self.nodes[node].restart(),
            _ => {}
        }
        Ok(())
    }

    fn write(&mut self) -> Check {
        let run = self.random.choice(self.managers.keys().copied()).unwrap();
        if !self.managers[&run].has_unwritten() {
            return Ok(());
        }
        let planned = self.plan.crash_at.filter(|&(write, _)| write == self.summary.writes);
        let any_fault =
            self.random.choice([WriteFault::Before, WriteFault::Midway, WriteFault::After]);
        let random_fault = if self.chance(0.12) { any_fault } else { None };
        let fault = planned.map(|(_, fault)| fault).or(random_fault);
        self.summary.writes += 1;
        self.disk.lock().unwrap().next_write_fails = fault;
        let outcome = self.managers.get_mut(&run).unwrap().write();
        self.disk.lock().unwrap().next_write_fails = None;
        if fault.is_some() && (planned.is_some() || self.random.bool()) {
            return self.restart(false);
        }
        self.managers.get_mut(&run).unwrap().deliver(outcome);
        Ok(())
    }

    fn restart(&mut self, is_failover: bool) -> Check {
        self.managers.retain(|&run, _| is_failover && run == self.summary.restarts);
        self.summary.restarts += 1;
        self.start_manager(self.summary.restarts)
    }

    fn start_manager(&mut self, run: usize) -> Check {
        // Each run's wall clock is up to a day ahead of or behind the last one's.
        let clock_zero = Timestamp(500_000 * HOUR_MS + self.random.u64(..24) * HOUR_MS);
        let manager = Manager::start(&self.disk, run, clock_zero, self.now, self.plan.bug);
        manager.check_invariants()?;
        self.managers.insert(run, manager);
        (0..JOBS).try_for_each(|job| self.check_report(job))
    }

    pub fn latest(&mut self) -> &mut Manager {
        self.managers.values_mut().next_back().unwrap()
    }

    /// True that often, but never once the faults have stopped.
    pub fn chance(&mut self, probability: f32) -> bool {
        self.has_faults && self.random.f32() < probability
    }

    /// The run that a peer reaches. It may stay with one that lingers, but never goes back.
    pub fn reach(&mut self, last_reached: usize) -> usize {
        let stays = self.managers.contains_key(&last_reached) && self.chance(0.8);
        if stays { last_reached } else { self.summary.restarts }
    }

    /// Sends a call over a network that may lose it, lose its reply, or deliver it twice.
    pub fn send<T: Send + 'static>(
        &mut self,
        run: usize,
        call: impl Fn(ReplyTo<T>) -> Input,
    ) -> Pending<T> {
        let (sender, receiver) = mpsc::channel();
        let is_lost = self.chance(0.05);
        let is_unanswered = self.chance(0.05);
        let is_doubled = self.chance(0.05);
        let manager = self.managers.get_mut(&run).unwrap();
        if is_doubled || is_unanswered {
            manager.deliver(call(ReplyTo::new(drop)));
        }
        if !is_lost && !is_unanswered {
            manager.deliver(call(ReplyTo::new(move |answer| drop(sender.send(answer)))));
        }
        Pending(receiver)
    }

    pub fn check(&self, holds: bool, violation: impl FnOnce() -> String) -> Check {
        holds.then_some(()).ok_or_else(|| format!("at {:?}, {}", self.now, violation()))
    }

    pub fn note_grant(&mut self, id: ContainerId, run: usize) -> Check {
        let is_new = self.granted.insert(id, run).is_none();
        self.check(is_new, || format!("{id} was granted twice"))
    }

    pub fn may_be_stopped(&self, id: ContainerId) -> bool {
        self.stoppable_containers.contains(&id)
            || self.stoppable_attempts.contains(&id.attempt)
            || self.stoppable_applications.contains(&id.application())
    }
}
