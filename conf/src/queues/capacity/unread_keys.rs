//! Says why a key of the Capacity Scheduler was not read: its queue is not declared, it is on the
//! wrong kind of queue, or it is misspelt.

use std::collections::BTreeSet;

use super::keys::{AREA, CHILDREN, PREFIX};
use crate::Reader;
use crate::key_support::has_known_support;
use crate::keys::pattern;
use crate::queues::spelling::{nearest, remedy};
use crate::queues::{DeclaredQueues, QueueRole};
use crate::values::Text;

/// The warning for a leaf's key that is set on a parent.
pub const FOR_LEAVES: &str =
    "has no effect on a parent queue, as its children do not inherit it; set it on the leaves";
/// The number of keys that get a spelling suggestion. It is limited because each suggestion
/// searches all queues.
const MAX_SUGGESTIONS: usize = 200;
const TEMPLATES: [&str; 4] = [
    "leaf-queue-template.",
    "auto-queue-creation-v2.template.",
    "auto-queue-creation-v2.leaf-template.",
    "auto-queue-creation-v2.parent-template.",
];
/// Keys of Hadoop 1 and of early 2.x, which later releases ignore.
const RENAMED: [(&str, &str); 4] = [
    ("acl_submit_jobs", "acl_submit_applications"),
    ("acl_administer_jobs", "acl_administer_queue"),
    ("acl_administer_queues", "acl_administer_queue"),
    ("default-node-label", "default-node-label-expression"),
];

/// Warns about each unread key. Returns the undeclared queues that are set to `STOPPED`, which is
/// how a refresh removes a queue.
pub fn report(reader: &mut Reader, queues: &DeclaredQueues) -> BTreeSet<String> {
    let mut retired = BTreeSet::new();
    let mut suggestions = 0..MAX_SUGGESTIONS;
    for key in reader.names_under(PREFIX) {
        if reader.was_read(&key) || has_known_support(&key) {
            continue;
        }
        let Some(value) = reader.named::<Text>(&key) else { continue };
        let name = &key[PREFIX.len()..];
        let mut cause = cause(name, queues, suggestions.next().is_some());
        if value == "STOPPED"
            && let Some(path) = name.strip_suffix(".state")
        {
            retired.insert(path.to_owned());
            cause += " (It does let a refresh remove such a queue, if one is running.)";
        }
        reader.warn(&key, cause);
    }
    retired
}

/// What follows the queue's path in each key that a queue may have.
fn queue_settings() -> impl Iterator<Item = &'static str> {
    AREA.keys.iter().filter_map(|key| Some(key.name.split_once("<queue>.")?.1))
}

/// Whether this is the ending of a key that a queue may have.
pub fn is_queue_setting(ending: &str) -> bool {
    queue_settings().any(|setting| pattern::matches(setting, ending))
}

/// Splits a key's ending into its template section and the setting within it.
fn in_template(ending: &str) -> Option<(&'static str, &str)> {
    TEMPLATES.into_iter().find_map(|template| Some((template, ending.strip_prefix(template)?)))
}

/// Why the key, given without its prefix, was not read.
fn cause(name: &str, queues: &DeclaredQueues, may_search: bool) -> String {
    let splits =
        || name.match_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..])).take(64);
    let with_setting =
        splits().find(|(_, ending)| is_queue_setting(ending) || in_template(ending).is_some());
    let owner = splits().filter(|(path, _)| queues.role_at(path).is_some()).last();
    let is_misspelt = owner
        .is_some_and(|(_, ending)| meant_setting(ending).is_some_and(|setting| setting != ending));
    match (with_setting, owner) {
        (Some((path, ending)), _) if let Some(role) = queues.role_at(path) => {
            misplaced(path, role, ending)
        }
        (Some((path, _)), _) if !is_misspelt => undeclared(path, queues, may_search),
        (_, Some((_, ending))) => {
            format!(
                "is not a setting of a queue, and is ignored; {}",
                remedy(meant_setting(ending).as_deref(), "remove it")
            )
        }
        _ if is_queue_setting(name) => {
            format!("is ignored without a queue; write {PREFIX}root.QUEUE.{name}")
        }
        _ => {
            let names = AREA.keys.iter().filter_map(|key| key.name.strip_prefix(PREFIX));
            let meant = nearest(name, names).map(|meant| format!("{PREFIX}{meant}"));
            format!("is not a known key, and is ignored; {}", remedy(meant.as_deref(), "remove it"))
        }
    }
}

