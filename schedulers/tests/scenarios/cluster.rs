//! A scheduler with a virtual clock, and the least of what a ResourceManager does around it.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use spinnery_conf::queues::{Amounts, QueuePlan, QueueSpec, UserLimits};
use spinnery_records::{
    ApplicationId, Ask, ContainerGrant, ContainerId, Location, NodeId, Priority, RequestKey,
    ResourceTypes, Resources, Timestamp,
};
use spinnery_schedulers::{Decision, Rejection, Scheduler, Submission, WaitKind};

/// A scheduler under test, with its clock and the log of its decisions.
pub struct Cluster {
    scheduler: Scheduler,
    pub now: Timestamp,
    /// Every decision so far.
    pub log: Vec<Decision>,
    applications: u32,
    nodes: usize,
}

/// So many gigabytes, and one vcore.
pub fn gb(gigabytes: u64) -> Resources {
    Resources::new(gigabytes * 1024, 1)
}

pub fn size(gigabytes: u64, vcores: u64) -> Resources {
    Resources::new(gigabytes * 1024, vcores)
}

/// Nodes are `n0`, `n1` and so on.
pub fn node(number: usize) -> NodeId {
    NodeId::new(&format!("n{number}"), 8041)
}

pub fn key(priority: i32) -> RequestKey {
    RequestKey { priority: Priority(priority), request_id: 0 }
}

/// An ask of priority 1 for containers of 1 GB at a host, a rack or `*`.
pub fn ask_at(location: &str, count: u32, relax_locality: bool) -> Ask {
    Ask {
        location: Location::parse(location),
        relax_locality,
        ..Ask::anywhere(key(1), gb(1), count)
    }
}

/// A Capacity leaf in which neither users nor ApplicationMasters (AMs) are limited.
pub fn open(name: &str, capacity: Amounts) -> QueueSpec {
    let user_limits = Some(UserLimits { factor: None, ..UserLimits::default() });
    QueueSpec { user_limits, am_fraction: None, ..QueueSpec::new(name, capacity) }
}

pub fn elastic(name: &str, percent: f32) -> QueueSpec {
    open(name, Amounts::percent(percent))
}

/// One queue, `q`, that has the whole cluster.
pub fn one_queue() -> QueuePlan {
    QueuePlan::capacity([elastic("q", 100.0)])
}

pub fn with<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}

impl Cluster {
    pub fn empty(plan: QueuePlan, types: ResourceTypes) -> Self {
        let scheduler = Scheduler::new(plan, types);
        Cluster { scheduler, now: Timestamp(1_000_000), log: Vec::new(), applications: 0, nodes: 0 }
    }

    /// Ten nodes of 10 GB and 10 vcores, so that a gigabyte is a percent.
    pub fn new(plan: QueuePlan) -> Self {
        Cluster::of(plan, 10, size(10, 10))
    }

    pub fn of(plan: QueuePlan, nodes: usize, capacity: Resources) -> Self {
        let mut cluster = Cluster::empty(plan, ResourceTypes::default());
        cluster.add_nodes(nodes, capacity);
        cluster
    }

    /// Even nodes are in `/r0` and odd ones in `/r1`.
    pub fn add_nodes(&mut self, count: usize, capacity: Resources) {
        for number in self.nodes..self.nodes + count {
            self.scheduler.add_node(node(number), &format!("/r{}", number % 2), capacity);
        }
        self.nodes += count;
    }

    /// Submits an application and starts its first attempt.
    pub fn try_start(
        &mut self,
        queue: &str,
        user: &str,
        change: impl FnOnce(&mut Submission),
    ) -> Result<ApplicationId, Rejection> {
        self.applications += 1;
        let id = ApplicationId { cluster_timestamp: 1, number: self.applications };
        self.scheduler.submit(with(Submission::new(id, user, queue), change))?;
        self.scheduler.start_attempt(id.attempt(1), 0, false);
        Ok(id)
    }

    pub fn rejection(&mut self, queue: &str, user: &str) -> String {
        self.try_start(queue, user, |_| {}).unwrap_err().to_string()
    }

