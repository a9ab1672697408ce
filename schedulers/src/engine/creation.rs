//! Makes and removes automatic queues.

use std::mem::take;

use spinnery_conf::queues::{CreationStyle, MAX_QUEUE_PATH, QueueSpec, SchedulerKind, Templates};

use super::Timer;
use crate::Scheduler;
use crate::books::{Queue, QueueKey};

const MAX_DEPTH: usize = 64;
/// No more queues are made on demand once the tree has this many.
const MAX_QUEUES: usize = 100_000;

impl Scheduler {
    /// Makes a leaf, and the parents that it lacks.
    pub(super) fn create_leaf(&mut self, path: &str) -> Result<QueueKey, String> {
        self.update_limits();
        let (parent, names) = self.plan_creation(path)?;
        self.check_creation_limits(path, parent, names.len())?;
        self.check_creation_style(path, parent)?;
        self.add_queues(path, parent, &names)
    }

    /// Makes a leaf again after a restart, whatever the limits on automatic queues now say.
    pub(super) fn restore_leaf(&mut self, path: &str) -> Result<QueueKey, String> {
        self.update_limits();
        let (parent, names) = self.plan_creation(path)?;
        self.check_creation_style(path, parent)?;
        self.add_queues(path, parent, &names)
    }

    fn add_queues(
        &mut self,
        path: &str,
        mut parent: QueueKey,
        names: &[&str],
    ) -> Result<QueueKey, String> {
        self.agenda.to_apportion.insert(parent);
        for (depth, name) in names.iter().enumerate() {
            let is_parent = depth + 1 < names.len();
            // Only the first can lack a template, so nothing is left half made.
            let spec = self.template_under(parent, name, is_parent).cloned().ok_or_else(|| {
                let parent = &self.queues[parent].path;
                format!("Auto creation of queue {path} is not enabled under parent {parent}")
            })?;
            let seniority = self.next_seniority();
            parent = self.queues.add(parent, name, &spec, seniority);
            (self.queues[parent].is_parent, self.queues[parent].is_automatic) = (is_parent, true);
            if spec.ordering.is_policy() && !self.policies.is_on() {
                self.adopt_policies();
            }
        }
        Ok(parent)
    }

