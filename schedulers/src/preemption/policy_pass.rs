//! One preemption policy's pass over the starved requests, with a search for nodes for each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::{FxBuildHasher, FxHashSet};
use spinnery_records::{Priority, Resources};

use super::PreemptionPolicy;
use super::candidates::{CandidateList, Candidates, RewindableList};
use super::planner::{Planner, VictimFilter};
use super::projected_usage::{ProjectedUsage, UsageOwner};
use super::slice::{Paused, Slice};
use crate::orderings::Rank;
use crate::state::{AppKey, NodeKey, RequestSlot, SchedulerRequestKey, Shape, UserKey};
use crate::{index, node_choice, work, work_done};

/// A search that has done this much work since it last found a node is a long one.
const SHORT_SEARCH: u64 = 300;
/// Once the long searches of a pass have done this much work in vain, no other is begun.
const WORK_OF_LONG_SEARCHES: u64 = 1_000_000;

/// The progress of one preemption policy through the starved requests of one partition.
pub(super) struct PolicyPass {
    /// The applications that have yet to be checked for starvation.
    unvisited: Vec<AppKey>,
    starved: BinaryHeap<Reverse<(StarvationRank, AppKey)>>,
    cursor: Option<RequestCursor>,
    search: Option<Search>,
    /// The classes of request for which no node could be cleared. Later requests of those are
    /// skipped.
    failed_classes: FxHashSet<RequestClass>,
    /// The nodes that were reserved when the round began, and still have room.
    reserved: RewindableList<NodeKey>,
    too_large_for_reserved: FxHashSet<Resources>,
    candidates: Option<Candidates>,
    pub budget: SearchBudget,
}

/// The order in which starved applications are served: first the queue that has least of its
/// guarantee, and within it the queue's own order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StarvationRank {
    has_no_guarantee: bool,
    /// The bits of a ratio, which sort as it does.
    use_of_guarantee: u64,
    rank: Rank,
}

/// The position of a pass among the requests of one application.
struct RequestCursor {
    application: AppKey,
    last_request: Option<SchedulerRequestKey>,
    satisfied: FxHashSet<Shape>,
}

/// What two requests must have in common for a failed search of one to hold for the other.
#[derive(PartialEq, Eq, Hash)]
struct RequestClass {
    shape: Shape,
    /// A hash of the hosts and racks, if the request accepts no others.
    required_locations: Option<u64>,
    user: UserKey,
    priority: Priority,
}

/// The search for nodes for one starved request, which may span several slices.
struct Search {
    request: RequestSlot,
    /// This and `scheduler_key` distinguish the request from a later one in its slot.
    application: AppKey,
    scheduler_key: SchedulerRequestKey,
    step: SearchStep,
    has_seen_room: bool,
    failed: FxHashSet<(NodeKey, VictimFilter)>,
    work_in_vain: u64,
    is_long: bool,
}

/// Where a search is looking: first for room that is free already, and last for victims.
enum SearchStep {
    OpenNode,
    ReservedNodes,
    LastNode,
    Victims,
}

/// The limit on long searches in one pass, which rotates among the requests from round to round.
///
/// A request for which no node can be cleared has every candidate tried, and for thousands of such
/// requests a round would take far too long. So each request gets a short search, and of those that
/// need a long search only a window may continue. The window advances with each round.
#[derive(Clone, Copy, Default)]
pub(super) struct SearchBudget {
    /// How many long searches are refused before the window begins.
    first: usize,
    wanted: usize,
    work_in_vain: u64,
    end: Option<usize>,
}

impl SearchBudget {
    fn allows_another(&mut self) -> bool {
        let number = self.wanted;
        self.wanted += 1;
        if self.work_in_vain >= WORK_OF_LONG_SEARCHES {
            self.end.get_or_insert(number);
        }
        number >= self.first && self.end.is_none()
    }

    pub fn has_refused(&self) -> bool {
        self.end.is_some() || self.first.min(self.wanted) > 0
    }

    pub fn first_for_next_round(&self) -> usize {
        self.end.unwrap_or(0)
    }
}

impl PolicyPass {
    pub fn new(
        projected: &ProjectedUsage,
        reserved: Vec<NodeKey>,
        first_long_search: usize,
    ) -> Self {
        let unvisited = projected.state.applications.keys();
        work::count(unvisited.len() / 8);
        PolicyPass {
            unvisited,
            starved: BinaryHeap::new(),
            cursor: None,
            search: None,
            failed_classes: FxHashSet::default(),
            reserved: RewindableList::new(reserved),
            too_large_for_reserved: FxHashSet::default(),
            candidates: None,
            budget: SearchBudget { first: first_long_search, ..SearchBudget::default() },
        }
    }

