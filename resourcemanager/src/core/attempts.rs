//! How attempts begin and end, and applications with them. An attempt is one run of an
//! ApplicationMaster (AM); [`attempt_state`](super::attempt_state) has its states.

use std::sync::Arc;

use spinnery_records::{
    ApplicationId, ApplicationState, AttemptId, AttemptState, ContainerGrant, ContainerId,
    ContainerStatus, ExitStatus, FinalStatus, NodeId,
};
use spinnery_schedulers::LaunchStage;
use tracing::info;

use super::application::{
    AmSession, Application, CurrentAttempt, LiveState, NodeWebAddress, SubmissionContext, current,
    live,
};
use super::attempt_state::{Attempt, Transition};
use super::journal::EndBatch;
use super::timers::Timer;
use super::{AmLaunch, Core, Effect, EventKind, LaunchFailure};

/// Attempts that do not count against the limit can go on for ever, so older ones are forgotten.
const MAX_ATTEMPTS_REMEMBERED: usize = 100;
/// An unreachable host costs no attempt while `failed_hosts`, which also holds the hosts of refused
/// launches and crashed AMs, has fewer entries than this. Past that the fault is more likely the
/// ResourceManager's own network, and the application should fail and say so.
const MAX_FAILED_HOSTS_FOR_FREE_RETRY: usize = 3;

/// Why an attempt has failed, and whether that uses up one of the application's attempts.
pub struct AttemptFailure {
    diagnostics: String,
    counts_against_limit: bool,
}

impl AttemptFailure {
    /// A failure that is the application's own.
    pub fn own(diagnostics: String) -> Self {
        AttemptFailure { diagnostics, counts_against_limit: true }
    }
}

impl Core {
    pub(super) fn start_attempt(&mut self, id: AttemptId) {
        let started_at = self.wall_now();
        let Some(application) = self.applications.get_mut(&id.application) else { return };
        let Some(live) = &mut application.live else { return };
        live.am_session =
            AmSession { seen_node_changes: self.nodes.last_change(), ..AmSession::default() };
        live.am_node = None;
        if application.state != ApplicationState::New {
            application.state = ApplicationState::Accepted;
        }
        if application.attempts.len() == MAX_ATTEMPTS_REMEMBERED {
            application.attempts.pop_front();
        }
        // Most applications have one attempt, and thousands stay in memory, so no spare room is
        // kept.
        application.attempts.reserve_exact(1);
        application.attempts.push_back(Attempt::begin(id, started_at, &mut self.events));

        self.journal.note_change(id.application);
        self.effects.push(Effect::AuthorizeAm(id));
        self.queue_attempt(id);
    }

    /// Asks the scheduler for the container of the attempt's AM, or waits for an unmanaged one.
    pub(super) fn queue_attempt(&mut self, id: AttemptId) {
        if self.application(id.application).is_ok_and(|found| found.state == ApplicationState::New)
        {
            return;
        }
        let Some(CurrentAttempt { context, attempt, live }) = current(&mut self.applications, id)
        else {
            return;
        };
        if live.is_on_hold {
            return;
        }
        let awaits_unmanaged_am =
            context.is_unmanaged && attempt.state() == AttemptState::Scheduled;
        self.scheduler.start_attempt(id, self.epoch, context.keep_containers);
        let limit = self.settings.am_blacklist_limit * self.scheduler.cluster_usage().nodes as f32;
        let avoids = (live.failed_hosts.len() as f32) < limit;
        let hosts: Vec<String> =
            if avoids { live.failed_hosts.iter().cloned().collect() } else { Vec::new() };
        self.scheduler.set_am_blacklist(id.application, &hosts);
        if awaits_unmanaged_am {
            self.await_am(id);
        }
    }

