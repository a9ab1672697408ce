//! `ResourceManagerAdministrationProtocol`, which `rmadmin` calls.

use std::sync::Arc;

use spinnery_conf::keys::Refresh;
use spinnery_conf::membership::NodeSize;
use spinnery_protocol::rpc::{Peer, Router, Service};
use spinnery_protocol::security::RmDelegationToken;
use spinnery_protocol::wire::refresh_nodes_request::DecommissionType;
use spinnery_protocol::{Typed, wire};

use super::RpcResult;
use crate::configuration::RefreshReport;
use crate::service::{
    Caller, NodeLabel, NodeLabelAssignment, Operation, RefreshNodesMode, Services,
};

/// This keeps the reply far below the size that a client accepts.
const MAX_WARNINGS_SENT: usize = 10_000;

/// The server side of the administration protocol. It is nested in [`HaPort`](super::HaPort), which
/// authenticates its callers.
pub struct AdminPort {
    services: Arc<Services>,
}

impl Service for AdminPort {
    type Caller = Caller;
    type Token = RmDelegationToken;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::refresh_queues)
            .route(Self::refresh_max_priority)
            .route(Self::refresh_admin_acls)
            .route(Self::refresh_service_acls)
            .route(Self::refresh_proxy_users)
            .route(Self::refresh_groups)
            .route(Self::groups)
            .route(Self::add_labels)
            .route(Self::remove_labels)
            .route(Self::replace_labels)
            .route(Self::refresh_nodes)
            .route(Self::decommissioning_nodes)
            .route(Self::resize_nodes)
            .route(Self::refresh_node_sizes)
            .route(Self::release_applications)
            .route(Self::check_invariants)
    }

    async fn admit(&self, peer: Peer<RmDelegationToken>) -> RpcResult<Caller> {
        super::authenticate(&self.services.authenticator, peer).await
    }
}

impl AdminPort {
    pub fn new(services: Arc<Services>) -> Self {
        AdminPort { services }
    }

    async fn refresh_queues(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshQueuesRequest,
    ) -> RpcResult<wire::RefreshResponse> {
        Ok(self.services.admin.refresh_queues(&caller).await?.into())
    }

    async fn refresh_max_priority(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshClusterMaxPriorityRequest,
    ) -> RpcResult<wire::RefreshResponse> {
        Ok(self.services.admin.refresh_max_priority(&caller).await?.into())
    }

    async fn refresh_admin_acls(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshAdminAclsRequest,
    ) -> RpcResult<wire::RefreshResponse> {
        Ok(self.services.admin.refresh_admin_acls(&caller).await?.into())
    }

    async fn refresh_service_acls(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshServiceAclsRequest,
    ) -> RpcResult<wire::Empty> {
        self.services.admin.refresh_service_acls(&caller).await?;
        Ok(wire::Empty::new())
    }

    async fn refresh_proxy_users(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshSuperUserGroupsConfigurationRequest,
    ) -> RpcResult<wire::RefreshResponse> {
        Ok(self.services.admin.refresh_proxy_users(&caller).await?.into())
    }

    async fn refresh_groups(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshUserToGroupsMappingsRequest,
    ) -> RpcResult<wire::RefreshResponse> {
        Ok(self.services.admin.refresh_groups(&caller).await?.into())
    }

    async fn groups(
        self: Arc<Self>,
        _: Caller,
        request: wire::GetGroupsForUserRequest,
    ) -> RpcResult<wire::GetGroupsForUserResponse> {
        let groups = self.services.admin.groups_of(request.user()).await?.to_vec();
        Ok(wire::GetGroupsForUserResponse { groups, ..Default::default() })
    }

    async fn add_labels(
        self: Arc<Self>,
        caller: Caller,
        request: wire::AddToClusterNodeLabelsRequest,
    ) -> RpcResult<wire::Empty> {
        let labels = match &request.node_labels[..] {
            [] => (request.deprecated_node_labels.into_iter())
                .map(|name| NodeLabel { name, is_exclusive: true })
                .collect(),
            labels => labels
                .iter()
                .map(|label| NodeLabel {
                    name: label.name().trim().to_owned(),
                    is_exclusive: label.is_exclusive(),
                })
                .collect(),
        };
        self.services.admin.add_labels(&caller, labels).await?;
        Ok(wire::Empty::new())
    }

