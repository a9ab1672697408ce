//! One container's entry in the node's state, and the channels to its task.

use std::sync::Arc;
use std::time::Instant;

use spinnery_records::{
    ContainerClass, ContainerGrant, ContainerState, ContainerStatus, ExitStatus, Signal,
};
use tokio::sync::{Notify, mpsc, oneshot};

/// Why a container is being ended, and the exit status that it gets for that.
#[derive(Clone, Debug)]
pub struct StopReason {
    pub exit_status: ExitStatus,
    pub reason: String,
    /// An evicted container is killed at once, without the grace period.
    pub is_eviction: bool,
}

impl StopReason {
    pub fn new(exit_status: ExitStatus, reason: impl Into<String>) -> Self {
        StopReason { exit_status, reason: reason.into(), is_eviction: false }
    }

    pub fn eviction(class: ContainerClass, reason: impl ToString) -> Self {
        StopReason {
            is_eviction: true,
            ..StopReason::new(class.eviction_status(), reason.to_string())
        }
    }
}

/// How a container's wait for admission ends, unless it is stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Granted,
    /// It has been promoted or demoted, and must ask again, in its new tier.
    TierChanged,
}

/// The processes of a container that has been launched.
#[derive(Clone, Copy, Debug)]
pub struct Processes {
    pub supervisor: i32,
    /// The process of the container's command.
    pub leader: i32,
    pub since: Instant,
}

/// What a container, or the whole machine, was measured to use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measurement {
    pub physical_bytes: u64,
    pub virtual_bytes: u64,
    /// The most physical memory that any sample has found.
    pub peak_bytes: u64,
    /// Logical processors kept busy since the last sample.
    pub cores: f32,
}

impl From<Measurement> for spinnery_records::ContainerUsage {
    fn from(measurement: Measurement) -> Self {
        Self {
            memory_mb: measurement.physical_bytes >> 20,
            peak_memory_mb: measurement.peak_bytes >> 20,
            cores: measurement.cores,
        }
    }
}

/// How far a container has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It has no processes, and does not wait for admission.
    Localizing,
    /// It waits in the admission queue, or in that of the lower tier.
    Scheduled,
    Running,
    Stopping,
    Done,
}

/// The receiving ends of what the rest of the node asks of a container's task.
pub struct RequestReceivers {
    pub stop: oneshot::Receiver<StopReason>,
    pub signals: mpsc::Receiver<Signal>,
    /// Its grant has a new size or class.
    pub updated: Arc<Notify>,
}

/// What the node knows of one container. Only [`NodeState`](super::NodeState) changes it.
pub struct Container {
    pub(super) grant: ContainerGrant,
    pub(super) status: ContainerStatus,
    pub(super) processes: Option<Processes>,
    /// The last measurement, with the peak of all runs.
    pub(super) usage: Option<Measurement>,
    /// When its start was requested, until its command runs.
    pub(super) requested_at: Option<Instant>,
    pub(super) has_unreported_growth: bool,
    pub(super) is_end_reported: bool,
    /// Present while it waits for admission.
    pub(super) admitted: Option<oneshot::Sender<Admission>>,
    /// Taken by the first stop.
    pub(super) stop: Option<oneshot::Sender<StopReason>>,
    /// When the first stop came.
    pub(super) stopped_at: Option<Instant>,
    signals: mpsc::Sender<Signal>,
    updated: Arc<Notify>,
}

impl Container {
    pub(super) fn new(grant: ContainerGrant) -> (Container, RequestReceivers) {
        let (stop, stop_receiver) = oneshot::channel();
        let (signals, signal_receiver) = mpsc::channel(8);
        let updated = Arc::new(Notify::new());
        let container = Container {
            status: ContainerStatus::running(grant.id),
            grant,
            processes: None,
            usage: None,
            requested_at: None,
            has_unreported_growth: false,
            is_end_reported: false,
            admitted: None,
            stop: Some(stop),
            stopped_at: None,
            signals,
            updated: Arc::clone(&updated),
        };
        (container, RequestReceivers { stop: stop_receiver, signals: signal_receiver, updated })
    }

    pub fn grant(&self) -> &ContainerGrant {
        &self.grant
    }

    pub fn status(&self) -> &ContainerStatus {
        &self.status
    }

    pub fn processes(&self) -> Option<Processes> {
        self.processes
    }

    /// What it uses at present, which after its end is nothing.
    pub fn usage(&self) -> Option<Measurement> {
        if self.has_ended() { None } else { self.usage }
    }

    /// Its last measurement, which outlasts its end.
    pub fn last_usage(&self) -> Option<Measurement> {
        self.usage
    }

    /// Whether it has grown, which the ResourceManager takes back unless a heartbeat confirms it.
    pub fn has_unreported_growth(&self) -> bool {
        self.has_unreported_growth
    }

    pub fn has_ended(&self) -> bool {
        self.status.state == ContainerState::Complete
    }

    pub fn phase(&self) -> Phase {
        if self.has_ended() {
            Phase::Done
        } else if self.stop.is_none() {
            Phase::Stopping
        } else if self.processes.is_some() {
            Phase::Running
        } else if self.admitted.is_some() {
            Phase::Scheduled
        } else {
            Phase::Localizing
        }
    }

    /// Like the kernel, this drops signals that come faster than they are taken.
    pub fn signal(&self, signal: Signal) {
        let _ = self.signals.try_send(signal);
    }

    pub(super) fn update(&mut self, grant: ContainerGrant) {
        self.has_unreported_growth |= !grant.resources.fits_in(&self.grant.resources);
        self.grant = grant;
        self.updated.notify_one();
    }
}
