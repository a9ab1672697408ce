//! The harness of the core's tests.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use spinnery_conf::queues::{QueuePlan, QueueSpec};
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const GB: Resources = Resources::new(1024, 1);

pub fn settings() -> CoreSettings {
    CoreSettings {
        default_attempts: 2,
        max_attempts: 5,
        am_expiry: 10 * MINUTE,
        node_expiry: 20 * MINUTE,
        slack_expiry: MINUTE,
        launch_expiry: 5 * MINUTE,
        node_wait: Duration::ZERO,
        am_blacklist_limit: 0.6,
        max_completed_applications: 1000,
        max_unfinished: UnfinishedSize::UNLIMITED,
        max_diagnostics_bytes: 1000,
        auto_updates_containers: false,
        grants_opportunistic: true,
        log_timeout: None,
        fails_fast_on_recovery: false,
        renews_tokens: false,
        access: Access::OPEN,
        node_lists: Default::default(),
        node_sizes: Default::default(),
    }
}

pub fn one_queue() -> QueuePlan {
    QueuePlan::capacity([QueueSpec {
        am_fraction: Some(1.0),
        ..QueueSpec::percent("default", 100.0)
    }])
}

/// One queue, in this tier.
pub fn queue_in(tier: Tier) -> QueuePlan {
    let mut plan = one_queue();
    plan.tiers.insert("root.default".into(), tier);
    plan
}

pub fn caller(user: &str) -> Identity {
    Identity {
        user: user.into(),
        groups: [format!("{user}-group")].into(),
        address: [127, 0, 0, 1].into(),
    }
}

pub fn node(host: &str) -> NodeId {
    NodeId::new(host, 1)
}

pub fn wanting(count: u32) -> AllocateCall {
    AllocateCall {
        asks: vec![Ask::anywhere(RequestKey::default(), GB, count)],
        ..AllocateCall::default()
    }
}

pub fn wanting_opportunistic(count: u32) -> AllocateCall {
    let ask = Ask::anywhere(RequestKey::default(), GB, count);
    let asks = vec![Ask { execution_type: ExecutionType::Opportunistic, ..ask }];
    AllocateCall { asks, ..AllocateCall::default() }
}

pub fn updating(container: ContainerId, version: u32, change: ContainerChange) -> AllocateCall {
    let updates = vec![UpdateRequest { container, version, change }];
    AllocateCall { updates, ..AllocateCall::default() }
}

pub fn all_running(ids: &[ContainerId]) -> Vec<ContainerStatus> {
    ids.iter().copied().map(ContainerStatus::running).collect()
}

/// The class of each container that a response updates.
pub fn updated_classes(response: &HeartbeatResponse) -> Vec<(ContainerId, ContainerClass)> {
    response.updated.iter().map(|placed| (placed.grant.id, placed.grant.class)).collect()
}

pub fn exited(id: ContainerId, status: i32) -> ContainerStatus {
    ContainerStatus::complete(id, ExitStatus(status), "the node's diagnostics")
}

/// A core, with nodes and ApplicationMasters (AMs) that keep count of their response ids.
pub struct Rig {
    pub core: Core,
    pub now: Timestamp,
    /// Every AM that the core has asked to launch.
    pub launches: Vec<ContainerGrant>,
    pub token_work: Vec<TokenWork>,
    /// What a core with a store has asked to have written.
    pub unsaved: Vec<Batch>,
    /// Every grant that an ApplicationMaster has received, as its token states it.
    pub tokens: BTreeMap<ContainerId, ContainerGrant>,
    /// The lifecycle events, a list for each round that had any.
    pub events: Vec<Vec<Event>>,
    /// What the next heartbeat says that its ended containers have used.
    pub final_usage: BTreeMap<ContainerId, ContainerUsage>,
    /// The size of the nodes that join.
    pub node_size: Resources,
    /// What the nodes that join can run.
    pub lower_tier_support: LowerTierSupport,
    /// The slack in the heartbeats of each node that reclaims.
    pub slacks: BTreeMap<NodeId, Resources>,
    pub node_key_id: i32,
    pub am_response_ids: BTreeMap<AttemptId, i32>,
    pub node_response_ids: BTreeMap<NodeId, i32>,
}

