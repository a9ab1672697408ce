//! Simulated time.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Serialize, Serializer};

/// A duration, or a time since the scenario began, in milliseconds. Files state both in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub u64);

impl Millis {
    pub(crate) const HOUR: Millis = Millis(3_600_000);
    pub(crate) const DAY: Millis = Millis(24 * Millis::HOUR.0);
    /// The longest time that a file may state.
    pub(crate) const LONGEST: Millis = Millis(366 * Millis::DAY.0);

    pub(crate) fn from_seconds(seconds: f64) -> Self {
        Millis((seconds * 1000.0).round() as u64)
    }

    pub(crate) fn rounded_up(duration: Duration) -> Self {
        Millis(u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX))
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Add for Millis {
    type Output = Millis;

    fn add(self, other: Millis) -> Millis {
        Millis(self.0.saturating_add(other.0))
    }
}

impl Sub for Millis {
    type Output = Millis;

    fn sub(self, other: Millis) -> Millis {
        Millis(self.0.saturating_sub(other.0))
    }
}

/// Serializes as seconds, and as an integer if there is no fraction.
impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % 1000 {
            0 => serializer.serialize_u64(self.0 / 1000),
            _ => serializer.serialize_f64(self.seconds()),
        }
    }
}

/// Prints the two largest units, as in `4.2s`, `31m 15s` or `2d 03h`.
impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seconds().round() as u64 {
            ..10 => write!(f, "{}s", (self.seconds() * 10.0).round() / 10.0),
            all @ ..60 => write!(f, "{all}s"),
            all @ ..3600 => write!(f, "{}m {:02}s", all / 60, all % 60),
            all @ ..172_800 => write!(f, "{}h {:02}m", all / 3600, all / 60 % 60),
            all => write!(f, "{}d {:02}h", all / 86_400, all / 3600 % 24),
        }
    }
}
