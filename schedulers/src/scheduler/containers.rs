//! The scheduler's methods for containers, from their grant to their release.

use std::time::Duration;

use spinnery_records::{ContainerClass, ContainerGrant, ContainerId, NodeId, Resources, Timestamp};

use super::Scheduler;
use crate::calculator::only_counted_types;
use crate::state::{ContainerKey, ContainerTier, LaunchStage};
use crate::{Decision, validation};

/// Why a container cannot be resized, promoted or demoted. Each prints as the reason that Hadoop's
/// `UpdateContainerError` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResizeError {
    #[error("INVALID_CONTAINER_ID")]
    UnknownContainer,
    #[error("UPDATE_OUTSTANDING_ERROR")]
    Outstanding,
    /// Above the maximum allocation, or larger in one resource and smaller in another.
    #[error("RESOURCE_OUTSIDE_ALLOWED_RANGE")]
    OutOfRange,
    /// The container is an ApplicationMaster's, or its node cannot run the class that it would get.
    /// Hadoop has no such reason.
    #[error("EXECUTION_TYPE_NOT_ALLOWED")]
    ExecutionTypeNotAllowed,
}

impl Scheduler {
    /// Frees a container's room, and returns what it was.
    pub fn release(&mut self, id: ContainerId) -> Option<ContainerGrant> {
        self.state.container_key(id).map(|key| self.release_container(key))
    }

    /// Releases a container that its ApplicationMaster (AM) never received, and restores the ask
    /// for it.
    pub fn release_and_ask_again(&mut self, id: ContainerId) -> Option<ContainerGrant> {
        let key = self.state.container_key(id)?;
        self.state.ask_again(key);
        Some(self.release_container(key))
    }

    pub(super) fn release_container(&mut self, key: ContainerKey) -> ContainerGrant {
        let grant = self.state.release_container(key);
        self.forget_container(&grant);
        grant
    }

    /// Drops what was still to be done about a container that has been released.
    pub(super) fn forget_container(&mut self, grant: &ContainerGrant) {
        self.tiers[ContainerTier::of(grant.class)].preemptions.forget(grant.id);
        if grant.version > 0 {
            self.decisions.retain(|decision| match decision {
                Decision::Resized(changed) | Decision::ClassChanged { grant: changed, .. } => {
                    changed.id != grant.id
                }
                _ => true,
            });
        }
    }

    /// The container that an AM's update names, unless an earlier update has yet to be granted.
    pub(super) fn container_to_update(&self, id: ContainerId) -> Result<ContainerKey, ResizeError> {
        let key = self.state.container_key(id).ok_or(ResizeError::UnknownContainer)?;
        let awaits_promotion = self.state.containers[key].class == ContainerClass::Opportunistic
            && self.state.promotion_of(key).is_some();
        if awaits_promotion || self.state.growth_of(key).is_some() {
            return Err(ResizeError::Outstanding);
        }
        Ok(key)
    }

    /// Shrinks a container at once, or adds a request for it to grow on its node. Either way a
    /// [`Decision::Resized`] follows.
    pub fn resize(&mut self, id: ContainerId, size: Resources) -> Result<(), ResizeError> {
        let key = self.container_to_update(id)?;
        let container = &self.state.containers[key];
        let app = container.application;
        let before = container.size;
        let maximum = self.state.maximum_allocation_in(self.state.applications[app].queue);
        if !size.fits_in(&maximum) {
            return Err(ResizeError::OutOfRange);
        }
        let size = validation::normalize(&self.state, size, maximum);
        if size.fits_in(&before) {
            self.decisions.push(Decision::Resized(self.state.set_size(key, size)));
        } else if before.fits_in(&size)
            && !only_counted_types(self.state.plan.calculator, size - before).is_zero()
        {
            self.state.ask_to_grow(key, size - before);
        } else {
            return Err(ResizeError::OutOfRange);
        }
        Ok(())
    }

    /// Records a container that a node reports, whether or not it fits, and returns its size.
    pub fn recover_container(&mut self, grant: &ContainerGrant) -> Option<Resources> {
        self.state.adopt(grant)
    }

    /// Delays the kills for starved requests, after a time in which AMs could not receive their
    /// warnings. The deadlines of overcommitted nodes do not move.
    pub fn postpone_preemptions(&mut self, delay: Duration) {
        self.tiers.values_mut().for_each(|tier| tier.preemptions.postpone(delay));
    }

    /// Counts a container that is about to be released as preempted.
    pub fn count_preemption(&mut self, id: ContainerId) {
        self.state.count_preemption(id);
    }

    /// Notes that a container's token has been sent to its AM, unless it has reached a later stage.
    pub fn await_launch(&mut self, id: ContainerId, now: Timestamp) {
        self.state.await_launch(id, now);
    }

    pub fn set_launch_stage(&mut self, id: ContainerId, launch_stage: LaunchStage) {
        self.state.set_launch_stage(id, launch_stage);
    }

    /// A container's launch stage, or `None` unless it is live.
    pub fn launch_stage(&self, id: ContainerId) -> Option<LaunchStage> {
        self.state.launch_stage(id)
    }

    /// The launch stages of a node's containers, in no particular order.
    pub fn launch_stages_on(
        &self,
        node: &NodeId,
    ) -> impl Iterator<Item = (ContainerId, LaunchStage)> {
        self.state
            .node_containers(node)
            .iter()
            .map(|container| (container.id, container.launch_stage))
    }

    /// A node's containers that await launch, each with the time at which its token was sent.
    pub fn awaited_on(&self, node: &NodeId) -> impl Iterator<Item = (ContainerId, Timestamp)> {
        let listed = self.state.node_containers(node).iter();
        let awaited = listed.filter(|container| container.launch_stage == LaunchStage::Awaited);
        awaited.map(|container| (container.id, container.awaited_since))
    }
}
