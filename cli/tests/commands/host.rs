//! Tests of `spinnery check --node`.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::Value;
use spinnery_conf::to_xml;
use tempfile::TempDir;

use crate::support::{CommandOutput, spinnery};

const LINUX_EXECUTOR: &str = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";

/// Checks a site whose directories, and whose stand-in for Java, are in `root`.
fn check(root: &Path, java: &str, keys: &[(&str, &str)], flags: &[&str]) -> CommandOutput {
    let [local, logs, conf] =
        ["local", "logs", "conf"].map(|name| root.join(name).display().to_string());
    let defaults = [
        ("local-dirs", local.as_str()),
        ("log-dirs", logs.as_str()),
        ("hostname", "127.0.0.1"),
        ("webapp.address", "127.0.0.1:0"),
        ("disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
    ];
    let defaults = defaults.iter().filter(|(key, _)| keys.iter().all(|(own, _)| own != key));
    let keys = defaults.chain(keys).map(|(key, value)| (format!("yarn.nodemanager.{key}"), value));
    fs::create_dir_all(&conf).unwrap();
    fs::write(root.join("conf/yarn-site.xml"), to_xml(keys)).unwrap();
    if fs::create_dir(root.join("bin")).is_ok() {
        symlink(java, root.join("bin/java")).unwrap();
    }
    let mut command = spinnery(["check", "--node", "--config", &conf]);
    CommandOutput::of(command.args(flags).env("JAVA_HOME", root))
}

#[test]
fn a_suitable_host_passes_and_is_left_unchanged() {
    let root = TempDir::new().unwrap();
    let output = check(root.path(), "/bin/true", &[], &[]);
    assert_eq!(output.code, Some(0), "{output:?}");
    assert!(output.stdout.contains("local can be made, with "), "{output:?}");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2, "more than bin and conf");
}

#[test]
fn every_problem_of_a_host_comes_with_its_remedy() {
    let root = TempDir::new().unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    fs::write(root.path().join("logs"), "a file").unwrap();
    fs::create_dir(root.path().join("local")).unwrap();
    let claimed = File::open(root.path().join("local")).unwrap();
    claimed.lock().unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let keys = [
        ("webapp.address", address.as_str()),
        ("container-executor.class", LINUX_EXECUTOR),
        ("linux-container-executor.path", "/bin/true"),
        ("resource.memory-mb", "2000000000"),
    ];
    let output = check(root.path(), "/bin/false", &keys, &["--json"]);
    assert_eq!(output.code, Some(1), "{output:?}");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(report["daemons"]["nodemanager"]["starts"], false);
    for (key, status, found, remedy) in [
        ("local-dirs", "error", "in use by a NodeManager", "stop that one"),
        ("log-dirs", "error", "Not a directory", "move away the file"),
        ("webapp.address", "error", "already in use", "ss -ltnp"),
        ("memory-mb", "warning", "offers 2000000000 MB", "offer less"),
        ("JAVA_HOME", "error", "does not run", "install Java"),
        ("executor.path", "error", "not the container-executor that comes", "from the package"),
    ] {
        let about = |list: &str| {
            let has_key =
                |entry: &&Value| entry["key"].as_str().is_some_and(|own| own.ends_with(key));
            report[list]
                .as_array()
                .unwrap()
                .iter()
                .filter(has_key)
                .map(Value::to_string)
                .collect::<String>()
        };
        for text in [about("host"), about("problems")] {
            assert!(
                [status, found, remedy].iter().all(|phrase| text.contains(phrase)),
                "{key}: {text}"
            );
        }
    }
    let text = check(root.path(), "/bin/false", &keys, &[]).stdout;
    assert!(
        text.contains("ss -ltnp") && text.contains("The NodeManager would not start"),
        "{text}"
    );
}

#[test]
fn a_full_disk_is_an_error_though_the_node_would_start() {
    let root = TempDir::new().unwrap();
    let keys = [("disk-health-checker.min-free-space-per-disk-mb", "2000000000")];
    let output = check(root.path(), "/bin/true", &keys, &[]);
    assert_eq!(output.code, Some(1), "{output:?}");
    let phrases = ["counts as full", "The NodeManager would start"];
    assert!(phrases.iter().all(|phrase| output.stdout.contains(phrase)), "{output:?}");
}
