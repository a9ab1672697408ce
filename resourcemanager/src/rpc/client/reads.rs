//! The clients' calls that only read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spinnery_protocol::wire::get_applications_request::ApplicationsRequestScope;
use spinnery_protocol::wire::get_queue_user_acls_info_response::QueueACL;
use spinnery_protocol::{enumeration, field, known, wire};
use spinnery_records::{ApplicationState, NodeState, Timestamp};

use super::ClientPort;
use crate::core::{ApplicationFilter, PlacedContainer};
use crate::rpc::{RpcResult, encode};
use crate::service::Caller;

impl ClientPort {
    pub(super) async fn application(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationReportRequest,
    ) -> RpcResult<wire::GetApplicationReportResponse> {
        let id = request.application_id.decode();
        let report = self.services.reports.application(&caller, id).await?;
        Ok(wire::GetApplicationReportResponse {
            application_report: field(self.encoder.application_report(&caller, report)),
            ..Default::default()
        })
    }

    pub(super) async fn applications(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationsRequest,
    ) -> RpcResult<wire::GetApplicationsResponse> {
        let limit = request.limit.map_or(usize::MAX, |limit| usize::try_from(limit).unwrap_or(0));
        let between = |from: Option<i64>, until: Option<i64>| {
            Timestamp::from_i64(from.unwrap_or(0))..=Timestamp::from_i64(until.unwrap_or(i64::MAX))
        };
        let states = request.application_states.iter().map(|&state| Ok(known(Some(state))?.into()));
        let filter = ApplicationFilter {
            states: states.collect::<RpcResult<_>>()?,
            started: between(request.start_begin, request.start_end),
            finished: between(request.finish_begin, request.finish_end),
            only_viewable: request.scope() == ApplicationsRequestScope::VIEWABLE,
            users: if request.scope() == ApplicationsRequestScope::OWN {
                [caller.user().to_string()].into()
            } else {
                BTreeSet::from_iter(request.users)
            },
            kinds: request
                .application_types
                .iter()
                .map(|kind| kind.trim().to_lowercase())
                .collect(),
            queues: BTreeSet::from_iter(request.queues),
            tags: BTreeSet::from_iter(request.application_tags),
            name: request.name,
        };
        Ok(wire::GetApplicationsResponse {
            applications: self.list_applications(&caller, filter, limit).await?,
            ..Default::default()
        })
    }

    async fn list_applications(
        &self,
        caller: &Caller,
        filter: ApplicationFilter,
        limit: usize,
    ) -> RpcResult<Vec<wire::ApplicationReport>> {
        let reports = self.services.reports.applications(caller, filter, limit);
        Ok(reports
            .await?
            .into_iter()
            .map(|report| self.encoder.application_report(caller, report))
            .collect())
    }

    pub(super) async fn attempt(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationAttemptReportRequest,
    ) -> RpcResult<wire::GetApplicationAttemptReportResponse> {
        let id = request.application_attempt_id.decode();
        let attempt = self.services.reports.attempt(&caller, id).await?;
        Ok(wire::GetApplicationAttemptReportResponse {
            application_attempt_report: field(self.encoder.attempt_report(&attempt)),
            ..Default::default()
        })
    }

    pub(super) async fn attempts(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationAttemptsRequest,
    ) -> RpcResult<wire::GetApplicationAttemptsResponse> {
        let id = request.application_id.decode();
        let attempts = self.services.reports.attempts(&caller, id).await?;
        let reports = attempts.iter().map(|attempt| self.encoder.attempt_report(attempt)).collect();
        Ok(wire::GetApplicationAttemptsResponse {
            application_attempts: reports,
            ..Default::default()
        })
    }

    pub(super) async fn container(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetContainerReportRequest,
    ) -> RpcResult<wire::GetContainerReportResponse> {
        let id = request.container_id.decode();
        let placed = self.services.reports.container(&caller, id).await?;
        Ok(wire::GetContainerReportResponse {
            container_report: field(self.container_report(&placed)),
            ..Default::default()
        })
    }

    pub(super) async fn containers(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetContainersRequest,
    ) -> RpcResult<wire::GetContainersResponse> {
        let id = request.application_attempt_id.decode();
        let placed = self.services.reports.containers(&caller, id);
        let reports = placed.await?.iter().map(|placed| self.container_report(placed)).collect();
        Ok(wire::GetContainersResponse { containers: reports, ..Default::default() })
    }

    fn container_report(&self, placed: &PlacedContainer) -> wire::ContainerReport {
        self.encoder.container_report(placed, self.services.reports.usage_of(&placed.grant))
    }

    pub(super) async fn cluster_metrics(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetClusterMetricsRequest,
    ) -> RpcResult<wire::GetClusterMetricsResponse> {
        let counts = self.services.reports.node_counts().await?;
        Ok(wire::GetClusterMetricsResponse {
            cluster_metrics: field(encode::cluster_metrics(&counts)),
            ..Default::default()
        })
    }

    pub(super) async fn nodes(
        self: Arc<Self>,
        _: Caller,
        request: wire::GetClusterNodesRequest,
    ) -> RpcResult<wire::GetClusterNodesResponse> {
        let mut states: Vec<NodeState> = request
            .node_states
            .iter()
            .map(|&state| Ok(known(Some(state))?.into()))
            .collect::<RpcResult<_>>()?;
        states.sort_unstable();
        states.dedup();
        let nodes = self.services.reports.nodes(states);
        let reports = nodes.await?.iter().map(|node| self.encoder.node_report(node)).collect();
        Ok(wire::GetClusterNodesResponse { node_reports: reports, ..Default::default() })
    }

