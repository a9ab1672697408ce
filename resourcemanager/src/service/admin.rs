//! The operations of administrators: refreshes, node labels, node sizes and the invariants check.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use spinnery_conf::keys::Refresh;
use spinnery_conf::membership::{NodeSize, drain_timeout};
use spinnery_conf::{Origin, Problem, ResourceManagerSettings};
use spinnery_records::{ApplicationId, NodeId, NodeState};
use tracing::{error, info, warn};

use super::{AccessControl, Authenticator, Caller, Operation, Result, ServiceError, check_length};
use crate::configuration::{Configuration, LoadError, RefreshReport};
use crate::core::{AdminCommand, Core, Decommissioning, Input, Refusal};
use crate::driver::CoreHandle;

const MAX_HOST_BYTES: usize = 255;
const QUEUE_FILE_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A node label to add to the cluster.
pub struct NodeLabel {
    pub name: String,
    /// Whether its nodes run only the containers that ask for it.
    pub is_exclusive: bool,
}

/// The labels that a node is to have: one, or none. Port 0 stands for every node on the host.
pub struct NodeLabelAssignment {
    pub node: NodeId,
    pub labels: Vec<String>,
}

/// Hadoop's `DecommissionType`: what `refreshNodes` does with the nodes that must leave.
#[derive(Clone, Copy)]
pub enum RefreshNodesMode {
    /// They leave at once.
    Normal,
    /// They finish their work first. No timeout is the configured one, and a negative one is none.
    Graceful { timeout_seconds: Option<i32> },
    /// The files are not read, and the nodes that are still finishing their work leave at once.
    Forceful,
}

/// Hadoop's `AdminService`, without the failover that [`HaService`](super::HaService) has.
pub struct AdminService {
    core: Arc<CoreHandle>,
    configuration: Arc<Configuration>,
    authenticator: Arc<Authenticator>,
    access: AccessControl,
}

/// What tells one version of the watched queue file from the next.
#[derive(Clone, PartialEq)]
struct FileVersion {
    path: PathBuf,
    modified: SystemTime,
    length: u64,
}

impl AdminService {
    pub fn new(
        core: Arc<CoreHandle>,
        configuration: Arc<Configuration>,
        authenticator: Arc<Authenticator>,
    ) -> Self {
        let access = AccessControl::new(Arc::clone(&configuration));
        AdminService { core, configuration, authenticator, access }
    }

    pub async fn refresh_queues(&self, caller: &Caller) -> Result<RefreshReport> {
        let work = async {
            self.refresh(Refresh::Queues, new_queues).await.map_err(|refusal| {
                ServiceError::RefreshFailed(format!("Failed to re-init queues : {refusal}"))
            })
        };
        self.access.run(caller, Operation::RefreshQueues, "", "", work).await
    }

    pub async fn refresh_max_priority(&self, caller: &Caller) -> Result<RefreshReport> {
        let work = async { Ok(self.refresh(Refresh::MaxPriority, new_queues).await?) };
        self.access.run(caller, Operation::RefreshMaxPriority, "", "", work).await
    }

    pub async fn refresh_admin_acls(&self, caller: &Caller) -> Result<RefreshReport> {
        let command =
            |next: &ResourceManagerSettings| Some(AdminCommand::SetAdmins(next.admin_acl.clone()));
        let work = async { Ok(self.refresh(Refresh::AdminAcls, command).await?) };
        self.access.run(caller, Operation::RefreshAdminAcls, "", "", work).await
    }

    /// Applies hadoop-policy.xml, also to the connections that are open.
    pub async fn refresh_service_acls(&self, caller: &Caller) -> Result<RefreshReport> {
        let work = async {
            if self.configuration.current().service_policy.is_none() {
                let cause = "Service Authorization (hadoop.security.authorization) not enabled.";
                return Err(ServiceError::RefreshFailed(cause.into()));
            }
            Ok(self.refresh(Refresh::ServiceAcls, |_| None).await?)
        };
        self.access.run(caller, Operation::RefreshServiceAcls, "", "", work).await
    }

    pub async fn refresh_proxy_users(&self, caller: &Caller) -> Result<RefreshReport> {
        let work = async { Ok(self.refresh(Refresh::ProxyUsers, |_| None).await?) };
        self.access.run(caller, Operation::RefreshProxyUsers, "", "", work).await
    }

    pub async fn refresh_groups(&self, caller: &Caller) -> Result<RefreshReport> {
        let work = async {
            let report = self.refresh(Refresh::Groups, |_| None).await?;
            self.authenticator.groups().clear();
            Ok(report)
        };
        self.access.run(caller, Operation::RefreshGroups, "", "", work).await
    }

    /// As in Hadoop, anyone may ask for any user's groups.
    pub async fn groups_of(&self, user: &str) -> Result<Arc<[String]>> {
        check_length("user's name", user)?;
        Ok(self.authenticator.groups().of(user).await.names)
    }

