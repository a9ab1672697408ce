//! The records that every other crate shares: ids, resource vectors and states.
//!
//! Nothing here knows protobuf or does I/O.

mod acl;
mod container;
mod exit_status;
mod ids;
mod latencies;
mod launch;
mod logs;
mod node;
mod request;
mod resources;
mod states;
mod tier;
mod time;
mod user_names;

pub use acl::Acl;
pub use container::{ContainerGrant, ContainerStatus, ContainerUsage};
pub use exit_status::ExitStatus;
pub use ids::{ApplicationId, AttemptId, ContainerId, NodeId, ParseIdError};
pub use latencies::{Latencies, Timing};
pub use launch::{
    ApplicationAcls, LaunchContext, LocalResource, ResourceKind, ResourceUrl, Signal, Visibility,
};
pub use logs::{LogAggregationContext, LogAggregationReport, LogAggregationStatus};
pub use node::{DEFAULT_RACK, NodeHealth};
pub use request::{Ask, Location, Priority, RequestKey};
pub use resources::{MAX_RESOURCE_TYPES, ResourceError, ResourceTypes, Resources};
pub use states::{ApplicationState, AttemptState, ContainerState, FinalStatus, NodeState};
pub use tier::{ContainerClass, ExecutionType, LowerTierSupport, ParseTierError, Tier};
pub use time::Timestamp;
pub use user_names::{MAX_USER_NAME_BYTES, is_plain_user_name};
