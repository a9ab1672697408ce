//! The core's side of the NodeManagers' protocol: register, heartbeat and unregister.

mod application_nodes;
mod application_set;
mod membership;
mod outbox;
mod restart_wait;
mod sizes;
mod slack;
mod table;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use spinnery_records::{
    ApplicationId, ContainerId, ContainerState, ContainerStatus, ContainerUsage, NodeHealth,
    NodeId, NodeState, Resources,
};
use spinnery_schedulers::LaunchStage;
use tracing::{info, warn};

use super::application::{live, truncate_to_tail};
use super::timers::Timer;
use super::{
    ContainerExit, Core, EventKind, Heartbeat, HeartbeatResponse, NodeRegistration, Refusal,
    next_response_id,
};
pub use application_nodes::ApplicationNodes;
pub use membership::Drain;
use outbox::Outbox;
pub use restart_wait::NodesDigest;
pub use table::{Node, Nodes};

impl Core {
    pub(super) fn register_node(&mut self, registration: NodeRegistration) -> Result<(), Refusal> {
        let must_drain = self.check_node_lists(&registration)?;
        let NodeRegistration {
            id,
            addresses,
            web_port,
            version,
            rack,
            capacity,
            lower_tier_support,
            health,
            containers,
            applications,
            recovered_containers,
        } = registration;
        // Containers are recovered only at a node's first registration with this ResourceManager.
        // Those of a node that left and came back have been reported as lost already.
        let is_new_to_this_run = self.nodes.known(&id).is_none();
        let configured_size =
            self.settings.node_sizes.0.get(&id).map(|size| sizes::with_size(capacity, size));
        let capacity = configured_size.unwrap_or(capacity);
        let minimum = self.scheduler.plan().allocation.minimum;
        if capacity.memory_mb() < minimum.memory_mb() || capacity.vcores() < minimum.vcores() {
            return Err(Refusal::NodeRefused(format!(
                "NodeManager from {} doesn't satisfy minimum allocations: it has {capacity}, and \
                 yarn.scheduler.minimum-allocation-mb and -vcores ask for {minimum}",
                id.host
            )));
        }
        if self.nodes.get(&id).is_some_and(|known| known.rack != rack) {
            self.deactivate_node(&id, NodeState::Rebooted);
        }
        info!(%capacity, rack = &*rack, "node {id} registered");

        self.clear_slack(&id);
        // A node that was only out of touch, or restarted quickly, keeps its containers.
        let known = self.nodes.remove(&id).filter(|known| known.state.is_active());
        if known.is_none() {
            self.events.push(EventKind::NodeAdded { id: id.clone(), capacity });
        }
        let mut node = known.unwrap_or_else(|| Node::new(id.clone(), NodeState::New, self.now));
        self.scheduler.set_node_capacity(&id, capacity);
        self.scheduler.set_lower_tier_support(&id, lower_tier_support);
        let registration = self.nodes.next_registration();
        let health = health.unwrap_or(NodeHealth::healthy(self.wall_now()));
        node.registration = registration;
        node.last_contact = self.now;
        node.addresses = addresses.into();
        node.web_port = web_port;
        node.rack = rack;
        node.capacity = capacity;
        node.lower_tier_support = lower_tier_support;
        node.has_slack_timer = false;
        node.health = health.clone();
        node.version = version;
        node.outbox = Outbox::default();
        if let Some(capacity) = configured_size {
            node.outbox.next().capacity = Some(capacity.into());
        }
        // It may have missed the response that announced the end of one of these applications.
        let mut earlier_applications = Vec::from_iter(take(&mut node.applications).iter());
        earlier_applications.extend(
            self.scheduler.launch_stages_on(&id).map(|(container, _)| container.application()),
        );
        self.nodes.insert_registered(node);
        let timer = Timer::NodeExpiry { registration };
        self.timers.set(self.now + self.settings.node_expiry, timer);

        if is_new_to_this_run {
            self.recover_containers(&id, recovered_containers);
        } else {
            self.find_missed_updates(&id, &recovered_containers);
        }
        self.apply_statuses(&id, containers, &BTreeMap::new());
        self.apply_health(&id, health);
        for application in applications.into_iter().chain(earlier_applications) {
            self.note_application_on(&id, application);
        }
        if must_drain && self.nodes.get(&id).is_some_and(|node| node.drain.is_none()) {
            self.resume_drain(&id);
        } else if !must_drain && is_new_to_this_run {
            self.forget_drain(&id);
        }
        Ok(())
    }

