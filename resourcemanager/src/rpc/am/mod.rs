//! `ApplicationMasterProtocol`: register, allocate and finish.

mod distributed;

use std::sync::Arc;

use spinnery_protocol::rpc::{Peer, RefusedConnection, Router, Service};
use spinnery_protocol::security::{AmRmToken, Password};
use spinnery_protocol::wire::register_application_master_response::SchedulerResourceTypes;
use spinnery_protocol::{Call, ExceptionClass, Typed, enumeration, field, known, wire};
use spinnery_records::{AttemptId, ContainerId, FinalStatus, NodeState, ResourceTypes};

use super::{Encoder, MAX_DAEMON_CONNECTIONS, RpcResult, encode};
use crate::core::{
    AllocateCall, Allocation, AmAddress, AmCaller, AmFinalStatus, ContainerChange, Identity,
    NodeReport, PreemptionWarning, RefusedUpdate, UpdateRequest,
};
use crate::keys::Keys;
use crate::service::{AmService, PolicySubject, ServiceAuthorizer, ServiceError};
use crate::time;

/// The server side of the ApplicationMaster protocol.
pub struct AmPort {
    service: AmService,
    authorizer: ServiceAuthorizer,
    encoder: Arc<Encoder>,
}

/// What the token of an ApplicationMaster (AM) proves: its attempt, and the key that signed it.
#[derive(Clone, Copy)]
pub struct TokenHolder {
    attempt: AttemptId,
    key_id: i32,
}

/// The AM at the other end of a connection.
#[derive(Clone)]
pub struct ConnectedAm {
    holder: TokenHolder,
    /// Absent if service-level authorization is off.
    subject: Option<Arc<PolicySubject>>,
}

impl Service for AmPort {
    type Caller = ConnectedAm;
    type Token = TokenHolder;
    const MAX_CONNECTIONS: usize = MAX_DAEMON_CONNECTIONS;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::register)
            .route(Self::allocate)
            .route(Self::finish)
            .route(Self::register_proxied)
            .route(Self::allocate_proxied)
            .route(Self::finish_proxied)
    }

    fn quota_name(am: &ConnectedAm) -> Option<String> {
        Some(am.holder.attempt.to_string())
    }

    async fn admit(&self, peer: Peer<TokenHolder>) -> RpcResult<ConnectedAm> {
        let address = peer.address;
        let holder = peer.into_token()?;
        // As in Hadoop, an AM's name in hadoop-policy.xml is its attempt's id.
        let subject = self.authorizer.is_enabled().then(|| {
            let identity =
                Identity { user: holder.attempt.to_string().into(), groups: [].into(), address };
            Arc::new(PolicySubject::new(identity, wire::AllocateRequest::PROTOCOL))
        });
        Ok(ConnectedAm { holder, subject })
    }

    /// A node's proxy calls in an AM's name, so one access list serves both of the port's protocols.
    fn authorize(&self, am: &ConnectedAm, _: &str) -> RpcResult<()> {
        let Some(subject) = &am.subject else { return Ok(()) };
        Ok(self.authorizer.authorize_subject(subject)?)
    }

    fn audit_refusal(&self, refusal: RefusedConnection) {
        self.authorizer.authenticator().audit_refused_connection("scheduler", refusal);
    }

    fn user_in_token(identifier: &[u8]) -> Option<String> {
        let (token, _) = AmRmToken::parse(identifier).ok()?;
        Some(token.attempt.to_string())
    }

    fn check_token(&self, identifier: &[u8]) -> RpcResult<(TokenHolder, Password)> {
        let (AmRmToken { attempt }, key_id) = AmRmToken::parse(identifier)?;
        let invalid = ExceptionClass::INVALID_TOKEN;
        if !self.service.is_live(attempt) {
            return Err(
                invalid.with(format_args!("{attempt} not found in AMRMTokenSecretManager."))
            );
        }
        let password = self.keys().am.ring().find(key_id).map(|key| key.password(identifier));
        let password = password
            .ok_or_else(|| invalid.with(format_args!("Invalid AMRMToken from {attempt}")))?;
        Ok((TokenHolder { attempt, key_id }, password))
    }
}

impl AmPort {
    pub fn new(service: AmService, authorizer: ServiceAuthorizer, encoder: Arc<Encoder>) -> Self {
        AmPort { service, authorizer, encoder }
    }

    fn keys(&self) -> &Keys {
        self.encoder.tokens().keys()
    }

    fn caller(&self, holder: TokenHolder) -> AmCaller {
        AmCaller { attempt: holder.attempt, node_key_id: self.keys().node.ring().oldest().id() }
    }

