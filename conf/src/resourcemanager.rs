//! The ResourceManager's settings.

mod refresh;

use std::sync::Arc;
use std::time::Duration;

use spinnery_records::{Acl, ResourceTypes};

use crate::client::MAX_FRAME_BYTES;
use crate::file_systems::RenewalSettings;
use crate::keys::{KeyValues, keys};
use crate::membership::{NodeLists, NodeSizes};
use crate::queues::{self, QueuePlan};
use crate::recovery::RecoverySettings;
use crate::security::tls::TlsSettings;
use crate::security::web::WebAuthenticationSettings;
use crate::security::{SecuritySettings, ServicePolicy};
use crate::values::{AccessList, Count, Flag, Float, Interval, Millis, Positive, Seconds, Text};
use crate::{
    Addresses, GroupSettings, Loaded, ProxyUsers, Reader, Site, Topology, resource_types, users,
};

keys! {
    "ResourceManager", read by "the ResourceManager";
    BIND_HOST: Text = "yarn.resourcemanager.bind-host",
        "The interface to listen on, in place of the host of each address.";
    DEFAULT_ATTEMPTS: Positive = "yarn.resourcemanager.am.max-attempts" or "2",
        "The number of attempts of an application that sets no limit.";
    MAX_ATTEMPTS: Positive = "yarn.resourcemanager.am.global.max-attempts",
        "The most attempts that an application may ask for. If unset, \
         `yarn.resourcemanager.am.max-attempts`.";
    AM_EXPIRY: Interval = "yarn.am.liveness-monitor.expiry-interval-ms" or "900000",
        "An ApplicationMaster (AM) that sends no heartbeat for this long has failed.";
    NODE_EXPIRY: Interval = "yarn.nm.liveness-monitor.expiry-interval-ms" or "600000",
        "A node that sends no heartbeat for this long is lost.";
    LAUNCH_EXPIRY: Interval = "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms"
        or "600000",
        "A container that is not started within this time is taken back.";
    HEARTBEAT_INTERVAL: Interval = "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms" or "1000",
        "How often a NodeManager sends a heartbeat when nothing has changed.";
    SCHEDULING_WAIT: Millis = "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms"
        or "10000",
        "The longest that a restarted ResourceManager waits for its nodes before it allocates \
         containers. After that, the largest container is limited to the largest node.";
    AM_TOKEN_KEY_ROLL: Seconds = "yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs"
        or "86400",
        "How often the master key of AM tokens is rolled.";
    NM_TOKEN_KEY_ROLL: Seconds = "yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs"
        or "86400",
        "How often the master key of NodeManager tokens is rolled.";
    CONTAINER_TOKEN_KEY_ROLL: Seconds =
        "yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs" or "86400",
        "How often the master key of container tokens is rolled.";
    DELEGATION_KEY_ROLL: Interval = "yarn.resourcemanager.delegation.key.update-interval" or "86400000",
        "How long one master key signs new delegation tokens, in milliseconds.";
    DELEGATION_MAX_LIFETIME: Interval = "yarn.resourcemanager.delegation.token.max-lifetime"
        or "604800000",
        "How long after its issue a delegation token can still be renewed, in milliseconds.";
    DELEGATION_RENEW_INTERVAL: Interval = "yarn.resourcemanager.delegation.token.renew-interval"
        or "86400000",
        "How long a delegation token is valid after its issue or renewal, in milliseconds.";
    MAX_DELEGATION_TOKENS: Positive = "spinnery.resourcemanager.max-delegation-tokens" or "100000",
        "With this many of its delegation tokens, or half as many of one owner, the \
         ResourceManager issues no more.";
    MAX_ENDED: Count = "yarn.resourcemanager.max-completed-applications" or "1000",
        "How many completed applications are kept in memory.";
    MAX_UNFINISHED: Positive = "spinnery.resourcemanager.max-unended-applications" or "200000",
        "With this many unfinished applications, or half as many of one user, submitters are told \
         to retry later.";
    MAX_LAUNCH_CONTEXTS: Positive = "spinnery.resourcemanager.max-launch-contexts-mb" or "4096",
        "When the launch contexts of unfinished applications take this many MB, or half as many \
         for one user, submitters are told to retry later.";
    THREADS: Positive = "spinnery.resourcemanager.threads",
        "The number of threads for each kind of caller, up to 16. If unset, half the number of \
         cores.";
    MAX_TAGS: Count = "yarn.resourcemanager.application.max-tags" or "10",
        "An application with more tags is refused.";
    MAX_TAG_LENGTH: Count = "yarn.resourcemanager.application.max-tag.length" or "100",
        "An application with a longer tag is refused.";
    MAX_DIAGNOSTICS: Positive = "yarn.app.attempt.diagnostics.limit.kc" or "64",
        "How much of the end of an attempt's diagnostics is kept, in KiB.";
    AM_BLACKLISTING: Flag = "yarn.resourcemanager.am-scheduling.node-blacklisting-enabled"
        or "true",
        "Whether a new AM avoids the hosts on which its application's earlier AMs failed.";
    AM_BLACKLIST_LIMIT: Float =
        "yarn.resourcemanager.am-scheduling.node-blacklisting-disable-threshold" or "0.2",
        "An AM stops avoiding those hosts when they are this fraction of the nodes.";
    AUTO_UPDATE: Flag = "yarn.resourcemanager.auto-update.containers" or "false",
        "Whether the ResourceManager sends a container's resource increase or promotion to its \
         node directly, instead of through the AM.";
    OPPORTUNISTIC: Flag = "yarn.resourcemanager.opportunistic-container-allocation.enabled"
        or "false",
        "Whether requests for opportunistic containers are granted in the lower tier. Otherwise \
         they count as requests for guaranteed ones.";
    DISTRIBUTED_SCHEDULING: Flag = "yarn.nodemanager.distributed-scheduling.enabled" or "false",
        "Whether the proxies in Apache's NodeManagers may grant opportunistic containers. It turns \
         those on. Spinnery's NodeManagers have no proxy, so their AMs call the ResourceManager.";
    OFFERED_NODES: Positive = "yarn.resourcemanager.opportunistic-container-allocation.nodes-used"
        or "10",
        "How many nodes with room are offered to such a proxy at a time.";
    AGGREGATES_LOGS: Flag = "yarn.log-aggregation-enable" or "false",
        "Whether NodeManagers upload applications' logs.";
    LOG_TIMEOUT: Millis = "yarn.log-aggregation-status.time-out.ms" or "600000",
        "Logs that are not all uploaded this long after their application's end show as `TIME_OUT`. \
         A draining node waits no longer for their upload.";
    ACLS_ENABLED: Flag = "yarn.acl.enable" or "false",
        "Whether the access lists of queues, applications and administrators apply.";
    ADMIN_ACL: AccessList = "yarn.admin.acl" or "*",
        "Who administers the cluster, besides the daemon's own user." => AdminAcls;
    FILTER_LISTS: Flag = "yarn.webapp.filter-entity-list-by-user" or "false",
        "Whether lists leave out the applications that the caller may not view.";
}

