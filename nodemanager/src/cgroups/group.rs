//! One cgroup: its limits, which go through cgroups-rs, and its counters.

use std::error::Error;
use std::fs;
use std::io;
use std::path::PathBuf;

use cgroups_rs::CgroupPid;
use cgroups_rs::fs::Controller;
use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::memory::MemController;
use spinnery_conf::node::MemoryCgroupSettings;

use super::mounts::Version;

use crate::os::IoContext;

/// One cgroup's directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub version: Version,
    pub path: PathBuf,
}

/// A cap on CPU time: a group may run for `quota` microseconds in each `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bandwidth {
    pub quota: u32,
    pub period: u32,
}

/// What the kernel has counted in a memory group.
pub struct MemoryAccount {
    pub limit_bytes: u64,
    /// None on version 2 before Linux 5.19.
    pub peak_bytes: Option<u64>,
    /// The group ran out of memory at its own limit. Version 1 knows only that use has reached the
    /// limit, if only with pages that could be dropped; see `oom`.
    pub has_hit_limit: bool,
    /// The OOM killer's kills in the group. None before Linux 4.13.
    pub kills: Option<u64>,
}

impl Group {
    pub fn child(&self, name: impl ToString) -> Group {
        Group { version: self.version, path: self.path.join(name.to_string()) }
    }

    fn is_v2(&self) -> bool {
        self.version == Version::V2
    }

    fn cpu(&self) -> CpuController {
        CpuController::new(self.path.clone(), self.path.clone(), self.is_v2())
    }

    fn with_context(
        &self,
        what: &str,
        outcome: cgroups_rs::fs::error::Result<()>,
    ) -> io::Result<()> {
        let cause =
            |error: &dyn Error| io::Error::other(error.source().unwrap_or(error).to_string());
        outcome.map_err(|error| cause(&error)).context(&format!("set the {what} of"), &self.path)
    }

    /// Sets the weight by which groups get CPU time in the ratio of their vcores, under contention.
    pub fn set_cpu_weight(&self, vcores: u64) -> io::Result<()> {
        let (each, least, most) = if self.is_v2() { (100, 1, 10_000) } else { (1024, 2, 262_144) };
        let weight = vcores.saturating_mul(each).clamp(least, most);
        self.with_context("CPU weight", self.cpu().set_shares(weight))
    }

    /// None removes the cap.
    pub fn set_cpu_cap(&self, cap: Option<Bandwidth>) -> io::Result<()> {
        let cpu = self.cpu();
        // Version 1 refuses a ratio above the parent's even between two writes, so the old quota
        // goes first and the new one comes last.
        if cpu.cfs_quota().is_ok_and(|quota| quota > 0) {
            self.with_context("CPU quota", cpu.set_cfs_quota(-1))?;
        }
        let Some(Bandwidth { quota, period }) = cap else { return Ok(()) };
        self.with_context("CPU period", cpu.set_cfs_period(period.into()))?;
        self.with_context("CPU quota", cpu.set_cfs_quota(quota.into()))
    }

    pub fn set_memory_limit(&self, bytes: u64, settings: &MemoryCgroupSettings) -> io::Result<()> {
        let memory = MemController::new(self.path.clone(), self.path.clone(), self.is_v2());
        let soft_bytes = (bytes as f64 * f64::from(settings.soft_percentage) / 100.0) as i64;
        self.with_context("memory limit", memory.set_limit(bytes.try_into().unwrap_or(i64::MAX)))?;
        self.with_context("soft memory limit", memory.set_soft_limit(soft_bytes))?;
        if !self.is_v2() {
            return self.with_context("swappiness", memory.set_swappiness(settings.swappiness));
        }
        // Version 2 has no swappiness, and has this file only where the kernel counts swap.
        if settings.swappiness == 0 && self.path.join("memory.swap.max").exists() {
            self.with_context("swap limit", memory.set_memswap_limit(0))?;
        }
        Ok(())
    }

    /// Reads the counters from their files. cgroups-rs reads neither `memory.events` nor whether a
    /// kernel counts kills at all.
    pub fn memory_account(&self) -> Option<MemoryAccount> {
        let number = |file: &str| self.read(file)?.trim().parse::<u64>().ok();
        let keyed = |file: &str, key: &str| {
            let lines = self.read(file)?;
            lines.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
        };
        Some(match self.version {
            Version::V1 => {
                let limit_bytes = number("memory.limit_in_bytes")?;
                let peak_bytes = number("memory.max_usage_in_bytes");
                MemoryAccount {
                    limit_bytes,
                    peak_bytes,
                    // Where swap is counted too, some kernels leave `failcnt` at zero.
                    has_hit_limit: number("memory.failcnt") > Some(0)
                        || peak_bytes >= Some(limit_bytes),
                    kills: keyed("memory.oom_control", "oom_kill"),
                }
            }
            Version::V2 => MemoryAccount {
                limit_bytes: number("memory.max")?,
                peak_bytes: number("memory.peak"),
                has_hit_limit: keyed("memory.events", "oom") > Some(0),
                kills: keyed("memory.events", "oom_kill"),
            },
        })
    }

    pub fn members(&self) -> Vec<i32> {
        self.cpu().procs().iter().filter_map(|member| member.pid.try_into().ok()).collect()
    }

    pub fn add_member(&self, pid: i32) -> io::Result<()> {
        let member = CgroupPid::from(u64::from(pid.unsigned_abs()));
        self.with_context("members", self.cpu().add_task_by_tgid(&member))
    }

    /// Writes a control file. This is for `cgroup.kill` and `cgroup.subtree_control`, which
    /// cgroups-rs writes only under a root that it chooses itself, and in the second case without
    /// reporting errors.
    pub fn write(&self, file: &str, value: &str) -> io::Result<()> {
        let path = self.path.join(file);
        fs::write(&path, value).context(&format!("write {value:?} to"), &path)
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.path.join(file)).ok()
    }
}

impl MemoryAccount {
    /// Whether the kernel killed a process because of this group's limit, and not because the
    /// whole machine ran out. Old kernels leave only the exit code to go by.
    pub fn was_overrun(&self, was_killed: bool) -> bool {
        self.has_hit_limit && self.kills.map_or(was_killed, |kills| kills > 0)
    }
}
