//! The queues that a scenario declares, or implies through its jobs.

use std::collections::BTreeMap;

use spinnery_conf::queues::{
    DeclaredQueues, MAX_QUEUE_DEPTH, MAX_QUEUE_PATH, MAX_QUEUES, Ordering, QueuePlan, QueueSpec,
    mapping_target, under_root,
};
use spinnery_conf::{Problem, quoted};
use spinnery_records::{Resources, Tier};

use super::fields::Field;
use crate::job::Job;

/// A queue and its descendants. Children are sorted by name, so that names break ties between them.
#[derive(Default)]
pub struct QueueTree {
    /// The declared weight, or `None` for a queue that is only implied.
    weight: Option<f32>,
    /// The declared tier, or `None` for a queue that has its parent's.
    tier: Option<Tier>,
    children: BTreeMap<String, QueueTree>,
}

impl QueueTree {
    /// Reads the scenario's `queues`.
    pub fn declared(list: Field) -> Result<QueueTree, Problem> {
        let mut root = QueueTree::default();
        let mut count = 0;
        for item in list.items() {
            let table = item.table()?.with_keys("a queue", &["path", "weight", "tier"])?;
            let path = table.require("path")?;
            let weight = table.optional("weight", |field| field.number(0.0..=1e9))?.unwrap_or(1.0);
            let queue = root
                .find_or_create(path.text()?, &mut count)
                .map_err(|message| path.error(message))?;
            if queue.weight.replace(weight as f32).is_some() {
                return Err(path.error(format!("{} is declared twice", quoted(path.text()?))));
            }
            queue.tier = table.optional("tier", tier)?;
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

    /// Adds the declared tiers of this queue, whose full path is `path`, and of its descendants.
    fn add_tiers(&self, path: &str, tiers: &mut BTreeMap<String, Tier>) {
        tiers.extend(self.tier.map(|tier| (path.to_owned(), tier)));
        for (name, child) in &self.children {
            child.add_tiers(&format!("{path}.{name}"), tiers);
        }
    }

    /// A queue plan with weights and tiers only: no maximum allocation, no reservations and no preemption.
    pub fn plan(&self) -> QueuePlan {
        let mut plan = QueuePlan::fair([]);
        plan.root = self.spec("root");
        self.add_tiers("root", &mut plan.tiers);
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

fn tier(field: Field) -> Result<Tier, Problem> {
    field.text()?.parse().map_err(|_| field.expected("guaranteed, overflow or best-effort"))
}
