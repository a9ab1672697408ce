//! The users of a leaf who are out of the index because they were found above their user limit.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::{NodeScope, User, UserKey};

/// One leaf's users who are above their limit. Users of one scope and weight have the same limit,
/// and are sorted by what they hold. So when the limit moves, only the users whom it frees and one
/// more have to be checked.
#[derive(Default)]
pub(crate) struct CappedUsers {
    groups: BTreeMap<Group, BTreeSet<(Shares, UserKey)>>,
    positions: BTreeMap<(UserKey, NodeScope), (Group, Shares)>,
}

/// What users must have in common to have the same limit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    scope: NodeScope,
    weight_bits: u32,
}

/// The bits of a user's two largest shares, which sort as the shares do since none is negative.
type Shares = (u64, u64);

impl CappedUsers {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Adds a user, or moves one who now holds other `shares`.
    pub fn insert(&mut self, key: UserKey, user: &User, scope: NodeScope, shares: (f64, f64)) {
        self.remove(key, scope);
        let group = Group { scope, weight_bits: user.weight.to_bits() };
        let shares = (shares.0.to_bits(), shares.1.to_bits());
        self.positions.insert((key, scope), (group, shares));
        self.groups.entry(group).or_default().insert((shares, key));
    }

    pub fn remove(&mut self, key: UserKey, scope: NodeScope) {
        let Some((group, shares)) = self.positions.remove(&(key, scope)) else { return };
        let Some(members) = self.groups.get_mut(&group) else { return };
        members.remove(&(shares, key));
        if members.is_empty() {
            self.groups.remove(&group);
        }
    }

    /// Each group's scope and users, those who hold least first.
    pub fn groups(&self) -> impl Iterator<Item = (NodeScope, impl Iterator<Item = UserKey>)> {
        let groups = self.groups.iter();
        groups.map(|(group, members)| (group.scope, members.iter().map(|&(_, user)| user)))
    }

    pub fn all(&self) -> Vec<(UserKey, NodeScope)> {
        self.positions.keys().copied().collect()
    }
}
