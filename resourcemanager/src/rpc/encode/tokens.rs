use std::sync::Arc;

use spinnery_protocol::security::{ContainerToken, MasterToken, NodeToken};
use spinnery_protocol::{Content, Typed, address, wire, written};
use spinnery_records::{AttemptId, ContainerGrant, LogRules, NodeId, Timestamp};

use crate::Cluster;
use crate::core::Placed;

impl Cluster {
    pub fn master_token(&self, attempt: AttemptId) -> wire::Token {
        MasterToken { attempt }.sign(self.keys.master.ring().newest())
    }

    pub fn node_token(
        &self,
        attempt: AttemptId,
        user: &Arc<str>,
        node: &NodeId,
    ) -> impl Content<wire::Token> {
        NodeToken { attempt, node: node.clone(), user: Arc::clone(user) }
            .signed(self.keys.node.ring().oldest())
    }

    pub fn token_for_node(
        &self,
        attempt: AttemptId,
        user: &Arc<str>,
        node: &NodeId,
    ) -> impl Content<wire::TokenForNode> {
        let token = self.node_token(attempt, user, node);
        written::<wire::TokenForNode>(move |it| it.node(node).token(token))
    }

    pub fn container_token(
        &self,
        grant: &ContainerGrant,
        log_rules: Option<&Arc<LogRules>>,
        issued_at: Timestamp,
    ) -> impl Content<wire::Token> {
        let token = ContainerToken {
            grant: grant.clone(),
            expires_at: issued_at + self.settings.launch_expiry,
            resource_manager_id: self.id,
            log_rules: log_rules.cloned(),
        };
        token.signed(self.keys.container.ring().oldest(), &self.types)
    }

    pub fn signed_container(
        &self,
        placed: &Placed,
        issued_at: Timestamp,
    ) -> impl Content<wire::Container> {
        let Placed { grant, node_web_port, log_rules } = placed;
        written::<wire::Container>(move |it| {
            it.id(grant.id)
                .node(&grant.node)
                .node_web_address(&address(&grant.node.host, *node_web_port))
                .resources(&wire::Resources::encode(&grant.resources, &self.types))
                .priority(grant.request.priority)
                .token(self.container_token(grant, log_rules.as_ref(), issued_at))
                .request_id(grant.request.request_id)
                .version(grant.version.cast_signed())
        })
    }
}
