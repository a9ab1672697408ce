//! One cgroup: its limits, which go through cgroups-rs, and its counters.

use std::error::Error;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cgroups_rs::CgroupPid;
use cgroups_rs::fs::Controller;
use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::memory::MemController;
use spinnery_conf::node::MemoryCgroupSettings;

use super::mounts::Version;

use crate::os::IoContext;

/// Version 1 shows the lack of a memory limit as a number above this.
const LARGEST_MEMORY_LIMIT: u64 = 1 << 62;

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

impl Bandwidth {
    /// The least quota that gives at least as much CPU time in another period.
    pub fn quota_per(self, period: u32) -> u32 {
        let quota = (u64::from(self.quota) * u64::from(period)).div_ceil(self.period.max(1).into());
        quota.try_into().unwrap_or(u32::MAX)
    }
}

/// What the kernel has counted in a memory group.
pub struct MemoryAccount {
    /// `u64::MAX` if it has no limit.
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

    /// Lets this group have only the CPU time that its siblings leave. Before Linux 5.15 the nearest
    /// to that is the least weight.
    pub fn set_cpu_idle(&self) -> io::Result<()> {
        if self.path.join("cpu.idle").exists() {
            self.write("cpu.idle", "1")
        } else {
            self.set_cpu_weight(0)
        }
    }

    pub fn cpu_cap(&self) -> Option<Bandwidth> {
        let cpu = self.cpu();
        let quota = cpu.cfs_quota().ok()?.try_into().ok()?;
        Some(Bandwidth { quota, period: cpu.cfs_period().ok()?.try_into().ok()? })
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

    /// The file of the limit at which the kernel kills.
    pub fn hard_memory_limit_file(&self) -> &'static str {
        if self.is_v2() { "memory.max" } else { "memory.limit_in_bytes" }
    }

