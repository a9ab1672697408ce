//! A `spinnery local` cluster for tests to query over HTTP and RPC.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use spinnery_conf::{Addresses, ClientSettings, Site};
use spinnery_protocol::Call;
use spinnery_protocol::rpc::{Client, Login};
use tempfile::TempDir;

use crate::support::spinnery;

/// Keeps the node healthy however full this machine's disk is.
pub const ANY_DISK: (&str, &str) =
    ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100");

/// A child process that is terminated and reaped when it is dropped.
pub struct ChildGuard {
    pub child: Child,
}

impl ChildGuard {
    pub fn spawn(command: &mut Command) -> Self {
        ChildGuard { child: command.spawn().unwrap() }
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}

/// A running `spinnery local`, with its configuration directories and addresses.
pub struct Cluster {
    _daemons: ChildGuard,
    pub site: TempDir,
    pub config: PathBuf,
    pub addresses: Addresses,
}

impl Cluster {
    /// Starts a cluster on the configuration in `site`. It logs to the file `log` there.
    pub fn on(site: TempDir, log_format: &str) -> Self {
        let mut command = spinnery(["local", "--log-level=info", "--log-format", log_format]);
        command.arg("--config").arg(site.path()).stdout(Stdio::piped());
        let log = File::create(site.path().join("log")).unwrap();
        let mut daemons = ChildGuard::spawn(command.stderr(log));
        let export = BufReader::new(daemons.child.stdout.take().unwrap()).lines().next();
        let config = PathBuf::from(export.unwrap().unwrap().split('\'').nth(1).unwrap());
        let addresses =
            ClientSettings::load(&Site::load(&config)).settings.resource_managers.remove(0);
        Cluster { _daemons: daemons, site, config, addresses }
    }
}

/// Makes one call as a user. Returns `None` if it fails.
pub fn call<C: Call>(address: impl ToString, user: &str, request: &C) -> Option<C::Response> {
    call_with(address, Login::User(user.into()), request)
}

pub fn call_with<C: Call>(
    address: impl ToString,
    login: Login,
    request: &C,
) -> Option<C::Response> {
    let mut client = Client::new(address, login);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(client.call(request)).ok()
}

pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().new_agent()
}

pub fn get(address: impl std::fmt::Display, path: &str) -> String {
    http()
        .get(format!("http://{address}{path}"))
        .call()
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap()
}
