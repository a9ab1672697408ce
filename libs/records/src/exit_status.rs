//! The exit statuses of containers, with the values of Hadoop's `ContainerExitStatus`.

use std::fmt;

/// A process's exit code, or one of YARN's negative reasons for ending a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExitStatus(pub i32);

impl ExitStatus {
    pub const SUCCESS: Self = Self(0);
    /// The container has not ended, or ended before it had a process.
    pub const UNSET: Self = Self(-1000);
    /// The container was released by its ApplicationMaster (AM), or lost with its node.
    pub const ABORTED: Self = Self(-100);
    pub const DISKS_FAILED: Self = Self(-101);
    pub const PREEMPTED: Self = Self(-102);
    pub const EXCEEDED_VIRTUAL_MEMORY: Self = Self(-103);
    pub const EXCEEDED_PHYSICAL_MEMORY: Self = Self(-104);
    pub const KILLED_BY_AM: Self = Self(-105);
    pub const KILLED_BY_RESOURCE_MANAGER: Self = Self(-106);
    pub const KILLED_AFTER_APPLICATION_ENDED: Self = Self(-107);
    /// A node has ended an opportunistic container, for lack of room.
    pub const KILLED_BY_CONTAINER_SCHEDULER: Self = Self(-108);
    pub const EXCESS_LOGS: Self = Self(-109);

    /// Whether an AM that ends so uses up none of its attempts
    /// (`RMAppAttemptImpl.shouldCountTowardsMaxAttemptRetry`). An unmanaged application, or one
    /// that is limited to a single attempt, fails all the same.
    pub fn is_exempt_from_attempt_limit(self) -> bool {
        matches!(
            self,
            Self::ABORTED | Self::DISKS_FAILED | Self::PREEMPTED | Self::KILLED_BY_RESOURCE_MANAGER
        )
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