    async fn register(
        self: Arc<Self>,
        ConnectedAm { holder, .. }: ConnectedAm,
        mut request: wire::RegisterApplicationMasterRequest,
    ) -> RpcResult<wire::RegisterApplicationMasterResponse> {
        if !request.placement_constraints.is_empty() {
            return Err(ServiceError::Unsupported("placement constraints").into());
        }
        let address = AmAddress {
            host: request.take_host(),
            port: request.rpc_port(),
            tracking_url: request.tracking_url,
        };
        let encoder = &self.encoder;
        let response = self.service.register(self.caller(holder), address).await?;
        let scheduled = [
            Some(SchedulerResourceTypes::MEMORY),
            response.schedules_vcores.then_some(SchedulerResourceTypes::CPU),
        ];
        let now = time::now();
        Ok(wire::RegisterApplicationMasterResponse {
            maximum_capability: encoder.amounts(response.maximum_allocation),
            client_to_am_token_master_key: encoder.tokens().client_token_key(holder.attempt),
            application_acls: wire::ApplicationACLMap::list(&response.acls),
            containers_from_previous_attempts: response
                .kept
                .iter()
                .map(|placed| encoder.signed_container(placed, now))
                .collect(),
            queue: Some(response.queue.to_string()),
            nm_tokens_from_previous_attempts: (response.new_nodes.iter())
                .map(|node| encoder.nm_token(holder.attempt, &response.user, node))
                .collect(),
            scheduler_resource_types: scheduled.into_iter().flatten().map(Into::into).collect(),
            resource_types: wire::ResourceTypeInfo::list(encoder.types()),
            ..Default::default()
        })
    }

    async fn allocate(
        self: Arc<Self>,
        ConnectedAm { holder, .. }: ConnectedAm,
        request: wire::AllocateRequest,
    ) -> RpcResult<wire::AllocateResponse> {
        self.answer_allocate(holder, self.decode_allocate(request)?).await
    }

    async fn answer_allocate(
        &self,
        holder: TokenHolder,
        call: AllocateCall,
    ) -> RpcResult<wire::AllocateResponse> {
        let allocation = self.service.allocate(self.caller(holder), Box::new(call)).await?;
        let mut reply = self.encode_allocation(holder.attempt, &allocation);
        if self.keys().am.ring().newest().id() != holder.key_id {
            reply.am_rm_token = field(self.encoder.tokens().am_token(holder.attempt));
        }
        Ok(reply)
    }

    fn decode_allocate(&self, request: wire::AllocateRequest) -> RpcResult<AllocateCall> {
        if !request.scheduling_requests.is_empty() {
            return Err(ServiceError::Unsupported(
                "scheduling requests with placement constraints",
            )
            .into());
        }
        let types = self.encoder.types();
        let updates = request.update_requests.iter().map(|update| decode_update(update, types));
        Ok(AllocateCall {
            response_id: request.response_id(),
            progress: request.progress(),
            asks: request.ask.iter().map(|ask| ask.decode(types)).collect::<RpcResult<_>>()?,
            releases: request.release.iter().map(wire::ContainerId::decode).collect(),
            updates: updates.collect::<RpcResult<_>>()?,
            remote_grants: Vec::new(),
            blacklist_additions: request.blacklist_request.blacklist_additions.clone(),
            blacklist_removals: request.blacklist_request.blacklist_removals.clone(),
            tracking_url: request.tracking_url,
        })
    }

    fn encode_allocation(
        &self,
        attempt: AttemptId,
        allocation: &Allocation,
    ) -> wire::AllocateResponse {
        let encoder = &self.encoder;
        let sign = |placed| encoder.signed_container(placed, allocation.at);
        let updated = allocation.updated.iter().map(|(change, placed)| {
            wire::allocate_response::UpdatedContainer {
                update_type: enumeration(*change),
                container: field(sign(placed)),
                ..Default::default()
            }
        });
        let token = |node| encoder.nm_token(attempt, &allocation.user, node);
        wire::AllocateResponse {
            response_id: Some(allocation.response_id),
            updated_nodes: allocation
                .changed_nodes
                .iter()
                .map(|node| self.changed_node(node))
                .collect(),
            num_cluster_nodes: encode::int(allocation.cluster_nodes),
            preempt: allocation.preemption.as_ref().map(|warning| self.preemption(warning)).into(),
            update_errors: allocation
                .refused_updates
                .iter()
                .map(|refused| self.refused_update(refused))
                .collect(),
            updated_containers: updated.collect(),
            limit: encoder.amounts(allocation.headroom),
            application_priority: field(allocation.priority),
            allocated_containers: allocation.granted.iter().map(sign).collect(),
            containers_from_previous_attempts: allocation.inherited.iter().map(sign).collect(),
            nm_tokens: allocation.new_nodes.iter().map(token).collect(),
            completed_container_statuses: allocation.completed.iter().map(Into::into).collect(),
            ..Default::default()
        }
    }

