//! The settings that are in force after a refresh or a failover.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ResourceManagerSettings;
use crate::keys::{self, Refresh};
use crate::membership::{NodeLists, NodeSizes};
use crate::queues::cluster::SCHEDULER;
use crate::queues::{AllocationSizes, QueuePlan, Reservations, SchedulerKind};
use crate::site::YARN_SITE;
use crate::{Loaded, Origin, Problem, Severity, Site, resource_types};

impl ResourceManagerSettings {
    /// These settings, with the keys of one refresh read again from `site`. The result is to be
    /// used only if none of its problems is an error.
    ///
    /// The whole site is checked as at a start, so the problems name every misspelt key. The list
    /// of pending keys names every change that this refresh does not apply.
    pub fn refreshed(
        &self,
        site: &Site,
        refresh: Refresh,
    ) -> (Loaded<Self>, Vec<keys::PendingKey>) {
        let Loaded { settings: fresh, mut problems } = Self::load(site);
        let mut next = self.clone();
        match refresh {
            Refresh::Restart => {}
            Refresh::Queues => {
                problems.extend(self.why_queues_cannot_refresh(&fresh));
                next.plan = Arc::new(self.plan_with_queues_of(&fresh.plan));
            }
            Refresh::MaxPriority => {
                Arc::make_mut(&mut next.plan).maximum_priority = fresh.plan.maximum_priority;
            }
            Refresh::AdminAcls => {
                next.listed_admins = fresh.listed_admins.clone();
                next.set_user(self.user.clone());
            }
            Refresh::ServiceAcls => {
                // Turning authorization on or off needs a restart.
                if let (Some(policy), Some(fresh)) =
                    (&mut next.service_policy, &fresh.service_policy)
                {
                    policy.clone_from(fresh);
                }
            }
            Refresh::ProxyUsers => next.proxy_users = fresh.proxy_users.clone(),
            Refresh::Groups => next.groups = fresh.groups.clone(),
            Refresh::Nodes => {
                next.node_lists =
                    accept_independently(site.read(NodeLists::read_again), &mut problems)
            }
            Refresh::NodeSizes => {
                next.node_sizes = accept_independently(site.read(NodeSizes::read), &mut problems)
            }
        }
        if refresh != Refresh::Restart {
            next.values = self.values.merged(&fresh.values, |_, needs| needs == refresh);
            next.rest =
                self.rest.with_refreshed(&fresh.rest, |name| keys::refresh_of(name) == refresh);
        }
        let pending = next.values.differences(&fresh.values);
        (Loaded { settings: next, problems }, pending)
    }

    /// The settings with which a standby becomes active: those of `fresh`, except for its
    /// addresses, its identity and its store, which are in use already.
    pub fn after_failover(&self, fresh: Self) -> Self {
        let values = self.values.merged(&fresh.values, |name, _| !keys::is_fixed_at_start(name));
        let mut next = ResourceManagerSettings {
            security: self.security.clone(),
            renewal: fresh.renewal.or_else(|| self.renewal.clone()),
            addresses: self.addresses.clone(),
            listen: self.listen.clone(),
            max_frame_bytes: self.max_frame_bytes,
            recovery: self.recovery.clone(),
            rest: fresh.rest.with_refreshed(&self.rest, keys::is_fixed_at_start),
            values,
            ..fresh
        };
        next.set_user(self.user.clone());
        next
    }

    /// Why the queues in `fresh` cannot replace the running ones, if they cannot.
    fn why_queues_cannot_refresh(&self, fresh: &Self) -> Option<Problem> {
        let needs_restart = |key: &str| {
            let message =
                "changes only with a restart, and until then the queues cannot be refreshed";
            Some(Problem::error(&Origin::file(YARN_SITE), message).about(key))
        };
        if fresh.plan.kind != self.plan.kind {
            return needs_restart(SCHEDULER.name);
        }
        if fresh.resource_types != self.resource_types {
            return needs_restart(resource_types::TYPES.name);
        }
        // Without its file the Fair Scheduler has no limits and no access lists.
        let file = fresh.plan.watched_file.as_ref()?;
        (fresh.plan.kind == SchedulerKind::Fair && !file.exists()).then(|| {
            let origin = Origin::file(&file.display().to_string());
            Problem::error(&origin, "there is no allocation file; put it back")
        })
    }

    /// The plan `fresh`, except for the parts whose keys `-refreshQueues` does not apply.
    fn plan_with_queues_of(&self, fresh: &QueuePlan) -> QueuePlan {
        let running = &self.plan;
        let smallest_request = running.reservations.smallest_request;
        QueuePlan {
            calculator: running.calculator,
            allocation: AllocationSizes { maximum: fresh.allocation.maximum, ..running.allocation },
            reservations: Reservations { smallest_request, ..fresh.reservations },
            labels_enabled: running.labels_enabled,
            acls_enabled: running.acls_enabled,
            maximum_priority: running.maximum_priority,
            heartbeat_interval: running.heartbeat_interval,
            ..fresh.clone()
        }
    }
}

/// Takes a part of the settings that only its own errors can block, and turns all other errors into
/// warnings. An error in the queue files must not prevent decommissioning a node.
fn accept_independently<T>(part: Loaded<T>, problems: &mut Vec<Problem>) -> T {
    let own: BTreeSet<&Problem> = part.problems.iter().collect();
    problems.retain(|problem| !own.contains(problem));
    for problem in problems.iter_mut().filter(|problem| problem.is_error()) {
        problem.severity = Severity::Warning;
        problem.message += " (with this error the ResourceManager would not start again)";
    }
    problems.extend(part.problems);
    part.settings
}