    /// Has the AM launched in its container, once the store knows of that container.
    pub(super) fn launch_am(&mut self, grant: ContainerGrant) {
        let wall_now = self.wall_now();
        let Some(CurrentAttempt { context, attempt, live }) =
            current(&mut self.applications, grant.id.attempt)
        else {
            return;
        };
        let Some(launch) = live.am.as_ref().map(|am| am.launch.clone()) else { return };
        live.am_node = Some(grant.node.clone());
        self.counters.ams.allocation.record(wall_now.since(attempt.started_at));
        attempt.apply(Transition::Allocate, &mut self.events);
        attempt.am_container = Some(grant.id);
        let node = self.nodes.get(&grant.node);
        if let Some(node) = node {
            live.nodes.add(node.registration);
        }
        attempt.am_node =
            node.map(|node| NodeWebAddress { id: node.id.clone(), web_port: node.web_port });
        let id = context.id;
        let submitted_at = context.submitted_at;
        let log_aggregation_context = context.log_aggregation_context.clone();
        let may_retry_elsewhere = may_retry_elsewhere(&grant.node, context, live);
        self.await_launch(&grant);
        let grant = self.wall_clock.outgoing(grant);
        // A restart that did not know of this AM would start a second.
        self.journal.note_change(id);
        let launch =
            AmLaunch { grant, launch, submitted_at, log_aggregation_context, may_retry_elsewhere };
        self.once_saved(id, Effect::LaunchAm(Box::new(launch)));
    }

    /// Applies the launcher's report on how the node took the AM.
    pub(super) fn note_am_launch(&mut self, id: AttemptId, outcome: Result<(), LaunchFailure>) {
        // The AM may have registered, or ended, before the node's answer came.
        let Some(CurrentAttempt { context, attempt, live }) = current(&mut self.applications, id)
        else {
            return;
        };
        let (AttemptState::Allocated, Some(container)) = (attempt.state(), attempt.am_container)
        else {
            return;
        };
        let (error, counts_against_limit) = match outcome {
            // The reply was lost, but the node's heartbeat has reported the container.
            _ if self.scheduler.launch_stage(container) == Some(LaunchStage::Running) => {
                return self.await_am(id);
            }
            Ok(()) => return self.await_am(id),
            Err(LaunchFailure::Refused(error)) => (error, true),
            Err(LaunchFailure::Unreachable(error)) => {
                let node = live.am_node.as_ref();
                (error, !node.is_some_and(|node| may_retry_elsewhere(node, context, live)))
            }
        };
        self.avoid_host_of(container);
        let diagnostics =
            format!("Error launching {id}. Got exception: {}", self.truncate_diagnostics(&error));
        self.fail_attempt(id, AttemptFailure { diagnostics, counts_against_limit });
    }

    /// Marks the AM as launched, and starts the timeout within which it has to call.
    pub(super) fn await_am(&mut self, id: AttemptId) {
        let Some(CurrentAttempt { attempt, live, .. }) = current(&mut self.applications, id) else {
            return;
        };
        if let Some(grant) = attempt.am_container.and_then(|id| self.scheduler.container(id)) {
            self.counters.ams.launch.record(self.now.since(grant.granted_at));
        }
        attempt.apply(Transition::Launch, &mut self.events);
        live.am_session.last_contact = self.now;
        self.timers.set(self.now + self.settings.am_expiry, Timer::AmExpiry(id));
        let wall_now = self.wall_now();
        if let Some(application) = self.applications.get_mut(&id.application)
            && application.launched_at.is_none()
        {
            application.launched_at = Some(wall_now);
            self.events.push(EventKind::ApplicationStarted { id: id.application });
        }
    }

    /// Ends the attempt if its AM has been silent for too long, and else sets the timer again.
    pub(super) fn expire_am(&mut self, id: AttemptId) {
        let Some(CurrentAttempt { attempt, live, .. }) = current(&mut self.applications, id) else {
            return;
        };
        let due = self.pauses.deadline(live.am_session.last_contact, self.settings.am_expiry);
        // A restart has sent it back to wait for a container.
        if matches!(attempt.state(), AttemptState::Scheduled | AttemptState::Allocated) {
            return;
        }
        if due > self.now {
            self.timers.set(due, Timer::AmExpiry(id));
        } else if attempt.state() == AttemptState::Finishing {
            self.complete_attempt(id);
        } else {
            self.fail_attempt(
                id,
                AttemptFailure::own(format!("ApplicationMaster for attempt {id} timed out")),
            );
        }
    }

    /// Ends an attempt because its AM's container has ended.
    pub(super) fn am_ended(&mut self, status: &ContainerStatus) {
        let ContainerStatus { id, exit_status, diagnostics, .. } = status;
        let Some(CurrentAttempt { attempt, .. }) = current(&mut self.applications, id.attempt)
        else {
            return;
        };
        if attempt.state() == AttemptState::Finishing {
            return self.complete_attempt(id.attempt);
        }
        let diagnostics = format!(
            "AM Container for {} exited with  exitCode: {exit_status}\n\
             Failing this attempt.Diagnostics: {diagnostics}",
            id.attempt
        );
        self.fail_attempt(
            id.attempt,
            AttemptFailure {
                diagnostics,
                counts_against_limit: !exit_status.is_exempt_from_attempt_limit(),
            },
        );
    }

