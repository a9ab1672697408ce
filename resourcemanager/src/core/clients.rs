//! The core's side of users' calls: submit, kill, signal, move and the like.

use std::collections::VecDeque;
use std::sync::Arc;

use spinnery_records::{
    Acl, ApplicationId, ApplicationState, AttemptId, ContainerId, FinalStatus, Priority, Resources,
    Signal, Timestamp,
};
use spinnery_schedulers::Rejection;
use tracing::info;

use super::application::{Application, LiveState, ResourceMeter, SubmissionContext};
use super::attempts::AttemptFailure;
use super::journal::BatchNumbers;
use super::timers::Timer;
use super::{Core, EventKind, Identity, Record, Refusal, Submission};

impl Core {
    pub(super) fn new_application(&mut self) -> (ApplicationId, Resources) {
        self.last_application_number = self.last_application_number.wrapping_add(1);
        let id = ApplicationId {
            cluster_timestamp: self.started_at.0,
            number: self.last_application_number,
        };
        (id, self.scheduler.maximum_allocation())
    }

    pub(super) fn submit(&mut self, submission: Submission) -> Result<(), Refusal> {
        let id = submission.id;
        // A client that lost the reply submits again.
        if self.application(id).is_ok() {
            return Ok(());
        }
        // The key of an attempt's client tokens follows from its id. Whoever used an id before it
        // was issued would know the key of the user who later gets that id.
        let last_issued = (self.started_at.0, self.last_application_number);
        if self.settings.renews_tokens && (id.cluster_timestamp, id.number) > last_issued {
            return Err(Refusal::Rejected(format!(
                "{id} has not been issued by getNewApplication"
            )));
        }
        self.check_store_writable()?;
        let user = &submission.submitter.user;
        let am = submission.am.as_ref();
        self.unfinished.admits(user, am, self.settings.max_unfinished)?;
        let outcome = self.scheduler.submit(spinnery_schedulers::Submission {
            id,
            user: submission.submitter.user.clone(),
            groups: submission.submitter.groups.to_vec(),
            queue: submission.queue.clone(),
            name: submission.name.clone(),
            tags: submission.tags.clone(),
            tagged_groups: submission.tagged_groups.clone(),
            priority: submission.priority,
            label: submission.partition.clone(),
            lifetime: submission.lifetime,
            am: submission.am.as_ref().map_or(Vec::new(), |am| am.asks.clone()),
        });
        match outcome {
            Ok(accepted) => {
                if let Some(am) = &submission.am {
                    self.journal.add(|| Record::Launch(id, am.launch.clone()));
                }
                let mut application = self.build_application(submission, accepted.am_label);
                application.queue = accepted.queue;
                application.priority = accepted.priority;
                application.deadline = accepted.lifetime.map(|lifetime| self.now + lifetime);
                if let Some(deadline) = application.deadline {
                    self.timers.set(deadline, Timer::LifetimeOver(id));
                }
                info!(
                    user = &*application.context.user,
                    queue = &*application.queue,
                    "accepted {id}"
                );
                self.insert_submitted(application);
                self.start_renewal(id);
                self.start_attempt(id.attempt(1));
            }
            // Hadoop takes such a submission and then fails it, and clients expect the reason in
            // its diagnostics.
            Err(Rejection::Failed(reason)) => {
                self.counters.rejected += 1;
                self.insert_submitted(self.build_application(submission, Arc::default()));
                self.finish_application(
                    id,
                    ApplicationState::Failed,
                    FinalStatus::Failed,
                    &reason.to_string(),
                );
                self.retire(id);
            }
            Err(Rejection::InvalidRequest(error)) => return Err(error.into()),
            Err(Rejection::Denied(reason)) => return Err(Refusal::Denied(reason)),
            Err(Rejection::Unplaced(reason)) => return Err(Refusal::Rejected(reason)),
        }
        Ok(())
    }

    fn insert_submitted(&mut self, application: Box<Application>) {
        let context = Arc::clone(&application.context);
        let queue = Arc::clone(&application.queue);
        self.events.push(EventKind::ApplicationSubmitted { context, queue });
        self.insert_application(application);
    }

    fn build_application(
        &self,
        submission: Submission,
        am_partition: Arc<str>,
    ) -> Box<Application> {
        let acl = |text: &Option<String>| text.as_deref().map_or_else(Acl::default, Acl::parse);
        let attempts = submission.max_attempts.unwrap_or(self.settings.default_attempts);
        let is_unmanaged = submission.is_unmanaged();
        Box::new(Application {
            viewers: acl(&submission.acls.view),
            modifiers: acl(&submission.acls.modify),
            context: Arc::new(SubmissionContext {
                id: submission.id,
                user: submission.submitter.user,
                name: submission.name,
                kind: submission.kind,
                tags: submission.tags,
                partition: submission.partition,
                am_partition,
                is_unmanaged,
                submitted_at: self.wall_now(),
                max_attempts: attempts.min(self.settings.max_attempts),
                failure_window: submission.failure_window,
                keep_containers: submission.keep_containers,
                acls: submission.acls,
                log_aggregation_context: submission.log_aggregation_context,
            }),
            queue: submission.queue.into(),
            priority: submission.priority.unwrap_or_default(),
            deadline: None,
            state: self.first_state(submission.am.is_some()),
            final_status: FinalStatus::Undefined,
            diagnostics: Arc::default(),
            launched_at: None,
            finished_at: None,
            attempts: VecDeque::new(),
            meter: ResourceMeter::default(),
            logs: Default::default(),
            has_unsaved_progress: false,
            batches: BatchNumbers { submitted: self.journal.next_batch(), ended: None },
            live: Some(Box::new(LiveState {
                am: submission.am,
                keeps_tokens: submission.keep_tokens,
                ..LiveState::default()
            })),
        })
    }

