use spinnery_records::{
    Ask, ContainerStatus, ExitStatus, Location, NodeHealth, RequestKey, ResourceTypes, Timestamp,
};

use crate::{Exception, ExceptionClass, Typed, enumeration, field, known, wire};

impl Typed<Ask> for wire::Ask {
    fn encode(ask: &Ask, types: &ResourceTypes) -> Self {
        Self {
            priority: field(ask.key.priority),
            location: Some(ask.location.name().to_owned()),
            size: field(wire::Resources::encode(&ask.size, types)),
            count: Some(i32::try_from(ask.count).unwrap_or(i32::MAX)),
            relax_locality: Some(ask.relax_locality),
            partition: ask.partition.as_deref().map(str::to_owned),
            request_id: Some(ask.key.request_id),
            ..Default::default()
        }
    }

    fn decode(&self, types: &ResourceTypes) -> Result<Ask, Exception> {
        let is_opportunistic =
            self.execution.execution_type() == wire::ExecutionType::OPPORTUNISTIC;
        if is_opportunistic && self.execution.is_enforced() {
            return Err(ExceptionClass::INVALID_RESOURCE_REQUEST
                .with("Spinnery grants only guaranteed containers, not opportunistic ones"));
        }
        Ok(Ask {
            key: RequestKey { priority: self.priority.decode(), request_id: self.request_id() },
            location: self.location.as_deref().map_or(Location::Anywhere, Location::parse),
            size: self.size.decode(types)?,
            // Hadoop's own client lets its counts sink below zero.
            count: u32::try_from(self.count()).unwrap_or(0),
            relax_locality: self.relax_locality(),
            partition: self.partition.as_deref().map(|label| label.trim().into()),
        })
    }
}

impl From<&ContainerStatus> for wire::ContainerStatus {
    fn from(status: &ContainerStatus) -> Self {
        Self {
            id: field(status.id),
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
            id: self.id.decode(),
            state: known(self.state)?.into(),
            exit_status: ExitStatus(self.exit_status()),
            diagnostics: self.diagnostics.clone().unwrap_or_default(),
        })
    }
}

impl From<&NodeHealth> for wire::NodeHealth {
    fn from(health: &NodeHealth) -> Self {
        Self {
            is_healthy: Some(health.is_healthy),
            report: Some(health.report.clone()),
            checked_at: Some(health.checked_at.as_i64()),
            ..Default::default()
        }
    }
}

impl wire::NodeHealth {
    pub fn decode(&self) -> NodeHealth {
        NodeHealth {
            is_healthy: self.is_healthy(),
            report: self.report().to_owned(),
            checked_at: Timestamp::from_i64(self.checked_at()),
        }
    }
}
