//! Accounts for every key that a daemon did not read, so that none is dropped in silence.

pub(crate) mod fates;
pub(crate) mod missing;
pub(crate) mod safety;
mod spelling;

use std::collections::HashSet;

use crate::files::properties::Property;
use crate::files::renames::current_name;
use crate::files::substitution;
use crate::keys::{self, hadoop};
use crate::values::trim;
use crate::{Loaded, Problem, Reader, Site, environment};
use fates::Fate;

/// Unknown keys of ours beyond this many get no suggestion, which takes a search of all keys.
const MAX_SUGGESTIONS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Daemon {
    ResourceManager,
    NodeManager,
}

impl Daemon {
    fn is_concerned_with(self, name: &str) -> bool {
        let others: &[&str] = match self {
            Daemon::ResourceManager => &["yarn.nodemanager."],
            Daemon::NodeManager => &["yarn.resourcemanager.", "yarn.scheduler."],
        };
        !others.iter().any(|prefix| name.starts_with(prefix))
    }
}

impl Site {
    /// As [`Site::read`], and adds what is unsafe, unsupported or misspelt for this daemon.
    pub(crate) fn read_for<T>(
        &self,
        daemon: Daemon,
        build: impl FnOnce(&mut Reader) -> T,
    ) -> Loaded<T> {
        self.read(|reader| {
            let settings = build(reader);
            safety::check(reader, daemon);
            if daemon == Daemon::NodeManager {
                environment::java::check(reader);
            }
            for problem in unread_keys(reader, daemon) {
                reader.report(problem);
            }
            settings
        })
    }
}

fn unread_keys(reader: &Reader, daemon: Daemon) -> Vec<Problem> {
    let site = reader.site();
    let variables = variables(site);
    let mut suggestions = 0..MAX_SUGGESTIONS;
    let mut verdict = |Property { name, value, .. }: &Property| match site.expand(value) {
        Err(error) => Some(error.to_string()),
        Ok(_) if keys::is_declared(current_name(name)) => None,
        Ok(value) if hadoop::has(name) => {
            is_changed(site, name, &value).then(|| unsupported(name)).flatten()
        }
        Ok(_) if variables.contains(name) => None,
        Ok(_) => {
            unknown(name, !spelling::is_in_our_namespace(name) || suggestions.next().is_some())
        }
    };
    let unread = site.properties.iter().filter(|property| {
        daemon.is_concerned_with(&property.name) && !reader.was_read(&property.name)
    });
    unread
        .filter_map(|it| Some(Problem::warning(&it.origin, verdict(it)?).about(&it.name)))
        .collect()
}

fn unknown(name: &str, may_search: bool) -> Option<String> {
    if let Some(meant) = may_search.then(|| spelling::meant_by(name)).flatten() {
        return Some(format!("is not a known key; did you mean {meant}?"));
    }
    if fates::group_of(name).is_some() {
        return unsupported(name);
    }
    let message = "is not a key of Apache YARN 3.5.0 or of Spinnery, and is ignored; remove it";
    (name.starts_with("yarn.") || name.starts_with("spinnery.")).then(|| message.into())
}

fn unsupported(name: &str) -> Option<String> {
    match fates::group_of(name) {
        Some(group) if group.fate == Fate::NoEffect => None,
        Some(group) => Some(format!("is unsupported: {}", group.about)),
        None => Some("is unsupported, and ignored; remove it if you can do without".into()),
    }
}

fn is_changed(site: &Site, name: &str, value: &str) -> bool {
    let default = hadoop::default_of(name).and_then(|default| site.expand(default).ok());
    let value = trim(value);
    match default {
        Some(default) => !value.eq_ignore_ascii_case(&default),
        None => !value.is_empty(),
    }
}

/// The names that some value refers to with `${...}`.
fn variables(site: &Site) -> HashSet<String> {
    let mut names = HashSet::new();
    for property in site.properties.iter() {
        // A value that cannot be expanded is reported on its own.
        let _ = substitution::expand(&property.value, |name| {
            names.insert(name.to_owned());
            Some(site.look_up(name).unwrap_or_default())
        });
    }
    names
}
