//! `cargo xtask test`. A failing step does not stop the later ones: one run shows every fault.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use compat_tests::build::cargo;
use compat_tests::java::Java;
use compat_tests::tools::{Tool, output_of};
use compat_tests::{Options, Tally, cache, workspace_folder};

const LINTERS: &str = include_str!("../linters.txt");

pub fn run(full: bool, tally: &mut Tally) -> Result<()> {
    Tool::require(&[Tool::JAVA, Tool::JAVAC, Tool::MAVEN, Tool::PYTHON])?;
    lint(tally)?;
    rust_tests(tally)?;
    if full {
        compat_tests::run(&Options { record: true, slow: true, ..Options::default() }, tally)?;
    }
    compat_tests::run(&Options { slow: full, ..Options::default() }, tally)
}

pub fn lint(tally: &mut Tally) -> Result<()> {
    step(tally, "rustfmt", cargo().args(["fmt", "--all", "--check"]))?;
    let clippy = ["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"];
    step(tally, "clippy", cargo().args(clippy))?;
    tally.report("javac", Java::prepare().err().map(|error| format!("{error:#}")).as_slice());

    let linters = install_linters()?;
    let linter = |name: &str| {
        let mut command = Command::new(linters.join(name));
        command.current_dir(workspace_folder());
        command
    };
    let python = tracked_files(&["*.py"])?;
    step(tally, "ruff check", linter("ruff").args(["check", "--no-cache"]).args(&python))?;
    let format = ["format", "--check", "--no-cache"];
    step(tally, "ruff format", linter("ruff").args(format).args(&python))?;
    let python_source = tracked_files(&["*.py", ":!compat-tests/", ":!*/tests/*"])?;
    if !python_source.is_empty() {
        let strict = ["--strict", "--cache-dir=/dev/null"];
        step(tally, "mypy", linter("mypy").args(strict).args(python_source))?;
    }
    // Samples of what administrators write are data for the parsers, with their faults.
    let shell = tracked_files(&["*.sh", ".ci/run", ":!*/fixtures/*"])?;
    step(tally, "shellcheck", linter("shellcheck").args(shell))
}

fn step(tally: &mut Tally, name: &str, command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    tally.report(name, (!status.success()).then(|| status.to_string()).as_slice());
    Ok(())
}

/// Runs `cargo test`, and counts its tests one by one.
fn rust_tests(tally: &mut Tally) -> Result<()> {
    let arguments = ["test", "--locked", "--workspace", "--no-fail-fast"];
    let mut tests = cargo().args(arguments).stdout(Stdio::piped()).spawn()?;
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

/// The folder that holds the linters of `linters.txt`.
fn install_linters() -> Result<PathBuf> {
    let environment = cache::entry("linters", LINTERS.as_bytes(), |entry| {
        eprintln!("Fetching the Python and shell linters with pip");
        output_of(Tool::PYTHON.command()?.args(["-m", "venv"]).arg(entry))?;
        let requirements = entry.join("requirements.txt");
        std::fs::write(&requirements, LINTERS)?;
        let install = ["install", "--require-hashes", "--only-binary=:all:", "--requirement"];
        output_of(Command::new(entry.join("bin/pip")).args(install).arg(requirements)).map(drop)
    })?;
    Ok(environment.join("bin"))
}

/// The checkout's files that match git's `patterns`, committed or not.
fn tracked_files(patterns: &[&str]) -> Result<Vec<String>> {
    let listing = output_of(
        Command::new("git")
            .current_dir(workspace_folder())
            .args(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"])
            .args(patterns),
    )?;
    Ok(String::from_utf8(listing)?.split_terminator('\0').map(str::to_owned).collect())
}
