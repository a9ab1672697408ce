//! What MRYARN, QKnober and FLEX need of the scheduler's owner: a thread, and a store.

use spinnery_records::{ContainerId, Timestamp};

use super::Scheduler;
use crate::Refusal;
use crate::policies::{FlexDecision, PolicyReport, PolicyState, Trial, TrialResult};

impl Scheduler {
    /// From now on `schedule` leaves FLEX's dry runs to its owner, who gets them from
    /// [`Scheduler::take_trials`]. On a virtual clock they take no time, and so need no thread.
    pub fn hand_out_trials(&mut self) {
        self.policies.hand_out_trials();
    }

    /// The outcome of each must come back to [`Scheduler::apply_trial_result`].
    pub fn take_trials(&mut self) -> Vec<Trial> {
        self.policies.take_trials()
    }

    pub fn apply_trial_result(&mut self, choice: TrialResult) {
        self.reindex();
        self.policies.apply_trial_result(&self.state, choice);
        self.index.follow_review(&mut self.state, &mut self.policies);
    }

    /// FLEX's last 1,024 decisions, the oldest first.
    pub fn flex_decisions(&self) -> impl DoubleEndedIterator<Item = &FlexDecision> {
        self.policies.flex_decisions()
    }

    /// It reads every busy queue and user, so it is for people and not for every heartbeat.
    pub fn policy_report(&self, now: Timestamp) -> PolicyReport {
        PolicyReport::new(&self.snapshot().ranker(), now)
    }

    /// What the policies keep across a restart.
    pub fn save(&self, now: Timestamp) -> PolicyState {
        self.policies.save(&self.state.cluster, &self.state.types, now)
    }

    /// Takes up what [`Scheduler::save`] gave, before any container is put back. The ledgers decay
    /// across the gap, and a state from a later release is refused.
    pub fn restore(&mut self, now: Timestamp, state: PolicyState) -> Result<(), Refusal> {
        self.policies.restore(state, &self.state.types, now)?;
        self.state.set_now(now);
        self.policies.adopt_plan(&mut self.state);
        self.state.mark_everything();
        self.follow_settings();
        Ok(())
    }

    /// Charges a container that has been put back for the time since the save, or since it was
    /// granted if that is later. It counts as both used and due, and only the first time.
    pub fn charge_recovered(&mut self, now: Timestamp, id: ContainerId) {
        if let Some(key) = self.state.container_key(id) {
            self.reindex();
            self.policies.charge_recovered(&self.state, &self.state.containers[key], now);
        }
    }
}
