//! Puts a job's processes in their cgroups and gives them their OOM score, at the launch and when a
//! container changes its tier.
//!
//! Root writes the score, because that also makes it the least that the job can set for itself.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Uid, getuid};
use spinnery_container_executor::config::Config;
use spinnery_container_executor::processes::{
    HIGHEST_OOM_SCORE, Process, ProcessDirectory, ProcessTable,
};

use crate::accounts::User;
use crate::cgroups::Cgroup;
use crate::command::PlacementOptions;
use crate::failure::{Code, IoContext, Result};
use crate::{signals, sys};

/// How often a move goes back for the processes that were forked or launched meanwhile.
const MAX_PASSES: usize = 50;
const PAUSE: Duration = Duration::from_millis(10);

/// Cgroups that have been checked to be YARN's, and the OOM score to go with them.
pub struct Placement {
    cgroups: Vec<Cgroup>,
    has_highest_oom_score: bool,
}

impl Placement {
    pub fn open(config: &Config, options: &PlacementOptions) -> Result<Placement> {
        let cgroups = options.cgroups.iter().map(|path| Cgroup::open(config, path));
        Ok(Placement {
            cgroups: cgroups.collect::<Result<_>>()?,
            has_highest_oom_score: options.has_highest_oom_score,
        })
    }

    /// Places this process.
    pub fn enter(&self) -> Result<()> {
        if self.has_highest_oom_score {
            let raise = || ProcessDirectory::own()?.set_oom_score(HIGHEST_OOM_SCORE);
            sys::acting_as(Uid::ROOT, raise).context(Code::Other, "set", "the OOM score")?;
        }
        self.cgroups.iter().try_for_each(Cgroup::join)
    }

    /// Places the user's processes that descend from `root`, which must be one of YARN's.
    pub fn move_descendants(&self, root: Pid, user: &User) -> Result<()> {
        let score = self.oom_score()?;
        for _ in 0..MAX_PASSES {
            if !signals::exists_in_yarn(root)? || self.move_once(root, user, &score)? {
                return Ok(());
            }
            thread::sleep(PAUSE);
        }
        Err(Code::Cgroup.because("the processes change faster than they can be moved"))
    }

    /// The highest score, or else the one that this process has inherited from its caller.
    fn oom_score(&self) -> Result<String> {
        if self.has_highest_oom_score {
            return Ok(HIGHEST_OOM_SCORE.to_owned());
        }
        let inherited = sys::acting_as(Uid::ROOT, || ProcessDirectory::own()?.oom_score());
        inherited.context(Code::Other, "read", "the OOM score")
    }

    /// Makes one pass over the descendants, and returns whether all were in place already.
    fn move_once(&self, root: Pid, user: &User, score: &str) -> Result<bool> {
        let table = sys::acting_as(Uid::ROOT, ProcessTable::read);
        let members = self.cgroups.iter().map(|cgroup| cgroup.members().map(HashSet::from_iter));
        let members: Vec<HashSet<Pid>> = members.collect::<Result<_>>()?;
        let mut were_in_place = true;
        for process in table.below(root.as_raw_pid()) {
            let Some(pid) = Pid::from_raw(process.pid) else { continue };
            // One that has ended since the table was read is missing from the members too.
            let present = sys::acting_as(Uid::ROOT, || Process::read(process.pid));
            if present.is_none_or(|process| process.is_zombie) {
                continue;
            }
            // An error means that the process has ended.
            let owner = sys::acting_as(Uid::ROOT, || {
                let directory = ProcessDirectory::open(process.pid)?;
                let owner = directory.real_uid()?;
                if owner == user.uid && directory.oom_score()? != score {
                    were_in_place = false;
                    directory.set_oom_score(score)?;
                }
                Ok::<_, std::io::Error>(owner)
            });
            let Ok(owner) = owner else { continue };
            if owner != user.uid {
                // One of the caller's is a `run` that is yet to enter its earlier placement.
                were_in_place &= owner != getuid();
                continue;
            }
            for (cgroup, members) in self.cgroups.iter().zip(&members) {
                if members.contains(&pid) {
                    continue;
                }
                were_in_place = false;
                match cgroup.adopt(pid, user.uid) {
                    Err(failure) if failure.errno == Some(Errno::SRCH) => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(were_in_place)
    }
}
