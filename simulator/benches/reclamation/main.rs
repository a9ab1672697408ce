//! A benchmark of reclamation on Google's 2011 trace, which produces the manual's figures. Run it
//! with `cargo bench -p spinnery-simulator --bench reclamation -- DIRECTORY [OPTION...]`, where the
//! directory holds the trace.
//!
//! Each case is simulated with reclamation off and on, and with its guaranteed jobs alone. The
//! figures are simulated, and use changes only every five minutes, so evictions are understated.
//!
//! | Option | Default | Chooses |
//! |---|---|---|
//! | `--case NAME` | All | A row of the table; repeat it for several |
//! | `--offset N` | 0 | The first of the production tasks, of which every 20th is taken |
//! | `--days all\|even\|odd` | `all` | The days of use, by the id of their job |
//! | `--rotate PERCENT` | 0 | The part of the backlog that is moved from its start to its end |
//! | `--shrink N` | 1 | A cluster and a backlog that are N times smaller |
//! | `--policy POLICY` | `fifo` | The order within each tier |
//! | `--set KEY=VALUE` | | One more of the scenario's `settings`; repeat it for several |

mod figures;
#[path = "../google/mod.rs"]
mod google;
mod workload;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;

use spinnery_simulator::{Detail, Outcome, Overrides, Scenario, simulate};

use figures::{Figures, changed_guaranteed_containers};
use workload::{Days, Heaps, Sample, Shape, Trace, Workload};

const RECLAIM: &str = "spinnery.nodemanager.reclaim.";
/// A `max-ratio` that no node reaches.
const NO_RATIO: (&str, &str) = ("max-ratio", "100");

/// One row of the table.
struct Case {
    name: &'static str,
    shape: Shape,
    /// The keys of reclamation that are not at their defaults, without their prefix.
    settings: &'static [(&'static str, &'static str)],
}

const AS_TRACED: Shape = Shape { is_tight: false, heaps: Heaps::AsTraced };

const CASES: [Case; 8] = [
    Case { name: "defaults", shape: AS_TRACED, settings: &[] },
    Case { name: "no-ratio", shape: AS_TRACED, settings: &[NO_RATIO] },
    Case {
        name: "eager",
        shape: AS_TRACED,
        settings: &[
            ("max-ratio", "2.5"),
            ("admit", "0.95"),
            ("margin", "0.05"),
            ("warm-up", "1m"),
            ("window", "5m"),
        ],
    },
    Case {
        name: "no-margin",
        shape: AS_TRACED,
        settings: &[
            NO_RATIO,
            ("margin", "0"),
            ("window", "0s"),
            ("warm-up", "30s"),
            ("admit", "0.95"),
        ],
    },
    Case {
        name: "full-heaps",
        shape: Shape { is_tight: false, heaps: Heaps::Full },
        settings: &[],
    },
    Case { name: "tight", shape: Shape { is_tight: true, heaps: Heaps::AsTraced }, settings: &[] },
    Case {
        name: "tight-growing-heaps",
        shape: Shape { is_tight: true, heaps: Heaps::Growing },
        settings: &[],
    },
    Case {
        name: "tight-full-heaps",
        shape: Shape { is_tight: true, heaps: Heaps::Full },
        settings: &[],
    },
];

/// The command line.
struct Options {
    directory: PathBuf,
    cases: Vec<&'static Case>,
    sample: Sample,
    policy: String,
    settings: BTreeMap<String, String>,
}

/// What the cases of one shape are compared with.
struct Baseline {
    shape: Shape,
    workload: Workload,
    /// The guaranteed jobs, with the cluster to themselves.
    alone: Outcome,
    off: Figures,
    /// How many guaranteed containers ran otherwise with reclamation off than alone.
    changed_while_off: usize,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse(std::env::args().skip(1).filter(|arg| arg != "--bench"))?;
    let trace = Trace::read(&options.directory)?;
    println!(
        "{}, under {}. Each pair is with reclamation off → on.\n",
        options.sample, options.policy
    );
    println!(
        "| Case | Nodes | CPU used | Memory used | Allocated CPU, memory | Work | Evicted | Lost \
         | Unmet CPU | Overruns a node-day | Guaranteed delayed or ended |"
    );
    println!("|---|---:|---:|---:|---:|---:|---:|---:|---:|---:|---:|");
    let mut last_baseline: Option<Baseline> = None;
    for case in &options.cases {
        let baseline = match last_baseline.take().filter(|last| last.shape == case.shape) {
            Some(baseline) => baseline,
            None => Baseline::measure(&trace, case.shape, &options)?,
        };
        print_row(case, &baseline, &options)?;
        last_baseline = Some(baseline);
    }
    Ok(())
}

