//! The simulator's driver of the core. It does what the daemon does for a real cluster, with nodes
//! that never fail.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustc_hash::FxHashMap;
use spinnery_conf::queues::QueuePlan;
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use super::meter::Meter;
use super::node::Launch;
use super::nodes::{NodeStatus, Nodes};
use crate::job::Job;
use crate::{Millis, Scenario};

/// When every scenario begins. The core takes a time of 0 for none.
const START: Timestamp = Timestamp(20_000 * Millis::DAY.0);
/// Longer than any simulation, whose ApplicationMasters (AMs) and nodes call only when they have
/// reason to.
const TIMEOUT: Duration = Duration::from_hours(24 * 365 * 100);
/// The core keeps what it has for a node until its next heartbeat, so each sends one now and then.
const RELEASES_PER_HEARTBEAT: usize = 256;

/// What the core has for a job, which is named by its index.
pub enum Notification {
    /// Its next `allocate` has something to report.
    ApplicationUpdated,
    AmPlaced(ContainerGrant),
    AttemptEnded,
    Allocation(Result<Arc<Allocation>, Refusal>),
}

/// The core, with the scenario's nodes registered.
pub struct Cluster<'a> {
    core: Core,
    now: Millis,
    effects: Vec<Effect>,
    sender: mpsc::Sender<(usize, Notification)>,
    notifications: mpsc::Receiver<(usize, Notification)>,
    registrations: Vec<Registration>,
    /// Each node's index in `registrations` and in `node_managers`.
    node_indexes: FxHashMap<NodeId, usize>,
    /// `None` if the scenario has neither tiers nor `use`. Nodes then never hear of the containers,
    /// and AMs release those that are done, which is faster.
    node_managers: Option<Nodes<'a>>,
    /// Whether a NodeManager has reported since the last placement.
    has_unplaced_reports: bool,
    releases_since_heartbeats: usize,
}

/// A registered node.
struct Registration {
    id: NodeId,
    /// The id of the last response to its heartbeats.
    response_id: i32,
}

pub fn application_id(job: usize) -> ApplicationId {
    ApplicationId { cluster_timestamp: START.0, number: job as u32 + 1 }
}

fn job_of(id: ApplicationId) -> usize {
    id.number as usize - 1
}

pub fn nodes(scenario: &Scenario) -> impl Iterator<Item = (NodeId, Resources)> {
    let sizes = scenario.nodes.iter().flat_map(|&(count, size)| (0..count).map(move |_| size));
    (1..).zip(sizes).map(|(number, size)| (NodeId::new(&format!("node{number}"), 1), size))
}

fn caller(job: &Job) -> Identity {
    Identity { user: job.user.clone(), groups: job.groups.clone(), address: [127, 0, 0, 1].into() }
}

/// The container of an event, if its node has to stop it or to change its class. A NodeManager hears
/// that within a second, and a simulated one at once.
fn container_with_news(event: &Event) -> Option<&ContainerInfo> {
    match &event.kind {
        EventKind::ContainerFinished { container, .. }
        | EventKind::ContainerClassChanged { container } => Some(container),
        _ => None,
    }
}

impl<'a> Cluster<'a> {
    pub fn new(scenario: &'a Scenario, plan: QueuePlan) -> Self {
        let settings = CoreSettings {
            // Simulated jobs have no tokens, even if the site uses Kerberos.
            renews_tokens: false,
            am_expiry: TIMEOUT,
            node_expiry: TIMEOUT,
            launch_expiry: TIMEOUT,
            slack_expiry: TIMEOUT,
            node_wait: Duration::ZERO,
            access: Access::OPEN,
            // The site's own hosts are not the scenario's.
            node_lists: Default::default(),
            node_sizes: Default::default(),
            max_unfinished: UnfinishedSize::UNLIMITED,
            ..CoreSettings::from(&scenario.settings)
        };
        let (sender, notifications) = mpsc::channel();
        let capacities = nodes(scenario).map(|(_, capacity)| capacity);
        let needs_node_managers = scenario.has_tiers() || scenario.has_use();
        let mut cluster = Cluster {
            core: Core::new(START, settings, plan, scenario.settings.resource_types.clone()),
            now: Millis(0),
            effects: Vec::new(),
            sender,
            notifications,
            registrations: Vec::new(),
            node_indexes: FxHashMap::default(),
            node_managers: needs_node_managers.then(|| Nodes::new(scenario, capacities)),
            has_unplaced_reports: false,
            releases_since_heartbeats: 0,
        };
        for (id, capacity) in nodes(scenario) {
            let node = NodeRegistration {
                id: id.clone(),
                web_port: 0,
                version: Default::default(),
                rack: DEFAULT_RACK.into(),
                addresses: Vec::new(),
                capacity,
                lower_tier_support: LowerTierSupport::Full,
                health: None,
                containers: Vec::new(),
                applications: Vec::new(),
                recovered_containers: Vec::new(),
            };
            // Every host is admitted, and no node of a scenario is below the minimum allocation.
            let _ = cluster.call(|reply| Input::RegisterNode(Box::new(node), reply));
            cluster.node_indexes.insert(id.clone(), cluster.registrations.len());
            cluster.registrations.push(Registration { id, response_id: 0 });
        }
        cluster.settle();
        cluster
    }

