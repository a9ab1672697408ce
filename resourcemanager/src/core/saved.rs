//! The records that the core has stored, and gets back after a restart.
//!
//! These field names are the stored format. A new field needs a default, and none may be renamed:
//! `tests/fixtures` holds stores that every version must open. All times are the wall clock's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spinnery_records::{
    Acl, ApplicationAcls, ApplicationId, ApplicationState, Ask, AttemptState, ContainerId,
    ExecutionType, FinalStatus, Location, LogAggregationContext, LogAggregationStatus, NodeId,
    Priority, RequestKey, Resources, Timestamp,
};
use spinnery_schedulers::PolicyState;

use super::application::{
    Application, LiveState, NodeWebAddress, ResourceMeter, SubmissionContext, truncate_to_tail,
};
use super::journal::BatchNumbers;
use super::log_progress::LogProgress;
use super::{
    AmAddress, AmSpec, Attempt, Core, Drain, EncodedLaunchContext, NodesDigest, Preemptions,
};

/// The limit on the diagnostics of an attempt before the last, so that a hundred of them make a
/// small record.
const MAX_EARLIER_DIAGNOSTICS_BYTES: usize = 2048;
const MAX_FAILED_HOSTS: usize = 100;
/// The limit on the nodes in each status of log upload, so that a record stays far below the size
/// of a ZooKeeper node. The others count again as soon as they report.
const MAX_LOG_NODES: usize = 500;

/// The changes of one round, which are written together. Batches are numbered from 1.
pub struct Batch {
    pub number: u64,
    pub records: Vec<Record>,
}

/// One value for the store. Each replaces the earlier one of its kind and id.
#[derive(Clone, Debug)]
pub enum Record {
    /// The launch context of an ApplicationMaster. It is written once, since it can be large.
    Launch(ApplicationId, EncodedLaunchContext),
    Application(Box<SavedApplication>),
    /// A later version of a retired application's record. It keeps the place that the first has in
    /// the order of ends, and is dropped if that one has expired.
    Amendment(Box<SavedApplication>),
    Labels(SavedLabels),
    Drains(SavedDrains),
    Nodes(NodesDigest),
    Ledgers(Box<PolicyState>),
}

/// What a store held at the start.
#[derive(Default)]
pub struct Recovered {
    /// Higher than in any earlier run, so that no container id is used twice.
    pub epoch: u32,
    /// The first part of this run's application ids, which no earlier run had.
    pub cluster_timestamp: Timestamp,
    pub unfinished: Vec<(SavedApplication, Option<EncodedLaunchContext>)>,
    /// The applications that ended last, oldest first.
    pub completed: Vec<SavedApplication>,
    /// The labels, each with whether it is exclusive.
    pub labels: SavedLabels,
    pub drains: SavedDrains,
    pub nodes: NodesDigest,
    pub ledgers: Option<PolicyState>,
}

/// The stored form of the node labels, and of which nodes have them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedLabels {
    /// Each with whether it is exclusive.
    pub(super) labels: Vec<(String, bool)>,
    /// Host, port and label.
    pub(super) nodes: Vec<(String, u16, String)>,
}

/// The stored form of the graceful decommissionings that are under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedDrains {
    pub(super) nodes: Vec<SavedDrain>,
}

/// The stored form of one node's graceful decommissioning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedDrain {
    pub node: Text<NodeId>,
    pub since: u64,
    pub timeout_ms: Option<u64>,
}

/// The stored form of an application and its attempts, without its launch context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedApplication {
    pub(super) id: Text<ApplicationId>,
    user: String,
    name: String,
    kind: String,
    tags: Vec<String>,
    partition: Option<String>,
    #[serde(rename = "master_partition")]
    am_partition: String,
    is_unmanaged: bool,
    pub(super) submitted_at: u64,
    max_attempts: u32,
    failure_window_ms: Option<u64>,
    keep_containers: bool,
    view_acl: Option<String>,
    modify_acl: Option<String>,
    /// Include, exclude, the same two for rolling uploads, the policy, and its parameters.
    #[serde(rename = "log_rules")]
    log_aggregation_context: Option<[Option<String>; 6]>,
    queue: String,
    priority: i32,
    deadline: Option<u64>,
    state: Text<ApplicationState>,
    final_status: Text<FinalStatus>,
    diagnostics: String,
    launched_at: Option<u64>,
    finished_at: Option<u64>,
    attempts: Vec<SavedAttempt>,
    pub(super) saved_at: u64,
    /// Amounts times milliseconds, up to `saved_at`.
    used: Amounts,
    preempted: Amounts,
    live: Option<SavedLive>,
    #[serde(default)]
    preemptions: SavedPreemptions,
    #[serde(default)]
    logs: SavedLogs,
    #[serde(default)]
    evicted: Amounts,
    #[serde(default)]
    evictions: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SavedPreemptions {
    #[serde(rename = "masters")]
    ams: u32,
    others: u32,
    memory_mb: u64,
    vcores: u64,
}

