//! Reads the Capacity Scheduler's queue tree, from the root down through each queue's `queues`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use spinnery_records::{ResourceTypes, Resources};

use super::keys::{CHILDREN, FLEXIBLE, MANAGED, PREFIX};
use super::scope::Scope;
use super::settings::{Defaults, RawLifetimes};
use crate::queues::{
    Amounts, DEFAULT_PARTITION, QueuePlan, QueueRole, QueueSpec, Share, over_limit,
};
use crate::values::{Flag, trim};
use crate::{Reader, quoted};

/// The state of reading the tree. The sibling modules add a method for each group of keys.
pub struct TreeReader<'a> {
    pub reader: &'a mut Reader,
    pub types: &'a ResourceTypes,
    /// The cluster's settings; its tree is not yet filled in.
    pub plan: &'a QueuePlan,
    pub defaults: Defaults,
    /// How long an empty flexible queue stays.
    pub expiry: Option<Duration>,
    /// The settings of auto-created leaves that have keys of their own, by path.
    pub presets: BTreeMap<String, QueueSpec>,
    /// Whether a root without children gets the one queue of Hadoop's stock file.
    has_stock_queue: bool,
    /// The paths of the queues read so far.
    paths: BTreeSet<String>,
    is_over_limit: bool,
}

/// A queue that is being read, with the values that its children and siblings are checked against.
#[derive(Clone)]
pub struct Queue {
    pub path: String,
    pub scope: Scope,
    pub role: QueueRole,
    pub spec: QueueSpec,
    pub lifetimes: RawLifetimes,
    /// The queue's maximum for each label, where it is given in absolute amounts.
    pub absolute_maximums: BTreeMap<String, Resources>,
    /// False if a capacity could not be parsed, in which case sums are not checked.
    pub has_valid_shares: bool,
}

impl Queue {
    /// A queue before any of its keys is read.
    pub fn new(path: String, name: &str, scope: Scope, role: QueueRole) -> Self {
        Queue {
            path,
            scope,
            role,
            spec: QueueSpec::percent(name, 0.0),
            lifetimes: RawLifetimes::UNSET,
            absolute_maximums: BTreeMap::new(),
            has_valid_shares: true,
        }
    }

    pub fn is_root(&self) -> bool {
        self.path == "root"
    }

    pub fn is_leaf(&self) -> bool {
        self.role == QueueRole::Leaf
    }
}

/// Reads the tree, and returns its root and the plan's `presets`.
pub fn read(
    reader: &mut Reader,
    types: &ResourceTypes,
    plan: &QueuePlan,
    expiry: Option<Duration>,
    may_be_stock: bool,
) -> (QueueSpec, BTreeMap<String, QueueSpec>) {
    let is_set = |name: String| reader.is_set(&name);
    let has_tree =
        [CHILDREN.name_for(&["root"]), FLEXIBLE.name_for(&["root"])].into_iter().any(is_set);
    let mut tree = TreeReader {
        has_stock_queue: may_be_stock && !has_tree,
        defaults: Defaults::read(reader),
        reader,
        types,
        plan,
        expiry,
        presets: BTreeMap::new(),
        paths: BTreeSet::new(),
        is_over_limit: false,
    };
    let mut above = Queue::new(String::new(), "", Scope::declared(""), QueueRole::Parent);
    above.spec = above.spec.with_children([]);
    let mut root = tree.declared("root".into(), "root", &above).spec;
    for share in root.shares.values_mut() {
        **share = Share { capacity: Amounts::percent(100.0), ..Share::default() };
    }
    (root, tree.presets)
}

impl TreeReader<'_> {
    fn declared(&mut self, path: String, name: &str, parent: &Queue) -> Queue {
        let scope = Scope::declared(&path);
        let names = self.child_names(&path, &scope);
        let is_managed = scope.get(self.reader, &MANAGED) == Some(true);
        let is_flexible = scope.get(self.reader, &FLEXIBLE) == Some(true);
        let role = match () {
            _ if is_managed => QueueRole::Managed,
            _ if is_flexible => QueueRole::Flexible,
            _ if names.is_empty() => QueueRole::Leaf,
            _ => QueueRole::Parent,
        };
        let mut queue = Queue::new(path, name, scope, role);
        if self.has_stock_queue {
            queue.spec.share_mut(DEFAULT_PARTITION).capacity = Amounts::percent(100.0);
        }
        self.check_role(&queue, !names.is_empty(), is_flexible);
        self.read_settings(&mut queue, parent);

        let children = self.children(&queue, &names);
        self.check_siblings(&queue, &names, &children);
        let templates = self.templates(&queue, &children);
        queue.spec.templates = templates.map(Box::new);
        queue.spec.children = children.into_iter().map(|child| child.spec).collect();
        queue.spec.children.shrink_to_fit();
        queue
    }

    fn child_names(&mut self, path: &str, scope: &Scope) -> Vec<String> {
        if self.has_stock_queue && path == "root" {
            return vec!["default".into()];
        }
        let list = scope.get(self.reader, &CHILDREN).unwrap_or_default();
        list.split(',').map(trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    fn children(&mut self, parent: &Queue, names: &[String]) -> Vec<Queue> {
        let key = CHILDREN.name_for(&[&parent.path]);
        let mut children = Vec::new();
        for name in names {
            let path = format!("{}.{name}", parent.path);
            if self.is_over_limit {
                break;
            } else if let Some(excess) = over_limit(&path, self.paths.len()) {
                self.is_over_limit = true;
                self.reader.error(&key, excess);
            } else if !self.paths.insert(path.clone()) {
                self.reader.warn(&key, format!("{} is declared twice; list it once", quoted(name)));
            } else {
                if name.contains(|character: char| {
                    character == '.' || character == '，' || character.is_whitespace()
                }) {
                    let message =
                        "is taken as one queue's name; list short names, with commas between";
                    self.reader.warn(&key, format!("{} {message}", quoted(name)));
                }
                children.push(self.declared(path, name, parent));
            }
        }
        children
    }

    /// Whether reading stopped at one of the limits on the tree's size.
    pub fn is_over_limit(&self) -> bool {
        self.is_over_limit
    }

    fn check_role(&mut self, queue: &Queue, has_children: bool, is_flexible: bool) {
        let path = &queue.path;
        if queue.is_root() && queue.is_leaf() {
            let message =
                "is not set, so there is no queue to run in; list at least one, such as default";
            self.reader.error(&CHILDREN.name_for(&[path]), message);
        }
        if queue.role == QueueRole::Managed && (has_children || is_flexible) {
            let message = "is for a queue with no declared children and no auto-queue-creation-v2; \
                           use auto-queue-creation-v2.enabled alone to have both kinds of child";
            self.reader.warn(&MANAGED.name_for(&[path]), message);
        }
        let reservable = format!("{PREFIX}{path}.reservable");
        if self.reader.named::<Flag>(&reservable) == Some(true) {
            if queue.is_leaf() {
                let message = "the reservation system is not supported; this is an ordinary leaf";
                self.reader.warn(&reservable, message);
            } else {
                self.reader
                    .error(&reservable, "a parent queue cannot be reservable; remove the key");
            }
        }
    }
}
