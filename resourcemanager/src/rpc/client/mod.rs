//! `ApplicationClientProtocol`.

mod changes;
mod profiles;
mod reads;
mod shelf;

use std::sync::Arc;

use spinnery_protocol::rpc::{ClaimedUser, Router, Service, Shares};

use super::Answer;
use super::audited::audited;
use crate::Cluster;
use crate::core::Caller;

pub struct ClientPort(pub Arc<Cluster>);

impl Service for ClientPort {
    type Caller = Caller;
    const NEEDS_TOKEN: bool = false;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::new_application)
            .route(audited!(Self::submit))
            .route(audited!(Self::kill))
            .route(audited!(Self::fail_attempt))
            .route(audited!(Self::signal))
            .route(audited!(Self::move_application))
            .route(audited!(Self::set_priority))
            .route(audited!(Self::set_deadline))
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
