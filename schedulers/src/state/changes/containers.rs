//! Grants, resizes and releases containers.

use std::sync::Arc;

use spinnery_records::{ContainerClass, ContainerGrant, ContainerId, Resources, Timestamp};

use crate::Decision;
use crate::state::{
    Account, AdmissionState, ClassChange, Container, ContainerKey, ContainerTier, LaunchStage,
    Locality, NodeContainer, NodeKey, PartitionKey, RequestSlot, RequestedLocations,
    SchedulerRequestKey, State,
};

impl State {
    /// Gives one container of a request, or the growth or promotion that it stands for, on `node`.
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
            SchedulerRequestKey::AutomaticPromotion(container) => {
                self.set_class(container, ContainerClass::Guaranteed, ClassChange::Automatic)
            }
            SchedulerRequestKey::Promotion(container) => {
                self.set_class(container, ContainerClass::Guaranteed, ClassChange::Requested)
            }
            scheduler_key @ SchedulerRequestKey::Containers(key, _) => {
                let tier = request.tier();
                let application = &mut self.records.applications[app];
                let locality = request.locations.locality(&self.records.cluster.nodes[node]);
                let container = Container {
                    id: application.attempt.next_container_id(),
                    application: app,
                    node,
                    request: key,
                    size,
                    class: scheduler_key.class_in(tier),
                    version: 0,
                    asked_partition: request.partition.guaranteed(),
                    could_go_anywhere: request.locations.anywhere,
                    locality: locality.unwrap_or(Locality::Anywhere),
                    is_am: std::mem::take(&mut application.am.is_awaited),
                    granted_at: self.records.now,
                };
                self.count_grant(slot, container.locality);
                let container = self.add_container(container);
                self.count_off(slot, node, locality);
                if let Some(&twin) =
                    self.records.applications[app].requests[tier.other()].get(&scheduler_key)
                {
                    let now = self.time();
                    self.records.requests[twin].arrivals.serve(now);
                    self.count_off(twin, node, locality);
                }
                if self.records.containers[container].is_am {
                    self.follow_promotions_of(app);
                } else {
                    self.follow_promotion(container);
                }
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
        let class = if grant.is_am { ContainerClass::Guaranteed } else { grant.class };
        let tier = ContainerTier::of(class);
        let capacity = match tier {
            ContainerTier::Guaranteed => self.records.cluster.nodes[node].guaranteed.capacity,
            ContainerTier::Lower => self.records.cluster.nodes[node].configured_capacity(),
        };
        let size = grant.resources.each_min(capacity);
        let key = self.add_container(Container {
            id: grant.id,
            application,
            node,
            request: grant.request,
            size,
            class,
            version: grant.version,
            asked_partition: self.partition_labelled(&grant.partition),
            could_go_anywhere: true,
            locality: Locality::Anywhere,
            is_am: grant.is_am,
            granted_at: grant.granted_at.min(self.records.now),
        });
        self.count_recovered(application, tier);
        self.follow_promotion(key);
        Some(size)
    }

    fn add_container(&mut self, container: Container) -> ContainerKey {
        let Container { id, application: app, node, granted_at: awaited_since, .. } = container;
        let key = self.records.containers.insert(container);
        self.records.applications[app].containers.insert(id, key);
        let listed = NodeContainer { key, id, launch_stage: LaunchStage::Granted, awaited_since };
        self.records.cluster.nodes[node].containers.push(listed);
        self.charge_container(key);
        self.review_if_overcommitted(node);
        key
    }

    /// Frees a container's room, and returns what it was.
    pub fn release_container(&mut self, key: ContainerKey) -> ContainerGrant {
        let grant = self.describe(key);
        self.cancel_growth(key);
        self.cancel_promotion(key);
        self.refund_container(key);
        let container = self.records.containers.remove(key);
        let app = container.application;
        self.records.applications[app].containers.remove(&grant.id);
        self.count(app, |counts| counts.released += 1);
        self.records.cluster.nodes[container.node].containers.retain(|listed| listed.key != key);
        self.note_freed(container.node, container.tier());
        grant
    }

