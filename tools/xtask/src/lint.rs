//! `cargo xtask lint`: the formatters and linters of every language in the checkout.

use std::process::Command;

use anyhow::{Context, Result};
use compat_tests::build::cargo;
use compat_tests::java::{self, Java};
use compat_tests::tools::{Tool, output_of};
use compat_tests::{Tally, cache, workspace_directory};

const LINTERS: &str = include_str!("../pins/linters.txt");
const MYPY: &str = include_str!("../pins/mypy.txt");
const NPM_PACKAGE: &str = include_str!("../pins/javascript/package.json");
const NPM_LOCK: &str = include_str!("../pins/javascript/package-lock.json");

pub fn run(tally: &mut Tally) -> Result<()> {
    step(tally, "rustfmt", cargo().args(["fmt", "--all", "--check"]))?;
    let clippy = ["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"];
    step(tally, "clippy", cargo().args(clippy))?;
    let embedded_java = tracked_files(&["*.java", ":!compat-tests/"])?;
    let embedded_java: Vec<_> =
        embedded_java.iter().map(|file| workspace_directory().join(file)).collect();
    let compiled = Java::prepare().and_then(|_| java::lint(&embedded_java));
    tally.report("javac", compiled.err().map(|error| format!("{error:#}")).as_slice());

    let scripts = tracked_files(&["*.js"])?;
    let with_tests = tracked_files(&["*.js", "*.mjs"])?;
    step(tally, "oxlint", script_linter("oxlint")?.arg("--deny-warnings").args(with_tests))?;
    let strict = ["--noEmit", "--allowJs", "--checkJs", "--strict", "--skipLibCheck"];
    step(
        tally,
        "tsc",
        script_linter("tsc")?.args(strict).args(["--target", "es2022"]).args(scripts),
    )?;

    let python = tracked_files(&["*.py"])?;
    step(
        tally,
        "ruff check",
        linter("ruff", LINTERS)?.args(["check", "--no-cache"]).args(&python),
    )?;
    let format = ["format", "--check", "--no-cache"];
    step(tally, "ruff format", linter("ruff", LINTERS)?.args(format).args(&python))?;
    let python_source = tracked_files(&["*.py", ":!compat-tests/", ":!*/tests/*"])?;
    if !python_source.is_empty() {
        let strict = ["--strict", "--cache-dir=/dev/null"];
        step(tally, "mypy", linter("mypy", MYPY)?.args(strict).args(python_source))?;
    }
    // The scripts among the fixtures are input for the parsers, and have faults on purpose.
    let shell = tracked_files(&[
        "*.sh",
        ".ci/run",
        "conf/examples/yarn",
        "packaging/debian/p*",
        ":!*/fixtures/*",
    ])?;
    step(tally, "shellcheck", linter("shellcheck", LINTERS)?.args(shell))
}

/// Runs one linter, and counts it as one check.
fn step(tally: &mut Tally, name: &str, command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    tally.report(name, (!status.success()).then(|| status.to_string()).as_slice());
    Ok(())
}

/// A program from the Python packages that `pins` lists, ready to run in the checkout.
fn linter(program: &str, pins: &str) -> Result<Command> {
    let environment = cache::entry("linters", pins.as_bytes(), |entry| {
        eprintln!("Fetching {program} with pip");
        output_of(Tool::PYTHON.command()?.args(["-m", "venv"]).arg(entry))?;
        let requirements = entry.join("requirements.txt");
        std::fs::write(&requirements, pins)?;
        let install = ["install", "--require-hashes", "--only-binary=:all:", "--requirement"];
        output_of(Command::new(entry.join("bin/pip")).args(install).arg(requirements)).map(drop)
    })?;
    let mut command = Command::new(environment.join("bin").join(program));
    command.current_dir(workspace_directory());
    Ok(command)
}

/// A program from the npm packages in `pins/javascript`, ready to run in the checkout.
fn script_linter(program: &str) -> Result<Command> {
    let packages = cache::entry("script-linters", NPM_LOCK.as_bytes(), |entry| {
        eprintln!("Fetching {program} with npm");
        std::fs::write(entry.join("package.json"), NPM_PACKAGE)?;
        std::fs::write(entry.join("package-lock.json"), NPM_LOCK)?;
        let install = ["ci", "--ignore-scripts", "--no-audit", "--no-fund"];
        output_of(Tool::NPM.command()?.current_dir(entry).args(install)).map(drop)
    })?;
    let mut command = Command::new(packages.join("node_modules/.bin").join(program));
    command.current_dir(workspace_directory());
    Ok(command)
}

/// The checkout's files that match git's `patterns`, committed or not.
fn tracked_files(patterns: &[&str]) -> Result<Vec<String>> {
    let listing = output_of(
        Command::new("git")
            .current_dir(workspace_directory())
            .args(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"])
            .args(patterns),
    )?;
    Ok(String::from_utf8(listing)?.split_terminator('\0').map(str::to_owned).collect())
}
