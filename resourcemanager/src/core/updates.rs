//! Changes to the size or the class of a granted container, and who is told of them.
//!
//! An ApplicationMaster (AM) asks for most changes, and gets a token with a new version for each.
//! The scheduler also promotes best-effort containers by itself. Their AM has taken them for
//! guaranteed all along, so it hears nothing, and the version stays the one that it knows.
//!
//! A node would drop the update of a container that has not been started there yet, and an update
//! in a heartbeat's response is lost if the node restarts. So the core notes which containers a
//! node has to learn about, and sends each only when the node reports it. When a node registers
//! again, what it says of its containers is compared with their grants.

use spinnery_records::{
    ApplicationId, ContainerClass, ContainerGrant, ContainerId, ExecutionType, LowerTierSupport,
    NodeId, Resources,
};
use spinnery_schedulers::{LaunchStage, ResizeError};

use super::application::live;
use super::{
    ContainerChange, Core, EventKind, PlacedContainer, RecoveredContainer, RefusedUpdate,
    UpdateRequest,
};

const INCORRECT_VERSION: &str = "INCORRECT_CONTAINER_VERSION_ERROR";

/// A change that the scheduler has accepted, and has not announced yet.
pub struct PendingUpdate {
    change: ContainerChange,
    earlier: ContainerTerms,
    /// Whether the scheduler has made the change already, and the application is charged for it.
    is_applied: bool,
}

/// The parts of a grant that can change.
#[derive(Clone, Copy)]
struct ContainerTerms {
    size: Resources,
    class: ContainerClass,
    version: u32,
}

impl From<&ContainerGrant> for ContainerTerms {
    fn from(grant: &ContainerGrant) -> Self {
        ContainerTerms { size: grant.resources, class: grant.class, version: grant.version }
    }
}

impl From<&RecoveredContainer> for ContainerTerms {
    fn from(known: &RecoveredContainer) -> Self {
        ContainerTerms { size: known.resources, class: known.class, version: known.version }
    }
}

impl Core {
    /// Passes an AM's request to the scheduler, or notes the refusal for the AM's next reply.
    pub(super) fn request_update(&mut self, application: ApplicationId, request: UpdateRequest) {
        let id = request.container;
        let grant = self.held_container(id).filter(|_| id.application() == application);
        let Some(live) = live(&mut self.applications, application) else { return };
        // Until the AM has been told of an applied change, the earlier version is the current one.
        let unannounced = live.pending_updates.get(&id).filter(|pending| pending.is_applied);
        let current_version = match unannounced {
            Some(pending) => Some(pending.earlier.version),
            None => grant.as_ref().map(|grant| grant.version),
        };
        let reason = match grant {
            None => ResizeError::UnknownContainer.to_string(),
            Some(_) if current_version != Some(request.version) => INCORRECT_VERSION.into(),
            Some(_) if unannounced.is_some() => ResizeError::Outstanding.to_string(),
            Some(grant) => match self.start_update(&grant, request.change) {
                Ok(()) => return,
                Err(error) => error.to_string(),
            },
        };
        if let Some(live) = super::application::live(&mut self.applications, application) {
            let refused = RefusedUpdate { request, reason, current_version };
            live.am_session.refused_updates.push(refused);
        }
    }

    fn start_update(
        &mut self,
        before: &ContainerGrant,
        change: ContainerChange,
    ) -> Result<(), ResizeError> {
        let id = before.id;
        match (change, before.class.asked_as()) {
            (ContainerChange::Increase(size) | ContainerChange::Decrease(size), _) => {
                self.scheduler.resize(id, size)?;
            }
            // `RMServerUtils.validateAndSplitUpdateResourceRequests` drops these without a reply.
            (ContainerChange::Promote, ExecutionType::Guaranteed)
            | (ContainerChange::Demote, ExecutionType::Opportunistic) => return Ok(()),
            (ContainerChange::Promote, _) => self.scheduler.promote(id)?,
            (ContainerChange::Demote, _) if self.settings.grants_opportunistic => {
                self.scheduler.demote(id)?;
            }
            (ContainerChange::Demote, _) => return Err(ResizeError::ExecutionTypeNotAllowed),
        }
        let Some(application) = self.applications.get_mut(&id.application()) else { return Ok(()) };
        let Some(live) = &mut application.live else { return Ok(()) };
        // The scheduler applies a decrease at once, and the container may end before the decision
        // that announces it. So the charge changes at once too.
        let applied = self.scheduler.container(id).filter(|after| after.version != before.version);
        if let Some(after) = &applied {
            application.meter.record(self.now, after.resources, before.resources);
        }
        let is_applied = applied.is_some();
        let pending = PendingUpdate { change, earlier: before.into(), is_applied };
        live.pending_updates.insert(id, pending);
        Ok(())
    }

