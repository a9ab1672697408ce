//! Sends signals to a job's processes, directly or through the setuid executor.

use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use spinnery_container_executor::processes;

use super::UserSwitch;

/// The processes that a signal is for.
pub enum Target {
    Processes(Vec<i32>),
    /// The process group with this id.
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
    /// Sends the signal as `owner`. Failures are not reported: a target may end at any time, and
    /// callers watch for the effect.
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

    /// Sends the signal to a container that is being stopped. Its executor may not have changed
    /// user yet, and until it has, only the NodeManager's user can signal it. So this tries as that
    /// user first.
    pub fn signal_to_stop(&self, signal: Signal, owner: Option<&UserSwitch>) {
        let has_reached_any = self.signal_directly(signal);
        // If this process may signal the owner's processes too, a second SIGTERM must not follow.
        if owner.is_some() && (signal == Signal::KILL || !has_reached_any) {
            self.signal(signal, owner);
        }
    }

    /// Sends the signal as this process's user, and returns whether any process got it.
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
