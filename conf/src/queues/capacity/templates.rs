//! Reads the templates of auto-created queues.

use std::collections::BTreeSet;

use super::count;
use super::keys::*;
use super::scope::Scope;
use super::tree::{Queue, TreeReader};
use super::unread_keys::is_queue_setting;
use crate::queues::{
    AccessibleLabels, Amount, Amounts, CreationStyle, DEFAULT_PARTITION, MAX_QUEUE_DEPTH,
    MAX_QUEUES, QueueRole, Templates,
};
use crate::quoted;

const DEFAULT_MAXIMUM_QUEUES: i32 = 1000;
const MANAGEMENT_POLICY: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.\
                                 queuemanagement.GuaranteedOrZeroCapacityOverTimePolicy";

impl TreeReader<'_> {
    /// Reads the templates of a parent that auto-creates queues.
    pub fn templates(&mut self, parent: &Queue, children: &[Queue]) -> Option<Templates> {
        match parent.role {
            QueueRole::Leaf | QueueRole::Parent => None,
            QueueRole::Managed => Some(self.managed(parent)),
            QueueRole::Flexible => {
                self.warn_unless_weighted(parent, children);
                let depth = parent.scope.get(self.reader, &FLEXIBLE_DEPTH);
                let depth = count(depth.unwrap_or(self.defaults.creation_depth)) as usize;
                let room = MAX_QUEUE_DEPTH.saturating_sub(parent.path.matches('.').count());
                self.read_presets(parent, children, depth);
                Some(self.flexible(parent, depth, depth.min(room) as u32))
            }
        }
    }

    fn managed(&mut self, parent: &Queue) -> Templates {
        if let Some(policy) = parent.scope.setting(self.reader, &MANAGED_POLICY, "")
            && policy.value != MANAGEMENT_POLICY
        {
            let message = format!("{} is not supported; remove the key", quoted(&policy.value));
            self.reader.error(&policy.key, message);
        }
        let scope = Scope::template(vec![format!("{}.leaf-queue-template", parent.path)]);
        let mut leaf = Queue::new(format!("{}.*", parent.path), "*", scope, QueueRole::Leaf);
        self.read_settings(&mut leaf, parent);
        self.check_managed_shares(parent, &leaf);
        let refuse_when_full = parent.scope.get(self.reader, &MANAGED_REFUSES) == Some(true);
        let most = parent.scope.get(self.reader, &MANAGED_QUEUES);
        Templates {
            style: CreationStyle::Managed { refuse_when_full },
            leaf: leaf.spec,
            parent: None,
            maximum_depth: 1,
            maximum_queues: count(most.unwrap_or(DEFAULT_MAXIMUM_QUEUES)),
            expiry: None,
        }
    }

    fn check_managed_shares(&mut self, parent: &Queue, leaf: &Queue) {
        let own = parent.spec.share(DEFAULT_PARTITION).capacity.memory();
        for (label, share) in &leaf.spec.shares {
            // Under `*`, `getNodeLabelsForQueue` has only the labels that the parent has keys for.
            let has_label = match &parent.spec.accessible_labels {
                AccessibleLabels::Any => parent.spec.shares.contains_key(label),
                only => only.allows(label),
            };
            let is_absolute = matches!(share.capacity.memory(), Amount::Absolute(1..));
            let message = if !has_label {
                format!(
                    "{} has no share of the label {label}; give it one, or remove this key",
                    parent.path
                )
            } else if is_absolute && !matches!(own, Amount::Absolute(_)) && parent.has_valid_shares
            {
                format!(
                    "{} has no absolute capacity, so its template cannot; write a percentage",
                    parent.path
                )
            } else {
                continue;
            };
            self.reader.error(&leaf.capacity_key(self.reader, label), message);
        }
    }

    /// Reads the templates of `auto-queue-creation-v2`. `wildcards` is how many of the last parts
    /// of the parent's path a key may write as `*`.
    fn flexible(&mut self, parent: &Queue, wildcards: usize, depth: u32) -> Templates {
        let leaf = self.flexible_child(parent, wildcards, QueueRole::Leaf, None);

        let between = (depth > 1).then(|| {
            let mut between = self.flexible_child(parent, wildcards, QueueRole::Flexible, None);
            let wildcards = count(self.defaults.creation_depth) as usize;
            between.spec.templates = Some(Box::new(self.flexible(&between, wildcards, depth - 1)));
            between.spec
        });
        let most = parent.scope.get(self.reader, &FLEXIBLE_QUEUES);
        let is_removable = leaf.scope.get(self.reader, &REMOVABLE) != Some(false);
        Templates {
            style: CreationStyle::Flexible,
            leaf: leaf.spec,
            parent: between,
            maximum_depth: depth,
            maximum_queues: count(most.unwrap_or(DEFAULT_MAXIMUM_QUEUES)),
            expiry: if is_removable { self.expiry } else { None },
        }
    }

    /// Reads the keys under the paths of undeclared children, which override the templates.
    fn read_presets(&mut self, parent: &Queue, children: &[Queue], wildcards: usize) {
        let declared: BTreeSet<&str> = children.iter().map(|child| &*child.spec.name).collect();
        let prefix = format!("{PREFIX}{}.", parent.path);
        let keys = self.reader.names_under(&prefix);
        let endings = keys.iter().filter_map(|key| key.strip_prefix(&prefix));
        let of_children = endings
            .filter(|ending| !is_queue_setting(ending))
            .filter_map(|ending| ending.split_once('.'));
        let names: BTreeSet<&str> = of_children
            .filter(|(name, setting)| !declared.contains(name) && is_queue_setting(setting))
            .map(|(name, _)| name)
            .filter(|name| !["*", "leaf-queue-template"].contains(name))
            .collect();
        for name in names.into_iter().take(MAX_QUEUES.saturating_sub(self.presets.len())) {
            let leaf = self.flexible_child(parent, wildcards, QueueRole::Leaf, Some(name));
            self.presets.insert(leaf.path, leaf.spec);
        }
    }

    fn flexible_child(
        &mut self,
        parent: &Queue,
        wildcards: usize,
        role: QueueRole,
        name: Option<&str>,
    ) -> Queue {
        let mut parts: Vec<&str> = parent.path.split('.').collect();
        let mut patterns = vec![parent.path.clone()];
        for index in (1..parts.len()).rev().take(wildcards) {
            parts[index] = "*";
            patterns.push(parts.join("."));
        }
        patterns.dedup();
        let own = if role == QueueRole::Leaf { "leaf-template" } else { "parent-template" };
        let paths = [own, "template"].into_iter().flat_map(|section| {
            patterns.iter().map(move |path| format!("{path}.auto-queue-creation-v2.{section}"))
        });
        let path = format!("{}.{}", parent.path, name.unwrap_or("*"));
        let scope = Scope::template(name.map(|_| path.clone()).into_iter().chain(paths).collect());
        let mut child = Queue::new(path, "*", scope, role);
        child.spec.share_mut(DEFAULT_PARTITION).capacity = Amounts::weight(1.0);
        let cluster = self.defaults;
        self.defaults = cluster.for_flexible_leaves();
        self.read_settings(&mut child, parent);
        self.defaults = cluster;
        child
    }

    fn warn_unless_weighted(&mut self, parent: &Queue, children: &[Queue]) {
        let has_weight = |child: &Queue| {
            child
                .spec
                .shares
                .values()
                .any(|share| matches!(share.capacity.memory(), Amount::Weight(_)))
        };
        if self.plan.legacy_queue_mode && !children.is_empty() && !children.iter().any(has_weight) {
            let message = format!(
                "no queue can be auto-created beside children without weights; write their capacities as 1w, \
                 2w and so on, or set {} to false",
                LEGACY_MODE.name
            );
            self.reader.warn(&FLEXIBLE.name_for(&[&parent.path]), message);
        }
    }
}
