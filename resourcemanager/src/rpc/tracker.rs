//! `ResourceTracker`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use protobuf::{EnumOrUnknown, MessageField};
use spinnery_protocol::rpc::{ClaimedUser, Router, Service};
use spinnery_protocol::{
    ExceptionClass, HADOOP_VERSION, NodeHeartbeat, Typed, enumeration, field, known, wire,
};
use spinnery_records::{ContainerStatus, ExitStatus, RequestKey, Timestamp};
use tokio::net::lookup_host;
use tokio::time::timeout;
use tracing::warn;

use super::{Answer, MAX_DAEMON_CONNECTIONS};
use crate::Cluster;
use crate::core::{
    Heartbeat, Input, NodeRegistration, NodeUtilization, RecoveredContainer, Refusal, Utilization,
};
use crate::keys::RollingKey;

const NO_LABELS_FROM_NODES: &str =
    "Spinnery takes node labels from rmadmin -replaceLabelsOnNode, not from NodeManagers";

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_VERSION_CHARS: usize = 100;

pub struct TrackerPort(pub Arc<Cluster>);

impl Service for TrackerPort {
    type Caller = ();
    const NEEDS_TOKEN: bool = false;
    const MAX_CONNECTIONS: usize = MAX_DAEMON_CONNECTIONS;

    fn routes() -> Router<Self> {
        Router::default().route(Self::register).route(Self::heartbeat).route(Self::unregister)
    }

    async fn admit_user(&self, _: ClaimedUser) -> Answer<()> {
        Ok(())
    }
}

impl TrackerPort {
    async fn register(
        self: Arc<Self>,
        _: (),
        request: wire::RegisterNodeManagerRequest,
    ) -> Answer<wire::RegisterNodeManagerResponse> {
        let cluster = &self.0;
        let id = request.node_id.decode()?;
        let containers = request.container_statuses.iter().map(|container| {
            Ok(ContainerStatus {
                id: container.container_id.decode(),
                state: known(container.container_state)?.into(),
                exit_status: ExitStatus(container.container_exit_status()),
                diagnostics: container.diagnostics.clone().unwrap_or_default(),
            })
        });
        let recovered_containers = request.container_statuses.iter().map(|container| {
            Ok(RecoveredContainer {
                id: container.container_id.decode(),
                resources: container.resource.decode(&cluster.types)?,
                request: RequestKey {
                    priority: container.priority.decode(),
                    request_id: container.allocation_request_id(),
                },
                partition: container.node_label_expression().into(),
                is_running: known(container.container_state)? != wire::ContainerState::C_COMPLETE,
                version: container.version().cast_unsigned(),
                granted_at: Timestamp::from_i64(container.creation_time()),
            })
        });
        let registration = NodeRegistration {
            recovered_containers: recovered_containers.collect::<Answer<_>>()?,
            web_port: u16::try_from(request.http_port())
                .map_err(|_| ExceptionClass::YARN.with("The node's web port is no port number"))?,
            version: request
                .nm_version()
                .chars()
                .take(MAX_VERSION_CHARS)
                .collect::<String>()
                .into(),
            capacity: request.resource.decode(&cluster.types)?,
            health: request
                .node_status
                .node_health_status
                .as_ref()
                .map(wire::NodeHealthStatus::decode),
            containers: containers.collect::<Answer<_>>()?,
            applications: request
                .running_applications
                .iter()
                .map(wire::ApplicationId::decode)
                .collect(),
            addresses: addresses_of(&id.host).await,
            rack: cluster.racks.of(&id.host).await,
            id,
        };
        if let Err(refusal) =
            cluster.core.ask(|reply| Input::RegisterNode(Box::new(registration), reply)).await
        {
            let (action, diagnostics) = action_for(refusal)?;
            return Ok(wire::RegisterNodeManagerResponse {
                node_action: action,
                diagnostics_message: diagnostics,
                ..Default::default()
            });
        }
        Ok(wire::RegisterNodeManagerResponse {
            container_token_master_key: field(cluster.keys.container.ring().oldest()),
            nm_token_master_key: field(cluster.keys.node.ring().oldest()),
            node_action: enumeration(wire::NodeAction::NORMAL),
            rm_identifier: Some(cluster.id),
            rm_version: Some(HADOOP_VERSION.into()),
            diagnostics_message: request.node_labels.is_some().then(|| NO_LABELS_FROM_NODES.into()),
            ..Default::default()
        })
    }

