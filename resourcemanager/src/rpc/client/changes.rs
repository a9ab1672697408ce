//! The clients' calls that change something.

use std::sync::Arc;

use spinnery_protocol::{ExceptionClass, field, known, wire};

use super::{ClientPort, submission};
use crate::rpc::RpcResult;
use crate::service::{Caller, Operation, Services};
use crate::time;

impl ClientPort {
    pub(super) async fn new_application(
        self: Arc<Self>,
        caller: Caller,
        _: wire::GetNewApplicationRequest,
    ) -> RpcResult<wire::GetNewApplicationResponse> {
        let (id, maximum) = self.services.applications.new_application(&caller).await?;
        Ok(wire::GetNewApplicationResponse {
            application_id: field(id),
            maximum_capability: self.encoder.amounts(maximum),
            ..Default::default()
        })
    }

    pub(super) async fn submit(
        self: Arc<Self>,
        caller: Caller,
        request: wire::SubmitApplicationRequest,
    ) -> RpcResult<wire::Empty> {
        let Services { access, applications, .. } = &*self.services;
        let context = request.application_submission_context.unwrap_or_default();
        let id = context.application_id.decode();
        let request = submission::decode(context, self.encoder.types());
        let request = access.audit_if_refused(&caller, Operation::Submit, id, request)?;
        applications.submit(&caller, request).await?;
        Ok(wire::Empty::new())
    }

    pub(super) async fn kill(
        self: Arc<Self>,
        caller: Caller,
        request: wire::KillApplicationRequest,
    ) -> RpcResult<wire::KillApplicationResponse> {
        let id = request.application_id.decode();
        self.services.applications.kill(&caller, id, request.diagnostics()).await?;
        Ok(wire::KillApplicationResponse { is_kill_completed: Some(true), ..Default::default() })
    }

    pub(super) async fn fail_attempt(
        self: Arc<Self>,
        caller: Caller,
        request: wire::FailApplicationAttemptRequest,
    ) -> RpcResult<wire::Empty> {
        let attempt = request.application_attempt_id.decode();
        self.services.applications.fail_attempt(&caller, attempt).await?;
        Ok(wire::Empty::new())
    }

    pub(super) async fn signal(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ClientSignalContainerRequest,
    ) -> RpcResult<wire::Empty> {
        let Services { access, applications, .. } = &*self.services;
        let id = request.container_id.decode();
        let command =
            access.audit_if_refused(&caller, Operation::Signal, id, known(request.command))?;
        applications.signal(&caller, id, command.into()).await?;
        Ok(wire::Empty::new())
    }

    pub(super) async fn move_application(
        self: Arc<Self>,
        caller: Caller,
        request: wire::MoveApplicationAcrossQueuesRequest,
    ) -> RpcResult<wire::Empty> {
        let id = request.application_id.decode();
        self.services.applications.move_to(&caller, id, request.target_queue()).await?;
        Ok(wire::Empty::new())
    }

    pub(super) async fn set_priority(
        self: Arc<Self>,
        caller: Caller,
        request: wire::UpdateApplicationPriorityRequest,
    ) -> RpcResult<wire::UpdateApplicationPriorityResponse> {
        let id = request.application_id.decode();
        let priority = request.application_priority.decode();
        let granted = self.services.applications.set_priority(&caller, id, priority).await?;
        Ok(wire::UpdateApplicationPriorityResponse {
            application_priority: field(granted),
            ..Default::default()
        })
    }

    pub(super) async fn set_deadline(
        self: Arc<Self>,
        caller: Caller,
        mut request: wire::UpdateApplicationTimeoutsRequest,
    ) -> RpcResult<wire::UpdateApplicationTimeoutsResponse> {
        let Services { access, applications, .. } = &*self.services;
        let id = request.application_id.decode();
        let deadline = match request.application_timeouts.first() {
            Some(timeout) => time::parse_iso(timeout.expire_time())
                .map_err(|error| ExceptionClass::YARN.with(error)),
            None => Err(ExceptionClass::YARN.with(
                "At least one ApplicationTimeoutType should be configured for updating timeouts.",
            )),
        };
        let deadline = access.audit_if_refused(&caller, Operation::SetDeadline, id, deadline)?;
        let granted = applications.set_deadline(&caller, id, deadline).await?;
        let mut timeout = request.application_timeouts.swap_remove(0);
        // Hadoop's command line tells a capped time from the one that it asked for by the text.
        if granted != deadline {
            timeout.set_expire_time(time::format_iso(granted));
        }
        Ok(wire::UpdateApplicationTimeoutsResponse {
            application_timeouts: vec![timeout],
            ..Default::default()
        })
    }
}
