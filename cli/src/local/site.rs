//! The configuration directory of a local cluster.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail};
use spinnery_conf::node::NodeManagerSettings;
use spinnery_conf::{Addresses, ClientSettings, Daemon, InvalidConfiguration, Site, to_xml};

const LOOPBACK: &str = "127.0.0.1";
const ANY_PORT: &str = "127.0.0.1:0";

/// Keys that override the user's configuration, which may name a real cluster's hosts and store.
const LOOPBACK_OVERRIDES: [(&str, &str); 12] = [
    ("mapreduce.shuffle.port", "0"),
    ("yarn.resourcemanager.hostname", LOOPBACK),
    ("yarn.resourcemanager.bind-host", LOOPBACK),
    ("yarn.resourcemanager.ha.enabled", "false"),
    ("yarn.resourcemanager.recovery.enabled", "false"),
    ("yarn.resourcemanager.nodes.include-path", ""),
    ("yarn.web-proxy.address", ""),
    ("yarn.nodemanager.hostname", LOOPBACK),
    ("yarn.nodemanager.bind-host", LOOPBACK),
    ("yarn.nodemanager.recovery.enabled", "false"),
    ("yarn.nodemanager.address", ANY_PORT),
    ("yarn.nodemanager.webapp.address", ANY_PORT),
];

/// A trial with a real cluster's files must not delete that cluster's logs.
const KEEP_LOGS: (&str, &str) = ("yarn.log-aggregation.retain-seconds", "-1");

/// The yarn-site.xml that is used without `--config`.
const DEFAULT_YARN_SITE: [(&str, &str); 3] = [
    ("yarn.nodemanager.aux-services", "mapreduce_shuffle"),
    ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "99.9"),
    ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "200"),
];

/// The capacity-scheduler.xml that is used without `--config`. Hadoop's default limit on
/// ApplicationMasters (AMs), a tenth of the cluster, would let only one job run at a time.
const DEFAULT_QUEUES: [(&str, &str); 3] = [
    ("yarn.scheduler.capacity.root.queues", "default"),
    ("yarn.scheduler.capacity.root.default.capacity", "100"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "0.5"),
];

/// A local cluster's configuration: the user's files or the defaults, confined to loopback.
#[derive(Clone)]
pub struct LocalSite {
    /// The directory that clients get as `HADOOP_CONF_DIR`.
    pub directory: PathBuf,
    root: PathBuf,
    /// The directory that the daemons read, so that their messages name the user's own files and
    /// lines.
    source: PathBuf,
    /// The ResourceManager's addresses, in the order of [`Addresses::KEYS`].
    addresses: [String; 5],
}

impl LocalSite {
    /// Creates `root/conf`, with links to the files of `base` if there is one.
    pub fn create(root: &Path, base: Option<&Path>) -> anyhow::Result<Self> {
        let directory = root.join("conf");
        fs::create_dir(&directory)?;
        if let Some(base) = base {
            let unreadable = || format!("cannot read {}", base.display());
            for entry in fs::canonicalize(base).and_then(fs::read_dir).with_context(unreadable)? {
                let entry = entry?;
                if entry.file_name() != "yarn-site.xml" {
                    symlink(entry.path(), directory.join(entry.file_name()))?;
                }
            }
        } else {
            fs::write(directory.join("capacity-scheduler.xml"), to_xml(DEFAULT_QUEUES))?;
            fs::write(directory.join("yarn-site.xml"), to_xml(DEFAULT_YARN_SITE))?;
        }
        let source = base.unwrap_or(&directory).to_owned();
        Ok(LocalSite {
            directory,
            root: root.to_owned(),
            source,
            addresses: [ANY_PORT; 5].map(String::from),
        })
    }

    pub fn load(&self) -> Site {
        Site::load(&self.source)
            .for_daemon(Daemon::ResourceManager)
            .with(LOOPBACK_OVERRIDES)
            .with([KEEP_LOGS])
            .with(Addresses::KEYS.iter().zip(&self.addresses))
    }

    /// Refuses a site that asks for Kerberos or HTTPS. Its principals and certificates are for its
    /// own hosts, and without them anyone on this host could run jobs with its files and keytabs.
    pub fn refuse_secure_site(&self) -> anyhow::Result<()> {
        let security = ClientSettings::load(&self.load()).settings.security;
        let setting = match (security.kerberos, security.uses_https) {
            (Some(_), _) => "Kerberos (hadoop.security.authentication)",
            (None, true) => "HTTPS (yarn.http.policy)",
            (None, false) => return Ok(()),
        };
        bail!(
            "{} asks for {setting}, which a local cluster does not have. To try its queues, copy \
             its scheduler's files to another directory",
            self.source.display()
        )
    }

    /// Writes the yarn-site.xml for clients, with the ports that the ResourceManager has bound.
    pub fn publish(&mut self, addresses: &Addresses) -> io::Result<()> {
        let Addresses { client, scheduler, tracker, admin, web } = addresses;
        self.addresses = [client, scheduler, tracker, admin, web].map(ToString::to_string);
        let site = self.load();
        let mut file = File::create(self.directory.join("yarn-site.xml"))?;
        // The file has every key of the user's own files, including passwords. Only containers that
        // run as other users need it to be readable by others.
        if NodeManagerSettings::load(&site).settings.executor.linux.is_none() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        file.write_all(to_xml(site.pairs()).as_bytes())
    }

    pub fn node_settings(&self, number: u16) -> Result<NodeManagerSettings, InvalidConfiguration> {
        let directory =
            |name| self.root.join(format!("node-{number}/{name}")).display().to_string();
        let directories = [
            ("yarn.nodemanager.local-dirs", directory("local")),
            ("yarn.nodemanager.log-dirs", directory("logs")),
        ];
        let mut settings = NodeManagerSettings::load(&self.load().with(directories)).accept()?;
        // AMs read the ResourceManager's address from this directory.
        settings
            .launch
            .inherited
            .insert("HADOOP_CONF_DIR".into(), self.directory.display().to_string());
        Ok(settings)
    }
}
