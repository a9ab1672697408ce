//! The walk down the index from the root queue to the request that is served next.

use std::cell::Cell;

use spinnery_records::Resources;

use crate::index::{Entry, Index, Snapshot};
use crate::orderings::{Band, Rank};
use crate::policies::{EffectivePolicy, NodeOffer, Packing, ResourceFractions, TOLERANCE};
use crate::state::{
    ActionSet, AppKey, Child, NodeKey, NodeScope, Queue, RequestSlot, Shape, ShapeAction, State,
};
use crate::{node_choice, work};

/// How many siblings after the first one a walk may examine, in case one of them ranks better.
const EXTRA_COMPARISONS: u32 = 8;
/// How many users of a leaf one walk may compare, to find the first application.
const USERS_COMPARED: usize = 32;
/// How many container sizes are scored for one node.
const SIZES_SCORED: usize = 32;

/// The request that is served next, with those of its actions that the limits and the nodes allow.
pub(super) struct NextRequest {
    pub request: RequestSlot,
    pub scope: NodeScope,
    pub wanted: ActionSet,
    /// The node that a packing policy has chosen for it.
    pub node: Option<NodeKey>,
}

/// One walk down the index, in one scope. Its methods pass down `possible`, the actions that the
/// nodes and the limits above still allow.
pub(super) struct TreeWalk<'a> {
    snapshot: Snapshot<'a>,
    state: &'a State,
    index: &'a Index,
    scope: NodeScope,
    extra_comparisons: Cell<u32>,
}

impl<'a> TreeWalk<'a> {
    pub fn new(snapshot: Snapshot<'a>, scope: NodeScope) -> Self {
        let Snapshot { state, index, .. } = snapshot;
        TreeWalk { snapshot, state, index, scope, extra_comparisons: Cell::new(EXTRA_COMPARISONS) }
    }

    pub fn next_in(&self, queue: &'a Queue, possible: ActionSet) -> Option<NextRequest> {
        let Some(effective) = self.snapshot.effective_policy(queue, self.scope) else {
            if queue.is_parent {
                return self.next_through(self.first_in(queue, &possible, None)?, possible);
            }
            return self.next_of(self.first_application(queue, &possible)?, possible);
        };
        let (first, rank) = self.first_child(queue, &effective, &possible)?;
        let packing = effective.policy().packing();
        if let Some(packing) = packing
            && rank.band() == Some(Band::Packed)
            && let Some(next) = self.next_packed(packing, queue, first, &possible)
        {
            return Some(next);
        }
        let mut next = self.next_through(first, possible)?;
        if packing.is_some() && next.node.is_none() {
            next.node = self.node_for(self.state.requests[next.request].shape);
        }
        Some(next)
    }

    fn next_through(
        &self,
        entry: &Entry<Rank, Child>,
        mut possible: ActionSet,
    ) -> Option<NextRequest> {
        possible.keep_only(&entry.wanted);
        match entry.member {
            Child::Queue(queue) => self.next_in(&self.state.queues[queue], possible),
            Child::User(user) => {
                let applications = self.index.applications_of(user, self.scope)?;
                self.next_of(applications.first_wanting(&possible, None)?, possible)
            }
        }
    }

    fn next_of(
        &self,
        application: &Entry<Rank, AppKey>,
        mut possible: ActionSet,
    ) -> Option<NextRequest> {
        possible.keep_only(&application.wanted);
        let requests = self.index.requests_of(application.member, self.scope)?;
        let first = requests.first_wanting(&possible, None)?;
        possible.keep_only(&first.wanted);
        Some(NextRequest { request: first.member, scope: self.scope, wanted: possible, node: None })
    }

