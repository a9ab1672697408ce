//! The node's state in memory: its applications and containers, the admission queue, the lower tier,
//! and what the ResourceManager has yet to be told.
//!
//! One lock covers it all. Changes go to the store while that lock is held, so the store sees them
//! in the same order.

mod container;
mod counters;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use spinnery_reclamation::{Eviction, Pressure, Usage};
use spinnery_records::{
    ApplicationId, ContainerGrant, ContainerId, ContainerStatus, Resources, Timestamp,
};
use tokio::sync::{oneshot, watch};

pub use self::container::{
    Admission, Container, Measurement, Phase, Processes, RequestReceivers, StopReason,
};
pub use self::counters::Counters;
use crate::admission::{AdmissionQueue, StoppingHolder};
use crate::application::Application;
use crate::heartbeat_trigger::HeartbeatTrigger;
use crate::lower_tier::{Decision, LowerTier, SchedulerAbilities, StartRefusal};
use crate::store::records::{SavedEnd, SavedStop};
use crate::store::{Kind, Store};
use crate::{lock, now};

/// A handle to the node's state, which every part that needs it holds a clone of.
#[derive(Clone)]
pub struct SharedState(Arc<Mutex<NodeState>>);

impl SharedState {
    pub fn new(state: NodeState) -> Self {
        SharedState(Arc::new(Mutex::new(state)))
    }

    pub fn lock(&self) -> MutexGuard<'_, NodeState> {
        lock(&self.0)
    }

    /// Reads a container under the lock, if it is here.
    pub fn with_container<T>(
        &self,
        id: ContainerId,
        read: impl FnOnce(&Container) -> T,
    ) -> Option<T> {
        self.lock().container(id).map(read)
    }

    /// Waits until no container is being stopped.
    pub async fn stops_finished(&self) {
        let mut ends = self.lock().ends.subscribe();
        while self.lock().containers().any(|container| container.phase() == Phase::Stopping) {
            let _ = ends.changed().await;
        }
    }
}

/// Everything that the node knows of its applications and containers.
#[derive(Default)]
pub struct NodeState {
    applications: HashMap<ApplicationId, Arc<Application>>,
    /// Those that run, and those that ended but that an ApplicationMaster (AM) may still ask about.
    containers: BTreeMap<ContainerId, Container>,
    admission: AdmissionQueue,
    lower_tier: LowerTier,
    /// Until when each container that was here must not start again.
    seen: HashMap<ContainerId, Timestamp>,
    /// The size of `seen` at which it is next pruned.
    prune_at: usize,
    /// How long a container stays in `seen` after its end, at least.
    memory_of_ended: Duration,
    machine_usage: Measurement,
    counters: Counters,
    /// Changes whenever a container ends.
    ends: watch::Sender<()>,
    store: Store,
    heartbeat: HeartbeatTrigger,
}

/// The node as a whole, and its applications.
impl NodeState {
    pub fn new(
        capacity: Resources,
        lower_tier: LowerTier,
        memory_of_ended: Duration,
        store: Store,
        heartbeat: HeartbeatTrigger,
    ) -> Self {
        NodeState {
            admission: AdmissionQueue::new(capacity),
            lower_tier,
            memory_of_ended,
            store,
            heartbeat,
            ..Default::default()
        }
    }

    /// What the node offers. The ResourceManager may change it, and a restarted one must be told.
    pub fn capacity(&self) -> Resources {
        self.admission.capacity()
    }

    pub fn set_capacity(&mut self, capacity: Resources) {
        self.admission.set_capacity(capacity);
        self.lower_tier.set_capacity(capacity);
        self.evict_for_use();
    }

    pub fn machine_usage(&self) -> Measurement {
        self.machine_usage
    }