    pub fn set_time(&mut self, now: Millis) {
        self.now = now;
    }

    /// When the core or a node next has something to do.
    pub fn next_deadline(&self) -> Option<Millis> {
        if self.has_unplaced_reports {
            return Some(self.now);
        }
        let of_core = self.core.next_deadline().map(|due| Millis(due.0.saturating_sub(START.0)));
        let of_nodes = self.node_managers.as_ref().and_then(|nodes| nodes.next_deadline(self.now));
        of_core.into_iter().chain(of_nodes).min()
    }

    /// Lets the nodes sample and report, places what fits, and answers the calls of `allocate`.
    pub fn settle(&mut self) {
        if let Some(nodes) = &mut self.node_managers {
            nodes.sample(self.now);
        }
        self.send_due_heartbeats();
        if self.releases_since_heartbeats > RELEASES_PER_HEARTBEAT * self.registrations.len() {
            self.releases_since_heartbeats = 0;
            (0..self.registrations.len()).for_each(|node| self.report(node));
        }
        self.has_unplaced_reports = false;
        self.step(Input::Settle);
        // Nodes stop what the core has taken back before anything starts in its place.
        self.send_due_heartbeats();
    }

    pub fn has_node_managers(&self) -> bool {
        self.node_managers.is_some()
    }

    /// Starts a container on its node, which may evict others for it, or the container itself.
    pub fn launch(&mut self, node: &NodeId, launch: Launch<'a>) {
        if let Some(nodes) = &mut self.node_managers {
            nodes.start(self.node_indexes[node], launch, self.now);
        }
    }

    /// Has a container exit with success, which its NodeManager reports.
    pub fn exit(&mut self, node: &NodeId, id: ContainerId) {
        if let Some(nodes) = &mut self.node_managers {
            nodes.end(self.node_indexes[node], id, ExitStatus::SUCCESS, self.now);
        }
    }

    /// How many times a node has looked at a container.
    pub fn container_visits(&self) -> u64 {
        self.node_managers.as_ref().map_or(0, Nodes::visits)
    }

    pub fn into_meter(self) -> Option<Meter> {
        self.node_managers.map(Nodes::into_meter)
    }

    pub fn next_notification(&self) -> Option<(usize, Notification)> {
        self.notifications.try_recv().ok()
    }

    /// Submits a job. The error is the reason for which it was refused.
    pub fn submit(&mut self, index: usize, job: &Job, queue: &str) -> Result<(), String> {
        let am = |size| AmSpec {
            asks: vec![Ask::anywhere(RequestKey::default(), size, 1)],
            launch: EncodedLaunchContext([].into()),
        };
        let submission = Submission {
            id: application_id(index),
            submitter: caller(job),
            name: job.name.to_string(),
            kind: "YARN".to_owned(),
            tags: Vec::new(),
            tagged_groups: Vec::new(),
            queue: queue.to_owned(),
            priority: job.priority,
            partition: None,
            am: job.am.map(am),
            max_attempts: None,
            failure_window: None,
            keep_containers: false,
            keep_tokens: false,
            lifetime: None,
            acls: ApplicationAcls::default(),
            log_aggregation_context: Default::default(),
        };
        let reply = self.call(|reply| Input::Submit(Box::new(submission), reply));
        reply.map_err(|refusal| refusal.to_string())?;
        self.cause_of_end(index, job).map_or(Ok(()), Err)
    }

    pub fn register(&mut self, attempt: AttemptId) -> Result<(), Refusal> {
        let call = AmCaller { attempt, node_key_id: 0 };
        self.call(|reply| Input::RegisterAm(call, AmAddress::default(), reply)).map(drop)
    }

    /// Calls `allocate`. The reply comes as a notification, after the next [`Cluster::settle`].
    pub fn allocate(&mut self, attempt: AttemptId, request: AllocateCall) {
        self.releases_since_heartbeats += request.releases.len();
        let sender = self.sender.clone();
        let job = job_of(attempt.application);
        let reply =
            ReplyTo::new(move |answer| drop(sender.send((job, Notification::Allocation(answer)))));
        let call = AmCaller { attempt, node_key_id: 0 };
        self.step(Input::Allocate(call, Box::new(request), reply));
    }

