//! Reads a scenario file: its nodes, queues, settings, jobs and policies.

pub(crate) mod fields;
mod jobs;
mod queues;
mod settings;
mod site;
mod uses;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use spinnery_conf::node::ReclaimSettings;
use spinnery_conf::queues::{Calculator, QueuePlan};
use spinnery_conf::{InvalidConfiguration, Origin, Problem, ResourceManagerSettings};
use spinnery_records::{Resources, Tier};

use crate::job::{Job, JobList, MAX_MEMORY_MB, MAX_VCORES};
use crate::source::SourceFile;
use crate::{Policy, workloads};
use fields::{Field, Table};
use queues::QueueTree;
use settings::Settings;
use site::DaemonSettings;
use uses::NamedUses;

const TOP_KEYS: [&str; 8] =
    ["policy", "config", "settings", "nodes", "queues", "uses", "jobs", "workload"];
const MAX_FILE_MIB: u64 = 64;
const MAX_NODES: u64 = 100_000;

/// A cluster, a workload, and the policies to simulate them under.
pub struct Scenario {
    /// The name of the scenario's file.
    pub name: String,
    pub policies: Vec<Policy>,
    /// What the simulator assumed or left out, for the reader of the results.
    pub notes: Vec<String>,
    /// The nodes, as a count for each size.
    pub(crate) nodes: Vec<(u64, Resources)>,
    pub(crate) settings: ResourceManagerSettings,
    /// The settings of every node.
    pub(crate) reclaim: ReclaimSettings,
    /// Whether the queues come from a configuration directory.
    pub(crate) has_config: bool,
    /// The jobs, in the order of their submission.
    pub(crate) jobs: Vec<Job>,
}

/// Command-line settings that replace those in the scenario file.
#[derive(Default)]
pub struct Overrides {
    pub policies: Vec<Policy>,
    pub config: Option<PathBuf>,
    pub workload: Option<PathBuf>,
}

impl Scenario {
    pub fn load(path: &Path, overrides: Overrides) -> Result<Self, InvalidConfiguration> {
        let source = SourceFile::read(path, MAX_FILE_MIB)?;
        Scenario::read(&source, path.parent().unwrap_or(path), overrides)
    }

    /// Parses a scenario from text. Paths in it are relative to the working directory.
    pub fn parse(
        name: &str,
        text: &str,
        overrides: Overrides,
    ) -> Result<Self, InvalidConfiguration> {
        Scenario::read(&SourceFile::new(name, text.to_owned()), Path::new(""), overrides)
    }

    fn read(
        source: &SourceFile,
        directory: &Path,
        overrides: Overrides,
    ) -> Result<Self, InvalidConfiguration> {
        let entries = fields::parse(source)?;
        let top = Table::top(source, &entries).with_keys("a scenario", &TOP_KEYS)?;
        let missing = |what: &str| Problem::error(&source.file_origin(), format!("has no {what}"));

        let config = match (overrides.config, top.get("config"), top.get("queues")) {
            (_, Some(config), Some(_)) => {
                Err(config.error("cannot be set beside queues; remove one"))?
            }
            (Some(directory), ..) => Some((directory, source.file_origin())),
            (None, Some(config), _) => Some((directory.join(config.text()?), config.origin())),
            (None, None, _) => None,
        };
        let has_config = config.is_some();
        let policies = policies(top, overrides.policies, has_config, &source.file_origin())?;
        let tree = top.optional("queues", QueueTree::declared)?;
        let mut notes = Vec::new();
        let settings = match top.get("settings") {
            Some(field) => Settings::read(field, has_config, &mut notes)?,
            None => Settings::default(),
        };
        let configured = config
            .map(|(directory, at)| DaemonSettings::of_directory(&directory, &at, &settings))
            .transpose()?;
        let plan = match &configured {
            Some(configured) => Some((*configured.resource_manager.plan).clone()),
            None => tree.map(|tree| tree.plan()),
        };

        let mut jobs = JobList::default();
        let uses = top.optional("uses", NamedUses::read)?.unwrap_or_default();
        top.optional("jobs", |list| jobs::read(list, &uses, &mut jobs))?;
        if let Some(workload) = top.optional("workload", Field::table)? {
            let file = match overrides.workload {
                Some(file) => file,
                None => directory.join(workload.require("file")?.text()?),
            };
            let leaves = plan.as_ref().map_or(Vec::new(), queues::leaves);
            notes.extend(workloads::read(workload, &file, &leaves, &mut jobs)?);
        } else if overrides.workload.is_some() {
            Err(missing("[workload] to give the format of the file that --workload names"))?;
        }
        let nodes = top.optional("nodes", nodes)?.ok_or_else(|| {
            missing("nodes; add nodes = [{ count = 20, vcores = 16, memory-mb = 65536 }]")
        })?;
        let mut jobs = jobs.all;
        if jobs.is_empty() {
            Err(missing("jobs; add [[jobs]] or a [workload]"))?;
        }
        jobs.sort_by_key(|job| job.submit);

        let DaemonSettings { mut resource_manager, reclaim, warnings } = match configured {
            Some(configured) => configured,
            None => {
                let plan = match plan {
                    Some(plan) => plan,
                    None => QueueTree::implied(&jobs)?.plan(),
                };
                queues::resolve(&plan, &mut jobs)?;
                DaemonSettings::with_queues(plan, &settings)?
            }
        };
        notes.extend(warnings.iter().map(|warning| format!("{warning}.")));
        notes.extend(simplify(Arc::make_mut(&mut resource_manager.plan)));
        let mut scenario = Scenario {
            name: source.name.to_string(),
            policies,
            notes,
            nodes,
            settings: resource_manager,
            reclaim,
            has_config,
            jobs,
        };
        scenario.notes.extend(scenario.note_on_reclamation());
        Ok(scenario)
    }

