//! `DistributedSchedulingAMProtocol`, in which the proxy in Apache's NodeManager passes on an
//! ApplicationMaster's three calls.

use std::sync::Arc;

use protobuf::Message;
use spinnery_protocol::rpc::Request;
use spinnery_protocol::{Malformed, Typed, address, field, wire};
use spinnery_records::RequestKey;

use super::{AmPort, ConnectedAm};
use crate::core::{AllocateCall, OfferedNode, RemoteGrant};
use crate::rpc::{RpcResult, encode};

/// An ApplicationMaster's own request, as the argument of one of the proxy's methods.
pub(super) struct Proxied<M>(M);

impl Request for Proxied<wire::RegisterApplicationMasterRequest> {
    type Call = wire::ProxiedRegisterRequest;

    fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        Ok(Proxied(Message::parse_from_bytes(bytes)?))
    }
}

impl Request for Proxied<wire::FinishApplicationMasterRequest> {
    type Call = wire::ProxiedFinishRequest;

    fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        Ok(Proxied(Message::parse_from_bytes(bytes)?))
    }
}

impl AmPort {
    pub(super) async fn register_proxied(
        self: Arc<Self>,
        am: ConnectedAm,
        Proxied(request): Proxied<wire::RegisterApplicationMasterRequest>,
    ) -> RpcResult<wire::RegisterDistributedSchedulingAMResponse> {
        self.service.check_distributed_scheduling()?;
        let attempt = am.holder.attempt;
        let response = Arc::clone(&self).register(am, request).await?;
        let rules = self.service.remote_grant_rules(attempt).await?;
        Ok(wire::RegisterDistributedSchedulingAMResponse {
            register_response: field(response),
            max_container_resource: self.encoder.amounts(rules.sizes.maximum),
            min_container_resource: self.encoder.amounts(rules.sizes.minimum),
            incr_container_resource: self.encoder.amounts(rules.sizes.step),
            container_token_expiry_interval: encode::int(rules.launch_expiry.as_millis()),
            container_id_start: Some(rules.id_start.number.cast_signed()),
            nodes_for_scheduling: self.offered_nodes().await?,
            ..Default::default()
        })
    }

    pub(super) async fn allocate_proxied(
        self: Arc<Self>,
        ConnectedAm { holder, .. }: ConnectedAm,
        request: wire::DistributedSchedulingAllocateRequest,
    ) -> RpcResult<wire::DistributedSchedulingAllocateResponse> {
        self.service.check_distributed_scheduling()?;
        let grants = request.allocated_containers.iter().map(|grant| self.decode_grant(grant));
        let call = AllocateCall {
            remote_grants: grants.collect::<RpcResult<_>>()?,
            ..self.decode_allocate(request.allocate_request.unwrap_or_default())?
        };
        Ok(wire::DistributedSchedulingAllocateResponse {
            allocate_response: field(self.answer_allocate(holder, call).await?),
            nodes_for_scheduling: self.offered_nodes().await?,
            ..Default::default()
        })
    }

    pub(super) async fn finish_proxied(
        self: Arc<Self>,
        am: ConnectedAm,
        Proxied(request): Proxied<wire::FinishApplicationMasterRequest>,
    ) -> RpcResult<wire::FinishApplicationMasterResponse> {
        self.finish(am, request).await
    }

    fn decode_grant(&self, container: &wire::Container) -> RpcResult<RemoteGrant> {
        Ok(RemoteGrant {
            id: container.id.decode(),
            node: container.node_id.decode()?,
            resources: container.resource.decode(self.encoder.types())?,
            request: RequestKey {
                priority: container.priority.decode(),
                request_id: container.allocation_request_id(),
            },
        })
    }

    async fn offered_nodes(&self) -> RpcResult<Vec<wire::RemoteNode>> {
        Ok(self.service.offered_nodes().await?.iter().map(encode_node).collect())
    }
}

fn encode_node(node: &OfferedNode) -> wire::RemoteNode {
    let id = &node.address.id;
    wire::RemoteNode {
        node_id: field(id),
        http_address: Some(address(&id.host, node.address.web_port)),
        rack_name: Some(node.rack.to_string()),
        node_partition: Some(String::new()),
        ..Default::default()
    }
}
