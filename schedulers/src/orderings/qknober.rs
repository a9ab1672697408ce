//! QKnober: each gets a part of its DRF share, and the rest goes to whoever fits the node best.

use super::{Rank, Reading, Tier};
use crate::policies::{Portion, TOLERANCE, Thirst, share_out};

/// Among those in [`Tier::Packed`] it only breaks ties in [`packing_score`].
pub(super) fn rank(reading: &Reading, knob: f64) -> Rank {
    let is_short = reading.held < knob * reading.fluid_share - TOLERANCE;
    reading.rank(if is_short { Tier::Guaranteed } else { Tier::Packed }, 0.0)
}

/// How well a container fits what a node has free; the highest wins. It is the cosine between the
/// two, because a plain dot product favours large containers whatever their proportions.
pub(crate) fn packing_score(size: &Portion, free: &Portion) -> f64 {
    let lengths = (size.dot(size) * free.dot(free)).sqrt();
    if lengths > 0.0 { size.dot(free) / lengths } else { 0.0 }
}

/// What a knob promises if all who have demand now had no end of it.
pub(crate) struct Promise {
    /// The widest gap that can open between two weighted dominant shares.
    pub theta: f64,
    /// The knob from which each is guaranteed its own partition.
    pub sharing_incentive_knob: f64,
}

/// `children` pairs each with the dominant share of its partition. Those of no weight are promised
/// nothing.
pub(crate) fn promise(knob: f64, room: Portion, children: &[(Thirst, f64)]) -> Option<Promise> {
    let is_party = |(thirst, _): &&(Thirst, f64)| thirst.weight > 0.0 && thirst.most > 0.0;
    let endless =
        |&(thirst, partition): &(Thirst, f64)| (Thirst { most: 1.0, ..thirst }, partition);
    let (thirsts, partitions): (Vec<_>, Vec<_>) =
        children.iter().filter(is_party).map(endless).unzip();
    let shares = share_out(room, &thirsts);
    let guaranteed = thirsts.iter().zip(&shares).map(|(it, share)| it.direction * (knob * share));
    let rest = guaranteed.fold(room, |rest, guaranteed| rest - guaranteed);
    let gaps = thirsts.iter().map(|it| it.direction.times_within(&rest) / it.weight);
    let knobs = partitions.iter().zip(&shares).map(|(partition, share)| partition / share);
    Some(Promise {
        theta: gaps.reduce(f64::max)?,
        sharing_incentive_knob: knobs.fold(0.0, f64::max).min(1.0),
    })
}
