//! One preemption policy's pass over the starved requests, with a search for nodes for each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::{FxBuildHasher, FxHashSet};
use spinnery_records::{Priority, Resources};

use super::PreemptionPolicy;
use super::candidates::{CandidateList, Candidates, Shortlist};
use super::outlook::{Holder, Outlook};
use super::planner::{Planner, Reach};
use super::slice::{Paused, Slice};
use crate::orderings::Rank;
use crate::state::{AppKey, NodeKey, Purpose, RequestSlot, Shape, UserKey};
use crate::{index, node_choice, work, work_done};

/// A search that has done this much work since it last found a node is a long one.
const SHORT_SEARCH: u64 = 300;
/// Once the long searches of a pass have done this much work in vain, no other is begun.
const WORK_OF_LONG_SEARCHES: u64 = 1_000_000;

pub(super) struct Relief {
    /// The applications that have yet to be asked whether they might be starved.
    unseen: Vec<AppKey>,
    starved: BinaryHeap<Reverse<(Urgency, AppKey)>>,
    turn: Option<NextRequest>,
    search: Option<Search>,
    /// What has failed for one request would fail for the next of its kind.
    hopeless: FxHashSet<Kind>,
    /// The nodes that were reserved when the round began, as far as they have room.
    reserved: Shortlist<NodeKey>,
    too_large_for_reserved: FxHashSet<Resources>,
    candidates: Option<Candidates>,
    pub rationing: Rationing,
}

/// Those of the queue that has least of its guarantee first, and there in the queue's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Urgency {
    has_no_guarantee: bool,
    /// The bits of a ratio, which sort as it does.
    use_of_guarantee: u64,
    rank: Rank,
}

/// The application whose requests are being gone through.
struct NextRequest {
    application: AppKey,
    last_request: Option<Purpose>,
    satisfied: FxHashSet<Shape>,
}

#[derive(PartialEq, Eq, Hash)]
struct Kind {
    shape: Shape,
    /// A hash of the places, if the request will go nowhere else.
    insists_on: Option<u64>,
    user: UserKey,
    priority: Priority,
}

struct Search {
    request: RequestSlot,
    /// The request's application and purpose, which tell it from a later one in its slot.
    identity: (AppKey, Purpose),
    stage: Stage,
    has_seen_room: bool,
    failed: FxHashSet<(NodeKey, Reach)>,
    work_in_vain: u64,
    is_long: bool,
}

enum Stage {
    OpenNode,
    ReservedNodes,
    LastNode,
    Victims,
}

/// Shares out long searches among rounds.
///
/// A request that no node can be cleared for has every candidate tried, and for thousands of such
/// requests a round would take minutes. So each gets a short search, and only a stretch of those
/// for which that is not enough go on. The next round's stretch begins where this one's ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Rationing {
    /// How many that want a long search are refused one before the stretch begins.
    first: usize,
    wanted: usize,
    work_in_vain: u64,
    end: Option<usize>,
}

impl Rationing {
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

impl Relief {
    pub fn new(outlook: &Outlook, reserved: Vec<NodeKey>, first_long_search: usize) -> Self {
        let unseen = outlook.state.applications.keys();
        work::count(unseen.len() / 8);
        Relief {
            unseen,
            starved: BinaryHeap::new(),
            turn: None,
            search: None,
            hopeless: FxHashSet::default(),
            reserved: Shortlist::new(reserved),
            too_large_for_reserved: FxHashSet::default(),
            candidates: None,
            rationing: Rationing { first: first_long_search, ..Rationing::default() },
        }
    }

