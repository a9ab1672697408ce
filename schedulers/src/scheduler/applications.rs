//! The scheduler's methods for applications, their attempts, and the asks of their
//! ApplicationMasters (AMs).

use std::mem::take;
use std::sync::Arc;

use spinnery_records::{
    ApplicationId, ApplicationState, Ask, AttemptId, ContainerGrant, Location, Priority, Resources,
    Tier,
};

use super::{GUARANTEED, Scheduler};
use crate::state::{AdmissionState, AppKey, Attempt, Queue, QueueKey, State, User};
use crate::validation::{Accepted, AskError, Rejection, Submission};
use crate::{Decision, Refusal, access, queues, validation};

impl Scheduler {
    /// Puts an application in a queue, where it waits for [`Scheduler::start_attempt`].
    pub fn submit(&mut self, submission: Submission) -> Result<Accepted, Rejection> {
        if self.state.application(submission.id).is_some() {
            return Err(Refusal(format!("{} is already present", submission.id)).into());
        }
        let tier = validation::tagged_tier(&submission.tags)?;
        let newest = self.state.last_creation_order;
        self.update_limits();
        let leaf = queues::leaf_for(&mut self.state, &submission)?;
        self.adopt_first_policy(leaf);
        self.update_limits();
        self.accept(submission, leaf, tier).inspect_err(|_| {
            // A refused submission leaves no queue behind.
            let created =
                self.state.queues.upward(leaf).filter(|(_, queue)| queue.creation_order > newest);
            if let Some((top, _)) = created.last() {
                self.remove_queue(top);
            }
        })
    }

    fn accept(
        &mut self,
        mut submission: Submission,
        leaf: QueueKey,
        tagged_tier: Tier,
    ) -> Result<Accepted, Rejection> {
        let asks = take(&mut submission.am);
        let (am, ignored) =
            validation::prepare_am(&self.state, leaf, submission.label.as_ref(), asks)?;
        self.note_ignored_vcores(ignored);
        let accepted = validation::accept(&self.state, &submission, leaf, &am)?;
        let Submission { id, user, label, .. } = submission;
        let app = self.state.add_application(id, user, leaf, accepted.priority, label, am);
        self.state.set_tagged_tier(app, tagged_tier);
        self.add_user_of(app);
        Ok(accepted)
    }

    /// Puts an application back in the queue whose full path it names, and returns the path of the
    /// queue that it is now in. Placement rules, access lists and limits were checked when it was
    /// submitted, so only the lack of a queue refuses it.
    pub fn recover_application(&mut self, submission: Submission) -> Result<Arc<str>, Refusal> {
        let Submission { id, user, queue, label, priority, tags, am: asks, .. } = submission;
        if self.state.queues.at_path(&queue).is_none() {
            self.update_limits();
        }
        let leaf = queues::leaf_after_restart(&mut self.state, &queue)
            .map_err(|why| Refusal(format!("it was submitted to queue {queue} which {why}")))?;
        self.adopt_first_policy(leaf);
        let am = validation::restore_am(&self.state, leaf, label.as_ref(), asks);
        let label = label.filter(|label| self.state.cluster.partition(label.trim()).is_some());
        let app =
            self.state.add_application(id, user, leaf, priority.unwrap_or_default(), label, am);
        // An earlier release may have accepted a tag that names no tier.
        self.state.set_tagged_tier(app, validation::tagged_tier(&tags).unwrap_or_default());
        self.add_user_of(app);
        Ok(Arc::clone(&self.state.queues[leaf].path))
    }

    /// Turns the policies on, if the queues that were created for a leaf are the first to have one.
    fn adopt_first_policy(&mut self, leaf: QueueKey) {
        let has_policy = |(_, queue): (_, &Queue)| queue.spec.ordering.is_policy();
        if !self.state.has_policies && self.state.queues.upward(leaf).any(has_policy) {
            self.adopt_policies();
        }
    }

    fn add_user_of(&mut self, app: AppKey) {
        let user = self.state.applications[app].user;
        self.tiers[GUARANTEED].policies.add_user(&mut self.state, user);
    }

    /// Forgets an application, and returns the containers that it still had, now released.
    pub fn remove_application(&mut self, id: ApplicationId) -> Vec<ContainerGrant> {
        let Some(app) = self.state.application(id) else { return Vec::new() };
        self.end_attempt(id);
        let containers: Vec<_> =
            self.state.applications[app].containers.values().copied().collect();
        let released = containers.into_iter().map(|key| self.release_container(key)).collect();
        self.leave_queue(app, |state| state.remove_application(app));
        self.tiers.values_mut().for_each(|tier| tier.index.forget_application(app));
        released
    }

    /// Runs `leave`, which takes an application from its user and returns the user if that was the
    /// last one. The application must have nothing to index, and the index is updated first, while
    /// the application still has that user.
    fn leave_queue(&mut self, app: AppKey, leave: impl FnOnce(&mut State) -> Option<User>) {
        self.reindex();
        let key = self.state.applications[app].user;
        if let Some(user) = leave(&mut self.state) {
            self.tiers.values_mut().for_each(|tier| tier.index.forget_user(key, user.queue));
            self.release_tenants(user.tenants.of_all_tiers());
        }
    }

    /// Counts how an application that is still in its queue has ended.
    pub fn count_end(&mut self, id: ApplicationId, state: ApplicationState) {
        self.state.count_end(id, state);
    }

    /// Submits an attempt for admission, and asks for its AM's container unless that is unmanaged.
    /// Containers of earlier attempts stay the application's until they are released.
    pub fn start_attempt(&mut self, attempt: AttemptId, epoch: u32, keep_blacklist: bool) {
        let Some(app) = self.state.application(attempt.application) else { return };
        self.end_attempt(attempt.application);
        self.state.start_attempt(app, Attempt::new(attempt, epoch), keep_blacklist);
        self.admission.enter(&mut self.state, app);
    }

