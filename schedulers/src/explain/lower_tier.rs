//! The reasons for waiting that only the lower tier has.

use spinnery_conf::node::ReclaimSettings;
use spinnery_conf::queues::{eviction_backoff_key, tier_key};
use spinnery_records::{ContainerClass, LowerTierSupport};

use super::limit_messages::in_partition;
use crate::state::{EVICTIONS_BEFORE_BACKOFF, Request, State};
use crate::validation::TIER_TAG;
use crate::wait::{WaitKind, WaitReason};

/// The wait of a request whose containers no NodeManager of its partition can run.
pub(super) fn support_wait(state: &State, request: &Request) -> Option<WaitReason> {
    let needed = state.shapes.filter(request.shape).exclusions.needed_support;
    let partition = &state.cluster.partitions[request.partition];
    if needed == LowerTierSupport::None || partition.lower_tier_room.nodes_with(needed) > 0 {
        return None;
    }
    let class = request.scheduler_key.class_in(request.tier());
    let why = format!(
        "None of the {} nodes{} can run {class} containers. Upgrade their NodeManagers to this \
         release of Spinnery.",
        partition.node_count,
        in_partition(state, request.partition.guaranteed()),
    );
    let wait = WaitReason::new(WaitKind::NoTierSupport, why);
    Some(if class == ContainerClass::BestEffort {
        with_tier_setting(state, request, wait)
    } else {
        wait
    })
}

/// Adds to the wait of a request that no node has room for what would give it more.
pub(super) fn with_remedy(state: &State, request: &Request, mut wait: WaitReason) -> WaitReason {
    let slack = state.cluster.partitions[request.partition].slack;
    if slack.is_zero() {
        wait.explanation += " No node offers room that its containers leave unused.";
        return wait.with_key(ReclaimSettings::enabling_key());
    }
    wait.explanation +=
        &format!(" The nodes offer {} beyond their capacity.", state.types.show(slack));
    wait
}

/// Adds what has put an application's containers in the lower tier.
fn with_tier_setting(state: &State, request: &Request, mut wait: WaitReason) -> WaitReason {
    let application = &state.applications[request.application];
    match state.plan.tier_setting(&state.queues[application.queue].path) {
        Some((path, tier)) if tier == application.tier => wait.with_key(tier_key(path)),
        _ => {
            wait.explanation +=
                &format!(" The application has the tag {TIER_TAG}{}.", application.tier);
            wait
        }
    }
}

/// The wait of a request that would fit on a node which its application backs off.
pub(super) fn backoff_wait(state: &State, request: &Request) -> Option<WaitReason> {
    let filter = state.shapes.filter(request.shape);
    let evictions = state.applications[request.application].evictions.as_ref()?;
    let nodes = filter.exclusions.backed_off.iter().flat_map(|nodes| nodes.iter());
    let nodes = nodes.filter_map(|id| Some(&state.cluster.nodes[state.cluster.node(id)?]));
    let (ends_at, id) = nodes
        .filter(|node| filter.size.fits_in(&node.lower.free()))
        .filter(|node| {
            !filter.exclusions.blacklist.excludes(node)
                && request.locations.locality(node).is_some()
        })
        .filter_map(|node| Some((evictions.expiry_of(&node.id)?, &node.id)))
        .min()?;
    let why = format!(
        "Node {id} has room for {} in the lower tier, but has evicted {EVICTIONS_BEFORE_BACKOFF} \
         or more of the application's containers. The application stays off it for another {} s.",
        state.types.show(request.size),
        ends_at.since(state.time()).as_secs(),
    );
    Some(WaitReason::new(WaitKind::EvictionBackoff, why).with_key(eviction_backoff_key()))
}
