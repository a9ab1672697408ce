//! The thread that owns the store. All that arrives during one write goes into the next.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use spinnery_records::ApplicationId;
use tokio::sync::{Semaphore, oneshot};

use super::Store;
use crate::core::{Batch, Record, SavedApplication};
use crate::keys::SavedKeys;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How many look-ups may come between two writes.
const MAX_READS_PER_WRITE: usize = 4;

/// The number of the last batch that is now stored, or why the batches are not.
pub type Outcome = io::Result<u64>;

enum Message {
    Save(Batch),
    Use(Box<dyn FnOnce(&mut Store) + Send>),
    Close,
}

pub struct StoreHandle {
    messages: mpsc::Sender<Message>,
    read_turns: Semaphore,
}

/// The batches that are not stored yet. A later record replaces an earlier one, so a failing disk
/// costs no more memory as time goes on.
#[derive(Default)]
pub struct Unwritten {
    records: BTreeMap<Slot, Record>,
    last_batch: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Launch(ApplicationId),
    Application(ApplicationId),
    Labels,
    Drains,
    Nodes,
    Ledgers,
}

impl Unwritten {
    pub fn add(&mut self, batch: Batch) {
        self.last_batch = batch.number;
        for record in batch.records {
            let slot = slot(&record);
            let record = match (self.records.get(&slot), record) {
                // The record that it amends has yet to be written.
                (Some(Record::Application(_)), Record::Amendment(saved)) => {
                    Record::Application(saved)
                }
                (_, record) => record,
            };
            self.records.insert(slot, record);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn write_to(&mut self, store: &mut Store) -> Outcome {
        store.save(self.records.values())?;
        self.records.clear();
        Ok(self.last_batch)
    }
}

impl StoreHandle {
    /// The thread ends after [`StoreHandle::close`], and lets go of the store then.
    pub fn start(
        store: Store,
        report: impl FnMut(Outcome) + Send + 'static,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let (messages, received) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store".into());
        let thread = thread.spawn(move || keep_writing(store, &received, report))?;
        Ok((StoreHandle { messages, read_turns: Semaphore::new(MAX_READS_PER_WRITE) }, thread))
    }

    pub fn save(&self, batch: Batch) {
        let _ = self.messages.send(Message::Save(batch));
    }

    pub fn close(&self) {
        let _ = self.messages.send(Message::Close);
    }

    pub async fn save_keys(&self, keys: SavedKeys) -> io::Result<()> {
        self.using(move |store| store.save_keys(&keys)).await
    }

    pub async fn ended(&self, id: ApplicationId) -> io::Result<Option<SavedApplication>> {
        let _turn = self.read_turns.acquire().await;
        self.using(move |store| store.ended(id)).await
    }

    async fn using<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, receiver) = oneshot::channel();
        let _ = self.messages.send(Message::Use(Box::new(|store| drop(sender.send(work(store))))));
        receiver.await.map_err(|_| io::Error::other("the store is closed"))?
    }
}

fn keep_writing(
    mut store: Store,
    messages: &mpsc::Receiver<Message>,
    mut report: impl FnMut(Outcome),
) {
    let mut unwritten = Unwritten::default();
    let mut retry_at: Option<Instant> = None;
    loop {
        let timeout =
            retry_at.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        let first = match messages.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => Some(Message::Close),
            received => received.ok(),
        };
        let mut uses = Vec::new();
        let mut is_closing = false;
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Save(batch) => unwritten.add(batch),
                Message::Use(work) => uses.push(work),
                Message::Close => is_closing = true,
            }
        }
        if !unwritten.is_empty() && (is_closing || retry_at.is_none_or(|due| due <= Instant::now()))
        {
            let outcome = unwritten.write_to(&mut store);
            retry_at = outcome.is_err().then(|| Instant::now() + RETRY_PAUSE);
            report(outcome);
        }
        if is_closing {
            return;
        }
        uses.into_iter().for_each(|work| work(&mut store));
    }
}

fn slot(record: &Record) -> Slot {
    match record {
        Record::Launch(id, _) => Slot::Launch(*id),
        Record::Application(saved) | Record::Amendment(saved) => Slot::Application(saved.id()),
        Record::Labels(_) => Slot::Labels,
        Record::Drains(_) => Slot::Drains,
        Record::Nodes(_) => Slot::Nodes,
        Record::Ledgers(_) => Slot::Ledgers,
    }
}
