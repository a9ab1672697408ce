//! The lease under which this daemon acts as the active ResourceManager.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// The time until which this daemon may act as the active one without a reply from ZooKeeper. It
/// runs out before ZooKeeper could elect another, also while the process is frozen, and once out it
/// stays out.
pub struct Lease(Mutex<Instant>);

impl Lease {
    pub fn until(end: Instant) -> Self {
        Lease(Mutex::new(end))
    }

    pub fn holds(&self) -> bool {
        self.end() > Instant::now()
    }

    pub fn extend_to(&self, later: Instant) {
        let mut end = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if *end > Instant::now() {
            *end = later;
        }
    }

    pub fn give_up(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    /// Waits until the lease has run out.
    pub async fn lapsed(&self) {
        while self.holds() {
            tokio::time::sleep_until(self.end().into()).await;
        }
    }

    fn end(&self) -> Instant {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_lease_that_has_run_out_cannot_be_extended() {
        let tomorrow = Instant::now() + Duration::from_secs(86_400);
        let lease = Lease::until(tomorrow);
        assert!(lease.holds());
        lease.give_up();
        lease.extend_to(tomorrow);
        assert!(!lease.holds());
    }
}
