//! The names of Apache YARN 3.5.0's keys, and the defaults in its yarn-default.xml.
//!
//! In the list, `*` stands for a name of the site's choosing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::pattern::Names;

static KEYS: LazyLock<BTreeMap<&str, Option<&str>>> = LazyLock::new(|| {
    let entry = |line: &'static str| match line.split_once('=') {
        Some((name, default)) => (name, Some(default)),
        None => (line, None),
    };
    include_str!("yarn-3.5.0.txt").lines().map(entry).collect()
});

/// The key's default in yarn-default.xml.
pub fn default_of(name: &str) -> Option<&'static str> {
    KEYS.get(name).copied().flatten()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    KEYS.keys().copied()
}

/// Whether Apache YARN has this key.
pub fn has(name: &str) -> bool {
    static NAMES: LazyLock<Names> = LazyLock::new(|| Names::of(names()));
    NAMES.has(name)
}
