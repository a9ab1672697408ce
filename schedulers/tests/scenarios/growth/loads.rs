//! Loads that real clusters have, at any scale. A test counts their work, and a benchmark times
//! them.

#[path = "rounds.rs"]
pub mod rounds;
#[path = "tiers.rs"]
mod tiers;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use spinnery_conf::queues::{
    Amounts, Calculator, NodeChoiceRule, Preemption, QueuePlan, QueueSpec, UserLimits,
};
use spinnery_records::{
    ApplicationId, Ask, ContainerId, Location, NodeId, Priority, RequestKey, ResourceTypes,
    Resources, Timestamp,
};
use spinnery_schedulers::{Decision, Scheduler, Submission, work_done};

/// A function that runs a load at a scale, of which 1 is a large production cluster.
pub type Load = fn(f64) -> Cost;

pub const LOADS: [(&str, Load); 21] = [
    ("A MapReduce job with data on half of the nodes: a grant", mapreduce),
    ("A refresh that lets many users' ApplicationMasters start: each", many_users),
    ("Users at their limits: a release", capped_users),
    ("Users whose oldest applications fit nowhere: a release", oldest_fit_nowhere),
    ("An allocation id for each request, an idle node blacklisted: a release", blacklisted_node),
    ("The same, with preemption: a round, for each node", preemption),
    ("Half of the nodes idle and blacklisted: a grant", blacklisted_half),
    ("Many requests that insist on one rack: a release", one_rack),
    ("Labels that are not exclusive, all borrowed: a release", |scale| labels(scale, false)),
    ("Exclusive labels, each with its own application: a release", |scale| labels(scale, true)),
    ("Half of the nodes drain: a release", draining),
    ("Many queues: a node registers", registering),
    ("Half full, roomiest: a grant", |scale| half_full(scale, NodeChoiceRule::Roomiest, false)),
    ("Half full, adaptive: a grant", |scale| half_full(scale, NodeChoiceRule::Adaptive, false)),
    ("Half full, packed: a grant", |scale| half_full(scale, NodeChoiceRule::Packed, false)),
    ("The same, half blacklisted", |scale| half_full(scale, NodeChoiceRule::Packed, true)),
    ("Both tiers full, with a backlog in each: a release", tiers::both_full),
    ("A best-effort backlog: a node reports new slack", tiers::new_slack),
    ("Overflow with every node waiting to promote: a release", tiers::promotions),
    ("Best-effort applications that back off nodes: an eviction", tiers::evictions),
    ("Half of the nodes idle and without tiers: a release", tiers::half_without_tiers),
];

const NODE: Resources = Resources::new(16 * 1024, 16);
const TASK: Resources = Resources::new(2048, 1);
const TASKS_PER_NODE: usize = 8;
const NODES_PER_RACK: usize = 40;
const OPERATIONS: usize = 200;

/// The work and the time that the measured part of a load has taken.
#[derive(Default)]
pub struct Cost {
    pub operations: usize,
    pub work: u64,
    pub time: Duration,
    /// The time of the longest call, during which no heartbeat is answered.
    pub longest_call: Duration,
    pub most_work_in_a_call: u64,
}

impl Cost {
    pub fn work_per_operation(&self) -> f64 {
        self.work as f64 / self.operations as f64
    }
}

/// A scheduler under load, with its clock and the cost so far.
struct Run {
    scheduler: Scheduler,
    now: Timestamp,
    nodes: usize,
    applications: u32,
    /// The containers that run, in no order.
    running: Vec<ContainerId>,
    random: fastrand::Rng,
    cost: Cost,
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn scaled(scale: f64, large: usize) -> usize {
    (large as f64 * scale).ceil() as usize
}

fn host(number: usize) -> String {
    format!("n{number}")
}

fn rack(host: usize) -> String {
    format!("/r{}", host / NODES_PER_RACK)
}

fn ask(request_id: usize, location: &str, count: usize) -> Ask {
    let key = RequestKey { priority: Priority(1), request_id: request_id as i64 };
    Ask { location: Location::parse(location), ..Ask::anywhere(key, TASK, count as u32) }
}

/// Leaves `q0`, `q1` and so on, of one weight, in which neither users nor ApplicationMasters are
/// limited.
fn queues(count: usize) -> QueuePlan {
    let leaf = |number| QueueSpec {
        user_limits: Some(UserLimits { factor: None, ..UserLimits::default() }),
        am_fraction: None,
        maximum_applications: Some(u32::MAX),
        ..QueueSpec::new(&format!("q{number}"), Amounts::weight(1.0))
    };
    let plan = QueuePlan::capacity((0..count).map(leaf));
    QueuePlan { calculator: Calculator::Dominant, maximum_applications: u32::MAX, ..plan }
}

fn share_among_users(leaf: &mut QueueSpec) {
    leaf.user_limits =
        Some(UserLimits { minimum_percent: 1.0, factor: Some(1e4), ..UserLimits::default() });
}

impl Run {
    fn new(plan: QueuePlan, nodes: usize) -> Self {
        let mut run = Run {
            scheduler: Scheduler::new(plan, ResourceTypes::default()),
            now: Timestamp(1_000_000),
            nodes: 0,
            applications: 0,
            running: Vec::new(),
            random: fastrand::Rng::with_seed(1),
            cost: Cost::default(),
        };
        (0..nodes).for_each(|_| run.add_node());
        run.settle();
        run
    }

