//! Which nodes may belong to the cluster: the include and exclude lists, and decommissioning. A
//! node *drains* while it is decommissioned gracefully.
//!
//! ```text
//! RUNNING, UNHEALTHY ─► DECOMMISSIONING ─► DECOMMISSIONED    when idle, out of time, or forced
//!         ▲────────────────────┘ taken off the exclude list
//! ```

use std::collections::BTreeSet;
use std::time::Duration;

use spinnery_conf::Problem;
use spinnery_conf::membership::{HostEntry, HostList, NodeLists};
use spinnery_records::{ContainerState, ContainerStatus, NodeId, NodeState, Timestamp};
use tracing::{info, warn};

use super::Node;
use crate::core::application::live;
use crate::core::timers::Timer;
use crate::core::{Core, Decommissioning, NodeRegistration, Refusal};

/// How many of the exclude file's entries that match no node draw a warning.
const MAX_UNMATCHED_SHOWN: usize = 20;

/// The start and the timeout of a graceful decommissioning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drain {
    /// Monotonic time within the core, and wall-clock time in a report.
    pub since: Timestamp,
    /// `None` is no limit.
    pub timeout: Option<Duration>,
}

impl Drain {
    pub(in crate::core) fn deadline(&self) -> Option<Timestamp> {
        self.timeout.map(|timeout| self.since + timeout)
    }
}

impl Core {
    pub(in crate::core) fn refresh_nodes(
        &mut self,
        lists: NodeLists,
        decommissioning: Decommissioning,
    ) {
        self.settings.node_lists = lists;
        // A drain that an earlier run began, of a node that has not come back, is dropped.
        self.drains.retain(|id, _| self.nodes.get(id).is_some());
        self.journal.note_drains();
        for id in self.nodes.after(None).map(|node| node.id.clone()).collect::<Vec<_>>() {
            let Some(node) = self.nodes.get(&id) else {
                self.check_departed(&id);
                continue;
            };
            match (self.settings.node_lists.admits(&id, &node.addresses), decommissioning) {
                (true, _) if node.state == NodeState::Decommissioning => self.recommission(&id),
                (true, _) => {}
                (false, Decommissioning::AtOnce) => self.decommission(&id),
                (false, Decommissioning::Graceful(timeout)) => self.drain(&id, timeout),
            }
        }
    }

    /// A warning for each of the first entries of the exclude file that match no node. The usual
    /// mistake is a short name in the file for a node that registers with its full one.
    pub fn unmatched_exclusions(&self) -> Vec<Problem> {
        let known: BTreeSet<NodeId> = (self.nodes.after(None))
            .flat_map(|node| HostList::spellings(&node.id, &node.addresses))
            .collect();
        let unmatched =
            self.settings.node_lists.excluded.iter().filter(|(id, _)| !known.contains(id));
        let warning = |(id, entry): (&NodeId, &HostEntry)| {
            let remedy = "write its name as `yarn node -list` shows it";
            Problem::warning(&entry.origin, format!("no node is called {}; {remedy}", id.host))
        };
        unmatched.take(MAX_UNMATCHED_SHOWN).map(warning).collect()
    }

    /// Ends every graceful decommissioning that is under way.
    pub(in crate::core) fn decommission_draining_nodes(&mut self) {
        let draining =
            self.nodes.after(None).filter(|node| node.state == NodeState::Decommissioning);
        for id in draining.map(|node| node.id.clone()).collect::<Vec<_>>() {
            self.decommission(&id);
        }
    }

    /// Removes a node that the lists no longer admit. As in
    /// `NodesListManager.handleExcludeNodeList`, one that has only been taken off the include list
    /// counts as shut down.
    fn decommission(&mut self, id: &NodeId) {
        let Some(node) = self.nodes.get(id) else { return };
        let state = match self.settings.node_lists.untracked(id, &node.addresses) {
            Some(_) => NodeState::Shutdown,
            None => NodeState::Decommissioned,
        };
        self.deactivate_node(id, state);
    }

