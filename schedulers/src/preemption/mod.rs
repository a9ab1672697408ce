//! Preemption: a starved request claims a node, and just enough containers there make way.
//!
//! Each round plans everything afresh, the evictions that are under way included. A container is
//! warned when a round first picks it, spared when one no longer does, and killed only by a round
//! that finds it still in the way after the wait. The claim then hands the room to the request
//! that it was freed for, so nothing is killed in vain and the victim cannot take the room back.

mod capacity;
mod fair;
mod outlook;
mod planner;
mod policies;
mod within;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use outlook::Outlook;
use planner::{Eviction, Planner};
use spinnery_conf::queues::{Preemption, SchedulerKind};
use spinnery_records::{ContainerId, Resources, Timestamp};

use crate::books::{Action, AppKey, ClaimKey, Container, PartitionKey, Plan};
use crate::{Decision, Scheduler};

#[derive(Default)]
pub(crate) struct Preemptions {
    pub next_round: Option<Timestamp>,
    /// When each warned container may be killed.
    warned: BTreeMap<ContainerId, Timestamp>,
    /// Killed, and not yet released.
    killed: BTreeSet<ContainerId>,
    starvation: fair::Starvation,
    /// When a ledger that stood in the way of this round may say otherwise.
    ledgers_move_at: Cell<Option<Timestamp>>,
}

/// One rule for who is starved and who has too much. All go by what the [`Outlook`] says that
/// everybody will hold once the evictions planned so far are done.
trait Judge {
    /// Whether the application is owed one more container of `size`.
    fn is_starved(&self, outlook: &Outlook, app: AppKey, size: &Resources) -> bool;

    /// Whether the application may have to give anything up. It only narrows the search.
    fn is_exposed(&self, outlook: &Outlook, app: AppKey) -> bool;

    fn may_take(
        &self,
        outlook: &Outlook,
        taker: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool;

    /// Whether this round may start on another eviction at the application's expense.
    fn has_allowance(&self, _outlook: &Outlook, _app: AppKey) -> bool {
        true
    }

    /// Whether the starved also go before others' reservations, where nobody need be killed.
    fn overrides_reservations(&self) -> bool {
        true
    }
}

impl Preemptions {
    pub fn forget(&mut self, container: ContainerId) {
        self.warned.remove(&container);
        self.killed.remove(&container);
    }
}

impl Scheduler {
    /// Gives warned containers longer, after a time in which their masters could not be told.
    pub fn postpone_preemptions(&mut self, delay: Duration) {
        for kill_at in self.preemptions.warned.values_mut() {
            *kill_at = *kill_at + delay;
        }
    }

    /// Sees to it that a round follows a change, if it could have anything to do.
    pub(crate) fn plan_preemption_round(&mut self) {
        let Preemptions { warned, starvation, next_round, .. } = &mut self.preemptions;
        let is_needed =
            self.state.requests.len() > 0 || !warned.is_empty() || !starvation.is_empty();
        let at = match &self.state.plan.preemption {
            Some(settings) if is_needed => self.state.now + settings.interval,
            None if !warned.is_empty() => self.state.now,
            _ => return,
        };
        *next_round = Some(next_round.map_or(at, |planned| planned.min(at)));
    }

    pub(crate) fn preempt_if_due(&mut self) {
        if self.preemptions.next_round.take_if(|at| *at <= self.state.now).is_none() {
            return;
        }
        let Some(settings) = self.plan.preemption.filter(|settings| !settings.observe_only) else {
            return self.carry_out(Vec::new(), self.state.now);
        };
        if self.plan.kind == SchedulerKind::Fair {
            self.preemptions.starvation = self.track_starvation();
            self.preemptions.next_round = self.preemptions.starvation.next_timeout(self.state.now);
        }
        let partitions = self.cluster.partitions.keys().into_iter();
        let evictions = partitions.flat_map(|key| self.plan_evictions(key, &settings)).collect();
        let Preemptions { next_round, ledgers_move_at, .. } = &mut self.preemptions;
        *next_round = next_round.iter().copied().chain(ledgers_move_at.take()).min();
        self.carry_out(evictions, self.state.now + settings.wait_before_kill);
    }

