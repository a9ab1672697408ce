//! The weight, the static share and the DRF share of each busy queue and user.

use std::ops::Range;

use spinnery_conf::queues::SchedulerKind;

use super::divisible_drf::{DivisibleDemand, drf_shares};
use super::tenants::{TenantName, Tenants};
use super::{ResourceFractions, StateView, TOLERANCE, TenantKey, Usage};
use crate::calculator::ResourceCalculator;
use crate::collections::Key;
use crate::state::{Child, PartitionKey, QueueKey, User};
use crate::work;

/// The `order` of a tenant that no review has sorted yet. It goes after every name.
const UNSORTED: u32 = u32::MAX;

/// The figures that a tenant is ranked by, besides its own account. Shares are dominant shares.
#[derive(Clone, Copy, Default)]
pub(super) struct Shares {
    /// The number of the review that this is from, or after which it was estimated.
    pub review: u64,
    /// Its ledger as it was then, so that siblings are compared at one time.
    pub usage: Usage,
    pub weight: f64,
    /// What it would have if nothing were shared.
    pub static_share: f64,
    pub drf_share: f64,
    /// Its demand, if limits cut that short.
    pub limited_demand: Option<ResourceFractions>,
    /// Whether several of its children have demand.
    pub has_competing_children: bool,
    /// Its position among its siblings, by name.
    order: u32,
    /// Its children's weights, or `None` until they are first needed.
    child_weights: Option<ChildWeights>,
    /// The DRF share for each unit of weight of those children who wanted more; none if none did.
    drf_level: Option<f64>,
}

/// The weights of a queue's children, idle ones included.
#[derive(Clone, Copy, Default)]
struct ChildWeights {
    total: f64,
    /// What turns a capacity, as a fraction of the partition, into a weight. None if the children
    /// have weights of their own.
    per_fraction: Option<f64>,
}

/// The busy queues and users of one partition, with the shares that a review has computed for them.
pub(super) struct ShareTree {
    pub partition: PartitionKey,
    pub calculator: ResourceCalculator,
    /// The root first, and each before its children, who are in the order of their names.
    pub nodes: Vec<ShareNode>,
    /// How many idle queues and users were passed over.
    pub idle: usize,
}

/// One queue or user in a [`ShareTree`].
pub(super) struct ShareNode {
    pub child: Child,
    /// Its tenant, or `None` for a user whose leaf has one of Hadoop's orderings.
    pub tenant: Option<TenantKey>,
    pub children: Range<usize>,
    pub weight: f64,
    pub static_share: f64,
    /// What `static_share` would be if idle siblings had no weight.
    pub contended_share: f64,
    pub drf_share: f64,
    /// In use, or asked for within the limits.
    pub demand: ResourceFractions,
    /// What its children divide.
    pub room: ResourceFractions,
    is_limited: bool,
    /// Its configured minimum, as a dominant share.
    minimum: f64,
    child_weights: ChildWeights,
    drf_level: Option<f64>,
}

impl Shares {
    /// A number that sorts as the names of siblings do, and that no other tenant has.
    pub fn position(&self, key: TenantKey) -> u64 {
        (u64::from(self.order) << 32) | key.index() as u64
    }
}

/// Estimates a tenant's shares from those of its parent, for use until the next review. Its DRF
/// share is its demand, up to what its siblings got for their weights.
pub(super) fn estimate_shares(
    view: &StateView,
    tenants: &mut Tenants,
    key: TenantKey,
    parent: Option<TenantKey>,
    review: u64,
) {
    let Some((child, partition)) = tenants[key].holder() else { return };
    let mut shares = tenants[key].shares;
    if shares.review != review {
        shares = Shares { review, order: UNSORTED, ..Shares::default() };
    }
    shares.usage = tenants[key].ledger().at(view.now);
    if let Some((parent, queue)) = parent.zip(view.parent_of(child)) {
        let siblings = tenants[parent].shares.child_weights;
        let siblings =
            siblings.unwrap_or_else(|| ChildWeights::of(view, tenants, queue, partition));
        let above = &mut tenants[parent].shares;
        above.child_weights = Some(siblings);
        shares.weight = siblings.weight_of(view, child, partition);
        shares.static_share = above.static_share * part(shares.weight, siblings.total).min(1.0);
        let demand =
            view.cluster.calculator(partition).share(view.account_of(child, partition).demand());
        let most = above.drf_level.map_or(above.drf_share, |level| level * shares.weight);
        shares.drf_share = demand.min(most).min(above.drf_share);
    } else {
        shares.weight = 1.0;
        shares.static_share = 1.0;
        shares.drf_share = 1.0;
    }
    tenants[key].shares = shares;
}

fn part(weight: f64, total: f64) -> f64 {
    if total > 0.0 { weight / total } else { 0.0 }
}

impl ChildWeights {
    fn of(view: &StateView, tenants: &Tenants, queue: QueueKey, partition: PartitionKey) -> Self {
        if view.queues[queue].is_parent {
            ChildWeights::of_queues(view, queue, partition)
        } else {
            ChildWeights::of_users(view, tenants, queue, partition)
        }
    }

