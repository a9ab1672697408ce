//! Builds or installs the `spinnery` program, as a user would.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::suite::Launch;
use crate::tools::output_of;
use crate::{cache, workspace_folder};

/// Cargo, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(workspace_folder());
    // `cargo run` describes our package in these. Build scripts that watch them would run again.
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

pub(crate) fn program(name: &str) -> Result<PathBuf> {
    // The whole workspace is selected so that features, and so artifacts, are `cargo test`'s.
    let messages = output_of(
        cargo()
            .args(["build", "--workspace", "--bin", name])
            .arg("--message-format=json-render-diagnostics")
            .stderr(Stdio::inherit()),
    )?;
    serde_json::Deserializer::from_slice(&messages)
        .into_iter::<Value>()
        .flatten()
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no program")
}

/// The program that a suite wants: the one built, or one installed below `root`.
pub(crate) fn program_for(launch: Launch, built: &Path, root: &Path) -> Result<PathBuf> {
    let mut install = cargo();
    install.current_dir(root).args(["install", "--locked", "--root"]).arg(root);
    match launch {
        Launch::Daemons | Launch::ByCases | Launch::Local => return Ok(built.to_owned()),
        Launch::InstalledFromPath => install.arg("--path").arg(workspace_folder().join("cli")),
        Launch::InstalledFromGit => {
            install.arg(format!("--git=file://{}", workspace_folder().display())).arg("spinnery")
        }
    };
    eprintln!("Installing with cargo: a release build, which takes minutes the first time");
    output_of(install.arg("--target-dir").arg(cache::folder()?.join("install-target")))?;
    Ok(root.join("bin/spinnery"))
}
