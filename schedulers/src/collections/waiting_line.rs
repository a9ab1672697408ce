//! A line in which like members are judged once for all.

use std::collections::{BTreeMap, BTreeSet};

/// Members in order, in groups that a limit cannot tell apart. Ten thousand applications that one
/// user has put in one queue then cost a single check.
pub(crate) struct WaitingLine<G, M>(BTreeMap<G, BTreeSet<M>>);

impl<G: Ord, M: Copy + Ord> WaitingLine<G, M> {
    pub fn insert(&mut self, group: G, member: M) {
        self.0.entry(group).or_default().insert(member);
    }

    pub fn remove(&mut self, group: &G, member: &M) {
        if let Some(members) = self.0.get_mut(group) {
            members.remove(member);
            if members.is_empty() {
                self.0.remove(group);
            }
        }
        // An emptied map keeps its last node, which is a kilobyte for each queue.
        if self.0.is_empty() {
            self.0 = BTreeMap::new();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first member that may go. Only the first of each group is asked.
    pub fn first_where(&self, may_go: impl FnMut(&M) -> bool) -> Option<M> {
        self.0.values().filter_map(|members| members.first().copied()).filter(may_go).min()
    }
}

impl<G, M> Default for WaitingLine<G, M> {
    fn default() -> Self {
        WaitingLine(BTreeMap::new())
    }
}
