//! A configuration directory, and either make's daemons on it.

use std::fmt;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use compat_tests::process::Process;
use compat_tests::tools::{Tool, java_home, output_of};
use compat_tests::{free_addresses, hadoop_home};
use spinnery_conf::{Addresses, to_xml};
use spinnery_protocol::rpc::{Client, Login};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::queues::{self, Keys, keys};
use crate::usage::Pid;

const SERVER: &str = "org.apache.hadoop.yarn.server";
/// Small, since a JVM's resident memory follows its heap.
const NODE_HEAP_MB: u32 = 128;
/// At its usual level Apache YARN writes several lines for each container.
const QUIET_LOG: &str = "log4j.rootLogger=WARN,out\n\
    log4j.appender.out=org.apache.log4j.ConsoleAppender\n\
    log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n";

#[derive(Clone)]
pub enum Make {
    Spinnery(PathBuf),
    Apache,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scheduler {
    Capacity,
    /// With the ordering of every queue.
    Fair(&'static str),
}

#[derive(Clone)]
pub struct Setup {
    pub make: Make,
    pub scheduler: Scheduler,
    /// Whether Apache's scheduler has the settings that are said to make it faster.
    pub is_tuned: bool,
    /// Of Apache's ResourceManager.
    pub heap_mb: u32,
    /// For yarn-site.xml.
    pub keys: Keys,
}

impl Setup {
    pub fn new(make: &Make, scheduler: Scheduler) -> Self {
        Setup { make: make.clone(), scheduler, is_tuned: false, heap_mb: 4096, keys: Keys::new() }
    }

    /// Apache YARN runs as it comes, and tuned.
    pub fn variants(make: &Make, scheduler: Scheduler) -> Vec<Self> {
        let plain = Setup::new(make, scheduler);
        let tuned = matches!(make, Make::Apache).then(|| Setup { is_tuned: true, ..plain.clone() });
        [plain].into_iter().chain(tuned).collect()
    }

    pub fn with<const N: usize>(mut self, pairs: [(&str, &str); N]) -> Self {
        self.keys.extend(keys(pairs));
        self
    }

    fn yarn_site(&self, root: &str, addresses: &[SocketAddr]) -> Keys {
        let scheduler = match self.scheduler {
            Scheduler::Capacity => "capacity.CapacityScheduler",
            Scheduler::Fair(_) => "fair.FairScheduler",
        };
        let manager = keys([
            ("scheduler.class", &format!("{SERVER}.resourcemanager.scheduler.{scheduler}")),
            ("hostname", "127.0.0.1"),
            ("recovery.enabled", "true"),
            ("store.class", &format!("{SERVER}.resourcemanager.recovery.LeveldbRMStateStore")),
            ("leveldb-state-store.path", &format!("{root}/store")),
            ("work-preserving-recovery.scheduling-wait-ms", "0"),
            ("max-completed-applications", "10000"),
            ("connect.retry-interval.ms", "100"),
        ]);
        let node = keys([
            ("hostname", "127.0.0.1"),
            ("address", &addresses[5].to_string()),
            ("localizer.address", "127.0.0.1:0"),
            ("webapp.address", "127.0.0.1:0"),
            ("log-dirs", &format!("{root}/logs")),
            ("recovery.enabled", "true"),
            ("resource.memory-mb", "65536"),
            ("resource.cpu-vcores", "64"),
            ("vmem-check-enabled", "false"),
            ("disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
        ]);
        let others = keys([
            ("hadoop.tmp.dir", &format!("{root}/tmp")),
            ("spinnery.state.dir", &format!("{root}/tmp/state")),
            ("yarn.scheduler.maximum-allocation-mb", "32768"),
            ("yarn.scheduler.maximum-allocation-vcores", "8"),
            ("yarn.scheduler.fair.assignmultiple", &self.is_tuned.to_string()),
        ]);
        let ports = Addresses::KEYS.iter().zip(addresses);
        (ports.map(|(&key, address)| (key.to_owned(), address.to_string())))
            .chain(beneath("yarn.resourcemanager.", manager))
            .chain(beneath("yarn.nodemanager.", node))
            .chain(others)
            .chain(self.keys.clone())
            .collect()
    }

    fn capacity_scheduler(&self) -> impl Iterator<Item = (String, String)> {
        let mut all = queues::capacity();
        all.extend(keys([
            (
                "resource-calculator",
                "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
            ),
            ("maximum-am-resource-percent", "1"),
            ("maximum-applications", "100000"),
        ]));
        // As it comes, 3.5.0 schedules asynchronously. The other way is at heartbeats, many at each.
        let at_heartbeats = keys([
            ("schedule-asynchronously.enable", "false"),
            ("per-node-heartbeat.maximum-offswitch-assignments", "100"),
        ]);
        all.extend(at_heartbeats.into_iter().filter(|_| self.is_tuned));
        beneath("yarn.scheduler.capacity.", all)
    }
}

fn beneath(prefix: &str, keys: Keys) -> impl Iterator<Item = (String, String)> {
    keys.into_iter().map(move |(key, value)| (format!("{prefix}{key}"), value))
}

impl fmt::Display for Setup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let make = if matches!(self.make, Make::Apache) { "Apache YARN" } else { "Spinnery" };
        write!(out, "{make}, {}{}", self.scheduler, if self.is_tuned { ", tuned" } else { "" })
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Scheduler::Capacity => "capacity",
            Scheduler::Fair("drf") => "fair",
            Scheduler::Fair(ordering) => ordering,
        })
    }
}

