//! The HDFS client's settings: name services, timeouts and retries.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::*;
use crate::quoted;
use crate::values::{Kind, list};

/// What precedes a name service's name in the service of its tokens.
const TOKEN_SERVICE_PREFIX: &str = "ha-hdfs:";
/// The most NameNodes that a name service from a job's settings may have.
const MAX_JOB_NAME_NODES: usize = 16;

/// The NameNode or NameNodes that serve one HDFS namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NameNodes {
    /// A single NameNode, as `host:port`.
    Single(String),
    Service(NameService),
}

impl NameNodes {
    /// Each NameNode's `host:port`.
    pub fn addresses(&self) -> &[String] {
        match self {
            NameNodes::Single(address) => std::slice::from_ref(address),
            NameNodes::Service(service) => &service.addresses,
        }
    }
}

/// A high-availability name service: several NameNodes, of which one is active.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NameService {
    pub name: String,
    /// Each NameNode's `host:port`.
    pub addresses: Vec<String>,
    /// Whether a host stands for all the addresses that it has in the DNS.
    pub expands_hosts: bool,
    /// The NameNodes' ids, in the order of their addresses.
    ids: Vec<String>,
}

impl NameService {
    fn new(name: &str, name_nodes: impl Iterator<Item = (String, String)>) -> Self {
        let (ids, addresses) = name_nodes.unzip();
        NameService { name: name.to_owned(), addresses, expands_hosts: false, ids }
    }

    /// The service of its delegation tokens.
    pub fn token_service(&self) -> String {
        format!("{TOKEN_SERVICE_PREFIX}{}", self.name)
    }

    fn name_nodes(&self) -> Result<NameNodes, String> {
        let name = &self.name;
        if self.addresses.is_empty() {
            return Err(format!(
                "the name service {name} has no NameNode with an address; set {} and {}",
                NAME_NODES.name_for(&[name]),
                RPC_ADDRESS.name_for(&[name, "ID"])
            ));
        }
        Ok(NameNodes::Service(self.clone()))
    }

    pub(super) fn id_of(&self, address: &str) -> Option<&String> {
        self.ids.get(self.addresses.iter().position(|each| each == address)?)
    }
}

/// When a DataNode that has failed in the middle of a block is replaced by another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplacementPolicy {
    Never,
    /// Replace it if the block has three or more replicas and at most half of them are left.
    #[default]
    WhenHalfAreLost,
    Always,
}

/// The settings of Spinnery's HDFS client.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HdfsSettings {
    services: BTreeMap<String, NameService>,
    /// Those that a job has described. Only its tokens can name them, never a URL, or one named
    /// like a NameNode's host would take the place of that NameNode.
    #[serde(skip)]
    job_services: BTreeMap<String, NameService>,
    pub security: HdfsSecurity,
    /// How long a call to the NameNodes may take, with its retries.
    pub call_timeout: Duration,
    /// How often the connection to a single NameNode is retried.
    pub connect_retries: u32,
    /// The pause before each such retry.
    pub connect_pause: Duration,
    /// The number of failover pauses whose sum limits the search for an active NameNode.
    pub failovers: u32,
    pub first_failover_pause: Duration,
    pub longest_failover_pause: Duration,
    /// How long a DataNode may be silent. Never zero.
    pub socket_timeout: Duration,
    pub uses_data_node_hostnames: bool,
    /// How often a block is looked up again when no DataNode delivers it.
    pub read_retries: u32,
    /// The pause before each such lookup.
    pub read_pause: Duration,
    /// How often a new block is given other DataNodes when one fails at the start.
    pub write_retries: u32,
    /// The replication factor of new files. `None` leaves it to the NameNode.
    pub replication: Option<u32>,
    /// The block size of new files. `None` leaves it to the NameNode.
    pub block_bytes: Option<u64>,
    pub replacement: ReplacementPolicy,
    /// Whether a write goes on when no replacement can be found.
    pub is_replacement_optional: bool,
    /// With this many replicas left, a write goes on even if replacement is not optional.
    pub sufficient_replicas: Option<u32>,
}

impl HdfsSettings {
    /// The key of `call_timeout`, for messages.
    pub const CALL_TIMEOUT_KEY: &str = CALL_TIMEOUT.name;
    /// The key of `socket_timeout`, for messages.
    pub const SOCKET_TIMEOUT_KEY: &str = SOCKET_TIMEOUT.name;
    /// The key of `replacement`, for messages.
    pub const REPLACEMENT_KEY: &str = REPLACE_POLICY.name;