    pub(super) fn heartbeat(
        &mut self,
        heartbeat: Heartbeat,
    ) -> Result<Arc<HeartbeatResponse>, Refusal> {
        let Heartbeat {
            node: id,
            response_id: received,
            health,
            containers,
            final_usage,
            utilization,
            slack,
            log_reports,
        } = heartbeat;
        let unknown = || Refusal::UnknownNode(id.clone());
        let Some(node) = self.nodes.get_mut(&id) else { return Err(self.refuse_unregistered(&id)) };
        node.last_contact = self.now;
        node.utilization = utilization;
        let involves_slack = slack.is_some() || !node.slack.is_zero();
        let has_updates = !node.unsent_updates.is_empty();
        let expected = node.outbox.response_id;
        // The node lost the reply, and gets it again.
        if next_response_id(received) == expected {
            return Ok(node.outbox.last_reply());
        }
        if received != expected {
            self.deactivate_node(&id, NodeState::Rebooted);
            return Err(Refusal::NodeOutOfStep { expected, received });
        }

        self.apply_log_reports(&id, log_reports);
        self.release_if_drained(&id, &containers)?;
        let has_ends = self.apply_statuses(&id, containers, &final_usage);
        self.apply_health(&id, health);
        if involves_slack {
            self.apply_slack(&id, slack.unwrap_or(Resources::ZERO), has_ends);
        }
        if has_updates {
            self.send_due_updates(&id);
        }

        let node = self.nodes.get_mut(&id).ok_or_else(unknown)?;
        let response = node.outbox.next_reply(&self.journal);
        for &application in &response.ended_applications {
            node.applications.remove(application);
        }
        Ok(response)
    }

    /// Reconciles the containers that the scheduler has on a node with those that the node reports.
    /// Returns whether any of them has ended since its last report.
    fn apply_statuses(
        &mut self,
        id: &NodeId,
        mut statuses: Vec<ContainerStatus>,
        final_usage: &BTreeMap<ContainerId, ContainerUsage>,
    ) -> bool {
        let Some(node) = self.nodes.get_mut(id) else { return false };
        statuses.sort_by_key(|status| (status.id, status.state != ContainerState::Complete));
        statuses.dedup_by_key(|status| status.id);
        let has_deductions = !node.stopping.is_empty();
        let mut stages = vec![None; statuses.len()];
        let mut vanished = Vec::new();
        for (container, launch_stage) in self.scheduler.launch_stages_on(id) {
            match statuses.binary_search_by_key(&container, |status| status.id) {
                Ok(place) => stages[place] = Some(launch_stage),
                Err(_) => {
                    vanished.extend((launch_stage == LaunchStage::Running).then_some(container))
                }
            }
        }
        vanished.sort_unstable();

        let exit_of = |status: &ContainerStatus| ContainerExit {
            status: status.exit_status,
            diagnostics: truncate_to_tail(&status.diagnostics, self.settings.max_diagnostics_bytes)
                .into(),
            usage: final_usage.get(&status.id).copied(),
            is_eviction: false,
        };
        let mut ended = Vec::new();
        let mut has_released_ended = false;
        let mut unknown_applications = Vec::new();
        for (status, launch_stage) in statuses.iter().zip(stages) {
            let has_ended = status.state == ContainerState::Complete;
            if matches!(launch_stage, Some(LaunchStage::Granted | LaunchStage::Awaited))
                && self.settings.log_timeout.is_some()
                && let Some(application) = self.applications.get_mut(&status.id.application())
            {
                application.logs.expect(id);
            }
            match (launch_stage, has_ended) {
                (Some(LaunchStage::Running), false) => {}
                (None, _) if node.ended.contains(&status.id) => {}
                (Some(_), _) => {
                    let stage = if has_ended { LaunchStage::Ended } else { LaunchStage::Running };
                    self.scheduler.set_launch_stage(status.id, stage);
                    // If its release is deferred, the node may have been told already that the
                    // application has ended, so it is not listed again.
                    if !self.releases.is_deferred(status.id) {
                        node.applications.insert(status.id.application());
                    }
                    if has_ended {
                        ended.push((status.id, exit_of(status)));
                    }
                }
                (None, true) => {
                    has_released_ended = true;
                    node.outbox.next().forget.push(status.id);
                    self.events.push(EventKind::ReleasedContainerExited {
                        id: status.id,
                        node: id.clone(),
                        exit: exit_of(status),
                    });
                }
                (None, false) => {
                    node.outbox.next().stop.push(status.id);
                    unknown_applications.push(status.id.application());
                }
            }
        }

        for application in unknown_applications {
            self.note_application_on(id, application);
        }
        // The end of an ApplicationMaster releases its other containers, so their own ends come
        // first.
        ended.sort_by_key(|(container, _)| self.scheduler.is_am(*container));
        let has_ends = has_released_ended || !ended.is_empty() || !vanished.is_empty();
        for (container, exit) in ended {
            self.end_reported_container(container, exit);
        }
        for container in vanished {
            self.abort(
                container,
                format!("Container {container} was running but not reported from {id}"),
            );
        }
        if has_deductions || has_ends {
            self.end_slack_deductions(id, &statuses);
        }
        has_ends
    }

