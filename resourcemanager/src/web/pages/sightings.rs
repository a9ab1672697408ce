//! What heartbeats say of containers, and the core does not keep: what each uses, and how and
//! where it ended. It is noted at the edge, so scheduling pays nothing for it.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dashmap::DashMap;
use rustc_hash::FxHashMap;
use spinnery_protocol::wire;
use spinnery_records::{
    ApplicationId, ContainerId, ContainerStatus, ContainerUsage, ExitStatus, NodeId, Timestamp,
};
use spinnery_web::pages::figures::clipped;

pub const MAX_ENDS_PER_APPLICATION: usize = 20;
const MAX_ENDS: usize = 20_000;
const MAX_DIAGNOSTICS_CHARACTERS: usize = 500;
/// A measurement that no heartbeat has repeated for this long is dropped.
const SHELF_LIFE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Sightings {
    /// Only Spinnery's nodes measure each container.
    running: DashMap<NodeId, Measurements>,
    ended: Mutex<Ends>,
}

struct Measurements {
    at: Timestamp,
    containers: Vec<(ContainerId, ContainerUsage)>,
}

#[derive(Clone)]
pub struct End {
    pub id: ContainerId,
    pub node: NodeId,
    pub at: Timestamp,
    pub status: ExitStatus,
    pub diagnostics: Box<str>,
    /// What it asked for, if its node says so.
    pub memory_mb: Option<u64>,
    pub peak_memory_mb: Option<u64>,
}

#[derive(Default)]
struct Ends {
    by_application: FxHashMap<ApplicationId, Vec<End>>,
    oldest_first: VecDeque<ApplicationId>,
    count: usize,
}

impl Sightings {
    /// Takes all that one heartbeat says of usage, and of containers that have ended.
    pub fn note(
        &self,
        node: &NodeId,
        usage: Vec<(ContainerId, ContainerUsage)>,
        ended: &[wire::ContainerStatus],
        now: Timestamp,
    ) {
        for container in ended {
            if let Ok(status) = container.decode() {
                let end = self.end(node, status, container, now);
                self.ends().add(end);
            }
        }
        if usage.is_empty() {
            self.running.remove(node);
        } else {
            self.running.insert(node.clone(), Measurements { at: now, containers: usage });
        }
    }

    fn end(
        &self,
        node: &NodeId,
        status: ContainerStatus,
        message: &wire::ContainerStatus,
        now: Timestamp,
    ) -> End {
        End {
            id: status.id,
            node: node.clone(),
            at: now,
            status: status.exit_status,
            diagnostics: clipped(status.diagnostics.trim(), MAX_DIAGNOSTICS_CHARACTERS).into(),
            memory_mb: message.capability.memory.and_then(|it| it.try_into().ok()),
            peak_memory_mb: self.measured(node, status.id).map(|it| it.peak_memory_mb),
        }
    }

    pub fn measured(&self, node: &NodeId, id: ContainerId) -> Option<ContainerUsage> {
        self.running.get(node)?.containers.iter().find(|it| it.0 == id).map(|it| it.1)
    }

    /// Failures first, in the order in which they came, and then the latest of the others.
    pub fn ends_of(&self, id: ApplicationId) -> Vec<End> {
        let ends = self.ends().by_application.get(&id).cloned().unwrap_or_default();
        let (mut failed, others): (Vec<_>, Vec<_>) = ends.into_iter().partition(End::is_failure);
        failed.extend(others.into_iter().rev());
        failed
    }

    pub fn forget_silent_nodes(&self, now: Timestamp) {
        self.running.retain(|_, measurements| now.since(measurements.at) < SHELF_LIFE);
    }

