//! The per-user directory that keeps downloads and compiled Java between runs and checkouts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// `SPINNERY_CACHE`, or `spinnery` in the user's cache directory.
pub fn directory() -> Result<PathBuf> {
    let directory = env::var_os("SPINNERY_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(PathBuf::from(env::var_os("XDG_CACHE_HOME")?).join("spinnery")))
        .or_else(|| Some(env::home_dir()?.join(".cache/spinnery")))
        .context("there is no home directory: set SPINNERY_CACHE to a directory for downloads")?;
    fs::create_dir_all(&directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(std::path::absolute(directory)?)
}

/// Returns the cached directory for `name` and `inputs`. If there is none, `fill` writes its
/// contents, under a lock that makes concurrent runs wait.
///
/// It is filled in place, because class-data archives and Python environments remember their path.
pub fn entry(name: &str, inputs: &[u8], fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let key = format!("{name}-{}", &sha256(inputs)[..12]);
    let cache = directory()?;
    let lock = File::create(cache.join(format!("{key}.lock")))?;
    lock.lock()?;
    let entry = cache.join(key);
    let complete = entry.join(".complete");
    if !complete.exists() {
        match fs::remove_dir_all(&entry) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => fs::create_dir(&entry)?,
        }
        fill(&entry)?;
        File::create(complete)?;
    }
    Ok(entry)
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
