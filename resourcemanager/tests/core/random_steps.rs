//! ApplicationMasters (AMs) and nodes that do everything in any order. The rig checks the
//! invariants after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use spinnery_records::{
    ApplicationId, AttemptId, ContainerClass, ContainerId, ContainerStatus, FinalStatus, NodeId,
    Resources, Tier,
};
use spinnery_resourcemanager::core::{
    AdminCommand, AllocateCall, ContainerChange, Decommissioning, Input, LaunchFailure, Refusal,
};

use crate::rig::*;

const HOSTS: [&str; 3] = ["a", "b", "c"];
const CHANGES: [ContainerChange; 4] = [
    ContainerChange::Promote,
    ContainerChange::Demote,
    ContainerChange::Increase(Resources::new(2048, 1)),
    ContainerChange::Decrease(GB),
];

#[derive(Clone, Debug)]
enum Step {
    Submit { unmanaged: bool, keeps: bool, tier: Tier },
    Register(Index),
    Allocate { attempt: Index, count: u32, is_opportunistic: bool, release: Option<Index> },
    Update { container: Index, change: ContainerChange },
    Slack { host: Index, gigabytes: Option<u64> },
    SetQueueTier(Tier),
    Finish(Index),
    Kill(Index),
    FailLaunch(Index),
    Exit(Index, i32),
    Heartbeat { host: Index, is_healthy: bool },
    Restart { host: Index, keeps: bool },
    Exclude { host: Option<Index>, timeout: Option<u64> },
    Resize { host: Index, gigabytes: u64, timeout_ms: i32 },
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let index = any::<Index>;
    let tier = || prop::sample::select(&Tier::ALL);
    prop_oneof![
        2 => (any::<(bool, bool)>(), tier()).prop_map(|((unmanaged, keeps), tier)| Step::Submit { unmanaged, keeps, tier }),
        5 => index().prop_map(Step::Register),
        8 => (index(), 0..8u32, prop::bool::weighted(0.3), any::<Option<Index>>()).prop_map(|(attempt, count, is_opportunistic, release)| Step::Allocate { attempt, count, is_opportunistic, release }),
        4 => (index(), prop::sample::select(&CHANGES)).prop_map(|(container, change)| Step::Update { container, change }),
        2 => (index(), prop::option::of(0..5u64)).prop_map(|(host, gigabytes)| Step::Slack { host, gigabytes }),
        1 => tier().prop_map(Step::SetQueueTier),
        1 => index().prop_map(Step::Finish),
        1 => index().prop_map(Step::Kill),
        1 => index().prop_map(Step::FailLaunch),
        4 => (index(), prop::sample::select(&[0, 1, -102, -108])).prop_map(|(container, status)| Step::Exit(container, status)),
        8 => (index(), prop::bool::weighted(0.9)).prop_map(|(host, is_healthy)| Step::Heartbeat { host, is_healthy }),
        1 => (index(), any::<bool>()).prop_map(|(host, keeps)| Step::Restart { host, keeps }),
        1 => (any::<Option<Index>>(), prop::option::of(0..400u64)).prop_map(|(host, timeout)| Step::Exclude { host, timeout }),
        1 => (index(), 1..9u64, prop::sample::select(&[-1, 0, 100_000])).prop_map(|(host, gigabytes, timeout_ms)| Step::Resize { host, gigabytes, timeout_ms }),
        2 => (0..400u64).prop_map(Step::Wait),
    ]
}

/// The rig, with what its nodes and AMs have seen.
struct RandomCluster {
    rig: Rig,
    applications: Vec<ApplicationId>,
    attempts: Vec<AttemptId>,
    /// What the nodes run, or remember.
    on_nodes: BTreeMap<ContainerId, (NodeId, ContainerStatus)>,
    granted: BTreeSet<ContainerId>,
    ends_reported: BTreeSet<(AttemptId, ContainerId)>,
}

