//! NodeManagers, which keep their containers while the ResourceManager comes and goes.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::world::{Bug, Check, Pending, World};

pub const CAPACITY: Resources = Resources::new(5 * 1024, 8);
pub const WORKER_EXIT: ExitStatus = ExitStatus(7);

/// What a simulated NodeManager remembers.
pub struct Node {
    pub id: NodeId,
    pub containers: BTreeMap<ContainerId, (ContainerGrant, ContainerStatus)>,
    reached: usize,
    /// The run whose tokens it takes, and the id of that run's last response.
    registered: Option<(usize, i32)>,
    /// A heartbeat whose reply was lost is sent again as it was.
    unanswered: Option<Vec<ContainerStatus>>,
    pub is_cut_off: bool,
    pub slack: Resources,
    /// The containers whose class it had wrong after its last heartbeat.
    pub outdated: Vec<ContainerId>,
}

impl Node {
    pub fn new(number: u16) -> Self {
        let id = NodeId::new(&format!("node{number}"), number);
        Node {
            id,
            containers: BTreeMap::new(),
            reached: 0,
            registered: None,
            unanswered: None,
            is_cut_off: false,
            slack: Resources::ZERO,
            outdated: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.containers.is_empty()
    }

    /// The NodeManager restarts, and keeps its containers.
    pub fn restart(&mut self) {
        self.registered = None;
        self.unanswered = None;
    }

    /// Whether it takes a token that `run` has signed.
    pub fn takes_tokens_of(&self, run: usize) -> bool {
        !self.is_cut_off && self.registered.is_some_and(|(token_run, _)| token_run == run)
    }

    fn statuses(&self) -> Vec<ContainerStatus> {
        self.containers.values().map(|(_, status)| status.clone()).collect()
    }

    pub fn running(&self) -> impl Iterator<Item = &ContainerGrant> {
        let runs = |(_, status): &&(_, ContainerStatus)| status.state == ContainerState::Running;
        self.containers.values().filter(runs).map(|(grant, _)| grant)
    }
}

impl World {
    pub fn node_acts(&mut self, index: usize) -> Check {
        if self.nodes[index].is_cut_off {
            return Ok(());
        }
        let run = self.reach(self.nodes[index].reached);
        let node = &mut self.nodes[index];
        node.reached = run;
        let Some((token_run, response_id)) = node.registered else {
            self.register_node(index, run);
            return Ok(());
        };
        let id = node.id.clone();
        let slack = Some(node.slack);
        let fresh = node.statuses();
        let containers = node.unanswered.get_or_insert(fresh).clone();
        let heartbeat = || Heartbeat {
            node: id.clone(),
            response_id,
            health: NodeHealth::healthy(Timestamp(0)),
            containers: containers.clone(),
            final_usage: Default::default(),
            utilization: NodeUtilization::default(),
            slack,
            log_reports: Vec::new(),
        };
        let call: Pending<Arc<HeartbeatResponse>> =
            self.send(run, |reply| Input::Heartbeat(heartbeat(), reply));
        let Ok(answer) = call.poll() else { return Ok(()) };
        let node = &mut self.nodes[index];
        node.unanswered = None;
        node.registered = answer.as_ref().ok().map(|response| (token_run, response.response_id));
        let Ok(response) = answer else { return Ok(()) };
        self.apply_response(index, &response)?;
        self.check_classes(index, run)
    }

