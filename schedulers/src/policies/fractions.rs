//! Amounts as fractions of a partition, in which the policies do all their arithmetic.

use std::ops::{Add, AddAssign, Mul, Sub};

use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use crate::calculator::ResourceCalculator;

/// Fractions that differ by less than this are taken as equal.
pub(crate) const TOLERANCE: f64 = 1e-9;

/// An amount of resources as a fraction of the partition in each type. Types that the partition
/// lacks, or that the calculator ignores, are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ResourceFractions(pub [f64; MAX_RESOURCE_TYPES]);

impl ResourceFractions {
    pub fn of(resources: Resources, calculator: &ResourceCalculator) -> Self {
        let total = calculator.only_counted_types(calculator.total);
        let mut fractions = ResourceFractions::default();
        for kind in 0..MAX_RESOURCE_TYPES {
            if total[kind] > 0 {
                fractions.0[kind] = resources[kind] as f64 / total[kind] as f64;
            }
        }
        fractions
    }

    pub fn whole(calculator: &ResourceCalculator) -> Self {
        ResourceFractions::of(calculator.total, calculator)
    }

    /// The dominant share.
    pub fn dominant(&self) -> f64 {
        self.0.into_iter().fold(0.0, f64::max)
    }

    /// The asset share: the sum over all resources.
    pub fn asset(&self) -> f64 {
        self.0.iter().sum()
    }

    pub fn dot(&self, other: &ResourceFractions) -> f64 {
        self.0.iter().zip(&other.0).map(|(a, b)| a * b).sum()
    }

    /// How alike two proportions are, from 0 to 1.
    pub fn cosine(&self, other: &ResourceFractions) -> f64 {
        let lengths = (self.dot(self) * other.dot(other)).sqrt();
        if lengths > 0.0 { self.dot(other) / lengths } else { 0.0 }
    }

    /// The same proportions with a dominant share of 1. Zero stays zero.
    pub fn direction(self) -> ResourceFractions {
        let dominant = self.dominant();
        if dominant > 0.0 { self * (1.0 / dominant) } else { self }
    }

    /// How many times this fits in `room`, which for zero is infinite.
    pub fn times_within(&self, room: &ResourceFractions) -> f64 {
        let wanted = self.0.iter().zip(&room.0).filter(|(amount, _)| **amount > 0.0);
        wanted.map(|(amount, room)| room / amount).fold(f64::INFINITY, f64::min)
    }

    pub fn zip_with(
        mut self,
        other: ResourceFractions,
        each: impl Fn(f64, f64) -> f64,
    ) -> ResourceFractions {
        for kind in 0..MAX_RESOURCE_TYPES {
            self.0[kind] = each(self.0[kind], other.0[kind]);
        }
        self
    }
}

impl Add for ResourceFractions {
    type Output = ResourceFractions;

    fn add(self, other: ResourceFractions) -> ResourceFractions {
        self.zip_with(other, |a, b| a + b)
    }
}

impl AddAssign for ResourceFractions {
    fn add_assign(&mut self, other: ResourceFractions) {
        *self = *self + other;
    }
}

/// Subtraction saturates at zero, as that of [`Resources`] does.
impl Sub for ResourceFractions {
    type Output = ResourceFractions;

    fn sub(self, other: ResourceFractions) -> ResourceFractions {
        self.zip_with(other, |a, b| (a - b).max(0.0))
    }
}

impl Mul<f64> for ResourceFractions {
    type Output = ResourceFractions;

    fn mul(self, factor: f64) -> ResourceFractions {
        ResourceFractions(self.0.map(|amount| amount * factor))
    }
}
