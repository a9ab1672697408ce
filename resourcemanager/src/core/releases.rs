//! Releases of many containers, a slice at a time.
//!
//! An application may hold a hundred thousand containers, and to release them all in one step would
//! hold up every heartbeat meanwhile. So a step releases a slice, and the rest follow in the rounds
//! after it.

use std::collections::BTreeSet;

use spinnery_records::{ApplicationId, ContainerGrant, ContainerId, Resources};
use spinnery_schedulers::LaunchStage;

use super::Core;

const RELEASES_PER_STEP: usize = 2000;
/// Past this many, an ApplicationMaster's releases are not put off, so that they cannot pile up.
const MAX_REQUESTED: usize = 1_000_000;

/// The containers that the scheduler is yet to take back.
#[derive(Default)]
pub struct Releases {
    /// Those that their ApplicationMasters have given up.
    requested: BTreeSet<ContainerId>,
    /// Those of attempts that have ended. Their applications are no longer charged for them, and no
    /// ApplicationMaster hears of them again.
    abandoned: BTreeSet<ContainerId>,
}

impl Releases {
    pub fn are_pending(&self) -> bool {
        !self.requested.is_empty() || !self.abandoned.is_empty()
    }

    pub fn is_abandoned(&self, id: ContainerId) -> bool {
        self.abandoned.contains(&id)
    }

    pub fn has_abandoned(&self, application: ApplicationId) -> bool {
        let first = ContainerId { attempt: application.attempt(0), number: 0 };
        self.abandoned.range(first..).next().is_some_and(|id| id.application() == application)
    }
}

impl Core {
    /// Takes back what an ApplicationMaster gives up.
    pub(super) fn release_requested(&mut self, mut ids: Vec<ContainerId>) {
        if ids.len() > RELEASES_PER_STEP && self.releases.requested.len() < MAX_REQUESTED {
            self.releases.requested.extend(ids.drain(RELEASES_PER_STEP..));
        }
        ids.into_iter().for_each(|id| self.release(id));
    }

    /// Takes back the containers of an attempt that has ended, and tells no ApplicationMaster.
    pub(super) fn abandon(&mut self, application: ApplicationId, grants: &[ContainerGrant]) {
        let (first, rest) = grants.split_at(grants.len().min(RELEASES_PER_STEP));
        for grant in first {
            self.take_back(grant.id);
        }
        let Some(application) = self.applications.get_mut(&application) else { return };
        let mut size = Resources::ZERO;
        for grant in rest {
            size += grant.resources;
            self.releases.abandoned.insert(grant.id);
            if let Some(live) = &mut application.live {
                live.resizing.remove(&grant.id);
                live.warnings.forget(grant.id);
            }
        }
        application.meter.record(self.now, Resources::ZERO, size);
    }

    pub(super) fn release_slice(&mut self) {
        for _ in 0..RELEASES_PER_STEP {
            if let Some(&id) = self.releases.abandoned.first() {
                self.release_if_abandoned(id);
            } else if let Some(id) = self.releases.requested.pop_first() {
                self.release(id);
            } else {
                return;
            }
        }
    }

    /// Returns whether the container was abandoned.
    pub(super) fn release_if_abandoned(&mut self, id: ContainerId) -> bool {
        if !self.releases.abandoned.remove(&id) {
            return false;
        }
        let launch_stage = self.scheduler.launch_stage(id);
        if let Some(grant) = self.scheduler.release(id)
            && let Some(node) = self.nodes.get_mut(&grant.node)
        {
            match launch_stage {
                Some(LaunchStage::Awaited | LaunchStage::Running) => {
                    node.outbox.next().stop.push(id)
                }
                Some(LaunchStage::Ended) => node.outbox.next().forget.push(id),
                Some(LaunchStage::Granted) | None => {}
            }
        }
        let application = id.application();
        if !self.releases.has_abandoned(application) && !self.unretired.contains(&application) {
            self.scheduler.remove_application(application);
        }
        true
    }
}