    /// Adds a container to its node's load and to the accounts, in its tier.
    pub(super) fn charge_container(&mut self, key: ContainerKey) {
        let container = &self.records.containers[key];
        let Container { application: app, node, .. } = *container;
        let account = Account::container(container);
        let partition = self.partition_of(container);
        if partition.tier().is_lower() {
            self.start_using_lower_tier();
        }
        self.records.cluster.edit_load(node, partition.tier(), |load| {
            load.used += account.used;
            load.am_used += account.am_used;
            load.containers += 1;
        });
        self.charge(app, partition, &account);
    }

    /// The reverse of [`State::charge_container`].
    pub(super) fn refund_container(&mut self, key: ContainerKey) {
        let container = &self.records.containers[key];
        let Container { application: app, node, .. } = *container;
        let account = Account::container(container);
        let partition = self.partition_of(container);
        let mut was_overfull = false;
        self.records.cluster.edit_load(node, partition.tier(), |load| {
            was_overfull = partition.tier().is_lower() && !load.used.fits_in(&load.capacity);
            load.used -= account.used;
            load.am_used -= account.am_used;
            load.containers -= 1;
        });
        // Room that guaranteed containers have taken back leaves the lower tier only now.
        if was_overfull {
            self.watch_lower_tier_size(partition);
        }
        self.refund(app, partition, &account);
    }

    /// Puts back the ask that a container was granted for, if its attempt goes on.
    pub fn ask_again(&mut self, key: ContainerKey) {
        let container = &self.records.containers[key];
        let Container {
            application: app,
            size,
            locality,
            asked_partition,
            could_go_anywhere,
            is_am,
            ..
        } = *container;
        let execution_type = container.class.asked_as();
        let scheduler_key = SchedulerRequestKey::Containers(container.request, execution_type);
        let application = &mut self.records.applications[app];
        let is_wanted = application.admission_state != AdmissionState::NoAttempt
            && application.attempt.id == container.id.attempt;
        if !is_wanted || !self.records.cluster.partitions.contains(asked_partition) {
            return;
        }
        application.am.is_awaited |= is_am;
        let node = &self.records.cluster.nodes[container.node];
        let host = Arc::clone(&node.id.host);
        let rack = Arc::clone(&node.rack);
        for &tier in application.tiers_for(execution_type) {
            match self.records.applications[app].requests[tier].get(&scheduler_key) {
                Some(&slot) => self.edit_request(slot, |request| {
                    request.count = request.count.saturating_add(1);
                    request.locations.count_in(&host, &rack, locality);
                }),
                None => {
                    let mut locations = RequestedLocations::unnamed(could_go_anywhere);
                    locations.count_in(&host, &rack, locality);
                    let partition = asked_partition.in_tier(tier);
                    self.open_request(app, scheduler_key, partition, size, 1, locations);
                }
            }
        }
        if is_am {
            self.follow_promotions_of(app);
        }
    }

    /// Drops a container's request to grow, and returns by how much it was.
    pub(super) fn cancel_growth(&mut self, key: ContainerKey) -> Option<Resources> {
        let slot = self.growth_of(key)?;
        let growth = self.records.requests[slot].size;
        self.close_request(slot);
        Some(growth)
    }

    /// Asks for a container to grow, in its own tier.
    pub fn ask_to_grow(&mut self, key: ContainerKey, growth: Resources) {
        let partition = self.partition_of(&self.records.containers[key]);
        self.ask_on_node_of(key, SchedulerRequestKey::Growth(key), partition, growth);
    }

    /// Opens a request that only a running container's node can satisfy.
    pub(super) fn ask_on_node_of(
        &mut self,
        key: ContainerKey,
        scheduler_key: SchedulerRequestKey,
        partition: PartitionKey,
        size: Resources,
    ) -> RequestSlot {
        let Container { application, node, .. } = self.records.containers[key];
        let host = self.records.cluster.nodes[node].id.host.clone();
        let locations = RequestedLocations::only_host(host);
        self.open_request(application, scheduler_key, partition, size, 1, locations)
    }

    pub fn set_size(&mut self, key: ContainerKey, size: Resources) -> ContainerGrant {
        self.cancel_promotion(key);
        self.refund_container(key);
        let container = &mut self.records.containers[key];
        container.size = size;
        container.version = container.version.saturating_add(1);
        let node = container.node;
        let tier = container.tier();
        self.charge_container(key);
        self.note_freed(node, tier);
        self.follow_promotion(key);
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