/// The lifetimes of the ResourceManager's own delegation tokens, and the limit on their number.
#[derive(Clone, Copy, Debug)]
pub struct DelegationTokenSettings {
    /// How long one master key signs new tokens.
    pub key_roll: Duration,
    pub max_lifetime: Duration,
    pub renew_interval: Duration,
    pub max_tokens: usize,
}

/// Everything that a ResourceManager reads from its configuration.
#[derive(Clone, Debug)]
pub struct ResourceManagerSettings {
    /// The addresses at which others call it. Under high availability each member has its own
    /// instead.
    pub addresses: Addresses,
    /// The addresses on which it listens: the same ports, on the bind host.
    pub listen: Addresses,
    /// The user whom the daemon runs as. Under Kerberos the daemon replaces it with its principal's
    /// short name: see [`ResourceManagerSettings::set_user`].
    pub user: String,
    /// The size of the largest RPC call that is accepted.
    pub max_frame_bytes: usize,
    /// The number of attempts of an application that sets no limit.
    pub default_attempts: u32,
    /// The most attempts that an application may ask for.
    pub max_attempts: u32,
    /// The time without a heartbeat after which an ApplicationMaster (AM) has failed.
    pub am_expiry: Duration,
    /// The time without a heartbeat after which a node is lost.
    pub node_expiry: Duration,
    /// How long an AM has to start a container that it was given.
    pub launch_expiry: Duration,
    pub heartbeat_interval: Duration,
    /// How long after start-up nodes may still be registering. A restart waits at most this long
    /// before it allocates, and after it the largest registered node limits containers' size.
    pub node_wait: Duration,
    /// How often the master key of AM tokens is rolled.
    pub am_token_key_roll: Duration,
    /// How often the master key of NodeManager tokens is rolled.
    pub nm_token_key_roll: Duration,
    /// How often the master key of container tokens is rolled.
    pub container_token_key_roll: Duration,
    pub delegation_tokens: DelegationTokenSettings,
    /// How many completed applications are kept in memory.
    pub max_completed_applications: usize,
    /// The number of unfinished applications at which submitters are told to retry.
    pub max_unfinished_applications: u64,
    /// The limit on the total size of unfinished applications' launch contexts.
    pub max_launch_context_bytes: u64,
    /// The number of threads for each kind of caller. `None` derives it from the cores.
    pub threads: Option<usize>,
    pub max_tags: usize,
    pub max_tag_length: usize,
    /// How much of the end of an attempt's diagnostics is kept.
    pub max_diagnostics_bytes: usize,
    /// The fraction of the nodes at which an AM's blacklist is ignored; 0 if AM blacklisting is
    /// off.
    pub am_blacklist_limit: f32,
    /// Whether increases and promotions go to the node directly, instead of through the AM.
    pub auto_updates_containers: bool,
    /// Whether opportunistic containers are granted.
    pub grants_opportunistic: bool,
    /// How many nodes are offered to a distributed scheduler. `None` if distributed scheduling is
    /// off.
    pub distributed_scheduling_nodes: Option<usize>,
    /// How long after an application's end its logs may take to upload. `None` if logs are not
    /// aggregated.
    pub log_timeout: Option<Duration>,
    pub acls_enabled: bool,
    /// The administrators, including the daemon's own user.
    pub admin_acl: Acl,
    /// The administrators whom the files name.
    listed_admins: Acl,
    /// Whether lists leave out the applications that the caller may not view.
    pub filters_lists: bool,
    /// Whether `/prom` also reports the `/jmx` beans' values.
    pub exports_hadoop_metrics: bool,
    pub security: SecuritySettings,
    /// Absent if service-level authorization is off.
    pub service_policy: Option<ServicePolicy>,
    /// How jobs' tokens are renewed. Absent under simple authentication.
    pub renewal: Option<RenewalSettings>,
    pub web_authentication: WebAuthenticationSettings,
    pub tls: TlsSettings,
    pub groups: GroupSettings,
    pub proxy_users: ProxyUsers,
    pub topology: Topology,
    pub web_proxy: crate::WebProxySettings,
    pub rest: crate::RestSettings,
    pub node_lists: NodeLists,
    pub node_sizes: NodeSizes,
    pub resource_types: ResourceTypes,
    /// The queues. They are shared, since a plan may be large and a daemon keeps it in several
    /// places.
    pub plan: Arc<QueuePlan>,
    pub recovery: RecoverySettings,
    /// The values in force, from which a refresh finds the changes that it does not apply.
    values: KeyValues,
}

