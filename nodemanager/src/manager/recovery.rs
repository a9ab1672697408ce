//! Recovers the applications, containers and cached files that the store says the last NodeManager
//! had.

use std::collections::{BTreeMap, BTreeSet};

use spinnery_conf::node::NodeManagerSettings;
use spinnery_records::{ContainerId, ContainerStatus, ExitStatus, NodeId, Timestamp};

use super::ContainerManager;
use crate::container::{EntryPoint, LOST};
use crate::localize::Localizer;
use crate::logs::LogManager;
use crate::stale_files::{InUse, StaleFiles};
use crate::state::{NodeState, StopReason};
use crate::store::records::SavedNode;
use crate::store::{Contents, Kind, SavedContainer};
use crate::{disks, now};

/// The last NodeManager's `node` record, or a new one. It gets a new marker if jobs are to run as
/// other users than before, so that the local directories are emptied.
pub fn earlier_node(settings: &NodeManagerSettings, saved: &Contents) -> SavedNode {
    // The record may be damaged, but the tokens and the directories say what matters of it.
    let rebuilt = || SavedNode {
        mark: settings
            .disks
            .local
            .iter()
            .find_map(|local| disks::read_marker(local))
            .unwrap_or_default(),
        port: (saved.containers.values().flat_map(|container| &container.launch).next_back())
            .map(|launch| launch.token.grant.node.port),
        ..Default::default()
    };
    let mut node = saved.node.clone().or_else(|| saved.is_used.then(rebuilt)).unwrap_or_default();
    // Files that were created as one user are of no use to jobs that now run as another.
    let owners = match settings.executor.linux.as_ref().map(|linux| &linux.local_user) {
        None => "by the NodeManager".to_owned(),
        Some(None) => "by each submitter".to_owned(),
        Some(Some(user)) => format!("by user {user}"),
    };
    if node.mark.split_once(' ').is_none_or(|(_, earlier)| earlier != owners) {
        node.mark = format!("{:016x} {owners}", fastrand::u64(..));
    }
    node
}

/// The containers that had been handed to a supervisor, and had not ended.
pub fn running(saved: &Contents) -> BTreeSet<ContainerId> {
    saved
        .containers
        .iter()
        .filter(|(_, container)| container.was_running())
        .map(|(&id, _)| id)
        .collect()
}

/// Restores the cache from the store, and lists the files on the disks that nothing uses.
pub async fn recover_files(
    saved: &mut Contents,
    localizer: &Localizer,
    stale_files: &StaleFiles,
    logs: &LogManager,
) {
    let resources = std::mem::take(&mut saved.resources);
    let in_use = InUse {
        entries: localizer.restore(resources, |id| saved.applications.contains_key(&id)),
        applications: saved.applications.keys().copied().collect(),
        containers: running(saved),
    };
    logs.note_earlier_run(&stale_files.cache_users().await, &in_use.containers);
    localizer.number_after(stale_files.survey(in_use).await);
}

impl ContainerManager {
    /// Fills the state from the store, and spawns the tasks of the containers that have not ended.
    /// Returns whether any are being stopped because the node's address was not `node` before.
    pub fn recover(&self, node: &NodeId, saved: Contents) -> bool {
        let Contents { applications, containers, .. } = saved;
        let unended = containers.values().filter(|container| container.is_unended());
        if !applications.is_empty() {
            tracing::info!(
                applications = applications.len(),
                containers = unended.clone().count(),
                "recovering"
            );
        }
        let has_moved = unended
            .flat_map(|container| &container.launch)
            .any(|request| request.token.grant.node != *node);

        let mut state = self.state.lock();
        for (id, record) in applications {
            self.services.application_resumed(id, &record.user, &record.service_data);
            state.application_or_insert(id, || self.start_application(id, record));
        }
        for (id, container) in containers {
            self.recover_container(&mut state, node, id, container);
        }
        has_moved
    }

    fn recover_container(
        &self,
        state: &mut NodeState,
        node: &NodeId,
        id: ContainerId,
        saved: SavedContainer,
    ) {
        let SavedContainer { launch, size, run, leader, stop, end, is_in_doubt } = saved;
        let lost =
            |why: &str| ContainerStatus::complete(id, LOST, format!("Container lost: {why}"));
        let damaged = || lost("its record in the NodeManager's store was damaged");
        let Some(request) = launch else {
            // All that is left to do is to refuse its token. Any record but the end is from a
            // removal that was cut short.
            match end.map(|end| Timestamp(end.spent_until_ms)) {
                Some(until) if until < now() => self.store.remove(Kind::End, id),
                Some(until) => state.remember(id, until, now()),
                None => state.complete(damaged(), now()),
            }
            if run.is_some() || size.is_some() || leader.is_some() || stop.is_some() {
                self.store.forget(id);
            }
            return;
        };
        let grant = &request.token.grant;
        state.remember(id, request.token.expires_at, now());
        let requests = state.add_recovered(grant.clone());
        if let Some(size) = size.filter(|size| size.grant.id == id) {
            state.remember(id, size.expires_at, now());
            state.update(size.grant);
        }
        let application = match (end, state.application(id.application())) {
            (Some(end), _) => {
                let status =
                    ContainerStatus::complete(id, ExitStatus(end.exit_status), end.diagnostics);
                return state.note_end(status, now());
            }
            (None, Some(application)) if !is_in_doubt => application,
            (None, _) => return state.complete(damaged(), now()),
        };
        let entry = match run {
            Some(run) => {
                state.admit_running(id, Timestamp(run.started_ms));
                EntryPoint::Reattach { run, leader }
            }
            // A power cut may have erased the record of its run.
            None if grant.granted_at < self.earliest_grant => {
                return state.complete(lost("its machine has restarted"), now());
            }
            None => EntryPoint::Launch(self.store.confirm_writes()),
        };
        if let Some(stop) = stop {
            let stop = StopReason {
                exit_status: ExitStatus(stop.exit_status),
                reason: stop.reason,
                is_eviction: stop.is_eviction,
            };
            state.stop([id], &stop);
        }
        if grant.node != *node {
            let reason = format!("Container killed as its node {} has become {node}", grant.node);
            tracing::warn!(container = %id, "{reason}");
            state.stop([id], &StopReason::new(ExitStatus::ABORTED, reason));
        }
        self.services.container_started(grant, &BTreeMap::new());
        self.containers.spawn(&application, request, requests, entry);
    }
}
