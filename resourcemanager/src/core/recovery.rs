//! Recovery after a restart, which leaves running work alone.
//!
//! The store knows applications and their attempts. Nodes know the containers, and report them when
//! they register again. ApplicationMasters (AMs) know what they still want, and ask for it again.

use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::{
    ApplicationId, ApplicationState, AttemptId, AttemptState, ContainerGrant, ContainerId,
    ContainerStatus, ExitStatus, NodeId, ResourceTypes, Timestamp,
};
use tracing::{info, warn};

use super::application::{Application, CurrentAttempt, current, live};
use super::attempt_state::Transition;
use super::journal::Journal;
use super::saved::{Record, Recovered, SavedApplication, SavedLabels};
use super::timers::Timer;
use super::{Core, CoreSettings, Effect, RecoveredContainer};

/// How many completed applications are kept after they were read back from the store for a caller.
const MAX_LOADED: usize = 256;
const MAX_EARLY_RELEASES: usize = 100_000;
/// A crash loses at most this much of the ledgers.
pub(super) const LEDGER_INTERVAL: Duration = Duration::from_secs(10);

/// A stored application has no place in the queues any more, and the site wants no start then.
#[derive(Debug, thiserror::Error)]
#[error(
    "{id} cannot be recovered: {cause}. Put that right, or set \
     yarn.scheduler.capacity.application.fail-fast to false to have it killed"
)]
/// The error for a stored application that no queue takes any more, where the site wants the start
/// to fail then.
pub struct UnrecoverableApplication {
    id: ApplicationId,
    cause: String,
}

impl Core {
    /// Creates a core that goes on from what a store held, and has its changes stored.
    pub fn recover(
        now: Timestamp,
        settings: CoreSettings,
        plan: impl Into<Arc<QueuePlan>>,
        types: ResourceTypes,
        recovered: Recovered,
    ) -> Result<Self, UnrecoverableApplication> {
        let Recovered {
            epoch,
            cluster_timestamp,
            mut unfinished,
            completed,
            labels,
            drains,
            nodes,
            ledgers,
        } = recovered;
        let mut core = Core::new(now, settings, plan, types);
        core.epoch = epoch;
        core.started_at = cluster_timestamp;
        core.journal = Journal::kept();
        core.scheduler.update_without_placing(now);
        core.restore_labels(labels);
        core.restore_drains(drains);
        core.stored_nodes = nodes;
        if let Some(Err(refusal)) = ledgers.map(|ledgers| core.scheduler.restore(now, ledgers)) {
            warn!("the policies' ledgers start empty: {refusal}");
        }
        core.timers.set(now + LEDGER_INTERVAL, Timer::SaveLedgers);
        for saved in completed {
            core.completed.push_back(saved.id());
            core.applications.insert(saved.id(), core.restore_application(saved, None));
        }

        unfinished.sort_by_key(|(saved, _)| (saved.submitted_at, saved.id()));
        let mut in_order = Vec::new();
        for (saved, launch) in unfinished {
            core.inherited.was_clock_slow |= Timestamp(saved.saved_at) > now;
            let application = core.restore_application(saved, launch);
            in_order.extend(core.readmit(application)?);
        }
        // AMs that run take their places under the limits before those that waited.
        let (running, waiting): (Vec<_>, Vec<_>) =
            in_order.into_iter().partition(|&attempt| core.has_am_container(attempt));
        let count = running.len() + waiting.len();
        let epoch = core.epoch;
        running.into_iter().chain(waiting).for_each(|attempt| core.recover_attempt(attempt));
        core.forget_oldest_completed();
        info!(epoch, "recovered {count} unfinished applications");
        Ok(core)
    }

