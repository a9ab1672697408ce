//! `cargo xtask test`. A failing step does not stop the later ones: one run shows every fault.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result};
use compat_tests::build::{cargo, spinnery_as_tested};
use compat_tests::java::{self, Java};
use compat_tests::tools::{Tool, output_of};
use compat_tests::{Options, Tally, cache, downloads, hadoop_home, workspace_directory};

use crate::{guest, package, portable};

const LINTERS: &str = include_str!("../pins/linters.txt");
const MYPY: &str = include_str!("../pins/mypy.txt");
const NPM_PACKAGE: &str = include_str!("../pins/javascript/package.json");
const NPM_LOCK: &str = include_str!("../pins/javascript/package-lock.json");

pub fn run(full: bool, tally: &mut Tally) -> Result<()> {
    Tool::require(&[Tool::JAVA, Tool::JAVAC, Tool::MAVEN, Tool::NPM, Tool::PYTHON])?;
    // The downloads need little of the processors. Whoever needs one that failed tries again.
    let fetching =
        thread::spawn(|| (downloads::spark_home("4.3"), hadoop_home::fetch("hadoop-home")));
    lint(tally)?;
    drop(fetching.join());
    rust_tests(tally)?;
    if let Err(error) = portable::run(tally) {
        tally.report("portable executor", &[format!("{error:#}")]);
    }
    if let Err(error) = guest::run(&[], tally) {
        tally.report("guest", &[format!("{error:#}")]);
    }
    if full {
        if let Err(error) = package::test(tally) {
            tally.report("packages", &[format!("{error:#}")]);
        }
        compat_tests::run(&Options { record: true, slow: true, ..Options::default() }, tally)?;
    }
    let spinnery = Some(spinnery_as_tested()?);
    compat_tests::run(&Options { slow: full, spinnery, ..Options::default() }, tally)
}

pub fn lint(tally: &mut Tally) -> Result<()> {
    step(tally, "rustfmt", cargo().args(["fmt", "--all", "--check"]))?;
    let clippy = ["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"];
    step(tally, "clippy", cargo().args(clippy))?;
    let carried = tracked_files(&["*.java", ":!compat-tests/"])?;
    let carried: Vec<_> = carried.iter().map(|file| workspace_directory().join(file)).collect();
    let compiled = Java::prepare().and_then(|_| java::lint(&carried));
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
    // Samples of what administrators write are data for the parsers, with their faults.
    let shell = tracked_files(&[
        "*.sh",
        ".ci/run",
        "conf/examples/yarn",
        "packaging/debian/p*",
        ":!*/fixtures/*",
    ])?;
    step(tally, "shellcheck", linter("shellcheck", LINTERS)?.args(shell))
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
