//! QKnober: each gets a part of its DRF share, and the rest goes to whoever fits the node best.

use super::{Rank, Reading, Tier};
use crate::policies::{Portion, TOLERANCE, Thirst, share_out};

/// A node is nearly full when it has room for no more than this many containers of any one size.
const NEARLY_FULL: f64 = 4.0;
/// How many sizes are tried for the room that a container would leave.
const FOLLOWERS: usize = 8;
/// How steeply a resource loses worth when less of it is pending than of another.
const URGENCY: i32 = 8;

/// Among those in [`Tier::Packed`] it only breaks ties in [`Packer::score`].
pub(super) fn rank(reading: &Reading, knob: f64) -> Rank {
    let is_short = reading.held < knob * reading.fluid_share - TOLERANCE;
    reading.rank(if is_short { Tier::Guaranteed } else { Tier::Packed }, 0.0)
}

/// Judges containers for one node.
///
/// Proportions matter while there is much room. In the last few places it matters more what would
/// be stranded, above all of the resource that the pending work needs most, as that one decides
/// when the work ends. docs/policies.md has the measurements.
pub(crate) struct Packer<'a> {
    free: Portion,
    /// The sizes that wait, and would fit.
    sizes: &'a [Portion],
    /// What each resource counts for, if the node is nearly full.
    worth: Option<Portion>,
}

impl<'a> Packer<'a> {
    pub fn new(free: Portion, sizes: &'a [Portion], pending: Portion) -> Self {
        let is_nearly_full = sizes.iter().all(|size| whole_times(size, &free) <= NEARLY_FULL);
        let worth =
            is_nearly_full.then(|| Portion(pending.direction().0.map(|it| it.powi(URGENCY))));
        Packer { free, sizes, worth }
    }

    /// The highest wins.
    pub fn score(&self, size: &Portion) -> f64 {
        let alignment = packing_score(size, &self.free);
        let Some(worth) = &self.worth else { return alignment };
        let (rest, whole) = (self.free - *size, self.free.dot(worth));
        let followers = self.sizes.iter().take(FOLLOWERS);
        let after = followers.map(|it| whole_times(it, &rest) * it.dot(worth)).fold(0.0, f64::max);
        let fits = whole > 0.0 && whole_times(size, &self.free) >= 1.0;
        let filled = if fits { (size.dot(worth) + after) / whole } else { 0.0 };
        // Alignment only breaks ties.
        filled + alignment * 1e-5
    }
}

fn whole_times(size: &Portion, room: &Portion) -> f64 {
    (size.times_within(room) + 1e-6).floor()
}

/// How well a container's proportions suit what a node has free. It is the cosine between the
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