    /// Puts an application back in its queue, and returns the attempt that goes on.
    fn readmit(
        &mut self,
        mut application: Box<Application>,
    ) -> Result<Option<AttemptId>, UnrecoverableApplication> {
        let context = Arc::clone(&application.context);
        let has_ended = application.state.has_ended();
        let id = context.id;
        let attempt = application.attempts.back().map(|attempt| attempt.id);
        let am = application.live.as_ref().and_then(|live| live.am.as_ref());
        let lacks_launch = am.is_none() && !context.is_unmanaged;
        let placed = self.scheduler.recover_application(spinnery_schedulers::Submission {
            priority: Some(application.priority),
            label: context.partition.clone(),
            tags: context.tags.clone(),
            am: am.map_or(Vec::new(), |am| am.asks.clone()),
            ..spinnery_schedulers::Submission::new(id, &context.user, &application.queue)
        });
        if let Ok(queue) = &placed
            && *queue != application.queue
        {
            warn!("{id} was in {}, which is gone, and goes on in {queue}", application.queue);
            application.queue = Arc::clone(queue);
            self.journal.note_change(id);
        }
        if let Some(deadline) = application.deadline {
            self.inherited.deadlines.insert(id);
            self.timers.set(deadline, Timer::LifetimeOver(id));
        }
        if has_ended {
            self.scheduler.count_end(id, application.state);
        }
        self.insert_application(application);
        self.start_renewal(id);

        let (state, cause) = match placed {
            Ok(_) if has_ended || !lacks_launch => return Ok(attempt),
            Ok(_) => (ApplicationState::Failed, "its stored launch context is damaged".into()),
            Err(refusal) if self.settings.fails_fast_on_recovery && !has_ended => {
                return Err(UnrecoverableApplication { id, cause: refusal.to_string() });
            }
            Err(refusal) => (ApplicationState::Killed, refusal.to_string()),
        };
        warn!(cause, "{id} cannot be recovered");
        match attempt {
            Some(attempt) if has_ended => self.complete_attempt(attempt),
            _ => self.terminate_application(
                id,
                state,
                &format!("Application killed on recovery as {cause}"),
            ),
        }
        Ok(None)
    }

    fn has_am_container(&mut self, id: AttemptId) -> bool {
        current(&mut self.applications, id)
            .is_some_and(|found| found.attempt.am_container.is_some())
    }

    fn recover_attempt(&mut self, id: AttemptId) {
        let Some(CurrentAttempt { attempt, live, .. }) = current(&mut self.applications, id) else {
            return;
        };
        // Shares would be wrong until the nodes have said who holds what.
        self.awaits_nodes |= attempt.state() != AttemptState::Scheduled || id.number > 1;
        self.effects.push(Effect::AuthorizeAm(id));
        if live.is_on_hold {
            return warn!("{} is held, since it comes from a backup", id.application);
        }
        if let Some(node) = live.am_node.clone() {
            self.ams_awaiting_nodes.entry(node).or_default().push(id);
        }
        self.resume_attempt(id);
    }

    /// Puts a stored attempt back in the scheduler, and expects its AM to call again.
    pub(super) fn resume_attempt(&mut self, id: AttemptId) {
        let Some(CurrentAttempt { attempt, live, .. }) = current(&mut self.applications, id) else {
            return;
        };
        let state = attempt.state();
        let has_container = attempt.am_container.is_some();
        if state == AttemptState::Allocated {
            attempt.apply(Transition::Launch, &mut self.events);
        }
        if state != AttemptState::Scheduled {
            live.am_session.last_contact = self.now;
            self.timers.set(self.now + self.settings.am_expiry, Timer::AmExpiry(id));
        }
        match state {
            AttemptState::Finishing => {}
            _ if has_container => self.scheduler.resume_attempt(id, self.epoch),
            _ => self.queue_attempt(id),
        }
    }

    /// Records the containers of earlier runs that a node has when it first registers. Its list of
    /// statuses, which is taken next, then says which of them have ended meanwhile.
    pub(super) fn recover_containers(
        &mut self,
        node: &NodeId,
        recovered_containers: Vec<RecoveredContainer>,
    ) {
        for container in recovered_containers.iter().filter(|container| container.is_running) {
            self.confirm_by_node(container.id.application(), node);
        }
        for container in recovered_containers {
            self.recover_container(node, container);
        }
        for attempt in self.ams_awaiting_nodes.remove(node).unwrap_or_default() {
            self.check_recovered_am(attempt);
        }
    }