    fn first_in(
        &self,
        queue: &'a Queue,
        possible: &ActionSet,
        after: Option<Rank>,
    ) -> Option<&'a Entry<Rank, Child>> {
        self.index.children_of(queue.key, self.scope)?.first_wanting(possible, after)
    }

    /// The first application of a leaf that wants a possible action. A user is ranked by the user's
    /// first application, which may want none. So later users are compared too, for as long as one
    /// could have a better application, up to [`USERS_COMPARED`].
    fn first_application(
        &self,
        leaf: &'a Queue,
        possible: &ActionSet,
    ) -> Option<&'a Entry<Rank, AppKey>> {
        let mut best: Option<&Entry<Rank, AppKey>> = None;
        let mut after = None;
        let mut compared = 0;
        while compared < USERS_COMPARED
            && let Some(entry) = self.first_in(leaf, possible, after)
            && best.is_none_or(|best| entry.key < best.key)
            && let Child::User(user) = entry.member
        {
            work::count(1);
            let first =
                self.index.applications_of(user, self.scope)?.first_wanting(possible, None)?;
            if best.is_none_or(|best| first.key < best.key) {
                best = Some(first);
            }
            after = Some(entry.key);
            compared += 1;
        }
        best
    }

    /// The first child under a policy that wants a possible action, and its rank. A child may have
    /// inherited its rank from a descendant that wants none, so later siblings are compared too.
    fn first_child(
        &self,
        queue: &'a Queue,
        effective: &EffectivePolicy,
        possible: &ActionSet,
    ) -> Option<(&'a Entry<Rank, Child>, Rank)> {
        let mut last = self.first_in(queue, possible, None)?;
        let mut best = last;
        let mut best_rank = self.rank_for(last, effective, possible)?;
        while best_rank > last.key
            && let Some(next) = self.first_in(queue, possible, Some(last.key))
            && next.key < best_rank
            && self.may_compare_more()
        {
            let rank = self.rank_for(next, effective, possible)?;
            if rank < best_rank {
                best = next;
                best_rank = rank;
            }
            last = next;
        }
        Some((best, best_rank))
    }

    /// A child's rank, counting only those descendants that want a possible action.
    fn rank_for(
        &self,
        entry: &Entry<Rank, Child>,
        effective: &EffectivePolicy,
        possible: &ActionSet,
    ) -> Option<Rank> {
        let own = |first| {
            let ranker = self.snapshot.ranker();
            let account = ranker.view.account_of(entry.member, self.scope.partition());
            ranker.own_rank(effective, entry.member, self.scope, &account, first)
        };
        let mut possible = possible.clone();
        possible.keep_only(&entry.wanted);
        match entry.member {
            _ if possible == entry.wanted => Some(entry.key),
            Child::User(_) if entry.key.band().is_some() => Some(entry.key),
            Child::User(user) => {
                let applications = self.index.applications_of(user, self.scope)?;
                Some(own(Some(applications.first_wanting(&possible, None)?.member)))
            }
            Child::Queue(key) => {
                let queue = &self.state.queues[key];
                let own = own(None);
                match self.snapshot.effective_policy(queue, self.scope) {
                    Some(inner) if own != entry.key => {
                        Some(effective.inherit(own, self.first_child(queue, &inner, &possible)?.1))
                    }
                    _ => Some(own),
                }
            }
        }
    }

    /// Picks one node, and among the children in [`Band::Packed`] finds the request that fits it
    /// best.
    fn next_packed(
        &self,
        packing: &dyn Packing,
        queue: &'a Queue,
        first: &Entry<Rank, Child>,
        possible: &ActionSet,
    ) -> Option<NextRequest> {
        let state = self.state;
        let calculator = self.state.cluster.calculator(self.scope.partition());
        let only_possible = |wanted: &ActionSet| {
            let mut wanted = wanted.clone();
            wanted.keep_only(possible);
            wanted
        };
        let (own_shape, node) =
            (only_possible(&first.wanted).shapes_to_grant(self.scope.tier()).take(SIZES_SCORED))
                .find_map(|shape| Some((shape, self.node_for(shape)?)))?;
        let free = state.cluster.nodes[node].load(self.scope.tier()).free();
        let fractions = |amount: &Resources| ResourceFractions::of(*amount, &calculator);

        let account = queue.accounts.at(self.scope.partition());
        let wanted = only_possible(&self.index.children_of(queue.key, self.scope)?.wanted());
        let mut shapes =
            sample(wanted.shapes_to_grant(self.scope.tier()).collect(), account.pending_containers);
        if !shapes.contains(&own_shape) {
            shapes.push(own_shape);
        }
        work::count(shapes.len());
        shapes.retain(|&shape| state.shapes.size(shape).fits_in(&free));
        let sizes: Vec<ResourceFractions> =
            shapes.iter().map(|&shape| fractions(state.shapes.size(shape))).collect();
        let pending = fractions(&account.pending);
        let score_of = packing.scorer(NodeOffer { free: fractions(&free), sizes: &sizes, pending });
        let mut scores: Vec<(f64, Shape)> = sizes.iter().map(&score_of).zip(shapes).collect();
        scores.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));

        // The application that wants the best shape may have a request of higher priority, which
        // scores less.
        let mut best = None::<(f64, NextRequest)>;
        for alike in scores.chunk_by(|a, b| a.0 - b.0 < TOLERANCE) {
            if best.as_ref().is_some_and(|best| best.0 >= alike[0].0 || !self.may_compare_more()) {
                break;
            }
            let shapes = alike.iter().map(|&(_, shape)| ShapeAction::Grant(shape)).collect();
            let Some(mut next) = self.next_for_shapes(queue, shapes, possible.clone()) else {
                continue;
            };
            let size = state.shapes.size(state.requests[next.request].shape);
            next.node = size.fits_in(&free).then_some(node).or(next.node);
            let score = score_of(&fractions(size));
            if best.as_ref().is_none_or(|best| score > best.0) {
                best = Some((score, next));
            }
        }
        best.map(|(_, next)| next)
    }

    /// Walks down to a request for one of `shapes` while the queues are in [`Band::Packed`], and
    /// from there in the usual order.
    fn next_for_shapes(
        &self,
        queue: &'a Queue,
        mut shapes: ActionSet,
        mut possible: ActionSet,
    ) -> Option<NextRequest> {
        let entry = self.first_in(queue, &shapes, None)?;
        if let Child::Queue(key) = entry.member {
            shapes.keep_only(&entry.wanted);
            possible.keep_only(&entry.wanted);
            let child = &self.state.queues[key];
            if self.first_in(child, &possible, None)?.key.band() == Some(Band::Packed) {
                return self.next_for_shapes(child, shapes, possible);
            }
        }
        self.next_through(entry, possible)
    }

    /// The node that packing offers to a container of this shape.
    fn node_for(&self, shape: Shape) -> Option<NodeKey> {
        node_choice::node_to_offer(self.state, shape, self.scope.partition())
    }

    fn may_compare_more(&self) -> bool {
        self.extra_comparisons.replace(self.extra_comparisons.get().saturating_sub(1)) > 0
    }
}

/// At most [`SIZES_SCORED`] of `shapes`, evenly spaced. `offset` shifts them, so that each is
/// picked over several placements.
fn sample(shapes: Vec<Shape>, offset: u64) -> Vec<Shape> {
    if shapes.len() <= SIZES_SCORED {
        return shapes;
    }
    let step = shapes.len().div_ceil(SIZES_SCORED);
    shapes.into_iter().skip(offset as usize % step).step_by(step).collect()
}
