//! The clients' calls that only look.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spinnery_protocol::wire::get_applications_request::ApplicationsRequestScope;
use spinnery_protocol::wire::get_queue_user_acls_info_response::QueueACL;
use spinnery_protocol::{enumeration, field, known, wire};
use spinnery_records::{ApplicationState, NodeState, Timestamp};

use super::ClientPort;
use crate::core::{ApplicationFilter, Caller};
use crate::rpc::{Answer, encode};

impl ClientPort {
    pub(super) async fn application(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationReportRequest,
    ) -> Answer<wire::GetApplicationReportResponse> {
        let id = request.application_id.decode();
        let viewer = caller.clone();
        let report =
            self.0.read_about(id, move |core| core.application_report(&viewer, id)).await?;
        Ok(wire::GetApplicationReportResponse {
            application_report: field(self.0.application_report(&caller, report)),
            ..Default::default()
        })
    }

    pub(super) async fn applications(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationsRequest,
    ) -> Answer<wire::GetApplicationsResponse> {
        let limit = request.limit.map_or(usize::MAX, |limit| usize::try_from(limit).unwrap_or(0));
        let between = |from: Option<i64>, until: Option<i64>| {
            Timestamp::from_i64(from.unwrap_or(0))..=Timestamp::from_i64(until.unwrap_or(i64::MAX))
        };
        let states = request.application_states.iter().map(|&state| Ok(known(Some(state))?.into()));
        let filter = ApplicationFilter {
            states: states.collect::<Answer<_>>()?,
            started: between(request.start_begin, request.start_end),
            finished: between(request.finish_begin, request.finish_end),
            only_viewable: request.scope() == ApplicationsRequestScope::VIEWABLE,
            users: if request.scope() == ApplicationsRequestScope::OWN {
                [caller.user.to_string()].into()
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
    ) -> Answer<Vec<wire::ApplicationReport>> {
        let viewer = caller.clone();
        let filter = Arc::new(filter);
        let reports = self.0.core.read_pages(limit, move |core, after| {
            Ok(core.application_reports(&viewer, &filter, after))
        });
        Ok(reports
            .await?
            .into_iter()
            .map(|report| self.0.application_report(caller, report))
            .collect())
    }

    pub(super) async fn attempt(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationAttemptReportRequest,
    ) -> Answer<wire::GetApplicationAttemptReportResponse> {
        let id = request.application_attempt_id.decode();
        let attempt =
            self.0.read_about(id.application, move |core| core.attempt_report(&caller, id)).await?;
        Ok(wire::GetApplicationAttemptReportResponse {
            application_attempt_report: field(self.0.attempt_report(&attempt)),
            ..Default::default()
        })
    }

    pub(super) async fn attempts(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetApplicationAttemptsRequest,
    ) -> Answer<wire::GetApplicationAttemptsResponse> {
        let id = request.application_id.decode();
        let attempts = self.0.read_about(id, move |core| core.attempt_reports(&caller, id)).await?;
        let reports = attempts.iter().map(|attempt| self.0.attempt_report(attempt)).collect();
        Ok(wire::GetApplicationAttemptsResponse {
            application_attempts: reports,
            ..Default::default()
        })
    }

    pub(super) async fn container(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetContainerReportRequest,
    ) -> Answer<wire::GetContainerReportResponse> {
        let id = request.container_id.decode();
        let placed = self
            .0
            .read_about(id.application(), move |core| core.container_report(&caller, id))
            .await?;
        Ok(wire::GetContainerReportResponse {
            container_report: field(self.0.container_report(&placed)),
            ..Default::default()
        })
    }

    pub(super) async fn containers(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetContainersRequest,
    ) -> Answer<wire::GetContainersResponse> {
        let id = request.application_attempt_id.decode();
        self.0.recall(id.application).await?;
        let placed = self
            .0
            .core
            .read_pages(usize::MAX, move |core, after| core.container_reports(&caller, id, after));
        let reports = placed.await?.iter().map(|placed| self.0.container_report(placed)).collect();
        Ok(wire::GetContainersResponse { containers: reports, ..Default::default() })
    }

    pub(super) async fn cluster_metrics(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetClusterMetricsRequest,
    ) -> Answer<wire::GetClusterMetricsResponse> {
        let counts = self.0.core.read(|core| Ok(core.node_counts().clone())).await?;
        Ok(wire::GetClusterMetricsResponse {
            cluster_metrics: field(encode::cluster_metrics(&counts)),
            ..Default::default()
        })
    }

    pub(super) async fn nodes(
        self: Arc<Self>,
        _: Caller,
        request: wire::GetClusterNodesRequest,
    ) -> Answer<wire::GetClusterNodesResponse> {
        let mut states: Vec<NodeState> = request
            .node_states
            .iter()
            .map(|&state| Ok(known(Some(state))?.into()))
            .collect::<Answer<_>>()?;
        states.sort_unstable();
        states.dedup();
        let nodes = self
            .0
            .core
            .read_pages(usize::MAX, move |core, after| Ok(core.node_reports(&states, after)));
        let reports = nodes.await?.iter().map(|node| self.0.node_report(node)).collect();
        Ok(wire::GetClusterNodesResponse { node_reports: reports, ..Default::default() })
    }

    pub(super) async fn queue(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetQueueInfoRequest,
    ) -> Answer<wire::GetQueueInfoResponse> {
        let name = request.queue_name().to_owned();
        let depth = match (request.include_child_queues(), request.recursive()) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        // Hadoop answers for a queue that does not exist with an empty reply, and clients expect
        // it.
        let Some(mut report) = self.0.queue_report(name, depth).await? else {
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

    pub(super) async fn queue_acls(
        self: Arc<Self>,
        caller: Caller,
        _: wire::GetQueueUserAclsInfoRequest,
    ) -> Answer<wire::GetQueueUserAclsInfoResponse> {
        let rights = self.0.core.read(move |core| Ok(core.queue_rights(&caller))).await?;
        let queues = rights.into_iter().map(|rights| {
            wire::get_queue_user_acls_info_response::QueueUserACLInfo {
                queue_name: Some(rights.queue.to_string()),
                user_acls: [
                    (rights.may_submit, QueueACL::SUBMIT_APPLICATIONS),
                    (rights.may_administer, QueueACL::ADMINISTER_QUEUE),
                ]
                .into_iter()
                .filter_map(|(has, right)| enumeration(right).filter(|_| has))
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
    ) -> Answer<wire::GetAllResourceTypeInfoResponse> {
        Ok(wire::GetAllResourceTypeInfoResponse {
            resource_type_info: wire::ResourceTypeInfo::list(&self.0.types),
            ..Default::default()
        })
    }

    pub(super) async fn labels(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetClusterNodeLabelsRequest,
    ) -> Answer<wire::GetClusterNodeLabelsResponse> {
        let mut reply = wire::GetClusterNodeLabelsResponse::new();
        for label in self.0.core.read(|core| Ok(core.scheduler().labels())).await? {
            let name = Some(label.name.to_string());
            let is_exclusive = Some(label.exclusive);
            reply.deprecated_node_labels.extend(name.clone());
            reply.node_labels.push(wire::NodeLabel { name, is_exclusive, ..Default::default() });
        }
        Ok(reply)
    }

    /// No node has any, since the calls that would give it one are refused.
    pub(super) async fn attributes(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetClusterNodeAttributesRequest,
    ) -> Answer<wire::GetClusterNodeAttributesResponse> {
        Ok(wire::GetClusterNodeAttributesResponse::new())
    }

    pub(super) async fn labels_by_node(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetNodesToLabelsRequest,
    ) -> Answer<wire::GetNodesToLabelsResponse> {
        let labelled = self.0.core.read(|core| Ok(core.scheduler().labelled_nodes())).await?;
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
    ) -> Answer<wire::GetLabelsToNodesResponse> {
        let mut by_label: BTreeMap<String, Vec<wire::NodeId>> = BTreeMap::new();
        for (node, label) in self.0.core.read(|core| Ok(core.scheduler().labelled_nodes())).await? {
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