    fn add_node(&mut self) {
        self.add_node_of(NODE);
    }

    fn add_node_of(&mut self, capacity: Resources) {
        let number = self.nodes;
        self.nodes += 1;
        self.call(|scheduler| {
            scheduler.add_node(NodeId::new(&host(number), 1), &rack(number), capacity)
        });
    }

    fn submit(&mut self, queue: usize, user: usize, am: Vec<Ask>) -> ApplicationId {
        self.applications += 1;
        let id = ApplicationId { cluster_timestamp: 1, number: self.applications };
        let submission = Submission::new(id, &format!("u{user}"), &format!("q{queue}"));
        self.scheduler.submit(Submission { am, ..submission }).unwrap();
        self.scheduler.start_attempt(id.attempt(1), 0, false);
        id
    }

    fn ask(&mut self, id: ApplicationId, asks: Vec<Ask>) {
        self.call(|scheduler| scheduler.set_asks(id, asks)).unwrap();
    }

    fn start(&mut self, queue: usize, user: usize, asks: Vec<Ask>) -> ApplicationId {
        let id = self.submit(queue, user, Vec::new());
        self.ask(id, asks);
        id
    }

    fn blacklist(&mut self, id: ApplicationId, hosts: impl IntoIterator<Item = usize>) {
        let hosts: Vec<String> = hosts.into_iter().map(host).collect();
        self.scheduler.update_blacklist(id, &hosts, &[]).unwrap();
    }

    /// Asks for tasks that each name three of the first half of the hosts, and their racks.
    fn asks_near_data(&mut self, tasks: usize) -> Vec<Ask> {
        let mut counts = std::collections::BTreeMap::<String, usize>::new();
        for _ in 0..3 * tasks {
            let number = self.random.usize(..self.nodes / 2);
            *counts.entry(host(number)).or_default() += 1;
            *counts.entry(rack(number)).or_default() += 1;
        }
        counts.insert("*".into(), tasks);
        counts.iter().map(|(location, &count)| ask(0, location, count)).collect()
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut Scheduler) -> T) -> T {
        let work = work_done();
        let began = cpu_time();
        let result = call(&mut self.scheduler);
        let time = cpu_time() - began;
        self.cost.work += work_done() - work;
        self.cost.most_work_in_a_call = self.cost.most_work_in_a_call.max(work_done() - work);
        self.cost.time += time;
        self.cost.longest_call = self.cost.longest_call.max(time);
        result
    }

    fn settle(&mut self) {
        let now = self.now;
        loop {
            let mut decisions = Vec::new();
            self.call(|scheduler| scheduler.schedule(now, &mut decisions));
            for decision in decisions {
                match decision {
                    Decision::Grant(grant) => self.running.push(grant.id),
                    Decision::Kill(id) => drop(self.call(|scheduler| scheduler.release(id))),
                    _ => {}
                }
            }
            if self.scheduler.next_deadline().is_none_or(|at| at > now) {
                return;
            }
        }
    }

    fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        self.settle();
        while self.now < end {
            self.now = self.scheduler.next_deadline().map_or(end, |at| at.min(end));
            self.settle();
        }
    }

    fn release_one(&mut self) {
        let id = self.running.swap_remove(self.random.usize(..self.running.len()));
        self.call(|scheduler| scheduler.release(id));
        self.settle();
    }

    /// The cost of `work`, which returns its number of operations.
    fn measure(mut self, work: impl FnOnce(&mut Run) -> usize) -> Cost {
        self.settle();
        self.cost = Cost::default();
        let operations = work(&mut self);
        assert!(operations > 0, "the load has done nothing");
        self.scheduler.check_invariants().unwrap();
        Cost { operations, ..self.cost }
    }

    fn measure_releases(self) -> Cost {
        self.measure(|run| {
            (0..OPERATIONS).for_each(|_| run.release_one());
            OPERATIONS
        })
    }
}

fn mapreduce(scale: f64) -> Cost {
    let mut run = Run::new(queues(1), scaled(scale, 5000));
    let asks = run.asks_near_data(scaled(scale, 100_000));
    run.measure(|run| {
        run.start(0, 0, asks);
        run.wait(Duration::from_secs(2));
        assert_eq!(run.running.len(), run.nodes * TASKS_PER_NODE);
        run.running.len()
    })
}

