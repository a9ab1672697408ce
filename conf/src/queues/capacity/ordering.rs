//! Reads one queue's `ordering-policy`, and the parameters beneath it.

use super::keys::*;
use super::scope::Setting;
use super::tree::{Queue, TreeReader};
use crate::keys::Key;
use crate::queues::spelling::nearest;
use crate::queues::{Calculator, Ordering, POLICY_NAMES};
use crate::quoted;
use crate::values::Text;

impl TreeReader<'_> {
    /// Reads a queue's ordering. A parent that inherits its ordering also inherits the parameters,
    /// and may override some.
    pub fn ordering(&mut self, queue: &Queue, parent: &Queue) -> Ordering {
        let mut ordering = self.named_ordering(queue, parent);
        let mut has_goal = false;
        for key in parameter_keys(&ordering) {
            let parameter = key.name.rsplit('.').next().unwrap_or_default();
            let Some(Setting { key, value }) = queue.scope.setting(self.reader, key, "") else {
                continue;
            };
            let is_goal = matches!(parameter, "max-loss" | "min-gain");
            if is_goal && std::mem::replace(&mut has_goal, true) {
                let message = "cannot be set beside max-loss, as flex has one goal; remove one";
                queue.scope.refuse(self.reader, &key, message);
            } else if let Err(cause) = ordering.set(parameter, &value) {
                queue.scope.refuse(self.reader, &key, cause);
            }
        }
        let key = queue.scope.name(self.reader, &ORDERING, "");
        if matches!(ordering, Ordering::Qknober(_) | Ordering::Flex(_))
            && self.plan.calculator == Calculator::MemoryOnly
            && self.reader.is_set(&key)
        {
            let message = format!(
                "{} has nothing to pack while only memory is counted; set {} to \
                 org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
                ordering.name(),
                CALCULATOR.name
            );
            self.reader.warn(&key, message);
        }
        ordering
    }

    fn named_ordering(&mut self, queue: &Queue, parent: &Queue) -> Ordering {
        const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.policy.";
        let unset = if queue.is_leaf() { Ordering::Fifo } else { parent.spec.ordering };
        let Some(Setting { key, value }) = queue.scope.setting(self.reader, &ORDERING, "") else {
            return unset;
        };
        match (queue.is_leaf(), value.strip_prefix(PACKAGE).unwrap_or(&value)) {
            (_, name) if let Some(policy) = Ordering::policy(name) => policy,
            (false, "utilization") => Ordering::Utilization,
            (false, "priority-utilization") => Ordering::PriorityUtilization,
            (true, "fifo" | "FifoOrderingPolicy") => Ordering::Fifo,
            (true, "fair" | "FairOrderingPolicy") => Ordering::Fair {
                size_based_weight: queue.scope.get(self.reader, &SIZE_BASED) == Some(true),
            },
            (true, "fifo-with-partitions" | "fifo-for-pending-apps") => {
                self.reader.warn(&key, format!("{value} is not supported; the queue uses fifo"));
                Ordering::Fifo
            }
            (is_leaf, _) => {
                let (kind, names) = match is_leaf {
                    true => ("leaf", ["fifo", "fair"]),
                    false => ("parent", ["utilization", "priority-utilization"]),
                };
                let all = || format!("{}, mryarn, qknober or flex", names.join(", "));
                let meant = nearest(&value, names.into_iter().chain(POLICY_NAMES));
                let choices = meant.map_or_else(all, str::to_owned);
                let message = format!(
                    "{} is not a policy for a {kind} queue; write {choices}",
                    quoted(&value)
                );
                queue.scope.refuse(self.reader, &key, message);
                unset
            }
        }
    }
}

fn parameter_keys(ordering: &Ordering) -> &'static [&'static Key<Text>] {
    match ordering {
        Ordering::Mryarn(_) => &[
            &MRYARN_FLOOR,
            &MRYARN_HALF_LIFE,
            &MRYARN_QUANTUM,
            &MRYARN_MAX_WAIT,
            &MRYARN_APPLICATION_ORDER,
        ],
        Ordering::Qknober(_) => &[&QKNOBER_KNOB, &QKNOBER_MAX_WAIT, &QKNOBER_APPLICATION_ORDER],
        Ordering::Flex(_) => &[
            &FLEX_CANDIDATES,
            &FLEX_MAX_LOSS,
            &FLEX_MIN_GAIN,
            &FLEX_EPOCH,
            &FLEX_HALF_LIFE,
            &FLEX_QUANTUM,
            &FLEX_MAX_WAIT,
            &FLEX_APPLICATION_ORDER,
        ],
        _ => &[],
    }
}
