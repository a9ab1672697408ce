//! Preemption on a node that an administrator has made smaller than what it runs.
//!
//! Until the node's deadline, the containers that would have to go are warned. They are chosen
//! again whenever the node's containers or its size change, so a container that ends by itself
//! spares another. At the deadline those that still do not fit are killed. No setting of the queues
//! has a say in this, and it happens with their preemption off too.

use std::cmp::Reverse;

use super::slice::Slice;
use super::{LEAST_WORK_PER_SLICE, Preemptor};
use crate::calculator::only_counted_types;
use crate::state::{Container, NodeKey};
use crate::{work, work_done};

/// The work that is counted for sorting and judging one container.
const WORK_PER_CONTAINER: usize = 4;

/// The work that is counted for a kill, which the scheduler's owner has to carry out.
const WORK_PER_KILL: usize = 30;

impl Preemptor<'_> {
    /// Reviews the overcommitted nodes that have changed or reached their deadline, for one slice.
    /// The rest are left for the next call.
    pub(crate) fn review_overcommitted_nodes(&mut self) {
        let slice = Slice::until(work_done() + LEAST_WORK_PER_SLICE);
        while slice.check().is_ok()
            && let Some(node) = self.state.pending_work.pop_overcommit_to_review()
        {
            self.review_overcommit(node);
        }
    }

    fn review_overcommit(&mut self, key: NodeKey) {
        let Preemptor { state, preemptions, decisions, .. } = self;
        let warnings = &mut preemptions.warnings;
        let node = &state.cluster.nodes[key];
        work::count(1 + WORK_PER_CONTAINER * node.containers.len());

        let mut containers: Vec<&Container> =
            node.container_keys().map(|key| &state.containers[key]).collect();
        containers.retain(|container| !warnings.is_killed(container.id));
        // The newest go first and ApplicationMasters last, as in
        // `SchedulerNode.getContainersToKill`.
        containers.sort_unstable_by_key(|container| {
            (container.is_am, Reverse((container.granted_at, container.id)))
        });

        let mut used = containers.iter().map(|container| container.size).sum();
        let mut has_warned = false;
        for container in containers {
            let fits = only_counted_types(state.plan.calculator, used)
                .fits_in(&node.configured_capacity());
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
}
