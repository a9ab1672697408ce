//! The operations that only read: reports on applications, nodes, queues and the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_conf::Address;
use spinnery_records::{
    ApplicationId, AttemptId, AttemptState, ContainerGrant, ContainerId, ContainerUsage, Latencies,
    NodeId, NodeState, ResourceTypes,
};
use spinnery_schedulers::LabelReport;

use super::{Caller, Result, WebUrls};
use crate::core::{
    ApplicationFilter, ApplicationReport, Attempt, Core, Identity, NodeReport, Page,
    PlacedContainer, QueueRights, Refusal,
};
use crate::driver::CoreHandle;
use crate::history::{EndedContainer, History, Sample};
use crate::time;
use crate::usage::{ReclamationFigures, TotalUse, UsageTable};

/// How many applications' queues one read of the core looks up.
const APPLICATIONS_PER_READ: usize = 512;

/// What reports say of the cluster that stays the same for a whole term.
pub struct ClusterInfo {
    /// The cluster timestamp in the ids of this term's applications.
    pub id: i64,
    pub resource_types: ResourceTypes,
    /// The client address, with the port that it is really bound to.
    pub client_address: Address,
    pub urls: WebUrls,
    pub has_store: bool,
}

/// The half of Hadoop's `ClientRMService` that only reads.
///
/// The reports that several interfaces show have a function each. A page or a REST route with a
/// shape of its own puts it together in [`ReportService::read`], from the core's report functions.
/// Those take the caller's identity, and apply the view ACLs themselves.
pub struct ReportService {
    core: Arc<CoreHandle>,
    info: ClusterInfo,
    usage: Arc<UsageTable>,
    history: Arc<History>,
}

impl ReportService {
    pub fn new(
        core: Arc<CoreHandle>,
        info: ClusterInfo,
        usage: Arc<UsageTable>,
        history: Arc<History>,
    ) -> Self {
        ReportService { core, info, usage, history }
    }

    pub fn info(&self) -> &ClusterInfo {
        &self.info
    }

    pub fn resource_types(&self) -> &ResourceTypes {
        &self.info.resource_types
    }

    pub(super) fn is_active(&self) -> bool {
        self.core.is_active()
    }

