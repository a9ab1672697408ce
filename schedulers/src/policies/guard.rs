//! The starvation guard: whoever has held nothing for `max-wait` goes first, and may reserve a node.

use spinnery_records::Timestamp;

use super::{TenantKey, max_wait};
use crate::Scheduler;
use crate::books::{AppKey, Child, PartitionKey};
use crate::engine::Timer;

#[derive(Clone, Copy, Default)]
pub(super) struct Guard {
    /// Since when the tenant has asked and held nothing.
    pub since: Option<Timestamp>,
    due: Option<Timestamp>,
    pub is_overdue: bool,
}

impl Scheduler {
    /// Starts or ends a tenant's wait, by what it holds now.
    pub(super) fn watch(&mut self, key: TenantKey) {
        let Guard { since, due, is_overdue } = self.policies.tenants[key].guard;
        let limit = self.policies.tenants[key].holder.and_then(|(child, partition)| {
            let account = self.account_of(child, partition);
            // A reservation may yet be cancelled, so only a container ends the wait.
            let is_waiting = account.used.is_zero() && !account.pending.is_zero();
            max_wait(&self.queues[self.parent_of(child).filter(|_| is_waiting)?].spec.ordering)
        });
        let before_restart = || self.policies.gap.as_mut()?.waits.remove(&key);
        let since = limit.map(|_| since.or_else(before_restart).unwrap_or(self.now).min(self.now));
        let next_due = since.zip(limit).map(|(since, limit)| since + limit);
        if next_due == due {
            return;
        }
        self.policies.tenants[key].guard = Guard { since, due: next_due, is_overdue };
        due.map(|at| self.agenda.timers.remove(&(at, Timer::Starve(key))));
        self.agenda.timers.extend(next_due.map(|at| (at, Timer::Starve(key))));
        if is_overdue {
            self.set_overdue(key, false);
        }
    }

    pub(crate) fn set_overdue(&mut self, key: TenantKey, is_overdue: bool) {
        let tenant = &mut self.policies.tenants[key];
        let was_overdue = std::mem::replace(&mut tenant.guard.is_overdue, is_overdue);
        self.policies.overdue =
            self.policies.overdue + usize::from(is_overdue) - usize::from(was_overdue);
        let Some((child, partition)) = tenant.holder else { return };
        self.cluster.partitions[partition].is_reserving_paused = false;
        for app in self.applications_beneath(child) {
            self.requests_of(app).into_iter().for_each(|slot| self.refile_request(slot));
            self.refile(app);
        }
    }

    /// The user of an application, and its queues, as far as they have waited for `max-wait`.
    pub(crate) fn overdue_above(
        &self,
        app: AppKey,
        partition: PartitionKey,
    ) -> impl Iterator<Item = Child> {
        let lineage =
            (self.policies.overdue > 0).then(|| self.lineage(self.applications[app].user));
        let is_overdue = move |child: &Child| {
            self.tenant(*child, partition).is_some_and(|it| it.guard.is_overdue)
        };
        lineage.into_iter().flatten().map(|(child, _)| child).filter(is_overdue)
    }

    /// Whether the guard speaks for an application, which it does for one container or reservation.
    pub(crate) fn is_guarded(&self, app: AppKey, partition: PartitionKey) -> bool {
        let holds_nothing = |child| self.account_of(child, partition).held().is_zero();
        self.overdue_above(app, partition).any(holds_nothing)
    }
}
