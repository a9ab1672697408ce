//! Changes to applications: they join a queue, pass through admission, move, and leave.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;
use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, Priority, Resources, Tier};

use crate::collections::Table;
use crate::state::{
    Account, AdmissionState, AppKey, Application, ApplicationMaster, Attempt, Blacklist, ByTier,
    ContainerTier, MetricsState, PartitionKey, QueueKey, State, User, UserKey,
};

/// An application on its way to another queue, with what is to be charged there.
#[must_use]
pub(crate) struct MovingApplication {
    app: AppKey,
    metrics_state: MetricsState,
    accounts: Vec<(PartitionKey, Account)>,
}

impl State {
    pub fn add_application(
        &mut self,
        id: ApplicationId,
        user: Arc<str>,
        leaf: QueueKey,
        priority: Priority,
        label: Option<Arc<str>>,
        am: ApplicationMaster,
    ) -> AppKey {
        let application = Application {
            id,
            user: self.user_in(leaf, user),
            queue: leaf,
            priority,
            tagged_tier: Tier::Guaranteed,
            tier: Tier::Guaranteed,
            creation_order: self.next_creation_order(),
            default_label: label,
            am,
            admission_state: AdmissionState::NoAttempt,
            metrics_state: MetricsState::Uncounted,
            attempt: Attempt::new(id.attempt(0), 0),
            accounts: Table::default(),
            total: Account::default(),
            asked_partitions: SmallVec::new(),
            stale_at: ByTier::default(),
            containers: Default::default(),
            requests: ByTier::default(),
            early_asks: BTreeMap::new(),
            named_locations: 0,
            reservations: ByTier::default(),
            blacklist: Blacklist::default(),
            am_blacklist: Blacklist::default(),
            evictions: None,
        };
        let app = self.records.applications.insert(application);
        self.records.by_id.insert(id, app);
        self.join_queue(app);
        self.follow_tier(app);
        self.count_application(app, |counts| counts.submitted += 1);
        app
    }

    /// Forgets an application that holds nothing, wants nothing and is not stale. Returns its user,
    /// if it was the user's last in the queue.
    pub fn remove_application(&mut self, app: AppKey) -> Option<User> {
        let departed = self.leave_queue(app);
        self.schedule_backoff_review(app, None);
        let application = self.records.applications.remove(app);
        self.records.by_id.remove(&application.id);
        departed
    }

    /// Begins an attempt, and asks for its ApplicationMaster's (AM's) container unless that is
    /// unmanaged.
    pub fn start_attempt(&mut self, app: AppKey, attempt: Attempt, keep_blacklist: bool) {
        let application = &mut self.records.applications[app];
        application.attempt = attempt;
        application.am.is_awaited = !application.am.asks.is_empty();
        if !keep_blacklist {
            application.blacklist = Blacklist::default();
        }
        let asks = application.am.asks.clone();
        self.set_metrics_state(app, MetricsState::Pending(self.time()));
        self.apply_asks(app, asks);
    }

    /// Resumes an attempt whose AM has its container.
    pub fn resume_attempt(&mut self, app: AppKey, attempt: Attempt) {
        self.records.applications[app].attempt = attempt;
        self.set_metrics_state(app, MetricsState::Pending(self.time()));
    }

    /// Drops what the attempt still asks for.
    pub fn end_attempt(&mut self, app: AppKey) {
        self.all_requests_of(app).into_iter().for_each(|slot| self.close_request(slot));
        self.records.applications[app].early_asks.clear();
        self.set_metrics_state(app, MetricsState::Uncounted);
    }

    pub fn set_priority(&mut self, app: AppKey, priority: Priority) {
        self.records.applications[app].priority = priority;
        for tier in self.tiers_of(app) {
            self.mark_application(app, tier);
        }
    }

    /// Sets an application's admission state, and updates the counts that depend on it.
    pub fn set_admission_state(&mut self, app: AppKey, admission_state: AdmissionState) {
        let before = self.records.applications[app].admission_state;
        self.count_in_admission_state(app, before, Direction::Out);
        self.count_in_admission_state(app, admission_state, Direction::In);
        match (before >= AdmissionState::Runnable, admission_state >= AdmissionState::Runnable) {
            (false, true) => self.count_running(app, Direction::In),
            (true, false) => self.count_running(app, Direction::Out),
            _ => {}
        }
        self.tracking_asking(app, |application| application.admission_state = admission_state);
        if admission_state != AdmissionState::Active {
            self.cancel_reservations_of(app);
        }
        for tier in self.tiers_of(app) {
            self.mark_application(app, tier);
            self.stale[tier].has_new_demand = true;
        }
        if before == AdmissionState::NoAttempt {
            self.follow_promotions_of(app);
        }
    }

    /// The first half of a move: takes all that an application holds and wants off the accounts of
    /// its user and its queues.
    pub fn begin_move(&mut self, app: AppKey) -> MovingApplication {
        let metrics_state = self.set_metrics_state(app, MetricsState::Uncounted);
        let accounts: Vec<(PartitionKey, Account)> =
            (self.records.applications[app].accounts.iter())
                .filter(|&(key, _)| self.records.cluster.partitions.contains(key))
                .map(|(key, account)| (key, *account))
                .collect();
        accounts.iter().for_each(|(partition, account)| self.refund(app, *partition, account));
        MovingApplication { app, metrics_state, accounts }
    }

