//! Reads a scenario's `settings`: keys as in yarn-site.xml, which override those of its
//! configuration directory.

use std::collections::BTreeMap;

use spinnery_conf::keys::{declared, is_declared};
use spinnery_conf::values::{Flag, Kind};
use spinnery_conf::{InvalidConfiguration, Origin, Problem, ResourceManagerSettings, Site};

use super::fields::{Field, Table};

const MAX_SETTINGS: usize = 10_000;
/// The longest key or value.
const MAX_BYTES: usize = 4096;

/// Prefixes of the keys that affect every simulation.
const OWN_KEYS: [&str; 3] =
    ["spinnery.scheduler.", "spinnery.queue.", "spinnery.nodemanager.reclaim."];
/// Prefixes of the keys that affect a simulation only if its queues come from a directory.
const QUEUE_KEYS: [&str; 5] = [
    "yarn.scheduler.",
    "yarn.resourcemanager.scheduler.class",
    "yarn.resourcemanager.scheduler.monitor.",
    "yarn.resourcemanager.monitor.",
    "yarn.resource-types",
];

/// Whether a key affects a simulation of a configuration directory. An error in another key, such
/// as one for Kerberos, would stop a daemon but does not stop the simulator.
pub fn affects_scheduling(key: &str) -> bool {
    is_own(key) || QUEUE_KEYS.iter().any(|prefix| key.starts_with(prefix))
}

fn is_own(key: &str) -> bool {
    OWN_KEYS.iter().any(|prefix| key.starts_with(prefix))
}

/// The keys that a scenario sets.
#[derive(Default)]
pub struct Settings {
    by_key: BTreeMap<String, Setting>,
}

/// A key's value, and the line that sets it.
struct Setting {
    value: String,
    origin: Origin,
}

impl Settings {
    /// Reads `settings`, and keeps the keys that affect this scenario. The others get a note each.
    pub fn read(
        field: Field,
        has_config: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self, InvalidConfiguration> {
        let mut all = Settings::default();
        all.add("", field.table()?)?;
        if let Some(problem) = all.first_unknown_key(has_config) {
            return Err(problem.into());
        }
        all.by_key.retain(|key, setting| {
            let note = match (affects_scheduling(key), has_config || is_own(key)) {
                (true, true) => return true,
                (true, false) => "has no effect without config, as the queues are the scenario's",
                (false, _) => "has no effect on a simulation",
            };
            notes.push(format!("{}.", Problem::warning(&setting.origin, note).about(key)));
            false
        });
        Ok(all)
    }

    /// Adds a table's keys. TOML takes a key with dots and no quotes for tables within tables, so
    /// their names are joined again.
    fn add(&mut self, prefix: &str, table: Table) -> Result<(), Problem> {
        for field in table.fields() {
            let key = format!("{prefix}{}", field.key.trim());
            if key.len() > MAX_BYTES {
                let message = format!("a key is over {MAX_BYTES} bytes");
                return Err(Problem::error(&field.origin(), message));
            }
            if let Ok(inner) = field.table() {
                self.add(&format!("{key}."), inner)?;
                continue;
            }
            let value = field.setting_text().map_err(|problem| problem.about(&key))?;
            let setting = Setting { value, origin: field.origin() };
            let message = if setting.value.len() > MAX_BYTES {
                format!("its value is over {MAX_BYTES} bytes")
            } else if self.by_key.len() == MAX_SETTINGS {
                format!("there are more than {MAX_SETTINGS} settings; use config")
            } else if self.by_key.insert(key.clone(), setting).is_some() {
                "is set twice; remove one".to_owned()
            } else {
                continue;
            };
            return Err(field.error(message).about(&key));
        }
        Ok(())
    }

    /// The error for a key that Spinnery does not have, with the correction that a daemon would
    /// suggest. Queue templates have keys that no declaration spells out, so those of a
    /// directory's scheduler are left to its reader.
    fn first_unknown_key(&self, has_config: bool) -> Option<Problem> {
        let is_left_to_reader = |key: &str| has_config && affects_scheduling(key) && !is_own(key);
        let mut keys = self.by_key.iter();
        let (key, setting) = keys.find(|(key, _)| !is_declared(key) && !is_left_to_reader(key))?;
        let site = Site::default().with([(key, &setting.value)]);
        let mut problems = ResourceManagerSettings::load(&site).problems.into_iter();
        let message = match problems.find(|problem| problem.key.as_ref() == Some(key)) {
            Some(problem) => problem.message,
            None => "is not a key that Spinnery uses; remove it".to_owned(),
        };
        Some(Problem::error(&setting.origin, message).about(key))
    }

    /// The site with these keys set.
    pub fn applied_to(&self, site: Site) -> Site {
        site.with(self.by_key.iter().map(|(key, setting)| (key, &setting.value)))
    }

    /// A problem of the site as one of the scenario, if it is about a key that the scenario sets.
    ///
    /// A daemon only warns of a key that it does not know, or a flag that is neither true nor
    /// false. Here they are errors, because the run would not be the one that was meant.
    pub fn claim(&self, problem: &Problem) -> Option<Problem> {
        let key = problem.key.as_ref()?;
        let origin = &self.by_key.get(key)?.origin;
        let is_flag = declared(key).is_some_and(|key| key.kind == Flag::NAME);
        let message = problem.message.trim_end_matches(". The default is used");
        let claimed = match problem.is_error() || is_flag || !is_declared(key) {
            true => Problem::error(origin, message),
            false => Problem::warning(origin, message),
        };
        Some(claimed.about(key))
    }
}
