//! What one user or master may have of a port, so that a flood from one delays no other.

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
    warning: Once,
}

/// A call's right to wait for its turn.
pub struct Place<'a> {
    share: &'a Share,
    bytes: usize,
    _permit: SemaphorePermit<'a>,
}

impl Shares {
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

    pub async fn in_turn<T>(&self, bytes: usize, work: impl Future<Output = T>) -> T {
        let _turn = self.turns.acquire_many(weight(bytes >> 14, TURNS)).await;
        work.await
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
    pub async fn run<T>(self, call: impl Future<Output = T>) -> T {
        self.share.in_turn(self.bytes, call).await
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
        let mut large = Box::pin(share.place(1 << 20).unwrap().run(std::future::pending::<()>()));
        assert_eq!(large.as_mut().now_or_never(), None);
        assert_eq!(share.place(1).unwrap().run(async {}).now_or_never(), None);
        drop(large);
        assert_eq!(share.place(1).unwrap().run(async {}).now_or_never(), Some(()));
    }

    #[test]
    fn names_that_have_gone_are_forgotten() {
        let shares = Shares::default();
        (0..10_000).for_each(|number| drop(shares.of(number.to_string())));
        assert!(shares.0.lock().unwrap().capacity() < 100);
    }
}
