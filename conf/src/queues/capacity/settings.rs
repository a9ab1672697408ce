//! Reads one queue's keys, other than its capacities, and resolves what it inherits.

use std::time::Duration;

use spinnery_records::{Priority, Resources};

use super::count;
use super::keys::*;
use super::scope::{Scope, Setting};
use super::tree::{Queue, TreeReader};
use crate::queues::{Lifetimes, QueueState, UserLimits};
use crate::resource_types::{MAXIMUM_MB, MAXIMUM_VCORES, TYPE_MAXIMUM};
use crate::{Reader, quoted};

/// The defaults for every queue, from the keys that have no queue path.
#[derive(Clone, Copy)]
pub struct Defaults {
    pub creation_depth: i32,
    pub am_fraction: f32,
    user_factor: f32,
    user_percent: f32,
    applications: Option<u32>,
    running: Option<u32>,
}

impl Defaults {
    pub fn read(reader: &mut Reader) -> Self {
        let applications = reader.optional(&DEFAULT_MAX_APPLICATIONS).filter(|&each| each > 0);
        let am_fraction = reader.get(&DEFAULT_AM_FRACTION);
        warn_unless_fraction(reader, DEFAULT_AM_FRACTION.name, am_fraction);
        Defaults {
            am_fraction,
            user_factor: reader.get(&DEFAULT_USER_FACTOR),
            creation_depth: reader.get(&DEFAULT_CREATION_DEPTH),
            user_percent: reader.get(&DEFAULT_USER_PERCENT),
            applications: applications
                .map(|each| count(each.min(reader.get(&CLUSTER_MAX_APPLICATIONS)))),
            running: reader.optional(&DEFAULT_MAX_RUNNING).map(count),
        }
    }

    /// The defaults for leaves of `auto-queue-creation-v2`. Such a leaf often has one user and a
    /// tiny guarantee, so Hadoop lifts the ApplicationMaster limit and the user limit.
    pub fn for_flexible_leaves(self) -> Self {
        Defaults { am_fraction: 1.0, user_factor: -1.0, ..self }
    }
}

/// A queue's application lifetimes as Hadoop keeps them, in seconds. Zero and negative numbers both
/// mean no limit, but are inherited differently.
#[derive(Clone, Copy)]
pub struct RawLifetimes {
    maximum: i64,
    default: i64,
    /// Whether this queue or one above it sets a default.
    has_default: bool,
}

impl RawLifetimes {
    pub const UNSET: RawLifetimes = RawLifetimes { maximum: -1, default: -1, has_default: false };
}

