//! Grants, resizes and releases containers.

use std::sync::Arc;

use spinnery_records::{ContainerGrant, ContainerId, Resources, Timestamp};

use crate::Decision;
use crate::state::{
    Account, Container, ContainerKey, LaunchStage, Locality, NodeContainer, NodeKey, PartitionKey,
    Places, Purpose, RequestSlot, Stage, State,
};

impl State {
    /// Gives one container of a request, or the growth that it stands for, on `node`.
    pub(super) fn grant(&mut self, slot: RequestSlot, node: NodeKey) -> Decision {
        let request = &self.records.requests[slot];
        let app = request.application;
        let size = request.size;
        match request.purpose {
            Purpose::Growth(container) => {
                let grown =
                    self.set_size(container, self.records.containers[container].size + size);
                self.close_request(slot);
                Decision::Resized(grown)
            }
            Purpose::Containers(key) => {
                let application = &mut self.records.applications[app];
                let locality = request.places.locality(&self.records.cluster.nodes[node]);
                let container = Container {
                    id: application.attempt.mint_container_id(),
                    application: app,
                    node,
                    request: key,
                    size,
                    version: 0,
                    asked_partition: request.partition,
                    could_go_anywhere: request.places.anywhere,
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
        let named = self.records.requests[slot].places.len();
        self.edit_request(slot, |request| {
            request.count -= 1;
            request.places.count_off(&host, &rack);
            // A request with reservations has waited already, and would never be seen to wait
            // again.
            if locality == Some(Locality::Host) && request.reservations.is_empty() {
                request.waiting_since = None;
            }
        });
        if is_last {
            return;
        }
        // Only the loss of a name can rule a node out, and only if no wider place allows it.
        let places = &self.records.requests[slot].places;
        let node = &self.records.cluster.nodes[key];
        if places.len() < named && !(places.anywhere && places.locality(node).is_some()) {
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
        self.count_survivor(application);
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
        let purpose = Purpose::Containers(container.request);
        let application = &self.records.applications[app];
        let is_wanted =
            application.stage != Stage::NoAttempt && application.attempt.id == container.id.attempt;
        if is_wanted && self.records.cluster.partitions.contains(container.asked_partition) {
            self.records.applications[app].am.is_awaited |= container.is_am;
            let slot = self.records.applications[app].requests.get(&purpose).copied();
            let node = &self.records.cluster.nodes[container.node];
            let host = Arc::clone(&node.id.host);
            let rack = Arc::clone(&node.rack);
            let locality = container.locality;
            match slot {
                Some(slot) => self.edit_request(slot, |request| {
                    request.count = request.count.saturating_add(1);
                    request.places.count_in(&host, &rack, locality);
                }),
                None => {
                    let mut places = Places::unnamed(container.could_go_anywhere);
                    places.count_in(&host, &rack, locality);
                    let partition = container.asked_partition;
                    self.open_request(app, purpose, partition, container.size, 1, places);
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
        let places = Places::only_host(self.records.cluster.nodes[node].id.host.clone());
        self.open_request(application, Purpose::Growth(key), partition, growth, 1, places);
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

    /// Notes that a container's token has gone out, unless it has come further already.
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

    /// It searches from the end, because the containers that change are mostly the newest.
    fn node_container_mut(&mut self, id: ContainerId) -> Option<&mut NodeContainer> {
        let key = self.container_key(id)?;
        let listed = &mut self.records.cluster.nodes[self.records.containers[key].node].containers;
        listed.iter_mut().rfind(|container| container.key == key)
    }
}
