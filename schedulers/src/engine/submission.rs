//! Applications enter a queue, or are refused, and in the end leave it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::{Amount, Lifetimes, QueueState, SchedulerKind};
use spinnery_records::{ApplicationId, Ask, ContainerGrant, Location, Priority, Resources};

use super::AskError;
use crate::books::{
    Account, AppKey, Application, Attempt, Blacklist, Lanes, Master, PartitionKey, Phase, Queue,
    QueueKey, Stage, User, UserKey,
};
use crate::collections::Table;
use crate::placement::workflow_priority;
use crate::{Refusal, Scheduler};

#[derive(Clone, Debug)]
pub struct Submission {
    pub id: ApplicationId,
    pub user: Arc<str>,
    /// The primary group first.
    pub groups: Vec<String>,
    /// The queue that was asked for, which mapping rules may overrule.
    pub queue: String,
    pub name: String,
    pub tags: Vec<String>,
    /// The groups of the user that `Placement::tagged_user` finds in the tags, if it finds one.
    pub tagged_groups: Vec<String>,
    pub priority: Option<Priority>,
    /// For asks that name no label.
    pub label: Option<Arc<str>>,
    pub lifetime: Option<Duration>,
    /// The asks for the master's container; none if it is unmanaged.
    pub master: Vec<Ask>,
}

/// What became of a [`Submission`], once the queue's defaults and limits were applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accepted {
    /// The full path.
    pub queue: Arc<str>,
    pub priority: Priority,
    pub lifetime: Option<Duration>,
    pub master: Option<Resources>,
    pub master_label: Arc<str>,
}

/// Hadoop throws the first three from `submitApplication`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    InvalidRequest(#[from] AskError),
    /// An access list does not allow it.
    #[error("{0}")]
    Denied(String),
    /// A mapping rule rejects it.
    #[error("{0}")]
    Unplaced(String),
    /// Hadoop lets the call succeed, and fails the application with this text.
    #[error(transparent)]
    Failed(#[from] Refusal),
}

impl Submission {
    /// An application with an unmanaged master and no wishes of its own.
    pub fn new(id: ApplicationId, user: &str, queue: &str) -> Self {
        Submission {
            id,
            user: user.into(),
            groups: Vec::new(),
            queue: queue.to_owned(),
            name: String::new(),
            tags: Vec::new(),
            tagged_groups: Vec::new(),
            priority: None,
            label: None,
            lifetime: None,
            master: Vec::new(),
        }
    }
}

impl Scheduler {
    /// Puts an application in a queue, where it waits for [`Scheduler::start_attempt`].
    pub fn submit(&mut self, submission: Submission) -> Result<Accepted, Rejection> {
        if self.by_id.contains_key(&submission.id) {
            return Err(Refusal(format!("{} is already present", submission.id)).into());
        }
        let newest = self.last_seniority;
        let leaf = self.leaf_for(&submission)?;
        self.update_limits();
        self.accept(submission, leaf).inspect_err(|_| {
            // A refused submission leaves no queue behind.
            let made = self.queues.upward(leaf).filter(|(_, queue)| queue.seniority > newest);
            if let Some((top, _)) = made.last() {
                self.remove_queue(top);
            }
        })
    }

    /// Forgets an application, and returns the containers that it still had, now released.
    pub fn remove_application(&mut self, id: ApplicationId) -> Vec<ContainerGrant> {
        let Some(app) = self.application(id) else { return Vec::new() };
        self.end_attempt(id);
        let containers: Vec<_> = self.applications[app].containers.values().copied().collect();
        let released = containers.into_iter().map(|key| self.release_container(key)).collect();
        self.leave_queue(app);
        self.applications.remove(app);
        self.by_id.remove(&id);
        released
    }

    pub fn maximum_lifetime(&self, id: ApplicationId) -> Option<Duration> {
        self.queues[self.applications[self.application(id)?].queue].spec.lifetimes.maximum
    }

