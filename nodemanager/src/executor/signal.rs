//! Signalling a job's processes.

use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use spinnery_container_executor::processes;

use super::UserSwitch;

/// Whom a signal is for.
pub enum Target {
    Processes(Vec<i32>),
    Group(i32),
    /// Every descendant of a process, but for one process group. They are found by reading every
    /// process of the machine.
    Below {
        root: i32,
        spared_group: Option<i32>,
    },
    /// Every member of a cgroup, which only the executor can reach.
    Cgroup(PathBuf),
}

impl Target {
    /// Failures are not reported: a target may end at any time, and callers watch for the effect.
    pub fn signal(&self, signal: Signal, owner: Option<&UserSwitch>) {
        let Some(owner) = owner else {
            self.signal_directly(signal);
            return;
        };
        let targets = match self {
            Target::Processes(pids) if pids.is_empty() => return,
            Target::Processes(pids) => pids.iter().map(i32::to_string).collect(),
            Target::Group(leader) => vec![format!("group:{leader}")],
            Target::Cgroup(directory) => vec![format!("cgroup:{}", directory.display())],
            Target::Below { root, spared_group: None } => vec![format!("below:{root}")],
            Target::Below { root, spared_group: Some(group) } => {
                vec![format!("below:{root}:{group}")]
            }
        };
        let mut command = std::process::Command::new(&owner.executor);
        command.args(["signal", &owner.user, &signal.as_raw().to_string()]).args(targets);
        let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }

    /// For a container that is being stopped, whose executor may not have changed user yet. Until
    /// it has, it is ours to signal and not the owner's.
    pub fn signal_to_stop(&self, signal: Signal, owner: Option<&UserSwitch>) {
        let has_reached_any = self.signal_directly(signal);
        // Where this process may signal the owner's too, they would get the signal twice.
        if owner.is_some() && (signal == Signal::KILL || !has_reached_any) {
            self.signal(signal, owner);
        }
    }

    /// Tells whether any process was signalled.
    fn signal_directly(&self, signal: Signal) -> bool {
        match *self {
            Target::Processes(ref pids) => {
                let pids = pids.iter().copied().filter_map(Pid::from_raw);
                pids.filter(|&pid| kill_process(pid, signal).is_ok()).count() > 0
            }
            Target::Group(leader) => {
                Pid::from_raw(leader).is_some_and(|group| kill_process_group(group, signal).is_ok())
            }
            Target::Below { root, spared_group } => {
                processes::signal_below_except(root, spared_group, signal)
            }
            Target::Cgroup(_) => false,
        }
    }
}
