//! `cargo xtask`: the commands that need more than cargo.

mod demo;
mod fuzz;
mod guest;
mod lint;
mod package;
mod portable;
mod programs;
mod rust_tests;
mod seeds;
mod test;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;
use compat_tests::{Options, Tally};

/// The subcommands of `cargo xtask`.
#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Spinnery's demo, tests and packages")]
enum Task {
    /// Build Spinnery, fetch Spark, and compute pi on a local cluster
    Demo,
    /// Run the linters, the Rust tests, and Hadoop's and Spark's clients against Spinnery
    Test {
        /// Record Apache YARN again first, and add fresh seeds, the packages and the slow cases
        #[arg(long)]
        full: bool,
    },
    /// Run the property and crash tests on fresh seeds
    Seeds {
        /// Replay the run that printed this seed
        seed: Option<u32>,
    },
    /// Measure Spinnery, and then Apache YARN
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the linters alone
    Lint,
    /// Run compatibility cases alone
    Compat(Options),
    /// Feed the parsers with libFuzzer, which needs a C++ compiler
    Fuzz(fuzz::Fuzz),
    /// Run the cgroup tests alone, in an emulated machine
    Guest { layouts: Vec<guest::Layout> },
    /// Build the portable container-executor, and test it
    Portable,
    /// Build a .deb and a tarball
    Package(package::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run().map(|()| ExitCode::SUCCESS),
        Task::Test { full } => counted(|tally| test::run(full, tally)),
        Task::Guest { layouts } => counted(|tally| guest::run(&layouts, tally)),
        Task::Portable => counted(portable::run),
        Task::Fuzz(fuzz) => counted(|tally| fuzz.run(tally)),
        Task::Bench { arguments } => bench(arguments),
        Task::Package(options) if options.test => counted(|tally| package::run(options, tally)),
        Task::Package(options) => {
            package::run(options, &mut Tally::default()).map(|()| ExitCode::SUCCESS)
        }
        Task::Lint => counted(lint::run),
        Task::Seeds { seed } => counted(|tally| seeds::run(seed, tally)),
        Task::Compat(options) if options.list => {
            compat_tests::run(&options, &mut Tally::default()).map(|()| ExitCode::SUCCESS)
        }
        Task::Compat(options) => counted(|tally| compat_tests::run(&options, tally)),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Replaces this process with the benchmark.
fn bench(arguments: Vec<OsString>) -> Result<ExitCode> {
    Err(Command::new(compat_tests::build::release_program("spinnery-bench")?)
        .args(arguments)
        .exec()
        .into())
}

/// Runs `checks`, prints how many passed and failed, and returns the exit code.
fn counted(checks: impl FnOnce(&mut Tally) -> Result<()>) -> Result<ExitCode> {
    let mut tally = Tally::default();
    checks(&mut tally)?;
    println!("\n{tally}");
    Ok(if tally.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
