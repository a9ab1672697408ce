//! Limits how many calls are made at once.
//!
//! With a single limit, the calls to one dead NameNode would soon take every place, and every other
//! application would wait for their timeouts. So one server may have only a part of the places. A
//! job can name any number of servers, so one user may have only a part too.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// The server that a call goes to, and the user for whom it is made.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub server: Arc<str>,
    pub user: Arc<str>,
}

/// Calls for which a submission waits go before all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Submission,
    Routine,
}

/// The order in which waiting calls start.
type Position = (Priority, u64);

/// The calls that wait or run, of which there is at most one for each subject `S`.
pub struct CallQueue<S> {
    max_calls: usize,
    routes: BTreeMap<S, Route>,
    /// No inner map is empty.
    waiting: BTreeMap<Route, BTreeMap<Position, S>>,
    pushes: u64,
    running: usize,
    running_by_server: Counts,
    running_by_user: Counts,
}

impl<S: Clone + Ord> CallQueue<S> {
    pub fn new(max_calls: usize) -> Self {
        CallQueue {
            max_calls,
            routes: BTreeMap::new(),
            waiting: BTreeMap::new(),
            pushes: 0,
            running: 0,
            running_by_server: Counts::default(),
            running_by_user: Counts::default(),
        }
    }

    pub fn contains(&self, subject: &S) -> bool {
        self.routes.contains_key(subject)
    }

    /// Does nothing if the subject's call waits or runs already.
    pub fn push(&mut self, subject: S, route: Route, priority: Priority) {
        let Entry::Vacant(entry) = self.routes.entry(subject.clone()) else { return };
        entry.insert(route.clone());
        self.pushes += 1;
        self.waiting.entry(route).or_default().insert((priority, self.pushes), subject);
    }

    /// Takes the first call that the limits allow. It counts as running until it is finished.
    pub fn start(&mut self) -> Option<S> {
        if self.running >= self.max_calls {
            return None;
        }
        let allowed = self.waiting.iter().filter(|(route, _)| {
            self.running_by_server.get(&route.server) < self.max_calls.div_ceil(5)
                && self.running_by_user.get(&route.user) < self.max_calls.div_ceil(2)
        });
        let route = allowed.min_by_key(|(_, calls)| calls.keys().next())?.0.clone();
        let calls = self.waiting.get_mut(&route)?;
        let (_, subject) = calls.pop_first()?;
        if calls.is_empty() {
            self.waiting.remove(&route);
        }
        self.running += 1;
        self.running_by_server.increase(route.server);
        self.running_by_user.increase(route.user);
        Some(subject)
    }

    pub fn finish(&mut self, subject: &S) {
        let Some(route) = self.routes.remove(subject) else { return };
        self.running -= 1;
        self.running_by_server.decrease(route.server);
        self.running_by_user.decrease(route.user);
    }
}

/// A count for each name, without entries for zero.
#[derive(Default)]
struct Counts(BTreeMap<Arc<str>, usize>);

impl Counts {
    fn get(&self, name: &str) -> usize {
        self.0.get(name).copied().unwrap_or(0)
    }

    fn increase(&mut self, name: Arc<str>) {
        *self.0.entry(name).or_default() += 1;
    }

    fn decrease(&mut self, name: Arc<str>) {
        if let Some(count @ 2..) = self.0.remove(&name) {
            self.0.insert(name, count - 1);
        }
    }
}