impl Rig {
    pub fn new(settings: CoreSettings, plan: QueuePlan) -> Self {
        let now = Timestamp(1_000_000);
        Rig {
            core: Core::new(now, settings, plan, ResourceTypes::default()),
            now,
            launches: Vec::new(),
            token_work: Vec::new(),
            unsaved: Vec::new(),
            tokens: BTreeMap::new(),
            events: Vec::new(),
            final_usage: BTreeMap::new(),
            node_size: GB.times(8),
            lower_tier_support: LowerTierSupport::Full,
            slacks: BTreeMap::new(),
            node_key_id: 0,
            am_response_ids: BTreeMap::new(),
            node_response_ids: BTreeMap::new(),
        }
    }

    /// One queue, and nodes of 8 GB.
    pub fn with_nodes(hosts: &[&str]) -> Self {
        let mut rig = Rig::new(settings(), one_queue());
        for host in hosts {
            rig.join(host, Vec::new()).unwrap();
        }
        rig
    }

    /// Applies an input, lets the core settle, and checks the invariants.
    pub fn deliver(&mut self, input: Input) {
        let mut effects = Vec::new();
        self.core.step(self.now, input, &mut effects);
        self.core.step(self.now, Input::Settle, &mut effects);
        for effect in effects {
            match effect {
                Effect::Reply(reply) => reply.send(),
                Effect::LaunchAm(launch) => self.launches.push(launch.grant),
                Effect::Save(batch) => self.unsaved.push(batch),
                Effect::RunTrial(trial) => {
                    self.deliver(Input::TrialFinished(Box::new(trial.run())))
                }
                Effect::Tokens(work) => self.token_work.push(work),
                Effect::Events(events) => self.events.push(events),
                Effect::AuthorizeAm(_) | Effect::RevokeAm(_) | Effect::ApplicationUpdated(_) => {}
            }
        }
        assert_eq!(self.core.check_invariants(), [""; 0]);
    }

