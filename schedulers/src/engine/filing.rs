//! Keeps totals and lineups true after a change, along one path from a request to the root.

use smallvec::smallvec;
use spinnery_conf::queues::{Ordering, SchedulerKind};
use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use crate::books::{
    Account, AppKey, Application, AskingUse, Child, Lane, Lanes, PartitionKey, Queue, QueueKey,
    Request, RequestSlot, Stage, UserKey, Want, Wants,
};
use crate::orderings::{Contender, Rank, application_weight, rank};
use crate::{Scheduler, work};

/// A release may raise the user limit over thousands of users, and the next grant lower it again.
/// So where more than this many are capped, they come back in line two at a time, those who hold
/// least first, for as long as the limit allows.
const MOST_UNCAPPED_TOGETHER: usize = 16;

impl Scheduler {
    /// Adds to the accounts of an application, its user and its queues. Refiling is left to the
    /// caller, who may have more to change.
    pub(super) fn charge(&mut self, app: AppKey, partition: PartitionKey, amount: &Account) {
        if !amount.pending.is_zero() {
            self.policies.note_change();
        }
        self.post(app, partition, amount, |to, amount| *to += amount);
    }

    pub(super) fn refund(&mut self, app: AppKey, partition: PartitionKey, amount: &Account) {
        self.post(app, partition, amount, |to, amount| *to -= amount);
    }

    fn post(
        &mut self,
        app: AppKey,
        partition: PartitionKey,
        amount: &Account,
        to_account: impl Fn(&mut Account, &Account),
    ) {
        let application = &mut self.applications[app];
        to_account(application.accounts.at_mut(partition), amount);
        to_account(&mut application.total, amount);
        let user = &mut self.users[application.user];
        for counted_in in self.cluster.partitions.counting(partition) {
            if !application.changed_lanes.contains(&counted_in.own_lane()) {
                application.changed_lanes.push(counted_in.own_lane());
            }
            let account = user.accounts.at_mut(counted_in);
            if user.asking > 0 && !amount.held().is_zero() {
                let total = self.queues[user.queue].leaf.asking_use.at_mut(counted_in);
                total.remove(account);
                to_account(account, amount);
                total.add(account, self.cluster.counted_capacity(counted_in));
            } else {
                to_account(account, amount);
            }
            let post = |queue: &mut Queue| to_account(queue.accounts.at_mut(counted_in), amount);
            self.queues.for_each_upward(user.queue, post);
        }
        self.touch(self.applications[app].user, partition);
    }

    /// Runs a change that may start or end an application's asking, which its user's limit and
    /// those of the other users depend on.
    pub(super) fn tracking_asking(&mut self, app: AppKey, change: impl FnOnce(&mut Application)) {
        let application = &mut self.applications[app];
        let was_asking = application.is_asking();
        change(application);
        let user = &mut self.users[application.user];
        let user_was_asking = user.asking > 0;
        let competed = user.competes_for_masters();
        user.asking = user.asking + u32::from(application.is_asking()) - u32::from(was_asking);
        if user_was_asking == (user.asking > 0) {
            return;
        }
        let leaf = &mut self.queues[user.queue].leaf;
        leaf.recount_competitor(competed, user);
        for (partition, account) in user.accounts.iter() {
            let total = leaf.asking_use.at_mut(partition);
            if user_was_asking {
                total.remove(account);
            } else if !account.held().is_zero() {
                total.add(account, self.cluster.counted_capacity(partition));
            }
        }
        if user_was_asking {
            leaf.asking_weight -= user.fixed_weight();
        } else {
            leaf.asking_weight += user.fixed_weight();
        }
    }

    /// Files a request in its application's lineups. The application is still to be refiled.
    pub(crate) fn refile_request(&mut self, slot: RequestSlot) {
        let request = &self.requests[slot];
        for lane in self.cluster.partitions.lanes_of(request.partition) {
            work::count(1);
            let wants = self.request_wants(request, lane);
            let place = (!wants.is_empty()).then_some((request.purpose, wants));
            let standing = self.applications[request.application].lanes.at_mut(lane);
            standing.members.refile(slot, Some(request.purpose), place);
        }
    }

