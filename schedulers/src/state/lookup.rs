//! Finds records by the names that callers use, and answers simple questions about them.

use spinnery_conf::queues::{DEFAULT_PARTITION, NotFound, SchedulerKind, under_root};
use spinnery_records::{
    ApplicationId, Ask, ContainerClass, ContainerGrant, ContainerId, NodeId, Resources, Timestamp,
};

use super::{
    AppKey, Application, Container, ContainerKey, ContainerTier, LaunchStage, Locality, Node,
    NodeContainer, NodeScope, PartitionKey, Queue, QueueKey, Request, RequestSlot,
    SchedulerRequestKey, State,
};

/// The port that stands for every node on a host.
pub(super) const WHOLE_HOST: u16 = 0;

impl State {
    pub fn application(&self, id: ApplicationId) -> Option<AppKey> {
        self.by_id.get(&id).copied()
    }

    pub fn applications_of(&self, leaf: QueueKey) -> impl Iterator<Item = AppKey> {
        let users = self.queues[leaf].leaf.users.values();
        users.flat_map(|&user| self.users[user].applications.iter().copied())
    }

    pub fn time(&self) -> Timestamp {
        self.now.max(self.noted_time)
    }

    pub fn requests_of(&self, app: AppKey, tier: ContainerTier) -> Vec<RequestSlot> {
        self.applications[app].requests[tier].values().copied().collect()
    }

    /// An application's requests in both tiers.
    pub fn all_requests_of(&self, app: AppKey) -> Vec<RequestSlot> {
        self.applications[app]
            .requests
            .values()
            .flat_map(|requests| requests.values())
            .copied()
            .collect()
    }

    pub fn container_key(&self, id: ContainerId) -> Option<ContainerKey> {
        self.applications[self.application(id.application())?].containers.get(&id).copied()
    }

    pub fn growth_of(&self, key: ContainerKey) -> Option<RequestSlot> {
        let container = &self.containers[key];
        let requests = &self.applications[container.application].requests[container.tier()];
        requests.get(&SchedulerRequestKey::Growth(key)).copied()
    }

    /// The request for a container's promotion, be it automatic or not.
    pub fn promotion_of(&self, key: ContainerKey) -> Option<RequestSlot> {
        let container = &self.containers[key];
        let scheduler_key = match container.class {
            ContainerClass::Guaranteed => return None,
            ContainerClass::BestEffort => SchedulerRequestKey::AutomaticPromotion(key),
            ContainerClass::Opportunistic => SchedulerRequestKey::Promotion(key),
        };
        let requests = &self.applications[container.application].requests;
        requests[ContainerTier::Guaranteed].get(&scheduler_key).copied()
    }

    /// The requests that an application waits for, without the lower tier's copies of those that an
    /// overflow application has in both tiers.
    pub fn distinct_awaited_requests<'a>(
        &'a self,
        application: &'a Application,
    ) -> impl Iterator<Item = &'a Request> + Clone {
        let requests = application.awaited_requests().map(|slot| &self.requests[slot]);
        requests.filter(|request| match request.scheduler_key {
            SchedulerRequestKey::Containers(_, execution_type) => {
                application.tiers_for(execution_type)[0] == request.tier()
            }
            _ => true,
        })
    }

    /// The partition in whose accounts a container is: its node's, in its own tier.
    pub fn partition_of(&self, container: &Container) -> PartitionKey {
        self.cluster.nodes[container.node].partition_in(container.tier())
    }

    pub fn describe(&self, key: ContainerKey) -> ContainerGrant {
        let container = &self.containers[key];
        let node = &self.cluster.nodes[container.node];
        // The label that was asked for may have been removed since.
        let asked = Some(container.asked_partition);
        let asked = asked.filter(|&partition| self.cluster.partitions.contains(partition));
        ContainerGrant {
            id: container.id,
            node: node.id.clone(),
            user: self.users[self.applications[container.application].user].name.clone(),
            resources: container.size,
            request: container.request,
            partition: self.cluster.partitions[asked.unwrap_or(node.partition)].label.clone(),
            is_am: container.is_am,
            class: container.class,
            version: container.version,
            granted_at: container.granted_at,
        }
    }

    /// The queue that a name from a user stands for. Capacity allows a queue's short name if no
    /// other has it, and Fair a path without its `root.`.
    pub fn find_queue(&self, name: &str) -> Result<QueueKey, NotFound> {
        match self.plan.kind {
            SchedulerKind::Fair => self.queues.at_path(&under_root(name)).ok_or(NotFound::Missing),
            _ => self.queues.named(name),
        }
    }

    /// A node's label, or the empty one.
    pub fn node_label(&self, id: &NodeId) -> &str {
        let labels = &self.cluster.node_labels;
        let of_host = || labels.get(&NodeId { host: id.host.clone(), port: WHOLE_HOST });
        labels.get(id).or_else(of_host).map_or(DEFAULT_PARTITION, |label| label)
    }

    /// The partition of a label. As in Hadoop, only the Capacity Scheduler has any but the default.
    pub fn partition_labelled(&self, label: &str) -> PartitionKey {
        if self.plan.kind != SchedulerKind::Capacity {
            return PartitionKey::DEFAULT;
        }
        self.cluster.partition(label).unwrap_or(PartitionKey::DEFAULT)
    }

    pub fn maximum_allocation(&self) -> Resources {
        let largest = if self.nodes_limit_allocations { self.cluster.largest_node } else { None };
        self.plan.allocation.maximum.each_min(largest.unwrap_or(Resources::UNLIMITED))
    }

    pub fn maximum_allocation_in(&self, queue: QueueKey) -> Resources {
        let own = self.queues[queue].spec.maximum_allocation.unwrap_or(Resources::UNLIMITED);
        own.each_min(self.maximum_allocation())
    }

    pub fn partition_for(&self, ask: &Ask) -> PartitionKey {
        self.partition_labelled(ask.partition.as_deref().map_or("", str::trim))
    }

    /// The most that a queue may hold in a scope. When it borrows, only the room in the pool limits
    /// it.
    pub fn maximum_in(&self, queue: &Queue, scope: NodeScope) -> Resources {
        if !scope.borrows() {
            return queue
                .limits
                .get(scope.partition())
                .map_or(Resources::ZERO, |limits| limits.maximum);
        }
        match scope.tier() {
            ContainerTier::Guaranteed => self.cluster.partitions[scope.partition()].capacity,
            ContainerTier::Lower => Resources::UNLIMITED,
        }
    }

    /// How close `node` is to what the request names, if the request may go there at all.
    pub fn locality(&self, request: &Request, node: &Node) -> Option<Locality> {
        let will_do = match request.scheduler_key.container() {
            Some(container) => self.cluster.nodes[self.containers[container].node].id == node.id,
            None => !self.shapes.filter(request.shape).exclusions.excludes(node),
        };
        will_do.then(|| request.locations.locality(node))?
    }

    /// A container's launch stage, or `None` unless it is live.
    pub fn launch_stage(&self, id: ContainerId) -> Option<LaunchStage> {
        let key = self.container_key(id)?;
        let listed = &self.cluster.nodes[self.containers[key].node].containers;
        listed.iter().find(|container| container.key == key).map(|container| container.launch_stage)
    }

    pub fn node_containers(&self, node: &NodeId) -> &[NodeContainer] {
        self.cluster.node(node).map_or(&[], |node| &self.cluster.nodes[node].containers)
    }
}
