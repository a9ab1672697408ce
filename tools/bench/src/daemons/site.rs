//! A configuration directory, and the processes that are started on it.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use compat_tests::process::Process;
use compat_tests::tools::{Tool, java_home, output_of};
use compat_tests::{free_addresses, hadoop_home};
use rustix::process::{Signal, kill_process};
use spinnery_conf::to_xml;
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::wire;
use spinnery_security::sasl::Protections;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::realm::PRIVACY;
use super::setup::{ID_VARIABLE, IDS, Implementation, Ports, SERVER, Scheduler, Setup};
use crate::load::clients::USER;
use crate::load::topology;
use crate::queues::{QueueTree, UserLimits};
use crate::usage::Pid;

/// The heap of Apache's NodeManager. It is small, since a JVM's resident memory follows its heap.
const NODE_HEAP_MB: u32 = 128;
/// A log4j.properties for warnings only. By default Apache YARN logs several lines per container.
const QUIET_LOG: &str = "log4j.rootLogger=WARN,out\n\
    log4j.appender.out=org.apache.log4j.ConsoleAppender\n\
    log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n";
const FIRST_LIMITS: UserLimits =
    UserLimits { minimum_percent: 50, factor: 2, running_applications: 50 };

// Positions in `Ports`.
const CLIENT: usize = 0;
const SCHEDULER: usize = 1;
const TRACKER: usize = 2;
const ADMIN: usize = 3;
const WEB: usize = 4;

/// A temporary configuration directory, with the addresses of the daemons that run on it.
pub struct Site {
    setup: Setup,
    resource_managers: Vec<Ports>,
    node: SocketAddr,
    /// The ZooKeeper server of an HA pair, which stops when the site is dropped.
    _zookeeper: Option<Process>,
    root: TempDir,
}

/// A running ResourceManager or NodeManager process.
pub struct Daemon {
    pub pid: Pid,
    process: Process,
    log: PathBuf,
}

impl Site {
    pub fn new(setup: &Setup) -> Result<Self> {
        let root = tempfile::tempdir()?;
        let conf = root.path().join("conf");
        fs::create_dir(&conf)?;
        let resource_managers = if setup.has_standby { 2 } else { 1 };
        let mut addresses = free_addresses(resource_managers * 5 + 2)?;
        let node = addresses.remove(0);
        let zookeeper = addresses.remove(0);
        let resource_managers = addresses.as_chunks().0.to_vec();

        let root_text = root.path().to_string_lossy();
        let yarn_site = setup.yarn_site(&root_text, &resource_managers, node, zookeeper);
        fs::write(conf.join("yarn-site.xml"), to_xml(yarn_site))?;
        fs::write(conf.join("core-site.xml"), to_xml(setup.core_site(&root_text)))?;
        fs::write(conf.join("mapred-site.xml"), to_xml([("mapreduce.shuffle.port", "0")]))?;
        fs::write(conf.join("log4j.properties"), QUIET_LOG)?;
        if let Some(shape) = setup.load {
            fs::write(conf.join("topology.table"), topology::table(shape.nodes))?;
        }
        let zookeeper =
            setup.has_standby.then(|| start_zookeeper(root.path(), zookeeper)).transpose()?;
        let site =
            Site { setup: setup.clone(), resource_managers, node, _zookeeper: zookeeper, root };
        site.write_queues(setup.load.map(|_| FIRST_LIMITS))?;
        Ok(site)
    }

