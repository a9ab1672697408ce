//! `ApplicationClientProtocol`.

mod changes;
mod profiles;
mod reads;
mod shelf;

use std::sync::Arc;

use spinnery_protocol::rpc::{ClaimedUser, Router, Service};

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
            .route(Self::applications)
            .route(Self::attempt)
            .route(Self::attempts)
            .route(Self::container)
            .route(Self::containers)
            .route(Self::cluster_metrics)
            .route(Self::nodes)
            .route(Self::queue)
            .route(Self::queue_acls)
            .route(Self::resource_types)
            .route(Self::profiles)
            .route(Self::profile)
            .route(Self::labels)
            .route(Self::labels_by_node)
            .route(Self::nodes_by_label)
            .route(Self::attributes)
    }

    fn share_of(caller: &Caller) -> Option<String> {
        Some(format!("user {}", caller.user))
    }

    async fn admit_user(&self, user: ClaimedUser) -> Answer<Caller> {
        self.0.users.admit(user).await
    }
}
