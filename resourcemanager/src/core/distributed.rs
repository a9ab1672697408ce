//! Hadoop's distributed scheduling, for clusters that still have Apache's NodeManagers.
//!
//! There an ApplicationMaster (AM) calls a proxy on its node. The proxy keeps the opportunistic
//! asks to itself, grants them on nodes that the ResourceManager has offered, and passes those
//! grants on with the rest of the call. So the core cannot place such containers. It offers only
//! nodes that have room, and records what the proxy has granted as if a node had reported it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::{AllocationSizes, Calculator, DEFAULT_PARTITION};
use spinnery_records::{
    AttemptId, ContainerClass, ContainerGrant, ContainerId, ContainerStatus, ExecutionType,
    ExitStatus, LowerTierSupport, NodeId, NodeState, Resources,
};

use super::application::{Completion, CurrentAttempt, current};
use super::nodes::Node;
use super::reports::page;
use super::{Core, NodeWebAddress, Page, Refusal, RemoteGrant};

/// A proxy numbers its containers downwards from the highest sequence number, and may use the
/// upper half of them. The scheduler counts upwards from 1.
const HIGHEST_REMOTE_SEQUENCE: u64 = (1 << 40) - 1;
const LOWEST_REMOTE_SEQUENCE: u64 = 1 << 39;
const MAX_REMOTE_GRANTS_PER_CALL: usize = 10_000;
/// A proxy does not count room, so this bounds what it can put on one node.
const MAX_LOWER_TIER_CONTAINERS_PER_NODE: usize = 1000;
/// While an AM has yet to fetch this many ends, it is not told of grants that were not recorded. It
/// could otherwise cause them faster than replies deliver them. Their nodes stop them in any case.
const MAX_UNFETCHED_ENDS: usize = 20_000;

/// A node on which a distributed scheduler may grant containers.
#[derive(Debug)]
pub struct OfferedNode {
    pub address: NodeWebAddress,
    pub rack: Arc<str>,
    /// What the lower tier may still take there.
    pub room: Resources,
}

/// What a distributed scheduler must know to grant containers to one attempt.
#[derive(Debug)]
pub struct RemoteGrantRules {
    pub sizes: AllocationSizes,
    pub launch_expiry: Duration,
    /// The container below which it numbers its own.
    pub id_start: ContainerId,
}

impl Core {
    pub fn remote_grant_rules(&self, attempt: AttemptId) -> RemoteGrantRules {
        let maximum = self.scheduler.maximum_allocation_for(attempt.application);
        RemoteGrantRules {
            sizes: AllocationSizes { maximum, ..self.scheduler.plan().allocation },
            launch_expiry: self.settings.launch_expiry,
            id_start: attempt.container(self.epoch, HIGHEST_REMOTE_SEQUENCE),
        }
    }

    /// Up to `limit` nodes with room, the roomiest first, from one page of the nodes. A caller
    /// that takes the pages in turn spreads the containers over the cluster.
    pub fn offered_nodes(&self, after: Option<NodeId>, limit: usize) -> Page<NodeId, OfferedNode> {
        let nodes = self.nodes.after(after.as_ref());
        let mut offer = page(nodes, |node| node.id.clone(), |node| self.offer_of(node));
        offer.items.sort_by_key(|node| Reverse(node.room.memory_mb()));
        offer.items.truncate(limit);
        offer
    }

    fn offer_of(&self, node: &Node) -> Option<OfferedNode> {
        if self.awaits_nodes || !self.takes_remote_grants(node) {
            return None;
        }
        let usage = self.scheduler.node_usage(&node.id)?;
        let room = usage.capacity + usage.slack - usage.used - usage.lower_tier.used;
        let plan = self.scheduler.plan();
        let has_room = match plan.calculator {
            Calculator::Dominant => plan.allocation.minimum.fits_in(&room),
            _ => plan.allocation.minimum.memory_mb() <= room.memory_mb(),
        };
        has_room.then(|| OfferedNode {
            address: NodeWebAddress { id: node.id.clone(), web_port: node.web_port },
            rack: Arc::clone(&node.rack),
            room,
        })
    }

    /// A proxy does not check a queue's access to labels, so labelled nodes are kept from it.
    fn takes_remote_grants(&self, node: &Node) -> bool {
        node.state == NodeState::Running
            && node.lower_tier_support != LowerTierSupport::None
            && self.scheduler.node_label(&node.id) == DEFAULT_PARTITION
    }

