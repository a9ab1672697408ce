//! `ResourceManagerAdministrationProtocol`.

use std::sync::Arc;

use spinnery_conf::ResourceManagerSettings as Settings;
use spinnery_conf::keys::Refresh;
use spinnery_conf::membership::{NodeSize, drain_timeout};
use spinnery_conf::{Origin, Problem};
use spinnery_protocol::rpc::{ClaimedUser, Router, Service};
use spinnery_protocol::wire::refresh_nodes_request::DecommissionType;
use spinnery_protocol::{Exception, ExceptionClass, Typed, wire};
use spinnery_records::NodeState;
use tracing::warn;

use super::Answer;
use super::audited::audited;
use crate::Cluster;
use crate::configuration::{RefreshReport, order_for_plan};
use crate::core::{AdminCommand, Caller, Core, Decommissioning, Input, Refusal};

/// It keeps the reply far below the size that a client accepts.
const MAX_WARNINGS_SENT: usize = 10_000;

pub struct AdminPort(pub Arc<Cluster>);

impl Service for AdminPort {
    type Caller = Caller;
    const NEEDS_TOKEN: bool = false;

    fn routes() -> Router<Self> {
        Router::default()
            .route(audited!(Self::refresh_queues))
            .route(audited!(Self::refresh_max_priority))
            .route(audited!(Self::refresh_admins))
            .route(audited!(Self::refresh_service_acls))
            .route(audited!(Self::refresh_proxy_users))
            .route(audited!(Self::refresh_groups))
            .route(Self::groups)
            .route(audited!(Self::add_labels))
            .route(audited!(Self::remove_labels))
            .route(audited!(Self::label_nodes))
            .route(audited!(Self::refresh_nodes))
            .route(Self::draining_nodes)
            .route(audited!(Self::resize_nodes))
            .route(audited!(Self::refresh_node_sizes))
            .route(audited!(Self::release_applications))
    }

    async fn admit_user(&self, user: ClaimedUser) -> Answer<Caller> {
        self.0.users.admit(user).await
    }
}

impl AdminPort {
    /// The admin ACL holds here whether or not `yarn.acl.enable` is set, as in Hadoop.
    fn authorize(&self, caller: &Caller, method: &'static str) -> Answer<()> {
        let Caller { user, groups, .. } = caller;
        if self.0.configuration.current().admin_acl.allows(user, groups) {
            return Ok(());
        }
        Err(Refusal::Denied(format!("User {user} doesn't have permission to call '{method}'"))
            .into())
    }

    async fn order(&self, order: AdminCommand) -> Answer<wire::Empty> {
        self.0.core.ask(|reply| Input::Administer(order, reply)).await?;
        Ok(wire::Empty::new())
    }

    async fn refresh_queues(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshQueuesRequest,
    ) -> Answer<wire::RefreshResponse> {
        self.authorize(&caller, "refreshQueues")?;
        let failed = |refusal| {
            ExceptionClass::YARN.with(format_args!("Failed to re-init queues : {refusal}"))
        };
        Ok(self.0.refresh_queues().await.map_err(failed)?.into())
    }

    async fn refresh_max_priority(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshClusterMaxPriorityRequest,
    ) -> Answer<wire::RefreshResponse> {
        self.authorize(&caller, "refreshClusterMaxPriority")?;
        Ok(self.0.refresh(Refresh::MaxPriority, order_for_plan).await?.into())
    }

    async fn refresh_admins(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshAdminAclsRequest,
    ) -> Answer<wire::RefreshResponse> {
        self.authorize(&caller, "refreshAdminAcls")?;
        let order = |next: &Settings| Some(AdminCommand::SetAdmins(next.admin_acl.clone()));
        Ok(self.0.refresh(Refresh::AdminAcls, order).await?.into())
    }

    async fn refresh_service_acls(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshServiceAclsRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(&caller, "refreshServiceAcls")?;
        Err(ExceptionClass::YARN
            .with("Service Authorization (hadoop.security.authorization) not enabled."))
    }

    async fn refresh_proxy_users(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshSuperUserGroupsConfigurationRequest,
    ) -> Answer<wire::RefreshResponse> {
        self.authorize(&caller, "refreshSuperUserGroupsConfiguration")?;
        Ok(self.0.refresh(Refresh::ProxyUsers, |_| None).await?.into())
    }

    async fn refresh_groups(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshUserToGroupsMappingsRequest,
    ) -> Answer<wire::RefreshResponse> {
        self.authorize(&caller, "refreshUserToGroupsMappings")?;
        let report = self.0.refresh(Refresh::Groups, |_| None).await?;
        self.0.users.forget_groups();
        Ok(report.into())
    }

    async fn groups(
        self: Arc<Self>,
        _: Caller,
        mut request: wire::GetGroupsForUserRequest,
    ) -> Answer<wire::GetGroupsForUserResponse> {
        let user = super::short_text("user's name", request.take_user())?;
        Ok(wire::GetGroupsForUserResponse {
            groups: self.0.users.groups_of(&user).await.to_vec(),
            ..Default::default()
        })
    }

    pub async fn add_labels(
        self: Arc<Self>,
        caller: Caller,
        request: wire::AddToClusterNodeLabelsRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(&caller, "addToClusterNodeLabels")?;
        let labels = match &request.node_labels[..] {
            [] => request.deprecated_node_labels.into_iter().map(|name| (name, true)).collect(),
            labels => labels
                .iter()
                .map(|label| (label.name().trim().to_owned(), label.is_exclusive()))
                .collect(),
        };
        self.order(AdminCommand::AddLabels(labels)).await
    }

    pub async fn remove_labels(
        self: Arc<Self>,
        caller: Caller,
        request: wire::RemoveFromClusterNodeLabelsRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(&caller, "removeFromClusterNodeLabels")?;
        self.order(AdminCommand::RemoveLabels(request.node_labels)).await
    }

