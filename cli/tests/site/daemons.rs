//! A configuration directory, and the daemons that run on it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use spinnery_conf::{Addresses, to_xml};
use spinnery_testbed::wait_until;
use tempfile::TempDir;

/// A temporary configuration directory with the daemons that run on it. Dropping it stops them.
pub struct Site {
    directory: TempDir,
    keys: Vec<(String, String)>,
    daemons: Vec<Child>,
    pub client: SocketAddr,
    pub scheduler: SocketAddr,
    pub web: SocketAddr,
    pub spare: SocketAddr,
}

impl Site {
    /// Creates a site whose ports are on a loopback address that nothing else uses, so they stay
    /// free.
    pub fn new() -> Self {
        static TAKEN: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = Ipv4Addr::new(127, high | 0x80, low, TAKEN.fetch_add(1, Ordering::Relaxed));
        let held = [(); 6].map(|()| TcpListener::bind((host, 0)).unwrap());
        let ports = held.each_ref().map(|listener| listener.local_addr().unwrap());
        let [client, scheduler, _, _, web, spare] = ports;
        let directory = TempDir::new().unwrap();
        let mut site = Site {
            directory,
            keys: Vec::new(),
            daemons: Vec::new(),
            client,
            scheduler,
            web,
            spare,
        };
        for (key, address) in Addresses::KEYS.into_iter().zip(ports) {
            site.set(key, address);
        }
        site.set("hadoop.tmp.dir", "${env.HADOOP_CONF_DIR}/tmp")
            .set("yarn.resourcemanager.recovery.enabled", false)
            .set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 100)
            .set("yarn.nodemanager.recovery.enabled", false)
            .set("yarn.nodemanager.hostname", "127.0.0.1")
            .set("yarn.nodemanager.webapp.address", "127.0.0.1:0")
            .set("yarn.nodemanager.log-dirs", "${hadoop.tmp.dir}/logs")
            .set("yarn.nodemanager.disk-health-checker.enable", false);
        site
    }

    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.keys.retain(|(name, _)| name != key);
        self.keys.push((key.to_owned(), value.to_string()));
        self.write("yarn-site.xml", &to_xml(self.keys.iter().cloned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes an executable script from a child process, and returns its path. If this process
    /// opened the file, a concurrent fork could hold it open, and running it would fail with
    /// `ETXTBSY`.
    pub fn script(&self, name: &str, text: &str) -> String {
        let write = r#"printf %s "$1" >"$0" && chmod 755 "$0""#;
        let status = Command::new("sh").args(["-c", write]).arg(self.path(name)).arg(text).status();
        assert!(status.unwrap().success());
        self.path(name).display().to_string()
    }

    /// A `spinnery` subcommand on this site, with the minimal environment that systemd gives.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spinnery"));
        command.arg("--config").arg(self.directory.path()).arg(subcommand).stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.directory.path());
        command
    }

    fn spawn(&mut self, subcommand: &str) {
        let log = File::create(self.path(&format!("{subcommand}.log"))).unwrap();
        let daemon = self.command(subcommand).stderr(log).spawn().unwrap();
        self.daemons.push(daemon);
    }

    /// Waits for a condition, and fails at once if the last daemon has ended.
    fn await_daemon(&mut self, subcommand: &str, is_up: impl Fn(&Site) -> bool) {
        wait_until(subcommand, || {
            let status = self.daemons.last_mut().unwrap().try_wait().unwrap();
            assert_eq!(status, None, "{}", self.log(subcommand));
            is_up(self)
        });
    }

    pub fn start(&mut self, subcommand: &str) {
        self.spawn(subcommand);
        self.await_daemon(subcommand, |site| site.log(subcommand).contains("is ready"));
    }

    pub fn log(&self, subcommand: &str) -> String {
        fs::read_to_string(self.path(&format!("{subcommand}.log"))).unwrap()
    }

    /// Starts a ResourceManager and a NodeManager, and returns the node's REST report.
    pub fn start_cluster(&mut self) -> Value {
        self.start("resourcemanager");
        self.spawn("nodemanager");
        self.await_daemon("nodemanager", |site| !site.node().is_null());
        self.node()
    }

    pub fn node(&self) -> Value {
        self.get("/ws/v1/cluster/nodes").pointer("/nodes/node/0").cloned().unwrap_or_default()
    }

    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&http_request("GET", self.web, path, &[], "").body).unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for mut daemon in self.daemons.drain(..).rev() {
            if let Ok(None) = daemon.try_wait() {
                let _ = kill_process(Pid::from_child(&daemon), Signal::TERM);
                let _ = daemon.wait();
            }
        }
    }
}

/// The status and body of an HTTP response.
#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub body: String,
}

pub fn http_request(
    method: &str,
    address: SocketAddr,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> HttpResponse {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let mut request =
        ureq::http::Request::builder().method(method).uri(format!("http://{address}{path}"));
    for &(name, value) in [("Accept", "application/json")].iter().chain(headers) {
        request = request.header(name, value);
    }
    let mut reply = agent.new_agent().run(request.body(body).unwrap()).unwrap();
    HttpResponse {
        status: reply.status().as_u16(),
        body: reply.body_mut().read_to_string().unwrap(),
    }
}
