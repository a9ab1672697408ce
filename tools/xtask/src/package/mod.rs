//! `cargo xtask package`: a .deb and a tarball, from the files in `packaging/`.

mod deb;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use compat_tests::build::{cargo, program_built_by};
use compat_tests::tools::output_of;
use compat_tests::{Tally, downloads, workspace_directory};

use crate::programs::Programs;
use tree::Tree;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The arguments of `cargo xtask package`.
#[derive(clap::Args)]
pub struct Options {
    /// Package this program, in place of a release build
    #[arg(long, value_name = "FILE")]
    spinnery: Option<PathBuf>,
    /// Package this container-executor, in place of a portable build
    #[arg(long, value_name = "FILE")]
    executor: Option<PathBuf>,
    /// Where the packages go [default: target/packages]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave out the .deb, which needs dpkg-deb
    #[arg(long)]
    tarball_only: bool,
    /// Then install each in a throwaway copy of this system, and run Spark on it; needs root
    #[arg(long)]
    pub test: bool,
}

/// What goes into both packages.
struct Contents {
    spinnery: PathBuf,
    executor: PathBuf,
    /// Seconds since the epoch. Every file has this time, so that a build can be repeated.
    time: String,
}

pub fn run(options: Options, tally: &mut Tally) -> Result<()> {
    let contents = Contents {
        spinnery: options.spinnery.map_or_else(release_build, Ok)?,
        executor: options.executor.map_or_else(portable_build, Ok)?,
        time: std::env::var("SOURCE_DATE_EPOCH").or_else(|_| last_commit("%ct"))?,
    };
    let out = options.out.unwrap_or_else(|| workspace_directory().join("target/packages"));
    fs::create_dir_all(&out).with_context(|| out.display().to_string())?;
    let mut packages = vec![tarball(&contents, &out)?];
    if !options.tarball_only {
        packages.push(deb::build(&contents, &out)?);
    }
    for package in &packages {
        println!("{}", package.display());
    }
    if options.test {
        packages.iter().try_for_each(|package| test_installation(package, tally))?;
    }
    Ok(())
}

/// Packages the programs that the tests have built, and tests the packages' installation.
pub fn test(tally: &mut Tally) -> Result<()> {
    let Programs { spinnery, executor, .. } = Programs::build()?;
    let scratch = tempfile::tempdir()?;
    let spinnery = Some(spinnery);
    let executor = Some(executor);
    let out = Some(scratch.path().to_owned());
    run(Options { spinnery, executor, out, tarball_only: false, test: true }, tally)
}

fn release_build() -> Result<PathBuf> {
    program_built_by("spinnery", &["build", "--locked", "--release", "--bin", "spinnery"])
}

fn portable_build() -> Result<PathBuf> {
    // The packages rely on the executor's usual place for its cfg.
    output_of(cargo().env_remove("CONTAINER_EXECUTOR_CONF_DIR").arg("build-portable-executor"))?;
    let metadata = output_of(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata)?;
    let target =
        metadata["target_directory"].as_str().context("the target directory is unknown")?;
    Ok(Path::new(target).join("portable/container-executor"))
}

/// Describes the last commit in a format of `git log`.
fn last_commit(format: &str) -> Result<String> {
    let mut log = Command::new("git");
    log.current_dir(workspace_directory()).args(["log", "-1"]).arg(format!("--format={format}"));
    Ok(String::from_utf8(output_of(&mut log)?)?.trim().to_owned())
}

fn tarball(contents: &Contents, out: &Path) -> Result<PathBuf> {
    let name = format!("spinnery-{VERSION}");
    let scratch = tempfile::tempdir()?;
    let tree = Tree { root: scratch.path().join(&name) };
    tree.add_programs(contents, "bin")?;
    tree.add_shared(contents, "share")?;
    tree.copy("packaging/etc", "etc/hadoop")?;
    tree.copy("packaging/default", "etc/default/spinnery")?;
    tree.copy("packaging/systemd", "systemd")?;
    for file in [
        "packaging/install.sh",
        "packaging/prepare-host.sh",
        "packaging/end-containers.sh",
        "LICENSE",
    ] {
        tree.copy(file, file.trim_start_matches("packaging/"))?;
    }
    tree.normalize_modes()?;

    let file = out.join(format!("{name}-linux-{}.tar.gz", std::env::consts::ARCH));
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=root:0", "--group=root:0"]);
    tar.arg(format!("--mtime=@{}", contents.time)).arg("--file").arg(&file);
    output_of(tar.arg("--directory").arg(scratch.path()).arg(name))?;
    Ok(file)
}

fn test_installation(package: &Path, tally: &mut Tally) -> Result<()> {
    let name = package.file_name().unwrap_or_default().display().to_string();
    if String::from_utf8(output_of(Command::new("id").arg("-u"))?)?.trim() != "0" {
        spinnery_testbed::cannot_run(&format!("installing {name} needs root"));
        return Ok(());
    }
    let mut script = Command::new(workspace_directory().join("packaging/test-install.sh"));
    let status = script.arg(package).arg(downloads::spark_home("4.3")?).status()?;
    tally.report(&name, (!status.success()).then(|| status.to_string()).as_slice());
    Ok(())
}
