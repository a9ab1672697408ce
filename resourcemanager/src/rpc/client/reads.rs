//! The clients' calls that only look.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spinnery_protocol::wire::applications_request::Scope;
use spinnery_protocol::wire::queue_acls_reply::Right;
use spinnery_protocol::{enumeration, field, known, wire};
use spinnery_records::{ApplicationState, NodeState, Timestamp};

use super::ClientPort;
use crate::core::{ApplicationFilter, Caller};
use crate::rpc::{Answer, encode};

impl ClientPort {
    pub(super) async fn application(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ApplicationRequest,
    ) -> Answer<wire::ApplicationReply> {
        let (id, viewer) = (request.application.decode(), caller.clone());
        let report =
            self.0.read_about(id, move |core| core.application_report(&viewer, id)).await?;
        Ok(wire::ApplicationReply {
            report: field(self.0.application_report(&caller, report)),
            ..Default::default()
        })
    }

    pub(super) async fn applications(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ApplicationsRequest,
    ) -> Answer<wire::ApplicationsReply> {
        let limit = request.limit.map_or(usize::MAX, |limit| usize::try_from(limit).unwrap_or(0));
        let between = |from: Option<i64>, until: Option<i64>| {
            Timestamp::from_i64(from.unwrap_or(0))..=Timestamp::from_i64(until.unwrap_or(i64::MAX))
        };
        let states = request.states.iter().map(|&state| Ok(known(Some(state))?.into()));
        let filter = ApplicationFilter {
            states: states.collect::<Answer<_>>()?,
            started: between(request.started_from, request.started_until),
            finished: between(request.finished_from, request.finished_until),
            only_viewable: request.scope() == Scope::VIEWABLE,
            users: if request.scope() == Scope::OWN {
                [caller.user.to_string()].into()
            } else {
                BTreeSet::from_iter(request.users)
            },
            kinds: request.kinds.iter().map(|kind| kind.trim().to_lowercase()).collect(),
            queues: BTreeSet::from_iter(request.queues),
            tags: BTreeSet::from_iter(request.tags),
            name: request.name,
        };
        Ok(wire::ApplicationsReply {
            reports: self.list_applications(&caller, filter, limit).await?,
            ..Default::default()
        })
    }

    async fn list_applications(
        &self,
        caller: &Caller,
        filter: ApplicationFilter,
        limit: usize,
    ) -> Answer<Vec<wire::ApplicationReport>> {
        let (viewer, filter) = (caller.clone(), Arc::new(filter));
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
        request: wire::AttemptRequest,
    ) -> Answer<wire::AttemptReply> {
        let id = request.attempt.decode();
        let attempt =
            self.0.read_about(id.application, move |core| core.attempt_report(&caller, id)).await?;
        Ok(wire::AttemptReply {
            report: field(self.0.attempt_report(&attempt)),
            ..Default::default()
        })
    }

    pub(super) async fn attempts(
        self: Arc<Self>,
        caller: Caller,
        request: wire::AttemptsRequest,
    ) -> Answer<wire::AttemptsReply> {
        let id = request.application.decode();
        let attempts = self.0.read_about(id, move |core| core.attempt_reports(&caller, id)).await?;
        let reports = attempts.iter().map(|attempt| self.0.attempt_report(attempt)).collect();
        Ok(wire::AttemptsReply { reports, ..Default::default() })
    }

    pub(super) async fn container(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ContainerRequest,
    ) -> Answer<wire::ContainerReply> {
        let id = request.container.decode();
        let placed = self
            .0
            .read_about(id.application(), move |core| core.container_report(&caller, id))
            .await?;
        Ok(wire::ContainerReply {
            report: field(self.0.container_report(&placed)),
            ..Default::default()
        })
    }

    pub(super) async fn containers(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ContainersRequest,
    ) -> Answer<wire::ContainersReply> {
        let id = request.attempt.decode();
        self.0.recall(id.application).await?;
        let placed = self
            .0
            .core
            .read_pages(usize::MAX, move |core, after| core.container_reports(&caller, id, after));
        let reports = placed.await?.iter().map(|placed| self.0.container_report(placed)).collect();
        Ok(wire::ContainersReply { reports, ..Default::default() })
    }

    pub(super) async fn cluster_metrics(
        self: Arc<Self>,
        _: Caller,
        _: wire::ClusterMetricsRequest,
    ) -> Answer<wire::ClusterMetricsReply> {
        let counts = self.0.core.read(|core| Ok(core.node_counts().clone())).await?;
        Ok(wire::ClusterMetricsReply {
            metrics: field(encode::cluster_metrics(&counts)),
            ..Default::default()
        })
    }

