//! Checks a new queue plan against the queues that are in use.

use spinnery_conf::queues::{QueuePlan, QueueSpec, QueueState, SchedulerKind};

use super::refresh;
use crate::Refusal;
use crate::state::{Queue, QueueKey, State};

pub(crate) fn check_plan(state: &State, plan: &QueuePlan) -> Result<(), Refusal> {
    if plan.kind != state.plan.kind {
        let refusal = "yarn.resourcemanager.scheduler.class changes only with a restart";
        return Err(Refusal(refusal.to_owned()));
    }
    if plan.kind == SchedulerKind::Capacity {
        check_change(state, state.queues.root, Some(&plan.root), plan).map_err(Refusal)?;
    }
    Ok(())
}

/// Checks the changes that the Capacity Scheduler refuses for a live queue. `new` is `None` if the
/// queue is to be removed.
fn check_change(
    state: &State,
    key: QueueKey,
    new: Option<&QueueSpec>,
    plan: &QueuePlan,
) -> Result<(), String> {
    let queue = &state.queues[key];
    let path = &queue.path;
    let status = queue.status();
    let is_stopped = |spec: &QueueSpec| spec.state == QueueState::Stopped;
    let is_drained = queue.applications == 0
        && (queue.is_automatic
            || is_stopped(&queue.spec)
            || new.map_or(plan.retired.contains(&**path), is_stopped));
    let maximum = |spec: &QueueSpec, plan: &QueuePlan| {
        spec.maximum_allocation.unwrap_or(plan.allocation.maximum)
    };
    match new {
        None if !is_drained => {
            return Err(format!(
                "{path} cannot be deleted from the capacity scheduler configuration, as the \
                 queue is not yet in stopped state. Current State : {status}"
            ));
        }
        Some(new) if !queue.is_parent && new.is_parent() && !is_drained => {
            return Err(format!(
                "Can not convert the leaf queue: {path} to parent queue since it is not yet in \
                 stopped state. Current State : {status}"
            ));
        }
        Some(new) if queue.is_parent && !queue.spec.is_managed() && new.is_managed() => {
            return Err(format!(
                "Can not convert parent queue: {path} to auto create enabled parent queue \
                 since it could have other pre-configured queues which is not supported"
            ));
        }
        Some(new) if queue.spec.is_managed() && !new.is_managed() => {
            return Err(format!(
                "Cannot convert auto create enabled parent queue: {path} to leaf queue. Please \
                 check parent queue's configuration auto-create-child-queue.enabled is set to true"
            ));
        }
        Some(new) if !queue.is_parent && !new.is_parent() => {
            let before = maximum(&queue.spec, &state.plan);
            let after = maximum(new, plan);
            if !before.fits_in(&after) {
                return Err(format!(
                    "Trying to reinitialize {path} the maximum allocation size can not be \
                     decreased! Current setting: {before}, trying to set it to: {after}"
                ));
            }
        }
        _ => {}
    }
    let keeps_automatic = new.is_some_and(QueueSpec::is_parent);
    let declared = refresh::declared_children(new);
    queue.children.iter().try_for_each(|&child| {
        let Queue { spec, is_automatic, .. } = &state.queues[child];
        match declared.get(spec.name.as_str()) {
            None if *is_automatic && keeps_automatic => Ok(()),
            new => check_change(state, child, new.copied(), plan),
        }
    })
}
