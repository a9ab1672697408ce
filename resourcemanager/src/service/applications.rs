//! The operations by which users start and change applications.

use std::sync::Arc;

use spinnery_records::{
    ApplicationId, AttemptId, ContainerId, Priority, Resources, Signal, Timestamp,
};

use super::{
    AccessControl, Authenticator, Caller, Operation, Result, SubmissionRequest, check_length,
};
use crate::configuration::Configuration;
use crate::core::{Input, ReplyTo};
use crate::driver::CoreHandle;

/// The half of Hadoop's `ClientRMService` that changes something.
pub struct ApplicationService {
    core: Arc<CoreHandle>,
    configuration: Arc<Configuration>,
    authenticator: Arc<Authenticator>,
    access: AccessControl,
}

impl ApplicationService {
    pub fn new(
        core: Arc<CoreHandle>,
        configuration: Arc<Configuration>,
        authenticator: Arc<Authenticator>,
    ) -> Self {
        let access = AccessControl::new(Arc::clone(&configuration));
        ApplicationService { core, configuration, authenticator, access }
    }

    /// Returns an unused id and the size of the largest container. Nothing is stored, so only a
    /// denial is audited.
    pub async fn new_application(&self, caller: &Caller) -> Result<(ApplicationId, Resources)> {
        let operation = Operation::NewApplication;
        let allowed = self.access.authorize(caller, operation);
        self.access.audit_if_refused(caller, operation, "", allowed)?;
        Ok(self.core.call(Input::NewApplication).await?)
    }

    /// Returns once the application is stored. As in Hadoop, one that no queue takes is accepted
    /// and fails at once; the audit log calls that a refusal.
    pub async fn submit(&self, caller: &Caller, request: SubmissionRequest) -> Result<()> {
        let id = request.id;
        let detail = format!("to queue {}: {}", request.queue, request.name);
        let event = self.access.begin(caller, Operation::Submit, id, &detail)?;
        let result = self.validate_and_submit(caller, request).await;
        if result.is_ok()
            && let Ok(Some(cause)) = self.core.read(move |core| Ok(core.rejection(id))).await
        {
            event.refuse(cause);
            return Ok(());
        }
        event.finish(result)
    }

    async fn validate_and_submit(&self, caller: &Caller, request: SubmissionRequest) -> Result<()> {
        let settings = self.configuration.current();
        let mut submission = request.validate(caller.identity().clone(), &settings)?;
        if let Some(user) = settings.plan.placement.tagged_user(caller.user(), &submission.tags) {
            submission.tagged_groups = self.authenticator.groups().of(user).await.names.to_vec();
        }
        self.load_then_call(submission.id, |reply| Input::Submit(Box::new(submission), reply)).await
    }

    /// Returns once the application has ended. `note` is added to its diagnostics.
    pub async fn kill(&self, caller: &Caller, id: ApplicationId, note: &str) -> Result<()> {
        let work = self.load_then_call(id, |reply| Input::Kill {
            caller: caller.identity().clone(),
            application: id,
            note: note.to_owned(),
            reply,
        });
        self.access.run(caller, Operation::Kill, id, note, work).await
    }

    pub async fn fail_attempt(&self, caller: &Caller, attempt: AttemptId) -> Result<()> {
        let work = self.load_then_call(attempt.application, |reply| Input::FailAttempt {
            caller: caller.identity().clone(),
            attempt,
            reply,
        });
        self.access.run(caller, Operation::FailAttempt, attempt, "", work).await
    }

    pub async fn signal(&self, caller: &Caller, id: ContainerId, signal: Signal) -> Result<()> {
        let work = async {
            let caller = caller.identity().clone();
            let input = |reply| Input::Signal { caller, container: id, signal, reply };
            Ok(self.core.call(input).await?)
        };
        self.access.run(caller, Operation::Signal, id, &format!("{signal:?}"), work).await
    }

    pub async fn move_to(&self, caller: &Caller, id: ApplicationId, queue: &str) -> Result<()> {
        let work = async {
            check_length("queue's name", queue)?;
            let caller = caller.identity().clone();
            let queue = queue.to_owned();
            self.load_then_call(id, |reply| Input::Move { caller, application: id, queue, reply })
                .await
        };
        self.access.run(caller, Operation::Move, id, &format!("to queue {queue}"), work).await
    }

    /// Returns the priority that then holds, which the cluster's maximum may have lowered.
    pub async fn set_priority(
        &self,
        caller: &Caller,
        id: ApplicationId,
        priority: Priority,
    ) -> Result<Priority> {
        let work = self.load_then_call(id, |reply| Input::SetPriority {
            caller: caller.identity().clone(),
            application: id,
            priority,
            reply,
        });
        let detail = format!("to {}", priority.0);
        self.access.run(caller, Operation::SetPriority, id, &detail, work).await
    }

    /// Moves the time at which the application is killed. Returns the time that then holds, which
    /// the queue's maximum lifetime may have made earlier.
    pub async fn set_deadline(
        &self,
        caller: &Caller,
        id: ApplicationId,
        deadline: Timestamp,
    ) -> Result<Timestamp> {
        let work = self.load_then_call(id, |reply| Input::SetDeadline {
            caller: caller.identity().clone(),
            application: id,
            deadline,
            reply,
        });
        let detail = format!("to {}", deadline.0);
        self.access.run(caller, Operation::SetDeadline, id, &detail, work).await
    }

    /// Calls the core about an application that only the store may still have. So a kill of one
    /// that ended long ago succeeds, and a submission that is repeated late does not run again.
    async fn load_then_call<T: Send + 'static>(
        &self,
        id: ApplicationId,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> Result<T> {
        self.core.load_completed(id).await?;
        Ok(self.core.call(input).await?)
    }
}
