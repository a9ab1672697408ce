//! Key support: finds out whether each key that a site sets is honoured, has no effect here, is
//! unsupported or is misspelt, so that none is dropped silently.
//!
//! A key is honoured if it is declared with `keys!`. `no_effect` and `unsupported` classify Apache
//! YARN's other keys, and `spelling` suggests a correction for the rest. `safety` and `ports`
//! report where the cluster would be less protected than its administrator may expect.

pub(crate) mod manual;
mod metrics_sinks;
pub(crate) mod no_effect;
pub(crate) mod ports;
pub(crate) mod safety;
mod spelling;
pub(crate) mod unsupported;

use std::collections::{BTreeMap, HashSet};

use crate::files::properties::Property;
use crate::files::renames::current_name;
use crate::files::substitution;
use crate::keys::{self, hadoop};
use crate::values::trim;
use crate::{Loaded, Problem, Reader, Site, environment, secrets};

/// The number of unknown YARN or Spinnery keys that get a spelling suggestion. It is limited
/// because each suggestion searches all known keys.
const MAX_SUGGESTIONS: usize = 200;

/// One of the daemons that read a configuration directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Daemon {
    ResourceManager,
    NodeManager,
    ProxyServer,
}

impl Daemon {
    pub const ALL: [Daemon; 3] =
        [Daemon::ResourceManager, Daemon::NodeManager, Daemon::ProxyServer];

    /// The subcommand that starts the daemon, as in `yarn nodemanager`.
    pub fn command(self) -> &'static str {
        match self {
            Daemon::ResourceManager => "resourcemanager",
            Daemon::NodeManager => "nodemanager",
            Daemon::ProxyServer => "proxyserver",
        }
    }

    /// Whether this daemon should report problems with the key, which it does unless the key's
    /// prefix belongs to another daemon.
    pub(crate) fn is_concerned_with(self, name: &str) -> bool {
        let others: &[&str] = match self {
            Daemon::ResourceManager | Daemon::ProxyServer => &["yarn.nodemanager.", "fs."],
            Daemon::NodeManager => &["yarn.resourcemanager.", "yarn.scheduler."],
        };
        !others.iter().any(|prefix| name.starts_with(prefix))
    }
}

impl Site {
    /// Reads settings as [`Site::read`] does, and also reports the keys that are unsafe,
    /// unsupported or misspelt for this daemon.
    pub(crate) fn read_for<T>(
        &self,
        daemon: Daemon,
        build: impl FnOnce(&mut Reader) -> T,
    ) -> Loaded<T> {
        let loaded = self.clone().for_daemon(daemon).read(|reader| {
            let settings = build(reader);
            safety::check(reader);
            if daemon == Daemon::NodeManager {
                environment::java::check(reader);
            }
            let mut switches = unsupported::problems(reader.site(), daemon);
            secrets::hide_in(&mut switches, reader.site());
            let switched: HashSet<_> = switches.iter().map(|problem| &problem.key).collect();
            let unread = unread_keys(reader, daemon).into_iter();
            let unread = unread.filter(|problem| !switched.contains(&problem.key));
            for problem in unread.chain(metrics_sinks::warning(reader.site(), daemon)) {
                reader.report(problem);
            }
            (settings, switches)
        });
        let (settings, switches) = loaded.settings;
        Loaded { settings, problems: merge(loaded.problems, switches) }
    }
}

/// Combines the problems that reading found with those of unsupported features, so that a key is
/// not reported by both. The reader's problem is more precise and is preferred, unless it is only a
/// warning where the feature must stop the daemon.
fn merge(read: Vec<Problem>, switches: Vec<Problem>) -> Vec<Problem> {
    let mut switches: BTreeMap<_, _> =
        switches.into_iter().map(|problem| (problem.key.clone(), problem)).collect();
    let mut problems = Vec::new();
    for problem in read {
        if problem.is_error() || !switches.get(&problem.key).is_some_and(Problem::is_error) {
            switches.remove(&problem.key);
            problems.push(problem);
        }
    }
    problems.extend(switches.into_values());
    problems.sort();
    problems
}

/// A warning for each key that concerns the daemon, was not read, and is not known to be harmless.
fn unread_keys(reader: &Reader, daemon: Daemon) -> Vec<Problem> {
    let site = reader.site();
    let variables = variables(site);
    let mut suggestions = 0..MAX_SUGGESTIONS;
    let mut warning_for = |Property { name, value, .. }: &Property| match site.expand(value) {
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
        .filter_map(|property| {
            Some(Problem::warning(&property.origin, warning_for(property)?).about(&property.name))
        })
        .collect()
}

/// The warning, if any, for a key that neither Spinnery nor Apache YARN declares.
fn unknown(name: &str, may_search: bool) -> Option<String> {
    if let Some(meant) = may_search.then(|| spelling::suggestion_for(name)).flatten() {
        return Some(format!("is not a known key; did you mean {meant}?"));
    }
    if has_known_support(name) {
        return unsupported(name);
    }
    let message = "is not a key of Apache YARN 3.5.0 or of Spinnery, and is ignored; remove it";
    (name.starts_with("yarn.") || name.starts_with("spinnery.")).then(|| message.into())
}

/// Whether a key that no daemon reads is known to have no effect, or to be unsupported.
pub(crate) fn has_known_support(name: &str) -> bool {
    no_effect::has(name) || unsupported::feature_of(name).is_some()
}

fn unsupported(name: &str) -> Option<String> {
    if no_effect::has(name) {
        return None;
    }
    Some(
        unsupported::feature_of(name)
            .map_or(unsupported::IGNORED.into(), |feature| feature.warning()),
    )
}

/// Whether the value differs from Hadoop's default for the key.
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
