//! The simulated NodeManagers of a cluster: when each samples, and which have something to report.

use std::collections::BTreeSet;

use spinnery_reclamation::{Eviction, NodeRules};
use spinnery_records::{ContainerClass, ContainerId, ContainerStatus, ExitStatus, Resources};

use super::meter::{Meter, Reading};
use super::node::{Launch, Node};
use crate::{Millis, Scenario};

/// All nodes, each known by its index. Only a scenario with tiers or `use` has them, because in any
/// other a node has nothing to decide.
pub struct Nodes<'a> {
    nodes: Vec<ScheduledNode<'a>>,
    /// When each node next samples its containers.
    samples: BTreeSet<(Millis, usize)>,
    /// The nodes that owe the core a heartbeat.
    unreported: BTreeSet<usize>,
    /// The containers that were evicted since [`Nodes::take_evicted`].
    evicted: Vec<ContainerId>,
    meter: Meter,
    /// How many times a node has looked at a container.
    visits: u64,
}

/// A node, with what [`Nodes`] remembers of it.
struct ScheduledNode<'a> {
    node: Node<'a>,
    next_sample: Option<Millis>,
    /// The slack in its last heartbeat.
    reported_slack: Option<Resources>,
    /// Its part of the meter's sums.
    reading: Reading,
}

/// What a node says in a heartbeat.
#[derive(Default)]
pub struct NodeStatus {
    pub containers: Vec<ContainerStatus>,
    pub slack: Option<Resources>,
}

impl<'a> Nodes<'a> {
    pub fn new(scenario: &'a Scenario, capacities: impl Iterator<Item = Resources>) -> Self {
        let settings = &scenario.reclaim;
        let counts_vcores = scenario.counts_vcores();
        let node = |capacity| ScheduledNode {
            node: Node::new(NodeRules { settings, capacity, counts_vcores }),
            next_sample: None,
            reported_slack: settings.is_enabled().then_some(Resources::ZERO),
            reading: Reading::default(),
        };
        Nodes {
            nodes: capacities.map(node).collect(),
            samples: BTreeSet::new(),
            unreported: BTreeSet::new(),
            evicted: Vec::new(),
            meter: Meter::new(scenario.capacity()),
            visits: 0,
        }
    }

    /// When a node next has something to do.
    pub fn next_deadline(&self, now: Millis) -> Option<Millis> {
        match self.unreported.is_empty() {
            true => self.samples.first().map(|(due, _)| *due),
            false => Some(now),
        }
    }

    pub fn visits(&self) -> u64 {
        self.visits
    }

    pub fn start(&mut self, index: usize, launch: Launch<'a>, now: Millis) {
        let (evictions, first_sample) = self.nodes[index].node.start(launch, now);
        self.sample_by(index, first_sample);
        self.note_change(index, evictions, now);
    }

    pub fn set_class(&mut self, index: usize, id: ContainerId, class: ContainerClass, now: Millis) {
        let evictions = self.nodes[index].node.set_class(id, class, now);
        self.note_change(index, evictions, now);
    }

    /// Ends a container, if it still runs.
    pub fn end(&mut self, index: usize, id: ContainerId, status: ExitStatus, now: Millis) {
        if self.nodes[index].node.runs(id) {
            self.nodes[index].node.end(id, status, String::new());
            self.unreported.insert(index);
            self.note_change(index, Vec::new(), now);
        }
    }

    /// Has a node send a heartbeat if it runs this container, about which the core has news.
    pub fn report_if_running(&mut self, index: usize, id: ContainerId) {
        if self.nodes[index].node.runs(id) {
            self.unreported.insert(index);
        }
    }

    /// Lets the nodes that are due sample their containers, and evict.
    pub fn sample(&mut self, now: Millis) {
        while let Some(&(due, index)) = self.samples.first()
            && due <= now
        {
            self.samples.pop_first();
            let ScheduledNode { node, next_sample, reported_slack, .. } = &mut self.nodes[index];
            *next_sample = None;
            let next = node.sample(now);
            if node.demand().memory_mb > node.capacity().memory_mb() {
                self.meter.count_overrun();
            }
            let evictions = node.evict_for_use(now);
            if node.slack(now) != *reported_slack {
                self.unreported.insert(index);
            }
            self.sample_by(index, next);
            self.note_change(index, evictions, now);
        }
    }

    /// A node that owes the core a heartbeat.
    pub fn next_unreported(&mut self) -> Option<usize> {
        self.unreported.pop_first()
    }

    /// What a node's heartbeat says now.
    pub fn take_status(&mut self, index: usize, now: Millis) -> NodeStatus {
        let ScheduledNode { node, reported_slack, .. } = &mut self.nodes[index];
        *reported_slack = node.slack(now);
        NodeStatus { containers: node.take_statuses(), slack: *reported_slack }
    }

    pub fn take_evicted(&mut self) -> Vec<ContainerId> {
        std::mem::take(&mut self.evicted)
    }

    pub fn into_meter(self) -> Meter {
        self.meter
    }

    /// Makes sure that a node samples no later than `due`.
    fn sample_by(&mut self, index: usize, due: Option<Millis>) {
        let next_sample = &mut self.nodes[index].next_sample;
        let Some(due) = due.filter(|&due| next_sample.is_none_or(|next| due < next)) else {
            return;
        };
        if let Some(later) = next_sample.replace(due) {
            self.samples.remove(&(later, index));
        }
        self.samples.insert((due, index));
    }

    /// Follows up on any change of a node's containers or of their use.
    fn note_change(&mut self, index: usize, evictions: Vec<Eviction>, now: Millis) {
        let ScheduledNode { node, reading, .. } = &mut self.nodes[index];
        self.visits += node.container_count() as u64;
        let before = std::mem::replace(reading, Reading::of(node));
        self.meter.replace(before, *reading, now);
        for Eviction { container, reason } in evictions {
            self.meter.count_eviction(&reason);
            self.evicted.push(container);
            self.unreported.insert(index);
        }
    }
}
