//! Checks the move of an application to another queue.

use spinnery_conf::queues::SchedulerKind;

use super::submission;
use crate::Refusal;
use crate::state::{AdmissionState, AppKey, PartitionKey, QueueKey, State};

pub(crate) fn destination(state: &State, name: &str) -> Result<QueueKey, Refusal> {
    let refusal = match (state.find_queue(name), state.plan.kind) {
        (_, SchedulerKind::Fifo) => {
            "FifoScheduler does not support moving apps between queues".to_owned()
        }
        (Ok(queue), _) if !state.queues[queue].is_parent => return Ok(queue),
        (_, SchedulerKind::Fair) => {
            format!("Target queue {name} not found or is not a leaf queue.")
        }
        (Ok(_), _) => format!("The specified Queue: {name} is not a Leaf Queue."),
        (Err(_), _) => format!("The specified Queue: {name} doesn't exist"),
    };
    Err(Refusal(refusal))
}

fn check_capacity_move(state: &State, app: AppKey, leaf: QueueKey) -> Result<(), Refusal> {
    let application = &state.applications[app];
    let queue = &state.queues[leaf];
    let asked = state.all_requests_of(app).into_iter().map(|slot| state.requests[slot].partition);
    let held = application.containers.values().map(|&key| state.containers[key].asked_partition);
    let partitions = asked.chain(held).chain([application.am.partition]);
    let mut labels = partitions
        .filter(|&partition| state.cluster.partitions.contains(partition))
        .map(|partition| &state.cluster.partitions[partition].label);
    if let Some(label) = labels.find(|label| !queue.spec.accessible_labels.allows(label)) {
        return Err(Refusal(format!(
            "Specified queue={} can't satisfy following apps label expressions =[{label}]",
            queue.path
        )));
    }
    submission::check_entry(state, application.id, &state.users[application.user].name, leaf)
}

/// Checks a move under Fair. Only the queues that do not hold the application already can be
/// overfilled by it.
fn check_fair_move(state: &State, app: AppKey, leaf: QueueKey) -> Result<(), Refusal> {
    let application = &state.applications[app];
    if application.admission_state < AdmissionState::Runnable {
        return Ok(());
    }
    let holds_it = |key| state.queues.upward(application.queue).any(|(above, _)| above == key);
    for (_, queue) in state.queues.upward(leaf).take_while(|&(key, _)| !holds_it(key)) {
        let used = queue.accounts.at(PartitionKey::DEFAULT).used + application.total.used;
        let limit = if queue.spec.maximum_running.is_some_and(|limit| queue.running >= limit) {
            "maxRunningApps"
        } else if !used.fits_in(&queue.limits.at(PartitionKey::DEFAULT).maximum) {
            "maxShare"
        } else {
            continue;
        };
        return Err(Refusal(format!(
            "Moving app attempt {} to queue {} would violate queue {limit} constraints on \
             queue {}",
            application.attempt.id, state.queues[leaf].path, queue.path
        )));
    }
    Ok(())
}

pub(crate) fn check_move(state: &State, app: AppKey, leaf: QueueKey) -> Result<(), Refusal> {
    match state.plan.kind {
        SchedulerKind::Fair => check_fair_move(state, app, leaf),
        _ => check_capacity_move(state, app, leaf),
    }
}