    /// Gives a container back to its application, if that still wants it. Any other is unknown to
    /// the core, and so is stopped.
    fn recover_container(&mut self, node_id: &NodeId, container: RecoveredContainer) {
        let RecoveredContainer {
            id,
            resources,
            request,
            partition,
            class,
            version,
            granted_at,
            ..
        } = container;
        let granted_at = self.wall_clock.to_monotonic(granted_at);
        let Some(Application { context, attempts, meter, live: Some(live), .. }) =
            self.applications.get_mut(&id.application()).map(Box::as_mut)
        else {
            return;
        };
        let (Some(attempt), Some(node)) = (attempts.back(), self.nodes.get(node_id)) else {
            return;
        };
        let is_inherited = context.keep_containers
            && id.attempt < attempt.id
            && attempts.iter().all(|earlier| earlier.am_container != Some(id));
        let is_wanted = id.attempt == attempt.id && attempt.state() != AttemptState::Scheduled;
        if id.epoch() >= u64::from(self.epoch) || !(is_wanted || is_inherited) || live.is_on_hold {
            return;
        }
        node.add_to(&mut self.scheduler);
        let grant = ContainerGrant {
            id,
            node: node_id.clone(),
            user: Arc::clone(&context.user),
            resources,
            request,
            partition,
            is_am: attempt.am_container == Some(id),
            class,
            version,
            granted_at,
        };
        let Some(size) = self.scheduler.recover_container(&grant) else { return };
        self.scheduler.charge_recovered(self.now, id);
        meter.record_recovered(self.now, size, granted_at);
        live.nodes.add(node.registration);
        if live.early_releases.remove(&id) {
            self.release(id);
        } else if is_inherited && live.am_session.response_id.is_some() {
            live.am_session.inherited.push(id);
        }
    }

    /// Handles an attempt whose AM's node has come back, if that no longer has the AM's container.
    pub(super) fn check_recovered_am(&mut self, id: AttemptId) {
        let Some(CurrentAttempt { attempt, live, .. }) = current(&mut self.applications, id) else {
            return;
        };
        let Some(container) = attempt.am_container else { return };
        if self.scheduler.container(container).is_some() {
            return;
        }
        if attempt.state() != AttemptState::Launched {
            let reason = "Container was not on its node when the ResourceManager restarted";
            let status = ContainerStatus::complete(container, ExitStatus::ABORTED, reason);
            return self.am_ended(&status);
        }
        // The restart came between its grant and its launch, which must cost no attempt.
        attempt.apply(Transition::LoseLaunch, &mut self.events);
        attempt.am_container = None;
        attempt.am_node = None;
        live.am_node = None;
        self.journal.note_change(id.application);
        self.queue_attempt(id);
    }

    /// Remembers a release that comes before the container's node is back to report it.
    pub(super) fn note_early_release(&mut self, id: ContainerId) {
        if id.epoch() < u64::from(self.epoch)
            && let Some(live) = live(&mut self.applications, id.application())
            && live.early_releases.len() < MAX_EARLY_RELEASES
        {
            live.early_releases.insert(id);
        }
    }

    /// Whether only the store could know of this application.
    pub fn may_be_in_store(&self, id: ApplicationId) -> bool {
        let is_new = id.cluster_timestamp == self.started_at.0 && id.number > self.highest_evicted;
        !is_new && self.application(id).is_err()
    }

    /// Keeps a completed application that was read back from the store, for the call that needs it.
    pub(super) fn keep_loaded(&mut self, saved: SavedApplication) {
        if saved.is_retired() && self.application(saved.id()).is_err() {
            self.loaded.truncate(MAX_LOADED - 1);
            self.loaded.push_front(*self.restore_application(saved, None));
        }
    }

    pub(super) fn save_ledgers(&mut self) {
        let ledgers = self.scheduler.save(self.now).map_times(|time| self.wall_clock.to_wall(time));
        if !ledgers.is_empty() {
            self.journal.add(|| Record::Ledgers(Box::new(ledgers)));
        }
    }

    pub(super) fn save_labels(&mut self) {
        let scheduler = &self.scheduler;
        self.journal.add(|| {
            let labels = scheduler.labels().into_iter();
            let nodes = scheduler.labelled_nodes().into_iter();
            Record::Labels(SavedLabels {
                labels: labels.map(|label| (label.name.to_string(), label.exclusive)).collect(),
                nodes: nodes
                    .map(|(id, label)| (id.host.to_string(), id.port, label.to_string()))
                    .collect(),
            })
        });
    }

    fn restore_labels(&mut self, SavedLabels { labels, nodes }: SavedLabels) {
        if labels.is_empty() {
            return;
        }
        // A whole host's label, at port 0, comes before the exceptions to it.
        let restored = self.scheduler.add_labels(&labels).and_then(|()| {
            nodes.iter().try_for_each(|(host, port, label)| {
                self.scheduler.set_node_label(host, (*port != 0).then_some(*port), label)
            })
        });
        if let Err(refusal) = restored {
            warn!("the stored node labels are not in use: {refusal}");
        }
    }
}