    pub fn call<T: Send + 'static>(
        &mut self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = mpsc::channel();
        self.deliver(input(ReplyTo::new(move |answer| sender.send(answer).unwrap())));
        receiver.try_recv().expect("every call is answered")
    }

    /// Lets time pass, waking the core only when it asks to be.
    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(due) = self.core.next_deadline().filter(|&due| due <= end) {
            self.now = self.now.max(due);
            self.deliver(Input::Settle);
        }
        self.now = end;
    }

    /// Registers a node.
    pub fn join(&mut self, host: &str, containers: Vec<ContainerStatus>) -> Result<(), Refusal> {
        self.node_response_ids.insert(node(host), 0);
        let recovered_container = |status: &ContainerStatus| RecoveredContainer {
            id: status.id,
            resources: GB,
            request: RequestKey::default(),
            partition: self
                .tokens
                .get(&status.id)
                .map_or_else(Arc::default, |grant| grant.partition.clone()),
            class: self.tokens.get(&status.id).map(|grant| grant.class).unwrap_or_default(),
            is_running: status.state != ContainerState::Complete,
            version: 0,
            granted_at: Timestamp(0),
        };
        let recovered_containers = containers.iter().map(recovered_container).collect();
        let registration = NodeRegistration {
            id: node(host),
            addresses: Vec::new(),
            web_port: 2,
            version: Default::default(),
            rack: DEFAULT_RACK.into(),
            capacity: self.node_size,
            lower_tier_support: self.lower_tier_support,
            health: None,
            containers,
            applications: Vec::new(),
            recovered_containers,
        };
        self.call(|reply| Input::RegisterNode(Box::new(registration), reply))
    }

    pub fn heartbeat(
        &mut self,
        id: &NodeId,
        is_healthy: bool,
        containers: Vec<ContainerStatus>,
    ) -> Result<Arc<HeartbeatResponse>, Refusal> {
        let heartbeat = Heartbeat {
            node: id.clone(),
            response_id: self.node_response_ids.get(id).copied().unwrap_or(0),
            health: NodeHealth { is_healthy, ..NodeHealth::healthy(self.now) },
            containers,
            final_usage: std::mem::take(&mut self.final_usage),
            utilization: NodeUtilization::default(),
            slack: self.slacks.get(id).copied(),
            log_reports: Vec::new(),
        };
        let response = self.call(|reply| Input::Heartbeat(heartbeat, reply))?;
        self.node_response_ids.insert(id.clone(), response.response_id);
        Ok(response)
    }

    /// Sends a healthy node's heartbeat.
    pub fn report(
        &mut self,
        host: &str,
        containers: Vec<ContainerStatus>,
    ) -> Arc<HeartbeatResponse> {
        self.heartbeat(&node(host), true, containers).unwrap()
    }

    pub fn submission(&mut self) -> Submission {
        let (id, _) = self.call(Input::NewApplication).unwrap();
        let asks = vec![Ask::anywhere(RequestKey::default(), GB, 1)];
        Submission {
            id,
            submitter: caller("alice"),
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
            acls: ApplicationAcls::default(),
            log_aggregation_context: None,
        }
    }

    pub fn submit_with(
        &mut self,
        change: impl FnOnce(&mut Submission),
    ) -> Result<ApplicationId, Refusal> {
        let mut submission = self.submission();
        change(&mut submission);
        let id = submission.id;
        self.call(|reply| Input::Submit(Box::new(submission), reply)).map(|()| id)
    }

    /// Submits an application with an unmanaged AM, and registers that.
    pub fn start_unmanaged(&mut self) -> AttemptId {
        let attempt = self.submit_with(|submission| submission.am = None).unwrap().attempt(1);
        self.register(attempt).unwrap();
        attempt
    }

    pub fn last_am(&self) -> ContainerGrant {
        self.launches.last().unwrap().clone()
    }

    /// Has the node of the latest AM report its end.
    pub fn end_am(&mut self, status: i32) {
        let am = self.last_am();
        self.report(&am.node.host, vec![exited(am.id, status)]);
    }

    pub fn register(&mut self, attempt: AttemptId) -> Result<RegisterAmResponse, Refusal> {
        let call = AmCaller { attempt, node_key_id: self.node_key_id };
        let response = self.call(|reply| Input::RegisterAm(call, AmAddress::default(), reply))?;
        self.am_response_ids.insert(attempt, 0);
        Ok(response)
    }

    pub fn allocate(
        &mut self,
        attempt: AttemptId,
        mut request: AllocateCall,
    ) -> Result<Arc<Allocation>, Refusal> {
        let call = AmCaller { attempt, node_key_id: self.node_key_id };
        request.response_id = self.am_response_ids.get(&attempt).copied().unwrap_or(0);
        let allocation = self.call(|reply| Input::Allocate(call, Box::new(request), reply))?;
        self.am_response_ids.insert(attempt, allocation.response_id);
        self.tokens.extend(
            allocation.granted.iter().map(|placed| (placed.grant.id, placed.grant.clone())),
        );
        Ok(allocation)
    }

    /// Calls `allocate` without asking for anything.
    pub fn poll(&mut self, attempt: AttemptId) -> Arc<Allocation> {
        self.allocate(attempt, AllocateCall::default()).unwrap()
    }

    /// Asks for `count` containers, and returns those that the reply grants.
    pub fn obtain(&mut self, attempt: AttemptId, count: u32) -> Vec<ContainerId> {
        self.allocate(attempt, wanting(count))
            .unwrap()
            .granted
            .iter()
            .map(|placed| placed.grant.id)
            .collect()
    }

    pub fn finish(&mut self, attempt: AttemptId, status: FinalStatus) -> Result<(), Refusal> {
        let final_status = AmFinalStatus {
            status,
            diagnostics: "the AM's diagnostics".into(),
            tracking_url: None,
        };
        self.call(|reply| Input::FinishAm(attempt, final_status, reply))
    }

    pub fn kill(&mut self, user: &str, application: ApplicationId) -> Result<(), Refusal> {
        self.call(|reply| Input::Kill {
            caller: caller(user),
            application,
            note: String::new(),
            reply,
        })
    }

    pub fn application(&self, id: ApplicationId) -> ApplicationReport {
        self.core.application_report(&caller("alice"), id).unwrap()
    }

    pub fn state(&self, id: ApplicationId) -> ApplicationState {
        self.application(id).state
    }

    pub fn diagnostics(&self, id: ApplicationId) -> String {
        self.application(id).details.unwrap().diagnostics.to_string()
    }

    pub fn class_of(&self, id: ContainerId) -> ContainerClass {
        self.core.scheduler().container(id).unwrap().class
    }

    pub fn used(&self) -> Resources {
        self.core.scheduler().cluster_usage().used
    }
}
