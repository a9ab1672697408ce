//! A NodeManager's heartbeat, as the ResourceManager reads it.
//!
//! A heartbeat lists every container of its node, each with its resources and attributes. As a tree
//! of messages that is about twenty allocations for each container, of which the ResourceManager
//! needs little more than the id and the state. So the list is read in place, and only the rest of
//! the request becomes a tree.

use protobuf::{Enum, Message};
use spinnery_records::{
    ApplicationId, AttemptId, ContainerId, ContainerState, ContainerStatus, ContainerUsage,
};

use crate::fields::Value::{Delimited, Integer};
use crate::fields::{Fields, Malformed};
use crate::rpc::Request;
use crate::wire;

/// For guessing how many containers a heartbeat lists, so that the lists seldom have to grow.
const SMALLEST_USUAL_STATUS_BYTES: usize = 56;
const MAX_PREALLOCATED: usize = 256;

/// The numbers of the fields that are read here. A test holds them against the generated code.
mod number {
    pub const REQUEST_STATUS: u64 = 1;
    pub const NODE_CONTAINERS: u64 = 3;
    pub const STATUS_ID: u64 = 1;
    pub const STATUS_STATE: u64 = 2;
    pub const STATUS_USAGE: u64 = 1000;
    pub const USAGE_MEMORY: u64 = 1;
    pub const USAGE_PEAK_MEMORY: u64 = 2;
    pub const USAGE_MILLICORES: u64 = 3;
    pub const CONTAINER_ATTEMPT: u64 = 2;
    pub const CONTAINER_NUMBER: u64 = 3;
    pub const ATTEMPT_APPLICATION: u64 = 1;
    pub const ATTEMPT_NUMBER: u64 = 2;
    pub const APPLICATION_NUMBER: u64 = 1;
    pub const APPLICATION_TIMESTAMP: u64 = 2;
}

/// A decoded `NodeHeartbeatRequest`, with its unfinished containers taken out into plain lists.
#[derive(Debug, Default, PartialEq)]
pub struct NodeHeartbeat {
    /// The request, with only those containers in its list that have ended or have no known state.
    pub request: wire::NodeHeartbeatRequest,
    /// The other containers, without their diagnostics and execution types.
    pub unfinished: Vec<ContainerStatus>,
    /// The measured use of the unfinished containers that have one.
    pub usage: Vec<(ContainerId, ContainerUsage)>,
}

impl Request for NodeHeartbeat {
    type Call = wire::NodeHeartbeatRequest;

    fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        let likely_count = (bytes.len() / SMALLEST_USUAL_STATUS_BYTES).min(MAX_PREALLOCATED);
        let mut heartbeat = NodeHeartbeat {
            request: wire::NodeHeartbeatRequest::new(),
            unfinished: Vec::with_capacity(likely_count),
            usage: Vec::with_capacity(likely_count),
        };
        let mut rest_of_request = Vec::with_capacity(64);
        let mut rest_of_status = Vec::with_capacity(256);
        let mut fields = Fields(bytes);
        while let Some(field) = fields.next()? {
            match (field.number, field.value) {
                (number::REQUEST_STATUS, Delimited(status)) => {
                    heartbeat.read_node_status(status, &mut rest_of_status)?;
                }
                _ => rest_of_request.extend_from_slice(field.encoded),
            }
        }
        heartbeat.request.merge_from_bytes(&rest_of_request)?;
        heartbeat.request.node_status.mut_or_insert_default().merge_from_bytes(&rest_of_status)?;
        Ok(heartbeat)
    }
}

impl NodeHeartbeat {
    /// Takes the unfinished containers, and adds every other field to `rest`.
    fn read_node_status(&mut self, bytes: &[u8], rest: &mut Vec<u8>) -> Result<(), Malformed> {
        let mut fields = Fields(bytes);
        while let Some(field) = fields.next()? {
            let is_taken = match (field.number, field.value) {
                (number::NODE_CONTAINERS, Delimited(status)) => self.take_if_unfinished(status)?,
                _ => false,
            };
            if !is_taken {
                rest.extend_from_slice(field.encoded);
            }
        }
        Ok(())
    }

    fn take_if_unfinished(&mut self, bytes: &[u8]) -> Result<bool, Malformed> {
        let mut id = None;
        let mut state = None;
        let mut usage = None;
        let mut fields = Fields(bytes);
        while let Some(field) = fields.next()? {
            match (field.number, field.value) {
                (number::STATUS_ID, Delimited(bytes)) => id = Some(read_container_id(bytes)?),
                (number::STATUS_STATE, Integer(value)) => {
                    state = wire::ContainerState::from_i32(value as i32).map(ContainerState::from);
                }
                (number::STATUS_USAGE, Delimited(bytes)) => usage = Some(read_usage(bytes)?),
                _ => {}
            }
        }
        let (Some(id), Some(state)) = (id, state) else { return Ok(false) };
        if state == ContainerState::Complete {
            return Ok(false);
        }
        self.unfinished.push(ContainerStatus { state, ..ContainerStatus::running(id) });
        self.usage.extend(usage.map(|usage| (id, usage)));
        Ok(true)
    }
}

impl From<ContainerUsage> for wire::container_status::Usage {
    fn from(usage: ContainerUsage) -> Self {
        Self {
            memory_mb: Some(usage.memory_mb),
            peak_memory_mb: Some(usage.peak_memory_mb),
            millicores: Some((usage.cores * 1000.0).round() as u32),
            ..Default::default()
        }
    }
}

