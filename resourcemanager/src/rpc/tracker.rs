//! `ResourceTracker`, which NodeManagers call: register, heartbeat and unregister.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use protobuf::{EnumOrUnknown, MessageField};
use spinnery_protocol::rpc::{Identity, Peer, RefusedConnection, Router, Service};
use spinnery_protocol::{
    Call, ExceptionClass, HADOOP_VERSION, NodeHeartbeat, Typed, enumeration, field, known, wire,
};
use spinnery_records::{
    ContainerStatus, ContainerUsage, ExitStatus, LowerTierSupport, RequestKey, Resources, Timestamp,
};
use tracing::warn;

use super::{Encoder, MAX_DAEMON_CONNECTIONS, RpcResult};
use crate::core::{
    Heartbeat, NodeRegistration, NodeUtilization, RecoveredContainer, Refusal, Utilization,
};
use crate::keys::RollingKey;
use crate::renewal::SystemCredentials;
use crate::service::{NodePrincipals, NodeService, PolicySubject, ServiceAuthorizer, ServiceError};
use crate::time;
use crate::usage::{OpportunisticStatus, ReclamationFigures};

const NO_LABELS_FROM_NODES: &str =
    "Spinnery takes node labels from rmadmin -replaceLabelsOnNode, not from NodeManagers";

const MAX_VERSION_CHARS: usize = 100;

/// The server side of the NodeManagers' protocol.
pub struct TrackerPort {
    service: NodeService,
    /// Absent under simple authentication.
    principals: Option<Arc<NodePrincipals>>,
    authorizer: ServiceAuthorizer,
    encoder: Arc<Encoder>,
    heartbeat_interval: Duration,
}

/// The NodeManager at the other end of a connection. Nothing of it is kept if service-level
/// authorization is off.
type ConnectedNode = Option<Arc<PolicySubject>>;

impl Service for TrackerPort {
    type Caller = ConnectedNode;
    type Token = Infallible;
    const MAX_CONNECTIONS: usize = MAX_DAEMON_CONNECTIONS;

    fn routes() -> Router<Self> {
        Router::default().route(Self::register).route(Self::heartbeat).route(Self::unregister)
    }

    async fn admit(&self, peer: Peer<Infallible>) -> RpcResult<ConnectedNode> {
        match (&self.principals, &peer.identity) {
            (None, _) => {}
            (Some(principals), Identity::Kerberos { principal, proxied_user: None }) => {
                principals.check(principal, peer.address).await?;
            }
            (Some(_), _) => {
                let refusal = "Only yarn.nodemanager.principal, in its own name, may use this port";
                return Err(ExceptionClass::AUTHORIZATION.with(refusal));
            }
        }
        if !self.authorizer.is_enabled() {
            return Ok(None);
        }
        let user = match peer.identity {
            Identity::Simple { user, .. } => user,
            Identity::Kerberos { principal, .. } => {
                self.authorizer.authenticator().short_name(&principal)?
            }
        };
        let protocol = wire::NodeHeartbeatRequest::PROTOCOL;
        Ok(Some(Arc::new(self.authorizer.user_subject(&user, peer.address, protocol).await)))
    }

    /// The port has one protocol, and the router refuses a call that names another.
    fn authorize(&self, node: &ConnectedNode, _: &str) -> RpcResult<()> {
        let Some(subject) = node else { return Ok(()) };
        Ok(self.authorizer.authorize_subject(subject)?)
    }

    fn audit_refusal(&self, refusal: RefusedConnection) {
        self.authorizer.authenticator().audit_refused_connection("tracker", refusal);
    }
}

impl TrackerPort {
    pub fn new(
        service: NodeService,
        principals: Option<Arc<NodePrincipals>>,
        authorizer: ServiceAuthorizer,
        encoder: Arc<Encoder>,
        heartbeat_interval: Duration,
    ) -> Self {
        TrackerPort { service, principals, authorizer, encoder, heartbeat_interval }
    }

