//! Amounts of memory, cores and a site's own countable resources.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Index, IndexMut, Sub, SubAssign};

/// Memory, vcores and up to six types of the site's own. A fixed length keeps the vector `Copy`.
pub const MAX_RESOURCE_TYPES: usize = 8;

/// A resource vector: one amount per resource type, in the order of [`ResourceTypes`].
///
/// Arithmetic saturates, so that no number from a peer can cause a panic. The derived order is
/// lexicographic and serves to break ties; compare sizes with [`Resources::fits_in`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources([u64; MAX_RESOURCE_TYPES]);

impl Resources {
    pub const ZERO: Resources = Resources([0; MAX_RESOURCE_TYPES]);
    pub const UNLIMITED: Resources = Resources([u64::MAX; MAX_RESOURCE_TYPES]);
    pub const MEMORY: usize = 0;
    pub const VCORES: usize = 1;

    pub const fn new(memory_mb: u64, vcores: u64) -> Self {
        let mut amounts = [0; MAX_RESOURCE_TYPES];
        amounts[Self::MEMORY] = memory_mb;
        amounts[Self::VCORES] = vcores;
        Resources(amounts)
    }

    pub const fn memory_mb(&self) -> u64 {
        self.0[Self::MEMORY]
    }

    pub const fn vcores(&self) -> u64 {
        self.0[Self::VCORES]
    }

    pub const fn amounts(&self) -> &[u64; MAX_RESOURCE_TYPES] {
        &self.0
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    /// Whether no amount is above its counterpart in `room`.
    #[inline]
    pub fn fits_in(&self, room: &Resources) -> bool {
        self.0.iter().zip(&room.0).all(|(amount, room)| amount <= room)
    }

    pub fn map(self, each: impl FnMut(u64) -> u64) -> Resources {
        Resources(self.0.map(each))
    }

    pub fn zip_with(self, other: Resources, mut each: impl FnMut(u64, u64) -> u64) -> Resources {
        Resources(std::array::from_fn(|index| each(self.0[index], other.0[index])))
    }

    /// The smaller amount of each type.
    #[inline]
    pub fn each_min(self, other: Resources) -> Resources {
        self.zip_with(other, u64::min)
    }

    /// The larger amount of each type.
    #[inline]
    pub fn each_max(self, other: Resources) -> Resources {
        self.zip_with(other, u64::max)
    }

    #[inline]
    pub fn times(self, count: u64) -> Resources {
        self.map(|amount| amount.saturating_mul(count))
    }
}

impl Index<usize> for Resources {
    type Output = u64;

    fn index(&self, index: usize) -> &u64 {
        &self.0[index]
    }
}

impl IndexMut<usize> for Resources {
    fn index_mut(&mut self, index: usize) -> &mut u64 {
        &mut self.0[index]
    }
}

impl Add for Resources {
    type Output = Resources;

    #[inline]
    fn add(self, other: Resources) -> Resources {
        self.zip_with(other, u64::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Resources;

    #[inline]
    fn sub(self, other: Resources) -> Resources {
        self.zip_with(other, u64::saturating_sub)
    }
}

impl AddAssign for Resources {
    #[inline]
    fn add_assign(&mut self, other: Resources) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    #[inline]
    fn sub_assign(&mut self, other: Resources) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Resources>>(parts: I) -> Resources {
        parts.fold(Resources::ZERO, Add::add)
    }
}

/// Memory and vcores in Hadoop's form. [`ResourceTypes::show`] adds the site's own types.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<memory:{}, vCores:{}>", self.memory_mb(), self.vcores())
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let in_use = self.0.iter().rposition(|&amount| amount > 0).map_or(0, |last| last + 1);
        self.0[..in_use.max(2)].fmt(f)
    }
}

/// The names and units of a cluster's resource types. Memory and vcores come first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceTypes(Vec<ResourceType>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct ResourceType {
    name: String,
    units: String,
}

/// Why a resource type cannot be declared, or an amount cannot be converted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResourceError {
    #[error("there can be at most {MAX_RESOURCE_TYPES} resource types, memory and vcores included")]
    TooManyTypes,
    #[error("the resource type {0:?} is declared already")]
    Duplicate(String),
    #[error("{0:?} is not a unit; the units are p, n, u, m, k, M, G, T, P, Ki, Mi, Gi, Ti and Pi")]
    UnknownUnit(String),
    #[error("{0}{1} is too large")]
    Overflow(u64, String),
}

impl Default for ResourceTypes {
    fn default() -> Self {
        let built_in = [("memory-mb", "Mi"), ("vcores", "")];
        let declare =
            |(name, units): (&str, &str)| ResourceType { name: name.into(), units: units.into() };
        ResourceTypes(built_in.map(declare).into())
    }
}

