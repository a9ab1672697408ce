//! Releases of many containers, a slice at a time.
//!
//! An application may hold a hundred thousand containers, and to release them all in one step would
//! hold up every heartbeat meanwhile. So a step releases a slice, and the rest follow in the rounds
//! after it.
//!
//! When an attempt ends, the releases beyond the first slice are *deferred*: their application
//! no longer holds those containers, while the scheduler and their nodes still do. Code that asks
//! what an application holds therefore uses [`Core::held_container`] and [`Core::held_containers`],
//! and not the scheduler.

use std::collections::{BTreeSet, VecDeque};

use spinnery_records::{ApplicationId, ContainerGrant, ContainerId};
use spinnery_schedulers::LaunchStage;

use super::{ContainerExit, Core, Refusal};

const RELEASES_PER_STEP: usize = 2000;
/// While this many requested releases wait, an `allocate` with more than a slice is refused as
/// retriable, so that they cannot pile up.
const MAX_REQUESTED: usize = 1_000_000;
pub(super) const ATTEMPT_ENDED: &str = "Container of a completed application";

/// The containers that the scheduler is yet to take back.
#[derive(Default)]
pub struct Releases {
    /// What is left of each list that an ApplicationMaster (AM) has given up. The lists are kept as
    /// they came, so that to put one off takes the same time however long it is. None is empty.
    requested: VecDeque<std::vec::IntoIter<ContainerId>>,
    deferred: BTreeSet<ContainerId>,
}

impl Releases {
    pub fn are_pending(&self) -> bool {
        !self.requested.is_empty() || !self.deferred.is_empty()
    }

    pub fn is_deferred(&self, id: ContainerId) -> bool {
        self.deferred.contains(&id)
    }

    pub fn has_deferred(&self, application: ApplicationId) -> bool {
        let first = ContainerId { attempt: application.attempt(0), number: 0 };
        self.deferred.range(first..).next().is_some_and(|id| id.application() == application)
    }

    /// Refuses a list of releases that would have to wait behind too many others.
    pub fn check_room_for(&self, ids: &[ContainerId]) -> Result<(), Refusal> {
        let waiting = || self.requested.iter().map(ExactSizeIterator::len).sum::<usize>();
        if ids.len() > RELEASES_PER_STEP && waiting() >= MAX_REQUESTED {
            let reason = "Too many containers are waiting to be released. Try again.";
            return Err(Refusal::Overloaded(reason.into()));
        }
        Ok(())
    }

    fn next_requested(&mut self) -> Option<ContainerId> {
        let id = self.requested.front_mut()?.next();
        self.requested.pop_front_if(|rest| rest.len() == 0);
        id
    }
}

impl Core {
    /// A container that its application holds: granted, and not released, now or later.
    pub(super) fn held_container(&self, id: ContainerId) -> Option<ContainerGrant> {
        self.scheduler.container(id).filter(|grant| !self.releases.is_deferred(grant.id))
    }

    pub(super) fn held_containers(
        &self,
        id: ApplicationId,
    ) -> impl Iterator<Item = ContainerGrant> {
        self.scheduler.containers(id).filter(|grant| !self.releases.is_deferred(grant.id))
    }

    /// Takes back what an AM gives up.
    pub(super) fn release_requested(&mut self, ids: Vec<ContainerId>) {
        let mut ids = ids.into_iter();
        ids.by_ref().take(RELEASES_PER_STEP).for_each(|id| self.release(id));
        if ids.len() > 0 {
            self.releases.requested.push_back(ids);
        }
    }

    /// Takes back the containers of an attempt that has ended. No AM learns of their ends.
    pub(super) fn release_later(&mut self, grants: &[ContainerGrant]) {
        self.detach(grants);
        let (first, rest) = grants.split_at(grants.len().min(RELEASES_PER_STEP));
        for grant in first {
            self.release_detached(grant.id, ContainerExit::aborted(ATTEMPT_ENDED));
        }
        self.releases.deferred.extend(rest.iter().map(|grant| grant.id));
    }

    pub(super) fn release_slice(&mut self) {
        for _ in 0..RELEASES_PER_STEP {
            if let Some(&id) = self.releases.deferred.first() {
                self.release_deferred(id, ContainerExit::aborted(ATTEMPT_ENDED));
            } else if let Some(id) = self.releases.next_requested() {
                self.release(id);
            } else {
                return;
            }
        }
    }

    /// The last one also takes a retired application out of the scheduler.
    pub(super) fn release_deferred(&mut self, id: ContainerId, exit: ContainerExit) {
        self.releases.deferred.remove(&id);
        self.release_detached(id, exit);
        let application = id.application();
        if !self.releases.has_deferred(application) && !self.unretired.contains(&application) {
            self.scheduler.remove_application(application);
        }
    }

    fn release_detached(&mut self, id: ContainerId, exit: ContainerExit) {
        let Some(launch_stage) = self.scheduler.launch_stage(id) else { return };
        let Some(grant) = self.scheduler.release(id) else { return };
        if launch_stage == LaunchStage::Ended
            && let Some(node) = self.nodes.get_mut(&grant.node)
        {
            node.outbox.next().forget.push(id);
        }
        self.note_released(&grant, launch_stage, exit);
    }
}
