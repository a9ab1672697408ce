//! Tests of `spinnery simulate`.

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{CommandOutput, spinnery};

const SCENARIO: &str = r#"policy = { name = "qknober", knob = 0.75 }
nodes = [{ count = 2, vcores = 4, memory-mb = 8192 }]
queues = [{ path = "root.eng", weight = 2 }, { path = "root.eng.etl", weight = 1 }]

[[jobs]]
queue = "root.eng.etl"
user = "etl"
submit-s = 0
tasks = 800
vcores = 2
memory-mb = 2048
duration-s = [30, 37, 44]
withdraw-after-s = 60
"#;

fn simulate<const N: usize>(scenario: &str, flags: [&str; N]) -> (CommandOutput, TempDir) {
    let directory = TempDir::new().unwrap();
    std::fs::write(directory.path().join("s.toml"), scenario).unwrap();
    let mut command = spinnery(["simulate", "s.toml"]);
    // A scenario must not depend on the configuration directory in the environment.
    command.args(flags).current_dir(&directory).env("HADOOP_CONF_DIR", "/no/such/directory");
    (CommandOutput::of(&mut command), directory)
}

#[test]
fn json_and_the_report_come_from_one_run() {
    let (output, directory) = simulate(SCENARIO, ["--json", "--report", "r.html"]);
    assert_eq!((output.code, &*output.stderr), (Some(0), ""));
    let json: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(json["makespan_s"], 81);
    assert_eq!(json["containers"].as_array().unwrap().len(), 8);
    assert!(std::fs::read_to_string(directory.path().join("r.html")).unwrap().contains("<svg"));
}

#[test]
fn policies_on_the_command_line_replace_the_scenarios() {
    let (output, _) = simulate(SCENARIO, ["--policy", "drf", "--policy", "qknober:0,1"]);
    let names = output.stdout.lines().skip(3).map(|line| line.split("  ").next().unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["drf", "qknober knob=0", "qknober knob=1"]);
}

#[test]
fn invalid_scenarios_and_jobs_that_can_never_run_fail_the_command() {
    let (invalid, _) = simulate(&SCENARIO.replace("tasks", "task"), []);
    assert_eq!((invalid.code, &*invalid.stdout), (Some(1), ""));
    assert!(invalid.stderr.starts_with("spinnery: s.toml:9: task: is not a key"), "{invalid:?}");

    let (stuck, _) = simulate(&SCENARIO.replace("vcores = 2", "vcores = 5"), []);
    assert_eq!(stuck.code, Some(1));
    assert!(stuck.stdout.contains("Unfinished"), "{stuck:?}");
    assert!(stuck.stderr.starts_with("spinnery: s.toml:5: \"job 1\" can never run"), "{stuck:?}");
}
