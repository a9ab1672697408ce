//! The admin port, which a standby has too: `HAServiceProtocol`, and the way to the active one's
//! `ResourceManagerAdministrationProtocol`.

use std::sync::Arc;

use spinnery_protocol::rpc::{ClaimedUser, Router, Service, Shares};
use spinnery_protocol::wire::get_service_status_response::HAServiceState;
use spinnery_protocol::wire::hastate_change_request_info::HARequestSource;
use spinnery_protocol::{ExceptionClass, enumeration, wire};

use super::Answer;
use super::admin::AdminPort;
use super::audited::audited;
use crate::core::Caller;
use crate::daemon::Daemon;
use crate::ha::Wish;

pub struct AdminGate(pub Arc<Daemon>);

impl Service for AdminGate {
    type Caller = Caller;
    const NEEDS_TOKEN: bool = false;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::role)
            .route(Self::health)
            .route(audited!(Self::become_active))
            .route(audited!(Self::stand_by))
            .nest(AdminPort::routes(), Self::active_port)
    }

    fn share_of(caller: &Caller) -> Option<String> {
        Some(Shares::name_of_user(&caller.user))
    }

    async fn admit_user(&self, user: ClaimedUser) -> Answer<Caller> {
        self.0.users.admit(user).await
    }

    async fn renew(&self, caller: Caller) -> Caller {
        self.0.users.renew(caller).await
    }
}

impl AdminGate {
    fn active_port(&self) -> Answer<Arc<AdminPort>> {
        self.0.active().map(|active| Arc::new(AdminPort(active.cluster))).ok_or_else(|| {
            let id = self.0.own_id.as_deref().unwrap_or_default();
            ExceptionClass::STANDBY.with(format_args!("ResourceManager {id} is not Active!"))
        })
    }

    fn is_active(&self) -> bool {
        self.0.active().is_some()
    }

    async fn role(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetServiceStatusRequest,
    ) -> Answer<wire::GetServiceStatusResponse> {
        Ok(wire::GetServiceStatusResponse {
            state: enumeration(if self.is_active() {
                HAServiceState::ACTIVE
            } else {
                HAServiceState::STANDBY
            }),
            ready_to_become_active: Some(true),
            ..Default::default()
        })
    }

    async fn health(
        self: Arc<Self>,
        _: Caller,
        _: wire::MonitorHealthRequest,
    ) -> Answer<wire::Empty> {
        let health = self.0.health().await;
        health
            .map(|()| wire::Empty::new())
            .map_err(|it| ExceptionClass::HEALTH_CHECK_FAILED.with(it))
    }

    async fn become_active(
        self: Arc<Self>,
        caller: Caller,
        request: wire::TransitionToActiveRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(&caller, &request.req_info, "transitionToActive").await?;
        let failed = |cause: &str| {
            ExceptionClass::SERVICE_FAILED
                .with(format_args!("RM could not transition to Active: {cause}"))
        };
        let mut active = self.0.active.subscribe();
        let mut setbacks = self.0.setback.subscribe();
        if self.0.election().is_some() && !self.is_active() {
            return Err(failed("only the election makes one active. Have the active one stand by"));
        }
        self.0.wish.send_replace(Wish::Active);
        tokio::select! {
            _ = active.wait_for(Option::is_some) => Ok(wire::Empty::new()),
            _ = setbacks.changed() => {
                self.0.wish.send_replace(Wish::Standby);
                Err(failed(&self.0.setback.borrow()))
            }
        }
    }

    async fn stand_by(
        self: Arc<Self>,
        caller: Caller,
        request: wire::TransitionToStandbyRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(&caller, &request.req_info, "transitionToStandby").await?;
        let was_active = self.is_active();
        let mut setbacks = self.0.setback.subscribe();
        if was_active || self.0.election().is_none() {
            self.0.wish.send_replace(Wish::Standby);
        }
        if was_active {
            let _ = setbacks.changed().await;
        }
        Ok(wire::Empty::new())
    }

    async fn authorize(
        &self,
        caller: &Caller,
        change: &wire::HAStateChangeRequestInfo,
        method: &str,
    ) -> Answer<()> {
        let denied = |why: &str| Err(ExceptionClass::ACCESS_CONTROL.with(why));
        self.0.configuration.reload_if_standby().await;
        let Caller { user, groups, .. } = self.0.users.renew(caller.clone()).await;
        let is_admin = self.0.configuration.current().admin_acl.allows(&user, &groups);
        match change.req_source() {
            _ if !is_admin => {
                denied(&format!("User {user} doesn't have permission to call '{method}'"))
            }
            _ if !self.0.is_one_of_several() => {
                denied("yarn.resourcemanager.ha.enabled is not set")
            }
            HARequestSource::REQUEST_BY_USER if self.0.election().is_some() => denied(
                "Manual failover for this ResourceManager is disallowed, because automatic failover is enabled.",
            ),
            HARequestSource::REQUEST_BY_ZKFC => {
                denied("Spinnery holds its own election, and takes no orders from a ZKFC")
            }
            _ => Ok(()),
        }
    }
}
