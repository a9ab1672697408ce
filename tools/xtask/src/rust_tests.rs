//! Runs `cargo test`, and counts its tests one by one in a [`Tally`].

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use compat_tests::Tally;

/// Cargo's arguments for all tests of the workspace. More may follow, to choose among them.
pub const ARGUMENTS: [&str; 4] = ["test", "--locked", "--workspace", "--no-fail-fast"];

/// Runs `cargo`, which has [`ARGUMENTS`], and passes its output on.
pub fn run(cargo: &mut Command, tally: &mut Tally) -> Result<()> {
    let mut tests = cargo.stdout(Stdio::piped()).spawn()?;
    let failed_before = tally.failed.len();
    for line in BufReader::new(tests.stdout.take().context("cargo has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        match line.strip_prefix("test ").and_then(|rest| rest.rsplit_once(" ... ")) {
            Some((_, "ok")) => tally.passed += 1,
            Some((name, "FAILED")) => tally.failed.push(name.to_owned()),
            _ => {}
        }
    }
    let status = tests.wait()?;
    if !status.success() && tally.failed.len() == failed_before {
        tally.report("cargo test", &[status.to_string()]);
    }
    Ok(())
}