    pub(super) async fn nodes(
        self: Arc<Self>,
        _: Caller,
        request: wire::NodesRequest,
    ) -> Answer<wire::NodesReply> {
        let mut states: Vec<NodeState> = request
            .states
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
        Ok(wire::NodesReply { reports, ..Default::default() })
    }

    pub(super) async fn queue(
        self: Arc<Self>,
        caller: Caller,
        request: wire::QueueRequest,
    ) -> Answer<wire::QueueReply> {
        let name = request.queue().to_owned();
        let depth = match (request.with_children(), request.is_recursive()) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        // Hadoop answers for a queue that does not exist with an empty reply, and clients expect it.
        let Some(mut report) = self.0.queue_report(name, depth).await? else {
            return Ok(wire::QueueReply::new());
        };
        if request.with_applications() {
            let filter = ApplicationFilter {
                states: [ApplicationState::Accepted, ApplicationState::Running].into(),
                queues: [report.path().to_owned()].into(),
                only_viewable: true,
                ..ApplicationFilter::default()
            };
            report.applications = self.list_applications(&caller, filter, usize::MAX).await?;
        }
        Ok(wire::QueueReply { report: field(report), ..Default::default() })
    }

    pub(super) async fn queue_acls(
        self: Arc<Self>,
        caller: Caller,
        _: wire::QueueAclsRequest,
    ) -> Answer<wire::QueueAclsReply> {
        let rights = self.0.core.read(move |core| Ok(core.queue_rights(&caller))).await?;
        let queues = rights.into_iter().map(|rights| wire::queue_acls_reply::Entry {
            queue: Some(rights.queue.to_string()),
            rights: [
                (rights.may_submit, Right::SUBMIT_APPLICATIONS),
                (rights.may_administer, Right::ADMINISTER_QUEUE),
            ]
            .into_iter()
            .filter_map(|(has, right)| enumeration(right).filter(|_| has))
            .collect(),
            ..Default::default()
        });
        Ok(wire::QueueAclsReply { queues: queues.collect(), ..Default::default() })
    }

    pub(super) async fn resource_types(
        self: Arc<Self>,
        _: Caller,
        _: wire::ResourceTypesRequest,
    ) -> Answer<wire::ResourceTypesReply> {
        Ok(wire::ResourceTypesReply {
            types: wire::ResourceType::list(&self.0.types),
            ..Default::default()
        })
    }

    pub(super) async fn labels(
        self: Arc<Self>,
        _: Caller,
        _: wire::LabelsRequest,
    ) -> Answer<wire::LabelsReply> {
        let mut reply = wire::LabelsReply::new();
        for label in self.0.core.read(|core| Ok(core.scheduler().labels())).await? {
            let (name, is_exclusive) = (Some(label.name.to_string()), Some(label.exclusive));
            reply.names.extend(name.clone());
            reply.labels.push(wire::NodeLabel { name, is_exclusive, ..Default::default() });
        }
        Ok(reply)
    }

    /// No node has any, since the calls that would give it one are refused.
    pub(super) async fn attributes(
        self: Arc<Self>,
        _: Caller,
        _: wire::AttributesRequest,
    ) -> Answer<wire::AttributesReply> {
        Ok(wire::AttributesReply::new())
    }

    pub(super) async fn labels_by_node(
        self: Arc<Self>,
        _: Caller,
        _: wire::LabelsByNodeRequest,
    ) -> Answer<wire::LabelsByNodeReply> {
        let labelled = self.0.core.read(|core| Ok(core.scheduler().labelled_nodes())).await?;
        let nodes = labelled.iter().map(|(node, label)| wire::LabelsOfNode {
            node: field(node),
            labels: vec![label.to_string()],
            ..Default::default()
        });
        Ok(wire::LabelsByNodeReply { nodes: nodes.collect(), ..Default::default() })
    }

    pub(super) async fn nodes_by_label(
        self: Arc<Self>,
        _: Caller,
        request: wire::NodesByLabelRequest,
    ) -> Answer<wire::NodesByLabelReply> {
        let mut by_label: BTreeMap<String, Vec<wire::NodeId>> = BTreeMap::new();
        for (node, label) in self.0.core.read(|core| Ok(core.scheduler().labelled_nodes())).await? {
            by_label.entry(label.to_string()).or_default().push((&node).into());
        }
        let labels = (by_label.into_iter())
            .filter(|(label, _)| request.labels.is_empty() || request.labels.contains(label))
            .map(|(label, nodes)| wire::nodes_by_label_reply::Entry {
                label: Some(label),
                nodes,
                ..Default::default()
            });
        Ok(wire::NodesByLabelReply { labels: labels.collect(), ..Default::default() })
    }
}
