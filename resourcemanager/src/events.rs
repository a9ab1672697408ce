//! Carries the core's lifecycle events to their consumers, off the scheduling thread.
//!
//! A channel would wake the consumers' thread after every round that has an event, and that costs
//! more than a small round does. So the driver only appends a round's events to a buffer. One task
//! takes the whole buffer, at most once in [`DELIVERY_INTERVAL`], and shows it to each consumer.
//!
//! Scheduling never waits for a consumer. While [`MAX_PENDING`] events wait, those of later rounds
//! are dropped, and the log says how many.

use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tracing::warn;

use crate::core::Event;

const DELIVERY_INTERVAL: Duration = Duration::from_millis(20);
const MAX_PENDING: usize = 250_000;

/// A reader of the core's events, such as the record of ended containers.
pub trait EventConsumer: Send + Sync {
    /// Takes the next events, in the order in which they happened. It must not block, since all
    /// consumers share one task.
    fn consume(&self, events: &[Event]);
}

/// The events that the core has emitted and the consumers have not seen yet.
#[derive(Default)]
pub struct EventQueue {
    pending: Mutex<Pending>,
    has_pending: Notify,
}

#[derive(Default)]
struct Pending {
    events: Vec<Event>,
    dropped: usize,
}

impl EventQueue {
    /// Adds the events of one round, or drops them all if the queue is full.
    pub fn push(&self, mut events: Vec<Event>) {
        let mut pending = self.lock();
        if pending.events.is_empty() {
            pending.events = events;
            drop(pending);
            self.has_pending.notify_one();
        } else if pending.events.len() < MAX_PENDING {
            pending.events.append(&mut events);
        } else {
            pending.dropped += events.len();
        }
    }

    /// Shows every event to every consumer. It never returns.
    pub async fn deliver(&self, consumers: &[Arc<dyn EventConsumer>]) {
        loop {
            self.has_pending.notified().await;
            self.deliver_pending(consumers);
            tokio::time::sleep(DELIVERY_INTERVAL).await;
        }
    }

    fn deliver_pending(&self, consumers: &[Arc<dyn EventConsumer>]) {
        let Pending { events, dropped } = take(&mut *self.lock());
        if dropped > 0 {
            warn!("{dropped} lifecycle events were dropped, because their consumers fell behind");
        }
        for consumer in consumers {
            consumer.consume(&events);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use spinnery_records::{ApplicationId, Timestamp};

    use super::*;
    use crate::core::EventKind;

    #[derive(Default)]
    struct Times(Mutex<Vec<u64>>);

    impl EventConsumer for Times {
        fn consume(&self, events: &[Event]) {
            self.0.lock().unwrap().extend(events.iter().map(|event| event.at.0));
        }
    }

    fn round(at: u64, count: usize) -> Vec<Event> {
        let id = ApplicationId { cluster_timestamp: 1, number: 1 };
        vec![Event { at: Timestamp(at), kind: EventKind::ApplicationStarted { id } }; count]
    }

    #[test]
    fn a_full_queue_drops_whole_rounds_until_its_consumers_catch_up() {
        let queue = EventQueue::default();
        let times = Arc::new(Times::default());
        let consumers = [Arc::clone(&times) as Arc<dyn EventConsumer>];
        queue.push(round(1, MAX_PENDING - 1));
        queue.push(round(2, 2));
        queue.push(round(3, 5));
        assert_eq!(queue.lock().dropped, 5);
        queue.deliver_pending(&consumers);
        queue.push(round(4, 1));
        queue.deliver_pending(&consumers);
        assert_eq!(times.0.lock().unwrap()[MAX_PENDING - 2..], [1, 2, 2, 4]);
    }
}
