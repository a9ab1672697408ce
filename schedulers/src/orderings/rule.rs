//! What MRYARN, QKnober and FLEX have in common: tiers, the tie rule, and what goes before all.

use spinnery_conf::queues::{Candidate, Ordering};

use super::{Rank, flex, mryarn, qknober, sortable};
use crate::policies::{TOLERANCE, Usage};

/// What one of the three comes to at present, in one queue and partition.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub candidate: Candidate,
    /// FLEX's `max-loss`.
    pub max_loss: Option<f64>,
    /// In seconds.
    pub quantum: f64,
}

macro_rules! tiers {
    ($($(#[$doc:meta])* $tier:ident,)+) => {
        /// In order. All go before every tier of Hadoop's orderings, which FLEX may be running.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Tier { $($(#[$doc])* $tier,)+ }

        const TIERS: &[Tier] = &[$(Tier::$tier,)+];
    };
}

tiers! {
    Minimum,
    /// It has held nothing for `max-wait`.
    Starved,
    BeyondLoss,
    Floor,
    Lender,
    Guaranteed,
    LeastServed,
    Packed,
    Weightless,
}

/// What a rule may know of a queue or a user. Shares are dominant shares of the partition.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub held: f64,
    /// How much it has of its configured minimum, if that is less than all.
    pub part_of_minimum: Option<f64>,
    pub is_starved: bool,
    pub weight: f64,
    /// What it would have if nothing were shared.
    pub partition: f64,
    /// What it would have under DRF.
    pub fluid_share: f64,
    /// Its ledger as it will be after one more quantum.
    pub outlook: Usage,
    /// Follows the order of names, and is never the same for two.
    pub position: u64,
}

impl Rule {
    /// `hadoop` ranks the child by one of Hadoop's orderings.
    pub fn rank(&self, reading: &Reading, hadoop: impl FnOnce(Ordering) -> Rank) -> Rank {
        if let Some(part) = reading.part_of_minimum {
            return reading.rank(Tier::Minimum, part);
        } else if reading.is_starved {
            return reading.rank(Tier::Starved, 0.0);
        } else if let Some(rank) = self.max_loss.and_then(|it| flex::rank_beyond_loss(reading, it))
        {
            return rank;
        }
        let size_based_weight = false;
        match self.candidate {
            Candidate::Mryarn { floor } => mryarn::rank(reading, floor),
            Candidate::Qknober { knob: 1.0 } | Candidate::Drf => {
                hadoop(Ordering::Drf { size_based_weight })
            }
            Candidate::Qknober { knob } => qknober::rank(reading, knob),
            Candidate::Fair => hadoop(Ordering::Fair { size_based_weight }),
            Candidate::Fifo => hadoop(Ordering::Fifo),
            Candidate::Utilization => hadoop(Ordering::Utilization),
            Candidate::PriorityUtilization => hadoop(Ordering::PriorityUtilization),
        }
    }

    /// Lifts a queue to the tier of whoever is first beneath it, so that nobody waits for what a
    /// sibling did. Ties still go by the queue's own figures.
    pub fn inherit(&self, own: Rank, beneath: Rank) -> Rank {
        let is_inherited = match beneath.tier() {
            Some(Tier::Starved) => true,
            Some(Tier::BeyondLoss) => self.max_loss.is_some(),
            Some(Tier::Floor | Tier::Lender) => matches!(self.candidate, Candidate::Mryarn { .. }),
            Some(Tier::Guaranteed) => self.packs(),
            _ => false,
        };
        let lifted =
            Rank { tier: beneath.tier, figures: [beneath.figures[0], own.figures[1]], ..own };
        if is_inherited { lifted.min(own) } else { own }
    }

    pub fn packs(&self) -> bool {
        matches!(self.candidate, Candidate::Qknober { knob } if knob < 1.0)
    }
}

impl Reading {
    /// Ranks by `tier`, then by `key`, then by dominant share for the weight, then by name.
    pub(super) fn rank(&self, tier: Tier, key: f64) -> Rank {
        let weighted = if self.weight > 0.0 { self.held / self.weight } else { 1e6 + self.held };
        let figures = [key, weighted].map(|figure| sortable((figure / TOLERANCE).round()));
        Rank { tier: i64::MIN + tier as i64, figures, seniority: self.position }
    }
}

impl Rank {
    /// None for the ranks of Hadoop's orderings.
    pub fn tier(&self) -> Option<Tier> {
        TIERS.get(usize::try_from(self.tier.abs_diff(i64::MIN)).ok()?).copied()
    }
}
