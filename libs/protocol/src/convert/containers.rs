//! Converts asks, container statuses and node health between wire messages and records.

use spinnery_records::{
    Ask, ContainerStatus, ExitStatus, Location, NodeHealth, RequestKey, ResourceTypes, Timestamp,
};

use crate::{Exception, ExceptionClass, Typed, enumeration, field, known, wire};

impl Typed<Ask> for wire::ResourceRequest {
    fn encode(ask: &Ask, types: &ResourceTypes) -> Self {
        Self {
            priority: field(ask.key.priority),
            resource_name: Some(ask.location.name().to_owned()),
            capability: field(wire::Resource::encode(&ask.size, types)),
            num_containers: Some(i32::try_from(ask.count).unwrap_or(i32::MAX)),
            relax_locality: Some(ask.relax_locality),
            node_label_expression: ask.partition.as_deref().map(str::to_owned),
            allocation_request_id: Some(ask.key.request_id),
            ..Default::default()
        }
    }

    fn decode(&self, types: &ResourceTypes) -> Result<Ask, Exception> {
        let is_opportunistic =
            self.execution_type_request.execution_type() == wire::ExecutionType::OPPORTUNISTIC;
        if is_opportunistic && self.execution_type_request.enforce_execution_type() {
            return Err(ExceptionClass::INVALID_RESOURCE_REQUEST
                .with("Spinnery grants only guaranteed containers, not opportunistic ones"));
        }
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
            execution_type: spinnery_records::ExecutionType::Guaranteed,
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
        })
    }
}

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
