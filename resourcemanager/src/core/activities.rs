//! What the metrics and the audit log need to know of single applications.

use std::ops::Bound;
use std::sync::Arc;

use spinnery_records::ApplicationId;
use spinnery_schedulers::Activity;

use super::reports::page;
use super::{Core, Page};

impl Core {
    /// The applications that are in a queue, each with that queue's path.
    pub fn activities(
        &self,
        after: Option<ApplicationId>,
    ) -> Page<ApplicationId, (Arc<str>, Activity)> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        page(
            self.unretired.range((start, Bound::Unbounded)).copied(),
            |&id| id,
            |&id| {
                let mut activity = self.scheduler.activity(id)?;
                activity.running_since =
                    activity.running_since.map(|since| self.wall_clock.to_wall(since));
                Some((Arc::clone(&self.applications.get(&id)?.queue), activity))
            },
        )
    }

    /// The path of an application's queue.
    pub fn queue_of(&self, id: ApplicationId) -> Option<Arc<str>> {
        self.applications.get(&id).map(|application| Arc::clone(&application.queue))
    }

    /// Why no queue took an application that was submitted. `None` if one did.
    pub fn rejection(&self, id: ApplicationId) -> Option<Arc<str>> {
        let application = self.application(id).ok()?;
        application.attempts.is_empty().then(|| Arc::clone(&application.diagnostics))
    }
}
