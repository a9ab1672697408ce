//! The nodes that have evicted an application's containers lately, and those that it backs off.
//!
//! A node that keeps evicting has less room than it reports, and each container that is sent there
//! again loses its work. The back-off is soft in two ways. It ends after a set time without an
//! eviction, and it never covers more than half of the nodes, so a small cluster does not stall.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spinnery_records::{NodeId, Timestamp};

use crate::work;

/// After this many evictions on one node, an application backs off it.
pub(crate) const EVICTIONS_BEFORE_BACKOFF: u32 = 3;
/// The most nodes that one application backs off, which keeps its shapes cheap to compare.
const MOST_BACKED_OFF: usize = 64;

/// One application's evictions.
#[derive(Default)]
pub(crate) struct Evictions {
    /// How many there have ever been.
    pub total: u64,
    recent: BTreeMap<NodeId, RecentEvictions>,
    /// The nodes that its lower-tier containers are kept off. It is never an empty set.
    backed_off: Option<Arc<BTreeSet<NodeId>>>,
    /// When the timer that reviews `backed_off` is due.
    pub(super) review_at: Option<Timestamp>,
}

/// The evictions on one node, which are forgotten together.
#[derive(Default)]
struct RecentEvictions {
    count: u32,
    expires_at: Timestamp,
}

impl Evictions {
    pub fn backed_off(&self) -> Option<&Arc<BTreeSet<NodeId>>> {
        self.backed_off.as_ref()
    }

    /// When the evictions on a node are forgotten.
    pub fn expiry_of(&self, node: &NodeId) -> Option<Timestamp> {
        self.recent.get(node).map(|recent| recent.expires_at)
    }

    /// When the first back-off ends.
    pub(super) fn next_expiry(&self) -> Option<Timestamp> {
        self.backed_off()?.iter().filter_map(|node| self.expiry_of(node)).min()
    }

    /// Records an eviction on one of `node_count` nodes, and returns whether that starts a
    /// back-off.
    pub(super) fn record(
        &mut self,
        node: &NodeId,
        node_count: usize,
        now: Timestamp,
        expires_at: Timestamp,
    ) -> bool {
        self.total += 1;
        if expires_at <= now {
            return false;
        }
        let recent = self.recent.entry(node.clone()).or_default();
        recent.count = if recent.expires_at > now { recent.count.saturating_add(1) } else { 1 };
        recent.expires_at = expires_at;
        let backed_off = self.backed_off.as_ref();
        let starts = recent.count >= EVICTIONS_BEFORE_BACKOFF
            && !backed_off.is_some_and(|nodes| nodes.contains(node))
            && backed_off.map_or(0, |nodes| nodes.len()) < MOST_BACKED_OFF.min(node_count / 2);
        if starts {
            Arc::make_mut(self.backed_off.get_or_insert_default()).insert(node.clone());
        }
        starts
    }

    /// Forgets the evictions that have expired, and returns whether that ends a back-off.
    pub(super) fn expire(&mut self, now: Timestamp) -> bool {
        work::count(self.recent.len() / 8);
        self.recent.retain(|_, recent| recent.expires_at > now);
        let Some(nodes) = &mut self.backed_off else { return false };
        if nodes.iter().all(|node| self.recent.contains_key(node)) {
            return false;
        }
        Arc::make_mut(nodes).retain(|node| self.recent.contains_key(node));
        self.backed_off.take_if(|nodes| nodes.is_empty());
        true
    }
}