    /// Ends an application in good order, and then its AM's container.
    pub fn finish(&mut self, attempt: AttemptId, am: Option<&ContainerGrant>) {
        let final_status = AmFinalStatus {
            status: FinalStatus::Succeeded,
            diagnostics: String::new(),
            tracking_url: None,
        };
        // It can be refused only for having ended already.
        let _ = self.call(|reply| Input::FinishAm(attempt, final_status, reply));
        let Some(am) = am else { return };
        if self.has_node_managers() {
            return self.exit(&am.node, am.id);
        }
        let containers = vec![ContainerStatus::complete(am.id, ExitStatus::SUCCESS, "")];
        self.heartbeat(self.node_indexes[&am.node], NodeStatus { containers, slack: None });
    }

    /// Kills a job. This does nothing to one that has ended, or was never accepted.
    pub fn kill(&mut self, index: usize, job: &Job) {
        let caller = caller(job);
        let application = application_id(index);
        let _ = self.call(|reply| Input::Kill { caller, application, note: String::new(), reply });
    }

    /// Why the core has ended the application, if it has.
    pub fn cause_of_end(&self, index: usize, job: &Job) -> Option<String> {
        let id = application_id(index);
        if self.core.scheduler().application_usage(id).is_some() {
            return None;
        }
        let details =
            self.core.application_report(&caller(job), id).ok().and_then(|report| report.details);
        Some(details.map_or("It was ended.".to_owned(), |details| details.diagnostics.to_string()))
    }

    pub fn why_waiting(&self, index: usize) -> Option<String> {
        self.core.scheduler().why(application_id(index)).map(|wait| wait.to_string())
    }

    fn timestamp(&self) -> Timestamp {
        Timestamp(START.0 + self.now.0)
    }

    /// Sends the heartbeat of each node that has news, and has the AMs of evicted containers call.
    fn send_due_heartbeats(&mut self) {
        while let Some(node) = self.node_managers.as_mut().and_then(Nodes::next_unreported) {
            self.report(node);
            self.has_unplaced_reports = true;
        }
        for evicted in self.node_managers.iter_mut().flat_map(Nodes::take_evicted) {
            let job = job_of(evicted.application());
            let _ = self.sender.send((job, Notification::ApplicationUpdated));
        }
    }

    /// Sends a node's heartbeat, and does what the response says.
    fn report(&mut self, node: usize) {
        let status = self.node_managers.as_mut().map(|nodes| nodes.take_status(node, self.now));
        let response = self.heartbeat(node, status.unwrap_or_default());
        let Some((nodes, response)) = self.node_managers.as_mut().zip(response) else { return };
        for &id in &response.stop {
            nodes.end(node, id, ExitStatus::KILLED_BY_RESOURCE_MANAGER, self.now);
        }
        for grant in response.updated.iter().map(|placed| &placed.grant) {
            nodes.set_class(node, grant.id, grant.class, self.now);
        }
    }

    fn heartbeat(&mut self, node: usize, status: NodeStatus) -> Option<Arc<HeartbeatResponse>> {
        let Registration { id, response_id } = &self.registrations[node];
        let heartbeat = Heartbeat {
            response_id: *response_id,
            node: id.clone(),
            health: NodeHealth::healthy(self.timestamp()),
            containers: status.containers,
            final_usage: Default::default(),
            utilization: NodeUtilization::default(),
            slack: status.slack,
            log_reports: Vec::new(),
        };
        let response = self.call(|reply| Input::Heartbeat(heartbeat, reply)).ok()?;
        self.registrations[node].response_id = response.response_id;
        Some(response)
    }

    /// Makes a call that is answered without a placement.
    fn call<T: Send + 'static>(
        &mut self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.step(input(ReplyTo::new(move |answer| drop(sender.send(answer)))));
        receiver.try_recv().unwrap_or(Err(Refusal::Stopping))
    }

    fn step(&mut self, input: Input) {
        self.core.step(self.timestamp(), input, &mut self.effects);
        for effect in self.effects.drain(..) {
            let (id, notification) = match effect {
                Effect::Reply(reply) => {
                    reply.send();
                    continue;
                }
                Effect::ApplicationUpdated(id) => (id, Notification::ApplicationUpdated),
                Effect::RevokeAm(attempt) => (attempt.application, Notification::AttemptEnded),
                Effect::LaunchAm(launch) => {
                    (launch.grant.id.application(), Notification::AmPlaced(launch.grant))
                }
                Effect::Events(events) => {
                    if let Some(nodes) = &mut self.node_managers {
                        for container in events.iter().filter_map(container_with_news) {
                            nodes.report_if_running(
                                self.node_indexes[&container.node],
                                container.id,
                            );
                        }
                    }
                    continue;
                }
                _ => continue,
            };
            // The receiver is ours, and so is never gone.
            let _ = self.sender.send((job_of(id), notification));
        }
    }
}
