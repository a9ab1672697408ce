//! Finds what a request waits for, with the same checks that placement makes.

use spinnery_records::{ApplicationId, Resources};

use super::keys::Setting;
use super::{deadlock, keys, limit_messages, lower_tier, policies};
use crate::admission::Admission;
use crate::index::Snapshot;
use crate::limits::Limit;
use crate::state::{
    Account, AdmissionState, AppKey, ByTier, NodeKey, PartitionKey, Queue, Request, State,
};
use crate::wait::{WaitKind, WaitReason};
use crate::{limits, node_choice};

const NOT_ACTIVATED: &str = "Application is added to the scheduler and is not yet activated.";
const ACTIVATED: &str = "Application is Activated, waiting for resources to be assigned for AM.";

/// A view of the scheduler that works out reasons for waiting. The order of applications that it
/// reports is as of the last `schedule`.
#[derive(Clone, Copy)]
pub(crate) struct Explainer<'a> {
    state: &'a State,
    snapshots: ByTier<Snapshot<'a>>,
    admission: &'a Admission,
}

impl<'a> Explainer<'a> {
    pub fn new(
        state: &'a State,
        snapshots: ByTier<Snapshot<'a>>,
        admission: &'a Admission,
    ) -> Self {
        Explainer { state, snapshots, admission }
    }

