//! Converts asks, container statuses, classes and node health between wire messages and records.

use protobuf::EnumOrUnknown;
use spinnery_records::{
    Ask, ContainerClass, ContainerStatus, ExecutionType, ExitStatus, Location, NodeHealth,
    RequestKey, ResourceTypes, Timestamp,
};

use crate::{Exception, Typed, enumeration, field, known, wire};

impl Typed<Ask> for wire::ResourceRequest {
    fn encode(ask: &Ask, types: &ResourceTypes) -> Self {
        let execution_type_request = unless_guaranteed(ask.execution_type).map(|execution_type| {
            wire::resource_request::ExecutionTypeRequest {
                execution_type: Some(execution_type),
                ..Default::default()
            }
        });
        Self {
            priority: field(ask.key.priority),
            resource_name: Some(ask.location.name().to_owned()),
            capability: field(wire::Resource::encode(&ask.size, types)),
            num_containers: Some(i32::try_from(ask.count).unwrap_or(i32::MAX)),
            relax_locality: Some(ask.relax_locality),
            node_label_expression: ask.partition.as_deref().map(str::to_owned),
            execution_type_request: execution_type_request.into(),
            allocation_request_id: Some(ask.key.request_id),
            ..Default::default()
        }
    }

    fn decode(&self, types: &ResourceTypes) -> Result<Ask, Exception> {
        Ok(Ask {
            key: RequestKey {
                priority: self.priority.decode(),
                request_id: self.allocation_request_id(),
            },
            location: self.resource_name.as_deref().map_or(Location::Anywhere, Location::parse),
            size: self.capability.decode(types)?,
            // Hadoop's own client lets its counts sink below zero.
            count: u32::try_from(self.num_containers()).unwrap_or(0),
            relax_locality: self.relax_locality(),
            partition: self.node_label_expression.as_deref().map(|label| label.trim().into()),
            execution_type: self.execution_type_request.execution_type().into(),
        })
    }
}

impl From<&ContainerStatus> for wire::ContainerStatus {
    fn from(status: &ContainerStatus) -> Self {
        Self {
            container_id: field(status.id),
            state: enumeration(status.state),
            diagnostics: Some(status.diagnostics.clone()),
            exit_status: Some(status.exit_status.0),
            execution_type: unless_guaranteed(status.execution_type),
            ..Default::default()
        }
    }
}

impl wire::ContainerStatus {
    pub fn decode(&self) -> Result<ContainerStatus, Exception> {
        Ok(ContainerStatus {
            id: self.container_id.decode(),
            state: known(self.state)?.into(),
            exit_status: ExitStatus(self.exit_status()),
            diagnostics: self.diagnostics.clone().unwrap_or_default(),
            execution_type: self.execution_type().into(),
        })
    }
}

/// Leaves the default out, since almost every container has it.
fn unless_guaranteed(execution_type: ExecutionType) -> Option<EnumOrUnknown<wire::ExecutionType>> {
    match execution_type {
        ExecutionType::Guaranteed => None,
        ExecutionType::Opportunistic => enumeration(execution_type),
    }
}

/// The type that the container's ApplicationMaster has asked for.
impl From<ContainerClass> for wire::ExecutionType {
    fn from(class: ContainerClass) -> Self {
        class.asked_as().into()
    }
}

/// Gives a message the two fields that together state a class. A peer that ignores our own field
/// still sees in which tier the container runs.
macro_rules! class_fields {
    ($($message:ty),+) => {$(
        impl $message {
            pub fn class(&self) -> ContainerClass {
                match self.execution_type().into() {
                    ExecutionType::Guaranteed => ContainerClass::Guaranteed,
                    ExecutionType::Opportunistic if self.is_best_effort() => {
                        ContainerClass::BestEffort
                    }
                    ExecutionType::Opportunistic => ContainerClass::Opportunistic,
                }
            }

            pub fn set_class(&mut self, class: ContainerClass) {
                self.execution_type = enumeration(class.runs_as());
                self.is_best_effort = (class == ContainerClass::BestEffort).then_some(true);
            }
        }
    )+};
}

class_fields!(
    wire::ContainerTokenIdentifier,
    wire::register_node_manager_request::NMContainerStatus
);

impl From<&NodeHealth> for wire::NodeHealthStatus {
    fn from(health: &NodeHealth) -> Self {
        Self {
            is_node_healthy: Some(health.is_healthy),
            health_report: Some(health.report.clone()),
            last_health_report_time: Some(health.checked_at.as_i64()),
            ..Default::default()
        }
    }
}

impl wire::NodeHealthStatus {
    pub fn decode(&self) -> NodeHealth {
        NodeHealth {
            is_healthy: self.is_node_healthy(),
            report: self.health_report().to_owned(),
            checked_at: Timestamp::from_i64(self.last_health_report_time()),
        }
    }
}
