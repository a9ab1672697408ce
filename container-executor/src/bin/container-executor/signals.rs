//! Signals a job's processes, and no others of the same user.

use std::iter;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, Uid, getuid, kill_process, kill_process_group};
use spinnery_container_executor::config::Config;
use spinnery_container_executor::processes::{
    Process, ProcessDirectory, ProcessTable, signal_below_except,
};

use crate::cgroups::Cgroup;
use crate::command::Target;
use crate::failure::{Code, IoContext, Result};
use crate::sys;

/// This limit only ends a walk that a reused pid has sent in a circle.
const MAX_ANCESTORS: usize = 100_000;

/// A target that has been checked to be YARN's.
pub enum Verified {
    Process(Pid),
    Group(Pid),
    Below { root: Pid, spared_group: Option<Pid> },
    Members(Vec<Pid>),
}

/// Keeps the targets that still exist, and fails if one of those is not YARN's.
pub fn verify(config: &Config, targets: Vec<Target>) -> Result<Vec<Verified>> {
    let mut verified = Vec::new();
    for target in targets {
        verified.extend(match target {
            Target::Process(pid) => exists_in_yarn(pid)?.then_some(Verified::Process(pid)),
            Target::Below { root, spared_group } => {
                exists_in_yarn(root)?.then_some(Verified::Below { root, spared_group })
            }
            Target::Group(id) => group_exists_in_yarn(id)?.then_some(Verified::Group(id)),
            Target::Cgroup(path) => match Cgroup::open(config, &path) {
                Err(failure) if failure.errno == Some(Errno::NOENT) => None,
                cgroup => Some(Verified::Members(cgroup?.members()?)),
            },
        });
    }
    Ok(verified)
}

/// Whether a process exists. It fails unless the process or an ancestor runs as the NodeManager's
/// account. That stays true for an orphan, because its container's supervisor adopts it.
pub fn exists_in_yarn(pid: Pid) -> Result<bool> {
    let pid = pid.as_raw_pid();
    let is_callers = |process: Process| {
        ProcessDirectory::open(process.pid).and_then(|directory| directory.real_uid()).ok()
            == Some(getuid())
    };
    // This runs as root, because `/proc` may be mounted to hide other users' processes.
    sys::acting_as(Uid::ROOT, || {
        let ancestors = iter::successors(Process::read(pid), |child| Process::read(child.parent));
        if ancestors.take(MAX_ANCESTORS).any(is_callers) {
            return Ok(true);
        }
        match Process::read(pid) {
            None => Ok(false),
            Some(_) => Err(Code::Signal
                .because(format!("process {pid} was not started by the NodeManager's account"))),
        }
    })
}

fn group_exists_in_yarn(group: Pid) -> Result<bool> {
    // All members of a session descend from its leader, so there is no need to look for them.
    let leader = sys::acting_as(Uid::ROOT, || Process::read(group.as_raw_pid()));
    if leader.is_some_and(|leader| leader.session == leader.pid) && exists_in_yarn(group)? {
        return Ok(true);
    }
    let table = sys::acting_as(Uid::ROOT, ProcessTable::read);
    let members = table.iter().filter(|process| process.group == group.as_raw_pid());
    let mut members = members.filter_map(|process| Pid::from_raw(process.pid));
    members.try_fold(false, |any, pid| Ok(exists_in_yarn(pid)? || any))
}

/// Signals the targets, and fails if none was reached.
pub fn send(signal: Signal, targets: &[Verified]) -> Result<()> {
    let reached = |outcome: rustix::io::Result<()>, id: Pid| match outcome {
        Err(Errno::SRCH) => Ok(false),
        outcome => {
            outcome.map(|()| true).context(Code::Signal, "signal", id.as_raw_pid().to_string())
        }
    };
    let mut reached_any = false;
    for target in targets {
        reached_any |= match *target {
            Verified::Process(pid) => reached(kill_process(pid, signal), pid)?,
            Verified::Group(id) => reached(kill_process_group(id, signal), id)?,
            Verified::Below { root, spared_group } => {
                signal_below_except(root.as_raw_pid(), spared_group.map(Pid::as_raw_pid), signal)
            }
            Verified::Members(ref pids) => {
                pids.iter().filter(|&&pid| kill_process(pid, signal).is_ok()).count() > 0
            }
        };
    }
    reached_any.then_some(()).ok_or_else(|| Code::NoProcess.because("no such process"))
}
