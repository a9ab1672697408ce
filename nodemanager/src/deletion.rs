//! Removes what jobs leave behind, after the delay that a site may set for debugging.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::node::ExecutorSettings;

use crate::executor::{Executor, UserSwitch};
use crate::tasks::TaskGroup;

/// Deletes files through the executor, under `yarn.nodemanager.delete.debug-delay-sec`.
#[derive(Clone)]
pub struct DeletionService {
    /// None means that jobs' files are never deleted.
    delay: Option<Duration>,
    executor: Arc<Executor>,
    tasks: TaskGroup,
}

impl DeletionService {
    pub fn new(settings: &ExecutorSettings, executor: Arc<Executor>, tasks: TaskGroup) -> Self {
        DeletionService { delay: settings.removal_delay, executor, tasks }
    }

    /// Removes a job's trees as their owner. With a delay this returns at once, and the trees stay
    /// if the NodeManager stops first.
    pub async fn delete(&self, owner: Option<UserSwitch>, paths: Vec<PathBuf>) {
        match self.delay {
            None => {}
            Some(delay) if delay.is_zero() => self.executor.remove(owner.as_ref(), paths).await,
            Some(delay) => {
                let service = self.clone();
                self.tasks.spawn(async move {
                    if service.tasks.sleep(delay).await {
                        service.executor.remove(owner.as_ref(), paths).await;
                    }
                });
            }
        }
    }
}