    /// The existing parent beneath which `path` may be made, and the names from there down.
    fn plan_creation<'a>(&self, path: &'a str) -> Result<(QueueKey, Vec<&'a str>), String> {
        let cannot = |why: &str| format!("Could not auto create queue {path}. {why}");
        let is_name = |name: &str| {
            !name.is_empty() && name.trim() == name && !name.contains(char::is_control)
        };
        if path.len() > MAX_QUEUE_PATH || path.split('.').count() > MAX_DEPTH {
            return Err(format!(
                "A queue's path may have {MAX_QUEUE_PATH} bytes in {MAX_DEPTH} parts"
            ));
        } else if !path.split('.').all(is_name) {
            return Err(cannot("A part of its path is empty, padded or not printable."));
        } else if self.queues.len() >= MAX_QUEUES {
            return Err(cannot(&format!("There are {MAX_QUEUES} queues already.")));
        }

        let existing = |(dot, _)| Some((self.find_queue(&path[..dot]).ok()?, &path[dot + 1..]));
        let found = path.rmatch_indices('.').find_map(existing);
        let (parent, rest) = found.ok_or_else(|| cannot("Its parent queue does not exist."))?;
        Ok((parent, rest.split('.').collect()))
    }

    fn templates_to_create(&self, path: &str, parent: QueueKey) -> Result<&Templates, String> {
        let queue = &self.queues[parent];
        self.templates_for(parent).filter(|_| queue.is_parent).ok_or_else(|| {
            format!("Auto creation of queue {path} is not enabled under parent {}", queue.path)
        })
    }

    /// The limits on depth, number and capacity, for a leaf `depth` levels beneath `parent`.
    fn check_creation_limits(
        &self,
        path: &str,
        parent: QueueKey,
        depth: usize,
    ) -> Result<(), String> {
        let cannot = |why: &str| format!("Could not auto create queue {path}. {why}");
        let queue = &self.queues[parent];
        let templates = self.templates_to_create(path, parent)?;
        let automatic =
            self.queues.upward(parent).take_while(|(_, queue)| queue.is_automatic).count();
        let declared = self
            .queues
            .upward(parent)
            .nth(automatic)
            .and_then(|(_, q)| q.spec.templates.as_deref());
        let distance = automatic + depth;
        if distance > declared.unwrap_or(templates).maximum_depth as usize {
            return Err(cannot(&format!(
                "The distance of the LeafQueue from the first static ParentQueue is {distance}, \
                 which is above the limit."
            )));
        }
        if queue.children.len() >= templates.maximum_queues as usize {
            return Err(cannot(&format!(
                "Max Child Queue limit exceeded which is configured as: {} and number of child \
                 queues is: {}",
                templates.maximum_queues,
                queue.children.len()
            )));
        }
        let needs_capacity = templates.style == CreationStyle::Managed { refuse_when_full: true };
        if needs_capacity && !self.has_capacity_for_leaf(parent) {
            return Err(cannot(&format!(
                "Child queues capacities have reached parent queue : {}'s guaranteed capacity",
                queue.path
            )));
        }
        Ok(())
    }

    /// Whether an automatic queue can stand beside the children that `parent` has.
    fn check_creation_style(&self, path: &str, parent: QueueKey) -> Result<(), String> {
        let queue = &self.queues[parent];
        let templates = self.templates_to_create(path, parent)?;
        let has_weight = |&child: &QueueKey| {
            let mut shares = self.queues[child].spec.shares.values();
            shares.any(|share| share.capacity.memory().as_weight().is_some())
        };
        let needs_weights = self.plan.kind == SchedulerKind::Capacity
            && self.plan.legacy_queue_mode
            && templates.style == CreationStyle::Flexible;
        if needs_weights && !queue.children.is_empty() && !queue.children.iter().any(has_weight) {
            return Err(format!(
                "Trying to create new queue={path} but not all the queues under parent={} are \
                 using weight-based capacity. Failed to created queue",
                queue.path
            ));
        }
        Ok(())
    }

    /// A parent's own templates or, if it is automatic and has none, those it was made under.
    fn templates_for(&self, parent: QueueKey) -> Option<&Templates> {
        let decides =
            |(_, queue): &(_, &Queue)| queue.spec.templates.is_some() || !queue.is_automatic;
        self.queues.upward(parent).find(decides)?.1.spec.templates.as_deref()
    }

    pub(super) fn template_under(
        &self,
        parent: QueueKey,
        name: &str,
        is_parent: bool,
    ) -> Option<&QueueSpec> {
        let templates = self.templates_for(parent)?;
        let preset = || self.plan.presets.get(&format!("{}.{name}", self.queues[parent].path));
        if is_parent { templates.parent.as_ref() } else { preset().or(Some(&templates.leaf)) }
    }

    /// A leaf has gained its first application, or lost its last.
    pub(super) fn note_busy_or_idle(&mut self, leaf: QueueKey) {
        let parent = self.queues[leaf].parent;
        self.agenda
            .to_apportion
            .extend(parent.filter(|&parent| self.queues[parent].spec.is_managed()));
        let upward: Vec<QueueKey> = self.queues.upward(leaf).map(|(key, _)| key).collect();
        upward.into_iter().for_each(|queue| self.cancel_expiry(queue));
        if self.queues[leaf].applications == 0 {
            self.agenda.emptied.insert(leaf);
        }
        self.agenda.changed = true;
    }

    pub(super) fn start_expiries(&mut self) {
        if self.agenda.plan_is_deferred && !self.agenda.emptied.is_empty() {
            self.adopt_plan();
        }
        for key in take(&mut self.agenda.emptied) {
            let queue = &self.queues[key];
            let is_empty = queue.applications == 0 && queue.children.is_empty();
            if let Some(parent) = queue.parent
                && is_empty
                && queue.is_automatic
                && queue.expires_at.is_none()
                && let Some(expiry) =
                    self.templates_for(parent).and_then(|templates| templates.expiry)
            {
                self.queues[key].expires_at = Some(self.now + expiry);
                self.agenda.timers.insert((self.now + expiry, Timer::Expire(key)));
            }
        }
    }

    pub(super) fn cancel_expiry(&mut self, queue: QueueKey) {
        if let Some(at) = self.queues[queue].expires_at.take() {
            self.agenda.timers.remove(&(at, Timer::Expire(queue)));
        }
    }

    /// Removes a queue that has no applications, with all beneath it.
    pub(super) fn remove_queue(&mut self, top: QueueKey) {
        let Some(parent) = self.queues[top].parent else { return };
        for queue in self.queues.downward(top).into_iter().rev() {
            self.cancel_expiry(queue);
            self.agenda.forget(queue);
            self.policies.release(&self.queues[queue].tenants);
            self.queues.remove(queue);
        }
        self.agenda.to_apportion.insert(parent);
        if self.queues[parent].is_automatic {
            self.agenda.emptied.insert(parent);
        }
        self.agenda.changed = true;
    }
}
