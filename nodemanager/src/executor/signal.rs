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
    /// Every descendant of a process.
    Below(i32),
    /// Every member of a cgroup, which only the executor can reach.
    Cgroup(PathBuf),
}

impl Target {
    /// Failures are not reported: a target may end at any time, and callers watch for the effect.
    pub fn signal(&self, signal: Signal, owner: Option<&UserSwitch>) {
        let Some(owner) = owner else { return self.signal_directly(signal) };
        let targets = match self {
            Target::Processes(pids) => pids.iter().map(i32::to_string).collect(),
            Target::Group(leader) => vec![format!("group:{leader}")],
            Target::Cgroup(folder) => vec![format!("cgroup:{}", folder.display())],
            Target::Below(root) => {
                // An executor that has not yet changed user is still ours to signal.
                self.signal_directly(signal);
                vec![format!("below:{root}")]
            }
        };
        let mut command = std::process::Command::new(&owner.executor);
        command.args(["signal", &owner.user, &signal.as_raw().to_string()]).args(targets);
        let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }

    fn signal_directly(&self, signal: Signal) {
        match self {
            Target::Processes(pids) => {
                for pid in pids.iter().copied().filter_map(Pid::from_raw) {
                    let _ = kill_process(pid, signal);
                }
            }
            Target::Group(leader) => {
                let _ = Pid::from_raw(*leader).map(|group| kill_process_group(group, signal));
            }
            Target::Below(root) => _ = processes::signal_below(*root, signal),
            Target::Cgroup(_) => {}
        }
    }
}