    fn register_node(&mut self, index: usize, run: usize) {
        let node = &self.nodes[index];
        let bug = self.plan.bug;
        let statuses = node.statuses();
        let recovered_containers = node.containers.values().map(|(grant, _)| RecoveredContainer {
            id: grant.id,
            resources: if bug == Some(Bug::MisreadsSizes) {
                Resources::new(1, 1)
            } else {
                grant.resources
            },
            request: grant.request,
            partition: grant.partition.clone(),
            class: if bug == Some(Bug::ReportsAllAsGuaranteed) {
                ContainerClass::Guaranteed
            } else {
                grant.class
            },
            is_running: statuses.iter().any(|status| {
                status.id == grant.id && status.state != spinnery_records::ContainerState::Complete
            }),
            version: grant.version,
            granted_at: grant.granted_at,
        });
        let recovered_containers: Vec<_> = if bug == Some(Bug::IgnoresRecoveredContainers) {
            Vec::new()
        } else {
            recovered_containers.collect()
        };
        let id = node.id.clone();
        let containers = statuses;
        let registration = || NodeRegistration {
            id: id.clone(),
            addresses: Vec::new(),
            web_port: 1,
            version: Default::default(),
            rack: DEFAULT_RACK.into(),
            capacity: CAPACITY,
            lower_tier_support: LowerTierSupport::Full,
            health: None,
            containers: containers.clone(),
            applications: Vec::new(),
            recovered_containers: recovered_containers.clone(),
        };
        if let Ok(Ok(())) =
            self.send(run, |reply| Input::RegisterNode(Box::new(registration()), reply)).poll()
        {
            self.nodes[index].registered = Some((run, 0));
            self.nodes[index].outdated.clear();
            let lower_tier =
                self.nodes[index].running().filter(|grant| !grant.class.is_guaranteed());
            self.summary.tiers.reported_at_registration += lower_tier.count();
        }
    }

    fn apply_response(&mut self, index: usize, response: &HeartbeatResponse) -> Check {
        let must_stop = |id: &ContainerId| {
            response.stop.contains(id) || response.ended_applications.contains(&id.application())
        };
        let victims: Vec<_> =
            self.nodes[index].running().map(|grant| grant.id).filter(must_stop).collect();
        for id in victims {
            self.check(self.may_be_stopped(id), || format!("{id} was stopped for no reason"))?;
            self.end_container(id, ExitStatus::KILLED_BY_RESOURCE_MANAGER);
        }
        self.nodes[index].containers.retain(|id, _| !response.forget.contains(id));
        response.updated.iter().try_for_each(|placed| self.update_container(&placed.grant))
    }

    /// Returns whether the node takes the token, which `run` has signed.
    pub fn start_container(&mut self, grant: &ContainerGrant, run: usize) -> Check<bool> {
        let index = usize::from(grant.node.port);
        let node = &mut self.nodes[index];
        if !node.takes_tokens_of(run) {
            return Ok(false);
        }
        node.containers.insert(grant.id, (grant.clone(), ContainerStatus::running(grant.id)));
        self.evict_excess(index);
        self.check_guaranteed_fit(index)?;
        Ok(true)
    }

    pub fn end_container(&mut self, id: ContainerId, exit_status: ExitStatus) {
        for (_, status) in self.nodes.iter_mut().filter_map(|node| node.containers.get_mut(&id)) {
            *status = ContainerStatus::complete(id, exit_status, "");
        }
        if self.ams.remove(&id).is_some() {
            self.stoppable_attempts.insert(id.attempt);
        }
    }

    pub fn end_a_worker(&mut self, index: usize) -> Check {
        let worker = self.nodes[index].running().find(|grant| !grant.is_am).map(|grant| grant.id);
        worker.into_iter().for_each(|id| self.end_container(id, WORKER_EXIT));
        Ok(())
    }

    /// The node loses its network and, half the time, its power too.
    pub fn lose_node(&mut self, index: usize) {
        let loses_power = self.random.bool();
        let node = &mut self.nodes[index];
        node.is_cut_off = true;
        let lost: Vec<ContainerGrant> =
            node.containers.values().map(|(grant, _)| grant.clone()).collect();
        if loses_power {
            *node = Node { is_cut_off: true, reached: node.reached, ..Node::new(node.id.port) };
        }
        for grant in lost {
            self.stoppable_containers.insert(grant.id);
            self.stoppable_attempts.extend(grant.is_am.then_some(grant.id.attempt));
            self.ams.retain(|&id, _| !(loses_power && id == grant.id));
        }
        // An ApplicationMaster that is placed there from now on cannot be launched.
        self.jobs.iter_mut().for_each(|job| job.may_need_retry = true);
    }
}
