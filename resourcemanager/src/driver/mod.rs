//! Runs the core against the real clock, and lets the edges reach it.

mod handle;
mod rounds;

use std::sync::{Arc, mpsc};
use std::time::{Instant, SystemTime};

use spinnery_records::Timestamp;

use crate::core::{Core, Input};
use crate::ha::Lease;
pub use handle::CoreHandle;
pub use rounds::{CoreThread, Errands};

type Read = Box<dyn FnOnce(&Core) + Send>;

enum Message {
    Input(Input),
    Read(Read),
    /// The core has something to do sooner than its thread thinks.
    Wake,
    Stop,
}

/// The way to a core whose thread has not started yet.
pub struct Mailbox {
    sender: mpsc::Sender<Message>,
    receiver: mpsc::Receiver<Message>,
    lease: Option<Arc<Lease>>,
}

impl Mailbox {
    /// Once the lease has run out, nothing that the core says gets through.
    pub fn new(lease: Option<Arc<Lease>>) -> Self {
        let (sender, receiver) = mpsc::channel();
        Mailbox { sender, receiver, lease }
    }

    pub fn teller(&self) -> impl Fn(Input) + Send + use<> {
        let sender = self.sender.clone();
        move |input| drop(sender.send(Message::Input(input)))
    }
}

/// Wall-clock time that a change of the system's clock cannot turn back or leap forward, which
/// would expire every master and node at once.
#[derive(Clone, Copy)]
pub struct Clock {
    started_at: Timestamp,
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Clock { started_at: SystemTime::now().into(), started: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        self.started_at + self.started.elapsed()
    }
}
