//! `spinnery check`: validates a configuration directory as the daemons would, without starting
//! them.

mod exposure;
mod principal;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};
use serde_json::json;
use spinnery_conf::queues;
use spinnery_conf::{
    Daemon, MissingFeature, Origin, Problem, Report, Severity, Site, printable, review_ports,
};
use spinnery_nodemanager::{Finding, Status};
use spinnery_security::kerberos::Principal;

use crate::kerberos_environment;

const DAEMONS: [(Daemon, &str); 2] =
    [(Daemon::ResourceManager, "ResourceManager"), (Daemon::NodeManager, "NodeManager")];
/// How many keys the summary names for each item. The problems printed above it name them all.
const MAX_KEYS_SHOWN: usize = 3;

/// The flags of `spinnery check`.
#[derive(clap::Args)]
pub struct Check {
    /// Print the resolved properties, the queues, the problems and whether each daemon would start,
    /// as JSON
    #[arg(long)]
    json: bool,

    /// Also test this host as a worker: its directories, ports, Java, executor and cgroups. Run it
    /// as the NodeManager's user, while no NodeManager runs
    #[arg(long)]
    node: bool,

    /// Only show the user that hadoop.security.auth_to_local maps this Kerberos principal to, and
    /// the rule that matches. Exits with 1 if there is no such user
    #[arg(long, value_name = "NAME", conflicts_with = "node")]
    principal: Option<Principal>,
}

