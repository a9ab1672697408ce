//! Signs tokens with the cluster's current keys.

use std::sync::Arc;

use spinnery_protocol::security::{AmRmToken, ContainerToken, NmToken};
use spinnery_protocol::{address, field, wire};
use spinnery_records::{AttemptId, ContainerGrant, LogAggregationContext, NodeId, Timestamp};

use crate::Cluster;
use crate::core::PlacedContainer;

impl Cluster {
    pub fn am_token(&self, attempt: AttemptId) -> wire::Token {
        AmRmToken { attempt }.sign(self.keys.am.ring().newest())
    }

    pub fn node_token(&self, attempt: AttemptId, user: &Arc<str>, node: &NodeId) -> wire::Token {
        NmToken { attempt, node: node.clone(), user: Arc::clone(user) }
            .sign(self.keys.node.ring().oldest())
    }

    pub fn token_for_node(
        &self,
        attempt: AttemptId,
        user: &Arc<str>,
        node: &NodeId,
    ) -> wire::NMToken {
        let token = field(self.node_token(attempt, user, node));
        wire::NMToken { node_id: field(node), token, ..Default::default() }
    }

    pub fn container_token(
        &self,
        grant: &ContainerGrant,
        log_rules: Option<&Arc<LogAggregationContext>>,
        issued_at: Timestamp,
    ) -> wire::Token {
        let token = ContainerToken {
            grant: grant.clone(),
            expires_at: issued_at + self.settings.launch_expiry,
            resource_manager_id: self.id,
            log_rules: log_rules.cloned(),
        };
        token.sign(self.keys.container.ring().oldest(), &self.types)
    }

    pub fn signed_container(
        &self,
        placed: &PlacedContainer,
        issued_at: Timestamp,
    ) -> wire::Container {
        let PlacedContainer { grant, node_web_port, log_rules } = placed;
        wire::Container {
            id: field(grant.id),
            node_id: field(&grant.node),
            node_http_address: Some(address(&grant.node.host, *node_web_port)),
            resource: self.amounts(grant.resources),
            priority: field(grant.request.priority),
            container_token: field(self.container_token(grant, log_rules.as_ref(), issued_at)),
            allocation_request_id: Some(grant.request.request_id),
            version: Some(grant.version.cast_signed()),
            ..Default::default()
        }
    }
}