    fn plan_evictions(&self, partition: PartitionKey, settings: &Preemption) -> Vec<Eviction> {
        let root = self.queues[self.queues.root].accounts.at(partition);
        let measure = self.cluster.measure(partition);
        if root.pending.is_zero()
            || measure.share(root.used) <= settings.utilization_threshold.into()
        {
            return Vec::new();
        }
        let mut judges: Vec<Box<dyn Judge>> = Vec::new();
        match self.plan.kind {
            SchedulerKind::Capacity => {
                judges.push(Box::new(capacity::IdealShares::new(self, partition, settings)));
                if let Some(settings) = settings.within_queues {
                    judges.push(Box::new(within::WithinQueues::new(self, partition, settings)));
                }
            }
            SchedulerKind::Fair if !self.preemptions.starvation.is_empty() => {
                judges.push(Box::new(fair::FairShares::new(self)));
            }
            _ => {}
        }
        if self.policies.is_on() {
            judges = policies::judges(judges, settings);
        }
        Planner::new(self, partition).plan(&judges)
    }

    /// Makes the claims and the warnings match `evictions`, and kills where the wait is over.
    fn carry_out(&mut self, evictions: Vec<Eviction>, kill_new_at: Timestamp) {
        let kept: BTreeSet<ClaimKey> =
            evictions.iter().filter_map(|eviction| eviction.claim).collect();
        let is_dropped = |key: &ClaimKey| self.claims[*key].evicts && !kept.contains(key);
        let dropped: Vec<ClaimKey> = self.claims.keys().into_iter().filter(is_dropped).collect();
        dropped.into_iter().for_each(|claim| self.state.cancel_claim(claim));

        let mut warned_before = std::mem::take(&mut self.preemptions.warned);
        for eviction in evictions {
            if eviction.claim.is_none() && !self.claim_for(&eviction) {
                continue;
            }
            let Scheduler { preemptions, decisions, .. } = self;
            let mut wait_of = |id: &ContainerId| {
                let kill_at = warned_before.remove(id).unwrap_or_else(|| {
                    decisions.push(Decision::Warn(*id));
                    kill_new_at
                });
                (*id, kill_at)
            };
            let waits: Vec<(ContainerId, Timestamp)> =
                eviction.victims.iter().map(&mut wait_of).collect();
            // Killing some before the others would free too little to be of use.
            match waits.iter().map(|&(_, kill_at)| kill_at).max() {
                Some(due) if due > self.state.now => {
                    preemptions.warned.extend(waits);
                    preemptions.next_round =
                        Some(preemptions.next_round.map_or(due, |at| at.min(due)));
                }
                _ => {
                    preemptions.killed.extend(&eviction.victims);
                    decisions.extend(eviction.victims.into_iter().map(Decision::Kill));
                }
            }
        }
        self.decisions.extend(warned_before.into_keys().map(Decision::Withdraw));
    }

    /// An eviction takes the place of any reservation on its node, and of one of its request's.
    fn claim_for(&mut self, eviction: &Eviction) -> bool {
        let plain = |scheduler: &Self, claims: &[ClaimKey]| {
            claims.iter().copied().rfind(|&claim| !scheduler.claims[claim].evicts)
        };
        if let Some(reservation) = plain(self, &self.cluster.nodes[eviction.node].claims) {
            self.state.cancel_claim(reservation);
        }
        let request = &self.requests[eviction.request];
        if let (0, Some(reservation)) = (request.unclaimed(), plain(self, &request.claims)) {
            self.state.cancel_claim(reservation);
        }
        let plan = Plan::single(eviction.request, eviction.node, Action::ReserveForPreemption);
        self.state.commit(&plan, &mut self.decisions).is_ok()
    }
}
