//! Grants, resizes and releases containers.

use std::sync::Arc;

use spinnery_records::{ContainerGrant, ContainerId, Resources};

use crate::books::{
    Account, Closeness, Container, ContainerKey, NodeContainer, NodeKey, PartitionKey, Places,
    Presence, Purpose, RequestSlot, Stage,
};
use crate::measure::counted;
use crate::{Decision, Scheduler};

/// Each prints as the reason that Hadoop's `UpdateContainerError` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResizeError {
    #[error("INVALID_CONTAINER_ID")]
    UnknownContainer,
    #[error("UPDATE_OUTSTANDING_ERROR")]
    Outstanding,
    /// Above the maximum allocation, or larger in one resource and smaller in another.
    #[error("RESOURCE_OUTSIDE_ALLOWED_RANGE")]
    OutOfRange,
}

impl Scheduler {
    /// Frees a container's room, and returns what it was.
    pub fn release(&mut self, id: ContainerId) -> Option<ContainerGrant> {
        self.container_key(id).map(|key| self.release_container(key))
    }

    /// Like [`Scheduler::release`], but an application moves in line only once for all of its own.
    pub fn release_all(&mut self, ids: &[ContainerId]) -> Vec<ContainerGrant> {
        let mut grants = Vec::with_capacity(ids.len());
        for own in ids.chunk_by(|a, b| a.application() == b.application()) {
            let Some(app) = self.application(own[0].application()) else { continue };
            grants.extend(own.iter().filter_map(|&id| Some(self.strike(self.container_key(id)?))));
            self.refile(app);
        }
        grants
    }

    /// Releases a container of which its master never heard, and puts back the ask for it.
    pub fn release_and_ask_again(&mut self, id: ContainerId) -> Option<ContainerGrant> {
        let key = self.container_key(id)?;
        let container = &self.containers[key];
        let (app, purpose) = (container.application(), Purpose::Containers(container.request));
        let application = &self.applications[app];
        let is_wanted =
            application.stage != Stage::NoAttempt && application.attempt.id == id.attempt;
        if is_wanted && self.cluster.partitions.contains(container.asked_partition) {
            self.applications[app].master.is_awaited |= container.is_master;
            let slot = self.applications[app].requests.get(&purpose).copied();
            let node = &self.cluster.nodes[container.node];
            let (host, rack) = (Arc::clone(&node.id.host), Arc::clone(&node.rack));
            let closeness = container.closeness;
            match slot {
                Some(slot) => self.edit_request(slot, |request| {
                    request.count = request.count.saturating_add(1);
                    request.places.count_in(&host, &rack, closeness);
                }),
                None => {
                    let mut places = Places::unnamed(container.could_go_anywhere);
                    places.count_in(&host, &rack, closeness);
                    let partition = container.asked_partition;
                    self.open_request(app, purpose, partition, container.size(), 1, places);
                }
            }
        }
        Some(self.release_container(key))
    }

    /// Shrinks a container at once, or puts it in line to grow on its node. Either way a
    /// [`Decision::Resized`] follows.
    pub fn resize(&mut self, id: ContainerId, size: Resources) -> Result<(), ResizeError> {
        let key = self.container_key(id).ok_or(ResizeError::UnknownContainer)?;
        let container = &self.containers[key];
        let (app, node, before) = (container.application(), container.node, container.size());
        if self.growth_of(key).is_some() {
            return Err(ResizeError::Outstanding);
        }
        let maximum = self.maximum_allocation_in(self.applications[app].queue);
        if !size.fits_in(&maximum) {
            return Err(ResizeError::OutOfRange);
        }
        let size = self.normalize(size, maximum);
        if size.fits_in(&before) {
            self.set_size(key, size);
        } else if before.fits_in(&size) && !counted(self.plan.calculator, size - before).is_zero() {
            self.ask_to_grow(key, self.cluster.nodes[node].partition, size - before);
        } else {
            return Err(ResizeError::OutOfRange);
        }
        self.refile(app);
        Ok(())
    }

    /// Gives one container of a request, or the growth that it stands for, on `node`.
    pub(super) fn grant(&mut self, slot: RequestSlot, node: NodeKey) {
        let request = &self.requests[slot];
        let (app, size) = (request.application, request.size);
        match request.purpose {
            Purpose::Growth(container) => {
                self.set_size(container, self.containers[container].size() + size);
                self.close_request(slot);
            }
            Purpose::Containers(key) => {
                let application = &mut self.applications[app];
                let closeness = request.places.closeness(&self.cluster.nodes[node]);
                let container = Container {
                    id: application.attempt.mint_container_id(),
                    application: app,
                    node,
                    request: key,
                    size,
                    version: 0,
                    asked_partition: request.partition,
                    could_go_anywhere: request.places.anywhere,
                    closeness: closeness.unwrap_or(Closeness::Anywhere),
                    is_master: std::mem::take(&mut application.master.is_awaited),
                    granted_at: self.now,
                };
                self.count_grant(slot, container.closeness);
                let container = self.add_container(container);
                self.agenda.decisions.push(Decision::Grant(self.describe(container)));
                self.count_off(slot, node, closeness);
            }
        }
    }

