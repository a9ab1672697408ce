//! The walk from the root down to the request whose turn it is.

use std::cell::Cell;

use spinnery_records::Resources;

use crate::index::{Entry, Index, Snapshot};
use crate::orderings::{Rank, Tier};
use crate::policies::{NodeOffer, Packing, Portion, Rule, TOLERANCE};
use crate::state::{AppKey, Child, Lane, NodeKey, Queue, RequestSlot, Shape, State, Want, Wants};
use crate::work;

/// How often one walk may look past the first in a line, for one who turns out to be better.
const SECOND_LOOKS: u32 = 8;
/// How many users of a leaf one walk may compare, for the application that is first in line.
const USERS_COMPARED: usize = 32;
/// How many container sizes are scored for one node.
const SIZES_SCORED: usize = 32;

/// The request that is first in line, and those of its wants that brought it there.
pub(super) struct NextRequest {
    pub request: RequestSlot,
    pub lane: Lane,
    pub wants: Wants,
    /// The node that a packing policy has in mind for it.
    pub node: Option<NodeKey>,
}

pub(super) struct Descent<'a> {
    snapshot: Snapshot<'a>,
    state: &'a State,
    index: &'a Index,
    lane: Lane,
    second_looks: Cell<u32>,
}

impl<'a> Descent<'a> {
    pub fn new(snapshot: Snapshot<'a>, lane: Lane) -> Self {
        let Snapshot { state, index, .. } = snapshot;
        Descent { snapshot, state, index, lane, second_looks: Cell::new(SECOND_LOOKS) }
    }

    pub fn next_in(&self, queue: &'a Queue, offer: Wants) -> Option<NextRequest> {
        let Some(rule) = self.snapshot.rule_in(queue, self.lane) else {
            if queue.is_parent {
                return self.next_through(self.first_in(queue, &offer, None)?, offer);
            }
            return self.next_of(self.first_application(queue, &offer)?, offer);
        };
        let (first, rank) = self.first_child(queue, &rule, &offer)?;
        let packing = rule.policy().packing();
        if let Some(packing) = packing
            && rank.tier() == Some(Tier::Packed)
            && let Some(next) = self.next_packed(packing, queue, first, &offer)
        {
            return Some(next);
        }
        let mut next = self.next_through(first, offer)?;
        if packing.is_some() && next.node.is_none() {
            next.node = self.node_for(self.state.requests[next.request].shape);
        }
        Some(next)
    }

    fn next_through(&self, entry: &Entry<Rank, Child>, mut offer: Wants) -> Option<NextRequest> {
        offer.keep_only(&entry.wants);
        match entry.member {
            Child::Queue(queue) => self.next_in(&self.state.queues[queue], offer),
            Child::User(user) => {
                let applications = self.index.applications_of(user, self.lane)?;
                self.next_of(applications.first_wanting(&offer, None)?, offer)
            }
        }
    }

    fn next_of(&self, application: &Entry<Rank, AppKey>, mut offer: Wants) -> Option<NextRequest> {
        offer.keep_only(&application.wants);
        let requests = self.index.requests_of(application.member, self.lane)?;
        let first = requests.first_wanting(&offer, None)?;
        offer.keep_only(&first.wants);
        Some(NextRequest { request: first.member, lane: self.lane, wants: offer, node: None })
    }

