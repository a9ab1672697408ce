//! Finding queues by name. Mappings are checked against a plan and applied to the live tree by
//! the same code.

use std::collections::BTreeMap;

use super::{CreationStyle, QueuePlan, QueueSpec};

pub trait QueueDirectory {
    /// The queue with this full path, or the only one with this short name.
    fn find(&self, name: &str) -> Result<FoundQueue<'_>, NotFound>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FoundQueue<'a> {
    pub path: &'a str,
    pub role: QueueRole,
    /// False for a queue that was made on demand.
    pub is_declared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotFound {
    Missing,
    /// A short name that several queues have.
    Ambiguous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueRole {
    Leaf,
    Parent,
    /// A parent of leaves that are made on demand.
    Managed,
    /// A parent of leaves and parents that are made on demand.
    Flexible,
}

impl QueueRole {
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
    /// `None` for a short name that several have.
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

impl QueueDirectory for DeclaredQueues {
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

/// The full path for one that may start at any queue's short name.
pub(super) fn full_path(queues: &impl QueueDirectory, path: &str) -> Result<String, BadTarget> {
    let (first, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
    match queues.find(first) {
        Ok(start) => Ok(format!("{}{rest}", start.path)),
        Err(NotFound::Missing) => Err(BadTarget::Missing(first.to_owned())),
        Err(NotFound::Ambiguous) => Err(BadTarget::Ambiguous(first.to_owned())),
    }
}

/// The full path of the leaf that a mapping names, which exists or, given `create`, may be made.
pub fn mapping_target(
    queues: &impl QueueDirectory,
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
