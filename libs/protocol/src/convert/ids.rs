//! Converts ids and priorities between wire messages and records.
//!
//! Ids are unsigned here and signed in Java. The casts keep every bit, so any id that a peer sends
//! is returned to it unchanged.

use std::fmt::Write;

use spinnery_records::{ApplicationId, AttemptId, ContainerId, NodeId, Priority};

use crate::{Exception, ExceptionClass, field, wire};

/// The longest name that DNS allows.
const MAX_HOST_BYTES: usize = 255;

impl From<ApplicationId> for wire::ApplicationId {
    fn from(id: ApplicationId) -> Self {
        Self {
            id: Some(id.number.cast_signed()),
            cluster_timestamp: Some(id.cluster_timestamp.cast_signed()),
            ..Default::default()
        }
    }
}

impl wire::ApplicationId {
    pub fn decode(&self) -> ApplicationId {
        ApplicationId {
            cluster_timestamp: self.cluster_timestamp().cast_unsigned(),
            number: self.id().cast_unsigned(),
        }
    }
}

impl From<AttemptId> for wire::ApplicationAttemptId {
    fn from(id: AttemptId) -> Self {
        let number = Some(id.number.cast_signed());
        Self { application_id: field(id.application), attempt_id: number, ..Default::default() }
    }
}

impl wire::ApplicationAttemptId {
    pub fn decode(&self) -> AttemptId {
        self.application_id.decode().attempt(self.attempt_id().cast_unsigned())
    }
}

impl From<ContainerId> for wire::ContainerId {
    fn from(id: ContainerId) -> Self {
        let number = Some(id.number.cast_signed());
        Self { app_attempt_id: field(id.attempt), id: number, ..Default::default() }
    }
}

impl wire::ContainerId {
    pub fn decode(&self) -> ContainerId {
        ContainerId { attempt: self.app_attempt_id.decode(), number: self.id().cast_unsigned() }
    }
}

/// Formats `host:port` with one allocation. Each granted container needs several of these.
pub fn address(host: &str, port: u16) -> String {
    let mut address = String::with_capacity(host.len() + ":65535".len());
    let _ = write!(address, "{host}:{port}");
    address
}

impl From<&NodeId> for wire::NodeId {
    fn from(id: &NodeId) -> Self {
        Self { host: Some(id.host.to_string()), port: Some(id.port.into()), ..Default::default() }
    }
}

impl wire::NodeId {
    pub fn decode(&self) -> Result<NodeId, Exception> {
        let host = self.host();
        // A host name ends up in URLs, logs and a topology script's arguments.
        let is_plain = |c: char| c.is_alphanumeric() || "-_.:[]%".contains(c);
        let is_host = (1..=MAX_HOST_BYTES).contains(&host.len())
            && host.chars().all(is_plain)
            && !host.starts_with('-');
        match u16::try_from(self.port()) {
            Ok(port) if is_host => Ok(NodeId::new(host, port)),
            _ => Err(ExceptionClass::YARN.with("A node id needs a host name and a port number")),
        }
    }
}

impl From<Priority> for wire::Priority {
    fn from(priority: Priority) -> Self {
        Self { priority: Some(priority.0), ..Default::default() }
    }
}

impl wire::Priority {
    pub fn decode(&self) -> Priority {
        Priority(self.priority())
    }
}
