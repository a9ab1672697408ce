//! Admission: activates an attempt once it has passed the limits on running applications, and then
//! the limits on ApplicationMasters (AMs).

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spinnery_records::{Priority, Resources, Timestamp};

use crate::collections::WaitingLine;
use crate::invariants::{Check, check_same_items};
use crate::limits;
use crate::limits::{Limit, LimitCheck};
use crate::state::{AdmissionState, AppKey, Application, PartitionKey, QueueKey, State, UserKey};

/// The partition and size of an AM. A queue's limit treats all AMs of one class alike.
type AmClass = (PartitionKey, Resources);

/// One leaf's runnable applications, by priority and then by age.
type RunnableLine = WaitingLine<AmClass, UserKey, (Reverse<Priority>, u64, AppKey)>;

/// The attempts that wait to become active. Every change of [`AdmissionState`] goes through here.
#[derive(Default)]
pub(crate) struct Admission {
    running_by_user: FxHashMap<Arc<str>, u32>,
    /// The applications behind a limit on running applications.
    non_runnable: WaitingLine<QueueKey, Arc<str>, (u64, AppKey)>,
    /// The applications behind a limit on AMs, for each leaf that has any.
    runnable: BTreeMap<QueueKey, RunnableLine>,
    /// Leaves in which another AM may now be allowed.
    to_admit: BTreeSet<QueueKey>,
    review_at: Option<Timestamp>,
}

