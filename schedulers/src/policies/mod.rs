//! The records that MRYARN, QKnober and FLEX go by. Their rules are in `orderings`.
//!
//! Each queue, and each user of a leaf that has one of the three, is a tenant with a ledger. A
//! placement touches only the tenants on its own path. Whatever depends on everybody, such as DRF
//! shares and FLEX's choice, is worked out in a review, which comes at most twice a second unless
//! few are busy. Between reviews a rank moves only with what its own tenant holds and asks for.

mod choosers;
mod dry_run;
mod fluid;
mod guard;
mod ledger;
mod portion;
mod ranks;
mod report;
mod review;
mod saved;
mod survey;
mod tenants;
mod trial;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use choosers::Chooser;
pub(crate) use fluid::{Thirst, share_out};
pub(crate) use ledger::Usage;
pub(crate) use portion::{Portion, TOLERANCE};
pub use report::{FlexDecision, LedgerLine, PolicyReport, Prediction, QueuePolicy};
use review::Reviews;
use saved::Gap;
pub use saved::PolicyState;
use spinnery_conf::queues::{Flex, History, Mryarn, Ordering, Qknober};
use tenants::TenantName;
pub(crate) use tenants::{Tenant, TenantKey};
pub use trial::{Choice, Trial};

use crate::collections::Arena;

#[derive(Default)]
pub(crate) struct Policies {
    /// Whether any queue has one of the three. If none has, nothing is kept up.
    pub is_on: bool,
    tenants: Arena<TenantKey, Tenant>,
    by_name: BTreeMap<TenantName, TenantKey>,
    /// The tenants whose ledgers have yet to follow a change.
    touched: Vec<TenantKey>,
    /// How many tenants have waited for `max-wait`.
    overdue: usize,
    pub reviews: Reviews,
    /// By the topmost queue that each chooses for.
    choosers: BTreeMap<TenantName, Chooser>,
    decisions: VecDeque<FlexDecision>,
    /// Those that the owner has yet to take. None if they are run on the spot.
    trials: Option<Vec<Trial>>,
    gap: Option<Gap>,
}

/// Where an ordering has no settings for it, a ledger is kept with the defaults, so that it is
/// there when a refresh brings one that has.
pub(crate) fn history(ordering: &Ordering) -> History {
    match ordering {
        Ordering::Mryarn(Mryarn { history, .. }) | Ordering::Flex(Flex { history, .. }) => *history,
        _ => History::default(),
    }
}

fn max_wait(ordering: &Ordering) -> Option<Duration> {
    match ordering {
        Ordering::Mryarn(Mryarn { max_wait, .. })
        | Ordering::Qknober(Qknober { max_wait, .. })
        | Ordering::Flex(Flex { max_wait, .. }) => *max_wait,
        _ => None,
    }
}
