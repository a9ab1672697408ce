//! The check of the core's invariants, for tests and for `rmadmin -checkInvariants`.
//!
//! Totals are kept up to date as things change, and subtraction saturates, so a fault such as a
//! double release shows nowhere at first. This check recounts everything and compares.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use spinnery_records::{ContainerId, NodeState, Resources};
use spinnery_schedulers::LaunchStage;

use super::Core;
use super::nodes::Node;
use super::unfinished::UnfinishedTotals;

/// One fault can break an invariant for every application, so the list is cut here.
const MAX_VIOLATIONS: usize = 100;

impl Core {
    /// Returns what disagrees within the scheduler, or between it and the lifecycles. It visits
    /// every container, and must be called after an [`Input::Settle`](super::Input::Settle).
    pub fn check_invariants(&self) -> Vec<String> {
        let mut violations = Vec::new();
        // A broken index may make the recount panic. It changes nothing, so the core can go on.
        let recount = catch_unwind(AssertUnwindSafe(|| {
            violations.extend(self.scheduler.check_invariants().err());
            let held = self.check_applications(&mut violations);
            self.check_nodes(held, &mut violations);
        }));
        violations.truncate(MAX_VIOLATIONS);
        if recount.is_err() {
            violations
                .push("the recount has panicked; the daemon's standard error says where".into());
        }
        violations
    }

    /// Returns how many containers the applications hold.
    fn check_applications(&self, violations: &mut Vec<String>) -> usize {
        let mut all_containers = 0;
        let mut unfinished = UnfinishedTotals::default();
        let mut unretired = BTreeSet::new();
        for (&id, application) in &self.applications {
            let mut containers = 0;
            let mut held = Resources::ZERO;
            for grant in self.held_containers(id) {
                containers += 1;
                held += grant.resources;
                if grant.is_am && !grant.class.is_guaranteed() {
                    violations.push(format!("{} has an AM, but is {}", grant.id, grant.class));
                }
            }
            all_containers += containers;
            let charged = application.meter.held();
            if held != charged {
                violations.push(format!("{id} holds {held}, but is charged for {charged}"));
            }
            if let Some(live) = &application.live {
                unfinished.add(&application.context.user, live.am.as_ref());
                unretired.insert(id);
                for container in live.pending_updates.keys() {
                    if self.held_container(*container).is_none() {
                        violations.push(format!("{container} has ended, and awaits an update"));
                    }
                }
            } else if containers > 0 || !application.state.has_ended() {
                violations.push(format!("{id} was retired too early"));
            }
        }
        for id in unretired.symmetric_difference(&self.unretired) {
            violations.push(format!("the index of unretired applications is wrong about {id}"));
        }
        if unfinished != self.unfinished {
            violations
                .push("the count of unfinished applications or of their bytes is wrong".into());
        }
        all_containers
    }

    fn check_nodes(&self, held_containers: usize, violations: &mut Vec<String>) {
        let unconfirmed_ends: BTreeSet<ContainerId> = (self.applications.values())
            .filter_map(|application| application.live.as_deref())
            .flat_map(|live| live.completed.iter().chain(&live.unconfirmed))
            .map(|completion| completion.status.id)
            .collect();
        let mut on_nodes = 0;
        for node in self.nodes.after(None) {
            for (id, stage) in self.scheduler.launch_stages_on(&node.id) {
                if stage == LaunchStage::Ended || !node.state.is_active() {
                    violations.push(format!("{id} is {stage:?} on {}, and still granted", node.id));
                }
                on_nodes += usize::from(!self.releases.is_deferred(id));
            }
            self.check_tiers_on(node, violations);
            for id in node.ended.difference(&unconfirmed_ends) {
                violations.push(format!("{} remembers {id}, which nothing accounts for", node.id));
            }
        }
        if on_nodes != held_containers {
            violations.push(format!(
                "applications hold {held_containers} containers, but {on_nodes} are on nodes"
            ));
        }
    }

