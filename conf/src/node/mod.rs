//! What a NodeManager is configured to do.

mod executor;
mod hardware;
mod health;
mod launch;
mod monitor;

use std::fmt;
use std::time::Duration;

use spinnery_records::{Acl, ResourceTypes, Resources};

pub use self::executor::{
    CgroupSettings, ExecutorSettings, LinuxExecutorSettings, MemoryCgroupSettings,
};
pub use self::hardware::Hardware;
pub use self::health::{DiskMarks, DiskSettings, HealthScript, HealthSettings};
pub use self::launch::{DiagnosticsSettings, LaunchSettings, LocalizerSettings};
pub use self::monitor::MonitorSettings;

#[derive(Clone, Debug)]
pub struct NodeManagerSettings {
    /// The name by which others reach this node.
    pub host: String,
    /// The NodeManager's own user, in whose name it calls the ResourceManager.
    pub user: String,
    pub address: Listen,
    pub web_address: Listen,
    pub max_frame_bytes: usize,
    pub capacity: Resources,
    pub resource_types: ResourceTypes,
    pub hardware: Hardware,
    pub tracker: TrackerSettings,
    pub disks: DiskSettings,
    pub executor: ExecutorSettings,
    pub launch: LaunchSettings,
    pub localizer: LocalizerSettings,
    pub diagnostics: DiagnosticsSettings,
    pub monitor: MonitorSettings,
    pub health: HealthSettings,
    pub log_retention: Duration,
    /// None where anyone may read any log.
    pub access: Option<AccessSettings>,
}

#[derive(Clone, Debug)]
pub struct Listen {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug)]
pub struct TrackerSettings {
    /// One for each ResourceManager, and never none.
    pub addresses: Vec<Listen>,
    /// How long to go on without an answer. None means for ever.
    pub patience: Option<Duration>,
    pub keeps_containers_on_resync: bool,
}

#[derive(Clone, Debug)]
pub struct AccessSettings {
    pub admins: Acl,
    /// Who a web request is from if it does not say.
    pub anonymous_user: String,
}
