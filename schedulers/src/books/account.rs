//! What applications, users and queues have in common: totals, and a place in line.

use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use spinnery_records::Resources;

use super::{Container, Wants};
use crate::collections::Lineup;
use crate::orderings::Rank;

/// The totals of an application, a user or a queue, in one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Account {
    pub used: Resources,
    /// The part of `used` that ApplicationMasters hold, and so keep until their applications end.
    pub am_used: Resources,
    pub reserved: Resources,
    /// Asked for and not granted, whether reserved or not.
    pub pending: Resources,
    pub containers: usize,
    pub reserved_containers: usize,
    pub pending_containers: u64,
}

impl Account {
    pub fn container(container: &Container) -> Self {
        let used = container.size();
        let am_used = if container.is_master { used } else { Resources::ZERO };
        Account { used, am_used, containers: 1, ..Account::default() }
    }

    pub fn reserved(reserved: Resources) -> Self {
        Account { reserved, reserved_containers: 1, ..Account::default() }
    }

    pub fn pending(size: Resources, count: u32) -> Self {
        let count = count.into();
        Account { pending: size.times(count), pending_containers: count, ..Account::default() }
    }

    /// What counts against limits and in orderings.
    pub fn held(&self) -> Resources {
        self.used + self.reserved
    }

    pub fn demand(&self) -> Resources {
        self.used + self.pending
    }
}

impl AddAssign<&Account> for Account {
    fn add_assign(&mut self, other: &Account) {
        self.used += other.used;
        self.am_used += other.am_used;
        self.reserved += other.reserved;
        self.pending += other.pending;
        self.containers += other.containers;
        self.reserved_containers += other.reserved_containers;
        self.pending_containers += other.pending_containers;
    }
}

impl SubAssign<&Account> for Account {
    fn sub_assign(&mut self, other: &Account) {
        self.used -= other.used;
        self.am_used -= other.am_used;
        self.reserved -= other.reserved;
        self.pending -= other.pending;
        self.containers -= other.containers;
        self.reserved_containers -= other.reserved_containers;
        self.pending_containers -= other.pending_containers;
    }
}

impl<'a> Sum<&'a Account> for Account {
    fn sum<I: Iterator<Item = &'a Account>>(parts: I) -> Account {
        let mut total = Account::default();
        parts.for_each(|part| total += part);
        total
    }
}

/// One level of the line for one lane: who waits beneath, and where their owner stands above.
pub(crate) struct Standing<K, M> {
    pub members: Lineup<K, M>,
    /// The owner's key in the lineup above, while it is in it.
    pub filed: Option<Rank>,
    /// A limit was found to stop every member, so the owner stays out of the lineup above.
    pub blocked: bool,
}

impl<K, M> Standing<K, M> {
    /// Notes the owner's new place in the lineup above, and returns the key it had there.
    pub fn move_to(&mut self, place: &Option<(Rank, Wants)>) -> Option<Rank> {
        std::mem::replace(&mut self.filed, place.as_ref().map(|(rank, _)| *rank))
    }
}

impl<K, M> Default for Standing<K, M> {
    fn default() -> Self {
        Standing { members: Lineup::default(), filed: None, blocked: false }
    }
}
