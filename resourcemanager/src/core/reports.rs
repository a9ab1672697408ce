//! Reports on applications, attempts, containers and nodes. Long lists come in pages, so that no
//! reader holds up scheduling.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;

use spinnery_records::{
    ApplicationId, ApplicationState, AttemptId, AttemptState, ContainerId, FinalStatus,
    LogAggregationStatus, LowerTierSupport, NodeHealth, NodeId, NodeState, Priority, Resources,
    Timestamp,
};
use spinnery_schedulers::{ApplicationUsage, LowerTierUsage, Scheduler};

use super::application::Application;
use super::holds::HELD;
use super::nodes::Node;
use super::{
    Attempt, Core, Drain, Identity, NodeUtilization, PlacedContainer, Preemptions, Refusal,
    SubmissionContext,
};

/// How many entries are examined for one page. A filter may leave fewer in it.
const PAGE_SIZE: usize = 128;
const MAX_WAITS_EXPLAINED: usize = 8;
const AWAITS_NODES: &str = "The ResourceManager has restarted, and grants nothing until the nodes \
    have had time to report what they run \
    (yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms).";

/// One part of a list, and where the next part starts.
pub struct Page<Cursor, T> {
    pub items: Vec<T>,
    /// `None` on the last page.
    pub continues_after: Option<Cursor>,
}

/// The state of an application, as one caller may see it.
pub struct ApplicationReport {
    pub context: Arc<SubmissionContext>,
    pub queue: Arc<str>,
    pub priority: Priority,
    pub state: ApplicationState,
    pub final_status: FinalStatus,
    pub launched_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    /// `None` for a caller who may not view the application.
    pub details: Option<ApplicationDetails>,
}

/// The part of an application's report that needs the right to view it.
pub struct ApplicationDetails {
    pub attempt: Option<Attempt>,
    /// How the application ended, or what it waits for.
    pub diagnostics: Arc<str>,
    /// What it holds and asks for. `None` once it has ended.
    pub usage: Option<ApplicationUsage>,
    pub resource_seconds: Resources,
    pub preempted_seconds: Resources,
    pub preemptions: Preemptions,
    /// How many of its containers their nodes have evicted, also before a restart.
    pub evictions: u64,
    /// The part of `resource_seconds` that those containers had held.
    pub evicted_seconds: Resources,
    pub log_status: LogAggregationStatus,
}

/// The state of a node, registered or departed.
#[derive(Debug)]
pub struct NodeReport {
    pub id: NodeId,
    pub web_port: u16,
    /// The version of Hadoop that its NodeManager gave.
    pub version: Arc<str>,
    pub rack: Arc<str>,
    pub label: String,
    pub state: NodeState,
    pub health: NodeHealth,
    pub capacity: Resources,
    /// What its guaranteed containers hold.
    pub used: Resources,
    /// Its containers of both tiers.
    pub containers: usize,
    pub lower_tier_support: LowerTierSupport,
    pub lower_tier: LowerTierUsage,
    /// How much it allows to be allocated beyond its capacity.
    pub slack: Resources,
    /// How much the lower tier holds beyond its capacity.
    pub reclaimed: Resources,
    /// How many containers it has evicted since it last became usable.
    pub evictions: u64,
    pub utilization: NodeUtilization,
    /// The graceful decommissioning that is under way, or by which it left.
    pub drain: Option<Drain>,
}

/// The conditions on a list of applications. An empty set lets everything through.
pub struct ApplicationFilter {
    /// Application types, in lower case.
    pub kinds: BTreeSet<String>,
    pub states: BTreeSet<ApplicationState>,
    pub users: BTreeSet<String>,
    /// Full paths, or the names of leaves.
    pub queues: BTreeSet<String>,
    pub tags: BTreeSet<String>,
    pub name: Option<String>,
    pub started: RangeInclusive<Timestamp>,
    pub finished: RangeInclusive<Timestamp>,
    pub only_viewable: bool,
}

impl Default for ApplicationFilter {
    fn default() -> Self {
        let always = Timestamp(0)..=Timestamp(u64::MAX);
        ApplicationFilter {
            kinds: BTreeSet::new(),
            states: BTreeSet::new(),
            users: BTreeSet::new(),
            queues: BTreeSet::new(),
            tags: BTreeSet::new(),
            name: None,
            started: always.clone(),
            finished: always,
            only_viewable: false,
        }
    }
}