fn many_users(scale: f64) -> Cost {
    let users = scaled(scale, 2000);
    let plan = |fraction| {
        let mut plan = queues(1);
        share_among_users(&mut plan.root.children[0]);
        plan.root.children[0].am_fraction = Some(fraction);
        plan
    };
    let mut run = Run::new(plan(0.001), users);
    for user in (0..3).flat_map(|_| 0..users) {
        run.submit(0, user, vec![ask(0, "*", 1)]);
    }
    run.measure(|run| {
        let before = run.running.len();
        run.call(|scheduler| scheduler.refresh(plan(1.0))).unwrap();
        run.settle();
        run.running.len() - before
    })
}

fn capped_users(scale: f64) -> Cost {
    let users = scaled(scale, 2000);
    let mut plan = queues(1);
    let limits = UserLimits { factor: Some(0.5 / users as f32), ..UserLimits::default() };
    plan.root.children[0].user_limits = Some(limits);
    let mut run = Run::new(plan, users);
    for user in 0..users {
        run.start(0, user, vec![ask(0, "*", 1000)]);
    }
    run.measure_releases()
}

fn oldest_fit_nowhere(scale: f64) -> Cost {
    let users = scaled(scale, 5000);
    let mut plan = queues(1);
    plan.reservations.node_fraction = 0.0;
    let mut run = Run::new(plan, 20);
    run.start(0, 0, vec![ask(0, "*", 20 * TASKS_PER_NODE)]);
    run.settle();
    let large = TASK.times(4);
    for user in 0..users {
        run.start(0, user, vec![Ask { size: large, ..ask(0, "*", 1) }]);
    }
    for user in 0..users {
        run.start(0, user, vec![ask(0, "*", 1000)]);
    }
    run.measure_releases()
}

fn one_each(count: usize) -> Vec<Ask> {
    (0..count).map(|id| ask(id, "*", 1)).collect()
}

fn blacklisted_node(scale: f64) -> Cost {
    let nodes = scaled(scale, 2000);
    let mut run = Run::new(queues(1), nodes);
    let id = run.submit(0, 0, Vec::new());
    run.blacklist(id, [0]);
    run.ask(id, one_each(nodes * TASKS_PER_NODE + OPERATIONS + scaled(scale, 10_000)));
    run.measure_releases()
}

/// A round reads every container that might have to go, so its cost is stated for each node.
fn preemption(scale: f64) -> Cost {
    let nodes = scaled(scale, 2000);
    let mut run =
        Run::new(QueuePlan { preemption: Some(Preemption::CAPACITY), ..queues(2) }, nodes);
    let [hog, starved] = [0, 1].map(|queue| run.submit(queue, queue, Vec::new()));
    run.blacklist(hog, [0]);
    run.blacklist(starved, [0]);
    run.ask(hog, one_each(nodes * TASKS_PER_NODE));
    run.settle();
    run.ask(starved, one_each(scaled(scale, 10_000)));
    run.measure(|run| {
        let rounds = 10;
        run.wait(Preemption::CAPACITY.interval * rounds);
        assert!(run.scheduler.containers(starved).next().is_some());
        rounds as usize * nodes
    })
}

fn blacklisted_half(scale: f64) -> Cost {
    let nodes = scaled(scale, 5000);
    let mut run = Run::new(queues(1), nodes);
    let id = run.submit(0, 0, Vec::new());
    run.blacklist(id, 0..nodes / 2);
    run.measure(|run| {
        run.ask(id, one_each(nodes * TASKS_PER_NODE / 2));
        run.settle();
        run.running.len()
    })
}

fn one_rack(scale: f64) -> Cost {
    let mut run = Run::new(queues(1), NODES_PER_RACK + scaled(scale, 2000));
    let requests = NODES_PER_RACK * TASKS_PER_NODE + OPERATIONS + scaled(scale, 10_000);
    let insist = |id| [ask(id, "/r0", 1), Ask { relax_locality: false, ..ask(id, "*", 1) }];
    run.start(0, 0, (0..requests).flat_map(insist).collect());
    run.measure_releases()
}

