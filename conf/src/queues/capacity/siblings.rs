//! Checks that the capacities of a parent's children are consistent with each other and with the
//! parent's.

use std::collections::BTreeMap;
use std::fmt::Write;

use spinnery_records::Resources;

use super::keys::{CHILDREN, LEGACY_MODE, ZERO_SUM};
use super::tree::{Queue, TreeReader};
use crate::queues::Amount;

/// How far a sum of fractions may be from 1, or from 0.
const TOLERANCE: f32 = 0.0005;
/// The most children that one message lists.
const MAX_CHILDREN_LISTED: usize = 12;

/// The kind of capacity that a queue has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Percent,
    Weight,
    Absolute,
}

impl Mode {
    fn of(amount: Amount) -> Option<Mode> {
        match amount {
            Amount::Percent(0.0) | Amount::Absolute(0) => None,
            Amount::Percent(_) => Some(Mode::Percent),
            Amount::Weight(_) => Some(Mode::Weight),
            Amount::Absolute(_) => Some(Mode::Absolute),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Mode::Percent => "a percentage",
            Mode::Weight => "a weight",
            Mode::Absolute => "absolute amounts",
        }
    }
}

impl TreeReader<'_> {
    /// Applies the rules of `AbstractParentQueue.setChildQueues`. A name listed twice counts twice.
    pub fn check_siblings(&mut self, parent: &Queue, names: &[String], children: &[Queue]) {
        let by_name: BTreeMap<&str, &Queue> =
            children.iter().map(|child| (&*child.spec.name, child)).collect();
        let children: Vec<&Queue> =
            names.iter().filter_map(|name| by_name.get(&**name).copied()).collect();
        if children.is_empty() {
            return;
        }
        let allows_zero = parent.scope.get(self.reader, &ZERO_SUM) == Some(true);
        let is_valid = children.iter().chain([&parent]).all(|queue| queue.has_valid_shares);
        if !self.plan.legacy_queue_mode || !is_valid || self.is_over_limit() {
            return;
        }
        let Some(below) = self.common_mode(parent, &children) else { return };
        let Some(above) = self.common_mode(parent, &[parent]) else { return };
        if (above == Mode::Absolute) != (below == Mode::Absolute) && !parent.is_root() {
            let message = format!(
                "{} has {}, but its children have {}; use absolute amounts on both levels or on neither",
                parent.path,
                above.name(),
                below.name()
            );
            return self.report(parent, &children, "", message);
        }
        for label in parent.spec.shares.keys() {
            let cause = self.excess_of_amounts(parent, &children, label).or_else(|| match below {
                Mode::Percent => {
                    bad_sum(parent, &children, label, above == Mode::Percent && !allows_zero)
                }
                _ => None,
            });
            if let Some(message) = cause {
                self.report(parent, &children, label, message);
            }
        }
    }

    /// The one kind of capacity that these queues have, under all the labels of `parent`.
    fn common_mode(&mut self, parent: &Queue, queues: &[&Queue]) -> Option<Mode> {
        let mut first_by_mode: BTreeMap<Mode, (&Queue, &str)> = BTreeMap::new();
        let mut overlooked = None;
        for queue in queues {
            let shares = queue
                .spec
                .shares
                .iter()
                .filter(|(label, _)| parent.spec.shares.contains_key(*label));
            for (label, share) in shares {
                let Some(mode) = Mode::of(share.capacity.memory()) else { continue };
                first_by_mode.entry(mode).or_insert((queue, label));
                // `getCapacityConfigurationTypeForQueues` forgets percentages at an absolute
                // amount.
                if mode == Mode::Absolute {
                    overlooked = first_by_mode.remove(&Mode::Percent).or(overlooked);
                }
            }
        }
        let mut modes = first_by_mode.into_iter();
        let Some((mode, (first, _))) = modes.next() else { return Some(Mode::Percent) };
        let mixture = |queue: &Queue, other: Mode| {
            format!(
                "{} has {}, but {} has {}; use one kind of capacity, or set {} to false",
                queue.path,
                other.name(),
                first.path,
                mode.name(),
                LEGACY_MODE.name
            )
        };
        if !first.is_root()
            && let Some((other, (queue, label))) = modes.next()
        {
            self.reader.error(&queue.capacity_key(self.reader, label), mixture(queue, other));
            return None;
        }
        if let Some((queue, label)) = overlooked {
            self.reader
                .warn(&queue.capacity_key(self.reader, label), mixture(queue, Mode::Percent));
        }
        Some(mode)
    }

    fn excess_of_amounts(
        &self,
        parent: &Queue,
        children: &[&Queue],
        label: &str,
    ) -> Option<String> {
        let amount = |queue: &Queue| queue.spec.share(label).capacity.absolute_part();
        let whole = amount(parent);
        let parts = children.iter().map(|child| amount(child)).sum::<Resources>();
        (!whole.is_zero() && self.exceeds(parts, whole)).then(|| {
            format!(
                "the children of {} are guaranteed {}{}, more than its own {}; lower theirs, or raise its",
                parent.path,
                self.types.show(parts),
                under(label),
                self.types.show(whole)
            )
        })
    }

    /// Reports an error at the last of the children's capacities that is set.
    fn report(&mut self, parent: &Queue, children: &[&Queue], label: &str, message: String) {
        let keys =
            children.iter().chain([&parent]).map(|queue| queue.capacity_key(self.reader, label));
        let mut set: Vec<String> = keys.filter(|key| self.reader.is_set(key)).collect();
        if set.len() > 1 {
            set.retain(|key| *key != parent.capacity_key(self.reader, label));
        }
        let key = set.pop().unwrap_or_else(|| CHILDREN.name_for(&[&parent.path]));
        self.reader.error(&key, message);
    }
}

fn percent(queue: &Queue, label: &str) -> f32 {
    match queue.spec.share(label).capacity.memory() {
        _ if queue.is_root() => 100.0,
        Amount::Percent(percent) => percent,
        _ => 0.0,
    }
}

/// The error if the children's percentages add up to neither 100 nor 0. With `follow_parent`, they
/// must add up to 0 exactly when the parent has 0.
fn bad_sum(
    parent: &Queue,
    children: &[&Queue],
    label: &str,
    follow_parent: bool,
) -> Option<String> {
    let sum: f32 = children.iter().map(|child| percent(child, label) / 100.0).sum();
    let own = percent(parent, label) / 100.0;
    let path = &parent.path;
    let under = under(label);
    if (1.0 - sum).abs() <= TOLERANCE {
        return (follow_parent && own <= 0.0).then(|| {
            format!(
                "{path} has no capacity{under} for its children to divide; give it some, give them \
                 0, or set its allow-zero-capacity-sum"
            )
        });
    }
    if sum <= TOLERANCE && !(follow_parent && own > TOLERANCE) {
        return None;
    }
    let mut parts = String::new();
    for child in children.iter().take(MAX_CHILDREN_LISTED) {
        let separator = if parts.is_empty() { "" } else { " + " };
        let _ = write!(parts, "{separator}{} {}", child.spec.name, percent(child, label));
    }
    if children.len() > MAX_CHILDREN_LISTED {
        parts += " + ...";
    }
    let total = (sum * 100_000.0).round() / 1000.0;
    Some(format!(
        "the capacities of the children of {path}{under} add up to {total} ({parts}); make them add up to 100"
    ))
}

fn under(label: &str) -> String {
    if label.is_empty() { String::new() } else { format!(" for the label {label}") }
}