    /// Refuses grants that no proxy would make. An AM could send them in a proxy's place.
    pub(super) fn check_remote_grants(
        &self,
        attempt: AttemptId,
        grants: &[RemoteGrant],
    ) -> Result<(), Refusal> {
        if grants.len() > MAX_REMOTE_GRANTS_PER_CALL {
            return Err(Refusal::Rejected(format!(
                "The call reports {} containers from a distributed scheduler; the limit is \
                 {MAX_REMOTE_GRANTS_PER_CALL}",
                grants.len()
            )));
        }
        if grants.is_empty() {
            return Ok(());
        }
        // A proxy rounds up to the minimum, unless the maximum that it was given is less.
        let sizes = self.remote_grant_rules(attempt).sizes;
        let minimum = sizes.minimum.each_min(sizes.maximum);
        for RemoteGrant { id, resources, .. } in grants {
            let is_own = id.attempt == attempt && id.sequence() >= LOWEST_REMOTE_SEQUENCE;
            if !is_own || id.epoch() != u64::from(self.epoch) {
                let reason = format!("The distributed scheduler of {attempt} cannot grant {id}");
                return Err(Refusal::Rejected(reason));
            }
            let maximum = self.scheduler.plan().allocation.maximum;
            if !resources.fits_in(&maximum) {
                let reason = format!("{id} has {resources}; the maximum allocation is {maximum}");
                return Err(Refusal::Rejected(reason));
            }
            if !minimum.fits_in(resources) {
                let reason = format!("{id} has {resources}; the minimum allocation is {minimum}");
                return Err(Refusal::Rejected(reason));
            }
        }
        Ok(())
    }

    /// Why a proxy's grant cannot be recorded, if it cannot. A proxy knows neither the queue's
    /// usage nor of later changes to its settings, so these are no grounds to refuse the call.
    fn obstacle_to(&mut self, grant: &RemoteGrant) -> Option<String> {
        let application = grant.id.application();
        let maximum = self.scheduler.maximum_allocation_for(application);
        if !self.has_place_for_remote_grant(&grant.node) {
            Some(node_takes_no_more(&grant.node))
        } else if !grant.resources.fits_in(&maximum) {
            Some(format!("The queue's maximum allocation is {maximum}"))
        } else if !self.scheduler.allows_in_lower_tier(application, grant.resources) {
            Some("The queue has reached its maximum in the lower tier".into())
        } else {
            None
        }
    }

    /// Apache's nodes queue what does not fit, so a node may be granted more than its room, by up
    /// to its own memory.
    fn has_place_for_remote_grant(&self, id: &NodeId) -> bool {
        let Some(usage) = self.scheduler.node_usage(id) else { return false };
        let excess = (usage.used + usage.lower_tier.used) - (usage.capacity + usage.slack);
        self.nodes.get(id).is_some_and(|node| self.takes_remote_grants(node))
            && usage.lower_tier.containers < MAX_LOWER_TIER_CONTAINERS_PER_NODE
            && excess.memory_mb() < usage.capacity.memory_mb()
    }

    /// Records a proxy's grant. The AM gets it in any case, so one that cannot be recorded is
    /// reported as ended.
    pub(super) fn adopt_remote_grant(&mut self, remote: RemoteGrant) {
        if self.scheduler.launch_stage(remote.id).is_some() {
            return;
        }
        let obstacle = self.obstacle_to(&remote);
        let RemoteGrant { id, node, resources, request } = remote;
        let Some(CurrentAttempt { context, live, .. }) =
            current(&mut self.applications, id.attempt)
        else {
            return;
        };
        let mut grant = ContainerGrant {
            id,
            node,
            user: Arc::clone(&context.user),
            resources,
            request,
            partition: DEFAULT_PARTITION.into(),
            is_am: false,
            class: ContainerClass::Opportunistic,
            version: 0,
            granted_at: self.now,
        };
        let size = if obstacle.is_none() { self.scheduler.recover_container(&grant) } else { None };
        let Some(size) = size else {
            if live.completed.len() >= MAX_UNFETCHED_ENDS {
                return;
            }
            let reason = obstacle.unwrap_or_else(|| node_takes_no_more(&grant.node));
            let status = ContainerStatus {
                execution_type: ExecutionType::Opportunistic,
                ..ContainerStatus::complete(id, ExitStatus::ABORTED, reason)
            };
            return live.completed.push_back(Completion { reported_by: None, status });
        };
        grant.resources = size;
        // The proxy gives the AM its token for the node, and the node must learn of the end.
        if let Some(node) = self.nodes.get(&grant.node) {
            live.nodes.add(node.registration);
        }
        self.note_granted(&grant);
        self.await_launch(&grant);
    }
}

fn node_takes_no_more(node: &NodeId) -> String {
    format!("{node} takes no more opportunistic containers")
}
