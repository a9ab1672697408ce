//! Runs Hadoop's and Spark's own clients against Spinnery or Apache YARN, and compares what they
//! observe with recordings of Apache YARN. It knows Spinnery only as a program and its ports.
//!
//! The cases need Java, so `cargo xtask compat` runs them. `cargo test` checks the harness alone.

pub mod build;
pub mod cache;
mod cluster;
pub mod debian;
pub mod downloads;
pub mod hadoop_home;
pub mod hdfs;
pub mod java;
pub mod kdc;
mod keystores;
pub mod kms;
mod other_users;
mod previous_release;
pub mod process;
mod programs;
pub mod realm;
mod recording;
mod run;
mod schema;
mod session;
mod site;
pub mod slapd;
mod small_disk;
mod suite;
pub mod tools;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use run::{Options, Tally, run};
pub use site::free_addresses;

/// The root of the checkout. The path that cargo gives at run time takes precedence over the
/// compiled one, since a target directory may have been moved.
pub fn workspace_directory() -> PathBuf {
    let package =
        std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    // At run time this is the package that cargo runs, which may lie deeper than this one.
    let mut ancestors = Path::new(&package).ancestors();
    let root = ancestors.find(|directory| directory.join("compat-tests/Cargo.toml").is_file());
    root.map(Path::to_owned).unwrap_or_default()
}

fn crate_directory() -> PathBuf {
    workspace_directory().join("compat-tests")
}

/// Every file below `directory`, sorted.
fn files_under(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| directory.display().to_string())? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