    async fn remove_labels(
        self: Arc<Self>,
        caller: Caller,
        request: wire::RemoveFromClusterNodeLabelsRequest,
    ) -> RpcResult<wire::Empty> {
        self.services.admin.remove_labels(&caller, request.node_labels).await?;
        Ok(wire::Empty::new())
    }

    async fn replace_labels(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ReplaceLabelsOnNodeRequest,
    ) -> RpcResult<wire::Empty> {
        let Services { access, admin, .. } = &*self.services;
        let must_be_known = request.fail_on_unknown_nodes();
        let assignments = request.node_to_labels.into_iter().map(|entry| {
            Ok(NodeLabelAssignment { node: entry.node_id.decode()?, labels: entry.node_labels })
        });
        let assignments: RpcResult<_> = assignments.collect();
        let assignments =
            access.audit_if_refused(&caller, Operation::ReplaceLabels, "", assignments)?;
        admin.replace_labels(&caller, assignments, must_be_known).await?;
        Ok(wire::Empty::new())
    }

    async fn refresh_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::RefreshNodesRequest,
    ) -> RpcResult<wire::RefreshResponse> {
        let mode = match request.decommission_type() {
            DecommissionType::NORMAL => RefreshNodesMode::Normal,
            DecommissionType::GRACEFUL => {
                RefreshNodesMode::Graceful { timeout_seconds: request.decommission_timeout }
            }
            DecommissionType::FORCEFUL => RefreshNodesMode::Forceful,
        };
        Ok(self.services.admin.refresh_nodes(&caller, mode).await?.into())
    }

    async fn decommissioning_nodes(
        self: Arc<Self>,
        caller: Caller,
        _: wire::CheckForDecommissioningNodesRequest,
    ) -> RpcResult<wire::CheckForDecommissioningNodesResponse> {
        let nodes = self.services.admin.decommissioning_nodes(&caller).await?;
        Ok(wire::CheckForDecommissioningNodesResponse {
            decommissioning_nodes: nodes.iter().map(Into::into).collect(),
            ..Default::default()
        })
    }

    async fn resize_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::UpdateNodeResourceRequest,
    ) -> RpcResult<wire::Empty> {
        let Services { access, admin, reports, .. } = &*self.services;
        let sizes = request.node_resource_map.iter().map(|entry| {
            let capacity = entry.resource_option.resource.decode(reports.resource_types())?;
            let timeout_ms = entry.resource_option.over_commit_timeout.unwrap_or(-1);
            Ok((entry.node_id.decode()?, NodeSize::new(capacity, timeout_ms)))
        });
        let sizes: RpcResult<_> = sizes.collect();
        let sizes = access.audit_if_refused(&caller, Operation::ResizeNodes, "", sizes)?;
        admin.resize_nodes(&caller, sizes).await?;
        Ok(wire::Empty::new())
    }

    async fn refresh_node_sizes(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshNodesResourcesRequest,
    ) -> RpcResult<wire::RefreshResponse> {
        Ok(self.services.admin.refresh_node_sizes(&caller).await?.into())
    }

    async fn release_applications(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ReleaseApplicationsRequest,
    ) -> RpcResult<wire::ReleaseApplicationsResponse> {
        let ids = request.applications.iter().map(wire::ApplicationId::decode).collect();
        let released = self.services.admin.release_applications(&caller, ids).await?;
        let applications = released.into_iter().map(Into::into).collect();
        Ok(wire::ReleaseApplicationsResponse { applications, ..Default::default() })
    }

    async fn check_invariants(
        self: Arc<Self>,
        caller: Caller,
        _: wire::CheckInvariantsRequest,
    ) -> RpcResult<wire::CheckInvariantsResponse> {
        let violations = self.services.admin.check_invariants(&caller).await?;
        Ok(wire::CheckInvariantsResponse { violations, ..Default::default() })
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