fn labels(scale: f64, is_exclusive: bool) -> Cost {
    let labels: Vec<String> = (0..scaled(scale, 1000)).map(|number| format!("l{number}")).collect();
    let mut plan = QueuePlan { labels_enabled: true, ..queues(2) };
    for label in &labels {
        plan.root.children[0].share_mut(label).capacity = Amounts::weight(1.0);
    }
    let mut run = Run::new(plan, 2 * labels.len());
    let declared: Vec<_> = labels.iter().map(|label| (label.clone(), is_exclusive)).collect();
    run.scheduler.add_labels(&declared).unwrap();
    for (number, label) in labels.iter().enumerate() {
        run.scheduler.set_node_label(&host(number), None, label).unwrap();
        if is_exclusive {
            run.start(
                0,
                number,
                vec![Ask { partition: Some(label.as_str().into()), ..ask(0, "*", 1000) }],
            );
        }
    }
    run.start(1, 0, vec![ask(0, "*", 1_000_000)]);
    run.settle();
    assert_eq!(run.running.len(), run.nodes * TASKS_PER_NODE);
    run.measure_releases()
}

fn busy_queues(scale: f64) -> Run {
    let count = scaled(scale, 5000).max(250);
    let mut run = Run::new(queues(scaled(scale, 5000)), count);
    for queue in 0..scaled(scale, 5000) {
        run.start(queue, 0, vec![ask(0, "*", 1000)]);
    }
    run.settle();
    run
}

fn draining(scale: f64) -> Cost {
    let mut run = busy_queues(scale);
    for number in 0..run.nodes / 2 {
        run.scheduler.drain_node(&NodeId::new(&host(number), 1));
    }
    run.measure_releases()
}

fn registering(scale: f64) -> Cost {
    busy_queues(scale).measure(|run| {
        for _ in 0..OPERATIONS {
            run.add_node();
            run.settle();
        }
        OPERATIONS
    })
}

/// Jobs of many sizes arrive on large nodes, of which most have room in different amounts. That is
/// when a node choice has the most to compare.
fn half_full(scale: f64, node_choice: NodeChoiceRule, blacklists: bool) -> Cost {
    let mut plan = QueuePlan { node_choice, ..queues(1) };
    plan.allocation.maximum = Resources::new(32 * 1024, 8);
    let mut run = Run::new(plan, 0);
    let nodes = scaled(scale, 5000);
    (0..nodes).for_each(|_| run.add_node_of(Resources::new(256 * 1024, 64)));
    let start_job = |run: &mut Run, blacklisted: usize| {
        let size = Resources::new(1024 * run.random.u64(1..=32), run.random.u64(1..=8));
        let id = run.submit(0, 0, Vec::new());
        run.blacklist(id, 0..blacklisted);
        run.ask(id, vec![Ask { size, ..ask(0, "*", nodes / 10) }]);
        run.settle();
    };
    (0..100).for_each(|_| start_job(&mut run, 0));
    (0..5 * nodes).for_each(|_| run.release_one());
    run.measure(|run| {
        let before = run.running.len();
        (0..20).for_each(|_| start_job(run, if blacklists { nodes / 2 } else { 0 }));
        run.running.len() - before
    })
}

/// A full cluster whose containers end and are replaced, under features that `seed` picks.
pub fn mixed(seed: u64, scale: f64) -> Cost {
    let mut features = fastrand::Rng::with_seed(seed);
    let leaves = if features.bool() { scaled(scale, 200) } else { 1 };
    let mut plan = queues(leaves);
    if features.bool() {
        plan.root.children.iter_mut().for_each(share_among_users);
    }
    plan.preemption = features.bool().then_some(Preemption::CAPACITY);
    let [near_data, allocation_ids, blacklists, drains] = [(); 4].map(|()| features.bool());
    plan.node_choice = features.choice(NodeChoiceRule::ALL).unwrap();

    let nodes = scaled(scale, 5000);
    let mut run = Run::new(plan, nodes);
    run.random = fastrand::Rng::with_seed(features.u64(..));
    for number in 0..scaled(scale, 1000) {
        let id = run.submit(number % leaves, number / 2, Vec::new());
        if blacklists && number % 20 == 0 {
            let own = run.random.usize(..nodes);
            run.blacklist(id, [0, own]);
        }
        let mut asks = match number % 3 {
            0 if near_data => run.asks_near_data(200),
            1 if allocation_ids => one_each(200),
            _ => vec![ask(0, "*", 200)],
        };
        let size = Resources::new(1024 * run.random.u64(1..=4), run.random.u64(1..=2));
        asks.iter_mut().for_each(|ask| ask.size = size);
        run.ask(id, asks);
    }
    run.wait(Duration::from_secs(5));
    if drains {
        for number in (0..nodes).step_by(4) {
            run.scheduler.drain_node(&NodeId::new(&host(number), 1));
        }
    }
    // Every container runs for about twenty seconds.
    run.measure(|run| {
        let containers = run.running.len();
        let mut released = 0;
        for elapsed_ms in (2..=4000).step_by(2) {
            while released < containers * elapsed_ms / 20_000 {
                run.release_one();
                released += 1;
            }
            run.wait(Duration::from_millis(2));
        }
        released
    })
}