    pub fn set_machine_usage(&mut self, usage: Measurement) {
        self.machine_usage = usage;
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn applications(&self) -> impl ExactSizeIterator<Item = &Arc<Application>> {
        self.applications.values()
    }

    pub fn has_application(&self, id: ApplicationId) -> bool {
        self.applications.contains_key(&id)
    }

    pub fn application(&self, id: ApplicationId) -> Option<Arc<Application>> {
        self.applications.get(&id).cloned()
    }

    pub fn application_or_insert(
        &mut self,
        id: ApplicationId,
        create: impl FnOnce() -> Arc<Application>,
    ) -> Arc<Application> {
        Arc::clone(self.applications.entry(id).or_insert_with(create))
    }

    /// Forgets an application, and those of its containers whose ends have been reported.
    pub fn remove_application(&mut self, id: ApplicationId) {
        self.applications.remove(&id);
        self.store.remove(Kind::Application, id);
        let reported = self.containers_of(id).filter(|container| container.is_end_reported);
        for id in reported.map(|container| container.grant.id).collect::<Vec<_>>() {
            self.forget(id);
        }
    }
}

/// Containers, in the order of their lifecycle.
impl NodeState {
    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(&id)
    }

    pub fn containers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers.values()
    }

    pub fn containers_of(&self, id: ApplicationId) -> impl Iterator<Item = &Container> {
        let from_its_first = self.containers.range(id.attempt(0).container(0, 0)..);
        from_its_first
            .map(|(_, container)| container)
            .take_while(move |container| container.grant.id.application() == id)
    }

    /// Whether a container is here, or was here so recently that it must not start again.
    pub fn has_seen(&self, id: ContainerId) -> bool {
        self.containers.contains_key(&id) || self.seen.contains_key(&id)
    }

    /// Keeps a container from being started again, at least until `until`.
    pub fn remember(&mut self, id: ContainerId, until: Timestamp, now: Timestamp) {
        if self.seen.len() >= self.prune_at {
            let is_over = |id: &ContainerId, until: &mut Timestamp| {
                *until < now && !self.containers.contains_key(id)
            };
            self.seen.extract_if(is_over).for_each(|(id, _)| self.store.remove(Kind::End, id));
            self.prune_at = self.seen.len() * 2 + 64;
            self.seen.shrink_to(self.prune_at);
        }
        let known = self.seen.entry(id).or_default();
        *known = until.max(*known);
    }

    /// Adds a container whose start has just been requested.
    pub fn add_new(&mut self, grant: ContainerGrant) -> RequestReceivers {
        let (mut container, requests) = Container::new(grant);
        container.requested_at = Some(Instant::now());
        self.counters.started += 1;
        self.containers.insert(container.grant.id, container);
        requests
    }

    /// Adds a container from the store, which the metrics do not count as started.
    pub fn add_recovered(&mut self, grant: ContainerGrant) -> RequestReceivers {
        let (container, requests) = Container::new(grant);
        self.containers.insert(container.grant.id, container);
        requests
    }

    /// Notes that a container's command runs, or with none that its run is over.
    pub fn set_processes(&mut self, id: ContainerId, processes: Option<Processes>) {
        let Some(container) = self.containers.get_mut(&id) else { return };
        container.processes = processes;
        if processes.is_none() {
            self.lower_tier.forget_samples(id);
        }
        if processes.is_some()
            && let Some(requested_at) = container.requested_at.take()
        {
            self.counters.launches.record(requested_at.elapsed());
        }
    }

    pub fn set_usage(&mut self, id: ContainerId, usage: Measurement) {
        if let Some(container) = self.containers.get_mut(&id) {
            let earlier_peak = container.usage.map_or(0, |earlier| earlier.peak_bytes);
            container.usage =
                Some(Measurement { peak_bytes: usage.peak_bytes.max(earlier_peak), ..usage });
        }
    }

    /// Gives a container a newer grant, and has its task apply the size and the class. Neither
    /// growth nor a promotion waits.
    pub fn update(&mut self, grant: ContainerGrant) {
        let id = grant.id;
        let Some(container) = self.containers.get_mut(&id) else { return };
        let is_guaranteed = grant.class.is_guaranteed();
        let changes_tier = is_guaranteed != container.grant.class.is_guaranteed();
        let grows = !grant.resources.fits_in(&container.grant.resources);
        self.admission.resize(id, grant.resources);
        self.lower_tier.update(&grant);
        if changes_tier {
            if let Some(waiter) = container.admitted.take() {
                self.admission.remove(id);
                self.lower_tier.remove(id);
                let _ = waiter.send(Admission::TierChanged);
            } else if self.lower_tier.is_holder(id) {
                match is_guaranteed {
                    true => self.admission.occupy(id, grant.resources),
                    false => self.admission.remove(id),
                }
            }
        }
        container.update(grant);
        if self.lower_tier.is_holder(id) && (grows || changes_tier) {
            let evictions = match is_guaranteed {
                true => self.lower_tier.evict_for_start(id),
                false => self.lower_tier.evict_for_use(),
            };
            self.order_evictions(evictions);
        }
        self.wake_admitted();
        self.heartbeat.request();
    }

    /// Has the tasks of these containers end them. The first reason that one is given counts, and
    /// a container that is not here is ignored.
    pub fn stop(&mut self, ids: impl IntoIterator<Item = ContainerId>, stop: &StopReason) {
        for id in ids {
            self.order_stop(id, stop);
        }
        self.wake_admitted();
    }

    /// Stops one container, and returns whether this is its first stop.
    fn order_stop(&mut self, id: ContainerId, stop: &StopReason) -> bool {
        let container = self.containers.get_mut(&id).filter(|container| !container.has_ended());
        let Some(container) = container else { return false };
        let Some(task) = container.stop.take() else { return false };
        let saved = SavedStop {
            exit_status: stop.exit_status.0,
            reason: stop.reason.clone(),
            is_eviction: stop.is_eviction,
        };
        self.store.put(Kind::Stop, id, &saved);
        self.admission.stop(id);
        self.lower_tier.remove(id);
        container.stopped_at = Some(Instant::now());
        let _ = task.send(stop.clone());
        true
    }

    pub fn stop_all(&mut self, stop: &StopReason) {
        self.stop(Vec::from_iter(self.containers.keys().copied()), stop);
    }

    /// Records a container's end, frees its resources, and asks for a heartbeat.
    pub fn complete(&mut self, status: ContainerStatus, now: Timestamp) {
        self.counters.count_end(status.exit_status);
        self.note_end(status, now);
        self.heartbeat.request();
    }

    /// Records an end that an earlier NodeManager has counted in its metrics.
    pub fn note_end(&mut self, status: ContainerStatus, now: Timestamp) {
        let id = status.id;
        self.remember(id, now + self.memory_of_ended, now);
        let end = SavedEnd {
            exit_status: status.exit_status.0,
            diagnostics: status.diagnostics.clone(),
            spent_until_ms: self.seen.get(&id).unwrap_or(&now).0,
        };
        self.store.put(Kind::End, id, &end);
        self.store.redact_launch(id);
        if let Some(container) = self.containers.get_mut(&id) {
            container.status = status;
            container.admitted = None;
        }
        self.admission.remove(id);
        self.lower_tier.remove(id);
        self.wake_admitted();
        self.ends.send_replace(());
    }

    /// Drops an ended container, once its AM has been told of the end.
    pub fn forget(&mut self, id: ContainerId) {
        if self.containers.get(&id).is_some_and(Container::has_ended) {
            self.containers.remove(&id);
            self.store.forget(id);
        }
    }
}

