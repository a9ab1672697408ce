//! The lease under which a supervisor lets its container run; see `liveness`.

use std::time::{Duration, Instant};

/// One wait uses up no more than the lease divided by this.
const STEPS: u32 = 8;

/// A countdown that the NodeManager restarts for as long as the node belongs to the cluster.
///
/// It is not a plain deadline, because the clock jumps when a paused virtual machine resumes. The
/// NodeManager was paused too, and must get its chance to renew the lease.
pub struct Lease {
    remaining: Duration,
    step: Duration,
    counted_at: Instant,
}

impl Lease {
    pub fn new(duration: Duration, now: Instant) -> Self {
        Lease { remaining: duration, step: duration / STEPS, counted_at: now }
    }

    /// When [`Lease::has_expired`] must next be called.
    pub fn next_check(&self) -> Instant {
        self.counted_at + self.remaining.min(self.step)
    }

    /// Counts the time since the last call, and returns whether the lease has run out.
    pub fn has_expired(&mut self, now: Instant) -> bool {
        let elapsed = now.saturating_duration_since(self.counted_at);
        self.remaining = self.remaining.saturating_sub(elapsed.min(self.step));
        self.counted_at = now;
        self.remaining.is_zero()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_lasts_its_time_and_outlasts_a_pause_of_the_whole_machine() {
        let start = Instant::now();
        let duration = Duration::from_secs(600);
        let mut lease = Lease::new(duration, start);
        while !lease.has_expired(lease.next_check()) {}
        assert_eq!(lease.counted_at, start + duration);

        let mut lease = Lease::new(duration, start);
        assert!(!lease.has_expired(start + duration * 100));
    }
}