fn print_row(case: &Case, baseline: &Baseline, options: &Options) -> Result<(), Box<dyn Error>> {
    let Baseline { workload, alone, off, changed_while_off, .. } = baseline;
    let own = case.settings.iter().chain(&[("enabled", "true")]);
    let mut settings: BTreeMap<String, String> =
        own.map(|(key, value)| (format!("{RECLAIM}{key}"), value.to_string())).collect();
    settings.extend(options.settings.clone());
    let outcome = run(&workload.scenario(&options.policy, &settings))?;
    let on = Figures::of(&outcome, workload.nodes)?;
    let percent = |fraction: f64| format!("{:.1}", fraction * 100.0);
    let cells = [
        case.name.to_owned(),
        workload.nodes.to_string(),
        format!(
            "{} → {}% (×{:.2})",
            percent(off.vcores_used),
            percent(on.vcores_used),
            on.vcores_used / off.vcores_used
        ),
        format!("{} → {}%", percent(off.memory_used), percent(on.memory_used)),
        format!("{}, {}%", percent(on.vcores_allocated), percent(on.memory_allocated)),
        format!("×{:.2}", on.finished_vcore_s / off.finished_vcore_s),
        format!("{:.2}%", on.evicted * 100.0),
        format!("{:.2}%", on.lost * 100.0),
        format!("{:.2}%", on.vcores_unmet * 100.0),
        format!("{:.2}", on.overruns_per_node_day),
        format!(
            "{changed_while_off} → {} of {}",
            changed_guaranteed_containers(alone, &outcome),
            alone.containers.len()
        ),
    ];
    println!("| {} |", cells.join(" | "));
    Ok(())
}

fn run(text: &str) -> Result<Outcome, Box<dyn Error>> {
    let scenario = Scenario::parse("trace", text, Overrides::default())?;
    let outcome = simulate(&scenario, Detail::Containers, &|_| ())?.remove(0);
    match outcome.unfinished.first() {
        Some(problem) => Err(problem.to_string().into()),
        None => Ok(outcome),
    }
}

impl Baseline {
    fn measure(trace: &Trace, shape: Shape, options: &Options) -> Result<Self, Box<dyn Error>> {
        let workload = Workload::of(trace, &options.sample, shape);
        let alone = run(&workload.guaranteed_alone(&options.policy, &options.settings))?;
        let outcome = run(&workload.scenario(&options.policy, &options.settings))?;
        let off = Figures::of(&outcome, workload.nodes)?;
        let changed_while_off = changed_guaranteed_containers(&alone, &outcome);
        Ok(Baseline { shape, workload, alone, off, changed_while_off })
    }
}

impl Options {
    fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, Box<dyn Error>> {
        let mut options = Options {
            directory: args.next().ok_or("name the directory that holds Google's trace")?.into(),
            cases: Vec::new(),
            sample: Sample { offset: 0, days: Days::All, rotate_percent: 0, shrink: 1 },
            policy: "fifo".to_owned(),
            settings: BTreeMap::new(),
        };
        while let Some(option) = args.next() {
            let value = args.next().ok_or_else(|| format!("{option} needs a value"))?;
            options.set(&option, &value).map_err(|cause| format!("{option} {value}: {cause}"))?;
        }
        if options.cases.is_empty() {
            options.cases.extend(&CASES);
        }
        Ok(options)
    }

    fn set(&mut self, option: &str, value: &str) -> Result<(), Box<dyn Error>> {
        let up_to = |most: usize| {
            let number = value.parse().ok().filter(|&number: &usize| number <= most);
            number.ok_or_else(|| format!("write a whole number up to {most}"))
        };
        match option {
            "--case" => {
                let case = CASES.iter().find(|case| case.name == value);
                let names = CASES.map(|case| case.name).join(", ");
                self.cases.push(case.ok_or(format!("write one of {names}"))?);
            }
            "--offset" => self.sample.offset = up_to(999)?,
            "--days" => self.sample.days = value.parse()?,
            "--rotate" => self.sample.rotate_percent = up_to(99)?,
            "--shrink" => self.sample.shrink = up_to(100)?.max(1),
            "--policy" => self.policy = value.to_owned(),
            "--set" => {
                let (key, value) = value.split_once('=').ok_or("write KEY=VALUE")?;
                self.settings.insert(key.to_owned(), value.to_owned());
            }
            _ => return Err("there is no such option".into()),
        }
        Ok(())
    }
}
