//! The scheduler's read-only methods.

use std::sync::Arc;
use std::time::Duration;

use spinnery_records::{ApplicationId, ContainerGrant, ContainerId, Latencies, NodeId, Resources};

use super::Scheduler;
use crate::explain::{
    Activity, ApplicationUsage, Blacklists, ClusterUsage, Demand, Explainer, LabelReport,
    NodeUsage, QueueReport,
};
use crate::state::ByTier;
use crate::wait::WaitReason;
use crate::{access, explain, limits};

impl Scheduler {
    /// What the application's first waiting request waits for.
    pub fn why(&self, id: ApplicationId) -> Option<WaitReason> {
        self.waits(id).next()
    }

    /// What each of the application's requests waits for, in the order in which they are served.
    /// One that waits only for the next call of `schedule` is left out.
    pub fn waits(&self, id: ApplicationId) -> impl Iterator<Item = WaitReason> {
        let snapshots = ByTier::new(|tier| self.tiers[tier].snapshot(&self.state));
        Explainer::new(&self.state, snapshots, &self.admission).waits(id)
    }

    /// Recounts every running total and rebuilds every index from the containers, requests and
    /// reservations, and describes the first mismatch. That finds faults such as a double release,
    /// which saturating subtraction would hide.
    ///
    /// It does not panic on a broken state. It reads and sorts all records in one call, so it is
    /// for tests and for an operator's occasional use. A change reaches the ordered indexes at the
    /// next `schedule`, and until then they are left out.
    pub fn check_invariants(&self) -> Result<(), String> {
        self.state.check_invariants()?;
        self.admission.check_invariants(&self.state)?;
        self.tiers.values().try_for_each(|tier| tier.check_invariants(&self.state))
    }

    /// How much more the application could be granted now. This is sent to its ApplicationMaster.
    pub fn headroom(&self, id: ApplicationId) -> Resources {
        limits::headroom(&self.state, id)
    }

    pub fn maximum_allocation(&self) -> Resources {
        self.state.maximum_allocation()
    }

    /// The largest container that an application's queue allows.
    pub fn maximum_allocation_for(&self, id: ApplicationId) -> Resources {
        let leaf = self.state.application(id).map(|app| self.state.applications[app].queue);
        leaf.map_or(self.maximum_allocation(), |leaf| self.state.maximum_allocation_in(leaf))
    }

    pub fn maximum_lifetime(&self, id: ApplicationId) -> Option<Duration> {
        let leaf = self.state.applications[self.state.application(id)?].queue;
        self.state.queues[leaf].spec.lifetimes.maximum
    }

    pub fn has_requests(&self, id: ApplicationId) -> bool {
        let state = &self.state;
        state
            .application(id)
            .is_some_and(|app| state.applications[app].awaited_requests().next().is_some())
    }

    /// Whether a user may submit to a queue. Its administrators may, and nobody may if it is
    /// unknown.
    pub fn may_submit(&self, queue: &str, user: &str, groups: &[String]) -> bool {
        access::may_submit(&self.state, queue, user, groups)
    }

    pub fn may_administer(&self, queue: &str, user: &str, groups: &[String]) -> bool {
        access::may_administer(&self.state, queue, user, groups)
    }

    /// A node's label, or the empty one.
    pub fn node_label(&self, id: &NodeId) -> &str {
        self.state.node_label(id)
    }

    /// Every label that was set, whether its node is there or not. Port 0 is a whole host.
    pub fn labelled_nodes(&self) -> Vec<(NodeId, Arc<str>)> {
        let labels = self.state.cluster.node_labels.iter();
        labels.map(|(id, label)| (id.clone(), label.clone())).collect()
    }

    /// How long each guaranteed container took from its ask to its grant.
    pub fn grant_waits(&self) -> Latencies {
        self.state.grant_waits
    }

    pub fn activity(&self, id: ApplicationId) -> Option<Activity> {
        explain::activity(&self.state, id, self.why(id).map(|wait| wait.kind))
    }

    pub fn cluster_usage(&self) -> ClusterUsage {
        explain::cluster_usage(&self.state)
    }

    /// The usage of the nodes without a label.
    pub fn default_partition_usage(&self) -> ClusterUsage {
        explain::default_partition_usage(&self.state)
    }

    pub fn node_usage(&self, id: &NodeId) -> Option<NodeUsage> {
        explain::node_usage(&self.state, id)
    }

    pub fn containers_on(&self, id: &NodeId) -> Vec<ContainerGrant> {
        explain::containers_on(&self.state, id)
    }

    pub fn container(&self, id: ContainerId) -> Option<ContainerGrant> {
        explain::container(&self.state, id)
    }

    /// Whether a container is an ApplicationMaster's, or `None` unless it is live.
    pub fn is_am(&self, id: ContainerId) -> Option<bool> {
        explain::is_am(&self.state, id)
    }

    /// An application's live containers, in the order of their ids.
    pub fn containers(&self, id: ApplicationId) -> impl Iterator<Item = ContainerGrant> {
        explain::containers(&self.state, id)
    }

    pub fn containers_after(
        &self,
        id: ApplicationId,
        after: Option<ContainerId>,
    ) -> impl Iterator<Item = ContainerGrant> {
        explain::containers_after(&self.state, id, after)
    }

    pub fn application_usage(&self, id: ApplicationId) -> Option<ApplicationUsage> {
        explain::application_usage(&self.state, id)
    }

    /// The cluster's labels by name, without the default partition.
    pub fn labels(&self) -> Vec<LabelReport> {
        explain::labels(&self.state)
    }

    pub fn demand(&self, id: ApplicationId) -> Option<Demand> {
        explain::demand(&self.state, id)
    }

    pub fn blacklists(&self, id: ApplicationId) -> Option<Blacklists> {
        explain::blacklists(&self.state, id)
    }

    pub fn queue_report(&self, name: &str, label: &str) -> Option<QueueReport> {
        explain::queue_report(&self.state, name, label)
    }

    /// Every queue, each before its children.
    pub fn queue_reports(&self, label: &str) -> Vec<QueueReport> {
        explain::queue_reports(&self.state, label)
    }

    /// The paths of a queue and all beneath it, each before its children.
    pub fn queue_paths(&self, name: &str) -> Vec<Arc<str>> {
        explain::queue_paths(&self.state, name)
    }

    pub fn queue_paths_after(&self, path: Option<&str>) -> impl Iterator<Item = &Arc<str>> {
        explain::queue_paths_after(&self.state, path)
    }
}
