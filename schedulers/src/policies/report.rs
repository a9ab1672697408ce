//! Reports of the state of MRYARN, QKnober and FLEX. The field names are those of the REST reply.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use spinnery_records::Timestamp;

use super::shares::{ShareNode, ShareTree};
use super::{EffectivePolicy, Ranker, ResourceFractions, TenantKey};
use crate::state::{Child, PartitionKey, QueueKey};

/// The state of every queue that has a policy, and FLEX's latest decisions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyReport {
    /// Each queue that has one of the three orderings: in the default partition, and again in each
    /// other where it has a ledger.
    pub queues: Vec<QueuePolicy>,
    /// FLEX's latest decisions, the oldest first.
    pub decisions: Vec<FlexDecision>,
}

/// One queue's policy and its children's ledgers, in one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuePolicy {
    pub queue: String,
    /// Empty for the default partition.
    pub label: String,
    /// Whether this is about the lower tier, which has shares and ledgers of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lower_tier: bool,
    pub ordering: String,
    /// Every parameter, as it would be written.
    pub settings: BTreeMap<String, String>,
    /// What FLEX last chose.
    pub active_candidate: Option<String>,
    /// While QKnober runs and there is demand: the widest gap that can open between two children's
    /// weighted dominant shares, if all who ask now had no end of demand.
    pub theta: Option<f64>,
    /// Under the same conditions, the knob from which each child is guaranteed its static share.
    pub sharing_incentive_knob: Option<f64>,
    /// Its child queues or its users that have ever asked for anything, by name.
    pub ledger: Vec<LedgerLine>,
}

/// The shares and the ledger of one queue or user. Shares are dominant shares of the partition,
/// from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerLine {
    /// A queue's full path, or a user's name.
    pub name: String,
    pub is_user: bool,
    /// Its weight. This and the next two are `None` while it is idle.
    pub weight: Option<f64>,
    /// Its static share: what it would have if nothing were shared. This is not a node partition.
    #[serde(rename = "partition")]
    pub static_share: Option<f64>,
    /// The share that QKnober guarantees it.
    pub guarantee: Option<f64>,
    /// The share that it uses now.
    pub share: f64,
    /// What it was granted (U), and what it could have run alone (E), with decay. Holding all of
    /// one resource for a second adds 1.
    pub used: f64,
    pub entitled: f64,
    /// `used` over `entitled`: below 1 it has lost by sharing, and above 1 it has borrowed.
    pub beta: f64,
}

/// One choice that FLEX has made, with the predictions behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlexDecision {
    /// Counts from 1 since the ResourceManager started.
    pub number: u64,
    pub at_ms: u64,
    /// The topmost queue. The choice also holds for the queues beneath it that have the same
    /// settings.
    pub queue: String,
    pub label: String,
    /// Whether the choice is for the lower tier, whose decisions are numbered apart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lower_tier: bool,
    pub chosen: String,
    pub predictions: Vec<Prediction>,
}

/// FLEX's prediction for one candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub candidate: String,
    /// The efficiency on an empty cluster without node boundaries.
    pub dry_run_efficiency: f64,
    /// The efficiency on the real cluster, corrected by the candidate's past epochs.
    pub efficiency: f64,
    /// The worst user's fairness loss.
    pub loss: f64,
}

impl PolicyReport {
    pub(crate) fn new(ranker: &Ranker, now: Timestamp) -> Self {
        let Ranker { view, policies, .. } = ranker;
        let decisions = policies.choosers.decisions().cloned().collect();
        let mut report = PolicyReport { queues: Vec::new(), decisions };
        if !policies.is_on {
            return report;
        }
        let queues = view.queues.all();
        for partition in view.cluster.partitions.keys_in(policies.tier) {
            let tree = ShareTree::compute(view, &policies.tenants, partition);
            let busy = tree.nodes.iter().map(|node| (node.child, node)).collect();
            for &queue in &queues {
                let Some(effective) =
                    ranker.effective_policy(&view.queues[queue], partition.own_scope())
                else {
                    continue;
                };
                let policy = QueuePolicy::new(ranker, queue, &effective, &tree, &busy, now);
                if partition == PartitionKey::DEFAULT || !policy.ledger.is_empty() {
                    report.queues.push(policy);
                }
            }
        }
        report
    }

    /// This report, followed by that of the lower tier.
    pub(crate) fn with_lower_tier(mut self, lower: PolicyReport) -> Self {
        self.queues.extend(lower.queues);
        self.decisions.extend(lower.decisions);
        self.decisions.sort_by_key(|decision| decision.at_ms);
        self
    }
}

impl QueuePolicy {
    fn new(
        Ranker { view, policies, .. }: &Ranker,
        key: QueueKey,
        effective: &EffectivePolicy,
        tree: &ShareTree,
        busy: &FxHashMap<Child, &ShareNode>,
        now: Timestamp,
    ) -> Self {
        let queue = &view.queues[key];
        let partition = tree.partition;
        let policy = effective.policy();
        let bounds = busy.get(&Child::Queue(key)).and_then(|node| {
            let children = tree.nodes[node.children.clone()].iter();
            let children = children.map(|child| (child.divisible_demand(), child.static_share));
            policy.bounds(node.room, &children.collect::<Vec<_>>())
        });
        let line = |name: &str, tenant: TenantKey| {
            let tenant = &policies.tenants[tenant];
            let node = tenant.holder().and_then(|(child, _)| busy.get(&child));
            let used = node.map(|node| view.account_of(node.child, partition).used);
            let total = tenant.ledger().at(now);
            LedgerLine {
                name: name.to_owned(),
                is_user: !queue.is_parent,
                weight: node.map(|node| node.weight),
                static_share: node.map(|node| node.static_share),
                guarantee: node.and_then(|node| policy.guarantee(node.drf_share)),
                share: ResourceFractions::of(used.unwrap_or_default(), &tree.calculator).dominant(),
                used: total.used,
                entitled: total.entitled,
                beta: total.beta(),
            }
        };
        let of_child = |&child: &QueueKey| {
            let name = view.name_of(Child::Queue(child), partition);
            Some(line(&name.queue, policies.tenants.find(&name)?))
        };
        let mut ledger: Vec<LedgerLine> = queue.children.iter().filter_map(of_child).collect();
        ledger.sort_by(|a, b| a.name.cmp(&b.name));
        if !queue.is_parent {
            let users = policies.tenants.users_of(view.name_of(Child::Queue(key), partition));
            ledger.extend(users.map(|(name, tenant)| line(name, tenant)));
        }
        let tenant = view.tenant_key(Child::Queue(key), partition);
        let has_chosen = tenant.is_some_and(|key| policies.choosers.active(key).is_some());
        let active = if has_chosen { policy.active_candidate() } else { None };
        let settings = queue.spec.ordering.settings().into_iter();
        QueuePolicy {
            queue: queue.path.to_string(),
            label: view.cluster.partitions[partition].label.to_string(),
            is_lower_tier: partition.tier().is_lower(),
            ordering: queue.spec.ordering.name().to_owned(),
            settings: settings.map(|(name, value)| (name.to_owned(), value)).collect(),
            active_candidate: active.map(|candidate| candidate.to_string()),
            theta: bounds.as_ref().map(|bounds| bounds.theta),
            sharing_incentive_knob: bounds.map(|bounds| bounds.sharing_incentive_knob),
            ledger,
        }
    }
}
