//! What MRYARN, QKnober and FLEX know, as plain data. The field names are those of the REST reply.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use spinnery_conf::queues::{Candidate, Ordering};
use spinnery_records::Timestamp;

use super::survey::{Seat, Survey};
use super::{Portion, TenantKey};
use crate::Scheduler;
use crate::books::{Child, QueueKey};
use crate::orderings::qknober::promise;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyReport {
    /// Each queue that has one of the three orderings: in the default partition, and again in each
    /// other where it has a ledger.
    pub queues: Vec<QueuePolicy>,
    /// FLEX's latest, the oldest first.
    pub decisions: Vec<FlexDecision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuePolicy {
    pub queue: String,
    /// Empty for the default partition.
    pub label: String,
    pub ordering: String,
    /// Every parameter, as it would be written.
    pub settings: BTreeMap<String, String>,
    /// What FLEX last chose.
    pub active_candidate: Option<String>,
    /// While QKnober runs and there is demand: the widest gap that can open between two children's
    /// weighted dominant shares, if all who ask now had no end of demand.
    pub theta: Option<f64>,
    /// Likewise, the knob from which each of them is guaranteed its own partition.
    pub sharing_incentive_knob: Option<f64>,
    /// Its child queues or its users, by name, as far as they have ever asked for anything.
    pub ledger: Vec<LedgerLine>,
}

/// Shares are dominant shares of the partition, from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerLine {
    /// A queue's full path, or a user's name.
    pub name: String,
    pub is_user: bool,
    /// None while it is idle, as are the next two.
    pub weight: Option<f64>,
    /// The share that is its own if nothing is shared.
    pub partition: Option<f64>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlexDecision {
    /// Counts from 1 since the ResourceManager started.
    pub number: u64,
    pub at_ms: u64,
    /// It holds for this queue, and for those beneath that have the same settings.
    pub queue: String,
    pub label: String,
    pub chosen: String,
    pub predictions: Vec<Prediction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub candidate: String,
    /// On an empty cluster without node boundaries.
    pub dry_run_efficiency: f64,
    /// On the real one, by what the candidate's past epochs have shown.
    pub efficiency: f64,
    /// The worst user's fairness loss.
    pub loss: f64,
}

impl Scheduler {
    /// It reads every busy queue and user, so it is for people and not for every heartbeat.
    pub fn policy_report(&self, now: Timestamp) -> PolicyReport {
        let mut queues = self.queues.all();
        queues.retain(|&queue| self.queues[queue].spec.ordering.is_policy());
        let mut report = PolicyReport {
            queues: Vec::new(),
            decisions: self.flex_decisions().cloned().collect(),
        };
        for (partition, _) in self.cluster.partitions.iter().filter(|_| !queues.is_empty()) {
            let survey = self.survey(partition);
            let seats = survey.seats.iter().map(|seat| (seat.child, seat)).collect();
            let reports =
                queues.iter().map(|&queue| self.queue_policy(queue, &survey, &seats, now));
            report.queues.extend(reports.filter(|it| it.label.is_empty() || !it.ledger.is_empty()));
        }
        report
    }

    /// The last 1,024, the oldest first.
    pub fn flex_decisions(&self) -> impl DoubleEndedIterator<Item = &FlexDecision> {
        self.policies.decisions.iter()
    }

    fn queue_policy(
        &self,
        key: QueueKey,
        survey: &Survey,
        seats: &FxHashMap<Child, &Seat>,
        now: Timestamp,
    ) -> QueuePolicy {
        let (queue, partition) = (&self.queues[key], survey.partition);
        let (ordering, label) = (&queue.spec.ordering, &self.cluster.partitions[partition].label);
        let knob = match self.rule_in(queue, partition.own_lane()).map(|rule| rule.candidate) {
            Some(Candidate::Qknober { knob }) => Some(knob),
            _ => None,
        };
        let promise = knob.zip(seats.get(&Child::Queue(key))).and_then(|(knob, seat)| {
            let children = survey.seats[seat.children.clone()].iter();
            let children: Vec<_> = children.map(|it| (it.thirst(), it.partition)).collect();
            promise(knob, seat.room, &children)
        });
        let line = |name: &str, tenant: TenantKey| {
            let tenant = &self.policies.tenants[tenant];
            let seat = tenant.holder.and_then(|(child, _)| seats.get(&child));
            let used = seat.map(|seat| self.account_of(seat.child, partition).used);
            let total = tenant.ledger.at(now);
            LedgerLine {
                name: name.to_owned(),
                is_user: !queue.is_parent,
                weight: seat.map(|seat| seat.weight),
                partition: seat.map(|seat| seat.partition),
                guarantee: seat.zip(knob).map(|(seat, knob)| knob * seat.fluid_share),
                share: Portion::of(used.unwrap_or_default(), &survey.measure).dominant(),
                used: total.used,
                entitled: total.entitled,
                beta: total.beta(),
            }
        };
        let of_child = |&child: &QueueKey| {
            let name = self.name_of(Child::Queue(child), partition);
            Some(line(&name.queue, *self.policies.by_name.get(&name)?))
        };
        let users = self.policies.users_of(&queue.path, label).filter(|_| !queue.is_parent);
        let mut ledger: Vec<LedgerLine> = queue.children.iter().filter_map(of_child).collect();
        ledger.sort_by(|a, b| a.name.cmp(&b.name));
        ledger.extend(users.map(|(name, tenant)| line(name, tenant)));
        let active = self.tenant(Child::Queue(key), partition).and_then(|tenant| tenant.active);
        QueuePolicy {
            queue: queue.path.to_string(),
            label: label.to_string(),
            ordering: ordering.name().to_owned(),
            settings: ordering
                .settings()
                .into_iter()
                .map(|(name, it)| (name.to_owned(), it))
                .collect(),
            active_candidate: active
                .filter(|_| matches!(ordering, Ordering::Flex(_)))
                .map(|it| it.to_string()),
            theta: promise.as_ref().map(|it| it.theta),
            sharing_incentive_knob: promise.map(|it| it.sharing_incentive_knob),
            ledger,
        }
    }
}
