//! Decides whether a failed container is run again in place, as its launch context can ask.

use std::collections::VecDeque;
use std::time::Duration;

use spinnery_records::Timestamp;

/// Whether an exit code is that of SIGKILL or SIGTERM.
pub fn is_kill(exit_code: i32) -> bool {
    matches!(exit_code, 137 | 143)
}

/// Hadoop's `ContainerRetryContext`, with the failures so far.
#[derive(Debug, Default)]
pub struct RetryPolicy {
    /// The exit codes that are worth another run. None means any.
    pub exit_codes: Option<Vec<i32>>,
    /// The most retries. None means that there is no limit.
    pub limit: Option<usize>,
    pub pause: Duration,
    /// Failures older than this no longer count against the limit.
    pub window: Option<Duration>,
    pub failures: VecDeque<Timestamp>,
}

impl RetryPolicy {
    pub fn never() -> Self {
        RetryPolicy { limit: Some(0), ..Default::default() }
    }

    pub fn is_never(&self) -> bool {
        self.limit == Some(0)
    }

    /// Notes an exit, and returns whether the container should run again.
    pub fn should_retry(&mut self, exit_code: i32, now: Timestamp) -> bool {
        let is_wanted = self.exit_codes.as_ref().is_none_or(|codes| codes.contains(&exit_code));
        if exit_code == 0 || is_kill(exit_code) || !is_wanted {
            return false;
        }
        let Some(limit) = self.limit else { return true };
        if let Some(window) = self.window {
            self.failures.retain(|&failure| now.since(failure) <= window);
        }
        self.failures.push_back(now);
        self.failures.len() <= limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recent_failures_of_the_chosen_kind_count() {
        let window = Some(Duration::from_secs(10));
        let exit_codes = Some(vec![3, 137]);
        let mut retry = RetryPolicy { exit_codes, limit: Some(1), window, ..Default::default() };
        let start = Timestamp(1);
        let mut should_retry =
            |code, second| retry.should_retry(code, start + Duration::from_secs(second));
        assert!(!should_retry(0, 0) && !should_retry(4, 0) && !should_retry(137, 0));
        assert!(should_retry(3, 0) && should_retry(3, 11));
        assert!(!should_retry(3, 12));
        assert!(!RetryPolicy::never().should_retry(3, start));
    }
}
