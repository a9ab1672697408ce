//! The clients' calls about delegation tokens.

use std::sync::Arc;

use spinnery_protocol::{Exception, ExceptionClass, field, wire};

use super::ClientPort;
use crate::rpc::RpcResult;
use crate::service::{Caller, ServiceError};

impl ClientPort {
    pub(super) async fn get_token(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetDelegationTokenRequest,
    ) -> RpcResult<wire::GetDelegationTokenResponse> {
        let issued = self.services.tokens.get(&caller, request.renewer()).await.map_err(wrapped)?;
        Ok(wire::GetDelegationTokenResponse { token: field(issued.token), ..Default::default() })
    }

    pub(super) async fn renew_token(
        self: Arc<Self>,
        caller: Caller,
        request: wire::RenewDelegationTokenRequest,
    ) -> RpcResult<wire::RenewDelegationTokenResponse> {
        let expiry = self.services.tokens.renew(&caller, &request.token).await.map_err(wrapped)?;
        Ok(wire::RenewDelegationTokenResponse {
            new_expiry_time: Some(expiry.0),
            ..Default::default()
        })
    }

    pub(super) async fn cancel_token(
        self: Arc<Self>,
        caller: Caller,
        request: wire::CancelDelegationTokenRequest,
    ) -> RpcResult<wire::Empty> {
        self.services.tokens.cancel(&caller, &request.token).await.map_err(wrapped)?;
        Ok(wire::Empty::new())
    }
}

/// `ClientRMService` wraps every failure of these calls in a `YarnException`, which leaves the name
/// of the cause's class at the head of the message.
fn wrapped(error: ServiceError) -> Exception {
    let exception = Exception::from(error);
    if exception.class == ExceptionClass::YARN || exception.class.is_transient() {
        return exception;
    }
    ExceptionClass::YARN.with(format_args!("{}: {exception}", exception.class.name()))
}
