//! Reads a Capacity queue's access lists.

use spinnery_records::{Acl, Priority};

use super::keys::{ADMINISTER_ACL, PRIORITY_ACL, SUBMIT_ACL};
use super::scope::Setting;
use super::tree::{Queue, TreeReader};
use crate::queues::access::Right;
use crate::queues::{PriorityAcl, QueueAcls, QueuePlan};
use crate::{Reader, quoted};

impl TreeReader<'_> {
    /// Reads a queue's access lists.
    pub fn acls(&mut self, queue: &Queue) -> QueueAcls {
        let unset = if queue.is_root() { QueueAcls::OPEN } else { QueueAcls::default() };
        QueueAcls {
            submit: queue.scope.get(self.reader, &SUBMIT_ACL).unwrap_or(unset.submit),
            administer: queue.scope.get(self.reader, &ADMINISTER_ACL).unwrap_or(unset.administer),
            priorities: if queue.is_leaf() { self.priority_acls(queue) } else { Vec::new() },
        }
    }

    fn priority_acls(&mut self, queue: &Queue) -> Vec<PriorityAcl> {
        let Some(Setting { key, value }) = queue.scope.setting(self.reader, &PRIORITY_ACL, "")
        else {
            return Vec::new();
        };
        if !value.contains('[') && !["", "*"].contains(&value.as_str()) {
            self.reader
                .warn(&key, "limits nobody; write brackets such as [user=ann max_priority=5]");
        }
        let mut acls = Vec::new();
        let brackets = value.split(']').filter_map(|part| Some(part.split_once('[')?.1));
        for bracket in brackets.filter(|bracket| !bracket.trim().is_empty()) {
            match priority_acl(bracket) {
                Ok(acl) => acls.push(PriorityAcl {
                    maximum: acl.maximum.min(self.plan.maximum_priority),
                    ..acl
                }),
                Err(cause) => queue.scope.refuse(
                    self.reader,
                    &key,
                    format!("in {}, {cause}", quoted(bracket)),
                ),
            }
        }
        acls.sort_by_key(|acl| acl.maximum);
        acls
    }
}

fn priority_acl(bracket: &str) -> Result<PriorityAcl, String> {
    let mut lists = Vec::new();
    let mut maximum = None;
    let mut default = None;
    let pairs = bracket.split_whitespace().filter_map(|pair| pair.split_once('='));
    for (name, value) in pairs.filter(|(_, value)| !value.is_empty()) {
        let number = || value.parse().map_err(|_| format!("{name} needs a whole number"));
        match name.to_lowercase().as_str() {
            "user" | "group" => lists.push(value),
            "max_priority" => maximum = Some(Priority(number()?)),
            "default_priority" => default = Some(Priority(number()?).max(Priority(0))),
            _ => {
                return Err(format!(
                    "{name} is unknown; write user, group, max_priority or default_priority"
                ));
            }
        }
    }
    // `createACLStringForPriority` takes the first list for users, even if it says `group=`.
    let who = match lists[..] {
        [] => return Err("nobody is named; add user=NAME".into()),
        [users] => Acl::parse(users),
        [users, groups, ..] => Acl::parse(&format!("{users} {groups}")),
    };
    Ok(PriorityAcl { who, maximum: maximum.ok_or("max_priority is missing; add it")?, default })
}

/// Points out the first list that names someone but keeps nobody out.
pub fn warn_if_ineffective(reader: &mut Reader, plan: &QueuePlan) {
    if let Some((path, right, cause)) = plan.ineffective_acl() {
        let key = if right == Right::Submit { SUBMIT_ACL } else { ADMINISTER_ACL };
        reader.warn(&key.name_for(&[&path]), cause);
    }
}