impl TreeReader<'_> {
    pub fn read_settings(&mut self, queue: &mut Queue, parent: &Queue) {
        self.read_labels(queue, parent);
        self.read_shares(queue, parent);
        self.read_lifetimes(queue, parent);
        queue.spec.state = self.state(queue, parent);
        queue.spec.ordering = self.ordering(queue, parent);
        queue.spec.maximum_allocation = self.maximum_allocation(&queue.scope, parent);
        queue.spec.user_limits = Some(self.user_limits(queue, parent));
        queue.spec.acls = self.acls(queue);

        let Queue { scope, spec, .. } = queue;
        spec.priority = Priority(scope.get(self.reader, &PRIORITY).unwrap_or(0));
        spec.maximum_running =
            scope.get(self.reader, &RUNNING).map(count).or(self.defaults.running);
        let inherited = parent.spec.preemption;
        let mut allowed =
            |key, inherited| scope.get(self.reader, key).map_or(inherited, |off: bool| !off);
        spec.preemption.preemptable = allowed(&NO_PREEMPTION, inherited.preemptable);
        spec.preemption.preemptable_within =
            allowed(&NO_INTRA_QUEUE_PREEMPTION, inherited.preemptable_within);
        if queue.is_leaf() {
            let Queue { scope, spec, .. } = queue;
            let applications =
                scope.get(self.reader, &APPLICATIONS).and_then(|limit| limit.try_into().ok());
            spec.maximum_applications = applications.or(self.defaults.applications);
            spec.default_priority =
                Priority(scope.get(self.reader, &DEFAULT_PRIORITY).unwrap_or(0));
        }
    }

    fn state(&mut self, queue: &Queue, parent: &Queue) -> QueueState {
        let inherited = parent.spec.state;
        let Some(Setting { key, value }) = queue.scope.setting(self.reader, &STATE, "") else {
            return inherited;
        };
        let message = match value.to_uppercase().as_str() {
            "STOPPED" => return QueueState::Stopped,
            "RUNNING" if inherited == QueueState::Running => return inherited,
            "RUNNING" => format!(
                "a queue cannot be RUNNING while its parent, {}, is STOPPED; remove this key, or start the parent",
                parent.path
            ),
            _ => format!("{} is not a state; write RUNNING or STOPPED", quoted(&value)),
        };
        queue.scope.refuse(self.reader, &key, message);
        inherited
    }

    fn maximum_allocation(&mut self, scope: &Scope, parent: &Queue) -> Option<Resources> {
        let cluster = self.plan.allocation.maximum;
        let mut largest = parent.spec.maximum_allocation.unwrap_or(cluster);
        let parts = [&MAX_ALLOCATION_MB, &MAX_ALLOCATION_VCORES]
            .map(|key| scope.setting(self.reader, key, ""));
        let whole = scope
            .setting(self.reader, &MAX_ALLOCATION, "")
            .filter(|setting| !setting.value.is_empty());
        let mut changes = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            let Some(Setting { key, value }) = part.filter(|part| part.value != -1) else {
                continue;
            };
            if whole.is_some() {
                self.reader
                    .warn(&key, "is ignored, as the queue has a maximum-allocation; remove one");
            } else {
                changes.push((key, index, count(value).into()));
            }
        }
        if let Some(whole) = whole {
            let sizes = self.parse(scope, &whole, |parser, text| parser.maximum_allocation(text));
            let sizes = sizes.iter().flat_map(Resources::amounts).take(self.types.iter().len());
            changes
                .extend(sizes.enumerate().map(|(index, &size)| (whole.key.clone(), index, size)));
        }
        for (key, index, size) in changes {
            if size <= cluster[index] {
                largest[index] = size;
                continue;
            }
            let name = self.types.iter().nth(index).map_or("", |(name, _)| name);
            let limit = match index {
                Resources::MEMORY => MAXIMUM_MB.name.to_owned(),
                Resources::VCORES => MAXIMUM_VCORES.name.to_owned(),
                _ => TYPE_MAXIMUM.name_for(&[name]),
            };
            let most = cluster[index];
            let message =
                format!("{name}={size} is above the cluster's {most}; lower it, or raise {limit}");
            scope.refuse(self.reader, &key, message);
        }
        Some(largest).filter(|&largest| largest != cluster)
    }

    fn user_limits(&mut self, queue: &Queue, parent: &Queue) -> UserLimits {
        let scope = &queue.scope;
        let mut limits = parent.spec.user_limits.clone().unwrap_or_default();
        for ending in scope.endings(self.reader, "user-settings") {
            if let Some(user) = ending.strip_suffix(".weight")
                && let Some(weight) = scope.setting(self.reader, &USER_WEIGHT, user)
            {
                limits.weights.insert(user.to_owned(), weight.value);
            }
        }
        if !queue.is_leaf() {
            return limits;
        }
        let percent = scope.get(self.reader, &USER_PERCENT).unwrap_or(self.defaults.user_percent);
        let factor = scope.get(self.reader, &USER_FACTOR).unwrap_or(self.defaults.user_factor);
        limits.minimum_percent = percent.clamp(0.0, 100.0);
        limits.factor = (factor != -1.0).then_some(factor.max(0.0));
        if limits.factor == Some(0.0) {
            let key = scope.name(self.reader, &USER_FACTOR, "");
            let key = if self.reader.is_set(&key) { &key } else { DEFAULT_USER_FACTOR.name };
            self.reader
                .warn(key, "lets no user submit; write a positive number, or -1 for no limit");
        }
        let max_weight = 100.0 / percent.min(100.0);
        limits.weights.retain(|user, weight| {
            let is_allowed = (0.0..=max_weight).contains(weight);
            if !is_allowed {
                let mut owners = queue.path.rmatch_indices('.').map(|(end, _)| &queue.path[..end]);
                let own = scope.name(self.reader, &USER_WEIGHT, user);
                let set = |key: String| Some(key).filter(|key| self.reader.is_set(key));
                let inherited = || owners.find_map(|path| set(USER_WEIGHT.name_for(&[path, user])));
                let key = set(own.clone()).or_else(inherited).unwrap_or(own);
                let message = format!(
                    "{weight} is out of range for {}; write a weight from 0 to {max_weight}, or lower \
                     that queue's minimum-user-limit-percent from {percent}",
                    queue.path
                );
                scope.refuse(self.reader, &key, message);
            }
            is_allowed
        });
        limits
    }

    /// As in `QueueAppLifetimeAndLimitSettings`, a default is inherited only up to the queue's
    /// maximum, and so not at all where there is no maximum.
    fn read_lifetimes(&mut self, queue: &mut Queue, parent: &Queue) {
        let above = parent.lifetimes;
        let mut own = |key| queue.scope.get(self.reader, key).filter(|&seconds: &i64| seconds >= 0);
        let maximum = own(&MAXIMUM_LIFETIME).unwrap_or(above.maximum);
        let own_default = own(&DEFAULT_LIFETIME);
        let inherited = if above.has_default { above.default.min(maximum) } else { maximum };
        let mut default = own_default.unwrap_or(inherited);
        if !queue.is_root() {
            if maximum > 0 && default > maximum {
                let key = queue.scope.name(self.reader, &DEFAULT_LIFETIME, "");
                let message = format!(
                    "{default} s is above the queue's maximum lifetime, {maximum} s; lower it"
                );
                queue.scope.refuse(self.reader, &key, message);
                default = maximum;
            } else if default <= 0 {
                default = maximum;
            }
        }
        let has_default = own_default.is_some() || above.has_default;
        queue.lifetimes = RawLifetimes { maximum, default, has_default };
        let limit = |seconds: i64| {
            (seconds > 0).then(|| Duration::from_secs(seconds.min(i64::MAX / 1000).unsigned_abs()))
        };
        queue.spec.lifetimes = Lifetimes { default: limit(default), maximum: limit(maximum) };
    }
}

/// Warns if a key whose name ends in `percent`, but which takes a fraction, is outside 0 to 1.
pub fn warn_unless_fraction(reader: &mut Reader, key: &str, value: f32) {
    if !(0.0..=1.0).contains(&value) {
        reader.warn(
            key,
            format!("{value} is taken as a fraction, despite the key's name; write 0.2 for 20%"),
        );
    }
}
