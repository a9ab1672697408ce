//! Encodes the node's status and its containers' as Hadoop's messages.

use std::sync::Arc;

use spinnery_conf::node::{Hardware, NodeManagerSettings};
use spinnery_protocol::wire::container_status::ContainerSubState;
use spinnery_protocol::wire::register_node_manager_request::NMContainerStatus;
use spinnery_protocol::{HADOOP_VERSION, Typed, enumeration, field, wire};
use spinnery_records::{ContainerUsage, NodeId, ResourceTypes, Resources};

use crate::health::HealthChecker;
use crate::lower_tier::LowerTierReport;
use crate::state::{Container, Measurement, Phase, SharedState};

/// Describes the node and its containers in Hadoop's messages.
pub struct StatusReporter {
    id: NodeId,
    web_port: u16,
    resource_types: ResourceTypes,
    hardware: Hardware,
    state: SharedState,
    health: Arc<HealthChecker>,
}

impl StatusReporter {
    pub fn new(
        settings: &NodeManagerSettings,
        id: NodeId,
        web_port: u16,
        state: SharedState,
        health: Arc<HealthChecker>,
    ) -> Self {
        StatusReporter {
            id,
            web_port,
            resource_types: settings.resource_types.clone(),
            hardware: settings.hardware.clone(),
            state,
            health,
        }
    }

    pub fn node_id(&self) -> &NodeId {
        &self.id
    }

    pub fn resource_types(&self) -> &ResourceTypes {
        &self.resource_types
    }

    fn amounts(&self, resources: &Resources) -> wire::Resource {
        wire::Resource::encode(resources, &self.resource_types)
    }

    /// The status for ApplicationMasters and other programs, which find a running container's usage
    /// among its attributes.
    pub fn status(&self, container: &Container) -> wire::ContainerStatus {
        let usage = container.usage().map(ContainerUsage::from);
        let attributes = usage.into_iter().flat_map(usage_attributes).collect();
        wire::ContainerStatus {
            container_attributes: attributes,
            ..self.status_without_usage(container)
        }
    }

    /// The status for the ResourceManager. That of an ended container has its last measurement and
    /// its peak.
    fn status_for_heartbeat(&self, container: &Container) -> wire::ContainerStatus {
        let usage =
            container.last_usage().map(|measurement| ContainerUsage::from(measurement).into());
        wire::ContainerStatus { usage: usage.into(), ..self.status_without_usage(container) }
    }

    fn status_without_usage(&self, container: &Container) -> wire::ContainerStatus {
        let phase = match container.phase() {
            Phase::Localizing | Phase::Scheduled => ContainerSubState::SCHEDULED,
            Phase::Running => ContainerSubState::RUNNING,
            Phase::Stopping => ContainerSubState::COMPLETING,
            Phase::Done => ContainerSubState::DONE,
        };
        wire::ContainerStatus {
            capability: field(self.amounts(&container.grant().resources)),
            container_sub_state: enumeration(phase),
            execution_type: enumeration(wire::ExecutionType::from(container.grant().class)),
            ..container.status().into()
        }
    }

    pub fn registration(&self) -> wire::RegisterNodeManagerRequest {
        let status = self.node_status(0);
        let hardware = &self.hardware;
        let state = self.state.lock();
        let known = state.containers().map(|container| {
            let grant = container.grant();
            let status = container.status();
            let mut known = NMContainerStatus {
                container_id: field(grant.id),
                container_state: enumeration(status.state),
                resource: field(self.amounts(&grant.resources)),
                priority: field(grant.request.priority),
                diagnostics: Some(status.diagnostics.clone()),
                container_exit_status: Some(status.exit_status.0),
                creation_time: Some(grant.granted_at.as_i64()),
                node_label_expression: Some(grant.partition.to_string()),
                version: Some(grant.version.cast_signed()),
                allocation_request_id: Some(grant.request.request_id),
                ..Default::default()
            };
            known.set_class(grant.class);
            known
        });
        let running = state.applications().filter(|application| !application.tasks().is_ending());
        wire::RegisterNodeManagerRequest {
            node_id: field(&self.id),
            http_port: Some(self.web_port.into()),
            physical_resource: field(
                self.amounts(&Resources::new(
                    hardware.memory_mb,
                    hardware.logical_processors.into(),
                )),
            ),
            resource: field(self.amounts(&state.capacity())),
            nm_version: Some(HADOOP_VERSION.to_owned()),
            container_statuses: known.collect(),
            running_applications: running.map(|application| application.id().into()).collect(),
            node_status: field(status),
            knows_tiers: Some(true),
            ..Default::default()
        }
    }

