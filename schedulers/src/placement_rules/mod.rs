//! Placement rules, which choose an application's queue. They are a pure function of the submission
//! and the queue tree.

mod fair;
mod mappings;

use spinnery_conf::queues::{PlacementRules, QueueLookup, WorkflowPriorities};
use spinnery_records::Priority;

const DEFAULT_QUEUE: &str = "default";

/// The parts of a submission that placement rules read.
#[derive(Clone, Copy)]
pub(crate) struct RuleInput<'a> {
    pub user: &'a str,
    /// The primary group first.
    pub groups: &'a [String],
    /// The queue that was asked for.
    pub queue: &'a str,
    pub application_name: &'a str,
}

/// The outcome of the placement rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Placed {
    /// No rule applies, so the queue that was asked for stands.
    AsNamed,
    /// The full path of a queue, which may have to be created.
    In(String),
    /// No Fair rule gives a queue. Hadoop takes the submission, and then fails the application.
    Nowhere,
    /// The submission itself is refused, with this text.
    Refused(String),
}

pub(crate) fn place(rules: &PlacementRules, input: RuleInput, queues: &impl QueueLookup) -> Placed {
    match rules {
        PlacementRules::AlwaysDefault => Placed::In(format!("root.{DEFAULT_QUEUE}")),
        PlacementRules::Fair(rules) => fair::place(rules, input, queues),
        PlacementRules::Mappings { mappings, override_named }
            if *override_named || input.queue == DEFAULT_QUEUE =>
        {
            mappings::place(mappings, input, queues)
        }
        PlacementRules::Mappings { .. } | PlacementRules::AsNamed => Placed::AsNamed,
    }
}

/// The priority of the workflow in an application's tags: that for its leaf, or the nearest above.
pub(crate) fn workflow_priority(
    workflows: &WorkflowPriorities,
    tags: &[String],
    leaf: &str,
) -> Option<Priority> {
    let workflow =
        tags.iter().rev().find_map(|tag| tag.trim().strip_prefix(&workflows.tag_prefix))?;
    let ancestors = leaf.rmatch_indices('.').map(|(end, _)| &leaf[..end]);
    let of_queue = |path| workflows.priorities.get(path)?.get(workflow).copied();
    std::iter::once(leaf).chain(ancestors).find_map(of_queue)
}

/// A user's or a group's name as one part of a path.
fn as_queue_name(name: &str) -> String {
    name.trim().replace('.', "_dot_")
}
