//! One task that serves many connections.
//!
//! Every node and master keeps a connection, which is idle nearly always. A task, a timer and a
//! place in the runtime's reactor for each would be a fifth of the ResourceManager's memory.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use mio::{Events, Token};
use slab::Slab;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{unconstrained, yield_now};
use tracing::warn;

use super::connection::Connection;
use super::router::{Port, Service};
use super::watch::Watch;

/// How many events, or messages, are taken at once.
const BATCH: usize = 1024;
/// Other tasks get the thread after this long. By a count, a port whose calls are brief would fall
/// behind one whose calls are long.
const SLICE: Duration = Duration::from_micros(50);

pub enum Message<S: Service> {
    Arrival(Box<Connection<S>>),
    /// What a connection's calls wait for has happened.
    Wake(usize),
    SecondsPassed(u16),
}

pub struct Board<S: Service> {
    port: Arc<Port<S>>,
    sockets: Watch,
    lines: Slab<(Connection<S>, Waker)>,
    /// The lines that have something to do.
    due: VecDeque<usize>,
    messages: UnboundedReceiver<Message<S>>,
    pub mailbox: UnboundedSender<Message<S>>,
}

/// Wakes one connection.
struct Bell<S: Service> {
    line: usize,
    mailbox: UnboundedSender<Message<S>>,
}

impl<S: Service> Wake for Bell<S> {
    fn wake(self: Arc<Self>) {
        let _ = self.mailbox.send(Message::Wake(self.line));
    }
}

impl<S: Service> Board<S> {
    pub fn new(port: Arc<Port<S>>) -> io::Result<Self> {
        let (mailbox, messages) = unbounded_channel();
        Ok(Board {
            port,
            sockets: Watch::new()?,
            lines: Slab::new(),
            due: VecDeque::new(),
            messages,
            mailbox,
        })
    }

    pub async fn run(mut self) -> io::Result<Infallible> {
        let (mut events, mut messages) = (Events::with_capacity(BATCH), Vec::new());
        loop {
            let has_more = tokio::select! {
                has_more = self.sockets.fill(&mut events) => has_more?,
                _ = self.messages.recv_many(&mut messages, BATCH) => false,
            };
            self.take(&mut events, &mut messages);
            // Tokio's budget is meant for one conversation, and would run out amid these.
            while unconstrained(async { self.serve_for_a_slice() }).await {
                yield_now().await;
            }
            if has_more || !self.messages.is_empty() {
                yield_now().await;
            }
        }
    }

    /// Says whether some are still due.
    fn serve_for_a_slice(&mut self) -> bool {
        let began = Instant::now();
        while let Some(line) = self.due.pop_front() {
            self.serve(line);
            if !self.due.is_empty() && began.elapsed() >= SLICE {
                return true;
            }
        }
        false
    }

    fn take(&mut self, events: &mut Events, messages: &mut Vec<Message<S>>) {
        for event in &*events {
            if let Some((connection, _)) = self.lines.get_mut(event.token().0) {
                connection.socket.note(event);
                self.due.push_back(event.token().0);
            }
        }
        events.clear();
        for message in messages.drain(..) {
            match message {
                Message::Arrival(connection) => self.connect(*connection),
                Message::Wake(line) => self.due.push_back(line),
                Message::SecondsPassed(seconds) => {
                    for (_, (connection, waker)) in &mut self.lines {
                        if connection.age(seconds) {
                            waker.wake_by_ref();
                        }
                    }
                }
            }
        }
    }

    /// A new socket has an event at once, since it can be written to.
    fn connect(&mut self, connection: Connection<S>) {
        let line = self.lines.vacant_key();
        let bell = Arc::new(Bell { line, mailbox: self.mailbox.clone() });
        self.lines.insert((connection, bell.into()));
        let registry = self.sockets.registry();
        if let Err(error) = self.lines[line].0.socket.register(registry, Token(line)) {
            warn!(%error, "cannot watch a connection");
            self.disconnect(line);
        }
    }

    fn serve(&mut self, line: usize) {
        let Some((connection, waker)) = self.lines.get_mut(line) else { return };
        let poll = || connection.poll(&self.port, &mut Context::from_waker(waker));
        // A fault in a handler costs one connection, as it would in a task of its own.
        if !matches!(catch_unwind(AssertUnwindSafe(poll)), Ok(Poll::Pending)) {
            self.disconnect(line);
        }
    }

    fn disconnect(&mut self, line: usize) {
        self.port.connections.fetch_sub(1, Ordering::Relaxed);
        self.lines.remove(line);
    }
}
