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
    cache::entry(name, inputs.as_bytes(), |tree| unpack_into(tree, packages, None))
}

/// As [`unpacked`], and also the packages that `metapackage` names, without their dependencies.
pub fn unpacked_with(name: &str, packages: &[&str], metapackage: &str) -> Result<PathBuf> {
    let inputs = format!("{packages:?} {metapackage} {}", fs::read_to_string("/etc/os-release")?);
    cache::entry(name, inputs.as_bytes(), |tree| unpack_into(tree, packages, Some(metapackage)))
}

fn unpack_into(tree: &Path, packages: &[&str], metapackage: Option<&str>) -> Result<()> {
    eprintln!("Fetching {} with apt-get", packages.join(", "));
    let scratch = tempfile::tempdir()?;
    let lists = scratch.path().join("lists");
    let downloads = scratch.path().join("downloads");
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir(&downloads)?;
    // With package lists of our own, the machine's may be stale or missing.
    let apt = |program: &str, arguments: &[&str]| -> Result<String> {
        let mut command = Command::new(program);
        command.arg("-o").arg(format!("Dir::State::Lists={}", lists.display()));
        command.arg("-o").arg(format!("Dir::Cache={}", scratch.path().display()));
        command.args(["-o", "Acquire::Retries=3"]).env("LC_ALL", "C").current_dir(&downloads);
        Ok(String::from_utf8(output_of(command.args(arguments))?)?)
    };
    apt("apt-get", &["update"])?;
    let simulate = ["install", "--simulate", "--no-install-recommends"];
    let plan = apt("apt-get", &[&simulate, packages].concat())?;
    let named = metapackage.map(|name| apt("apt-cache", &["depends", name])).transpose()?;
    let named = named.unwrap_or_default();
    let mut names: BTreeSet<&str> = packages.iter().copied().collect();
    names.extend(words_after("Inst ", &plan).chain(words_after("Depends:", &named)));
    apt("apt-get", &Vec::from_iter(["download"].into_iter().chain(names)))?;
    for package in fs::read_dir(&downloads)? {
        output_of(Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(tree))?;
    }
    Ok(())
}

/// The second word of each line that starts with `first`.
fn words_after<'a>(first: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| line.trim().strip_prefix(first)?.split_whitespace().next())
}
