//! The Fair Scheduler's keys, and its allocation file. What Apache YARN refuses to load is an
//! error here, and what it loads but ignores is a warning.
//!
//! A new element needs its tag in `elements`, and is read in `settings` for a queue or in `tree`
//! for the top level.

mod elements;
mod resources;
mod rules;
mod settings;
mod tree;

use std::path::{Path, PathBuf};
use std::time::Duration;

use spinnery_records::{ResourceTypes, Resources};

use super::cluster::warn_of_other_scheduler;
use super::{LocalityDelay, PlacementRules, Preemption, QueuePlan};
use crate::files::text::without_file_scheme;
use crate::keys::{Key, keys};
use crate::values::{Flag, Float, Long, Millis, Positive, Text};
use crate::xml::{self, Element};
use crate::{Origin, Problem, Reader, parse_amount, quoted};

keys! {
    "Fair Scheduler", read by "the ResourceManager" => Queues;
    FILE: Text = "yarn.scheduler.fair.allocation.file" or "fair-scheduler.xml",
        "The allocation file: a local path, absolute or within the configuration directory.";
    UNDECLARED: Flag = "yarn.scheduler.fair.allow-undeclared-pools" or "true",
        "If the file has no placement policy, whether undeclared queues are auto-created.";
    USER_AS_DEFAULT: Flag = "yarn.scheduler.fair.user-as-default-queue" or "true",
        "If the file has no placement policy, whether an application that names no queue goes to \
         a queue named after its user.";
    UNREACHABLE_RULES: Flag = "yarn.scheduler.fair.no-terminal-rule.check" or "false",
        "Whether placement rules that can never be reached are allowed.";
    SIZE_BASED: Flag = "yarn.scheduler.fair.sizebasedweight" or "false",
        "Whether applications that ask for more are favoured within a queue.";
    PREEMPTION: Flag = "yarn.scheduler.fair.preemption" or "false",
        "Whether preemption is on. It acts only for queues that have a preemption timeout.";
    UTILIZATION: Float = "yarn.scheduler.fair.preemption.cluster-utilization-threshold" or "0.8",
        "Nothing is preempted until this fraction of the cluster is in use.";
    WAIT: Millis = "yarn.scheduler.fair.waitTimeBeforeKill" or "15000",
        "The time from warning an ApplicationMaster to killing its container.";
    UPDATE_INTERVAL: Long = "yarn.scheduler.fair.update-interval-ms" or "500",
        "Milliseconds between two checks for starvation.";
    NODE_THRESHOLD: Float = "yarn.scheduler.fair.locality.threshold.node" or "-1",
        "Missed scheduling opportunities before a request accepts its rack, as a fraction of the \
         nodes; -1 means no delay.";
    RACK_THRESHOLD: Float = "yarn.scheduler.fair.locality.threshold.rack" or "-1",
        "Missed opportunities before a request accepts any node, as a fraction of the nodes; -1 \
         means no delay.";
    CONTINUOUS: Flag = "yarn.scheduler.fair.continuous-scheduling-enabled" or "false",
        "Whether the two `locality-delay` keys apply instead of the `locality.threshold` keys.";
    NODE_DELAY: Long = "yarn.scheduler.fair.locality-delay-node-ms" or "-1",
        "How many milliseconds a request waits for its hosts.";
    RACK_DELAY: Long = "yarn.scheduler.fair.locality-delay-rack-ms" or "-1",
        "How many milliseconds a request waits for its racks, after the node delay.";
    RESERVABLE_NODES: Float = "yarn.scheduler.fair.reservable-nodes" or "0.05",
        "The fraction of the nodes that one application may reserve.";
    RESERVATION_STEPS: Float = "yarn.scheduler.reservation-threshold.increment-multiple" or "2",
        "A request reserves a node only if it is at least this many allocation \
         increments large." => Restart;
    STEP_MB: Positive = "yarn.scheduler.increment-allocation-mb" or "1024",
        "Requests for memory are rounded up to a multiple of this." => Restart;
    STEP_VCORES: Positive = "yarn.scheduler.increment-allocation-vcores" or "1",
        "Requests for vcores are rounded up to a multiple of this." => Restart;
    STEP: Text = "yarn.resource-types.<type>.increment-allocation",
        "Requests for this type are rounded up to a multiple of this. It overrides \
         `increment-allocation-mb` and `-vcores`." => Restart;
}

