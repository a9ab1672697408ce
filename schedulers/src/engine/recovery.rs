//! Puts back what was admitted and granted before a restart.

use std::sync::Arc;

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, AttemptId, ContainerGrant, Location, Resources, Timestamp};

use super::Submission;
use crate::books::{Attempt, Closeness, Container, Phase, QueueKey, Stage};
use crate::{Refusal, Scheduler};

impl Scheduler {
    /// Puts an application back in the queue whose full path it names, and returns the path of the
    /// queue that it is now in. Placement rules, access lists and limits had their say when it was
    /// submitted, so only the lack of a queue refuses it.
    pub fn readmit(&mut self, submission: Submission) -> Result<Arc<str>, Refusal> {
        let Submission { id, user, queue, label, priority, master: mut asks, .. } = submission;
        let leaf = self
            .leaf_after_restart(&queue)
            .map_err(|why| Refusal(format!("it was submitted to queue {queue} which {why}")))?;
        // As in Hadoop, a master that is yet to be placed gets the largest container now allowed,
        // and runs on any node if labels have been turned off.
        let maximum = self.maximum_allocation_in(leaf);
        for ask in &mut asks {
            ask.size = self.normalize(ask.size, maximum);
            if ask.location == Location::Anywhere && ask.partition.is_none() {
                ask.partition = self.default_label(leaf, label.as_ref());
            }
        }
        let label = label.filter(|label| self.cluster.partition(label.trim()).is_some());
        let master = self.master_with(asks);
        self.enrol(id, user, leaf, priority.unwrap_or_default(), label, master);
        Ok(Arc::clone(&self.queues[leaf].path))
    }

    fn leaf_after_restart(&mut self, path: &str) -> Result<QueueKey, &'static str> {
        match self.queues.at_path(path) {
            Some(key) if self.queues[key].is_parent => {
                return Err("is no longer a leaf queue after restart");
            }
            Some(key) => return Ok(key),
            None => {}
        }
        if let Ok(leaf) = self.restore_leaf(path) {
            return Ok(leaf);
        }
        // Hadoop stores the name as it was typed, mostly the short one, and so follows a queue
        // that has been moved to another parent. FIFO has one queue for everybody.
        let name = match self.plan.kind {
            SchedulerKind::Fifo => "default",
            _ => path.rsplit('.').next().unwrap_or(path),
        };
        let found = self.queues.named(name).ok().filter(|&key| !self.queues[key].is_parent);
        found.ok_or("no longer exists after restart")
    }

    /// Goes on with an attempt whose master has its container, whatever the limits now say.
    pub fn resume_attempt(&mut self, attempt: AttemptId, epoch: u32) {
        let Some(app) = self.application(attempt.application) else { return };
        self.applications[app].attempt = Attempt::new(attempt, epoch);
        self.set_stage(app, Stage::Active);
        self.set_phase(app, Phase::Pending(self.time()));
    }

    /// Books a container that a node reports, whether or not it fits, and returns its size.
    pub fn adopt(&mut self, grant: &ContainerGrant) -> Option<Resources> {
        let application = self.application(grant.id.application())?;
        let node = self.cluster.node(&grant.node)?;
        if self.container_key(grant.id).is_some() {
            return None;
        }
        let size = grant.resources.each_min(self.cluster.nodes[node].capacity);
        self.add_container(Container {
            id: grant.id,
            application,
            node,
            request: grant.request,
            size,
            version: grant.version,
            asked_partition: self.partition_labelled(&grant.partition),
            could_go_anywhere: true,
            closeness: Closeness::Anywhere,
            is_master: grant.is_master,
            granted_at: grant.granted_at.min(self.now),
        });
        self.count_survivor(application);
        self.refile(application);
        Some(size)
    }

    pub fn has_requests(&self, id: ApplicationId) -> bool {
        self.application(id).is_some_and(|app| !self.applications[app].requests.is_empty())
    }

    /// Keeps limits and reports current while nothing may be placed.
    pub fn catch_up(&mut self, now: Timestamp) {
        self.now = now;
        self.update_limits();
    }
}
