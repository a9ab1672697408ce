//! What FLEX keeps across a restart. It is part of the stored format of `PolicyState`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spinnery_records::Timestamp;

use super::choosers::{Chooser, Epoch};
use super::model::{FEATURES, Model};
use crate::policies::saved::readable;
use crate::policies::tenants::TenantName;

/// The stored form of a [`Chooser`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::policies) struct SavedChooser {
    queue: String,
    label: String,
    #[serde(default, deserialize_with = "readable")]
    models: BTreeMap<String, SavedModel>,
    epoch: Option<SavedEpoch>,
}

/// The stored form of a [`Model`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedModel {
    weights: [f64; FEATURES],
    covariance: [[f64; FEATURES]; FEATURES],
}

/// The stored form of an [`Epoch`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedEpoch {
    active: String,
    since_ms: u64,
    features: Option<[f64; FEATURES]>,
    room: f64,
    /// The use since the epoch began, in the ledger's unit.
    spent: f64,
}

impl SavedChooser {
    /// `spent` is the queue's undecayed use by now, if it has a ledger.
    pub(super) fn new(name: &TenantName, chooser: &Chooser, spent: Option<f64>) -> Self {
        let model = |(name, model): (&String, &Model)| {
            (name.clone(), SavedModel { weights: model.weights, covariance: model.covariance })
        };
        SavedChooser {
            queue: name.queue.to_string(),
            label: name.label.to_string(),
            models: chooser.models.iter().map(model).collect(),
            epoch: chooser.epoch.as_ref().map(|epoch| SavedEpoch {
                active: epoch.active.to_string(),
                since_ms: epoch.since.0,
                features: epoch.features,
                room: epoch.room,
                spent: spent.map_or(0.0, |spent| spent - epoch.spent),
            }),
        }
    }

    pub fn epoch_start_ms(&mut self) -> Option<&mut u64> {
        self.epoch.as_mut().map(|epoch| &mut epoch.since_ms)
    }

    pub(super) fn restore(self) -> (TenantName, Chooser) {
        let model =
            |(name, SavedModel { weights, covariance })| (name, Model { weights, covariance });
        let models = self.models.into_iter().map(model).filter(|(_, model)| model.is_finite());
        let epoch = self.epoch.and_then(|saved| {
            Some(Epoch {
                active: saved.active.parse().ok()?,
                since: Timestamp(saved.since_ms),
                terms: None,
                features: saved.features,
                room: saved.room,
                // The undecayed use starts again from nothing.
                spent: -saved.spent,
            })
        });
        let name = TenantName { queue: self.queue.into(), label: self.label.into(), user: None };
        (name, Chooser { models: Arc::new(models.collect()), epoch, is_trying: false })
    }
}