impl ApplicationFilter {
    fn admits(&self, application: &Application, state: ApplicationState) -> bool {
        let context = &application.context;
        let queue = &*application.queue;
        let leaf = queue.rsplit('.').next().unwrap_or(queue);
        (self.kinds.is_empty() || self.kinds.contains(&context.kind.to_lowercase()))
            && (self.states.is_empty() || self.states.contains(&state))
            && (self.users.is_empty() || self.users.contains(&*context.user))
            && (self.queues.is_empty() || self.queues.contains(queue) || self.queues.contains(leaf))
            && (self.tags.is_empty() || context.tags.iter().any(|tag| self.tags.contains(tag)))
            && self.name.as_ref().is_none_or(|name| *name == context.name)
            && self.started.contains(&context.submitted_at)
            && self.finished.contains(&application.finished_at.unwrap_or_default())
    }
}

impl Core {
    /// The scheduler, for questions about queues and labels, to which the core has nothing to add.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub fn application_report(
        &self,
        caller: &Identity,
        id: ApplicationId,
    ) -> Result<ApplicationReport, Refusal> {
        Ok(self.report_on(caller, self.application(id)?))
    }

    pub fn application_reports(
        &self,
        caller: &Identity,
        filter: &ApplicationFilter,
        after: Option<ApplicationId>,
    ) -> Page<ApplicationId, ApplicationReport> {
        let hides = filter.only_viewable || self.settings.access.filters_lists;
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let applications =
            self.applications.range((start, Bound::Unbounded)).map(|(_, application)| application);
        page(
            applications,
            |application| application.context.id,
            |application| {
                let is_wanted = filter.admits(application, self.journal.shown_state(application))
                    && (!hides || self.may_view(caller, application));
                is_wanted.then(|| self.report_on(caller, application))
            },
        )
    }

    fn report_on(&self, caller: &Identity, application: &Application) -> ApplicationReport {
        let seconds = |total: Resources| total.map(|millis| millis / 1000);
        let state = self.journal.shown_state(application);
        ApplicationReport {
            context: Arc::clone(&application.context),
            queue: Arc::clone(&application.queue),
            priority: application.priority,
            state,
            final_status: match state.has_ended() {
                true => application.final_status,
                false => FinalStatus::Undefined,
            },
            launched_at: application.launched_at,
            finished_at: if state.has_ended() { application.finished_at } else { None },
            deadline: application.deadline.map(|deadline| self.wall_clock.to_wall(deadline)),
            details: self.may_view(caller, application).then(|| ApplicationDetails {
                attempt: application.attempts.back().cloned(),
                diagnostics: self.diagnostics(application),
                usage: self.scheduler.application_usage(application.context.id),
                resource_seconds: seconds(application.meter.total(self.now)),
                preempted_seconds: seconds(application.meter.preempted),
                preemptions: application.meter.preemptions,
                evictions: application.meter.evictions,
                evicted_seconds: seconds(application.meter.evicted),
                log_status: self.log_status(application),
            }),
        }
    }

    fn diagnostics(&self, application: &Application) -> Arc<str> {
        let waiting_for = match application.attempts.back().map(|attempt| attempt.state()) {
            _ if application.state.has_ended() => return Arc::clone(&application.diagnostics),
            _ if self.is_on_hold(application.context.id) => HELD,
            _ if application.state == ApplicationState::New => {
                "Waiting for the first renewal of its tokens"
            }
            Some(AttemptState::Launched) if application.context.is_unmanaged => {
                "User launched the Application Master, since it's unmanaged."
            }
            Some(AttemptState::Allocated)
                if self.journal.is_unsaved(application.context.id)
                    && let Some(cause) = self.journal.failure() =>
            {
                &format!("Its AM starts when the ResourceManager can write its store: {cause}")
            }
            Some(AttemptState::Allocated) => {
                "Scheduler has assigned a container for AM, waiting for AM container to be launched"
            }
            Some(AttemptState::Launched) => {
                "AM container is launched, waiting for AM container to Register with RM"
            }
            _ => &self.waits(application.context.id),
        };
        match application.live.as_ref().and_then(|live| live.renewal_failure.as_ref()) {
            Some(failure) => format!("{failure}\n{waiting_for}").trim_end().into(),
            None => waiting_for.into(),
        }
    }

    /// One line for each different thing that the application's first requests wait for.
    fn waits(&self, id: ApplicationId) -> String {
        if self.awaits_nodes && self.scheduler.has_requests(id) {
            return AWAITS_NODES.into();
        }
        let mut lines = Vec::new();
        for line in self.scheduler.waits(id).take(MAX_WAITS_EXPLAINED).map(|wait| wait.to_string())
        {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines.join("\n")
    }

    pub fn attempt_report(&self, caller: &Identity, id: AttemptId) -> Result<Attempt, Refusal> {
        self.viewable(caller, id.application)?.attempt(id).cloned()
    }

    pub fn attempt_reports(
        &self,
        caller: &Identity,
        id: ApplicationId,
    ) -> Result<Vec<Attempt>, Refusal> {
        Ok(self.viewable(caller, id)?.attempts.iter().cloned().collect())
    }

    pub fn container_report(
        &self,
        caller: &Identity,
        id: ContainerId,
    ) -> Result<PlacedContainer, Refusal> {
        self.attempt_report(caller, id.attempt)?;
        self.placed(id).ok_or(Refusal::UnknownContainer(id))
    }

    /// As in Hadoop, these are the application's live containers, whichever attempt is named.
    pub fn container_reports(
        &self,
        caller: &Identity,
        id: AttemptId,
        after: Option<ContainerId>,
    ) -> Result<Page<ContainerId, PlacedContainer>, Refusal> {
        self.attempt_report(caller, id)?;
        let containers = self.scheduler.containers_after(id.application, after);
        Ok(page(containers, |grant| grant.id, |grant| self.placed(grant.id)))
    }

    fn placed(&self, id: ContainerId) -> Option<PlacedContainer> {
        let grant = self.scheduler.container(id)?;
        Some(PlacedContainer {
            node_web_port: self.nodes.get(&grant.node)?.web_port,
            grant: self.wall_clock.outgoing(grant),
            log_aggregation_context: None,
        })
    }

    /// One page of the nodes in these states, or with no states, of all.
    pub fn node_reports(
        &self,
        states: &[NodeState],
        after: Option<NodeId>,
    ) -> Page<NodeId, NodeReport> {
        page(
            self.nodes.after(after.as_ref()),
            |node| node.id.clone(),
            |node| {
                (states.is_empty() || states.contains(&node.state)).then(|| self.node_report(node))
            },
        )
    }

    /// The report on a node that is registered, or has departed.
    pub fn find_node_report(&self, id: &NodeId) -> Option<NodeReport> {
        self.nodes.known(id).map(|node| self.node_report(node))
    }

    pub(super) fn node_report(&self, node: &Node) -> NodeReport {
        let usage = self.scheduler.node_usage(&node.id);
        let used = usage.map_or(Resources::ZERO, |usage| usage.used);
        NodeReport {
            id: node.id.clone(),
            web_port: node.web_port,
            version: Arc::clone(&node.version),
            rack: Arc::clone(&node.rack),
            label: self.scheduler.node_label(&node.id).to_owned(),
            state: node.state,
            health: node.health.clone(),
            capacity: if node.state == NodeState::Decommissioning { used } else { node.capacity },
            used,
            containers: usage.map_or(0, |usage| usage.containers),
            lower_tier_support: node.lower_tier_support,
            lower_tier: usage.map(|usage| usage.lower_tier).unwrap_or_default(),
            slack: node.slack,
            reclaimed: usage.map_or(Resources::ZERO, |usage| usage.reclaimed),
            evictions: usage.map_or(0, |usage| usage.evicted),
            utilization: node.utilization,
            drain: (node.drain)
                .map(|drain| Drain { since: self.wall_clock.to_wall(drain.since), ..drain }),
        }
    }

    pub fn node_counts(&self) -> &BTreeMap<NodeState, usize> {
        self.nodes.counts()
    }
}

/// Makes a page from the first entries. `report` leaves an entry out by returning `None`.
pub(super) fn page<Entry, Cursor, T>(
    entries: impl Iterator<Item = Entry>,
    cursor: impl FnOnce(&Entry) -> Cursor,
    report: impl FnMut(&Entry) -> Option<T>,
) -> Page<Cursor, T> {
    let entries: Vec<Entry> = entries.take(PAGE_SIZE).collect();
    Page {
        continues_after: entries.get(PAGE_SIZE - 1).map(cursor),
        items: entries.iter().filter_map(report).collect(),
    }
}
