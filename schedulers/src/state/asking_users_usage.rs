//! The total usage of a leaf's asking users, which the user limit divides among them. An asking
//! user has an active application with a request outstanding; Hadoop says "active user".

use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use super::Account;
use crate::calculator::ResourceCalculator;

/// What the asking users of one leaf have between them in one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AskingUsersUsage {
    pub held: UsersTotal,
    /// The same as `held`, but without reservations.
    pub used: UsersTotal,
    /// The size of the partition by which each user's dominant resource was determined.
    basis: Resources,
}

/// A sum over users, of all their resources and of their dominant ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct UsersTotal {
    all: Resources,
    /// Only each user's dominant resource.
    dominant: Resources,
}

impl AskingUsersUsage {
    pub fn of(accounts: impl Iterator<Item = Account>, basis: Resources) -> Self {
        let mut total = AskingUsersUsage { basis, ..AskingUsersUsage::default() };
        accounts.for_each(|account| total.add(&account, basis));
        total
    }

    pub fn is_empty(&self) -> bool {
        self.held.all.is_zero()
    }

    pub fn basis(&self) -> Resources {
        self.basis
    }

    /// Adds a user's account. `basis` is adopted only while the total is empty; otherwise the
    /// caller has to recount.
    pub fn add(&mut self, account: &Account, basis: Resources) {
        if self.is_empty() {
            self.basis = basis;
        }
        for (total, amount) in [(&mut self.held, account.held()), (&mut self.used, account.used)] {
            total.all += amount;
            let kind = dominant_kind(&amount, &self.basis);
            total.dominant[kind] += amount[kind];
        }
    }

    pub fn remove(&mut self, account: &Account) {
        for (total, amount) in [(&mut self.held, account.held()), (&mut self.used, account.used)] {
            total.all -= amount;
            let kind = dominant_kind(&amount, &self.basis);
            total.dominant[kind] -= amount[kind];
        }
    }
}

impl UsersTotal {
    /// An amount whose dominant share is the sum of the users' dominant shares.
    ///
    /// Where all have the same dominant resource, that is what they hold. Otherwise an equal part
    /// of what they hold can be a smaller share than any one of them has, and would stop them all.
    pub fn to_divide(self, calculator: &ResourceCalculator) -> Resources {
        let kinds =
            || (0..MAX_RESOURCE_TYPES).filter(|&k| self.dominant[k] > 0 && calculator.total[k] > 0);
        let mut amount = self.all;
        if kinds().count() < 2 {
            return amount;
        }
        let share: f64 =
            kinds().map(|k| self.dominant[k] as f64 / calculator.total[k] as f64).sum();
        // The margin is for a user who has the same share of two resources.
        if share > calculator.share(self.all) * (1.0 + 1e-9) {
            for kind in kinds() {
                amount[kind] = (share * calculator.total[kind] as f64).round() as u64;
            }
        }
        amount
    }
}

fn dominant_kind(amount: &Resources, basis: &Resources) -> usize {
    let times = |a: usize, b: usize| u128::from(amount[a]) * u128::from(basis[b]);
    let kinds = (0..MAX_RESOURCE_TYPES).filter(|&kind| basis[kind] > 0);
    let larger = |best, kind| if times(kind, best) > times(best, kind) { kind } else { best };
    kinds.reduce(larger).unwrap_or(Resources::MEMORY)
}
