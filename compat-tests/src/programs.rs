//! The programs that only some suites need, in the versions that `pins/` names.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::tools::{Tool, output_of};
use crate::{cache, crate_directory, downloads, previous_release};

/// An entry of `programs` in `suite.json`.
#[derive(Clone, Copy, Deserialize)]
pub enum Program {
    #[serde(rename = "yarn-api-client")]
    YarnApiClient,
    #[serde(rename = "java-8")]
    Java8,
    #[serde(rename = "flink")]
    Flink,
    #[serde(rename = "promtool")]
    Promtool,
    #[serde(rename = "playwright")]
    Playwright,
    #[serde(rename = "zookeeper-3.4")]
    OldZooKeeper,
    #[serde(rename = "previous-release")]
    PreviousRelease,
}

impl Program {
    /// The environment variable in which the cases find the program's path.
    pub fn variable(self) -> &'static str {
        match self {
            Self::YarnApiClient => "COMPAT_YARN_API_CLIENT",
            Self::Java8 => "JAVA_8_HOME",
            Self::Flink => "COMPAT_FLINK_HOME",
            Self::Promtool => "PROMTOOL",
            Self::Playwright => "COMPAT_PLAYWRIGHT_HOME",
            Self::OldZooKeeper => "COMPAT_ZOOKEEPER_3_4_JAR",
            Self::PreviousRelease => "COMPAT_PREVIOUS_RELEASE",
        }
    }

    /// The program's path. It is fetched or built, unless its [`Self::variable`] is set already.
    pub fn home(self) -> Result<PathBuf> {
        match (env::var_os(self.variable()), self) {
            (Some(home), _) => Ok(home.into()),
            (None, Self::YarnApiClient) => python_packages("yarn-api-client", "1 MB"),
            (None, Self::Java8) => java_8(),
            (None, Self::Flink) => flink(),
            (None, Self::Promtool) => promtool(),
            (None, Self::Playwright) => playwright(),
            (None, Self::PreviousRelease) => previous_release::program(),
            (None, Self::OldZooKeeper) => {
                downloads::jars("zookeeper-3.4.txt")?.pop().context("no jar is pinned")
            }
        }
    }
}

/// Fetches Java 8 from conda-forge, because Debian has no package of it.
fn java_8() -> Result<PathBuf> {
    let pin = fs::read_to_string(crate_directory().join("pins/java-8.txt"))?;
    let entry = cache::entry("java-8", pin.as_bytes(), |entry| {
        eprintln!("Fetching Java 8 with micromamba into {}", entry.display());
        let mut create = Tool::MICROMAMBA.command()?;
        // Its dependencies are only for graphics and fonts.
        create.args(["create", "--yes", "--no-deps", "--override-channels", "-c", "conda-forge"]);
        output_of(create.arg("--prefix").arg(entry.join("home")).arg(pin.trim())).map(drop)
    })?;
    Ok(entry.join("home"))
}

/// Fetches only the library that drives a browser. The browser is the machine's own Chromium.
fn playwright() -> Result<PathBuf> {
    let pins = crate_directory().join("pins/playwright");
    let entry = cache::entry("playwright", &fs::read(pins.join("package-lock.json"))?, |entry| {
        eprintln!("Fetching playwright-core with npm into {}", entry.display());
        for file in ["package.json", "package-lock.json"] {
            fs::copy(pins.join(file), entry.join(file))?;
        }
        let install = ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
        output_of(Tool::NPM.command()?.current_dir(entry).args(install)).map(drop)
    })?;
    Ok(entry.join("node_modules/playwright-core"))
}

/// Fetches Flink's jars, which its makers publish as a Python package without the scripts.
fn flink() -> Result<PathBuf> {
    Ok(python_packages("flink", "300 MB")?.join("pyflink"))
}

/// A directory with the packages of `pins/NAME.txt`.
fn python_packages(name: &str, size: &str) -> Result<PathBuf> {
    let pins = crate_directory().join(format!("pins/{name}.txt"));
    cache::entry(name, &fs::read(&pins)?, |entry| {
        eprintln!("Fetching {name} with pip (about {size}, once) into {}", entry.display());
        let mut install = Tool::PYTHON.command()?;
        install.args(["-m", "pip", "install", "--no-deps", "--require-hashes", "--requirement"]);
        output_of(install.arg(&pins).arg("--target").arg(entry)).map(drop)
    })
}

/// Unpacks promtool from the package of this machine's Debian release, without installing it.
fn promtool() -> Result<PathBuf> {
    let entry = cache::entry("promtool", &fs::read("/etc/os-release")?, |entry| {
        eprintln!("Fetching promtool with apt-get into {}", entry.display());
        let scratch = tempfile::tempdir()?;
        let download = |package| {
            output_of(Command::new("apt-get").args(["download", package]).current_dir(&scratch))
        };
        // It has had a package of its own since Debian 13.
        let fetched = download("promtool").or_else(|_| download("prometheus"));
        fetched.context("run apt-get update, or set PROMTOOL to the program")?;
        let package = fs::read_dir(&scratch)?.next().context("apt-get has fetched nothing")??;
        output_of(Command::new("dpkg-deb").arg("--extract").arg(package.path()).arg(entry))
            .map(drop)
    })?;
    Ok(entry.join("usr/bin/promtool"))
}
