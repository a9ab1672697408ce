//! Removes directory trees as their owners, on a limited number of threads.
//!
//! A thread goes from one removal straight to the next. If a task handed each one out, a busy node
//! would end containers faster than it removed their directories.

use std::collections::VecDeque;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use spinnery_container_executor::remove::remove_tree;
use tokio::sync::oneshot;

use super::{UserSwitch, flags, output_of};
use crate::disks::Directories;
use crate::lock;
use crate::os::IoContext;

/// The executor takes paths as arguments, for which there is only so much room.
const PATHS_PER_CALL: usize = 64;

/// A queue of removals, and the blocking threads that work through it.
pub struct Remover {
    directories: Directories,
    queue: Mutex<Queue>,
}

struct Queue {
    waiting: VecDeque<Removal>,
    spare_threads: usize,
}

struct Removal {
    owner: Option<UserSwitch>,
    paths: Vec<PathBuf>,
    /// Dropped when the removal is over, which wakes the caller.
    _done: oneshot::Sender<()>,
}

impl Remover {
    pub fn new(directories: Directories, threads: usize) -> Arc<Self> {
        let queue = Mutex::new(Queue { waiting: VecDeque::new(), spare_threads: threads });
        Arc::new(Remover { directories, queue })
    }

    pub async fn remove(self: &Arc<Self>, owner: Option<UserSwitch>, paths: Vec<PathBuf>) {
        let (_done, done) = oneshot::channel();
        self.enqueue(Removal { owner, paths, _done });
        let _ = done.await;
    }

    fn enqueue(self: &Arc<Self>, removal: Removal) {
        let mut queue = lock(&self.queue);
        queue.waiting.push_back(removal);
        if queue.spare_threads > 0 {
            queue.spare_threads -= 1;
            let remover = Arc::clone(self);
            tokio::task::spawn_blocking(move || {
                while let Some(removal) = remover.next() {
                    remover.carry_out(&removal);
                }
            });
        }
    }

    /// The next removal. A thread that gets none must end, since it has been counted as spare.
    fn next(&self) -> Option<Removal> {
        let mut queue = lock(&self.queue);
        let next = queue.waiting.pop_front();
        if next.is_none() {
            queue.spare_threads += 1;
            queue.waiting.shrink_to_fit();
        }
        next
    }

    fn carry_out(&self, Removal { owner, paths, .. }: &Removal) {
        let Some(owner) = owner else {
            let failures =
                paths.iter().filter_map(|path| remove_tree(path).context("remove", path).err());
            return failures.for_each(|error| tracing::warn!("{error}"));
        };
        paths.chunks(PATHS_PER_CALL).for_each(|paths| self.remove_as(owner, paths));
    }

    fn remove_as(&self, owner: &UserSwitch, paths: &[PathBuf]) {
        let mut command = Command::new(&owner.executor);
        command.arg("delete").arg(&owner.user).args(self.bases_of(paths)).arg("--").args(paths);
        match output_of(command.env_clear().process_group(0).stdin(Stdio::null()).output()) {
            // A user cannot remove the top of a tree that stands in the NodeManager's directory.
            Ok(_) => paths.iter().for_each(|path| _ = std::fs::remove_dir(path)),
            Err(failure) => tracing::warn!("cannot remove {paths:?} as {}: {failure}", owner.user),
        }
    }

    /// The arguments that name the local and log directories in which `paths` lie.
    fn bases_of(&self, paths: &[PathBuf]) -> Vec<String> {
        let used = |bases: &[PathBuf]| -> Vec<PathBuf> {
            let is_used = |base: &&PathBuf| paths.iter().any(|path| path.starts_with(base));
            bases.iter().filter(is_used).cloned().collect()
        };
        let Directories { local, logs } = &self.directories;
        flags("--local-dir", &used(local)).chain(flags("--log-dir", &used(logs))).collect()
    }
}
