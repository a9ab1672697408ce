//! Trials, in which FLEX predicts how each candidate would do and chooses one.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_conf::queues::{Candidate, Flex};
use spinnery_records::Timestamp;

use super::choosers::{Epoch, Terms};
use super::dry_run::{Participant, dry_run};
use super::model::{FEATURES, Forecast, Model, choose};
use crate::policies::tenants::TenantName;
use crate::policies::{Prediction, ResourceFractions};
use crate::state::ContainerTier;

/// All the input for one of FLEX's choices. It borrows nothing, so another thread can run it.
pub struct Trial {
    pub(crate) tier: ContainerTier,
    pub(super) queue: TenantName,
    pub(super) flex: Flex,
    pub(super) models: Arc<BTreeMap<String, Model>>,
    pub(super) room: ResourceFractions,
    pub(super) participants: Vec<Participant>,
    pub(super) at: Timestamp,
    /// The queue's undecayed use at that time.
    pub(super) spent: f64,
}

/// The choice that a [`Trial`] has made, for
/// [`Scheduler::apply_trial_result`](crate::Scheduler::apply_trial_result).
pub struct TrialResult {
    pub(crate) tier: ContainerTier,
    pub(super) queue: TenantName,
    pub(super) epoch: Epoch,
    pub(super) predictions: Vec<Prediction>,
}

impl Trial {
    pub fn run(self) -> TrialResult {
        let Flex { candidates, goal, .. } = self.flex;
        let features = self.features();
        let predict = |candidate: Candidate| {
            let quantum = self.flex.history.quantum;
            let Forecast { efficiency: dry_run_efficiency, loss } =
                dry_run(candidate, quantum, self.room, &self.participants);
            let candidate = candidate.to_string();
            let model = self.models.get(&candidate).copied().unwrap_or_default();
            let efficiency = model.predict(&features(dry_run_efficiency));
            Prediction { candidate, dry_run_efficiency, efficiency, loss }
        };
        let predictions: Vec<Prediction> = candidates.iter().map(predict).collect();
        let drf = candidates.iter().position(|candidate| candidate == Candidate::Drf);
        let drf =
            drf.map_or_else(|| predict(Candidate::Drf).efficiency, |at| predictions[at].efficiency);
        let forecast = |prediction: &Prediction| Forecast {
            efficiency: prediction.efficiency,
            loss: prediction.loss,
        };
        let forecasts: Vec<Forecast> = predictions.iter().map(forecast).collect();
        let chosen = choose(goal, &forecasts, drf);
        let epoch = Epoch {
            active: chosen.and_then(|at| candidates.iter().nth(at)).unwrap_or(Candidate::Drf),
            since: self.at,
            terms: Some(Terms::of(&self.flex)),
            features: chosen.map(|at| features(predictions[at].dry_run_efficiency)),
            room: self.room.asset(),
            spent: self.spent,
        };
        TrialResult { tier: self.tier, queue: self.queue, epoch, predictions }
    }

    /// Whether the order can matter: several ask, for more than there is.
    pub(super) fn is_contended(&self) -> bool {
        self.participants.len() > 1 && self.demand().times_within(&self.room) < 1.0
    }

    fn demand(&self) -> ResourceFractions {
        self.participants.iter().fold(ResourceFractions::default(), |sum, participant| {
            sum + participant.task * participant.tasks
        })
    }

    /// A function from a dry run's efficiency to the features that a [`Model`] reads.
    fn features(&self) -> impl Fn(f64) -> [f64; FEATURES] + use<> {
        let wanted = self.demand().0.into_iter().zip(self.room.0);
        let parts = wanted.filter(|(_, room)| *room > 0.0).map(|(amount, room)| amount / room);
        let (least, most) = parts
            .fold((f64::INFINITY, 0.0), |(least, most), part| (part.min(least), part.max(most)));
        move |dry| [1.0, dry, if most > 0.0 { least / most } else { 0.0 }, most.min(1.0)]
    }
}