    /// Resumes an attempt whose AM has its container, whatever the limits now say.
    pub fn resume_attempt(&mut self, attempt: AttemptId, epoch: u32) {
        let Some(app) = self.state.application(attempt.application) else { return };
        self.state.resume_attempt(app, Attempt::new(attempt, epoch));
        self.admission.set_admission_state(&mut self.state, app, AdmissionState::Active);
    }

    /// Drops what the attempt still asks for, and admits the applications that waited behind it.
    pub fn end_attempt(&mut self, id: ApplicationId) {
        let Some(app) = self.state.application(id) else { return };
        let was_running = self.state.applications[app].admission_state >= AdmissionState::Runnable;
        self.state.end_attempt(app);
        self.admission.set_admission_state(&mut self.state, app, AdmissionState::NoAttempt);
        if was_running {
            self.admission.run_non_runnable(&mut self.state);
        }
    }

    /// Moves an application with all that it holds, and returns the full path of its new queue.
    pub fn move_application(
        &mut self,
        id: ApplicationId,
        queue: &str,
    ) -> Result<Arc<str>, Refusal> {
        let app = self
            .state
            .application(id)
            .ok_or_else(|| Refusal(format!("App to be moved {id} not found.")))?;
        self.update_limits();
        let leaf = validation::destination(&self.state, queue)?;
        if leaf != self.state.applications[app].queue {
            validation::check_move(&self.state, app, leaf)?;
            self.transfer(app, leaf);
        }
        Ok(self.state.queues[leaf].path.clone())
    }

    /// Sets an application's priority, and returns the one that it got, which limits may have
    /// lowered.
    pub fn set_priority(
        &mut self,
        id: ApplicationId,
        priority: Priority,
        user: &str,
        groups: &[String],
    ) -> Result<Priority, Refusal> {
        let app = self.state.application(id).ok_or_else(|| {
            Refusal(format!("Application '{id}' is not present, hence could not change priority."))
        })?;
        let leaf = self.state.applications[app].queue;
        let priority = access::grant_priority(&self.state, id, leaf, Some(priority), user, groups)
            .map_err(Refusal)?;
        self.admission.set_priority(&mut self.state, app, priority);
        Ok(priority)
    }

    fn transfer(&mut self, app: AppKey, leaf: QueueKey) {
        let admission_state = self.state.applications[app].admission_state;
        self.admission.set_admission_state(&mut self.state, app, AdmissionState::NoAttempt);
        let moving = self.state.begin_move(app);
        self.leave_queue(app, |state| state.finish_move(moving, leaf));
        self.add_user_of(app);
        self.answer_promotions_if_best_effort(app);
        match admission_state {
            AdmissionState::NoAttempt => {}
            // An AM that is running already does not wait for admission again.
            AdmissionState::Active if !self.state.applications[app].am.is_awaited => {
                self.admission.set_admission_state(&mut self.state, app, admission_state);
            }
            _ => self.admission.enter(&mut self.state, app),
        }
        self.admission.run_non_runnable(&mut self.state);
    }

    /// Replaces the counts that `asks` name. If one of them is invalid, none applies.
    pub fn set_asks(&mut self, id: ApplicationId, mut asks: Vec<Ask>) -> Result<(), AskError> {
        if asks.is_empty() {
            return Ok(());
        }
        let Some(app) = self.state.application(id) else { return Ok(()) };
        let application = &self.state.applications[app];
        if application.admission_state == AdmissionState::NoAttempt || application.am.is_awaited {
            return Ok(());
        }
        if asks.iter().any(|ask| ask.count > 0) {
            validation::check_entries(&self.state, app, asks.len()).map_err(AskError::Resource)?;
        }
        let leaf = application.queue;
        let label = application.default_label.clone();
        let ignored = validation::prepare_asks(&self.state, leaf, label.as_ref(), &mut asks)?;
        self.note_ignored_vcores(ignored);
        self.state.apply_asks(app, asks);
        Ok(())
    }

    /// Keeps an application's containers off some hosts and racks, or lets them back on.
    pub fn update_blacklist(
        &mut self,
        id: ApplicationId,
        additions: &[String],
        removals: &[String],
    ) -> Result<(), AskError> {
        if additions.is_empty() && removals.is_empty() {
            return Ok(());
        }
        let Some(app) = self.state.application(id) else { return Ok(()) };
        if additions.iter().any(|location| location == Location::Anywhere.name()) {
            return Err(AskError::Blacklist("Cannot add * to the blacklist!".to_owned()));
        }
        if !additions.is_empty() {
            validation::check_entries(&self.state, app, additions.len())
                .map_err(AskError::Blacklist)?;
        }
        self.state.update_blacklist(app, additions, removals);
        Ok(())
    }

    /// Replaces the hosts that the AM's own container is kept off.
    pub fn set_am_blacklist(&mut self, id: ApplicationId, hosts: &[String]) {
        if let Some(app) = self.state.application(id) {
            self.state.set_am_blacklist(app, hosts);
        }
    }

    fn note_ignored_vcores(&mut self, asked: Option<Resources>) {
        if let Some(asked) = asked
            && !std::mem::replace(&mut self.has_noted_ignored_vcores, true)
        {
            self.decisions.push(Decision::Notice(format!(
                "A request for {asked} is granted with 1 vcore, as all will be, because \
                 DefaultResourceCalculator schedules by memory alone. To count vcores, set \
                 yarn.scheduler.capacity.resource-calculator to \
                 org.apache.hadoop.yarn.util.resource.DominantResourceCalculator."
            )));
        }
    }
}
