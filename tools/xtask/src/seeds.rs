//! `cargo xtask seeds`: the property and crash tests, on seeds that no earlier run has tried.
//!
//! `cargo test` uses fixed seeds, so that its results repeat. Two variables replace them:
//! `SEEDS=FIRST..END` in the tests that loop over seeds, and `PROPTEST_RNG_SEED` in proptest's.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use compat_tests::build::cargo;
use compat_tests::tools::output_of;
use compat_tests::{Tally, workspace_directory};

use crate::rust_tests;

/// How many consecutive seeds each loop runs.
const SEEDS_PER_LOOP: u64 = 200;

/// Runs the tests from `seed`, or from a random one.
pub fn run(seed: Option<u32>, tally: &mut Tally) -> Result<()> {
    let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(()) as u32);
    let variables = variables(seed);
    let settings = variables.each_ref().map(|(name, value)| format!("{name}={value}")).join(" ");
    let replay = format!("{settings}; replay with `cargo xtask seeds {seed}`");
    println!("\nFresh seeds: {replay}");

    let mut tests = cargo();
    tests.envs(variables).args(rust_tests::ARGUMENTS).arg("--lib");
    for target in seeded_integration_tests()? {
        tests.args(["--test", &target]);
    }
    let failed_before = tally.failed.len();
    rust_tests::run(&mut tests, tally)?;
    for name in &mut tally.failed[failed_before..] {
        name.push_str(&format!(" (cargo xtask seeds {seed})"));
    }
    println!("The seeds were {replay}");
    Ok(())
}

fn variables(seed: u32) -> [(&'static str, String); 2] {
    let end = u64::from(seed) + SEEDS_PER_LOOP;
    [("SEEDS", format!("{seed}..{end}")), ("PROPTEST_RNG_SEED", seed.to_string())]
}

/// The names of the integration tests that use proptest or `SEEDS`. They are found in the source,
/// so that a new one cannot be left out.
fn seeded_integration_tests() -> Result<BTreeSet<String>> {
    let root = workspace_directory();
    let mut grep = Command::new("git");
    grep.current_dir(&root).args(["grep", "--untracked", "--files-with-matches", "--word-regexp"]);
    grep.args(["-e", "proptest", "-e", "SEEDS", "--", "*/tests/*.rs"]);
    let files = String::from_utf8(output_of(&mut grep)?)?;
    Ok(files.lines().filter_map(|file| test_target_of(&root, file)).map(String::from).collect())
}

/// The integration test that `file` belongs to: `tests/NAME.rs`, or `tests/NAME/` with a main.rs.
fn test_target_of<'a>(root: &Path, file: &'a str) -> Option<&'a str> {
    let (package, below_tests) = file.split_once("/tests/")?;
    let name = below_tests.split('/').next()?.trim_end_matches(".rs");
    let package = root.join(package);
    let exists = |path: String| package.join(path).is_file();
    let is_target = exists(format!("tests/{name}.rs")) || exists(format!("tests/{name}/main.rs"));
    (exists("Cargo.toml".to_owned()) && is_target).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_number_sets_both_variables() {
        let values = variables(u32::MAX).map(|(_, value)| value);
        assert_eq!(values, ["4294967295..4294967495", "4294967295"]);
    }

    #[test]
    fn a_file_belongs_to_the_target_that_cargo_builds_from_it() {
        let root = tempfile::tempdir().unwrap();
        for file in ["Cargo.toml", "tests/single.rs", "tests/many/main.rs", "src/tests/unit.rs"] {
            let path = root.path().join("package").join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let target = |file| test_target_of(root.path(), file);
        assert_eq!(target("package/tests/single.rs"), Some("single"));
        assert_eq!(target("package/tests/many/deep/part.rs"), Some("many"));
        assert_eq!(target("package/tests/support/mod.rs"), None);
        assert_eq!(target("package/src/tests/unit.rs"), None);
    }
}