    /// The status for a heartbeat.
    pub fn node_status(&self, response_id: i32) -> wire::NodeStatus {
        let health = self.health.status();
        let state = self.state.lock();
        let grown = state.to_report().filter(|container| container.has_unreported_growth());
        let grown = grown.map(Container::grant).map(|grant| wire::Container {
            id: field(grant.id),
            resource: field(self.amounts(&grant.resources)),
            version: Some(grant.version.cast_signed()),
            ..Default::default()
        });
        // As in `ContainersMonitorImpl`, containers' CPU is in vcores and the machine's in cores.
        let vcores_per_core = self.hardware.vcores_per_core(state.capacity().vcores());
        let usages = state.containers().filter_map(Container::usage);
        let lower = state.containers().filter(|container| !container.grant().class.is_guaranteed());
        let waiting = state.containers().filter(|container| container.phase() == Phase::Scheduled);
        let lower_tier = state.lower_tier().report();
        let potential_slack = lower_tier.slack.is_none().then_some(lower_tier.potential_slack);
        wire::NodeStatus {
            containers_utilization: field(utilization(usages, vcores_per_core)),
            lower_tier_utilization: field(utilization(
                lower.filter_map(Container::usage),
                vcores_per_core,
            )),
            opportunistic_containers_status: field(queue_status(&lower_tier, waiting.count())),
            slack: lower_tier.slack.map(|slack| self.amounts(&slack)).into(),
            potential_slack: potential_slack.map(|slack| self.amounts(&slack)).into(),
            node_utilization: field(utilization([state.machine_usage()].into_iter(), 1.0)),
            node_id: field(&self.id),
            response_id: Some(response_id),
            containers_statuses: state
                .to_report()
                .map(|container| self.status_for_heartbeat(container))
                .collect(),
            node_health_status: field(&health),
            increased_containers: grown.collect(),
            ..Default::default()
        }
    }
}

/// What Apache's ResourceManager chooses the least loaded nodes by. `waiting` counts both tiers.
fn queue_status(
    lower_tier: &LowerTierReport,
    waiting: usize,
) -> wire::OpportunisticContainersStatus {
    let number = |count: usize| Some(i32::try_from(count).unwrap_or(i32::MAX));
    wire::OpportunisticContainersStatus {
        running_opport_containers: number(lower_tier.running),
        // Hadoop's `ContainerScheduler` sends whole gigabytes.
        opport_memory_used: Some(lower_tier.allocated.memory_mb().div_ceil(1024).cast_signed()),
        opport_cores_used: Some(lower_tier.allocated.vcores().try_into().unwrap_or(i32::MAX)),
        queued_opport_containers: number(lower_tier.queued),
        wait_queue_length: number(waiting),
        opport_queue_capacity: number(lower_tier.queue_capacity),
        ..Default::default()
    }
}

fn usage_attributes(usage: ContainerUsage) -> [wire::StringStringMap; 3] {
    let figures = [
        ("spinnery.used-memory-mb", usage.memory_mb.to_string()),
        ("spinnery.peak-memory-mb", usage.peak_memory_mb.to_string()),
        ("spinnery.used-cores", format!("{:.2}", usage.cores)),
    ];
    figures.map(|(key, value)| wire::StringStringMap {
        key: Some(key.to_owned()),
        value: Some(value),
        ..Default::default()
    })
}

/// Sums measurements up. `cpu_per_core` converts logical processors to the unit of the message.
fn utilization(
    measurements: impl Iterator<Item = Measurement> + Clone,
    cpu_per_core: f32,
) -> wire::ResourceUtilization {
    let megabytes = |bytes: fn(Measurement) -> u64| {
        let total: u64 = measurements.clone().map(|measurement| bytes(measurement) >> 20).sum();
        Some(i32::try_from(total).unwrap_or(i32::MAX))
    };
    wire::ResourceUtilization {
        pmem: megabytes(|measurement| measurement.physical_bytes),
        vmem: megabytes(|measurement| measurement.virtual_bytes),
        cpu: Some(
            measurements.fold(0.0, |sum, measurement| sum + measurement.cores) * cpu_per_core,
        ),
        ..Default::default()
    }
}