    pub(super) fn kill(
        &mut self,
        caller: &Identity,
        id: ApplicationId,
        note: &str,
    ) -> Result<(), Refusal> {
        self.application(id).map_err(|_| Refusal::NothingToKill(id))?;
        self.modifiable(caller, id)?;
        let mut reason =
            format!("Application {id} was killed by user {} at {}", caller.user, caller.address);
        if !note.trim().is_empty() {
            reason +=
                &format!(" with diagnostic message: {}", self.truncate_diagnostics(note.trim()));
        }
        self.kill_application(id, &reason);
        Ok(())
    }

    pub(super) fn fail_attempt_for(
        &mut self,
        caller: &Identity,
        id: AttemptId,
    ) -> Result<(), Refusal> {
        let application = self.modifiable(caller, id.application)?;
        application.attempt(id)?;
        if !application.state.has_ended() {
            self.fail_attempt(id, AttemptFailure::own("Attempt failed by user.".into()));
        }
        Ok(())
    }

    pub(super) fn signal(
        &mut self,
        caller: &Identity,
        id: ContainerId,
        signal: Signal,
    ) -> Result<(), Refusal> {
        self.application(id.application()).map_err(|_| Refusal::NothingToSignal(id))?;
        self.modifiable(caller, id.application())?;
        let node = self.scheduler.container(id).and_then(|grant| self.nodes.get_mut(&grant.node));
        let signals = &mut node.ok_or(Refusal::NothingToSignal(id))?.outbox.next().signals;
        if !signals.contains(&(id, signal)) {
            signals.push((id, signal));
        }
        Ok(())
    }

    pub(super) fn move_application(
        &mut self,
        caller: &Identity,
        id: ApplicationId,
        queue: &str,
    ) -> Result<(), Refusal> {
        let state = self.modifiable(caller, id)?.state;
        let Identity { user, groups, .. } = caller;
        if self.settings.access.is_enforced
            && !self.scheduler.may_submit(queue, user, groups)
            && !self.scheduler.may_administer(queue, user, groups)
        {
            return Err(Refusal::Denied(format!(
                "User {user} cannot submit applications to target queue or the target queue \
                 doesn't exist: {queue} while moving {id}"
            )));
        }
        if state.has_ended() {
            return Err(Refusal::Rejected(format!("App in {state} state cannot be moved.")));
        }
        let queue = self.scheduler.move_application(id, queue)?;
        info!(user = &**user, queue = &*queue, "moved {id}");
        self.applications.entry(id).and_modify(|application| application.queue = queue);
        self.journal.note_change(id);
        Ok(())
    }

    pub(super) fn set_priority(
        &mut self,
        caller: &Identity,
        id: ApplicationId,
        priority: Priority,
    ) -> Result<Priority, Refusal> {
        let application = self.modifiable(caller, id)?;
        if application.state.has_ended() {
            return Ok(application.priority);
        }
        let priority = self.scheduler.set_priority(id, priority, &caller.user, &caller.groups)?;
        self.applications.entry(id).and_modify(|application| application.priority = priority);
        self.journal.note_change(id);
        Ok(priority)
    }

    pub(super) fn set_deadline(
        &mut self,
        caller: &Identity,
        id: ApplicationId,
        deadline: Timestamp,
    ) -> Result<Timestamp, Refusal> {
        let application = self.modifiable(caller, id)?;
        if application.state.has_ended() {
            return Ok(deadline);
        }
        if deadline < self.wall_now() {
            return Err(Refusal::Rejected("Expire time is less than current time".into()));
        }
        let submitted_at = application.context.submitted_at;
        let latest = self.scheduler.maximum_lifetime(id).map(|lifetime| submitted_at + lifetime);
        let granted = latest.map_or(deadline, |latest| deadline.min(latest));
        let deadline = self.wall_clock.to_monotonic(granted);
        if application.deadline.is_none_or(|earlier| deadline < earlier) {
            self.timers.set(deadline, Timer::LifetimeOver(id));
        }
        self.inherited.deadlines.remove(&id);
        self.applications.entry(id).and_modify(|application| application.deadline = Some(deadline));
        self.journal.note_change(id);
        Ok(granted)
    }

    pub(super) fn expire_lifetime(&mut self, id: ApplicationId) {
        match self.applications.get(&id).and_then(|application| application.deadline) {
            Some(deadline) if deadline > self.now => {
                self.timers.set(deadline, Timer::LifetimeOver(id))
            }
            _ => self.kill_application(
                id,
                "Application is killed by ResourceManager as it has exceeded the lifetime period.",
            ),
        }
    }
}
