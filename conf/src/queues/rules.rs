//! The rules that choose an application's queue, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use spinnery_records::Priority;

/// The rules that decide a new application's queue and workflow priority.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub rules: PlacementRules,
    /// Users, such as Hive's, whose applications are placed as the user in their `userid=` tag.
    pub tag_users: BTreeSet<String>,
    pub workflows: WorkflowPriorities,
}

/// The placement rules of one scheduler.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PlacementRules {
    /// Every application goes to the queue that it names.
    #[default]
    AsNamed,
    /// Capacity's mapping rules. They apply to applications that ask for `default`, or to all if
    /// `override_named` is set.
    Mappings { mappings: Vec<Mapping>, override_named: bool },
    /// Fair's rules. The first that yields a queue wins. If none does, the application is rejected.
    Fair(Vec<FairRule>),
    /// `FifoScheduler` ignores the queue's name.
    AlwaysDefault,
}

/// One of Capacity's rules, from either the legacy or the JSON format. Its texts may hold
/// [`MAPPING_VARIABLES`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub applies_to: Subject,
    pub action: MappingAction,
}

/// The variables that a mapping may contain. A longer name comes before any that it starts with.
pub const MAPPING_VARIABLES: [&str; 6] =
    ["%secondary_group", "%primary_group", "%application", "%specified", "%default", "%user"];

/// The applications that a mapping rule applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Everyone,
    User(String),
    Group(String),
    /// By the application's name.
    Application(String),
}

/// What a mapping rule does with an application that it applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MappingAction {
    Place {
        queue: String,
        create: bool,
        otherwise: Fallback,
    },
    /// Changes what `%default` stands for in the rules that follow.
    SetDefault(String),
    Reject,
}

/// What happens when a mapping's queue neither exists nor can be auto-created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Skip,
    PlaceDefault,
    Reject,
}

/// A `<rule>` of the allocation file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FairRule {
    pub source: QueueSource,
    /// Whether the rule may yield a queue that the file does not declare.
    pub create: bool,
    /// Yields the parent of this rule's queue, which is otherwise the root.
    pub parent: Option<Box<FairRule>>,
}

/// Where a Fair rule takes the queue's name from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueueSource {
    Specified,
    User,
    PrimaryGroup,
    /// The first of the user's groups that has a declared queue.
    ExistingGroup,
    /// The `default` rule, with its queue's full path.
    Fixed(String),
    /// The `reject` rule.
    Reject,
}

/// Capacity's `workflow-priority-mappings`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkflowPriorities {
    /// What precedes the workflow's name in an application's tag.
    pub tag_prefix: String,
    /// By queue path, then by workflow. A parent's entry holds for the queues beneath it.
    pub priorities: BTreeMap<String, BTreeMap<String, Priority>>,
}

impl Placement {
    /// The user as whom an application of `user` with these tags is placed, if it is another.
    pub fn tagged_user<'a>(&self, user: &str, tags: &'a [String]) -> Option<&'a str> {
        if !self.tag_users.contains(user) {
            return None;
        }
        let mut named = tags.iter().filter_map(|tag| tag.strip_prefix("userid="));
        named.find(|name| !name.is_empty() && !name.contains('='))
    }
}

impl FairRule {
    pub fn new(source: QueueSource, create: bool) -> Self {
        FairRule { source, create, parent: None }
    }
}

/// A Fair queue's full path: names may leave out the root.
pub fn under_root(name: &str) -> String {
    if name == "root" || name.starts_with("root.") {
        name.to_owned()
    } else {
        format!("root.{name}")
    }
}
