//! The thread that owns the core, and the handle through which the edges reach it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use dashmap::DashSet;
use spinnery_records::{AttemptId, Latencies, Timestamp};
use spinnery_schedulers::Trial;
use tokio::sync::{Semaphore, mpsc::UnboundedSender, oneshot};

use crate::core::{Core, Effect, Input, MasterLaunch, Page, Refusal, ReplyTo};
use crate::ha::Lease;
use crate::store::StoreHandle;

/// Inputs that arrive together share one round of placement, up to this many.
const MAX_BATCH: usize = 512;
/// How many reads may come between two rounds of placement.
const MAX_READS_PER_BATCH: usize = 4;

type Read = Box<dyn FnOnce(&Core) + Send>;

enum Message {
    Input(Input),
    Read(Read),
    Stop,
}

/// The way to a core whose thread has not started yet.
pub struct Mailbox {
    sender: mpsc::Sender<Message>,
    receiver: mpsc::Receiver<Message>,
    lease: Option<Arc<Lease>>,
}

impl Mailbox {
    /// Once the lease has run out, nothing that the core says gets through.
    pub fn new(lease: Option<Arc<Lease>>) -> Self {
        let (sender, receiver) = mpsc::channel();
        Mailbox { sender, receiver, lease }
    }

    pub fn teller(&self) -> impl Fn(Input) + Send + use<> {
        let sender = self.sender.clone();
        move |input| drop(sender.send(Message::Input(input)))
    }
}

/// Wall-clock time that a change of the system's clock cannot turn back or leap forward, which
/// would expire every master and node at once.
#[derive(Clone, Copy)]
pub struct Clock {
    started_at: Timestamp,
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Clock { started_at: SystemTime::now().into(), started: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        self.started_at + self.started.elapsed()
    }
}

pub struct CoreHandle {
    lease: Option<Arc<Lease>>,
    messages: mpsc::Sender<Message>,
    read_turns: Semaphore,
    rounds: Arc<Mutex<Latencies>>,
    live_attempts: Arc<DashSet<AttemptId>>,
}

/// Where slow work goes. Whoever takes it goes away only when the whole term does.
pub struct Errands {
    pub launches: UnboundedSender<Box<MasterLaunch>>,
    pub trials: UnboundedSender<Box<Trial>>,
}

pub struct Driver {
    core: Core,
    clock: Clock,
    messages: mpsc::Receiver<Message>,
    live_attempts: Arc<DashSet<AttemptId>>,
    errands: Errands,
    store: Option<Arc<StoreHandle>>,
    rounds: Arc<Mutex<Latencies>>,
}

impl Driver {
    pub fn new(
        mut core: Core,
        clock: Clock,
        Mailbox { sender, receiver: messages, lease }: Mailbox,
        errands: Errands,
        store: Option<Arc<StoreHandle>>,
    ) -> (Self, CoreHandle) {
        let live_attempts = Arc::new(DashSet::new());
        let handle = CoreHandle {
            lease,
            messages: sender,
            read_turns: Semaphore::new(MAX_READS_PER_BATCH),
            rounds: Arc::default(),
            live_attempts: Arc::clone(&live_attempts),
        };
        core.hand_out_trials();
        let rounds = Arc::clone(&handle.rounds);
        let mut driver = Driver { core, clock, messages, live_attempts, errands, store, rounds };
        // Recovered masters are admitted before the first of them can call.
        driver.settle(clock.now(), &mut Vec::new());
        (driver, handle)
    }

    pub fn run(mut self) {
        let (mut effects, mut reads) = (Vec::new(), Vec::new());
        let mut is_stopping = false;
        while !is_stopping {
            let deadline = self.core.next_deadline();
            let patience = deadline.map_or(Duration::MAX, |due| due.since(self.clock.now()));
            let first = match self.messages.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => Some(Message::Stop),
                received => received.ok(),
            };
            let (now, began) = (self.clock.now(), Instant::now());
            for message in first.into_iter().chain(self.messages.try_iter()).take(MAX_BATCH) {
                match message {
                    Message::Input(input) => self.core.step(now, input, &mut effects),
                    Message::Read(read) => reads.push(read),
                    Message::Stop => {
                        self.core.step(now, Input::Stop, &mut effects);
                        is_stopping = true;
                    }
                }
            }
            self.settle(now, &mut effects);
            reads.drain(..).for_each(|read| read(&self.core));
            self.rounds.lock().unwrap_or_else(PoisonError::into_inner).record(began.elapsed());
        }
    }

    fn settle(&mut self, now: Timestamp, effects: &mut Vec<Effect>) {
        self.core.step(now, Input::Settle, effects);
        effects.drain(..).for_each(|effect| self.carry_out(effect));
    }

    fn carry_out(&self, effect: Effect) {
        match effect {
            Effect::Reply(reply) => reply.send(),
            Effect::AdmitMaster(attempt) => drop(self.live_attempts.insert(attempt)),
            Effect::DismissMaster(attempt) => drop(self.live_attempts.remove(&attempt)),
            Effect::LaunchMaster(launch) => drop(self.errands.launches.send(launch)),
            Effect::Try(trial) => drop(self.errands.trials.send(trial)),
            Effect::Save(batch) => drop(self.store.as_ref().map(|store| store.save(batch))),
            Effect::NewsFor(_) => {}
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.store.iter().for_each(|store| store.close());
    }
}

impl CoreHandle {
    /// Whether this daemon may still act as the active one.
    pub fn is_in_office(&self) -> bool {
        self.lease.as_ref().is_none_or(|lease| lease.holds())
    }

    /// Ends the core's thread, and after its last write the store's.
    pub fn stop(&self) {
        let _ = self.messages.send(Message::Stop);
    }

    async fn hear<T>(&self, answer: oneshot::Receiver<Result<T, Refusal>>) -> Result<T, Refusal> {
        answer.await.ok().filter(|_| self.is_in_office()).unwrap_or(Err(Refusal::Stopping))
    }

    pub fn tell(&self, input: Input) {
        let _ = self.messages.send(Message::Input(input));
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        let input = input(ReplyTo::new(|answer| drop(sender.send(answer))));
        crate::audit::note(&input);
        self.tell(input);
        self.hear(receiver).await
    }

    /// Looks at the core between two rounds of placement. `read` must be brief: take a long list
    /// with [`CoreHandle::read_pages`].
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Core) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let _turn = self.read_turns.acquire().await;
        let (sender, receiver) = oneshot::channel();
        let read = Box::new(|core: &Core| drop(sender.send(read(core))));
        let _ = self.messages.send(Message::Read(read));
        self.hear(receiver).await
    }

    /// Gathers a list page by page, so that scheduling goes on in between however long it is.
    pub async fn read_pages<Cursor: Send + 'static, T: Send + 'static>(
        &self,
        limit: usize,
        read_after: impl Fn(&Core, Option<Cursor>) -> Result<Page<Cursor, T>, Refusal>
        + Clone
        + Send
        + 'static,
    ) -> Result<Vec<T>, Refusal> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let read_after = read_after.clone();
            let page = self.read(move |core| read_after(core, cursor)).await?;
            items.extend(page.items);
            cursor = page.continues_after;
            if cursor.is_none() || items.len() >= limit {
                items.truncate(limit);
                return Ok(items);
            }
        }
    }

    /// How long the core's thread took over each batch: its inputs, placement and reads.
    pub fn rounds(&self) -> Latencies {
        *self.rounds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_live(&self, attempt: AttemptId) -> bool {
        self.live_attempts.contains(&attempt)
    }
}
