//! Preemption on a node that an administrator has made smaller than what it runs.
//!
//! Until the node's deadline, the containers that would have to go are warned. They are chosen
//! again whenever the node's containers or its size change, so a container that ends by itself
//! spares another. At the deadline those that still do not fit are killed. No setting of the queues
//! has a say in this, and it happens with their preemption off too.

use std::cmp::Reverse;

use super::slice::Slice;
use super::{LEAST_WORK_PER_SLICE, Preemptions};
use crate::calculator::only_counted_types;
use crate::state::{ByTier, Container, NodeKey, State};
use crate::{Decision, work, work_done};

/// The work that is counted for sorting and judging one container.
const WORK_PER_CONTAINER: usize = 4;

/// The work that is counted for a kill, which the scheduler's owner has to carry out.
const WORK_PER_KILL: usize = 30;

/// Reviews the overcommitted nodes that have changed or reached their deadline, for one slice. The
/// rest are left for the next call.
pub(crate) fn review_overcommitted_nodes(
    state: &mut State,
    mut preemptions: ByTier<&mut Preemptions>,
    decisions: &mut Vec<Decision>,
) {
    let slice = Slice::until(work_done() + LEAST_WORK_PER_SLICE);
    while slice.check().is_ok()
        && let Some(node) = state.pending_work.pop_overcommit_to_review()
    {
        review_overcommit(state, node, &mut preemptions, decisions);
    }
}

fn review_overcommit(
    state: &mut State,
    key: NodeKey,
    preemptions: &mut ByTier<&mut Preemptions>,
    decisions: &mut Vec<Decision>,
) {
    let node = &state.cluster.nodes[key];
    work::count(1 + WORK_PER_CONTAINER * node.containers.len());

    let mut containers: Vec<&Container> =
        node.container_keys().map(|key| &state.containers[key]).collect();
    containers.retain(|container| !preemptions[container.tier()].warnings.is_killed(container.id));
    // The lower tier goes first, then the newest, and ApplicationMasters last, as in
    // `SchedulerNode.getContainersToKill`.
    containers.sort_unstable_by_key(|container| {
        (Reverse(container.tier()), container.is_am, Reverse((container.granted_at, container.id)))
    });

    let mut used = containers.iter().map(|container| container.size).sum();
    let mut has_warned = false;
    for container in containers {
        let warnings = &mut preemptions[container.tier()].warnings;
        let mut capacity = node.configured_capacity();
        if container.tier().is_lower() {
            capacity += node.slack();
        }
        let fits = only_counted_types(state.plan.calculator, used).fits_in(&capacity);
        match node.overcommit_deadline {
            Some(deadline) if !fits && deadline <= state.now => {
                work::count(WORK_PER_KILL);
                warnings.kill(container.id, decisions);
            }
            Some(_) if !fits => {
                warnings.warn_for_overcommit(container.id, decisions);
                has_warned = true;
            }
            _ => warnings.withdraw_for_overcommit(container.id, decisions),
        }
        used -= container.size;
    }
    if !has_warned {
        state.end_overcommit(key);
    }
}
