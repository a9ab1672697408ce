//! `cargo xtask guest`: the cgroup tests on layouts that this machine does not have, in QEMU.
//!
//! The guest is emulated and has no network, so it needs neither root nor KVM.

mod image;
mod packages;

use std::fs;
use std::panic::resume_unwind;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;
use compat_tests::Tally;
use compat_tests::tools::output_of;

use self::packages::Packages;
use crate::programs::Programs;

/// Only a guest that hangs takes this long, even on a crowded machine.
const TIME_LIMIT: &str = "30m";

/// A way to mount cgroups. Each gets a guest of its own.
#[derive(Clone, Copy, ValueEnum)]
pub enum Layout {
    /// cgroup v2, from the top and in a delegated subtree
    V2,
    /// cgroup v1, with cpu and cpuacct mounted together
    V1,
}

impl Layout {
    fn name(self) -> &'static str {
        match self {
            Layout::V2 => "v2",
            Layout::V1 => "v1",
        }
    }
}

/// Runs a guest for each of `layouts` in parallel. An empty list stands for all layouts.
pub fn run(layouts: &[Layout], tally: &mut Tally) -> Result<()> {
    if !Packages::can_be_fetched() {
        spinnery_testbed::cannot_run("the guest is made of Debian's packages for x86-64");
        return Ok(());
    }
    let packages = Packages::fetch()?;
    let scratch = tempfile::tempdir()?;
    let image = image::pack(&Programs::build()?, &packages, scratch.path())?;
    let layouts = if layouts.is_empty() { Layout::value_variants() } else { layouts };
    let started = Instant::now();
    let mut guests = Vec::new();
    for name in layouts.iter().map(|layout| layout.name()) {
        println!("Booting a guest with cgroup {name}");
        let mut qemu = boot(&packages, &image, name, &scratch.path().join(name))?;
        guests.push((name, thread::spawn(move || output_of(&mut qemu))));
    }
    for (name, guest) in guests {
        let ending = guest.join().unwrap_or_else(|panic| resume_unwind(panic));
        let log = fs::read(scratch.path().join(name)).unwrap_or_default();
        let console = String::from_utf8_lossy(&log).replace('\r', "");
        for (step, outcome) in steps(&console) {
            outcome.iter().for_each(|output| show_results(output));
            tally.report(&format!("guest/{step}"), outcome.err().map(str::to_owned).as_slice());
        }
        if !console.lines().any(|line| line == "@@ done") {
            let cause =
                ending.err().map_or("it stopped early".to_owned(), |error| format!("{error:#}"));
            tally.report(&format!("guest/{name}"), &[console, cause]);
        }
    }
    println!("The guests ran for {} s", started.elapsed().as_secs());
    Ok(())
}

/// The command that boots a guest, whose console goes to `log`.
fn boot(packages: &Packages, image: &Path, layout: &str, log: &Path) -> Result<Command> {
    let mut qemu = Command::new("timeout");
    qemu.args(["--foreground", TIME_LIMIT]);
    packages.add_qemu(&mut qemu)?;
    qemu.args(["-accel", "tcg", "-cpu", "qemu64,+rdrand", "-smp", "2", "-m", "1536"]);
    qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"]);
    qemu.arg("-serial").arg(format!("file:{}", log.display()));
    qemu.arg("-kernel").arg(packages.kernel()?).arg("-initrd").arg(image);
    // The timer check panics on a crowded host. Init gets `layout` as a variable.
    let options = "console=ttyS0 loglevel=1 panic=-1 no_timer_check nowatchdog mitigations=off";
    qemu.arg("-append").arg(format!("{options} layout={layout}"));
    Ok(qemu)
}

/// Each step that `init.sh` finished, with its output: an error unless it ran tests and they
/// passed.
fn steps(console: &str) -> impl Iterator<Item = (&str, Result<&str, &str>)> {
    console.split("@@ begin ").skip(1).filter_map(|section| {
        let (name, rest) = section.split_once('\n')?;
        let (output, status) = rest.split_once("@@ end ")?;
        let has_passed = status.starts_with("0\n") && !output.contains("ok. 0 passed");
        Some((name, if has_passed { Ok(output) } else { Err(output) }))
    })
}

/// Prints the tests' names and what they measured, without the runner's headings.
fn show_results(output: &str) {
    let is_heading = |line: &str| {
        ["running ", "successes:", "---- ", "    "].iter().any(|start| line.starts_with(start))
    };
    for line in output.lines().filter(|line| !line.is_empty() && !is_heading(line)) {
        println!("  {line}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_passes_only_if_it_ran_tests_to_the_end() {
        let console = "boot\n@@ begin good\nok. 10 passed\n@@ end 0\n@@ begin bad\nFAILED\n@@ end 101\n\
                       @@ begin empty\nok. 0 passed\n@@ end 0\n@@ begin cut\nKernel panic\n";
        let outcomes: Vec<_> =
            steps(console).map(|(name, outcome)| (name, outcome.is_ok())).collect();
        assert_eq!(outcomes, [("good", true), ("bad", false), ("empty", false)]);
    }
}
