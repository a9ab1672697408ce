//! The daemons' settings for a scenario: those of its configuration directory or the defaults, with
//! the scenario's own `settings` over them.

use std::path::Path;

use spinnery_conf::node::ReclaimSettings;
use spinnery_conf::queues::{QueuePlan, read_own_keys};
use spinnery_conf::{InvalidConfiguration, Origin, Problem, ResourceManagerSettings, Site};

use super::settings::{Settings, affects_scheduling};

/// What the simulated daemons are configured with.
pub struct DaemonSettings {
    pub resource_manager: ResourceManagerSettings,
    pub reclaim: ReclaimSettings,
    /// The warnings about the scenario's own `settings`.
    pub warnings: Vec<Problem>,
}

impl DaemonSettings {
    /// Reads a directory as the daemons would. `named_at` is where the scenario names it.
    pub fn of_directory(
        directory: &Path,
        named_at: &Origin,
        settings: &Settings,
    ) -> Result<Self, InvalidConfiguration> {
        if let Err(cause) = directory.read_dir() {
            let message = format!("{} cannot be read as a directory: {cause}", directory.display());
            return Err(Problem::error(named_at, message).about("config").into());
        }
        let site = settings.applied_to(Site::load(directory));
        let resource_manager = ResourceManagerSettings::load(&site);
        let reclaim = site.read(ReclaimSettings::read);
        let problems = resource_manager.problems.into_iter().chain(reclaim.problems);
        let relevant = problems.filter_map(|problem| {
            settings.claim(&problem).or_else(|| directory_error(directory, problem))
        });
        DaemonSettings::unless_errors(resource_manager.settings, reclaim.settings, relevant)
    }

    /// The defaults, with the scenario's own queues.
    pub fn with_queues(
        mut plan: QueuePlan,
        settings: &Settings,
    ) -> Result<Self, InvalidConfiguration> {
        let reclaim = settings.applied_to(Site::default()).read(|reader| {
            read_own_keys(reader, &mut plan);
            ReclaimSettings::read(reader)
        });
        let mut resource_manager = ResourceManagerSettings::load(&Site::default()).settings;
        resource_manager.plan = plan.into();
        let problems = reclaim.problems.iter().filter_map(|problem| settings.claim(problem));
        DaemonSettings::unless_errors(resource_manager, reclaim.settings, problems)
    }

    fn unless_errors(
        resource_manager: ResourceManagerSettings,
        reclaim: ReclaimSettings,
        problems: impl Iterator<Item = Problem>,
    ) -> Result<Self, InvalidConfiguration> {
        let mut problems: Vec<Problem> = problems.collect();
        problems.sort();
        problems.dedup();
        let (errors, warnings): (Vec<_>, _) = problems.into_iter().partition(Problem::is_error);
        match errors.is_empty() {
            true => Ok(DaemonSettings { resource_manager, reclaim, warnings }),
            false => Err(InvalidConfiguration(errors)),
        }
    }
}

/// A problem of a directory, with its file's whole path, if it is an error that affects scheduling.
fn directory_error(directory: &Path, problem: Problem) -> Option<Problem> {
    let is_site = problem.file.ends_with("-site.xml") || problem.file.ends_with(".sh");
    let is_relevant = !is_site || problem.key.as_deref().is_none_or(affects_scheduling);
    let file = directory.join(&problem.file).display().to_string();
    (problem.is_error() && is_relevant).then_some(Problem { file, ..problem })
}
