//! Tests of `spinnery local` and `spinnery run`, as a user types them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::{CommandOutput, SPINNERY, spinnery};

/// Runs a script on a local cluster of two nodes. `$0` is the `spinnery` command.
fn on_cluster(script: &str) -> CommandOutput {
    CommandOutput::of(&mut spinnery(["local", "--nodes", "2", "--", "sh", "-c", script, SPINNERY]))
}

#[test]
fn local_exits_as_its_command_does_and_removes_its_files() {
    let output = on_cluster(
        r#"test -f "$HADOOP_CONF_DIR/yarn-site.xml" && echo "$HADOOP_CONF_DIR" && exit 7"#,
    );
    assert_eq!(output.code, Some(7), "{output:?}");
    assert!(!fs::exists(output.stdout.trim()).unwrap());

    let output = CommandOutput::of(&mut spinnery(["local", "--", "no-such-program"]));
    assert_eq!(output.code, Some(127), "{output:?}");
    assert!(output.stderr.contains("cannot run no-such-program"), "{output:?}");
}

#[test]
fn run_prints_all_output_even_if_not_all_containers_fit_at_once() {
    let output = on_cluster(
        r#""$0" run -n 40 --label -- sh -c 'printf "$SPINNERY_RANK of $SPINNERY_COUNT"; echo e >&2'"#,
    );
    assert_eq!(output.code, Some(0), "{output:?}");
    let mut lines: Vec<&str> = output.stdout.lines().collect();
    lines.sort_by_key(|line| line.split(':').next().unwrap().parse::<u32>().unwrap());
    assert_eq!(lines, (0..40).map(|rank| format!("{rank}: {rank} of 40")).collect::<Vec<_>>());
    assert_eq!(output.stderr.lines().filter(|line| line.ends_with(": e")).count(), 40);
}

#[test]
fn run_passes_its_arguments_unchanged() {
    let args =
        ["", "a  b", "it's", "\"$HOME\" `id` \\", "{{PWD}}", "<CPS><LOG_DIR>", "*;|&", "集群\n!"];
    let output = CommandOutput::of(
        spinnery(["local", "--", SPINNERY, "run", "--", "printf", "[%s]"]).args(args),
    );
    assert_eq!(output.stdout, args.map(|arg| format!("[{arg}]")).concat(), "{output:?}");
}

#[test]
fn run_copies_long_and_binary_output_exactly() {
    let generate = "seq 200000; head -c 200000 /dev/zero; echo";
    let output =
        on_cluster(&format!(r#""$0" run -- sh -c '{generate}' | cksum; ({generate}) | cksum"#));
    let sums: Vec<&str> = output.stdout.lines().collect();
    assert_eq!(sums[0], sums[1], "{output:?}");
}

#[test]
fn run_prints_all_output_where_logs_are_aggregated_and_local_uploads_them() {
    let site = tempfile::tempdir().unwrap();
    let root = site.path().join("uploaded");
    let keys = [
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.nodemanager.remote-app-log-dir", root.to_str().unwrap()),
        ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
    ];
    fs::write(site.path().join("yarn-site.xml"), spinnery_conf::to_xml(keys)).unwrap();
    let mut command = spinnery(["local", "--config"]);
    command.arg(site.path()).args(["--", SPINNERY, "run", "-n", "3", "--", "seq", "50000"]);
    let output = CommandOutput::of(&mut command);
    assert_eq!((output.code, output.stdout.lines().count()), (Some(0), 150_000));
    let mut search = Command::new("grep");
    search.args(["-rhaxc", "49999"]).arg(root);
    assert_eq!(CommandOutput::of(&mut search).stdout, "3\n");
}

#[test]
fn run_fails_as_its_container_does() {
    let output = on_cluster(r#""$0" run -n 2 -- sh -c 'exit $((SPINNERY_RANK * 3))'"#);
    assert_eq!(output.code, Some(3), "{output:?}");
    assert!(output.stderr.contains("exited with status 3"), "{output:?}");
}

#[test]
fn run_fails_if_the_cluster_rejects_its_request() {
    for (flags, cause) in [
        ("--memory 999999", "maximum allowed allocation"),
        ("--queue absent", "unknown queue: absent"),
    ] {
        let output = on_cluster(&format!(r#""$0" run {flags} -- true"#));
        assert_eq!(output.code, Some(1), "{output:?}");
        assert!(output.stderr.contains(cause), "{output:?}");
    }
}

/// Starts a cluster with processes that try to outlive it, inside and outside containers, and
/// returns it with their pids.
fn cluster_with_stubborn_processes() -> (Child, Vec<String>) {
    let stubborn = r#"(trap "" INT TERM; setsid sleep 600 & echo $!)"#;
    let script = format!(r#"{stubborn}; "$0" run -n 2 -- sh -c '{stubborn}; sleep 600'"#);
    let mut command = spinnery(["local", "--", "sh", "-c", &script, SPINNERY]);
    let mut cluster =
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(cluster.stdout.as_mut().unwrap()).lines();
    let ids: Vec<String> = lines.take(3).map(Result::unwrap).collect();
    assert_eq!(ids.iter().filter(|id| is_running(id)).count(), 3);
    (cluster, ids)
}

fn is_running(id: &str) -> bool {
    fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|command| !command.is_empty())
}

#[test]
fn ctrl_c_leaves_no_process_behind() {
    let (mut cluster, ids) = cluster_with_stubborn_processes();
    kill_process_group(Pid::from_child(&cluster), Signal::INT).unwrap();
    assert_eq!(cluster.wait().unwrap().code(), Some(130));
    assert!(!ids.iter().any(|id| is_running(id)));
}

#[test]
fn sigterm_leaves_no_process_behind() {
    let (mut cluster, ids) = cluster_with_stubborn_processes();
    kill_process(Pid::from_child(&cluster), Signal::TERM).unwrap();
    assert_eq!(cluster.wait().unwrap().code(), Some(143));
    assert!(!ids.iter().any(|id| is_running(id)));
}

#[test]
fn without_a_command_local_prints_its_environment_and_keeps_running() {
    let mut cluster =
        spinnery(["local"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let export = BufReader::new(cluster.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let script = format!(r#"{export}; "$0" run -- echo hello"#);
    let output = CommandOutput::of(Command::new("sh").args(["-c", &script, SPINNERY]));
    kill_process(Pid::from_child(&cluster), Signal::INT).unwrap();
    assert_eq!(output.stdout, "hello\n", "{output:?}");
    assert_eq!(cluster.wait().unwrap().code(), Some(0));
}

#[test]
fn run_and_why_say_what_a_job_waits_for() {
    // Two nodes hold two such containers, so the third waits.
    let script = r#"
        "$0" run -n 3 --memory 8192 -- sleep 600 2>"$HADOOP_CONF_DIR/stderr" &
        until grep -q waits "$HADOOP_CONF_DIR/stderr"; do sleep 0.1; done
        "$0" why "$(grep -o 'application_[0-9_]*' "$HADOOP_CONF_DIR/stderr" | head -n 1)"
        kill $!; wait"#;
    let output = on_cluster(script);
    assert!(
        output.stdout.contains("is RUNNING, and holds <memory:16384, vCores:2> in 2 containers"),
        "{output:?}"
    );
    assert!(
        output.stdout.lines().count() > 2 && !output.stdout.contains("waits for nothing"),
        "{output:?}"
    );
}