    pub(crate) fn request_wants(&self, request: &Request, lane: Lane) -> Wants {
        let mut wants = Wants::default();
        // A claim has the first turn at room in its own partition, but cannot follow to another.
        let count = if lane.borrows() { request.count } else { request.unclaimed() };
        if count == 0 || request.asleep_in.contains(&lane) {
            return wants;
        }
        if !lane.borrows() || self.may_borrow(request) {
            wants.insert(Want::Take(request.shape));
        }
        let is_overdue =
            || self.overdue_above(request.application, request.partition).next().is_some();
        if !lane.borrows() && (self.is_large_enough_to_reserve(request) || is_overdue()) {
            wants.insert(Want::Reserve(request.shape));
        }
        wants
    }

    /// Files an application, its user and its queues by their present figures.
    pub(crate) fn refile(&mut self, app: AppKey) {
        self.refile_application(app);
        let application = &mut self.applications[app];
        let (user, leaf) = (application.user, application.queue);
        // Only these can have changed, however many labels the queues are asked for.
        let mut lanes = std::mem::take(&mut application.changed_lanes);
        lanes.extend(application.lanes.keys());
        self.refile_user(user);
        self.refile_path(leaf, lanes);
    }

    /// Refiles a leaf and the queues above it after a change that may have lifted their limits.
    fn refile_path(&mut self, leaf: QueueKey, mut lanes: Lanes) {
        self.uncap_users(leaf, &mut lanes);
        lanes.sort_unstable();
        lanes.dedup();
        let mut next = Some(leaf);
        while let Some(queue) = next {
            lanes.iter().for_each(|&lane| self.unblock_and_refile(queue, lane));
            next = self.queues[queue].parent;
        }
        self.agenda.changed = true;
    }

    /// Refiles all the queues from `top` down and up, after their limits changed.
    pub(super) fn refile_beneath(&mut self, top: QueueKey) {
        for queue in self.queues.downward(top).into_iter().rev() {
            // Only dominant shares and the limit on reservations move with the cluster's size.
            let Queue { spec, accounts, .. } = &self.queues[queue];
            let has_claims = accounts.values().any(|account| !account.reserved.is_zero());
            if has_claims
                || spec.ordering.is_policy()
                || matches!(spec.ordering, Ordering::Drf { .. })
            {
                self.refile_members(queue);
            }
            self.recount_asking_use(queue);
            self.uncap_all_users(queue);
            for lane in self.queues[queue].lanes.keys() {
                self.unblock_and_refile(queue, lane);
            }
        }
        self.refile_path(top, self.queues[top].lanes.keys().collect());
    }

    /// A user's dominant resource may change with the size of the partition.
    fn recount_asking_use(&mut self, key: QueueKey) {
        let leaf = &mut self.queues[key].leaf;
        for partition in leaf.asking_use.keys() {
            let total = leaf.asking_use.at_mut(partition);
            if total.is_empty() || total.basis() == self.cluster.counted_capacity(partition) {
                continue;
            }
            work::count(leaf.users.len());
            let users = leaf.users.values().map(|&user| &self.users[user]);
            let asking = users.filter(|user| user.asking > 0);
            let accounts = asking.map(|user| user.accounts.at(partition));
            *total = AskingUse::of(accounts, self.cluster.counted_capacity(partition));
        }
    }

    /// Refiles the applications and users of a leaf, but not the leaf.
    pub(super) fn refile_members(&mut self, leaf: QueueKey) {
        let applications: Vec<AppKey> = self.applications_of(leaf).collect();
        applications.into_iter().for_each(|app| self.refile_application(app));
        let users: Vec<UserKey> = self.queues[leaf].leaf.users.values().copied().collect();
        users.into_iter().for_each(|user| self.refile_user(user));
    }

    /// Takes a user who is above the limit out of line, until that is no longer so.
    pub(super) fn cap_user(&mut self, user: UserKey, lane: Lane) {
        let leaf = self.users[user].queue;
        self.users[user].lanes.at_mut(lane).blocked = true;
        self.refile_user(user);
        self.refile_path(leaf, smallvec![lane]);
    }

    /// Keeps what room a queue has left for the request that is first in it and needs more. The
    /// queue stays out of line until anything beneath it changes.
    pub(super) fn stall_queue(&mut self, queue: QueueKey, lane: Lane) {
        self.queues[queue].lanes.at_mut(lane).blocked = true;
        let upward: Vec<QueueKey> = self.queues.upward(queue).map(|(key, _)| key).collect();
        upward.into_iter().for_each(|queue| self.refile_queue(queue, lane));
    }

