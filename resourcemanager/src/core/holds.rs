//! Applications that come from a backup of the store.
//!
//! A backup does not know what happened after it was taken. An application that it lists as
//! running may have finished or been killed since, and must not run a second time. So such an
//! application is held: it gets no ApplicationMaster, and no attempt of it fails, until there is
//! proof that it is alive, or an administrator releases or kills it.

use spinnery_records::{ApplicationId, AttemptId, AttemptState, NodeId};
use tracing::info;

use super::application::{CurrentAttempt, current, live};
use super::{Core, Refusal};

pub(super) const HELD: &str = "The application is held: the ResourceManager's store was restored \
    from a backup, and no node has confirmed that it still runs. It may have ended since the \
    backup. An administrator can let it go on with `spinnery rmadmin -releaseApplications ID`, or \
    kill it.";

impl Core {
    pub(super) fn is_on_hold(&self, id: ApplicationId) -> bool {
        let live = self.applications.get(&id).and_then(|application| application.live.as_ref());
        live.is_some_and(|live| live.is_on_hold)
    }

    /// Releases the named applications, all or none. With no names it releases all that are held.
    pub(super) fn release_applications(
        &mut self,
        mut ids: Vec<ApplicationId>,
    ) -> Result<Vec<ApplicationId>, Refusal> {
        if let Some(other) = ids.iter().find(|&&id| !self.is_on_hold(id)) {
            return Err(Refusal::Rejected(format!("{other} is not held, so nothing is released")));
        }
        if ids.is_empty() {
            ids.extend(self.unretired.iter().filter(|&&id| self.is_on_hold(id)));
        }
        for &id in &ids {
            self.lift_hold(id, None);
        }
        Ok(ids)
    }

    /// Takes a container that runs on `node`, which is registering, as proof of life.
    pub(super) fn confirm_by_node(&mut self, id: ApplicationId, node: &NodeId) {
        let Some(application) = self.applications.get(&id) else { return };
        let attempt = application.attempts.back();
        // An ApplicationMaster that was launched after the backup cannot be taken back. Going on
        // would launch another, which an application with a single attempt has ruled out.
        let would_repeat = application.context.max_attempts <= 1
            && attempt.is_some_and(|attempt| attempt.state() == AttemptState::Scheduled);
        if !would_repeat {
            self.lift_hold(id, Some(node));
        }
    }

    /// Takes a call from the ApplicationMaster that the backup knows as proof of life.
    pub(super) fn confirm_by_am(&mut self, id: AttemptId) {
        let is_launched = |found: CurrentAttempt| found.attempt.state() != AttemptState::Scheduled;
        if current(&mut self.applications, id).is_some_and(is_launched) {
            self.lift_hold(id.application, None);
        }
    }

    /// Goes on as a restart would have. `registering` is a node that is registering, and whose
    /// containers are yet to be recovered.
    fn lift_hold(&mut self, id: ApplicationId, registering: Option<&NodeId>) {
        let Some(live) = live(&mut self.applications, id).filter(|live| live.is_on_hold) else {
            return;
        };
        live.is_on_hold = false;
        let am_node = live.am_node.clone();
        info!("{id} is no longer held");
        self.journal.note_change(id);
        let attempts = self.applications.get(&id).map(|application| &application.attempts);
        let Some(attempt) = attempts.and_then(|attempts| Some(attempts.back()?.id)) else { return };
        self.resume_attempt(attempt);
        match am_node {
            Some(node) if self.nodes.get(&node).is_some() && registering != Some(&node) => {
                self.check_recovered_am(attempt);
            }
            Some(node) => self.ams_awaiting_nodes.entry(node).or_default().push(attempt),
            None => {}
        }
    }
}
