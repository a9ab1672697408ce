//! Headroom: what an ApplicationMaster (AM) could still get. MapReduce uses it to decide when to
//! stop reducers.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, LowerTierSupport, Resources, Tier};

use super::{fair, users};
use crate::calculator::round_down;
use crate::state::{Account, Application, ContainerTier, PartitionKey, State, User};

/// How much more the application could be granted now.
pub(crate) fn headroom(state: &State, id: ApplicationId) -> Resources {
    let Some(app) = state.application(id) else { return Resources::ZERO };
    let application = &state.applications[app];
    match application.tier {
        Tier::Guaranteed => guaranteed_headroom(state, application),
        Tier::BestEffort => lower_tier_headroom(state, application).allowed,
        Tier::Overflow => {
            // Unallocated room is free in both tiers, and can be had only once.
            let guaranteed = guaranteed_headroom(state, application);
            let lower = lower_tier_headroom(state, application);
            (guaranteed + lower.allowed).each_min(lower.free).each_max(guaranteed)
        }
    }
}

fn guaranteed_headroom(state: &State, application: &Application) -> Resources {
    match state.plan.kind {
        SchedulerKind::Fifo => super::free_in(state, PartitionKey::DEFAULT),
        SchedulerKind::Fair => fair_headroom(state, application),
        SchedulerKind::Capacity => {
            let partitions = partitions_in_use(state, application, ContainerTier::Guaranteed);
            partitions.map(|key| capacity_headroom(state, application, key)).sum()
        }
    }
}

/// As in Hadoop, only the partitions that an application has asked for count, and not those that it
/// could borrow.
fn partitions_in_use(
    state: &State,
    application: &Application,
    tier: ContainerTier,
) -> impl Iterator<Item = PartitionKey> {
    let own = application.am.partition.in_tier(tier);
    let asked = application.asked_partitions.iter().copied();
    let others = asked.filter(move |&key| {
        key != own && key.tier() == tier && state.cluster.partitions.contains(key)
    });
    let is_in_use = |&key: &PartitionKey| application.accounts.at(key) != Account::default();
    others.filter(is_in_use).chain([own])
}

/// The room for best-effort containers in an application's partitions.
#[derive(Default)]
struct LowerTierHeadroom {
    free: Resources,
    /// The part of `free` that its limits allow it.
    allowed: Resources,
}

fn lower_tier_headroom(state: &State, application: &Application) -> LowerTierHeadroom {
    let mut headroom = LowerTierHeadroom::default();
    for partition in partitions_in_use(state, application, ContainerTier::Lower) {
        let room = &state.cluster.partitions[partition].lower_tier_room;
        let free = room.free_with(LowerTierSupport::Full);
        let within_limits = room_within_limits(state, application, partition);
        let calculator = state.cluster.calculator(partition);
        headroom.free += calculator.reported(free);
        headroom.allowed += calculator.reported(free.each_min(within_limits));
    }
    headroom
}

/// How much more the maximums of its queues and the limit of its user allow an application.
fn room_within_limits(
    state: &State,
    application: &Application,
    partition: PartitionKey,
) -> Resources {
    let queue = &state.queues[application.queue];
    let user = &state.users[application.user];
    let of_queue =
        super::reachable(state, application.queue, partition) - queue.accounts.at(partition).held();
    let of_user = limit_of(state, user, partition)
        .map_or(of_queue, |limit| limit - user.accounts.at(partition).held());
    of_queue.each_min(of_user)
}

fn capacity_headroom(
    state: &State,
    application: &Application,
    partition: PartitionKey,
) -> Resources {
    let calculator = state.cluster.calculator(partition);
    let headroom = round_down(
        room_within_limits(state, application, partition),
        state.plan.allocation.minimum,
    );
    calculator.smaller(super::free_in(state, partition), calculator.reported(headroom))
}

fn fair_headroom(state: &State, application: &Application) -> Resources {
    let queue = &state.queues[application.queue];
    let partition = PartitionKey::DEFAULT;
    let limits = queue.limits.at(partition);
    let used = queue.accounts.at(partition).used;
    let hosts = application.blacklist.iter().filter(|place| !place.starts_with('/'));
    let blacklisted = hosts
        .flat_map(|host| state.cluster.nodes_at(host))
        .map(|node| state.cluster.nodes[node].guaranteed.free());
    let available =
        (super::free_in(state, partition) - blacklisted.sum()).each_min(limits.maximum - used);
    // A resource that the queue's ordering does not share out is bound by no share.
    let shared = fair::fair_calculator(state, queue).only_counted_types(Resources::UNLIMITED);
    available.each_min((limits.guarantee - used).each_max(Resources::UNLIMITED - shared))
}

pub(crate) fn limit_of(state: &State, user: &User, partition: PartitionKey) -> Option<Resources> {
    let limit = users::user_limit(state, &state.queues[user.queue], partition.own_scope())?;
    Some(users::weighted(state, &limit, user))
}
