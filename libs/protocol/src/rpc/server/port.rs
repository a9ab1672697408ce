//! Starts the calls that arrive at one port, each within its caller's quota.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::response::FatalError;
use super::router::PendingResponse;
use super::session::IncomingCall;
use super::{Authentication, Quota, Quotas, Router, Service};
use crate::ExceptionClass;
use crate::wire::rpc_response_header::RpcErrorCode;

/// What the connections of one port share.
pub(super) struct Port<S: Service> {
    pub service: Arc<S>,
    pub router: Router<S>,
    pub authentication: Arc<Authentication>,
    /// Limits the threads that check Kerberos tickets, when thousands of nodes connect at once.
    pub blocking_handshakes: Semaphore,
    pub quotas: Quotas,
    pub threads_for_lists: Handle,
    pub max_frame_bytes: usize,
}

impl<S: Service> Port<S> {
    /// A request is not even decoded until its caller's quota lets it run.
    pub fn start_call(
        self: &Arc<Self>,
        caller: &S::Caller,
        quota: Option<&Arc<Quota>>,
        call: IncomingCall,
    ) -> Result<PendingResponse, FatalError> {
        let authorized =
            self.service.authorize(caller, call.method.declaring_class_protocol_name());
        authorized.map_err(|refusal| call.reply_to.unauthorized(refusal))?;
        let Some(quota) = quota.cloned() else {
            return Ok(self.router.dispatch(&self.service, caller, call));
        };
        let port = Arc::clone(self);
        let caller = caller.clone();
        Ok(Box::pin(async move {
            let Some(queued) = quota.enqueue(call.request.bytes_left()) else {
                drop(call.request);
                return call.reply_to.error(RpcErrorCode::ERROR_RPC_SERVER, quota.reject().await);
            };
            let caller = port.service.refresh_caller(caller).await;
            if port.router.is_list(call.method.method_name()) {
                return port.start_list(caller, Arc::clone(&quota), call).await;
            }
            let _permit = queued.run_permit().await;
            port.router.dispatch(&port.service, &caller, call).await
        }))
    }

    fn start_list(
        self: Arc<Self>,
        caller: S::Caller,
        quota: Arc<Quota>,
        call: IncomingCall,
    ) -> PendingResponse {
        let threads = self.threads_for_lists.clone();
        let reply_to = call.reply_to.clone();
        let listing = threads.spawn(async move {
            let _permit = quota.list_permit().await;
            self.router.dispatch(&self.service, &caller, call).await
        });
        let failed = move |error| {
            reply_to.error(RpcErrorCode::ERROR_RPC_SERVER, ExceptionClass::RPC_SERVER.with(error))
        };
        listing.map(|response| response.unwrap_or_else(failed)).boxed()
    }
}
