//! The configuration directory that both implementations, and their clients, start from.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use quick_xml::escape::escape;

use crate::other_users::OtherUsers;
use crate::suite::Suite;
use crate::{crate_folder, files_under};

/// Names a NodeManager's own folder, so that every daemon can read the same files.
pub const NODE_VARIABLE: &str = "COMPAT_NODE";

const RESOURCE_MANAGER_PORTS: [&str; 5] =
    ["address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address"];

pub struct Site {
    pub folder: PathBuf,
    /// Where clients, masters and nodes call the ResourceManager. It is up when all three listen.
    pub rpc_addresses: Vec<SocketAddr>,
    pub other_users: Option<Rc<OtherUsers>>,
}

impl Site {
    /// Writes `root/conf`: the files of `conf/`, the suite's own `conf/` over them, and a
    /// yarn-site.xml of `settings.json`, free ports and the suite's settings.
    pub fn create(root: &Path, suite: &Suite, other_users: Option<Rc<OtherUsers>>) -> Result<Self> {
        let folder = root.join("conf");
        fs::create_dir(&folder)?;
        for source in [crate_folder().join("conf"), suite.folder.join("conf")] {
            if source.is_dir() {
                for file in files_under(&source)? {
                    fs::copy(&file, folder.join(file.strip_prefix(&source)?))?;
                }
            }
        }

        let mut settings: BTreeMap<String, String> =
            serde_json::from_str(include_str!("../settings.json"))?;
        let addresses = free_addresses(RESOURCE_MANAGER_PORTS.len())?;
        for (key, address) in RESOURCE_MANAGER_PORTS.iter().zip(&addresses) {
            settings.insert(format!("yarn.resourcemanager.{key}"), address.to_string());
        }
        settings.extend(suite.settings.clone());

        let mut xml = String::from("<configuration>\n");
        for (key, value) in settings {
            let mut value = value.replace("@ROOT@", &root.to_string_lossy());
            for (name, meaning) in other_users.iter().flat_map(|it| it.placeholders()) {
                value = value.replace(name, &meaning);
            }
            let (key, value) = (escape(key), escape(value));
            writeln!(xml, "  <property><name>{key}</name><value>{value}</value></property>")?;
        }
        fs::write(folder.join("yarn-site.xml"), xml + "</configuration>\n")?;
        Ok(Self { folder, rpc_addresses: addresses[..3].to_vec(), other_users })
    }
}

/// Ports below the kernel's ephemeral range, where no outgoing connection can take one before the
/// daemon binds it. The process id spreads concurrent runs apart.
fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    let first = 15_000 + (std::process::id() % 1000) as u16 * 16;
    let free: Vec<_> = (first..32_000)
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .filter(|address| TcpListener::bind(address).is_ok())
        .take(count)
        .collect();
    ensure!(free.len() == count, "no {count} free ports on loopback from {first} up");
    Ok(free)
}
