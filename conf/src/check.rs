//! The verdict on a whole directory.

use std::collections::{BTreeMap, BTreeSet};

use crate::audit::missing::{self, Missing};
use crate::node::NodeManagerSettings;
use crate::queues::Calculator;
use crate::queues::capacity::keys::CALCULATOR;
use crate::{Daemon, Problem, ResourceManagerSettings, Site};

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
    /// The errors for which each would not start.
    resource_managers_errors: BTreeSet<Problem>,
    node_managers_errors: BTreeSet<Problem>,
}

impl Report {
    /// Reads the settings as each daemon does at its start. No host name is resolved.
    pub fn of(site: &Site) -> Self {
        let mut properties = BTreeMap::new();
        let node = site.read_for(Daemon::NodeManager, |reader| {
            reader.is_checking = true;
            let settings = NodeManagerSettings::read(reader);
            properties.extend(reader.site().resolved());
            settings
        });
        let manager = site.read_for(Daemon::ResourceManager, |reader| {
            reader.is_checking = true;
            let settings = ResourceManagerSettings::read(reader);
            if settings.plan.calculator == Calculator::MemoryOnly && node.settings.limits_cpu() {
                reader.warn(CALCULATOR.name, DROPPED_VCORES);
            }
            properties.extend(reader.site().resolved());
            settings
        });
        let mut report = Report {
            properties,
            resource_manager: manager.settings,
            problems: Vec::new(),
            resource_managers_errors: BTreeSet::new(),
            node_managers_errors: BTreeSet::new(),
        };
        report.add(Daemon::ResourceManager, manager.problems);
        report.add(Daemon::NodeManager, node.problems);
        report
    }

    /// Takes in what a daemon would find wrong.
    pub fn add(&mut self, daemon: Daemon, problems: Vec<Problem>) {
        let errors = match daemon {
            Daemon::ResourceManager => &mut self.resource_managers_errors,
            Daemon::NodeManager => &mut self.node_managers_errors,
        };
        errors.extend(problems.iter().filter(|problem| problem.is_error()).cloned());
        self.problems.extend(problems);
        self.problems.sort();
        self.problems.dedup();
    }

    /// The keys, or else the files, whose errors keep a daemon from starting.
    pub fn obstacles(&self, daemon: Daemon) -> BTreeSet<&str> {
        let errors = match daemon {
            Daemon::ResourceManager => &self.resource_managers_errors,
            Daemon::NodeManager => &self.node_managers_errors,
        };
        errors.iter().map(|error| error.key.as_deref().unwrap_or(&error.file)).collect()
    }

    pub fn missing(&self) -> Vec<Missing> {
        missing::among(&self.problems, &self.properties)
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }
}