    fn count_off(&mut self, slot: RequestSlot, node: NodeKey, closeness: Option<Closeness>) {
        let node = &self.cluster.nodes[node];
        let (host, rack) = (node.id.host.clone(), node.rack.clone());
        let (app, is_last) = (self.requests[slot].application, self.requests[slot].count == 1);
        self.edit_request(slot, |request| {
            request.count -= 1;
            request.places.count_off(&host, &rack);
            // A request with claims has waited already, and would never be seen to wait again.
            if closeness == Some(Closeness::Host) && request.claims.is_empty() {
                request.waiting_since = None;
            }
        });
        if !is_last {
            self.refile(app);
            if closeness != Some(Closeness::Anywhere) {
                self.cancel_misplaced_claims(slot);
            }
        }
    }

    pub(super) fn add_container(&mut self, container: Container) -> ContainerKey {
        let (app, node) = (container.application(), container.node);
        let (id, account) = (container.id(), Account::container(&container));
        let awaited_since = container.granted_at;
        let key = self.containers.insert(container);
        self.applications[app].containers.insert(id, key);
        self.cluster.edit_load(node, |node| {
            node.used += account.used;
            node.am_used += account.am_used;
            node.containers.push(NodeContainer {
                key,
                id,
                presence: Presence::Granted,
                awaited_since,
            });
        });
        self.charge(app, self.cluster.nodes[node].partition, &account);
        key
    }

    pub(super) fn release_container(&mut self, key: ContainerKey) -> ContainerGrant {
        let app = self.containers[key].application();
        let grant = self.strike(key);
        self.refile(app);
        grant
    }

    /// Takes a container off the books. Its application is still to be refiled.
    fn strike(&mut self, key: ContainerKey) -> ContainerGrant {
        let grant = self.describe(key);
        self.cancel_growth(key);
        self.preemptions.forget(grant.id);
        if grant.version > 0 {
            self.agenda.decisions.retain(|decision| !matches!(decision, Decision::Resized(resized) if resized.id == grant.id));
        }
        let container = self.containers.remove(key);
        let (app, node) = (container.application(), container.node);
        let (id, account) = (grant.id, Account::container(&container));
        self.applications[app].containers.remove(&id);
        self.count(app, |counts| counts.released += 1);
        self.cluster.edit_load(node, |node| {
            node.used -= account.used;
            node.am_used -= account.am_used;
            node.containers.retain(|container| container.key != key);
        });
        self.refund(app, self.cluster.nodes[node].partition, &account);
        self.note_freed(node);
        grant
    }

    fn growth_of(&self, key: ContainerKey) -> Option<RequestSlot> {
        let requests = &self.applications[self.containers[key].application()].requests;
        requests.get(&Purpose::Growth(key)).copied()
    }

    /// Drops a container's request to grow, and returns by how much it was.
    fn cancel_growth(&mut self, key: ContainerKey) -> Option<Resources> {
        let slot = self.growth_of(key)?;
        let growth = self.requests[slot].size;
        self.close_request(slot);
        Some(growth)
    }

    /// Takes a container's request to grow along to its node's new partition.
    pub(super) fn move_growth(&mut self, key: ContainerKey, partition: PartitionKey) {
        if let Some(growth) = self.cancel_growth(key) {
            self.ask_to_grow(key, partition, growth);
        }
    }

    fn ask_to_grow(&mut self, key: ContainerKey, partition: PartitionKey, growth: Resources) {
        let (application, node) = (self.containers[key].application(), self.containers[key].node);
        let places = Places::only_host(self.cluster.nodes[node].id.host.clone());
        self.open_request(application, Purpose::Growth(key), partition, growth, 1, places);
    }

    fn set_size(&mut self, key: ContainerKey, size: Resources) {
        let container = &mut self.containers[key];
        let before = Account::container(container);
        container.size = size;
        container.version = container.version.saturating_add(1);
        let (app, node) = (container.application(), container.node);
        let after = Account::container(container);
        self.cluster.edit_load(node, |node| {
            node.used = node.used - before.used + after.used;
            node.am_used = node.am_used - before.am_used + after.am_used;
        });
        let partition = self.cluster.nodes[node].partition;
        self.refund(app, partition, &before);
        self.charge(app, partition, &after);
        self.note_freed(node);
        self.agenda.decisions.push(Decision::Resized(self.describe(key)));
    }

    pub(crate) fn container_key(&self, id: ContainerId) -> Option<ContainerKey> {
        self.applications[self.application(id.application())?].containers.get(&id).copied()
    }

    pub(crate) fn describe(&self, key: ContainerKey) -> ContainerGrant {
        let container = &self.containers[key];
        let node = &self.cluster.nodes[container.node];
        // The label that was asked for may have been removed since.
        let asked = Some(container.asked_partition);
        let asked = asked.filter(|&partition| self.cluster.partitions.contains(partition));
        ContainerGrant {
            id: container.id(),
            node: node.id.clone(),
            user: self.users[self.applications[container.application()].user].name.clone(),
            resources: container.size(),
            request: container.request,
            partition: self.cluster.partitions[asked.unwrap_or(node.partition)].label.clone(),
            is_master: container.is_master,
            version: container.version,
            granted_at: container.granted_at,
        }
    }
}