/// Fills in `plan` from the Fair Scheduler's keys and its allocation file.
pub(super) fn read(reader: &mut Reader, types: &ResourceTypes, plan: &mut QueuePlan) {
    plan.allocation.step = step(reader, types);
    plan.locality = locality(reader);
    let steps = f64::from(reader.get(&RESERVATION_STEPS));
    plan.reservations.smallest_request =
        plan.allocation.step.map(|step| (step as f64 * steps) as u64);
    plan.reservations.node_fraction = reader.get(&RESERVABLE_NODES).max(0.0);
    let interval = u64::try_from(reader.get(&UPDATE_INTERVAL)).ok().filter(|&millis| millis > 0);
    let preemption = Preemption {
        interval: interval.map_or(Preemption::FAIR.interval, Duration::from_millis),
        wait_before_kill: reader.get(&WAIT),
        utilization_threshold: reader.get(&UTILIZATION),
        ..Preemption::FAIR
    };
    plan.preemption = reader.get(&PREEMPTION).then_some(preemption);

    plan.watched_file = locate(reader);
    let file = plan.watched_file.as_ref().and_then(|path| allocations(reader, path));
    let elements = file.as_ref().map_or(&[][..], |file| &file.children);
    tree::read(reader, types, elements, plan);
    let policy = elements.iter().rfind(|element| element.name == "queuePlacementPolicy");
    plan.placement.rules = PlacementRules::Fair(rules::read(reader, policy));
}

/// Reports the Fair Scheduler's keys when another scheduler is chosen.
pub(super) fn report_unused(reader: &mut Reader) {
    let prefixes = ["yarn.scheduler.fair.", "yarn.scheduler.increment-allocation-"];
    warn_of_other_scheduler(reader, &prefixes, "Fair");
}

fn step(reader: &mut Reader, types: &ResourceTypes) -> Resources {
    let mut step = Resources::new(reader.get(&STEP_MB).into(), reader.get(&STEP_VCORES).into());
    for (index, (name, _)) in types.iter().enumerate() {
        let Some(text) = reader.optional_for(&STEP, &[name]) else { continue };
        match parse_amount(types, index, &text) {
            Ok(0) if index <= Resources::VCORES => {
                reader.error(&STEP.name_for(&[name]), "is 0; write at least 1")
            }
            Ok(amount) => step[index] = amount,
            Err(cause) => reader.error(&STEP.name_for(&[name]), cause),
        }
    }
    step
}

fn locality(reader: &mut Reader) -> LocalityDelay {
    let node = reader.get(&NODE_THRESHOLD);
    let rack = reader.get(&RACK_THRESHOLD);
    let mut delay = |key: &Key<Long>| u64::try_from(reader.get(key)).map(Duration::from_millis);
    let delays = (delay(&NODE_DELAY), delay(&RACK_DELAY));
    match (reader.get(&CONTINUOUS), delays) {
        (true, (Ok(node), Ok(rack))) => LocalityDelay::Times { node, rack },
        (false, _) if node >= 0.0 && rack >= 0.0 => {
            LocalityDelay::Fractions { node: node.min(1.0), rack: rack.min(1.0) }
        }
        _ => LocalityDelay::Off,
    }
}

/// The path of the allocation file.
fn locate(reader: &mut Reader) -> Option<PathBuf> {
    let name = reader.get(&FILE);
    let local = without_file_scheme(&name);
    if local.contains(":/") {
        let message = "is not a local file; copy it to this machine, and name the copy";
        reader.error(FILE.name, format!("{} {message}", quoted(&name)));
        return None;
    }
    let path = Path::new(local);
    if path.is_absolute() {
        Some(path.to_owned())
    } else {
        Some(reader.site().directory()?.join(path))
    }
}

/// Reads the allocation file's root element.
fn allocations(reader: &mut Reader, path: &Path) -> Option<Element> {
    let directory = reader.site().directory().unwrap_or(Path::new("/")).to_owned();
    let name = reader.get(&FILE);
    // Hadoop looks for a relative name on its class path, and does without if it is not there.
    if !name.contains(":/") && Path::new(&name).is_relative() && path.symlink_metadata().is_err() {
        let message =
            "does not exist, so every queue is auto-created; write the file to declare queues";
        reader.report(Problem::warning(&Origin::file(&name), message));
        return None;
    }
    let root = xml::read(&directory, path).map_err(|problem| reader.report(problem)).ok()?;
    if root.name != "allocations" {
        let message = format!("the root element is <{}>; write <allocations>", root.name);
        reader.report(Problem::error(&root.origin, message));
        return None;
    }
    Some(root)
}
