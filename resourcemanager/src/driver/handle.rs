//! The handle through which other threads call and read the core.

use std::sync::{Arc, PoisonError};

use spinnery_records::{ApplicationId, AttemptId, Latencies};
use tokio::sync::{Semaphore, oneshot};

use super::Message;
use super::rounds::CoreLock;
use crate::core::{Core, Input, Page, Refusal, ReplyTo};
use crate::ha::Lease;
use crate::store::StoreHandle;

/// How many reads may come between two rounds of placement.
const MAX_READS_PER_BATCH: usize = 4;

/// The way to a running core. Every result is [`Refusal::Stopping`] once the core has stopped, or
/// this daemon's lease has run out.
pub struct CoreHandle {
    lease: Option<Arc<Lease>>,
    core_lock: Arc<CoreLock>,
    store: Option<Arc<StoreHandle>>,
    read_permits: Semaphore,
}

impl CoreHandle {
    pub(super) fn new(
        core_lock: Arc<CoreLock>,
        lease: Option<Arc<Lease>>,
        store: Option<Arc<StoreHandle>>,
    ) -> Self {
        CoreHandle { lease, core_lock, store, read_permits: Semaphore::new(MAX_READS_PER_BATCH) }
    }

    /// Whether this daemon may still act as the active one.
    pub fn is_active(&self) -> bool {
        self.lease.as_ref().is_none_or(|lease| lease.holds())
    }

    /// Ends the core's thread, and after its last write the store's.
    pub fn stop(&self) {
        self.core_lock.send(Message::Stop);
    }

    async fn receive<T>(
        &self,
        answer: oneshot::Receiver<Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        match answer.await {
            Ok(answer) if self.is_active() => answer,
            _ => Err(Refusal::Stopping),
        }
    }

    /// Sends an input that has no reply.
    pub fn send(&self, input: Input) {
        self.core_lock.send(Message::Input(input));
    }

    /// Sends an input, and waits for its reply.
    pub async fn call<T: Send + 'static>(
        &self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        let input = input(ReplyTo::new(|answer| drop(sender.send(answer))));
        self.send(input);
        self.receive(receiver).await
    }

    /// Like [`CoreHandle::call`], but runs the round on this thread if the core is idle. So the
    /// input may overtake those that were sent before it.
    pub async fn run_inline<T: Send + 'static>(
        &self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        self.core_lock.run_or_send(input(ReplyTo::new(|answer| drop(sender.send(answer)))));
        self.receive(receiver).await
    }

    /// Reads the core between two rounds of placement. `read` must be brief: take a long list with
    /// [`CoreHandle::read_pages`].
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Core) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let _permit = self.read_permits.acquire().await;
        let (sender, receiver) = oneshot::channel();
        let read = Box::new(|core: &Core| drop(sender.send(read(core))));
        self.core_lock.send(Message::Read(read));
        self.receive(receiver).await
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
        let mut items = Vec::new();
        let mut cursor = None;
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

    /// Gives the core a completed application that has left its memory, if the store has it.
    pub async fn load_completed(&self, id: ApplicationId) -> Result<(), Refusal> {
        let Some(store) = &self.store else { return Ok(()) };
        if self.read(move |core| Ok(core.may_be_in_store(id))).await? {
            let unreadable = |cause| {
                Refusal::Rejected(format!("{id} cannot be looked up in the store: {cause}"))
            };
            if let Some(saved) = store.ended(id).await.map_err(unreadable)? {
                self.send(Input::ApplicationLoaded(Box::new(saved)));
            }
        }
        Ok(())
    }

    /// How long the core took over each round: its inputs, placement and reads.
    pub fn round_latencies(&self) -> Latencies {
        *self.core_lock.status.rounds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the attempt has begun and not ended. This does not wait for the core.
    pub fn is_live(&self, attempt: AttemptId) -> bool {
        self.core_lock.status.live_attempts.contains(&attempt)
    }
}
