//! Builds or installs the `spinnery` program, as a user would.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{Process, wait_for};
use crate::suite::Launch;
use crate::tools::output_of;
use crate::{cache, workspace_directory};

const INSTALL_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// A `cargo` command that runs in the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(workspace_directory());
    // `cargo run` sets these for our own package. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds the checkout, with cargo's progress on standard error, and returns the program's path.
pub fn spinnery() -> Result<PathBuf> {
    program("spinnery")
}

/// Builds a program in the release profile. It gets the features of the whole workspace, so that
/// all release builds share their dependencies.
pub fn release_program(name: &str) -> Result<PathBuf> {
    program_built_by(name, &["build", "--release", "--workspace", "--bin", name])
}

/// Builds a program in the development profile.
pub(crate) fn program(name: &str) -> Result<PathBuf> {
    program_built_by(name, &["build", "--workspace", "--bin", name])
}

/// The program that `cargo test` builds. Its dependencies have other features than those of
/// `cargo build`, so after the tests this saves a second build.
pub fn spinnery_as_tested() -> Result<PathBuf> {
    program_built_by("spinnery", &["test", "--workspace", "--no-run", "--quiet"])
}

/// Runs cargo with `arguments`, and returns the path of the program `name` that it built.
pub fn program_built_by(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let messages = output_of(
        cargo()
            .args(arguments)
            .arg("--message-format=json-render-diagnostics")
            .stderr(Stdio::inherit()),
    )?;
    serde_json::Deserializer::from_slice(&messages)
        .into_iter::<Value>()
        .flatten()
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .find(|program| program.ends_with(name))
        .with_context(|| format!("cargo built no program named {name}"))
}

/// The program that `launch` calls for: `built`, or one that cargo installs below `root`.
pub(crate) fn program_for(launch: Launch, built: &Path, root: &Path) -> Result<PathBuf> {
    let mut install = cargo();
    install.current_dir(root).args(["install", "--locked", "--root"]).arg(root);
    match launch {
        Launch::Daemons | Launch::ByCases | Launch::Local => return Ok(built.to_owned()),
        Launch::InstalledFromPath => install.arg("--path").arg(workspace_directory().join("cli")),
        Launch::InstalledFromGit => {
            install.arg(format!("--git=file://{}", workspace_directory().display())).arg("spinnery")
        }
    };
    eprintln!("Installing with cargo: a release build, which takes minutes the first time");
    // Only the dependencies may be reused: cargo would take one source's build for the other's.
    let target = cache::directory()?.join("install-target");
    output_of(cargo().args(["clean", "--release", "--workspace", "--target-dir"]).arg(&target))?;
    install.arg("--target-dir").arg(target);
    let mut install = Process::start("install", &mut install, root)?;
    let status = wait_for("cargo install", INSTALL_TIMEOUT, || install.status())?;
    ensure!(status.success(), "cargo install failed ({status})");
    Ok(root.join("bin/spinnery"))
}
