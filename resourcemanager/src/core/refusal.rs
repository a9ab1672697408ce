//! The errors of the core.

use std::sync::Arc;

use spinnery_records::{ApplicationId, AttemptId, ContainerId, NodeId};
use spinnery_schedulers::AskError;

/// Why the core has refused a call. Clients parse some of these messages, so they are Hadoop's.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "Application with id '{0}' doesn't exist in RM. Please check that the job submission was successful."
    )]
    UnknownApplication(ApplicationId),
    #[error("Trying to kill an absent application {0}")]
    NothingToKill(ApplicationId),
    #[error("ApplicationAttempt with id '{0}' doesn't exist in RM.")]
    UnknownAttempt(AttemptId),
    #[error("Container with id '{0}' doesn't exist in RM.")]
    UnknownContainer(ContainerId),
    #[error("Trying to signal an absent container {0}")]
    NothingToSignal(ContainerId),
    #[error("User {0} cannot perform operation MODIFY_APP on {1}")]
    MayNotModify(Arc<str>, ApplicationId),
    #[error("User {0} does not have privilege to see this application {1}")]
    MayNotView(Arc<str>, ApplicationId),
    /// A queue's ACL forbids it.
    #[error("{0}")]
    Denied(String),
    /// A rule or limit of the queues forbids it.
    #[error("{0}")]
    Rejected(String),
    #[error(transparent)]
    InvalidAsk(#[from] AskError),

    #[error("Application attempt {0} doesn't exist in ApplicationMasterService cache.")]
    AttemptOver(AttemptId),
    #[error("Application doesn't exist in cache {0}")]
    AmTooLate(AttemptId),
    #[error("Application Master is already registered : {0}")]
    AlreadyRegistered(ApplicationId),
    #[error(
        "AM is not registered for known application attempt: {0} or RM had restarted after AM registered. AM should re-register."
    )]
    NotRegistered(AttemptId),
    #[error("Application Master is trying to unregister before registering for: {0}")]
    FinishBeforeRegister(ApplicationId),
    #[error(
        "Invalid responseId in AllocateRequest from application attempt: {attempt} expect responseId to be {expected} but get {received}"
    )]
    OutOfStep { attempt: AttemptId, expected: i32, received: i32 },
    #[error("Cannot release container : {0} not belonging to this application attempt : {1}")]
    ForeignRelease(ContainerId, AttemptId),

    /// The node must shut down.
    #[error("{0}")]
    NodeRefused(String),
    /// The node must register again.
    #[error("Node not found resyncing {0}")]
    UnknownNode(NodeId),
    #[error("Too far behind rm response id:{expected} nm response id:{received}")]
    NodeOutOfStep { expected: i32, received: i32 },

    #[error("The ResourceManager takes no new work, since it cannot write its store: {0}")]
    StoreFailing(Arc<str>),
    /// The change is in force, and is stored as soon as that can be done.
    #[error("The ResourceManager cannot write its store, so a restart would undo this: {0}")]
    Unsaved(Arc<str>),
    /// A limit on pending work has been reached, so the same call may succeed later.
    #[error("{0}")]
    Overloaded(String),
    #[error("The ResourceManager is stopping")]
    Stopping,
}

impl From<spinnery_schedulers::Refusal> for Refusal {
    fn from(refusal: spinnery_schedulers::Refusal) -> Self {
        Refusal::Rejected(refusal.to_string())
    }
}
