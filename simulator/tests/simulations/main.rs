//! Tests of the simulator, from a scenario's text to its outcomes.

mod clock;
mod configured;
mod figures;
mod mistakes;
mod reports;
mod tiers;
mod workloads;

use std::path::{Path, PathBuf};

use spinnery_simulator::{Detail, Outcome, Overrides, Scenario, simulate};
use tempfile::TempDir;

/// A node that fits four containers of the default size.
const FOUR_SLOTS: &str = "nodes = [{ vcores = 4, memory-mb = 4096 }]\n";

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../conf/examples").join(name)
}

fn parse(text: &str) -> Scenario {
    Scenario::parse("s.toml", text, Overrides::default()).unwrap()
}

fn run_all(scenario: &Scenario) -> Vec<Outcome> {
    simulate(scenario, Detail::Containers, &|_| ()).unwrap()
}

fn run(text: &str) -> Outcome {
    run_all(&parse(text)).remove(0)
}

/// When each container of a queue started and ended, in seconds.
fn spans(outcome: &Outcome, queue: &str) -> Vec<(f64, f64)> {
    let own = outcome.containers.iter().filter(|container| &*container.queue == queue);
    own.map(|container| (container.start.seconds(), container.end.seconds())).collect()
}

fn started_at(outcome: &Outcome, queue: &str, second: f64) -> usize {
    spans(outcome, queue).iter().filter(|(start, _)| *start == second).count()
}

/// A temporary directory of input files, in which the scenario is `s.toml`.
struct Directory {
    root: TempDir,
}

impl Directory {
    fn with(files: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        for (name, text) in files {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        Directory { root: directory }
    }

    /// Loads the scenario. An error names files relative to the directory.
    fn load(&self) -> Result<Scenario, String> {
        let prefix = format!("{}/", self.root.path().display());
        Scenario::load(&self.root.path().join("s.toml"), Overrides::default())
            .map_err(|error| error.to_string().replace(&prefix, ""))
    }

    fn run(&self) -> Outcome {
        run_all(&self.load().unwrap()).remove(0)
    }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-6, "{actual} is not {expected}");
}
