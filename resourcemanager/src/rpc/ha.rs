//! The admin port, which a standby has too: `HAServiceProtocol`, and the way to the active
//! ResourceManager's `ResourceManagerAdministrationProtocol`.

use std::sync::Arc;

use spinnery_protocol::rpc::{Peer, Quotas, RefusedConnection, Router, Service};
use spinnery_protocol::security::RmDelegationToken;
use spinnery_protocol::wire::get_service_status_response::HAServiceState;
use spinnery_protocol::wire::hastate_change_request_info::HARequestSource;
use spinnery_protocol::{ExceptionClass, enumeration, wire};

use super::admin::AdminPort;
use super::{RpcResult, authenticate};
use crate::service::{Caller, HaService, RequestSource, ServiceAuthorizer};

/// The server side of `HAServiceProtocol`.
pub struct HaPort {
    ha: Arc<HaService>,
    authorizer: ServiceAuthorizer,
}

impl Service for HaPort {
    type Caller = Caller;
    /// The port offers no tokens, so it never gets one.
    type Token = RmDelegationToken;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::status)
            .route(Self::health)
            .route(Self::transition_to_active)
            .route(Self::transition_to_standby)
            .nest(AdminPort::routes(), Self::active_port)
    }

    fn quota_name(caller: &Caller) -> Option<String> {
        Some(Quotas::name_of_user(caller.user()))
    }

    async fn admit(&self, peer: Peer<RmDelegationToken>) -> RpcResult<Caller> {
        authenticate(self.authorizer.authenticator(), peer).await
    }

    fn authorize(&self, caller: &Caller, protocol: &str) -> RpcResult<()> {
        Ok(self.authorizer.authorize(caller, protocol)?)
    }

    fn audit_refusal(&self, refusal: RefusedConnection) {
        self.authorizer.authenticator().audit_refused_connection("admin", refusal);
    }

    async fn refresh_caller(&self, caller: Caller) -> Caller {
        self.authorizer.authenticator().refresh_caller(caller).await
    }
}

impl HaPort {
    pub fn new(ha: Arc<HaService>, authorizer: ServiceAuthorizer) -> Self {
        HaPort { ha, authorizer }
    }

    fn active_port(&self) -> RpcResult<Arc<AdminPort>> {
        self.ha.active().map(|services| Arc::new(AdminPort::new(services))).ok_or_else(|| {
            let id = self.ha.own_id().unwrap_or_default();
            ExceptionClass::STANDBY.with(format_args!("ResourceManager {id} is not Active!"))
        })
    }

    async fn status(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetServiceStatusRequest,
    ) -> RpcResult<wire::GetServiceStatusResponse> {
        let state = match self.ha.active() {
            Some(_) => HAServiceState::ACTIVE,
            None => HAServiceState::STANDBY,
        };
        Ok(wire::GetServiceStatusResponse {
            state: enumeration(state),
            ready_to_become_active: Some(true),
            ..Default::default()
        })
    }

    async fn health(
        self: Arc<Self>,
        _: Caller,
        _: wire::MonitorHealthRequest,
    ) -> RpcResult<wire::Empty> {
        self.ha.health().await.map_err(|cause| ExceptionClass::HEALTH_CHECK_FAILED.with(cause))?;
        Ok(wire::Empty::new())
    }

    async fn transition_to_active(
        self: Arc<Self>,
        caller: Caller,
        request: wire::TransitionToActiveRequest,
    ) -> RpcResult<wire::Empty> {
        self.ha.transition_to_active(&caller, source_of(&request.req_info)).await?;
        Ok(wire::Empty::new())
    }

    async fn transition_to_standby(
        self: Arc<Self>,
        caller: Caller,
        request: wire::TransitionToStandbyRequest,
    ) -> RpcResult<wire::Empty> {
        self.ha.transition_to_standby(&caller, source_of(&request.req_info)).await?;
        Ok(wire::Empty::new())
    }
}

fn source_of(info: &wire::HAStateChangeRequestInfo) -> RequestSource {
    match info.req_source() {
        HARequestSource::REQUEST_BY_USER => RequestSource::User,
        HARequestSource::REQUEST_BY_USER_FORCED => RequestSource::UserForced,
        HARequestSource::REQUEST_BY_ZKFC => RequestSource::Zkfc,
    }
}