    fn of_queues(view: &StateView, parent: QueueKey, partition: PartitionKey) -> Self {
        let children = &view.queues[parent].children;
        work::count(children.len());
        let limits =
            || children.iter().filter_map(|&child| view.queues[child].limits.get(partition));
        let has_weights = view.plan.kind == SchedulerKind::Fair
            || limits().all(|limits| limits.weight > 0.0 || limits.guarantee_fraction == 0.0);
        // Percentages and amounts become weights that average 1.
        let per_fraction = (!has_weights).then(|| {
            let fractions: f64 = limits().map(|limits| f64::from(limits.guarantee_fraction)).sum();
            children.len() as f64 / fractions
        });
        let weights = ChildWeights { total: 0.0, per_fraction };
        let each =
            children.iter().map(|&child| weights.weight_of(view, Child::Queue(child), partition));
        ChildWeights { total: each.sum(), per_fraction }
    }

    /// The weights of a leaf's users: those that have a ledger there, and those that its settings
    /// name.
    fn of_users(
        view: &StateView,
        tenants: &Tenants,
        leaf: QueueKey,
        partition: PartitionKey,
    ) -> Self {
        let spec = &view.queues[leaf].spec;
        let tenant = view.tenant_key(Child::Queue(leaf), partition);
        let mut total = tenant.map_or(0, |key| tenants[key].known_users()) as f64;
        for (user, &weight) in spec.user_limits.iter().flat_map(|limits| &limits.weights) {
            let leaf = view.name_of(Child::Queue(leaf), partition);
            let name = TenantName { user: Some(user.as_str().into()), ..leaf };
            total += f64::from(weight) - f64::from(tenants.find(&name).is_some());
        }
        ChildWeights { total, per_fraction: None }
    }

    fn weight_of(&self, view: &StateView, child: Child, partition: PartitionKey) -> f64 {
        let queue = match child {
            Child::Queue(queue) => &view.queues[queue],
            Child::User(user) => return view.users[user].weight.into(),
        };
        queue.limits.get(partition).map_or(0.0, |limits| match self.per_fraction {
            // Rounding removes the noise of an `f32`.
            Some(factor) => (f64::from(limits.guarantee_fraction) * factor * 1e6).round() / 1e6,
            None => limits.weight.into(),
        })
    }
}

impl ShareNode {
    fn new(view: &StateView, child: Child, partition: PartitionKey) -> Self {
        ShareNode {
            child,
            tenant: view.tenant_key(child, partition),
            children: 0..0,
            weight: 1.0,
            static_share: 1.0,
            contended_share: 1.0,
            drf_share: 1.0,
            demand: ResourceFractions::default(),
            room: ResourceFractions::default(),
            is_limited: false,
            minimum: 0.0,
            child_weights: ChildWeights::default(),
            drf_level: None,
        }
    }

    pub fn divisible_demand(&self) -> DivisibleDemand {
        let most = self.demand.dominant();
        let direction = self.demand.direction();
        DivisibleDemand { direction, weight: self.weight, least: self.minimum.min(most), most }
    }
}

impl ShareTree {
    pub fn compute(view: &StateView, tenants: &Tenants, partition: PartitionKey) -> ShareTree {
        let calculator = view.cluster.calculator(partition);
        let mut tree = ShareTree { partition, calculator, nodes: Vec::new(), idle: 0 };
        let root = Child::Queue(view.queues.root);
        if !view.is_busy(root, partition) {
            tree.idle = 1;
            return tree;
        }
        tree.nodes.push(ShareNode::new(view, root, partition));
        let mut count = 0;
        while count < tree.nodes.len() {
            tree.add_children(view, tenants, count);
            count += 1;
        }
        (0..count).rev().for_each(|node| tree.sum_demand(view, node));
        (0..count).for_each(|node| tree.divide_room(node));
        tree
    }

    /// Gives each tenant its shares.
    pub fn store(&self, view: &StateView, tenants: &mut Tenants, review: u64) {
        for (index, node) in self.nodes.iter().enumerate() {
            let Some(key) = node.tenant else { continue };
            tenants[key].shares = Shares {
                review,
                usage: tenants[key].ledger().at(view.now),
                weight: node.weight,
                static_share: node.static_share,
                drf_share: node.drf_share,
                limited_demand: node.is_limited.then_some(node.demand),
                has_competing_children: node.children.len() > 1,
                order: index as u32,
                child_weights: Some(node.child_weights),
                drf_level: node.drf_level,
            };
        }
    }

