//! Tiers, which say whether work is guaranteed its resources or runs in room that others leave.
//!
//! Containers run in one of two tiers. A guaranteed container has its resources to itself. A
//! container in the lower tier uses room that is unallocated, or allocated and unused, and its node
//! evicts it when guaranteed containers need that room.

use std::fmt;
use std::str::FromStr;

use crate::ExitStatus;

/// The tier of a queue or an application, which decides where its containers run. The variants are
/// ordered from the highest to the lowest, so the lower of two tiers is their `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    #[default]
    Guaranteed,
    /// Guaranteed where room and limits allow. Other containers start in the lower tier, and are
    /// promoted in place later.
    Overflow,
    /// Only the ApplicationMaster is guaranteed.
    BestEffort,
}

/// The kind of container that an ApplicationMaster asks for, like Hadoop's `ExecutionType`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ExecutionType {
    #[default]
    Guaranteed,
    Opportunistic,
}

/// The tier that a container runs in, together with what it was asked for as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ContainerClass {
    #[default]
    Guaranteed,
    /// It was asked for as guaranteed, and runs in the lower tier because of its application's
    /// [`Tier`].
    BestEffort,
    /// It was asked for as opportunistic, and runs in the lower tier.
    Opportunistic,
}

/// Which lower-tier containers a node's NodeManager can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LowerTierSupport {
    /// It would run them as guaranteed ones, and so gets none.
    #[default]
    None,
    /// Apache's NodeManager, which ends them with a status that Spark counts as a failure, and
    /// runs them only in unallocated room.
    OpportunisticOnly,
    Full,
}

/// The error for text that does not name a [`Tier`] or a [`ContainerClass`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write {0}")]
pub struct ParseTierError(&'static str);

impl Tier {
    pub const ALL: [Tier; 3] = [Tier::Guaranteed, Tier::Overflow, Tier::BestEffort];

    /// The name that configuration files, tags and reports use.
    pub fn name(self) -> &'static str {
        match self {
            Tier::Guaranteed => "guaranteed",
            Tier::Overflow => "overflow",
            Tier::BestEffort => "best-effort",
        }
    }
}

impl ContainerClass {
    pub const ALL: [ContainerClass; 3] =
        [ContainerClass::Guaranteed, ContainerClass::BestEffort, ContainerClass::Opportunistic];

    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            ContainerClass::Guaranteed => "guaranteed",
            ContainerClass::BestEffort => "best-effort",
            ContainerClass::Opportunistic => "opportunistic",
        }
    }

    pub fn is_guaranteed(self) -> bool {
        self == ContainerClass::Guaranteed
    }

    /// The execution type that the container's ApplicationMaster sees.
    pub fn asked_as(self) -> ExecutionType {
        match self {
            ContainerClass::Guaranteed | ContainerClass::BestEffort => ExecutionType::Guaranteed,
            ContainerClass::Opportunistic => ExecutionType::Opportunistic,
        }
    }

    /// The execution type that the container's node sees in its token.
    pub fn runs_as(self) -> ExecutionType {
        if self.is_guaranteed() { ExecutionType::Guaranteed } else { ExecutionType::Opportunistic }
    }

    /// The least that a node must support to run a container of this class.
    pub fn needed_support(self) -> LowerTierSupport {
        match self {
            ContainerClass::Guaranteed => LowerTierSupport::None,
            ContainerClass::Opportunistic => LowerTierSupport::OpportunisticOnly,
            ContainerClass::BestEffort => LowerTierSupport::Full,
        }
    }

    /// The exit status of an evicted container. Spark counts Hadoop's status for opportunistic
    /// containers as a failure, so only those who asked for one get it.
    pub fn eviction_status(self) -> ExitStatus {
        match self.asked_as() {
            ExecutionType::Guaranteed => ExitStatus::PREEMPTED,
            ExecutionType::Opportunistic => ExitStatus::KILLED_BY_CONTAINER_SCHEDULER,
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for ContainerClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for ExecutionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            ExecutionType::Guaranteed => "GUARANTEED",
            ExecutionType::Opportunistic => "OPPORTUNISTIC",
        })
    }
}

impl FromStr for Tier {
    type Err = ParseTierError;

    fn from_str(text: &str) -> Result<Self, ParseTierError> {
        let found = Tier::ALL.into_iter().find(|tier| tier.name().eq_ignore_ascii_case(text));
        found.ok_or(ParseTierError("guaranteed, overflow or best-effort"))
    }
}

impl FromStr for ContainerClass {
    type Err = ParseTierError;

    fn from_str(text: &str) -> Result<Self, ParseTierError> {
        let found = ContainerClass::ALL.into_iter().find(|class| class.name() == text);
        found.ok_or(ParseTierError("guaranteed, best-effort or opportunistic"))
    }
}
