//! Explains why a queue's policy serves others first, in that policy's own terms.

use super::keys;
use super::keys::Setting;
use crate::index::Snapshot;
use crate::orderings::Rank;
use crate::policies::{Comparison, EffectivePolicy, PathStep, Reason};
use crate::state::{Child, PartitionKey, QueueKey, Request};
use crate::wait::{WaitKind, WaitReason};

/// Adds the policies' reason to a wait for room, whose first sentence is `fact`. If a policy gives
/// the room to others, that reason replaces the wait.
pub(super) fn in_policy_terms(
    snapshot: &Snapshot,
    request: &Request,
    mut wait: WaitReason,
    fact: &str,
) -> WaitReason {
    if !snapshot.policies.is_on() {
        return wait;
    }
    let ranker = snapshot.ranker();
    let partition = request.partition;
    let scope = partition.own_scope();
    let user = snapshot.state.applications[request.application].user;
    let mut beneath = None;
    let mut reasons =
        ranker.view.path_to_root(user).filter_map(|PathStep { child, parent: queue }| {
            let below = beneath.take();
            let effective = ranker.effective_policy(&snapshot.state.queues[queue], scope)?;
            let account = ranker.view.account_of(child, partition);
            let own = ranker.own_rank(&effective, child, scope, &account, None);
            let rank = *beneath.insert(below.map_or(own, |below| effective.inherit(own, below)));
            wait_under(snapshot, &effective, queue, child, rank, partition)
        });
    let Some(first) = reasons.next() else { return wait };
    // The highest queue that holds it back decides.
    let behind = |reason: &WaitReason| reason.kind != WaitKind::NoRoom;
    let reason = reasons.fold(first, |lower, higher| if behind(&higher) { higher } else { lower });
    if behind(&reason) {
        return WaitReason { explanation: format!("{} {fact}", reason.explanation), ..reason };
    }
    wait.explanation = format!("{} {}", wait.explanation, reason.explanation);
    wait
}

/// Has a queue's policy compare a child of this rank with the first of its siblings.
fn wait_under(
    snapshot: &Snapshot,
    effective: &EffectivePolicy,
    queue: QueueKey,
    child: Child,
    rank: Rank,
    partition: PartitionKey,
) -> Option<WaitReason> {
    let members = snapshot.index.children_of(queue, partition.own_scope())?;
    let mut first_sibling = members.first()?;
    if first_sibling.member == child {
        first_sibling = members.first_wanting(&members.wanted(), Some(first_sibling.key))?;
    }
    let comparison = Comparison {
        own: snapshot.ranker().compared_child(child, partition, rank)?,
        first_sibling: snapshot.ranker().compared_child(
            first_sibling.member,
            partition,
            first_sibling.key,
        )?,
        now: snapshot.state.now,
    };
    let Reason { kind, text, parameter } = effective.explain(&comparison)?;
    let ordering = snapshot.state.queues[queue].spec.ordering.name();
    let under = match effective.policy().active_candidate() {
        Some(candidate) => format!("Under {ordering}, which has chosen {candidate},"),
        None => format!("Under {ordering},"),
    };
    let wait = WaitReason::new(kind, format!("{under} {} {text}.", comparison.own.name));
    Some(wait.with_key(keys::setting_key(snapshot.state, queue, Setting::Parameter(parameter))))
}
