//! The nodes that the core knows, present and departed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::ops::Bound;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;
use spinnery_conf::membership::HostList;
use spinnery_records::{
    ContainerId, DEFAULT_RACK, LowerTierSupport, NodeHealth, NodeId, NodeState, Resources,
    Timestamp,
};
use spinnery_schedulers::Scheduler;

use super::NodesDigest;
use super::application_set::ApplicationSet;
use super::membership::Drain;
use super::outbox::Outbox;
use crate::core::NodeUtilization;
use crate::core::application::Completion;

/// A NodeManager without a fixed port leaves another id behind at each restart.
const MAX_DEPARTED_REMEMBERED: usize = 10_000;

/// The core's record of a node, which stays for a while after the node has departed.
pub struct Node {
    pub id: NodeId,
    /// A number that differs for each registration, also of the same id.
    pub registration: u64,
    /// What its host name resolved to, for lists that name it by address.
    pub addresses: Box<[IpAddr]>,
    pub web_port: u16,
    pub version: Arc<str>,
    pub rack: Arc<str>,
    pub capacity: Resources,
    pub lower_tier_support: LowerTierSupport,
    /// The slack that the scheduler has for it.
    pub slack: Resources,
    /// Whether a timer is set for the expiry of that slack.
    pub has_slack_timer: bool,
    /// The sizes of the released containers that it still runs, which are deducted from its slack.
    pub stopping: BTreeMap<ContainerId, Resources>,
    pub state: NodeState,
    pub health: NodeHealth,
    pub utilization: NodeUtilization,
    pub last_contact: Timestamp,
    /// The containers that it keeps reporting, until their ApplicationMasters (AMs) have confirmed
    /// their ends.
    pub ended: BTreeSet<ContainerId>,
    /// When the first of its awaited containers may have expired.
    pub launch_check: Option<Timestamp>,
    /// The containers of whose new size or class it is to be told, once it has reported them.
    pub unsent_updates: BTreeSet<ContainerId>,
    pub outbox: Outbox,
    /// The applications that have run a container here, until their end has been sent to the node.
    pub applications: ApplicationSet,
    pub drain: Option<Drain>,
    /// When a departed node that is in neither list leaves the reports.
    pub forgotten_at: Option<Timestamp>,
}

impl Node {
    pub fn new(id: NodeId, state: NodeState, now: Timestamp) -> Self {
        Node {
            id,
            registration: 0,
            addresses: Box::default(),
            web_port: 0,
            version: Arc::default(),
            rack: DEFAULT_RACK.into(),
            capacity: Resources::ZERO,
            lower_tier_support: LowerTierSupport::None,
            slack: Resources::ZERO,
            has_slack_timer: false,
            stopping: BTreeMap::new(),
            state,
            health: NodeHealth::healthy(now),
            utilization: NodeUtilization::default(),
            last_contact: now,
            ended: BTreeSet::new(),
            launch_check: None,
            unsent_updates: BTreeSet::new(),
            outbox: Outbox::default(),
            applications: ApplicationSet::default(),
            drain: None,
            forgotten_at: None,
        }
    }

    /// Makes the scheduler place containers on it.
    pub fn add_to(&self, scheduler: &mut Scheduler) {
        scheduler.add_node(self.id.clone(), &self.rack, self.capacity);
        scheduler.set_lower_tier_support(&self.id, self.lower_tier_support);
    }
}

struct Entry {
    node: Node,
    /// The number of its last change of state.
    change: u64,
}

/// All known nodes, indexed by id, by registration, and by their last change of state.
#[derive(Default)]
pub struct Nodes {
    entries: Slab<Entry>,
    by_id: FxHashMap<NodeId, usize>,
    in_order: BTreeSet<NodeId>,
    by_registration: FxHashMap<u64, usize>,
    last_registration: u64,
    /// The nodes by their last change. AMs read this at their own pace, so a change costs the same
    /// however many AMs there are.
    by_change: BTreeMap<u64, usize>,
    last_change: u64,
    departed: VecDeque<u64>,
    counts: BTreeMap<NodeState, usize>,
    /// The digest of the nodes that are registered at present.
    digest: NodesDigest,
}

impl Nodes {
    /// Hosts that are excluded at the start count as decommissioned, under port 0, as after
    /// `NodesListManager.setDecommissionedNMs`.
    pub fn new(excluded: &HostList, now: Timestamp) -> Self {
        let mut nodes = Nodes::default();
        for (id, _) in excluded.iter() {
            nodes.insert(Node::new(NodeId::new(&id.host, 0), NodeState::Decommissioned, now));
        }
        nodes
    }

