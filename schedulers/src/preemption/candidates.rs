//! The containers that might have to go, in the order in which their nodes are tried.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::FxHashMap;
use spinnery_records::{ContainerId, Priority};

use super::PreemptionPolicy;
use super::outlook::Outlook;
use super::slice::{Paused, Slice};
use crate::orderings::Rank;
use crate::state::{AppKey, Container, ContainerKey, QueueKey};
use crate::{index, work};

/// How many containers are gathered between two looks at the slice.
const BATCH: usize = 256;

/// First those already warned, and AMs last. Between them, first those on a borrowed node, of
/// the application that its queue would serve last, and of low priority. Of equals, the newest
/// goes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Dispensability {
    is_unwarned: bool,
    is_am: bool,
    is_on_own_partition: bool,
    application: Reverse<Rank>,
    priority: Reverse<Priority>,
}

impl Dispensability {
    pub fn of(container: &Container, application: Rank, outlook: &Outlook) -> Self {
        Dispensability {
            is_unwarned: !outlook.preemptions.warnings.is_warned_for_starvation(container.id),
            is_am: container.is_am,
            is_on_own_partition: container.asked_partition == outlook.partition,
            application: Reverse(application),
            priority: Reverse(container.request.priority),
        }
    }
}

/// A list that each search reads from the start, dropping what no later search need see.
pub(super) struct Shortlist<T> {
    /// The next one last.
    ahead: Vec<T>,
    kept: Vec<T>,
}

impl<T> Shortlist<T> {
    pub fn new(mut items: Vec<T>) -> Self {
        items.reverse();
        Shortlist { ahead: items, kept: Vec::new() }
    }

    pub fn take_next(&mut self) -> Option<T> {
        self.ahead.pop()
    }

    pub fn keep(&mut self, item: T) {
        self.kept.push(item);
    }

    pub fn rewind(&mut self) {
        self.ahead.extend(self.kept.drain(..).rev());
    }
}

impl<T> Default for Shortlist<T> {
    fn default() -> Self {
        Shortlist::new(Vec::new())
    }
}

/// The candidates of one preemption policy, which are gathered when the first starved request needs
/// them.
pub(super) struct Candidates {
    /// The applications that are still to be gathered from, the present one last.
    unseen: Vec<AppKey>,
    last_gathered: Option<ContainerId>,
    /// By leaf, if the preemption policy takes only within one.
    lists: FxHashMap<Option<QueueKey>, CandidateList>,
}

#[derive(Default)]
pub(super) struct CandidateList {
    pub reached: Shortlist<ContainerKey>,
    /// Those that no search has come to. Each group is of one application, with the newest last.
    groups: BTreeMap<Dispensability, (AppKey, Vec<ContainerKey>)>,
}

impl Candidates {
    pub fn new(outlook: &Outlook) -> Self {
        let unseen = outlook.state.applications.keys();
        work::count(unseen.len() / 8);
        Candidates { unseen, last_gathered: None, lists: FxHashMap::default() }
    }

    /// The containers that might make way for `taker`.
    pub fn list_for(
        &mut self,
        taker: AppKey,
        policy: &dyn PreemptionPolicy,
        outlook: &Outlook,
        slice: &Slice,
    ) -> Result<&mut CandidateList, Paused> {
        while let Some(&app) = self.unseen.last() {
            slice.check()?;
            work::count(2);
            let is_exposed =
                outlook.state.applications.contains(app) && policy.is_exposed(outlook, app);
            self.last_gathered = if is_exposed { self.gather(app, policy, outlook) } else { None };
            if self.last_gathered.is_none() {
                self.unseen.pop();
            }
        }
        Ok(self.lists.entry(scope(taker, policy, outlook)).or_default())
    }

    /// Gathers a batch of an application's containers, and returns the last if there may be more.
    fn gather(
        &mut self,
        app: AppKey,
        policy: &dyn PreemptionPolicy,
        outlook: &Outlook,
    ) -> Option<ContainerId> {
        let state = outlook.state;
        let application = &outlook.state.applications[app];
        let rank = index::application_rank(state, application, outlook.partition);
        let start = self.last_gathered.map_or(Unbounded, Excluded);
        let mut batch = Vec::new();
        let mut last = None;
        for (index, (&id, &key)) in
            application.containers.range((start, Unbounded)).take(BATCH).enumerate()
        {
            work::count(1);
            let container = &state.containers[key];
            if state.cluster.nodes[container.node].partition == outlook.partition {
                batch.push((Dispensability::of(container, rank, outlook), key));
            }
            last = (index + 1 == BATCH).then_some(id);
        }
        let list = self.lists.entry(scope(app, policy, outlook)).or_default();
        for equals in batch.chunk_by(|a, b| a.0 == b.0) {
            work::count(3);
            let (_, group) = list.groups.entry(equals[0].0).or_insert((app, Vec::new()));
            group.extend(equals.iter().map(|&(_, key)| key));
        }
        last
    }
}

impl CandidateList {
    pub const WORK_PER_CANDIDATE: usize = 3;

    /// The next container that is still a candidate. The others are dropped on the way, so that
    /// nobody passes them again.
    pub fn next<'a>(
        &mut self,
        policy: &dyn PreemptionPolicy,
        outlook: &Outlook<'a>,
        slice: &Slice,
    ) -> Result<Option<&'a Container>, Paused> {
        let state = outlook.state;
        let may_give = |app| policy.is_exposed(outlook, app) && policy.has_allowance(outlook, app);
        loop {
            slice.check()?;
            work::count(Self::WORK_PER_CANDIDATE);
            let key = match (self.reached.take_next(), self.groups.first_entry()) {
                (Some(key), _) => key,
                (None, None) => return Ok(None),
                (None, Some(mut group)) => {
                    let (app, keys) = group.get_mut();
                    let is_open = state.applications.contains(*app) && may_give(*app);
                    match keys.pop() {
                        Some(key) if is_open => key,
                        _ => {
                            group.remove();
                            continue;
                        }
                    }
                }
            };
            // The key may be another container's by now, which does as well to name a node.
            if state.containers.contains(key)
                && let container = &state.containers[key]
                && !outlook.is_doomed(container)
                && may_give(container.application)
            {
                self.reached.keep(key);
                return Ok(Some(container));
            }
        }
    }
}

fn scope(app: AppKey, policy: &dyn PreemptionPolicy, outlook: &Outlook) -> Option<QueueKey> {
    policy.stays_within_leaf().then(|| outlook.state.applications[app].queue)
}
