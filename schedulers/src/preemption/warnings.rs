//! The containers that have been warned or killed, and the only source of the `Warn`, `Withdraw`
//! and `Kill` decisions.
//!
//! A container can be warned for two reasons at once: a starved request needs its room, and its
//! node is overcommitted. Its ApplicationMaster (AM) sees one warning, which begins with the first
//! reason and is withdrawn when the last has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use spinnery_records::{ContainerId, Timestamp};

use super::slice::{Paused, Slice};
use crate::{Decision, work};

/// The live containers that preemption has picked, by reason.
#[derive(Default)]
pub(super) struct Warnings {
    for_starvation: BTreeMap<ContainerId, StarvationWarning>,
    for_overcommit: BTreeSet<ContainerId>,
    /// The containers that are killed and not yet released. None of them is warned.
    killed: BTreeSet<ContainerId>,
}

struct StarvationWarning {
    kill_at: Timestamp,
    /// The latest round that picked the container.
    round: u64,
}

impl Warnings {
    pub fn has_any_for_starvation(&self) -> bool {
        !self.for_starvation.is_empty()
    }

    pub fn is_warned_for_starvation(&self, id: ContainerId) -> bool {
        self.for_starvation.contains_key(&id)
    }

    pub fn is_warned(&self, id: ContainerId) -> bool {
        self.is_warned_for_starvation(id) || self.for_overcommit.contains(&id)
    }

    /// Every container that is warned or killed, once for each reason.
    pub fn containers(&self) -> impl Iterator<Item = ContainerId> {
        self.for_starvation.keys().chain(&self.for_overcommit).chain(&self.killed).copied()
    }

    pub fn is_killed(&self, id: ContainerId) -> bool {
        self.killed.contains(&id)
    }

    /// The containers that are killed and not yet released, in order, from after `after`.
    pub fn killed_after(
        &self,
        after: Option<ContainerId>,
    ) -> impl Iterator<Item = ContainerId> + use<'_> {
        self.killed.range((after.map_or(Unbounded, Excluded), Unbounded)).copied()
    }

    /// Notes that `round` has picked a container, and returns when it may be killed. That is
    /// `kill_at`, unless an earlier round has set the time.
    pub fn warn_for_starvation(
        &mut self,
        id: ContainerId,
        round: u64,
        kill_at: Timestamp,
        decisions: &mut Vec<Decision>,
    ) -> Timestamp {
        let warning = self.for_starvation.entry(id).or_insert_with(|| {
            if !self.for_overcommit.contains(&id) {
                decisions.push(Decision::Warn(id));
            }
            StarvationWarning { kill_at, round }
        });
        warning.round = round;
        warning.kill_at
    }

    /// Drops the warnings for starvation that `round` has not renewed. It resumes from `after`,
    /// which it moves on as it goes.
    pub fn withdraw_unpicked(
        &mut self,
        round: u64,
        after: &mut Option<ContainerId>,
        slice: &Slice,
        decisions: &mut Vec<Decision>,
    ) -> Result<(), Paused> {
        while let Some((&id, warning)) =
            self.for_starvation.range((after.map_or(Unbounded, Excluded), Unbounded)).next()
        {
            slice.check()?;
            work::count(1);
            *after = Some(id);
            if warning.round != round {
                self.for_starvation.remove(&id);
                if !self.for_overcommit.contains(&id) {
                    decisions.push(Decision::Withdraw(id));
                }
            }
        }
        Ok(())
    }

    pub fn warn_for_overcommit(&mut self, id: ContainerId, decisions: &mut Vec<Decision>) {
        if self.for_overcommit.insert(id) && !self.is_warned_for_starvation(id) {
            decisions.push(Decision::Warn(id));
        }
    }

    pub fn withdraw_for_overcommit(&mut self, id: ContainerId, decisions: &mut Vec<Decision>) {
        if self.for_overcommit.remove(&id) && !self.is_warned_for_starvation(id) {
            decisions.push(Decision::Withdraw(id));
        }
    }

    /// Kills a container, which ends its warning for every reason.
    pub fn kill(&mut self, id: ContainerId, decisions: &mut Vec<Decision>) {
        self.note_killed(id);
        decisions.push(Decision::Kill(id));
    }

    pub fn note_killed(&mut self, id: ContainerId) {
        self.forget(id);
        self.killed.insert(id);
    }

    /// Drops all that is known of a container, without a decision.
    pub fn forget(&mut self, id: ContainerId) {
        self.for_starvation.remove(&id);
        self.for_overcommit.remove(&id);
        self.killed.remove(&id);
    }

    /// Delays the kills for starvation. An administrator's deadline for a node does not move.
    pub fn postpone(&mut self, delay: Duration) {
        for warning in self.for_starvation.values_mut() {
            warning.kill_at = warning.kill_at + delay;
        }
    }
}
