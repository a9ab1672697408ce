//! How and where the latest containers of each application ended, from the core's events.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use spinnery_records::{ApplicationId, ContainerId, ExitStatus, NodeId, Timestamp};
use spinnery_web::pages::figures::clipped;

use crate::core::{ContainerExit, Event, EventKind};

pub const MAX_PER_APPLICATION: usize = 20;
const MAX_IN_ALL: usize = 20_000;
const MAX_DIAGNOSTICS_CHARACTERS: usize = 500;

/// A bounded record of the containers that ran and have ended.
#[derive(Default)]
pub struct EndedContainers {
    table: Mutex<Table>,
}

/// A container that ran on a node and has ended.
#[derive(Clone)]
pub struct EndedContainer {
    pub id: ContainerId,
    pub node: NodeId,
    pub at: Timestamp,
    pub status: ExitStatus,
    /// Whether its node has evicted it from the lower tier.
    pub is_evicted: bool,
    pub diagnostics: Box<str>,
    /// What it was granted. `None` if it was released before its node had reported it.
    pub memory_mb: Option<u64>,
    pub peak_memory_mb: Option<u64>,
}

#[derive(Default)]
struct Table {
    by_application: FxHashMap<ApplicationId, Vec<EndedContainer>>,
    oldest_first: VecDeque<ApplicationId>,
    count: usize,
}

impl EndedContainers {
    pub(super) fn record(&self, events: &[Event]) {
        let mut table = self.lock();
        for Event { at, kind } in events {
            match kind {
                EventKind::ContainerFinished { container, was_launched: true, exit } => {
                    let memory_mb = Some(container.resources.memory_mb());
                    let ended = EndedContainer::new(container.id, &container.node, *at, exit);
                    table.add(EndedContainer { memory_mb, ..ended });
                }
                EventKind::ReleasedContainerExited { id, node, exit } => {
                    table.add(EndedContainer::new(*id, node, *at, exit));
                }
                _ => {}
            }
        }
    }

    /// Failures first, in the order in which they came, and then the latest of the others.
    pub fn of(&self, id: ApplicationId) -> Vec<EndedContainer> {
        let all = self.lock().by_application.get(&id).cloned().unwrap_or_default();
        let (mut failed, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(EndedContainer::is_failure);
        failed.extend(others.into_iter().rev());
        failed
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl EndedContainer {
    fn new(id: ContainerId, node: &NodeId, at: Timestamp, exit: &ContainerExit) -> Self {
        EndedContainer {
            id,
            node: node.clone(),
            at,
            status: exit.status,
            is_evicted: exit.is_eviction,
            diagnostics: clipped(exit.diagnostics.trim(), MAX_DIAGNOSTICS_CHARACTERS).into(),
            memory_mb: None,
            peak_memory_mb: exit.usage.map(|usage| usage.peak_memory_mb),
        }
    }

    /// Whether it neither succeeded nor was stopped on purpose.
    pub fn is_failure(&self) -> bool {
        !matches!(
            self.status,
            ExitStatus::SUCCESS
                | ExitStatus::ABORTED
                | ExitStatus::PREEMPTED
                | ExitStatus::KILLED_BY_AM
                | ExitStatus::KILLED_BY_CONTAINER_SCHEDULER
                | ExitStatus::KILLED_BY_RESOURCE_MANAGER
                | ExitStatus::KILLED_AFTER_APPLICATION_ENDED
        )
    }

    /// Adds the node's report to what the ResourceManager knew when it released the container.
    fn merge(&mut self, reported: EndedContainer) {
        self.peak_memory_mb = reported.peak_memory_mb.or(self.peak_memory_mb);
        // The process may have failed by itself just before, which only the node can tell.
        if self.status == ExitStatus::ABORTED {
            self.status = reported.status;
            self.diagnostics = reported.diagnostics;
        }
    }
}

impl Table {
    fn add(&mut self, ended: EndedContainer) {
        let application = ended.id.application();
        let known = self.by_application.entry(application).or_insert_with(|| {
            self.oldest_first.push_back(application);
            Vec::with_capacity(1)
        });
        if let Some(same) = known.iter_mut().find(|other| other.id == ended.id) {
            return same.merge(ended);
        }
        known.push(ended);
        if known.len() > MAX_PER_APPLICATION {
            // Among failures alone the first stays, since it is often the cause of the others.
            known.remove(known.iter().position(|other| !other.is_failure()).unwrap_or(1));
        } else {
            self.count += 1;
        }
        while self.count > MAX_IN_ALL
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.count -= self.by_application.remove(&oldest).map_or(0, |known| known.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use spinnery_records::{ContainerUsage, Resources};

    use super::*;
    use crate::core::ContainerInfo;

    fn container(application: u32, sequence: u64) -> ContainerId {
        ApplicationId { cluster_timestamp: 1, number: application }
            .attempt(1)
            .container(0, sequence)
    }

    fn finished(id: ContainerId, status: i32) -> Event {
        let container = ContainerInfo {
            id,
            node: NodeId::new("n", 1),
            resources: Resources::new(1024, 1),
            is_am: false,
            class: Default::default(),
            granted_at: Timestamp(0),
        };
        let exit = ContainerExit::new(ExitStatus(status), "");
        let kind = EventKind::ContainerFinished { container, was_launched: true, exit };
        Event { at: Timestamp(0), kind }
    }

    #[test]
    fn a_released_container_takes_the_status_and_the_peak_that_its_node_reports() {
        let record = EndedContainers::default();
        let id = container(1, 1);
        let usage = Some(ContainerUsage { memory_mb: 10, peak_memory_mb: 30, cores: 0.5 });
        let exit = ContainerExit { usage, ..ContainerExit::new(ExitStatus(1), "") };
        let kind = EventKind::ReleasedContainerExited { id, node: NodeId::new("n", 1), exit };
        let exited = Event { at: Timestamp(1), kind };
        record.record(&[finished(id, ExitStatus::ABORTED.0), exited.clone(), exited]);

        let [ended] = &record.of(id.application())[..] else { panic!("not one container") };
        assert_eq!(ended.status, ExitStatus(1));
        assert_eq!(ended.memory_mb, Some(1024));
        assert_eq!(ended.peak_memory_mb, Some(30));
    }

    #[test]
    fn failures_outlast_successes_and_the_first_outlasts_all() {
        let record = EndedContainers::default();
        let kept = |sequences: std::ops::RangeInclusive<u64>, status: fn(u64) -> i32| {
            for sequence in sequences {
                record.record(&[finished(container(1, sequence), status(sequence))]);
            }
            let ended = record.of(container(1, 1).application());
            assert_eq!(ended.len(), MAX_PER_APPLICATION);
            [0, 1, ended.len() - 1].map(|index| ended[index].id.sequence())
        };
        assert_eq!(kept(1..=100, |sequence| i32::from(sequence == 7)), [7, 100, 82]);
        assert_eq!(kept(101..=200, |_| 1), [7, 182, 200]);
    }

    #[test]
    fn the_oldest_applications_are_dropped_first() {
        let record = EndedContainers::default();
        for application in 0..=MAX_IN_ALL as u32 {
            record.record(&[finished(container(application, 1), 0)]);
        }
        let known = [0, 1].map(|number| record.of(container(number, 1).application()).len());
        assert_eq!(known, [0, 1]);
        assert_eq!(record.lock().by_application.len(), MAX_IN_ALL);
    }
}