    pub(super) fn read(reader: &mut Reader) -> Self {
        let call_timeout = match u64::try_from(reader.get(&CALL_TIMEOUT)) {
            Ok(millis @ 1..) => Duration::from_millis(millis),
            _ => Duration::from_mins(2),
        };
        let socket_timeout = match reader.get(&SOCKET_TIMEOUT) {
            Duration::ZERO => Duration::from_mins(1),
            timeout => timeout,
        };
        HdfsSettings {
            services: read_services(reader),
            job_services: BTreeMap::new(),
            security: HdfsSecurity::read(reader),
            call_timeout,
            connect_retries: reader.get(&CONNECT_RETRIES),
            connect_pause: reader.get(&CONNECT_PAUSE),
            failovers: reader.get(&FAILOVERS),
            first_failover_pause: reader.get(&FIRST_FAILOVER_PAUSE),
            longest_failover_pause: reader.get(&LONGEST_FAILOVER_PAUSE),
            socket_timeout,
            uses_data_node_hostnames: reader.get(&BY_HOSTNAME),
            read_retries: reader.get(&READ_RETRIES),
            read_pause: reader.get(&READ_PAUSE),
            write_retries: reader.get(&WRITE_RETRIES),
            replication: reader.optional(&REPLICATION),
            block_bytes: reader.optional(&BLOCK_SIZE),
            replacement: read_replacement(reader),
            is_replacement_optional: reader.get(&REPLACE_BEST_EFFORT),
            sufficient_replicas: Some(reader.get(&REPLACE_MIN_REPLICAS)).filter(|count| *count > 0),
        }
    }

    /// The NameNodes that the service of a delegation token names.
    pub fn name_nodes_of_token(&self, service: &str) -> Result<NameNodes, String> {
        let Some(name) = service.strip_prefix(TOKEN_SERVICE_PREFIX) else {
            return self.name_nodes(&FileUrl::new("hdfs", service, "/"));
        };
        match self.services.get(name).or_else(|| self.job_services.get(name)) {
            Some(service) => service.name_nodes(),
            None => Err(format!(
                "Unable to map logical nameservice URI 'hdfs://{name}' to a NameNode; set {}",
                NAME_NODES.name_for(&[name])
            )),
        }
    }

    /// Adds the name services that a job's settings describe. A job can neither change one of the
    /// site's, nor set any other key, and its values are taken without substitution.
    pub fn add_name_services(&mut self, keys: &BTreeMap<String, String>) {
        let prefix = NAME_NODES.name_for(&[""]);
        for (key, ids) in keys {
            let Some(name) = key.strip_prefix(&prefix) else { continue };
            let name_nodes = list(ids).take(MAX_JOB_NAME_NODES).filter_map(|id| {
                let address = NameNodeAddress::parse(keys.get(&RPC_ADDRESS.name_for(&[name, id]))?);
                Some((id.to_owned(), address.ok()?.to_string()))
            });
            self.job_services.insert(name.into(), NameService::new(name, name_nodes));
        }
    }

    pub(super) fn name_nodes(&self, url: &FileUrl) -> Result<NameNodes, String> {
        if url.authority.is_empty() {
            return Err(format!("Incomplete HDFS URI, no host: {url}"));
        }
        let address = NameNodeAddress::parse(url.authority.rsplit('@').next().unwrap_or_default())
            .map_err(|expected| format!("{} is not {expected}", quoted(&url.authority)))?;
        // `NameNodeProxiesClient.createFailoverProxyProvider` also accepts the default port.
        let service =
            if address.port == DEFAULT_PORT { self.services.get(&address.host) } else { None };
        match service {
            Some(service) => service.name_nodes(),
            None => Ok(NameNodes::Single(address.to_string())),
        }
    }
}

fn read_replacement(reader: &mut Reader) -> ReplacementPolicy {
    let text = reader.get(&REPLACE_POLICY);
    let policy = match text.to_ascii_uppercase().as_str() {
        "NEVER" | "DISABLE" => ReplacementPolicy::Never,
        "DEFAULT" => ReplacementPolicy::WhenHalfAreLost,
        "ALWAYS" => ReplacementPolicy::Always,
        _ => {
            let message = format!(
                "{} is not valid, and is ignored; write DEFAULT, ALWAYS or NEVER",
                quoted(&text)
            );
            reader.warn(REPLACE_POLICY.name, message);
            ReplacementPolicy::default()
        }
    };
    if reader.get(&REPLACE) { policy } else { ReplacementPolicy::Never }
}