    fn first_in(
        &self,
        queue: &'a Queue,
        offer: &Wants,
        after: Option<Rank>,
    ) -> Option<&'a Entry<Rank, Child>> {
        self.index.children_of(queue.key, self.lane)?.first_wanting(offer, after)
    }

    /// A user's first application may want nothing on offer, so the next user is asked too, for as
    /// long as that user could have a better one, up to [`USERS_COMPARED`].
    fn first_application(&self, leaf: &'a Queue, offer: &Wants) -> Option<&'a Entry<Rank, AppKey>> {
        let (mut best, mut after) = (None::<&Entry<Rank, AppKey>>, None);
        let mut compared = 0;
        while compared < USERS_COMPARED
            && let Some(entry) = self.first_in(leaf, offer, after)
            && best.is_none_or(|best| entry.key < best.key)
            && let Child::User(user) = entry.member
        {
            work::count(1);
            let first = self.index.applications_of(user, self.lane)?.first_wanting(offer, None)?;
            if best.is_none_or(|best| first.key < best.key) {
                best = Some(first);
            }
            after = Some(entry.key);
            compared += 1;
        }
        best
    }

    /// Likewise, a child may owe its place to somebody beneath it who wants nothing on offer.
    fn first_child(
        &self,
        queue: &'a Queue,
        rule: &Rule,
        offer: &Wants,
    ) -> Option<(&'a Entry<Rank, Child>, Rank)> {
        let mut last = self.first_in(queue, offer, None)?;
        let mut best = (last, self.rank_for(last, rule, offer)?);
        while best.1 > last.key
            && let Some(next) = self.first_in(queue, offer, Some(last.key))
            && next.key < best.1
            && self.may_look_again()
        {
            let rank = self.rank_for(next, rule, offer)?;
            if rank < best.1 {
                best = (next, rank);
            }
            last = next;
        }
        Some(best)
    }

    /// A child's rank if only those beneath it count who want something on offer.
    fn rank_for(&self, entry: &Entry<Rank, Child>, rule: &Rule, offer: &Wants) -> Option<Rank> {
        let own = |first| {
            let ranker = self.snapshot.ranker();
            let account = ranker.view.account_of(entry.member, self.lane.partition());
            ranker.own_rank(rule, entry.member, self.lane, &account, first)
        };
        let mut offer = offer.clone();
        offer.keep_only(&entry.wants);
        match entry.member {
            _ if offer == entry.wants => Some(entry.key),
            Child::User(_) if entry.key.tier().is_some() => Some(entry.key),
            Child::User(user) => {
                let applications = self.index.applications_of(user, self.lane)?;
                Some(own(Some(applications.first_wanting(&offer, None)?.member)))
            }
            Child::Queue(key) => {
                let queue = &self.state.queues[key];
                let own = own(None);
                match self.snapshot.rule_in(queue, self.lane).filter(|_| own != entry.key) {
                    Some(inner) => {
                        Some(rule.inherit(own, self.first_child(queue, &inner, &offer)?.1))
                    }
                    None => Some(own),
                }
            }
        }
    }

    /// Offers one node to all who have their guarantee, and finds whose next container fits it best.
    fn next_packed(
        &self,
        packing: &dyn Packing,
        queue: &'a Queue,
        first: &Entry<Rank, Child>,
        offer: &Wants,
    ) -> Option<NextRequest> {
        let state = self.state;
        let measure = self.state.cluster.measure(self.lane.partition());
        let on_offer = |wants: &Wants| {
            let mut wants = wants.clone();
            wants.keep_only(offer);
            wants
        };
        let (own_shape, node) = (on_offer(&first.wants).shapes_to_take().take(SIZES_SCORED))
            .find_map(|shape| Some((shape, self.node_for(shape)?)))?;
        let free = state.cluster.nodes[node].free();
        let portion = |amount: &Resources| Portion::of(*amount, &measure);

        let account = queue.accounts.at(self.lane.partition());
        let wanted = on_offer(&self.index.children_of(queue.key, self.lane)?.wants());
        let mut shapes = sample(wanted.shapes_to_take().collect(), account.pending_containers);
        if !shapes.contains(&own_shape) {
            shapes.push(own_shape);
        }
        work::count(shapes.len());
        shapes.retain(|&shape| state.shapes.size(shape).fits_in(&free));
        let sizes: Vec<Portion> =
            shapes.iter().map(|&shape| portion(state.shapes.size(shape))).collect();
        let pending = portion(&account.pending);
        let score_of = packing.scorer(NodeOffer { free: portion(&free), sizes: &sizes, pending });
        let mut scores: Vec<(f64, Shape)> = sizes.iter().map(&score_of).zip(shapes).collect();
        scores.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));

        // Whoever wants the best shape may have to take another first, which scores less.
        let mut best = None::<(f64, NextRequest)>;
        for alike in scores.chunk_by(|a, b| a.0 - b.0 < TOLERANCE) {
            if best.as_ref().is_some_and(|best| best.0 >= alike[0].0 || !self.may_look_again()) {
                break;
            }
            let shapes = alike.iter().map(|&(_, shape)| Want::Take(shape)).collect();
            let Some(mut next) = self.next_for_shapes(queue, shapes, offer.clone()) else {
                continue;
            };
            let size = state.shapes.size(state.requests[next.request].shape);
            next.node = size.fits_in(&free).then_some(node).or(next.node);
            let score = score_of(&portion(size));
            if best.as_ref().is_none_or(|best| score > best.0) {
                best = Some((score, next));
            }
        }
        best.map(|(_, next)| next)
    }

    /// Goes by `shapes` for as long as everybody is packed, and from there by the usual order.
    fn next_for_shapes(
        &self,
        queue: &'a Queue,
        mut shapes: Wants,
        mut offer: Wants,
    ) -> Option<NextRequest> {
        let entry = self.first_in(queue, &shapes, None)?;
        if let Child::Queue(key) = entry.member {
            shapes.keep_only(&entry.wants);
            offer.keep_only(&entry.wants);
            let child = &self.state.queues[key];
            if self.first_in(child, &offer, None)?.key.tier() == Some(Tier::Packed) {
                return self.next_for_shapes(child, shapes, offer);
            }
        }
        self.next_through(entry, offer)
    }

    /// The node that packing offers to a container of this shape: the roomiest that it fits.
    fn node_for(&self, shape: Shape) -> Option<NodeKey> {
        let supply = &self.state.cluster.partitions[self.lane.partition()].supply;
        supply.nodes_with_room(*self.state.shapes.size(shape)).next()
    }

    fn may_look_again(&self) -> bool {
        self.second_looks.replace(self.second_looks.get().saturating_sub(1)) > 0
    }
}

/// At most [`SIZES_SCORED`] of `shapes`, evenly spaced. `phase` shifts them, so that each has its
/// turn over several placements.
fn sample(shapes: Vec<Shape>, phase: u64) -> Vec<Shape> {
    if shapes.len() <= SIZES_SCORED {
        return shapes;
    }
    let step = shapes.len().div_ceil(SIZES_SCORED);
    shapes.into_iter().skip(phase as usize % step).step_by(step).collect()
}