    fn ends(&self) -> MutexGuard<'_, Ends> {
        self.ended.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl End {
    /// As opposed to a success, or to being stopped on purpose.
    pub fn is_failure(&self) -> bool {
        !matches!(
            self.status,
            ExitStatus::SUCCESS
                | ExitStatus::ABORTED
                | ExitStatus::PREEMPTED
                | ExitStatus::KILLED_BY_AM
                | ExitStatus::KILLED_BY_RESOURCE_MANAGER
                | ExitStatus::KILLED_AFTER_APPLICATION_ENDED
        )
    }
}

impl Ends {
    fn add(&mut self, end: End) {
        let application = end.id.application();
        let ends = self.by_application.entry(application).or_insert_with(|| {
            self.oldest_first.push_back(application);
            Vec::with_capacity(1)
        });
        // A node repeats an end until it is told to forget it.
        if ends.iter().any(|known| known.id == end.id) {
            return;
        }
        ends.push(end);
        if ends.len() > MAX_ENDS_PER_APPLICATION {
            // Among failures alone the first stays, since it is often the cause of the others.
            ends.remove(ends.iter().position(|end| !end.is_failure()).unwrap_or(1));
        } else {
            self.count += 1;
        }
        while self.count > MAX_ENDS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.count -= self.by_application.remove(&oldest).map_or(0, |ends| ends.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn container(application: u32, sequence: u64) -> ContainerId {
        ApplicationId { cluster_timestamp: 1, number: application }
            .attempt(1)
            .container(0, sequence)
    }

    fn ended(id: ContainerId, status: i32) -> wire::ContainerStatus {
        (&ContainerStatus::complete(id, ExitStatus(status), "")).into()
    }

    #[test]
    fn a_measurement_lasts_until_the_end_and_leaves_its_peak() {
        let sightings = Sightings::default();
        let node = NodeId::new("n", 1);
        let id = container(1, 1);
        sightings.note(&node, Vec::new(), &[], Timestamp(0));
        assert_eq!(sightings.measured(&node, id), None, "as from Apache's node");

        let usage = ContainerUsage { memory_mb: 10, peak_memory_mb: 30, cores: 0.5 };
        sightings.note(&node, vec![(id, usage)], &[], Timestamp(1));
        assert_eq!(sightings.measured(&node, id), Some(usage));

        for _repeat in 0..2 {
            sightings.note(&node, Vec::new(), &[ended(id, 1)], Timestamp(2));
        }
        let peaks = sightings.ends_of(id.application()).into_iter().map(|it| it.peak_memory_mb);
        assert_eq!(peaks.collect::<Vec<_>>(), [Some(30)]);
        assert!(sightings.running.is_empty());
    }

    #[test]
    fn failures_outlast_successes_and_the_first_outlasts_all() {
        let sightings = Sightings::default();
        let node = NodeId::new("n", 1);
        let kept = |statuses: Vec<(u64, i32)>| {
            for (sequence, status) in statuses {
                sightings.note(
                    &node,
                    Vec::new(),
                    &[ended(container(1, sequence), status)],
                    Timestamp(0),
                );
            }
            let ends = sightings.ends_of(container(1, 1).application());
            assert_eq!(ends.len(), MAX_ENDS_PER_APPLICATION);
            [0, 1, ends.len() - 1].map(|place| ends[place].id.sequence())
        };
        assert_eq!(kept((1..=100).map(|it| (it, i32::from(it == 7))).collect()), [7, 100, 82]);
        assert_eq!(kept((101..=200).map(|it| (it, 1)).collect()), [7, 182, 200]);
    }

    #[test]
    fn the_oldest_applications_make_way() {
        let sightings = Sightings::default();
        let node = NodeId::new("n", 1);
        for application in 0..=MAX_ENDS as u32 {
            sightings.note(&node, Vec::new(), &[ended(container(application, 1), 0)], Timestamp(0));
        }
        let known = [0, 1].map(|it| sightings.ends_of(container(it, 1).application()).len());
        assert_eq!((known, sightings.ends().by_application.len()), ([0, 1], MAX_ENDS));
    }
}
