//! What MRYARN, QKnober and FLEX keep across a restart. This is a stored format: a later release
//! may add fields that have defaults, and must go on reading these.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use spinnery_records::{ContainerId, ResourceTypes, Resources, Timestamp};

use super::flex::SavedChooser;
use super::ledger::Ledger;
use super::tenants::TenantName;
use super::{Policies, ResourceFractions, StateView, TenantKey, Usage};
use crate::Refusal;
use crate::calculator::ResourceCalculator;
use crate::state::{Child, Cluster, Container, State};

const VERSION: u32 = 1;
/// How long after a restart a recovered container or wait still counts as a continuation.
const RETURN_WITHIN: Duration = Duration::from_hours(1);

/// The stored form of the policies' state. It needs a format that describes itself, such as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyState {
    version: u32,
    saved_at_ms: u64,
    /// The partitions' capacities, by label and then by resource type.
    capacities: BTreeMap<String, BTreeMap<String, u64>>,
    ledgers: Vec<SavedLedger>,
    #[serde(default, deserialize_with = "readable")]
    choosers: Vec<SavedChooser>,
    /// The same for the lower tier, if that has any ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lower_tier: Option<Box<PolicyState>>,
}

/// The stored form of one tenant's ledger.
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

/// The time between the last save and the end of recovery, for which recovered containers are
/// charged.
pub(super) struct Downtime {
    start: Timestamp,
    closes_at: Timestamp,
    /// The partitions' capacities at the save. Nodes register one by one, so until then the
    /// partitions seem smaller than they are.
    capacities: BTreeMap<String, Resources>,
    charged: FxHashSet<ContainerId>,
}

impl PolicyState {
    /// Whether there is nothing in it, as when no queue has ever had one of the three orderings.
    pub fn is_empty(&self) -> bool {
        self.ledgers.is_empty() && self.lower_tier.is_none()
    }

    pub(crate) fn with_lower_tier(self, lower: PolicyState) -> Self {
        PolicyState { lower_tier: (!lower.is_empty()).then(|| lower.into()), ..self }
    }

    pub(crate) fn take_lower_tier(&mut self) -> Option<PolicyState> {
        self.lower_tier.take().map(|lower| *lower)
    }

    /// Converts its times, for an owner whose stored times are not on the scheduler's clock.
    pub fn map_times(mut self, convert: impl Fn(Timestamp) -> Timestamp) -> Self {
        if let Some(lower) = &mut self.lower_tier {
            lower.convert_times(&convert);
        }
        self.convert_times(&convert);
        self
    }

    fn convert_times(&mut self, convert: impl Fn(Timestamp) -> Timestamp) {
        let of_ledgers = self.ledgers.iter_mut().flat_map(|ledger| {
            ledger.waiting_since_ms.as_mut().into_iter().chain([&mut ledger.last_held_ms])
        });
        let of_epochs = self.choosers.iter_mut().filter_map(SavedChooser::epoch_start_ms);
        for millis in of_ledgers.chain(of_epochs).chain([&mut self.saved_at_ms]) {
            *millis = convert(Timestamp(*millis)).0;
        }
    }
}

impl Downtime {
    pub fn is_over(&self, now: Timestamp) -> bool {
        self.closes_at <= now
    }
}

