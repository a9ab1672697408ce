//! Why an upload failed, and how long it is worth trying again.
//!
//! Logs that wait for an upload take room on the node, and a full disk takes the node out of the
//! cluster. So every failure has a limit, after which the logs are deleted with an error in the
//! log.

use std::io::{self, ErrorKind};
use std::time::Duration;

use serde::{Deserialize, Serialize};

const MAX_CAUSE_CHARACTERS: usize = 2048;

/// A failed operation on the remote file system.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub cause: String,
}

/// How likely a failure is to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// It may pass by itself, as when HDFS is away.
    Temporary,
    /// The file system refused, as for a permission or a quota. An administrator can fix that.
    Refused,
    /// No retry can succeed until the configuration changes, as with an unsupported cipher.
    Permanent,
}

/// How long logs may wait for an upload, counted from its first failure.
pub struct RetryLimits {
    /// The site's limit on retries.
    pub usual: Duration,
    /// How long they would stay without aggregation, which is what the disks are sized for.
    pub local_retention: Duration,
}

impl RetryLimits {
    /// The limit after a failure of this kind.
    pub fn after(&self, failure: FailureKind, is_disk_full: bool) -> Duration {
        match failure {
            FailureKind::Permanent => self.local_retention,
            FailureKind::Refused if is_disk_full => self.local_retention.min(self.usual),
            FailureKind::Refused | FailureKind::Temporary => self.usual,
        }
    }
}

impl Failure {
    pub fn temporary(cause: impl Into<String>) -> Self {
        Failure { kind: FailureKind::Temporary, cause: cause.into() }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Unsupported => FailureKind::Permanent,
            ErrorKind::PermissionDenied
            | ErrorKind::QuotaExceeded
            | ErrorKind::StorageFull
            | ErrorKind::FileTooLarge
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::AlreadyExists
            | ErrorKind::InvalidFilename => FailureKind::Refused,
            _ => FailureKind::Temporary,
        };
        Failure { kind, cause: format!("{:.MAX_CAUSE_CHARACTERS$}", error.to_string()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_is_given_up_sooner_on_a_full_disk() {
        let limits = RetryLimits {
            usual: Duration::from_hours(72),
            local_retention: Duration::from_hours(3),
        };
        let hours = |kind: ErrorKind| {
            let failure = Failure::from(io::Error::from(kind));
            [false, true].map(|is_full| limits.after(failure.kind, is_full).as_secs() / 3600)
        };
        assert_eq!(hours(ErrorKind::TimedOut), [72, 72]);
        assert_eq!(hours(ErrorKind::QuotaExceeded), [72, 3]);
        assert_eq!(hours(ErrorKind::Unsupported), [3, 3]);
    }
}
