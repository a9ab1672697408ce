//! The configuration directory that both implementations, and their clients, start from.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use quick_xml::escape::escape;

use crate::hdfs::Hdfs;
use crate::other_users::OtherUsers;
use crate::realm::Realm;
use crate::suite::Suite;
use crate::{crate_directory, downloads, files_under, hadoop_home, keystores};

/// The variable that holds a daemon's name. The settings build each daemon's directories from it,
/// so that all daemons can share one configuration.
pub const NODE_VARIABLE: &str = "COMPAT_NODE";

/// The ResourceManager's address keys, without their prefix. They are repeated here because the
/// harness takes nothing from the code that it tests.
const RESOURCE_MANAGER_PORTS: [&str; 6] = [
    "address",
    "scheduler.address",
    "resource-tracker.address",
    "admin.address",
    "webapp.address",
    "webapp.https.address",
];

/// A configuration directory that has been written, and what else the daemons need to start.
pub struct Site {
    pub directory: PathBuf,
    /// Where clients, AMs and nodes call the ResourceManager. It is up when all three listen.
    pub rpc_addresses: Vec<SocketAddr>,
    pub other_users: Option<Rc<OtherUsers>>,
    pub local_disk_mb: Option<u32>,
    pub hadoop_home: Option<PathBuf>,
    /// Added to the daemons' environment.
    pub daemon_environment: Vec<(&'static str, OsString)>,
}

impl Site {
    /// Writes `root/conf`: the files of `conf/`, the suite's own `conf/` over them, a yarn-site.xml
    /// of `settings.json`, free ports and the suite's settings, and for an HDFS its hdfs-site.xml.
    /// A realm adds the settings in `secure/`.
    pub fn create(
        root: &Path,
        suite: &Suite,
        other_users: Option<Rc<OtherUsers>>,
        hdfs: Option<&Hdfs>,
        realm: Option<&Realm>,
    ) -> Result<Self> {
        let addresses = free_addresses(RESOURCE_MANAGER_PORTS.len() + 1)?;
        let mut placeholders = vec![
            ("@SPARE_PORT@", addresses[RESOURCE_MANAGER_PORTS.len()].port().to_string()),
            ("@ROOT@", root.display().to_string()),
            ("@DEFAULT_FS@", hdfs.map_or("file:///", |hdfs| &hdfs.url).to_owned()),
        ];
        placeholders.extend(other_users.iter().flat_map(|users| users.placeholders()));
        placeholders.extend(realm.iter().flat_map(|realm| realm.placeholders()));
        let fill = |xml: String| {
            placeholders.iter().fold(xml, |xml, (name, value)| xml.replace(name, &escape(value)))
        };

        let directory = root.join("conf");
        fs::create_dir(&directory)?;
        for source in [crate_directory().join("conf"), suite.directory.join("conf")] {
            if source.is_dir() {
                for file in files_under(&source)? {
                    fs::copy(&file, directory.join(file.strip_prefix(&source)?))?;
                }
            }
        }
        if let Some(realm) = realm {
            write_security_files(&directory, realm)?;
        }
        if suite.keystores {
            keystores::create(root)?;
            write_ssl_files(&directory, root)?;
        }
        let core_site = directory.join("core-site.xml");
        fs::write(&core_site, fill(fs::read_to_string(&core_site)?))?;
        if let Some(hdfs) = hdfs {
            let keys = hdfs.client_keys.iter().chain(&suite.hdfs_settings);
            fs::write(directory.join("hdfs-site.xml"), fill(to_xml(keys)))?;
        }

        let mut settings: BTreeMap<String, String> =
            serde_json::from_str(include_str!("../settings.json"))?;
        // Principals and certificates are for names, not for addresses.
        let host = if realm.is_some() { "localhost" } else { "127.0.0.1" };
        let uses_https = realm.is_some_and(|realm| realm.security.https);
        for (key, address) in RESOURCE_MANAGER_PORTS.iter().zip(&addresses) {
            if uses_https || !key.contains("https") {
                let address = format!("{host}:{}", address.port());
                settings.insert(format!("yarn.resourcemanager.{key}"), address);
            }
        }
        if let Some(realm) = realm {
            settings.extend(realm.yarn_settings()?);
        }
        settings.extend(suite.settings.clone());
        fs::write(directory.join("yarn-site.xml"), fill(to_xml(settings.iter())))?;
        for release in suite.spark.names() {
            symlink(downloads::spark_home(release)?, root.join(format!("spark-{release}")))?;
        }
        let hadoop_home =
            suite.hadoop_home.then(|| hadoop_home::install(root, other_users.as_deref()));
        let rpc_addresses = addresses[..3].to_vec();
        let hadoop_home = hadoop_home.transpose()?;
        Ok(Self {
            directory,
            rpc_addresses,
            other_users,
            hadoop_home,
            local_disk_mb: suite.local_disk_mb,
            daemon_environment: realm.map(Realm::daemon_environment).unwrap_or_default(),
        })
    }
}

/// Adds the realm's keys to core-site.xml, and writes the other files that a secure site has.
fn write_security_files(directory: &Path, realm: &Realm) -> Result<()> {
    let mut settings = realm.web_settings()?;
    settings.extend(realm.core_settings()?);
    let core_site = directory.join("core-site.xml");
    let ending = properties(settings.iter()) + "</configuration>";
    fs::write(&core_site, fs::read_to_string(&core_site)?.replace("</configuration>", &ending))?;
    let policy = directory.join("hadoop-policy.xml");
    if !policy.exists() {
        fs::write(policy, "<configuration/>\n")?;
    }
    if realm.security.https {
        write_ssl_files(directory, &realm.path(""))?;
    }
    Ok(())
}

fn write_ssl_files(directory: &Path, stores: &Path) -> Result<()> {
    for side in ["server", "client"] {
        let settings = BTreeMap::from_iter(keystores::settings(side, stores));
        fs::write(directory.join(format!("ssl-{side}.xml")), to_xml(settings.iter()))?;
    }
    Ok(())
}

pub(crate) fn to_xml<'a>(settings: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    format!("<configuration>\n{}</configuration>\n", properties(settings))
}

fn properties<'a>(settings: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    let properties = settings.map(|(key, value)| {
        let key = escape(key);
        let value = escape(value);
        format!("  <property><name>{key}</name><value>{value}</value></property>\n")
    });
    properties.collect()
}

/// Free ports on loopback, below the kernel's ephemeral range, where no outgoing connection can
/// take one before the daemon binds it. The process id spreads concurrent runs apart.
pub fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    let first = 15_000 + (std::process::id() % 1000) as u16 * 16;
    let free: Vec<_> = (first..32_000)
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .filter(|address| TcpListener::bind(address).is_ok())
        .take(count)
        .collect();
    ensure!(free.len() == count, "no {count} free ports on loopback from {first} up");
    Ok(free)
}
