//! Taking back what the store says that the last NodeManager had.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_records::{ApplicationId, ContainerId, ContainerStatus, ExitStatus, Timestamp};

use crate::application::Application;
use crate::container::{Beginning, LOST, Launch, ContainerTask};
use crate::ledger::{NodeState, StopReason};
use crate::node::Node;
use crate::store::records::{SavedApplication, SavedNode};
use crate::store::{Contents, Kind, SavedContainer};
use crate::{disks, leftovers, now};

/// The node as it was, or as a new store begins.
pub fn earlier_node(settings: &NodeManagerSettings, saved: &Contents) -> SavedNode {
    // The record may be damaged, but the tokens and the directories say what matters of it.
    let rebuilt = || SavedNode {
        mark: settings.disks.local.iter().find_map(|it| disks::read_marker(it)).unwrap_or_default(),
        port: (saved.containers.values().flat_map(|it| &it.launch).next_back())
            .map(|launch| launch.token.grant.node.port),
        ..Default::default()
    };
    let mut node = saved.node.clone().or_else(|| saved.is_used.then(rebuilt)).unwrap_or_default();
    // Files that were made as one user are of no use to jobs that now run as another.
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

pub fn running(saved: &Contents) -> BTreeSet<ContainerId> {
    saved.containers.iter().filter(|(_, it)| it.was_running()).map(|(&id, _)| id).collect()
}

/// Fills the books from the store, and has the containers' lives go on.
pub async fn take_back(node: &Arc<Node>, saved: Contents) {
    let running = running(&saved);
    let Contents { applications, containers, resources, .. } = saved;
    let entries = node.localizer.restore(node, resources, |id| applications.contains_key(&id));
    let claims = leftovers::Claims {
        entries,
        applications: applications.keys().copied().collect(),
        containers: running,
    };
    node.localizer.number_after(leftovers::survey(node, claims).await);

    let unended = containers.values().filter(|container| container.is_unended()).count();
    if !applications.is_empty() {
        tracing::info!(applications = applications.len(), containers = unended, "taking back");
    }
    if fill_ledger(node, applications, containers) {
        // The ResourceManager still counts them as another node's.
        node.await_stops().await;
    }
}

/// Says whether any containers are being stopped because the node had another address before.
fn fill_ledger(
    node: &Arc<Node>,
    applications: BTreeMap<ApplicationId, SavedApplication>,
    containers: BTreeMap<ContainerId, SavedContainer>,
) -> bool {
    let mut ledger = node.ledger();
    for (id, record) in applications {
        node.services.application_resumed(id, &record.user, &record.service_data);
        ledger.applications.insert(id, Application::begin(node, id, record));
    }
    let mut unended = containers.values().filter(|it| it.is_unended()).flat_map(|it| &it.launch);
    let has_moved = unended.any(|launch| launch.token.grant.node != node.id);
    for (id, container) in containers {
        resume(node, &mut ledger, id, container);
    }
    has_moved
}

fn resume(node: &Arc<Node>, ledger: &mut NodeState, id: ContainerId, saved: SavedContainer) {
    let SavedContainer { launch, size, run, leader, stop, end, is_in_doubt } = saved;
    let lost = |why: &str| ContainerStatus::complete(id, LOST, format!("Container lost: {why}"));
    let damaged = || lost("its record in the NodeManager's store was damaged");
    let Some(launch) = launch else {
        // Only its token is left to refuse. Any other record is of a removal that was cut short.
        match end.map(|end| Timestamp(end.spent_until_ms)) {
            Some(until) if until < now() => node.store.remove(Kind::End, id),
            Some(until) => ledger.remember(id, until, now()),
            None => ledger.complete(damaged(), now()),
        }
        if run.is_some() || size.is_some() || leader.is_some() || stop.is_some() {
            node.store.forget(id);
        }
        return;
    };
    let Launch { token, context, .. } = &launch;
    ledger.remember(id, token.expires_at, now());
    let orders = ledger.admit(token.grant.clone());
    if let Some(size) = size.filter(|size| size.grant.id == id) {
        ledger.remember(id, size.expires_at, now());
        ledger.containers.entry(id).and_modify(|container| container.resize(size.grant));
    }
    let application = match (end, ledger.applications.get(&id.application())) {
        (Some(end), _) => {
            let status =
                ContainerStatus::complete(id, ExitStatus(end.exit_status), end.diagnostics);
            return ledger.note_end(status, now());
        }
        (None, Some(application)) if !is_in_doubt => Arc::clone(application),
        (None, _) => return ledger.complete(damaged(), now()),
    };
    let beginning = match run {
        Some(run) => {
            ledger.take_room(id, true);
            let leases = node.localizer.lease_present(node, &application, &context.resources);
            Beginning::Running { run, leader, leases }
        }
        // A power cut may have taken the record of its run.
        None if token.grant.granted_at < node.spent_before => {
            return ledger.complete(lost("its machine has restarted"), now());
        }
        None => Beginning::Stored(node.store.confirm_writes()),
    };
    let moved = (token.grant.node != node.id).then(|| {
        let old = &token.grant.node;
        let reason = format!("Container killed as its node {old} has become {}", node.id);
        tracing::warn!(container = %id, "{reason}");
        StopReason::new(ExitStatus::ABORTED, reason)
    });
    if let Some(stop) = stop.map(|it| StopReason::new(ExitStatus(it.exit_status), it.reason)).or(moved) {
        ledger.containers.entry(id).and_modify(|container| container.stop(&stop));
    }
    node.services.container_started(&token.grant, &BTreeMap::new());
    let life = ContainerTask {
        node: Arc::clone(node),
        application: Arc::clone(&application),
        id,
        may_run_again: !launch.retry.is_never(),
    };
    application.tasks.spawn(life.run(launch, orders, beginning));
}
