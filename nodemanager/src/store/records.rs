//! The stored records. Their field names are the format: add fields only with a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spinnery_container_executor::processes::Process;
use spinnery_filesystems::FileUrl;
use spinnery_records::{ApplicationAcls, LogAggregationContext, ResourceKind};

use crate::os::boot;
use crate::start_request::StartRequest;

/// The `node` record: what the next NodeManager needs to know of this one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedNode {
    /// The store's marker: a random text that is also written in each local directory that this
    /// store describes.
    pub mark: String,
    pub port: Option<u16>,
    pub web_port: Option<u16>,
    pub shuffle_port: Option<u16>,
    /// The first release wrote none of the fields from here on.
    #[serde(default)]
    pub identity: Option<Identity>,
    /// Directories that have left the configuration, and may still hold applications' files.
    #[serde(default)]
    pub former_local: Vec<String>,
    #[serde(default)]
    pub former_logs: Vec<String>,
}

/// The settings by which a NodeManager recognizes its store.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    pub host: String,
    /// The RPC and web addresses, where their ports are not 0.
    pub fixed_addresses: Vec<String>,
    pub config_directory: Option<String>,
    pub local_directories: Vec<String>,
    pub log_directories: Vec<String>,
}

/// The time from which the ResourceManager's silence counts against the containers' leases.
#[derive(Serialize, Deserialize)]
pub struct SavedSilence {
    pub since_ms: u64,
}

/// The `keys` record: the ResourceManager's keys for tokens. Each list has the older key first.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedKeys {
    pub container_tokens: Vec<SavedKey>,
    pub node_tokens: Vec<SavedKey>,
}

/// One key for tokens.
#[derive(Serialize, Deserialize)]
pub struct SavedKey {
    pub id: i32,
    pub secret: Vec<u8>,
}

/// An `application` record: what the node knows of an application apart from its containers.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedApplication {
    pub user: String,
    #[serde(with = "AclsForm")]
    pub acls: ApplicationAcls,
    #[serde(rename = "log_rules", with = "LogRulesForm")]
    pub log_aggregation_context: LogAggregationContext,
    /// The latest data for each auxiliary service.
    pub service_data: BTreeMap<String, Vec<u8>>,
}

impl SavedApplication {
    /// What one container's start request says of its application.
    pub fn of(request: &StartRequest) -> Self {
        SavedApplication {
            user: request.token.grant.user.to_string(),
            acls: request.context.acls.clone(),
            log_aggregation_context: request
                .token
                .log_aggregation_context
                .as_deref()
                .cloned()
                .unwrap_or_default(),
            service_data: request.context.service_data.clone(),
        }
    }
}

/// A container's latest run. Without one, its command has certainly not been started.
#[derive(Serialize, Deserialize)]
pub struct SavedRun {
    /// The local directory with its work directory, socket and exit file.
    pub local: String,
    /// The supervisor's pid, which is valid only while the socket answers.
    pub supervisor: i32,
    pub started_ms: u64,
    /// The times and the diagnostics of the earlier runs that failed.
    pub failures_ms: Vec<u64>,
    pub diagnostics: String,
}

/// The process of a container's command. A pid can be reused, but the three fields together
/// identify one process.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedLeader {
    pub boot: String,
    pub pid: i32,
    pub started_ticks: u64,
}

impl SavedLeader {
    /// The record of the process that has this pid at present, if one has.
    pub fn of(pid: i32) -> Option<Self> {
        let started_ticks = Process::read(pid)?.started;
        Some(SavedLeader { boot: boot::id().to_owned(), pid, started_ticks })
    }
}

/// A `stop` record: why a container is being stopped.
#[derive(Serialize, Deserialize)]
pub struct SavedStop {
    pub exit_status: i32,
    pub reason: String,
    #[serde(default)]
    pub is_eviction: bool,
}

/// An `end` record: how a container ended.
#[derive(Serialize, Deserialize)]
pub struct SavedEnd {
    pub exit_status: i32,
    pub diagnostics: String,
    /// Until when the container must not be started again, since a token for it may still be valid.
    pub spent_until_ms: u64,
}

/// A `resource` record: one entry of the cache.
#[derive(Serialize, Deserialize)]
pub struct SavedResource {
    /// Whose it is, unless it is public.
    pub user: Option<String>,
    /// Set if it goes with an application.
    pub application: Option<String>,
    pub url: FileUrl,
    #[serde(with = "ResourceKindForm")]
    pub kind: ResourceKind,
    pub timestamp: i64,
    /// The entry's directory.
    pub entry: String,
    pub bytes: u64,
    /// The id of the boot in which it was fetched. Copies are not flushed to the disk, so they are
    /// trusted only until the next boot.
    pub boot: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ApplicationAcls")]
struct AclsForm {
    view: Option<String>,
    modify: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "LogAggregationContext")]
struct LogRulesForm {
    include: Option<String>,
    exclude: Option<String>,
    rolled_include: Option<String>,
    rolled_exclude: Option<String>,
    policy: Option<String>,
    policy_parameters: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ResourceKind", rename_all = "snake_case")]
enum ResourceKindForm {
    File,
    Archive,
    Pattern(Option<String>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_that_an_earlier_release_stored_is_no_eviction() {
        let stop: SavedStop = serde_json::from_str(r#"{"exit_status":-102,"reason":""}"#).unwrap();
        assert!(!stop.is_eviction);
    }
}