    async fn register(
        self: Arc<Self>,
        _: ConnectedNode,
        request: wire::RegisterNodeManagerRequest,
    ) -> RpcResult<wire::RegisterNodeManagerResponse> {
        let encoder = &self.encoder;
        let keys = encoder.tokens().keys();
        let id = request.node_id.decode()?;
        let containers = request.container_statuses.iter().map(|container| {
            Ok(ContainerStatus {
                id: container.container_id.decode(),
                state: known(container.container_state)?.into(),
                exit_status: ExitStatus(container.container_exit_status()),
                diagnostics: container.diagnostics.clone().unwrap_or_default(),
                execution_type: container.class().asked_as(),
            })
        });
        let recovered_containers = request.container_statuses.iter().map(|container| {
            Ok(RecoveredContainer {
                id: container.container_id.decode(),
                resources: container.resource.decode(encoder.types())?,
                request: RequestKey {
                    priority: container.priority.decode(),
                    request_id: container.allocation_request_id(),
                },
                partition: container.node_label_expression().into(),
                class: container.class(),
                is_running: known(container.container_state)? != wire::ContainerState::C_COMPLETE,
                version: container.version().cast_unsigned(),
                granted_at: Timestamp::from_i64(container.creation_time()),
            })
        });
        let registration = NodeRegistration {
            recovered_containers: recovered_containers.collect::<RpcResult<_>>()?,
            web_port: u16::try_from(request.http_port())
                .map_err(|_| ExceptionClass::YARN.with("The node's web port is no port number"))?,
            version: request
                .nm_version()
                .chars()
                .take(MAX_VERSION_CHARS)
                .collect::<String>()
                .into(),
            capacity: request.resource.decode(encoder.types())?,
            lower_tier_support: lower_tier_support(&request),
            health: request
                .node_status
                .node_health_status
                .as_ref()
                .map(wire::NodeHealthStatus::decode),
            containers: containers.collect::<RpcResult<_>>()?,
            applications: request
                .running_applications
                .iter()
                .map(wire::ApplicationId::decode)
                .collect(),
            addresses: Vec::new(),
            rack: Arc::default(),
            id,
        };
        if let Err(refusal) = self.service.register(registration).await {
            let (action, diagnostics) = action_for(refusal)?;
            return Ok(wire::RegisterNodeManagerResponse {
                node_action: action,
                diagnostics_message: diagnostics,
                ..Default::default()
            });
        }
        let schedules_vcores = self.service.schedules_vcores().await?;
        Ok(wire::RegisterNodeManagerResponse {
            container_token_master_key: field(keys.container.ring().oldest()),
            nm_token_master_key: field(keys.node.ring().oldest()),
            node_action: enumeration(wire::NodeAction::NORMAL),
            rm_identifier: Some(encoder.tokens().cluster_id()),
            rm_version: Some(HADOOP_VERSION.into()),
            knows_tiers: Some(true),
            ignores_vcores: Some(!schedules_vcores),
            diagnostics_message: request.node_labels.is_some().then(|| NO_LABELS_FROM_NODES.into()),
            ..Default::default()
        })
    }

    async fn heartbeat(
        self: Arc<Self>,
        _: ConnectedNode,
        heartbeat: NodeHeartbeat,
    ) -> RpcResult<wire::NodeHeartbeatResponse> {
        let NodeHeartbeat { request, unfinished: mut containers, usage } = heartbeat;
        let encoder = &self.encoder;
        let keys = encoder.tokens().keys();
        let status = &request.node_status;
        let mut final_usage = BTreeMap::new();
        for message in &status.containers_statuses {
            let ended = message.decode()?;
            final_usage.extend(message.usage.as_ref().map(|usage| (ended.id, decode_usage(usage))));
            containers.push(ended);
        }
        let heartbeat = Heartbeat {
            node: status.node_id.decode()?,
            final_usage,
            response_id: status.response_id(),
            health: status.node_health_status.decode(),
            containers,
            utilization: NodeUtilization {
                containers: utilization(&status.containers_utilization),
                whole_node: utilization(&status.node_utilization),
            },
            slack: self.decode_slack(&status.slack)?,
            log_reports: request
                .log_aggregation_reports_for_apps
                .iter()
                .flat_map(wire::LogAggregationReport::decode)
                .collect(),
        };
        let lower_tier = utilization(&status.lower_tier_utilization);
        let opportunistic = &status.opportunistic_containers_status;
        let figures = ReclamationFigures {
            nodes_not_reclaiming: status.potential_slack.is_some().into(),
            opportunistic: OpportunisticStatus {
                running: opportunistic.running_opport_containers(),
                queued: opportunistic.queued_opport_containers(),
                memory_gb: opportunistic.opport_memory_used(),
                vcores: opportunistic.opport_cores_used(),
            },
            potential_slack: self.decode_slack(&status.potential_slack)?.unwrap_or_default(),
            lower_tier_used_mb: lower_tier.memory_mb(),
            lower_tier_used_vcores: lower_tier.vcores(),
        };
        let response = match self.service.heartbeat(heartbeat, usage, figures).await {
            Ok(response) => response,
            Err(refusal) => {
                let (action, diagnostics) = action_for(refusal)?;
                return Ok(wire::NodeHeartbeatResponse {
                    node_action: action,
                    diagnostics_message: diagnostics,
                    ..Default::default()
                });
            }
        };
        let kept_alive = status.keep_alive_applications.iter().map(wire::ApplicationId::decode);
        self.service.keep_alive(kept_alive.collect());
        let system_credentials = self.service.system_credentials_after(request.token_sequence_no());
        let signals =
            response.signals.iter().map(|&(container, signal)| wire::SignalContainerRequest {
                container_id: field(container),
                command: enumeration(signal),
                ..Default::default()
            });
        let updated =
            response.updated.iter().map(|placed| encoder.signed_container(placed, time::now()));
        Ok(wire::NodeHeartbeatResponse {
            response_id: Some(response.response_id),
            container_token_master_key: key_if_new(
                &keys.container,
                &request.last_known_container_token_master_key,
            ),
            nm_token_master_key: key_if_new(&keys.node, &request.last_known_nm_token_master_key),
            node_action: enumeration(wire::NodeAction::NORMAL),
            containers_to_cleanup: response.stop.iter().map(|&id| id.into()).collect(),
            applications_to_cleanup: response
                .ended_applications
                .iter()
                .map(|&id| id.into())
                .collect(),
            next_heart_beat_interval: i64::try_from(self.heartbeat_interval.as_millis()).ok(),
            containers_to_be_removed_from_nm: response.forget.iter().map(|&id| id.into()).collect(),
            containers_to_signal: signals.collect(),
            // A node takes over the number in each response, so an unchanged one is repeated.
            token_sequence_no: (system_credentials.as_ref())
                .map_or(request.token_sequence_no, |credentials| Some(credentials.sequence)),
            system_credentials_for_apps: system_credentials
                .as_deref()
                .map(encode_credentials)
                .unwrap_or_default(),
            containers_to_update: updated.collect(),
            resource: (response.capacity.as_deref())
                .map(|&size| encoder.amounts(size))
                .unwrap_or_default(),
            ..Default::default()
        })
    }

