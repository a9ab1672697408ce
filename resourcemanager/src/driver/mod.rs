//! Runs the core against the real clock, and lets the service layer reach it through a
//! [`CoreHandle`].

mod clock;
mod handle;
mod rounds;

use std::sync::{Arc, mpsc};

use crate::core::{Core, Input};
use crate::ha::Lease;
pub use clock::{Clock, ClockMonitor};
pub use handle::CoreHandle;
pub use rounds::{CoreThread, WorkQueues};

type Read = Box<dyn FnOnce(&Core) + Send>;

/// What the core's thread receives.
#[expect(clippy::large_enum_variant, reason = "a box would cost every input an allocation")]
enum Message {
    Input(Input),
    Read(Read),
    /// The core has something to do sooner than its thread thinks.
    Wake,
    Stop,
}

/// The channel to a core whose thread has not started yet. The store's thread needs it first.
pub struct Inbox {
    sender: mpsc::Sender<Message>,
    receiver: mpsc::Receiver<Message>,
    lease: Option<Arc<Lease>>,
}

impl Inbox {
    /// Once `lease` has run out, no result of the core reaches its caller.
    pub fn new(lease: Option<Arc<Lease>>) -> Self {
        let (sender, receiver) = mpsc::channel();
        Inbox { sender, receiver, lease }
    }

    /// A function that sends inputs to the core.
    pub fn input_sender(&self) -> impl Fn(Input) + Send + use<> {
        let sender = self.sender.clone();
        move |input| drop(sender.send(Message::Input(input)))
    }
}
