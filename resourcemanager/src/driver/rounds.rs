//! Runs the core, one round at a time: some inputs, placement, their effects, and then reads.
//!
//! Rounds are mostly the work of the core's own thread. To wake that thread and be woken by it
//! costs more than a heartbeat does, so a node or an ApplicationMaster (AM) that finds the core
//! idle runs its round itself.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use dashmap::DashSet;
use spinnery_records::{AttemptId, Latencies, Timestamp};
use spinnery_schedulers::Trial;
use tokio::sync::mpsc::UnboundedSender;

use super::{Clock, ClockMonitor, CoreHandle, Inbox, Message};
use crate::core::{AmLaunch, Core, Effect, Input, TokenWork};
use crate::events::EventQueue;
use crate::store::StoreHandle;
use crate::time;

/// Inputs that arrive together share one round of placement, up to this many.
const MAX_BATCH: usize = 512;

/// The queues of the work that is too slow for the core's thread. Their readers last for the whole
/// term.
pub struct WorkQueues {
    pub launches: UnboundedSender<Box<AmLaunch>>,
    pub trials: UnboundedSender<Box<Trial>>,
    pub events: Arc<EventQueue>,
    pub tokens: UnboundedSender<TokenWork>,
}

/// The lock around the core. Whichever thread holds it runs the rounds.
pub(super) struct CoreLock {
    /// `None` once the core has stopped.
    driver: Mutex<Option<Driver>>,
    /// Set while the core's thread has work, which callers must not keep it from.
    is_claimed: AtomicBool,
    messages: mpsc::Sender<Message>,
    pub status: Arc<SharedStatus>,
}

/// What other threads can read without a call to the core.
#[derive(Default)]
pub(super) struct SharedStatus {
    pub live_attempts: DashSet<AttemptId>,
    pub rounds: Mutex<Latencies>,
}

/// The body of the thread that runs the core.
pub struct CoreThread {
    core_lock: Arc<CoreLock>,
    messages: mpsc::Receiver<Message>,
}

/// The core, with what carries out its effects.
struct Driver {
    core: Core,
    clock: Clock,
    clock_monitor: ClockMonitor,
    /// When the core's thread wakes if nobody calls.
    wake_at: Option<Timestamp>,
    effects: Vec<Effect>,
    status: Arc<SharedStatus>,
    work_queues: WorkQueues,
    store: Option<Arc<StoreHandle>>,
}

impl CoreThread {
    pub fn new(
        mut core: Core,
        clock: Clock,
        clock_monitor: ClockMonitor,
        Inbox { sender, receiver: messages, lease }: Inbox,
        work_queues: WorkQueues,
        store: Option<Arc<StoreHandle>>,
    ) -> (Self, CoreHandle) {
        core.run_trials_externally();
        let status = Arc::<SharedStatus>::default();
        let effects = Vec::new();
        let mut driver = Driver {
            core,
            clock,
            clock_monitor,
            wake_at: None,
            effects,
            status: Arc::clone(&status),
            work_queues,
            store: store.clone(),
        };
        // Recovered AMs are admitted before the first of them can call.
        let _ = driver.run_round([]);
        let driver = Mutex::new(Some(driver));
        let core_lock =
            Arc::new(CoreLock { driver, is_claimed: true.into(), messages: sender, status });
        (
            CoreThread { core_lock: Arc::clone(&core_lock), messages },
            CoreHandle::new(core_lock, lease, store),
        )
    }

    pub fn run(self) {
        let mut first = Message::Wake;
        while let Some(timeout) = self.run_batch(first) {
            // With work left over, a caller's round would be a long one, on a thread that serves
            // sockets.
            self.core_lock.is_claimed.store(timeout.is_zero(), Ordering::Relaxed);
            first = self.messages.recv_timeout(timeout).unwrap_or(Message::Wake);
            self.core_lock.is_claimed.store(true, Ordering::Relaxed);
        }
    }

