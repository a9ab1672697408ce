//! One simulated NodeManager, which runs the real estimator and eviction rule.

use std::time::Duration;

use spinnery_reclamation::{Container, Estimator, Eviction, NodeRules, Reason, Usage};
use spinnery_records::{
    ContainerClass, ContainerId, ContainerStatus, ExitStatus, Resources, Timestamp,
};

use crate::Millis;
use crate::use_profile::{TaskRun, UseProfile};

/// A request to start a container.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub id: ContainerId,
    pub class: ContainerClass,
    pub size: Resources,
    pub run: TaskRun,
    /// `None` if it uses all of its size.
    pub profile: Option<&'a UseProfile>,
}

/// A node and the containers that run on it.
///
/// A NodeManager samples every few seconds, and nearly always finds that nothing has changed. This
/// one samples a container only when its use or its estimate changes, which gives the same
/// estimates.
pub struct Node<'a> {
    rules: NodeRules<'a>,
    running: Vec<Running<'a>>,
    /// The sum of the running containers' sizes.
    allocated: Resources,
    /// The sum of what they use, or would if the node were large enough.
    demand: Usage,
    /// The containers that have ended since the last heartbeat.
    exits: Vec<ContainerStatus>,
}

/// A container that runs.
struct Running<'a> {
    launch: Launch<'a>,
    usage: Usage,
    estimator: Estimator,
    next_sample: Option<Millis>,
}

impl<'a> Node<'a> {
    pub fn new(rules: NodeRules<'a>) -> Self {
        Node {
            rules,
            running: Vec::new(),
            allocated: Resources::ZERO,
            demand: Usage::ZERO,
            exits: Vec::new(),
        }
    }

    pub fn capacity(&self) -> Resources {
        self.rules.capacity
    }

    pub fn allocated(&self) -> Resources {
        self.allocated
    }

    pub fn demand(&self) -> Usage {
        self.demand
    }

    pub fn container_count(&self) -> usize {
        self.running.len()
    }

    pub fn runs(&self, id: ContainerId) -> bool {
        self.position_of(id).is_some()
    }

    /// Starts a container, and returns the evictions that follow, and when to sample it. One of the
    /// lower tier that has no room is itself evicted.
    pub fn start(&mut self, launch: Launch<'a>, now: Millis) -> (Vec<Eviction>, Option<Millis>) {
        let fits = (self.allocated + launch.size).fits_in(&self.rules.capacity);
        let refusal = match fits || launch.class.is_guaranteed() {
            true => None,
            false => self.rules.may_start(&self.containers(now), launch.size).err(),
        };
        let mut running = Running {
            launch,
            usage: Usage::ZERO,
            estimator: Estimator::default(),
            next_sample: None,
        };
        running.sample(&self.rules, now);
        let next_sample = running.next_sample;
        self.allocated += launch.size;
        self.demand = self.demand + running.usage;
        self.running.push(running);
        let evictions = match refusal {
            Some(shortage) => {
                vec![Eviction { container: launch.id, reason: Reason::NoRoom(shortage) }]
            }
            None if fits || !launch.class.is_guaranteed() => Vec::new(),
            None => self.rules.evict_for_start(&self.containers(now), launch.id),
        };
        (self.evict(evictions), next_sample)
    }

    /// Applies a change of a container's class, and returns the evictions that follow.
    pub fn set_class(
        &mut self,
        id: ContainerId,
        class: ContainerClass,
        now: Millis,
    ) -> Vec<Eviction> {
        let Some(position) = self.position_of(id) else { return Vec::new() };
        self.running[position].launch.class = class;
        self.evict(self.rules.evict_for_start(&self.containers(now), id))
    }

    /// Ends a container, if it still runs.
    pub fn end(&mut self, id: ContainerId, status: ExitStatus, diagnostics: String) {
        let Some(position) = self.position_of(id) else { return };
        let ended = self.running.swap_remove(position);
        self.allocated -= ended.launch.size;
        self.demand = self.demand - ended.usage;
        self.exits.push(ContainerStatus::complete(id, status, diagnostics));
    }

    /// Samples the containers that are due, and returns when the next one is.
    pub fn sample(&mut self, now: Millis) -> Option<Millis> {
        for running in &mut self.running {
            if running.next_sample.is_some_and(|due| due <= now) {
                let before = running.usage;
                running.sample(&self.rules, now);
                self.demand = self.demand - before + running.usage;
            }
        }
        self.running.iter().filter_map(|running| running.next_sample).min()
    }

    /// Evicts what the latest samples call for.
    pub fn evict_for_use(&mut self, now: Millis) -> Vec<Eviction> {
        self.evict(self.rules.evict_for_use(&self.containers(now)))
    }

    /// The slack for a heartbeat, or `None` with reclamation off.
    pub fn slack(&self, now: Millis) -> Option<Resources> {
        self.rules.settings.is_enabled().then(|| self.rules.slack(&self.containers(now)))
    }

    /// The statuses for a heartbeat: the containers that run, and those that have ended since the
    /// last one.
    pub fn take_statuses(&mut self) -> Vec<ContainerStatus> {
        let running = self.running.iter().map(|running| running.launch.id);
        running.map(ContainerStatus::running).chain(self.exits.drain(..)).collect()
    }

    fn evict(&mut self, evictions: Vec<Eviction>) -> Vec<Eviction> {
        for Eviction { container, reason } in &evictions {
            self.end(*container, ExitStatus::PREEMPTED, reason.to_string());
        }
        evictions
    }

    fn position_of(&self, id: ContainerId) -> Option<usize> {
        self.running.iter().position(|running| running.launch.id == id)
    }

    /// The containers as the rules see them. One that starts at this instant is not measured yet.
    fn containers(&self, now: Millis) -> Vec<Container> {
        let container = |Running { launch, usage, estimator, .. }: &Running| Container {
            id: launch.id,
            request: launch.size,
            is_guaranteed: launch.class.is_guaranteed(),
            started_at: Timestamp(launch.run.start.0),
            usage: (launch.run.start < now).then_some(*usage),
            estimate: estimator.estimate(launch.size),
        };
        self.running.iter().map(container).collect()
    }
}

impl Running<'_> {
    fn sample(&mut self, rules: &NodeRules, now: Millis) {
        let Launch { size, run, profile, .. } = self.launch;
        let Some(profile) = profile else {
            self.usage = Usage::of(size);
            return;
        };
        let before = std::mem::replace(&mut self.usage, profile.usage(size, run, now));
        self.next_sample = profile.next_change(run, now);
        let settings = rules.settings;
        if !settings.is_enabled() {
            return;
        }
        // This stands for all the samples that were left out while the use was steady.
        if now > run.start && before != self.usage {
            self.estimator.record(settings, Duration::from_millis(now.0 - 1), size, before);
        }
        self.estimator.record(settings, Duration::from_millis(now.0), size, self.usage);
        let estimate_changes = self.estimator.next_change(settings).map(Millis::rounded_up);
        self.next_sample = self.next_sample.into_iter().chain(estimate_changes).min();
    }
}
