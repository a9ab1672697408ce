//! The verdict on a whole directory.

use std::collections::{BTreeMap, BTreeSet};

use crate::node::NodeManagerSettings;
use crate::queues::Calculator;
use crate::{Daemon, Problem, ResourceManagerSettings, Site};

const CALCULATOR: &str = "yarn.scheduler.capacity.resource-calculator";
const DROPPED_VCORES: &str = "the default calculator drops the vcores that a request asks for, so \
     cgroups give every container the CPU of one; set this to \
     org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";

/// What both daemons would make of a site.
#[derive(Clone, Debug)]
pub struct Report {
    /// Every key that a site or scheduler file sets, with `${...}` expanded.
    pub properties: BTreeMap<String, String>,
    pub resource_manager: ResourceManagerSettings,
    /// Errors first, then by file and line.
    pub problems: Vec<Problem>,
}

impl Report {
    /// Reads the settings as each daemon does at its start. No host name is resolved.
    pub fn of(site: &Site) -> Self {
        let mut properties = BTreeMap::new();
        let node = site.read_for(Daemon::NodeManager, |reader| {
            let settings = NodeManagerSettings::read(reader);
            properties.extend(reader.site().resolved());
            settings
        });
        let manager = site.read_for(Daemon::ResourceManager, |reader| {
            let settings = ResourceManagerSettings::read(reader);
            if settings.plan.calculator == Calculator::MemoryOnly && node.settings.limits_cpu() {
                reader.warn(CALCULATOR, DROPPED_VCORES);
            }
            properties.extend(reader.site().resolved());
            settings
        });
        let problems: BTreeSet<_> = node.problems.into_iter().chain(manager.problems).collect();
        Report {
            properties,
            resource_manager: manager.settings,
            problems: problems.into_iter().collect(),
        }
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }
}
