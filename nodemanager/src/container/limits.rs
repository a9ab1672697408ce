//! Holds one run of a container to its grant, through the resource handlers: at the launch, and
//! whenever its size or its tier changes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use spinnery_records::ContainerId;
use tokio::time::Instant;

use crate::cgroups::Subtree;
use crate::executor::UserSwitch;
use crate::monitor::ContainersMonitor;
use crate::resources::{Allocation, Isolation, ResourceHandlers};
use crate::runtime::{Execution, Exit, Outcome};
use crate::state::{Counters, SharedState, StopReason};
use crate::tasks::blocking;

/// How often, and how far apart, it is tried to move a container's processes to another tier.
const MAX_MOVE_ATTEMPTS: u32 = 5;
const MOVE_PAUSE: Duration = Duration::from_millis(500);
/// How far apart a promotion is tried after that, for as long as the container runs.
const LONG_MOVE_PAUSE: Duration = Duration::from_secs(30);

/// Sets, changes and removes containers' limits.
pub struct ContainerLimits {
    handlers: Arc<ResourceHandlers>,
    monitor: Arc<ContainersMonitor>,
    state: SharedState,
}

/// Where the processes of one run are.
#[derive(Default)]
pub(super) struct RunPlacement {
    /// None if that is unknown, as after a restart or a move that failed.
    subtree: Option<Subtree>,
    failed_moves: u32,
    /// When to call [`ContainerLimits::update`] again, after a move that failed.
    pub retry_at: Option<Instant>,
}

impl ContainerLimits {
    pub fn new(
        handlers: ResourceHandlers,
        monitor: Arc<ContainersMonitor>,
        state: SharedState,
    ) -> Self {
        ContainerLimits { handlers: Arc::new(handlers), monitor, state }
    }

    /// Sets the limits up for a new run.
    pub(super) async fn prepare(&self, id: ContainerId) -> io::Result<(Isolation, RunPlacement)> {
        let allocation = self.allocation(id)?;
        let isolation = self.apply(allocation, ResourceHandlers::prepare).await?;
        Ok((isolation, RunPlacement { subtree: Some(allocation.subtree), ..Default::default() }))
    }

    /// Fits the limits of a command that has started to the container's present grant.
    pub(super) async fn update(
        &self,
        id: ContainerId,
        execution: &mut dyn Execution,
        placement: &mut RunPlacement,
    ) {
        placement.retry_at = None;
        let Ok(allocation) = self.allocation(id) else { return };
        if placement.subtree == Some(allocation.subtree) {
            if let Err(error) = self.apply(allocation, ResourceHandlers::update).await {
                tracing::warn!(container = %id, "its cgroup keeps an old limit: {error}");
            }
            return;
        }
        let Err(error) = self.move_processes(allocation, execution).await else {
            *placement = RunPlacement { subtree: Some(allocation.subtree), ..Default::default() };
            return;
        };
        placement.subtree = None;
        placement.failed_moves += 1;
        let pause = pause_before_next_move(allocation.subtree, placement.failed_moves);
        placement.retry_at = pause.map(|pause| Instant::now() + pause);
        if pause.is_none() {
            // Its room has been granted again, so it must not keep a guaranteed container's rights.
            let reason = format!("Container evicted, as it could not be demoted: {error}");
            self.state.lock().evict(id, Counters::FAILED_DEMOTION, reason);
        } else if placement.failed_moves == MAX_MOVE_ATTEMPTS {
            tracing::warn!(container = %id, "some of its processes are still in the lower tier: {error}");
        }
    }

    /// Readies the shared limits for the end of a container that has been stopped.
    pub(super) async fn before_stop(&self, id: ContainerId) {
        let subtree = self.allocation(id).map(|allocation| allocation.subtree);
        if matches!(subtree, Ok(Subtree::LowerTier)) && !self.handlers.is_empty() {
            let monitor = Arc::clone(&self.monitor);
            blocking(move || monitor.protection().before_stop()).await;
        }
    }

    /// Has the handlers clean up after a run. Returns the reason, if the kernel ended the run for
    /// lack of memory.
    pub(super) async fn release(
        &self,
        id: ContainerId,
        owner: Option<UserSwitch>,
        exit: &Exit,
    ) -> Option<StopReason> {
        if self.handlers.is_empty() {
            return None;
        }
        let handlers = Arc::clone(&self.handlers);
        let monitor = Arc::clone(&self.monitor);
        let was_killed = exit.outcome == Some(Outcome::Exited(128 + libc::SIGKILL));
        let pid = exit.pid;
        blocking(move || {
            let overrun = pid.and_then(|pid| monitor.overrun_at_exit(id, pid, was_killed));
            handlers.clean_up(id, owner.as_ref());
            overrun
        })
        .await
    }

    async fn move_processes(
        &self,
        allocation: Allocation,
        execution: &mut dyn Execution,
    ) -> io::Result<()> {
        let isolation = self.apply(allocation, ResourceHandlers::prepare).await?;
        execution.isolate(isolation).await?;
        let handlers = Arc::clone(&self.handlers);
        blocking(move || handlers.confirm_move(&allocation)).await
    }

    fn allocation(&self, id: ContainerId) -> io::Result<Allocation> {
        let state = self.state.lock();
        let grant = state.container(id).ok_or(io::ErrorKind::NotFound)?.grant();
        Ok(Allocation {
            id,
            size: grant.resources,
            subtree: Subtree::of(grant.class),
            node_capacity: state.capacity(),
        })
    }

    /// Fits the shared limits to an allocation and then calls the handlers, on a blocking thread.
    async fn apply<T: Send + 'static>(
        &self,
        allocation: Allocation,
        call: fn(&ResourceHandlers, &Allocation) -> io::Result<T>,
    ) -> io::Result<T> {
        if self.handlers.is_empty() {
            return call(&self.handlers, &allocation);
        }
        let handlers = Arc::clone(&self.handlers);
        let monitor = Arc::clone(&self.monitor);
        blocking(move || {
            monitor.protection().before_run(allocation.subtree);
            call(&handlers, &allocation)
        })
        .await
    }
}

/// None if the move to this subtree is given up.
fn pause_before_next_move(target: Subtree, failed_moves: u32) -> Option<Duration> {
    match target {
        _ if failed_moves < MAX_MOVE_ATTEMPTS => Some(MOVE_PAUSE),
        Subtree::Guaranteed => Some(LONG_MOVE_PAUSE),
        Subtree::LowerTier => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_demotion_is_given_up_and_a_promotion_never_is() {
        let pauses = |target| [4, 5, 1000].map(|failed| pause_before_next_move(target, failed));
        assert_eq!(pauses(Subtree::LowerTier), [Some(MOVE_PAUSE), None, None]);
        let expected = [MOVE_PAUSE, LONG_MOVE_PAUSE, LONG_MOVE_PAUSE].map(Some);
        assert_eq!(pauses(Subtree::Guaranteed), expected);
    }
}
