//! The scheduler's methods for MRYARN, QKnober and FLEX, which need a thread and a store from its
//! owner.

use spinnery_records::{ContainerId, Timestamp};

use super::{GUARANTEED, LOWER, Scheduler};
use crate::Refusal;
use crate::policies::{FlexDecision, PolicyReport, PolicyState, Trial, TrialResult};

impl Scheduler {
    /// Makes `schedule` leave FLEX's dry runs to its owner, who gets them from
    /// [`Scheduler::take_trials`]. Without this they run inline, which suits a virtual clock.
    pub fn run_trials_externally(&mut self) {
        self.tiers.values_mut().for_each(|tier| tier.policies.hand_out_trials());
    }

    /// The trials that are waiting to be run. Each one's result must be passed to
    /// [`Scheduler::apply_trial_result`].
    pub fn take_trials(&mut self) -> Vec<Trial> {
        self.tiers.values_mut().flat_map(|tier| tier.policies.take_trials()).collect()
    }

    pub fn apply_trial_result(&mut self, choice: TrialResult) {
        self.reindex();
        let tier = &mut self.tiers[choice.tier];
        tier.policies.apply_trial_result(&self.state, choice);
        tier.index.reindex_changed_shares(&mut self.state, &mut tier.policies);
    }

    /// FLEX's last 1,024 decisions in the guaranteed tier, the oldest first.
    pub fn flex_decisions(&self) -> impl DoubleEndedIterator<Item = &FlexDecision> {
        self.tiers[GUARANTEED].policies.flex_decisions()
    }

    /// The policies' shares and ledgers. It reads every busy queue and user, so it is too slow for
    /// every heartbeat.
    pub fn policy_report(&self, now: Timestamp) -> PolicyReport {
        let report =
            |tier| PolicyReport::new(&self.tiers[tier].snapshot(&self.state).ranker(), now);
        if self.state.uses_lower_tier {
            report(GUARANTEED).with_lower_tier(report(LOWER))
        } else {
            report(GUARANTEED)
        }
    }

    /// What the policies keep across a restart.
    pub fn save(&self, now: Timestamp) -> PolicyState {
        let save =
            |tier| self.tiers[tier].policies.save(&self.state.cluster, &self.state.types, now);
        save(GUARANTEED).with_lower_tier(save(LOWER))
    }

    /// Restores what [`Scheduler::save`] returned, before any container is recovered. The ledgers
    /// decay for the time since the save, and a state from a later release is refused.
    pub fn restore(&mut self, now: Timestamp, mut state: PolicyState) -> Result<(), Refusal> {
        let lower = state.take_lower_tier();
        self.tiers[GUARANTEED].policies.restore(state, &self.state.types, now)?;
        if let Some(lower) = lower {
            self.tiers[LOWER].policies.restore(lower, &self.state.types, now)?;
        }
        self.state.set_now(now);
        self.adopt_policies();
        self.state.mark_all_stale();
        self.update_limits_and_reindex();
        Ok(())
    }

    /// Charges a recovered container for the time since the save, or since it was granted if that
    /// is later. It counts as both used and entitled, and only the first time.
    pub fn charge_recovered(&mut self, now: Timestamp, id: ContainerId) {
        if let Some(key) = self.state.container_key(id) {
            self.reindex();
            let container = &self.state.containers[key];
            self.tiers[container.tier()].policies.charge_recovered(&self.state, container, now);
        }
    }
}
