//! The interface of a policy, and what all of them have in common.

use std::time::Duration;

use spinnery_conf::queues::{Candidate, Ordering};
use spinnery_records::Timestamp;

use super::divisible_drf::DivisibleDemand;
use super::flex::Flex;
use super::mryarn::Mryarn;
use super::qknober::Qknober;
use super::tenants::Tenant;
use super::{ResourceFractions, TOLERANCE, Usage};
use crate::orderings::{Band, Rank};
use crate::wait::WaitKind;

/// A rule for which child of a queue is served next. It reads figures and changes nothing: the
/// engine keeps the children sorted by their ranks, and applies every limit.
pub(crate) trait Policy {
    /// The rank of a child that has its configured minimum and has not waited for `max-wait`.
    /// `hadoop` ranks the child by one of Hadoop's orderings.
    fn rank(&self, child: &ChildState, hadoop: &dyn Fn(Ordering) -> Rank) -> Rank;

    /// Whether a queue inherits this band from its first child.
    fn inherits(&self, _tier: Band) -> bool {
        false
    }

    /// How it chooses among the children in [`Band::Packed`], if it puts any there.
    fn packing(&self) -> Option<&dyn Packing> {
        None
    }

    /// The dominant share that it guarantees to a child with this share under DRF.
    fn guarantee(&self, _drf_share: f64) -> Option<f64> {
        None
    }

    /// The dominant share that it owes to a child now, if the child asks for that much. One that
    /// stays short of it may reserve a node.
    fn owed_share(&self, _child: &ChildState) -> f64 {
        0.0
    }

    /// The fairness that it promises to children that divide `room`. Each comes with its static
    /// share.
    fn bounds(
        &self,
        _room: ResourceFractions,
        _children: &[(DivisibleDemand, f64)],
    ) -> Option<FairnessBounds> {
        None
    }

    fn preemption(&self) -> PreemptionRule {
        PreemptionRule::Rank
    }

    /// Why a child waits, in the policy's own terms.
    fn explain(&self, _comparison: &Comparison) -> Option<Reason> {
        None
    }

    /// What it runs at present, if it chooses among other orderings.
    fn active_candidate(&self) -> Option<Candidate> {
        None
    }
}

/// A way to score containers by how well they suit a node.
pub(crate) trait Packing {
    /// A function from a container's size to its score. The highest wins.
    fn scorer<'a>(&self, offer: NodeOffer<'a>) -> Box<dyn Fn(&ResourceFractions) -> f64 + 'a>;
}

/// The input to [`Packing`]: a node's free room, and the work that waits for it.
pub(crate) struct NodeOffer<'a> {
    pub free: ResourceFractions,
    /// Sizes that wait and would fit.
    pub sizes: &'a [ResourceFractions],
    /// All that is pending in the queue.
    pub pending: ResourceFractions,
}

/// The rule for when one child may preempt a sibling. A configured minimum is always restored, and
/// a child that has waited for `max-wait` always follows [`PreemptionRule::Rank`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PreemptionRule {
    /// If the scheduler's own rules allow it, and the victim would still rank behind the requester.
    Rank,
    /// As for `Rank`, but only for a requester in this band.
    RankInBand(Band),
    /// In place of the scheduler's own rules: up to [`Policy::guarantee`], from those who keep
    /// theirs.
    Guarantee,
}

/// The bounds on unfairness that hold if all children that have demand now had unlimited demand.
pub(crate) struct FairnessBounds {
    /// The widest gap that can open between two weighted dominant shares.
    pub theta: f64,
    /// The lowest value of the knob that guarantees each child its static share.
    pub sharing_incentive_knob: f64,
}

/// The figures of a queue or a user that a policy may use. Shares are dominant shares of the
/// partition.
#[derive(Clone, Copy)]
pub(crate) struct ChildState {
    pub held: f64,
    /// How much it has of its configured minimum, if that is less than all.
    pub part_of_minimum: Option<f64>,
    /// Whether it has held nothing for `max-wait`.
    pub is_overdue: bool,
    pub weight: f64,
    /// What it would have if nothing were shared.
    pub static_share: f64,
    pub drf_share: f64,
    /// Its ledger as it will be after one more quantum.
    pub projected_ledger: Usage,
    /// A tie-break that follows the order of names, and is never the same for two.
    pub position: u64,
}

/// A child that waits and the first of its siblings, which a policy compares to explain the wait.
pub(crate) struct Comparison<'a> {
    pub own: ComparedChild<'a>,
    pub first_sibling: ComparedChild<'a>,
    pub now: Timestamp,
}

/// One of the two children in a [`Comparison`].
pub(crate) struct ComparedChild<'a> {
    /// Its name in a message, such as `queue root.a` or `user ada`.
    pub name: String,
    pub rank: Rank,
    pub(super) tenant: &'a Tenant,
    pub(super) held: f64,
    pub(super) pending: ResourceFractions,
}

/// A policy's explanation of why a child waits.
pub(crate) struct Reason {
    /// The kind of wait. [`WaitKind::NoRoom`] means that the policy favours the child, which only
    /// lacks room.
    pub kind: WaitKind,
    /// A sentence without its subject, which is the child.
    pub text: String,
    /// The parameter that would change it.
    pub parameter: &'static str,
}

/// The policy in force in one queue and partition.
#[derive(Clone, Copy)]
pub(crate) struct EffectivePolicy {
    policy: AnyPolicy,
    quantum: Duration,
}