/// Admission.
impl NodeState {
    /// Queues a container in its tier. The receiver completes when it may launch, which is usually
    /// at once. It fails for a container that is being stopped already.
    pub fn request_admission(&mut self, id: ContainerId) -> oneshot::Receiver<Admission> {
        let (admitted, receiver) = oneshot::channel();
        if let Some(container) = self.containers.get_mut(&id)
            && container.phase() == Phase::Localizing
        {
            container.admitted = Some(admitted);
            match container.grant.class.is_guaranteed() {
                true => self.admission.enqueue(id, container.grant.resources),
                false => self.lower_tier.queue().push(id, container.grant.resources),
            }
            self.wake_admitted();
            if self.admission.wants_heartbeat() || self.lower_tier.queue().wants_heartbeat() {
                self.heartbeat.request();
            }
        }
        receiver
    }

    /// Counts the resources of a recovered container that runs already.
    pub fn admit_running(&mut self, id: ContainerId, started_at: Timestamp) {
        if let Some(Container { grant, .. }) = self.containers.get(&id) {
            self.lower_tier.recover(grant, started_at);
            if grant.class.is_guaranteed() {
                self.admission.occupy(id, grant.resources);
            }
        }
    }

    /// See [`AdmissionQueue::skip_heartbeat`].
    pub fn admit_without_heartbeat(&mut self, id: ContainerId) {
        self.admission.skip_heartbeat(id);
        self.lower_tier.queue().skip_heartbeat(id);
        self.wake_admitted();
    }