    pub fn waits(self, id: ApplicationId) -> impl Iterator<Item = WaitReason> + use<'a> {
        self.state.application(id).into_iter().flat_map(move |app| {
            let application = &self.state.applications[app];
            let is_active = application.admission_state == AdmissionState::Active;
            let requests = is_active.then(|| application.awaited_requests()).into_iter().flatten();
            let of_requests =
                requests.filter_map(move |slot| self.request_wait(&self.state.requests[slot]));
            self.admission_wait(app).into_iter().chain(of_requests).map(move |mut wait| {
                if application.am.is_awaited || !is_active {
                    let state = if is_active && wait.kind != WaitKind::NoHealthyNode {
                        ACTIVATED
                    } else {
                        NOT_ACTIVATED
                    };
                    wait.hadoop = format!("{state} {}", wait.hadoop).trim_end().to_owned();
                }
                wait
            })
        })
    }

    fn admission_wait(&self, app: AppKey) -> Option<WaitReason> {
        let am = &self.state.applications[app].am;
        let limit = match self.state.applications[app].admission_state {
            AdmissionState::NoAttempt | AdmissionState::Active => return None,
            AdmissionState::NonRunnable => self.admission.check_running_limits(self.state, app),
            AdmissionState::Runnable => match self.lack_of_nodes(am.partition, None) {
                Some(wait) => return Some(wait),
                None => limits::check_am_limits(self.state, app),
            },
        };
        Some(limit_messages::describe_limit(self.state, app, am.partition, am.size, *limit.err()?))
    }

    fn request_wait(&self, request: &Request) -> Option<WaitReason> {
        let app = request.application;
        let scope = request.partition.own_scope();
        let application = &self.state.applications[app];
        let size = self.state.shapes.size(request.shape);
        if let Some(wait) = self
            .lack_of_nodes(request.partition.guaranteed(), Some(request))
            .or_else(|| lower_tier::support_wait(self.state, request))
            .or_else(|| self.reservation_wait(request))
        {
            return Some(wait);
        }
        let maximum =
            limits::check_queue_maximums(self.state, application.queue, scope, size, Account::held)
                .err();
        let is_partition_full = maximum.is_some();
        let own_maximum =
            maximum.filter(|limit| !self.is_whole_partition(limit, request.partition));
        let limit =
            own_maximum.or(limits::check_user_limit(self.state, application.user, scope).err());
        if let Some(wait) = deadlock::deadlock_wait(self.state, request, limit.as_deref()) {
            return Some(wait);
        }
        match limit {
            Some(limit) => Some(limit_messages::describe_limit(
                self.state,
                app,
                request.partition,
                request.size,
                *limit,
            )),
            None => self.room_wait(request, is_partition_full),
        }
    }

    /// Whether `limit` is a queue maximum that covers the whole partition. Such a queue lacks
    /// nodes, and raising its maximum would not help.
    fn is_whole_partition(&self, limit: &Limit, partition: PartitionKey) -> bool {
        let calculator = self.state.cluster.calculator(partition.guaranteed());
        matches!(limit, Limit::QueueMaximum { limit, .. } if calculator.only_counted_types(calculator.total).fits_in(limit))
    }

    fn lack_of_nodes(&self, key: PartitionKey, request: Option<&Request>) -> Option<WaitReason> {
        let partition = &self.state.cluster.partitions[key];
        if self.state.cluster.nodes.len() == 0 {
            let why = "The cluster has no healthy node: none has registered, or all are unhealthy \
                       or lost.";
            let wait = WaitReason::new(WaitKind::NoHealthyNode, why.to_owned());
            return Some(wait.with_hadoop("Skipping AM assignment as cluster resource is empty."));
        }
        if partition.node_sizes.is_empty() {
            let why = match &*partition.label {
                "" => "Every healthy node has a label, and the request names none.".to_owned(),
                label => format!("No healthy node has the label {label}."),
            };
            return Some(WaitReason::new(WaitKind::NoNodeWithLabel, why));
        }
        let request = request?;
        let size = self.state.shapes.size(request.shape);
        if partition.has_node_as_large_as(size) {
            return None;
        }
        let largest = *partition.node_sizes.last_key_value()?.0;
        let lacking =
            self.state.types.iter().enumerate().find(|&(kind, _)| size[kind] > largest[kind]);
        let key = match lacking? {
            (Resources::MEMORY, _) => "yarn.nodemanager.resource.memory-mb".to_owned(),
            (Resources::VCORES, _) => "yarn.nodemanager.resource.cpu-vcores".to_owned(),
            (_, (name, _)) => format!("yarn.nodemanager.resource-type.{name}"),
        };
        let why = format!(
            "No node{} is large enough for {}; the one with the most memory has {}.",
            limit_messages::in_partition(self.state, request.partition.guaranteed()),
            self.state.types.show(request.size),
            self.state.types.show(largest),
        );
        Some(WaitReason::new(WaitKind::NoNodeLargeEnough, why).with_key(key))
    }

    fn reservation_wait(&self, request: &Request) -> Option<WaitReason> {
        let reservations =
            request.reservations.iter().map(|&reservation| &self.state.reservations[reservation]);
        let reservation = reservations.min_by_key(|reservation| !reservation.evicts)?;
        let node = &self.state.cluster.nodes[reservation.node];
        let id = &node.id;
        let size = self.state.types.show(request.size);
        let free = self.state.types.show(node.load(request.tier()).free());
        if reservation.evicts {
            let why = format!("Containers on {id} are being preempted to make room for {size}.");
            return Some(WaitReason::new(WaitKind::Preempting, why));
        }
        let in_tier = if request.tier().is_lower() { " in the lower tier" } else { "" };
        let why =
            format!("Node {id}, which has {free} free{in_tier}, is reserved until it has {size}.");
        Some(self.crowded(request, WaitKind::Reserved, &why))
    }

    /// The reason why a request that no limit of its own stops has no node.
    /// `is_partition_full` says that what is used and reserved leaves no room for the request in the
    /// whole partition.
    fn room_wait(&self, request: &Request, is_partition_full: bool) -> Option<WaitReason> {
        let key = request.partition;
        let size = *self.state.shapes.size(request.shape);
        let partition = &self.state.cluster.partitions[key];
        let snapshot = &self.snapshots[key.tier()];
        let shown = self.state.types.show(request.size);
        let behind = |holder: &str| {
            let why = format!(
                "There is room for {shown}, but what {holder} has left is reserved for larger \
                 requests that are ahead in line."
            );
            Some(policies::in_policy_terms(
                snapshot,
                request,
                self.crowded(request, WaitKind::BehindReservation, &why),
                &why,
            ))
        };
        let needed_support = self.state.shapes.filter(request.shape).exclusions.needed_support;
        let can_run =
            |node: NodeKey| self.state.cluster.nodes[node].lower_tier_support >= needed_support;
        if !partition.available_nodes.nodes_with_room(size).any(can_run) {
            let reservations =
                partition.reservations.values().flat_map(|reservations| reservations.values());
            let mut reserved = reservations.map(|&reservation| {
                &self.state.cluster.nodes[self.state.reservations[reservation].node]
            });
            if reserved.any(|node| size.fits_in(&node.load(key.tier()).free())) {
                return behind("the cluster");
            }
            let why = format!(
                "No node{} has {shown} free.",
                limit_messages::in_partition(self.state, key)
            );
            let mut wait = self.crowded(request, WaitKind::NoRoom, &why);
            if key.tier().is_lower() {
                wait.kind = WaitKind::NoLowerTierRoom;
                wait = lower_tier::with_remedy(self.state, request, wait);
            }
            return Some(policies::in_policy_terms(snapshot, request, wait, &why));
        }
        let is_stalled = |queue: &&Queue| snapshot.index.is_stalled(queue.key, key.own_scope());
        let above = self.state.queues.upward(self.state.applications[request.application].queue);
        match above.map(|(_, queue)| queue).find(is_stalled) {
            Some(queue) => behind(&format!("queue {}", queue.path)),
            None if is_partition_full => behind("the cluster"),
            None => node_choice::node_to_grant(self.state, request, key)
                .is_none()
                .then(|| self.locality_wait(request)),
        }
    }

    /// A wait for others to finish, with how full the cluster is and what the queue has of it.
    fn crowded(&self, request: &Request, kind: WaitKind, why: &str) -> WaitReason {
        let leaf = self.state.applications[request.application].queue;
        let partition = request.partition;
        let queue = &self.state.queues[leaf];
        let root = &self.state.queues[self.state.queues.root];
        let wait = WaitReason::new(
            kind,
            format!(
                "{why} Of {}, {} is in use. Queue {} uses {} and its share is {}.",
                self.state.types.show(self.state.cluster.partitions[partition].capacity),
                self.state.types.show(root.accounts.at(partition).used),
                queue.path,
                self.state.types.show(queue.accounts.at(partition).used),
                self.state.types.show(queue.limits.at(partition).guarantee),
            ),
        );
        // No setting gives more to a queue that has the whole cluster.
        let calculator = self.state.cluster.calculator(partition);
        let could_grow = calculator.share(queue.limits.at(partition).guarantee) < 1.0;
        if could_grow {
            wait.with_key(keys::setting_key(self.state, leaf, Setting::Capacity(partition)))
        } else {
            wait
        }
    }

    fn locality_wait(&self, request: &Request) -> WaitReason {
        let size = self.state.types.show(request.size);
        if let (_, Some(at)) = node_choice::allowed_locality(self.state, request) {
            let why = format!(
                "The hosts that the request names have no room for {size}. It takes a node \
                 farther away in {} ms.",
                at.since(self.state.now).as_millis()
            );
            return WaitReason::new(WaitKind::LocalityDelay, why)
                .with_key(keys::locality_key(self.state));
        }
        if let Some(wait) = lower_tier::backoff_wait(self.state, request) {
            return wait;
        }
        let cause = if request.locations.anywhere {
            "is on the application's blacklist"
        } else {
            "is blacklisted, or outside the hosts and racks that the request insists on"
        };
        WaitReason::new(
            WaitKind::NoAcceptableNode,
            format!("Every node with room for {size} {cause}."),
        )
    }
}
