//! The candidates for preemption, in the order in which their nodes are tried.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::FxHashMap;
use spinnery_records::{ContainerId, Priority};

use super::PreemptionPolicy;
use super::projected_usage::ProjectedUsage;
use super::slice::{Paused, Slice};
use crate::orderings::Rank;
use crate::state::{AppKey, Container, ContainerKey, QueueKey};
use crate::{index, work};

/// How many containers are gathered between two checks of the slice.
const BATCH: usize = 256;

/// The sort key of a candidate for preemption; the lowest is preempted first. Containers that are
/// warned already come first, and ApplicationMasters last. Between them come first those on a
/// borrowed node, then those of the application that its queue would serve last, then those of low
/// priority. Callers break ties by taking the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct VictimRank {
    is_unwarned: bool,
    is_am: bool,
    is_on_own_partition: bool,
    application: Reverse<Rank>,
    priority: Reverse<Priority>,
}

impl VictimRank {
    pub fn of(container: &Container, application: Rank, projected: &ProjectedUsage) -> Self {
        VictimRank {
            is_unwarned: !projected.preemptions.warnings.is_warned_for_starvation(container.id),
            is_am: container.is_am,
            is_on_own_partition: container.asked_partition == projected.partition.guaranteed(),
            application: Reverse(application),
            priority: Reverse(container.request.priority),
        }
    }
}

/// A list that each search reads from the start. An item is dropped unless the search keeps it.
pub(super) struct RewindableList<T> {
    /// The items that this search has yet to read, the next one last.
    ahead: Vec<T>,
    kept: Vec<T>,
}

impl<T> RewindableList<T> {
    pub fn new(mut items: Vec<T>) -> Self {
        items.reverse();
        RewindableList { ahead: items, kept: Vec::new() }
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

impl<T> Default for RewindableList<T> {
    fn default() -> Self {
        RewindableList::new(Vec::new())
    }
}

/// The candidates of one preemption policy, which are gathered when the first starved request needs
/// them.
pub(super) struct Candidates {
    /// The applications that are still to be gathered from, the present one last.
    unvisited: Vec<AppKey>,
    last_gathered: Option<ContainerId>,
    /// One list for each leaf if the preemption policy stays within leaves, or else a single one.
    lists: FxHashMap<Option<QueueKey>, CandidateList>,
}

/// The candidates that one request may choose from, in order of [`VictimRank`].
#[derive(Default)]
pub(super) struct CandidateList {
    pub reached: RewindableList<ContainerKey>,
    /// The candidates that no search has reached yet.
    groups: BTreeMap<VictimRank, CandidateGroup>,
}

/// Containers of one application that have the same rank, the newest last.
struct CandidateGroup {
    application: AppKey,
    containers: Vec<ContainerKey>,
}

impl Candidates {
    pub fn new(projected: &ProjectedUsage) -> Self {
        let unvisited = projected.state.applications.keys();
        work::count(unvisited.len() / 8);
        Candidates { unvisited, last_gathered: None, lists: FxHashMap::default() }
    }

    /// The containers that might be preempted for `requester`.
    pub fn list_for(
        &mut self,
        requester: AppKey,
        policy: &dyn PreemptionPolicy,
        projected: &ProjectedUsage,
        slice: &Slice,
    ) -> Result<&mut CandidateList, Paused> {
        while let Some(&app) = self.unvisited.last() {
            slice.check()?;
            work::count(2);
            let may_be_victim =
                projected.state.applications.contains(app) && policy.may_be_victim(projected, app);
            self.last_gathered =
                if may_be_victim { self.gather(app, policy, projected) } else { None };
            if self.last_gathered.is_none() {
                self.unvisited.pop();
            }
        }
        Ok(self.lists.entry(list_key(requester, policy, projected)).or_default())
    }

    /// Gathers a batch of an application's containers, and returns the last if there may be more.
    fn gather(
        &mut self,
        app: AppKey,
        policy: &dyn PreemptionPolicy,
        projected: &ProjectedUsage,
    ) -> Option<ContainerId> {
        let state = projected.state;
        let application = &projected.state.applications[app];
        let rank = index::application_rank(state, application, projected.partition);
        let start = self.last_gathered.map_or(Unbounded, Excluded);
        let mut batch = Vec::new();
        let mut last = None;
        for (index, (&id, &key)) in
            application.containers.range((start, Unbounded)).take(BATCH).enumerate()
        {
            work::count(1);
            let container = &state.containers[key];
            if state.partition_of(container) == projected.partition {
                batch.push((VictimRank::of(container, rank, projected), key));
            }
            last = (index + 1 == BATCH).then_some(id);
        }
        let list = self.lists.entry(list_key(app, policy, projected)).or_default();
        for equals in batch.chunk_by(|a, b| a.0 == b.0) {
            work::count(3);
            let empty = CandidateGroup { application: app, containers: Vec::new() };
            let group = list.groups.entry(equals[0].0).or_insert(empty);
            group.containers.extend(equals.iter().map(|&(_, key)| key));
        }
        last
    }
}

impl CandidateList {
    pub const WORK_PER_CANDIDATE: usize = 3;

    /// The next container that is still a candidate. The others are dropped on the way, so that no
    /// later search reads them.
    pub fn next<'a>(
        &mut self,
        policy: &dyn PreemptionPolicy,
        projected: &ProjectedUsage<'a>,
        slice: &Slice,
    ) -> Result<Option<&'a Container>, Paused> {
        let state = projected.state;
        let may_give =
            |app| policy.may_be_victim(projected, app) && policy.has_allowance(projected, app);
        loop {
            slice.check()?;
            work::count(Self::WORK_PER_CANDIDATE);
            let key = match (self.reached.take_next(), self.groups.first_entry()) {
                (Some(key), _) => key,
                (None, None) => return Ok(None),
                (None, Some(mut group)) => {
                    let CandidateGroup { application: app, containers: keys } = group.get_mut();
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
            // The key may belong to another container by now. That is harmless, since a candidate
            // only names a node to try.
            if state.containers.contains(key)
                && let container = &state.containers[key]
                && !projected.is_victim(container)
                && may_give(container.application)
            {
                self.reached.keep(key);
                return Ok(Some(container));
            }
        }
    }
}

fn list_key(
    app: AppKey,
    policy: &dyn PreemptionPolicy,
    projected: &ProjectedUsage,
) -> Option<QueueKey> {
    policy.stays_within_leaf().then(|| projected.state.applications[app].queue)
}