    pub async fn label_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ReplaceLabelsOnNodeRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(&caller, "replaceLabelsOnNode")?;
        let labels = request.node_to_labels.iter().map(|entry| match &entry.node_labels[..] {
            [] => Ok((entry.node_id.decode()?, String::new())),
            [label] => Ok((entry.node_id.decode()?, label.trim().to_owned())),
            several => Err(ExceptionClass::YARN.with(format_args!(
                "{} labels specified on host={}, please note that we do not support specifying \
                 multiple labels on a single host for now.",
                several.len(),
                entry.node_id.decode()?.host
            ))),
        });
        let labels = labels.collect::<Answer<_>>()?;
        self.order(AdminCommand::LabelNodes {
            labels,
            must_be_known: request.fail_on_unknown_nodes(),
        })
        .await
    }

    async fn refresh_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::RefreshNodesRequest,
    ) -> Answer<wire::RefreshResponse> {
        self.authorize(&caller, "refreshNodes")?;
        if request.decommission_type() == DecommissionType::FORCEFUL {
            self.order(AdminCommand::StopWaitingForNodes).await?;
            return Ok(wire::RefreshResponse::new());
        }
        let is_graceful = request.decommission_type() == DecommissionType::GRACEFUL;
        let order = move |next: &Settings| {
            let lists = next.node_lists.clone();
            let manner = match request.decommission_type() {
                DecommissionType::GRACEFUL => Decommissioning::Graceful(
                    request.decommission_timeout.map_or(lists.drain_timeout, drain_timeout),
                ),
                _ => Decommissioning::AtOnce,
            };
            Some(AdminCommand::RefreshNodes(Box::new(lists), manner))
        };
        let mut report = self.0.refresh(Refresh::Nodes, order).await.map_err(nodes_unchanged)?;
        let mut unmatched = self.0.core.read(|core| Ok(core.unmatched_exclusions())).await?;
        let lists = &self.0.configuration.current().node_lists;
        if is_graceful && lists.included.is_empty() && lists.excluded.is_empty() {
            let message =
                "no node is excluded, so none drains; list the nodes in a file, and name it here";
            let warning = Problem::warning(&Origin::file("yarn-site.xml"), message);
            unmatched.push(warning.about("yarn.resourcemanager.nodes.exclude-path"));
        }
        unmatched.iter().for_each(|warning| warn!("{warning}"));
        report.warnings.splice(..0, unmatched);
        Ok(report.into())
    }

    async fn draining_nodes(
        self: Arc<Self>,
        caller: Caller,
        _: wire::CheckForDecommissioningNodesRequest,
    ) -> Answer<wire::CheckForDecommissioningNodesResponse> {
        self.authorize(&caller, "checkForDecommissioningNodes")?;
        let page = |core: &Core, after| Ok(core.node_reports(&[NodeState::Decommissioning], after));
        let nodes = self.0.core.read_pages(usize::MAX, page).await?;
        let nodes = nodes.iter().map(|node| (&node.id).into()).collect();
        Ok(wire::CheckForDecommissioningNodesResponse {
            decommissioning_nodes: nodes,
            ..Default::default()
        })
    }

    pub async fn resize_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::UpdateNodeResourceRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(&caller, "updateNodeResource")?;
        let sizes = request.node_resource_map.iter().map(|entry| {
            let capacity = entry.resource_option.resource.decode(&self.0.types)?;
            let timeout_ms = entry.resource_option.over_commit_timeout.unwrap_or(-1);
            Ok((entry.node_id.decode()?, NodeSize::new(capacity, timeout_ms)))
        });
        self.order(AdminCommand::ResizeNodes(sizes.collect::<Answer<_>>()?)).await
    }

    async fn refresh_node_sizes(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshNodesResourcesRequest,
    ) -> Answer<wire::RefreshResponse> {
        self.authorize(&caller, "refreshNodesResources")?;
        let order = |next: &Settings| Some(AdminCommand::RefreshNodeSizes(next.node_sizes.clone()));
        Ok(self.0.refresh(Refresh::NodeSizes, order).await.map_err(nodes_unchanged)?.into())
    }

    async fn release_applications(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ReleaseApplicationsRequest,
    ) -> Answer<wire::ReleaseApplicationsResponse> {
        self.authorize(&caller, "releaseApplications")?;
        let ids = request.applications.iter().map(wire::ApplicationId::decode).collect();
        let released = self.0.core.ask(|reply| Input::ReleaseApplications(ids, reply)).await?;
        let applications = released.into_iter().map(Into::into).collect();
        Ok(wire::ReleaseApplicationsResponse { applications, ..Default::default() })
    }
}

fn nodes_unchanged(refusal: Refusal) -> Exception {
    match refusal {
        Refusal::Rejected(cause) => {
            ExceptionClass::YARN.with(format_args!("The nodes stay as they were: {cause}"))
        }
        other => other.into(),
    }
}

impl From<RefreshReport> for wire::RefreshResponse {
    fn from(RefreshReport { warnings, pending }: RefreshReport) -> Self {
        let mut lines: Vec<String> =
            warnings.iter().take(MAX_WARNINGS_SENT).map(ToString::to_string).collect();
        if let left_out @ 1.. = warnings.len() - lines.len() {
            lines.push(format!("{left_out} more warnings; `spinnery check` lists them all"));
        }
        lines.extend(pending.iter().map(ToString::to_string));
        let needs_restart = pending.into_iter().filter(|key| key.needs == Refresh::Restart);
        wire::RefreshResponse {
            warnings: lines,
            keys_needing_restart: needs_restart.map(|key| key.name).collect(),
            ..Default::default()
        }
    }
}
