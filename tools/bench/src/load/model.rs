//! The load generator's model of which containers run where. Every reply is checked against it, so
//! that a daemon cannot be fast by being wrong.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use spinnery_protocol::security::{ContainerToken, MasterKey};
use spinnery_protocol::wire::register_node_manager_request::NMContainerStatus;
use spinnery_protocol::{Typed, wire};
use spinnery_records::{ContainerId, ExitStatus, ResourceTypes, Resources, Tier};
use tokio::sync::Notify;

use super::statuses::{NodeContainers, SizeFields, StatusFormat, Statuses};
use super::workload::{Application, ClusterShape};
use super::{tiers, topology};
use crate::queues::QueueTree;

/// Every allocation is checked against the model, and the token of one in this many is verified.
const TOKENS_PER_CHECK: u64 = 16;
/// How long a node may be over-committed. A preempted container's resources may be allocated before
/// its node is told to stop it, but after this long the command is missing.
const STOP_TIMEOUT: Duration = Duration::from_secs(45);
const KILLED_BY_RESOURCE_MANAGER: i32 = -106;
/// An ApplicationMaster calls early once a tenth of its containers have ended, or this many.
const MAX_COMPLETIONS_PER_CALL: usize = 16;
const RANDOM_TRIES: usize = 1000;

/// Totals since the cluster started.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub granted: u64,
    /// Containers that ran to their end, and whose ApplicationMaster has been told so.
    pub completed: u64,
    /// Containers that the ResourceManager told a node to stop.
    pub stopped: u64,
    /// Containers of the lower tier that a node ended by itself.
    pub evicted: u64,
    pub heartbeats: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    NotGranted,
    Granted,
    Exited,
    Completed,
}

struct NodeState {
    containers: NodeContainers,
    on_completion: Rc<Notify>,
}

struct ApplicationState {
    description: Application,
    fields: Rc<SizeFields>,
    running: usize,
    /// By the epoch and the sequence number in a container's id.
    stages: BTreeMap<u64, Vec<Stage>>,
    completions_since_call: usize,
    on_completion: Rc<Notify>,
}

/// The state of every simulated node and application.
pub struct ClusterModel {
    shape: ClusterShape,
    types: ResourceTypes,
    /// The master keys that container tokens may be signed with, by id.
    keys: BTreeMap<i32, MasterKey>,
    nodes: Vec<NodeState>,
    applications: Vec<ApplicationState>,
    /// The over-committed nodes, and since when. No container on them exits by itself, so only the
    /// ResourceManager can clear them.
    over_committed: FxHashMap<usize, Instant>,
    held: Resources,
    running: usize,
    counts: Counts,
    longest_heartbeat: Duration,
    rng: fastrand::Rng,
}