    async fn heartbeat(
        self: Arc<Self>,
        _: (),
        heartbeat: NodeHeartbeat,
    ) -> Answer<wire::NodeHeartbeatResponse> {
        let NodeHeartbeat { request, unfinished: mut containers, usage } = heartbeat;
        let cluster = &self.0;
        let status = &request.node_status;
        for ended in &status.containers_statuses {
            containers.push(ended.decode()?);
        }
        let node = status.node_id.decode()?;
        let heartbeat = Heartbeat {
            node: node.clone(),
            response_id: status.response_id(),
            health: status.node_health_status.decode(),
            containers,
            utilization: NodeUtilization {
                containers: utilization(&status.containers_utilization),
                whole_node: utilization(&status.node_utilization),
            },
            log_reports: request
                .log_aggregation_reports_for_apps
                .iter()
                .flat_map(wire::LogAggregationReport::decode)
                .collect(),
        };
        let orders = match cluster.core.run_inline(|reply| Input::Heartbeat(heartbeat, reply)).await
        {
            Ok(orders) => orders,
            Err(refusal) => {
                let (action, diagnostics) = action_for(refusal)?;
                return Ok(wire::NodeHeartbeatResponse {
                    node_action: action,
                    diagnostics_message: diagnostics,
                    ..Default::default()
                });
            }
        };
        let sightings = &cluster.recent.sightings;
        sightings.note(&node, usage, &status.containers_statuses, cluster.clock.now());
        let signals =
            orders.signals.iter().map(|&(container, signal)| wire::SignalContainerRequest {
                container_id: field(container),
                command: enumeration(signal),
                ..Default::default()
            });
        let resized = orders
            .resized
            .iter()
            .map(|placed| cluster.signed_container(placed, cluster.clock.now()));
        Ok(wire::NodeHeartbeatResponse {
            response_id: Some(orders.response_id),
            container_token_master_key: key_if_new(
                &cluster.keys.container,
                &request.last_known_container_token_master_key,
            ),
            nm_token_master_key: key_if_new(
                &cluster.keys.node,
                &request.last_known_nm_token_master_key,
            ),
            node_action: enumeration(wire::NodeAction::NORMAL),
            containers_to_cleanup: orders.stop.iter().map(|&id| id.into()).collect(),
            applications_to_cleanup: orders
                .ended_applications
                .iter()
                .map(|&id| id.into())
                .collect(),
            next_heart_beat_interval: i64::try_from(
                cluster.settings.heartbeat_interval.as_millis(),
            )
            .ok(),
            containers_to_be_removed_from_nm: orders.forget.iter().map(|&id| id.into()).collect(),
            containers_to_signal: signals.collect(),
            containers_to_update: resized.collect(),
            resource: (orders.capacity.as_deref())
                .map(|&size| cluster.amounts(size))
                .unwrap_or_default(),
            ..Default::default()
        })
    }

    async fn unregister(
        self: Arc<Self>,
        _: (),
        request: wire::UnRegisterNodeManagerRequest,
    ) -> Answer<wire::Empty> {
        let node = request.node_id.decode()?;
        self.0.core.ask(|reply| Input::UnregisterNode(node, reply)).await?;
        Ok(wire::Empty::new())
    }
}

/// A name that does not resolve is matched against the node lists as a name alone.
async fn addresses_of(host: &str) -> Vec<IpAddr> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((host, 0))).await;
    found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
}

/// A NodeManager acts on the action in a reply. After an exception it would only try again.
fn action_for(
    refusal: Refusal,
) -> Answer<(Option<EnumOrUnknown<wire::NodeAction>>, Option<String>)> {
    let action = match refusal {
        Refusal::NodeRefused(_) => wire::NodeAction::SHUTDOWN,
        Refusal::UnknownNode(_) | Refusal::NodeOutOfStep { .. } => wire::NodeAction::RESYNC,
        _ => return Err(refusal.into()),
    };
    warn!("{refusal}");
    Ok((enumeration(action), Some(refusal.to_string())))
}

fn key_if_new(key: &RollingKey, held: &wire::MasterKey) -> MessageField<wire::MasterKey> {
    let ring = key.ring();
    (ring.newest().id() != held.key_id()).then(|| ring.newest().into()).into()
}

fn utilization(message: &wire::ResourceUtilization) -> Utilization {
    Utilization {
        physical_memory_mb: message.pmem(),
        virtual_memory_mb: message.vmem(),
        cpu: message.cpu(),
    }
}