    /// Runs one round, and returns how long the thread can then wait. `None` means that the core
    /// has stopped, or has panicked on a caller's thread.
    fn run_batch(&self, first: Message) -> Option<Duration> {
        let mut core_lock = self.core_lock.driver.lock().ok()?;
        let driver = core_lock.as_mut()?;
        let batch = [first].into_iter().chain(self.messages.try_iter()).take(MAX_BATCH);
        driver.run_round(batch).continue_value()?;
        let now = driver.clock.monotonic();
        let next_tick = now + driver.clock_monitor.tick();
        let wake_at = driver.core.next_deadline().map_or(next_tick, |due| due.min(next_tick));
        driver.wake_at = Some(wake_at);
        Some(wake_at.since(now))
    }
}

impl Drop for CoreThread {
    /// Drops the core, after a panic too. That closes the work queues, which ends the term.
    fn drop(&mut self) {
        self.core_lock.is_claimed.store(true, Ordering::Relaxed);
        self.core_lock.driver.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

impl CoreLock {
    pub fn send(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    /// Runs a round with this input on the calling thread if the core is idle, and else sends it.
    pub fn run_or_send(&self, input: Input) {
        if !self.is_claimed.load(Ordering::Relaxed)
            && let Ok(mut core_lock) = self.driver.try_lock()
            && let Some(driver) = core_lock.as_mut()
        {
            let _guard = WakeOnPanic(self);
            let _ = driver.run_round([Message::Input(input)]);
            if driver.advance_wake_time() {
                self.send(Message::Wake);
            }
        } else {
            self.send(Message::Input(input));
        }
    }
}

/// Wakes the core's thread if a caller's round panics, so that it sees the poisoned lock.
struct WakeOnPanic<'a>(&'a CoreLock);

impl Drop for WakeOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.send(Message::Wake);
        }
    }
}

impl Driver {
    fn run_round(&mut self, messages: impl IntoIterator<Item = Message>) -> ControlFlow<()> {
        let now = self.clock.monotonic();
        let began = Instant::now();
        for input in self.clock_monitor.observe(now, time::now()).into_iter().flatten() {
            self.core.step(now, input, &mut self.effects);
        }
        let mut reads = Vec::new();
        let mut flow = ControlFlow::Continue(());
        for message in messages {
            match message {
                Message::Input(input) => self.core.step(now, input, &mut self.effects),
                Message::Read(read) => reads.push(read),
                Message::Wake => {}
                Message::Stop => {
                    self.core.step(now, Input::Stop, &mut self.effects);
                    flow = ControlFlow::Break(());
                }
            }
        }
        // Placement may take a whole slice, which the replies that are ready need not wait for.
        self.carry_out_effects();
        self.core.step(now, Input::Settle, &mut self.effects);
        self.carry_out_effects();
        reads.into_iter().for_each(|read| read(&self.core));
        self.status.rounds.lock().unwrap_or_else(PoisonError::into_inner).record(began.elapsed());
        flow
    }

    /// Returns whether the core's thread would sleep past a new deadline. That is true once for
    /// each such deadline.
    fn advance_wake_time(&mut self) -> bool {
        let sooner = self
            .core
            .next_deadline()
            .filter(|&due| self.wake_at.is_none_or(|planned| due < planned));
        self.wake_at = sooner.or(self.wake_at);
        sooner.is_some()
    }

    fn carry_out_effects(&mut self) {
        let mut effects = std::mem::take(&mut self.effects);
        effects.drain(..).for_each(|effect| self.carry_out(effect));
        self.effects = effects;
    }

