//! Keeps each queue's [`QueueCounts`].

use spinnery_records::{ApplicationId, ApplicationState, ContainerId};

use crate::state::{
    AppKey, ApplicationCounts, ContainerTier, Locality, MetricsState, QueueCounts, RequestSlot,
    State,
};

impl State {
    /// Counts how an application that is still in its queue has ended.
    pub fn count_end(&mut self, id: ApplicationId, state: ApplicationState) {
        if let Some(app) = self.application(id) {
            self.count_application(app, |counts| match state {
                ApplicationState::Killed => counts.killed += 1,
                ApplicationState::Failed => counts.failed += 1,
                _ => counts.finished += 1,
            });
        }
    }

    /// Counts a container that is about to be released as preempted.
    pub fn count_preemption(&mut self, id: ContainerId) {
        let Some(container) = self.container_key(id).map(|key| &self.records.containers[key])
        else {
            return;
        };
        let size = container.size;
        let age = self.time().0.saturating_sub(container.granted_at.0);
        self.count(container.application, |counts| {
            counts.preempted += 1;
            counts.preempted_resources += size;
            counts.preempted_millis += size.times(age);
        });
    }

    pub(super) fn count(&mut self, app: AppKey, change: impl Fn(&mut QueueCounts)) {
        self.records.queues.for_each_upward(self.records.applications[app].queue, |queue| {
            change(&mut queue.counts)
        });
    }

    pub(super) fn count_application(
        &mut self,
        app: AppKey,
        change: impl Fn(&mut ApplicationCounts),
    ) {
        let is_unmanaged = self.records.applications[app].am.asks.is_empty();
        self.count(app, |counts| {
            change(&mut counts.applications);
            if is_unmanaged {
                change(&mut counts.unmanaged);
            }
        });
    }

    /// Sets how an application shows in the metrics, and returns its earlier state.
    pub(super) fn set_metrics_state(
        &mut self,
        app: AppKey,
        metrics_state: MetricsState,
    ) -> MetricsState {
        let before =
            std::mem::replace(&mut self.records.applications[app].metrics_state, metrics_state);
        self.count_application(app, |counts| counts.shift(before, metrics_state));
        before
    }

    /// Counts a container that is granted to a request, before the request is counted off.
    pub(super) fn count_grant(&mut self, slot: RequestSlot, locality: Locality) {
        let now = self.time();
        let request = &mut self.records.requests[slot];
        let app = request.application;
        let waited = request.arrivals.serve(now);
        // The lower tier is meant to have a backlog, which would hide a guaranteed request's wait.
        let is_lower = request.tier().is_lower();
        if !is_lower {
            self.records.grant_waits.record(waited);
        }
        self.count(app, |counts| {
            counts.allocated += 1;
            if is_lower {
                counts.allocated_in_lower_tier += 1;
            } else {
                counts.waits.record(waited);
            }
            match locality {
                Locality::Host => counts.granted.host += 1,
                Locality::Rack => counts.granted.rack += 1,
                Locality::Anywhere => counts.granted.anywhere += 1,
            }
        });
        if let MetricsState::Pending(since) = self.records.applications[app].metrics_state {
            self.count(app, |counts| counts.first_waits.record(now.since(since)));
            self.set_metrics_state(app, MetricsState::Running(now));
        }
    }

    pub(super) fn count_recovered(&mut self, app: AppKey, tier: ContainerTier) {
        self.count(app, |counts| {
            counts.allocated += 1;
            counts.allocated_in_lower_tier += u64::from(tier.is_lower());
        });
        if let MetricsState::Pending(_) = self.records.applications[app].metrics_state {
            self.set_metrics_state(app, MetricsState::Running(self.time()));
        }
    }
}
