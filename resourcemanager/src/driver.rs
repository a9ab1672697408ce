//! The thread that owns the core, and the handle through which the edges reach it.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use dashmap::DashSet;
use spinnery_records::{AttemptId, Timestamp};
use tokio::sync::{Semaphore, mpsc::UnboundedSender, oneshot};

use crate::core::{Core, Effect, Input, MasterLaunch, Page, Refusal, ReplyTo};

/// Inputs that arrive together share one round of placement, up to this many.
const MAX_BATCH: usize = 512;
/// How many reads may come between two rounds of placement.
const MAX_READS_PER_BATCH: usize = 4;

type Read = Box<dyn FnOnce(&Core) + Send>;

enum Message {
    Input(Input),
    Read(Read),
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

/// The core's thread ends when this is dropped.
pub struct CoreHandle {
    messages: mpsc::Sender<Message>,
    read_turns: Semaphore,
    live_attempts: Arc<DashSet<AttemptId>>,
}

pub struct Driver {
    core: Core,
    clock: Clock,
    messages: mpsc::Receiver<Message>,
    live_attempts: Arc<DashSet<AttemptId>>,
    launches: UnboundedSender<Box<MasterLaunch>>,
}

impl Driver {
    pub fn new(
        core: Core,
        clock: Clock,
        launches: UnboundedSender<Box<MasterLaunch>>,
    ) -> (Self, CoreHandle) {
        let (sender, messages) = mpsc::channel();
        let live_attempts = Arc::new(DashSet::new());
        let handle = CoreHandle {
            messages: sender,
            read_turns: Semaphore::new(MAX_READS_PER_BATCH),
            live_attempts: Arc::clone(&live_attempts),
        };
        (Driver { core, clock, messages, live_attempts, launches }, handle)
    }

    pub fn run(mut self) {
        let (mut effects, mut reads) = (Vec::new(), Vec::new());
        loop {
            let deadline = self.core.next_deadline();
            let patience = deadline.map_or(Duration::MAX, |due| due.since(self.clock.now()));
            let first = match self.messages.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let now = self.clock.now();
            for message in first.into_iter().chain(self.messages.try_iter()).take(MAX_BATCH) {
                match message {
                    Message::Input(input) => self.core.step(now, input, &mut effects),
                    Message::Read(read) => reads.push(read),
                }
            }
            self.core.step(now, Input::Settle, &mut effects);
            effects.drain(..).for_each(|effect| self.carry_out(effect));
            reads.drain(..).for_each(|read| read(&self.core));
        }
    }

    fn carry_out(&self, effect: Effect) {
        match effect {
            Effect::Reply(reply) => reply.send(),
            Effect::AdmitMaster(attempt) => drop(self.live_attempts.insert(attempt)),
            Effect::DismissMaster(attempt) => drop(self.live_attempts.remove(&attempt)),
            // The launcher goes away only when the whole daemon does.
            Effect::LaunchMaster(launch) => drop(self.launches.send(launch)),
            Effect::NewsFor(_) => {}
        }
    }
}

impl CoreHandle {
    pub fn tell(&self, input: Input) {
        let _ = self.messages.send(Message::Input(input));
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        self.tell(input(ReplyTo::new(|answer| drop(sender.send(answer)))));
        receiver.await.unwrap_or(Err(Refusal::Stopping))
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
        receiver.await.unwrap_or(Err(Refusal::Stopping))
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

    pub fn is_live(&self, attempt: AttemptId) -> bool {
        self.live_attempts.contains(&attempt)
    }
}
