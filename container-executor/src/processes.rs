//! Lists and signals the processes of this machine, through `/proc`. This is the NodeManager's and
//! the executor's only parser of `/proc/PID/stat`.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};

use rustix::fs::{Mode, OFlags, openat};
use rustix::process::{Pid, Signal, Uid, getpid, kill_process};

/// The `oom_score_adj` with which a process is the OOM killer's choice before any with the default.
pub const HIGHEST_OOM_SCORE: &str = "1000";

/// How often one round of SIGKILL goes back for the processes that were forked meanwhile.
const KILL_RESCANS: usize = 16;

/// One process, as `/proc/PID/stat` describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub name: String,
    /// Whether it has ended, and only waits for its parent to reap it.
    pub is_zombie: bool,
    /// Clock ticks of CPU time.
    pub own_ticks: u64,
    /// The clock ticks that its ended and reaped descendants used.
    pub collected_ticks: u64,
    /// The clock ticks from boot to its start. With the pid, this identifies a process.
    pub started: u64,
    pub virtual_bytes: u64,
    pub resident_pages: u64,
}

impl Process {
    /// None if there is no such process.
    pub fn read(pid: i32) -> Option<Process> {
        let mut line = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
        Process::parse(pid, &String::from_utf8_lossy(&line[..length]))
    }

    fn parse(pid: i32, line: &str) -> Option<Process> {
        let stat = StatLine::split(line, 24)?;
        let field = |number| stat.number(number);
        Some(Process {
            pid,
            parent: field(4)?.try_into().ok()?,
            group: field(5)?.try_into().ok()?,
            session: field(6)?.try_into().ok()?,
            name: stat.name.to_owned(),
            // A process whose first thread has ended shows as a zombie while the others run.
            is_zombie: stat.fields.first() == Some(&"Z") && field(20)? <= 1,
            own_ticks: field(14)? + field(15)?,
            collected_ticks: field(16)? + field(17)?,
            started: field(22)?,
            virtual_bytes: field(23)?,
            resident_pages: field(24)?,
        })
    }
}

/// The one line of `/proc/PID/stat`, split into fields.
struct StatLine<'a> {
    name: &'a str,
    /// The fields after the name.
    fields: Vec<&'a str>,
}

impl<'a> StatLine<'a> {
    /// The number of the field after the name. All are numbered as in proc_pid_stat(5).
    const FIRST_FIELD: usize = 3;

    fn split(line: &'a str, last_field: usize) -> Option<Self> {
        // A process chooses its name, which may hold spaces and parentheses.
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields =
            rest.split_ascii_whitespace().take(last_field + 1 - Self::FIRST_FIELD).collect();
        Some(StatLine { name, fields })
    }

    fn number(&self, field: usize) -> Option<u64> {
        self.fields.get(field - Self::FIRST_FIELD)?.parse().ok()
    }
}

/// A process's open directory in `/proc`. Unlike a pid, it cannot come to mean another process.
pub struct ProcessDirectory(File);

impl ProcessDirectory {
    pub fn open(pid: i32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}")).map(ProcessDirectory)
    }

    pub fn own() -> io::Result<Self> {
        ProcessDirectory::open(getpid().as_raw_pid())
    }

    pub fn real_uid(&self) -> io::Result<Uid> {
        let status = self.read("status")?;
        let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"));
        let real = ids.and_then(|ids| ids.split_whitespace().next()?.parse().ok());
        real.map(Uid::from_raw_unchecked).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// Its `oom_score_adj`.
    pub fn oom_score(&self) -> io::Result<String> {
        Ok(self.read("oom_score_adj")?.trim().to_owned())
    }

    /// If the writer has `CAP_SYS_RESOURCE`, the process cannot go below this score by itself.
    pub fn set_oom_score(&self, score: &str) -> io::Result<()> {
        self.file("oom_score_adj", OFlags::WRONLY)?.write_all(score.as_bytes())
    }

    fn read(&self, name: &str) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.file(name, OFlags::RDONLY)?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn file(&self, name: &str, access: OFlags) -> io::Result<File> {
        Ok(openat(&self.0, name, access | OFlags::CLOEXEC, Mode::empty())?.into())
    }
}

/// The address at which this process's arguments end.
pub fn own_arguments_end() -> Option<u64> {
    const ARG_END: usize = 49;
    StatLine::split(&fs::read_to_string("/proc/self/stat").ok()?, ARG_END)?.number(ARG_END)
}

