//! Access checks: who may submit to a queue, administer it, and use which priority in it.

use spinnery_conf::queues::{QueueSpec, SchedulerKind};
use spinnery_records::{ApplicationId, Priority};

use crate::state::{QueueKey, State};

/// Whether a user may submit to a queue. Its administrators may, and nobody may if it is unknown.
pub(crate) fn may_submit(state: &State, queue: &str, user: &str, groups: &[String]) -> bool {
    state.find_queue(queue).is_ok_and(|queue| may_submit_to(state, queue, user, groups))
}

pub(crate) fn may_administer(state: &State, queue: &str, user: &str, groups: &[String]) -> bool {
    let allows = |spec: &QueueSpec| spec.acls.administer.allows(user, groups);
    state.find_queue(queue).is_ok_and(|queue| is_open_to(state, queue, allows))
}

pub(crate) fn may_submit_to(state: &State, queue: QueueKey, user: &str, groups: &[String]) -> bool {
    is_open_to(state, queue, |spec| {
        spec.acls.submit.allows(user, groups) || spec.acls.administer.allows(user, groups)
    })
}

/// Whether the access lists of a queue, or of any queue above it, allow something.
fn is_open_to(state: &State, queue: QueueKey, allows: impl Fn(&QueueSpec) -> bool) -> bool {
    !state.plan.acls_enabled || state.queues.upward(queue).any(|(_, queue)| allows(&queue.spec))
}

/// The priority that an application gets in a leaf. Only the Capacity Scheduler has any.
pub(crate) fn grant_priority(
    state: &State,
    id: ApplicationId,
    leaf: QueueKey,
    asked: Option<Priority>,
    user: &str,
    groups: &[String],
) -> Result<Priority, String> {
    if state.plan.kind != SchedulerKind::Capacity {
        return Ok(Priority(0));
    }
    let spec = &state.queues[leaf].spec;
    let acls = state.plan.acls_enabled.then_some(&spec.acls);
    let default = acls.and_then(|acls| acls.default_priority(user, groups));
    let priority =
        asked.or(default).unwrap_or(spec.default_priority).min(state.plan.maximum_priority);
    if acls.is_some_and(|acls| !acls.allows_priority(user, groups, priority)) {
        return Err(format!(
            "User {user} does not have permission to submit/update {id} for {}",
            priority.0
        ));
    }
    Ok(priority)
}