    pub fn resume(
        &mut self,
        planner: &mut Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<(), Paused> {
        while let Some(&app) = self.unseen.last() {
            slice.check()?;
            work::count(1);
            self.unseen.pop();
            if might_be_starved(app, policy, &planner.outlook) {
                self.starved.push(Reverse((Urgency::of(app, &planner.outlook), app)));
            }
        }
        loop {
            if let Some(mut search) = self.search.take()
                && let Err(paused) = self.go_on_with(&mut search, planner, policy, slice)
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
        let state = planner.outlook.state;
        loop {
            slice.check()?;
            work::count(1);
            let Some(turn) = &mut self.turn else {
                let Some(Reverse((_, application))) = self.starved.pop() else { return Ok(None) };
                work::count(2);
                self.turn = Some(NextRequest {
                    application,
                    last_request: None,
                    satisfied: FxHashSet::default(),
                });
                continue;
            };
            let later = (turn.last_request.map_or(Unbounded, Excluded), Unbounded);
            let next = is_asking(turn.application, &planner.outlook)
                .then(|| state.applications[turn.application].requests.range(later).next());
            let Some((&purpose, &slot)) = next.flatten() else {
                self.turn = None;
                continue;
            };
            turn.last_request = Some(purpose);
            let request = &state.requests[slot];
            if request.partition != planner.outlook.partition
                || turn.satisfied.contains(&request.shape)
                || self.hopeless.contains(&Kind::of(slot, &planner.outlook))
            {
                continue;
            }
            if !planner.is_starved(policy, slot) {
                turn.satisfied.insert(request.shape);
                continue;
            }
            self.reserved.rewind();
            return Ok(Some(Search {
                request: slot,
                identity: (turn.application, purpose),
                stage: if policy.overrides_reservations() {
                    Stage::OpenNode
                } else {
                    Stage::LastNode
                },
                has_seen_room: false,
                failed: FxHashSet::default(),
                work_in_vain: 0,
                is_long: false,
            }));
        }
    }

    /// Reserves room that is free already, on an open node or on one that is reserved for another,
    /// and then room that victims have to make.
    fn go_on_with(
        &mut self,
        search: &mut Search,
        planner: &mut Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<(), Paused> {
        let state = planner.outlook.state;
        let slot = search.request;
        while search.is_current(&planner.outlook) && planner.wants_more(policy, slot) {
            slice.check()?;
            match search.stage {
                Stage::OpenNode => {
                    let open = node_choice::node_to_take(
                        state,
                        &state.requests[slot],
                        planner.outlook.partition,
                    );
                    open.into_iter().for_each(|node| planner.fill_room(policy, slot, node));
                    search.stage = Stage::ReservedNodes;
                }
                Stage::ReservedNodes => {
                    self.take_reserved_room(search, planner, policy, slice)?;
                    search.stage = Stage::LastNode;
                }
                Stage::LastNode => {
                    planner
                        .last_node()
                        .into_iter()
                        .for_each(|node| planner.fill_room(policy, slot, node));
                    let candidates =
                        self.candidates.get_or_insert_with(|| Candidates::new(&planner.outlook));
                    let taker = search.identity.0;
                    if planner.wants_more(policy, slot) {
                        candidates
                            .list_for(taker, policy, &planner.outlook, slice)?
                            .reached
                            .rewind();
                    }
                    search.stage = Stage::Victims;
                }
                Stage::Victims => {
                    let Some(candidates) = &mut self.candidates else { break };
                    let list =
                        candidates.list_for(search.identity.0, policy, &planner.outlook, slice)?;
                    if !search.clear_a_node(list, &mut self.rationing, planner, policy, slice)? {
                        self.hopeless.insert(Kind::of(slot, &planner.outlook));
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
        let state = planner.outlook.state;
        let size = *state.shapes.size(state.requests[search.request].shape);
        if self.too_large_for_reserved.contains(&size) {
            return Ok(());
        }
        let least = planner.outlook.measure.counted(state.plan.allocation.minimum);
        loop {
            slice.check()?;
            work::count(1);
            let Some(node) = self.reserved.take_next() else { break };
            if !state.cluster.nodes.contains(node) {
                continue;
            }
            let room = planner.outlook.room_on(node);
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
    fn is_current(&self, outlook: &Outlook) -> bool {
        let (state, (app, purpose)) = (outlook.state, self.identity);
        is_asking(app, outlook)
            && state.applications[app].requests.get(&purpose) == Some(&self.request)
            && state.requests[self.request].partition == outlook.partition
    }

    /// Tries the node of each candidate in turn, and says whether one could be cleared.
    fn clear_a_node(
        &mut self,
        candidates: &mut CandidateList,
        rationing: &mut Rationing,
        planner: &mut Planner,
        policy: &dyn PreemptionPolicy,
        slice: &Slice,
    ) -> Result<bool, Paused> {
        while let Some(container) = candidates.next(policy, &planner.outlook, slice)? {
            let began = work_done();
            let reach = if container.is_am { Reach::AmsToo } else { Reach::Workers };
            if !self.failed.contains(&(container.node, reach)) {
                if planner.attempt(policy, self.request, container.node, reach) {
                    planner.fill_room(policy, self.request, container.node);
                    self.work_in_vain = 0;
                    return Ok(true);
                }
                self.failed.insert((container.node, reach));
            }
            let work = work_done() - began + CandidateList::WORK_PER_CANDIDATE as u64;
            self.work_in_vain += work;
            if self.is_long {
                rationing.work_in_vain += work;
            } else if self.work_in_vain > SHORT_SEARCH {
                self.is_long = rationing.allows_another();
                if !self.is_long {
                    break;
                }
            }
        }
        Ok(false)
    }
}

impl Urgency {
    fn of(app: AppKey, outlook: &Outlook) -> Self {
        work::count(2);
        let state = outlook.state;
        let application = &outlook.state.applications[app];
        let guarantee = state.queues[application.queue].limits.at(outlook.partition).guarantee;
        let used = outlook.used(Holder::Queue(application.queue));
        Urgency {
            has_no_guarantee: guarantee.is_zero(),
            use_of_guarantee: outlook.measure.ratio(used, guarantee).to_bits(),
            rank: index::application_rank(state, application, outlook.partition),
        }
    }
}

impl Kind {
    fn of(slot: RequestSlot, outlook: &Outlook) -> Self {
        let request = &outlook.state.requests[slot];
        let application = &outlook.state.applications[request.application];
        let insists_on = (!request.places.anywhere).then(|| {
            work::count(request.places.len() / 4);
            FxBuildHasher.hash_one(&request.places)
        });
        Kind {
            shape: request.shape,
            insists_on,
            user: application.user,
            priority: application.priority,
        }
    }
}

fn is_asking(app: AppKey, outlook: &Outlook) -> bool {
    outlook.state.applications.contains(app) && outlook.state.applications[app].is_asking()
}

/// Whether an application is owed the least that it can have asked for. If not, none of its
/// requests, of which there may be very many, has to be read.
fn might_be_starved(app: AppKey, policy: &dyn PreemptionPolicy, outlook: &Outlook) -> bool {
    if !is_asking(app, outlook) {
        return false;
    }
    let state = outlook.state;
    let application = &outlook.state.applications[app];
    let least = match application.requests.first_key_value() {
        Some((Purpose::Growth(_), _)) => Resources::ZERO,
        _ => Resources::new(state.plan.allocation.minimum.memory_mb().min(1), 0),
    };
    work::count(1);
    application.accounts.get(outlook.partition).is_some_and(|it| it.pending_containers > 0)
        && policy.is_starved(outlook, app, &least)
}
