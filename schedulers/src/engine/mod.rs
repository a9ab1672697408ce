//! Every change to the books, and the loop that follows a change with placements.
//!
//! Whoever waits stands in a tree of lineups: requests in their application, applications under
//! their user, users in their leaf, and queues in their parent. Each entry shows which container
//! shapes are wanted beneath it and allowed by its limits, and each partition shows which shapes
//! its nodes have room for. A placement walks down that tree once and refiles one path on the way
//! back up, so its cost grows only with the logarithm of the cluster's size.

mod access;
mod admission;
mod allocation;
mod asks;
mod claims;
mod containers;
mod counting;
mod creation;
mod descent;
mod filing;
mod labels;
mod locality;
mod nodes;
mod presence;
mod recovery;
mod refresh;
mod requests;
mod routing;
mod sleeping;
mod submission;
mod transfer;
mod validation;

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;

pub use containers::ResizeError;
use spinnery_records::Timestamp;
pub use submission::{Accepted, Rejection, Submission};
pub use validation::AskError;

use crate::books::{Lane, NodeKey, PartitionKey, QueueKey, RequestSlot};
use crate::{Decision, Scheduler, work, work_done};

/// After this much [work](work_done) `schedule` returns, so that its caller can attend to other
/// things. It comes to about ten milliseconds.
const WORK_PER_CALL: u64 = 50_000;
/// What a step counts for besides its visits: the walk down the tree, and the way back up.
const WORK_PER_STEP: usize = 20;

/// What the next call of `schedule` has to look at.
#[derive(Default)]
pub(crate) struct Agenda {
    /// Whether a placement may have become possible.
    pub changed: bool,
    /// The lanes in which something has changed since nobody was found to have a turn there.
    pub open_lanes: BTreeSet<Lane>,
    /// Nodes that gained room.
    pub freed: Vec<NodeKey>,
    pub wake_ups: VecDeque<sleeping::WakeUp>,
    /// When all limits are next brought up to date with slight changes of capacity.
    pub apportion_at: Option<Timestamp>,
    /// Parents whose children's limits are out of date.
    pub to_apportion: BTreeSet<QueueKey>,
    /// Fair parents with a child that became busy or idle.
    pub to_reshare: BTreeSet<QueueKey>,
    /// Those wait until this time, unless a round of preemption needs their shares.
    reshare_after: Timestamp,
    /// Leaves in which another master may now be allowed.
    pub to_admit: BTreeSet<QueueKey>,
    /// Partitions in which some claims have yet to be offered the room on other nodes.
    pub claims_to_move: BTreeSet<PartitionKey>,
    /// Leaves in which more users may be back within their limit.
    pub to_uncap: BTreeSet<QueueKey>,
    /// Automatic queues that became empty.
    pub emptied: BTreeSet<QueueKey>,
    /// Whether some of the plan waits for a queue to empty before it can apply.
    pub plan_is_deferred: bool,
    pub timers: BTreeSet<(Timestamp, Timer)>,
    pub review_at: Option<Timestamp>,
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// A request has waited long enough for a closer node.
    Relax(RequestSlot),
    Expire(QueueKey),
}

impl Agenda {
    fn forget(&mut self, queue: QueueKey) {
        let Agenda { to_apportion, to_reshare, to_admit, to_uncap, emptied, .. } = self;
        for queues in [to_apportion, to_reshare, to_admit, to_uncap, emptied] {
            queues.remove(&queue);
        }
    }
}

impl Scheduler {
    /// Places whatever the changes since the last call allow, and does what is due at `now`.
    /// It costs next to nothing if there were none.
    pub fn schedule(&mut self, now: Timestamp, decisions: &mut Vec<Decision>) {
        self.now = now;
        self.run_timers();
        self.update_limits();
        self.admit_masters();
        if self.review_if_due() {
            self.place_all();
            if !self.agenda.changed {
                self.preempt_if_due();
                self.place_all();
            }
        }
        self.enter_touched();
        decisions.append(&mut self.agenda.decisions);
    }

    /// When `schedule` next has something to do although nothing else happens. A time that is
    /// already past means at once.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let timer = self.agenda.timers.first().map(|&(at, _)| at);
        let unfinished = self.agenda.changed.then_some(self.now);
        let Agenda { review_at, apportion_at, reshare_after, .. } = self.agenda;
        let reshare_at = (!self.agenda.to_reshare.is_empty()).then_some(reshare_after);
        [
            unfinished,
            timer,
            review_at,
            apportion_at,
            reshare_at,
            self.preemptions.next_round,
            self.next_review(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn run_timers(&mut self) {
        while let Some(&(at, timer)) = self.agenda.timers.first().filter(|(at, _)| *at <= self.now)
        {
            self.agenda.timers.remove(&(at, timer));
            match timer {
                Timer::Relax(request) => self.wake(request),
                Timer::Expire(queue) => self.remove_queue(queue),
            }
        }
        self.start_expiries();
        if self.agenda.review_at.take_if(|at| *at <= self.now).is_some() {
            self.review_master_limits();
        }
    }

    /// Brings limits up to date. It is put off until they are needed, because nodes come in crowds.
    fn update_limits(&mut self) {
        if self.agenda.apportion_at.is_some_and(|at| at <= self.now) {
            self.note_cluster_changed();
        }
        if self.agenda.to_apportion.contains(&self.queues.root) {
            self.agenda.apportion_at = None;
            self.cluster.note_apportioned();
        }
        let will_preempt = self.preemptions.next_round.is_some_and(|at| at <= self.now);
        let will_reshare = !self.agenda.to_reshare.is_empty()
            && (self.agenda.reshare_after <= self.now || will_preempt);
        let are_limits_new = !self.agenda.to_apportion.is_empty() || will_reshare;
        for top in take(&mut self.agenda.to_apportion) {
            self.apportion(top);
            self.refile_beneath(top);
            self.policies.note_change();
        }
        if will_reshare {
            let tops = take(&mut self.agenda.to_reshare);
            self.agenda.reshare_after = self.now + self.reshare(tops);
        }
        if are_limits_new {
            self.review_master_limits();
        }
    }

    fn place_all(&mut self) {
        if !self.agenda.changed {
            return;
        }
        let limit = work_done() + WORK_PER_CALL;
        while work_done() < limit {
            work::count(WORK_PER_STEP);
            self.offer_freed_room();
            let has_more = self.place_next()
                || !self.agenda.freed.is_empty()
                || self.move_more_claims()
                || self.wake_more_sleepers()
                || self.uncap_more_users();
            if !has_more {
                self.agenda.changed = false;
                break;
            }
        }
        // The limits on masters, and who is starved, depend on what everybody holds. They are
        // looked at again from time to time, and never on the path of a placement.
        if !self.leaves_with_runnable.is_empty() {
            self.agenda.review_at.get_or_insert(self.now + self.plan.heartbeat_interval);
        }
        self.plan_preemption_round();
    }
}
