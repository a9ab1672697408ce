//! The tier of each queue, and the settings of the lower tier. Their keys are the same under every
//! scheduler.

use std::time::Duration;

use spinnery_records::Tier;

use super::spelling::{nearest, remedy};
use super::{DeclaredQueues, QueuePlan};
use crate::keys::keys;
use crate::values::{Kind, TimeSpan, trim};
use crate::{Reader, quoted};

keys! {
    "Tiers", read by "the ResourceManager" => Queues;
    TIER: TierName = "spinnery.queue.<queue>.tier",
        "`guaranteed`, `overflow` or `best-effort`, for the queue with this full path and those \
         beneath it. The root's default is `guaranteed`.";
    EVICTION_BACKOFF: TimeSpan<1000> = "spinnery.scheduler.eviction-backoff" or "5m",
        "How long an application's lower-tier containers stay off a node that has evicted three \
         of them. 0 turns that off.";
}

/// The default of [`QueuePlan::eviction_backoff`].
pub(super) const DEFAULT_EVICTION_BACKOFF: Duration = Duration::from_mins(5);
/// The number of keys that get a spelling suggestion, each of which searches all queues.
const MAX_SUGGESTIONS: usize = 200;

/// The name of a [`Tier`], in any case.
pub(crate) struct TierName;

impl Kind for TierName {
    type Value = Tier;
    const NAME: &str = "tier";

    fn parse(text: &str) -> Result<Tier, String> {
        trim(text).parse().map_err(|_| "guaranteed, overflow or best-effort".to_owned())
    }
}

/// The key that sets the tier of the queue with this path.
pub fn tier_key(path: &str) -> String {
    TIER.name_for(&[path])
}

/// The key that sets [`QueuePlan::eviction_backoff`].
pub fn eviction_backoff_key() -> &'static str {
    EVICTION_BACKOFF.name
}

impl QueuePlan {
    /// The tier of the queue with this full path, which need not exist yet.
    pub fn tier_of(&self, path: &str) -> Tier {
        self.tier_setting(path).map_or(Tier::Guaranteed, |(_, tier)| tier)
    }

    /// The nearest queue at or above `path` whose tier is set, with that tier.
    pub fn tier_setting<'a>(&self, path: &'a str) -> Option<(&'a str, Tier)> {
        upward(path).find_map(|path| Some((path, *self.tiers.get(path)?)))
    }
}

/// A queue's path, its parent's, and so on to the root.
fn upward(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0))
}

/// Fills in the tiers of a plan whose queues have been read.
pub(super) fn read(reader: &mut Reader, plan: &mut QueuePlan) {
    plan.eviction_backoff = reader.get(&EVICTION_BACKOFF).unwrap_or_default();
    let Some((prefix, suffix)) = TIER.name.split_once("<queue>") else { return };
    let keys = reader.names_under(prefix);
    if keys.is_empty() {
        return;
    }
    let queues = DeclaredQueues::of(plan);
    let mut suggestions = 0..MAX_SUGGESTIONS;
    for key in keys {
        let Some(path) = key[prefix.len()..].strip_suffix(suffix) else { continue };
        let Some(tier) = reader.optional_for(&TIER, &[path]) else { continue };
        if may_exist(&queues, path) {
            plan.tiers.insert(path.to_owned(), tier);
            continue;
        }
        let meant = suggestions.next().and_then(|_| meant_path(&queues, path));
        let advice = remedy(meant, "write the queue's full path, from root");
        reader
            .warn(&key, format!("has no effect, as there is no queue {}; {advice}", quoted(path)));
    }
}

/// Whether a queue is declared, or could be auto-created.
fn may_exist(queues: &DeclaredQueues, path: &str) -> bool {
    let mut declared = upward(path).filter_map(|above| Some((above, queues.role_at(above)?)));
    declared.next().is_some_and(|(above, role)| above == path || role.creates_queues())
}

/// The declared queue whose path ends with `path`, or else the one that is spelt most like it.
fn meant_path<'a>(queues: &'a DeclaredQueues, path: &str) -> Option<&'a str> {
    let ending = format!(".{path}");
    let completed = queues.paths().find(|declared| declared.ends_with(&ending));
    completed.or_else(|| nearest(path, queues.paths()))
}
