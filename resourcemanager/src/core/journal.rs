//! Tracks unsaved changes, and holds each reply until the changes that it reports are durable.
//!
//! The changes of one round leave as one numbered [`Batch`]. A reply that reports one of them, or
//! the launch of an ApplicationMaster, waits for that number to come back in
//! [`Input::Saved`](super::Input::Saved). Everything else goes on, so running work does not wait
//! for the disk.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use spinnery_records::{ApplicationId, ApplicationState};
use tracing::{error, info};

use super::application::{Application, current};
use super::saved::{Batch, Record};
use super::timers::Timer;
use super::{Core, Effect, HeartbeatResponse, Refusal};

const SMALL_BATCH: usize = 64;
/// A crash loses at most this much of an application's progress: see [`Core::defer_progress`].
const PROGRESS_INTERVAL: Duration = Duration::from_secs(60);

/// The changes that are not in the store yet, and the effects that wait for them.
#[derive(Default)]
pub struct Journal {
    /// Whether there is a store. Without one, every change counts as saved at once.
    has_store: bool,
    last_sent: u64,
    last_saved: u64,
    /// What the next batch will hold, besides the applications that changed.
    records: Vec<Record>,
    changed: BTreeSet<ApplicationId>,
    /// The applications whose records the next batch will hold, though nobody waits for them.
    progressed: BTreeSet<ApplicationId>,
    have_drains_changed: bool,
    /// The last batch of each application that has one under way.
    unsaved: FxHashMap<ApplicationId, u64>,
    waiting: Vec<Waiting>,
    /// Why the last write failed, until one succeeds.
    failure: Option<Arc<str>>,
}

/// An effect that is held until a batch is stored.
struct Waiting {
    batch: u64,
    application: Option<ApplicationId>,
    effect: Effect,
}

/// The numbers of the batches that hold an application's submission and its end.
#[derive(Clone, Copy, Default)]
pub struct BatchNumbers {
    pub submitted: u64,
    pub ended: Option<EndBatch>,
}

/// The batch that holds the end of an application.
#[derive(Clone, Copy)]
pub struct EndBatch {
    pub number: u64,
    /// The state that readers see until that batch is stored.
    pub earlier_state: ApplicationState,
}

impl Journal {
    /// The journal of a core that has a store.
    pub fn kept() -> Self {
        Journal { has_store: true, ..Journal::default() }
    }

    /// The number of the batch that a change made now will be in.
    pub fn next_batch(&self) -> u64 {
        self.last_sent + u64::from(self.has_store)
    }

    /// Has the application's record written with the next batch. Replies about it wait for that.
    pub fn note_change(&mut self, id: ApplicationId) {
        if self.has_store {
            self.changed.insert(id);
            self.unsaved.insert(id, self.next_batch());
        }
    }

    /// Has the application's record written with the next batch, without holding anything back.
    pub fn note_progress(&mut self, id: ApplicationId) {
        if self.has_store {
            self.progressed.insert(id);
        }
    }

    pub fn note_drains(&mut self) {
        self.have_drains_changed = self.has_store;
    }

    pub fn add(&mut self, record: impl FnOnce() -> Record) {
        self.records.extend(self.has_store.then(record));
    }

    pub fn is_unsaved(&self, id: ApplicationId) -> bool {
        self.unsaved.contains_key(&id)
    }

    /// The applications with changes that are not stored yet, in no order.
    pub fn unsaved(&self) -> impl Iterator<Item = ApplicationId> {
        self.unsaved.keys().copied()
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Takes out of a response what would let the node delete something that a restart still needs,
    /// and returns that part for a later response.
    pub fn withhold(&self, response: &mut HeartbeatResponse) -> Option<HeartbeatResponse> {
        let forget =
            response.forget.extract_if(.., |id| self.is_unsaved(id.application())).collect();
        let ended = response.ended_applications.extract_if(.., |id| self.is_unsaved(*id)).collect();
        Some(HeartbeatResponse {
            forget,
            ended_applications: ended,
            ..HeartbeatResponse::default()
        })
        .filter(|withheld| !withheld.forget.is_empty() || !withheld.ended_applications.is_empty())
    }

    /// The state that readers see: never an end that a crash could still undo.
    pub fn shown_state(&self, application: &Application) -> ApplicationState {
        let BatchNumbers { submitted, ended } = application.batches;
        match ended {
            // Its submission has been refused, since it could not be stored.
            Some(_) if submitted > self.last_saved && self.failure.is_some() => application.state,
            _ if submitted > self.last_saved => ApplicationState::NewSaving,
            Some(end) if end.number > self.last_saved => end.earlier_state,
            _ => application.state,
        }
    }
}

impl Core {
    /// Fails while the store cannot be written.
    pub fn check_store_writable(&self) -> Result<(), Refusal> {
        self.journal.failure.clone().map_or(Ok(()), |cause| Err(Refusal::StoreFailing(cause)))
    }

