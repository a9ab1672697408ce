//! Debian's packages, unpacked into the cache. Nothing is installed, and root is not needed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cache;
use crate::tools::output_of;

/// The tree of these packages, even if they are installed, and of those of their dependencies that
/// are not.
pub fn unpacked(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let inputs = format!("{packages:?} {}", fs::read_to_string("/etc/os-release")?);
    cache::entry(name, inputs.as_bytes(), |tree| unpack_into(tree, packages))
}

fn unpack_into(tree: &Path, packages: &[&str]) -> Result<()> {
    eprintln!("Fetching {} with apt-get", packages.join(", "));
    let scratch = tempfile::tempdir()?;
    let lists = scratch.path().join("lists");
    let downloads = scratch.path().join("downloads");
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir(&downloads)?;
    // With package lists of our own, the machine's may be stale or missing.
    let apt_get = |arguments: &[&str]| -> Result<String> {
        let mut command = Command::new("apt-get");
        command.arg("-o").arg(format!("Dir::State::Lists={}", lists.display()));
        command.arg("-o").arg(format!("Dir::Cache={}", scratch.path().display()));
        command.args(["-o", "Acquire::Retries=3"]).env("LC_ALL", "C").current_dir(&downloads);
        Ok(String::from_utf8(output_of(command.args(arguments))?)?)
    };
    apt_get(&["update"])?;
    let plan =
        apt_get(&[&["install", "--simulate", "--no-install-recommends"], packages].concat())?;
    let missing = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    let names: BTreeSet<&str> = missing.chain(packages.iter().copied()).collect();
    apt_get(&Vec::from_iter(["download"].into_iter().chain(names)))?;
    for package in fs::read_dir(&downloads)? {
        output_of(Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(tree))?;
    }
    Ok(())
}
