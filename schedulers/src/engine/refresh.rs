//! Takes up a new plan while applications run.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_conf::queues::{AllocationSizes, QueuePlan, QueueSpec, QueueState, SchedulerKind};

use crate::books::{Lane, Queue, QueueKey, User};
use crate::{Decision, Refusal, Scheduler};

impl Scheduler {
    /// Replaces the plan wholly, or refuses it and changes nothing.
    pub fn refresh(&mut self, plan: impl Into<Arc<QueuePlan>>) -> Result<(), Refusal> {
        let mut plan = plan.into();
        if plan.kind != self.plan.kind {
            let refusal = "yarn.resourcemanager.scheduler.class changes only with a restart";
            return Err(Refusal(refusal.to_owned()));
        }
        if plan.kind == SchedulerKind::Capacity {
            self.check_change(self.queues.root, Some(&plan.root), &plan).map_err(Refusal)?;
        }
        // Containers that run were rounded and counted by these.
        let kept = AllocationSizes { maximum: plan.allocation.maximum, ..self.plan.allocation };
        if (plan.calculator, plan.allocation) != (self.plan.calculator, kept) {
            let plan = Arc::make_mut(&mut plan);
            (plan.calculator, plan.allocation) = (self.plan.calculator, kept);
            let notice = "A new resource calculator, minimum allocation or increment takes effect \
                          only when the ResourceManager restarts.";
            self.agenda.decisions.push(Decision::Notice(notice.to_owned()));
        }
        self.plan = plan;
        self.adopt_plan();
        Ok(())
    }

    /// What the Capacity Scheduler refuses to do to a live queue. `new` is none if it is to go.
    fn check_change(
        &self,
        key: QueueKey,
        new: Option<&QueueSpec>,
        plan: &QueuePlan,
    ) -> Result<(), String> {
        let queue = &self.queues[key];
        let (path, state) = (&queue.path, queue.status());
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
                     queue is not yet in stopped state. Current State : {state}"
                ));
            }
            Some(new) if !queue.is_parent && new.is_parent() && !is_drained => {
                return Err(format!(
                    "Can not convert the leaf queue: {path} to parent queue since it is not yet in \
                     stopped state. Current State : {state}"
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
                let (before, after) = (maximum(&queue.spec, &self.plan), maximum(new, plan));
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
        let declared = declared_children(new);
        queue.children.iter().try_for_each(|&child| {
            let Queue { spec, is_automatic, .. } = &self.queues[child];
            match declared.get(spec.name.as_str()) {
                None if *is_automatic && keeps_automatic => Ok(()),
                new => self.check_change(child, new.copied(), plan),
            }
        })
    }

    /// Makes the tree match the plan, as far as running applications allow.
    pub(crate) fn adopt_plan(&mut self) {
        self.agenda.plan_is_deferred = false;
        self.graft(self.queues.root, &Arc::clone(&self.plan).root);
        for key in self.users.keys() {
            let user = &mut self.users[key];
            let queue = &mut self.queues[user.queue];
            let counted = |user: &User| if user.asking > 0 { user.fixed_weight() } else { 0 };
            queue.leaf.asking_weight -= counted(user);
            user.weight = queue.user_weight(&user.name);
            queue.leaf.asking_weight += counted(user);
        }
        self.adopt_policies();
        self.refile_everything();
        self.held.unpark_all();
        self.run_held();
    }

    fn graft(&mut self, key: QueueKey, spec: &QueueSpec) {
        self.cancel_expiry(key);
        self.queues[key].respecify(spec);
        self.queues[key].is_automatic = false;
        let declared = declared_children(Some(spec));
        for child in self.queues[key].children.clone() {
            let queue = &self.queues[child];
            let (is_empty, new) = (queue.applications == 0, declared.get(queue.spec.name.as_str()));
            match new {
                Some(new) if new.is_parent() == queue.is_parent => self.graft(child, new),
                None if queue.is_automatic && (!is_empty || spec.templates.is_some()) => {
                    self.follow_templates(child);
                }
                _ if is_empty => self.remove_queue(child),
                // As under Fair, a queue in use stays what it is until it is empty.
                _ => self.agenda.plan_is_deferred = true,
            }
        }
        for new in &spec.children {
            if self.queues.child(key, &new.name).is_none() {
                let seniority = self.next_seniority();
                let child = self.queues.add(key, &new.name, new, seniority);
                self.graft(child, new);
            }
        }
    }

    fn follow_templates(&mut self, top: QueueKey) {
        for key in self.queues.downward(top) {
            let Queue { parent, is_parent, .. } = self.queues[key];
            let name = &self.queues[key].spec.name;
            match parent.and_then(|parent| self.template_under(parent, name, is_parent)).cloned() {
                Some(template) => self.queues[key].respecify(&template),
                None => self.agenda.plan_is_deferred = true,
            }
        }
    }

    /// Files everybody afresh, after a change to what filing goes by.
    pub(crate) fn refile_everything(&mut self) {
        for slot in self.requests.keys() {
            self.stop_sleeping(slot);
            // There may be nobody left to borrow from.
            let request = &self.requests[slot];
            let lanes = &mut self.applications[request.application].lanes;
            if lanes.get(Lane::BORROWING).is_some() {
                lanes.at_mut(Lane::BORROWING).members.refile(slot, Some(request.purpose), None);
            }
            self.refile_request(slot);
        }
        for leaf in self.queues.all() {
            self.uncap_all_users(leaf);
            self.refile_members(leaf);
        }
        self.note_cluster_changed();
        self.update_limits();
    }
}

fn declared_children(spec: Option<&QueueSpec>) -> BTreeMap<&str, &QueueSpec> {
    let children = spec.into_iter().flat_map(|spec| &spec.children);
    children.map(|child| (child.name.as_str(), child)).collect()
}