impl RandomCluster {
    fn run(steps: &[Step]) -> RandomCluster {
        let mut cluster = RandomCluster {
            rig: Rig::with_nodes(&HOSTS),
            applications: Vec::new(),
            attempts: Vec::new(),
            on_nodes: BTreeMap::new(),
            granted: BTreeSet::new(),
            ends_reported: BTreeSet::new(),
        };
        cluster.apply(&Step::Submit { unmanaged: true, keeps: false, tier: Tier::Guaranteed });
        for step in steps {
            cluster.apply(step);
            for am in std::mem::take(&mut cluster.rig.launches) {
                cluster.attempts.push(am.id.attempt);
                cluster.start(am.id, am.node);
            }
        }
        cluster
    }

    fn start(&mut self, id: ContainerId, node: NodeId) {
        assert!(self.granted.insert(id), "{id} was granted twice");
        self.on_nodes.insert(id, (node, ContainerStatus::running(id)));
    }

    fn statuses_on(&self, host: &str) -> Vec<ContainerStatus> {
        self.on_nodes
            .values()
            .filter(|(node, _)| *node.host == *host)
            .map(|(_, status)| status.clone())
            .collect()
    }

    fn container(&self, index: Index) -> Option<ContainerId> {
        self.on_nodes.keys().nth(index.index(self.on_nodes.len().max(1))).copied()
    }

    /// One of the latest attempts, which are the ones likely to be alive.
    fn attempt(&self, index: Index) -> AttemptId {
        *index.get(&self.attempts[self.attempts.len().saturating_sub(4)..])
    }

    fn end(&mut self, id: ContainerId, status: i32) {
        self.on_nodes.entry(id).and_modify(|(_, reported)| *reported = exited(id, status));
    }

    fn apply(&mut self, step: &Step) {
        match *step {
            Step::Submit { unmanaged, keeps, tier } => {
                let submitted = self.rig.submit_with(|submission| {
                    submission.keep_containers = keeps;
                    submission.tags.push(format!("spinnery.tier={tier}"));
                    submission.am.take_if(|_| unmanaged);
                });
                let id = submitted.unwrap();
                self.applications.push(id);
                self.attempts.extend(unmanaged.then(|| id.attempt(1)));
            }
            Step::Register(attempt) => {
                let attempt = self.attempt(attempt);
                if self.rig.register(attempt).is_ok() {
                    self.ends_reported.retain(|&(recipient, _)| recipient != attempt);
                }
            }
            Step::Allocate { attempt, count, is_opportunistic, release } => {
                let releases =
                    release.and_then(|index| self.container(index)).into_iter().collect();
                let call =
                    if is_opportunistic { wanting_opportunistic(count) } else { wanting(count) };
                self.allocate(self.attempt(attempt), AllocateCall { releases, ..call });
            }
            Step::Update { container, change } => {
                if let Some(id) = self.container(container) {
                    let version = self.rig.tokens.get(&id).map_or(0, |grant| grant.version);
                    self.allocate(id.attempt, updating(id, version, change));
                }
            }
            Step::Slack { host, gigabytes } => {
                let id = node(HOSTS[host.index(HOSTS.len())]);
                match gigabytes {
                    Some(gigabytes) => self.rig.slacks.insert(id, GB.times(gigabytes)),
                    None => self.rig.slacks.remove(&id),
                };
            }
            Step::SetQueueTier(tier) => {
                self.rig.administer(AdminCommand::RefreshQueues(queue_in(tier).into())).unwrap();
            }
            Step::Finish(attempt) => {
                drop(self.rig.finish(self.attempt(attempt), FinalStatus::Succeeded))
            }
            Step::Kill(attempt) => {
                self.rig.kill("alice", self.attempt(attempt).application).unwrap()
            }
            Step::FailLaunch(attempt) => self.rig.deliver(Input::AmLaunch(
                self.attempt(attempt),
                Err(LaunchFailure::Refused("no".into())),
            )),
            Step::Exit(container, status) => {
                self.container(container).into_iter().for_each(|id| self.end(id, status))
            }
            Step::Heartbeat { host, is_healthy } => {
                self.heartbeat(HOSTS[host.index(HOSTS.len())], is_healthy)
            }
            Step::Restart { host, keeps } => {
                let host = *host.get(&HOSTS);
                self.on_nodes.retain(|_, (node, _)| keeps || *node.host != *host);
                self.join(host);
            }
            Step::Exclude { host, timeout } => self.rig.exclude(
                host.map_or("", |host| HOSTS[host.index(HOSTS.len())]),
                Decommissioning::Graceful(timeout.map(Duration::from_secs)),
            ),
            Step::Resize { host, gigabytes, timeout_ms } => {
                drop(self.rig.resize(HOSTS[host.index(HOSTS.len())], gigabytes, timeout_ms))
            }
            Step::Wait(seconds) => self.rig.wait(Duration::from_secs(seconds)),
        }
    }

