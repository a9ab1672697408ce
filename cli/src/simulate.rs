//! `spinnery simulate`: runs a workload on a virtual clock, under one policy or several.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use spinnery_conf::{Problem, quoted};
use spinnery_simulator::{Detail, Outcome, Overrides, Policy, Scenario, report, simulate};

use crate::terminal::{escape_controls, print_note};

const MAX_UNFINISHED_SHOWN: usize = 10;

/// The flags of `spinnery simulate`.
#[derive(clap::Args)]
pub struct Simulate {
    /// The nodes, queues and jobs. --config replaces its queues
    #[arg(value_name = "SCENARIO.toml")]
    scenario: PathBuf,

    /// Use this policy instead of the scenario's; repeat it to compare several: drf, fair, fifo,
    /// mryarn, qknober, flex, configured, qknober:0,0.5,0.75 or "mryarn half-life=1h floor=0"
    #[arg(long = "policy", value_name = "POLICY")]
    policies: Vec<String>,

    /// Use this trace instead of the file that the scenario's [workload] names
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,

    /// Print everything as JSON, down to each container
    #[arg(long)]
    json: bool,

    /// Also write the results and their charts as one web page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl Simulate {
    pub fn run(self, config: Option<PathBuf>) -> anyhow::Result<ExitCode> {
        let parse = |text: &String| {
            Policy::parse(text).map_err(|error| anyhow!("--policy {}: {error}", quoted(text)))
        };
        let policies = self.policies.iter().map(parse).collect::<Result<Vec<_>, _>>()?.concat();
        let overrides = Overrides { policies, config, workload: self.workload };
        let scenario = Scenario::load(&self.scenario, overrides)?;

        let bar = ProgressBar::new(scenario.task_count() * scenario.policies.len() as u64);
        let template = "simulating {wide_bar} {percent:>3}%, {eta} left";
        let bar = bar.with_style(ProgressStyle::with_template(template)?);
        let detail = if self.json { Detail::Containers } else { Detail::Totals };
        let outcomes = simulate(&scenario, detail, &|tasks| bar.inc(tasks));
        bar.finish_and_clear();
        let outcomes = outcomes.with_context(|| scenario.name.clone())?;

        // A run may be long, so a closed pipe must not lose the report, nor a bad report path the
        // printed results.
        let saved = self.report.as_ref().map_or(Ok(()), |path| {
            std::fs::write(path, report::page(&scenario, &outcomes))
                .with_context(|| format!("cannot write the report to {}", path.display()))
        });
        let mut out = io::BufWriter::new(io::stdout().lock());
        if self.json {
            report::write_json(&mut out, &scenario, &outcomes)?;
        } else {
            writeln!(out, "{}: {}\n", escape_controls(&scenario.name), report::summary(&scenario))?;
            writeln!(out, "{}", report::table(&outcomes))?;
            scenario.notes.iter().try_for_each(|remark| writeln!(out, "\n{remark}"))?;
        }
        out.flush()?;
        let are_all_finished = report_unfinished(&outcomes);
        saved.map(|()| if are_all_finished { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Prints why jobs did not finish, each reason once however many policies it occurred under.
/// Returns true if all jobs finished.
fn report_unfinished(outcomes: &[Outcome]) -> bool {
    let mut policies: BTreeMap<&Problem, Vec<&str>> = BTreeMap::new();
    for outcome in outcomes {
        for problem in &outcome.unfinished {
            policies.entry(problem).or_default().push(&outcome.policy);
        }
    }
    for (problem, names) in policies.iter_mut().take(MAX_UNFINISHED_SHOWN) {
        names.dedup();
        match names.len() < outcomes.len() {
            true => print_note(format_args!("{problem} (under {})", names.join(", "))),
            false => print_note(problem),
        }
    }
    if let more @ 1.. = policies.len().saturating_sub(MAX_UNFINISHED_SHOWN) {
        print_note(format_args!("and {more} more, which --json lists"));
    }
    policies.is_empty()
}