pub struct Site {
    setup: Setup,
    /// In the order of [`Addresses::KEYS`], and then the NodeManager's.
    addresses: Vec<SocketAddr>,
    root: TempDir,
}

pub struct Daemon {
    pub pid: Pid,
    process: Process,
    log: PathBuf,
}

impl Site {
    pub fn new(setup: &Setup) -> Result<Self> {
        let (root, addresses) = (tempfile::tempdir()?, free_addresses(6)?);
        let site = Site { setup: setup.clone(), addresses, root };
        fs::create_dir(site.conf())?;
        let write = |name, text: &str| fs::write(site.conf().join(name), text);
        let keys = setup.yarn_site(&site.root().to_string_lossy(), &site.addresses);
        write("yarn-site.xml", &to_xml(keys))?;
        write("core-site.xml", &to_xml(Keys::new()))?;
        write("log4j.properties", QUIET_LOG)?;
        match setup.scheduler {
            Scheduler::Capacity => {
                write("capacity-scheduler.xml", &to_xml(setup.capacity_scheduler()))
            }
            Scheduler::Fair(ordering) => write("fair-scheduler.xml", &queues::fair(ordering)),
        }?;
        Ok(site)
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn conf(&self) -> PathBuf {
        self.root().join("conf")
    }

    pub fn client(&self, user: &str) -> Client {
        Client::new(self.addresses[0], Login::User(user.into()))
    }

    pub fn scheduler(&self, login: Login) -> Client {
        Client::new(self.addresses[1], login)
    }

    pub fn tracker(&self) -> Client {
        Client::new(self.addresses[2], Login::User("yarn".into()))
    }

    pub fn web_address(&self) -> SocketAddr {
        self.addresses[4]
    }

    /// Where a NodeManager of this site listens.
    pub fn node_address(&self) -> SocketAddr {
        self.addresses[5]
    }

    /// Returns once it listens.
    pub async fn resource_manager(&self) -> Result<Daemon> {
        let mut daemon = self.start("ResourceManager")?;
        for address in &self.addresses[..3] {
            while TcpStream::connect(address).await.is_err() {
                daemon.ensure_running()?;
                sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(daemon)
    }

    /// Starts the daemon of this class, and returns at once.
    pub fn start(&self, class: &str) -> Result<Daemon> {
        let verb = class.to_lowercase();
        let mut command = match &self.setup.make {
            Make::Spinnery(program) => Command::new(program),
            Make::Apache => Tool::JAVA.command()?,
        };
        match self.setup.make {
            Make::Spinnery(_) => command.arg(&verb),
            Make::Apache => {
                let jars = hadoop_home::fetch("daemons")?.join("lib/*");
                command.arg("-cp").arg(std::env::join_paths([self.conf(), jars])?);
                let is_node = class == "NodeManager";
                let heap_mb = if is_node { NODE_HEAP_MB } else { self.setup.heap_mb };
                command.arg(format!("-Xmx{heap_mb}m"));
                command.args(["-Djava.net.preferIPv4Stack=true", "-XX:+ExitOnOutOfMemoryError"]);
                command.arg("--add-opens=java.base/java.lang=ALL-UNNAMED");
                command.env("MALLOC_ARENA_MAX", "4").arg(format!("{SERVER}.{verb}.{class}"))
            }
        };
        command.env("JAVA_HOME", java_home()?).env("HADOOP_CONF_DIR", self.conf());
        command.env_remove("YARN_CONF_DIR").current_dir(self.root());
        let process = Process::start(&verb, &mut command, self.root())?;
        Ok(Daemon { pid: Pid(process.id()), process, log: self.root().join(verb + ".log") })
    }
}

impl Daemon {
    pub fn ensure_running(&mut self) -> Result<()> {
        self.process.ensure_running().with_context(|| {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            format!(
                "its log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            )
        })
    }

    pub fn stop(mut self) -> Result<()> {
        self.process.stop(Duration::from_mins(1)).map(drop)
    }

    /// What a JVM's heap holds after a full collection.
    pub fn live_heap_mb(&self) -> Result<f64> {
        let mut jcmd = Command::new(java_home()?.join("bin/jcmd"));
        let histogram = output_of(jcmd.arg(self.pid.0.to_string()).arg("GC.class_histogram"))?;
        let total = String::from_utf8(histogram)?.split_whitespace().last().map(str::parse::<f64>);
        Ok(total.context("jcmd printed nothing")?? / f64::from(1 << 20))
    }
}
