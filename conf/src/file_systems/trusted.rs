//! The NameNodes and KMSs that the site itself names.
//!
//! A job names servers too, in its tokens and its files' URLs, and the daemons call those with
//! their own Kerberos logins. Such a server may be the job's own process, which could pass a ticket
//! on to a real server. So only the site's servers get the full trust of a login.

use std::collections::BTreeSet;
use std::net::{SocketAddr, ToSocketAddrs};

use serde::{Deserialize, Serialize};

use super::{FileSystemSettings, FileUrl, KmsUrl, NameNodeAddress, NameNodes, TRUSTED_SERVICES};
use crate::values::{Kind, Text};
use crate::{Reader, quoted};

/// The beginning of the keys with a NameNode's address, whether or not it is in a name service.
const ADDRESS_KEYS: &str = "dfs.namenode.rpc-address";
/// The end of the keys that name a directory for aggregated logs.
const LOG_ROOT_KEYS: &str = ".remote-app-log-dir";

/// The servers that a Kerberos login trusts. There are none under simple authentication.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrustedServices {
    /// Each as `host:port`, in lower case.
    name_nodes: BTreeSet<String>,
    key_providers: Vec<String>,
}

impl TrustedServices {
    /// The key that adds to them, for messages.
    pub const KEY: &str = TRUSTED_SERVICES.name;

    pub(super) fn read(reader: &mut Reader, settings: &FileSystemSettings) -> Self {
        let mut key_providers = Vec::from_iter(settings.kms.provider.clone());
        let mut urls = vec![FileUrl::parse("/")];
        urls.extend(settings.mount_tables.values().flat_map(|table| table.targets()).cloned());
        for key in reader.names_under("yarn.").iter().filter(|key| key.ends_with(LOG_ROOT_KEYS)) {
            urls.extend(reader.named::<FileUrl>(key));
        }
        for key in reader.names_under(ADDRESS_KEYS) {
            let address = reader.named::<Text>(&key).map(|text| NameNodeAddress::parse(&text));
            urls.extend(address.into_iter().flatten().map(on_hdfs));
        }
        for entry in reader.get(&TRUSTED_SERVICES) {
            match NameNodeAddress::parse(&entry) {
                _ if KmsUrl::parse(&entry).is_some() => key_providers.push(entry),
                Ok(address) => urls.push(on_hdfs(address)),
                Err(_) => {
                    let remedy = "write a NameNode's host:port, or kms://https@host:9600/kms";
                    reader.error(Self::KEY, format!("{} is not valid; {remedy}", quoted(&entry)));
                }
            }
        }
        let sets = urls.iter().flat_map(|url| settings.name_nodes_under(url).unwrap_or_default());
        let name_nodes = sets.flat_map(|set| set.addresses().to_vec());
        TrustedServices {
            name_nodes: name_nodes.map(|address| address.to_lowercase()).collect(),
            key_providers,
        }
    }

    /// Whether each of these NameNodes has a host name that the site uses, or the IP address of
    /// one. Another name of that address does not count, as its owner can change it. Blocking.
    pub fn lists_or_resolves_name_nodes(&self, name_nodes: &NameNodes) -> bool {
        name_nodes.addresses().iter().all(|address| {
            self.has_address(address)
                || address.parse().is_ok_and(|address| self.has_socket_address(address))
        })
    }

    /// The same without the resolver, so an IP address counts only if the site has written it.
    pub fn lists_name_nodes(&self, name_nodes: &NameNodes) -> bool {
        name_nodes.addresses().iter().all(|address| self.has_address(address))
    }

    fn has_address(&self, address: &str) -> bool {
        self.name_nodes.contains(&address.to_lowercase())
    }

    fn has_socket_address(&self, address: SocketAddr) -> bool {
        let port = format!(":{}", address.port());
        let on_port = self.name_nodes.iter().filter(|trusted| trusted.ends_with(&port));
        on_port.flat_map(|trusted| trusted.to_socket_addrs()).flatten().any(|each| each == address)
    }

    pub fn has_kms(&self, url: &KmsUrl) -> bool {
        self.key_providers.iter().any(|provider| url.is_part_of(provider))
    }
}

fn on_hdfs(address: impl ToString) -> FileUrl {
    FileUrl::new("hdfs", &address.to_string(), "/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    fn trusted() -> TrustedServices {
        let site = Site::from_pairs([
            ("hadoop.security.authentication", "kerberos"),
            ("fs.defaultFS", "hdfs://LocalHost:1"),
            ("fs.viewfs.mounttable.t.link./a", "hdfs://mounted/a"),
            ("yarn.nodemanager.remote-app-log-dir", "hdfs://logs:2/logs"),
            ("dfs.namenode.rpc-address.pair.a", "first:3"),
            ("hadoop.security.key.provider.path", "kms://https@a;b:1/kms"),
            (TrustedServices::KEY, "abroad:4, kms://http@c:2/kms"),
        ]);
        site.read(FileSystemSettings::read).settings.trusted
    }

    #[test]
    fn only_name_nodes_that_the_site_names_are_trusted() {
        let trusted = trusted();
        let has = |address: &str| {
            trusted.lists_or_resolves_name_nodes(&NameNodes::Single(address.into()))
        };
        for address in
            ["localhost:1", "127.0.0.1:1", "mounted:8020", "logs:2", "first:3", "abroad:4"]
        {
            assert!(has(address), "{address}");
        }
        for address in ["localhost:5", "127.0.0.1:5", "127.0.0.2:1", "alias:1", "c:2"] {
            assert!(!has(address), "{address}");
        }
    }

    #[test]
    fn a_kms_must_agree_with_a_trusted_one_in_protocol_port_path_and_each_host() {
        let trusted = trusted();
        let has = |rest| trusted.has_kms(&KmsUrl::parse(&format!("kms://{rest}")).unwrap());
        assert_eq!(["https@B:1/kms", "https@b;a:1/kms/", "http@c:2/kms"].map(has), [true; 3]);
        let others = ["http@a:1/kms", "https@a:2/kms", "https@a:1/other", "https@a;d:1/kms"];
        assert_eq!(others.map(has), [false; 4]);
    }
}
