//! Kills and restarts the rig's NodeManager under its containers.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use spinnery_protocol::rpc::Client;
use spinnery_protocol::wire;
use spinnery_records::ContainerId;

use super::{ATTEMPT, Rig, Site, until};

impl Rig {
    pub fn store(&self) -> PathBuf {
        self.daemon.site.directory("recovery.dir").join("spinnery")
    }

    /// Waits until all that the node has done is in its store, by a stop request, which is answered
    /// only then.
    pub async fn await_store(&self, ended: ContainerId) {
        let stop =
            wire::StopContainersRequest { container_id: vec![ended.into()], ..Default::default() };
        assert_eq!(self.call(&stop).await.unwrap().succeeded_requests.len(), 1);
    }

    /// Opens a connection to the node. A connection that is open when the node exits lingers, and
    /// keeps the kernel from giving the node's port to another test.
    pub async fn hold_port(&self) -> Client {
        let mut client = self.client(ATTEMPT);
        client.call(&wire::StopContainersRequest::default()).await.unwrap();
        client
    }

    pub async fn end_with(&mut self, signal: Signal) -> ExitStatus {
        let _held = self.hold_port().await;
        self.daemon.signal(signal);
        self.daemon.exit().await
    }

    pub async fn kill(&mut self) {
        self.end_with(Signal::KILL).await;
    }

    /// Starts another NodeManager in place of one that has exited.
    pub async fn restart(&mut self, command: Command) {
        let count = self.manager.state().registrations.len();
        self.respawn(command);
        self.await_registration(count + 1).await;
    }

    /// Starts another NodeManager, without waiting until it has registered.
    pub fn respawn(&mut self, command: Command) {
        self.daemon.process = self.daemon.site.spawn(command);
    }

    /// Starts a NodeManager that must fail, and returns its log.
    pub async fn failed_restart(&mut self) -> String {
        self.daemon.process = self.daemon.site.spawn(Site::command());
        assert_eq!(self.daemon.exit().await.code(), Some(1));
        self.daemon.site.daemon_log()
    }

    /// A command for a job that waits until the gate is opened, or the test is over.
    pub fn gate(&self, name: &str) -> String {
        let gate = self.path(name);
        let scratch = self.path("");
        format!("until [ -e {} -o ! -e {} ]; do sleep 0.1; done", gate.display(), scratch.display())
    }

    /// Commands for a job that print `ready`, and wait without starting any process until the gate
    /// is opened or ten minutes have passed.
    pub fn ready_at_quiet_gate(&self, name: &str) -> String {
        let gate = self.path(name);
        mkfifoat(CWD, &gate, Mode::RWXU).unwrap();
        fs::set_permissions(&gate, fs::Permissions::from_mode(0o666)).unwrap();
        format!("exec 8<>{}; echo ready; read -t 600 -u 8", gate.display())
    }

    pub fn open_gate(&self, name: &str) {
        let mut options = OpenOptions::new();
        let gate =
            options.read(true).write(true).create(true).truncate(false).open(self.path(name));
        gate.unwrap().write_all(b"\n").unwrap();
    }

    pub async fn await_exit_file(&self, id: ContainerId) {
        until("the end is recorded", || self.local(&format!("nmPrivate/{id}.exit")).exists()).await;
    }
}
