//! The released version of Spinnery from which the upgrade suite starts, built from git's history.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::tools::output_of;
use crate::{build, cache, workspace_directory};

/// The commit of the release.
const COMMIT: &str = "9ba8c0ea30d1812319825d82193ecf1ebfec6c42";

/// The release's `spinnery` program. It is built once and then kept in the cache.
pub fn program() -> Result<PathBuf> {
    // This comes before the cache is consulted, so that a shallow clone fails on every machine.
    let archive = source_archive(COMMIT)?;
    let entry = cache::entry("previous-release", COMMIT.as_bytes(), |entry| {
        eprintln!("Building commit {COMMIT:.7} (minutes, once) into {}", entry.display());
        let source = tempfile::tempdir_in(entry)?;
        tar::Archive::new(archive.as_slice()).unpack(&source)?;
        let target = source.path().join("target");
        output_of(
            build::cargo()
                .current_dir(&source)
                .env("CARGO_PROFILE_DEV_DEBUG", "false")
                .env("CARGO_INCREMENTAL", "0")
                .args(["build", "--locked", "--package", "spinnery", "--bin", "spinnery"])
                .arg("--target-dir")
                .arg(&target)
                .stderr(Stdio::inherit()),
        )?;
        Ok(fs::rename(target.join("debug/spinnery"), entry.join("spinnery"))?)
    })?;
    Ok(entry.join("spinnery"))
}

/// The files of `commit`, as a tar archive.
fn source_archive(commit: &str) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.current_dir(workspace_directory()).args(["archive", "--format=tar", commit]);
    output_of(&mut git).with_context(|| {
        format!("this checkout lacks commit {commit}; in a shallow clone, `git fetch --unshallow`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_commit_is_an_error_that_names_it() {
        let commit = "1".repeat(40);
        let error = source_archive(&commit).unwrap_err().to_string();
        assert!(error.contains(&format!("lacks commit {commit}")), "{error}");
    }
}
