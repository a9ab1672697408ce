//! Grants, resizes and releases containers.

use std::sync::Arc;

use spinnery_records::{ContainerGrant, ContainerId, Resources, Timestamp};

use crate::Decision;
use crate::state::{
    Account, AdmissionState, Container, ContainerKey, LaunchStage, Locality, NodeContainer,
    NodeKey, PartitionKey, RequestSlot, RequestedLocations, SchedulerRequestKey, State,
};

impl State {
    /// Gives one container of a request, or the growth that it stands for, on `node`.
    pub(super) fn grant(&mut self, slot: RequestSlot, node: NodeKey) -> Decision {
        let request = &self.records.requests[slot];
        let app = request.application;
        let size = request.size;
        match request.scheduler_key {
            SchedulerRequestKey::Growth(container) => {
                let grown =
                    self.set_size(container, self.records.containers[container].size + size);
                self.close_request(slot);
                Decision::Resized(grown)
            }
            SchedulerRequestKey::Containers(key) => {
                let application = &mut self.records.applications[app];
                let locality = request.locations.locality(&self.records.cluster.nodes[node]);
                let container = Container {
                    id: application.attempt.next_container_id(),
                    application: app,
                    node,
                    request: key,
                    size,
                    version: 0,
                    asked_partition: request.partition,
                    could_go_anywhere: request.locations.anywhere,
                    locality: locality.unwrap_or(Locality::Anywhere),
                    is_am: std::mem::take(&mut application.am.is_awaited),
                    granted_at: self.records.now,
                };
                self.count_grant(slot, container.locality);
                let container = self.add_container(container);
                self.count_off(slot, node, locality);
                Decision::Grant(self.describe(container))
            }
        }
    }

    fn count_off(&mut self, slot: RequestSlot, key: NodeKey, locality: Option<Locality>) {
        let node = &self.records.cluster.nodes[key];
        let host = node.id.host.clone();
        let rack = node.rack.clone();
        let is_last = self.records.requests[slot].count == 1;
        let named = self.records.requests[slot].locations.len();
        self.edit_request(slot, |request| {
            request.count -= 1;
            request.locations.count_off(&host, &rack);
            // A grant on a preferred host restarts the locality delay. A request with reservations
            // is exempt: it has waited already, and nothing would start its delay again.
            if locality == Some(Locality::Host) && request.reservations.is_empty() {
                request.waiting_since = None;
            }
        });
        if is_last {
            return;
        }
        // A reserved node can only become unacceptable if the request has just lost a host or rack,
        // and no wider location allows the node.
        let locations = &self.records.requests[slot].locations;
        let node = &self.records.cluster.nodes[key];
        if locations.len() < named && !(locations.anywhere && locations.locality(node).is_some()) {
            self.cancel_misplaced_reservations(slot);
        }
    }

    /// Records a container that a node reports, whether or not it fits, and returns its size.
    pub fn adopt(&mut self, grant: &ContainerGrant) -> Option<Resources> {
        let application = self.application(grant.id.application())?;
        let node = self.records.cluster.node(&grant.node)?;
        if self.container_key(grant.id).is_some() {
            return None;
        }
        let size = grant.resources.each_min(self.records.cluster.nodes[node].capacity);
        self.add_container(Container {
            id: grant.id,
            application,
            node,
            request: grant.request,
            size,
            version: grant.version,
            asked_partition: self.partition_labelled(&grant.partition),
            could_go_anywhere: true,
            locality: Locality::Anywhere,
            is_am: grant.is_am,
            granted_at: grant.granted_at.min(self.records.now),
        });
        self.count_recovered(application);
        Some(size)
    }

    fn add_container(&mut self, container: Container) -> ContainerKey {
        let app = container.application;
        let node = container.node;
        let id = container.id;
        let account = Account::container(&container);
        let awaited_since = container.granted_at;
        let key = self.records.containers.insert(container);
        self.records.applications[app].containers.insert(id, key);
        self.records.cluster.edit_load(node, |node| {
            node.used += account.used;
            node.am_used += account.am_used;
            node.containers.push(NodeContainer {
                key,
                id,
                launch_stage: LaunchStage::Granted,
                awaited_since,
            });
        });
        self.charge(app, self.records.cluster.nodes[node].partition, &account);
        self.review_if_overcommitted(node);
        key
    }

