//! The NodeManager's settings.

pub(crate) mod executor;
pub(crate) mod hardware;
pub(crate) mod health;
pub(crate) mod launch;
pub(crate) mod logs;
pub(crate) mod monitor;
pub(crate) mod queuing;
pub(crate) mod reclaim;
pub(crate) mod recovery;
pub(crate) mod services;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex_lite::Regex;
use spinnery_records::{Acl, ResourceTypes, Resources};

pub use self::executor::{
    CgroupSettings, ExecutorSettings, LinuxExecutorSettings, MemoryCgroupSettings,
};
pub use self::hardware::Hardware;
pub use self::health::{DiskSettings, DiskThresholds, HealthScript, HealthSettings};
pub use self::launch::{DiagnosticsSettings, LaunchSettings, LocalizerSettings, is_variable_name};
pub use self::logs::{AggregationSettings, LogCap, LogPolicy, LogRetention, LogSettings};
pub use self::monitor::MonitorSettings;
pub use self::queuing::QueuePolicy;
pub use self::reclaim::ReclaimSettings;
pub use self::recovery::NodeRecoverySettings;
pub use self::services::{JavaServiceSettings, ServiceSettings, ShuffleSettings};

use crate::client::MAX_FRAME_BYTES;
use crate::file_systems::FileSystemSettings;
use crate::keys::{Key, keys};
use crate::resourcemanager::{ACLS_ENABLED, ADMIN_ACL, NODE_EXPIRY};
use crate::security::tls::TlsSettings;
use crate::security::web::WebAuthenticationSettings;
use crate::security::{KerberosSettings, SecuritySettings, ServicePolicy};
use crate::values::{Flag, Float, HostPort, Interval, Kind, Long, Millis, Text, trim};
use crate::{Address, ClientSettings, GroupSettings, Loaded, Reader, Site};

keys! {
    "NodeManager", read by "the NodeManager";
    HOSTNAME: Text = "yarn.nodemanager.hostname" or "0.0.0.0",
        "The host of every NodeManager address that is not set. The node registers under its \
         canonical name, unless `bind-host` is set.";
    ADDRESS: HostPort<0> = "yarn.nodemanager.address" or "${yarn.nodemanager.hostname}:0",
        "The address at which ApplicationMasters start containers. Port 0 takes a free port, and \
         the same one again after a restart.";
    WEB_ADDRESS: HostPort<8042> = "yarn.nodemanager.webapp.address"
        or "${yarn.nodemanager.hostname}:8042",
        "The NodeManager's web address, which serves containers' logs.";
    HTTPS_ADDRESS: HostPort<8044> = "yarn.nodemanager.webapp.https.address" or "0.0.0.0:8044",
        "Replaces it under `HTTPS_ONLY`.";
    BIND_HOST: Text = "yarn.nodemanager.bind-host",
        "The interface to listen on, in place of the host of each address.";
    CONNECT_TIMEOUT: OrUnset<Long> = "yarn.nodemanager.resourcemanager.connect.max-wait.ms",
        "Replaces `yarn.resourcemanager.connect.max-wait.ms` for NodeManagers.";
    CONNECT_PAUSE: OrUnset<Interval> = "yarn.nodemanager.resourcemanager.connect.retry-interval.ms",
        "Replaces `yarn.resourcemanager.connect.retry-interval.ms` for NodeManagers, which never pause for more than a second.";
    HADOOP_METRICS: Flag = "hadoop.prometheus.endpoint.enabled" or "false",
        "Whether both daemons' `/prom` also reports the `/jmx` beans' values, under Hadoop's \
         metric names.";
    KEEP_ON_RESYNC: Flag = "yarn.resourcemanager.work-preserving-recovery.enabled" or "true",
        "Whether containers go on running when their node has to register again.";
    TRACK_STOPPED_CONTAINERS: Millis = "yarn.nodemanager.duration-to-track-stopped-containers" or "600000",
        "How long a node remembers a completed container. It always does until the container's \
         token expires.";
    ANONYMOUS_USER: Text = "hadoop.http.staticuser.user" or "dr.who",
        "The user of a web request that has no `user.name`.";
}

