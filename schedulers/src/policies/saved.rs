//! What MRYARN, QKnober and FLEX keep across a restart. This is a stored format: a later release
//! may add fields that have defaults, and must go on reading these.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use spinnery_records::{ContainerId, Resources, Timestamp};

use super::choosers::{Chooser, Epoch};
use super::ledger::Ledger;
use super::tenants::TenantName;
use super::{Portion, TenantKey, Usage};
use crate::books::{Child, Container};
use crate::measure::Measure;
use crate::orderings::flex::{FEATURES, Model};
use crate::{Refusal, Scheduler};

const VERSION: u32 = 1;
/// Whatever has not come back this long after a restart is taken to be new.
const RETURN_WITHIN: Duration = Duration::from_hours(1);

/// It needs a format that describes itself, such as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyState {
    version: u32,
    saved_at_ms: u64,
    /// By label, and then by resource type.
    capacities: BTreeMap<String, BTreeMap<String, u64>>,
    ledgers: Vec<SavedLedger>,
    #[serde(default, deserialize_with = "readable")]
    choosers: Vec<SavedChooser>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedLedger {
    queue: String,
    label: String,
    user: Option<String>,
    used: f64,
    entitled: f64,
    half_life_ms: Option<u64>,
    last_held_ms: u64,
    /// Since when it has asked and held nothing.
    waiting_since_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedChooser {
    queue: String,
    label: String,
    #[serde(default, deserialize_with = "readable")]
    models: BTreeMap<String, SavedModel>,
    epoch: Option<SavedEpoch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedModel {
    weights: [f64; FEATURES],
    covariance: [[f64; FEATURES]; FEATURES],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedEpoch {
    active: String,
    since_ms: u64,
    features: Option<[f64; FEATURES]>,
    room: f64,
    /// The use since the epoch began, in the ledger's unit.
    spent: f64,
}

/// The time between the last save and the return of each container.
pub(super) struct Gap {
    start: Timestamp,
    closes_at: Timestamp,
    /// Nodes come back one by one, so until then the partitions seem smaller than they are.
    capacities: BTreeMap<String, Resources>,
    charged: FxHashSet<ContainerId>,
    pub waits: FxHashMap<TenantKey, Timestamp>,
}

impl PolicyState {
    /// Whether there is nothing in it, as when no queue has ever had one of the three orderings.
    pub fn is_empty(&self) -> bool {
        self.ledgers.is_empty()
    }

    /// Converts its times, for an owner whose stored times are not on the scheduler's clock.
    pub fn map_times(mut self, convert: impl Fn(Timestamp) -> Timestamp) -> Self {
        let of_ledgers = self.ledgers.iter_mut().flat_map(|ledger| {
            ledger.waiting_since_ms.as_mut().into_iter().chain([&mut ledger.last_held_ms])
        });
        let epochs = self.choosers.iter_mut().filter_map(|chooser| chooser.epoch.as_mut());
        let of_epochs = epochs.map(|epoch| &mut epoch.since_ms);
        for millis in of_ledgers.chain(of_epochs).chain([&mut self.saved_at_ms]) {
            *millis = convert(Timestamp(*millis)).0;
        }
        self
    }
}

impl Scheduler {
    pub fn save(&self, now: Timestamp) -> PolicyState {
        let ledger = |(name, &key): (&TenantName, &TenantKey)| {
            let tenant = &self.policies.tenants[key];
            let Usage { used, entitled } = tenant.ledger.at(now);
            SavedLedger {
                queue: name.queue.to_string(),
                label: name.label.to_string(),
                user: name.user.as_deref().map(str::to_owned),
                used,
                entitled,
                half_life_ms: tenant.ledger.half_life.map(|it| it.as_millis() as u64),
                last_held_ms: if tenant.holder.is_some() { now } else { tenant.last_held }.0,
                waiting_since_ms: tenant.guard.since.map(|since| since.0),
            }
        };
        let amounts = |capacity: Resources| {
            self.types
                .iter()
                .zip(capacity.amounts())
                .map(|((name, _), &it)| (name.to_owned(), it))
                .collect()
        };
        let partitions = self.cluster.partitions.iter();
        PolicyState {
            version: VERSION,
            saved_at_ms: now.0,
            capacities: partitions
                .map(|(_, it)| (it.label.to_string(), amounts(it.capacity)))
                .collect(),
            ledgers: self.policies.by_name.iter().map(ledger).collect(),
            choosers: self.policies.choosers.iter().map(|it| self.save_chooser(it, now)).collect(),
        }
    }

    fn save_chooser(
        &self,
        (name, chooser): (&TenantName, &Chooser),
        now: Timestamp,
    ) -> SavedChooser {
        let tenant = self.policies.by_name.get(name).map(|&key| &self.policies.tenants[key]);
        let model = |(name, it): (&String, &Model)| {
            (name.clone(), SavedModel { weights: it.weights, covariance: it.covariance })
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
                spent: tenant.map_or(0.0, |tenant| tenant.ledger.spent_by(now) - epoch.spent),
            }),
        }
    }

    /// Takes up what [`Scheduler::save`] gave, before any container is put back. The ledgers decay
    /// across the gap, and a state from a later release is refused.
    pub fn restore(&mut self, now: Timestamp, state: PolicyState) -> Result<(), Refusal> {
        if state.version > VERSION {
            return Err(Refusal(format!(
                "The scheduler's ledger has version {}, and this release reads only up to {VERSION}",
                state.version
            )));
        }
        let start = Timestamp(state.saved_at_ms).min(now);
        let mut waits = FxHashMap::default();
        for saved in state.ledgers {
            let user = saved.user.map(Into::into);
            let key = self.policies.named(TenantName {
                queue: saved.queue.into(),
                label: saved.label.into(),
                user,
            });
            let [used, entitled] = [saved.used, saved.entitled]
                .map(|it| if it.is_finite() { it.max(0.0) } else { 0.0 });
            let half_life = saved.half_life_ms.map(Duration::from_millis);
            let tenant = &mut self.policies.tenants[key];
            tenant.ledger = Ledger::new(Usage { used, entitled }, start, half_life);
            tenant.last_held = Timestamp(saved.last_held_ms).min(now);
            waits.extend(saved.waiting_since_ms.map(|since| (key, Timestamp(since))));
        }
        for saved in state.choosers {
            let name = TenantName {
                queue: (*saved.queue).into(),
                label: (*saved.label).into(),
                user: None,
            };
            self.policies.choosers.insert(name, saved.revive());
        }
        let capacity = |amounts: BTreeMap<String, u64>| {
            let mut capacity = Resources::ZERO;
            let known =
                amounts.iter().filter_map(|(name, &it)| Some((self.types.index_of(name)?, it)));
            known.for_each(|(kind, amount)| capacity[kind] = amount);
            capacity
        };
        let capacities =
            state.capacities.into_iter().map(|(label, it)| (label, capacity(it))).collect();
        let (closes_at, charged) = (now + RETURN_WITHIN, FxHashSet::default());
        self.policies.gap = Some(Gap { start, closes_at, capacities, charged, waits });
        self.now = now;
        self.adopt_policies();
        self.refile_everything();
        Ok(())
    }

    /// Charges a container that has been put back for the time since the save, or since it was
    /// granted if that is later. It counts as both used and due, and only the first time.
    pub fn charge_survivor(&mut self, now: Timestamp, id: ContainerId) {
        let Some(key) = self.container_key(id) else { return };
        let Some(gap) = self.policies.gap.as_mut().filter(|gap| now < gap.closes_at) else {
            return;
        };
        if !gap.charged.insert(id) {
            return;
        }
        let container @ &Container { node, ref terms, .. } = &self.containers[key];
        let partition = self.cluster.nodes[node].partition;
        let present = self.cluster.measure(partition);
        let before = gap.capacities.get(&*self.cluster.partitions[partition].label);
        let total = present.total.each_max(before.copied().unwrap_or_default());
        let asset = Portion::of(terms.size, &Measure { total, ..present }).asset();
        let since = gap.start.max(container.granted_at());

        let lineage =
            self.lineage(self.applications[terms.application].user).map(|(child, _)| child);
        let holders = lineage.chain([Child::Queue(self.queues.root)]);
        let tenants: Vec<TenantKey> =
            holders.filter_map(|it| self.tenant_key(it, partition)).collect();
        for tenant in tenants {
            self.policies.tenants[tenant].ledger.charge_both(asset, since, now);
        }
        self.policies.reviews.has_news = true;
    }

    pub(super) fn close_gap_if_due(&mut self) {
        self.policies.gap.take_if(|gap| gap.closes_at <= self.now);
    }
}

impl SavedChooser {
    fn revive(self) -> Chooser {
        let model =
            |(name, SavedModel { weights, covariance })| (name, Model { weights, covariance });
        let models = self.models.into_iter().map(model).filter(|(_, model)| model.is_sound());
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
        Chooser { models: Arc::new(models.collect()), epoch, is_trying: false }
    }
}

/// What FLEX has learnt can be learnt again, so a fault in it is no reason to lose the ledgers.
fn readable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Read<T> {
        Sound(T),
        Faulty(IgnoredAny),
    }
    Ok(match Read::deserialize(deserializer)? {
        Read::Sound(value) => value,
        Read::Faulty(IgnoredAny) => T::default(),
    })
}
