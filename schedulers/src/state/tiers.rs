//! The two tiers in which containers run, and values that exist once for each.

use std::ops::{Index, IndexMut};

use spinnery_records::{ContainerClass, Tier};

/// The tier that a container runs in, or that a request waits in. An application's [`Tier`] says
/// which of the two it uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ContainerTier {
    #[default]
    Guaranteed,
    /// The best-effort and opportunistic containers, in the room that guaranteed ones leave.
    Lower,
}

/// One value for each [`ContainerTier`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ByTier<T>([T; 2]);

/// The bit that is set in the keys of the lower tier's partitions and shapes.
const LOWER_BIT: u32 = 1 << 31;

impl ContainerTier {
    /// Both tiers, in the order in which they are served.
    pub const BOTH: [ContainerTier; 2] = [ContainerTier::Guaranteed, ContainerTier::Lower];

    pub fn of(class: ContainerClass) -> Self {
        if class.is_guaranteed() { ContainerTier::Guaranteed } else { ContainerTier::Lower }
    }

    /// The tiers in which an application of this tier waits for the containers that it asks for as
    /// guaranteed.
    pub fn used_by(tier: Tier) -> &'static [ContainerTier] {
        match tier {
            Tier::Guaranteed => &[ContainerTier::Guaranteed],
            Tier::Overflow => &ContainerTier::BOTH,
            Tier::BestEffort => &[ContainerTier::Lower],
        }
    }

    pub fn is_lower(self) -> bool {
        self == ContainerTier::Lower
    }

    pub fn other(self) -> Self {
        if self.is_lower() { ContainerTier::Guaranteed } else { ContainerTier::Lower }
    }

    /// The tier that [`ContainerTier::put_in`] has put in a key.
    pub(super) fn in_key(key: u32) -> Self {
        if key & LOWER_BIT == 0 { ContainerTier::Guaranteed } else { ContainerTier::Lower }
    }

    /// A key with this tier in its highest bit.
    pub(super) fn put_in(self, key: u32) -> u32 {
        if self.is_lower() { key | LOWER_BIT } else { key & !LOWER_BIT }
    }
}

impl<T> ByTier<T> {
    pub fn new(of_tier: impl FnMut(ContainerTier) -> T) -> Self {
        ByTier(ContainerTier::BOTH.map(of_tier))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }

    /// A mutable reference to one part of each value.
    pub fn each_mut<'a, U>(&'a mut self, part: impl FnMut(&'a mut T) -> U) -> ByTier<U> {
        ByTier(self.0.each_mut().map(part))
    }
}

impl<T> Index<ContainerTier> for ByTier<T> {
    type Output = T;

    fn index(&self, tier: ContainerTier) -> &T {
        &self.0[tier as usize]
    }
}

impl<T> IndexMut<ContainerTier> for ByTier<T> {
    fn index_mut(&mut self, tier: ContainerTier) -> &mut T {
        &mut self.0[tier as usize]
    }
}
