//! Finds the leaf for a submission, by its placement rules or by the name that it gives.

use spinnery_conf::queues::{NotFound, SchedulerKind, under_root};

use super::creation;
use crate::placement_rules::{Placed, RuleInput, place};
use crate::state::{QueueKey, State};
use crate::validation::{Rejection, Submission};
use crate::{Refusal, access};

pub(crate) fn leaf_for(state: &mut State, submission: &Submission) -> Result<QueueKey, Rejection> {
    let Submission { id, user, .. } = submission;
    let is_fair = state.plan.kind == SchedulerKind::Fair;
    let asked = if submission.queue.is_empty() { "default" } else { &submission.queue };
    let (name, is_mapped) = match apply_rules(state, submission, asked) {
        Placed::In(path) => (path, true),
        Placed::AsNamed if is_fair => (under_root(asked), true),
        Placed::AsNamed => (asked.to_owned(), false),
        Placed::Refused(text) => return Err(Rejection::Unplaced(text)),
        Placed::Nowhere => {
            return Err(Refusal(format!(
                "Reject application {id} submitted by user {user} application rejected by \
                 placement rules."
            ))
            .into());
        }
    };
    let refusal = match state.find_queue(&name) {
        _ if !is_mapped && is_beneath_managed(state, &name) => format!(
            "Application {id} submission by user : {user} to specified queue : {name}  is \
             prohibited. Verify automatic queue mapping for user exists in \
             yarn.scheduler.capacity.queue-mappings"
        ),
        Ok(queue) if !state.queues[queue].is_parent => return Ok(queue),
        Ok(_) if is_fair => format!("{name} is not a leaf queue"),
        Ok(_) => {
            format!("Application {id} submitted by user : {user} to non-leaf queue : {name}")
        }
        Err(NotFound::Ambiguous) => format!(
            "Application {id} submitted by user {user} to ambiguous queue: {name} please use \
             full queue path instead."
        ),
        Err(NotFound::Missing) => match creation::create_leaf(state, &name) {
            Ok(leaf) => return Ok(leaf),
            Err(cause) if is_mapped => {
                format!(
                    "Application {id} submission by user : {user} to queue : {name} failed : \
                     {cause}"
                )
            }
            Err(_) => {
                format!("Application {id} submitted by user {user} to unknown queue: {name}")
            }
        },
    };
    Err(Refusal(refusal).into())
}

/// Applies the placement rules. A trusted user's `userid=` tag counts if that user may submit to
/// the queue that it leads to.
fn apply_rules(state: &State, submission: &Submission, queue: &str) -> Placed {
    let Submission { user, groups, name, tags, .. } = submission;
    let placement = &state.plan.placement;
    let own = RuleInput { user, groups, queue, application_name: name };
    if let Some(tagged) = placement.tagged_user(user, tags) {
        let tagged = RuleInput { user: tagged, groups: &submission.tagged_groups, ..own };
        match place(&placement.rules, tagged, &state.queues) {
            Placed::In(path) if may_submit_near(state, &path, user, groups) => {
                return Placed::In(path);
            }
            refused @ Placed::Refused(_) => return refused,
            _ => {}
        }
    }
    place(&placement.rules, own, &state.queues)
}

/// Whether a user may submit to `path`, or to its nearest ancestor if it does not exist yet.
fn may_submit_near(state: &State, path: &str, user: &str, groups: &[String]) -> bool {
    let ancestors = path.rmatch_indices('.').map(|(end, _)| &path[..end]);
    let nearest =
        std::iter::once(path).chain(ancestors).find_map(|path| state.queues.at_path(path));
    nearest.is_some_and(|queue| access::may_submit_to(state, queue, user, groups))
}

/// Whether this is, or would be, one of the leaves that only a mapping leads to.
fn is_beneath_managed(state: &State, name: &str) -> bool {
    let parent = match state.find_queue(name) {
        Ok(queue) if state.queues[queue].is_automatic => state.queues[queue].parent,
        Ok(_) => None,
        Err(_) => name.rsplit_once('.').and_then(|(parent, _)| state.find_queue(parent).ok()),
    };
    parent.is_some_and(|parent| state.queues[parent].spec.is_managed())
}

/// The leaf for an application that was in the queue with this path before a restart.
pub(crate) fn leaf_after_restart(state: &mut State, path: &str) -> Result<QueueKey, &'static str> {
    match state.queues.at_path(path) {
        Some(key) if state.queues[key].is_parent => {
            return Err("is no longer a leaf queue after restart");
        }
        Some(key) => return Ok(key),
        None => {}
    }
    if let Ok(leaf) = creation::restore_leaf(state, path) {
        return Ok(leaf);
    }
    // Hadoop stores the name as it was typed, mostly the short one, and so follows a queue
    // that has been moved to another parent. FIFO has one queue for everybody.
    let name = match state.plan.kind {
        SchedulerKind::Fifo => "default",
        _ => path.rsplit('.').next().unwrap_or(path),
    };
    let found = state.queues.named(name).ok().filter(|&key| !state.queues[key].is_parent);
    found.ok_or("no longer exists after restart")
}