    fn refile_application(&mut self, app: AppKey) {
        for lane in self.applications[app].lanes.keys() {
            work::count(1);
            let place = self.application_place(&self.applications[app], lane);
            let application = &mut self.applications[app];
            let filed = application.lanes.at_mut(lane).move_to(&place);
            self.users[application.user].lanes.at_mut(lane).members.refile(app, filed, place);
        }
    }

    pub(crate) fn application_place(
        &self,
        application: &Application,
        lane: Lane,
    ) -> Option<(Rank, Wants)> {
        let mut wants = application.lanes.get(lane)?.members.wants();
        if application.claims > 0 && application.claims >= self.reservable_nodes() {
            wants.drop_reservations();
        }
        let is_in_line = !wants.is_empty() && application.stage == Stage::Active;
        is_in_line.then(|| (self.application_rank(application, lane.partition()), wants))
    }

    pub(crate) fn application_rank(
        &self,
        application: &Application,
        partition: PartitionKey,
    ) -> Rank {
        let (ordering, total) = (&self.queues[application.queue].spec.ordering, &application.total);
        let contender = Contender {
            held: total.held(),
            demand: total.demand(),
            guarantee: Resources::ZERO,
            minimum: Resources::ZERO,
            weight: application_weight(ordering, total.demand()),
            priority: application.priority,
            seniority: application.seniority,
        };
        rank(ordering, &contender, &self.cluster.measure(partition))
    }

    pub(crate) fn refile_user(&mut self, key: UserKey) {
        for lane in self.users[key].lanes.keys() {
            work::count(1);
            if self.users[key].lanes.at_mut(lane).blocked {
                self.recap_user(key, lane);
            }
            let place = self.user_place(key, lane);
            let user = &mut self.users[key];
            let filed = user.lanes.at_mut(lane).move_to(&place);
            let members = &mut self.queues[user.queue].lanes.at_mut(lane).members;
            members.refile(Child::User(key), filed, place);
        }
    }

    /// Under Hadoop's orderings a user stands where the user's first application would.
    pub(crate) fn user_place(&self, key: UserKey, lane: Lane) -> Option<(Rank, Wants)> {
        let (user, leaf) = (&self.users[key], &self.queues[self.users[key].queue]);
        let applications = &user.lanes.get(lane).filter(|standing| !standing.blocked)?.members;
        let (first, wants) = (applications.first_key()?, applications.wants());
        match self.rule_in(leaf, lane) {
            Some(rule) => self.place_under(&rule, leaf, Child::User(key), lane, wants),
            None => Some((first, wants)),
        }
    }

    /// Keeps a capped user in order among the others, after a change to what the user holds.
    fn recap_user(&mut self, key: UserKey, lane: Lane) {
        let user = &self.users[key];
        let held = user.accounts.at(lane.partition()).held();
        let shares = self.cluster.measure(lane.partition()).shares(held);
        self.queues[user.queue].leaf.capped_users.insert(key, user, lane, shares);
    }

    /// Puts the users back in line who are no longer above the limit, and adds their lanes.
    fn uncap_users(&mut self, leaf: QueueKey, lanes: &mut Lanes) {
        let queue = &self.queues[leaf];
        if queue.leaf.capped_users.is_empty() {
            return;
        }
        let is_crowd = queue.leaf.capped_users.len() > MOST_UNCAPPED_TOGETHER;
        let most = if is_crowd { 2 } else { MOST_UNCAPPED_TOGETHER };
        let mut freed = Vec::new();
        for (lane, users) in queue.leaf.capped_users.groups() {
            work::count(1);
            let limit = self.user_limit(queue, lane);
            let is_within = |&user: &UserKey| {
                let check = |limit| self.check_user_against(&self.users[user], lane, &limit);
                limit.is_none_or(|limit| check(limit).is_ok())
            };
            freed.extend(users.take(most).take_while(is_within).map(|user| (user, lane)));
        }
        if is_crowd && !freed.is_empty() {
            self.agenda.to_uncap.insert(leaf);
        }
        lanes.extend(freed.iter().map(|&(_, lane)| lane));
        self.uncap(leaf, freed);
    }

    /// Goes on with a leaf that may have more users to uncap, and says whether there was one.
    pub(super) fn uncap_more_users(&mut self) -> bool {
        let leaf = self.agenda.to_uncap.pop_first();
        leaf.map(|leaf| self.refile_path(leaf, Lanes::new())).is_some()
    }