    /// The second half, once the index has followed the first. Returns the application's user in
    /// the old queue, if it was the user's last there.
    pub fn finish_move(&mut self, moving: MovingApplication, leaf: QueueKey) -> Option<User> {
        let MovingApplication { app, metrics_state, accounts } = moving;
        let name = self.records.users[self.records.applications[app].user].name.clone();
        let departed = self.leave_queue(app);
        self.records.applications[app].user = self.user_in(leaf, name);
        self.records.applications[app].queue = leaf;
        self.join_queue(app);
        self.set_metrics_state(app, metrics_state);
        accounts.iter().for_each(|(partition, account)| self.charge(app, *partition, account));
        self.follow_tier(app);
        self.tiers_of(app).for_each(|tier| self.mark_requests_of(app, tier));
        departed
    }

    fn count_in_admission_state(
        &mut self,
        app: AppKey,
        admission_state: AdmissionState,
        direction: Direction,
    ) {
        let application = &self.records.applications[app];
        let ApplicationMaster { size, partition, .. } = application.am;
        let user = &mut self.records.users[application.user];
        let leaf = &mut self.records.queues[application.queue].leaf;
        let competed = user.competes_for_ams();
        match admission_state {
            AdmissionState::NoAttempt | AdmissionState::NonRunnable => {}
            AdmissionState::Runnable => direction.count(&mut user.runnable),
            AdmissionState::Active => {
                direction.count(&mut user.active);
                direction.add(user.ams.at_mut(partition), size);
                direction.add(leaf.ams.at_mut(partition), size);
            }
        }
        leaf.recount_competitor(competed, user);
    }

    /// Sets an application's tier, and updates the counts that depend on it.
    pub(super) fn set_tier(&mut self, app: AppKey, tier: Tier) {
        let is_running = self.records.applications[app].admission_state >= AdmissionState::Runnable;
        if is_running {
            self.count_running(app, Direction::Out);
        }
        self.records.applications[app].tier = tier;
        if is_running {
            self.count_running(app, Direction::In);
        }
    }

    fn count_running(&mut self, app: AppKey, direction: Direction) {
        let application = &self.records.applications[app];
        let mut highest_affected: Option<QueueKey> = None;
        self.records.queues.for_each_upward(application.queue, |queue| {
            let before = (queue.running > 0, queue.runs_guaranteed_work());
            direction.count(&mut queue.running);
            if application.tier == Tier::BestEffort {
                direction.count(&mut queue.running_best_effort);
            }
            if before != (queue.running > 0, queue.runs_guaranteed_work()) {
                highest_affected = queue.parent.or(highest_affected);
            }
        });
        if self.records.plan.kind == SchedulerKind::Fair {
            self.pending_work[ContainerTier::Guaranteed].stale_fair_shares.extend(highest_affected);
        }
    }

    fn user_in(&mut self, leaf: QueueKey, name: Arc<str>) -> UserKey {
        let queue = &mut self.records.queues[leaf];
        let weight = queue.user_weight(&name);
        let add =
            |name: &Arc<str>| self.records.users.insert(User::new(name.clone(), leaf, weight));
        *queue.leaf.users.entry(name).or_insert_with_key(add)
    }

    /// Counts an application in the queue and under the user that it names.
    fn join_queue(&mut self, app: AppKey) {
        let Application { user, queue: leaf, .. } = self.records.applications[app];
        self.records.users[user].applications.insert(app);
        self.records.queues.for_each_upward(leaf, |queue| queue.applications += 1);
        if self.records.queues[leaf].applications == 1 {
            self.records.queues[leaf].leaf.busy_since = self.next_creation_order();
            self.note_busy_or_idle(leaf);
        }
    }

    /// The reverse of [`State::join_queue`], for an application that is out of the index.
    fn leave_queue(&mut self, app: AppKey) -> Option<User> {
        let Application { user, queue: leaf, stale_at, .. } = self.records.applications[app];
        debug_assert!(stale_at == ByTier::default(), "the index may still have the application");
        self.records.users[user].applications.remove(&app);
        let departed = self.records.users[user]
            .applications
            .is_empty()
            .then(|| self.records.users.remove(user));
        if let Some(user) = &departed {
            self.records.queues[leaf].leaf.users.remove(&user.name);
        }
        self.records.queues.for_each_upward(leaf, |queue| queue.applications -= 1);
        if self.records.queues[leaf].applications == 0 {
            self.note_busy_or_idle(leaf);
        }
        departed
    }
}

/// Whether an application is being added to a count or removed from it.
#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

impl Direction {
    fn count(self, count: &mut u32) {
        match self {
            Direction::In => *count += 1,
            Direction::Out => *count -= 1,
        }
    }

    fn add(self, total: &mut Resources, amount: Resources) {
        match self {
            Direction::In => *total += amount,
            Direction::Out => *total -= amount,
        }
    }
}
