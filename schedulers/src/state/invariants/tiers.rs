//! Checks that each application waits in the tiers that it should, and for the promotions that it
//! is owed.

use spinnery_records::{ContainerClass, Tier};

use crate::invariants::{Check, check_equal, check_same_items};
use crate::state::{Application, ContainerTier, Request, SchedulerRequestKey, State, Timer};

pub(super) fn check(state: &State) -> Check {
    for queue in state.queues.all().into_iter().map(|key| &state.queues[key]) {
        check_equal(&queue.path, "tier", queue.tier, state.plan.tier_of(&queue.path))?;
    }
    for (_, application) in state.applications.iter() {
        let tier = state.queues[application.queue].tier.max(application.tagged_tier);
        check_equal(application.id, "tier", application.tier, tier)?;
        if application.has_used_lower_tier() && !state.uses_lower_tier {
            return Err(format!("{} is in the lower tier, which is not served", application.id));
        }
    }
    for (_, request) in state.requests.iter() {
        check_request(state, &state.applications[request.application], request)?;
    }
    for (key, container) in state.containers.iter() {
        if container.class == ContainerClass::BestEffort {
            let is_asked = state.promotion_of(key).is_some();
            check_equal(
                container.id,
                "automatic promotion",
                is_asked,
                state.is_owed_promotion(key),
            )?;
        }
    }
    check_promotion_lists(state)?;
    check_backoff_timers(state)
}

fn check_promotion_lists(state: &State) -> Check {
    let listed = state.cluster.nodes.iter().flat_map(|(key, node)| {
        node.promotions.iter().map(move |&(slot, shape)| (key, slot, shape))
    });
    let promotions = state.requests.iter().filter_map(|(slot, request)| {
        let SchedulerRequestKey::AutomaticPromotion(key) = request.scheduler_key else {
            return None;
        };
        Some((state.containers[key].node, slot, request.shape))
    });
    check_same_items("the nodes", "automatic promotions", listed, promotions)
}

/// Every back-off must have a timer, or it would never end.
fn check_backoff_timers(state: &State) -> Check {
    let timers = state.pending_work.timers.iter().filter_map(|&(at, timer)| match timer {
        Timer::EndBackoff(app) => Some((app, Some(at))),
        _ => None,
    });
    let backing_off = state.applications.iter().filter_map(|(app, application)| {
        let evictions = application.evictions.as_ref()?;
        evictions.backed_off().map(|_| (app, evictions.review_at))
    });
    check_same_items("the applications", "back-off timers", timers, backing_off)
}

fn check_request(state: &State, application: &Application, request: &Request) -> Check {
    let id = application.id;
    let scheduler_key = request.scheduler_key;
    match scheduler_key {
        SchedulerRequestKey::Containers(_, execution_type) => {
            let kept = &state.shapes.filter(request.shape).exclusions.backed_off;
            let backed_off = application.exclusions_for(scheduler_key, request.tier()).backed_off;
            check_equal(id, "nodes that are backed off", kept, &backed_off)?;
            for tier in ContainerTier::BOTH {
                let twin = application.requests[tier].get(&scheduler_key);
                let kept =
                    twin.map(|&slot| (state.requests[slot].size, state.requests[slot].count));
                let is_used = application.tiers_for(execution_type).contains(&tier);
                let wanted = is_used.then_some((request.size, request.count));
                check_equal(format_args!("{id} in {tier:?}"), "request", kept, wanted)?;
            }
            Ok(())
        }
        SchedulerRequestKey::Growth(key) => {
            let partition = state.partition_of(&state.containers[key]);
            check_equal(id, "partition of a growth", request.partition, partition)
        }
        SchedulerRequestKey::AutomaticPromotion(key) | SchedulerRequestKey::Promotion(key) => {
            if application.tier == Tier::BestEffort {
                return Err(format!("{id} is best-effort, and waits for a promotion"));
            }
            let container = &state.containers[key];
            let partition = state.cluster.nodes[container.node].partition;
            let kept = (request.partition, request.size, state.promotion_of(key).is_some());
            check_equal(container.id, "promotion", kept, (partition, container.size, true))
        }
    }
}
