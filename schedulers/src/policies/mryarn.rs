//! MRYARN, based on H-MRF. It serves first the child that has lost most by sharing, and then the
//! one that has used least over time.

use spinnery_conf::queues::Ordering;

use super::policy::{ChildState, percent};
use super::{Comparison, Policy, Reason, TOLERANCE};
use crate::orderings::{Band, Rank};
use crate::wait::WaitKind;

/// The MRYARN policy, with its one parameter that affects ranks.
#[derive(Clone, Copy)]
pub(super) struct Mryarn {
    /// The fraction of its static share that a borrower keeps while it repays.
    floor: f64,
}

impl Mryarn {
    pub fn new(floor: f64) -> Self {
        Mryarn { floor }
    }
}

impl Policy for Mryarn {
    fn rank(&self, child: &ChildState, _: &dyn Fn(Ordering) -> Rank) -> Rank {
        let ChildState { held, static_share, projected_ledger, weight, .. } = *child;
        if held < self.floor * static_share - TOLERANCE {
            child.rank(Band::Floor, held / static_share)
        } else if is_lender(child) {
            child.rank(Band::Lender, projected_ledger.beta())
        } else if weight > 0.0 {
            child.rank(Band::LeastServed, projected_ledger.used / weight)
        } else {
            child.rank(Band::Weightless, projected_ledger.used)
        }
    }

    fn inherits(&self, band: Band) -> bool {
        matches!(band, Band::Floor | Band::Lender)
    }

    fn owed_share(&self, child: &ChildState) -> f64 {
        if is_lender(child) { child.static_share } else { self.floor * child.static_share }
    }

    fn explain(&self, comparison: &Comparison) -> Option<Reason> {
        let Comparison { own, first_sibling, now } = comparison;
        let beta = own.tenant.ledger().at(*now).beta();
        match own.rank.band()? {
            Band::Floor | Band::Lender => Some(Reason::under_served()),
            Band::LeastServed if comparison.is_behind() && beta > 1.0 + TOLERANCE => {
                let kept = self.floor * own.tenant.shares.static_share;
                let text = format!(
                    "is repaying borrowed capacity{}. It has used {beta:.2} times what it could have \
                     run alone, so {} goes first. It holds {} of the cluster, and keeps {}",
                    seconds_to_repay(comparison, kept).map_or(String::new(), about),
                    first_sibling.name,
                    percent(own.held),
                    percent(kept),
                );
                Some(Reason { kind: WaitKind::Repaying, text, parameter: "half-life" })
            }
            _ => None,
        }
    }
}

/// Whether a child has had less than it could have run alone.
fn is_lender(child: &ChildState) -> bool {
    child.projected_ledger.beta() < 1.0 - TOLERANCE
}

/// The time until the borrower's debt is gone or its first sibling has caught up, if the borrower
/// falls to the share `kept` and the sibling takes what that frees.
fn seconds_to_repay(comparison: &Comparison, kept: f64) -> Option<f64> {
    let Comparison { own, first_sibling, now } = comparison;
    let ledger = own.tenant.ledger();
    let total = ledger.at(*now);
    let rates = ledger.rates;
    let held = if own.held > kept { rates.used * kept / own.held } else { rates.used };
    let until_even = ledger.seconds_to_close(total.used - total.entitled, rates.entitled - held);

    let theirs = first_sibling.tenant.ledger();
    let their_rate = theirs.rates.used + (rates.used - held).min(first_sibling.pending.asset());
    let weight = own.tenant.shares.weight;
    let their_weight = first_sibling.tenant.shares.weight;
    let lead = total.used / weight - theirs.at(*now).used / their_weight;
    let until_caught = if lead > 0.0 {
        ledger.seconds_to_close(lead, their_rate / their_weight - held / weight)
    } else {
        None
    };
    until_even.into_iter().chain(until_caught).reduce(f64::min)
}

/// Formats a duration in the largest unit of which it has at least two.
fn about(seconds: f64) -> String {
    let units = [("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)];
    let (name, unit) =
        units.into_iter().find(|(_, unit)| seconds >= 2.0 * unit).unwrap_or(("seconds", 1.0));
    format!(", for about {} more {name}", (seconds / unit).round().max(2.0))
}
