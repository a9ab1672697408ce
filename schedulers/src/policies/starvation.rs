//! The starvation guard, which times two kinds of wait. A tenant whose wait has reached its limit
//! is overdue, and may reserve a node even where the scheduler's settings allow no reservation.
//!
//! A tenant that has asked and held nothing for `max-wait` is also served first.
//!
//! A tenant that has less than its policy owes it is served early already. But that helps only when
//! its container fits somewhere. On a full cluster each container that ends frees a little room,
//! which smaller containers of other tenants take at once, so a large one can be passed over for as
//! long as they keep coming. Such a tenant is overdue after [`MAX_SHORTFALL`]. Its rank does not
//! change.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use spinnery_records::Timestamp;

use super::TenantKey;
use crate::collections::Table;
use crate::invariants::{Check, check_equal, check_same_items};

/// How long a tenant may be short of what its policy owes it. The delay spares a reservation to
/// those that the next few releases serve anyway, and bounds how often a tenant is reindexed.
pub(super) const MAX_SHORTFALL: Duration = Duration::from_secs(5);

/// The waits of one kind, and their deadlines.
#[derive(Default)]
pub(super) struct StarvationGuard {
    waits: Table<TenantKey, Option<Wait>>,
    /// The waits that are not overdue yet.
    deadlines: BTreeSet<(Timestamp, TenantKey)>,
    overdue: usize,
    /// The starts of the waits from before a restart, kept until their tenants ask again.
    restored: FxHashMap<TenantKey, Timestamp>,
}

/// One tenant's wait, which has gone on without a break.
#[derive(Clone, Copy)]
struct Wait {
    since: Timestamp,
    due: Timestamp,
    is_overdue: bool,
}

impl StarvationGuard {
    pub fn is_overdue(&self, key: TenantKey) -> bool {
        self.is_anybody_overdue() && self.waits.at(key).is_some_and(|wait| wait.is_overdue)
    }

    pub fn is_anybody_overdue(&self) -> bool {
        self.overdue > 0
    }

    pub fn waiting_since(&self, key: TenantKey) -> Option<Timestamp> {
        self.waits.at(key).map(|wait| wait.since)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|&(due, _)| due)
    }

    /// Starts or continues a tenant's wait, or with no `max_wait`, ends it. Returns whether the
    /// tenant has ceased to be overdue.
    pub fn watch(&mut self, key: TenantKey, max_wait: Option<Duration>, now: Timestamp) -> bool {
        let before = self.waits.at(key);
        let after = max_wait.map(|max_wait| {
            let since = before.map(|wait| wait.since).or_else(|| self.restored.remove(&key));
            let since = since.unwrap_or(now).min(now);
            Wait { since, due: since + max_wait, is_overdue: false }
        });
        if before.map(|wait| wait.due) == after.map(|wait| wait.due) {
            return false;
        }
        *self.waits.at_mut(key) = after;
        self.deadlines.extend(after.map(|wait| (wait.due, key)));
        let Some(before) = before else { return false };
        self.deadlines.remove(&(before.due, key));
        self.overdue -= usize::from(before.is_overdue);
        before.is_overdue
    }

    /// Marks the next tenant whose wait has reached its limit as overdue, and returns it.
    pub fn pop_due(&mut self, now: Timestamp) -> Option<TenantKey> {
        if self.next_deadline()? > now {
            return None;
        }
        let (_, key) = self.deadlines.pop_first()?;
        self.waits.at_mut(key).as_mut()?.is_overdue = true;
        self.overdue += 1;
        Some(key)
    }

    pub fn check_invariants(&self) -> Check {
        let waits = || self.waits.iter().filter_map(|(key, wait)| Some((key, (*wait)?)));
        let overdue = waits().filter(|(_, wait)| wait.is_overdue).count();
        check_equal("the starvation guard", "overdue tenants", self.overdue, overdue)?;
        let running = waits().filter(|(_, wait)| !wait.is_overdue);
        let deadlines = running.map(|(key, wait)| (wait.due, key));
        check_same_items(
            "the starvation guard",
            "deadlines",
            self.deadlines.iter().copied(),
            deadlines,
        )
    }

    pub fn restore(&mut self, key: TenantKey, since: Timestamp) {
        self.restored.insert(key, since);
    }

    /// Forgets a tenant that is gone, as its key will be used again.
    pub fn forget(&mut self, key: TenantKey) {
        self.restored.remove(&key);
    }

    pub fn has_restored(&self) -> bool {
        !self.restored.is_empty()
    }

    pub fn forget_restored(&mut self) {
        self.restored = FxHashMap::default();
    }
}
