//! `cargo xtask test`: all checks in order. A failing step does not stop the later ones, so that
//! one run shows every fault.

use std::thread;

use anyhow::Result;
use compat_tests::build::{cargo, spinnery_as_tested};
use compat_tests::tools::Tool;
use compat_tests::{Options, Tally, downloads, hadoop_home};

use crate::{guest, lint, package, portable, rust_tests, seeds};

pub fn run(full: bool, tally: &mut Tally) -> Result<()> {
    Tool::require(&[Tool::JAVA, Tool::JAVAC, Tool::MAVEN, Tool::NPM, Tool::PYTHON])?;
    // Downloads need little CPU, so they run beside the linters. If one fails, the step that needs
    // it tries again.
    let fetching =
        thread::spawn(|| (downloads::spark_home("4.3"), hadoop_home::fetch("hadoop-home")));
    lint::run(tally)?;
    drop(fetching.join());
    rust_tests::run(cargo().args(rust_tests::ARGUMENTS), tally)?;
    // A plain `cargo test` ignores these, because their HDFS and KMS need Java.
    let secure_hdfs = ["--test", "secure", "--", "--ignored"];
    rust_tests::run(cargo().args(rust_tests::ARGUMENTS).args(secure_hdfs), tally)?;
    if let Err(error) = portable::run(tally) {
        tally.report("portable executor", &[format!("{error:#}")]);
    }
    if let Err(error) = guest::run(&[], tally) {
        tally.report("guest", &[format!("{error:#}")]);
    }
    if full {
        if let Err(error) = seeds::run(None, tally) {
            tally.report("fresh seeds", &[format!("{error:#}")]);
        }
        if let Err(error) = package::test(tally) {
            tally.report("packages", &[format!("{error:#}")]);
        }
        compat_tests::run(&Options { record: true, slow: true, ..Options::default() }, tally)?;
    }
    let spinnery = Some(spinnery_as_tested()?);
    compat_tests::run(&Options { slow: full, spinnery, ..Options::default() }, tally)
}