    /// Keeps later AMs away from the host of this one, which may be why it failed.
    pub(super) fn avoid_host_of(&mut self, am: ContainerId) {
        if let Some(grant) = self.scheduler.container(am)
            && let Some(live) = live(&mut self.applications, am.application())
        {
            live.failed_hosts.insert(grant.node.host.to_string());
        }
    }

    /// Fails an attempt, and starts the next one or fails the application.
    pub(super) fn fail_attempt(&mut self, id: AttemptId, failure: AttemptFailure) {
        let AttemptFailure { diagnostics, counts_against_limit } = failure;
        let Some(CurrentAttempt { context, attempt, live }) = current(&mut self.applications, id)
        else {
            return;
        };
        attempt.diagnostics = diagnostics.as_str().into();
        if let Some(window) = context.failure_window {
            live.failures.retain(|&failed_at| failed_at + window >= self.now);
        }
        if counts_against_limit {
            live.failures.push(self.now);
        }
        // A single attempt means a single one, whoever is to blame: the work may not be repeatable.
        let is_last = context.is_unmanaged
            || context.max_attempts <= 1
            || live.failures.len() >= context.max_attempts as usize;
        let keeps_containers = context.keep_containers && !is_last;
        let message =
            is_last.then(|| last_failure(context, self.settings.max_attempts, &diagnostics));

        info!(diagnostics, "{id} failed");
        self.end_attempt(id, Transition::Fail, keeps_containers);
        match message {
            None => self.start_attempt(id.application.attempt(id.number.saturating_add(1))),
            Some(message) => {
                self.finish_application(
                    id.application,
                    ApplicationState::Failed,
                    FinalStatus::Failed,
                    &message,
                );
                self.retire(id.application);
            }
        }
    }

    /// Ends the attempt of an AM that has given its final status, and retires its application.
    pub(super) fn complete_attempt(&mut self, id: AttemptId) {
        self.end_attempt(id, Transition::Finish, false);
        self.retire(id.application);
    }

    pub(super) fn kill_application(&mut self, id: ApplicationId, reason: &str) {
        self.terminate_application(id, ApplicationState::Killed, reason);
    }

    /// Ends an application as killed or failed, unless it has ended.
    pub(super) fn terminate_application(
        &mut self,
        id: ApplicationId,
        state: ApplicationState,
        reason: &str,
    ) {
        let unfinished =
            self.applications.get(&id).filter(|application| !application.state.has_ended());
        let Some(attempt) = unfinished.and_then(|application| application.attempts.back()) else {
            return;
        };
        let (transition, status) = match state {
            ApplicationState::Killed => (Transition::Kill, FinalStatus::Killed),
            _ => (Transition::Fail, FinalStatus::Failed),
        };
        self.end_attempt(attempt.id, transition, false);
        self.finish_application(id, state, status, reason);
        self.retire(id);
    }

    fn end_attempt(&mut self, id: AttemptId, transition: Transition, keeps_containers: bool) {
        let Some(CurrentAttempt { attempt, live, .. }) = current(&mut self.applications, id) else {
            return;
        };
        attempt.apply(transition, &mut self.events);
        attempt.progress = 1.0;
        attempt.finished_at.get_or_insert(self.wall_clock.to_wall(self.now));
        if transition != Transition::Finish {
            attempt.address = None;
        }
        let am = attempt.am_container;
        let unseen = std::mem::take(&mut live.am_session.granted);
        live.completed.extend(live.unconfirmed.drain(..));

        self.scheduler.end_attempt(id.application);
        // A container that this AM has not started ends too, since the next AM will not have its
        // token.
        let must_end = |id| {
            !keeps_containers
                || Some(id) == am
                || unseen.contains_key(&id)
                || self.scheduler.launch_stage(id) == Some(LaunchStage::Awaited)
        };
        let to_release: Vec<_> =
            self.held_containers(id.application).filter(|grant| must_end(grant.id)).collect();
        self.release_later(&to_release);
        if !keeps_containers
            && let Some(live) = super::application::live(&mut self.applications, id.application)
        {
            self.nodes.forget(live.completed.drain(..));
        }
        self.effects.push(Effect::RevokeAm(id));
    }