    pub(super) fn note_resize(&mut self, grant: ContainerGrant) {
        self.defer_progress(grant.id.application());
        self.events.push(EventKind::ContainerResized { container: self.container_info(&grant) });
        self.announce_requested_update(&grant);
    }

    pub(super) fn note_class_change(&mut self, grant: ContainerGrant, was: ContainerClass) {
        let container = self.container_info(&grant);
        self.events.push(EventKind::ContainerClassChanged { container });
        if was.asked_as() != grant.class.asked_as() {
            return self.announce_requested_update(&grant);
        }
        // A token is made when it is first sent, so one that is yet to be sent will be right.
        let is_unsent = live(&mut self.applications, grant.id.application())
            .is_some_and(|live| live.am_session.granted.contains_key(&grant.id));
        if !is_unsent {
            self.send_update_later(&grant.node, grant.id);
        }
    }

    /// Announces a change to the AM that has asked for it, and if need be to the node.
    fn announce_requested_update(&mut self, grant: &ContainerGrant) {
        let Some(application) = self.applications.get_mut(&grant.id.application()) else { return };
        let Some(live) = &mut application.live else { return };
        let Some(pending) = live.pending_updates.remove(&grant.id) else { return };
        let PendingUpdate { change, earlier, is_applied } = pending;
        if !is_applied {
            application.meter.record(self.now, grant.resources, earlier.size);
        }
        live.am_session.updated.push((change, grant.id));
        // An AM never passes on what it has called a decrease, even if the size is the same.
        if matches!(change, ContainerChange::Decrease(_)) || self.must_tell_node(earlier, grant) {
            self.send_update_later(&grant.node, grant.id);
        }
    }

    /// Whether the ResourceManager, and not the AM, must update a node that knows these terms.
    fn must_tell_node(&self, known: ContainerTerms, grant: &ContainerGrant) -> bool {
        // The room that a container gives up is granted anew, so this cannot be left to its AM.
        let has_shrunk = !known.size.fits_in(&grant.resources);
        let is_demoted = grant.class == ContainerClass::Opportunistic && known.class != grant.class;
        // Apache's NodeManager would refuse the AM's own call as a repeat, so it is left to the AM.
        let accepts_repeats = (self.nodes.get(&grant.node))
            .is_some_and(|node| node.lower_tier_support == LowerTierSupport::Full);
        let is_promoted_unasked =
            known.class == ContainerClass::BestEffort && grant.class.is_guaranteed();
        let is_outdated = self.settings.auto_updates_containers && known.version < grant.version;
        has_shrunk || (is_demoted && accepts_repeats) || is_promoted_unasked || is_outdated
    }

    fn send_update_later(&mut self, node: &NodeId, id: ContainerId) {
        if let Some(node) = self.nodes.get_mut(node) {
            node.unsent_updates.insert(id);
        }
    }

    /// Finds the updates that a node has missed, from what it says when it registers again.
    pub(super) fn find_missed_updates(&mut self, node: &NodeId, reported: &[RecoveredContainer]) {
        for known in reported.iter().filter(|known| known.is_running) {
            if let Some(grant) = self.held_container(known.id)
                && grant.node == *node
                && self.must_tell_node(known.into(), &grant)
            {
                self.send_update_later(node, grant.id);
            }
        }
    }

    /// Puts the updates of the containers that a node has reported in its next response.
    pub(super) fn send_due_updates(&mut self, id: &NodeId) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        let is_running =
            |id: &ContainerId| self.scheduler.launch_stage(*id) == Some(LaunchStage::Running);
        for container in node.unsent_updates.extract_if(.., is_running) {
            let Some(grant) = self.scheduler.container(container) else { continue };
            let Some(application) = self.applications.get(&container.application()) else {
                continue;
            };
            node.outbox.next().updated.push(PlacedContainer {
                grant: self.wall_clock.outgoing(grant),
                node_web_port: node.web_port,
                log_aggregation_context: application.context.log_aggregation_context.clone(),
            });
        }
    }
}
