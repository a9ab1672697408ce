//! Typed access to a site's keys.

use std::collections::{BTreeSet, HashSet};

use crate::files::substitution::first_reference;
use crate::keys::{Key, KeyValues, Refresh};
use crate::problem::invalid;
use crate::site::YARN_SITE;
use crate::values::Kind;
use crate::{Loaded, Origin, Problem, Severity, Site, quoted};

/// A typed view of a site's keys. An invalid value is recorded as a [`Problem`] and replaced by the
/// default, so that one run finds every problem.
pub struct Reader {
    site: Site,
    /// The keys that are set and have been read.
    read_keys: HashSet<String>,
    problems: BTreeSet<Problem>,
    pub(crate) values: KeyValues,
    /// Whether it reads for `spinnery check`, and not for a daemon.
    pub(crate) is_checking: bool,
}

impl Site {
    /// Builds settings, and returns them with the problems of the files and of the keys read.
    pub fn read<T>(&self, build: impl FnOnce(&mut Reader) -> T) -> Loaded<T> {
        let mut reader = Reader {
            site: self.clone(),
            read_keys: HashSet::new(),
            problems: BTreeSet::new(),
            values: KeyValues::default(),
            is_checking: false,
        };
        let settings = build(&mut reader);
        reader.problems.extend(reader.site.problems.drain(..));
        let mut problems = Vec::from_iter(reader.problems);
        crate::secrets::hide_in(&mut problems, &reader.site);
        Loaded { settings, problems }
    }
}

impl Reader {
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Adds a file such as capacity-scheduler.xml over the others, and returns whether it exists.
    pub fn add_file(&mut self, name: &str) -> bool {
        self.site.add_file(name)
    }

    /// Adds only the keys with this prefix from a file that is mostly for other programs.
    pub(crate) fn add_keys_of(&mut self, name: &str, prefix: &str) {
        let mut with_file = self.site.clone();
        with_file.add_file(name);
        for property in with_file.properties.starting_with(prefix) {
            self.site.properties.set(&property.name, &property.value, property.origin.clone());
        }
        let is_about_them =
            |problem: &Problem| problem.key.as_ref().is_some_and(|key| key.starts_with(prefix));
        let problems = with_file.problems.into_iter();
        self.problems
            .extend(problems.filter(|problem| problem.is_error() || is_about_them(problem)));
    }

    /// The site's value, or else the key's default, or else the type's.
    pub(crate) fn get<K: Kind>(&mut self, key: &Key<K>) -> K::Value {
        self.get_for(key, &[])
    }

    /// The site's value, or `None` if the key is not set.
    pub(crate) fn optional<K: Kind>(&mut self, key: &Key<K>) -> Option<K::Value> {
        self.optional_for(key, &[])
    }

    /// As [`Reader::get`], for a key whose name has `<parts>`.
    pub(crate) fn get_for<K: Kind>(&mut self, key: &Key<K>, parts: &[&str]) -> K::Value {
        let name = key.name_for(parts);
        self.record_value(key, &name);
        self.named::<K>(&name).or_else(|| self.parse::<K>(&name, key.default?)).unwrap_or_default()
    }

    /// As [`Reader::optional`], for a key whose name has `<parts>`.
    pub(crate) fn optional_for<K: Kind>(
        &mut self,
        key: &Key<K>,
        parts: &[&str],
    ) -> Option<K::Value> {
        let name = key.name_for(parts);
        self.record_value(key, &name);
        self.named::<K>(&name)
    }

    /// Remembers a key's value, so that a refresh can tell whether it has changed.
    fn record_value<K: Kind>(&mut self, key: &Key<K>, name: &str) {
        if key.refresh == Refresh::Queues {
            return;
        }
        let written = self.site.properties.get(name).map(|property| property.value.as_str());
        let Some(Ok(value)) = written.or(key.default).map(|text| self.site.expand(text)) else {
            return;
        };
        if Some(value.trim()) != key.default {
            self.values.insert(name, key.refresh, value.trim().to_owned());
        }
    }

    /// The site's value for a key whose name is computed at run time.
    pub fn named<K: Kind>(&mut self, name: &str) -> Option<K::Value> {
        let written = self.site.properties.get(name)?.value.clone();
        self.read_keys.insert(name.to_owned());
        self.parse::<K>(name, &written)
    }

    fn parse<K: Kind>(&mut self, name: &str, written: &str) -> Option<K::Value> {
        let text = match self.site.expand(written) {
            Ok(text) => text,
            Err(error) => {
                self.error(name, error.to_string());
                return None;
            }
        };
        let expected = match K::parse(&text) {
            Ok(value) => return Some(value),
            Err(expected) => expected,
        };
        let mut message = invalid(&text, &expected);
        if let Some(reference) = first_reference(&text) {
            message += &format!(", or define {}", quoted(&text[reference]));
        }
        // A default can be invalid only through a key that it refers to, such as a host name.
        let referred =
            first_reference(written).map(|range| &written[range.start + 2..range.end - 1]);
        match referred.filter(|referred| !self.is_set(name) && self.is_set(referred)) {
            _ if K::IS_LENIENT => self.warn(name, message + ". The default is used"),
            Some(referred) => {
                let value = quoted(&self.site.look_up(referred).unwrap_or_default());
                let remedy = "write a bare name in ASCII, without spaces, line breaks or a port";
                self.error(
                    referred,
                    format!("{value} is not valid in the defaults made from it; {remedy}"),
                );
            }
            None => self.error(name, message),
        }
        None
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        self.site.properties.get(name).is_some()
    }

    /// The keys that the site sets and that start with `prefix`, in order.
    pub(crate) fn names_under(&self, prefix: &str) -> Vec<String> {
        self.site.properties.starting_with(prefix).map(|property| property.name.clone()).collect()
    }

    /// Whether the site sets this key and it has been read.
    pub(crate) fn was_read(&self, name: &str) -> bool {
        self.read_keys.contains(name)
    }

    /// Where a key is set.
    pub(crate) fn origin(&self, name: &str) -> Option<&Origin> {
        self.site.properties.get(name).map(|property| &property.origin)
    }

    /// Reports an error at the place where the key `name` is set.
    pub fn error(&mut self, name: &str, message: impl Into<String>) {
        self.report_key(Severity::Error, name, message.into());
    }

    /// Reports a warning at the place where the key `name` is set.
    pub fn warn(&mut self, name: &str, message: impl Into<String>) {
        self.report_key(Severity::Warning, name, message.into());
    }

    /// For `spinnery check` only, reports a warning that the daemon logs by itself later, at the
    /// first of `keys` that is set. A site that sets none of them gets no warning from `check`.
    pub(crate) fn warn_in_check(&mut self, keys: &[&str], warning: Option<String>) {
        let key = keys.iter().find(|key| self.is_checking && self.is_set(key));
        if let Some((key, warning)) = key.zip(warning) {
            self.warn(key, warning);
        }
    }

    fn report_key(&mut self, severity: Severity, name: &str, message: String) {
        let is_capacity = name.starts_with("yarn.scheduler.capacity.");
        let default_file =
            || Origin::file(if is_capacity { "capacity-scheduler.xml" } else { YARN_SITE });
        let origin = self.origin(name).cloned().unwrap_or_else(default_file);
        self.report(Problem::new(severity, &origin, message).about(name));
    }

    /// Records a problem that has its own origin.
    pub fn report(&mut self, problem: Problem) {
        self.problems.insert(problem);
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.problems.iter().chain(&self.site.problems).any(Problem::is_error)
    }
}
