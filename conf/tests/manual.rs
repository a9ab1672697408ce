//! docs/keys.md matches the key declarations.

use std::collections::HashSet;
use std::{env, fs};

use spinnery_conf::keys;

#[test]
fn the_table_of_keys_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/keys.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, keys::manual()).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == keys::manual(),
        "docs/keys.md is stale; run: UPDATE_DOCS=1 cargo test -p spinnery-conf --test manual"
    );
}

#[test]
fn each_key_is_declared_once() {
    let mut seen = HashSet::new();
    for key in keys::declarations() {
        assert!(seen.insert(key.name), "{} is declared twice", key.name);
    }
}
