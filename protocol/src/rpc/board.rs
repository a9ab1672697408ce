//! Serves many connections, none of which has a task.
//!
//! Every node and master keeps a connection, which is idle nearly always. A task, a timer and a
//! place in the runtime's reactor for each would be a fifth of the ResourceManager's memory.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use mio::{Events, Token};
use slab::Slab;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::warn;

use super::connection::Connection;
use super::router::{Port, Service};
use super::turns::Turns;
use super::watch::Watch;

/// How many events, or messages, are taken at once.
const BATCH: usize = 1024;

pub enum Message<S: Service> {
    Arrival(Box<Connection<S>>),
    /// What a connection's calls wait for has happened.
    Wake(usize),
    SecondsPassed(u16),
}

pub struct Board<S: Service> {
    port: Arc<Port<S>>,
    sockets: Watch,
    events: Events,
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

impl<S: Service> Turns for Board<S> {
    fn take_turn(&mut self, context: &mut Context<'_>, slice: Duration) -> io::Result<bool> {
        if self.due.is_empty() && !self.gather(context)? {
            return Ok(false);
        }
        let began = Instant::now();
        while let Some(line) = self.due.pop_front() {
            self.serve(line);
            if !self.due.is_empty() && began.elapsed() >= slice {
                return Ok(true);
            }
        }
        self.gather(context)
    }
}

impl<S: Service> Board<S> {
    pub fn new(port: Arc<Port<S>>) -> io::Result<Self> {
        let (mailbox, messages) = unbounded_channel();
        Ok(Board {
            port,
            sockets: Watch::new()?,
            events: Events::with_capacity(BATCH),
            lines: Slab::new(),
            due: VecDeque::new(),
            messages,
            mailbox,
        })
    }

    /// Finds the lines that are due. It says whether anything happened, for only if nothing did is
    /// `context` sure to be woken.
    fn gather(&mut self, context: &mut Context<'_>) -> io::Result<bool> {
        let mut has_news = self.sockets.poll_fill(context, &mut self.events)?.is_ready();
        for event in &self.events {
            if let Some((connection, _)) = self.lines.get_mut(event.token().0) {
                connection.socket.note(event);
                self.due.push_back(event.token().0);
            }
        }
        self.events.clear();
        for _ in 0..BATCH {
            let Poll::Ready(Some(message)) = self.messages.poll_recv(context) else { break };
            self.take(message);
            has_news = true;
        }
        Ok(has_news)
    }

    fn take(&mut self, message: Message<S>) {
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
