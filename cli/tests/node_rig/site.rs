//! A NodeManager's configuration, and its process.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use spinnery_protocol::rpc::{Authentication, Server};
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::{MockResourceManager, Rig, USER, eventually, names_in};

/// A NodeManager's configuration, before it starts.
pub struct Site {
    pub scratch: TempDir,
    pub heartbeat_ms: i64,
    /// Whether the mock ResourceManager says that it knows tiers, as Spinnery's does.
    pub knows_tiers: bool,
    /// That of the mock ResourceManager. The test calls the node with the same protections.
    pub authentication: Authentication,
    properties: BTreeMap<String, String>,
}

impl Default for Site {
    fn default() -> Self {
        let scratch = tempfile::tempdir_in("/tmp").unwrap();
        fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let local = scratch.path().join("local");
        let logs = scratch.path().join("logs");
        let recovery = scratch.path().join("recovery");
        Site {
            scratch,
            heartbeat_ms: 50,
            knows_tiers: true,
            authentication: Authentication::simple(),
            properties: BTreeMap::new(),
        }
        .set(".hostname", "127.0.0.1")
        .set(".webapp.address", "127.0.0.1:0")
        .set(".local-dirs", local.display())
        .set(".log-dirs", logs.display())
        .set(".recovery.dir", recovery.display())
        .set(".disk-health-checker.max-disk-utilization-per-disk-percentage", 100)
    }
}

impl Site {
    pub fn set(mut self, key: &str, value: impl ToString) -> Site {
        self.change(key, value);
        self
    }

    /// Sets a key for the next start.
    pub fn change(&mut self, key: &str, value: impl ToString) {
        self.properties.insert(Site::in_full(key), value.to_string());
    }

    pub fn get(&self, key: &str) -> String {
        self.properties[&Site::in_full(key)].clone()
    }

    pub fn unset(mut self, key: &str) -> Site {
        self.properties.remove(&Site::in_full(key));
        self
    }

    /// A key that starts with a dot follows `yarn.nodemanager`.
    fn in_full(key: &str) -> String {
        format!("{}{key}", if key.starts_with('.') { "yarn.nodemanager" } else { "" })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The first of the directories under `local-dirs`, `log-dirs` or `recovery.dir`.
    pub fn directory(&self, key: &str) -> PathBuf {
        self.properties[&format!("yarn.nodemanager.{key}")].split(',').next().unwrap().into()
    }

    pub fn command() -> Command {
        Command::new(env!("CARGO_BIN_EXE_spinnery"))
    }

    pub fn write(&self) {
        let property = |(key, value)| {
            format!("<property><name>{key}</name><value>{value}</value></property>\n")
        };
        let properties: String = self.properties.iter().map(property).collect();
        let site = format!("<configuration>\n{properties}</configuration>\n");
        fs::write(self.path("yarn-site.xml"), site).unwrap();
    }

    pub(super) fn spawn(&self, mut command: Command) -> Child {
        self.write();
        command.arg("nodemanager").arg("--config").arg(self.scratch.path()).stdin(Stdio::null());
        command.stderr(File::create(self.path("daemon.log")).unwrap()).spawn().unwrap()
    }

    pub fn daemon_log(&self) -> String {
        fs::read_to_string(self.path("daemon.log")).unwrap()
    }

    /// Starts a NodeManager that must fail on this site, and returns its log.
    pub async fn failure(self, command: Command) -> String {
        let site = self.set("yarn.resourcemanager.resource-tracker.address", "127.0.0.1:1");
        let mut daemon =
            site.set("yarn.resourcemanager.connect.max-wait.ms", 100).into_daemon(command);
        assert_eq!(daemon.exit().await.code(), Some(1));
        daemon.site.daemon_log()
    }

    fn into_daemon(self, command: Command) -> Daemon {
        Daemon { process: self.spawn(command), site: self }
    }

    pub async fn start(self) -> Rig {
        self.start_with(Site::command()).await
    }

    pub async fn start_with(self, command: Command) -> Rig {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let manager = Arc::new(MockResourceManager::new(&self));
        tokio::spawn(
            Server::new(listener, self.authentication.clone(), 1 << 24).serve(Arc::clone(&manager)),
        );
        let site = self.set("yarn.resourcemanager.resource-tracker.address", address);
        let mut rig =
            Rig { daemon: site.into_daemon(command), manager, user: USER, sequence: 1.into() };
        rig.await_registration(1).await;
        rig
    }
}

/// A NodeManager's process. Dropping it stops the process, and prints its log if the test failed.
pub struct Daemon {
    pub site: Site,
    pub(super) process: Child,
}

impl Daemon {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the NodeManager exits", || self.process.try_wait().unwrap()).await
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            self.signal(Signal::TERM);
            // The mock ResourceManager shares this thread, so the node's last calls would go
            // unanswered.
            let start = Instant::now();
            let is_busy = || {
                !names_in(
                    &self
                        .site
                        .directory("local-dirs")
                        .join("usercache")
                        .join(USER)
                        .join("appcache"),
                )
                .is_empty()
            };
            while is_busy() && start.elapsed() < Duration::from_secs(10) {
                std::thread::sleep(Duration::from_millis(20));
            }
            let _ = self.process.kill().and_then(|()| self.process.wait());
        }
        if std::thread::panicking() {
            eprintln!("The NodeManager's log:\n{}", self.site.daemon_log());
        }
    }
}
