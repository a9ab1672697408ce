//! Encodes the results of the service layer as Hadoop's protobuf messages.

mod applications;
mod nodes;
mod queues;

use std::sync::Arc;

use protobuf::MessageField;
use spinnery_protocol::{Typed, address, enumeration, field, wire};
use spinnery_records::{AttemptId, NodeId, ResourceTypes, Resources, Timestamp};

use crate::core::PlacedContainer;
use crate::lower_tier::LowerTierSummary;
use crate::service::WebUrls;
use crate::tokens::TokenSigner;
pub use nodes::cluster_metrics;

/// What the messages need beside the results themselves: resource types, URLs and signatures.
pub struct Encoder {
    types: ResourceTypes,
    urls: WebUrls,
    tokens: Arc<TokenSigner>,
}

impl Encoder {
    pub fn new(types: ResourceTypes, urls: WebUrls, tokens: Arc<TokenSigner>) -> Self {
        Encoder { types, urls, tokens }
    }

    pub fn types(&self) -> &ResourceTypes {
        &self.types
    }

    pub fn tokens(&self) -> &TokenSigner {
        &self.tokens
    }

    pub fn amounts(&self, resources: Resources) -> MessageField<wire::Resource> {
        field(wire::Resource::encode(&resources, &self.types))
    }

    fn lower_tier(&self, summary: Option<LowerTierSummary>) -> MessageField<wire::LowerTierReport> {
        let Some(summary) = summary else { return MessageField::none() };
        let mut message = wire::LowerTierReport {
            tier: summary.tier.map(|tier| tier.to_string()),
            allocated: self.amounts(summary.allocated.resources),
            allocated_containers: long(summary.allocated.containers),
            evicted_containers: long(summary.evictions),
            ..Default::default()
        };
        if let Some(pending) = summary.pending {
            message.pending = self.amounts(pending.resources);
            message.pending_containers = long(pending.containers);
        }
        if let Some(reclamation) = summary.reclamation {
            message.slack = self.amounts(reclamation.slack);
            message.reclaimed = self.amounts(reclamation.reclaimed);
        }
        if let Some(seconds) = summary.evicted_seconds {
            message.evicted_memory_seconds = long(seconds.memory_mb());
            message.evicted_vcore_seconds = long(seconds.vcores());
        }
        MessageField::some(message)
    }

    pub fn nm_token(&self, attempt: AttemptId, user: &Arc<str>, node: &NodeId) -> wire::NMToken {
        let token = field(self.tokens.node_token(attempt, user, node));
        wire::NMToken { node_id: field(node), token, ..Default::default() }
    }

    /// A container with its token, whose lifetime counts from `issued_at`.
    pub fn signed_container(
        &self,
        placed: &PlacedContainer,
        issued_at: Timestamp,
    ) -> wire::Container {
        let PlacedContainer { grant, node_web_port, log_aggregation_context } = placed;
        let token = self.tokens.container_token(grant, log_aggregation_context.as_ref(), issued_at);
        wire::Container {
            id: field(grant.id),
            node_id: field(&grant.node),
            node_http_address: Some(address(&grant.node.host, *node_web_port)),
            resource: self.amounts(grant.resources),
            priority: field(grant.request.priority),
            container_token: field(token),
            execution_type: enumeration(grant.class.asked_as()),
            allocation_request_id: Some(grant.request.request_id),
            version: Some(grant.version.cast_signed()),
            ..Default::default()
        }
    }
}

/// A count as a Java `int`.
pub fn int(count: impl TryInto<i32>) -> Option<i32> {
    Some(count.try_into().unwrap_or(i32::MAX))
}

/// A count as a Java `long`.
fn long(count: impl TryInto<i64>) -> Option<i64> {
    Some(count.try_into().unwrap_or(i64::MAX))
}
