//! Recounts the totals of applications, users and queues, from the containers and requests upward.

use std::fmt::{Debug, Display};

use spinnery_records::{Resources, Tier};

use crate::collections::Table;
use crate::invariants::{Check, check_equal};
use crate::state::{
    Account, AdmissionState, Application, ApplicationCounts, AskingUsersUsage, ByTier,
    ContainerTier, MetricsState, PartitionKey, Queue, State, User,
};

type ByPartition<T> = Table<PartitionKey, T>;

/// Each level is checked before the next adds it up, so a corrupt total never enters a sum.
pub(super) fn check(state: &State) -> Check {
    state.applications.iter().try_for_each(|(_, app)| check_application(state, app))?;
    state.users.iter().try_for_each(|(_, user)| check_user(state, user))?;
    for key in state.queues.all().into_iter().rev() {
        let queue = &state.queues[key];
        check_leaf(state, queue)?;
        check_queue(state, queue)?;
        check_application_counts(state, queue)?;
    }
    // An application that moves leaves its counts behind, so this holds only for the root.
    let counts = &state.queues[state.queues.root].counts;
    let live = counts.allocated.checked_sub(counts.released);
    let containers = Some(state.containers.len() as u64);
    check_equal("the root queue", "containers granted and not released", live, containers)
}

fn check_application(state: &State, application: &Application) -> Check {
    let id = application.id;
    let mut accounts = ByPartition::<Account>::default();
    for &key in application.containers.values() {
        let container = &state.containers[key];
        let partition = state.partition_of(container);
        *accounts.at_mut(partition) += &Account::container(container);
    }
    let mut named_locations = 0;
    for &slot in application.requests.values().flat_map(|requests| requests.values()) {
        let request = &state.requests[slot];
        if request.reservations.len() > request.count as usize {
            return Err(format!("{id} has more reservations than it has asked for containers"));
        }
        let account = accounts.at_mut(request.partition);
        *account += &Account::pending(request.size, request.count);
        request.reservations.iter().for_each(|_| *account += &Account::reserved(request.size));
        named_locations += request.locations.len();
    }
    let mut totals = ByTier::<Account>::default();
    accounts.iter().for_each(|(partition, account)| totals[partition.tier()] += account);
    let reservations = ByTier::new(|tier| totals[tier].reserved_containers);
    check_by_partition(id, "account", &application.accounts, &accounts)?;
    check_equal(id, "total", application.total, totals[ContainerTier::Guaranteed])?;
    check_equal(id, "reservations", application.reservations, reservations)?;
    check_equal(id, "named hosts and racks", application.named_locations, named_locations)
}

fn check_user(state: &State, user: &User) -> Check {
    let name = format_args!("user {} in {}", user.name, state.queues[user.queue].path);
    let partitions = &state.cluster.partitions;
    let mut accounts = ByPartition::<Account>::default();
    let mut ams = ByPartition::<Resources>::default();
    let mut runnable = 0;
    let mut active = 0;
    let mut asking = ByTier::<u32>::default();
    for application in user.applications.iter().map(|&app| &state.applications[app]) {
        for (partition, account) in application.accounts.iter() {
            // The account of a partition that is gone has been found empty.
            if partitions.contains(partition) {
                partitions
                    .accounted_under(partition)
                    .for_each(|key| *accounts.at_mut(key) += account);
            }
        }
        match application.admission_state {
            AdmissionState::NoAttempt | AdmissionState::NonRunnable => {}
            AdmissionState::Runnable => runnable += 1,
            AdmissionState::Active => {
                active += 1;
                *ams.at_mut(application.am.partition) += application.am.size;
            }
        }
        for tier in ContainerTier::BOTH {
            asking[tier] += u32::from(application.is_asking(tier));
        }
    }
    check_by_partition(name, "account", &user.accounts, &accounts)?;
    check_by_partition(name, "resources of ApplicationMasters", &user.ams, &ams)?;
    check_equal(name, "runnable applications", user.runnable, runnable)?;
    check_equal(name, "active applications", user.active, active)?;
    check_equal(name, "asking applications", user.asking, asking)
}

