//! `ApplicationClientProtocol`, which users and their tools call.

mod changes;
mod profiles;
mod reads;
mod submission;
mod tokens;

use std::sync::Arc;

use spinnery_protocol::rpc::{Peer, Quotas, RefusedConnection, Router, Service};
use spinnery_protocol::security::{Password, RmDelegationToken};

use super::{Encoder, RpcResult, authenticate};
use crate::service::{Caller, ServiceAuthorizer, Services};

/// The server side of the client protocol.
pub struct ClientPort {
    services: Arc<Services>,
    authorizer: ServiceAuthorizer,
    encoder: Arc<Encoder>,
}

impl ClientPort {
    pub fn new(
        services: Arc<Services>,
        authorizer: ServiceAuthorizer,
        encoder: Arc<Encoder>,
    ) -> Self {
        ClientPort { services, authorizer, encoder }
    }
}

impl Service for ClientPort {
    type Caller = Caller;
    type Token = RmDelegationToken;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::new_application)
            .route(Self::submit)
            .route(Self::kill)
            .route(Self::fail_attempt)
            .route(Self::signal)
            .route(Self::move_application)
            .route(Self::set_priority)
            .route(Self::set_deadline)
            .route(Self::application)
            .route_list(Self::applications)
            .route(Self::attempt)
            .route(Self::attempts)
            .route(Self::container)
            .route_list(Self::containers)
            .route(Self::cluster_metrics)
            .route_list(Self::nodes)
            .route_list(Self::queue)
            .route_list(Self::queue_acls)
            .route(Self::resource_types)
            .route(Self::profiles)
            .route(Self::profile)
            .route(Self::labels)
            .route_list(Self::labels_by_node)
            .route_list(Self::nodes_by_label)
            .route(Self::attributes)
            .route(Self::get_token)
            .route(Self::renew_token)
            .route(Self::cancel_token)
    }

    fn quota_name(caller: &Caller) -> Option<String> {
        Some(Quotas::name_of_user(caller.user()))
    }

    fn user_in_token(identifier: &[u8]) -> Option<String> {
        let (token, _) = RmDelegationToken::parse(identifier).ok()?;
        Some(token.owner)
    }

    fn check_token(&self, identifier: &[u8]) -> RpcResult<(RmDelegationToken, Password)> {
        Ok(self.services.tokens.password_of(identifier)?)
    }

    async fn admit(&self, peer: Peer<RmDelegationToken>) -> RpcResult<Caller> {
        authenticate(&self.services.authenticator, peer).await
    }

    fn authorize(&self, caller: &Caller, protocol: &str) -> RpcResult<()> {
        self.services.tokens.check_still_valid(caller)?;
        Ok(self.authorizer.authorize(caller, protocol)?)
    }

    fn audit_refusal(&self, refusal: RefusedConnection) {
        self.services.authenticator.audit_refused_connection("client", refusal);
    }

    async fn refresh_caller(&self, caller: Caller) -> Caller {
        self.services.authenticator.refresh_caller(caller).await
    }
}
