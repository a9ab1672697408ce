//! Tests of how `spinnery resourcemanager` starts, refuses to start, and stops.

mod clocks;
mod daemons;
mod invariants;
mod refresh;

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use spinnery_conf::{Addresses, to_xml};

use crate::support::{CommandOutput, spinnery};
use tempfile::TempDir;

/// A site on free ports of loopback and without a store, with one more setting.
fn site_with(key: &str, value: &str) -> TempDir {
    let ports = Addresses::any_on_loopback().into_iter().filter(|&(name, _)| name != key);
    let pairs = ports.chain([(key, value), ("yarn.resourcemanager.recovery.enabled", "false")]);
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("yarn-site.xml"), to_xml(pairs)).unwrap();
    directory
}

fn on_site<const N: usize>(site: &TempDir, arguments: [&str; N]) -> Command {
    let mut command = spinnery(arguments);
    command.arg("--config").arg(site.path());
    command
}

/// Runs a command that must fail with one line on standard error, and returns that line.
fn error_line(command: &mut Command) -> String {
    let output = CommandOutput::of(command);
    assert_eq!((output.code, output.stderr.lines().count()), (Some(1), 1), "{output:?}");
    output.stderr
}

#[test]
fn a_port_in_use_is_named_with_its_key() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for key in Addresses::KEYS {
        let message = error_line(&mut on_site(&site_with(key, &address), ["resourcemanager"]));
        assert!(
            message.contains(&format!("{address} ({key}): Address already in use")),
            "{message}"
        );
    }
}

#[test]
fn a_wrong_value_is_named_with_its_file_and_line() {
    let site = site_with("yarn.resourcemanager.am.max-attempts", "two");
    let message = error_line(&mut on_site(&site, ["resourcemanager"]));
    assert!(
        message.contains("yarn-site.xml:2") && message.contains(r#"am.max-attempts: "two""#),
        "{message}"
    );
}

#[test]
fn a_missing_configuration_directory_is_an_error() {
    assert!(error_line(&mut spinnery(["resourcemanager"])).contains("--config DIR"));
    assert!(
        error_line(spinnery(["resourcemanager"]).env("HADOOP_CONF_DIR", "/no/such"))
            .contains("/no/such")
    );
}

#[test]
fn a_command_says_at_once_which_address_it_cannot_reach() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let site = site_with("yarn.resourcemanager.address", &closed);
    let message = error_line(&mut on_site(&site, ["why", "application_1_1"]));
    assert!(
        message.contains(&format!("cannot reach the ResourceManager at {closed}")),
        "{message}"
    );
}

#[test]
fn sigterm_stops_it_cleanly() {
    let site = site_with("yarn.resourcemanager.am.max-attempts", "3");
    let mut daemon = on_site(&site, ["resourcemanager"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(daemon.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("is ready")));
    kill_process(Pid::from_child(&daemon), Signal::TERM).unwrap();
    assert_eq!(daemon.wait().unwrap().code(), Some(0));
}
