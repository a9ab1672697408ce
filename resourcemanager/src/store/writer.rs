//! The thread that owns the store. Everything that arrives during one write is combined into the
//! next.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use spinnery_records::ApplicationId;
use spinnery_tls::CertificateAuthority;
use tokio::sync::{Semaphore, oneshot};

use super::Store;
use crate::core::{Batch, Record, SavedApplication};
use crate::delegation::DelegationChanges;
use crate::keys::{ClientTokenSecret, SavedKeys};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The most reads that may come between two writes.
const MAX_READS_PER_WRITE: usize = 4;

/// The result of a write: the number of the last batch that is stored, or the error.
pub type Outcome = io::Result<u64>;

enum Message {
    Save(Batch),
    Run(Box<dyn FnOnce(&mut Store) + Send>),
    Close,
}

/// A handle for sending writes and reads to the store's thread.
pub struct StoreHandle {
    messages: mpsc::Sender<Message>,
    /// Limits the queued reads, so that they cannot delay writes for long.
    read_permits: Semaphore,
}

/// The records of the batches that are not stored yet. A later record replaces an earlier one of
/// the same kind and id, so a failing disk does not make them pile up.
#[derive(Default)]
pub struct PendingWrites {
    records: BTreeMap<RecordKey, Record>,
    last_batch: u64,
}

/// Identifies the records that replace each other.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum RecordKey {
    Launch(ApplicationId),
    Application(ApplicationId),
    Labels,
    Drains,
    Nodes,
    Ledgers,
}

impl PendingWrites {
    pub fn add(&mut self, batch: Batch) {
        self.last_batch = batch.number;
        for record in batch.records {
            let key = record_key(&record);
            let record = match (self.records.get(&key), record) {
                // The record that it amends has yet to be written.
                (Some(Record::Application(_)), Record::Amendment(saved)) => {
                    Record::Application(saved)
                }
                (_, record) => record,
            };
            self.records.insert(key, record);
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
    /// Starts the thread, which calls `report` after each write. It ends after
    /// [`StoreHandle::close`], and then drops the store.
    pub fn start(
        store: Store,
        report: impl FnMut(Outcome) + Send + 'static,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let (messages, received) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store".into());
        let thread = thread.spawn(move || run_writer(store, &received, report))?;
        Ok((StoreHandle { messages, read_permits: Semaphore::new(MAX_READS_PER_WRITE) }, thread))
    }

    /// Queues a batch for writing.
    pub fn save(&self, batch: Batch) {
        let _ = self.messages.send(Message::Save(batch));
    }

    pub fn close(&self) {
        let _ = self.messages.send(Message::Close);
    }

    pub async fn save_keys(&self, keys: SavedKeys) -> io::Result<()> {
        self.run_on_thread(move |store| store.save_keys(&keys)).await
    }

    pub async fn save_client_token_secret(&self, secret: ClientTokenSecret) -> io::Result<()> {
        self.run_on_thread(move |store| store.save_client_token_secret(&secret)).await
    }

    pub async fn save_certificate_authority(
        &self,
        authority: Arc<CertificateAuthority>,
    ) -> io::Result<()> {
        self.run_on_thread(move |store| store.save_certificate_authority(&authority)).await
    }

    pub async fn save_delegation(&self, changes: DelegationChanges) -> io::Result<()> {
        self.run_on_thread(move |store| store.save_delegation(&changes)).await
    }

    /// Reads the last record of a completed application from the store.
    pub async fn ended(&self, id: ApplicationId) -> io::Result<Option<SavedApplication>> {
        let _permit = self.read_permits.acquire().await;
        self.run_on_thread(move |store| store.ended(id)).await
    }

    async fn run_on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, receiver) = oneshot::channel();
        let _ = self.messages.send(Message::Run(Box::new(|store| drop(sender.send(work(store))))));
        receiver.await.map_err(|_| io::Error::other("the store is closed"))?
    }
}

fn run_writer(
    mut store: Store,
    messages: &mpsc::Receiver<Message>,
    mut report: impl FnMut(Outcome),
) {
    let mut unwritten = PendingWrites::default();
    let mut retry_at: Option<Instant> = None;
    loop {
        let timeout =
            retry_at.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        let first = match messages.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => Some(Message::Close),
            received => received.ok(),
        };
        let mut tasks = Vec::new();
        let mut is_closing = false;
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Save(batch) => unwritten.add(batch),
                Message::Run(work) => tasks.push(work),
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
        tasks.into_iter().for_each(|work| work(&mut store));
    }
}

fn record_key(record: &Record) -> RecordKey {
    match record {
        Record::Launch(id, _) => RecordKey::Launch(*id),
        Record::Application(saved) | Record::Amendment(saved) => RecordKey::Application(saved.id()),
        Record::Labels(_) => RecordKey::Labels,
        Record::Drains(_) => RecordKey::Drains,
        Record::Nodes(_) => RecordKey::Nodes,
        Record::Ledgers(_) => RecordKey::Ledgers,
    }
}
