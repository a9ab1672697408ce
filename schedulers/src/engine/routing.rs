//! Finds the leaf for a submission, by its placement rules or by the name that it gives.

use spinnery_conf::queues::{
    FoundQueue, NotFound, QueueDirectory, QueueRole, SchedulerKind, under_root,
};

use super::{Rejection, Submission};
use crate::books::{QueueKey, QueueTree};
use crate::placement::{Applicant, Placed, place};
use crate::{Refusal, Scheduler};

impl QueueDirectory for QueueTree {
    fn find(&self, name: &str) -> Result<FoundQueue<'_>, NotFound> {
        let queue = &self[self.named(name)?];
        let role = QueueRole::of(&queue.spec, queue.is_parent);
        Ok(FoundQueue { path: &queue.path, role, is_declared: !queue.is_automatic })
    }
}

impl Scheduler {
    /// The queue that a name from a user stands for. Capacity allows a queue's short name if no
    /// other has it, and Fair a path without its `root.`.
    pub(crate) fn find_queue(&self, name: &str) -> Result<QueueKey, NotFound> {
        match self.plan.kind {
            SchedulerKind::Fair => self.queues.at_path(&under_root(name)).ok_or(NotFound::Missing),
            _ => self.queues.named(name),
        }
    }

    pub(super) fn leaf_for(&mut self, submission: &Submission) -> Result<QueueKey, Rejection> {
        let Submission { id, user, .. } = submission;
        let is_fair = self.plan.kind == SchedulerKind::Fair;
        let asked = if submission.queue.is_empty() { "default" } else { &submission.queue };
        let (name, is_mapped) = match self.apply_rules(submission, asked) {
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
        let refusal = match self.find_queue(&name) {
            _ if !is_mapped && self.is_beneath_managed(&name) => format!(
                "Application {id} submission by user : {user} to specified queue : {name}  is \
                 prohibited. Verify automatic queue mapping for user exists in \
                 yarn.scheduler.capacity.queue-mappings"
            ),
            Ok(queue) if !self.queues[queue].is_parent => return Ok(queue),
            Ok(_) if is_fair => format!("{name} is not a leaf queue"),
            Ok(_) => {
                format!("Application {id} submitted by user : {user} to non-leaf queue : {name}")
            }
            Err(NotFound::Ambiguous) => format!(
                "Application {id} submitted by user {user} to ambiguous queue: {name} please use \
                 full queue path instead."
            ),
            Err(NotFound::Missing) => match self.create_leaf(&name) {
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

    /// A trusted user's `userid=` tag counts if that user may submit to the queue that it leads to.
    fn apply_rules(&self, submission: &Submission, queue: &str) -> Placed {
        let Submission { user, groups, name, tags, .. } = submission;
        let (placement, own) =
            (&self.plan.placement, Applicant { user, groups, queue, application_name: name });
        if let Some(tagged) = placement.tagged_user(user, tags) {
            let tagged = Applicant { user: tagged, groups: &submission.tagged_groups, ..own };
            match place(&placement.rules, tagged, &self.queues) {
                Placed::In(path) if self.may_submit_near(&path, user, groups) => {
                    return Placed::In(path);
                }
                refused @ Placed::Refused(_) => return refused,
                _ => {}
            }
        }
        place(&placement.rules, own, &self.queues)
    }

    /// Goes by the nearest queue that exists.
    fn may_submit_near(&self, path: &str, user: &str, groups: &[String]) -> bool {
        let ancestors = path.rmatch_indices('.').map(|(end, _)| &path[..end]);
        let nearest = std::iter::once(path).chain(ancestors).find_map(|it| self.queues.at_path(it));
        nearest.is_some_and(|queue| self.may_submit_to(queue, user, groups))
    }

    /// Whether this is, or would be, one of the leaves that only a mapping leads to.
    fn is_beneath_managed(&self, name: &str) -> bool {
        let parent = match self.find_queue(name) {
            Ok(queue) => self.queues[queue].parent.filter(|_| self.queues[queue].is_automatic),
            Err(_) => name.rsplit_once('.').and_then(|(parent, _)| self.find_queue(parent).ok()),
        };
        parent.is_some_and(|parent| self.queues[parent].spec.is_managed())
    }
}
