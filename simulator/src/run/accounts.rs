//! What each user and leaf queue held over time. These accounts are kept apart from any policy's
//! own ledger, and forget nothing, so that all policies are judged alike.

use std::ops::Range;

use spinnery_records::Resources;

use super::am::Load;
use super::series::Series;
use super::tenancy::{Fractions, Tenancy, fractions, ratio};
use crate::{Millis, Period, Scenario, UserOutcome};

/// The running sums of all users and leaf queues.
pub struct Accounts<'a> {
    tenancy: &'a Tenancy,
    scale: Scale,
    users: Vec<UserAccount>,
    leaves: Vec<LeafAccount>,
}

/// The cluster, as the measure of all amounts.
#[derive(Clone, Copy)]
struct Scale {
    capacity: Resources,
    /// How many resources are scheduled: memory, or vcores too.
    counted: usize,
}

#[derive(Clone, Default)]
struct UserAccount {
    load: Load,
    since: Millis,
    /// Each of these three is summed over seconds.
    used: Fractions,
    entitled: f64,
    waiting_tasks: f64,
}

#[derive(Clone, Default)]
struct LeafAccount {
    held: Resources,
    /// Its share of the cluster, how far that is above its static share, and how far below.
    shares: Series<3>,
}

/// The sums at the end of a run.
pub struct Totals {
    pub users: Vec<UserOutcome>,
    /// One for each leaf.
    pub timelines: Vec<Vec<Period>>,
    pub utilization: Fractions,
    pub efficiency: f64,
    pub task_seconds_waited: f64,
}

impl Scale {
    fn mean(self, fractions: Fractions) -> f64 {
        fractions[..self.counted].iter().sum::<f64>() / self.counted as f64
    }

    /// The share that a user would have alone: the most of `demand` that fits in `static_share`.
    fn alone(self, demand: Resources, static_share: Fractions) -> f64 {
        let demand = fractions(demand, self.capacity);
        let wanted = (0..self.counted).filter(|&kind| demand[kind] > 0.0);
        self.mean(demand) * wanted.map(|kind| static_share[kind] / demand[kind]).fold(1.0, f64::min)
    }
}

impl<'a> Accounts<'a> {
    pub fn new(scenario: &Scenario, tenancy: &'a Tenancy) -> Self {
        let counted = if scenario.counts_vcores() { 2 } else { 1 };
        Accounts {
            tenancy,
            scale: Scale { capacity: scenario.capacity(), counted },
            users: vec![UserAccount::default(); tenancy.users.len()],
            leaves: vec![LeafAccount::default(); tenancy.leaves.len()],
        }
    }

    /// Notes that one of a user's jobs has changed.
    pub fn replace(&mut self, user: usize, before: Load, after: Load, now: Millis) {
        self.accrue(user, now);
        let load = &mut self.users[user].load;
        load.held = load.held - before.held + after.held;
        load.pending = load.pending - before.pending + after.pending;
        load.waiting_tasks = load.waiting_tasks - before.waiting_tasks + after.waiting_tasks;
        let leaf = &mut self.leaves[self.tenancy.users[user].leaf];
        leaf.held = leaf.held - before.held + after.held;
    }

    fn accrue(&mut self, user: usize, now: Millis) {
        let scale = self.scale;
        let tenant = &self.tenancy.users[user];
        let account = &mut self.users[user];
        let seconds = (now - account.since).seconds();
        if seconds > 0.0 {
            let Load { held, pending, waiting_tasks } = account.load;
            for (used, part) in account.used.iter_mut().zip(fractions(held, scale.capacity)) {
                *used += part * seconds;
            }
            account.entitled += scale.alone(held + pending, tenant.static_share) * seconds;
            account.waiting_tasks += waiting_tasks as f64 * seconds;
            account.since = now;
        }
        let leaf = &mut self.leaves[tenant.leaf];
        let share = scale.mean(fractions(leaf.held, scale.capacity));
        let excess = share - scale.mean(self.tenancy.leaves[tenant.leaf].static_share);
        leaf.shares.extend_to(now, [share, excess.max(0.0), (-excess).max(0.0)]);
    }

    /// Adds up the accounts. `end` is later than `makespan` if jobs went on waiting in vain.
    pub fn close(mut self, end: Millis, makespan: Millis) -> Totals {
        (0..self.users.len()).for_each(|user| self.accrue(user, end));
        let total = |of: &dyn Fn(&UserAccount) -> f64| self.users.iter().map(of).sum::<f64>();
        let utilization =
            [0, 1].map(|kind| ratio(total(&|account| account.used[kind]), makespan.seconds()));
        let users = self.users.iter().zip(&self.tenancy.users).map(|(account, user)| UserOutcome {
            queue: self.tenancy.leaves[user.leaf].path.clone(),
            user: user.name.clone(),
            used_cluster_s: self.scale.mean(account.used),
            entitled_cluster_s: account.entitled,
        });
        Totals {
            users: users.collect(),
            timelines: self.timelines(),
            utilization,
            efficiency: self.scale.mean(utilization),
            task_seconds_waited: total(&|account| account.waiting_tasks),
        }
    }

    /// Each leaf's share over time. Nobody can say whose room a borrower took, so all who left some
    /// unused count as having lent in proportion.
    fn timelines(&self) -> Vec<Vec<Period>> {
        let means: Vec<Vec<_>> = self.leaves.iter().map(|leaf| leaf.shares.means()).collect();
        let static_shares =
            self.tenancy.leaves.iter().map(|leaf| self.scale.mean(leaf.static_share));
        let of_idle_queues = (1.0 - static_shares.sum::<f64>()).max(0.0);
        let lent_part = |period: usize| {
            let sum = |figure: usize| means.iter().map(|leaf| leaf[period].1[figure]).sum::<f64>();
            ratio(sum(1), sum(2) + of_idle_queues).min(1.0)
        };
        let lent_parts: Vec<f64> = (0..means.first().map_or(0, Vec::len)).map(lent_part).collect();
        let period =
            |((span, [held, borrowed, unused]), part): ((Range<Millis>, [f64; 3]), &f64)| Period {
                start: span.start,
                end: span.end,
                held,
                borrowed,
                lent: unused * part,
            };
        means
            .into_iter()
            .map(|leaf| leaf.into_iter().zip(&lent_parts).map(period).collect())
            .collect()
    }
}
