//! The metrics of each queue, which include all queues beneath it. No decision reads them, and they
//! are removed with their queue.

use std::time::Duration;

use smallvec::SmallVec;
use spinnery_records::{Resources, Timestamp, Timing};

/// The most batches that [`Arrivals`] keeps. Later increases of a request count as part of the last
/// batch.
const MAX_ARRIVALS: usize = 16;

/// One queue's counters, like Hadoop's `QueueMetrics`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    pub applications: ApplicationCounts,
    /// Those of `applications` whose ApplicationMasters run outside the cluster.
    pub unmanaged: ApplicationCounts,
    /// Containers granted, or found on their nodes after a restart.
    pub allocated: u64,
    pub released: u64,
    pub granted: Localities,
    /// The time from an ask to its grant, in the guaranteed tier.
    pub waits: Timing,
    /// The time from an attempt's start to its first container.
    pub first_waits: Timing,
    pub preempted: u64,
    pub preempted_resources: Resources,
    /// What the preempted containers had, times the milliseconds for which they had it.
    pub preempted_millis: Resources,
    /// Those of `allocated` that began in the lower tier.
    pub allocated_in_lower_tier: u64,
    /// The lower-tier containers that their nodes have ended, to protect guaranteed ones.
    pub evicted: u64,
    pub evicted_resources: Resources,
    /// What the evicted containers had, times the milliseconds for which they had it.
    pub evicted_millis: Resources,
    /// The containers that have moved from the lower tier to the guaranteed one.
    pub promoted: u64,
    pub demoted: u64,
}

/// Counts of applications by state. As in Hadoop's `QueueMetrics`, one is pending until its attempt
/// has a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApplicationCounts {
    pub submitted: u64,
    pub pending: u64,
    pub running: u64,
    pub finished: u64,
    pub killed: u64,
    pub failed: u64,
}

/// Counts of grants, by how close their nodes were to what their requests named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Localities {
    pub host: u64,
    pub rack: u64,
    pub anywhere: u64,
}

/// Whether an application counts as pending or as running in [`ApplicationCounts`], and since when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum MetricsState {
    #[default]
    Uncounted,
    Pending(Timestamp),
    Running(Timestamp),
}

impl ApplicationCounts {
    pub(crate) fn shift(&mut self, from: MetricsState, to: MetricsState) {
        let pending = |state| u64::from(matches!(state, MetricsState::Pending(_)));
        let running = |state| u64::from(matches!(state, MetricsState::Running(_)));
        self.pending = self.pending + pending(to) - pending(from);
        self.running = self.running + running(to) - running(from);
    }
}

/// The times at which a request's outstanding containers were asked for, the oldest first.
#[derive(Default)]
pub(crate) struct Arrivals {
    batches: SmallVec<[Batch; 1]>,
}

/// Containers that were asked for at one time.
struct Batch {
    asked_at: Timestamp,
    count: u32,
}

impl Arrivals {
    /// Follows a request's new count. A lower count drops the containers that were asked for last.
    pub fn resize(&mut self, count: u32, now: Timestamp) {
        let mut left = count;
        self.batches.retain(|batch| {
            batch.count = left.min(batch.count);
            left -= batch.count;
            batch.count > 0
        });
        let is_full = self.batches.len() == MAX_ARRIVALS;
        match self.batches.last_mut() {
            _ if left == 0 => {}
            Some(batch) if is_full || batch.asked_at == now => batch.count += left,
            _ => self.batches.push(Batch { asked_at: now, count: left }),
        }
    }

    /// Removes the container that was asked for first, and returns how long it has waited.
    pub fn serve(&mut self, now: Timestamp) -> Duration {
        let Some(batch) = self.batches.first_mut() else { return Duration::ZERO };
        batch.count = batch.count.saturating_sub(1);
        now.since(batch.asked_at)
    }
}
