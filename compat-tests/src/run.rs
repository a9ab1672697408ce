//! Chooses cases, runs their suites one after another, and judges what they observed.

use std::fmt::{self, Display};
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::cluster::Implementation;
use crate::java::{Case, Java};
use crate::other_users::OtherUsers;
use crate::recording::{Recording, compare, missing_reasons};
use crate::session::{Outcome, Session};
use crate::suite::{Launch, Suite};
use crate::{build, process, schema};

/// The one check that needs Hadoop's jars but no cluster.
const SCHEMA: &str = "schema";

/// The arguments of `cargo xtask compat`.
#[derive(clap::Args, Default)]
pub struct Options {
    /// Run only the cases whose SUITE/CASE name contains one of these, slow or not
    pub filters: Vec<String>,
    /// Run Apache YARN instead of Spinnery, and compare it with its own recordings
    #[arg(long)]
    pub apache: bool,
    /// Run Apache YARN, and write what it does to the recordings
    #[arg(long, conflicts_with = "apache")]
    pub record: bool,
    /// Add the slow cases
    #[arg(long)]
    pub slow: bool,
    /// Name the cases instead of running them
    #[arg(long)]
    pub list: bool,
    /// Start the first suite's cluster and leave it running, instead of running the cases
    #[arg(long, conflicts_with = "record")]
    pub hold: bool,
    /// Test this program instead of building the checkout
    #[arg(long, value_name = "PROGRAM", conflicts_with_all = ["apache", "record"])]
    pub spinnery: Option<PathBuf>,
}

impl Options {
    fn against_apache(&self) -> bool {
        self.apache || self.record
    }

    fn selects(&self, suite: &Suite, case: &Case) -> bool {
        let name = format!("{}/{}", suite.name, case.name);
        let wanted = match self.filters.as_slice() {
            [] => self.slow || !(suite.slow || case.slow),
            filters => filters.iter().any(|filter| name.contains(filter)),
        };
        // Such a suite tests only our command line, and shares another suite's recording.
        let has_only_apaches_daemons = suite.apache.len() > suite.nodes;
        let has_counterpart = !case.spinnery_only
            && !has_only_apaches_daemons
            && !suite.other_users
            && matches!(suite.launch, Launch::Daemons | Launch::ByCases | Launch::Local);
        wanted && (has_counterpart || !self.against_apache())
    }
}

/// The count of checks that have passed, and the names of those that have failed.
#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: Vec<String>,
}

impl Tally {
    /// Counts and prints the result of one check, which has passed if `faults` is empty.
    pub fn report(&mut self, name: &str, faults: &[String]) {
        if faults.is_empty() {
            self.passed += 1;
            println!("ok      {name}");
        } else {
            self.failed.push(name.to_owned());
            println!("FAILED  {name}");
            faults.iter().flat_map(|fault| fault.lines()).for_each(|line| println!("    {line}"));
        }
    }
}

impl Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failed.iter().try_for_each(|name| writeln!(out, "failed: {name}"))?;
        write!(out, "{} passed, {} failed", self.passed, self.failed.len())
    }
}

/// Runs the chosen cases into `tally`. An error means that the harness itself could not work.
pub fn run(options: &Options, tally: &mut Tally) -> Result<()> {
    let java = Java::prepare()?;
    let suites = Suite::all()?;
    let mut chosen = Vec::new();
    for suite in &suites {
        let mut cases = suite.cases(&java)?;
        cases.retain(|case| options.selects(suite, case));
        if !cases.is_empty() {
            chosen.push((suite, cases));
        }
    }
    let wants_schema = !options.against_apache()
        && (options.filters.is_empty() || options.filters.iter().any(|filter| filter == SCHEMA));
    ensure!(wants_schema || !chosen.is_empty(), "no case matches; `--list --slow` names them all");
    if options.list {
        if wants_schema {
            println!("{SCHEMA}");
        }
        for (suite, cases) in chosen {
            cases.iter().for_each(|case| println!("{}/{}", suite.name, case.name));
        }
        return Ok(());
    }
    if wants_schema {
        tally.report(SCHEMA, &schema::faults(&java)?);
    }
    if chosen.is_empty() {
        return Ok(());
    }

    let implementation = match &options.spinnery {
        _ if options.against_apache() => Implementation::Apache,
        Some(program) => Implementation::Spinnery(program.canonicalize()?),
        None => Implementation::Spinnery(build::spinnery()?),
    };
    process::take_charge()?;
    for (suite, cases) in chosen {
        let target = if options.against_apache() { "Apache YARN" } else { "Spinnery" };
        println!("\n{} against {target}", suite.name);
        if let Some(directory) = &suite.needs
            && !crate::workspace_directory().join(directory).is_dir()
        {
            println!("SKIPPED {}: it needs {}", suite.name, directory.display());
            continue;
        }
        if suite.other_users && !OtherUsers::can_be_set_up() {
            continue;
        }
        let started = Instant::now();
        let failed_before = tally.failed.len();
        let session = Session::create()?;
        if options.hold {
            return session.run(suite, &[], &implementation, &java);
        }
        let ended = session.run(suite, &cases, &implementation, &java);
        ensure!(!process::interrupted(), "interrupted");
        judge(options, suite, &cases, &java, &session, tally)?;
        if let Err(error) = ended {
            tally.report(&suite.name, &[format!("{error:#}")]);
        }
        if tally.failed.len() > failed_before {
            session.show_logs()?;
        }
        println!("({} s)", started.elapsed().as_secs());
    }
    Ok(())
}

/// Compares what each case observed with the recordings, or with `--record` updates them.
fn judge(
    options: &Options,
    suite: &Suite,
    cases: &[Case],
    java: &Java,
    session: &Session,
    tally: &mut Tally,
) -> Result<()> {
    let mut apache = Recording::read(&suite.recording_file())?;
    let differences = if options.against_apache() {
        Recording::default()
    } else {
        Recording::read(&suite.differences_file())?
    };
    for Case { name, spinnery_only, .. } in cases {
        let Outcome { observed, failure } = session.outcome(name)?;
        if options.record && failure.is_none() {
            let earlier = apache.cases.insert(name.clone(), observed.clone());
            if earlier.is_some_and(|earlier| !compare(&observed, &earlier, &[]).is_empty()) {
                println!("CHANGED {}/{name}: see `git diff`", suite.name);
            }
        }
        let mut faults = compare(&observed, apache.of(name), differences.of(name));
        faults.extend(missing_reasons(differences.of(name), *spinnery_only));
        if let Some(failure) = failure {
            faults.retain(|fault| !fault.ends_with("observed: (not observed)"));
            faults.push(failure);
        }
        tally.report(&format!("{}/{name}", suite.name), &faults);
    }

    let known = suite.cases(java)?;
    let exists = |name: &String| known.iter().any(|case| case.name == *name);
    if options.record {
        apache.cases.retain(|name, _| exists(name));
        fs::write(suite.recording_file(), apache.to_string())?;
    }
    for name in apache.cases.keys().chain(differences.cases.keys()).filter(|name| !exists(name)) {
        let fault = format!("it is recorded, but {} has no such case", suite.class);
        tally.report(&format!("{}/{name}", suite.name), &[fault]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "they need Java: run `cargo xtask compat`"]
    fn the_compatibility_cases() {
        let mut tally = Tally::default();
        run(&Options::default(), &mut tally).unwrap();
        assert!(tally.failed.is_empty(), "{tally}");
    }
}
