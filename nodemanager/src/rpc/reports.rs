//! The node and its containers, as messages.

use spinnery_protocol::wire::container_status::ContainerSubState;
use spinnery_protocol::wire::register_node_manager_request::NMContainerStatus;
use spinnery_protocol::{HADOOP_VERSION, Typed, enumeration, field, wire};
use spinnery_records::{ContainerUsage, Resources};

use crate::health;
use crate::ledger::Container;
use crate::monitor::Measurement;
use crate::node::Node;

fn amounts(node: &Node, resources: &Resources) -> wire::Resource {
    wire::Resource::encode(resources, &node.settings.resource_types)
}

/// For ApplicationMasters and other programs, which find the container's usage among its
/// attributes.
pub fn status(node: &Node, container: &Container) -> wire::ContainerStatus {
    let usage = container.usage.map(ContainerUsage::from);
    let attributes = usage.into_iter().flat_map(usage_attributes).collect();
    wire::ContainerStatus {
        container_attributes: attributes,
        ..status_without_usage(node, container)
    }
}

fn status_for_heartbeat(node: &Node, container: &Container) -> wire::ContainerStatus {
    let usage = container.usage.map(|reading| ContainerUsage::from(reading).into());
    wire::ContainerStatus { usage: usage.into(), ..status_without_usage(node, container) }
}

fn status_without_usage(node: &Node, container: &Container) -> wire::ContainerStatus {
    let phase = match container.processes {
        _ if container.has_ended() => ContainerSubState::DONE,
        _ if container.is_stopping() => ContainerSubState::COMPLETING,
        Some(_) => ContainerSubState::RUNNING,
        None => ContainerSubState::SCHEDULED,
    };
    wire::ContainerStatus {
        capability: field(amounts(node, &container.grant.resources)),
        container_sub_state: enumeration(phase),
        ..(&container.status).into()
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

fn utilization(
    readings: impl Iterator<Item = Measurement> + Clone,
    cpu_per_core: f32,
) -> wire::ResourceUtilization {
    let megabytes = |bytes: fn(Measurement) -> u64| {
        let total: u64 = readings.clone().map(|reading| bytes(reading) >> 20).sum();
        Some(i32::try_from(total).unwrap_or(i32::MAX))
    };
    wire::ResourceUtilization {
        pmem: megabytes(|reading| reading.physical_bytes),
        vmem: megabytes(|reading| reading.virtual_bytes),
        cpu: Some(readings.fold(0.0, |sum, reading| sum + reading.cores) * cpu_per_core),
        ..Default::default()
    }
}

pub fn registration(node: &Node) -> wire::RegisterNodeManagerRequest {
    let status = node_status(node, 0);
    let hardware = &node.settings.hardware;
    let ledger = node.ledger();
    let known =
        ledger.containers.values().map(|Container { grant, status, .. }| NMContainerStatus {
            container_id: field(grant.id),
            container_state: enumeration(status.state),
            resource: field(amounts(node, &grant.resources)),
            priority: field(grant.request.priority),
            diagnostics: Some(status.diagnostics.clone()),
            container_exit_status: Some(status.exit_status.0),
            creation_time: Some(grant.granted_at.as_i64()),
            node_label_expression: Some(grant.partition.to_string()),
            version: Some(grant.version.cast_signed()),
            allocation_request_id: Some(grant.request.request_id),
            ..Default::default()
        });
    let running = ledger.applications.values().filter(|it| !it.tasks.is_ending());
    wire::RegisterNodeManagerRequest {
        node_id: field(&node.id),
        http_port: Some(node.web_port.into()),
        physical_resource: field(amounts(
            node,
            &Resources::new(hardware.memory_mb, hardware.logical_processors.into()),
        )),
        resource: field(amounts(node, &ledger.capacity)),
        nm_version: Some(HADOOP_VERSION.to_owned()),
        container_statuses: known.collect(),
        running_applications: running.map(|application| application.id.into()).collect(),
        node_status: field(status),
        ..Default::default()
    }
}

pub fn node_status(node: &Node, response_id: i32) -> wire::NodeStatus {
    let health = health::verdict(node);
    let ledger = node.ledger();
    let grown = ledger.to_report().filter(|container| container.has_unreported_growth);
    let grown = grown.map(|Container { grant, .. }| wire::Container {
        id: field(grant.id),
        resource: field(amounts(node, &grant.resources)),
        version: Some(grant.version.cast_signed()),
        ..Default::default()
    });
    // As in `ContainersMonitorImpl`, containers' CPU is in vcores and the machine's in cores.
    let hardware = &node.settings.hardware;
    let cores = (hardware.logical_processors * hardware.cpu_percentage) as f32 / 100.0;
    let usages = ledger.containers.values().filter_map(|container| container.usage);
    wire::NodeStatus {
        containers_utilization: field(utilization(usages, ledger.capacity.vcores() as f32 / cores)),
        node_utilization: field(utilization([ledger.machine_usage].into_iter(), 1.0)),
        node_id: field(&node.id),
        response_id: Some(response_id),
        containers_statuses: ledger
            .to_report()
            .map(|container| status_for_heartbeat(node, container))
            .collect(),
        node_health_status: field(&health),
        increased_containers: grown.collect(),
        ..Default::default()
    }
}
