//! A random tree, cluster and workload, all from one seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use spinnery_conf::queues::{
    Amounts, Calculator, IntraQueuePreemption, LocalityDelay, NodeChoiceRule, Ordering, Preemption,
    QueuePlan, QueueSpec, SchedulerKind, UserLimits,
};
use spinnery_records::{
    ApplicationId, Ask, ContainerGrant, ContainerId, Location, NodeId, Priority, RequestKey,
    Resources, Tier, Timestamp,
};
use spinnery_schedulers::{Decision, WaitKind};

use crate::cluster::*;

pub const USERS: [&str; 3] = ["ann", "bob", "cy"];
pub const LABEL: &str = "ssd";
pub const NODES: usize = 8;

/// A random cluster, with a record of what its ApplicationMasters (AMs) have asked for.
pub struct World {
    pub cluster: Cluster,
    rng: Rng,
    /// The seed of the tree's structure, which is the same for each refresh.
    form_seed: u64,
    /// Whether queues may have MRYARN, QKnober and FLEX, as they may for odd seeds.
    pub has_policies: bool,
    /// Whether queues may be overflow or best-effort ones.
    has_tiers: bool,
    /// The nodes that were last resized with a deadline, and have not registered again since.
    pub overcommit_deadlines: BTreeMap<NodeId, Timestamp>,
    /// Every node that has ever had such a deadline.
    pub shrunken_nodes: BTreeSet<NodeId>,
    leaves: Vec<String>,
    applications: Vec<ApplicationId>,
    managed: Vec<ApplicationId>,
    /// What each AM last asked for in all, and how long the log was then.
    asked: BTreeMap<(ApplicationId, RequestKey), (Ask, usize)>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let form_seed = rng.u64(..);
        let has_policies = seed % 2 == 1;
        let mut cluster =
            Cluster::of(random_plan(form_seed, has_policies, &mut rng), 0, Resources::ZERO);
        (0..NODES).for_each(|_| cluster.add_nodes(1, random_node(&mut rng)));
        cluster.add_labels(&[(LABEL.to_owned(), rng.bool())]).unwrap();
        cluster.set_node_label("n0", None, LABEL).unwrap();
        let leaves = cluster.queue_reports("").into_iter().filter(|queue| !queue.is_parent);
        let leaves = leaves.map(|queue| queue.path.to_string()).collect();
        World {
            cluster,
            rng,
            form_seed,
            has_policies,
            has_tiers: false,
            overcommit_deadlines: BTreeMap::new(),
            shrunken_nodes: BTreeSet::new(),
            leaves,
            applications: Vec::new(),
            managed: Vec::new(),
            asked: BTreeMap::new(),
        }
    }

    /// A world whose queues have random tiers, which each refresh changes.
    pub fn with_tiers(seed: u64) -> Self {
        let mut world = World { has_tiers: true, ..World::new(seed) };
        world.refresh();
        world
    }

    pub fn applications(&self) -> &[ApplicationId] {
        &self.applications
    }

    pub fn leaves(&self) -> &[String] {
        &self.leaves
    }

    fn refresh(&mut self) {
        let mut plan = random_plan(self.form_seed, self.has_policies, &mut self.rng);
        if self.has_tiers {
            let paths = Vec::from_iter(plan.queues().into_iter().map(|(path, _)| path));
            for path in paths {
                plan.tiers.extend(Tier::ALL.get(self.rng.usize(..4)).map(|&tier| (path, tier)));
            }
        }
        self.cluster.refresh(plan).unwrap();
    }

    /// Does one random thing. Some are refused, which must leave the state in order too.
    pub fn act(&mut self) {
        let rng = &mut self.rng;
        let cluster = &mut self.cluster;
        let leaf = rng.choice(&self.leaves).unwrap();
        let number = rng.usize(..NODES);
        let chosen = rng.choice(&self.applications);
        let submits = chosen.is_none() || rng.u8(..100) < 15;
        let (Some(&id), false) = (chosen, submits) else {
            let am = rng.bool().then(|| Ask::anywhere(key(0), random_size(rng), 1));
            let started = cluster.try_start(leaf, rng.choice(USERS).unwrap(), |submission| {
                submission.am.extend(am.clone())
            });
            if am.is_some() {
                self.managed.extend(started.iter());
            }
            return self.applications.extend(started);
        };
        // Without tiers, the lower tier's containers must not change what is picked.
        let held =
            cluster.containers(id).filter(|grant| self.has_tiers || grant.class.is_guaranteed());
        let held: Vec<ContainerId> = held.map(|grant| grant.id).collect();
        match rng.u8(..100) {
            0..40 => self.ask(id),
            40..55 => held
                .into_iter()
                .filter(|_| rng.u8(..3) == 0)
                .for_each(|id| drop(cluster.release(id))),
            55..67 => cluster.wait(Duration::from_millis(rng.u64(..20_000))),
            67..70 => self.resize_node(node(number)),
            70..74 => {
                cluster.remove_application(id);
                self.applications.retain(|&other| other != id);
                self.asked.retain(|&(other, _), _| other != id);
            }
            74..78 => drop(cluster.move_application(id, leaf)),
            78..81 => drop(cluster.set_priority(id, Priority(rng.i32(0..3)), "ann", &[])),
            81..85 => {
                let locations = [format!("n{number}"), "/r1".to_owned()];
                let (additions, removals) = locations.split_at(rng.usize(..=2));
                cluster.update_blacklist(id, additions, removals).unwrap();
            }
            85..88 => {
                _ = rng.choice(held).map(|container| cluster.resize(container, random_size(rng)));
            }
            88..90 => drop(cluster.remove_node(&node(number))),
            90..94 => {
                self.overcommit_deadlines.remove(&node(number));
                cluster.add_node(node(number), &format!("/r{}", number % 2), random_node(rng));
            }
            94..97 => cluster
                .set_node_label(&node(number).host, None, rng.choice(["", LABEL]).unwrap())
                .unwrap(),
            _ => self.refresh(),
        }
    }

    fn resize_node(&mut self, id: NodeId) {
        let rng = &mut self.rng;
        let timeout = rng.choice([None, Some(0), Some(5), Some(40)]).unwrap();
        let deadline = timeout.map(|seconds| self.cluster.now + Duration::from_secs(seconds));
        self.cluster.resize_node(&id, size(rng.u64(1..=8), rng.u64(1..=8)), deadline);
        self.overcommit_deadlines.remove(&id);
        if let Some(deadline) = deadline {
            self.overcommit_deadlines.insert(id.clone(), deadline);
            self.shrunken_nodes.insert(id);
        }
    }

    fn ask(&mut self, id: ApplicationId) {
        // Only an AM that runs can ask.
        if self.managed.contains(&id) && !self.grants(0).any(|grant| grant.id.application() == id) {
            return;
        }
        let rng = &mut self.rng;
        let mut total = Ask::anywhere(key(rng.i32(1..4)), random_size(rng), rng.u32(..30));
        total.partition = (rng.u8(..8) == 0).then(|| LABEL.into());
        let mut asks = Vec::new();
        if rng.u8(..4) == 0 {
            let host = rng.usize(..NODES);
            for name in [format!("n{host}"), format!("/r{}", host % 2)] {
                let location = Location::parse(&name);
                let relax_locality = rng.u8(..4) > 0;
                asks.push(Ask { location, relax_locality, partition: None, ..total.clone() });
            }
            total.relax_locality = rng.bool();
        }
        self.send(id, asks, total);
    }

    fn send(&mut self, id: ApplicationId, mut asks: Vec<Ask>, total: Ask) {
        asks.push(total.clone());
        if self.cluster.set_asks(id, asks).is_ok() {
            self.asked.insert((id, total.key), (total, self.cluster.log.len()));
        }
    }

    /// Lets time pass while AMs ask again for each container that is killed, as real ones do.
    /// Ledgers and epochs always have a next deadline, so under those it stops when nothing has
    /// been decided for long.
    pub fn run_until_quiet(&mut self) -> bool {
        self.cluster.settle();
        let mut last_decision = self.cluster.now;
        for _ in 0..2000 {
            let Some(deadline) = self.cluster.next_deadline() else { return true };
            if self.has_policies && deadline.since(last_decision) > Duration::from_mins(3) {
                return true;
            }
            let seen = self.cluster.log.len();
            self.cluster.now = deadline;
            self.cluster.settle();
            for index in seen..self.cluster.log.len() {
                let Decision::Kill(victim) = self.cluster.log[index] else { continue };
                let id = victim.application();
                if let Some(mut ask) = self.remaining(id, self.grant_of(victim).request) {
                    ask.count += 1;
                    self.send(id, Vec::new(), ask);
                }
            }
            self.cluster.settle();
            if self.cluster.log.len() > seen {
                last_decision = deadline;
            }
        }
        false
    }

    fn grants(&self, since: usize) -> impl Iterator<Item = &ContainerGrant> {
        self.cluster.log[since..].iter().filter_map(|decision| match decision {
            Decision::Grant(grant) => Some(grant),
            _ => None,
        })
    }

    pub fn grant_of(&self, id: ContainerId) -> &ContainerGrant {
        self.grants(0).find(|grant| grant.id == id).unwrap()
    }

    fn remaining(&self, id: ApplicationId, key: RequestKey) -> Option<Ask> {
        let (ask, since) = self.asked.get(&(id, key))?;
        let granted = self
            .grants(*since)
            .filter(|grant| grant.id.application() == id && grant.request == key);
        Some(Ask { count: ask.count.checked_sub(granted.count() as u32).unwrap(), ..ask.clone() })
    }

    /// What AMs asked for and have not been granted, by the log alone.
    pub fn outstanding(&self) -> BTreeMap<ApplicationId, Vec<Ask>> {
        let mut outstanding = BTreeMap::<_, Vec<Ask>>::new();
        for &(id, key) in self.asked.keys() {
            outstanding
                .entry(id)
                .or_default()
                .extend(self.remaining(id, key).filter(|ask| ask.count > 0));
        }
        outstanding
    }

    pub fn is_admitted(&self, id: ApplicationId) -> bool {
        let usage = self.cluster.application_usage(id).unwrap();
        let queue = self.cluster.queue_report(&usage.queue, "").unwrap();
        let all_active =
            queue.users.iter().all(|user| user.active_applications as usize == user.applications);
        let held_back = [
            WaitKind::QueueRunningLimit,
            WaitKind::UserRunningLimit,
            WaitKind::QueueAmLimit,
            WaitKind::UserAmLimit,
        ];
        all_active || self.cluster.why(id).is_some_and(|wait| !held_back.contains(&wait.kind))
    }

    pub fn counted(&self, size: Resources) -> Resources {
        match self.cluster.plan().calculator {
            Calculator::MemoryOnly => Resources::new(size.memory_mb(), 0),
            Calculator::Dominant => size,
        }
    }

    pub fn is_lent(&self, label: &str) -> bool {
        self.cluster.labels().iter().any(|known| &*known.name == label && !known.exclusive)
    }

    pub fn node_with_room_for(&self, ask: &Ask) -> Option<NodeId> {
        let has_partitions = self.cluster.plan().kind == SchedulerKind::Capacity;
        (0..NODES).map(node).find(|id| {
            let is_in_partition =
                self.cluster.node_label(id) == ask.partition.as_deref().unwrap_or("");
            let free = self.cluster.node_usage(id).map(|usage| usage.capacity - usage.used);
            (is_in_partition || !has_partitions)
                && free.is_some_and(|free| self.counted(ask.size).fits_in(&free))
        })
    }
}

