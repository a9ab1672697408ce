//! Converts enums between wire messages and records.

use spinnery_records::{
    ApplicationState, AttemptState, ContainerState, ExecutionType, FinalStatus,
    LogAggregationStatus, NodeState, Signal, Visibility,
};

use crate::wire;

macro_rules! both_ways {
    ($($record:ident, $wire:ty { $($ours:ident = $theirs:ident,)+ })+) => {$(
        impl From<$record> for $wire {
            fn from(value: $record) -> Self {
                match value { $($record::$ours => Self::$theirs,)+ }
            }
        }

        impl From<$wire> for $record {
            fn from(value: $wire) -> Self {
                type Wire = $wire;
                match value { $(Wire::$theirs => Self::$ours,)+ }
            }
        }
    )+};
}

both_ways! {
    ApplicationState, wire::YarnApplicationState {
        New = NEW,
        NewSaving = NEW_SAVING,
        Submitted = SUBMITTED,
        Accepted = ACCEPTED,
        Running = RUNNING,
        Finished = FINISHED,
        Failed = FAILED,
        Killed = KILLED,
    }
    FinalStatus, wire::FinalApplicationStatus {
        Undefined = APP_UNDEFINED,
        Succeeded = APP_SUCCEEDED,
        Failed = APP_FAILED,
        Killed = APP_KILLED,
        Ended = APP_ENDED,
    }
    ContainerState, wire::ContainerState {
        New = C_NEW,
        Running = C_RUNNING,
        Complete = C_COMPLETE,
    }
    ExecutionType, wire::ExecutionType {
        Guaranteed = GUARANTEED,
        Opportunistic = OPPORTUNISTIC,
    }
    NodeState, wire::NodeState {
        New = NS_NEW,
        Running = NS_RUNNING,
        Unhealthy = NS_UNHEALTHY,
        Decommissioning = NS_DECOMMISSIONING,
        Decommissioned = NS_DECOMMISSIONED,
        Lost = NS_LOST,
        Rebooted = NS_REBOOTED,
        Shutdown = NS_SHUTDOWN,
    }
    LogAggregationStatus, wire::LogAggregationStatus {
        Disabled = LOG_DISABLED,
        NotStarted = LOG_NOT_START,
        Running = LOG_RUNNING,
        RunningWithFailure = LOG_RUNNING_WITH_FAILURE,
        Succeeded = LOG_SUCCEEDED,
        Failed = LOG_FAILED,
        TimedOut = LOG_TIME_OUT,
    }
    Signal, wire::SignalContainerCommand {
        ThreadDump = OUTPUT_THREAD_DUMP,
        GracefulShutdown = GRACEFUL_SHUTDOWN,
        ForcefulShutdown = FORCEFUL_SHUTDOWN,
    }
    Visibility, wire::local_resource::LocalResourceVisibility {
        Public = PUBLIC,
        Private = PRIVATE,
        Application = APPLICATION,
    }
}

impl From<AttemptState> for wire::application_attempt_report::YarnApplicationAttemptState {
    fn from(state: AttemptState) -> Self {
        match state {
            AttemptState::Scheduled => Self::SCHEDULED,
            AttemptState::Allocated => Self::ALLOCATED,
            AttemptState::Launched => Self::LAUNCHED,
            AttemptState::Running => Self::RUNNING,
            AttemptState::Finishing => Self::FINISHING,
            AttemptState::Finished => Self::FINISHED,
            AttemptState::Failed => Self::FAILED,
            AttemptState::Killed => Self::KILLED,
        }
    }
}
