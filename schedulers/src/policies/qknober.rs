//! QKnober: each child gets a part of its DRF share, and the rest goes to the child that fits a
//! node best.

use spinnery_conf::queues::Ordering;

use super::divisible_drf::{DivisibleDemand, drf_shares};
use super::policy::{ChildState, DRF, FairnessBounds, Packing, percent};
use super::{Comparison, NodeOffer, Policy, PreemptionRule, Reason, ResourceFractions, TOLERANCE};
use crate::orderings::{Band, Rank};
use crate::wait::WaitKind;

/// A node is nearly full when it has room for no more than this many containers of any one size.
const NEARLY_FULL: f64 = 4.0;
/// How many sizes are tried for the room that a container would leave.
const NEXT_SIZES_TRIED: usize = 8;
/// How steeply a resource loses worth when less of it is pending than of another.
const SCARCITY_EXPONENT: i32 = 8;

/// The QKnober policy.
#[derive(Clone, Copy)]
pub(super) struct Qknober {
    /// The fraction of its DRF share that each child is guaranteed. At 1 this is plain DRF.
    knob: f64,
}

impl Qknober {
    pub fn new(knob: f64) -> Self {
        Qknober { knob }
    }

    fn packs(&self) -> bool {
        self.knob < 1.0
    }
}

impl Policy for Qknober {
    /// Among those in [`Band::Packed`] the rank only breaks ties in the score.
    fn rank(&self, child: &ChildState, hadoop: &dyn Fn(Ordering) -> Rank) -> Rank {
        if !self.packs() {
            hadoop(DRF)
        } else if child.held < self.knob * child.drf_share - TOLERANCE {
            child.rank(Band::Guaranteed, 0.0)
        } else {
            child.rank(Band::Packed, 0.0)
        }
    }

    fn inherits(&self, band: Band) -> bool {
        band == Band::Guaranteed && self.packs()
    }

    fn packing(&self) -> Option<&dyn Packing> {
        self.packs().then_some(self)
    }

    fn guarantee(&self, drf_share: f64) -> Option<f64> {
        Some(self.knob * drf_share)
    }

    fn owed_share(&self, child: &ChildState) -> f64 {
        if self.packs() { self.knob * child.drf_share } else { 0.0 }
    }

    /// Children of no weight are promised nothing.
    fn bounds(
        &self,
        room: ResourceFractions,
        children: &[(DivisibleDemand, f64)],
    ) -> Option<FairnessBounds> {
        let (demands, static_shares): (Vec<_>, Vec<f64>) = (children.iter())
            .filter(|(demand, _)| demand.weight > 0.0 && demand.most > 0.0)
            .map(|&(demand, static_share)| (DivisibleDemand { most: 1.0, ..demand }, static_share))
            .unzip();
        let shares = drf_shares(room, &demands);
        let mut rest = room;
        for (demand, share) in demands.iter().zip(&shares) {
            rest = rest - demand.direction * (self.knob * share);
        }
        let gaps =
            demands.iter().map(|demand| demand.direction.times_within(&rest) / demand.weight);
        let knobs = static_shares.iter().zip(&shares).map(|(alone, share)| alone / share);
        Some(FairnessBounds {
            theta: gaps.reduce(f64::max)?,
            sharing_incentive_knob: knobs.fold(0.0, f64::max).min(1.0),
        })
    }

    fn preemption(&self) -> PreemptionRule {
        PreemptionRule::Guarantee
    }

    fn explain(&self, Comparison { own, .. }: &Comparison) -> Option<Reason> {
        let (kind, text) = match own.rank.band()? {
            Band::Guaranteed => {
                let text = "has less than its guarantee, and is served early as containers end";
                (WaitKind::NoRoom, text.to_owned())
            }
            Band::Packed => {
                let text = format!(
                    "holds {} of the cluster and is guaranteed {}, which is {} of its DRF share. \
                     The rest goes to whoever's containers fit a node best",
                    percent(own.held),
                    percent(self.knob * own.tenant.shares.drf_share),
                    self.knob,
                );
                (WaitKind::AboveGuarantee, text)
            }
            _ => return None,
        };
        Some(Reason { kind, text, parameter: "knob" })
    }
}

/// While a node has much room, proportions matter, so the score is the cosine between the container
/// and the free room. A plain dot product would favour large containers whatever their proportions.
///
/// When only a few more containers fit, it matters more what would be stranded, above all of the
/// resource that the pending work needs most, as that one decides when the work ends. Over the
/// random mixes of the simulator's `policies` benchmark, the cosine alone gains nothing, and this
/// about 1%.
impl Packing for Qknober {
    fn scorer<'a>(&self, offer: NodeOffer<'a>) -> Box<dyn Fn(&ResourceFractions) -> f64 + 'a> {
        let free = offer.free;
        if offer.sizes.iter().any(|size| whole_times(size, &free) > NEARLY_FULL) {
            return Box::new(move |size| size.cosine(&free));
        }
        let worth = ResourceFractions(
            offer.pending.direction().0.map(|amount| amount.powi(SCARCITY_EXPONENT)),
        );
        // The cosine only breaks ties.
        Box::new(move |size| part_filled(&offer, &worth, size) + size.cosine(&free) * 1e-5)
    }
}

/// The part of a node's free room that a container fills, with the best size to follow it. Each
/// resource counts for its `worth`.
fn part_filled(offer: &NodeOffer, worth: &ResourceFractions, size: &ResourceFractions) -> f64 {
    let whole = offer.free.dot(worth);
    if whole <= 0.0 || whole_times(size, &offer.free) < 1.0 {
        return 0.0;
    }
    let rest = offer.free - *size;
    let next_sizes = offer.sizes.iter().take(NEXT_SIZES_TRIED);
    let after = next_sizes.map(|next| whole_times(next, &rest) * next.dot(worth));
    (size.dot(worth) + after.fold(0.0, f64::max)) / whole
}

fn whole_times(size: &ResourceFractions, room: &ResourceFractions) -> f64 {
    (size.times_within(room) + 1e-6).floor()
}
