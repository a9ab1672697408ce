//! Simulated NodeManagers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use protobuf::Message;
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::wire::register_node_manager_request::NMContainerStatus;
use spinnery_protocol::{HADOOP_VERSION, field, wire};
use spinnery_records::{NodeHealth, NodeId, Resources, Timestamp};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::model::ClusterModel;
use super::statuses::Statuses;
use super::topology;
use super::workload::ClusterShape;
use crate::daemons::Site;

/// Beyond this nodes share connections, for lack of descriptors.
const MAX_CONNECTIONS: usize = 5000;
const MAX_CONCURRENT_REGISTRATIONS: usize = 32;
/// How long nodes that log in all at once keep trying, and how long each waits between attempts.
const LOGIN_TIMEOUT: Duration = Duration::from_mins(3);
const LOGIN_RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The number of the field `node_status` in `NodeHeartbeatRequest`.
const STATUS_FIELD: u32 = 1;

/// A registered node's side of the tracker protocol.
pub struct Node {
    status: wire::NodeStatus,
    /// The next heartbeat, without its node status.
    heartbeat: wire::NodeHeartbeatRequest,
}

impl Node {
    pub async fn register(
        tracker: &mut Client,
        id: &NodeId,
        size: Resources,
        containers: Vec<NMContainerStatus>,
    ) -> Result<Self> {
        let status = wire::NodeStatus {
            node_id: field(id),
            response_id: Some(0),
            node_health_status: field(&NodeHealth::healthy(Timestamp(1))),
            containers_utilization: field(wire::ResourceUtilization::new()),
            node_utilization: field(wire::ResourceUtilization::new()),
            ..Default::default()
        };
        let applications =
            containers.iter().map(|container| container.container_id.decode().application());
        let request = wire::RegisterNodeManagerRequest {
            node_id: field(id),
            http_port: Some(8042),
            resource: field(super::amounts(size)),
            nm_version: Some(HADOOP_VERSION.into()),
            node_status: field(status.clone()),
            running_applications: BTreeSet::from_iter(applications)
                .into_iter()
                .map(Into::into)
                .collect(),
            container_statuses: containers,
            knows_tiers: Some(true),
            ..Default::default()
        };
        let reply = tracker.call(&request).await?;
        ensure!(
            reply.node_action() == wire::NodeAction::NORMAL,
            "{id}: {}",
            reply.diagnostics_message()
        );
        let heartbeat = wire::NodeHeartbeatRequest {
            last_known_container_token_master_key: reply.container_token_master_key,
            last_known_nm_token_master_key: reply.nm_token_master_key,
            ..Default::default()
        };
        Ok(Node { status, heartbeat })
    }

    /// Sends the heartbeat of a node that runs nothing.
    pub async fn heartbeat_idle(&mut self, tracker: &mut Client) -> Result<()> {
        let reply = self.report(tracker, Statuses::default()).await?;
        ensure!(reply.node_action() == wire::NodeAction::NORMAL, "{}", reply.diagnostics_message());
        Ok(())
    }

    async fn report(
        &mut self,
        tracker: &mut Client,
        statuses: Statuses,
    ) -> Result<wire::NodeHeartbeatResponse> {
        let Statuses { mut encoded, utilization, slack } = statuses;
        self.status.slack = slack.map(super::amounts).into();
        *self.status.node_utilization.mut_or_insert_default() = utilization.clone();
        *self.status.containers_utilization.mut_or_insert_default() = utilization;
        self.status.write_to_vec(&mut encoded)?;
        // An unknown field is how rust-protobuf sends bytes that are encoded already.
        self.heartbeat.mut_unknown_fields().add_length_delimited(STATUS_FIELD, encoded);
        let reply = tracker.call(&self.heartbeat).await;
        self.heartbeat.mut_unknown_fields().remove(STATUS_FIELD);
        let reply = reply?;
        self.status.response_id = reply.response_id;
        if reply.container_token_master_key.is_some() {
            self.heartbeat.last_known_container_token_master_key =
                reply.container_token_master_key.clone();
        }
        if reply.nm_token_master_key.is_some() {
            self.heartbeat.last_known_nm_token_master_key = reply.nm_token_master_key.clone();
        }
        Ok(reply)
    }
}

/// A node of the scheduling load, which reports the containers that the model places on it.
pub struct NodeManager {
    number: usize,
    node: Node,
    shape: ClusterShape,
    tracker: Rc<Mutex<Client>>,
    model: Rc<RefCell<ClusterModel>>,
    /// Whether a failover is expected. Otherwise a failed call or a resync fails the benchmark.
    expects_failover: bool,
}

