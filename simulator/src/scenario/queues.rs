//! A scenario's queues, which it declares, implies through its jobs, or takes from a configuration
//! directory.

use std::collections::BTreeMap;
use std::path::Path;

use spinnery_conf::queues::{
    DeclaredQueues, MAX_QUEUE_DEPTH, MAX_QUEUE_PATH, MAX_QUEUES, Ordering, QueuePlan, QueueSpec,
    mapping_target, under_root,
};
use spinnery_conf::{Origin, Problem, Refused, ResourceManagerSettings, Site, quoted};
use spinnery_records::Resources;

use super::fields::Field;
use crate::job::Job;

/// Prefixes of the keys that affect a simulation. An error in another key, such as one for
/// Kerberos, would stop a daemon but does not stop the simulator.
const SCHEDULING_KEYS: [&str; 5] = [
    "yarn.scheduler.",
    "yarn.resourcemanager.scheduler.class",
    "yarn.resourcemanager.scheduler.monitor.",
    "yarn.resourcemanager.monitor.",
    "yarn.resource-types",
];

/// A queue and its descendants. Children are sorted by name, so that names break ties between them.
#[derive(Default)]
pub struct QueueTree {
    /// The declared weight, or `None` for a queue that is only implied.
    weight: Option<f32>,
    children: BTreeMap<String, QueueTree>,
}

impl QueueTree {
    /// Reads the scenario's `queues`.
    pub fn declared(list: Field) -> Result<QueueTree, Problem> {
        let mut root = QueueTree::default();
        let mut count = 0;
        for item in list.items() {
            let table = item.table()?.with_keys("a queue", &["path", "weight"])?;
            let path = table.require("path")?;
            let weight = table.optional("weight", |field| field.number(0.0..=1e9))?.unwrap_or(1.0);
            let queue = root
                .find_or_create(path.text()?, &mut count)
                .map_err(|message| path.error(message))?;
            if queue.weight.replace(weight as f32).is_some() {
                return Err(path.error(format!("{} is declared twice", quoted(path.text()?))));
            }
        }
        if root.children.is_empty() {
            return Err(list.error("has no queue beneath the root; declare one, or leave it out"));
        }
        Ok(root)
    }

    /// The queues that the jobs name, all with the same weight.
    pub fn implied(jobs: &[Job]) -> Result<QueueTree, Problem> {
        let mut root = QueueTree::default();
        let mut count = 0;
        for job in jobs {
            if &*job.queue == "root" {
                return Err(queue_error(job, "jobs run beneath the root; name a queue".to_owned()));
            }
            root.find_or_create(&job.queue, &mut count)
                .map_err(|message| queue_error(job, message))?;
        }
        Ok(root)
    }

    /// Finds a queue, creating it and its parents if needed. `count` is the number of queues so
    /// far.
    fn find_or_create(&mut self, path: &str, count: &mut usize) -> Result<&mut QueueTree, String> {
        let full = under_root(path);
        if full.len() > MAX_QUEUE_PATH || full.matches('.').count() > MAX_QUEUE_DEPTH {
            return Err(format!(
                "a queue's path may have at most {MAX_QUEUE_PATH} bytes and {MAX_QUEUE_DEPTH} levels"
            ));
        }
        full.split('.').skip(1).try_fold(self, |parent, name| {
            if name.is_empty() || name != name.trim() {
                return Err(format!("{} has an empty part, or a space beside a dot", quoted(path)));
            }
            *count += usize::from(!parent.children.contains_key(name));
            if *count > MAX_QUEUES {
                return Err(format!("there are more than {MAX_QUEUES} queues"));
            }
            Ok(parent.children.entry(name.to_owned()).or_default())
        })
    }

    fn spec(&self, name: &str) -> QueueSpec {
        QueueSpec {
            ordering: Ordering::Drf { size_based_weight: false },
            children: self.children.iter().map(|(name, child)| child.spec(name)).collect(),
            ..QueueSpec::fair(name, self.weight.unwrap_or(1.0))
        }
    }

    /// A queue plan with weights only: no maximum allocation, no reservations and no preemption.
    pub fn plan(&self) -> QueuePlan {
        let mut plan = QueuePlan::fair([]);
        plan.root = self.spec("root");
        plan.allocation.maximum = Resources::UNLIMITED;
        plan.reservations.node_fraction = 0.0;
        plan
    }
}

/// Replaces each job's queue with its leaf's full path, for scenarios without placement rules.
pub fn resolve(plan: &QueuePlan, jobs: &mut [Job]) -> Result<(), Problem> {
    let declared = DeclaredQueues::of(plan);
    for job in jobs {
        let path = mapping_target(&declared, &under_root(&job.queue), false)
            .or_else(|error| mapping_target(&declared, &job.queue, false).map_err(|_| error));
        job.queue = path.map_err(|error| queue_error(job, error.to_string()))?.into();
    }
    Ok(())
}

fn queue_error(job: &Job, message: String) -> Problem {
    Problem::error(&job.queue_origin, message).about("queue")
}

/// The full paths of the leaf queues.
pub fn leaves(plan: &QueuePlan) -> Vec<String> {
    let queues = plan.queues().into_iter().skip(1);
    queues.filter(|(_, spec)| !spec.is_parent()).map(|(path, _)| path).collect()
}

/// Reads a directory as the ResourceManager would. `named_at` is where the scenario names it.
pub fn configured(directory: &Path, named_at: &Origin) -> Result<ResourceManagerSettings, Refused> {
    if let Err(cause) = directory.read_dir() {
        let message = format!("{} cannot be read as a directory: {cause}", directory.display());
        return Err(Refused(vec![Problem::error(named_at, message).about("config")]));
    }
    let loaded = ResourceManagerSettings::load(&Site::load(directory));
    let affects_scheduling =
        |key: &String| SCHEDULING_KEYS.iter().any(|start| key.starts_with(start));
    let errors: Vec<Problem> = (loaded.problems.into_iter())
        .filter(|problem| problem.is_error())
        .filter(|problem| {
            let is_site = problem.file.ends_with("-site.xml") || problem.file.ends_with(".sh");
            !is_site || problem.key.as_ref().is_none_or(affects_scheduling)
        })
        .map(|problem| Problem {
            file: directory.join(&problem.file).display().to_string(),
            ..problem
        })
        .collect();
    if errors.is_empty() { Ok(loaded.settings) } else { Err(Refused(errors)) }
}