    pub async fn add_labels(&self, caller: &Caller, labels: Vec<NodeLabel>) -> Result<()> {
        let detail = joined(labels.iter().map(|label| &label.name));
        let labels = labels.into_iter().map(|label| (label.name, label.is_exclusive)).collect();
        let work = self.command(AdminCommand::AddLabels(labels));
        self.access.run(caller, Operation::AddLabels, "", &detail, work).await
    }

    pub async fn remove_labels(&self, caller: &Caller, labels: Vec<String>) -> Result<()> {
        let detail = joined(&labels);
        let work = self.command(AdminCommand::RemoveLabels(labels));
        self.access.run(caller, Operation::RemoveLabels, "", &detail, work).await
    }

    /// Labels all the nodes, or none. With `must_be_known`, each must have registered.
    pub async fn replace_labels(
        &self,
        caller: &Caller,
        assignments: Vec<NodeLabelAssignment>,
        must_be_known: bool,
    ) -> Result<()> {
        let detail = joined(assignments.iter().map(|assignment| {
            format!("{}={}", assignment.node, assignment.labels.join(",").trim())
        }));
        let work = async {
            let labels = assignments.into_iter().map(single_label).collect::<Result<_>>()?;
            self.command(AdminCommand::LabelNodes { labels, must_be_known }).await
        };
        self.access.run(caller, Operation::ReplaceLabels, "", &detail, work).await
    }

    pub async fn refresh_nodes(
        &self,
        caller: &Caller,
        mode: RefreshNodesMode,
    ) -> Result<RefreshReport> {
        let detail = match mode {
            RefreshNodesMode::Normal => "",
            RefreshNodesMode::Graceful { .. } => "graceful",
            RefreshNodesMode::Forceful => "forceful",
        };
        let work = self.apply_node_lists(mode);
        self.access.run(caller, Operation::RefreshNodes, "", detail, work).await
    }

    async fn apply_node_lists(&self, mode: RefreshNodesMode) -> Result<RefreshReport> {
        if let RefreshNodesMode::Forceful = mode {
            self.command(AdminCommand::ForceDecommission).await?;
            return Ok(RefreshReport::default());
        }
        let command = move |next: &ResourceManagerSettings| {
            let lists = next.node_lists.clone();
            let decommissioning = match mode {
                RefreshNodesMode::Graceful { timeout_seconds } => Decommissioning::Graceful(
                    timeout_seconds.map_or(lists.drain_timeout, drain_timeout),
                ),
                _ => Decommissioning::AtOnce,
            };
            Some(AdminCommand::RefreshNodes(Box::new(lists), decommissioning))
        };
        let mut report = self.refresh(Refresh::Nodes, command).await.map_err(nodes_unchanged)?;
        let mut unmatched = self.core.read(|core| Ok(core.unmatched_exclusions())).await?;
        let lists = &self.configuration.current().node_lists;
        let is_graceful = matches!(mode, RefreshNodesMode::Graceful { .. });
        if is_graceful && lists.included.is_empty() && lists.excluded.is_empty() {
            let message =
                "no node is excluded, so none drains; list the nodes in a file, and name it here";
            let warning = Problem::warning(&Origin::file("yarn-site.xml"), message);
            unmatched.push(warning.about("yarn.resourcemanager.nodes.exclude-path"));
        }
        unmatched.iter().for_each(|warning| warn!("{warning}"));
        report.warnings.splice(..0, unmatched);
        Ok(report)
    }

    /// `rmadmin` polls this during a graceful decommissioning, so it is not audited.
    pub async fn decommissioning_nodes(&self, caller: &Caller) -> Result<Vec<NodeId>> {
        self.access.authorize(caller, Operation::ListDecommissioningNodes)?;
        let page = |core: &Core, after| Ok(core.node_reports(&[NodeState::Decommissioning], after));
        let nodes = self.core.read_pages(usize::MAX, page).await?;
        Ok(nodes.into_iter().map(|node| node.id).collect())
    }

    /// Resizes all the nodes, or none. Each keeps its new size until it registers again.
    pub async fn resize_nodes(
        &self,
        caller: &Caller,
        sizes: BTreeMap<NodeId, NodeSize>,
    ) -> Result<()> {
        let detail = joined(sizes.keys());
        let work = self.command(AdminCommand::ResizeNodes(sizes));
        self.access.run(caller, Operation::ResizeNodes, "", &detail, work).await
    }

    /// Applies dynamic-resources.xml.
    pub async fn refresh_node_sizes(&self, caller: &Caller) -> Result<RefreshReport> {
        let command = |next: &ResourceManagerSettings| {
            Some(AdminCommand::RefreshNodeSizes(next.node_sizes.clone()))
        };
        let work =
            async { self.refresh(Refresh::NodeSizes, command).await.map_err(nodes_unchanged) };
        self.access.run(caller, Operation::RefreshNodeSizes, "", "", work).await
    }

