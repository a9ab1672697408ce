//! Many sockets, which the runtime sees as one.
#![allow(unsafe_code)]

use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use mio::{Events, Registry};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Watch(AsyncFd<mio::Poll>);

impl Watch {
    pub fn new() -> io::Result<Self> {
        let sockets = mio::Poll::new()?;
        // SAFETY: a `Poll` keeps one descriptor open for its whole life, and is never replaced here.
        Ok(Watch(unsafe { AsyncFd::register_with_interest(sockets, Interest::READABLE) }?))
    }

    pub fn registry(&self) -> &Registry {
        self.0.get_ref().registry()
    }

    /// What does not fit in `events` comes with the next call.
    pub fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        events: &mut Events,
    ) -> Poll<io::Result<()>> {
        let mut ready = ready!(self.0.poll_read_ready_mut(context))?;
        // It does not sleep, so no signal can interrupt it.
        ready.get_inner_mut().poll(events, Some(Duration::ZERO))?;
        if events.iter().count() < events.capacity() {
            ready.clear_ready();
        }
        Poll::Ready(Ok(()))
    }
}
