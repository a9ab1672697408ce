//! The queues' limits in the lower tier, which follow from those in the guaranteed tier.
//!
//! | Setting | In the lower tier |
//! |---|---|
//! | Capacity, weight | The same fraction, of the room that the tier has. At 0, what others leave |
//! | Maximum | The same amount, counted apart. One that covers the whole partition is no limit, as the tier may be larger than that |
//! | Minimum | Only for a best-effort queue, since any other has had it in the guaranteed tier |
//! | `user-limit-factor` | Does not hold, as it protects guarantees and the tier has none |
//! | `minimum-user-limit-percent` | The same |

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{Resources, Tier};

use super::fair;
use crate::calculator::scale;
use crate::state::{Limits, PartitionKey, QueueKey, State};

/// Sets the limits of the children of `parent` in a partition of the lower tier.
pub(super) fn compute_lower_tier_limits(
    state: &mut State,
    parent: QueueKey,
    partition: PartitionKey,
) {
    if parent == state.queues.root {
        let guarantee = state.cluster.partitions[partition].capacity;
        *state.limits_mut(parent, partition) =
            Limits { guarantee, ..derive(state, parent, partition) };
    }
    for child in state.queues[parent].children.clone() {
        *state.limits_mut(child, partition) = derive(state, child, partition);
    }
    if state.plan.kind == SchedulerKind::Fair && partition.is_default() {
        fair::divide_instantaneous_share(state, parent, partition);
    }
}

fn derive(state: &State, key: QueueKey, partition: PartitionKey) -> Limits {
    let queue = &state.queues[key];
    let own = queue.limits.at(partition.guaranteed());
    let whole = state.queues[state.queues.root].limits.at(partition.guaranteed()).guarantee;
    let size = state.cluster.partitions[partition].capacity;
    let has_minimum = queue.tier == Tier::BestEffort;
    Limits {
        maximum: own.maximum.zip_with(whole, |own, whole| if own < whole { own } else { u64::MAX }),
        guarantee: scale(size, own.guarantee_fraction.into()),
        minimum: if has_minimum { own.minimum } else { Resources::ZERO },
        steady_share: Resources::ZERO,
        is_absolute: false,
        ..own
    }
}
