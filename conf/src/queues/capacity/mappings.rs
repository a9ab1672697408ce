//! Reads the rules that map applications to queues, and workflows to priorities.

use std::path::Path;

use spinnery_records::Priority;

use super::json;
use super::keys::*;
use crate::files::text::read_bytes;
use crate::queues::lookup::full_path;
use crate::queues::{
    BadTarget, DeclaredQueues, Fallback, MAPPING_VARIABLES, Mapping, MappingAction, PlacementRules,
    QueueRole, Subject, WorkflowPriorities, mapping_target,
};
use crate::values::{Text, trim};
use crate::{Reader, quoted};

/// A mapping rule as it was read, before it is checked against the queues.
struct ParsedRule {
    /// The key that holds the rule.
    key: &'static str,
    /// What a message calls the rule.
    name: String,
    /// The rule, or why it could not be parsed.
    rule: Result<Mapping, String>,
}

/// Reads the mapping rules, and checks them against the declared queues.
pub fn read(reader: &mut Reader, queues: &DeclaredQueues) -> PlacementRules {
    for kind in reader.get(&PLACEMENT_KINDS) {
        if !["user-group", "app-name"].contains(&kind.as_str()) {
            let message =
                format!("{} is not supported; write user-group or app-name", quoted(&kind));
            reader.error(PLACEMENT_KINDS.name, message);
        }
    }
    let format = reader.get(&MAPPING_FORMAT);
    let (written, unused) = match format.as_str() {
        "legacy" => (legacy_rules(reader), [MAPPING_JSON.name, MAPPING_JSON_FILE.name]),
        "json" => (json_rules(reader), [MAPPINGS.name, NAME_MAPPINGS.name]),
        _ => {
            reader.error(
                MAPPING_FORMAT.name,
                format!("{} is not a format; write legacy or json", quoted(&format)),
            );
            return PlacementRules::AsNamed;
        }
    };
    for key in unused {
        if reader.named::<Text>(key).is_some_and(|rules| !rules.is_empty()) {
            reader.warn(
                key,
                format!(
                    "is ignored, as {} is {format}; change that, or remove this",
                    MAPPING_FORMAT.name
                ),
            );
        }
    }
    let mut mappings = Vec::new();
    for ParsedRule { key, name, rule } in written {
        match rule.and_then(|mapping| check(&mapping, queues).map(|()| mapping)) {
            Ok(mapping) => mappings.push(mapping),
            Err(error) => reader.error(key, format!("in {name}, {error}")),
        }
    }
    let override_named = reader.get(&MAPPINGS_OVERRIDE);
    if mappings.is_empty() {
        PlacementRules::AsNamed
    } else {
        PlacementRules::Mappings { mappings, override_named }
    }
}

fn fields(entry: &str) -> Vec<&str> {
    entry.split(':').map(trim).filter(|field| !field.is_empty()).collect()
}

fn legacy_rules(reader: &mut Reader) -> Vec<ParsedRule> {
    let rule = |applies_to, queue: &str| {
        let action = MappingAction::Place {
            queue: queue.into(),
            create: true,
            otherwise: Fallback::PlaceDefault,
        };
        Ok(Mapping { applies_to, action })
    };
    let mut written = Vec::new();
    for entry in reader.get(&MAPPINGS) {
        let mapping = match fields(&entry)[..] {
            ["u", "%user", queue] => rule(Subject::Everyone, queue),
            ["u", user, queue] => rule(Subject::User(user.into()), queue),
            ["g", group, queue] => rule(Subject::Group(group.into()), queue),
            _ => Err(
                "the form is wrong; write u:user:queue or g:group:queue, with commas between rules"
                    .into(),
            ),
        };
        written.push(ParsedRule { key: MAPPINGS.name, name: quoted(&entry), rule: mapping });
    }
    for entry in reader.get(&NAME_MAPPINGS) {
        let mapping = match fields(&entry)[..] {
            [name, queue] => rule(Subject::Application(name.into()), queue),
            _ => Err("the form is wrong; write application:queue".into()),
        };
        written.push(ParsedRule { key: NAME_MAPPINGS.name, name: quoted(&entry), rule: mapping });
    }
    written
}

