//! Moves an application to another queue, or to another priority.

use std::sync::Arc;

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, Priority};

use crate::books::{Account, AppKey, PartitionKey, Phase, QueueKey, Stage};
use crate::{Refusal, Scheduler};

impl Scheduler {
    /// Moves an application with all that it holds, and returns the full path of its new queue.
    pub fn move_application(
        &mut self,
        id: ApplicationId,
        queue: &str,
    ) -> Result<Arc<str>, Refusal> {
        let app = self
            .application(id)
            .ok_or_else(|| Refusal(format!("App to be moved {id} not found.")))?;
        self.update_limits();
        let leaf = self.destination(queue)?;
        if leaf != self.applications[app].queue {
            match self.plan.kind {
                SchedulerKind::Fair => self.check_fair_move(app, leaf)?,
                _ => self.check_capacity_move(app, leaf)?,
            }
            self.transfer(app, leaf);
        }
        Ok(self.queues[leaf].path.clone())
    }

    /// Returns the priority that the application has now, which limits may have lowered.
    pub fn set_priority(
        &mut self,
        id: ApplicationId,
        priority: Priority,
        user: &str,
        groups: &[String],
    ) -> Result<Priority, Refusal> {
        let app = self.application(id).ok_or_else(|| {
            Refusal(format!("Application '{id}' is not present, hence could not change priority."))
        })?;
        let leaf = self.applications[app].queue;
        let priority =
            self.grant_priority(id, leaf, Some(priority), user, groups).map_err(Refusal)?;
        self.change_priority(app, priority);
        Ok(priority)
    }

    fn destination(&self, name: &str) -> Result<QueueKey, Refusal> {
        let refusal = match (self.find_queue(name), self.plan.kind) {
            (_, SchedulerKind::Fifo) => {
                "FifoScheduler does not support moving apps between queues".to_owned()
            }
            (Ok(queue), _) if !self.queues[queue].is_parent => return Ok(queue),
            (_, SchedulerKind::Fair) => {
                format!("Target queue {name} not found or is not a leaf queue.")
            }
            (Ok(_), _) => format!("The specified Queue: {name} is not a Leaf Queue."),
            (Err(_), _) => format!("The specified Queue: {name} doesn't exist"),
        };
        Err(Refusal(refusal))
    }

    fn check_capacity_move(&self, app: AppKey, leaf: QueueKey) -> Result<(), Refusal> {
        let (application, queue) = (&self.applications[app], &self.queues[leaf]);
        let asked = application.requests.values().map(|&slot| self.requests[slot].partition);
        let held = application.containers.values().map(|&key| self.containers[key].asked_partition);
        let partitions = asked.chain(held).chain([application.master.partition]);
        let mut labels = partitions
            .filter(|&partition| self.cluster.partitions.contains(partition))
            .map(|partition| &self.cluster.partitions[partition].label);
        if let Some(label) = labels.find(|label| !queue.spec.accessible_labels.allows(label)) {
            return Err(Refusal(format!(
                "Specified queue={} can't satisfy following apps label expressions =[{label}]",
                queue.path
            )));
        }
        self.check_entry(application.id, &self.users[application.user].name, leaf)
    }

    /// Only the queues that do not hold the application already can be overfilled by it.
    fn check_fair_move(&self, app: AppKey, leaf: QueueKey) -> Result<(), Refusal> {
        let application = &self.applications[app];
        if application.stage < Stage::Runnable {
            return Ok(());
        }
        let holds_it = |key| self.queues.upward(application.queue).any(|(above, _)| above == key);
        for (_, queue) in self.queues.upward(leaf).take_while(|&(key, _)| !holds_it(key)) {
            let used = queue.accounts.at(PartitionKey::DEFAULT).used + application.total.used;
            let limit = if queue.spec.maximum_running.is_some_and(|limit| queue.running >= limit) {
                "maxRunningApps"
            } else if !used.fits_in(&queue.limits.at(PartitionKey::DEFAULT).maximum) {
                "maxShare"
            } else {
                continue;
            };
            return Err(Refusal(format!(
                "Moving app attempt {} to queue {} would violate queue {limit} constraints on \
                 queue {}",
                application.attempt.id, self.queues[leaf].path, queue.path
            )));
        }
        Ok(())
    }

    fn transfer(&mut self, app: AppKey, leaf: QueueKey) {
        let stage = self.applications[app].stage;
        self.set_stage(app, Stage::NoAttempt);
        let phase = self.set_phase(app, Phase::Over);
        let application = &self.applications[app];
        let name = self.users[application.user].name.clone();
        let accounts: Vec<(PartitionKey, Account)> = (application.accounts.iter())
            .filter(|&(key, _)| self.cluster.partitions.contains(key))
            .map(|(key, account)| (key, *account))
            .collect();

        accounts.iter().for_each(|(partition, account)| self.refund(app, *partition, account));
        self.refile(app);
        self.leave_queue(app);
        let user = self.user_in(leaf, name);
        (self.applications[app].user, self.applications[app].queue) = (user, leaf);
        self.join_queue(app);
        self.set_phase(app, phase);
        accounts.iter().for_each(|(partition, account)| self.charge(app, *partition, account));

        match stage {
            Stage::NoAttempt => {}
            // A master that runs already is not made to wait for leave to start.
            Stage::Active if !self.applications[app].master.is_awaited => {
                self.set_stage(app, stage)
            }
            _ => self.enter_line(app),
        }
        self.requests_of(app).into_iter().for_each(|slot| self.refile_request(slot));
        self.refile(app);
        self.run_held();
    }
}