    fn accept(&mut self, submission: Submission, leaf: QueueKey) -> Result<Accepted, Rejection> {
        let Submission { id, user, groups, label, master: asks, tags, .. } = submission;
        let master = self.prepare_master(leaf, label.as_ref(), asks)?;
        let path = self.queues[leaf].path.clone();
        let wanted =
            workflow_priority(&self.plan.placement.workflows, &tags, &path).or(submission.priority);
        let priority = self.grant_priority(id, leaf, wanted, &user, &groups);
        let priority = priority.map_err(Rejection::Denied)?;
        if !self.may_submit_to(leaf, &user, &groups) {
            return Err(Rejection::Denied(format!(
                "User {user} does not have permission to submit {id} to queue {path}"
            )));
        }
        let is_full = self.applications.len() >= self.plan.maximum_applications as usize;
        if is_full && self.plan.kind == SchedulerKind::Capacity {
            return Err(Refusal(format!(
                "Maximum system application limit reached,cannot accept submission of \
                 application: {id}"
            ))
            .into());
        }
        self.check_entry(id, &user, leaf)?;

        let Lifetimes { default, maximum } = self.queues[leaf].spec.lifetimes;
        let lifetime = submission.lifetime.or(default);
        let accepted = Accepted {
            queue: path,
            priority,
            lifetime: lifetime.into_iter().chain(maximum).min(),
            master: (!master.asks.is_empty()).then_some(master.size),
            master_label: self.cluster.partitions[master.partition].label.clone(),
        };
        self.enrol(id, user, leaf, priority, label, master);
        Ok(accepted)
    }

    pub(super) fn enrol(
        &mut self,
        id: ApplicationId,
        user: Arc<str>,
        leaf: QueueKey,
        priority: Priority,
        label: Option<Arc<str>>,
        master: Master,
    ) {
        let application = Application {
            id,
            user: self.user_in(leaf, user),
            queue: leaf,
            priority,
            seniority: self.next_seniority(),
            default_label: label,
            master,
            stage: Stage::NoAttempt,
            phase: Phase::Over,
            attempt: Attempt::new(id.attempt(0), 0),
            accounts: Table::default(),
            total: Account::default(),
            changed_lanes: Lanes::new(),
            containers: Default::default(),
            requests: BTreeMap::new(),
            early_asks: BTreeMap::new(),
            named_places: 0,
            claims: 0,
            blacklist: Blacklist::default(),
            master_blacklist: Blacklist::default(),
            lanes: Table::default(),
        };
        let app = self.applications.insert(application);
        self.by_id.insert(id, app);
        self.join_queue(app);
        self.tally(app, |tally| tally.submitted += 1);
    }

    fn prepare_master(
        &mut self,
        leaf: QueueKey,
        label: Option<&Arc<str>>,
        mut asks: Vec<Ask>,
    ) -> Result<Master, Rejection> {
        if asks.is_empty() {
            return Ok(self.master_with(asks));
        }
        let is_total = |ask: &&Ask| ask.location == Location::Anywhere;
        let [total] =
            asks.iter().filter(is_total).cloned().collect::<Vec<_>>().try_into().map_err(|_| {
                let rule =
                    "Invalid resource request, exactly one resource request with * is required";
                AskError::Resource(rule.to_owned())
            })?;
        for ask in &mut asks {
            (ask.key, ask.size, ask.count) = (total.key, total.size, 1);
        }
        self.prepare_asks(leaf, label, &mut asks).map_err(|error| match error {
            AskError::QueueHasNone(message) => Rejection::Failed(Refusal(message)),
            error => error.into(),
        })?;
        Ok(self.master_with(asks))
    }

    /// The master that prepared asks describe. An unmanaged one has none.
    pub(super) fn master_with(&self, asks: Vec<Ask>) -> Master {
        let total = asks.iter().find(|ask| ask.location == Location::Anywhere);
        let size = match total {
            Some(total) => total.size,
            // `FiCaSchedulerApp` counts an unmanaged master as one of the smallest size.
            None if self.plan.kind == SchedulerKind::Capacity => self.plan.allocation.minimum,
            None => Resources::ZERO,
        };
        let partition = total.map_or(PartitionKey::DEFAULT, |total| self.partition_for(total));
        Master { asks, size, partition, is_awaited: false }
    }

