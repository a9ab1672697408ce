//! Amounts as fractions of a partition, in which our own orderings do all their arithmetic.

use std::ops::{Add, AddAssign, Mul, Sub};

use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use crate::measure::Measure;

/// Fractions that differ by less than this are taken as equal.
pub(crate) const TOLERANCE: f64 = 1e-9;

/// For each resource that the partition has and the calculator counts, a fraction of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Portion(pub [f64; MAX_RESOURCE_TYPES]);

impl Portion {
    pub fn of(resources: Resources, measure: &Measure) -> Self {
        let total = measure.counted(measure.total);
        let mut portion = Portion::default();
        for kind in 0..MAX_RESOURCE_TYPES {
            if total[kind] > 0 {
                portion.0[kind] = resources[kind] as f64 / total[kind] as f64;
            }
        }
        portion
    }

    pub fn whole(measure: &Measure) -> Self {
        Portion::of(measure.total, measure)
    }

    /// The dominant share.
    pub fn dominant(&self) -> f64 {
        self.0.into_iter().fold(0.0, f64::max)
    }

    /// The asset share: the sum over all resources.
    pub fn asset(&self) -> f64 {
        self.0.iter().sum()
    }

    pub fn dot(&self, other: &Portion) -> f64 {
        self.0.iter().zip(&other.0).map(|(a, b)| a * b).sum()
    }

    /// How alike two proportions are, from 0 to 1.
    pub fn cosine(&self, other: &Portion) -> f64 {
        let lengths = (self.dot(self) * other.dot(other)).sqrt();
        if lengths > 0.0 { self.dot(other) / lengths } else { 0.0 }
    }

    /// The same proportions, with a dominant share of 1; or nothing of nothing.
    pub fn direction(self) -> Portion {
        let dominant = self.dominant();
        if dominant > 0.0 { self * (1.0 / dominant) } else { self }
    }

    /// How many times this fits in `room`, which for nothing is without end.
    pub fn times_within(&self, room: &Portion) -> f64 {
        let wanted = self.0.iter().zip(&room.0).filter(|(amount, _)| **amount > 0.0);
        wanted.map(|(amount, room)| room / amount).fold(f64::INFINITY, f64::min)
    }

    pub fn zip_with(mut self, other: Portion, each: impl Fn(f64, f64) -> f64) -> Portion {
        for kind in 0..MAX_RESOURCE_TYPES {
            self.0[kind] = each(self.0[kind], other.0[kind]);
        }
        self
    }
}

impl Add for Portion {
    type Output = Portion;

    fn add(self, other: Portion) -> Portion {
        self.zip_with(other, |a, b| a + b)
    }
}

impl AddAssign for Portion {
    fn add_assign(&mut self, other: Portion) {
        *self = *self + other;
    }
}

/// Stops at nothing, as [`Resources`] does.
impl Sub for Portion {
    type Output = Portion;

    fn sub(self, other: Portion) -> Portion {
        self.zip_with(other, |a, b| (a - b).max(0.0))
    }
}

impl Mul<f64> for Portion {
    type Output = Portion;

    fn mul(self, factor: f64) -> Portion {
        Portion(self.0.map(|amount| amount * factor))
    }
}
