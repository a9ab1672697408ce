//! Ends the descendants of a supervisor: each gets SIGTERM, and SIGKILL after the grace period.
//!
//! The only way to list descendants is to read every process of the machine, which for all the
//! containers of an application costs the square of their number. But nearly all stay in the
//! command's process group, which takes one system call to signal. So that group is ended first,
//! and only if the supervisor then still has children are the others looked for. Their grace period
//! begins with their own SIGTERM.
//!
//! A member that leaves the group after its SIGTERM would be taken for one of the others, and many
//! programs skip their clean-up on a second SIGTERM. So the members are noted beforehand, from the
//! kernel's lists of children, which cost only as much as the container has threads.

use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpid, test_kill_process_group, waitid,
};
use spinnery_container_executor::processes::{Process, ProcessTable, some_descendants};

use crate::executor::{Target, UserSwitch};

/// The others get their SIGTERM after this time even if the group is still there, since it may be
/// waiting for them.
const LONGEST_WAIT_FOR_GROUP: Duration = Duration::from_secs(1);
const FIRST_KILL_PAUSE: Duration = Duration::from_millis(1);
/// The pause between rounds of SIGKILL grows up to this, for processes stuck in the kernel.
const LONGEST_KILL_PAUSE: Duration = Duration::from_secs(1);

/// Members beyond this many are not noted, so that a fork bomb cannot put off its own end.
const MAX_NOTED_MEMBERS: usize = 1024;

/// The progress of stopping one container's processes.
pub struct Termination<'a> {
    /// The command's process group.
    group: Pid,
    user: Option<&'a UserSwitch>,
    grace: Duration,
    has_signalled_group: bool,
    /// The members of the group just before it got its SIGTERM.
    members: Vec<Process>,
    kill_group_at: Option<Instant>,
    others: Others,
}

/// What is next for the processes outside the group.
enum Others {
    Terminate { at_latest: Instant },
    Kill { at: Instant, pause: Duration },
}

impl<'a> Termination<'a> {
    /// Sends SIGTERM to the command's process group, if that still has a child of this process.
    pub fn begin(group: Pid, user: Option<&'a UserSwitch>, grace: Duration) -> Self {
        let has_signalled_group = has_child_in(group);
        let mut members = Vec::new();
        if has_signalled_group {
            members = some_descendants(getpid().as_raw_pid(), MAX_NOTED_MEMBERS);
            members.retain(|process| process.group == group.as_raw_pid());
            Target::Group(group.as_raw_pid()).signal_to_stop(Signal::TERM, user);
        }
        let now = Instant::now();
        let wait = if has_signalled_group { LONGEST_WAIT_FOR_GROUP } else { Duration::ZERO };
        Termination {
            group,
            user,
            grace,
            has_signalled_group,
            members,
            kill_group_at: has_signalled_group.then(|| now + grace),
            others: Others::Terminate { at_latest: now + wait },
        }
    }

    /// Has the next [`Termination::advance`] send SIGKILL to every process. A task that saw a
    /// SIGTERM could still report a failure of its own to its ApplicationMaster.
    pub fn at_once(group: Pid, user: Option<&'a UserSwitch>) -> Self {
        let now = Instant::now();
        Termination {
            group,
            user,
            grace: Duration::ZERO,
            has_signalled_group: false,
            members: Vec::new(),
            kill_group_at: Some(now),
            others: Others::Kill { at: now, pause: FIRST_KILL_PAUSE },
        }
    }

    /// When [`Termination::advance`] has to be called even if no child ends.
    pub fn deadline(&self) -> Instant {
        let (Others::Terminate { at_latest: at } | Others::Kill { at, .. }) = self.others;
        self.kill_group_at.map_or(at, |group_at| group_at.min(at))
    }

    /// The descendants of `root` that the group's SIGTERM has not reached.
    fn not_yet_signalled(&self, root: i32) -> Target {
        let group = self.group.as_raw_pid();
        let was_member = |process: &Process| {
            self.members
                .iter()
                .any(|member| member.pid == process.pid && member.started == process.started)
        };
        let mut members_now = self.members.iter().filter_map(|member| Process::read(member.pid));
        if members_now.any(|process| process.group != group && was_member(&process)) {
            let table = ProcessTable::read();
            let others = table
                .below(root)
                .into_iter()
                .filter(|process| process.group != group && !was_member(process));
            return Target::Processes(others.map(|process| process.pid).collect());
        }
        let group_exists = test_kill_process_group(self.group) != Err(Errno::SRCH);
        Target::Below {
            root,
            spared_group: (self.has_signalled_group && group_exists).then_some(group),
        }
    }

    /// Sends the signals that are due. The caller has reaped the children that have ended, and has
    /// some left.
    pub fn advance(&mut self) {
        let now = Instant::now();
        let root = getpid().as_raw_pid();
        if self.kill_group_at.take_if(|at| *at <= now).is_some() && has_child_in(self.group) {
            Target::Group(self.group.as_raw_pid()).signal_to_stop(Signal::KILL, self.user);
        }
        match self.others {
            Others::Terminate { at_latest } if at_latest <= now || !has_child_in(self.group) => {
                self.not_yet_signalled(root).signal_to_stop(Signal::TERM, self.user);
                self.others =
                    Others::Kill { at: Instant::now() + self.grace, pause: FIRST_KILL_PAUSE };
            }
            Others::Kill { at, pause } if at <= now => {
                Target::Below { root, spared_group: None }.signal_to_stop(Signal::KILL, self.user);
                let next_pause = (pause * 9 / 8).min(LONGEST_KILL_PAUSE);
                self.others = Others::Kill { at: Instant::now() + pause, pause: next_pause };
            }
            _ => {}
        }
    }
}

/// Whether this process has a child in `group` that it has not reaped. While it has, the id cannot
/// have passed to the group of another container.
fn has_child_in(group: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pgid(Some(group)), options).is_ok()
}