    fn add_children(&mut self, view: &StateView, tenants: &Tenants, parent: usize) {
        let ShareNode { child: Child::Queue(key), static_share, contended_share, .. } =
            self.nodes[parent]
        else {
            return;
        };
        let partition = self.partition;
        let queue = &view.queues[key];
        let is_busy = |child: &Child| view.is_busy(*child, partition);
        let mut busy_queues: Vec<(&str, Child)> = (queue.children.iter())
            .map(|&child| (view.queues[child].spec.name.as_str(), Child::Queue(child)))
            .filter(|(_, child)| is_busy(child))
            .collect();
        busy_queues.sort_unstable_by_key(|&(name, _)| name);
        let busy_users = queue.leaf.users.values().map(|&user| Child::User(user)).filter(is_busy);
        let busy = busy_queues.into_iter().map(|(_, child)| child).chain(busy_users);

        let first = self.nodes.len();
        self.nodes.extend(busy.map(|child| ShareNode::new(view, child, partition)));
        let children = &mut self.nodes[first..];
        let all = queue.children.len() + queue.leaf.users.len();
        work::count(all);
        self.idle += all - children.len();
        let weights = ChildWeights::of(view, tenants, key, partition);
        let mut busy_weight = 0.0;
        for node in children.iter_mut() {
            node.weight = weights.weight_of(view, node.child, partition);
            busy_weight += node.weight;
        }
        for node in children {
            node.static_share = static_share * part(node.weight, weights.total);
            node.contended_share = contended_share * part(node.weight, busy_weight);
        }
        self.nodes[parent].children = first..self.nodes.len();
        self.nodes[parent].child_weights = weights;
    }

    /// Sets a node's demand, and its room to its maximum.
    fn sum_demand(&mut self, view: &StateView, index: usize) {
        let node = &self.nodes[index];
        let calculator = &self.calculator;
        let account = view.account_of(node.child, self.partition);
        let used = ResourceFractions::of(account.used, calculator);
        let (pending, maximum, minimum) = match node.child {
            Child::User(key) => {
                let user = &view.users[key];
                let pending = ResourceFractions::of(account.pending, calculator)
                    * f64::from(user.asking[self.partition.tier()] > 0);
                let maximum =
                    ResourceFractions::whole(calculator) * self.maximum_of_user(view, user);
                (pending, maximum, ResourceFractions::default())
            }
            Child::Queue(key) => {
                let limits = view.queues[key].limits.at(self.partition);
                let children = self.nodes[node.children.clone()].iter();
                let wanted =
                    children.fold(ResourceFractions::default(), |sum, child| sum + child.demand);
                let maximum =
                    ResourceFractions::of(limits.maximum.each_min(calculator.total), calculator);
                (
                    wanted - used,
                    maximum,
                    ResourceFractions::of(limits.configured_minimum(), calculator),
                )
            }
        };
        // Rounding may leave a trace of a resource that nobody asks for.
        let pending = ResourceFractions(
            pending.0.map(|part| if part > TOLERANCE * 1e-3 { part } else { 0.0 }),
        );
        let demand = used + pending * pending.times_within(&(maximum - used)).min(1.0);
        let node = &mut self.nodes[index];
        node.is_limited = demand.asset()
            < ResourceFractions::of(account.demand(), calculator).asset() - TOLERANCE;
        node.demand = demand;
        node.room = maximum;
        if minimum.dominant() > 0.0 {
            let unbounded = minimum.0.map(|part| if part > 0.0 { part } else { f64::INFINITY });
            node.minimum = demand.direction().times_within(&ResourceFractions(unbounded));
        }
    }

    /// The dominant share that `user-limit-factor` allows. The other limit on a user comes from
    /// sharing the queue, so it does not bound what the user could run alone.
    fn maximum_of_user(&self, view: &StateView, user: &User) -> f64 {
        let leaf = &view.queues[user.queue];
        let Some(factor) = leaf.spec.user_limits.as_ref().and_then(|limits| limits.factor) else {
            return 1.0;
        };
        let guarantee = self.calculator.share(leaf.limits.at(self.partition).guarantee);
        let holds = guarantee > 0.0 && !self.partition.tier().is_lower();
        if holds { (guarantee * f64::from(factor * user.weight)).min(1.0) } else { 1.0 }
    }

    /// Divides a node's room among its children. A child's room is its DRF allocation, and its part
    /// of what DRF leaves over, up to its maximum. So a queue that is alone hands all it has on to
    /// its own children.
    fn divide_room(&mut self, parent: usize) {
        let room = self.nodes[parent].room;
        let children = self.nodes[parent].children.clone();
        if children.is_empty() {
            return;
        }
        let children = &mut self.nodes[children];
        let demands: Vec<DivisibleDemand> =
            children.iter().map(ShareNode::divisible_demand).collect();
        let shares = drf_shares(room, &demands);
        let allocations =
            demands.iter().zip(&shares).map(|(demand, &share)| demand.direction * share);
        let spare = allocations.fold(room, |spare, allocation| spare - allocation);
        let weights: f64 = demands.iter().map(|demand| demand.weight).sum();
        let mut level = None::<f64>;
        for ((node, demand), &share) in children.iter_mut().zip(&demands).zip(&shares) {
            let part =
                if weights > 0.0 { node.weight / weights } else { 1.0 / shares.len() as f64 };
            node.room = (demand.direction * share + spare * part).zip_with(node.room, f64::min);
            node.drf_share = share;
            if share < demand.most - TOLERANCE && node.weight > 0.0 {
                let own = share / node.weight;
                level = Some(level.map_or(own, |level| level.min(own)));
            }
        }
        self.nodes[parent].drf_level = level;
    }
}