    pub fn resume(
        &mut self,
        planner: &mut Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<(), Paused> {
        while let Some(&app) = self.unvisited.last() {
            slice.check()?;
            work::count(1);
            self.unvisited.pop();
            if might_be_starved(app, policy, &planner.projected) {
                self.starved.push(Reverse((StarvationRank::of(app, &planner.projected), app)));
            }
        }
        loop {
            if let Some(mut search) = self.search.take()
                && let Err(paused) = self.continue_search(&mut search, planner, policy, slice)
            {
                self.search = Some(search);
                return Err(paused);
            }
            self.search = self.next_search(planner, policy, slice)?;
            if self.search.is_none() {
                return Ok(());
            }
        }
    }

    fn next_search(
        &mut self,
        planner: &Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<Option<Search>, Paused> {
        let state = planner.projected.state;
        loop {
            slice.check()?;
            work::count(1);
            let Some(cursor) = &mut self.cursor else {
                let Some(Reverse((_, application))) = self.starved.pop() else { return Ok(None) };
                work::count(2);
                self.cursor = Some(RequestCursor {
                    application,
                    last_request: None,
                    satisfied: FxHashSet::default(),
                });
                continue;
            };
            let later = (cursor.last_request.map_or(Unbounded, Excluded), Unbounded);
            let next = is_asking(cursor.application, &planner.projected).then(|| {
                state.applications[cursor.application].requests[planner.projected.partition.tier()]
                    .range(later)
                    .next()
            });
            let Some((&scheduler_key, &slot)) = next.flatten() else {
                self.cursor = None;
                continue;
            };
            cursor.last_request = Some(scheduler_key);
            let request = &state.requests[slot];
            if request.partition != planner.projected.partition
                || cursor.satisfied.contains(&request.shape)
                || self.failed_classes.contains(&RequestClass::of(slot, &planner.projected))
            {
                continue;
            }
            if !planner.is_starved(policy, slot) {
                cursor.satisfied.insert(request.shape);
                continue;
            }
            self.reserved.rewind();
            return Ok(Some(Search {
                request: slot,
                application: cursor.application,
                scheduler_key,
                step: if policy.overrides_reservations() {
                    SearchStep::OpenNode
                } else {
                    SearchStep::LastNode
                },
                has_seen_room: false,
                failed: FxHashSet::default(),
                work_in_vain: 0,
                is_long: false,
            }));
        }
    }

    /// Reserves room that is free already, on an open node or on one that is reserved for another,
    /// and then room that victims have to free.
    fn continue_search(
        &mut self,
        search: &mut Search,
        planner: &mut Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<(), Paused> {
        let state = planner.projected.state;
        let slot = search.request;
        while search.is_current(&planner.projected) && planner.wants_more(policy, slot) {
            slice.check()?;
            match search.step {
                SearchStep::OpenNode => {
                    let open = node_choice::node_to_grant(
                        state,
                        &state.requests[slot],
                        planner.projected.partition,
                    );
                    open.into_iter().for_each(|node| planner.fill_room(policy, slot, node));
                    search.step = SearchStep::ReservedNodes;
                }
                SearchStep::ReservedNodes => {
                    self.take_reserved_room(search, planner, policy, slice)?;
                    search.step = SearchStep::LastNode;
                }
                SearchStep::LastNode => {
                    planner
                        .last_node()
                        .into_iter()
                        .for_each(|node| planner.fill_room(policy, slot, node));
                    let candidates =
                        self.candidates.get_or_insert_with(|| Candidates::new(&planner.projected));
                    let requester = search.application;
                    if planner.wants_more(policy, slot) {
                        candidates
                            .list_for(requester, policy, &planner.projected, slice)?
                            .reached
                            .rewind();
                    }
                    search.step = SearchStep::Victims;
                }
                SearchStep::Victims => {
                    let Some(candidates) = &mut self.candidates else { break };
                    let list = candidates.list_for(
                        search.application,
                        policy,
                        &planner.projected,
                        slice,
                    )?;
                    if !search.clear_a_node(list, &mut self.budget, planner, policy, slice)? {
                        self.failed_classes.insert(RequestClass::of(slot, &planner.projected));
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn take_reserved_room(
        &mut self,
        search: &mut Search,
        planner: &mut Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<(), Paused> {
        let state = planner.projected.state;
        let size = *state.shapes.size(state.requests[search.request].shape);
        if self.too_large_for_reserved.contains(&size) {
            return Ok(());
        }
        let least = planner.projected.calculator.only_counted_types(state.plan.allocation.minimum);
        loop {
            slice.check()?;
            work::count(1);
            let Some(node) = self.reserved.take_next() else { break };
            if !state.cluster.nodes.contains(node) {
                continue;
            }
            let room = planner.projected.room_on(node);
            if least.fits_in(&room) {
                self.reserved.keep(node);
            }
            if size.fits_in(&room) {
                search.has_seen_room = true;
                planner.fill_room(policy, search.request, node);
                if !planner.wants_more(policy, search.request) {
                    break;
                }
            }
        }
        if !search.has_seen_room {
            self.too_large_for_reserved.insert(size);
        }
        Ok(())
    }
}

impl Search {
    fn is_current(&self, projected: &ProjectedUsage) -> bool {
        let state = projected.state;
        is_asking(self.application, projected)
            && state.applications[self.application].requests[projected.partition.tier()]
                .get(&self.scheduler_key)
                == Some(&self.request)
            && state.requests[self.request].partition == projected.partition
    }

    /// Tries the node of each candidate in order, and returns whether one could be cleared.
    fn clear_a_node(
        &mut self,
        candidates: &mut CandidateList,
        budget: &mut SearchBudget,
        planner: &mut Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<bool, Paused> {
        while let Some(container) = candidates.next(policy, &planner.projected, slice)? {
            let began = work_done();
            let victim_filter =
                if container.is_am { VictimFilter::WorkersAndAms } else { VictimFilter::Workers };
            if !self.failed.contains(&(container.node, victim_filter)) {
                if planner.try_node(policy, self.request, container.node, victim_filter) {
                    planner.fill_room(policy, self.request, container.node);
                    self.work_in_vain = 0;
                    return Ok(true);
                }
                self.failed.insert((container.node, victim_filter));
            }
            let work = work_done() - began + CandidateList::WORK_PER_CANDIDATE as u64;
            self.work_in_vain += work;
            if self.is_long {
                budget.work_in_vain += work;
            } else if self.work_in_vain > SHORT_SEARCH {
                self.is_long = budget.allows_another();
                if !self.is_long {
                    break;
                }
            }
        }
        Ok(false)
    }
}

impl StarvationRank {
    fn of(app: AppKey, projected: &ProjectedUsage) -> Self {
        work::count(2);
        let state = projected.state;
        let application = &projected.state.applications[app];
        let guarantee = state.queues[application.queue].limits.at(projected.partition).guarantee;
        let used = projected.used(UsageOwner::Queue(application.queue));
        StarvationRank {
            has_no_guarantee: guarantee.is_zero(),
            use_of_guarantee: projected.calculator.ratio(used, guarantee).to_bits(),
            rank: index::application_rank(state, application, projected.partition),
        }
    }
}

impl RequestClass {
    fn of(slot: RequestSlot, projected: &ProjectedUsage) -> Self {
        let request = &projected.state.requests[slot];
        let application = &projected.state.applications[request.application];
        let required_locations = (!request.locations.anywhere).then(|| {
            work::count(request.locations.len() / 4);
            FxBuildHasher.hash_one(&request.locations)
        });
        RequestClass {
            shape: request.shape,
            required_locations,
            user: application.user,
            priority: application.priority,
        }
    }
}

fn is_asking(app: AppKey, projected: &ProjectedUsage) -> bool {
    projected.state.applications.contains(app)
        && projected.state.applications[app].is_asking(projected.partition.tier())
}

/// Whether an application is owed the least that it can have asked for. If not, none of its
/// requests, of which there may be very many, has to be read.
fn might_be_starved(
    app: AppKey,
    policy: &dyn PreemptionPolicy,
    projected: &ProjectedUsage,
) -> bool {
    if !is_asking(app, projected) {
        return false;
    }
    let state = projected.state;
    let application = &projected.state.applications[app];
    let least = match application.requests[projected.partition.tier()].first_key_value() {
        Some((first, _)) if !first.is_for_new_containers() => Resources::ZERO,
        _ => Resources::new(state.plan.allocation.minimum.memory_mb().min(1), 0),
    };
    work::count(1);
    application
        .accounts
        .get(projected.partition)
        .is_some_and(|account| account.pending_containers > 0)
        && policy.is_starved(projected, app, &least)
}