pub fn random_size(rng: &mut Rng) -> Resources {
    size(rng.choice([1, 1, 1, 2, 3, 4, 8]).unwrap(), rng.choice([1, 1, 2, 4]).unwrap())
}

fn random_node(rng: &mut Rng) -> Resources {
    size(rng.u64(4..=16), rng.u64(2..=12))
}

/// The form of the tree and what a refresh may not change come from `form_seed`.
fn random_plan(form_seed: u64, has_policies: bool, rng: &mut Rng) -> QueuePlan {
    let mut form = Rng::with_seed(form_seed);
    let is_fair = form.bool();
    let queues = random_queues(&mut form, rng, is_fair, 2);
    let mut plan = if is_fair { QueuePlan::fair(queues) } else { QueuePlan::capacity(queues) };
    let preemption = if is_fair {
        plan.root.ordering = Ordering::Drf { size_based_weight: false };
        plan.locality = LocalityDelay::Fractions { node: 0.5, rack: 0.5 };
        Preemption { utilization_threshold: 0.3, ..Preemption::FAIR }
    } else {
        plan.calculator = form.choice([Calculator::MemoryOnly, Calculator::Dominant]).unwrap();
        plan.reservations.keep_looking = rng.u8(..4) > 0;
        let within = IntraQueuePreemption { priority_first: rng.bool(), ..Default::default() };
        Preemption {
            ignored_over_capacity: rng.choice([0.0, 0.1]).unwrap(),
            natural_termination_factor: rng.choice([0.2, 1.0]).unwrap(),
            within_queues: rng.bool().then_some(within),
            ..Preemption::CAPACITY
        }
    };
    plan.preemption = (rng.u8(..4) > 0).then_some(preemption);
    plan.running_per_user.default = (rng.u8(..5) == 0).then_some(2);
    if has_policies && rng.u8(..8) > 0 {
        let shared = random_policy(rng);
        give_policies(&mut plan.root, shared, rng);
    }
    plan.node_choice = rng.choice(NodeChoiceRule::ALL).unwrap();
    QueuePlan { labels_enabled: true, maximum_priority: Priority(5), ..plan }
}

