//! Which leaf each job goes to, and what part of the cluster is each leaf's and each user's own.
//!
//! The accounts need both before the clock starts, and with placement rules and queues that are
//! created on demand only the scheduler knows. So every job is first submitted to a spare
//! scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_conf::queues::{DEFAULT_PARTITION, SchedulerKind};
use spinnery_records::{DEFAULT_RACK, Resources, Tier, Timestamp};
use spinnery_schedulers::{QueueReport, Scheduler, Submission};

use super::cluster::{application_id, nodes};
use crate::Scenario;
use crate::job::Job;

/// Fractions of the cluster's memory and vcores.
pub type Fractions = [f64; 2];

/// The leaf queues and users of a scenario, each with its static share: the part of the cluster
/// that it would have if the cluster were divided once and for all.
pub struct Tenancy {
    /// The leaves, sorted by path.
    pub leaves: Vec<Leaf>,
    pub users: Vec<User>,
    /// For each job its index in `users`, or why it can never run.
    pub owners: Vec<Result<usize, String>>,
}

/// A leaf queue that some job goes to.
pub struct Leaf {
    pub path: Arc<str>,
    pub static_share: Fractions,
}

/// A user within one leaf.
pub struct User {
    pub leaf: usize,
    pub name: Arc<str>,
    pub static_share: Fractions,
}

pub fn fractions(amount: Resources, capacity: Resources) -> Fractions {
    [Resources::MEMORY, Resources::VCORES].map(|kind| amount[kind] as f64 / capacity[kind] as f64)
}

impl Tenancy {
    pub fn of(scenario: &Scenario) -> Self {
        let settings = &scenario.settings;
        let mut scheduler = Scheduler::new(settings.plan.clone(), settings.resource_types.clone());
        nodes(scenario).for_each(|(id, size)| scheduler.add_node(id, DEFAULT_RACK, size));

        let mut by_leaf: BTreeMap<Arc<str>, BTreeMap<Arc<str>, usize>> = BTreeMap::new();
        let mut placed = Vec::new();
        for (index, job) in scenario.jobs.iter().enumerate() {
            let leaf = check_sizes(scenario, job).and_then(|()| place(&mut scheduler, index, job));
            if let Ok(leaf) = &leaf {
                by_leaf.entry(leaf.clone()).or_default().insert(job.user.clone(), 0);
            }
            placed.push(leaf);
        }
        scheduler.schedule(Timestamp::default(), &mut Vec::new());
        let reports = scheduler.queue_reports(DEFAULT_PARTITION);
        let reports = reports.iter().map(|report| (&*report.path, report)).collect();
        let parts = parts_of_cluster(&reports, settings.plan.kind);

        let mut leaves = Vec::new();
        let mut users = Vec::new();
        for (path, members) in &mut by_leaf {
            let report = reports.get(&**path);
            let part = parts.get(&**path).copied().unwrap_or_default();
            let maximum = report.map_or(scenario.capacity(), |report| report.maximum);
            let static_share = fractions(maximum, scenario.capacity()).map(|most| most.min(part));
            let limits = report.and_then(|report| report.spec.user_limits.as_ref());
            let weight = |name: &str| {
                f64::from(
                    limits.and_then(|limits| limits.weights.get(name)).copied().unwrap_or(1.0),
                )
            };
            let total: f64 = members.keys().map(|name| weight(name)).sum();
            for (name, index) in members {
                *index = users.len();
                let static_share = static_share.map(|whole| whole * ratio(weight(name), total));
                users.push(User { leaf: leaves.len(), name: name.clone(), static_share });
            }
            leaves.push(Leaf { path: path.clone(), static_share });
        }
        let owner = |(leaf, job): (Result<Arc<str>, _>, &Job)| Ok(by_leaf[&leaf?][&job.user]);
        Tenancy {
            leaves,
            users,
            owners: placed.into_iter().zip(&scenario.jobs).map(owner).collect(),
        }
    }
}

pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn check_sizes(scenario: &Scenario, job: &Job) -> Result<(), String> {
    let fits = |size: &Resources, node: &Resources| match scenario.counts_vcores() {
        true => size.fits_in(node),
        false => size.memory_mb() <= node.memory_mb(),
    };
    match job.sizes().find(|size| !scenario.nodes.iter().any(|(_, node)| fits(size, node))) {
        Some(size) => Err(format!("No node is large enough for a container of {size}.")),
        None => Ok(()),
    }
}

/// Returns the leaf that a job goes to. A queue that this creates stays, as no time passes in which
/// it could expire.
fn place(scheduler: &mut Scheduler, index: usize, job: &Job) -> Result<Arc<str>, String> {
    let id = application_id(index);
    let accepted = scheduler.submit(Submission {
        groups: job.groups.to_vec(),
        name: job.name.to_string(),
        ..Submission::new(id, &job.user, &job.queue)
    });
    scheduler.remove_application(id);
    accepted.map(|accepted| accepted.queue).map_err(|rejection| rejection.to_string())
}

/// Whether a queue can hold guaranteed containers, itself or through its descendants.
fn has_guarantee(reports: &BTreeMap<&str, &QueueReport>, path: &str) -> bool {
    let report = reports[path];
    match report.children.is_empty() {
        true => report.tier != Tier::BestEffort,
        false => report.children.iter().any(|child| has_guarantee(reports, child)),
    }
}

/// Each queue's part if all were busy. A best-effort queue has none, as it gets only what is left.
fn parts_of_cluster<'a>(
    reports: &BTreeMap<&'a str, &'a QueueReport>,
    kind: SchedulerKind,
) -> BTreeMap<&'a str, f64> {
    if kind != SchedulerKind::Fair {
        let guaranteed = reports.iter().filter(|(path, _)| has_guarantee(reports, path));
        return guaranteed.map(|(&path, report)| (path, report.absolute_capacity.into())).collect();
    }
    // Fair's own steady shares are rounded to whole vcores, which is much in a small cluster.
    let weight = |path: &Arc<str>| {
        if !has_guarantee(reports, path) {
            return 0.0;
        }
        let capacity = reports[&**path].spec.share(DEFAULT_PARTITION).capacity;
        f64::from(capacity.memory().as_weight().unwrap_or(1.0))
    };
    let mut parts = BTreeMap::new();
    // A parent's path sorts before its children's.
    for (path, report) in reports {
        let own = *parts.entry(*path).or_insert(1.0);
        let total: f64 = report.children.iter().map(weight).sum();
        parts.extend(
            report.children.iter().map(|child| (&**child, own * ratio(weight(child), total))),
        );
    }
    parts
}
