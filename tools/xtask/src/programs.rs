//! The programs that `cargo test` builds, for running them elsewhere or in another way.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use compat_tests::build::cargo;
use serde_json::Value;

/// The paths of the product's two programs, and of the test programs that need root.
pub struct Programs {
    pub spinnery: PathBuf,
    pub executor: PathBuf,
    /// The tests of the installed executor.
    pub executor_tests: PathBuf,
    /// The NodeManager's limit and clean-up tests.
    pub cgroup_tests: PathBuf,
}

impl Programs {
    pub fn build() -> Result<Programs> {
        // Naming the whole workspace reuses what `cargo test` has just built.
        let mut build = cargo();
        build.args(["test", "--locked", "--quiet", "--workspace", "--no-run"]);
        build.args(["--test", "installed", "--test", "cgroups"]);
        build.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
        let built = build.output()?;
        ensure!(built.status.success(), "the tests did not build");
        let messages: Vec<Value> =
            serde_json::Deserializer::from_slice(&built.stdout).into_iter().flatten().collect();
        let find = |name: &str, is_test: bool| {
            (messages.iter())
                .filter(|message| {
                    message["target"]["name"] == name && message["profile"]["test"] == is_test
                })
                .find_map(|message| message["executable"].as_str().map(PathBuf::from))
                .with_context(|| format!("cargo did not build {name}"))
        };
        Ok(Programs {
            spinnery: find("spinnery", false)?,
            executor: find("container-executor", false)?,
            executor_tests: find("installed", true)?,
            cgroup_tests: find("cgroups", true)?,
        })
    }
}