impl Admission {
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.review_at
    }

    /// Whether one more application of this user may run in this queue.
    pub fn check_running_limits(&self, state: &State, app: AppKey) -> LimitCheck {
        let application = &state.applications[app];
        let user = &state.users[application.user].name;
        if let Some(limit) = *state.plan.running_per_user.of(user)
            && self.running_by_user.get(user).copied().unwrap_or(0) >= limit
        {
            return Err(Limit::RunningOfUser { limit }.into());
        }
        for (key, queue) in state.queues.upward(application.queue) {
            if let Some(limit) = queue.spec.maximum_running.filter(|&limit| queue.running >= limit)
            {
                return Err(Limit::RunningInQueue { queue: key, limit }.into());
            }
        }
        Ok(())
    }

    /// Makes an attempt runnable if the limits on running applications allow it, or else
    /// non-runnable.
    pub fn enter(&mut self, state: &mut State, app: AppKey) {
        let may_run = self.check_running_limits(state, app).is_ok();
        self.set_admission_state(
            state,
            app,
            if may_run { AdmissionState::Runnable } else { AdmissionState::NonRunnable },
        );
    }

    /// Makes as many non-runnable applications runnable as the limits allow, the oldest first.
    pub fn run_non_runnable(&mut self, state: &mut State) {
        let mut pass = self.non_runnable.pass();
        while let Some((leaf, first @ (_, app))) = pass.next() {
            match self.check_running_limits(state, app).map_err(|limit| *limit) {
                Ok(()) => self.set_admission_state(state, app, AdmissionState::Runnable),
                Err(Limit::RunningOfUser { .. }) => self.non_runnable.park(leaf, &first),
                Err(_) => continue,
            }
            pass.reopen(leaf, &self.non_runnable);
        }
    }

    /// Checks every non-runnable application again, after a new queue plan.
    pub fn review_running_limits(&mut self, state: &mut State) {
        self.non_runnable.unpark_all();
        self.run_non_runnable(state);
    }

    /// Marks every AM that waits for a limit to be checked again by the next `admit_ams`.
    pub fn review_am_limits(&mut self) {
        for (&leaf, line) in &mut self.runnable {
            line.unpark_all();
            self.to_admit.insert(leaf);
        }
    }

    /// Sets the time of the next review of waiting AMs. Their limits depend on what everybody
    /// holds, so they are checked periodically and not after each placement.
    pub fn schedule_review(&mut self, state: &State) {
        if !self.runnable.is_empty() {
            self.review_at.get_or_insert(state.now + state.plan.heartbeat_interval);
        }
    }

    /// Activates the attempts whose AMs the limits now allow.
    pub fn admit_ams(&mut self, state: &mut State) {
        if self.review_at.take_if(|at| *at <= state.now).is_some() {
            self.review_am_limits();
        }
        for leaf in take(&mut self.to_admit) {
            self.admit_ams_in(state, leaf);
        }
        self.to_admit.clear();
    }

    fn admit_ams_in(&mut self, state: &mut State, leaf: QueueKey) {
        let Some(mut pass) = self.runnable.get(&leaf).map(WaitingLine::pass) else { return };
        while let Some((class, first @ (.., app))) = pass.next() {
            let refusal = limits::check_am_limits(state, app).err();
            if refusal.is_none() {
                self.set_admission_state(state, app, AdmissionState::Active);
            }
            let Some(line) = self.runnable.get_mut(&leaf) else { return };
            match refusal.as_deref() {
                None => {}
                Some(Limit::AmsOfUser { .. }) => line.park(class, &first),
                Some(_) => continue,
            }
            pass.reopen(class, line);
        }
    }

    pub fn set_priority(&mut self, state: &mut State, app: AppKey, priority: Priority) {
        self.leave_line(state, app);
        state.set_priority(app, priority);
        self.join_line(state, app);
    }

    pub fn set_admission_state(
        &mut self,
        state: &mut State,
        app: AppKey,
        admission_state: AdmissionState,
    ) {
        let before = state.applications[app].admission_state;
        if before == admission_state {
            return;
        }
        self.leave_line(state, app);
        state.set_admission_state(app, admission_state);
        self.join_line(state, app);

        let application = &state.applications[app];
        let user = &state.users[application.user].name;
        match (before >= AdmissionState::Runnable, admission_state >= AdmissionState::Runnable) {
            (false, true) => *self.running_by_user.entry(Arc::clone(user)).or_default() += 1,
            (true, false) => self.count_stop(user),
            _ => {}
        }
        let Some(line) = self.runnable.get_mut(&application.queue) else { return };
        self.to_admit.insert(application.queue);
        if before == AdmissionState::Active {
            // A queue's first AM starts whatever its user's limit is.
            let ams = &state.queues[application.queue].leaf.ams;
            if ams.at(application.am.partition).is_zero() {
                line.unpark_all();
            } else {
                line.unpark(&application.user);
            }
        }
    }

    /// Checks the counts and the waiting lines against the applications' states.
    pub fn check_invariants(&self, state: &State) -> Check {
        let mut running = FxHashMap::<&Arc<str>, u32>::default();
        for (_, user) in state.users.iter().filter(|(_, user)| user.runnable + user.active > 0) {
            *running.entry(&user.name).or_default() += user.runnable + user.active;
        }
        let kept = self.running_by_user.iter().map(|(user, &count)| (user, count));
        check_same_items("the users", "running applications", kept, running)?;

        let in_state = |wanted| {
            let applications = state.applications.iter();
            applications.filter(move |(_, app)| app.admission_state == wanted).map(|(key, _)| key)
        };
        let kept = self.non_runnable.members().map(|&(_, app)| app);
        let recounted = in_state(AdmissionState::NonRunnable);
        check_same_items("the cluster", "non-runnable applications", kept, recounted)?;
        let kept = self.runnable.values().flat_map(WaitingLine::members).map(|&(.., app)| app);
        let recounted = in_state(AdmissionState::Runnable);
        check_same_items("the cluster", "runnable applications", kept, recounted)
    }

    fn count_stop(&mut self, user: &Arc<str>) {
        match self.running_by_user.get_mut(user) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.running_by_user.remove(user)),
        }
        self.non_runnable.unpark(user);
    }

    fn join_line(&mut self, state: &State, app: AppKey) {
        let Application { user, queue, priority, creation_order, admission_state, ref am, .. } =
            state.applications[app];
        match admission_state {
            AdmissionState::NonRunnable => self.non_runnable.insert(
                queue,
                state.users[user].name.clone(),
                (creation_order, app),
            ),
            AdmissionState::Runnable => {
                let line = self.runnable.entry(queue).or_default();
                line.insert(
                    (am.partition, am.size),
                    user,
                    (Reverse(priority), creation_order, app),
                );
            }
            AdmissionState::NoAttempt | AdmissionState::Active => {}
        }
    }

    fn leave_line(&mut self, state: &State, app: AppKey) {
        let Application { user, queue, priority, creation_order, admission_state, ref am, .. } =
            state.applications[app];
        match admission_state {
            AdmissionState::NonRunnable => {
                self.non_runnable.remove(queue, &state.users[user].name, &(creation_order, app))
            }
            AdmissionState::Runnable => {
                let Some(line) = self.runnable.get_mut(&queue) else { return };
                line.remove(
                    (am.partition, am.size),
                    &user,
                    &(Reverse(priority), creation_order, app),
                );
                if line.is_empty() {
                    self.runnable.remove(&queue);
                }
            }
            AdmissionState::NoAttempt | AdmissionState::Active => {}
        }
    }
}