impl NodeManager {
    /// Registers every node. On a secure cluster all log in at once, as they do after a failover,
    /// and one that times out tries again as a real node would.
    pub async fn register_all(
        site: &Site,
        shape: ClusterShape,
        model: &Rc<RefCell<ClusterModel>>,
    ) -> Result<Vec<Self>> {
        let connections = 0..shape.nodes.min(MAX_CONNECTIONS);
        let trackers = Vec::from_iter(connections.map(|_| Rc::new(Mutex::new(site.tracker()))));
        let start = Instant::now();
        let retries = Cell::new(0);
        let may_retry = |error: &anyhow::Error| {
            let is_transient = error.downcast_ref().is_some_and(CallError::is_transient);
            site.is_secure() && is_transient && start.elapsed() < LOGIN_TIMEOUT
        };
        let register = async |number: usize| {
            let tracker = Rc::clone(&trackers[number % trackers.len()]);
            let node = loop {
                match register(number, shape, &mut *tracker.lock().await, model).await {
                    Err(error) if may_retry(&error) => retries.update(|retries| retries + 1),
                    outcome => break outcome?,
                }
                sleep(LOGIN_RETRY_INTERVAL).await;
            };
            let model = Rc::clone(model);
            let expects_failover = site.has_standby();
            anyhow::Ok(NodeManager { number, node, shape, tracker, model, expects_failover })
        };
        let at_once = if site.is_secure() { shape.nodes } else { MAX_CONCURRENT_REGISTRATIONS };
        let registering = stream::iter(0..shape.nodes).map(register).buffer_unordered(at_once);
        let nodes = registering.try_collect().await?;
        if site.is_secure() {
            let took = start.elapsed().as_millis();
            let retries = retries.get();
            eprintln!(
                "  {at_once} nodes logged in at once, in {took} ms and with {retries} retries"
            );
        }
        Ok(nodes)
    }

    /// Heartbeats until it is dropped. Like Hadoop's NodeManager, it does so at once when a
    /// container ends, and otherwise an interval after the last heartbeat.
    ///
    /// While `doubles_heartbeats` is set, it sends another halfway between the regular ones.
    pub async fn run(
        mut self,
        start: Instant,
        doubles_heartbeats: Rc<Cell<bool>>,
    ) -> Result<Infallible> {
        let interval = self.shape.heartbeat_interval;
        let on_completion = self.model.borrow().node_notifier(self.number);
        let mut due = start + interval * self.number as u32 / self.shape.nodes as u32;
        loop {
            let halfway = due - interval / 2;
            if doubles_heartbeats.get() && halfway > Instant::now() {
                sleep_until(halfway).await;
                self.heartbeat().await?;
            }
            tokio::select! {
                biased;
                () = on_completion.notified() => {
                    if !self.model.borrow().has_completions_to_report(self.number) {
                        continue;
                    }
                    due = Instant::now();
                }
                () = sleep_until(due) => {}
            }
            while let Err(error) = self.heartbeat().await {
                if !(self.expects_failover && error.is::<CallError>()) {
                    return Err(error);
                }
                sleep(interval).await;
            }
            due = next_tick(due, interval);
        }
    }

    async fn heartbeat(&mut self) -> Result<()> {
        let mut tracker = self.tracker.lock().await;
        let statuses = self.model.borrow_mut().report(self.number);
        let sent_at = Instant::now();
        let reply = self.node.report(&mut tracker, statuses).await?;
        if self.expects_failover && reply.node_action() == wire::NodeAction::RESYNC {
            self.node = register(self.number, self.shape, &mut tracker, &self.model).await?;
            return Ok(());
        }
        ensure!(reply.node_action() == wire::NodeAction::NORMAL, "{}", reply.diagnostics_message());
        let mut model = self.model.borrow_mut();
        model.count_heartbeat(sent_at.elapsed());
        if let Some(key) = reply.container_token_master_key.as_ref() {
            model.add_key(key);
        }
        reply.containers_to_cleanup.iter().try_for_each(|id| model.stop(self.number, id.decode()))
    }
}

async fn register(
    number: usize,
    shape: ClusterShape,
    tracker: &mut Client,
    model: &RefCell<ClusterModel>,
) -> Result<Node> {
    let containers = model.borrow().known_containers(number);
    let node =
        Node::register(tracker, &topology::id_of(number), shape.node_size, containers).await?;
    model.borrow_mut().add_key(&node.heartbeat.last_known_container_token_master_key);
    Ok(node)
}

/// The next time that is a whole number of periods after `last`. If callers slept after each reply
/// instead, a busy interval would bunch them together, which does not happen to separate machines.
pub fn next_tick(last: Instant, period: Duration) -> Instant {
    last + period * (last.elapsed().div_duration_f64(period) as u32 + 1)
}
