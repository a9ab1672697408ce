//! `cargo xtask fuzz`: libFuzzer on the targets of the `fuzz` crate, with the stable compiler.

use std::fs;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use compat_tests::build::cargo;
use compat_tests::tools::output_of;
use compat_tests::{Tally, workspace_directory};

/// The flags that give libFuzzer its coverage feedback without a nightly compiler.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// The arguments of `cargo xtask fuzz`.
#[derive(clap::Args)]
pub struct Fuzz {
    /// The targets to run; all by default
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

impl Fuzz {
    pub fn run(self, tally: &mut Tally) -> Result<()> {
        let root = workspace_directory();
        let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        let directory = root.join("target/fuzzing");
        // With `--target`, cargo does not pass the coverage flags to build scripts.
        let mut build = cargo();
        build.args(["build", "--package=spinnery-fuzz", "--features=libfuzzer-sys"]);
        build.args(["--profile=fuzz", "--target", &host, "--target-dir"]).arg(&directory);
        ensure!(build.env("RUSTFLAGS", COVERAGE).status()?.success(), "the fuzzer did not build");

        let dictionary = directory.join("keys.dict");
        fs::write(&dictionary, dictionary_from(&fs::read_to_string(root.join("docs/keys.md"))?))?;
        let program = directory.join(&host).join("fuzz/fuzzer");
        let names = output_of(Command::new(&program).env_remove("FUZZ_TARGET"))?;
        let all: Vec<String> = String::from_utf8(names)?.lines().map(String::from).collect();
        if let Some(unknown) = self.targets.iter().find(|target| !all.contains(target)) {
            bail!("{unknown:?} is no target; there are {}", all.join(", "));
        }
        for target in if self.targets.is_empty() { &all } else { &self.targets } {
            let corpus = directory.join("corpus").join(target);
            fs::create_dir_all(&corpus)?;
            let mut fuzzer = Command::new(&program);
            fuzzer.current_dir(&directory).env("FUZZ_TARGET", target).env("FUZZ_CORPUS", &corpus);
            fuzzer.arg(format!("-max_total_time={}", self.seconds));
            fuzzer.args(["-timeout=30", "-max_len=8192", "-print_final_stats=1"]);
            if ["files", "keys"].contains(&target.as_str()) {
                fuzzer.arg("-dict=keys.dict");
            }
            let status = fuzzer.arg(corpus).status()?;
            let finding = format!("{status}; the input is in {}", directory.display());
            tally.report(target, (!status.success()).then_some(finding).as_slice());
        }
        Ok(())
    }
}

/// The manual's keys and values, in libFuzzer's dictionary format.
fn dictionary_from(manual: &str) -> String {
    let is_plain = |word: &&str| {
        !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
    };
    let words = manual.split('`').skip(1).step_by(2).filter(is_plain);
    // An entry may have 64 bytes, so a long key goes in as its last parts.
    let tail = |word: &str| word[word.len().saturating_sub(64)..].to_owned();
    words.map(|word| format!("\"{}\"\n", tail(&word.replace("<queue>", "root.default")))).collect()
}
