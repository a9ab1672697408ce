//! Accounts: the resource totals that applications, users and queues all have.

use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use spinnery_records::Resources;

use super::Container;

/// The totals of an application, a user or a queue, in one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Account {
    pub used: Resources,
    /// The part of `used` that ApplicationMasters hold, and so keep until their applications end.
    pub am_used: Resources,
    pub reserved: Resources,
    /// What has been asked for and not granted, whether reserved or not.
    pub pending: Resources,
    pub containers: usize,
    pub reserved_containers: usize,
    pub pending_containers: u64,
}

impl Account {
    pub fn container(container: &Container) -> Self {
        let used = container.size;
        let am_used = if container.is_am { used } else { Resources::ZERO };
        Account { used, am_used, containers: 1, ..Account::default() }
    }

    pub fn reserved(reserved: Resources) -> Self {
        Account { reserved, reserved_containers: 1, ..Account::default() }
    }

    pub fn pending(size: Resources, count: u32) -> Self {
        let count = count.into();
        Account { pending: size.times(count), pending_containers: count, ..Account::default() }
    }

    /// What is used or reserved, which is what counts against limits and in orderings.
    pub fn held(&self) -> Resources {
        self.used + self.reserved
    }

    /// Whether it has or asks for any container.
    pub fn is_busy(&self) -> bool {
        self.containers > 0 || self.pending_containers > 0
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
