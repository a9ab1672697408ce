//! The heartbeat responses of one node.

use std::sync::Arc;

use crate::core::journal::Journal;
use crate::core::{HeartbeatResponse, next_response_id};

/// What a node's next response will say, and the last one, in case that has to be repeated. Most
/// responses are empty, and those take no memory.
#[derive(Default)]
pub struct Outbox {
    /// The id of the last response.
    pub response_id: i32,
    last: Option<Arc<HeartbeatResponse>>,
    next: Option<Box<HeartbeatResponse>>,
}

impl Outbox {
    /// What the next heartbeat's reply will say.
    pub fn next(&mut self) -> &mut HeartbeatResponse {
        self.next.get_or_insert_default()
    }

    pub fn last_reply(&self) -> Arc<HeartbeatResponse> {
        let empty = || {
            HeartbeatResponse { response_id: self.response_id, ..HeartbeatResponse::default() }
                .into()
        };
        self.last.clone().unwrap_or_else(empty)
    }

    /// Takes the next response, except for what must wait for the store.
    pub fn next_reply(&mut self, journal: &Journal) -> Arc<HeartbeatResponse> {
        self.response_id = next_response_id(self.response_id);
        self.last = self.next.take().map(|mut response| {
            response.response_id = self.response_id;
            for containers in [&mut response.stop, &mut response.forget] {
                containers.sort_unstable();
                containers.dedup();
            }
            response.ended_applications.sort_unstable();
            response.ended_applications.dedup();
            self.next = journal.withhold(&mut response).map(Box::new);
            response.into()
        });
        self.last_reply()
    }
}