    pub fn capacity(&self) -> Resources {
        self.nodes.iter().map(|&(count, size)| size.times(count)).sum()
    }

    pub fn node_count(&self) -> u64 {
        self.nodes.iter().map(|(count, _)| count).sum()
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub fn task_count(&self) -> u64 {
        self.jobs.iter().map(Job::tasks).sum()
    }

    /// Whether any task may use less than it asks for.
    pub(crate) fn has_use(&self) -> bool {
        self.jobs.iter().any(|job| !job.uses.is_empty())
    }

    /// Whether any queue may have containers in the lower tier.
    pub(crate) fn has_tiers(&self) -> bool {
        self.settings.plan.tiers.values().any(|&tier| tier != Tier::Guaranteed)
    }

    /// A note for a scenario that turns reclamation on, and lacks what it takes to have an effect.
    fn note_on_reclamation(&self) -> Option<String> {
        let lack = match (self.has_tiers(), self.has_use()) {
            _ if !self.reclaim.is_enabled() => return None,
            (false, _) => "no queue has the tier best-effort or overflow",
            (true, false) => "no job has use, and so each task uses all that it asks for",
            (true, true) => return None,
        };
        Some(format!("Reclamation is on, but has no effect, as {lack}."))
    }

    /// Whether the scheduler counts vcores as well as memory.
    pub(crate) fn counts_vcores(&self) -> bool {
        self.settings.plan.calculator == Calculator::Dominant
    }
}

/// Removes from a queue plan what a scenario cannot express, such as ACLs and labels. Returns notes
/// on whatever may surprise the user.
fn simplify(plan: &mut QueuePlan) -> Vec<String> {
    let mut notes = Vec::new();
    plan.allocation.minimum = Resources::new(1, 0);
    plan.allocation.step = Resources::new(1, 1);
    plan.acls_enabled = false;
    if std::mem::take(&mut plan.labels_enabled) {
        notes.push("Node labels are left out: every node is in the default partition.".to_owned());
    }
    if plan.calculator == Calculator::MemoryOnly {
        notes.push(
            "This configuration schedules by memory alone. So vcores can be over 100% used, \
             efficiency and fairness count only memory, and there is nothing to pack."
                .to_owned(),
        );
    }
    notes
}

/// The policies to compare: those `chosen` on the command line, or the scenario's, or the default.
fn policies(
    top: Table,
    chosen: Vec<Policy>,
    has_config: bool,
    file: &Origin,
) -> Result<Vec<Policy>, Problem> {
    let check = |policies: Vec<Policy>| {
        if !has_config && policies.contains(&Policy::CONFIGURED) {
            return Err("configured needs a directory; add config = \"DIR\"".to_owned());
        }
        Policy::check_count(policies.len()).map(|()| policies)
    };
    let written = top.optional("policy", |list| {
        check(list.each(policy)?.concat()).map_err(|message| list.error(message))
    })?;
    match written {
        _ if !chosen.is_empty() => check(chosen),
        Some(written) => Ok(written),
        None if has_config => Ok(vec![Policy::CONFIGURED]),
        None => Policy::parse("drf"),
    }
    .map_err(|message| Problem::error(file, message).about("--policy"))
}

fn policy(field: Field) -> Result<Vec<Policy>, Problem> {
    let Ok(table) = field.table() else {
        return Policy::parse(field.text()?).map_err(|message| field.error(message));
    };
    let name = table.require("name")?;
    let plain = Policy::named(name.text()?).map_err(|message| name.error(message))?;
    let mut parameters = table.fields().into_iter().filter(|field| field.key != name.key);
    parameters.try_fold(vec![plain], |policies, parameter| {
        Policy::vary(&policies, parameter.key, &parameter.each(Field::scalar_text)?)
            .map_err(|message| parameter.error(message))
    })
}

fn nodes(list: Field) -> Result<Vec<(u64, Resources)>, Problem> {
    let kinds = list.each(|item| {
        let table = item.table()?.with_keys("nodes", &["count", "vcores", "memory-mb"])?;
        let memory_mb = table.require("memory-mb")?.integer(1..=MAX_MEMORY_MB)?;
        let vcores = table.require("vcores")?.integer(1..=MAX_VCORES)?;
        Ok((table.integer_or("count", 1..=MAX_NODES, 1)?, Resources::new(memory_mb, vcores)))
    })?;
    match kinds.iter().map(|(count, _)| count).sum() {
        1..=MAX_NODES => Ok(kinds),
        _ => Err(list.error(format!("there must be from 1 to {MAX_NODES} nodes in all"))),
    }
}
