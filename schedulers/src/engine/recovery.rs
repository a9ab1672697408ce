//! Puts back what was admitted and granted before a restart.

use spinnery_records::{ApplicationId, AttemptId, ContainerGrant, Resources, Timestamp};

use super::Submission;
use crate::books::{Attempt, Closeness, Container, Phase, Presence, Stage, Terms, halves};
use crate::{Refusal, Scheduler};

impl Scheduler {
    /// Puts an application back in the queue whose full path it names. Placement rules, access
    /// lists and limits on entry had their say when it was submitted.
    pub fn readmit(&mut self, submission: Submission) -> Result<(), Refusal> {
        let Submission { id, user, queue, label, priority, master, .. } = submission;
        let misfit = |why: &str| Refusal(format!("it was submitted to queue {queue} which {why}"));
        let leaf = match self.queues.at_path(&queue) {
            Some(key) if self.queues[key].is_parent => {
                Err("is no longer a leaf queue after restart")
            }
            Some(key) => Ok(key),
            None => self.create_leaf(&queue).map_err(|_| "no longer exists after restart"),
        };
        let leaf = leaf.map_err(misfit)?;
        let master = self
            .prepare_master(leaf, label.as_ref(), master)
            .map_err(|rejection| misfit(&format!("no longer takes its master: {rejection}")))?;
        self.enrol(id, user, leaf, priority.unwrap_or_default(), label, master);
        Ok(())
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
        let (era, granted_at_ms) = halves(grant.granted_at.min(self.now));
        let terms = self.applications[application].share(Terms {
            application,
            attempt: grant.id.attempt,
            request: grant.request,
            size,
            era,
            version: grant.version,
            asked_partition: self.cluster.nodes[node].partition,
            could_go_anywhere: true,
        });
        self.add_container(Container {
            number: grant.id.number,
            node,
            terms,
            closeness: Closeness::Anywhere,
            is_master: grant.is_master,
            granted_at_ms,
            presence: Presence::Granted,
            awaited_after_ms: 0,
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