impl ClusterModel {
    pub fn new(shape: ClusterShape, format: StatusFormat) -> Result<Self> {
        let node = |number| {
            Ok(NodeState {
                containers: NodeContainers::new(number, format)?,
                on_completion: Rc::default(),
            })
        };
        let application = |description: Application| {
            Ok(ApplicationState {
                fields: Rc::new(SizeFields::new(description.size, format)?),
                description,
                running: 0,
                stages: BTreeMap::new(),
                completions_since_call: 0,
                on_completion: Rc::default(),
            })
        };
        Ok(ClusterModel {
            shape,
            types: ResourceTypes::default(),
            keys: BTreeMap::new(),
            nodes: (0..shape.nodes).map(node).collect::<Result<_>>()?,
            applications: shape
                .applications()
                .into_iter()
                .map(application)
                .collect::<Result<_>>()?,
            over_committed: FxHashMap::default(),
            held: Resources::ZERO,
            running: 0,
            counts: Counts::default(),
            longest_heartbeat: Duration::ZERO,
            rng: fastrand::Rng::with_seed(2),
        })
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn running(&self) -> usize {
        self.running
    }

    /// A notifier that fires when a container of this node completes.
    pub fn node_notifier(&self, node: usize) -> Rc<Notify> {
        Rc::clone(&self.nodes[node].on_completion)
    }

    /// A notifier that fires when enough of this application's containers have completed for it to
    /// call early.
    pub fn application_notifier(&self, application: usize) -> Rc<Notify> {
        Rc::clone(&self.applications[application].on_completion)
    }

    pub fn add_key(&mut self, key: &wire::MasterKey) {
        let key = key.decode();
        self.keys.insert(key.id(), key);
    }

    /// Checks a grant's size, node and token, and returns the number of its node.
    pub fn check(
        &self,
        container: &wire::Container,
        size: Resources,
        with_token: bool,
    ) -> Result<usize> {
        let id = container.id.decode();
        ensure!(container.resource.decode(&self.types)? == size, "{id} has the wrong size");
        let node =
            topology::number_of(container.node_id.host()).filter(|&node| node < self.nodes.len());
        let node = node.with_context(|| format!("{id} is on no node of ours"))?;
        if with_token {
            let grant =
                ContainerToken::parse(container.container_token.identifier(), &self.types)?.0.grant;
            let matches_grant =
                (grant.id, grant.resources, grant.node) == (id, size, topology::id_of(node));
            let is_signed = self.keys.values().any(|key| key.signed(&container.container_token));
            ensure!(matches_grant && is_signed, "{id} has a bad token");
        }
        Ok(node)
    }

    /// Checks a grant and starts the container. Returns the number of its node.
    pub fn start(&mut self, application: usize, container: &wire::Container) -> Result<usize> {
        let id = container.id.decode();
        let size = self.applications[application].description.size;
        let node =
            self.check(container, size, self.counts.granted.is_multiple_of(TOKENS_PER_CHECK))?;
        let is_blacklisted = self.applications[application].description.blacklist.contains(&node);
        ensure!(!is_blacklisted, "{id} is on a blacklisted node");
        self.add(application, id, node, container.allocation_request_id())?;
        self.counts.granted += 1;
        Ok(node)
    }

    fn add(
        &mut self,
        application: usize,
        id: ContainerId,
        node: usize,
        request_id: i64,
    ) -> Result<()> {
        let state = &mut self.applications[application];
        ensure!(state.advance(id, Stage::NotGranted, Stage::Granted), "{id} came twice");
        state.running += 1;
        let size = state.description.size;
        let containers = &mut self.nodes[node].containers;
        let is_guaranteed =
            !self.shape.has_tiers || tiers::tier_of(state.description.leaf) == Tier::Guaranteed;
        containers.start(id, application, size, request_id, is_guaranteed, &state.fields)?;
        if !containers.guaranteed().fits_in(&self.shape.node_size) {
            self.over_committed.entry(node).or_insert_with(Instant::now);
        }
        self.held += size;
        self.running += 1;
        self.evict_on(node)
    }

    /// Evicts from the lower tier while a node holds more than it may.
    fn evict_on(&mut self, node: usize) -> Result<()> {
        let most = tiers::most_allocated(self.shape.node_size);
        while !self.nodes[node].containers.allocated().fits_in(&most)
            && let Some(position) = self.nodes[node].containers.last_in_lower_tier()
        {
            self.end(node, position, ExitStatus::PREEMPTED.0)?;
            self.counts.evicted += 1;
        }
        Ok(())
    }

    /// Lets a random container exit, of those that a heartbeat has reported as running. Returns
    /// whether there was one.
    pub fn exit_any(&mut self) -> Result<bool> {
        // Every container has a vcore, so each is as likely to be drawn as any other.
        let positions = self.shape.node_size.vcores() as usize;
        for _ in 0..RANDOM_TRIES {
            let node = self.rng.usize(..self.nodes.len());
            let position = self.rng.usize(..positions);
            if self.nodes[node].containers.is_reported(position)
                && !self.over_committed.contains_key(&node)
            {
                self.end(node, position, 0)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Stops a container at the ResourceManager's command, if it still runs.
    pub fn stop(&mut self, node: usize, id: ContainerId) -> Result<()> {
        if let Some(position) = self.nodes[node].containers.position_of(id) {
            self.end(node, position, KILLED_BY_RESOURCE_MANAGER)?;
            self.counts.stopped += 1;
            if self.nodes[node].containers.guaranteed().fits_in(&self.shape.node_size) {
                self.over_committed.remove(&node);
            }
        }
        Ok(())
    }

    fn end(&mut self, node: usize, position: usize, exit_status: i32) -> Result<()> {
        let container = self.nodes[node].containers.end(position, exit_status)?;
        self.nodes[node].on_completion.notify_one();
        let state = &mut self.applications[container.application];
        if exit_status == 0 {
            state.advance(container.id, Stage::Granted, Stage::Exited);
        }
        state.completions_since_call += 1;
        if state.completions_since_call >= state.running.div_ceil(10).min(MAX_COMPLETIONS_PER_CALL)
        {
            state.on_completion.notify_one();
        }
        state.running -= 1;
        self.held -= state.description.size;
        self.running -= 1;
        Ok(())
    }

    /// Checks the completions that were reported to an ApplicationMaster, and returns how many were
    /// successes.
    pub fn complete(
        &mut self,
        application: usize,
        statuses: &[wire::ContainerStatus],
    ) -> Result<usize> {
        let state = &mut self.applications[application];
        state.completions_since_call = 0;
        let mut successes = 0;
        for status in statuses.iter().filter(|status| status.exit_status() == 0) {
            let id = status.container_id.decode();
            let is_first_report = state.advance(id, Stage::Exited, Stage::Completed);
            ensure!(is_first_report, "{id} was said to have succeeded twice, or before it had");
            successes += 1;
        }
        self.counts.completed += successes as u64;
        Ok(successes)
    }

    pub fn has_completions_to_report(&self, node: usize) -> bool {
        self.nodes[node].containers.has_completions_to_report()
    }

    pub fn report(&mut self, node: usize) -> Statuses {
        let containers = &mut self.nodes[node].containers;
        let mut statuses = containers.report();
        if self.shape.has_tiers {
            let slack =
                tiers::slack(self.shape.node_size, containers.allocated(), containers.used());
            statuses.slack = Some(slack);
        }
        statuses
    }

    pub fn known_containers(&self, node: usize) -> Vec<NMContainerStatus> {
        self.nodes[node].containers.known()
    }

    pub fn count_heartbeat(&mut self, wait: Duration) {
        self.counts.heartbeats += 1;
        self.longest_heartbeat = self.longest_heartbeat.max(wait);
    }

    /// The longest wait for a heartbeat's reply since the last call.
    pub fn take_longest_heartbeat(&mut self) -> Duration {
        std::mem::take(&mut self.longest_heartbeat)
    }

    pub fn ensure_containers_fit(&self) -> Result<()> {
        for (&node, since) in &self.over_committed {
            ensure!(since.elapsed() < STOP_TIMEOUT, "{} is over-committed", topology::host(node));
        }
        Ok(())
    }

    pub fn is_any_node_over_committed(&self) -> bool {
        !self.over_committed.is_empty()
    }

    pub fn utilization(&self) -> f64 {
        self.shape.dominant_share(self.held)
    }

    /// The smallest ratio, over all leaf queues, of what a leaf holds to its fair share of all that
    /// is held.
    ///
    /// A leaf's share is the sum of its users' dominant shares. Capacity's user limits stop each
    /// user at a dominant share, so a leaf whose users need different resources holds less of each.
    pub fn min_share(&self) -> f64 {
        let mut by_user = BTreeMap::new();
        for ApplicationState { description, running, .. } in &self.applications {
            let held =
                by_user.entry((description.leaf, &description.user)).or_insert(Resources::ZERO);
            *held += description.size.times(*running as u64);
        }
        let tree = QueueTree::for_nodes(self.shape.nodes);
        let mut by_leaf = vec![0.0; tree.leaves()];
        for ((leaf, _), held) in by_user {
            by_leaf[leaf] += self.shape.dominant_share(held);
        }
        let part = |(leaf, share): (usize, f64)| share / self.utilization() / tree.fair_share(leaf);
        by_leaf.into_iter().enumerate().map(part).fold(f64::INFINITY, f64::min)
    }
}

impl ApplicationState {
    /// Moves a container to stage `to`, and returns whether it was at stage `from`.
    fn advance(&mut self, id: ContainerId, from: Stage, to: Stage) -> bool {
        let stages = self.stages.entry(id.epoch()).or_default();
        let sequence = id.sequence() as usize;
        stages.resize(stages.len().max(sequence + 1), Stage::NotGranted);
        std::mem::replace(&mut stages[sequence], to) == from
    }
}
