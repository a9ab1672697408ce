//! The names of Apache YARN 3.5.0's keys, and the defaults in its yarn-default.xml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

static KEYS: LazyLock<BTreeMap<&str, Option<&str>>> = LazyLock::new(|| {
    let entry = |line: &'static str| match line.split_once('=') {
        Some((name, default)) => (name, Some(default)),
        None => (line, None),
    };
    include_str!("yarn-3.5.0.txt").lines().map(entry).collect()
});

pub fn default_of(name: &str) -> Option<&'static str> {
    KEYS.get(name).copied().flatten()
}
