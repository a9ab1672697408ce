//! The settings of the core.

use std::time::Duration;

use spinnery_conf::ResourceManagerSettings;
use spinnery_conf::membership::{NodeLists, NodeSizes};

use super::{Access, UnfinishedSize};

const SLACK_EXPIRY: Duration = Duration::from_secs(60);

/// The part of the configuration that the core acts on, queues aside.
#[derive(Clone, Debug)]
pub struct CoreSettings {
    /// The limit on the attempts of an application that names none.
    pub default_attempts: u32,
    pub max_attempts: u32,
    pub am_expiry: Duration,
    pub node_expiry: Duration,
    /// How long a node's slack holds after its last heartbeat.
    pub slack_expiry: Duration,
    /// How long an ApplicationMaster (AM) has to start a container that it was given.
    pub launch_expiry: Duration,
    /// How long after the start the core waits for nodes to register. From then on, the largest
    /// node limits the size of a container.
    pub node_wait: Duration,
    /// A new AM avoids the hosts on which earlier ones failed, unless those make up this
    /// fraction of the nodes.
    pub am_blacklist_limit: f32,
    pub max_completed_applications: usize,
    pub max_unfinished: UnfinishedSize,
    pub max_diagnostics_bytes: usize,
    /// Whether nodes are sent a container's increase or promotion, which is otherwise its AM's task.
    pub auto_updates_containers: bool,
    /// Whether opportunistic containers are granted. Otherwise their asks count as guaranteed.
    pub grants_opportunistic: bool,
    /// How long after an application's end its logs may take. None where none are aggregated.
    pub log_timeout: Option<Duration>,
    /// Whether a stored application whose queue is gone stops the start, and is not killed.
    pub fails_fast_on_recovery: bool,
    /// Whether jobs' tokens are renewed, as they are under Kerberos.
    pub renews_tokens: bool,
    pub access: Access,
    pub node_lists: NodeLists,
    pub node_sizes: NodeSizes,
}

impl From<&ResourceManagerSettings> for CoreSettings {
    fn from(settings: &ResourceManagerSettings) -> Self {
        CoreSettings {
            default_attempts: settings.default_attempts,
            max_attempts: settings.max_attempts,
            am_expiry: settings.am_expiry,
            node_expiry: settings.node_expiry,
            slack_expiry: SLACK_EXPIRY,
            launch_expiry: settings.launch_expiry,
            node_wait: settings.node_wait,
            am_blacklist_limit: settings.am_blacklist_limit,
            max_completed_applications: settings.max_completed_applications,
            max_unfinished: UnfinishedSize {
                applications: settings.max_unfinished_applications,
                bytes: settings.max_launch_context_bytes,
            },
            max_diagnostics_bytes: settings.max_diagnostics_bytes,
            auto_updates_containers: settings.auto_updates_containers,
            grants_opportunistic: settings.grants_opportunistic,
            log_timeout: settings.log_timeout,
            node_lists: settings.node_lists.clone(),
            node_sizes: settings.node_sizes.clone(),
            fails_fast_on_recovery: settings.recovery.fails_fast_on_recovery,
            renews_tokens: settings.security.kerberos.is_some(),
            access: Access {
                is_enforced: settings.acls_enabled,
                admins: settings.admin_acl.clone(),
                filters_lists: settings.filters_lists,
            },
        }
    }
}
