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
    Heartbeat, Input, NodeRegistration, NodeUtilization, Refusal, Survivor, Utilization,
};
use crate::keys::RollingKey;

const NO_LABELS_FROM_NODES: &str =
    "Spinnery takes node labels from rmadmin -replaceLabelsOnNode, not from NodeManagers";

const LOOKUP_PATIENCE: Duration = Duration::from_secs(15);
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
        request: wire::RegisterNodeRequest,
    ) -> Answer<wire::RegisterNodeReply> {
        let cluster = &self.0;
        let id = request.node.decode()?;
        let containers = request.containers.iter().map(|container| {
            Ok(ContainerStatus {
                id: container.id.decode(),
                state: known(container.state)?.into(),
                exit_status: ExitStatus(container.exit_status()),
                diagnostics: container.diagnostics.clone().unwrap_or_default(),
            })
        });
        let survivors = request.containers.iter().map(|container| {
            Ok(Survivor {
                id: container.id.decode(),
                resources: container.resources.decode(&cluster.types)?,
                request: RequestKey {
                    priority: container.priority.decode(),
                    request_id: container.request_id(),
                },
                partition: container.partition().into(),
                is_running: known(container.state)? != wire::ContainerState::C_COMPLETE,
                version: container.version().cast_unsigned(),
                granted_at: Timestamp::from_i64(container.granted_at()),
            })
        });
        let registration = NodeRegistration {
            survivors: survivors.collect::<Answer<_>>()?,
            web_port: u16::try_from(request.web_port())
                .map_err(|_| ExceptionClass::YARN.with("The node's web port is no port number"))?,
            version: request.version().chars().take(MAX_VERSION_CHARS).collect::<String>().into(),
            capacity: request.capacity.decode(&cluster.types)?,
            health: request.status.health.as_ref().map(wire::NodeHealth::decode),
            containers: containers.collect::<Answer<_>>()?,
            applications: request.applications.iter().map(wire::ApplicationId::decode).collect(),
            addresses: addresses_of(&id.host).await,
            rack: cluster.racks.of(&id.host).await,
            id,
        };
        if let Err(refusal) =
            cluster.core.ask(|reply| Input::RegisterNode(Box::new(registration), reply)).await
        {
            let (action, diagnostics) = action_for(refusal)?;
            return Ok(wire::RegisterNodeReply { action, diagnostics, ..Default::default() });
        }
        Ok(wire::RegisterNodeReply {
            container_token_key: field(cluster.keys.container.ring().oldest()),
            node_token_key: field(cluster.keys.node.ring().oldest()),
            action: enumeration(wire::NodeAction::NORMAL),
            resource_manager_id: Some(cluster.id),
            version: Some(HADOOP_VERSION.into()),
            diagnostics: request.labels.is_some().then(|| NO_LABELS_FROM_NODES.into()),
            ..Default::default()
        })
    }

    async fn heartbeat(
        self: Arc<Self>,
        _: (),
        heartbeat: NodeHeartbeat,
    ) -> Answer<wire::HeartbeatReply> {
        let NodeHeartbeat { request, unfinished: mut containers, usage } = heartbeat;
        let cluster = &self.0;
        let status = &request.status;
        for ended in &status.containers {
            containers.push(ended.decode()?);
        }
        let node = status.node.decode()?;
        let heartbeat = Heartbeat {
            node: node.clone(),
            response_id: status.response_id(),
            health: status.health.decode(),
            containers,
            utilization: NodeUtilization {
                containers: utilization(&status.containers_utilization),
                whole_node: utilization(&status.node_utilization),
            },
            log_reports: request.log_reports.iter().flat_map(wire::LogReport::decode).collect(),
        };
        let orders =
            match cluster.core.ask_in_person(|reply| Input::Heartbeat(heartbeat, reply)).await {
                Ok(orders) => orders,
                Err(refusal) => {
                    let (action, diagnostics) = action_for(refusal)?;
                    return Ok(wire::HeartbeatReply { action, diagnostics, ..Default::default() });
                }
            };
        let sightings = &cluster.recent.sightings;
        sightings.note(&node, usage, &status.containers, cluster.clock.now());
        let signals = orders.signals.iter().map(|&(container, signal)| wire::SignalRequest {
            container: field(container),
            signal: enumeration(signal),
            ..Default::default()
        });
        let resized = orders
            .resized
            .iter()
            .map(|placed| cluster.signed_container(placed, cluster.clock.now()));
        Ok(wire::HeartbeatReply {
            response_id: Some(orders.response_id),
            container_token_key: key_if_new(&cluster.keys.container, &request.container_token_key),
            node_token_key: key_if_new(&cluster.keys.node, &request.node_token_key),
            action: enumeration(wire::NodeAction::NORMAL),
            containers_to_stop: orders.stop.iter().map(|&id| id.into()).collect(),
            ended_applications: orders.ended_applications.iter().map(|&id| id.into()).collect(),
            next_heartbeat_ms: i64::try_from(cluster.settings.heartbeat_interval.as_millis()).ok(),
            containers_to_forget: orders.forget.iter().map(|&id| id.into()).collect(),
            signals: signals.collect(),
            resized_containers: resized.collect(),
            capacity: (orders.capacity.as_deref())
                .map(|&size| cluster.amounts(size))
                .unwrap_or_default(),
            ..Default::default()
        })
    }

    async fn unregister(
        self: Arc<Self>,
        _: (),
        request: wire::UnregisterNodeRequest,
    ) -> Answer<wire::Empty> {
        let node = request.node.decode()?;
        self.0.core.ask(|reply| Input::UnregisterNode(node, reply)).await?;
        Ok(wire::Empty::new())
    }
}

/// A name that does not resolve is matched against the node lists as a name alone.
async fn addresses_of(host: &str) -> Vec<IpAddr> {
    let found = timeout(LOOKUP_PATIENCE, lookup_host((host, 0))).await;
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
    (ring.newest().id() != held.id()).then(|| ring.newest().into()).into()
}

fn utilization(message: &wire::Utilization) -> Utilization {
    Utilization {
        physical_memory_mb: message.physical_memory_mb(),
        virtual_memory_mb: message.virtual_memory_mb(),
        cpu: message.cpu(),
    }
}