    /// Frees a container's room, and returns what it was.
    pub fn release_container(&mut self, key: ContainerKey) -> ContainerGrant {
        let grant = self.describe(key);
        self.cancel_growth(key);
        let container = self.records.containers.remove(key);
        let app = container.application;
        let node = container.node;
        let id = grant.id;
        let account = Account::container(&container);
        self.records.applications[app].containers.remove(&id);
        self.count(app, |counts| counts.released += 1);
        self.records.cluster.edit_load(node, |node| {
            node.used -= account.used;
            node.am_used -= account.am_used;
            node.containers.retain(|container| container.key != key);
        });
        self.refund(app, self.records.cluster.nodes[node].partition, &account);
        self.note_freed(node);
        grant
    }

    /// Puts back the ask that a container was granted for, if its attempt goes on.
    pub fn ask_again(&mut self, key: ContainerKey) {
        let container = &self.records.containers[key];
        let app = container.application;
        let scheduler_key = SchedulerRequestKey::Containers(container.request);
        let application = &self.records.applications[app];
        let is_wanted = application.admission_state != AdmissionState::NoAttempt
            && application.attempt.id == container.id.attempt;
        if is_wanted && self.records.cluster.partitions.contains(container.asked_partition) {
            self.records.applications[app].am.is_awaited |= container.is_am;
            let slot = self.records.applications[app].requests.get(&scheduler_key).copied();
            let node = &self.records.cluster.nodes[container.node];
            let host = Arc::clone(&node.id.host);
            let rack = Arc::clone(&node.rack);
            let locality = container.locality;
            match slot {
                Some(slot) => self.edit_request(slot, |request| {
                    request.count = request.count.saturating_add(1);
                    request.locations.count_in(&host, &rack, locality);
                }),
                None => {
                    let mut locations = RequestedLocations::unnamed(container.could_go_anywhere);
                    locations.count_in(&host, &rack, locality);
                    let partition = container.asked_partition;
                    self.open_request(app, scheduler_key, partition, container.size, 1, locations);
                }
            }
        }
    }

    /// Drops a container's request to grow, and returns by how much it was.
    fn cancel_growth(&mut self, key: ContainerKey) -> Option<Resources> {
        let slot = self.growth_of(key)?;
        let growth = self.records.requests[slot].size;
        self.close_request(slot);
        Some(growth)
    }

    /// Takes a container's request to grow along to its node's new partition.
    pub(super) fn move_growth(&mut self, key: ContainerKey, partition: PartitionKey) {
        if let Some(growth) = self.cancel_growth(key) {
            self.ask_to_grow(key, partition, growth);
        }
    }

    pub fn ask_to_grow(&mut self, key: ContainerKey, partition: PartitionKey, growth: Resources) {
        let application = self.records.containers[key].application;
        let node = self.records.containers[key].node;
        let locations =
            RequestedLocations::only_host(self.records.cluster.nodes[node].id.host.clone());
        self.open_request(
            application,
            SchedulerRequestKey::Growth(key),
            partition,
            growth,
            1,
            locations,
        );
    }

    pub fn set_size(&mut self, key: ContainerKey, size: Resources) -> ContainerGrant {
        let container = &mut self.records.containers[key];
        let before = Account::container(container);
        container.size = size;
        container.version = container.version.saturating_add(1);
        let app = container.application;
        let node = container.node;
        let after = Account::container(container);
        self.records.cluster.edit_load(node, |node| {
            node.used = node.used - before.used + after.used;
            node.am_used = node.am_used - before.am_used + after.am_used;
        });
        let partition = self.records.cluster.nodes[node].partition;
        self.refund(app, partition, &before);
        self.charge(app, partition, &after);
        self.note_freed(node);
        self.describe(key)
    }

    /// Notes that a container's token has been sent, unless it has reached a later stage.
    pub fn await_launch(&mut self, id: ContainerId, now: Timestamp) {
        if let Some(container) = self.node_container_mut(id)
            && container.launch_stage == LaunchStage::Granted
        {
            container.launch_stage = LaunchStage::Awaited;
            container.awaited_since = container.awaited_since.max(now);
        }
    }

    pub fn set_launch_stage(&mut self, id: ContainerId, launch_stage: LaunchStage) {
        if let Some(container) = self.node_container_mut(id) {
            container.launch_stage = launch_stage;
        }
    }

    /// A container's entry in its node's list. The search starts at the end, because the containers
    /// that change are mostly the newest.
    fn node_container_mut(&mut self, id: ContainerId) -> Option<&mut NodeContainer> {
        let key = self.container_key(id)?;
        let listed = &mut self.records.cluster.nodes[self.records.containers[key].node].containers;
        listed.iter_mut().rfind(|container| container.key == key)
    }
}
