//! `spinnery check --node`: checks whether this host can run a NodeManager. It leaves nothing
//! behind.

mod certificates;
mod cgroups;
mod directories;
mod kerberos;
mod names;

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::{getegid, geteuid};
use serde::Serialize;
use spinnery_conf::node::{NodeManagerSettings, ServiceSettings, ShuffleSettings};
use spinnery_conf::{Daemon, Site};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::time::timeout;

use crate::disks::Directories;
use crate::executor::Executor;
use crate::executor::hiding::StoreHiding;
use crate::os;
use crate::tasks::blocking;

const EXECUTOR_KEY: &str = "yarn.nodemanager.linux-container-executor.path";

const MEMORY_KEY: &str = "yarn.nodemanager.resource.memory-mb";
const JAVA_TIMEOUT: Duration = Duration::from_secs(120);

/// The result of one check of the host.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// `user`, `folders`, `ports`, `memory`, `programs`, `java`, `executor`, `cgroups`,
    /// `keytab`, `login`, `names`, `clock` or `tls`.
    pub subject: &'static str,
    pub status: Status,
    pub key: Option<&'static str>,
    pub found: String,
    /// What to do about it, unless all is well.
    pub remedy: Option<String>,
    /// The daemons that it keeps from starting on this host. Other errors let them start, and fail
    /// their jobs.
    #[serde(skip)]
    pub stops: Vec<Daemon>,
}

/// How serious a [`Finding`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Error,
}

impl Finding {
    fn new(subject: &'static str, key: Option<&'static str>, found: impl Into<String>) -> Self {
        let found = found.into();
        Finding { subject, status: Status::Ok, key, found, remedy: None, stops: Vec::new() }
    }

    fn warning(self, remedy: impl Into<String>) -> Self {
        Finding { status: Status::Warning, remedy: Some(remedy.into()), ..self }
    }

    fn error(self, remedy: impl Into<String>) -> Self {
        Finding { status: Status::Error, ..self.warning(remedy) }
    }

    /// An error that keeps the NodeManager from starting.
    fn fatal(self, remedy: impl Into<String>) -> Self {
        self.fatal_for(&[Daemon::NodeManager], remedy)
    }

    /// An error that keeps these daemons from starting.
    fn fatal_for(self, daemons: &[Daemon], remedy: impl Into<String>) -> Self {
        Finding { stops: daemons.to_vec(), ..self.error(remedy) }
    }
}

/// Runs every check, as the present user.
pub async fn inspect_host(site: &Site) -> Vec<Finding> {
    let settings = NodeManagerSettings::load(site).settings;
    let mut findings = vec![user(&settings)];
    findings.extend(directories::inspect(&settings));
    findings.extend(ports(&settings).await);
    findings.push(memory(&settings));
    findings.extend(programs(&settings));
    findings.push(java(site, &settings).await);
    findings.push(executor(&settings).await);
    findings.extend(cgroups::inspect(&settings));
    let site = site.clone();
    let security = move || {
        let mut findings = kerberos::inspect(&site, &settings);
        findings.extend(certificates::inspect(&settings));
        findings
    };
    findings.extend(blocking(security).await);
    findings
}

fn user(settings: &NodeManagerSettings) -> Finding {
    let finding = Finding::new("user", None, format!("checking as {}", settings.user));
    match geteuid().is_root() {
        true => finding.warning(
            "root may do anything; check as the NodeManager's user: runuser -u yarn -- spinnery \
             check --node",
        ),
        false => finding,
    }
}

async fn ports(settings: &NodeManagerSettings) -> Vec<Finding> {
    let rpc = &settings.address;
    let web = &settings.web_address;
    let mut wanted = vec![
        ("yarn.nodemanager.address", &rpc.host, rpc.port),
        ("yarn.nodemanager.webapp.address", &web.host, web.port),
    ];
    for service in settings.services.values() {
        if let ServiceSettings::Shuffle(shuffle) = service {
            wanted.push((ShuffleSettings::PORT_KEY, &rpc.host, shuffle.port));
        }
    }
    // All are held at once, so that two keys with one port show.
    let mut held = Vec::new();
    let mut findings = Vec::new();
    for (key, host, port) in wanted {
        let finding = |found: String| Finding::new("ports", Some(key), found);
        let Ok(addresses) = os::host::resolve(host, port) else {
            let unknown = finding(format!("the name {host} does not resolve"));
            findings.push(unknown.fatal("correct it, or add it to the DNS or /etc/hosts"));
            continue;
        };
        findings.push(
            match TcpListener::bind(&addresses[..]).await.map(|listener| held.push(listener)) {
                Ok(()) if port == 0 => {
                    finding(format!("it can listen on {host}, at any free port"))
                }
                Ok(()) => finding(format!("{host}:{port} is free")),
                Err(error) => finding(format!("cannot listen on {host}:{port}: {error}")).fatal(
                    match error.kind() {
                        ErrorKind::AddrInUse => format!(
                            "choose another port, or stop what has it, which may be a NodeManager: \
                         ss -ltnp 'sport = :{port}'"
                        ),
                        ErrorKind::PermissionDenied => "choose a port above 1023".into(),
                        _ => "name an address of this host, or 0.0.0.0".into(),
                    },
                ),
            },
        );
    }
    findings
}