    /// The file of the limit at which the kernel takes back this group's page cache and slows it
    /// down. Version 1 has only the one at which it kills.
    pub fn throttling_memory_limit_file(&self) -> &'static str {
        if self.is_v2() { "memory.high" } else { self.hard_memory_limit_file() }
    }

    /// The limit in one of those two files, if there is one.
    pub fn read_memory_limit(&self, file: &str) -> Option<u64> {
        self.number(file).filter(|&bytes| bytes <= LARGEST_MEMORY_LIMIT)
    }

    /// Writes one of those two files. None lifts the limit. This blocks while the kernel frees what
    /// is above the limit, and on version 1 fails if it cannot.
    pub fn write_memory_limit(&self, file: &str, bytes: Option<u64>) -> io::Result<()> {
        match bytes {
            Some(bytes) => self.write(file, &bytes.min(LARGEST_MEMORY_LIMIT).to_string()),
            None => self.write(file, if self.is_v2() { "max" } else { "-1" }),
        }
    }

    /// Has a limit on this group cover those below it, which old kernels do only when asked to.
    pub fn limit_memory_of_children(&self) -> io::Result<()> {
        const FILE: &str = "memory.use_hierarchy";
        if self.number(FILE) == Some(0) { self.write(FILE, "1") } else { Ok(()) }
    }

    /// Has the OOM killer end all of this group's processes when it picks one, where the kernel can.
    pub fn set_oom_kills_all(&self) -> io::Result<()> {
        const FILE: &str = "memory.oom.group";
        if self.path.join(FILE).exists() { self.write(FILE, "1") } else { Ok(()) }
    }

    /// All memory that is charged to this group and those below it.
    fn charged_bytes(&self) -> Option<u64> {
        self.number(if self.is_v2() { "memory.current" } else { "memory.usage_in_bytes" })
    }

    /// The charged memory without the page cache that has not been used again, which the kernel
    /// can drop at no cost.
    pub fn working_set_bytes(&self) -> Option<u64> {
        let key = if self.is_v2() { "inactive_file" } else { "total_inactive_file" };
        Some(self.charged_bytes()?.saturating_sub(self.keyed_number("memory.stat", key)?))
    }

    /// The part of the charged memory that is files in a tmpfs, or shared between processes.
    pub fn shmem_bytes(&self) -> Option<u64> {
        self.keyed_number("memory.stat", if self.is_v2() { "shmem" } else { "total_shmem" })
    }

    /// The part of the charged memory that the kernel cannot free without swap.
    pub fn unreclaimable_bytes(&self) -> Option<u64> {
        let key = if self.is_v2() { "anon" } else { "total_rss" };
        Some(self.keyed_number("memory.stat", key)?.saturating_add(self.shmem_bytes()?))
    }

    /// For how long in all some processes have stalled for memory, if the kernel has pressure stall
    /// information. Version 1 has that only for the whole machine.
    pub fn memory_stall_time(&self) -> Option<Duration> {
        let lines = match self.version {
            Version::V1 => fs::read_to_string("/proc/pressure/memory").ok()?,
            Version::V2 => self.read("memory.pressure")?,
        };
        let some = lines.lines().find(|line| line.starts_with("some "))?;
        some.split_once("total=")?.1.parse().ok().map(Duration::from_micros)
    }

    /// Reads the counters from their files. cgroups-rs reads neither `memory.events` nor whether a
    /// kernel counts kills at all.
    pub fn memory_account(&self) -> Option<MemoryAccount> {
        let limit_bytes = self.read(self.hard_memory_limit_file())?.trim().parse();
        let limit_bytes = limit_bytes.unwrap_or(u64::MAX);
        Some(match self.version {
            Version::V1 => {
                let peak_bytes = self.number("memory.max_usage_in_bytes");
                MemoryAccount {
                    limit_bytes,
                    peak_bytes,
                    // Where swap is counted too, some kernels leave `failcnt` at zero.
                    has_hit_limit: self.number("memory.failcnt") > Some(0)
                        || peak_bytes >= Some(limit_bytes),
                    kills: self.keyed_number("memory.oom_control", "oom_kill"),
                }
            }
            Version::V2 => MemoryAccount {
                limit_bytes,
                peak_bytes: self.number("memory.peak"),
                has_hit_limit: self.keyed_number("memory.events", "oom") > Some(0),
                kills: self.keyed_number("memory.events", "oom_kill"),
            },
        })
    }

    pub fn children(&self) -> impl Iterator<Item = Group> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        directories.map(|entry| Group { version: self.version, path: entry.path() })
    }

    pub fn members(&self) -> Vec<i32> {
        self.cpu().procs().iter().filter_map(|member| member.pid.try_into().ok()).collect()
    }

    pub fn add_member(&self, pid: i32) -> io::Result<()> {
        let member = CgroupPid::from(u64::from(pid.unsigned_abs()));
        self.with_context("members", self.cpu().add_task_by_tgid(&member))
    }

    /// Writes a control file. This is for those that cgroups-rs does not know, or writes only under
    /// a root that it chooses itself, or without reporting errors.
    pub fn write(&self, file: &str, value: &str) -> io::Result<()> {
        let path = self.path.join(file);
        fs::write(&path, value).context(&format!("write {value:?} to"), &path)
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.path.join(file)).ok()
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.read(file)?.trim().parse().ok()
    }

    /// The number on the line of a file that starts with this key.
    fn keyed_number(&self, file: &str, key: &str) -> Option<u64> {
        let lines = self.read(file)?;
        lines.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
    }
}

impl MemoryAccount {
    /// Whether the kernel killed a process because of this group's limit, and not because the
    /// whole machine ran out. Old kernels leave only the exit code to go by.
    pub fn was_overrun(&self, was_killed: bool) -> bool {
        self.has_hit_limit && self.has_kills(was_killed)
    }

    /// Whether the kernel killed a process, for whichever limit.
    pub fn has_kills(&self, was_killed: bool) -> bool {
        self.kills.map_or(was_killed, |kills| kills > 0)
    }
}