    pub fn write_queues(&self, limits: Option<UserLimits>) -> Result<()> {
        let (name, text) = match self.setup.scheduler {
            Scheduler::Capacity => {
                ("capacity-scheduler.xml", to_xml(self.setup.capacity_scheduler(limits)))
            }
            Scheduler::Fair(ordering) => ("fair-scheduler.xml", self.tree().fair(ordering, limits)),
        };
        // The Fair Scheduler watches its file, and must not see half of it.
        let draft = self.root().join(name);
        fs::write(&draft, text)?;
        Ok(fs::rename(draft, self.conf().join(name))?)
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn conf(&self) -> PathBuf {
        self.root().join("conf")
    }

    pub fn tree(&self) -> QueueTree {
        self.setup.tree()
    }

    pub fn has_standby(&self) -> bool {
        self.setup.has_standby
    }

    pub fn is_secure(&self) -> bool {
        self.setup.realm.is_some()
    }

    pub fn client(&self, user: &str) -> Client {
        self.connect(CLIENT, self.user_login(user))
    }

    fn user_login(&self, user: &str) -> Login {
        match &self.setup.realm {
            Some(realm) => realm.user_login(user),
            None => Login::User(user.into()),
        }
    }

    pub fn token_login(&self, token: wire::Token) -> Login {
        Login::Token(token, if self.is_secure() { PRIVACY } else { Protections::default() })
    }

    pub fn scheduler(&self, login: Login) -> Client {
        self.connect(SCHEDULER, login)
    }

    pub fn tracker(&self) -> Client {
        let login = self.setup.realm.as_ref().map(|realm| realm.node_login());
        self.connect(TRACKER, login.unwrap_or_else(|| self.user_login("yarn")))
    }

    pub fn admin(&self) -> Client {
        self.connect(ADMIN, self.user_login("yarn"))
    }

    fn connect(&self, port: usize, login: Login) -> Client {
        Client::among(self.resource_managers.iter().map(|ports| ports[port]), login)
    }

    /// The web address of the first ResourceManager.
    pub fn web_address(&self) -> SocketAddr {
        self.web_address_of(0)
    }

    pub fn web_address_of(&self, manager: usize) -> SocketAddr {
        self.resource_managers[manager][WEB]
    }

    /// Where a NodeManager of this site listens.
    pub fn node_address(&self) -> SocketAddr {
        self.node
    }

    /// Starts the first ResourceManager, and returns once it is active.
    pub async fn resource_manager(&self) -> Result<Daemon> {
        let mut daemon = self.start("ResourceManager")?;
        for &address in &self.resource_managers[0] {
            daemon.await_port(address).await?;
        }
        Ok(daemon)
    }

    /// Starts one ResourceManager of a pair while the other is active, and returns once it listens.
    pub async fn standby(&self, manager: usize) -> Result<Daemon> {
        let mut daemon = self.start_as("ResourceManager", IDS[manager])?;
        daemon.await_port(self.resource_managers[manager][ADMIN]).await?;
        Ok(daemon)
    }

    /// Starts the daemon of this class, and returns at once.
    pub fn start(&self, class: &str) -> Result<Daemon> {
        self.start_as(class, IDS[0])
    }

    /// Runs a class as the `hadoop` and `yarn` commands do.
    pub fn hadoop(&self, class: &str) -> Result<Command> {
        let class_path = [self.conf()].into_iter().chain(hadoop_jars()?);
        let mut command = Tool::JAVA.command()?;
        command.arg("-cp").arg(std::env::join_paths(class_path)?).arg(class);
        command.env("HADOOP_USER_NAME", USER).current_dir(self.root());
        Ok(command)
    }

    /// This implementation's `yarn logs`.
    pub fn logs_command(&self) -> Result<Command> {
        let mut command = match &self.setup.implementation {
            Implementation::Spinnery { program, .. } => {
                let mut command = Command::new(program);
                command.arg("logs");
                command
            }
            Implementation::Apache => {
                let mut command = java([vec![self.conf()], hadoop_jars()?].concat())?;
                command.arg("org.apache.hadoop.yarn.client.cli.LogsCLI");
                command
            }
        };
        command.env("HADOOP_CONF_DIR", self.conf()).env_remove("YARN_CONF_DIR");
        command.env("HADOOP_USER_NAME", USER);
        Ok(command)
    }

    /// Waits until what was written so far is on the disk, so that it slows no measurement.
    pub fn sync(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(fs::File::open(self.root())?)?)
    }