fn memory(settings: &NodeManagerSettings) -> Finding {
    let offered = settings.capacity.memory_mb();
    let present = settings.hardware.memory_mb;
    let found = format!("it offers {offered} MB of the machine's {present} MB");
    let finding = Finding::new("memory", Some(MEMORY_KEY), found);
    match offered > present {
        true => {
            finding.warning("offer less, or the kernel will kill containers when the node fills")
        }
        false => finding,
    }
}

fn programs(settings: &NodeManagerSettings) -> Vec<Finding> {
    let can_run = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let mut findings = Vec::new();
    if !can_run(Path::new("/bin/bash")) {
        let lacking =
            Finding::new("programs", None, "/bin/bash, which starts every container, is missing");
        findings.push(lacking.error("install bash"));
    }
    for script in settings.health.scripts.iter().filter(|script| !can_run(&script.program.path)) {
        let found = format!("the health script {} cannot be run", script.program.path.display());
        findings.push(Finding::new("programs", None, found).error("correct its path, or its mode"));
    }
    findings
}

async fn java(site: &Site, settings: &NodeManagerSettings) -> Finding {
    const INSTALL: &str = "install Java, and export JAVA_HOME in hadoop-env.sh";
    let finding = |found: String| Finding::new("java", Some("JAVA_HOME"), found);
    let home = site.environment().variable("JAVA_HOME");
    let Some(java) =
        home.map(|home| Path::new(home).join("bin/java")).filter(|java| java.is_file())
    else {
        return finding("there is none, so only other containers will run".into()).warning(INSTALL);
    };
    let mut command = Command::new(&java);
    command.arg("-version").env_clear().stdin(Stdio::null()).kill_on_drop(true);
    let (is_sound, output) = match timeout(JAVA_TIMEOUT, command.output()).await {
        Ok(Ok(output)) => (output.status.success(), String::from_utf8_lossy(&output.stderr).into()),
        Ok(Err(error)) => (false, error.to_string()),
        Err(_) => (false, "it does not answer".to_owned()),
    };
    let shown = java.display();
    let output = output.lines().next().unwrap_or("it says nothing");
    let closed = if settings.executor.linux.is_some() { closed_to_others(&java) } else { None };
    match closed {
        _ if !is_sound => finding(format!("{shown} does not run: {output:.300}")).error(INSTALL),
        Some(closed) => finding(format!("jobs' users cannot run {shown}"))
            .error(format!("install Java where all can, or: chmod o+rx {}", shell_quoted(&closed))),
        None => finding(format!("{shown} is {output:.300}")),
    }
}

async fn executor(settings: &NodeManagerSettings) -> Finding {
    let finding = |found: String| Finding::new("executor", Some(EXECUTOR_KEY), found);
    let Some(linux) = &settings.executor.linux else {
        let found = "none is configured, so jobs run as the NodeManager's user";
        return match StoreHiding::obstacle(settings).await {
            None => finding(found.into()),
            Some(cause) => finding(format!("{found}, and can read the daemons' stores: {cause}"))
                .warning(StoreHiding::REMEDY),
        };
    };
    let path = linux.path.display();
    let users = linux.local_user.as_deref();
    match Executor::open(&settings.executor, &Directories::default(), StoreHiding::default()).await
    {
        Ok(_) => finding(format!(
            "{path} passes --checksetup; jobs run as {}",
            users.unwrap_or("their submitters")
        )),
        Err(error) => finding(error.to_string())
            .fatal("fix that, or install it from the package; docs/cgroups.md says how by hand"),
    }
}

/// An error if a file of secrets can be read by others than its owner, who may be running jobs.
fn check_private(subject: &'static str, key: &'static str, path: &Path) -> Option<Finding> {
    let metadata = path.metadata().ok()?;
    let mode = metadata.mode();
    let finding =
        |who| Finding::new(subject, Some(key), format!("{who} can read {}", path.display()));
    let chmod = |change| format!("chmod {change} {}", shell_quoted(path));
    if mode & 0o004 != 0 && closed_to_others(path.canonicalize().ok()?.parent()?).is_none() {
        return Some(finding("anyone").error(format!("{}, and replace its keys", chmod("o-rwx"))));
    }
    // The daemons' own group is often given to such files, and no job's user is in it.
    if mode & 0o040 != 0 && metadata.gid() != getegid().as_raw() {
        let remedy = format!("see that no job's user is in that group, or: {}", chmod("g-rwx"));
        return Some(finding("its group").warning(remedy));
    }
    None
}

/// The first thing on the way to `path` that other users cannot pass or run.
fn closed_to_others(path: &Path) -> Option<PathBuf> {
    let real = path.ancestors().find_map(|path| path.canonicalize().ok())?;
    let is_closed =
        |path: &&Path| path.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 == 0);
    real.ancestors().filter(is_closed).last().map(Path::to_owned)
}

/// Quotes a path for the shell, since remedies get pasted.
fn shell_quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