    fn allocate(&mut self, attempt: AttemptId, call: AllocateCall) {
        let Ok(allocation) = self.rig.allocate(attempt, call) else { return };
        for placed in &allocation.granted {
            self.start(placed.grant.id, placed.grant.node.clone());
        }
        for (_, placed) in &allocation.updated {
            self.rig.tokens.insert(placed.grant.id, placed.grant.clone());
        }
        for ended in &allocation.completed {
            assert!(self.granted.contains(&ended.id), "{} ended unseen", ended.id);
            assert!(self.ends_reported.insert((attempt, ended.id)), "{} ended twice", ended.id);
        }
    }

    /// A node that is refused shuts down.
    fn join(&mut self, host: &str) {
        match self.rig.join(host, self.statuses_on(host)) {
            Err(Refusal::NodeRefused(_)) => {
                self.on_nodes.retain(|_, (node, _)| *node.host != *host)
            }
            answer => answer.unwrap(),
        }
    }

    fn heartbeat(&mut self, host: &str, is_healthy: bool) {
        let class_of = |id| Some((id, self.rig.core.scheduler().container(id)?.class));
        let classes_before: BTreeMap<ContainerId, ContainerClass> =
            self.statuses_on(host).iter().filter_map(|status| class_of(status.id)).collect();
        let Ok(response) = self.rig.heartbeat(&node(host), is_healthy, self.statuses_on(host))
        else {
            return self.join(host);
        };
        for placed in &response.updated {
            self.rig.tokens.insert(placed.grant.id, placed.grant.clone());
        }
        // One heartbeat is enough to learn of a promotion that nobody has asked for.
        for (id, class) in classes_before {
            let known = self.rig.tokens.get(&id).map(|grant| grant.class);
            let is_held = self.rig.core.scheduler().container(id).is_some();
            let is_outdated = known == Some(ContainerClass::BestEffort) && class.is_guaranteed();
            assert!(!(is_held && is_outdated), "{host} was not told of the promotion of {id}");
        }
        response.stop.iter().for_each(|&id| self.end(id, -106));
        self.on_nodes.retain(|id, _| !response.forget.contains(id));
    }
}

/// The seed is fixed unless `PROPTEST_RNG_SEED` gives another. A failure shows what is printed
/// here.
fn config() -> ProptestConfig {
    let usual = ProptestConfig::default();
    let seed = if let RngSeed::Fixed(seed) = usual.rng_seed { seed } else { 1 };
    println!("PROPTEST_RNG_SEED={seed}");
    ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(seed), ..usual }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_invariants_hold_and_nothing_is_left_behind(steps in prop::collection::vec(step(), 0..150)) {
        let mut cluster = RandomCluster::run(&steps);
        prop_assert_eq!(&cluster.granted, &RandomCluster::run(&steps).granted, "the same steps gave other grants");

        for id in cluster.applications.clone() {
            cluster.rig.kill("alice", id).unwrap();
        }
        cluster.rig.wait(10 * MINUTE);
        for host in HOSTS.repeat(3) {
            cluster.heartbeat(host, true);
        }
        prop_assert_eq!(cluster.rig.used(), Resources::ZERO);
        prop_assert_eq!(cluster.rig.core.scheduler().cluster_usage().lower_tier, Default::default());
        prop_assert_eq!(cluster.on_nodes.len(), 0);
    }
}