fn json_rules(reader: &mut Reader) -> Vec<ParsedRule> {
    let inline = reader.get(&MAPPING_JSON);
    let file = reader.get(&MAPPING_JSON_FILE);
    let (key, json) = match (inline.is_empty(), file.is_empty()) {
        (false, _) => (MAPPING_JSON.name, Ok(inline.into_bytes())),
        (true, false) => {
            let path = reader.site().directory().unwrap_or(Path::new("")).join(&file);
            let unreadable = |error| format!("{} cannot be read: {error}", quoted(&file));
            (MAPPING_JSON_FILE.name, read_bytes(&path).map_err(unreadable))
        }
        (true, true) => {
            reader.warn(
                MAPPING_FORMAT.name,
                format!("there are no rules; set {}", MAPPING_JSON.name),
            );
            return Vec::new();
        }
    };
    let mut unknown_fields = Vec::new();
    let rules = json.and_then(|json| {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
        json::parse(json, &mut unknown_fields)
            .map_err(|error| format!("the JSON is not valid: {error}"))
    });
    for field in unknown_fields {
        reader.warn(
            key,
            format!("{} is not a field of a rule, and is ignored; remove it", quoted(&field)),
        );
    }
    let rules = rules.map_err(|error| reader.error(key, error)).unwrap_or_default();
    rules
        .into_iter()
        .zip(1..)
        .map(|(rule, number)| ParsedRule { key, name: format!("rule {number}"), rule })
        .collect()
}

/// Checks the part of a rule's target queue that does not depend on the application.
fn check(mapping: &Mapping, queues: &DeclaredQueues) -> Result<(), String> {
    let MappingAction::Place { queue, .. } = &mapping.action else { return Ok(()) };
    let parts: Vec<&str> = queue.split('.').collect();
    let checked = match parts.iter().position(|part| MAPPING_VARIABLES.contains(part)) {
        None => mapping_target(queues, queue, true).map(drop),
        Some(0) => Ok(()),
        Some(known) if parts[..known].contains(&"") => Err(BadTarget::EmptyPart(queue.clone())),
        Some(known) => full_path(queues, &parts[..known].join(".")).and_then(|path| {
            let above = path.rsplit_once('.').and_then(|(parent, _)| queues.role_at(parent));
            match queues.role_at(&path) {
                Some(QueueRole::Leaf) => Err(BadTarget::BeneathLeaf(path)),
                None if !above.is_some_and(QueueRole::creates_queues) => {
                    Err(BadTarget::NotCreatable(path))
                }
                _ => Ok(()),
            }
        }),
    };
    checked.map_err(|error| format!("{error}; correct the rule, or declare its queue"))
}

pub fn workflow_priorities(reader: &mut Reader, queues: &DeclaredQueues) -> WorkflowPriorities {
    let mut workflows =
        WorkflowPriorities { tag_prefix: reader.get(&WORKFLOW_TAG), ..Default::default() };
    let is_enabled = reader.get(&WORKFLOWS_ENABLED);
    for entry in reader.get(&WORKFLOWS) {
        let shown = quoted(&entry);
        let parsed = match fields(&entry)[..] {
            [workflow, queue, priority] => {
                priority.parse().ok().map(|number| (workflow, queue, Priority(number)))
            }
            _ => None,
        };
        let Some((workflow, queue, priority)) = parsed else {
            reader.error(
                WORKFLOWS.name,
                format!("{shown} is not valid; write workflow:queue path:priority"),
            );
            continue;
        };
        let is_beneath_root = queue
            .rmatch_indices('.')
            .any(|(end, _)| queues.role_at(&queue[..end]).is_some_and(QueueRole::creates_queues))
            || (queue != "root" && queues.role_at(queue).is_some());
        if !is_enabled {
            reader.warn(
                WORKFLOWS.name,
                format!("has no effect; set {} to true", WORKFLOWS_ENABLED.name),
            );
        } else if !is_beneath_root {
            reader.warn(
                WORKFLOWS.name,
                format!("{shown} has no effect; give the full path of a queue beneath the root"),
            );
        } else {
            workflows
                .priorities
                .entry(queue.to_owned())
                .or_default()
                .insert(workflow.to_lowercase(), priority);
        }
    }
    workflows
}
