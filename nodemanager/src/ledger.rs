//! The node's books: its applications and containers, and what the ResourceManager has heard.
//!
//! Changes go to the store while the books are locked, which gives both the same order.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use spinnery_records::{
    ApplicationId, ContainerGrant, ContainerId, ContainerState, ContainerStatus, ExitStatus,
    Resources, Signal, Timestamp,
};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::application::Application;
use crate::counters::Counters;
use crate::monitor::Measurement;
use crate::store::records::{SavedEnd, SavedStop};
use crate::store::{Kind, Store};

/// Why a container is being ended.
#[derive(Clone, Debug)]
pub struct StopReason {
    pub exit_status: ExitStatus,
    pub reason: String,
}

impl StopReason {
    pub fn new(exit_status: ExitStatus, reason: impl Into<String>) -> Self {
        StopReason { exit_status, reason: reason.into() }
    }
}

/// The processes of a container that has been launched.
#[derive(Clone, Copy, Debug)]
pub struct Processes {
    pub supervisor: i32,
    pub leader: i32,
    pub since: Instant,
}

pub struct Container {
    pub grant: ContainerGrant,
    pub status: ContainerStatus,
    pub processes: Option<Processes>,
    pub usage: Option<Measurement>,
    /// When it was asked to start, until it has.
    pub asked_at: Option<Instant>,
    /// It has been let through to launch, and has not ended.
    holds_room: bool,
    /// It grew, and the ResourceManager takes that back unless it is told.
    pub has_unreported_growth: bool,
    is_end_reported: bool,
    stop: Option<oneshot::Sender<StopReason>>,
    signals: mpsc::Sender<Signal>,
    resized: Arc<Notify>,
    store: Store,
}

/// What a container's task is told.
pub struct Controls {
    pub stop: oneshot::Receiver<StopReason>,
    pub signals: mpsc::Receiver<Signal>,
    pub resized: Arc<Notify>,
}

#[derive(Default)]
pub struct NodeState {
    /// The ResourceManager may change it, and a restarted one must be told.
    pub capacity: Resources,
    pub machine_usage: Measurement,
    pub counters: Counters,
    pub applications: HashMap<ApplicationId, Arc<Application>>,
    /// Those that run, and those that ended but that an AM may still ask about.
    pub containers: BTreeMap<ContainerId, Container>,
    /// Until when each container that was here must not start again.
    seen: HashMap<ContainerId, Timestamp>,
    /// The size of `seen` at which it is next pruned.
    prune_at: usize,
    memory_of_ended: Duration,
    store: Store,
}

impl Container {
    pub fn has_ended(&self) -> bool {
        self.status.state == ContainerState::Complete
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_none()
    }

    /// The first reason given is the one that counts.
    pub fn stop(&mut self, stop: &StopReason) {
        if let Some(task) = self.stop.take().filter(|_| !self.has_ended()) {
            let saved = SavedStop { exit_status: stop.exit_status.0, reason: stop.reason.clone() };
            self.store.put(Kind::Stop, self.grant.id, &saved);
            let _ = task.send(stop.clone());
        }
    }

    pub fn resize(&mut self, grant: ContainerGrant) {
        self.has_unreported_growth |= !grant.resources.fits_in(&self.grant.resources);
        self.grant = grant;
        self.resized.notify_one();
    }

    /// Like the kernel, this drops signals that come faster than they are taken.
    pub fn signal(&self, signal: Signal) {
        let _ = self.signals.try_send(signal);
    }
}

impl NodeState {
    pub fn new(capacity: Resources, memory_of_ended: Duration, store: Store) -> Self {
        NodeState { capacity, memory_of_ended, store, ..Default::default() }
    }

    pub fn admit(&mut self, grant: ContainerGrant) -> Controls {
        let (stop, stop_order) = oneshot::channel();
        let (signals, signal_orders) = mpsc::channel(8);
        let resized = Arc::new(Notify::new());
        let container = Container {
            status: ContainerStatus::running(grant.id),
            grant,
            processes: None,
            usage: None,
            asked_at: None,
            holds_room: false,
            resized: Arc::clone(&resized),
            has_unreported_growth: false,
            is_end_reported: false,
            stop: Some(stop),
            signals,
            store: self.store.clone(),
        };
        self.containers.insert(container.grant.id, container);
        Controls { stop: stop_order, signals: signal_orders, resized }
    }

