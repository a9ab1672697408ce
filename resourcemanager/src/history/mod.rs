//! What the ResourceManager remembers of the recent past, which the core has no use for.
//!
//! All of it is bounded, is kept in memory only, and starts empty whenever this ResourceManager
//! becomes active.

mod containers;
mod utilization;

pub use containers::{EndedContainer, EndedContainers, MAX_PER_APPLICATION};
pub use utilization::{Levels, Sample, UtilizationHistory};

use crate::core::Event;
use crate::events::EventConsumer;

/// The records of the recent past that the pages show.
#[derive(Default)]
pub struct History {
    pub containers: EndedContainers,
    pub utilization: UtilizationHistory,
}

impl EventConsumer for History {
    fn consume(&self, events: &[Event]) {
        self.containers.record(events);
    }
}