/// How far the upload of logs has come. The lists name the nodes that have not succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SavedLogs {
    has_any_succeeded: bool,
    not_started: Vec<Text<NodeId>>,
    running: Vec<Text<NodeId>>,
    running_with_failure: Vec<Text<NodeId>>,
    failed: Vec<Text<NodeId>>,
}

impl From<&LogProgress> for SavedLogs {
    fn from(logs: &LogProgress) -> Self {
        let nodes = |wanted: LogAggregationStatus| {
            let matching = logs.unfinished.iter().filter(|&(_, &status)| status == wanted);
            matching.take(MAX_LOG_NODES).map(|(node, _)| Text(node.clone())).collect()
        };
        SavedLogs {
            has_any_succeeded: logs.has_any_succeeded,
            not_started: nodes(LogAggregationStatus::NotStarted),
            running: nodes(LogAggregationStatus::Running),
            running_with_failure: nodes(LogAggregationStatus::RunningWithFailure),
            failed: nodes(LogAggregationStatus::Failed),
        }
    }
}

impl From<SavedLogs> for LogProgress {
    fn from(saved: SavedLogs) -> Self {
        let lists = [
            (saved.not_started, LogAggregationStatus::NotStarted),
            (saved.running, LogAggregationStatus::Running),
            (saved.running_with_failure, LogAggregationStatus::RunningWithFailure),
            (saved.failed, LogAggregationStatus::Failed),
        ];
        let unfinished = (lists.into_iter())
            .flat_map(|(nodes, status)| nodes.into_iter().map(move |node| (node.0, status)));
        LogProgress { unfinished: unfinished.collect(), has_any_succeeded: saved.has_any_succeeded }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedAttempt {
    number: u32,
    state: Text<AttemptState>,
    started_at: u64,
    finished_at: Option<u64>,
    #[serde(rename = "master_container")]
    am_container: Option<Text<ContainerId>>,
    /// The node, with its web port.
    #[serde(default)]
    #[serde(rename = "master_node")]
    am_node: Option<(Text<NodeId>, u16)>,
    /// Host, port and tracking URL.
    address: Option<(String, i32, Option<String>)>,
    progress: f32,
    diagnostics: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedLive {
    #[serde(rename = "master_asks")]
    am_asks: Vec<SavedAsk>,
    #[serde(rename = "master_node")]
    am_node: Option<Text<NodeId>>,
    failures: Vec<u64>,
    failed_hosts: Vec<String>,
    #[serde(default)]
    #[serde(rename = "is_held")]
    is_on_hold: bool,
    #[serde(default)]
    keeps_tokens: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedAsk {
    priority: i32,
    request_id: i64,
    location: String,
    size: Amounts,
    relax_locality: bool,
    partition: Option<String>,
}

/// Resources by the name of their type, since a site may reorder its types between two runs.
type Amounts = BTreeMap<String, u64>;

/// A value that is stored as Hadoop prints it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Text<T>(pub T);

impl<T: std::fmt::Display> Serialize for Text<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: std::str::FromStr<Err: std::fmt::Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Text).map_err(serde::de::Error::custom)
    }
}

impl SavedAttempt {
    fn restore(self, application: ApplicationId) -> Attempt {
        let id = application.attempt(self.number);
        let mut attempt = Attempt::restored(id, Timestamp(self.started_at), self.state.0);
        attempt.finished_at = self.finished_at.map(Timestamp);
        attempt.am_container = self.am_container.map(|Text(id)| id);
        attempt.am_node = self.am_node.map(|(Text(id), web_port)| NodeWebAddress { id, web_port });
        attempt.address = (self.address)
            .map(|(host, port, tracking_url)| Arc::new(AmAddress { host, port, tracking_url }));
        attempt.progress = self.progress;
        attempt.diagnostics = self.diagnostics.into();
        attempt
    }
}

impl SavedApplication {
    pub fn id(&self) -> ApplicationId {
        self.id.0
    }

    /// Whether it has ended and has no containers left, so that its record is its last.
    pub fn is_retired(&self) -> bool {
        self.live.is_none()
    }