    /// Lets applications go on that are held after a restore: those named or, if none is, all.
    /// Returns their ids.
    pub async fn release_applications(
        &self,
        caller: &Caller,
        ids: Vec<ApplicationId>,
    ) -> Result<Vec<ApplicationId>> {
        let detail = if ids.is_empty() { "all".into() } else { joined(&ids) };
        let work =
            async { Ok(self.core.call(|reply| Input::ReleaseApplications(ids, reply)).await?) };
        self.access.run(caller, Operation::ReleaseApplications, "", &detail, work).await
    }

    /// Recounts the state of the core and the scheduler, and returns what disagrees. A recount must
    /// see one instant, so scheduling waits while it visits every container.
    pub async fn check_invariants(&self, caller: &Caller) -> Result<Vec<String>> {
        let work = async {
            let violations = self.core.read(|core| Ok(core.check_invariants())).await?;
            violations.iter().for_each(|violation| error!("an invariant is violated: {violation}"));
            Ok(violations)
        };
        self.access.run(caller, Operation::CheckInvariants, "", "", work).await
    }

    /// Refreshes the queues whenever their file has changed and then stayed the same for a moment,
    /// so that a file which is half written is not read. It never returns.
    pub async fn watch_queue_file(&self) {
        let mut applied = self.queue_file_version().await;
        let mut seen = applied.clone();
        loop {
            tokio::time::sleep(QUEUE_FILE_POLL_INTERVAL).await;
            let earlier = std::mem::replace(&mut seen, self.queue_file_version().await);
            if seen.is_some() && seen == earlier && seen != applied {
                applied = seen.clone();
                // The refresh logs its own failure.
                let _ = self.refresh(Refresh::Queues, new_queues).await;
            }
        }
    }

    async fn queue_file_version(&self) -> Option<FileVersion> {
        let path = self.configuration.current().plan.watched_file.clone()?;
        let metadata = tokio::fs::metadata(&path).await.ok()?;
        Some(FileVersion { path, modified: metadata.modified().ok()?, length: metadata.len() })
    }

    async fn command(&self, command: AdminCommand) -> Result<()> {
        Ok(self.core.call(|reply| Input::Administer(command, reply)).await?)
    }

    /// Applies the keys of one refresh, or on any error nothing. `command` gives what the core
    /// needs to know of the next settings.
    async fn refresh(
        &self,
        refresh: Refresh,
        command: impl FnOnce(&ResourceManagerSettings) -> Option<AdminCommand> + Send + 'static,
    ) -> Result<RefreshReport, Refusal> {
        let core = Arc::clone(&self.core);
        let configuration = Arc::clone(&self.configuration);
        // It runs in a task of its own, so that a caller who hangs up cannot leave it half done.
        let task = tokio::spawn(async move {
            let prepared = configuration.prepare(refresh).await.map_err(|error| match error {
                LoadError::Invalid(problems) => Refusal::Rejected(problems.to_string()),
                LoadError::Interrupted(_) => Refusal::Stopping,
            })?;
            if let Some(command) = command(prepared.settings()) {
                core.call(|reply| Input::Administer(command, reply)).await?;
            }
            Ok(prepared.commit())
        });
        let outcome = task.await.unwrap_or(Err(Refusal::Stopping));
        let flag = refresh.flag().unwrap_or_default();
        match &outcome {
            Ok(report) => {
                report.warnings.iter().for_each(|warning| warn!("{warning}"));
                report.pending.iter().for_each(|key| warn!("{key}"));
                info!("applied {flag}");
            }
            Err(refusal) => error!("{flag} has changed nothing: {refusal}"),
        }
        outcome
    }
}

fn new_queues(settings: &ResourceManagerSettings) -> Option<AdminCommand> {
    Some(AdminCommand::RefreshQueues(Arc::clone(&settings.plan)))
}

fn nodes_unchanged(refusal: Refusal) -> ServiceError {
    match refusal {
        Refusal::Rejected(cause) => {
            ServiceError::RefreshFailed(format!("The nodes stay as they were: {cause}"))
        }
        other => other.into(),
    }
}

/// The node with its one label, which is empty for none.
fn single_label(assignment: NodeLabelAssignment) -> Result<(NodeId, String)> {
    // The host is stored, and shown in reports, whether or not such a node exists.
    let host = &assignment.node.host;
    let is_plain = |character: char| character.is_alphanumeric() || "-_.:[]%".contains(character);
    let has_host_length = (1..=MAX_HOST_BYTES).contains(&host.len());
    if !has_host_length || !host.chars().all(is_plain) || host.starts_with('-') {
        return Err(ServiceError::Invalid("A node id needs a host name and a port number".into()));
    }
    match &assignment.labels[..] {
        [] => Ok((assignment.node, String::new())),
        [label] => Ok((assignment.node, label.trim().to_owned())),
        several => Err(ServiceError::Invalid(format!(
            "{} labels specified on host={}, please note that we do not support specifying \
             multiple labels on a single host for now.",
            several.len(),
            assignment.node.host
        ))),
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(" ")
}
