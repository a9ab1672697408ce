//! The clients' calls that change something.

use std::sync::Arc;

use spinnery_protocol::{ExceptionClass, field, known, wire};

use super::ClientPort;
use crate::core::{Caller, Input};
use crate::rpc::{Answer, encode, short_text, submission};

impl ClientPort {
    pub async fn new_application(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetNewApplicationRequest,
    ) -> Answer<wire::GetNewApplicationResponse> {
        let (id, maximum) = self.0.core.ask(Input::NewApplication).await?;
        Ok(wire::GetNewApplicationResponse {
            application_id: field(id),
            maximum_capability: self.0.amounts(maximum),
            ..Default::default()
        })
    }

    pub async fn submit(
        self: Arc<Self>,
        caller: Caller,
        request: wire::SubmitApplicationRequest,
    ) -> Answer<wire::Empty> {
        let mut submission = submission::decode(
            &self.0,
            caller,
            request.application_submission_context.unwrap_or_default(),
        )?;
        let settings = self.0.configuration.current();
        let placement = &settings.plan.placement;
        if let Some(user) = placement.tagged_user(&submission.submitter.user, &submission.tags) {
            submission.tagged_groups = self.0.users.groups_of(user).await.to_vec();
        }
        // A submission that is repeated late must not run again.
        self.0.recall(submission.id).await?;
        self.0.core.ask(|reply| Input::Submit(Box::new(submission), reply)).await?;
        Ok(wire::Empty::new())
    }

    pub async fn kill(
        self: Arc<Self>,
        caller: Caller,
        mut request: wire::KillApplicationRequest,
    ) -> Answer<wire::KillApplicationResponse> {
        let application = request.application_id.decode();
        let note = request.take_diagnostics();
        self.0.recall(application).await?;
        self.0.core.ask(|reply| Input::Kill { caller, application, note, reply }).await?;
        Ok(wire::KillApplicationResponse { is_kill_completed: Some(true), ..Default::default() })
    }

    pub async fn fail_attempt(
        self: Arc<Self>,
        caller: Caller,
        request: wire::FailApplicationAttemptRequest,
    ) -> Answer<wire::Empty> {
        let attempt = request.application_attempt_id.decode();
        self.0.recall(attempt.application).await?;
        self.0.core.ask(|reply| Input::FailAttempt { caller, attempt, reply }).await?;
        Ok(wire::Empty::new())
    }

    pub async fn signal(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ClientSignalContainerRequest,
    ) -> Answer<wire::Empty> {
        let container = request.container_id.decode();
        let signal = known(request.command)?.into();
        self.0.core.ask(|reply| Input::Signal { caller, container, signal, reply }).await?;
        Ok(wire::Empty::new())
    }

    pub async fn move_application(
        self: Arc<Self>,
        caller: Caller,
        mut request: wire::MoveApplicationAcrossQueuesRequest,
    ) -> Answer<wire::Empty> {
        let application = request.application_id.decode();
        let queue = short_text("queue's name", request.take_target_queue())?;
        self.0.recall(application).await?;
        self.0.core.ask(|reply| Input::Move { caller, application, queue, reply }).await?;
        Ok(wire::Empty::new())
    }

    pub async fn set_priority(
        self: Arc<Self>,
        caller: Caller,
        request: wire::UpdateApplicationPriorityRequest,
    ) -> Answer<wire::UpdateApplicationPriorityResponse> {
        let application = request.application_id.decode();
        let priority = request.application_priority.decode();
        self.0.recall(application).await?;
        let priority = self
            .0
            .core
            .ask(|reply| Input::SetPriority { caller, application, priority, reply })
            .await?;
        Ok(wire::UpdateApplicationPriorityResponse {
            application_priority: field(priority),
            ..Default::default()
        })
    }

    pub async fn set_deadline(
        self: Arc<Self>,
        caller: Caller,
        request: wire::UpdateApplicationTimeoutsRequest,
    ) -> Answer<wire::UpdateApplicationTimeoutsResponse> {
        let wanted = request.application_timeouts.first().ok_or_else(|| {
            ExceptionClass::YARN.with(
                "At least one ApplicationTimeoutType should be configured for updating timeouts.",
            )
        })?;
        let application = request.application_id.decode();
        let deadline = encode::parse_time(wanted.expire_time())?;
        self.0.recall(application).await?;
        let set = self
            .0
            .core
            .ask(|reply| Input::SetDeadline { caller, application, deadline, reply })
            .await?;
        // Hadoop's command line tells a capped time from the one it asked for by the text.
        let expires_at =
            if set == deadline { wanted.expire_time.clone() } else { Some(encode::time(set)) };
        let deadlines =
            vec![wire::ApplicationUpdateTimeoutMap { expire_time: expires_at, ..wanted.clone() }];
        Ok(wire::UpdateApplicationTimeoutsResponse {
            application_timeouts: deadlines,
            ..Default::default()
        })
    }
}
