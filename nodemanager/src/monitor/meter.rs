//! Turns samples of a container's processes into its use of memory and CPU.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use spinnery_container_executor::processes::Process;

use crate::state::Measurement;

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// How many logical processors it takes to spend so many clock ticks in that time.
pub fn cores(ticks: u64, time: Duration) -> f32 {
    ticks as f32 / rustix::param::clock_ticks_per_second() as f32 / time.as_secs_f32().max(0.01)
}

/// The memory of all processes, and of the aged ones: those that were in the last sample too.
#[derive(Clone, Copy, Default)]
pub struct Memory {
    all: u64,
    aged: u64,
}

impl Memory {
    /// Whether the container is over this limit. A JVM that forks seems for a moment to take twice
    /// its memory, so new processes count only from twice the limit, as in
    /// `ContainersMonitorImpl.isProcessTreeOverLimit`.
    pub fn exceeds(self, limit: u64) -> bool {
        self.all > limit.saturating_mul(2) || self.aged > limit
    }

    fn add(&mut self, bytes: u64, is_aged: bool) {
        self.all = self.all.saturating_add(bytes);
        self.aged = self.aged.saturating_add(if is_aged { bytes } else { 0 });
    }
}

/// One measurement of a container, with the sums by which its limits are judged.
pub struct Sample {
    pub measurement: Measurement,
    pub physical: Memory,
    pub virtual_: Memory,
}

/// What is remembered of one run of a container between samples.
pub struct Meter {
    /// The pid and the start time of each process in the last sample.
    known: HashSet<(i32, u64)>,
    peak_bytes: u64,
    ticks: u64,
    sampled_at: Instant,
}

impl Meter {
    pub fn new(launched_at: Instant) -> Self {
        Meter { known: HashSet::new(), peak_bytes: 0, ticks: 0, sampled_at: launched_at }
    }

    /// Measures these processes. `collected_ticks` is the CPU time of those that the supervisor has
    /// reaped.
    pub fn sample(
        &mut self,
        processes: &[&Process],
        collected_ticks: u64,
        physical_bytes: impl Fn(&Process) -> u64,
        now: Instant,
    ) -> Sample {
        let mut physical = Memory::default();
        let mut virtual_ = Memory::default();
        for process in processes {
            let is_aged = self.known.contains(&(process.pid, process.started));
            physical.add(physical_bytes(process), is_aged);
            virtual_.add(process.virtual_bytes, is_aged);
        }
        self.known = processes.iter().map(|process| (process.pid, process.started)).collect();
        self.peak_bytes = self.peak_bytes.max(physical.all);

        let ticks: u64 =
            processes.iter().map(|process| process.own_ticks + process.collected_ticks).sum();
        let ticks = ticks + collected_ticks;
        let cores = cores(ticks.saturating_sub(self.ticks), now.duration_since(self.sampled_at));
        self.ticks = ticks;
        self.sampled_at = now;

        let physical_bytes = physical.all;
        let virtual_bytes = virtual_.all;
        let measurement =
            Measurement { physical_bytes, virtual_bytes, peak_bytes: self.peak_bytes, cores };
        Sample { measurement, physical, virtual_ }
    }
}

/// A process's memory with shared pages split among their sharers, if this user may see that.
pub fn proportional_bytes(pid: i32) -> Option<u64> {
    let totals = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    spinnery_conf::node::Hardware::bytes_in(&totals, "Pss")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, resident_pages: u64, own_ticks: u64) -> Process {
        Process {
            pid,
            parent: 1,
            group: 1,
            session: 1,
            name: String::new(),
            is_zombie: false,
            own_ticks,
            collected_ticks: 0,
            started: 0,
            virtual_bytes: 0,
            resident_pages,
        }
    }

    #[test]
    fn a_fork_may_double_the_memory_for_one_sample_only() {
        let start = Instant::now();
        let mut meter = Meter::new(start);
        let mut exceeds = |processes: &[&Process]| {
            meter
                .sample(processes, 0, |process| process.resident_pages, start)
                .physical
                .exceeds(100)
        };
        let jvm = process(2, 100, 0);
        let fork = process(3, 100, 0);
        assert!(!exceeds(&[&jvm]) && !exceeds(&[&jvm, &fork]));
        assert!(exceeds(&[&jvm, &fork]));
        assert!(exceeds(&[&process(4, 201, 0)]));
    }

    #[test]
    fn the_cpu_time_of_processes_that_have_ended_counts_once() {
        let start = Instant::now();
        let second = rustix::param::clock_ticks_per_second();
        let mut meter = Meter::new(start);
        let mut cores = |process: Process, collected, at| {
            meter
                .sample(&[&process], collected, |_| 0, start + Duration::from_secs(at))
                .measurement
                .cores
        };
        assert_eq!(cores(process(2, 0, second), 0, 2), 0.5);
        assert_eq!(cores(process(3, 0, second), 3 * second, 4), 1.5);
    }
}
