//! NodeManagers that register and heartbeat, and run nothing. Each has a loopback address of its own.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use spinnery_protocol::rpc::Client;
use spinnery_protocol::security::MasterKey;
use spinnery_protocol::{HADOOP_VERSION, field, wire};
use spinnery_records::{NodeHealth, NodeId, Resources, Timestamp};
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::amounts;
use crate::daemons::Site;

const FIRST_ADDRESS: u32 = Ipv4Addr::new(127, 1, 0, 0).to_bits();
/// Beyond this nodes share connections, for lack of descriptors.
const MAX_CONNECTIONS: usize = 5000;
const REGISTERING_AT_ONCE: usize = 32;

pub struct Node {
    heartbeat: wire::HeartbeatRequest,
}

pub fn id_of(number: usize) -> NodeId {
    NodeId::new(&Ipv4Addr::from_bits(FIRST_ADDRESS + number as u32).to_string(), 8041)
}

pub fn number_of(host: &str) -> Option<usize> {
    Some(host.parse::<Ipv4Addr>().ok()?.to_bits().checked_sub(FIRST_ADDRESS)? as usize)
}

/// Callers keep their places in the period. Were each to sleep after its reply, a busy stretch would
/// leave them in bunches, which nodes on machines of their own do not form.
pub fn turns(first: Instant, period: Duration) -> Interval {
    let mut turns = interval_at(first, period);
    turns.set_missed_tick_behavior(MissedTickBehavior::Skip);
    turns
}

impl Node {
    pub async fn register(tracker: &mut Client, id: &NodeId, size: Resources) -> Result<Self> {
        let status = wire::NodeStatus {
            node: field(id),
            response_id: Some(0),
            health: field(&NodeHealth::healthy(Timestamp(1))),
            containers_utilization: field(wire::Utilization::new()),
            node_utilization: field(wire::Utilization::new()),
            ..Default::default()
        };
        let request = wire::RegisterNodeRequest {
            node: field(id),
            web_port: Some(8042),
            capacity: field(amounts(size)),
            version: Some(HADOOP_VERSION.into()),
            status: field(status.clone()),
            ..Default::default()
        };
        let reply = tracker.call(&request).await?;
        ensure!(reply.action() == wire::NodeAction::NORMAL, "{id}: {}", reply.diagnostics());
        let heartbeat = wire::HeartbeatRequest {
            status: field(status),
            container_token_key: reply.container_token_key,
            node_token_key: reply.node_token_key,
            ..Default::default()
        };
        Ok(Node { heartbeat })
    }

    pub async fn beat(&mut self, tracker: &mut Client) -> Result<()> {
        let reply = tracker.call(&self.heartbeat).await?;
        ensure!(reply.action() == wire::NodeAction::NORMAL, "{}", reply.diagnostics());
        self.heartbeat.status.mut_or_insert_default().response_id = reply.response_id;
        Ok(())
    }
}

/// They stop when this is dropped.
pub struct Nodes {
    /// What container tokens must be signed with.
    pub key: MasterKey,
    beats: Arc<AtomicU64>,
    /// Those of each connection, until they begin to heartbeat.
    silent: Vec<(Client, Vec<Node>)>,
    connections: JoinSet<Result<()>>,
}

impl Nodes {
    pub async fn register(site: &Site, count: usize, size: Resources) -> Result<Self> {
        let connections = count.min(MAX_CONNECTIONS);
        let register = async |first| {
            let (mut tracker, mut nodes) = (site.tracker(), Vec::new());
            for number in (first..count).step_by(connections) {
                nodes.push(Node::register(&mut tracker, &id_of(number), size).await?);
            }
            anyhow::Ok((tracker, nodes))
        };
        let registering = stream::iter(0..connections).map(register);
        let groups: Vec<_> =
            registering.buffer_unordered(REGISTERING_AT_ONCE).try_collect().await?;
        let first = groups.first().and_then(|(_, nodes)| nodes.first()).context("no nodes")?;
        let key = first.heartbeat.container_token_key.decode();
        Ok(Nodes { key, beats: Arc::default(), silent: groups, connections: JoinSet::new() })
    }

    pub fn begin_heartbeats(&mut self, interval: Duration) {
        let (connections, start) = (self.silent.len() as u32, Instant::now());
        for (place, (mut tracker, mut nodes)) in self.silent.drain(..).enumerate() {
            let (pause, beats) = (interval / nodes.len() as u32, Arc::clone(&self.beats));
            let mut turns = turns(start + pause * place as u32 / connections, pause);
            self.connections.spawn(async move {
                loop {
                    for node in &mut nodes {
                        turns.tick().await;
                        node.beat(&mut tracker).await?;
                        beats.fetch_add(1, Ordering::Relaxed);
                    }
                }
            });
        }
    }

    /// How many heartbeats have been answered. Fails if one was refused.
    pub fn beats(&mut self) -> Result<u64> {
        self.connections.try_join_next().transpose()?.transpose()?;
        Ok(self.beats.load(Ordering::Relaxed))
    }
}
