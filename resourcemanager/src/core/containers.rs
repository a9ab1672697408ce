//! A container from its grant to its end.

use std::time::Duration;

use spinnery_records::{
    ApplicationId, ContainerGrant, ContainerId, ContainerStatus, ExitStatus, NodeId, Resources,
};
use spinnery_schedulers::Decision;
use tracing::{info, warn};

use super::application::{Completion, Live, live};
use super::attempts::may_be_nodes_fault;
use super::nodes::Presence;
use super::timers::Timer;
use super::{Core, Effect};

/// One node's unlaunched containers are looked through at most this often.
const LAUNCH_CHECK_SPACING: Duration = Duration::from_millis(250);
const RELEASED: &str = "Container released by application";

impl Core {
    pub(super) fn place(&mut self) {
        if self.awaits_nodes {
            return self.scheduler.catch_up(self.now);
        }
        let mut decisions = Vec::new();
        loop {
            self.scheduler.schedule(self.now, &mut decisions);
            self.effects
                .extend(self.scheduler.take_trials().into_iter().map(Box::new).map(Effect::Try));
            // Only a kill frees room, for which it is worth going round again.
            let frees_room = decisions.iter().any(|decision| matches!(decision, Decision::Kill(_)));
            // Kills come last: one may end an attempt that has a grant in this same round.
            decisions.sort_by_key(|decision| matches!(decision, Decision::Kill(_)));
            decisions.drain(..).for_each(|decision| self.apply(decision));
            if !frees_room {
                return;
            }
        }
    }

    fn apply(&mut self, decision: Decision) {
        match decision {
            Decision::Grant(grant) => self.grant(grant),
            Decision::Resized(grant) => self.resized(grant),
            Decision::Warn(id) => {
                live(&mut self.applications, id.application()).map(|live| live.warned.insert(id));
            }
            Decision::Withdraw(id) => {
                live(&mut self.applications, id.application()).map(|live| live.warned.remove(&id));
            }
            Decision::Kill(id) => self.preempt(id),
            Decision::Notice(notice) => warn!("{}", notice.escape_debug()),
        }
    }

    fn grant(&mut self, grant: ContainerGrant) {
        let Some(application) = self.applications.get_mut(&grant.id.application()) else { return };
        let (Some(live), Some(node)) = (&mut application.live, self.nodes.get_mut(&grant.node))
        else {
            return;
        };
        application.meter.record(self.now, grant.resources, Resources::ZERO);
        self.counters.count_grant(self.now);
        node.containers.set(grant.id, Presence::Granted);
        live.nodes.insert(node.registration);
        if grant.is_master {
            self.launch_master(grant);
        } else {
            if live.dialogue.granted.is_empty() {
                self.effects.push(Effect::NewsFor(grant.id.application()));
            }
            live.dialogue.granted.push(grant.id);
        }
    }

    /// Starts the clock on a container whose token has gone out.
    pub(super) fn await_launch(&mut self, grant: &ContainerGrant) {
        let Some(node) = self.nodes.get_mut(&grant.node) else { return };
        if node.containers.get(grant.id) == Some(Presence::Granted) {
            node.containers.set(grant.id, Presence::Awaited(self.now));
        }
        if node.launch_check.is_none() {
            let due = *node.launch_check.insert(self.now + self.settings.launch_expiry);
            self.timers.set(due, Timer::NodeDeadline(node.id.clone()));
        }
    }

    pub(super) fn is_awaited(&self, grant: &ContainerGrant) -> bool {
        let presence = self.nodes.get(&grant.node).and_then(|node| node.containers.get(grant.id));
        matches!(presence, Some(Presence::Awaited(_)))
    }

