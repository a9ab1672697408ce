//! How containers' use is measured and held to its limits.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct MonitorSettings {
    pub is_enabled: bool,
    pub interval: Duration,
    pub checks_physical: bool,
    pub checks_virtual: bool,
    pub virtual_ratio: f32,
    /// Whether a page that several processes share counts once, and not once for each.
    pub splits_shared_pages: bool,
}
