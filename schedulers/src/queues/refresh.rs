//! Makes the tree of queues match the queue plan, as far as running applications allow.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_conf::queues::QueueSpec;

use super::creation;
use crate::state::{QueueKey, State, TenantOfTier};

/// The outcome of one refresh of the tree: whether it is complete, and what it has removed.
#[derive(Default)]
pub(crate) struct QueueRefresh {
    /// Whether some of the plan waits for a queue to empty before it can apply.
    pub is_deferred: bool,
    /// The tenants of the queues that were removed.
    pub released_tenants: Vec<TenantOfTier>,
}

impl QueueRefresh {
    pub fn run(state: &mut State) -> Self {
        let mut refresh = QueueRefresh::default();
        let plan = Arc::clone(&state.plan);
        refresh.apply_spec(state, state.queues.root, &plan.root);
        state.finish_refresh();
        refresh
    }

    fn apply_spec(&mut self, state: &mut State, key: QueueKey, spec: &QueueSpec) {
        state.declare_queue(key, spec);
        let declared = declared_children(Some(spec));
        for child in state.queues[key].children.clone() {
            let queue = &state.queues[child];
            let is_empty = queue.applications == 0;
            match declared.get(queue.spec.name.as_str()) {
                Some(new) if new.is_parent() == queue.is_parent => {
                    self.apply_spec(state, child, new)
                }
                None if queue.is_automatic && (!is_empty || spec.templates.is_some()) => {
                    self.follow_templates(state, child);
                }
                _ if is_empty => self.released_tenants.extend(state.remove_queue(child)),
                // As under Fair, a queue in use stays what it is until it is empty.
                _ => self.is_deferred = true,
            }
        }
        for new in &spec.children {
            if state.queues.child(key, &new.name).is_none() {
                let child = state.add_queue(key, &new.name, new);
                self.apply_spec(state, child, new);
            }
        }
    }

    fn follow_templates(&mut self, state: &mut State, top: QueueKey) {
        for key in state.queues.downward(top) {
            match creation::template_of(state, key).cloned() {
                Some(template) => state.apply_template(key, &template),
                None => self.is_deferred = true,
            }
        }
    }
}

pub(super) fn declared_children(spec: Option<&QueueSpec>) -> BTreeMap<&str, &QueueSpec> {
    let children = spec.into_iter().flat_map(|spec| &spec.children);
    children.map(|child| (child.name.as_str(), child)).collect()
}
