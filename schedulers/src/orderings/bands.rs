//! The bands into which MRYARN, QKnober and FLEX sort children. They share one scale, so that a
//! queue can take on the band of a child that another policy has ranked.

use super::{Rank, sortable};

macro_rules! bands {
    ($($(#[$doc:meta])* $band:ident,)+) => {
        /// The first part of a [`Rank`] under a policy, in the order of service. All go before
        /// every band of Hadoop's orderings, which FLEX may be running.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Band { $($(#[$doc])* $band,)+ }

        const BANDS: &[Band] = &[$(Band::$band,)+];
    };
}

bands! {
    /// Below its configured minimum.
    Minimum,
    /// It has held nothing for `max-wait`.
    Starved,
    /// It has lost more by sharing than `max-loss`.
    BeyondLoss,
    /// Below `floor` of its static share.
    Floor,
    /// It has had less than it could have run alone.
    Lender,
    /// Below the guaranteed part of its DRF share.
    Guaranteed,
    /// Ordered by its use over time.
    LeastServed,
    /// Ordered for each node by how well its next container fits.
    Packed,
    Weightless,
}

impl Rank {
    pub fn in_band(band: Band, figures: [f64; 2], position: u64) -> Rank {
        Rank {
            band: i64::MIN + band as i64,
            figures: figures.map(sortable),
            creation_order: position,
        }
    }

    /// The policy's band, or `None` for a rank from one of Hadoop's orderings.
    pub fn band(&self) -> Option<Band> {
        BANDS.get(usize::try_from(self.band.abs_diff(i64::MIN)).ok()?).copied()
    }

    /// This rank with the band and the first figure of `other`, if that puts it earlier.
    pub fn lifted_to(self, other: Rank) -> Rank {
        self.min(Rank { band: other.band, figures: [other.figures[0], self.figures[1]], ..self })
    }
}