    fn carry_out(&self, effect: Effect) {
        match effect {
            Effect::Reply(reply) => reply.send(),
            Effect::AuthorizeAm(attempt) => drop(self.status.live_attempts.insert(attempt)),
            Effect::RevokeAm(attempt) => drop(self.status.live_attempts.remove(&attempt)),
            Effect::LaunchAm(launch) => drop(self.work_queues.launches.send(launch)),
            Effect::RunTrial(trial) => drop(self.work_queues.trials.send(trial)),
            Effect::Save(batch) => drop(self.store.as_ref().map(|store| store.save(batch))),
            Effect::Events(events) => self.work_queues.events.push(events),
            Effect::Tokens(work) => drop(self.work_queues.tokens.send(work)),
            Effect::ApplicationUpdated(_) => {}
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.store.iter().for_each(|store| store.close());
    }
}

#[cfg(test)]
mod tests {
    use std::thread::{JoinHandle, sleep, spawn};

    use spinnery_conf::queues::{QueuePlan, QueueSpec};
    use spinnery_conf::{ResourceManagerSettings, Site};
    use spinnery_records::{DEFAULT_RACK, NodeId, NodeState, Resources};
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;
    use crate::core::{CoreSettings, NodeRegistration, ReplyTo};

    const FIFO: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler";

    fn wait_until(condition: impl Fn() -> bool) {
        let began = Instant::now();
        while !condition() {
            assert!(began.elapsed() < Duration::from_secs(60));
            sleep(Duration::from_millis(1));
        }
    }

    /// A running core in which nothing is due, and which loses a node after a millisecond.
    fn idle_core() -> (Arc<CoreLock>, JoinHandle<()>) {
        let site = Site::from_pairs([("yarn.resourcemanager.scheduler.class", FIFO)]);
        let usual = CoreSettings::from(&ResourceManagerSettings::load(&site).accept().unwrap());
        let node_expiry = Duration::from_millis(1);
        let node_wait = Duration::ZERO;
        let settings = CoreSettings { node_expiry, node_wait, ..usual };
        let clock = Clock::start();
        let plan = QueuePlan::capacity([QueueSpec::percent("q", 100.0)]);
        let core = Core::new(clock.monotonic(), settings, plan, Default::default());
        let work_queues = WorkQueues {
            launches: unbounded_channel().0,
            trials: unbounded_channel().0,
            events: Arc::default(),
            tokens: unbounded_channel().0,
        };
        let clock_monitor = ClockMonitor::new(clock.monotonic(), Duration::from_hours(1));
        let (thread, _) =
            CoreThread::new(core, clock, clock_monitor, Inbox::new(None), work_queues, None);
        let core_lock = Arc::clone(&thread.core_lock);
        let thread = spawn(|| thread.run());
        wait_until(|| !core_lock.is_claimed.load(Ordering::Relaxed));
        (core_lock, thread)
    }

    #[test]
    fn a_timer_that_a_caller_sets_wakes_the_thread() {
        let (core_lock, thread) = idle_core();
        let node = NodeRegistration {
            id: NodeId::new("a", 1),
            addresses: Vec::new(),
            web_port: 2,
            version: Arc::default(),
            rack: DEFAULT_RACK.into(),
            capacity: Resources::new(8192, 8),
            lower_tier_support: Default::default(),
            health: None,
            containers: Vec::new(),
            applications: Vec::new(),
            recovered_containers: Vec::new(),
        };
        core_lock.run_or_send(Input::RegisterNode(Box::new(node), ReplyTo::new(Result::unwrap)));
        // A message would start a round, and so fire the timer.
        wait_until(|| {
            let driver = core_lock.driver.lock().unwrap();
            driver.as_ref().unwrap().core.node_counts().get(&NodeState::Lost) == Some(&1)
        });
        core_lock.send(Message::Stop);
        thread.join().unwrap();
    }

    #[test]
    fn a_panic_in_a_callers_round_ends_the_core() {
        let (core_lock, thread) = idle_core();
        let input = Input::NewApplication(ReplyTo::new(|_| panic!("planted")));
        assert!(spawn(move || core_lock.run_or_send(input)).join().is_err());
        wait_until(|| thread.is_finished());
    }
}
