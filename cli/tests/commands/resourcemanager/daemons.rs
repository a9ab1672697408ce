//! A ResourceManager and a NodeManager as processes of their own, on a site that a test can edit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;
use spinnery_conf::{Addresses, to_xml};
use spinnery_testbed::wait_until;
use tempfile::TempDir;

use crate::cluster::{ANY_DISK, ChildGuard};
use crate::support::{CommandOutput, spinnery};

/// A configuration directory that a test can edit, and start daemons and commands on.
pub struct TestSite {
    pub directory: TempDir,
    keys: BTreeMap<String, String>,
}

pub fn free_addresses(count: usize) -> Vec<String> {
    let listeners: Vec<_> = (0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    listeners.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect()
}

impl TestSite {
    pub fn new(keys: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        let within = |name: &str| directory.path().join(name).display().to_string();
        let paths = [
            ("yarn.nodemanager.local-dirs", within("local")),
            ("yarn.nodemanager.log-dirs", within("logs")),
        ];
        let addresses = Addresses::KEYS.into_iter().zip(free_addresses(Addresses::KEYS.len()));
        let own = addresses.chain(paths).map(|(key, value)| (key.to_owned(), value)).collect();
        let mut site = TestSite { directory, keys: own };
        site.set(&[
            ANY_DISK,
            ("yarn.resourcemanager.recovery.enabled", "false"),
            ("yarn.nodemanager.recovery.enabled", "false"),
            ("yarn.nodemanager.hostname", "127.0.0.1"),
            ("yarn.nodemanager.address", "127.0.0.1:0"),
            ("yarn.nodemanager.webapp.address", "127.0.0.1:0"),
        ]);
        site.set(keys);
        site
    }

    pub fn set(&mut self, keys: &[(&str, &str)]) {
        self.keys.extend(keys.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        let pairs = self.keys.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        fs::write(self.directory.path().join("yarn-site.xml"), to_xml(pairs)).unwrap();
    }

    pub fn get(&self, key: &str) -> &str {
        &self.keys[key]
    }

    /// The `spinnery` command on this site, with the space-separated arguments of `line`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = spinnery(["--config"]);
        command.arg(self.directory.path()).args(line.split(' '));
        command
    }

    pub fn run_as(&self, user: &str, line: &str) -> CommandOutput {
        CommandOutput::of(self.command(line).env("HADOOP_USER_NAME", user))
    }

    pub fn json(&self, line: &str) -> Value {
        let output = CommandOutput::of(self.command(line).arg("--json"));
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// Starts a daemon that logs to the file `name`, and returns when the log contains `phrase`.
    pub fn start(&self, name: &str, command: &mut Command, phrase: &str) -> ChildGuard {
        let log = File::create(self.directory.path().join(name)).unwrap();
        let mut daemon = ChildGuard::spawn(command.stderr(log));
        wait_until(phrase, || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "{}", self.log(name));
            self.log(name).contains(phrase)
        });
        daemon
    }

    pub fn resource_manager(&self) -> ChildGuard {
        self.start("rm.log", &mut self.command("resourcemanager"), "is ready")
    }

    pub fn node_manager(&self) -> ChildGuard {
        let daemon = self.start("nm.log", &mut self.command("nodemanager"), "");
        wait_until("the node has registered", || self.log("rm.log").contains("registered"));
        daemon
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }
}
