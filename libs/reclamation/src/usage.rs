//! Amounts of memory and CPU in use.

use std::iter::Sum;
use std::ops::{Add, Sub};

use spinnery_records::Resources;

/// Memory and CPU that are used, or expected to be. Unlike [`Resources`] it has fractions of a
/// vcore, because that is what most containers leave unused. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub memory_mb: u64,
    /// Thousandths of a vcore.
    pub millivcores: u64,
}

impl Usage {
    pub const ZERO: Usage = Usage { memory_mb: 0, millivcores: 0 };

    /// The use of all of `resources`.
    #[inline]
    pub fn of(resources: Resources) -> Usage {
        Usage {
            memory_mb: resources.memory_mb(),
            millivcores: resources.vcores().saturating_mul(1000),
        }
    }

    /// The same amounts, rounded down to whole vcores.
    #[inline]
    pub fn to_resources(self) -> Resources {
        Resources::new(self.memory_mb, self.millivcores / 1000)
    }

    /// Both amounts times `factor`, rounded to the nearest.
    #[inline]
    pub fn scaled(self, factor: f64) -> Usage {
        Usage {
            memory_mb: scale(self.memory_mb, factor),
            millivcores: scale(self.millivcores, factor),
        }
    }

    /// The smaller amount of each resource.
    #[inline]
    pub fn each_min(self, other: Usage) -> Usage {
        self.zip_with(other, u64::min)
    }

    /// The larger amount of each resource.
    #[inline]
    pub fn each_max(self, other: Usage) -> Usage {
        self.zip_with(other, u64::max)
    }

    #[inline]
    fn zip_with(self, other: Usage, each: impl Fn(u64, u64) -> u64) -> Usage {
        Usage {
            memory_mb: each(self.memory_mb, other.memory_mb),
            millivcores: each(self.millivcores, other.millivcores),
        }
    }
}

/// An amount times `factor`, rounded to the nearest.
#[inline]
pub(crate) fn scale(amount: u64, factor: f64) -> u64 {
    (amount as f64 * factor + 0.5) as u64
}

impl Add for Usage {
    type Output = Usage;

    #[inline]
    fn add(self, other: Usage) -> Usage {
        self.zip_with(other, u64::saturating_add)
    }
}

impl Sub for Usage {
    type Output = Usage;

    #[inline]
    fn sub(self, other: Usage) -> Usage {
        self.zip_with(other, u64::saturating_sub)
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Usage>>(parts: I) -> Usage {
        parts.fold(Usage::ZERO, Add::add)
    }
}
