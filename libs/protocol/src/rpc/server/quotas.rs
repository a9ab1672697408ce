//! Limits on how much of a port one user or ApplicationMaster may use, so that a flood of calls
//! from one does not delay the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tracing::warn;

use crate::{Exception, ExceptionClass};

const MAX_CONNECTIONS: usize = 1024;
/// The most calls that wait or run. A call counts once more for each mebibyte of its request.
const MAX_QUEUED: usize = 512;
/// The most calls that run. A call counts once more for each 16 KiB, so a large one runs alone.
const MAX_RUNNING: usize = 16;
/// How long a rejection is held back, to slow a caller that retries at once.
const REJECTION_DELAY: Duration = Duration::from_millis(250);

/// The quotas of the callers that are connected to one port, by name.
#[derive(Default)]
pub struct Quotas(Mutex<HashMap<String, Weak<Quota>>>);

/// One caller's allowance of connections, queued calls and running calls.
pub struct Quota {
    name: String,
    connections: Arc<Semaphore>,
    queued: Semaphore,
    running: Semaphore,
    /// A long list keeps a thread busy, so each caller may run only one at a time.
    running_list: Semaphore,
    warning: Once,
}

/// A call that its quota has accepted, and that must get a permit before it runs.
pub struct QueuedCall<'a> {
    quota: &'a Quota,
    bytes: usize,
    _permit: SemaphorePermit<'a>,
}

/// A call's permission to run. It is never `None`, because the semaphores are never closed.
pub type RunPermit<'a> = Option<SemaphorePermit<'a>>;

impl Quotas {
    pub fn name_of_user(user: &str) -> String {
        format!("user {user}")
    }

    pub fn get(&self, name: String) -> Arc<Quota> {
        let mut quotas = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(quota) = quotas.get(&name).and_then(Weak::upgrade) {
            return quota;
        }
        if quotas.len() == quotas.capacity() {
            quotas.retain(|_, quota| quota.strong_count() > 0);
            let in_use = quotas.len();
            quotas.reserve(in_use);
        }
        let quota = Arc::new(Quota {
            name: name.clone(),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            queued: Semaphore::new(MAX_QUEUED),
            running: Semaphore::new(MAX_RUNNING),
            running_list: Semaphore::new(1),
            warning: Once::new(),
        });
        quotas.insert(name, Arc::downgrade(&quota));
        quota
    }
}

impl Quota {
    pub(super) fn connect(&self) -> Result<OwnedSemaphorePermit, Exception> {
        let permit = Arc::clone(&self.connections).try_acquire_owned();
        permit.map_err(|_| self.refusal(MAX_CONNECTIONS, "connections"))
    }

    pub fn enqueue(&self, bytes: usize) -> Option<QueuedCall<'_>> {
        let permit = self.queued.try_acquire_many(weight(bytes >> 20, MAX_QUEUED)).ok()?;
        Some(QueuedCall { quota: self, bytes, _permit: permit })
    }

    pub async fn list_permit(&self) -> RunPermit<'_> {
        self.running_list.acquire().await.ok()
    }

    /// The exception for a call that could not be queued.
    pub async fn reject(&self) -> Exception {
        tokio::time::sleep(REJECTION_DELAY).await;
        self.refusal(MAX_QUEUED, "calls, or mebibytes of them,")
    }

    fn refusal(&self, limit: usize, of_what: &str) -> Exception {
        let name = &self.name;
        self.warning.call_once(|| warn!(?name, "a caller floods a port, and is told to try later"));
        ExceptionClass::RETRIABLE.with(format_args!(
            "Server too busy: {name} may have {limit} {of_what} at this port at once. Try again later."
        ))
    }
}

impl QueuedCall<'_> {
    pub async fn run_permit(&self) -> RunPermit<'_> {
        let permit = self.quota.running.acquire_many(weight(self.bytes >> 14, MAX_RUNNING)).await;
        // A call that never waits would release its permit before the next one asks, so the limit
        // would not hold back a flood: all its connections would be ahead of everybody else in the
        // runtime's queue. Yielding while the permit is held makes them wait on the semaphore.
        if self.quota.connections.available_permits() < MAX_CONNECTIONS - 1 {
            tokio::task::yield_now().await;
        }
        permit.ok()
    }
}

fn weight(extra: usize, maximum: usize) -> u32 {
    (1 + extra).min(maximum) as u32
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn connections_and_bytes_are_counted_for_each_name() {
        let quotas = Quotas::default();
        let alice = quotas.get("alice".into());
        let mut permits: Vec<_> = (0..MAX_CONNECTIONS).map(|_| alice.connect().unwrap()).collect();
        let refusal = quotas.get("alice".into()).connect().unwrap_err();
        assert_eq!(refusal.class, ExceptionClass::RETRIABLE);
        assert!(quotas.get("bob".into()).connect().is_ok());
        permits.pop();
        assert!(alice.connect().is_ok());

        let large: Vec<_> = std::iter::from_fn(|| alice.enqueue(127 << 20)).collect();
        assert_eq!(large.len(), 4);
    }

    #[test]
    fn a_large_call_runs_alone() {
        let quota = Quotas::default().get("alice".into());
        let large = quota.enqueue(1 << 20).unwrap();
        let small = quota.enqueue(1).unwrap();
        let permit = large.run_permit().now_or_never().unwrap();
        assert!(small.run_permit().now_or_never().is_none());
        drop(permit);
        assert!(small.run_permit().now_or_never().is_some());
    }

    #[test]
    fn quotas_without_connections_are_forgotten() {
        let quotas = Quotas::default();
        (0..10_000).for_each(|number| drop(quotas.get(number.to_string())));
        assert!(quotas.0.lock().unwrap().capacity() < 100);
    }
}