    /// Passes an effect on once all that has happened to the application is stored.
    pub(super) fn once_saved(&mut self, id: ApplicationId, effect: Effect) {
        match self.journal.unsaved.get(&id) {
            Some(&batch) => self.hold(Waiting { batch, application: Some(id), effect }),
            None => self.effects.push(effect),
        }
    }

    /// Passes an effect on once the records that were added in this round are stored.
    pub(super) fn once_records_are_saved(&mut self, effect: Effect) {
        if self.journal.records.is_empty() {
            return self.effects.push(effect);
        }
        self.hold(Waiting { batch: self.journal.next_batch(), application: None, effect });
    }

    /// Holds an effect for its batch. While the store fails, a reply becomes a refusal instead.
    fn hold(&mut self, waiting: Waiting) {
        match (&self.journal.failure, waiting.effect) {
            (Some(cause), Effect::Reply(reply)) => {
                let is_stored = |id| self.is_in_store(id);
                let refusal = match waiting.application.is_some_and(is_stored) {
                    true => Refusal::Unsaved(Arc::clone(cause)),
                    false => Refusal::StoreFailing(Arc::clone(cause)),
                };
                self.effects.push(Effect::Reply(reply.replaced_by(refusal)));
            }
            (_, effect) => self.journal.waiting.push(Waiting { effect, ..waiting }),
        }
    }

    fn is_in_store(&self, id: ApplicationId) -> bool {
        self.application(id)
            .is_ok_and(|application| application.batches.submitted <= self.journal.last_saved)
    }

    /// Notes progress: a change to what an application has used, or to the status of its logs.
    /// These come with every container, so they are stored a little later, many in one write.
    pub(super) fn defer_progress(&mut self, id: ApplicationId) {
        if self.journal.has_store
            && let Some(application) = self.applications.get_mut(&id)
            && !application.has_unsaved_progress
        {
            application.has_unsaved_progress = true;
            self.timers.set(self.now + PROGRESS_INTERVAL, Timer::SaveProgress(id));
        }
    }

    pub(super) fn save_progress(&mut self, id: ApplicationId) {
        if self.applications.get(&id).is_some_and(|found| found.has_unsaved_progress) {
            self.journal.note_progress(id);
        }
    }

    /// Stores all progress, before the daemon stops. What running containers have used is stored
    /// too, in case their nodes are gone before the next start.
    pub(super) fn save_all_progress(&mut self) {
        for (&id, application) in &self.applications {
            if application.has_unsaved_progress || !application.meter.held().is_zero() {
                self.journal.note_progress(id);
            }
        }
    }

    pub(super) fn send_batch(&mut self) {
        let mut records = take(&mut self.journal.records);
        if take(&mut self.journal.have_drains_changed) {
            records.push(Record::Drains(self.save_drains()));
        }
        let changed = take(&mut self.journal.changed);
        let progressed = take(&mut self.journal.progressed);
        for id in changed.union(&progressed) {
            let Some(application) = self.applications.get_mut(id) else { continue };
            application.has_unsaved_progress = false;
            let saved = Box::new(self.save_application(&self.applications[id]));
            records.push(match saved.is_retired() && !changed.contains(id) {
                true => Record::Amendment(saved),
                false => Record::Application(saved),
            });
        }
        if !records.is_empty() {
            self.journal.last_sent += 1;
            self.effects.push(Effect::Save(Batch { number: self.journal.last_sent, records }));
        }
    }

    pub(super) fn note_saved(&mut self, batch: u64) {
        if self.journal.failure.take().is_some() {
            info!("the store can be written again");
        }
        self.journal.last_saved = batch;
        self.journal.unsaved.retain(|_, last| *last > batch);
        // `retain` scans the map's whole capacity, so the map must shrink after a large batch.
        self.journal.unsaved.shrink_to(SMALL_BATCH);
        for Waiting { effect, .. } in
            self.journal.waiting.extract_if(.., |waiting| waiting.batch <= batch)
        {
            let is_outdated = matches!(&effect, Effect::LaunchAm(launch)
                if current(&mut self.applications, launch.grant.id.attempt).is_none());
            self.effects.extend((!is_outdated).then_some(effect));
        }
        self.forget_oldest_completed();
    }

    pub(super) fn note_save_failure(&mut self, cause: String) {
        if self.journal.failure.replace(cause.as_str().into()).is_none() {
            error!("no new work is taken, since the store cannot be written: {cause}");
        }
        let mut unstored: Vec<ApplicationId> =
            self.journal.unsaved.keys().copied().filter(|&id| !self.is_in_store(id)).collect();
        unstored.sort_unstable();
        // They are about to be refused, and so must not run when the disk recovers.
        for id in unstored {
            let reason = Refusal::StoreFailing(cause.as_str().into()).to_string();
            self.terminate_application(id, ApplicationState::Failed, &reason);
        }
        take(&mut self.journal.waiting).into_iter().for_each(|waiting| self.hold(waiting));
    }
}
