//! The simulator's driver of the core. It does what the daemon does for a real cluster, with nodes
//! that never fail.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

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
pub struct Cluster {
    core: Core,
    now: Timestamp,
    effects: Vec<Effect>,
    sender: mpsc::Sender<(usize, Notification)>,
    notifications: mpsc::Receiver<(usize, Notification)>,
    response_ids: BTreeMap<NodeId, i32>,
    releases_since_heartbeats: usize,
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

impl Cluster {
    pub fn new(scenario: &Scenario, plan: QueuePlan) -> Self {
        let settings = CoreSettings {
            // Simulated jobs have no tokens, even if the site uses Kerberos.
            renews_tokens: false,
            am_expiry: TIMEOUT,
            node_expiry: TIMEOUT,
            launch_expiry: TIMEOUT,
            node_wait: Duration::ZERO,
            access: Access::OPEN,
            // The site's own hosts are not the scenario's.
            node_lists: Default::default(),
            node_sizes: Default::default(),
            max_unfinished: UnfinishedSize::UNLIMITED,
            ..CoreSettings::from(&scenario.settings)
        };
        let (sender, notifications) = mpsc::channel();
        let mut cluster = Cluster {
            core: Core::new(START, settings, plan, scenario.settings.resource_types.clone()),
            now: START,
            effects: Vec::new(),
            sender,
            notifications,
            response_ids: BTreeMap::new(),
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
            if cluster.call(|reply| Input::RegisterNode(Box::new(node), reply)).is_ok() {
                cluster.response_ids.insert(id, 0);
            }
        }
        cluster.settle();
        cluster
    }

    pub fn set_time(&mut self, now: Millis) {
        self.now = Timestamp(START.0 + now.0);
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.core.next_deadline().map(|due| Millis(due.0.saturating_sub(START.0)))
    }

    /// Places what fits, and answers the calls of `allocate`.
    pub fn settle(&mut self) {
        if self.releases_since_heartbeats > RELEASES_PER_HEARTBEAT * self.response_ids.len() {
            self.releases_since_heartbeats = 0;
            for node in self.response_ids.keys().cloned().collect::<Vec<_>>() {
                self.heartbeat(node, Vec::new());
            }
        }
        self.step(Input::Settle);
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
        if let Some(am) = am {
            let ended = ContainerStatus::complete(am.id, ExitStatus::SUCCESS, "");
            self.heartbeat(am.node.clone(), vec![ended]);
        }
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

    fn heartbeat(&mut self, node: NodeId, containers: Vec<ContainerStatus>) {
        let heartbeat = Heartbeat {
            response_id: self.response_ids.get(&node).copied().unwrap_or_default(),
            node: node.clone(),
            health: NodeHealth::healthy(self.now),
            containers,
            final_usage: Default::default(),
            utilization: NodeUtilization::default(),
            slack: None,
            log_reports: Vec::new(),
        };
        if let Ok(response) = self.call(|reply| Input::Heartbeat(heartbeat, reply)) {
            self.response_ids.insert(node, response.response_id);
        }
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
        self.core.step(self.now, input, &mut self.effects);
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
                _ => continue,
            };
            // The receiver is ours, and so is never gone.
            let _ = self.sender.send((job_of(id), notification));
        }
    }
}
