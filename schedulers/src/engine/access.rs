//! Who may submit to a queue, administer it, and use which priority in it.

use spinnery_conf::queues::{QueueSpec, SchedulerKind};
use spinnery_records::{ApplicationId, Priority};

use crate::Scheduler;
use crate::books::QueueKey;

impl Scheduler {
    /// Administering a queue includes submitting to it. Nobody may submit to an unknown one.
    pub fn may_submit(&self, queue: &str, user: &str, groups: &[String]) -> bool {
        self.find_queue(queue).is_ok_and(|queue| self.may_submit_to(queue, user, groups))
    }

    pub fn may_administer(&self, queue: &str, user: &str, groups: &[String]) -> bool {
        let allows = |spec: &QueueSpec| spec.acls.administer.allows(user, groups);
        self.find_queue(queue).is_ok_and(|queue| self.is_open_to(queue, allows))
    }

    pub(super) fn may_submit_to(&self, queue: QueueKey, user: &str, groups: &[String]) -> bool {
        self.is_open_to(queue, |spec| {
            spec.acls.submit.allows(user, groups) || spec.acls.administer.allows(user, groups)
        })
    }

    /// Access to any queue above is enough.
    fn is_open_to(&self, queue: QueueKey, allows: impl Fn(&QueueSpec) -> bool) -> bool {
        !self.plan.acls_enabled || self.queues.upward(queue).any(|(_, queue)| allows(&queue.spec))
    }

    /// The priority that an application gets in a leaf. Only the Capacity Scheduler has any.
    pub(super) fn grant_priority(
        &self,
        id: ApplicationId,
        leaf: QueueKey,
        asked: Option<Priority>,
        user: &str,
        groups: &[String],
    ) -> Result<Priority, String> {
        if self.plan.kind != SchedulerKind::Capacity {
            return Ok(Priority(0));
        }
        let spec = &self.queues[leaf].spec;
        let acls = Some(&spec.acls).filter(|_| self.plan.acls_enabled);
        let default = acls.and_then(|acls| acls.default_priority(user, groups));
        let priority =
            asked.or(default).unwrap_or(spec.default_priority).min(self.plan.maximum_priority);
        if acls.is_some_and(|acls| !acls.allows_priority(user, groups, priority)) {
            return Err(format!(
                "User {user} does not have permission to submit/update {id} for {}",
                priority.0
            ));
        }
        Ok(priority)
    }
}
