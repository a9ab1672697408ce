//! Lets any part of the NodeManager ask for a heartbeat ahead of the usual interval.

use std::sync::Arc;

use tokio::sync::Notify;

/// A request line to the heartbeat loop. Requests that come before the next heartbeat merge.
#[derive(Clone, Default)]
pub struct HeartbeatTrigger(Arc<Notify>);

impl HeartbeatTrigger {
    pub fn request(&self) {
        self.0.notify_one();
    }

    /// Waits for a request. Only the heartbeat loop may call this, since it consumes the request.
    pub async fn requested(&self) {
        self.0.notified().await;
    }
}