    /// For a change that may have put the capped users out of order. Those who are still above the
    /// limit are capped again when their turn comes.
    pub(super) fn uncap_all_users(&mut self, leaf: QueueKey) {
        self.uncap(leaf, self.queues[leaf].leaf.capped_users.all());
    }

    fn uncap(&mut self, leaf: QueueKey, users: Vec<(UserKey, Lane)>) {
        for (user, lane) in users {
            self.queues[leaf].leaf.capped_users.remove(user, lane);
            self.users[user].lanes.at_mut(lane).blocked = false;
            self.refile_user(user);
        }
    }

    fn unblock_and_refile(&mut self, queue: QueueKey, lane: Lane) {
        if self.queues[queue].lanes.get(lane).is_some() {
            self.queues[queue].lanes.at_mut(lane).blocked = false;
            self.refile_queue(queue, lane);
        }
    }

    pub(crate) fn refile_queue(&mut self, key: QueueKey, lane: Lane) {
        self.agenda.open_lanes.insert(lane);
        let Some(parent) = self.queues[key].parent else { return };
        work::count(1);
        let place = self.queue_place(key, &self.queues[parent], lane);
        let filed = self.queues[key].lanes.at_mut(lane).move_to(&place);
        self.queues[parent].lanes.at_mut(lane).members.refile(Child::Queue(key), filed, place);
    }

    pub(crate) fn queue_place(
        &self,
        key: QueueKey,
        parent: &Queue,
        lane: Lane,
    ) -> Option<(Rank, Wants)> {
        let queue = &self.queues[key];
        let wants = Some(self.queue_wants(queue, lane)).filter(|wants| !wants.is_empty())?;
        if let Some(rule) = self.rule_in(parent, lane) {
            return self.place_under(&rule, parent, Child::Queue(key), lane, wants);
        }
        let account = queue.accounts.at(lane.partition());
        let limits = queue.limits.at(lane.partition());
        let contender = Contender {
            held: account.held(),
            demand: account.demand().each_min(limits.maximum),
            guarantee: limits.guarantee,
            minimum: limits.minimum,
            weight: limits.weight.into(),
            priority: queue.spec.priority,
            seniority: queue.seniority,
        };
        let measure = self.cluster.measure(lane.partition());
        Some((rank(&parent.spec.ordering, &contender, &measure), wants))
    }

    /// What is wanted beneath a queue and allowed by its maximum.
    pub(super) fn queue_wants(&self, queue: &Queue, lane: Lane) -> Wants {
        let Some(standing) = queue.lanes.get(lane).filter(|s| !s.blocked && !s.members.is_empty())
        else {
            return Wants::default();
        };
        let maximum = self.maximum_in(queue, lane);
        let account = queue.accounts.get(lane.partition());
        let room = maximum - account.map_or(Resources::ZERO, Account::held);
        // Under Capacity a request that is too large for the room still takes its turn, and keeps
        // the room from those behind it. Under Fair it is passed over.
        let keeps_room = self.plan.kind == SchedulerKind::Capacity && room.memory_mb() > 0;
        // Not if it would have to wait for ApplicationMasters, which may need that room to finish.
        let beside_masters = maximum - account.map_or(Resources::ZERO, |account| account.am_used);
        let bound_of_reservations = if keeps_room { &beside_masters } else { &room };
        let mut wants = standing.members.wants();
        wants.retain(|want| match want {
            Want::Take(shape) => self.shapes.size(shape).fits_in(&room),
            Want::Reserve(shape) => self.shapes.size(shape).fits_in(bound_of_reservations),
        });
        wants
    }

    pub(super) fn is_large_enough_to_reserve(&self, request: &Request) -> bool {
        let (settings, size) = (&self.plan.reservations, request.size);
        let is_large = || {
            let queue = &self.queues[self.applications[request.application].queue];
            let smallest = self.fair_measure(queue).counted(settings.smallest_request);
            (0..MAX_RESOURCE_TYPES).any(|kind| (1..=size[kind]).contains(&smallest[kind]))
        };
        settings.node_fraction > 0.0 && (settings.smallest_request.is_zero() || is_large())
    }

    /// How many nodes one application may have claimed.
    fn reservable_nodes(&self) -> usize {
        (self.cluster.nodes.len() as f32 * self.plan.reservations.node_fraction).ceil() as usize
    }
}