    /// Whether a leaf is running, and has room for one more application of this user.
    pub(super) fn check_entry(
        &self,
        id: ApplicationId,
        user: &str,
        leaf: QueueKey,
    ) -> Result<(), Refusal> {
        let refuse = |reason: String| {
            Err(Refusal(format!(
                "org.apache.hadoop.security.AccessControlException: Queue {reason}: {id}"
            )))
        };
        let is_stopped = |(_, queue): &(_, &Queue)| queue.spec.state == QueueState::Stopped;
        if let Some((_, stopped)) = self.queues.upward(leaf).find(is_stopped) {
            return refuse(format!(
                "{} is STOPPED. Cannot accept submission of application",
                stopped.path
            ));
        }
        let Some((of_queue, of_user)) = self.maximum_applications(leaf) else { return Ok(()) };
        let queue = &self.queues[leaf];
        let (path, all) = (&queue.path, queue.applications);
        if all >= of_queue {
            return refuse(format!(
                "{path} already has {all} applications, cannot accept submission of application"
            ));
        }
        let own = queue.leaf.users.get(user).map_or(0, |&user| self.users[user].applications.len());
        if own >= of_user as usize {
            return refuse(format!(
                "{path} already has {own} applications from user {user} cannot accept submission \
                 of application"
            ));
        }
        Ok(())
    }

    /// How many applications a leaf may have, in all and of one user.
    pub(crate) fn maximum_applications(&self, leaf: QueueKey) -> Option<(u32, u32)> {
        let queue = &self.queues[leaf];
        // Hadoop exempts the leaves of a managed parent, whose capacity may be none for a while.
        let is_exempt = queue.parent.is_some_and(|parent| self.queues[parent].spec.is_managed());
        if self.plan.kind != SchedulerKind::Capacity || is_exempt {
            return None;
        }
        let partitions = self.cluster.partitions.iter();
        let fractions = partitions.map(|(key, _)| queue.limits.at(key).guarantee_fraction);
        // An absolute amount is no fraction of anything until there are nodes.
        let is_absolute = |(_, queue): (_, &Queue)| {
            matches!(queue.spec.share("").capacity.memory(), Amount::Absolute(_))
        };
        let is_unknown = self.cluster.nodes.len() == 0
            && (!self.plan.legacy_queue_mode || self.queues.upward(leaf).any(is_absolute));
        let fraction = if is_unknown { 1.0 } else { fractions.fold(0.0, f32::max) };
        let part = (self.plan.maximum_applications as f32 * fraction) as u32;
        let of_queue = queue.spec.maximum_applications.unwrap_or(part);
        let of_user = queue.spec.user_limits.as_ref().and_then(|limits| {
            Some((of_queue as f32 * (limits.minimum_percent / 100.0) * limits.factor?) as u32)
        });
        Some((of_queue, of_user.map_or(of_queue, |of_user| of_user.min(of_queue))))
    }

    pub(super) fn user_in(&mut self, leaf: QueueKey, name: Arc<str>) -> UserKey {
        let queue = &mut self.queues[leaf];
        let weight = queue.user_weight(&name);
        let add = |name: &Arc<str>| self.users.insert(User::new(name.clone(), leaf, weight));
        *queue.leaf.users.entry(name).or_insert_with_key(add)
    }

    /// Counts an application in the queue and under the user that it names.
    pub(super) fn join_queue(&mut self, app: AppKey) {
        let Application { user, queue: leaf, .. } = self.applications[app];
        self.users[user].applications.insert(app);
        self.add_tenant(user);
        self.queues.for_each_upward(leaf, |queue| queue.applications += 1);
        if self.queues[leaf].applications == 1 {
            self.queues[leaf].leaf.busy_since = self.next_seniority();
            self.note_busy_or_idle(leaf);
        }
    }

    /// The reverse of [`Scheduler::join_queue`], for an application that is out of every lineup.
    pub(super) fn leave_queue(&mut self, app: AppKey) {
        let Application { user, queue: leaf, .. } = self.applications[app];
        self.users[user].applications.remove(&app);
        if self.users[user].applications.is_empty() {
            self.policies.release(&self.users[user].tenants);
            let leaf = &mut self.queues[leaf].leaf;
            let gone = self.users.remove(user);
            leaf.users.remove(&gone.name);
            gone.lanes.keys().for_each(|lane| leaf.capped_users.remove(user, lane));
        }
        self.queues.for_each_upward(leaf, |queue| queue.applications -= 1);
        if self.queues[leaf].applications == 0 {
            self.note_busy_or_idle(leaf);
        }
    }
}