/// Most queues get the same one, some another, and some keep Hadoop's.
fn give_policies(queue: &mut QueueSpec, shared: Ordering, rng: &mut Rng) {
    let choices = [shared, shared, shared, random_policy(rng), queue.ordering];
    queue.ordering = rng.choice(choices).unwrap();
    queue.children.iter_mut().for_each(|child| give_policies(child, shared, rng));
}

fn random_policy(rng: &mut Rng) -> Ordering {
    let texts = [
        "mryarn",
        "mryarn floor=0 half-life=1m max-wait=20s",
        "qknober",
        "qknober knob=0 max-wait=20s",
        "qknober knob=1",
        "flex max-wait=20s",
        "flex min-gain=0.05 candidates=fair,utilization,priority-utilization,mryarn,fifo",
    ];
    crate::policies::ordering(rng.choice(texts).unwrap())
}

fn random_queues(form: &mut Rng, rng: &mut Rng, is_fair: bool, depth: u32) -> Vec<QueueSpec> {
    let queue = |number| {
        let name = format!("q{depth}{number}");
        let weight = rng.u8(1..5).into();
        let mut queue = if is_fair {
            random_fair(&name, weight, rng)
        } else {
            random_capacity(&name, weight, rng)
        };
        if rng.u8(..3) == 0 {
            queue = queue.with_maximum(Amounts::percent(rng.u8(20..100).into()));
        }
        queue.maximum_running = (rng.u8(..6) == 0).then(|| rng.u32(1..3));
        queue.preemption.preemptable = rng.u8(..8) > 0;
        if depth > 0 && form.u8(..3) == 0 {
            let ordering = if is_fair {
                Ordering::Fair { size_based_weight: false }
            } else {
                Ordering::PriorityUtilization
            };
            queue = QueueSpec { ordering, ..queue }.with_children(random_queues(
                form,
                rng,
                is_fair,
                depth - 1,
            ));
        }
        queue
    };
    (0..3).map(queue).collect()
}

