//! `ResourceManagerAdministrationProtocol`.

use std::sync::Arc;

use spinnery_conf::membership::{NodeLists, NodeSize, NodeSizes, drain_timeout};
use spinnery_conf::{Reader, ResourceManagerSettings};
use spinnery_protocol::rpc::{ClaimedUser, Router, Service};
use spinnery_protocol::wire::refresh_nodes_request::Manner;
use spinnery_protocol::{ExceptionClass, Typed, wire};
use spinnery_records::NodeState;
use tokio::task::spawn_blocking;
use tracing::warn;

use super::Answer;
use super::audited::audited;
use crate::Cluster;
use crate::core::{AdminOrder, Caller, Core, Decommissioning, Input, Refusal};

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
    }

    async fn admit_user(&self, user: ClaimedUser) -> Answer<Caller> {
        self.0.users.admit(user).await
    }
}

impl AdminPort {
    /// The admin ACL holds here whether or not `yarn.acl.enable` is set, as in Hadoop.
    async fn authorize(&self, caller: Caller, method: &'static str) -> Answer<()> {
        let user = Arc::clone(&caller.user);
        if self.0.core.read(move |core| Ok(core.access().is_admin(&caller))).await? {
            return Ok(());
        }
        Err(Refusal::Denied(format!("User {user} doesn't have permission to call '{method}'"))
            .into())
    }

    /// Reads the configuration directory again.
    async fn reload(
        &self,
        caller: Caller,
        method: &'static str,
    ) -> Answer<ResourceManagerSettings> {
        self.authorize(caller, method).await?;
        Ok(self.0.reload().await?)
    }