/// Everything that a NodeManager reads from its configuration.
#[derive(Clone, Debug)]
pub struct NodeManagerSettings {
    /// The name by which others reach this node. `None` means the DNS name of `address`.
    pub host: Option<String>,
    /// The NodeManager's account, in whose name it calls others under simple authentication.
    pub user: String,
    /// Where to listen for calls.
    pub address: Address,
    pub web_address: Address,
    /// Where the first ResourceManager serves its pages.
    pub resource_manager_web_address: Option<Address>,
    /// The size of the largest RPC call that is accepted.
    pub max_frame_bytes: usize,
    /// Whether `/prom` also reports the `/jmx` bean's values.
    pub exports_hadoop_metrics: bool,
    /// How long the node remembers a completed container.
    pub completed_container_retention: Duration,
    /// The resources that the node offers to containers.
    pub capacity: Resources,
    pub resource_types: ResourceTypes,
    pub hardware: Hardware,
    pub tracker: TrackerSettings,
    pub disks: DiskSettings,
    pub executor: ExecutorSettings,
    /// The auxiliary services, by name.
    pub services: BTreeMap<String, ServiceSettings>,
    pub launch: LaunchSettings,
    pub localizer: LocalizerSettings,
    pub file_systems: FileSystemSettings,
    pub diagnostics: DiagnosticsSettings,
    pub monitor: MonitorSettings,
    pub reclaim: ReclaimSettings,
    /// It applies only under Apache's ResourceManager.
    pub queue_policy: QueuePolicy,
    pub health: HealthSettings,
    pub logs: LogSettings,
    /// `None` if recovery is off.
    pub restart: Option<NodeRecoverySettings>,
    /// The store directories that jobs must not see. `None` if the site has turned hiding off.
    pub hidden_stores: Option<Vec<PathBuf>>,
    pub config_directory: Option<PathBuf>,
    /// `None` if access lists are off, so that anyone may read any log.
    pub access: Option<AccessSettings>,
    /// Where the groups come from that access lists are judged by.
    pub groups: GroupSettings,
    pub rest: crate::RestSettings,
    pub security: SecuritySettings,
    /// Absent if service-level authorization is off.
    pub service_policy: Option<ServicePolicy>,
    pub web_authentication: WebAuthenticationSettings,
    pub tls: TlsSettings,
}

/// How the NodeManager connects to the ResourceManager's resource tracker.
#[derive(Clone, Debug)]
pub struct TrackerSettings {
    /// The tracker address of each ResourceManager.
    pub addresses: Vec<Address>,
    /// How long to keep trying without an answer. `None` means forever.
    pub timeout: Option<Duration>,
    /// The longest pause between two attempts.
    pub longest_pause: Duration,
    /// Whether containers keep running when the node has to register again.
    pub keeps_containers_on_resync: bool,
    /// The time without a heartbeat after which the ResourceManager declares a node lost.
    pub node_expiry: Duration,
}

/// The site-wide settings for access checks on the NodeManager's web port.
#[derive(Clone, Debug)]
pub struct AccessSettings {
    /// The administrators, including the NodeManager's own user.
    pub admins: Acl,
    /// The user of a web request that names none.
    pub anonymous_user: String,
}

impl NodeManagerSettings {
    /// Reads the settings. Start-up and `spinnery check` share this code, so they agree.
    pub fn load(site: &Site) -> Loaded<Self> {
        site.read_for(crate::Daemon::NodeManager, NodeManagerSettings::read)
    }

    pub(crate) fn limits_cpu(&self) -> bool {
        self.executor
            .linux
            .iter()
            .flat_map(|linux| &linux.cgroups)
            .any(|cgroups| cgroups.limits_cpu)
    }

