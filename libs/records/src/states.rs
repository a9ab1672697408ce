//! The states that clients can see, under Hadoop's names.

use std::fmt;
use std::str::FromStr;

/// The error for text that is not the name of a state.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not the name of a state")]
pub struct UnknownState(String);

macro_rules! states {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant,)+ }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $text,)+ })
            }
        }

        impl FromStr for $name {
            type Err = UnknownState;

            fn from_str(text: &str) -> Result<Self, UnknownState> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(UnknownState(text.to_owned())),
                }
            }
        }
    )+};
}

states! {
    /// The state of an application, like Hadoop's `YarnApplicationState`.
    ApplicationState {
        New = "NEW",
        NewSaving = "NEW_SAVING",
        Submitted = "SUBMITTED",
        Accepted = "ACCEPTED",
        Running = "RUNNING",
        Finished = "FINISHED",
        Failed = "FAILED",
        Killed = "KILLED",
    }

    /// The state of one attempt, like Hadoop's `YarnApplicationAttemptState`.
    AttemptState {
        Scheduled = "SCHEDULED",
        Allocated = "ALLOCATED",
        Launched = "LAUNCHED",
        Running = "RUNNING",
        Finishing = "FINISHING",
        Finished = "FINISHED",
        Failed = "FAILED",
        Killed = "KILLED",
    }

    /// The outcome of an application, as the application itself reports it.
    FinalStatus {
        Undefined = "UNDEFINED",
        Succeeded = "SUCCEEDED",
        Failed = "FAILED",
        Killed = "KILLED",
        Ended = "ENDED",
    }

    /// The state of a container, as its node reports it.
    ContainerState {
        New = "NEW",
        Running = "RUNNING",
        Complete = "COMPLETE",
    }

    /// The state of a node, as the ResourceManager sees it.
    NodeState {
        New = "NEW",
        Running = "RUNNING",
        Unhealthy = "UNHEALTHY",
        Decommissioning = "DECOMMISSIONING",
        Decommissioned = "DECOMMISSIONED",
        Lost = "LOST",
        Rebooted = "REBOOTED",
        Shutdown = "SHUTDOWN",
    }
}

impl ApplicationState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

impl AttemptState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

impl NodeState {
    /// Whether the node's NodeManager is registered and expected to send heartbeats.
    pub fn is_active(self) -> bool {
        matches!(self, Self::New | Self::Running | Self::Unhealthy | Self::Decommissioning)
    }
}
