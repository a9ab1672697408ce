//! What one user or AM may have of a port, so that a flood from one delays no other.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tracing::warn;

use crate::{Exception, ExceptionClass};

const MAX_CONNECTIONS: usize = 1024;
/// For calls that run or wait. A call takes one more for each mebibyte.
const PLACES: usize = 512;
/// For calls that run. A call takes one more for each 16 KiB, so a large one runs alone.
const TURNS: usize = 16;
/// A caller who tries again at once is slowed by this.
const REFUSAL_DELAY: Duration = Duration::from_millis(250);

/// The shares of those who are connected, by name.
#[derive(Default)]
pub struct Shares(Mutex<HashMap<String, Weak<Share>>>);

pub struct Share {
    name: String,
    connections: Arc<Semaphore>,
    places: Semaphore,
    turns: Semaphore,
    /// A list keeps a thread busy, so a second at once would only take another caller's time.
    list_turn: Semaphore,
    warning: Once,
}

/// A call's right to wait for its turn.
pub struct Place<'a> {
    share: &'a Share,
    bytes: usize,
    _permit: SemaphorePermit<'a>,
}

/// A call's right to run. It is never `None`, since the semaphores are never closed.
pub type Turn<'a> = Option<SemaphorePermit<'a>>;

impl Shares {
    pub fn name_of_user(user: &str) -> String {
        format!("user {user}")
    }

    pub fn of(&self, name: String) -> Arc<Share> {
        let mut shares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = shares.get(&name).and_then(Weak::upgrade) {
            return share;
        }
        if shares.len() == shares.capacity() {
            shares.retain(|_, share| share.strong_count() > 0);
            let in_use = shares.len();
            shares.reserve(in_use);
        }
        let share = Arc::new(Share {
            name: name.clone(),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            places: Semaphore::new(PLACES),
            turns: Semaphore::new(TURNS),
            list_turn: Semaphore::new(1),
            warning: Once::new(),
        });
        shares.insert(name, Arc::downgrade(&share));
        share
    }
}

impl Share {
    pub(super) fn connect(&self) -> Result<OwnedSemaphorePermit, Exception> {
        let seat = Arc::clone(&self.connections).try_acquire_owned();
        seat.map_err(|_| self.refusal(MAX_CONNECTIONS, "connections"))
    }

    pub fn place(&self, bytes: usize) -> Option<Place<'_>> {
        let permit = self.places.try_acquire_many(weight(bytes >> 20, PLACES)).ok()?;
        Some(Place { share: self, bytes, _permit: permit })
    }

    pub async fn list_turn(&self) -> Turn<'_> {
        self.list_turn.acquire().await.ok()
    }

    /// The answer to a call that got no place.
    pub async fn turn_away(&self) -> Exception {
        tokio::time::sleep(REFUSAL_DELAY).await;
        self.refusal(PLACES, "calls, or mebibytes of them,")
    }

    fn refusal(&self, limit: usize, of_what: &str) -> Exception {
        let name = &self.name;
        self.warning.call_once(|| warn!(?name, "a caller floods a port, and is told to try later"));
        ExceptionClass::RETRIABLE.with(format_args!(
            "Server too busy: {name} may have {limit} {of_what} at this port at once. Try again later."
        ))
    }
}

impl Place<'_> {
    pub async fn turn(&self) -> Turn<'_> {
        let turn = self.share.turns.acquire_many(weight(self.bytes >> 14, TURNS)).await;
        // A call that needs no wait would never keep its turn from another. Then all of a flood's
        // connections would stand in the thread's own line, before everybody else.
        if self.share.connections.available_permits() < MAX_CONNECTIONS - 1 {
            tokio::task::yield_now().await;
        }
        turn.ok()
    }
}

fn weight(extra: usize, most: usize) -> u32 {
    (1 + extra).min(most) as u32
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn connections_and_bytes_are_counted_for_each_name() {
        let shares = Shares::default();
        let alice = shares.of("alice".into());
        let mut seats: Vec<_> = (0..MAX_CONNECTIONS).map(|_| alice.connect().unwrap()).collect();
        let refusal = shares.of("alice".into()).connect().unwrap_err();
        assert_eq!(refusal.class, ExceptionClass::RETRIABLE);
        assert!(shares.of("bob".into()).connect().is_ok());
        seats.pop();
        assert!(alice.connect().is_ok());

        let large: Vec<_> = std::iter::from_fn(|| alice.place(127 << 20)).collect();
        assert_eq!(large.len(), 4);
    }

    #[test]
    fn a_large_call_runs_alone() {
        let share = Shares::default().of("alice".into());
        let large = share.place(1 << 20).unwrap();
        let small = share.place(1).unwrap();
        let turn = large.turn().now_or_never().unwrap();
        assert!(small.turn().now_or_never().is_none());
        drop(turn);
        assert!(small.turn().now_or_never().is_some());
    }

    #[test]
    fn names_that_have_gone_are_forgotten() {
        let shares = Shares::default();
        (0..10_000).for_each(|number| drop(shares.of(number.to_string())));
        assert!(shares.0.lock().unwrap().capacity() < 100);
    }
}
