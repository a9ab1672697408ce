//! Where one queue's keys are: under its own path, or under a template's.

use std::collections::BTreeSet;

use super::keys::PREFIX;
use crate::Reader;
use crate::keys::Key;
use crate::problem::invalid;
use crate::values::{Kind, Verbatim};

/// The paths under which one queue's keys are looked up.
#[derive(Clone)]
pub struct Scope {
    /// The values of `<queue>` in the keys. The first path under which a key is set wins.
    paths: Vec<String>,
    /// Whether an invalid value is only a warning. Hadoop reads a template only when it creates a
    /// queue, so an error in one does not stop start-up.
    is_lenient: bool,
}

/// A value, and the key that gave it.
pub struct Setting<T> {
    pub key: String,
    pub value: T,
}

impl Scope {
    /// The scope of a declared queue.
    pub fn declared(path: &str) -> Self {
        Scope { paths: vec![path.to_owned()], is_lenient: false }
    }

    /// The scope of a template, with its paths in order of precedence.
    pub fn template(paths: Vec<String>) -> Self {
        Scope { paths, is_lenient: true }
    }

    pub fn is_template(&self) -> bool {
        self.is_lenient
    }

    /// The same scope, with invalid values as errors.
    pub fn strictly(&self) -> Self {
        Scope { is_lenient: false, ..self.clone() }
    }

    pub fn get<K: Kind>(&self, reader: &mut Reader, key: &Key<K>) -> Option<K::Value> {
        self.setting(reader, key, "").map(|setting| setting.value)
    }

    /// Reads a key. `part` is the label or the user in the key's name, if it has one.
    pub fn setting<K: Kind>(
        &self,
        reader: &mut Reader,
        key: &Key<K>,
        part: &str,
    ) -> Option<Setting<K::Value>> {
        let mut first = None;
        for path in &self.paths {
            let key = key.name_for(&[path, part]);
            let value = self.parse::<K>(reader, &key);
            first = first.or(value.map(|value| Setting { key, value }));
        }
        first
    }

    fn parse<K: Kind>(&self, reader: &mut Reader, key: &str) -> Option<K::Value> {
        if !self.is_lenient {
            return reader.named::<K>(key);
        }
        let text = reader.named::<Verbatim>(key)?;
        K::parse(&text).map_err(|expected| self.refuse(reader, key, invalid(&text, &expected))).ok()
    }

    /// The key's name where it is set, or else where it would best be.
    pub fn name<K: Kind>(&self, reader: &Reader, key: &Key<K>, part: &str) -> String {
        let mut names = self.paths.iter().map(|path| key.name_for(&[path, part]));
        names.clone().find(|name| reader.is_set(name)).or(names.next()).unwrap_or_default()
    }

    /// Reports a value with which Hadoop would refuse to create the queue.
    pub fn refuse(&self, reader: &mut Reader, key: &str, message: impl Into<String>) {
        if self.is_lenient {
            reader.warn(key, message.into() + ". New queues do without it");
        } else {
            reader.error(key, message);
        }
    }

    /// What follows `<queue>.<section>.` in the keys that are set.
    pub fn endings(&self, reader: &Reader, section: &str) -> BTreeSet<String> {
        let mut endings = BTreeSet::new();
        for path in &self.paths {
            let prefix = format!("{PREFIX}{path}.{section}.");
            let names = reader.names_under(&prefix).into_iter();
            endings.extend(names.filter_map(|name| Some(name.strip_prefix(&prefix)?.to_owned())));
        }
        endings
    }
}
