//! Rounds of preemption on a full cluster: at scale 1, 5,000 nodes with 150,000 containers.

use std::fmt::{self, Display};
use std::time::Duration;

use spinnery_conf::queues::{IntraQueuePreemption, Ordering, Preemption, QueuePlan, QueueSpec};
use spinnery_records::{Ask, Resources};

use super::{Cost, Run, ask, queues, scaled, share_among_users};

const SMALL_TASK: Resources = Resources::new(512, 1);
const LARGE_NODE: Resources = Resources::new(30 * 512, 30);
const TASKS_PER_NODE: usize = 30;
const ROUNDS: u32 = 4;

/// One scenario for rounds of preemption.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub is_fair: bool,
    pub policy: Option<&'static str>,
    /// The numbers of queues and applications at scale 1.
    pub queues: usize,
    pub applications: usize,
    pub demand: Demand,
}

/// What the applications ask for once the cluster is full.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    /// Every application has its share, and asks for more.
    NobodyStarved,
    /// Half of the queues hold everything when the others begin to ask.
    HalfStarved,
    /// The same, but the starved ask for more than any node has.
    StarvedInVain,
}

pub fn all() -> Vec<Round> {
    let policies = [None, Some("mryarn"), Some("qknober"), Some("flex")];
    let mut rounds = Vec::new();
    for demand in [Demand::NobodyStarved, Demand::HalfStarved, Demand::StarvedInVain] {
        for (is_fair, policy) in [false, true].into_iter().flat_map(|f| policies.map(|p| (f, p))) {
            for (queues, applications) in [(200, 1000), (5000, 10_000)] {
                rounds.push(Round { is_fair, policy, queues, applications, demand });
            }
        }
    }
    rounds
}

impl Round {
    fn plan(&self, leaves: usize) -> QueuePlan {
        let interval = Duration::from_secs(3);
        let wait_before_kill = Duration::from_secs(5);
        let mut plan = if self.is_fair {
            let leaf = |number| {
                let mut leaf = QueueSpec::fair(&format!("q{number}"), 1.0);
                leaf.preemption.fair_share_timeout = Some(Duration::from_secs(1));
                leaf.preemption.fair_share_threshold = 1.0;
                QueueSpec { am_fraction: None, ..leaf }
            };
            let preemption = Some(Preemption { interval, wait_before_kill, ..Preemption::FAIR });
            QueuePlan { preemption, ..QueuePlan::fair((0..leaves).map(leaf)) }
        } else {
            let within_queues = Some(IntraQueuePreemption::default());
            let preemption =
                Preemption { interval, wait_before_kill, within_queues, ..Preemption::CAPACITY };
            let mut plan = QueuePlan { preemption: Some(preemption), ..queues(leaves) };
            plan.root.children.iter_mut().for_each(share_among_users);
            plan
        };
        plan.allocation.minimum = SMALL_TASK;
        plan.allocation.step = SMALL_TASK;
        plan.allocation.maximum = LARGE_NODE.times(2);
        if let Some(ordering) = self.policy.and_then(Ordering::policy) {
            plan.root.ordering = ordering;
            plan.root.children.iter_mut().for_each(|leaf| leaf.ordering = ordering);
        }
        plan
    }

    /// The cost of a few rounds, with the kills and the grants that follow from them.
    pub fn cost(&self, scale: f64) -> Cost {
        let leaves = scaled(scale, self.queues);
        let applications = scaled(scale, self.applications);
        let nodes = scaled(scale, 5000);
        let mut run = Run::new(self.plan(leaves), 0);
        (0..nodes).for_each(|_| run.add_node_of(LARGE_NODE));
        let tasks = |size, count| vec![Ask { size, ..ask(0, "*", count) }];
        let ids: Vec<_> = (0..applications)
            .map(|number| run.submit(number % leaves, number, Vec::new()))
            .collect();
        let step = if self.demand == Demand::NobodyStarved { 1 } else { 2 };
        let each = nodes * TASKS_PER_NODE / applications;
        for &id in ids.iter().step_by(step) {
            run.ask(id, tasks(SMALL_TASK, each * step));
        }
        run.settle();
        assert_eq!(run.running.len(), nodes * TASKS_PER_NODE);
        let size = match self.demand {
            Demand::StarvedInVain => LARGE_NODE + SMALL_TASK,
            _ => SMALL_TASK,
        };
        for &id in ids.iter().skip(step - 1).step_by(step) {
            run.ask(id, tasks(size, each));
        }
        run.measure(|run| {
            run.wait(Duration::from_secs(3) * ROUNDS);
            let has_preempted = run.running.len() > nodes * TASKS_PER_NODE;
            assert_eq!(has_preempted, self.demand == Demand::HalfStarved, "{self}");
            ROUNDS as usize
        })
    }
}

impl Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheduler = if self.is_fair { "Fair" } else { "Capacity" };
        let policy = self.policy.map(|name| format!(" with {name}")).unwrap_or_default();
        let demand = match self.demand {
            Demand::NobodyStarved => "nobody starved",
            Demand::HalfStarved => "half starved",
            Demand::StarvedInVain => "half starved in vain",
        };
        write!(f, "{scheduler}{policy}, {} queues, {demand}", self.queues)
    }
}
