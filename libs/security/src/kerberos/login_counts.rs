//! Counts this process's failed logins from keytabs, for its metrics.
//!
//! A daemon goes on with its old ticket while its logins fail, so nothing else shows the fault
//! until that ticket expires. The counts are the process's, since one daemon may have several
//! logins, such as a second one for ZooKeeper.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static FAILURES: AtomicU64 = AtomicU64::new(0);
static FAILING: AtomicU64 = AtomicU64::new(0);

/// The counts at one moment.
pub struct LoginCounts {
    /// The attempts that have failed since the process started.
    pub failures: u64,
    /// The logins whose latest attempt has failed.
    pub failing: u64,
}

impl LoginCounts {
    pub fn now() -> Self {
        LoginCounts { failures: FAILURES.load(Relaxed), failing: FAILING.load(Relaxed) }
    }
}

/// One failed attempt. Its login counts as failing until this is dropped.
pub(super) struct FailedLogin(());

impl FailedLogin {
    pub fn count() -> Self {
        FAILURES.fetch_add(1, Relaxed);
        FAILING.fetch_add(1, Relaxed);
        FailedLogin(())
    }
}

impl Drop for FailedLogin {
    fn drop(&mut self) {
        FAILING.fetch_sub(1, Relaxed);
    }
}
