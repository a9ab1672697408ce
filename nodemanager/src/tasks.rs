//! Tasks that end together.

use std::time::Duration;

use tokio::sync::watch;

/// Work that can be told to wind up, and waited for.
#[derive(Clone, Default)]
pub struct TaskGroup {
    is_ending: watch::Sender<bool>,
    /// Each task holds a receiver.
    running: watch::Sender<()>,
}

/// Proof that some work is not finished.
pub type TaskGuard = watch::Receiver<()>;

impl TaskGroup {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let unfinished = self.begin();
        tokio::spawn(async move {
            task.await;
            drop(unfinished);
        });
    }

    pub fn begin(&self) -> TaskGuard {
        self.running.subscribe()
    }

    pub fn end(&self) {
        self.is_ending.send_replace(true);
    }

    pub fn is_ending(&self) -> bool {
        *self.is_ending.borrow()
    }

    pub async fn ending(&self) {
        let _ = self.is_ending.subscribe().wait_for(|&is_ending| is_ending).await;
    }

    pub async fn all_finished(&self) {
        self.running.closed().await;
    }

    /// Waits, and tells whether the whole time passed before the tasks were told to end.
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