    /// Sets the application's final state. Its containers may run a little longer.
    pub(super) fn finish_application(
        &mut self,
        id: ApplicationId,
        state: ApplicationState,
        status: FinalStatus,
        diagnostics: &str,
    ) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        info!(%status, diagnostics, "{id} is {state}");
        self.scheduler.count_end(id, state);
        application.batches.ended =
            Some(EndBatch { number: self.journal.next_batch(), earlier_state: application.state });
        self.journal.note_change(id);
        application.state = state;
        application.final_status = status;
        let renewal_failure =
            application.live.as_mut().and_then(|live| live.renewal_failure.take());
        application.diagnostics = match renewal_failure {
            // An expired token is the likely cause.
            Some(failure) if status == FinalStatus::Failed => {
                format!("{diagnostics}\n{failure}").into()
            }
            _ => diagnostics.into(),
        };
        application.finished_at = Some(self.wall_clock.to_wall(self.now));
        let diagnostics = Arc::clone(&application.diagnostics);
        self.events.push(EventKind::ApplicationFinished {
            id,
            state,
            final_status: status,
            diagnostics,
        });
    }

    /// Drops all but the report of an application that holds no containers, and lets its nodes
    /// delete its files.
    pub(super) fn retire(&mut self, id: ApplicationId) {
        let live = self.applications.get_mut(&id).and_then(|application| {
            let live = application.live.take()?;
            self.unfinished.remove(&application.context.user, live.am.as_ref());
            Some(live)
        });
        for node in live.iter().flat_map(|live| live.nodes.nodes()) {
            if let Some(node) = self.nodes.registered_as(node) {
                node.outbox.next().ended_applications.push(id);
            }
        }
        self.unretired.remove(&id);
        if !self.releases.has_deferred(id) {
            self.scheduler.remove_application(id);
        }
        self.sweep_timers();
        self.journal.note_change(id);
        self.end_renewal(id);
        self.completed.push_back(id);
        self.forget_oldest_completed();
    }

    /// Whether an ended application's record is written, and nothing more is to come for it.
    fn is_final_in_store(&self, id: ApplicationId) -> bool {
        let is_changing = |application: &Application| {
            application.has_unsaved_progress || self.awaits_logs_of(application)
        };
        !self.journal.is_unsaved(id)
            && !self.applications.get(&id).is_some_and(|application| is_changing(application))
    }

    /// Drops the ended applications beyond the limit from memory. The store may still have them.
    pub(super) fn forget_oldest_completed(&mut self) {
        while self.completed.len() > self.settings.max_completed_applications
            && let Some(&oldest) = self.completed.front()
            && self.is_final_in_store(oldest)
        {
            self.completed.pop_front();
            self.applications.remove(&oldest);
            if oldest.cluster_timestamp == self.started_at.0 {
                self.highest_evicted = self.highest_evicted.max(oldest.number);
            }
        }
    }
}

/// Whether the application may leave this node, if it cannot be reached, without using up an
/// attempt.
fn may_retry_elsewhere(node: &NodeId, context: &SubmissionContext, live: &LiveState) -> bool {
    context.max_attempts > 1
        && live.failed_hosts.len() < MAX_FAILED_HOSTS_FOR_FREE_RETRY
        && !live.failed_hosts.contains(&*node.host)
}

/// Whether an AM's end casts doubt on its node (`Apps.shouldCountTowardsNodeBlacklisting`).
pub fn may_be_nodes_fault(status: ExitStatus) -> bool {
    let explained = ExitStatus::KILLED_AFTER_APPLICATION_ENDED.0..=ExitStatus::ABORTED.0;
    status != ExitStatus::SUCCESS && !explained.contains(&status.0)
}

/// The diagnostics of an application whose last attempt has failed, in Hadoop's words.
fn last_failure(context: &SubmissionContext, cluster_limit: u32, cause: &str) -> String {
    let SubmissionContext { id, max_attempts, .. } = *context;
    if context.is_unmanaged {
        return format!(
            "Unmanaged application {id} failed due to {cause}. Failing the application."
        );
    }
    let mut message = format!("Application {id} failed {max_attempts} times");
    if let Some(window) = context.failure_window {
        message += &format!(" in previous {} milliseconds", window.as_millis());
    }
    if max_attempts != cluster_limit {
        message += &format!(" (global limit ={cluster_limit}; local limit is ={max_attempts})");
    }
    format!("{message} due to {cause}. Failing the application.")
}