    pub fn start_with_am(&mut self, queue: &str, user: &str, am: Resources) -> ApplicationId {
        self.try_start(queue, user, |submission| submission.am = vec![Ask::anywhere(key(0), am, 1)])
            .unwrap()
    }

    /// Starts an application with an unmanaged AM, which asks for `count` containers.
    pub fn start(&mut self, queue: &str, user: &str, count: u32, size: Resources) -> ApplicationId {
        let id = self.try_start(queue, user, |_| {}).unwrap();
        self.ask(id, count, size);
        id
    }

    pub fn ask(&mut self, id: ApplicationId, count: u32, size: Resources) {
        self.scheduler.set_asks(id, vec![Ask::anywhere(key(1), size, count)]).unwrap();
    }

    /// Schedules until nothing more happens at this instant, killing what is preempted.
    pub fn settle(&mut self) {
        loop {
            let seen = self.log.len();
            self.scheduler.schedule(self.now, &mut self.log);
            for decision in &self.log[seen..] {
                if let Decision::Kill(container) = decision {
                    self.scheduler.release(*container).unwrap();
                }
            }
            if self.scheduler.next_deadline().is_none_or(|at| at > self.now) {
                return self.scheduler.check_invariants().unwrap();
            }
        }
    }

    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        self.settle();
        while self.now < end {
            self.now = self.scheduler.next_deadline().map_or(end, |at| at.min(end));
            self.settle();
        }
    }

    pub fn wait_seconds(&mut self, seconds: u64) {
        self.wait(Duration::from_secs(seconds));
    }

    pub fn held_by(&mut self, id: ApplicationId) -> Vec<ContainerGrant> {
        self.settle();
        self.scheduler.containers(id).collect()
    }

    /// How many containers each application holds, once things have settled.
    pub fn counts<const N: usize>(&mut self, ids: [ApplicationId; N]) -> [usize; N] {
        ids.map(|id| self.held_by(id).len())
    }

    /// The hosts of an application's containers, in the order granted.
    pub fn hosts(&mut self, id: ApplicationId) -> Vec<String> {
        self.held_by(id).iter().map(|grant| grant.node.host.to_string()).collect()
    }

    /// Ends an application's oldest containers, one by one.
    pub fn finish_containers(&mut self, id: ApplicationId, count: usize) {
        for grant in self.held_by(id).into_iter().take(count) {
            self.scheduler.release(grant.id);
            self.settle();
        }
    }

    pub fn waits_for(&mut self, id: ApplicationId) -> Option<WaitKind> {
        self.settle();
        self.scheduler.why(id).map(|wait| wait.kind)
    }

    pub fn explanation(&mut self, id: ApplicationId) -> String {
        self.settle();
        self.scheduler.why(id).unwrap().to_string()
    }

    /// A queue's guarantee or instantaneous share, to the nearest gigabyte.
    pub fn share_of(&mut self, queue: &str) -> u64 {
        self.settle();
        (self.scheduler.queue_report(queue, "").unwrap().guarantee.memory_mb() + 512) / 1024
    }

    pub fn warned(&self) -> Vec<ContainerId> {
        let warned = |decision: &Decision| match decision {
            Decision::Warn(container) => Some(*container),
            _ => None,
        };
        self.log.iter().filter_map(warned).collect()
    }

    /// The live containers whose warnings stand. It panics if a container is warned twice, has no
    /// warning to withdraw, or is named again after its kill.
    pub fn standing_warnings(&self) -> BTreeSet<ContainerId> {
        let mut warned = BTreeSet::new();
        let mut killed = BTreeSet::new();
        for decision in &self.log {
            let is_in_order = match *decision {
                Decision::Warn(id) => warned.insert(id) && !killed.contains(&id),
                Decision::Withdraw(id) => warned.remove(&id) && !killed.contains(&id),
                Decision::Kill(id) => killed.insert(id),
                _ => true,
            };
            assert!(is_in_order, "{decision:?} is out of order");
        }
        warned.retain(|&id| self.scheduler.container(id).is_some());
        warned
    }

    pub fn kills(&self) -> usize {
        self.log.iter().filter(|decision| matches!(decision, Decision::Kill(_))).count()
    }
}

impl Deref for Cluster {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }
}