/// Up to about `limit` descendants of `root`, found without reading the machine's other processes.
/// The kernel's lists of children can miss some, and a kernel may have none.
pub fn some_descendants(root: i32, limit: usize) -> Vec<Process> {
    let mut found = Vec::new();
    let mut parents = vec![root];
    while found.len() < limit
        && let Some(parent) = parents.pop()
    {
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            for child in
                children.split_whitespace().filter_map(|pid| Process::read(pid.parse().ok()?))
            {
                parents.push(child.pid);
                found.push(child);
            }
        }
    }
    found
}

/// Every process, by ascending pid, each read only when it is asked for.
fn scan() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
}

/// The pid that the kernel handed out last.
fn newest_pid() -> Option<i32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

/// All processes at about one moment, by their parent's pid.
pub struct ProcessTable(HashMap<i32, Vec<Process>>);

impl ProcessTable {
    pub fn read() -> Self {
        scan().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Process> + Clone {
        self.0.values().flatten()
    }

    pub fn children(&self, parent: i32) -> &[Process] {
        self.0.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// The descendants of `root`, parents first.
    pub fn below(&self, root: i32) -> Vec<&Process> {
        let mut found: Vec<&Process> = self.children(root).iter().collect();
        let mut next = 0;
        while let Some(process) = found.get(next) {
            // A pid that was reused during the scan can make the root seem its own descendant.
            if process.pid != root {
                found.extend(self.children(process.pid));
            }
            next += 1;
        }
        found
    }
}

impl FromIterator<Process> for ProcessTable {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let mut by_parent: HashMap<i32, Vec<Process>> = HashMap::new();
        for process in processes {
            by_parent.entry(process.parent).or_default().push(process);
        }
        ProcessTable(by_parent)
    }
}

/// Signals every descendant of `root` that this process may signal, except itself.
///
/// A process that is forked meanwhile can be missed, so whoever wants them all dead calls this
/// until they are. Returns whether any process was signalled. It reads every process of the
/// machine.
pub fn signal_below(root: i32, signal: Signal) -> bool {
    signal_below_except(root, None, signal)
}

/// Like [`signal_below`], but leaves out the members of one process group.
pub fn signal_below_except(root: i32, spared_group: Option<i32>, signal: Signal) -> bool {
    let mut reached_any = false;
    let mut send = |process: &Process| {
        if let Some(pid) = Pid::from_raw(process.pid)
            && pid != getpid()
            && Some(process.group) != spared_group
        {
            // A failure means that it has ended, or is another user's.
            reached_any |= kill_process(pid, signal).is_ok();
        }
    };
    let mut descendants = HashSet::from([root]);
    let mut visit = |process: &Process| {
        if descendants.contains(&process.parent) && descendants.insert(process.pid) {
            send(process);
        }
    };
    let mut seen_up_to = newest_pid();
    let table: ProcessTable = scan().inspect(&mut visit).collect();
    // A process that keeps forking and exiting is gone by the time that a listing of it is read.
    // It is caught by following the pids as they are handed out.
    for _ in 0..if signal == Signal::KILL { KILL_RESCANS } else { 0 } {
        let (Some(seen), Some(newest)) = (seen_up_to, newest_pid()) else { break };
        (seen + 1..=newest).filter_map(Process::read).for_each(|process| visit(&process));
        seen_up_to = Some(newest).filter(|&newest| newest != seen);
    }
    // Once pids have wrapped around, a child comes before its parent.
    let missed =
        table.below(root).into_iter().filter(|process| !descendants.contains(&process.pid));
    missed.for_each(send);
    reached_any
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, parent: i32, name: &str) -> Process {
        let line = format!(
            "{pid} ({name}) S {parent} 7 8 0 -1 4194304 90 0 0 0 11 12 13 14 20 0 1 0 555 8192 3 0"
        );
        Process::parse(pid, &line).unwrap()
    }

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let expected = Process {
            pid: 9,
            parent: 4,
            group: 7,
            session: 8,
            name: "a) Z 1 (b".to_owned(),
            is_zombie: false,
            own_ticks: 23,
            collected_ticks: 27,
            started: 555,
            virtual_bytes: 8192,
            resident_pages: 3,
        };
        assert_eq!(process(9, 4, "a) Z 1 (b"), expected);
    }

    #[test]
    fn descendants_are_found_whatever_the_order_of_their_pids() {
        let descendants = [(3, 900), (5, 3), (6, 1), (900, 800), (800, 5)];
        let table: ProcessTable =
            descendants.into_iter().map(|(pid, parent)| process(pid, parent, "sh")).collect();
        let pids: Vec<i32> = table.below(800).iter().map(|process| process.pid).collect();
        assert_eq!(pids, [900, 3, 5, 800]);
    }
}