    pub fn count_start(&mut self, id: ContainerId) {
        self.counters.started += 1;
        self.containers.entry(id).and_modify(|it| it.asked_at = Some(Instant::now()));
    }

    pub fn count_launch(&mut self, id: ContainerId) {
        if let Some(asked_at) = self.containers.get_mut(&id).and_then(|it| it.asked_at.take()) {
            self.counters.launches.record(asked_at.elapsed());
        }
    }

    /// Gives a container its memory if that is free, or else if `anyway`. Vcores do not count,
    /// since the default calculator grants more of them than a node has.
    pub fn take_room(&mut self, id: ContainerId, anyway: bool) -> bool {
        let holders = self.containers.values().filter(|it| it.holds_room || it.grant.id == id);
        let needed: u64 = holders.map(|container| container.grant.resources.memory_mb()).sum();
        let is_given = anyway || needed <= self.capacity.memory_mb();
        self.containers.entry(id).and_modify(|container| container.holds_room = is_given);
        is_given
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

    pub fn has_seen(&self, id: ContainerId) -> bool {
        self.containers.contains_key(&id) || self.seen.contains_key(&id)
    }

    pub fn complete(&mut self, status: ContainerStatus, now: Timestamp) {
        self.counters.count_end(status.exit_status);
        self.note_end(status, now);
    }

    /// The same, for an end that an earlier NodeManager has counted.
    pub fn note_end(&mut self, status: ContainerStatus, now: Timestamp) {
        self.remember(status.id, now + self.memory_of_ended, now);
        let end = SavedEnd {
            exit_status: status.exit_status.0,
            diagnostics: status.diagnostics.clone(),
            spent_until_ms: self.seen.get(&status.id).unwrap_or(&now).0,
        };
        self.store.put(Kind::End, status.id, &end);
        self.store.redact_launch(status.id);
        if let Some(container) = self.containers.get_mut(&status.id) {
            container.status = status;
            container.holds_room = false;
            container.usage = None;
        }
    }

    pub fn containers_of(&mut self, id: ApplicationId) -> impl Iterator<Item = &mut Container> {
        let from_its_first = self.containers.range_mut(id.attempt(0).container(0, 0)..);
        from_its_first.take_while(move |it| it.0.application() == id).map(|it| it.1)
    }

    /// The containers that a heartbeat tells of: those that run, and news of an end.
    pub fn to_report(&self) -> impl Iterator<Item = &Container> {
        self.containers.values().filter(|container| !container.is_end_reported)
    }

    /// The ResourceManager has heard that a container ended.
    pub fn end_was_reported(&mut self, id: ContainerId) {
        if !self.applications.contains_key(&id.application()) {
            self.forget(id);
        } else if let Some(container) = self.containers.get_mut(&id) {
            container.is_end_reported = true;
        }
    }

    /// A container's AM has heard that it ended.
    pub fn forget(&mut self, id: ContainerId) {
        if self.containers.get(&id).is_some_and(Container::has_ended) {
            self.containers.remove(&id);
            self.store.forget(id);
        }
    }

    pub fn remove_application(&mut self, id: ApplicationId) {
        self.applications.remove(&id);
        self.store.remove(Kind::Application, id);
        let reported = self.containers_of(id).filter(|container| container.is_end_reported);
        for id in reported.map(|container| container.grant.id).collect::<Vec<_>>() {
            self.forget(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_is_known_for_its_time_and_for_as_long_as_its_token_holds() {
        let id = |number| format!("container_1_0001_01_{number:06}").parse().unwrap();
        let at_second = |second: u64| Timestamp(second * 1000);
        let mut ledger = NodeState::new(Resources::ZERO, Duration::from_secs(5), Store::default());
        ledger.remember(id(1), at_second(2000), at_second(0));
        for number in 1..=1000 {
            let status = ContainerStatus::complete(id(number), ExitStatus(0), "");
            ledger.note_end(status, at_second(number));
        }
        assert_eq!([1, 2, 900, 995].map(|it| ledger.has_seen(id(it))), [true, false, false, true]);
    }
}
