//! A limit on the unfinished applications, whatever the queues allow, so that memory has a bound.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{AmSpec, Refusal};

/// An amount of unfinished applications, or a limit on that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnfinishedSize {
    pub applications: u64,
    /// The size of their ApplicationMasters' launch contexts.
    pub bytes: u64,
}

impl UnfinishedSize {
    pub const UNLIMITED: UnfinishedSize =
        UnfinishedSize { applications: u64::MAX, bytes: u64::MAX };

    fn add(&mut self, am: Option<&AmSpec>) {
        self.applications += 1;
        self.bytes += bytes_of(am);
    }

    fn remove(&mut self, am: Option<&AmSpec>) {
        self.applications -= 1;
        self.bytes -= bytes_of(am);
    }
}

fn bytes_of(am: Option<&AmSpec>) -> u64 {
    am.map_or(0, |am| am.launch.0.len() as u64)
}

/// The running totals of unfinished applications, in all and by user.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct UnfinishedTotals {
    all: UnfinishedSize,
    by_user: BTreeMap<Arc<str>, UnfinishedSize>,
}

impl UnfinishedTotals {
    /// Refuses an application that would pass `limit`. One user may have half of it, so that a
    /// flood leaves room for the others.
    pub fn admits(
        &self,
        user: &str,
        am: Option<&AmSpec>,
        limit: UnfinishedSize,
    ) -> Result<(), Refusal> {
        let own = self.by_user.get(user).copied().unwrap_or_default();
        for (mut load, parts, whose) in [(own, 2, "One user"), (self.all, 1, "The cluster")] {
            load.add(am);
            let applications = limit.applications.div_ceil(parts);
            let bytes = limit.bytes.div_ceil(parts);
            let (most, key) = if load.applications > applications {
                (format!("{applications} unended applications"), "max-unended-applications")
            } else if load.bytes > bytes {
                (format!("{} MB of launch contexts", bytes >> 20), "max-launch-contexts-mb")
            } else {
                continue;
            };
            return Err(Refusal::Overloaded(format!(
                "{whose} may have {most}, by spinnery.resourcemanager.{key}. \
                 Submit again when some have ended."
            )));
        }
        Ok(())
    }

    pub fn add(&mut self, user: &Arc<str>, am: Option<&AmSpec>) {
        self.all.add(am);
        self.by_user.entry(Arc::clone(user)).or_default().add(am);
    }

    pub fn remove(&mut self, user: &str, am: Option<&AmSpec>) {
        let Some(own) = self.by_user.get_mut(user) else { return };
        own.remove(am);
        self.all.remove(am);
        if own.applications == 0 {
            self.by_user.remove(user);
        }
    }
}
