//! What has happened in a queue and beneath it. No decision reads these; they go with their queue.

use std::time::Duration;

use smallvec::SmallVec;
use spinnery_records::{Resources, Timestamp, Timing};

/// A request that is raised more often than this before it is served counts the rest as asked for
/// with the last.
const MAX_ARRIVALS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    pub applications: ApplicationCounts,
    /// Those of `applications` whose AMs run outside the cluster.
    pub unmanaged: ApplicationCounts,
    /// Containers granted, or found on their nodes after a restart.
    pub allocated: u64,
    pub released: u64,
    pub granted: Localities,
    /// From an ask to its grant.
    pub waits: Timing,
    /// From an attempt's start to its first container.
    pub first_waits: Timing,
    pub preempted: u64,
    pub preempted_resources: Resources,
    /// What the preempted containers had, times the milliseconds for which they had it.
    pub preempted_millis: Resources,
}

/// Applications. As in Hadoop's `QueueMetrics`, one is pending until its attempt has a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApplicationCounts {
    pub submitted: u64,
    pub pending: u64,
    pub running: u64,
    pub finished: u64,
    pub killed: u64,
    pub failed: u64,
}

/// Grants, by the closest place that their requests named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Localities {
    pub host: u64,
    pub rack: u64,
    pub anywhere: u64,
}

/// How an attempt shows in a [`ApplicationCounts`], and since when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum MetricsState {
    #[default]
    Uncounted,
    Pending(Timestamp),
    Running(Timestamp),
}

impl ApplicationCounts {
    pub(crate) fn shift(&mut self, from: MetricsState, to: MetricsState) {
        let is = |metrics_state| {
            (
                matches!(metrics_state, MetricsState::Pending(_)) as u64,
                matches!(metrics_state, MetricsState::Running(_)) as u64,
            )
        };
        self.pending = self.pending + is(to).0 - is(from).0;
        self.running = self.running + is(to).1 - is(from).1;
    }
}

/// When the containers of a request were asked for, oldest first.
#[derive(Default)]
pub(crate) struct Arrivals(SmallVec<[(Timestamp, u32); 1]>);

impl Arrivals {
    /// Follows a request's new count. What is withdrawn is what was asked for last.
    pub fn resize(&mut self, count: u32, now: Timestamp) {
        let mut left = count;
        self.0.retain(|(_, batch)| {
            *batch = left.min(*batch);
            left -= *batch;
            *batch > 0
        });
        let is_full = self.0.len() == MAX_ARRIVALS;
        match self.0.last_mut() {
            _ if left == 0 => {}
            Some((at, batch)) if is_full || *at == now => *batch += left,
            _ => self.0.push((now, left)),
        }
    }

    /// Counts off the oldest, and says how long it has waited.
    pub fn serve(&mut self, now: Timestamp) -> Duration {
        let Some((at, batch)) = self.0.first_mut() else { return Duration::ZERO };
        *batch = batch.saturating_sub(1);
        now.since(*at)
    }
}