    /// Only memory and vcores are ever reclaimed.
    fn decode_slack(&self, message: &MessageField<wire::Resource>) -> RpcResult<Option<Resources>> {
        let Some(message) = message.as_ref() else { return Ok(None) };
        let slack = message.decode(self.encoder.types())?;
        Ok(Some(Resources::new(slack.memory_mb(), slack.vcores())))
    }

    async fn unregister(
        self: Arc<Self>,
        _: ConnectedNode,
        request: wire::UnRegisterNodeManagerRequest,
    ) -> RpcResult<wire::Empty> {
        let node = request.node_id.decode()?;
        self.service.unregister(node).await?;
        Ok(wire::Empty::new())
    }
}

/// Apache's NodeManager describes its queue of opportunistic containers in its status, or before
/// Hadoop 3.3 registers without a status. Earlier releases of Spinnery's do neither.
fn lower_tier_support(request: &wire::RegisterNodeManagerRequest) -> LowerTierSupport {
    let status = request.node_status.as_ref();
    if request.knows_tiers() {
        LowerTierSupport::Full
    } else if status.is_none_or(|status| status.opportunistic_containers_status.is_some()) {
        LowerTierSupport::OpportunisticOnly
    } else {
        LowerTierSupport::None
    }
}

/// A NodeManager acts on the action in a reply. After an exception it would only try again.
fn action_for(
    refusal: ServiceError,
) -> RpcResult<(Option<EnumOrUnknown<wire::NodeAction>>, Option<String>)> {
    let action = match refusal {
        ServiceError::Refused(Refusal::NodeRefused(_)) => wire::NodeAction::SHUTDOWN,
        ServiceError::Refused(Refusal::UnknownNode(_) | Refusal::NodeOutOfStep { .. }) => {
            wire::NodeAction::RESYNC
        }
        _ => return Err(refusal.into()),
    };
    warn!("{refusal}");
    Ok((enumeration(action), Some(refusal.to_string())))
}

fn key_if_new(key: &RollingKey, held: &wire::MasterKey) -> MessageField<wire::MasterKey> {
    let ring = key.ring();
    (ring.newest().id() != held.key_id()).then(|| ring.newest().into()).into()
}

fn encode_credentials(credentials: &SystemCredentials) -> Vec<wire::SystemCredentialsForApps> {
    let entries =
        credentials.by_application.iter().map(|(&id, file)| wire::SystemCredentialsForApps {
            app_id: field(id),
            credentials_for_app: Some(file.to_vec()),
            ..Default::default()
        });
    entries.collect()
}

fn decode_usage(message: &wire::container_status::Usage) -> ContainerUsage {
    ContainerUsage {
        memory_mb: message.memory_mb(),
        peak_memory_mb: message.peak_memory_mb(),
        cores: message.millicores() as f32 / 1000.0,
    }
}

fn utilization(message: &wire::ResourceUtilization) -> Utilization {
    Utilization {
        physical_memory_mb: message.pmem(),
        virtual_memory_mb: message.vmem(),
        cpu: message.cpu(),
    }
}