/// One of the policies, as an enum so that it is `Copy` and needs no allocation.
#[derive(Clone, Copy)]
enum AnyPolicy {
    Fixed(FixedPolicy),
    Flex(Flex),
}

/// A policy that does not change with time, which makes it one that FLEX can run.
#[derive(Clone, Copy)]
pub(super) enum FixedPolicy {
    Hadoop(Hadoop),
    Mryarn(Mryarn),
    Qknober(Qknober),
}

/// One of Hadoop's orderings, applied to users as well as to queues.
#[derive(Clone, Copy)]
pub(super) struct Hadoop(fn() -> Ordering);

pub(super) const DRF: Ordering = Ordering::Drf { size_based_weight: false };

impl Policy for Hadoop {
    fn rank(&self, _: &ChildState, hadoop: &dyn Fn(Ordering) -> Rank) -> Rank {
        hadoop(self.0())
    }
}

impl FixedPolicy {
    pub fn new(candidate: Candidate) -> Self {
        let hadoop = |ordering: fn() -> Ordering| FixedPolicy::Hadoop(Hadoop(ordering));
        match candidate {
            Candidate::Mryarn { floor } => FixedPolicy::Mryarn(Mryarn::new(floor)),
            Candidate::Qknober { knob } => FixedPolicy::Qknober(Qknober::new(knob)),
            Candidate::Drf => hadoop(|| DRF),
            Candidate::Fair => hadoop(|| Ordering::Fair { size_based_weight: false }),
            Candidate::Fifo => hadoop(|| Ordering::Fifo),
            Candidate::Utilization => hadoop(|| Ordering::Utilization),
            Candidate::PriorityUtilization => hadoop(|| Ordering::PriorityUtilization),
        }
    }

    pub fn get(&self) -> &dyn Policy {
        match self {
            FixedPolicy::Hadoop(policy) => policy,
            FixedPolicy::Mryarn(policy) => policy,
            FixedPolicy::Qknober(policy) => policy,
        }
    }
}

impl EffectivePolicy {
    /// The policy that a setting stands for, or `None` for Hadoop's orderings. `chosen` gives
    /// FLEX's last choice.
    pub(super) fn of(
        ordering: &Ordering,
        chosen: impl FnOnce() -> Candidate,
    ) -> Option<EffectivePolicy> {
        let fixed = |candidate| AnyPolicy::Fixed(FixedPolicy::new(candidate));
        let policy = match ordering {
            Ordering::Mryarn(settings) => fixed(Candidate::Mryarn { floor: settings.floor }),
            Ordering::Qknober(settings) => fixed(Candidate::Qknober { knob: settings.knob }),
            Ordering::Flex(settings) => AnyPolicy::Flex(Flex::new(chosen(), settings.goal)),
            _ => return None,
        };
        Some(EffectivePolicy { policy, quantum: ordering.history().quantum })
    }

    pub(super) fn fixed(candidate: Candidate, quantum: Duration) -> EffectivePolicy {
        EffectivePolicy { policy: AnyPolicy::Fixed(FixedPolicy::new(candidate)), quantum }
    }

    pub fn policy(&self) -> &dyn Policy {
        match &self.policy {
            AnyPolicy::Fixed(policy) => policy.get(),
            AnyPolicy::Flex(policy) => policy,
        }
    }

    /// How far decisions look ahead.
    pub fn quantum(&self) -> Duration {
        self.quantum
    }

    /// A child's rank. Those below a configured minimum go first, then those that have waited for
    /// `max-wait`, and then the policy decides.
    pub(super) fn rank(&self, child: &ChildState, hadoop: &dyn Fn(Ordering) -> Rank) -> Rank {
        match child.part_of_minimum {
            Some(part) => child.rank(Band::Minimum, part),
            None if child.is_overdue => child.rank(Band::Starved, 0.0),
            None => self.policy().rank(child, hadoop),
        }
    }

    /// Lifts a queue to the band of its first child, so that no child waits for what a sibling has
    /// used. The queue's own figures still break ties.
    pub fn inherit(&self, own: Rank, beneath: Rank) -> Rank {
        match beneath.band() {
            Some(band) if band == Band::Starved || self.policy().inherits(band) => {
                own.lifted_to(beneath)
            }
            _ => own,
        }
    }

    pub fn explain(&self, comparison: &Comparison) -> Option<Reason> {
        if comparison.own.rank.band() != Some(Band::Starved) {
            return self.policy().explain(comparison);
        }
        let text = "has held nothing for max-wait, and goes first".to_owned();
        Some(Reason { kind: WaitKind::NoRoom, text, parameter: "max-wait" })
    }
}

impl ChildState {
    /// Ranks by `band`, then by `key`, then by dominant share for the weight, then by name.
    pub(super) fn rank(&self, band: Band, key: f64) -> Rank {
        let weighted = if self.weight > 0.0 { self.held / self.weight } else { 1e6 + self.held };
        let figures = [key, weighted].map(|figure| (figure / TOLERANCE).round());
        Rank::in_band(band, figures, self.position)
    }
}

impl Comparison<'_> {
    pub(super) fn is_behind(&self) -> bool {
        self.first_sibling.rank < self.own.rank
    }
}

impl Reason {
    /// The reason for a child that its ledger ranks early.
    pub(super) fn under_served() -> Reason {
        let text = "has less than it could run alone, and is served early as containers end";
        Reason { kind: WaitKind::NoRoom, text: text.to_owned(), parameter: "half-life" }
    }
}

pub(super) fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}
