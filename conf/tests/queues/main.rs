//! The schedulers' files: the plans that they give, and the problems that they cause.

mod capacity;
mod drawing;
mod fair;
mod node_choice;
mod orderings;
mod properties;
mod tiers;

use std::fs;

use spinnery_conf::queues::{QueuePlan, QueueSpec};
use spinnery_conf::{Problem, ResourceManagerSettings, Site, to_xml};

const FAIR: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";

/// The plan and the problems that a set of files gives.
struct LoadedPlan {
    plan: QueuePlan,
    problems: Vec<Problem>,
}

impl LoadedPlan {
    fn of(files: &[(&str, String)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        for (name, content) in files {
            fs::write(directory.path().join(name), content).unwrap();
        }
        let loaded = ResourceManagerSettings::load(&Site::load(directory.path()));
        LoadedPlan { plan: (*loaded.settings.plan).clone(), problems: loaded.problems }
    }

    /// Loads `key=value` pairs separated by semicolons. Keys other than `yarn.*` get Capacity's
    /// prefix.
    fn capacity(settings: &str) -> Self {
        let pairs = settings.split(';').filter_map(|pair| pair.trim_start().split_once('='));
        let (site, own): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key.starts_with("yarn."));
        // A later pair replaces an earlier one.
        let own: std::collections::BTreeMap<String, &str> = own
            .into_iter()
            .map(|(key, value)| (format!("yarn.scheduler.capacity.{key}"), value))
            .collect();
        let own = to_xml(own.iter().map(|(key, value)| (key.as_str(), *value)));
        LoadedPlan::of(&[("yarn-site.xml", to_xml(site)), ("capacity-scheduler.xml", own)])
    }

    fn fair(allocations: &str) -> Self {
        LoadedPlan::fair_with(&[], allocations)
    }

    fn fair_with(settings: &[(&str, &str)], allocations: &str) -> Self {
        let site = [("yarn.resourcemanager.scheduler.class", FAIR)]
            .into_iter()
            .chain(settings.iter().copied());
        let file = format!("<allocations>{allocations}</allocations>");
        LoadedPlan::of(&[("yarn-site.xml", to_xml(site)), ("fair-scheduler.xml", file)])
    }

    #[track_caller]
    fn assert_clean(self) -> Self {
        assert_eq!(self.problems, []);
        self
    }

    fn queue(&self, path: &str) -> &QueueSpec {
        let found = self.plan.queues().into_iter().find(|(other, _)| other == path);
        let (_, spec) = found.expect(path);
        spec
    }

    /// Asserts that there is exactly one problem, with this severity and this text in its line.
    #[track_caller]
    fn assert_problem(&self, is_error: bool, text: &str) {
        let is_expected = |problem: &Problem| {
            problem.is_error() == is_error && problem.to_string().contains(text)
        };
        assert!(
            matches!(&self.problems[..], [only] if is_expected(only)),
            "{text}: {:#?}",
            self.problems
        );
    }
}
