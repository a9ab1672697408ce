//! A waiting list in which one check of a limit stands for many members.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use crate::work;

/// An ordered list of members that wait for two kinds of limit, each member with a class and a
/// user. A queue's limit gives the same answer for all members of a class, and a user's limit for
/// all that the user has in a class.
///
/// So ten thousand applications of one user cost a single check, and so do ten thousand users
/// behind their queue's limit. A user who is at the user's own limit is parked, and costs nothing
/// until unparked.
pub(crate) struct WaitingLine<C, U, M> {
    members: BTreeMap<U, BTreeMap<C, BTreeSet<M>>>,
    /// By class, the first member of each user who is not parked there.
    heads: BTreeMap<C, BTreeSet<M>>,
}

/// One iteration over a [`WaitingLine`]. Limits must only tighten while it lasts.
pub(crate) struct Pass<C, M>(BinaryHeap<Reverse<(M, C)>>);

impl<C: Copy + Ord, U: Ord, M: Copy + Ord> WaitingLine<C, U, M> {
    pub fn insert(&mut self, class: C, user: U, member: M) {
        let own = self.members.entry(user).or_default().entry(class).or_default();
        let earlier = own.first().copied();
        own.insert(member);
        let first = own.first().copied();
        if earlier.is_none_or(|earlier| self.remove_head(class, &earlier)) {
            self.heads.entry(class).or_default().extend(first);
        }
    }

    pub fn remove(&mut self, class: C, user: &U, member: &M) {
        let Some(classes) = self.members.get_mut(user) else { return };
        let Some(own) = classes.get_mut(&class) else { return };
        own.remove(member);
        let next = own.first().copied();
        if next.is_none() {
            classes.remove(&class);
        }
        if classes.is_empty() {
            self.members.remove(user);
        }
        if self.remove_head(class, member)
            && let Some(next) = next
        {
            self.heads.entry(class).or_default().insert(next);
        }
        // An emptied `BTreeMap` keeps its last node allocated, which would add up over all queues.
        if self.members.is_empty() {
            *self = WaitingLine::default();
        }
    }

    /// Every member, parked or not, in no useful order.
    pub fn members(&self) -> impl Iterator<Item = &M> {
        self.members.values().flat_map(BTreeMap::values).flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Skips `first`, and the later members of its user in its class, until the user is unparked.
    pub fn park(&mut self, class: C, first: &M) {
        self.remove_head(class, first);
    }

    pub fn unpark(&mut self, user: &U) {
        for (&class, own) in self.members.get(user).into_iter().flatten() {
            work::count(1);
            self.heads.entry(class).or_default().extend(own.first());
        }
    }

    pub fn unpark_all(&mut self) {
        for (&class, own) in self.members.values().flatten() {
            work::count(1);
            self.heads.entry(class).or_default().extend(own.first());
        }
    }

    pub fn pass(&self) -> Pass<C, M> {
        work::count(self.heads.len());
        let first = |(&class, heads): (&C, &BTreeSet<M>)| Some(Reverse((*heads.first()?, class)));
        Pass(self.heads.iter().filter_map(first).collect())
    }

    fn remove_head(&mut self, class: C, member: &M) -> bool {
        let Some(heads) = self.heads.get_mut(&class) else { return false };
        let was_head = heads.remove(member);
        if heads.is_empty() {
            self.heads.remove(&class);
        }
        was_head
    }
}

impl<C: Copy + Ord, M: Copy + Ord> Pass<C, M> {
    /// The first member of the classes that are still open. That closes its class.
    pub fn next(&mut self) -> Option<(C, M)> {
        work::count(1);
        self.0.pop().map(|Reverse((member, class))| (class, member))
    }

    /// Opens a class again, once its first member has been removed or parked.
    pub fn reopen<U>(&mut self, class: C, line: &WaitingLine<C, U, M>) {
        let first = line.heads.get(&class).and_then(BTreeSet::first);
        self.0.extend(first.map(|&member| Reverse((member, class))));
    }
}

impl<C, U, M> Default for WaitingLine<C, U, M> {
    fn default() -> Self {
        WaitingLine { members: BTreeMap::new(), heads: BTreeMap::new() }
    }
}