    fn changed_node(&self, node: &NodeReport) -> wire::NodeReport {
        use wire::node_report::NodeUpdateType;
        let change = match node.state {
            NodeState::Running => NodeUpdateType::USABLE,
            NodeState::Decommissioning => NodeUpdateType::DECOMMISSIONING,
            _ => NodeUpdateType::UNUSABLE,
        };
        wire::NodeReport { node_update_type: enumeration(change), ..self.encoder.node_report(node) }
    }

    fn refused_update(
        &self,
        refused: &RefusedUpdate,
    ) -> wire::allocate_response::UpdateContainerError {
        let UpdateRequest { container, version, change } = refused.request;
        let mut update = wire::UpdateContainerRequest {
            container_version: Some(version.cast_signed()),
            container_id: field(container),
            update_type: enumeration(change),
            ..Default::default()
        };
        match change {
            ContainerChange::Increase(size) | ContainerChange::Decrease(size) => {
                update.capability = self.encoder.amounts(size);
            }
            ContainerChange::Promote => update.set_execution_type(wire::ExecutionType::GUARANTEED),
            ContainerChange::Demote => {
                update.set_execution_type(wire::ExecutionType::OPPORTUNISTIC);
            }
        }
        wire::allocate_response::UpdateContainerError {
            reason: Some(refused.reason.clone()),
            update_request: field(update),
            current_container_version: Some(refused.current_version.map_or(-1, u32::cast_signed)),
            ..Default::default()
        }
    }

    fn preemption(&self, warning: &PreemptionWarning) -> wire::PreemptionMessage {
        use wire::preemption_message::{
            PreemptionContainer, PreemptionContract, PreemptionResourceRequest,
            StrictPreemptionContract,
        };
        let victim =
            |&id: &ContainerId| PreemptionContainer { id: field(id), ..Default::default() };
        let victims = warning.victims.iter().map(victim).collect();
        let mut preemption = wire::PreemptionMessage::new();
        match &warning.alternative {
            None => {
                preemption.strict_contract =
                    field(StrictPreemptionContract { container: victims, ..Default::default() })
            }
            Some(ask) => {
                let wanted = vec![PreemptionResourceRequest {
                    resource: field(wire::ResourceRequest::encode(ask, self.encoder.types())),
                    ..Default::default()
                }];
                preemption.contract = field(PreemptionContract {
                    resource: wanted,
                    container: victims,
                    ..Default::default()
                });
            }
        }
        preemption
    }

    async fn finish(
        self: Arc<Self>,
        ConnectedAm { holder, .. }: ConnectedAm,
        mut request: wire::FinishApplicationMasterRequest,
    ) -> RpcResult<wire::FinishApplicationMasterResponse> {
        let final_status = AmFinalStatus {
            status: known(request.final_application_status)
                .map_or(FinalStatus::Undefined, Into::into),
            diagnostics: request.take_diagnostics(),
            tracking_url: request.tracking_url,
        };
        self.service.finish(holder.attempt, final_status).await?;
        Ok(wire::FinishApplicationMasterResponse {
            is_unregistered: Some(true),
            ..Default::default()
        })
    }
}

fn decode_update(
    update: &wire::UpdateContainerRequest,
    types: &ResourceTypes,
) -> RpcResult<UpdateRequest> {
    use wire::ContainerUpdateType::*;
    let change = match known(update.update_type)? {
        INCREASE_RESOURCE => ContainerChange::Increase(update.capability.decode(types)?),
        DECREASE_RESOURCE => ContainerChange::Decrease(update.capability.decode(types)?),
        // As in Hadoop, the target type decides between these two.
        PROMOTE_EXECUTION_TYPE | DEMOTE_EXECUTION_TYPE => match known(update.execution_type)? {
            wire::ExecutionType::GUARANTEED => ContainerChange::Promote,
            wire::ExecutionType::OPPORTUNISTIC => ContainerChange::Demote,
        },
    };
    let container = update.container_id.decode();
    Ok(UpdateRequest { container, version: update.container_version().cast_unsigned(), change })
}

impl From<ContainerChange> for wire::ContainerUpdateType {
    fn from(change: ContainerChange) -> Self {
        match change {
            ContainerChange::Increase(_) => Self::INCREASE_RESOURCE,
            ContainerChange::Decrease(_) => Self::DECREASE_RESOURCE,
            ContainerChange::Promote => Self::PROMOTE_EXECUTION_TYPE,
            ContainerChange::Demote => Self::DEMOTE_EXECUTION_TYPE,
        }
    }
}
