//! Containers, as the ResourceManager grants them and as nodes report them.

use std::sync::Arc;

use crate::{
    ContainerClass, ContainerId, ContainerState, ExecutionType, ExitStatus, NodeId, RequestKey,
    Resources, Timestamp,
};

/// A container that the ResourceManager has granted. A container token is this record, signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerGrant {
    pub id: ContainerId,
    pub node: NodeId,
    /// Who submitted the application.
    pub user: Arc<str>,
    pub resources: Resources,
    pub request: RequestKey,
    /// The node label that was asked for, or empty for the default partition. The node has another
    /// if it is borrowed. Nodes report this after a restart of the ResourceManager.
    pub partition: Arc<str>,
    pub is_am: bool,
    pub class: ContainerClass,
    /// Counts the changes of size or execution type that its ApplicationMaster has asked for.
    pub version: u32,
    pub granted_at: Timestamp,
}

/// A container's state and exit status, as its node last reported them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerStatus {
    pub id: ContainerId,
    pub state: ContainerState,
    pub exit_status: ExitStatus,
    pub diagnostics: String,
    /// What it was asked for as. Only the statuses that an ApplicationMaster gets are sure to say.
    pub execution_type: ExecutionType,
}

/// The measured use of a container's processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContainerUsage {
    pub memory_mb: u64,
    pub peak_memory_mb: u64,
    pub cores: f32,
}

impl ContainerStatus {
    pub fn running(id: ContainerId) -> Self {
        let state = ContainerState::Running;
        let exit_status = ExitStatus::UNSET;
        let execution_type = ExecutionType::Guaranteed;
        ContainerStatus { id, state, exit_status, diagnostics: String::new(), execution_type }
    }

    pub fn complete(
        id: ContainerId,
        exit_status: ExitStatus,
        diagnostics: impl Into<String>,
    ) -> Self {
        let diagnostics = diagnostics.into();
        let state = ContainerState::Complete;
        ContainerStatus { state, exit_status, diagnostics, ..ContainerStatus::running(id) }
    }
}
