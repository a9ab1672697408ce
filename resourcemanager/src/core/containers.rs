//! A container from its grant to its end, and what its ApplicationMaster (AM) and its node learn of
//! that.

use std::borrow::Cow;
use std::slice;
use std::time::Duration;

use spinnery_records::{
    ContainerGrant, ContainerId, ContainerStatus, ExitStatus, NodeId, Resources, Timestamp,
};
use spinnery_schedulers::{Decision, LaunchStage};
use tracing::{info, warn};

use super::application::{Completion, LiveState, live};
use super::attempts::may_be_nodes_fault;
use super::releases::ATTEMPT_ENDED;
use super::timers::Timer;
use super::{ContainerExit, Core, Effect, EventKind};

/// One node's unlaunched containers are checked for expiry at most this often.
const LAUNCH_CHECK_SPACING: Duration = Duration::from_millis(250);
const RELEASED: &str = "Container released by application";

impl Core {
    /// Runs the scheduler, and applies its decisions.
    pub(super) fn place(&mut self) {
        if self.awaits_nodes {
            return self.scheduler.update_without_placing(self.now);
        }
        let mut decisions = Vec::new();
        // The second pass grants the room that kills have freed. Any more is left to later rounds.
        for _ in 0..2 {
            self.scheduler.schedule(self.now, &mut decisions);
            self.effects.extend(
                self.scheduler.take_trials().into_iter().map(Box::new).map(Effect::RunTrial),
            );
            let frees_room = decisions.iter().any(|decision| matches!(decision, Decision::Kill(_)));
            // Kills come last: one may end an attempt that has a grant in this same round.
            decisions.sort_by_key(|decision| matches!(decision, Decision::Kill(_)));
            decisions.drain(..).for_each(|decision| self.apply(decision));
            if !frees_room {
                return;
            }
        }
    }

    fn apply(&mut self, decision: Decision) {
        match decision {
            Decision::Grant(grant) => self.grant(grant),
            Decision::Resized(grant) => self.note_resize(grant),
            Decision::ClassChanged { grant, was } => self.note_class_change(grant, was),
            Decision::Warn(id) => {
                if self.held_container(id).is_some()
                    && let Some(live) = live(&mut self.applications, id.application())
                {
                    live.preemption_warnings.insert(id);
                }
            }
            Decision::Withdraw(id) => {
                if let Some(live) = live(&mut self.applications, id.application()) {
                    live.preemption_warnings.remove(&id);
                }
            }
            Decision::Kill(id) => self.preempt(id),
            Decision::Notice(notice) => warn!("{}", notice.escape_debug()),
        }
    }

    fn grant(&mut self, grant: ContainerGrant) {
        let application = grant.id.application();
        let Some(live) = self.note_granted(&grant) else { return };
        if grant.is_am {
            return self.launch_am(grant);
        }
        let is_first = live.am_session.granted.is_empty();
        live.am_session.granted.insert(grant.id, (grant.request, grant.class.asked_as()));
        if is_first {
            self.effects.push(Effect::ApplicationUpdated(application));
        }
    }

    /// Emits the event of a new container, and charges its application, whose state it returns.
    pub(super) fn note_granted(&mut self, grant: &ContainerGrant) -> Option<&mut LiveState> {
        self.events.push(EventKind::ContainerGranted { container: self.container_info(grant) });
        let application = self.applications.get_mut(&grant.id.application())?;
        let live = application.live.as_deref_mut()?;
        application.meter.record(self.now, grant.resources, Resources::ZERO);
        self.counters.count_grant(self.now);
        Some(live)
    }

    /// Starts the timeout within which a container whose token has gone out must be launched.
    pub(super) fn await_launch(&mut self, grant: &ContainerGrant) {
        let Some(node) = self.nodes.get_mut(&grant.node) else { return };
        self.scheduler.await_launch(grant.id, self.now);
        if node.launch_check.is_none() {
            let due = *node.launch_check.insert(self.now + self.settings.launch_expiry);
            self.timers.set(due, Timer::NodeDeadline(node.id.clone()));
        }
    }

