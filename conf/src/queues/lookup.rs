//! Finds queues by name. The same code checks mapping rules against a plan and applies them to the
//! running tree.

use std::collections::BTreeMap;

use super::{CreationStyle, QueuePlan, QueueSpec};

/// A set of queues that can be searched by name: a plan's, or a running scheduler's.
pub trait QueueLookup {
    /// The queue with this full path, or the only one with this short name.
    fn find(&self, name: &str) -> Result<FoundQueue<'_>, NotFound>;
}

/// A queue that a [`QueueLookup`] has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FoundQueue<'a> {
    pub path: &'a str,
    pub role: QueueRole,
    /// False for an auto-created queue.
    pub is_declared: bool,
}

/// Why a name identifies no queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotFound {
    Missing,
    /// A short name that several queues have.
    Ambiguous,
}

/// Whether a queue can have children, and whether it auto-creates them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueRole {
    Leaf,
    /// A parent whose children are all declared.
    Parent,
    /// A parent that auto-creates leaves, under `auto-create-child-queue`.
    Managed,
    /// A parent that auto-creates leaves and parents, under `auto-queue-creation-v2` or Fair.
    Flexible,
}

impl QueueRole {
    /// The role of the queue with this configuration. `is_parent` says whether it has children.
    pub fn of(spec: &QueueSpec, is_parent: bool) -> Self {
        match spec.creation_style() {
            Some(CreationStyle::Managed { .. }) => QueueRole::Managed,
            Some(CreationStyle::Flexible) => QueueRole::Flexible,
            None if is_parent => QueueRole::Parent,
            None => QueueRole::Leaf,
        }
    }

    pub(super) fn creates_queues(self) -> bool {
        matches!(self, QueueRole::Managed | QueueRole::Flexible)
    }
}

/// The queues that a plan declares.
pub struct DeclaredQueues {
    roles: BTreeMap<String, QueueRole>,
    /// The full path for each short name, or `None` if several queues have that name.
    paths_by_name: BTreeMap<String, Option<String>>,
}

impl QueuePlan {
    /// Every declared queue with its full path, each before its children.
    pub fn queues(&self) -> Vec<(String, &QueueSpec)> {
        let mut queues = Vec::new();
        let mut stack = vec![(self.root.name.clone(), &self.root)];
        while let Some((path, spec)) = stack.pop() {
            let children = spec.children.iter().rev();
            stack.extend(children.map(|child| (format!("{path}.{}", child.name), child)));
            queues.push((path, spec));
        }
        queues
    }
}

impl DeclaredQueues {
    pub fn of(plan: &QueuePlan) -> Self {
        let mut roles = BTreeMap::new();
        let mut paths_by_name = BTreeMap::new();
        for (path, spec) in plan.queues() {
            let known = paths_by_name.entry(spec.name.clone());
            known.and_modify(|only| *only = None).or_insert_with(|| Some(path.clone()));
            roles.insert(path, QueueRole::of(spec, spec.is_parent()));
        }
        DeclaredQueues { roles, paths_by_name }
    }

    pub(super) fn role_at(&self, path: &str) -> Option<QueueRole> {
        self.roles.get(path).copied()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.roles.keys().map(String::as_str)
    }
}

impl QueueLookup for DeclaredQueues {
    fn find(&self, name: &str) -> Result<FoundQueue<'_>, NotFound> {
        let path = match self.paths_by_name.get(name) {
            Some(only) if !self.roles.contains_key(name) => {
                only.as_deref().ok_or(NotFound::Ambiguous)?
            }
            _ => name,
        };
        let (path, &role) = self.roles.get_key_value(path).ok_or(NotFound::Missing)?;
        Ok(FoundQueue { path, role, is_declared: true })
    }
}

/// Why a Capacity mapping cannot place an application in the queue that it names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTarget {
    #[error("the queue path {0:?} has an empty part")]
    EmptyPart(String),
    #[error("there is no queue {0}")]
    Missing(String),
    #[error("several queues are called {0}, so it needs its full path")]
    Ambiguous(String),
    #[error("{0} is a parent queue, and applications run in leaves")]
    Parent(String),
    #[error("{0} is a leaf queue, so nothing can be beneath it")]
    BeneathLeaf(String),
    #[error("there is no queue {0}, and its parent does not create queues")]
    NotCreatable(String),
}

/// Expands a path that may start at any queue's short name to a full path.
pub(super) fn full_path(queues: &impl QueueLookup, path: &str) -> Result<String, BadTarget> {
    let (first, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
    match queues.find(first) {
        Ok(start) => Ok(format!("{}{rest}", start.path)),
        Err(NotFound::Missing) => Err(BadTarget::Missing(first.to_owned())),
        Err(NotFound::Ambiguous) => Err(BadTarget::Ambiguous(first.to_owned())),
    }
}

/// The full path of the leaf that a mapping names. The leaf exists or, given `create`, can be
/// auto-created.
pub fn mapping_target(
    queues: &impl QueueLookup,
    name: &str,
    create: bool,
) -> Result<String, BadTarget> {
    if name.split('.').any(str::is_empty) {
        return Err(BadTarget::EmptyPart(name.to_owned()));
    }
    let path = full_path(queues, name)?;
    let role = |path: &str| queues.find(path).ok().map(|queue| queue.role);
    let mut ancestors = path.rmatch_indices('.').map(|(end, _)| role(&path[..end]));
    // `validateQueuePathAutoCreation` looks two levels up, whatever the maximum depth is.
    match (role(&path), ancestors.next().flatten(), ancestors.next().flatten()) {
        (Some(QueueRole::Leaf), ..) => Ok(path),
        (Some(_), ..) => Err(BadTarget::Parent(path)),
        (None, ..) if !create => Err(BadTarget::Missing(path)),
        (None, Some(parent), _) if parent.creates_queues() => Ok(path),
        (None, None, Some(QueueRole::Flexible)) => Ok(path),
        (None, ..) => Err(BadTarget::NotCreatable(path)),
    }
}
