//! The Capacity Scheduler's limit on each user of a leaf, after `UsersManager.computeUserLimit`.

use spinnery_records::Resources;

use super::{Limit, LimitCheck, UserLimitCause};
use crate::calculator::{ResourceCalculator, round_down, round_up, scale, scale_up};
use crate::state::{Account, NodeScope, Queue, State, User, UserKey, UsersTotal};

/// A leaf's user limit, for a user of weight 1.
#[derive(Clone, Copy)]
pub(crate) struct UserLimit {
    unweighted: Resources,
    cause: UserLimitCause,
    /// A user whose dominant share is at most this times their weight is never refused, even if
    /// rounding puts the limit below what they hold. It is the asking users' mean share for each
    /// unit of weight where sharing sets the limit, and otherwise 0.
    exempt_share_per_weight: f64,
}

/// The limit that holds among the users who are asking for more, if the leaf limits users.
pub(crate) fn user_limit(state: &State, leaf: &Queue, scope: NodeScope) -> Option<UserLimit> {
    let held = leaf.accounts.get(scope.partition()).map_or(Resources::ZERO, Account::held);
    let of_asking = leaf.leaf.asking_users_usage.at(scope.partition()).held;
    user_limit_from(
        state,
        leaf,
        scope,
        held,
        Some(of_asking),
        leaf.leaf.asking_weight[scope.tier()],
    )
}

/// Like [`user_limit`], but without reservations, so that those for preemption cannot raise
/// it.
pub(crate) fn unreserved_user_limit(
    state: &State,
    leaf: &Queue,
    scope: NodeScope,
) -> Option<UserLimit> {
    let used = leaf.accounts.at(scope.partition()).used;
    let of_asking = leaf.leaf.asking_users_usage.at(scope.partition()).used;
    user_limit_from(
        state,
        leaf,
        scope,
        used,
        Some(of_asking),
        leaf.leaf.asking_weight[scope.tier()],
    )
}

/// The limit that would hold if every user of the leaf were asking.
pub(crate) fn limit_among_all_users(
    state: &State,
    leaf: &Queue,
    scope: NodeScope,
) -> Option<UserLimit> {
    let weights = leaf.leaf.users.values().map(|&user| state.users[user].weight_in_millionths());
    user_limit_from(
        state,
        leaf,
        scope,
        leaf.accounts.at(scope.partition()).used,
        None,
        weights.sum(),
    )
}

/// The limit is the greater of an equal part and `minimum-user-limit-percent` of the current
/// capacity, up to a cap.
///
/// The equal part is what the asking users hold plus one minimum allocation, or the current capacity
/// if `of_asking` is `None`, divided by the users' total weight. The cap is `user-limit-factor` times
/// the queue's capacity, or else its maximum.
fn user_limit_from(
    state: &State,
    leaf: &Queue,
    scope: NodeScope,
    held: Resources,
    of_asking: Option<UsersTotal>,
    total_weight_in_millionths: u64,
) -> Option<UserLimit> {
    let settings = leaf.spec.user_limits.as_ref()?;
    let is_lower = scope.tier().is_lower();
    // The lower tier ignores `user-limit-factor`, so with a `minimum-user-limit-percent` of 100
    // nothing but the queue's maximum limits a user.
    if is_lower && settings.minimum_percent >= 100.0 {
        return None;
    }
    let partition = scope.partition();
    let minimum = state.plan.allocation.minimum;
    let calculator = state.cluster.calculator(partition);
    let guarantee = leaf.limits.get(partition).map_or(Resources::ZERO, |limits| limits.guarantee);
    let capacity = calculator.larger(guarantee, minimum);

    // A queue that has outgrown its guarantee divides what it holds, and a little more.
    let held = round_up(scale_up(calculator.total, calculator.share(held)), minimum);
    let current = if calculator.exceeds(capacity, held) { capacity } else { held + minimum };
    let held_by_asking = of_asking.map(|total| total.to_divide(&calculator));
    let equal_part = match total_weight_in_millionths {
        0 => Resources::ZERO,
        weights => {
            scale_up(held_by_asking.map_or(current, |held| held + minimum), 1e6 / weights as f64)
        }
    };
    let least_part = scale_up(current, f64::from(settings.minimum_percent) / 100.0);
    let part = calculator.larger(equal_part, least_part);

    let (cap, cause) = match settings.factor {
        Some(factor) if !scope.borrows() && !is_lower && !guarantee.is_zero() => {
            (scale(capacity, factor.into()), UserLimitCause::Factor)
        }
        _ => (round_down(state.maximum_in(leaf, scope), minimum), UserLimitCause::Maximum),
    };
    let (limit, cause) =
        if calculator.exceeds(cap, part) { (part, UserLimitCause::Sharing) } else { (cap, cause) };
    let exempt_share_per_weight = match held_by_asking {
        Some(held) if cause == UserLimitCause::Sharing && total_weight_in_millionths > 0 => {
            calculator.share(held) * (1.0 + 1e-9) * 1e6 / total_weight_in_millionths as f64
        }
        _ => 0.0,
    };
    Some(UserLimit { unweighted: round_up(limit, minimum), cause, exempt_share_per_weight })
}

pub(crate) fn weighted(state: &State, limit: &UserLimit, user: &User) -> Resources {
    round_down(scale(limit.unweighted, user.weight.into()), state.plan.allocation.minimum)
}

pub(crate) fn check_user_limit(state: &State, user: UserKey, scope: NodeScope) -> LimitCheck {
    let user = &state.users[user];
    let limit = user_limit(state, &state.queues[user.queue], scope);
    limit.map_or(Ok(()), |limit| check_user_against(state, user, scope, &limit))
}

pub(crate) fn check_user_against(
    state: &State,
    user: &User,
    scope: NodeScope,
    limit: &UserLimit,
) -> LimitCheck {
    let held = user.accounts.get(scope.partition()).map_or(Resources::ZERO, Account::held);
    if is_above(state, limit, user, held, &state.cluster.calculator(scope.partition())) {
        let cause = limit.cause;
        return Err(Limit::User {
            held,
            limit: weighted(state, limit, user),
            cause,
            weight: user.weight,
        }
        .into());
    }
    Ok(())
}

/// Whether a user who holds `held` is above the limit. As in `AbstractLeafQueue.canAssignToUser`,
/// only a user who is already above the limit is refused, so the last container may overshoot it.
pub(crate) fn is_above(
    state: &State,
    limit: &UserLimit,
    user: &User,
    held: Resources,
    calculator: &ResourceCalculator,
) -> bool {
    calculator.exceeds(held, weighted(state, limit, user))
        && calculator.share(held)
            > limit.exempt_share_per_weight * user.weight_in_millionths() as f64 / 1e6
}