    fn start_as(&self, class: &str, id: &str) -> Result<Daemon> {
        let subcommand = class.to_lowercase();
        let mut command = match &self.setup.implementation {
            Implementation::Spinnery { program, .. } => {
                let mut command = Command::new(program);
                command.arg(&subcommand);
                command
            }
            Implementation::Apache => {
                let heap_mb =
                    if class == "NodeManager" { NODE_HEAP_MB } else { self.setup.heap_mb };
                let mut class_path = vec![self.conf()];
                if self.setup.runs_jobs {
                    class_path.extend(hadoop_jars()?);
                }
                let mut command = java(class_path)?;
                command
                    .arg(format!("-Xmx{heap_mb}m"))
                    .arg(format!("{SERVER}.{subcommand}.{class}"));
                command
            }
        };
        command.env("JAVA_HOME", java_home()?).env("HADOOP_CONF_DIR", self.conf());
        command.env(ID_VARIABLE, id).env_remove("YARN_CONF_DIR").current_dir(self.root());
        command.envs(self.setup.realm.iter().flat_map(|realm| realm.environment()));
        if self.setup.runs_jobs {
            let home = hadoop_home::fetch("hadoop-home")?;
            command.envs(hadoop_home::VARIABLES.map(|name| (name, &home)));
        }
        let name = if self.has_standby() { id } else { &subcommand };
        let process = Process::start(name, &mut command, self.root())?;
        Ok(Daemon { pid: Pid(process.id()), process, log: self.root().join(format!("{name}.log")) })
    }
}

/// The class path of Hadoop's clients.
fn hadoop_jars() -> Result<Vec<PathBuf>> {
    let share = hadoop_home::fetch("hadoop-home")?.join("share/hadoop");
    Ok(["common/lib", "common", "hdfs", "mapreduce", "yarn"]
        .map(|part| share.join(part).join("*"))
        .into())
}

/// A `java` command with the jars of Apache's daemons inserted after the first class path entry.
fn java(mut class_path: Vec<PathBuf>) -> Result<Command> {
    class_path.insert(1, hadoop_home::fetch("daemons")?.join("lib/*"));
    let mut command = Tool::JAVA.command()?;
    command.arg("-cp").arg(std::env::join_paths(class_path)?);
    command.args(["-Djava.net.preferIPv4Stack=true", "-XX:+ExitOnOutOfMemoryError"]);
    command.arg("--add-opens=java.base/java.lang=ALL-UNNAMED").env("MALLOC_ARENA_MAX", "4");
    Ok(command)
}

/// Starts a ZooKeeper server, and returns once it listens.
fn start_zookeeper(root: &Path, address: SocketAddr) -> Result<Process> {
    let settings = root.join("zoo.cfg");
    let text = format!(
        "dataDir={}/zookeeper\nclientPortAddress={}\nclientPort={}\nadmin.enableServer=false\ntickTime=2000\n",
        root.display(),
        address.ip(),
        address.port(),
    );
    fs::write(&settings, text)?;
    let mut command = java(vec![root.join("conf")])?;
    command.args(["-Xmx512m", "org.apache.zookeeper.server.ZooKeeperServerMain"]).arg(settings);
    let mut process = Process::start("zookeeper", &mut command, root)?;
    compat_tests::process::wait_for("ZooKeeper to listen", Duration::from_mins(2), || {
        process.ensure_running()?;
        Ok(std::net::TcpStream::connect(address).ok())
    })?;
    Ok(process)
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

    async fn await_port(&mut self, address: SocketAddr) -> Result<()> {
        while TcpStream::connect(address).await.is_err() {
            self.ensure_running()?;
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// Sends SIGTERM, and returns at once.
    pub fn terminate(&self) -> Result<()> {
        let pid =
            rustix::process::Pid::from_raw(self.pid.0.cast_signed()).context("no process id")?;
        Ok(kill_process(pid, Signal::TERM)?)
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
