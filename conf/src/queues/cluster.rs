//! Which scheduler a site chooses, and the settings that all three share.

use std::time::Duration;

use spinnery_records::{Priority, ResourceTypes};

use super::{AllocationSizes, NodeChoiceRule, QueuePlan, SchedulerKind, capacity, fair, tiers};
use crate::keys::keys;
use crate::resource_types::{MINIMUM_MB, MINIMUM_VCORES};
use crate::resourcemanager::ACLS_ENABLED;
use crate::values::{Count, Flag, List, Text};
use crate::{Reader, quoted};

keys! {
    "Choosing a scheduler", read by "the ResourceManager";
    SCHEDULER: Text = "yarn.resourcemanager.scheduler.class"
        or "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler",
        "Hadoop's `CapacityScheduler`, `FairScheduler` or `FifoScheduler`, by its full class name.";
    LABELS_ENABLED: Flag = "yarn.node-labels.enabled" or "false",
        "Whether nodes and requests may have labels.";
    MAXIMUM_PRIORITY: Count = "yarn.cluster.max-application-priority" or "0",
        "Higher application priorities are lowered to this." => MaxPriority;
    NODE_CHOICE: NodeChoiceRule = "spinnery.scheduler.node-choice" or "adaptive",
        "Which of the equally close nodes a container goes to: `roomiest`, `packed`, or `adaptive`, which packs as the cluster fills." => Queues;
    TAG_PLACEMENT: Flag = "yarn.resourcemanager.application-tag-based-placement.enable" or "false",
        "Whether an application is placed as the user in its `userid=` tag." => Queues;
    TAG_USERS: List = "yarn.resourcemanager.application-tag-based-placement.username.whitelist",
        "The users whose `userid=` tags count." => Queues;
}

const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.";
const CLASSES: [(&str, SchedulerKind); 3] = [
    ("capacity.CapacityScheduler", SchedulerKind::Capacity),
    ("fair.FairScheduler", SchedulerKind::Fair),
    ("fifo.FifoScheduler", SchedulerKind::Fifo),
];

/// Reads the chosen scheduler's files. Start-up, refresh and `check` all use this function.
pub(crate) fn read_plan(
    reader: &mut Reader,
    types: &ResourceTypes,
    allocation: AllocationSizes,
    heartbeat_interval: Duration,
) -> QueuePlan {
    let kind = chosen_scheduler(reader);
    let mut plan = QueuePlan {
        allocation,
        heartbeat_interval,
        labels_enabled: reader.get(&LABELS_ENABLED),
        maximum_priority: Priority(reader.get(&MAXIMUM_PRIORITY).cast_signed()),
        acls_enabled: reader.get(&ACLS_ENABLED),
        ..match kind {
            SchedulerKind::Capacity => QueuePlan::capacity([]),
            SchedulerKind::Fair => QueuePlan::fair([]),
            SchedulerKind::Fifo => QueuePlan::fifo(),
        }
    };
    let tag_users = reader.get(&TAG_USERS);
    if reader.get(&TAG_PLACEMENT) {
        plan.placement.tag_users.extend(tag_users);
    }
    let rounded_by_minimum = match kind {
        SchedulerKind::Capacity => &[MINIMUM_MB, MINIMUM_VCORES][..],
        SchedulerKind::Fair => &[],
        SchedulerKind::Fifo => &[MINIMUM_MB],
    };
    for key in rounded_by_minimum {
        if reader.get(key) == 0 {
            reader.error(key.name, "only the Fair Scheduler allows 0; write at least 1");
        }
    }
    match kind {
        SchedulerKind::Capacity => capacity::read(reader, types, &mut plan),
        SchedulerKind::Fair => fair::read(reader, types, &mut plan),
        SchedulerKind::Fifo => {}
    }
    read_own_keys(reader, &mut plan);
    if kind != SchedulerKind::Capacity {
        capacity::report_unused(reader, kind);
    }
    if kind != SchedulerKind::Fair {
        fair::report_unused(reader);
    }
    plan
}

/// Reads the scheduling keys that start with `spinnery.` into a plan whose queues are known. The
/// simulator also applies them to the queues of a scenario.
pub fn read_own_keys(reader: &mut Reader, plan: &mut QueuePlan) {
    plan.node_choice = reader.get(&NODE_CHOICE);
    tiers::read(reader, plan);
}

fn chosen_scheduler(reader: &mut Reader) -> SchedulerKind {
    let class = reader.get(&SCHEDULER);
    let known = CLASSES.iter().find(|(name, _)| class.strip_prefix(PACKAGE) == Some(name));
    if let Some(&(_, kind)) = known {
        return kind;
    }
    let lowered = class.to_lowercase();
    let is_meant = |name: &str| name.split('.').next().is_some_and(|word| lowered.contains(word));
    let (name, kind) = CLASSES.into_iter().find(|(name, _)| is_meant(name)).unwrap_or(CLASSES[0]);
    let message = format!("{} is not a scheduler; write {PACKAGE}{name}", quoted(&class));
    reader.error(SCHEDULER.name, message);
    kind
}

/// Warns once about all the keys with these prefixes, which another scheduler would read.
pub(super) fn warn_of_other_scheduler(reader: &mut Reader, prefixes: &[&str], scheduler: &str) {
    let names: Vec<String> =
        prefixes.iter().flat_map(|prefix| reader.names_under(prefix)).collect();
    for name in &names {
        reader.named::<Text>(name);
    }
    let others = match names.len() {
        0 => return,
        1 => String::new(),
        count => format!(", like {} more of its keys", count - 1),
    };
    let message = format!(
        "has no effect{others}, as the {scheduler} Scheduler is not in use; remove it, or change {}",
        SCHEDULER.name
    );
    reader.warn(&names[0], message);
}