    /// What the guaranteed containers hold, including those that are being stopped.
    pub fn held_by_guaranteed(&self) -> Resources {
        self.admission.held()
    }

    /// Ends a container's wait: admits it if only vcores were held, and otherwise returns the
    /// containers that it waited for.
    pub fn admission_timed_out(&mut self, id: ContainerId) -> Vec<ContainerId> {
        self.admission.release_stopping_vcores();
        self.wake_admitted();
        let awaited = self.admission.abort(id);
        self.wake_admitted();
        awaited
    }

    /// The containers that were stopped at least `timeout` ago, and still hold more than vcores.
    pub fn overdue_holders(&self, timeout: Duration) -> impl Iterator<Item = StoppingHolder> {
        self.admission.stopping_holders().filter(move |holder| {
            let stopped_at =
                self.containers.get(&holder.id).and_then(|container| container.stopped_at);
            stopped_at.is_some_and(|stopped_at| stopped_at.elapsed() >= timeout)
        })
    }

    /// Starts or refuses each waiter that need wait no longer, guaranteed ones first.
    fn wake_admitted(&mut self) {
        while let Some(id) = self.admission.admit() {
            self.grant_admission(id);
            self.order_evictions(self.lower_tier.evict_for_start(id));
        }
        if self.lower_tier.queue().is_empty() {
            return;
        }
        let arriving = self.arriving_guaranteed();
        while let Some(decision) = self.lower_tier.next_decision(arriving) {
            match decision {
                Decision::Start(id) => self.grant_admission(id),
                Decision::Refuse(id, refusal) => self.order_eviction(id, refusal.name(), refusal),
            }
        }
    }

    fn grant_admission(&mut self, id: ContainerId) {
        let Some(container) = self.containers.get_mut(&id) else { return };
        self.lower_tier.occupy(&container.grant, now());
        if let Some(task) = container.admitted.take() {
            let _ = task.send(Admission::Granted);
        }
    }

    /// The sum over the guaranteed containers that have yet to be admitted.
    fn arriving_guaranteed(&self) -> Resources {
        let is_arriving = |container: &&Container| {
            container.grant.class.is_guaranteed()
                && matches!(container.phase(), Phase::Localizing | Phase::Scheduled)
                && !self.lower_tier.is_holder(container.grant.id)
        };
        self.containers().filter(is_arriving).map(|container| container.grant.resources).sum()
    }
}

/// The lower tier.
impl NodeState {
    pub fn lower_tier(&self) -> &LowerTier {
        &self.lower_tier
    }

    /// Adapts to the ResourceManager with which the node has just registered.
    pub fn set_scheduler(&mut self, scheduler: SchedulerAbilities) {
        self.lower_tier.set_scheduler(scheduler);
        self.evict_for_use();
    }

    /// See [`LowerTier::record`]. Call [`NodeState::evict_for_use`] after a round of samples.
    pub fn record_sample(&mut self, id: ContainerId, now: Duration, usage: Usage) {
        self.lower_tier.record(id, now, usage);
    }

