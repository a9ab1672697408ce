//! Signs the tokens of ApplicationMasters (AMs), nodes and containers with the current keys.

use std::sync::Arc;
use std::time::Duration;

use spinnery_protocol::security::{AmRmToken, ClientToAmToken, ContainerToken, MasterKey, NmToken};
use spinnery_protocol::wire;
use spinnery_records::{
    AttemptId, ContainerGrant, LogAggregationContext, NodeId, ResourceTypes, Timestamp,
};

use crate::keys::{ClientTokenSecret, Keys};

/// The issuer of tokens during one term as the active ResourceManager.
pub struct TokenSigner {
    keys: Keys,
    /// Absent under simple authentication, where AMs believe their clients.
    client_secret: Option<ClientTokenSecret>,
    types: ResourceTypes,
    /// Hadoop's "RM identifier", by which a node refuses the container tokens of an earlier term.
    cluster_id: i64,
    container_token_lifetime: Duration,
}

impl TokenSigner {
    pub fn new(
        keys: Keys,
        client_secret: Option<ClientTokenSecret>,
        types: ResourceTypes,
        cluster_id: i64,
        container_token_lifetime: Duration,
    ) -> Self {
        TokenSigner { keys, client_secret, types, cluster_id, container_token_lifetime }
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

    /// The key with which an attempt's AM checks its clients' tokens.
    pub fn client_token_key(&self, attempt: AttemptId) -> Option<Vec<u8>> {
        Some(self.client_secret.as_ref()?.key_of(attempt))
    }

    /// The token with which a user, given by the full name, calls an attempt's AM.
    pub fn client_token(&self, attempt: AttemptId, client: &str) -> Option<wire::Token> {
        let key = MasterKey::new(0, &self.client_token_key(attempt)?);
        Some(ClientToAmToken { attempt, client: client.to_owned() }.sign(&key))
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
            log_aggregation_context: log_aggregation_context.cloned(),
        };
        token.sign(self.keys.container.ring().oldest(), &self.types)
    }
}