    /// Marks a record that comes from a backup. The application may have ended since, so the core
    /// holds it until a node or an administrator says that it should go on.
    pub fn mark_restored(&mut self) {
        if let Some(live) = &mut self.live {
            live.is_on_hold = !self.state.0.has_ended();
        }
    }
}

impl Core {
    pub(super) fn save_drains(&self) -> SavedDrains {
        let save = |(node, drain): (&NodeId, &Drain)| SavedDrain {
            node: Text(node.clone()),
            since: self.wall_clock.to_wall(drain.since).0,
            timeout_ms: drain.timeout.map(|timeout| (Timestamp(0) + timeout).0),
        };
        SavedDrains { nodes: self.drains.iter().map(save).collect() }
    }

    pub(super) fn restore_drains(&mut self, saved: SavedDrains) {
        for SavedDrain { node, since, timeout_ms } in saved.nodes {
            let since = self.wall_clock.to_monotonic(Timestamp(since)).min(self.now);
            let timeout = timeout_ms.map(Duration::from_millis);
            self.drains.insert(node.0, Drain { since, timeout });
        }
    }

    pub(super) fn save_application(&self, application: &Application) -> SavedApplication {
        let context = &application.context;
        let millis = |time: Timestamp| time.0;
        let Preemptions { ams, others, memory_mb, vcores } = application.meter.preemptions;
        let last = application.attempts.back().map(|attempt| attempt.id);
        let attempts = application.attempts.iter().map(|attempt| SavedAttempt {
            number: attempt.id.number,
            state: Text(attempt.state()),
            started_at: attempt.started_at.0,
            finished_at: attempt.finished_at.map(millis),
            am_container: attempt.am_container.map(Text),
            am_node: attempt.am_node.clone().map(|node| (Text(node.id), node.web_port)),
            address: (attempt.address.as_deref())
                .map(|address| (address.host.clone(), address.port, address.tracking_url.clone())),
            progress: attempt.progress,
            diagnostics: match Some(attempt.id) == last {
                true => attempt.diagnostics.to_string(),
                false => truncate_to_tail(&attempt.diagnostics, MAX_EARLIER_DIAGNOSTICS_BYTES),
            },
        });
        SavedApplication {
            id: Text(context.id),
            user: context.user.to_string(),
            name: context.name.clone(),
            kind: context.kind.clone(),
            tags: context.tags.clone(),
            partition: context.partition.as_deref().map(String::from),
            am_partition: context.am_partition.to_string(),
            is_unmanaged: context.is_unmanaged,
            submitted_at: context.submitted_at.0,
            max_attempts: context.max_attempts,
            failure_window_ms: context.failure_window.map(|window| (Timestamp(0) + window).0),
            keep_containers: context.keep_containers,
            view_acl: context.acls.view.clone(),
            modify_acl: context.acls.modify.clone(),
            log_aggregation_context: context.log_aggregation_context.as_deref().cloned().map(
                |rules| {
                    [
                        rules.include,
                        rules.exclude,
                        rules.rolled_include,
                        rules.rolled_exclude,
                        rules.policy,
                        rules.policy_parameters,
                    ]
                },
            ),
            queue: application.queue.to_string(),
            priority: application.priority.0,
            deadline: application.deadline.map(|deadline| self.wall_clock.to_wall(deadline).0),
            state: Text(application.state),
            final_status: Text(application.final_status),
            diagnostics: application.diagnostics.to_string(),
            launched_at: application.launched_at.map(millis),
            finished_at: application.finished_at.map(millis),
            attempts: attempts.collect(),
            saved_at: self.wall_now().0,
            used: self.save_amounts(application.meter.total(self.now)),
            preempted: self.save_amounts(application.meter.preempted),
            live: application.live.as_deref().map(|live| self.save_live(live)),
            preemptions: SavedPreemptions { ams, others, memory_mb, vcores },
            logs: SavedLogs::from(&application.logs),
            evicted: self.save_amounts(application.meter.evicted),
            evictions: application.meter.evictions,
        }
    }

    fn save_live(&self, live: &LiveState) -> SavedLive {
        let asks = live.am.iter().flat_map(|am| &am.asks).map(|ask| SavedAsk {
            priority: ask.key.priority.0,
            request_id: ask.key.request_id,
            location: ask.location.name().to_owned(),
            size: self.save_amounts(ask.size),
            relax_locality: ask.relax_locality,
            partition: ask.partition.as_deref().map(String::from),
        });
        SavedLive {
            am_asks: asks.collect(),
            am_node: live.am_node.clone().map(Text),
            failures: live.failures.iter().map(|&time| self.wall_clock.to_wall(time).0).collect(),
            failed_hosts: live.failed_hosts.iter().take(MAX_FAILED_HOSTS).cloned().collect(),
            is_on_hold: live.is_on_hold,
            keeps_tokens: live.keeps_tokens,
        }
    }

