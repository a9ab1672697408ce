//! Groups of tokio tasks that are told to end together and can be waited for, and the way to run
//! blocking work.

use std::time::Duration;

use tokio::sync::watch;

/// A set of tasks that can be told to finish, and waited for. Clones share one set. Nothing is
/// aborted: each task watches [`TaskGroup::ending`] itself.
#[derive(Clone, Default)]
pub struct TaskGroup {
    is_ending: watch::Sender<bool>,
    /// Each task holds a receiver.
    running: watch::Sender<()>,
}

/// Counts as a running task of its group until it is dropped.
pub type TaskGuard = watch::Receiver<()>;

impl TaskGroup {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let guard = self.begin();
        tokio::spawn(async move {
            task.await;
            drop(guard);
        });
    }

    /// Adds work that is not a task of its own to the group.
    pub fn begin(&self) -> TaskGuard {
        self.running.subscribe()
    }

    /// Tells the tasks to finish.
    pub fn end(&self) {
        self.is_ending.send_replace(true);
    }

    pub fn is_ending(&self) -> bool {
        *self.is_ending.borrow()
    }

    /// Waits until the tasks have been told to finish.
    pub async fn ending(&self) {
        let _ = self.is_ending.subscribe().wait_for(|&is_ending| is_ending).await;
    }

    pub async fn all_finished(&self) {
        self.running.closed().await;
    }

    /// Sleeps, and returns whether the whole time passed before the tasks were told to finish.
    pub async fn sleep(&self, duration: Duration) -> bool {
        duration.is_zero() || tokio::time::timeout(duration, self.ending()).await.is_err()
    }
}

/// Runs file system work where it cannot hold up calls and heartbeats.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}

/// Runs work that may wait long for the network on a thread of its own. Unlike [`blocking`], it
/// does not delay the exit of the process.
pub async fn detached<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<T> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    outcome.await.map_err(std::io::Error::other)
}