    /// Takes back the node's containers that were not launched in time.
    pub(super) fn expire_unlaunched(&mut self, id: &NodeId) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        if node.launch_check.take_if(|due| *due <= self.now).is_none() {
            return;
        }
        let dues = self.scheduler.awaited_on(id).map(|(container, since)| {
            (container, self.pauses.deadline(since, self.settings.launch_expiry))
        });
        let (mut expired, waiting): (Vec<_>, Vec<_>) = dues.partition(|&(_, due)| due <= self.now);
        expired.sort_unstable();
        if let Some(next) = waiting.iter().map(|&(_, due)| due).min() {
            let due = *node.launch_check.insert(next.max(self.now + LAUNCH_CHECK_SPACING));
            self.timers.set(due, Timer::NodeDeadline(id.clone()));
        }
        for (container, _) in expired {
            self.abort(container, "Container expired since it was unused");
        }
    }

    fn preempt(&mut self, id: ContainerId) {
        let Some(grant) = self.held_container(id) else {
            return self.abort(id, ATTEMPT_ENDED);
        };
        info!("preempted {id}");
        self.scheduler.count_preemption(id);
        self.effects.push(Effect::ApplicationUpdated(id.application()));
        if let Some(application) = self.applications.get_mut(&id.application()) {
            application.meter.preemptions.count(grant.resources, grant.is_am);
            application.meter.preempted += held_so_far(&grant, self.now);
        }
        let status = grant.class.eviction_status();
        self.end_container(id, ContainerExit::new(status, "Container preempted by scheduler"));
    }

    /// Takes back a container whose end its node reports, and counts it if it was evicted.
    pub(super) fn end_reported_container(&mut self, id: ContainerId, mut exit: ContainerExit) {
        let is_eviction = matches!(
            exit.status,
            ExitStatus::PREEMPTED | ExitStatus::KILLED_BY_CONTAINER_SCHEDULER
        );
        if is_eviction
            && let Some(grant) = self.held_container(id)
            && !grant.class.is_guaranteed()
        {
            // The node may not have learnt of a change of class yet.
            exit.status = grant.class.eviction_status();
            exit.is_eviction = true;
            self.scheduler.count_eviction(id);
            if let Some(application) = self.applications.get_mut(&id.application()) {
                application.meter.evictions += 1;
                application.meter.evicted += held_so_far(&grant, self.now);
            }
        }
        self.end_container(id, exit);
    }

    /// Takes back a container that its ApplicationMaster gives up.
    pub(super) fn release(&mut self, id: ContainerId) {
        match self.scheduler.launch_stage(id) {
            Some(_) => self.abort(id, RELEASED),
            None => self.note_early_release(id),
        }
    }

    /// Ends a container with the exit status `ABORTED`.
    pub(super) fn abort(&mut self, id: ContainerId, reason: impl Into<Cow<'static, str>>) {
        self.end_container(id, ContainerExit::aborted(reason));
    }

    /// Takes the container back, and lets its AM or its attempt know how it ended.
    pub(super) fn end_container(&mut self, id: ContainerId, exit: ContainerExit) {
        if self.releases.is_deferred(id) {
            return self.release_deferred(id, exit);
        }
        let Some(live) = live(&mut self.applications, id.application()) else { return };
        let Some(launch_stage) = self.scheduler.launch_stage(id) else { return };
        // The AM has counted on a container that it never saw, and will not ask for it again.
        if live.am_session.granted.remove(&id).is_some() {
            if let Some(grant) = self.scheduler.release_and_ask_again(id) {
                self.detach(slice::from_ref(&grant));
                self.note_released(&grant, launch_stage, exit);
            }
            return;
        }
        if self.scheduler.is_am(id) == Some(true) && may_be_nodes_fault(exit.status) {
            self.avoid_host_of(id);
        }
        let Some(grant) = self.scheduler.release(id) else { return };
        let status = ContainerStatus {
            execution_type: grant.class.asked_as(),
            ..ContainerStatus::complete(id, exit.status, &*exit.diagnostics)
        };
        self.detach(slice::from_ref(&grant));
        self.note_released(&grant, launch_stage, exit);
        let reported_by = (launch_stage == LaunchStage::Ended).then_some(grant.node);
        if let Some(node) = reported_by.as_ref().and_then(|node| self.nodes.get_mut(node)) {
            node.ended.insert(id);
        }
        let completion = Completion { reported_by, status };
        if grant.is_am {
            self.am_ended(&completion.status);
            self.nodes.forget([completion]);
        } else if let Some(live) =
            super::application::live(&mut self.applications, id.application())
        {
            live.completed.push_back(completion);
        }
    }

    /// Removes containers from their application's state: it is no longer charged for them, and its
    /// AM gets no more warnings or updates of them. All must belong to one application.
    pub(super) fn detach(&mut self, grants: &[ContainerGrant]) {
        let Some(id) = grants.first().map(|grant| grant.id.application()) else { return };
        let Some(application) = self.applications.get_mut(&id) else { return };
        let Some(live) = &mut application.live else { return };
        let mut size = Resources::ZERO;
        for grant in grants {
            size += grant.resources;
            live.pending_updates.remove(&grant.id);
            live.preemption_warnings.remove(&grant.id);
        }
        application.meter.record(self.now, Resources::ZERO, size);
        if !application.has_unsaved_progress {
            self.defer_progress(id);
        }
    }

    /// Follows the scheduler's release of a container: has its node stop it if it may be running,
    /// and emits the event.
    pub(super) fn note_released(
        &mut self,
        grant: &ContainerGrant,
        launch_stage: LaunchStage,
        exit: ContainerExit,
    ) {
        if let Some(node) = self.nodes.get_mut(&grant.node) {
            node.unsent_updates.remove(&grant.id);
            if let LaunchStage::Awaited | LaunchStage::Running = launch_stage {
                node.outbox.next().stop.push(grant.id);
            }
        }
        if launch_stage == LaunchStage::Running {
            self.deduct_from_slack(grant);
        }
        let container = self.container_info(grant);
        let was_launched = matches!(launch_stage, LaunchStage::Running | LaunchStage::Ended);
        self.events.push(EventKind::ContainerFinished { container, was_launched, exit });
    }
}

/// What a container has held since its grant, in amounts times milliseconds.
fn held_so_far(grant: &ContainerGrant, now: Timestamp) -> Resources {
    grant.resources.times(now.0.saturating_sub(grant.granted_at.0))
}