    fn save_amounts(&self, resources: Resources) -> Amounts {
        let named = self.types.iter().zip(*resources.amounts()).filter(|&(_, amount)| amount > 0);
        named.map(|((name, _), amount)| (name.to_owned(), amount)).collect()
    }

    pub(super) fn restore_application(
        &self,
        saved: SavedApplication,
        launch: Option<EncodedLaunchContext>,
    ) -> Box<Application> {
        let id = saved.id.0;
        let monotonic = |millis| self.wall_clock.to_monotonic(Timestamp(millis));
        // What has happened lies in the past, even if the clock is slow.
        let counted_until = monotonic(saved.saved_at).min(self.now);
        let SavedPreemptions { ams, others, memory_mb, vcores } = saved.preemptions;
        let attempts = saved.attempts.into_iter().map(|attempt| attempt.restore(id));
        let acl = |text: &Option<String>| text.as_deref().map_or_else(Acl::default, Acl::parse);
        Box::new(Application {
            viewers: acl(&saved.view_acl),
            modifiers: acl(&saved.modify_acl),
            context: Arc::new(SubmissionContext {
                id,
                user: saved.user.into(),
                name: saved.name,
                kind: saved.kind,
                tags: saved.tags,
                partition: saved.partition.map(Arc::from),
                am_partition: saved.am_partition.into(),
                is_unmanaged: saved.is_unmanaged,
                submitted_at: Timestamp(saved.submitted_at),
                max_attempts: saved.max_attempts,
                failure_window: saved.failure_window_ms.map(Duration::from_millis),
                keep_containers: saved.keep_containers,
                acls: ApplicationAcls { view: saved.view_acl, modify: saved.modify_acl },
                log_aggregation_context: saved.log_aggregation_context.map(|rules| {
                    let [
                        include,
                        exclude,
                        rolled_include,
                        rolled_exclude,
                        policy,
                        policy_parameters,
                    ] = rules;
                    Arc::new(LogAggregationContext {
                        include,
                        exclude,
                        rolled_include,
                        rolled_exclude,
                        policy,
                        policy_parameters,
                    })
                }),
            }),
            queue: saved.queue.into(),
            priority: Priority(saved.priority),
            deadline: saved.deadline.map(monotonic),
            state: saved.state.0,
            final_status: saved.final_status.0,
            diagnostics: saved.diagnostics.into(),
            launched_at: saved.launched_at.map(Timestamp),
            finished_at: saved.finished_at.map(Timestamp),
            attempts: attempts.collect(),
            meter: ResourceMeter::resumed(counted_until, self.restore_amounts(&saved.used))
                .with_preemptions(
                    self.restore_amounts(&saved.preempted),
                    Preemptions { ams, others, memory_mb, vcores },
                )
                .with_evictions(self.restore_amounts(&saved.evicted), saved.evictions),
            batches: BatchNumbers::default(),
            logs: saved.logs.into(),
            has_unsaved_progress: false,
            live: saved.live.map(|live| Box::new(self.restore_live(live, launch))),
        })
    }

    fn restore_live(&self, saved: SavedLive, launch: Option<EncodedLaunchContext>) -> LiveState {
        let asks = saved.am_asks.into_iter().map(|ask| Ask {
            key: RequestKey { priority: Priority(ask.priority), request_id: ask.request_id },
            location: Location::parse(&ask.location),
            size: self.restore_amounts(&ask.size),
            count: 1,
            relax_locality: ask.relax_locality,
            partition: ask.partition.map(Arc::from),
            execution_type: ExecutionType::Guaranteed,
        });
        LiveState {
            am: launch.map(|launch| AmSpec { asks: asks.collect(), launch }),
            am_node: saved.am_node.map(|node| node.0),
            failures: (saved.failures.into_iter())
                .map(|millis| self.wall_clock.to_monotonic(Timestamp(millis)).min(self.now))
                .collect(),
            failed_hosts: saved.failed_hosts.into_iter().collect(),
            is_on_hold: saved.is_on_hold,
            keeps_tokens: saved.keeps_tokens,
            ..LiveState::default()
        }
    }

    fn restore_amounts(&self, amounts: &Amounts) -> Resources {
        let mut resources = Resources::ZERO;
        for (index, (name, _)) in self.types.iter().enumerate() {
            resources[index] = amounts.get(name).copied().unwrap_or(0);
        }
        resources
    }
}
