//! The reasons for which a request about a container is refused.

use std::path::Path;
use std::sync::Arc;

use spinnery_records::{ApplicationId, ContainerId, LaunchContext};

use crate::os::confined;
use crate::runtime::work_directory::{SCRIPT, TOKENS};
use crate::services::ServiceRefusal;
use crate::store::MAX_RECORD_BYTES;

const MAX_RESOURCES: usize = 100_000;

/// Why a request about a container was refused. Clients show these messages, which are Hadoop's
/// where it has any.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "Unauthorized request to start container.\n Attempt to relaunch the same container with id {0}."
    )]
    Relaunch(ContainerId),
    #[error("Container {0} was recently stopped on node manager.")]
    RecentlyStopped(ContainerId),
    #[error("Container {0} is not handled by this NodeManager")]
    Unknown(ContainerId),
    #[error("Container {id} has update version [{current}] >= requested version [{requested}]")]
    OldVersion { id: ContainerId, current: u32, requested: u32 },
    #[error("Container start failed as the NodeManager is in the process of shutting down")]
    ShuttingDown,
    #[error("Container start failed as {0} has ended")]
    ApplicationEnded(ApplicationId),
    #[error("Invalid user name {0:?}: a directory cannot be named after it")]
    BadUser(String),
    #[error(
        "Invalid user name {0:?}, it must match \
         yarn.nodemanager.linux-container-executor.nonsecure-mode.user-pattern"
    )]
    UnlistedUser(Arc<str>),
    #[error(
        "Invalid local resource name {0:?}: it must be a path inside the container's directory"
    )]
    BadResourceName(String),
    #[error("Invalid local resource name {0:?}: the NodeManager needs that name itself")]
    ReservedResourceName(String),
    #[error("The container has {0} local resources, and the limit is {MAX_RESOURCES}")]
    TooManyResources(usize),
    #[error(
        "The request to start the container has {0} bytes, and the limit is {MAX_RECORD_BYTES}"
    )]
    TooLarge(usize),
    #[error("Container {0} was granted before this node's machine restarted; ask for another")]
    GrantedBeforeBoot(ContainerId),
    #[error("The request could not be recorded, as {0}")]
    Unstored(String),
    #[error(transparent)]
    Service(#[from] ServiceRefusal),
}

/// Refuses names that cannot safely become paths, and too many resources.
pub(super) fn check_launch(user: &str, context: &LaunchContext) -> Result<(), Refusal> {
    // A comma would split LOCAL_DIRS.
    if matches!(user, "" | "." | "..") || user.contains(['/', '\0', ',']) {
        return Err(Refusal::BadUser(user.to_owned()));
    }
    if context.resources.len() > MAX_RESOURCES {
        return Err(Refusal::TooManyResources(context.resources.len()));
    }
    for name in context.resources.keys() {
        let path = confined::normalize(Path::new(name))
            .filter(|path| path.file_name().is_some() && !name.contains('\0'))
            .ok_or_else(|| Refusal::BadResourceName(name.clone()))?;
        if path.starts_with(SCRIPT) || path.starts_with(TOKENS) {
            return Err(Refusal::ReservedResourceName(name.clone()));
        }
    }
    Ok(())
}
