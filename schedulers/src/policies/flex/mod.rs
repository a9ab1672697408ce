//! FLEX: of several orderings, it runs the one that is predicted to serve its goal best.
//!
//! At the start of each epoch `choosers` captures the demand in a `trial`. The trial fills an empty
//! cluster by each candidate in a `dry_run`, corrects the result by a learnt `model`, and chooses.
//!
//! Under `max-loss` the most efficient candidate within it wins, or else the one with the least
//! loss. Under `min-gain` the least loss among those that gain enough wins, or else the most
//! efficient. Efficiencies within 0.01 count as equal, and remaining ties go to the candidate that
//! is listed first. The dry runs have a thread of their own, and placement goes on under the last
//! choice meanwhile.

mod choosers;
mod dry_run;
mod model;
mod saved;
mod trial;

pub(super) use choosers::Choosers;
pub(super) use saved::SavedChooser;
use spinnery_conf::queues::{Candidate, Goal, Ordering};
pub use trial::{Trial, TrialResult};

use super::divisible_drf::DivisibleDemand;
use super::policy::{ChildState, FairnessBounds, FixedPolicy, Packing, percent};
use super::{Comparison, Policy, PreemptionRule, Reason, ResourceFractions, TOLERANCE};
use crate::orderings::{Band, Rank};
use crate::wait::WaitKind;

/// The FLEX policy during one epoch. It delegates to the candidate that was chosen.
#[derive(Clone, Copy)]
pub(super) struct Flex {
    candidate: Candidate,
    active: FixedPolicy,
    /// The limit on loss, or `None` if the goal is `min-gain`.
    max_loss: Option<f64>,
}

impl Flex {
    pub fn new(candidate: Candidate, goal: Goal) -> Self {
        let max_loss = match goal {
            Goal::MaxLoss(most) => Some(most),
            Goal::MinGain(_) => None,
        };
        Flex { candidate, active: FixedPolicy::new(candidate), max_loss }
    }

    fn is_beyond_loss(&self, child: &ChildState) -> bool {
        self.max_loss.is_some_and(|most| child.projected_ledger.beta() < 1.0 - most - TOLERANCE)
    }
}

impl Policy for Flex {
    /// A child that has lost more than `max-loss` goes first, whatever the candidate.
    fn rank(&self, child: &ChildState, hadoop: &dyn Fn(Ordering) -> Rank) -> Rank {
        if self.is_beyond_loss(child) {
            child.rank(Band::BeyondLoss, child.projected_ledger.beta())
        } else {
            self.active.get().rank(child, hadoop)
        }
    }

    fn inherits(&self, band: Band) -> bool {
        (band == Band::BeyondLoss && self.max_loss.is_some()) || self.active.get().inherits(band)
    }

    fn packing(&self) -> Option<&dyn Packing> {
        self.active.get().packing()
    }

    fn guarantee(&self, drf_share: f64) -> Option<f64> {
        self.active.get().guarantee(drf_share)
    }

    fn owed_share(&self, child: &ChildState) -> f64 {
        let by_candidate = self.active.get().owed_share(child);
        if self.is_beyond_loss(child) { child.static_share.max(by_candidate) } else { by_candidate }
    }

    fn bounds(
        &self,
        room: ResourceFractions,
        children: &[(DivisibleDemand, f64)],
    ) -> Option<FairnessBounds> {
        self.active.get().bounds(room, children)
    }

    /// The rule does not depend on the candidate, so that a switch kills nothing.
    fn preemption(&self) -> PreemptionRule {
        PreemptionRule::RankInBand(Band::BeyondLoss)
    }

    fn explain(&self, comparison: &Comparison) -> Option<Reason> {
        let Comparison { own, first_sibling, .. } = comparison;
        let kind = WaitKind::FlexChoice;
        match own.rank.band() {
            Some(Band::BeyondLoss) => Some(Reason::under_served()),
            _ if comparison.is_behind() && first_sibling.rank.band() == Some(Band::BeyondLoss) => {
                let text = format!(
                    "yields to {}, which has lost more by sharing than the {} that is allowed",
                    first_sibling.name,
                    percent(self.max_loss?)
                );
                Some(Reason { kind, text, parameter: "max-loss" })
            }
            None if comparison.is_behind() => {
                let text = format!("comes after {}", first_sibling.name);
                Some(Reason { kind, text, parameter: "candidates" })
            }
            _ => {
                let mut reason = self.active.get().explain(comparison)?;
                // A candidate's own parameter cannot be set under FLEX, so the reason names the
                // goal that led to the choice.
                if reason.parameter != "half-life" {
                    reason.parameter =
                        if self.max_loss.is_some() { "max-loss" } else { "min-gain" };
                }
                Some(reason)
            }
        }
    }

    fn active_candidate(&self) -> Option<Candidate> {
        Some(self.candidate)
    }
}