impl Policies {
    pub(crate) fn save(
        &self,
        cluster: &Cluster,
        types: &ResourceTypes,
        now: Timestamp,
    ) -> PolicyState {
        let ledger = |(name, key): (&TenantName, TenantKey)| {
            let tenant = &self.tenants[key];
            let Usage { used, entitled } = tenant.ledger().at(now);
            SavedLedger {
                queue: name.queue.to_string(),
                label: name.label.to_string(),
                user: name.user.as_deref().map(str::to_owned),
                used,
                entitled,
                half_life_ms: tenant.ledger().half_life.map(|span| span.as_millis() as u64),
                last_held_ms: tenant.last_held(now).0,
                waiting_since_ms: self.guard.waiting_since(key).map(|since| since.0),
            }
        };
        let amounts = |capacity: Resources| {
            let named = types.iter().zip(capacity.amounts());
            named.map(|((name, _), &amount)| (name.to_owned(), amount)).collect()
        };
        PolicyState {
            version: VERSION,
            saved_at_ms: now.0,
            lower_tier: None,
            capacities: (cluster.partitions.keys_in(self.tier).into_iter())
                .map(|key| &cluster.partitions[key])
                .map(|partition| (partition.label.to_string(), amounts(partition.capacity)))
                .collect(),
            ledgers: self.tenants.iter().map(ledger).collect(),
            choosers: self.choosers.save(&self.tenants, now),
        }
    }

    pub(crate) fn restore(
        &mut self,
        state: PolicyState,
        types: &ResourceTypes,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if state.version > VERSION {
            return Err(Refusal(format!(
                "The scheduler's ledger has version {}, and this release reads only up to {VERSION}",
                state.version
            )));
        }
        let start = Timestamp(state.saved_at_ms).min(now);
        for saved in state.ledgers {
            let key = self.tenants.find_or_add(TenantName {
                queue: saved.queue.into(),
                label: saved.label.into(),
                user: saved.user.map(Into::into),
            });
            let [used, entitled] = [saved.used, saved.entitled]
                .map(|total| if total.is_finite() { total.max(0.0) } else { 0.0 });
            let half_life = saved.half_life_ms.map(Duration::from_millis);
            let ledger = Ledger::new(Usage { used, entitled }, start, half_life);
            self.tenants[key].restore(ledger, Timestamp(saved.last_held_ms).min(now));
            if let Some(since) = saved.waiting_since_ms {
                self.guard.restore(key, Timestamp(since));
            }
        }
        self.choosers.restore(state.choosers);
        let capacity = |amounts: BTreeMap<String, u64>| {
            let mut capacity = Resources::ZERO;
            for (name, amount) in amounts {
                if let Some(kind) = types.index_of(&name) {
                    capacity[kind] = amount;
                }
            }
            capacity
        };
        let capacities = state.capacities.into_iter();
        self.downtime = Some(Downtime {
            start,
            closes_at: now + RETURN_WITHIN,
            capacities: capacities.map(|(label, amounts)| (label, capacity(amounts))).collect(),
            charged: FxHashSet::default(),
        });
        Ok(())
    }

    pub(crate) fn charge_recovered(
        &mut self,
        state: &State,
        container: &Container,
        now: Timestamp,
    ) {
        let view = StateView::of(state);
        let Some(downtime) = &mut self.downtime else { return };
        if downtime.is_over(now) || !downtime.charged.insert(container.id) {
            return;
        }
        let partition = state.partition_of(container);
        let present = view.cluster.calculator(partition);
        let before = downtime.capacities.get(&*view.cluster.partitions[partition].label);
        let total = present.total.each_max(before.copied().unwrap_or_default());
        let asset =
            ResourceFractions::of(container.size, &ResourceCalculator { total, ..present }).asset();
        let since = downtime.start.max(container.granted_at);

        let user = view.applications[container.application].user;
        let path_to_root = view.path_to_root(user).map(|step| step.child);
        let holders = path_to_root.chain([Child::Queue(view.queues.root)]);
        for key in holders.filter_map(|holder| view.tenant_key(holder, partition)) {
            self.tenants[key].charge_both(asset, since, now);
        }
        self.note_change();
    }
}

/// Deserializes a value, or gives the default if it is malformed. FLEX can learn its models again,
/// so a fault in them is no reason to lose the ledgers.
pub(super) fn readable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Read<T> {
        Valid(T),
        Invalid(IgnoredAny),
    }
    Ok(match Read::deserialize(deserializer)? {
        Read::Valid(value) => value,
        Read::Invalid(IgnoredAny) => T::default(),
    })
}