    /// A node that is registered, or has departed.
    pub fn known(&self, id: &NodeId) -> Option<&Node> {
        self.by_id.get(id).map(|&key| &self.entries[key].node)
    }

    pub fn known_mut(&mut self, id: &NodeId) -> Option<&mut Node> {
        self.by_id.get(id).map(|&key| &mut self.entries[key].node)
    }

    /// A node that is registered at present.
    pub fn get(&self, id: &NodeId) -> Option<&Node> {
        self.known(id).filter(|node| node.state.is_active())
    }

    pub fn get_mut(&mut self, id: &NodeId) -> Option<&mut Node> {
        self.known_mut(id).filter(|node| node.state.is_active())
    }

    /// The node that has this registration, and no later one.
    pub fn registered_as(&mut self, registration: u64) -> Option<&mut Node> {
        self.by_registration.get(&registration).map(|&key| &mut self.entries[key].node)
    }

    pub fn next_registration(&mut self) -> u64 {
        self.last_registration += 1;
        self.last_registration
    }

    pub fn last_change(&self) -> u64 {
        self.last_change
    }

    pub fn counts(&self) -> &BTreeMap<NodeState, usize> {
        &self.counts
    }

    pub fn digest(&self) -> NodesDigest {
        self.digest
    }

    /// The registered nodes, in no particular order.
    pub fn registered(&self) -> impl Iterator<Item = &Node> {
        self.entries.iter().map(|(_, entry)| &entry.node).filter(|node| node.state.is_active())
    }

    /// The nodes after `cursor` in the order of their ids, departed ones included.
    pub fn after(&self, cursor: Option<&NodeId>) -> impl Iterator<Item = &Node> {
        let start = cursor.map_or(Bound::Unbounded, Bound::Excluded);
        self.in_order.range((start, Bound::Unbounded)).filter_map(|id| self.known(id))
    }

    /// The nodes whose state has changed since, each with the number of its last change.
    pub fn changed_since(&self, change: u64) -> impl Iterator<Item = (u64, &Node)> {
        self.by_change.range(change + 1..).map(|(&change, &key)| (change, &self.entries[key].node))
    }

    /// Adds a node, in place of the entry that stood for its host.
    pub fn insert_registered(&mut self, node: Node) {
        for host in HostList::spellings(&node.id, &node.addresses).filter(|id| id.port == 0) {
            if self.get(&host).is_none() {
                self.remove(&host);
            }
        }
        self.insert(node);
    }

    /// Adds a node, in place of any with its id.
    fn insert(&mut self, node: Node) {
        self.remove(&node.id);
        self.last_change += 1;
        let key = self.entries.vacant_key();
        *self.counts.entry(node.state).or_default() += 1;
        if node.state.is_active() {
            self.by_registration.insert(node.registration, key);
            self.digest.add(&node.id);
        } else {
            self.departed.push_back(self.last_change);
        }
        self.in_order.insert(node.id.clone());
        self.by_change.insert(self.last_change, key);
        self.by_id.insert(node.id.clone(), key);
        self.entries.insert(Entry { node, change: self.last_change });

        if self.departed.len() > MAX_DEPARTED_REMEMBERED
            && let Some(&oldest) =
                self.departed.pop_front().and_then(|change| self.by_change.get(&change))
        {
            self.remove(&self.entries[oldest].node.id.clone());
        }
    }

    pub fn set_state(&mut self, id: &NodeId, state: NodeState) {
        if let Some(mut node) = self.remove(id) {
            node.state = state;
            if !state.is_active() {
                node.ended.clear();
                node.outbox = Outbox::default();
                node.applications = ApplicationSet::default();
            }
            self.insert(node);
        }
    }

    pub fn remove(&mut self, id: &NodeId) -> Option<Node> {
        let Entry { node, change } = self.entries.remove(self.by_id.remove(id)?);
        self.in_order.remove(id);
        self.by_change.remove(&change);
        self.by_registration.remove(&node.registration);
        self.counts.entry(node.state).and_modify(|count| *count -= 1);
        if node.state.is_active() {
            self.digest.remove(id);
        }
        Some(node)
    }

    /// Lets nodes stop reporting these ends.
    pub fn forget(&mut self, completions: impl IntoIterator<Item = Completion>) {
        for Completion { reported_by, status } in completions {
            if let Some(node) = reported_by.and_then(|node| self.get_mut(&node))
                && node.ended.remove(&status.id)
            {
                node.outbox.next().forget.push(status.id);
            }
        }
    }
}