    /// Makes sure that the node learns when it can delete the application's files.
    fn note_application_on(&mut self, id: &NodeId, application: ApplicationId) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        node.applications.insert(application);
        match live(&mut self.applications, application) {
            Some(live) => live.nodes.add(node.registration),
            None => node.outbox.next().ended_applications.push(application),
        }
    }

    /// Adds the node to the scheduler if it has become healthy. If it has become unhealthy, removes
    /// it and reports its containers as lost.
    fn apply_health(&mut self, id: &NodeId, mut health: NodeHealth) {
        health.report = self.truncate_diagnostics(&health.report);
        let Some(node) = self.nodes.get_mut(id) else { return };
        node.health = health;
        match (node.state, node.health.is_healthy) {
            (NodeState::New | NodeState::Unhealthy, true) => {
                node.add_to(&mut self.scheduler);
                self.nodes.set_state(id, NodeState::Running);
            }
            (NodeState::New | NodeState::Running, false) => {
                warn!(report = node.health.report, "node {id} is unhealthy");
                self.abort_containers_and_remove_node(id);
                self.nodes.set_state(id, NodeState::Unhealthy);
            }
            _ => {}
        }
    }

    pub(super) fn unregister_node(&mut self, id: &NodeId) {
        self.deactivate_node(id, NodeState::Shutdown);
    }

    /// Marks a node as lost if it has been silent for too long, and else sets the timer again.
    pub(super) fn expire_node(&mut self, registration: u64) {
        let Some(node) = self.nodes.registered_as(registration) else { return };
        let due = self.pauses.deadline(node.last_contact, self.settings.node_expiry);
        if due > self.now {
            return self.timers.set(due, Timer::NodeExpiry { registration });
        }
        let id = node.id.clone();
        self.deactivate_node(&id, NodeState::Lost);
    }

    /// Checks each of the deadlines that share [`Timer::NodeDeadline`].
    pub(super) fn handle_node_deadline(&mut self, id: &NodeId) {
        self.expire_unlaunched(id);
        self.expire_drain(id);
        self.check_departed(id);
    }

    /// Takes a registered node out of the cluster, with its containers, and leaves it in `state`.
    fn deactivate_node(&mut self, id: &NodeId, state: NodeState) {
        self.forget_drain(id);
        if self.nodes.get(id).is_some() {
            info!("node {id} is {state}");
            self.abort_containers_and_remove_node(id);
            self.nodes.set_state(id, state);
            self.events.push(EventKind::NodeRemoved { id: id.clone(), state });
            self.check_departed(id);
        }
    }

    fn abort_containers_and_remove_node(&mut self, id: &NodeId) {
        for grant in self.scheduler.containers_on(id) {
            self.abort(grant.id, "Container released on a *lost* node");
        }
        self.clear_slack(id);
        self.scheduler.remove_node(id);
    }
}
