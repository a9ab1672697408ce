//! The node's folders, and the checks by which it judges itself.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct DiskSettings {
    pub local: Vec<PathBuf>,
    pub logs: Vec<PathBuf>,
    pub min_healthy_fraction: f32,
    pub fails_at: DiskMarks,
    pub recovers_at: DiskMarks,
    /// None where disks are checked only at the start.
    pub check_interval: Option<Duration>,
}

/// A disk is full when more of it is used, or less is free.
#[derive(Clone, Debug, PartialEq)]
pub struct DiskMarks {
    pub used_percentage: f32,
    pub free_mb: u64,
}

#[derive(Clone, Debug)]
pub struct HealthSettings {
    pub scripts: Vec<HealthScript>,
    pub checks_before_joining: bool,
}

#[derive(Clone, Debug)]
pub struct HealthScript {
    pub name: String,
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub timeout: Duration,
    pub interval: Duration,
}
