//! The report of `spinnery check` on a whole configuration directory.

use std::collections::{BTreeMap, BTreeSet};

use crate::key_support::unsupported::{self, MissingFeature};
use crate::node::NodeManagerSettings;
use crate::queues::Calculator;
use crate::queues::capacity::keys::CALCULATOR;
use crate::{Daemon, Problem, ResourceManagerSettings, Site};

const DROPPED_VCORES: &str = "the default calculator drops the vcores that a request asks for, so \
     cgroups give every container the CPU of one; set this to \
     org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";

/// The settings that both daemons would read from a site, and every problem that they would report.
#[derive(Clone, Debug)]
pub struct Report {
    /// Every key that a site file or a scheduler's file sets, with `${...}` expanded and secrets
    /// hidden. If a value depends on JVM options, it is expanded for the daemon that uses the key.
    pub properties: BTreeMap<String, String>,
    pub resource_manager: ResourceManagerSettings,
    /// Errors first, then by file and line.
    pub problems: Vec<Problem>,
    /// The errors that would keep each daemon from starting.
    errors: BTreeMap<Daemon, BTreeSet<Problem>>,
    /// The site as each daemon has read it, including the files that only that daemon reads.
    sites: Vec<Site>,
}

impl Report {
    /// Reads the settings as each daemon does at its start. No host name is resolved.
    pub fn of(site: &Site) -> Self {
        let mut sites = Vec::new();
        let mut properties = BTreeMap::new();
        let node = site.read_for(Daemon::NodeManager, |reader| {
            reader.is_checking = true;
            let settings = NodeManagerSettings::read(reader);
            properties = reader.site().shown();
            sites.push(reader.site().clone());
            settings
        });
        let manager = site.read_for(Daemon::ResourceManager, |reader| {
            reader.is_checking = true;
            let settings = ResourceManagerSettings::read(reader);
            if settings.plan.calculator == Calculator::MemoryOnly && node.settings.limits_cpu() {
                reader.warn(CALCULATOR.name, DROPPED_VCORES);
            }
            for (name, value) in reader.site().shown() {
                if Daemon::ResourceManager.is_concerned_with(&name) {
                    properties.insert(name, value);
                } else {
                    properties.entry(name).or_insert(value);
                }
            }
            sites.push(reader.site().clone());
            settings
        });
        let mut report = Report {
            properties,
            resource_manager: manager.settings,
            problems: Vec::new(),
            errors: BTreeMap::new(),
            sites,
        };
        report.add(Daemon::ResourceManager, manager.problems);
        report.add(Daemon::NodeManager, node.problems);
        report
    }

    /// Adds problems that this daemon would report.
    pub fn add(&mut self, daemon: Daemon, problems: Vec<Problem>) {
        let errors = self.errors.entry(daemon).or_default();
        errors.extend(problems.iter().filter(|problem| problem.is_error()).cloned());
        self.problems.extend(problems);
        self.problems.sort();
        self.problems.dedup();
    }

    /// The keys, or else the files, whose errors keep a daemon from starting.
    pub fn blocking_keys(&self, daemon: Daemon) -> BTreeSet<&str> {
        let errors = self.errors.get(&daemon).into_iter().flatten();
        errors.map(|error| error.key.as_deref().unwrap_or(&error.file)).collect()
    }

    /// The unsupported features that the site uses.
    pub fn missing(&self) -> Vec<MissingFeature> {
        unsupported::missing(&self.sites, &self.problems)
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }
}
