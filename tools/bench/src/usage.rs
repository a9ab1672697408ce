//! A process's CPU time, memory, threads and descriptors, from `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// A process id.
#[derive(Clone, Copy)]
pub struct Pid(pub u32);

/// The CPU time that a process has used.
pub struct CpuSeconds {
    pub all: f64,
    pub in_kernel: f64,
}

impl Pid {
    pub fn own() -> Self {
        Pid(std::process::id())
    }

    /// The CPU time of all the process's threads.
    pub fn cpu(self) -> Result<CpuSeconds> {
        let stat = self.read("stat")?;
        let mut fields = stat.rsplit_once(") ").context("stat has no name")?.1.split(' ').skip(11);
        let mut seconds = || {
            let ticks: f64 = fields.next().context("stat is short")?.parse()?;
            anyhow::Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
        };
        let own = seconds()?;
        let in_kernel = seconds()?;
        Ok(CpuSeconds { all: own + in_kernel, in_kernel })
    }

    pub fn resident_mb(self) -> Result<f64> {
        Ok(self.number("status", "VmRSS:")? / 1024.0)
    }

    /// The proportional set size, in which each shared page is divided among its processes.
    pub fn proportional_mb(self) -> Result<f64> {
        Ok(self.number("smaps_rollup", "Pss:")? / 1024.0)
    }

    pub fn threads(self) -> Result<f64> {
        self.number("status", "Threads:")
    }

    pub fn descriptors(self) -> Result<f64> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.0))?.count() as f64)
    }

    pub fn name(self) -> Result<String> {
        Ok(self.read("comm")?.trim_end().to_owned())
    }

    /// The process's children, their children, and so on.
    pub fn descendants(self) -> Result<Vec<Pid>> {
        let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
        let all = names.filter_map(|name| name.to_str()?.parse().ok()).map(Pid);
        let parents: Vec<_> =
            all.filter_map(|pid| Some((pid.number("status", "PPid:").ok()? as u32, pid))).collect();
        let mut found = vec![self];
        let mut next = 0;
        while let Some(&Pid(parent)) = found.get(next) {
            found.extend(
                parents.iter().filter(|&&(ppid, _)| ppid == parent).map(|&(_, child)| child),
            );
            next += 1;
        }
        Ok(found.split_off(1))
    }

    fn read(self, file: &str) -> Result<String> {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).context("the process is gone")
    }

    fn number(self, file: &str, label: &str) -> Result<f64> {
        let value = self.read(file)?.lines().find_map(|line| number_in(line, label));
        value.with_context(|| format!("{file} has no {label}"))
    }
}

fn number_in(line: &str, label: &str) -> Option<f64> {
    line.strip_prefix(label)?.split_whitespace().next()?.parse().ok()
}