/// Checks the totals over a queue's own users, of which a parent has none.
fn check_leaf(state: &State, queue: &Queue) -> Check {
    let Queue { path, leaf, .. } = queue;
    let mut ams = ByPartition::<Resources>::default();
    let mut usage = ByPartition::<AskingUsersUsage>::default();
    for (partition, kept) in leaf.asking_users_usage.iter() {
        *usage.at_mut(partition) = AskingUsersUsage::of([].into_iter(), kept.basis());
    }
    let mut asking_weight = ByTier::<u64>::default();
    let mut competitors = 0;
    for user in users_of(state, queue) {
        user.ams.iter().for_each(|(partition, &size)| *ams.at_mut(partition) += size);
        competitors += u32::from(user.competes_for_ams());
        for tier in ContainerTier::BOTH.into_iter().filter(|&tier| user.asking[tier] > 0) {
            asking_weight[tier] = asking_weight[tier].saturating_add(user.weight_in_millionths());
            for (partition, account) in user.accounts.iter().filter(|(key, _)| key.tier() == tier) {
                let total = usage.at_mut(partition);
                total.add(account, total.basis());
            }
        }
    }
    check_by_partition(path, "resources of ApplicationMasters", &leaf.ams, &ams)?;
    check_by_partition(path, "asking users' usage", &leaf.asking_users_usage, &usage)?;
    check_equal(path, "asking users' weight", leaf.asking_weight, asking_weight)?;
    check_equal(path, "users who compete for ApplicationMasters", leaf.competitors, competitors)
}

fn check_queue(state: &State, queue: &Queue) -> Check {
    let mut accounts = ByPartition::<Account>::default();
    let mut add = |part: &ByPartition<Account>| {
        part.iter().for_each(|(partition, account)| *accounts.at_mut(partition) += account);
    };
    let mut applications = 0;
    let mut running = 0;
    let is_running_best_effort = |application: &&Application| {
        application.tier == Tier::BestEffort
            && application.admission_state >= AdmissionState::Runnable
    };
    let own = state.applications_of(queue.key).map(|app| &state.applications[app]);
    let mut best_effort = own.filter(is_running_best_effort).count() as u32;
    for child in queue.children.iter().map(|&child| &state.queues[child]) {
        add(&child.accounts);
        applications += child.applications;
        running += child.running;
        best_effort += child.running_best_effort;
    }
    for user in users_of(state, queue) {
        add(&user.accounts);
        applications += user.applications.len() as u32;
        running += user.runnable + user.active;
    }
    check_by_partition(&queue.path, "account", &queue.accounts, &accounts)?;
    check_equal(&queue.path, "applications", queue.applications, applications)?;
    check_equal(&queue.path, "running applications", queue.running, running)?;
    check_equal(&queue.path, "best-effort applications", queue.running_best_effort, best_effort)
}

/// Checks the gauges among a queue's metrics. Its counters have no records to be recounted from.
fn check_application_counts(state: &State, queue: &Queue) -> Check {
    let mut all = ApplicationCounts::default();
    let mut unmanaged = ApplicationCounts::default();
    let add = |total: &mut ApplicationCounts, part: ApplicationCounts| {
        total.pending += part.pending;
        total.running += part.running;
    };
    for child in queue.children.iter().map(|&child| &state.queues[child]) {
        add(&mut all, child.counts.applications);
        add(&mut unmanaged, child.counts.unmanaged);
    }
    for application in state.applications_of(queue.key).map(|app| &state.applications[app]) {
        all.shift(MetricsState::Uncounted, application.metrics_state);
        if application.am.asks.is_empty() {
            unmanaged.shift(MetricsState::Uncounted, application.metrics_state);
        }
    }
    let Queue { path, counts, .. } = queue;
    check_equal(path, "pending attempts", counts.applications.pending, all.pending)?;
    check_equal(path, "running attempts", counts.applications.running, all.running)?;
    check_equal(path, "pending unmanaged attempts", counts.unmanaged.pending, unmanaged.pending)?;
    check_equal(path, "running unmanaged attempts", counts.unmanaged.running, unmanaged.running)
}

fn users_of<'a>(state: &'a State, queue: &'a Queue) -> impl Iterator<Item = &'a User> {
    queue.leaf.users.values().map(|&user| &state.users[user])
}

/// Compares the partitions that either table has, which are mostly far fewer than the cluster's.
fn check_by_partition<T: Copy + Debug + Default + PartialEq>(
    owner: impl Display,
    what: &str,
    kept: &ByPartition<T>,
    recounted: &ByPartition<T>,
) -> Check {
    let mut keys = kept.keys().chain(recounted.keys());
    keys.try_for_each(|key| check_equal(&owner, what, kept.at(key), recounted.at(key)))
}