impl ResourceTypes {
    /// Declares a type, and returns its index in every [`Resources`].
    pub fn declare(&mut self, name: &str, units: &str) -> Result<usize, ResourceError> {
        unit_size(units)?;
        if self.index_of(name).is_some() {
            return Err(ResourceError::Duplicate(name.to_owned()));
        }
        if self.0.len() == MAX_RESOURCE_TYPES {
            return Err(ResourceError::TooManyTypes);
        }
        self.0.push(ResourceType { name: name.to_owned(), units: units.to_owned() });
        Ok(self.0.len() - 1)
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|declared| declared.name == name)
    }

    /// Each type's name and units, in index order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|declared| (declared.name.as_str(), declared.units.as_str()))
    }

    /// Converts an amount in `units` to the units of the type at `index`, rounding down.
    /// An amount without units is in the type's own.
    pub fn convert(&self, index: usize, amount: u64, units: &str) -> Result<u64, ResourceError> {
        if units.is_empty() {
            return Ok(amount);
        }
        let from = unit_size(units)?;
        let to = unit_size(&self.0[index].units)?;
        let converted = if to.is_multiple_of(from) {
            Some(u128::from(amount) / (to / from))
        } else {
            // Both sizes carry the scale of the smallest unit, which would overflow needlessly.
            let common = if from.min(to) >= ONE { ONE } else { 1 };
            u128::from(amount).checked_mul(from / common).map(|scaled| scaled / (to / common))
        };
        converted
            .and_then(|converted| u64::try_from(converted).ok())
            .ok_or_else(|| ResourceError::Overflow(amount, units.to_owned()))
    }

    /// Formats resources as Hadoop's `Resource.toString` does: `<memory:2048, vCores:2,
    /// yarn.io/gpu: 1>`.
    pub fn show(&self, resources: Resources) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            write!(f, "<memory:{}, vCores:{}", resources.memory_mb(), resources.vcores())?;
            for (index, (name, units)) in self.iter().enumerate().skip(2) {
                if resources[index] > 0 {
                    write!(f, ", {name}: {}{units}", resources[index])?;
                }
            }
            f.write_str(">")
        })
    }
}

/// Unit sizes count trillionths, so that the smallest is whole.
const ONE: u128 = 1_000_000_000_000;

fn unit_size(units: &str) -> Result<u128, ResourceError> {
    const DECIMAL: [&str; 10] = ["p", "n", "u", "m", "", "k", "M", "G", "T", "P"];
    const BINARY: [&str; 5] = ["Ki", "Mi", "Gi", "Ti", "Pi"];
    let decimal = DECIMAL.iter().zip(0..).map(|(name, power)| (name, 1000u128.pow(power)));
    let binary = BINARY.iter().zip(1..).map(|(name, power)| (name, ONE * 1024u128.pow(power)));
    decimal
        .chain(binary)
        .find_map(|(name, size)| (*name == units).then_some(size))
        .ok_or_else(|| ResourceError::UnknownUnit(units.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(Resources::new(1, 5) - Resources::new(2, 2), Resources::new(0, 3));
        assert_eq!(Resources::UNLIMITED + Resources::new(1, 1), Resources::UNLIMITED);
    }

    #[test]
    fn a_request_fits_only_if_every_amount_does() {
        assert!(Resources::new(1024, 2).fits_in(&Resources::new(1024, 2)));
        assert!(!Resources::new(512, 3).fits_in(&Resources::new(1024, 2)));
    }

    #[test]
    fn units_convert_as_in_hadoop() {
        let types = ResourceTypes::default();
        assert_eq!(types.convert(Resources::MEMORY, 4, "Gi"), Ok(4096));
        assert_eq!(types.convert(Resources::MEMORY, 4, "G"), Ok(3814));
        assert_eq!(types.convert(Resources::MEMORY, u64::MAX, "Mi"), Ok(u64::MAX));
        assert_eq!(types.convert(Resources::VCORES, 2500, "m"), Ok(2));
        assert!(types.convert(Resources::MEMORY, u64::MAX, "Pi").is_err());
        assert!(types.convert(Resources::MEMORY, 1, "GB").is_err());
    }

    #[test]
    fn a_sites_own_types_are_shown_when_present() {
        let mut types = ResourceTypes::default();
        let gpu = types.declare("yarn.io/gpu", "").unwrap();
        let mut resources = Resources::new(2048, 2);
        assert_eq!(types.show(resources).to_string(), "<memory:2048, vCores:2>");
        resources[gpu] = 1;
        assert_eq!(types.show(resources).to_string(), "<memory:2048, vCores:2, yarn.io/gpu: 1>");
    }
}
