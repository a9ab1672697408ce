//! Whose processes containers are, and which cgroups hold them.

use std::path::PathBuf;
use std::time::Duration;

use regex_lite::Regex;

#[derive(Clone, Debug)]
pub struct ExecutorSettings {
    /// None for the default executor, under which jobs run as the NodeManager's user.
    pub linux: Option<LinuxExecutorSettings>,
    pub parallel_removals: usize,
    /// How long ended jobs' files stay for debugging. None means for ever.
    pub removal_delay: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct LinuxExecutorSettings {
    pub path: PathBuf,
    /// The user that all jobs run as. None means each as its submitter.
    pub local_user: Option<String>,
    pub user_pattern: Regex,
    pub cgroups: Option<CgroupSettings>,
}

#[derive(Clone, Debug)]
pub struct CgroupSettings {
    /// The parent group, relative to a controller's top.
    pub hierarchy: PathBuf,
    /// Where to look before the mount table. A missing controller is mounted under the last.
    pub mount_paths: Vec<PathBuf>,
    pub may_mount: bool,
    pub limits_cpu: bool,
    pub is_strict: bool,
    pub memory: Option<MemoryCgroupSettings>,
    pub removal_patience: Duration,
    pub removal_pause: Duration,
}

#[derive(Clone, Debug)]
pub struct MemoryCgroupSettings {
    pub is_enforced: bool,
    pub soft_percentage: f32,
    pub swappiness: u64,
}
