//! Headroom: what an ApplicationMaster (AM) could still get. MapReduce uses it to decide when to
//! stop reducers.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, Resources};

use super::{fair, users};
use crate::calculator::round_down;
use crate::state::{Account, Application, PartitionKey, State, User};

/// How much more the application could be granted now.
pub(crate) fn headroom(state: &State, id: ApplicationId) -> Resources {
    let Some(app) = state.application(id) else { return Resources::ZERO };
    let application = &state.applications[app];
    match state.plan.kind {
        SchedulerKind::Fifo => super::free_in(state, PartitionKey::DEFAULT),
        SchedulerKind::Fair => fair_headroom(state, application),
        SchedulerKind::Capacity => {
            // As in Hadoop, only the partitions that it has asked for count, and not those that it
            // could borrow.
            let own = application.am.partition;
            let asked = application.asked_partitions.iter().copied();
            let others = asked.filter(|&key| key != own && state.cluster.partitions.contains(key));
            let is_in_use =
                |&key: &PartitionKey| application.accounts.at(key) != Account::default();
            let partitions = others.filter(is_in_use).chain([own]);
            partitions.map(|key| capacity_headroom(state, application, key)).sum()
        }
    }
}

fn capacity_headroom(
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
    let calculator = state.cluster.calculator(partition);
    let headroom = round_down(of_queue.each_min(of_user), state.plan.allocation.minimum);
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
        .map(|node| state.cluster.nodes[node].free());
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