    /// Evicts what the node can no longer hold, and starts what it now has room for.
    pub fn evict_for_use(&mut self) {
        self.order_evictions(self.lower_tier.evict_for_use());
        self.wake_admitted();
    }

    pub fn evict_for_pressure(&mut self, pressure: Pressure) {
        self.order_evictions(self.lower_tier.evict_for_pressure(pressure));
        self.wake_admitted();
    }

    /// Ends a container with the exit status of its class, unless it is being stopped already.
    /// `name` is that of the reason in the metrics.
    pub fn evict(&mut self, id: ContainerId, name: &'static str, reason: impl Display) {
        self.order_eviction(id, name, reason);
        self.wake_admitted();
    }

    /// Refuses the queued containers beyond the first `limit`, for Apache's ResourceManager.
    pub fn trim_queue(&mut self, limit: usize) {
        let refusal = StartRefusal::Trimmed { limit };
        for id in self.lower_tier.queue().beyond(limit) {
            self.order_eviction(id, refusal.name(), refusal);
        }
    }

    fn order_evictions(&mut self, evictions: impl IntoIterator<Item = Eviction>) {
        for Eviction { container, reason } in evictions {
            self.order_eviction(container, reason.name(), reason);
        }
    }

    fn order_eviction(&mut self, id: ContainerId, name: &'static str, reason: impl Display) {
        let Some(container) = self.containers.get(&id) else { return };
        let stop = StopReason::eviction(container.grant.class, &reason);
        if self.order_stop(id, &stop) {
            tracing::info!(container = %id, "{reason}");
            *self.counters.evicted.entry(name).or_default() += 1;
        }
    }
}

/// Heartbeats.
impl NodeState {
    /// The containers that a heartbeat lists: those that run, and those whose end is unreported.
    pub fn to_report(&self) -> impl Iterator<Item = &Container> {
        self.containers.values().filter(|container| !container.is_end_reported)
    }

    pub fn heartbeat_sent(&mut self) {
        self.admission.heartbeat_sent();
        self.lower_tier.queue().heartbeat_sent();
    }

    /// Call this once all that the response orders has been done.
    pub fn heartbeat_applied(&mut self) {
        self.admission.heartbeat_applied();
        self.lower_tier.queue().heartbeat_applied();
        self.wake_admitted();
    }

    /// Notes that the ResourceManager has received a container's end.
    pub fn end_was_reported(&mut self, id: ContainerId) {
        if !self.has_application(id.application()) {
            self.forget(id);
        } else if let Some(container) = self.containers.get_mut(&id) {
            container.is_end_reported = true;
        }
    }

    /// Notes that the ResourceManager has received this version of a container's size.
    pub fn growth_was_reported(&mut self, id: ContainerId, version: u32) {
        if let Some(container) = self.containers.get_mut(&id) {
            container.has_unreported_growth = container.grant.version != version;
        }
    }

    /// Notes whether the last call to the ResourceManager was answered.
    pub fn set_connected(&mut self, is_connected: bool) {
        self.counters.is_connected = is_connected;
    }
}

#[cfg(test)]
mod tests {
    use spinnery_records::ExitStatus;

    use super::*;

    #[test]
    fn an_end_is_known_for_its_time_and_for_as_long_as_its_token_holds() {
        let id = |number| format!("container_1_0001_01_{number:06}").parse().unwrap();
        let at_second = |second: u64| Timestamp(second * 1000);
        let mut state = NodeState::new(
            Resources::ZERO,
            LowerTier::default(),
            Duration::from_secs(5),
            Store::default(),
            HeartbeatTrigger::default(),
        );
        state.remember(id(1), at_second(2000), at_second(0));
        for number in 1..=1000 {
            let status = ContainerStatus::complete(id(number), ExitStatus(0), "");
            state.note_end(status, at_second(number));
        }
        assert_eq!(
            [1, 2, 900, 995].map(|number| state.has_seen(id(number))),
            [true, false, false, true]
        );
    }
}