impl Check {
    pub fn run(self, config_dir: &Path) -> anyhow::Result<ExitCode> {
        let site = Site::load(config_dir);
        let daemon = if self.node { Daemon::NodeManager } else { Daemon::ResourceManager };
        let daemon_site = site.clone().for_daemon(daemon);
        let applied = kerberos_environment::apply(&daemon_site);
        if let Some(principal) = self.principal {
            return applied.and_then(|()| principal::run(&daemon_site, principal, self.json));
        }
        let mut report = Report::of(&site);
        report.add(Daemon::NodeManager, spinnery_nodemanager::check_executor_config(&site));
        report.add(Daemon::NodeManager, spinnery_nodemanager::check_services(&site));
        report.add(Daemon::ResourceManager, review_ports(&site));
        report.add(Daemon::ResourceManager, exposure::warnings(&site, &report.resource_manager));
        if let Err(error) = applied {
            let origin = Origin::file("hadoop-env.sh");
            report.add(daemon, vec![Problem::error(&origin, format!("{error:#}"))]);
        }
        let file_problems = report.problems.clone();
        let host = self.node.then(|| inspect_host(&site, &mut report)).transpose()?;
        let in_colour = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let mut out = io::BufWriter::new(io::stdout().lock());
        if self.json {
            write_json(&mut out, &report, host.as_deref())?;
        } else {
            write_problems(&mut out, &file_problems, in_colour)?;
            if !file_problems.iter().any(Problem::is_error) {
                let settings = &report.resource_manager;
                writeln!(out, "{}", queues::draw(&settings.plan, &settings.resource_types))?;
            }
            host.iter().try_for_each(|host| write_host(&mut out, host, in_colour))?;
            write_summary(&mut out, &report)?;
            write_totals(&mut out, &report, config_dir)?;
        }
        out.flush()?;
        Ok(if report.has_errors() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Tests this host as a worker, and adds each failure to the report, with the file and line of the
/// key that it concerns.
fn inspect_host(site: &Site, report: &mut Report) -> io::Result<Vec<Finding>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let findings = runtime.block_on(spinnery_nodemanager::inspect_host(site));
    for Finding { subject, status, key, found, remedy, stops } in &findings {
        let Some(remedy) = remedy else { continue };
        let key = key.unwrap_or(subject);
        let message = format!("{found}; {remedy}");
        // Validating the files has already produced this warning.
        if *subject == "java" && *status == Status::Warning {
            continue;
        }
        let located = site.read(|reader| match status {
            Status::Error => reader.error(key, message),
            _ => reader.warn(key, message),
        });
        let mut key_problems = located.problems;
        key_problems.retain(|problem| problem.key.as_deref() == Some(key));
        for &daemon in stops {
            report.add(daemon, key_problems.clone());
        }
        report.problems.extend(key_problems);
    }
    report.problems.sort();
    report.problems.dedup();
    Ok(findings)
}

fn write_host(out: &mut impl Write, findings: &[Finding], in_colour: bool) -> io::Result<()> {
    writeln!(out, "This host:")?;
    for Finding { subject, status, key, found, remedy, .. } in findings {
        let (label, colour) = match status {
            Status::Ok => ("ok", AnsiColor::Green),
            Status::Warning => ("warning", AnsiColor::Yellow),
            Status::Error => ("error", AnsiColor::Red),
        };
        let style = if in_colour { colour.on_default().bold() } else { Style::new() };
        let mut lines = found.lines();
        let first = printable(lines.next().unwrap_or_default());
        writeln!(out, "  {style}{label:<7}{style:#}  {subject:<8}  {first}")?;
        let advice = remedy.iter().map(|remedy| format!("To do: {remedy}"));
        let setting = key.map(|key| format!("Setting: {key}"));
        let setting = if remedy.is_some() { setting } else { None };
        for line in lines.map(String::from).chain(advice).chain(setting) {
            writeln!(out, "{:21}{}", "", printable(&line))?;
        }
    }
    writeln!(out)
}

fn write_json(out: &mut impl Write, report: &Report, host: Option<&[Finding]>) -> io::Result<()> {
    let queues = report.resource_manager.plan.queues();
    let queues: Vec<_> = queues.iter().map(|(path, _)| json!({ "path": path })).collect();
    let daemons = BTreeMap::from(DAEMONS.map(|(daemon, name)| {
        let obstacles = report.blocking_keys(daemon);
        (name.to_lowercase(), json!({ "starts": obstacles.is_empty(), "stopped_by": obstacles }))
    }));
    let mut document = json!({
        "properties": report.properties,
        "queues": queues,
        "problems": report.problems,
        "daemons": daemons,
        "missing": report.missing(),
    });
    if let Some(findings) = host {
        document["host"] = json!(findings);
    }
    writeln!(out, "{document:#}")
}

/// Writes the problems, grouped by message so that all the keys of one feature share a paragraph.
fn write_problems(out: &mut impl Write, problems: &[Problem], in_colour: bool) -> io::Result<()> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for problem in problems {
        groups.entry((problem.severity, &problem.message)).or_default().push(problem);
    }
    for first in problems {
        let Some(group) = groups.remove(&(first.severity, &first.message)) else { continue };
        let (label, colour) = match first.severity {
            Severity::Error => ("error", AnsiColor::Red),
            Severity::Warning => ("warning", AnsiColor::Yellow),
        };
        let style = if in_colour { colour.on_default().bold() } else { Style::new() };
        for problem in group {
            writeln!(out, "{style}{label}{style:#}: {}", problem.place())?;
        }
        writeln!(out, "    {}\n", printable(&first.message))?;
    }
    Ok(())
}

/// Writes the features that the site uses and Spinnery lacks, and whether each daemon would start.
fn write_summary(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let missing = report.missing();
    if !missing.is_empty() {
        writeln!(out, "This site would be missing:")?;
        for MissingFeature { title, consequence, keys, .. } in missing {
            writeln!(out, "    {title}: {consequence}")?;
            writeln!(out, "        see {}", printable(&first_few(&keys)))?;
        }
        writeln!(out)?;
    }
    for (daemon, name) in DAEMONS {
        match first_few(&Vec::from_iter(report.blocking_keys(daemon))).as_str() {
            "" => writeln!(out, "The {name} would start.")?,
            named => writeln!(out, "The {name} would not start: see {}", printable(named))?,
        }
    }
    Ok(())
}

fn first_few(names: &[impl AsRef<str>]) -> String {
    let more = (names.len() > MAX_KEYS_SHOWN).then_some("more");
    Vec::from_iter(names.iter().take(MAX_KEYS_SHOWN).map(AsRef::as_ref).chain(more)).join(", ")
}

fn write_totals(out: &mut impl Write, report: &Report, config_dir: &Path) -> io::Result<()> {
    let errors = report.problems.iter().filter(|problem| problem.is_error()).count();
    let warnings = report.problems.len() - errors;
    let count = |count: usize, noun: &str| match count {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    };
    writeln!(
        out,
        "{}: {}, {}, {}",
        printable(&config_dir.display().to_string()),
        count(report.properties.len(), "key"),
        count(errors, "error"),
        count(warnings, "warning")
    )
}