fn meant_setting(ending: &str) -> Option<String> {
    if let Some((_, current)) = RENAMED.iter().find(|(old, _)| *old == ending) {
        return Some((*current).to_owned());
    }
    let part = ending.split('.').nth(1).unwrap_or_default();
    let filled = |setting: &str| setting.replace("<label>", part).replace("<user>", part);
    let mut settings: Vec<String> = queue_settings().map(filled).collect();
    if let Some((_, last)) = ending.rsplit_once('.') {
        settings.extend(TEMPLATES.map(|template| format!("{template}{last}")));
    }
    nearest(ending, settings.iter().map(String::as_str)).map(str::to_owned)
}

/// The warning for a key that does not apply to this kind of queue.
fn misplaced(path: &str, role: QueueRole, ending: &str) -> String {
    if let Some((template, setting)) = in_template(ending) {
        let is_managed = template == TEMPLATES[0];
        let switch = if is_managed { "auto-create-child-queue" } else { "auto-queue-creation-v2" };
        return if role != if is_managed { QueueRole::Managed } else { QueueRole::Flexible } {
            format!(
                "has no effect, as {path} auto-creates no such queues; set its {switch}.enabled to true"
            )
        } else if is_queue_setting(setting) {
            "has no effect on the kind of queue that this template creates; remove it".into()
        } else {
            format!(
                "is not a setting of a queue, and is ignored; {}",
                remedy(meant_setting(setting).as_deref(), "remove it")
            )
        };
    }
    match ending.split_once('.') {
        Some((_, "queue-auto-removal.enable")) => {
            "has no effect on a declared queue; set it in the parent's auto-queue-creation-v2.template".into()
        }
        Some((switch @ ("auto-create-child-queue" | "auto-queue-creation-v2"), _)) => {
            format!("has no effect, as {path} auto-creates no such queues; set its {switch}.enabled to true")
        }
        Some(("ordering-policy", _)) => format!("has no effect, as {path} has another ordering-policy; remove it"),
        _ if role == QueueRole::Leaf || ending == "allow-zero-capacity-sum" => {
            "has no effect on a queue without declared children; remove it".into()
        }
        _ => FOR_LEAVES.into(),
    }
}

fn undeclared(path: &str, queues: &DeclaredQueues, may_search: bool) -> String {
    if path.contains('*') {
        return "has no effect: a * is for the templates of auto-queue-creation-v2, and must match \
                the last parts of the path of a queue that auto-creates others"
            .into();
    }
    let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
    let meant = may_search.then(|| {
        let named = || queues.paths().filter_map(|path| Some((path, path.rsplit_once('.')?)));
        let siblings =
            named().filter(|(_, (above, _))| *above == parent).map(|(_, (_, name))| name);
        let elsewhere =
            named().find(|(_, (_, other))| *other == name).map(|(path, _)| path.to_owned());
        elsewhere.or_else(|| nearest(name, siblings).map(|meant| format!("{parent}.{meant}")))
    });
    let otherwise = match parent {
        "" => "a queue's path starts with root".into(),
        _ => format!("add {name} to {}, or remove the key", CHILDREN.name_for(&[parent])),
    };
    format!(
        "is ignored, as there is no queue {path}; {}",
        remedy(meant.flatten().as_deref(), &otherwise)
    )
}