    /// Starts or updates a node's graceful decommissioning. A timeout in the exclude file wins over
    /// `timeout`. Either counts from the drain's start.
    pub(super) fn drain(&mut self, id: &NodeId, timeout: Option<Duration>) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        let entry = self.settings.node_lists.excluded.find(id, &node.addresses);
        let drain = Drain {
            since: node.drain.map_or(self.now, |drain| drain.since),
            timeout: entry.and_then(|entry| entry.timeout).unwrap_or(timeout),
        };
        if node.drain.replace(drain) != Some(drain)
            && let Some(deadline) = drain.deadline()
        {
            self.timers.set(deadline, Timer::NodeDeadline(id.clone()));
        }
        self.drains.insert(id.clone(), drain);
        self.journal.note_drains();
        let applications: Vec<String> = node.applications.iter().map(|id| id.to_string()).collect();
        info!(
            timeout = ?drain.timeout,
            "node {id} is DECOMMISSIONING, and waits for {} containers and the applications [{}]",
            self.scheduler.launch_stages_on(id).count(),
            applications.join(", ")
        );
        if node.state != NodeState::Decommissioning {
            self.clear_slack(id);
            self.scheduler.drain_node(id);
            self.nodes.set_state(id, NodeState::Decommissioning);
        }
    }

    /// Drains an excluded node that registers with work, on the terms of an earlier run if any.
    pub(super) fn resume_drain(&mut self, id: &NodeId) {
        let Some(&earlier) = self.drains.get(id) else {
            return self.drain(id, self.settings.node_lists.drain_timeout);
        };
        if let Some(node) = self.nodes.get_mut(id) {
            node.drain = Some(earlier);
        }
        if let Some(deadline) = earlier.deadline() {
            self.timers.set(deadline, Timer::NodeDeadline(id.clone()));
        }
        self.drain(id, earlier.timeout);
    }

    pub(super) fn forget_drain(&mut self, id: &NodeId) {
        if self.drains.remove(id).is_some() {
            self.journal.note_drains();
        }
    }

    fn recommission(&mut self, id: &NodeId) {
        self.forget_drain(id);
        let Some(node) = self.nodes.get_mut(id) else { return };
        info!("node {id} is recommissioned");
        node.drain = None;
        let health = node.health.clone();
        self.nodes.set_state(id, NodeState::New);
        self.apply_health(id, health);
    }

    /// Refuses a node that the lists keep out, unless it has work to finish. It returns whether it
    /// has to drain.
    pub(super) fn check_node_lists(
        &mut self,
        registration: &NodeRegistration,
    ) -> Result<bool, Refusal> {
        let NodeRegistration { id, addresses, applications, containers, .. } = registration;
        if self.settings.node_lists.admits(id, addresses) {
            return Ok(false);
        }
        let has_work = match self.nodes.known(id) {
            Some(node) => node.state == NodeState::Decommissioning,
            // This run has not seen the node. It may drain if it reports a live application,
            // whether or not an earlier run was draining it.
            None => (containers.iter().map(|status| status.id.application()))
                .chain(applications.iter().copied())
                .any(|id| live(&mut self.applications, id).is_some()),
        };
        if has_work {
            return Ok(true);
        }
        let cause = match self.settings.node_lists.excluded.find(id, addresses) {
            Some(entry) => format!("It is excluded at {}", entry.origin),
            None => "It is not in yarn.resourcemanager.nodes.include-path".into(),
        };
        self.deactivate_node(id, NodeState::Decommissioned);
        Err(Refusal::NodeRefused(format!(
            "Disallowed NodeManager from  {}, Sending SHUTDOWN signal to the NodeManager. {cause}.",
            id.host
        )))
    }

    /// The answer to a heartbeat from a node that is not registered.
    pub(super) fn refuse_unregistered(&self, id: &NodeId) -> Refusal {
        match self.nodes.known(id) {
            Some(node) if !self.settings.node_lists.admits(id, &node.addresses) => {
                Refusal::NodeRefused(format!(
                    "Disallowed NodeManager nodeId: {id} hostname: {}",
                    id.host
                ))
            }
            _ => Refusal::UnknownNode(id.clone()),
        }
    }

    /// Lets a draining node go once it runs nothing, the AMs have confirmed its containers' ends,
    /// it has been told of the end of every application that may have shuffle data on it, and each
    /// of its log uploads has succeeded or is overdue. The `Err` is the order to shut down.
    pub(super) fn release_if_drained(
        &mut self,
        id: &NodeId,
        statuses: &[ContainerStatus],
    ) -> Result<(), Refusal> {
        let is_drained = self.nodes.get(id).is_some_and(|node| {
            node.state == NodeState::Decommissioning
                && node.applications.is_empty()
                && node.ended.is_empty()
                && self.scheduler.launch_stages_on(id).next().is_none()
                && statuses.iter().all(|status| status.state == ContainerState::Complete)
        });
        if !is_drained || self.awaits_logs_from(id) {
            return Ok(());
        }
        self.deactivate_node(id, NodeState::Decommissioned);
        Err(Refusal::NodeRefused(format!("DECOMMISSIONING {id} is ready to be decommissioned")))
    }

    pub(super) fn expire_drain(&mut self, id: &NodeId) {
        let deadline = self.nodes.get(id).and_then(|node| node.drain?.deadline());
        if deadline.is_some_and(|deadline| deadline <= self.now) {
            warn!("node {id} has not drained in time");
            self.deactivate_node(id, NodeState::Decommissioned);
        }
    }

    /// Forgets a departed node once it has been in neither list for long enough.
    pub(super) fn check_departed(&mut self, id: &NodeId) {
        let is_departed = |node: &&mut Node| !node.state.is_active();
        let Some(node) = self.nodes.known_mut(id).filter(is_departed) else { return };
        let rule = self.settings.node_lists.untracked(id, &node.addresses);
        match (rule.filter(|rule| rule.states.contains(&node.state)), node.forgotten_at) {
            (None, _) => node.forgotten_at = None,
            (Some(rule), None) => {
                let due = *node.forgotten_at.insert(self.now + rule.timeout);
                self.timers.set(due, Timer::NodeDeadline(id.clone()));
            }
            (Some(_), Some(due)) if due <= self.now => drop(self.nodes.remove(id)),
            (Some(_), Some(_)) => {}
        }
    }
}
