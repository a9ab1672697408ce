//! How much unended work there may be, whatever the queues allow, so that memory has a bound.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Master, Refusal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub applications: u64,
    /// Of the masters' launch contexts.
    pub bytes: u64,
}

impl Load {
    pub const UNLIMITED: Load = Load { applications: u64::MAX, bytes: u64::MAX };

    fn add(&mut self, master: Option<&Master>) {
        self.applications += 1;
        self.bytes += bytes_of(master);
    }

    fn remove(&mut self, master: Option<&Master>) {
        self.applications -= 1;
        self.bytes -= bytes_of(master);
    }
}

fn bytes_of(master: Option<&Master>) -> u64 {
    master.map_or(0, |master| master.launch.0.len() as u64)
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    all: Load,
    by_user: BTreeMap<Arc<str>, Load>,
}

impl Backlog {
    /// One user may have half of `limit`, so that a flood leaves room for the others.
    pub fn admits(&self, user: &str, master: Option<&Master>, limit: Load) -> Result<(), Refusal> {
        let own = self.by_user.get(user).copied().unwrap_or_default();
        for (mut load, parts, whose) in [(own, 2, "One user"), (self.all, 1, "The cluster")] {
            load.add(master);
            let (applications, bytes) =
                (limit.applications.div_ceil(parts), limit.bytes.div_ceil(parts));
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

    pub fn add(&mut self, user: &Arc<str>, master: Option<&Master>) {
        self.all.add(master);
        self.by_user.entry(Arc::clone(user)).or_default().add(master);
    }

    pub fn remove(&mut self, user: &str, master: Option<&Master>) {
        let Some(own) = self.by_user.get_mut(user) else { return };
        own.remove(master);
        self.all.remove(master);
        if own.applications == 0 {
            self.by_user.remove(user);
        }
    }
}