    /// Reads one part of the configuration again, so that a fault in the queue files, say, does
    /// not keep a node from being taken out.
    async fn reload_part<T: Send + 'static>(&self, read: fn(&mut Reader) -> T) -> Answer<T> {
        let source = Arc::clone(&self.0.source);
        let loaded = spawn_blocking(move || source().read(read)).await;
        loaded.map_err(|_| Refusal::Stopping)?.accept().map_err(|refused| {
            warn!("the nodes stay as they were: {refused}");
            ExceptionClass::YARN.with(format_args!("The nodes stay as they were: {refused}"))
        })
    }

    async fn order(&self, order: AdminOrder) -> Answer<wire::Empty> {
        self.0.core.ask(|reply| Input::Administer(order, reply)).await?;
        Ok(wire::Empty::new())
    }

    async fn refresh_queues(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshQueuesRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "refreshQueues").await?;
        let failed = |refusal| {
            ExceptionClass::YARN.with(format_args!("Failed to re-init queues : {refusal}"))
        };
        self.0.refresh_queues().await.map_err(failed)?;
        Ok(wire::Empty::new())
    }

    async fn refresh_max_priority(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshMaxPriorityRequest,
    ) -> Answer<wire::Empty> {
        let settings = self.reload(caller, "refreshClusterMaxPriority").await?;
        self.order(AdminOrder::SetMaxPriority(settings.plan.maximum_priority)).await
    }

    async fn refresh_admins(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshAdminsRequest,
    ) -> Answer<wire::Empty> {
        let settings = self.reload(caller, "refreshAdminAcls").await?;
        self.order(AdminOrder::SetAdmins(settings.admin_acl)).await
    }

    async fn refresh_service_acls(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshServiceAclsRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "refreshServiceAcls").await?;
        Err(ExceptionClass::YARN
            .with("Service Authorization (hadoop.security.authorization) not enabled."))
    }

    async fn refresh_proxy_users(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshProxyUsersRequest,
    ) -> Answer<wire::Empty> {
        let settings = self.reload(caller, "refreshSuperUserGroupsConfiguration").await?;
        self.0.users.set_proxies(settings.proxy_users);
        Ok(wire::Empty::new())
    }

    async fn refresh_groups(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshGroupsRequest,
    ) -> Answer<wire::Empty> {
        let settings = self.reload(caller, "refreshUserToGroupsMappings").await?;
        self.0.users.set_mapping(settings.groups);
        Ok(wire::Empty::new())
    }

    async fn groups(
        self: Arc<Self>,
        _: Caller,
        mut request: wire::GroupsRequest,
    ) -> Answer<wire::GroupsReply> {
        let user = super::short_text("user's name", request.take_user())?;
        Ok(wire::GroupsReply {
            groups: self.0.users.groups_of(&user).await.to_vec(),
            ..Default::default()
        })
    }

    pub async fn add_labels(
        self: Arc<Self>,
        caller: Caller,
        request: wire::AddLabelsRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "addToClusterNodeLabels").await?;
        let labels = match &request.labels[..] {
            [] => request.names.into_iter().map(|name| (name, true)).collect(),
            labels => labels
                .iter()
                .map(|label| (label.name().trim().to_owned(), label.is_exclusive()))
                .collect(),
        };
        self.order(AdminOrder::AddLabels(labels)).await
    }

    pub async fn remove_labels(
        self: Arc<Self>,
        caller: Caller,
        request: wire::RemoveLabelsRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "removeFromClusterNodeLabels").await?;
        self.order(AdminOrder::RemoveLabels(request.labels)).await
    }

    pub async fn label_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::LabelNodesRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "replaceLabelsOnNode").await?;
        let labels = request.nodes.iter().map(|entry| match &entry.labels[..] {
            [] => Ok((entry.node.decode()?, String::new())),
            [label] => Ok((entry.node.decode()?, label.trim().to_owned())),
            several => Err(ExceptionClass::YARN.with(format_args!(
                "{} labels specified on host={}, please note that we do not support specifying \
                 multiple labels on a single host for now.",
                several.len(),
                entry.node.decode()?.host
            ))),
        });
        let labels = labels.collect::<Answer<_>>()?;
        self.order(AdminOrder::LabelNodes { labels, must_be_known: request.must_be_known() }).await
    }

    async fn refresh_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::RefreshNodesRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "refreshNodes").await?;
        if request.manner() == Manner::FORCEFUL {
            return self.order(AdminOrder::StopWaitingForNodes).await;
        }
        let _turn = self.0.refreshing.lock().await;
        let lists = self.reload_part(NodeLists::read_again).await?;
        let manner = match request.manner() {
            Manner::GRACEFUL => Decommissioning::Graceful(
                request.timeout_seconds.map_or(lists.drain_timeout, drain_timeout),
            ),
            _ => Decommissioning::AtOnce,
        };
        self.order(AdminOrder::RefreshNodes(Box::new(lists), manner)).await
    }

    async fn draining_nodes(
        self: Arc<Self>,
        caller: Caller,
        _: wire::DrainingNodesRequest,
    ) -> Answer<wire::DrainingNodesReply> {
        self.authorize(caller, "checkForDecommissioningNodes").await?;
        let page = |core: &Core, after| Ok(core.node_reports(&[NodeState::Decommissioning], after));
        let nodes = self.0.core.read_pages(usize::MAX, page).await?;
        let nodes = nodes.iter().map(|node| (&node.id).into()).collect();
        Ok(wire::DrainingNodesReply { nodes, ..Default::default() })
    }

    pub async fn resize_nodes(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ResizeNodesRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "updateNodeResource").await?;
        let sizes = request.nodes.iter().map(|entry| {
            let capacity = entry.size.capacity.decode(&self.0.types)?;
            let timeout_ms = entry.size.overcommit_timeout_ms.unwrap_or(-1);
            Ok((entry.node.decode()?, NodeSize::new(capacity, timeout_ms)))
        });
        self.order(AdminOrder::ResizeNodes(sizes.collect::<Answer<_>>()?)).await
    }

    async fn refresh_node_sizes(
        self: Arc<Self>,
        caller: Caller,
        _: wire::RefreshNodeSizesRequest,
    ) -> Answer<wire::Empty> {
        self.authorize(caller, "refreshNodesResources").await?;
        let _turn = self.0.refreshing.lock().await;
        self.order(AdminOrder::RefreshNodeSizes(self.reload_part(NodeSizes::read).await?)).await
    }
}