    pub(super) fn expire_unlaunched(&mut self, id: &NodeId) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        if node.launch_check.take_if(|due| *due <= self.now).is_none() {
            return;
        }
        let dues = node.containers.iter().filter_map(|(container, presence)| match presence {
            Presence::Awaited(since) => Some((container, since + self.settings.launch_expiry)),
            _ => None,
        });
        let (expired, waiting): (Vec<_>, Vec<_>) = dues.partition(|&(_, due)| due <= self.now);
        if let Some(next) = waiting.iter().map(|&(_, due)| due).min() {
            let due = *node.launch_check.insert(next.max(self.now + LAUNCH_CHECK_SPACING));
            self.timers.set(due, Timer::NodeDeadline(id.clone()));
        }
        for (container, _) in expired {
            self.abort(container, "Container expired since it was unused");
        }
    }

    pub(super) fn preempt(&mut self, id: ContainerId) {
        let Some(grant) = self.scheduler.container(id) else { return };
        info!("preempted {id}");
        self.scheduler.count_preemption(id);
        self.effects.push(Effect::NewsFor(id.application()));
        if let Some(application) = self.applications.get_mut(&id.application()) {
            application.meter.preemptions.count(grant.resources, grant.is_master);
            application.meter.preempted +=
                grant.resources.times(self.now.0.saturating_sub(grant.granted_at.0));
        }
        self.end_container(ContainerStatus::complete(
            id,
            ExitStatus::PREEMPTED,
            "Container preempted by scheduler",
        ));
    }

    /// Takes back what a master gives up. The workers that it knows of go together, which is cheaper.
    pub(super) fn release(&mut self, application: ApplicationId, mut ids: Vec<ContainerId>) {
        let Some(Live { dialogue, .. }) = live(&mut self.applications, application) else { return };
        let is_known_worker = |id: &mut ContainerId| {
            self.scheduler.is_master(*id) == Some(false)
                && dialogue.granted.binary_search(id).is_err()
        };
        let workers: Vec<_> = ids.extract_if(.., is_known_worker).collect();
        let grants = self.scheduler.release_all(&workers);
        grants.iter().for_each(|grant| self.clear_books(grant));
        let completions = grants.into_iter().map(|ContainerGrant { id, node, .. }| Completion {
            node,
            status: ContainerStatus::complete(id, ExitStatus::ABORTED, RELEASED),
        });
        if let Some(live) = live(&mut self.applications, application) {
            live.completed.extend(completions);
        }
        for id in ids {
            match self.scheduler.is_master(id) {
                Some(_) => self.abort(id, RELEASED),
                None => self.note_early_release(id),
            }
        }
    }

    pub(super) fn abort(&mut self, id: ContainerId, reason: &str) {
        self.end_container(ContainerStatus::complete(id, ExitStatus::ABORTED, reason));
    }

    /// Takes the container back, and tells whom it concerns how it ended.
    pub(super) fn end_container(&mut self, status: ContainerStatus) {
        let id = status.id;
        let Some(live) = live(&mut self.applications, id.application()) else { return };
        // The master has counted on a container that it never saw, and will not ask for it again.
        if let Ok(unseen) = live.dialogue.granted.binary_search(&id) {
            live.dialogue.granted.remove(unseen);
            if let Some(grant) = self.scheduler.release_and_ask_again(id) {
                self.clear_books(&grant);
            }
            return;
        }
        let Some(is_master) = self.scheduler.is_master(id) else { return };
        if is_master && may_be_nodes_fault(status.exit_status) {
            self.avoid_host_of(id);
        }
        let Some(grant) = self.take_back(id) else { return };
        let completion = Completion { node: grant.node, status };
        if is_master {
            self.master_ended(&completion.status);
            self.nodes.forget([completion]);
        } else if let Some(live) =
            super::application::live(&mut self.applications, id.application())
        {
            live.completed.push(completion);
        }
    }

    /// Frees the container's room, and has its node stop it if it may be running.
    pub(super) fn take_back(&mut self, id: ContainerId) -> Option<ContainerGrant> {
        let grant = self.scheduler.release(id)?;
        self.clear_books(&grant);
        Some(grant)
    }

    fn clear_books(&mut self, grant: &ContainerGrant) {
        let id = grant.id;
        if let Some(application) = self.applications.get_mut(&id.application())
            && let Some(live) = &mut application.live
        {
            application.meter.record(self.now, Resources::ZERO, grant.resources);
            live.resizing.remove(&id);
            live.warned.remove(&id);
        }
        // A node that has reported the end goes on doing so until it is told to forget it.
        if let Some(node) = self.nodes.get_mut(&grant.node)
            && node.containers.get(id) != Some(Presence::Ended)
            && let Some(Presence::Running | Presence::Awaited(_)) = node.containers.remove(id)
        {
            node.outbox.next().stop.push(id);
        }
    }
}