    pub(crate) fn read(reader: &mut Reader) -> Self {
        let ClientSettings {
            resource_managers,
            connect_timeout,
            connect_pause,
            resource_types,
            security,
            tls: _,
        } = ClientSettings::read(reader);
        let uses_kerberos = security.kerberos.is_some();
        if let Some(kerberos) = &security.kerberos {
            require_principals(reader, kerberos);
        }
        let user = reader.site().environment().user().to_owned();
        let address = reader.get(&ADDRESS);
        let web_address =
            if security.uses_https { reader.get(&HTTPS_ADDRESS) } else { reader.get(&WEB_ADDRESS) };
        let bind_host = reader.optional(&BIND_HOST);
        // As in `ContainerManagerImpl.serviceStart`, the host is taken as written only with a bind
        // host.
        let has_bind_host = bind_host.as_ref().is_some_and(|host| !host.is_empty());
        let hardware = Hardware::read(reader);
        let timeout = reader.get(&CONNECT_TIMEOUT);
        let access = AccessSettings {
            admins: reader.get(&ADMIN_ACL).with_user(&user),
            anonymous_user: reader.get(&ANONYMOUS_USER),
        };
        let rest = crate::RestSettings::read(reader);
        let file_systems = FileSystemSettings::read(reader);
        let restart = NodeRecoverySettings::read(reader);
        let executor = ExecutorSettings::read(reader, uses_kerberos);
        let monitor = MonitorSettings::read(reader);
        let cgroups = executor.linux.as_ref().and_then(|linux| linux.cgroups.as_ref());
        let reclaim = ReclaimSettings::read_for_node(reader, cgroups, &monitor);
        NodeManagerSettings {
            host: (!address.is_wildcard() && has_bind_host).then(|| address.host.clone()),
            address: address.bound_to(bind_host.as_deref()),
            web_address: web_address.bound_to(bind_host.as_deref()),
            security,
            service_policy: ServicePolicy::read(reader),
            web_authentication: WebAuthenticationSettings::read(reader),
            tls: TlsSettings::read(reader),
            resource_manager_web_address: resource_managers
                .first()
                .map(|addresses| addresses.web.clone()),
            max_frame_bytes: reader.get(&MAX_FRAME_BYTES) as usize,
            exports_hadoop_metrics: reader.get(&HADOOP_METRICS),
            completed_container_retention: reader.get(&TRACK_STOPPED_CONTAINERS),
            capacity: hardware.offer(reader, &resource_types),
            tracker: TrackerSettings {
                addresses: resource_managers
                    .into_iter()
                    .map(|addresses| addresses.tracker)
                    .collect(),
                timeout: timeout.map_or(connect_timeout, |millis| {
                    millis.try_into().ok().map(Duration::from_millis)
                }),
                longest_pause: reader.get(&CONNECT_PAUSE).unwrap_or(connect_pause),
                keeps_containers_on_resync: reader.get(&KEEP_ON_RESYNC),
                node_expiry: reader.get(&NODE_EXPIRY),
            },
            disks: DiskSettings::read(reader),
            executor,
            services: ServiceSettings::read_all(reader),
            launch: LaunchSettings::read(reader, uses_kerberos),
            localizer: LocalizerSettings::read(reader),
            diagnostics: DiagnosticsSettings::read(reader),
            monitor,
            reclaim,
            queue_policy: QueuePolicy::read(reader),
            health: HealthSettings::read(reader),
            logs: LogSettings::read(reader, &file_systems),
            hidden_stores: recovery::hidden_stores(reader, restart.as_ref()),
            config_directory: reader.site().directory().map(Path::to_owned),
            restart,
            file_systems,
            access: reader.get(&ACLS_ENABLED).then_some(access),
            groups: GroupSettings::read(reader),
            rest,
            user,
            resource_types,
            hardware,
        }
    }
}

/// Reports each principal that the NodeManager needs and lacks.
fn require_principals(reader: &mut Reader, kerberos: &KerberosSettings) {
    if kerberos.node_manager.principal.is_none() {
        let message = "is needed under Kerberos; write the principal of the NodeManager's keytab, \
                       such as nm/_HOST@EXAMPLE.COM";
        reader.error("yarn.nodemanager.principal", message);
    }
    if kerberos.expected_resource_manager.is_none() {
        let message = "is needed under Kerberos, to tell the ResourceManager from an impostor; \
                       write its principal, such as rm/_HOST@EXAMPLE.COM";
        reader.error("yarn.resourcemanager.principal", message);
    }
}

/// The kind `K`, or an empty value that means unset, as yarn-default.xml and its copies have.
pub(crate) struct OrUnset<K>(std::marker::PhantomData<K>);

impl<K: Kind> Kind for OrUnset<K> {
    type Value = Option<K::Value>;
    const NAME: &str = K::NAME;

    fn parse(text: &str) -> Result<Self::Value, String> {
        if trim(text).is_empty() { Ok(None) } else { K::parse(text).map(Some) }
    }
}

/// Compiles a pattern so that it must match a whole text, as in Java's `Matcher.matches`.
fn whole_match(reader: &mut Reader, key: &str, pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).unwrap_or_else(|error| {
        reader.error(key, format!("is not a pattern that can be used: {error}"));
        Regex::new("").expect("the empty pattern is valid")
    })
}

/// Reads a number that must be between 0 and `most`.
fn up_to(reader: &mut Reader, key: &Key<Float>, most: f32) -> f32 {
    let value = reader.get(key);
    if !(0.0..=most).contains(&value) {
        reader.error(key.name, format!("{value} is out of range; write a number from 0 to {most}"));
    }
    value.clamp(0.0, most)
}

#[cfg(test)]
mod tests;