impl ResourceManagerSettings {
    /// Reads the settings. Start-up, refresh and `spinnery check` share this code, so they agree.
    pub fn load(site: &Site) -> Loaded<Self> {
        site.read_for(crate::Daemon::ResourceManager, ResourceManagerSettings::read)
    }

    /// Sets the daemon's own user, who is an administrator.
    pub fn set_user(&mut self, user: String) {
        self.admin_acl = self.listed_admins.clone().with_user(&user);
        self.user = user;
    }

    pub(crate) fn read(reader: &mut Reader) -> Self {
        let addresses = Addresses::read(reader);
        let user = reader.site().environment().user().to_owned();
        let default_attempts = reader.get(&DEFAULT_ATTEMPTS);
        let heartbeat_interval = reader.get(&HEARTBEAT_INTERVAL);
        let resource_types = resource_types::read(reader);
        let allocation = resource_types::allocation_sizes(reader, &resource_types);
        let acls_enabled = reader.get(&ACLS_ENABLED);
        let blacklist_limit = reader.get(&AM_BLACKLIST_LIMIT);
        let is_distributed = reader.get(&DISTRIBUTED_SCHEDULING);
        let security = SecuritySettings::read(reader);
        let listed_admins = reader.get(&ADMIN_ACL);
        ResourceManagerSettings {
            listen: addresses.bound_to(reader.optional(&BIND_HOST).as_deref()),
            web_proxy: crate::WebProxySettings::read(reader),
            rest: crate::RestSettings::read(reader),
            addresses,
            max_frame_bytes: reader.get(&MAX_FRAME_BYTES) as usize,
            default_attempts,
            max_attempts: reader.optional(&MAX_ATTEMPTS).unwrap_or(default_attempts),
            am_expiry: reader.get(&AM_EXPIRY),
            node_expiry: reader.get(&NODE_EXPIRY),
            launch_expiry: reader.get(&LAUNCH_EXPIRY),
            heartbeat_interval,
            node_wait: reader.get(&SCHEDULING_WAIT),
            am_token_key_roll: reader.get(&AM_TOKEN_KEY_ROLL),
            nm_token_key_roll: reader.get(&NM_TOKEN_KEY_ROLL),
            container_token_key_roll: reader.get(&CONTAINER_TOKEN_KEY_ROLL),
            delegation_tokens: DelegationTokenSettings {
                key_roll: reader.get(&DELEGATION_KEY_ROLL),
                max_lifetime: reader.get(&DELEGATION_MAX_LIFETIME),
                renew_interval: reader.get(&DELEGATION_RENEW_INTERVAL),
                max_tokens: reader.get(&MAX_DELEGATION_TOKENS) as usize,
            },
            max_completed_applications: reader.get(&MAX_ENDED) as usize,
            max_unfinished_applications: reader.get(&MAX_UNFINISHED).into(),
            max_launch_context_bytes: u64::from(reader.get(&MAX_LAUNCH_CONTEXTS)) << 20,
            threads: reader.optional(&THREADS).map(|count| count as usize),
            max_tags: reader.get(&MAX_TAGS) as usize,
            max_tag_length: reader.get(&MAX_TAG_LENGTH) as usize,
            max_diagnostics_bytes: reader.get(&MAX_DIAGNOSTICS) as usize * 1024,
            am_blacklist_limit: if reader.get(&AM_BLACKLISTING) { blacklist_limit } else { 0.0 },
            auto_updates_containers: reader.get(&AUTO_UPDATE),
            grants_opportunistic: reader.get(&OPPORTUNISTIC) || is_distributed,
            distributed_scheduling_nodes: is_distributed
                .then(|| reader.get(&OFFERED_NODES) as usize),
            log_timeout: reader.get(&AGGREGATES_LOGS).then(|| reader.get(&LOG_TIMEOUT)),
            acls_enabled,
            renewal: security.kerberos.is_some().then(|| RenewalSettings::read(reader)),
            security,
            service_policy: ServicePolicy::read(reader),
            web_authentication: WebAuthenticationSettings::read(reader),
            tls: TlsSettings::read(reader),
            groups: GroupSettings::read(reader),
            proxy_users: users::read_proxy_users(reader),
            topology: Topology::read(reader),
            node_lists: NodeLists::read(reader),
            admin_acl: listed_admins.clone().with_user(&user),
            listed_admins,
            filters_lists: reader.get(&FILTER_LISTS),
            exports_hadoop_metrics: reader.get(&crate::node::HADOOP_METRICS),
            user,
            node_sizes: NodeSizes::read(reader),
            // The plan comes late, since the scheduler's own file overrides the site's files.
            plan: queues::read_plan(reader, &resource_types, allocation, heartbeat_interval).into(),
            resource_types,
            recovery: RecoverySettings::read(reader),
            values: reader.values.clone(),
        }
    }
}
