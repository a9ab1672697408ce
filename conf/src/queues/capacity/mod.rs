//! Reads capacity-scheduler.xml. What Apache YARN refuses to load is an error here, and what it
//! loads but ignores is a warning.

mod acls;
mod amounts;
mod json;
pub(crate) mod keys;
mod mappings;
pub(crate) mod monitors;
mod ordering;
mod scope;
mod settings;
mod shares;
mod siblings;
mod templates;
mod tree;
mod unread_keys;

use spinnery_records::ResourceTypes;

use super::cluster::warn_of_other_scheduler;
use super::{Calculator, DeclaredQueues, LocalityDelay, PerUser, QueuePlan, SchedulerKind};
use crate::{Reader, quoted};
use keys::*;
use monitors::Monitors;

const FILE: &str = "capacity-scheduler.xml";

/// Fills in `plan` from the Capacity Scheduler's keys.
pub(super) fn read(reader: &mut Reader, types: &ResourceTypes, plan: &mut QueuePlan) {
    let has_file = reader.add_file(FILE);
    plan.calculator = calculator(reader, types, has_file);
    // The key's default depends on whether there is a file, so record the choice and not the text.
    reader.values.insert(CALCULATOR.name, CALCULATOR.refresh, format!("{:?}", plan.calculator));
    plan.legacy_queue_mode = reader.get(&LEGACY_MODE);
    plan.maximum_applications = count(reader.get(&CLUSTER_MAX_APPLICATIONS));
    plan.running_per_user = running_per_user(reader);
    plan.locality = LocalityDelay::Offers {
        node: reader.get(&NODE_DELAY).try_into().ok(),
        additional_rack: reader.get(&RACK_DELAY).try_into().ok(),
    };
    plan.reservations.keep_looking = reader.get(&KEEP_LOOKING);
    let monitors = Monitors::read(reader);
    plan.preemption = monitors.preemption;
    if monitors.reloads {
        plan.watched_file = reader.site().directory().map(|directory| directory.join(FILE));
    }

    // A file that could not be read already has an error, and gets no more for what it lacks.
    let is_unreadable = reader.has_errors() && reader.names_under(PREFIX).is_empty();
    (plan.root, plan.presets) =
        tree::read(reader, types, plan, monitors.expiry, !has_file || is_unreadable);

    let queues = DeclaredQueues::of(plan);
    plan.placement.rules = mappings::read(reader, &queues);
    plan.placement.workflows = mappings::workflow_priorities(reader, &queues);
    acls::warn_if_ineffective(reader, plan);
    plan.retired = unread_keys::report(reader, &queues);
}

/// Reports the Capacity Scheduler's keys when another scheduler is chosen.
pub(super) fn report_unused(reader: &mut Reader, chosen: SchedulerKind) {
    monitors::refuse_under(reader, chosen);
    warn_of_other_scheduler(reader, &[PREFIX, monitors::PREFIX], "Capacity");
}

fn calculator(reader: &mut Reader, types: &ResourceTypes, has_file: bool) -> Calculator {
    const PACKAGE: &str = "org.apache.hadoop.yarn.util.resource.";
    let class = reader.get(&CALCULATOR);
    let cause = match class.strip_prefix(PACKAGE) {
        Some("DominantResourceCalculator") => return Calculator::Dominant,
        Some("DefaultResourceCalculator") if types.iter().len() == 2 => return Calculator::MemoryOnly,
        // A site with no file has made no choice, and gets the calculator that its types need.
        _ if !has_file && !reader.is_set(CALCULATOR.name) => return Calculator::Dominant,
        Some("DefaultResourceCalculator") => {
            "the default calculator counts only memory, but yarn.resource-types declares more; write"
                .to_owned()
        }
        _ => format!("{} is not a calculator; write {PACKAGE}DefaultResourceCalculator or", quoted(&class)),
    };
    reader.error(CALCULATOR.name, format!("{cause} {PACKAGE}DominantResourceCalculator"));
    Calculator::Dominant
}

fn running_per_user(reader: &mut Reader) -> PerUser<Option<u32>> {
    let mut limits = PerUser {
        default: reader.optional(&DEFAULT_USER_RUNNING).map(count),
        ..PerUser::default()
    };
    let prefix = format!("{PREFIX}user.");
    for key in reader.names_under(&prefix) {
        let user =
            key.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".max-parallel-apps"));
        if let Some(user) = user
            && let Some(limit) = reader.optional_for(&USER_RUNNING, &[user])
        {
            limits.named.insert(user.to_owned(), Some(count(limit)));
        }
    }
    limits
}

/// Converts a limit. Hadoop uses a negative limit as it is, so that it admits nothing.
fn count(limit: i32) -> u32 {
    limit.try_into().unwrap_or(0)
}
