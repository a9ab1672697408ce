//! Who may use a queue, and at what priority.

use spinnery_records::{Acl, Priority};

use super::QueuePlan;

/// The access lists of one queue. A right on a queue also holds in all queues beneath it, so by
/// default the root grants everything and other queues grant nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueAcls {
    pub submit: Acl,
    /// Who may administer the queue, which includes submitting to it.
    pub administer: Acl,
    /// A leaf's priority limits, from the lowest maximum to the highest. If there are none, any
    /// priority is allowed.
    pub priorities: Vec<PriorityAcl>,
}

/// One bracket of `acl_application_max_priority`: who may use priorities up to `maximum`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriorityAcl {
    pub who: Acl,
    pub maximum: Priority,
    pub default: Option<Priority>,
}

impl QueueAcls {
    /// Access lists that let everyone submit and administer.
    pub const OPEN: QueueAcls =
        QueueAcls { submit: Acl::EVERYONE, administer: Acl::EVERYONE, priorities: Vec::new() };

    /// Whether the user may give an application this priority in the queue.
    pub fn allows_priority(&self, user: &str, groups: &[String], priority: Priority) -> bool {
        let grants = |acl: &PriorityAcl| priority <= acl.maximum && acl.who.allows(user, groups);
        self.priorities.is_empty() || self.priorities.iter().any(grants)
    }

    /// The default of the highest bracket that names the user.
    pub fn default_priority(&self, user: &str, groups: &[String]) -> Option<Priority> {
        self.priorities.iter().rfind(|acl| acl.who.allows(user, groups))?.default
    }
}

/// What an access list of a queue allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Right {
    Submit,
    Administer,
}

impl QueuePlan {
    /// The first queue with a list that names someone but keeps nobody out, and why.
    pub(super) fn ineffective_acl(&self) -> Option<(String, Right, &'static str)> {
        let root = &self.root.acls;
        let cause = |right| match right {
            _ if !self.acls_enabled => {
                Some("keeps nobody out, as access lists are off; set yarn.acl.enable to true")
            }
            _ if root.administer.allows_everyone() => Some(
                "keeps nobody out, as everyone may administer the root, and so use every queue; \
                 set both of the root's lists to one space",
            ),
            Right::Submit if root.submit.allows_everyone() => Some(
                "keeps nobody out, as everyone may submit to the root, and so to every queue; \
                 set the root's list to one space",
            ),
            _ => None,
        };
        self.queues().into_iter().find_map(|(path, spec)| {
            let lists =
                [(Right::Submit, &spec.acls.submit), (Right::Administer, &spec.acls.administer)];
            let mut naming = lists
                .into_iter()
                .filter(|(_, acl)| !acl.allows_everyone() && **acl != Acl::default());
            naming.find_map(|(right, _)| Some((path.clone(), right, cause(right)?)))
        })
    }
}