    pub(super) async fn queue(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetQueueInfoRequest,
    ) -> RpcResult<wire::GetQueueInfoResponse> {
        let name = request.queue_name().to_owned();
        let depth = match (request.include_child_queues(), request.recursive()) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        // Hadoop answers for a queue that does not exist with an empty reply, and clients expect
        // it.
        let Some(mut report) = self.queue_info(name, depth).await? else {
            return Ok(wire::GetQueueInfoResponse::new());
        };
        if request.include_applications() {
            let filter = ApplicationFilter {
                states: [ApplicationState::Accepted, ApplicationState::Running].into(),
                queues: [report.queue_path().to_owned()].into(),
                only_viewable: true,
                ..ApplicationFilter::default()
            };
            report.applications = self.list_applications(&caller, filter, usize::MAX).await?;
        }
        Ok(wire::GetQueueInfoResponse { queue_info: field(report), ..Default::default() })
    }

    /// A queue with `depth` levels of the queues beneath it, which are read one at a time.
    async fn queue_info(&self, name: String, depth: usize) -> RpcResult<Option<wire::QueueInfo>> {
        let found = self.services.reports.read(move |core| {
            let plan = core.scheduler().plan();
            Ok(core.queue_overview(&name).map(|queue| (queue, plan.kind, plan.preemption)))
        });
        let Some((queue, kind, preemption)) = found.await? else { return Ok(None) };
        let mut info = self.encoder.queue_info(&queue, kind, preemption);
        if depth > 0 {
            for child in &queue.report.children {
                let child = Box::pin(self.queue_info(child.to_string(), depth - 1)).await?;
                info.child_queues.extend(child);
            }
        }
        Ok(Some(info))
    }

    pub(super) async fn queue_acls(
        self: Arc<Self>,
        caller: Caller,
        _: wire::GetQueueUserAclsInfoRequest,
    ) -> RpcResult<wire::GetQueueUserAclsInfoResponse> {
        let rights = self.services.reports.queue_rights(&caller).await?;
        let queues = rights.into_iter().map(|rights| {
            wire::get_queue_user_acls_info_response::QueueUserACLInfo {
                queue_name: Some(rights.queue.to_string()),
                user_acls: [
                    (rights.may_submit, QueueACL::SUBMIT_APPLICATIONS),
                    (rights.may_administer, QueueACL::ADMINISTER_QUEUE),
                ]
                .into_iter()
                .filter_map(|(has, right)| if has { enumeration(right) } else { None })
                .collect(),
                ..Default::default()
            }
        });
        Ok(wire::GetQueueUserAclsInfoResponse {
            queue_user_acls: queues.collect(),
            ..Default::default()
        })
    }

    pub(super) async fn resource_types(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetAllResourceTypeInfoRequest,
    ) -> RpcResult<wire::GetAllResourceTypeInfoResponse> {
        Ok(wire::GetAllResourceTypeInfoResponse {
            resource_type_info: wire::ResourceTypeInfo::list(self.encoder.types()),
            ..Default::default()
        })
    }

    pub(super) async fn labels(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetClusterNodeLabelsRequest,
    ) -> RpcResult<wire::GetClusterNodeLabelsResponse> {
        let mut reply = wire::GetClusterNodeLabelsResponse::new();
        for label in self.services.reports.labels().await? {
            let name = Some(label.name.to_string());
            let is_exclusive = Some(label.exclusive);
            reply.deprecated_node_labels.extend(name.clone());
            reply.node_labels.push(wire::NodeLabel { name, is_exclusive, ..Default::default() });
        }
        Ok(reply)
    }

    /// No node has any attribute, since the calls that would give it one are refused.
    pub(super) async fn attributes(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetClusterNodeAttributesRequest,
    ) -> RpcResult<wire::GetClusterNodeAttributesResponse> {
        Ok(wire::GetClusterNodeAttributesResponse::new())
    }

    pub(super) async fn labels_by_node(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetNodesToLabelsRequest,
    ) -> RpcResult<wire::GetNodesToLabelsResponse> {
        let labelled = self.services.reports.labelled_nodes().await?;
        let nodes = labelled.iter().map(|(node, label)| wire::NodeIdToLabels {
            node_id: field(node),
            node_labels: vec![label.to_string()],
            ..Default::default()
        });
        Ok(wire::GetNodesToLabelsResponse { node_to_labels: nodes.collect(), ..Default::default() })
    }

    pub(super) async fn nodes_by_label(
        self: Arc<Self>,
        _: Caller,
        request: wire::GetLabelsToNodesRequest,
    ) -> RpcResult<wire::GetLabelsToNodesResponse> {
        let mut by_label: BTreeMap<String, Vec<wire::NodeId>> = BTreeMap::new();
        for (node, label) in self.services.reports.labelled_nodes().await? {
            by_label.entry(label.to_string()).or_default().push((&node).into());
        }
        let labels = (by_label.into_iter())
            .filter(|(label, _)| {
                request.node_labels.is_empty() || request.node_labels.contains(label)
            })
            .map(|(label, nodes)| wire::get_labels_to_nodes_response::LabelsToNodeIds {
                node_labels: Some(label),
                node_id: nodes,
                ..Default::default()
            });
        Ok(wire::GetLabelsToNodesResponse {
            labels_to_nodes: labels.collect(),
            ..Default::default()
        })
    }
}