fn read_usage(bytes: &[u8]) -> Result<ContainerUsage, Malformed> {
    let mut usage = ContainerUsage { memory_mb: 0, peak_memory_mb: 0, cores: 0.0 };
    let mut fields = Fields(bytes);
    while let Some(field) = fields.next()? {
        match (field.number, field.value) {
            (number::USAGE_MEMORY, Integer(value)) => usage.memory_mb = value,
            (number::USAGE_PEAK_MEMORY, Integer(value)) => usage.peak_memory_mb = value,
            (number::USAGE_MILLICORES, Integer(value)) => usage.cores = value as f32 / 1000.0,
            _ => {}
        }
    }
    Ok(usage)
}

fn read_container_id(bytes: &[u8]) -> Result<ContainerId, Malformed> {
    let mut attempt: &[u8] = &[];
    let mut number = 0;
    let mut fields = Fields(bytes);
    while let Some(field) = fields.next()? {
        match (field.number, field.value) {
            (number::CONTAINER_ATTEMPT, Delimited(bytes)) => attempt = bytes,
            (number::CONTAINER_NUMBER, Integer(value)) => number = value,
            _ => {}
        }
    }
    Ok(ContainerId { attempt: read_attempt_id(attempt)?, number })
}

fn read_attempt_id(bytes: &[u8]) -> Result<AttemptId, Malformed> {
    let mut application: &[u8] = &[];
    let mut number = 0;
    let mut fields = Fields(bytes);
    while let Some(field) = fields.next()? {
        match (field.number, field.value) {
            (number::ATTEMPT_APPLICATION, Delimited(bytes)) => application = bytes,
            (number::ATTEMPT_NUMBER, Integer(value)) => number = value as u32,
            _ => {}
        }
    }
    Ok(read_application_id(application)?.attempt(number))
}

fn read_application_id(bytes: &[u8]) -> Result<ApplicationId, Malformed> {
    let mut id = ApplicationId { cluster_timestamp: 0, number: 0 };
    let mut fields = Fields(bytes);
    while let Some(field) = fields.next()? {
        match (field.number, field.value) {
            (number::APPLICATION_NUMBER, Integer(value)) => id.number = value as u32,
            (number::APPLICATION_TIMESTAMP, Integer(value)) => id.cluster_timestamp = value,
            _ => {}
        }
    }
    Ok(id)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use spinnery_records::{ExitStatus, NodeId, ResourceTypes, Resources};

    use super::*;
    use crate::{Typed, field};

    fn container() -> impl Strategy<Value = (ContainerStatus, Option<ContainerUsage>)> {
        let id =
            any::<(u64, u32, u32, u64)>().prop_map(|(timestamp, application, attempt, number)| {
                let application =
                    ApplicationId { cluster_timestamp: timestamp, number: application };
                ContainerId { attempt: application.attempt(attempt), number }
            });
        let status = (id, any::<Option<(i32, String)>>()).prop_map(|(id, end)| match end {
            Some((code, text)) => ContainerStatus::complete(id, ExitStatus(code), text),
            None => ContainerStatus::running(id),
        });
        let usage = any::<(u64, u64, u8)>().prop_map(|(memory_mb, peak_memory_mb, quarters)| {
            ContainerUsage { memory_mb, peak_memory_mb, cores: f32::from(quarters) / 4.0 }
        });
        (status, prop::option::of(usage))
    }

    fn encode(status: &ContainerStatus, usage: Option<ContainerUsage>) -> wire::ContainerStatus {
        let host = wire::StringStringMap { key: Some("HOST".into()), ..Default::default() };
        let size = wire::Resource::encode(&Resources::new(1024, 1), &ResourceTypes::default());
        wire::ContainerStatus {
            capability: field(size),
            container_attributes: vec![host],
            usage: usage.map(Into::into).into(),
            ..status.into()
        }
    }

    fn request(containers: Vec<wire::ContainerStatus>) -> wire::NodeHeartbeatRequest {
        let status = wire::NodeStatus {
            node_id: field(&NodeId::new("host", 1)),
            response_id: Some(-7),
            containers_statuses: containers,
            node_utilization: field(wire::ResourceUtilization {
                cpu: Some(0.5),
                ..Default::default()
            }),
            ..Default::default()
        };
        let key = wire::MasterKey { key_id: Some(3), ..Default::default() };
        wire::NodeHeartbeatRequest {
            node_status: field(status),
            last_known_nm_token_master_key: field(key),
            ..Default::default()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_reads_what_the_generated_code_wrote(containers in prop::collection::vec(container(), 0..8)) {
            let mut expected = NodeHeartbeat::default();
            let mut ended = Vec::new();
            for (status, usage) in &containers {
                if status.state == ContainerState::Complete {
                    ended.push(encode(status, *usage));
                } else {
                    expected.unfinished.push(status.clone());
                    expected.usage.extend(usage.map(|usage| (status.id, usage)));
                }
            }
            expected.request = request(ended);
            let all = containers.iter().map(|(status, usage)| encode(status, *usage)).collect();
            let bytes = request(all).write_to_bytes().unwrap();
            prop_assert_eq!(NodeHeartbeat::read(&bytes), Ok(expected));
        }

        #[test]
        fn a_request_that_is_cut_short_in_its_status_is_refused(
            (status, usage) in container(),
            cut: prop::sample::Index,
        ) {
            let request = request(vec![encode(&status, usage)]);
            let bytes = request.write_to_bytes().unwrap();
            let length = 1 + cut.index(request.node_status.compute_size() as usize);
            prop_assert_eq!(NodeHeartbeat::read(&bytes[..length]), Err(Malformed));
        }
    }
}