fn read_services(reader: &mut Reader) -> BTreeMap<String, NameService> {
    let prefix = NAME_NODES.name_for(&[""]);
    let mut services = BTreeMap::new();
    for key in reader.names_under(&prefix) {
        let name = &key[prefix.len()..];
        let provider = reader.optional_for(&PROVIDER, &[name]);
        if provider.is_none() {
            let message = format!(
                "describes a name service that jobs' own HDFS clients will take for a host; set {}",
                PROVIDER.name_for(&[name])
            );
            reader.warn(&key, message);
        }
        // With this provider, the name is a host whose address moves to the active NameNode.
        if provider.is_some_and(|class| class.ends_with(".IPFailoverProxyProvider")) {
            continue;
        }
        let ids = reader.get_for(&NAME_NODES, &[name]);
        let name_nodes =
            ids.iter().filter_map(|id| Some((id.clone(), read_address(reader, name, id)?)));
        let mut service = NameService::new(name, name_nodes);
        service.expands_hosts = reader.get_for(&EXPANDS_HOSTS, &[name]);
        services.insert(name.to_owned(), service);
    }
    let listed = reader.get(&NAME_SERVICES);
    for name in listed.iter().filter(|name| !services.contains_key(*name)) {
        let provider = reader.optional_for(&PROVIDER, &[name]);
        if provider.is_some_and(|class| !class.ends_with(".IPFailoverProxyProvider")) {
            let message = format!("has no NameNodes to choose from; set {prefix}{name}");
            reader.warn(&PROVIDER.name_for(&[name]), message);
        }
    }
    for name in services.keys().filter(|name| !listed.contains(name)) {
        let message =
            format!("is hidden from jobs' own HDFS clients; add {name} to dfs.nameservices");
        reader.warn(&NAME_NODES.name_for(&[name]), message);
    }
    services
}

/// Reads one NameNode's address. An invalid one is only a warning, because the site may list other
/// clusters that no job here uses.
fn read_address(reader: &mut Reader, service: &str, id: &str) -> Option<String> {
    let key = RPC_ADDRESS.name_for(&[service, id]);
    let Some(text) = reader.optional_for(&RPC_ADDRESS, &[service, id]) else {
        let message = format!("names {}, which has no address; set {key}", quoted(id));
        reader.warn(&NAME_NODES.name_for(&[service]), message);
        return None;
    };
    let complain = |expected| {
        reader
            .warn(&key, format!("{} is not valid, and is ignored; write {expected}", quoted(&text)))
    };
    NameNodeAddress::parse(&text).map_err(complain).ok().map(|address| address.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    #[test]
    fn a_job_can_add_a_name_service_but_not_change_one() {
        let site = Site::from_pairs([
            ("dfs.ha.namenodes.home", "a"),
            ("dfs.namenode.rpc-address.home.a", "home:1"),
        ]);
        let mut hdfs = site.read(HdfsSettings::read).settings;
        let refusal = hdfs.name_nodes_of_token("ha-hdfs:abroad").unwrap_err();
        assert!(refusal.ends_with("set dfs.ha.namenodes.abroad"), "{refusal}");

        let keys = [
            ("dfs.ha.namenodes.home", "a"),
            ("dfs.namenode.rpc-address.home.a", "elsewhere:1"),
            ("dfs.ha.namenodes.abroad", "a, b"),
            ("dfs.namenode.rpc-address.abroad.a", "abroad:2"),
            ("dfs.namenode.rpc-address.abroad.b", "${env.USER}:2"),
        ];
        hdfs.add_name_services(&keys.map(|(key, value)| (key.into(), value.into())).into());
        for (service, address) in [("ha-hdfs:home", "home:1"), ("ha-hdfs:abroad", "abroad:2")] {
            let Ok(NameNodes::Service(found)) = hdfs.name_nodes_of_token(service) else { panic!() };
            assert_eq!(found.addresses, [address]);
        }
    }

    #[test]
    fn a_jobs_name_service_does_not_replace_a_host_of_the_same_name() {
        let mut hdfs =
            Site::from_pairs([("fs.defaultFS", "hdfs://home")]).read(HdfsSettings::read).settings;
        let keys = [("dfs.ha.namenodes.home", "a"), ("dfs.namenode.rpc-address.home.a", "job:1")];
        hdfs.add_name_services(&keys.map(|(key, value)| (key.into(), value.into())).into());
        let home = Ok(NameNodes::Single("home:8020".into()));
        assert_eq!(hdfs.name_nodes(&FileUrl::parse("hdfs://home/")), home);
        assert_eq!(hdfs.name_nodes_of_token("home:8020"), home);
    }
}
