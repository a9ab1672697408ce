//! Puts a job's processes in cgroups and sets their OOM score, directly or through the setuid
//! executor.

use std::io;
use std::path::PathBuf;

use spinnery_container_executor::processes::{HIGHEST_OOM_SCORE, ProcessDirectory, ProcessTable};
use tokio::process::Command;

use super::{UserSwitch, flags, run};
use crate::tasks::blocking;

/// How often a change of scores goes back for the processes that were forked meanwhile.
const MAX_PASSES: usize = 16;

/// The cgroups and the OOM score that a job's processes are to have.
#[derive(Default)]
pub struct Placement {
    /// There are none without the setuid executor.
    pub cgroups: Vec<PathBuf>,
    /// Whether the OOM killer must choose these processes first. Otherwise they have the
    /// NodeManager's score.
    pub has_highest_oom_score: bool,
}

impl Placement {
    pub fn join_cgroup(&mut self, group: PathBuf) {
        if !self.cgroups.contains(&group) {
            self.cgroups.push(group);
        }
    }

    /// The executor's options for it.
    pub(super) fn options(&self) -> Vec<String> {
        let mut options = Vec::from_iter(flags("--cgroup", &self.cgroups));
        if self.has_highest_oom_score {
            options.extend(["--oom-score-adj".to_owned(), HIGHEST_OOM_SCORE.to_owned()]);
        }
        options
    }

    /// Applies it to the running descendants of `root`, which are `owner`'s.
    pub async fn apply_below(&self, root: i32, owner: Option<&UserSwitch>) -> io::Result<()> {
        let Some(owner) = owner else {
            let is_highest = self.has_highest_oom_score;
            return blocking(move || set_oom_scores_below(root, is_highest)).await;
        };
        let mut command = Command::new(&owner.executor);
        command.args(["move", &owner.user]).args(self.options()).arg("--").arg(root.to_string());
        run(&mut command).await.map(drop).map_err(io::Error::other)
    }
}

fn set_oom_scores_below(root: i32, is_highest: bool) -> io::Result<()> {
    let own = ProcessDirectory::own()?.oom_score()?;
    let score = if is_highest { HIGHEST_OOM_SCORE } else { &own };
    let change = |pid| -> io::Result<bool> {
        let process = ProcessDirectory::open(pid)?;
        let differs = process.oom_score()? != score;
        if differs {
            process.set_oom_score(score)?;
        }
        Ok(differs)
    };
    for _ in 0..MAX_PASSES {
        let mut has_changed_any = false;
        for process in ProcessTable::read().below(root) {
            // A failure means that it has ended, or runs a setuid program.
            has_changed_any |= change(process.pid).unwrap_or(false);
        }
        if !has_changed_any {
            break;
        }
    }
    Ok(())
}
