//! Who may use a queue, and at what priority.

use spinnery_records::{Acl, Priority};

/// What one queue grants. A right on a queue holds in all the queues beneath it, so by default a
/// queue grants nothing and the root everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueAcls {
    pub submit: Acl,
    /// Includes submitting.
    pub administer: Acl,
    /// A leaf's own, from the lowest maximum to the highest. With none, any priority is allowed.
    pub priorities: Vec<PriorityAcl>,
}

/// One bracket of `acl_application_max_priority`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriorityAcl {
    pub who: Acl,
    pub maximum: Priority,
    pub default: Option<Priority>,
}

impl QueueAcls {
    pub const OPEN: QueueAcls =
        QueueAcls { submit: Acl::EVERYONE, administer: Acl::EVERYONE, priorities: Vec::new() };

    pub fn allows_priority(&self, user: &str, groups: &[String], priority: Priority) -> bool {
        let grants = |acl: &PriorityAcl| priority <= acl.maximum && acl.who.allows(user, groups);
        self.priorities.is_empty() || self.priorities.iter().any(grants)
    }

    /// The default of the highest bracket that names the user.
    pub fn default_priority(&self, user: &str, groups: &[String]) -> Option<Priority> {
        self.priorities.iter().rfind(|acl| acl.who.allows(user, groups))?.default
    }
}
