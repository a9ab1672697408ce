//! A real HDFS for one suite: Hadoop's `MiniDFSCluster`, in a JVM of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cluster::START_TIMEOUT;
use crate::java::Java;
use crate::process::{Process, wait_for};
use crate::realm::Realm;

/// The daemons and features of an HDFS: the value of `hdfs` in `suite.json`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topology {
    /// One NameNode and one DataNode.
    Single,
    /// A name service whose first NameNode is in standby.
    Ha,
    /// Four DataNodes and three replicas, with block tokens and a provider of keys for zones.
    FourDataNodes,
    /// Enough DataNodes for every built-in erasure coding policy.
    ErasureCoding,
    /// Two DataNodes that require encrypted data transfer, of which only the first knows AES.
    EncryptedTransfer,
}

/// A running HDFS. Dropping it kills its JVM.
pub struct Hdfs {
    pub process: Process,
    /// The value for `fs.defaultFS`.
    pub url: String,
    /// The settings for the clients' hdfs-site.xml.
    pub client_keys: BTreeMap<String, String>,
}

impl Hdfs {
    /// Returns once files can be written.
    pub fn start(topology: Topology, java: &Java, root: &Path) -> Result<Self> {
        Self::start_in(None, topology, java, root)
    }

    /// As [`Hdfs::start`]. In a realm, HDFS requires Kerberos or its tokens.
    pub fn start_in(
        realm: Option<&Realm>,
        topology: Topology,
        java: &Java,
        root: &Path,
    ) -> Result<Self> {
        let directory = root.join("hdfs");
        let mut command = java.command(None)?;
        command.arg("harness.HdfsDaemons").arg(&directory).arg(match topology {
            Topology::Single => "SINGLE",
            Topology::Ha => "HA",
            Topology::FourDataNodes => "FOUR_DATA_NODES",
            Topology::ErasureCoding => "ERASURE_CODING",
            Topology::EncryptedTransfer => "ENCRYPTED_TRANSFER",
        });
        if let Some(realm) = realm {
            let settings = realm.core_settings()?.into_iter().chain(realm.hdfs_settings()?);
            command.args(settings.map(|(key, value)| format!("{key}={value}")));
            command.envs(realm.daemon_environment());
        }
        let mut process = Process::start("hdfs", command.current_dir(root), root)?;
        let keys = wait_for("HDFS to start", START_TIMEOUT, || {
            process.ensure_running()?;
            Ok(fs::read_to_string(directory.join("clients.txt")).ok())
        })?;
        let pairs = keys.lines().filter_map(|line| line.split_once('='));
        let mut client_keys: BTreeMap<_, _> =
            pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let url = client_keys.remove("fs.defaultFS").context("HDFS did not say where it is")?;
        if let Some(realm) = realm {
            client_keys.extend(realm.hdfs_settings()?);
        }
        Ok(Self { process, url, client_keys })
    }
}
