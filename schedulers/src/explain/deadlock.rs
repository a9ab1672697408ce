//! Distinguishes a wait that will never end from one that only takes long.
//!
//! An ApplicationMaster keeps its container until its application ends. Where nothing but
//! ApplicationMasters runs, and each of them waits for a container, nothing will ever free room.

use spinnery_records::Tier;

use super::keys::Setting;
use super::{keys, limit_messages};
use crate::limits::Limit;
use crate::state::{Account, AppKey, Application, ContainerTier, Queue, Request, State};
use crate::wait::{WaitKind, WaitReason};

/// The deadlock that a request is in, if it is in one. `limit` is what stops it, or `None` if it
/// only lacks room.
pub(super) fn deadlock_wait(
    state: &State,
    request: &Request,
    limit: Option<&Limit>,
) -> Option<WaitReason> {
    let application = &state.applications[request.application];
    // Nodes may yet report slack, so an application that can use the lower tier is never stuck.
    if request.tier().is_lower() {
        return None;
    }
    let partition = request.partition;
    let user = &state.users[application.user];
    let root = state.queues.root;
    let has_only_ams =
        |account: &Account| !account.am_used.is_zero() && account.am_used == account.held();
    let in_queue = |queue: &Queue, key| {
        let account = queue.accounts.at(partition);
        let leaves = || state.queues.downward(key).into_iter();
        let all_wait = || all_wait(state, leaves().flat_map(|leaf| state.applications_of(leaf)));
        (has_only_ams(&account) && all_wait()).then_some(account)
    };
    let (account, place) = match limit {
        Some(&Limit::QueueMaximum { queue: key, .. }) => {
            let queue = &state.queues[key];
            (in_queue(queue, key)?, format!("under the maximum of queue {}", queue.path))
        }
        // Another user's end may raise the limit, so the whole queue has to be stuck.
        Some(Limit::User { .. }) => {
            in_queue(&state.queues[application.queue], application.queue)?;
            (user.accounts.at(partition), format!("under the limit of user {}", user.name))
        }
        _ => {
            let account = in_queue(&state.queues[root], root)?;
            let available_nodes = &state.cluster.partitions[partition].available_nodes;
            if available_nodes.nodes_with_room(*state.shapes.size(request.shape)).next().is_some() {
                return None;
            }
            (account, format!("on any node{}", limit_messages::in_partition(state, partition)))
        }
    };
    let why = format!(
        "This is a deadlock. Nothing but ApplicationMasters runs here: {} of them hold {}, and \
         each waits for a container. They leave no room for {} {place}. Kill one of their \
         applications, or add capacity. To keep it from recurring, let fewer ApplicationMasters \
         run at once, or make them or their containers smaller.",
        account.containers,
        state.types.show(account.am_used),
        state.types.show(request.size),
    );
    let key = keys::setting_key(state, application.queue, Setting::AmFraction(partition));
    Some(WaitReason::new(WaitKind::Deadlock, why).with_key(key))
}

/// Whether every one of these applications that holds anything has only its ApplicationMaster,
/// and asks for more. One that has a worker in any partition, can get one in the lower tier, or
/// asks for nothing, may yet end.
fn all_wait(state: &State, mut applications: impl Iterator<Item = AppKey>) -> bool {
    let waits = |application: &Application| {
        let total = &application.total;
        let has_only_am =
            application.containers.len() == total.containers && total.used == total.am_used;
        let needs_guaranteed = application.tier == Tier::Guaranteed
            && application.is_asking(ContainerTier::Guaranteed);
        total.containers == 0 || (has_only_am && needs_guaranteed)
    };
    applications.all(|app| waits(&state.applications[app]))
}
