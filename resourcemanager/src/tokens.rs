//! Signs the tokens of ApplicationMasters (AMs), nodes and containers with the current keys.

use std::sync::Arc;
use std::time::Duration;

use spinnery_protocol::security::{AmRmToken, ContainerToken, NmToken};
use spinnery_protocol::wire;
use spinnery_records::{
    AttemptId, ContainerGrant, LogAggregationContext, NodeId, ResourceTypes, Timestamp,
};

use crate::keys::Keys;

/// The issuer of tokens during one term as the active ResourceManager.
pub struct TokenSigner {
    keys: Keys,
    types: ResourceTypes,
    /// Hadoop's "RM identifier", by which a node refuses the container tokens of an earlier term.
    cluster_id: i64,
    container_token_lifetime: Duration,
}

impl TokenSigner {
    pub fn new(
        keys: Keys,
        types: ResourceTypes,
        cluster_id: i64,
        container_token_lifetime: Duration,
    ) -> Self {
        TokenSigner { keys, types, cluster_id, container_token_lifetime }
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn cluster_id(&self) -> i64 {
        self.cluster_id
    }

    /// The token with which an attempt's AM calls the ResourceManager.
    pub fn am_token(&self, attempt: AttemptId) -> wire::Token {
        AmRmToken { attempt }.sign(self.keys.am.ring().newest())
    }

    /// The token with which an attempt's AM calls one NodeManager.
    pub fn node_token(&self, attempt: AttemptId, user: &Arc<str>, node: &NodeId) -> wire::Token {
        NmToken { attempt, node: node.clone(), user: Arc::clone(user) }
            .sign(self.keys.node.ring().oldest())
    }

    /// The token that lets its holder start one container.
    pub fn container_token(
        &self,
        grant: &ContainerGrant,
        log_aggregation_context: Option<&Arc<LogAggregationContext>>,
        issued_at: Timestamp,
    ) -> wire::Token {
        let token = ContainerToken {
            grant: grant.clone(),
            expires_at: issued_at + self.container_token_lifetime,
            resource_manager_id: self.cluster_id,
            log_rules: log_aggregation_context.cloned(),
        };
        token.sign(self.keys.container.ring().oldest(), &self.types)
    }
}