fn random_capacity(name: &str, weight: f32, rng: &mut Rng) -> QueueSpec {
    let mut queue = QueueSpec::new(name, Amounts::weight(weight));
    queue.share_mut(LABEL).capacity = Amounts::weight(rng.u8(..3).into());
    queue.priority = Priority(rng.i32(0..2));
    queue.ordering =
        rng.choice([Ordering::Fifo, Ordering::Fair { size_based_weight: false }]).unwrap();
    queue.am_fraction = rng.choice([0.2, 1.0]);
    queue.user_limits = Some(UserLimits {
        minimum_percent: rng.choice([25.0, 50.0, 100.0]).unwrap(),
        factor: rng.choice([Some(1.0), Some(3.0), None, None]).unwrap(),
        weights: [("ann".to_owned(), rng.choice([0.5, 1.0, 2.0]).unwrap())].into(),
    });
    queue
}

fn random_fair(name: &str, weight: f32, rng: &mut Rng) -> QueueSpec {
    let mut queue = QueueSpec::fair(name, weight);
    let size_based_weight = rng.u8(..4) == 0;
    let orderings =
        [Ordering::Fifo, Ordering::Fair { size_based_weight }, Ordering::Drf { size_based_weight }];
    queue.ordering = rng.choice(orderings).unwrap();
    queue.share_mut("").minimum = Amounts::absolute(size(4, 2).times(rng.u64(..3)));
    queue.am_fraction = rng.choice([Some(0.5), None]).unwrap();
    queue.preemption.minimum_share_timeout = rng.bool().then_some(Duration::from_secs(5));
    queue.preemption.fair_share_timeout = rng.bool().then_some(Duration::from_secs(10));
    queue.preemption.fair_share_threshold = rng.choice([0.5, 1.0]).unwrap();
    queue
}
