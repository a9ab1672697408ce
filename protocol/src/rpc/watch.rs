//! Many sockets, which the runtime sees as one.
#![allow(unsafe_code)]

use std::io;
use std::time::Duration;

use mio::{Events, Poll, Registry};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Watch(AsyncFd<Poll>);

impl Watch {
    pub fn new() -> io::Result<Self> {
        let sockets = Poll::new()?;
        // SAFETY: a `Poll` keeps one descriptor open for its whole life, and is never replaced here.
        Ok(Watch(unsafe { AsyncFd::register_with_interest(sockets, Interest::READABLE) }?))
    }

    pub fn registry(&self) -> &Registry {
        self.0.get_ref().registry()
    }

    /// Waits for events, and says whether there may be more than fit. It is safe to cancel.
    pub async fn fill(&mut self, events: &mut Events) -> io::Result<bool> {
        let mut ready = self.0.readable_mut().await?;
        // It does not sleep, so no signal can interrupt it.
        ready.get_inner_mut().poll(events, Some(Duration::ZERO))?;
        let is_full = events.iter().count() == events.capacity();
        if !is_full {
            ready.clear_ready();
        }
        Ok(is_full)
    }
}