    /// Runs `read` between two rounds of the core. It holds up scheduling, so it must be brief.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Core) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T> {
        Ok(self.core.read(read).await?)
    }

    /// Gathers up to `limit` items of a list, a page at a time.
    pub async fn read_pages<Cursor: Send + 'static, T: Send + 'static>(
        &self,
        limit: usize,
        read_after: impl Fn(&Core, Option<Cursor>) -> Result<Page<Cursor, T>, Refusal>
        + Clone
        + Send
        + 'static,
    ) -> Result<Vec<T>> {
        Ok(self.core.read_pages(limit, read_after).await?)
    }

    /// Like [`ReportService::read`], for one application, which is loaded from the store if it has
    /// left the core's memory.
    pub async fn read_application<T: Send + 'static>(
        &self,
        caller: &Caller,
        id: ApplicationId,
        read: impl FnOnce(&Core, &Identity) -> Result<T, Refusal> + Clone + Send + 'static,
    ) -> Result<T> {
        self.read_application_as(caller.identity().clone(), id, read).await
    }

    async fn read_application_as<T: Send + 'static>(
        &self,
        identity: Identity,
        id: ApplicationId,
        read: impl FnOnce(&Core, &Identity) -> Result<T, Refusal> + Clone + Send + 'static,
    ) -> Result<T> {
        let read = move |core: &Core| read(core, &identity);
        match self.core.read(read.clone()).await {
            Err(Refusal::UnknownApplication(_)) => {
                self.core.load_completed(id).await?;
                self.read(read).await
            }
            result => Ok(result?),
        }
    }

    /// A caller who may not view the application gets its report without the details.
    pub async fn application(
        &self,
        caller: &Caller,
        id: ApplicationId,
    ) -> Result<ApplicationReport> {
        self.read_application(caller, id, move |core, user| core.application_report(user, id)).await
    }

    /// The report that the web proxy needs. As in Hadoop it asks in the daemon's name, and leaves
    /// it to the ApplicationMaster whom to admit.
    pub async fn application_for_proxy(
        &self,
        daemon_user: &str,
        id: ApplicationId,
    ) -> Result<ApplicationReport> {
        let read = move |core: &Core, user: &Identity| core.application_report(user, id);
        self.read_application_as(identity_of_daemon(daemon_user), id, read).await
    }

    pub async fn applications(
        &self,
        caller: &Caller,
        filter: ApplicationFilter,
        limit: usize,
    ) -> Result<Vec<ApplicationReport>> {
        let user = caller.identity().clone();
        let filter = Arc::new(filter);
        self.read_pages(limit, move |core, after| {
            Ok(core.application_reports(&user, &filter, after))
        })
        .await
    }

    pub async fn attempt(&self, caller: &Caller, id: AttemptId) -> Result<Attempt> {
        let read = move |core: &Core, user: &Identity| core.attempt_report(user, id);
        self.read_application(caller, id.application, read).await
    }

    pub async fn attempts(&self, caller: &Caller, id: ApplicationId) -> Result<Vec<Attempt>> {
        self.read_application(caller, id, move |core, user| core.attempt_reports(user, id)).await
    }

    pub async fn container(&self, caller: &Caller, id: ContainerId) -> Result<PlacedContainer> {
        let read = move |core: &Core, user: &Identity| core.container_report(user, id);
        self.read_application(caller, id.application(), read).await
    }

    /// One page of an application's running containers.
    pub async fn containers_after(
        &self,
        caller: &Caller,
        id: AttemptId,
        after: Option<ContainerId>,
    ) -> Result<Page<ContainerId, PlacedContainer>> {
        let read = move |core: &Core, user: &Identity| core.container_reports(user, id, after);
        self.read_application(caller, id.application, read).await
    }

    pub async fn containers(&self, caller: &Caller, id: AttemptId) -> Result<Vec<PlacedContainer>> {
        self.core.load_completed(id.application).await?;
        let user = caller.identity().clone();
        self.read_pages(usize::MAX, move |core, after| core.container_reports(&user, id, after))
            .await
    }

    /// What a running container was last measured to use.
    pub fn usage_of(&self, grant: &ContainerGrant) -> Option<ContainerUsage> {
        self.usage.get(&grant.node, grant.id)
    }

    /// What the measured containers of both tiers really use, by the path of each queue that has
    /// any in it or beneath it.
    pub async fn use_by_queue(&self) -> Result<BTreeMap<String, TotalUse>> {
        let applications = Vec::from_iter(self.usage.by_application());
        let mut by_leaf: BTreeMap<Arc<str>, TotalUse> = BTreeMap::new();
        for applications in applications.chunks(APPLICATIONS_PER_READ) {
            let ids: Vec<ApplicationId> = applications.iter().map(|&(id, _)| id).collect();
            let read =
                move |core: &Core| Ok(Vec::from_iter(ids.iter().map(|&id| core.queue_of(id))));
            for (leaf, &(_, used)) in self.read(read).await?.into_iter().zip(applications) {
                if let Some(leaf) = leaf {
                    *by_leaf.entry(leaf).or_default() += used;
                }
            }
        }
        let mut by_queue: BTreeMap<String, TotalUse> = BTreeMap::new();
        for (leaf, used) in by_leaf {
            for path in queue_and_ancestors(&leaf) {
                *by_queue.entry(path.to_owned()).or_default() += used;
            }
        }
        Ok(by_queue)
    }

    /// What a node could reclaim, and what its lower tier really uses.
    pub fn reclamation_of(&self, node: &NodeId) -> ReclamationFigures {
        self.usage.figures_of(node)
    }

    /// The same for the whole cluster. It visits every node, but not in the core.
    pub fn cluster_reclamation(&self) -> ReclamationFigures {
        self.usage.total_figures()
    }

    /// The ended containers of an application that are remembered, failures first.
    pub async fn ended_containers(
        &self,
        caller: &Caller,
        id: ApplicationId,
    ) -> Result<Vec<EndedContainer>> {
        self.read_application(caller, id, move |core, user| core.check_may_view(user, id)).await?;
        Ok(self.history.containers.of(id))
    }

    /// The nodes in these states, or with no states all that are known.
    pub async fn nodes(&self, states: Vec<NodeState>) -> Result<Vec<NodeReport>> {
        self.read_pages(usize::MAX, move |core, after| Ok(core.node_reports(&states, after))).await
    }

    pub async fn node_counts(&self) -> Result<BTreeMap<NodeState, usize>> {
        self.read(|core| Ok(core.node_counts().clone())).await
    }

    pub async fn labels(&self) -> Result<Vec<LabelReport>> {
        self.read(|core| Ok(core.scheduler().labels())).await
    }

    /// Each node that has been given a label, with that label. Port 0 stands for a whole host.
    pub async fn labelled_nodes(&self) -> Result<Vec<(NodeId, Arc<str>)>> {
        self.read(|core| Ok(core.scheduler().labelled_nodes())).await
    }

    pub async fn queue_rights(&self, caller: &Caller) -> Result<Vec<QueueRights>> {
        let user = caller.identity().clone();
        self.read(move |core| Ok(core.queue_rights(&user))).await
    }

    /// The cluster's utilization over the last hour, oldest first.
    pub fn utilization_history(&self) -> Vec<Sample> {
        self.history.utilization.samples()
    }

    /// How long the rounds of the core have taken.
    pub fn round_latencies(&self) -> Latencies {
        self.core.round_latencies()
    }
}

/// The paths from the root down to the queue with this path.
pub fn queue_and_ancestors(path: &str) -> impl Iterator<Item = &str> {
    let ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]);
    ends.map(|end| &path[..end])
}

/// The attempt whose token a report gives to this caller, if any. Whoever holds that token is the
/// ApplicationMaster, so only the submitter of an unmanaged one gets it, until it has registered.
pub fn unmanaged_am_of(caller: &Caller, report: &ApplicationReport) -> Option<AttemptId> {
    let attempt = report.details.as_ref()?.attempt.as_ref()?;
    let is_awaited = report.context.is_unmanaged && attempt.state() == AttemptState::Launched;
    (is_awaited && *caller.user() == report.context.user).then_some(attempt.id)
}

/// The attempt whose ApplicationMaster the reader of this report may call, if there is one. A
/// reader who may not view the application has no details, and so gets no token for it.
pub fn callable_am_of(report: &ApplicationReport) -> Option<AttemptId> {
    let attempt = report.details.as_ref()?.attempt.as_ref()?;
    let has_am = attempt.state() != AttemptState::Scheduled && !attempt.state().has_ended();
    has_am.then_some(attempt.id)
}

/// The seconds until an application is killed, or Hadoop's -1 if its lifetime has no limit.
pub fn remaining_lifetime_seconds(report: &ApplicationReport) -> i64 {
    match report.deadline {
        None => -1,
        Some(_) if report.state.has_ended() => 0,
        Some(deadline) => deadline.since(time::now()).as_secs().try_into().unwrap_or(i64::MAX),
    }
}

fn identity_of_daemon(user: &str) -> Identity {
    Identity { user: user.into(), groups: [].into(), address: std::net::Ipv4Addr::LOCALHOST.into() }
}