    fn check_tiers_on(&self, node: &Node, violations: &mut Vec<String>) {
        let id = &node.id;
        let usage = self.scheduler.node_usage(id);
        if usage.map_or(Resources::ZERO, |usage| usage.slack) != node.slack {
            violations.push(format!("the scheduler has another slack for {id} than the core"));
        }
        if usage.is_some_and(|usage| usage.lower_tier_support != node.lower_tier_support) {
            violations.push(format!("the scheduler is wrong about the tiers that {id} supports"));
        }
        let may_have_slack = node.has_slack_timer && node.state == NodeState::Running;
        if !may_have_slack && !node.slack.is_zero() {
            violations.push(format!("{id} has slack that would never lapse, or is not running"));
        }
        for &container in &node.unsent_updates {
            if self.scheduler.container(container).is_none_or(|grant| grant.node != *id) {
                violations.push(format!("{id} awaits an update of {container}, which it lacks"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use spinnery_conf::queues::{QueuePlan, QueueSpec};
    use spinnery_conf::{ResourceManagerSettings, Site};
    use spinnery_records::{Ask, ContainerGrant, DEFAULT_RACK, NodeId, RequestKey, Timestamp};

    use super::*;
    use crate::core::*;

    /// A core in which one application holds one container, which is returned.
    fn core_with_a_container() -> (Core, ContainerGrant) {
        let site = Site::from_pairs([("yarn.resourcemanager.recovery.enabled", "false")]);
        let settings = CoreSettings::from(&ResourceManagerSettings::load(&site).settings);
        let plan = QueuePlan::capacity([QueueSpec::percent("default", 100.0)]);
        let now = Timestamp(1000);
        let mut core = Core::new(now, settings, plan, Default::default());
        let node = NodeRegistration {
            id: NodeId::new("a", 1),
            addresses: Vec::new(),
            web_port: 2,
            version: Default::default(),
            rack: DEFAULT_RACK.into(),
            capacity: Resources::new(8192, 8),
            lower_tier_support: Default::default(),
            health: None,
            containers: Vec::new(),
            applications: Vec::new(),
            recovered_containers: Vec::new(),
        };
        core.register_node(node).unwrap();
        let (id, _) = core.new_application();
        let asks = vec![Ask::anywhere(RequestKey::default(), Resources::new(1024, 1), 1)];
        let address = [127, 0, 0, 1].into();
        let submission = Submission {
            id,
            submitter: Identity { user: "alice".into(), groups: [].into(), address },
            name: "job".into(),
            kind: "YARN".into(),
            tags: Vec::new(),
            tagged_groups: Vec::new(),
            queue: "default".into(),
            priority: None,
            partition: None,
            am: Some(AmSpec { asks, launch: EncodedLaunchContext([].into()) }),
            max_attempts: None,
            failure_window: None,
            keep_containers: false,
            keep_tokens: false,
            lifetime: None,
            acls: Default::default(),
            log_aggregation_context: None,
        };
        core.submit(submission).unwrap();
        core.step(now, Input::Settle, &mut Vec::new());
        assert_eq!(core.check_invariants(), [""; 0]);
        let grant = core.held_containers(id).next().unwrap();
        (core, grant)
    }

    /// A second release of one container subtracts its size again, and so takes it from another.
    #[test]
    fn resources_that_are_subtracted_once_too_often_are_reported() {
        let (mut core, grant) = core_with_a_container();
        core.detach(&[grant]);
        let [violation] = &core.check_invariants()[..] else { panic!("not one violation") };
        assert!(violation.contains("but is charged for"), "{violation}");
    }

    #[test]
    fn a_release_of_which_only_the_scheduler_knows_is_reported() {
        let (mut core, grant) = core_with_a_container();
        core.scheduler.release(grant.id);
        assert_eq!(core.check_invariants().len(), 1);
    }
}
