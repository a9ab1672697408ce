//! `cargo xtask portable`: builds the statically linked `container-executor`, checks that it needs
//! no shared library, and runs the executor's tests on it.

use std::process::Command;

use anyhow::{Context, Result};
use compat_tests::Tally;
use compat_tests::build::cargo;
use compat_tests::tools::output_of;
use spinnery_testbed::EXECUTOR_VARIABLE;

use crate::programs::Programs;

pub fn run(tally: &mut Tally) -> Result<()> {
    let programs = Programs::build()?;
    output_of(cargo().arg("build-portable-executor"))?;
    let target = programs.executor.ancestors().nth(2).context("the target directory is unknown")?;
    let executor = target.join("portable/container-executor");

    let mut readelf = Command::new("readelf");
    readelf.env("LC_ALL", "C").args(["--program-headers", "--dynamic", "--version-info"]);
    let listing = String::from_utf8(output_of(readelf.arg(&executor))?)?;
    let is_dependency =
        |line: &&str| ["INTERP", "NEEDED", "GLIBC_"].iter().any(|marker| line.contains(marker));
    let dependencies: Vec<_> = listing.lines().filter(is_dependency).map(String::from).collect();
    tally.report("portable executor needs no library", &dependencies);

    let mut tests = Command::new(programs.executor_tests);
    let status = tests.arg("--quiet").env(EXECUTOR_VARIABLE, executor).status()?;
    tally.report("portable executor", (!status.success()).then(|| status.to_string()).as_slice());
    Ok(())
}
