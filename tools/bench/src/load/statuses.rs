//! The containers of one simulated node, and what its heartbeats say of them.
//!
//! A running container's status is the same in every heartbeat, so it is encoded once and then only
//! copied. Otherwise the generator would take as much CPU as the daemon that it measures.

use std::rc::Rc;

use anyhow::Result;
use protobuf::{CodedOutputStream, Message};
use spinnery_protocol::wire::container_status::ContainerSubState;
use spinnery_protocol::wire::register_node_manager_request::NMContainerStatus;
use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::{ContainerId, ContainerUsage, ExitStatus, Resources};

use super::topology;

/// The number of the field `containers_statuses` in `NodeStatus`.
const CONTAINERS_FIELD: u32 = 3;
/// The fractions of their requests that containers use: the medians of Google's 2019 trace.
const MEMORY_USED: f64 = 0.49;
const VCORES_USED: f64 = 0.32;

/// A running container of a simulated node.
pub struct Container {
    pub id: ContainerId,
    /// The number of its application in the workload.
    pub application: usize,
    size: Resources,
    request_id: i64,
    is_guaranteed: bool,
    /// Its status as an encoded field of `NodeStatus`.
    status: Vec<u8>,
    fields: Rc<SizeFields>,
    /// Whether a heartbeat has said that it runs.
    is_reported: bool,
}

/// The containers of one simulated node, with their encoded statuses.
pub struct NodeContainers {
    /// The attributes that are the same for all containers of a node, encoded.
    attributes: Vec<u8>,
    /// The running containers by id, which is the order in which real nodes list them.
    running: Vec<Container>,
    allocated: Resources,
    /// The part of `allocated` that the applications of guaranteed queues hold.
    guaranteed: Resources,
    /// The encoded statuses of containers that have ended since the last heartbeat.
    ended: Vec<u8>,
}

/// The container statuses and the utilization for one heartbeat.
#[derive(Default)]
pub struct Statuses {
    /// Encoded fields of `NodeStatus`.
    pub encoded: Vec<u8>,
    pub utilization: wire::ResourceUtilization,
    /// Absent if the node does not reclaim.
    pub slack: Option<Resources>,
}

/// Whose NodeManager the heartbeats imitate. Each ResourceManager gets those of its own
/// implementation.
#[derive(Clone, Copy, PartialEq)]
pub enum StatusFormat {
    /// A status gives its resources twice, and names its host.
    Hadoop,
    /// A running container's status gives its usage.
    Spinnery,
}

/// The fields that are the same in the statuses of all containers of one size, encoded.
pub struct SizeFields {
    running: Vec<u8>,
    ended: Vec<u8>,
}

impl SizeFields {
    pub fn new(size: Resources, format: StatusFormat) -> Result<Self> {
        let resources = match format {
            StatusFormat::Hadoop => as_hadoop_encodes(size),
            StatusFormat::Spinnery => super::amounts(size),
        };
        let mut status = wire::ContainerStatus {
            state: enumeration(wire::ContainerState::C_COMPLETE),
            diagnostics: Some(String::new()),
            capability: field(resources),
            container_sub_state: enumeration(ContainerSubState::DONE),
            ..Default::default()
        };
        let ended = status.write_to_bytes()?;
        status.state = enumeration(wire::ContainerState::C_RUNNING);
        status.container_sub_state = enumeration(ContainerSubState::RUNNING);
        if format == StatusFormat::Spinnery {
            let memory_mb = (size.memory_mb() as f64 * MEMORY_USED) as u64;
            let cores = (size.vcores() as f64 * VCORES_USED) as f32;
            let usage = ContainerUsage { memory_mb, peak_memory_mb: memory_mb, cores };
            status.usage = field(usage);
        }
        Ok(SizeFields { running: status.write_to_bytes()?, ended })
    }
}

impl NodeContainers {
    pub fn new(node: usize, format: StatusFormat) -> Result<Self> {
        let attribute = |key: &str| wire::StringStringMap {
            key: Some(key.to_owned()),
            value: Some(topology::host(node)),
            ..Default::default()
        };
        let attributes = match format {
            StatusFormat::Hadoop => vec![attribute("HOST"), attribute("IPS")],
            StatusFormat::Spinnery => Vec::new(),
        };
        Ok(NodeContainers {
            attributes: wire::ContainerStatus {
                container_attributes: attributes,
                ..Default::default()
            }
            .write_to_bytes()?,
            running: Vec::new(),
            allocated: Resources::ZERO,
            guaranteed: Resources::ZERO,
            ended: Vec::new(),
        })
    }

    pub fn allocated(&self) -> Resources {
        self.allocated
    }

    pub fn guaranteed(&self) -> Resources {
        self.guaranteed
    }

    /// What the containers really use.
    pub fn used(&self) -> Resources {
        Resources::new(
            (self.allocated.memory_mb() as f64 * MEMORY_USED) as u64,
            (self.allocated.vcores() as f64 * VCORES_USED) as u64,
        )
    }

    /// The position of a container that the node may evict.
    pub fn last_in_lower_tier(&self) -> Option<usize> {
        self.running.iter().rposition(|container| !container.is_guaranteed)
    }

    pub fn position_of(&self, id: ContainerId) -> Option<usize> {
        self.running.iter().position(|container| container.id == id)
    }

    /// Whether there is a container at `position`, and a heartbeat has said that it runs.
    pub fn is_reported(&self, position: usize) -> bool {
        self.running.get(position).is_some_and(|container| container.is_reported)
    }

    pub fn start(
        &mut self,
        id: ContainerId,
        application: usize,
        size: Resources,
        request_id: i64,
        is_guaranteed: bool,
        fields: &Rc<SizeFields>,
    ) -> Result<()> {
        let mut status = Vec::new();
        encode(id, ExitStatus::UNSET.0, [&fields.running, &self.attributes], &mut status)?;
        let position = self.running.partition_point(|container| container.id < id);
        self.running.insert(
            position,
            Container {
                id,
                application,
                size,
                request_id,
                is_guaranteed,
                status,
                fields: Rc::clone(fields),
                is_reported: false,
            },
        );
        self.allocated += size;
        if is_guaranteed {
            self.guaranteed += size;
        }
        Ok(())
    }

    pub fn end(&mut self, position: usize, exit_status: i32) -> Result<Container> {
        let container = self.running.remove(position);
        self.allocated -= container.size;
        if container.is_guaranteed {
            self.guaranteed -= container.size;
        }
        let fields = [&container.fields.ended, &self.attributes];
        encode(container.id, exit_status, fields, &mut self.ended)?;
        Ok(container)
    }

    pub fn has_completions_to_report(&self) -> bool {
        !self.ended.is_empty()
    }

    /// Every running container, and each end once, as Hadoop's NodeManager reports them.
    pub fn report(&mut self) -> Statuses {
        let running_bytes: usize =
            self.running.iter().map(|container| container.status.len()).sum();
        // The node's own fields will follow.
        let mut encoded = Vec::with_capacity(running_bytes + self.ended.len() + 128);
        for container in &mut self.running {
            encoded.extend_from_slice(&container.status);
            container.is_reported = true;
        }
        encoded.append(&mut self.ended);
        let utilization = wire::ResourceUtilization {
            pmem: Some(self.used().memory_mb() as i32),
            vmem: Some(self.allocated.memory_mb() as i32),
            cpu: Some((self.allocated.vcores() as f64 * VCORES_USED) as f32),
            ..Default::default()
        };
        Statuses { encoded, utilization, slack: None }
    }

    /// The running containers, for registering with a ResourceManager that has taken over.
    pub fn known(&self) -> Vec<NMContainerStatus> {
        let describe = |container: &Container| NMContainerStatus {
            container_id: field(container.id),
            container_state: enumeration(wire::ContainerState::C_RUNNING),
            resource: field(super::amounts(container.size)),
            priority: field(wire::Priority { priority: Some(0), ..Default::default() }),
            diagnostics: Some(String::new()),
            allocation_request_id: Some(container.request_id),
            ..Default::default()
        };
        self.running.iter().map(describe).collect()
    }
}

/// Adds a status to `out`, as a field of `NodeStatus`. Its other `fields` are encoded already.
fn encode(
    id: ContainerId,
    exit_status: i32,
    fields: [&Vec<u8>; 2],
    out: &mut Vec<u8>,
) -> Result<()> {
    let status = wire::ContainerStatus {
        container_id: field(id),
        exit_status: Some(exit_status),
        ..Default::default()
    };
    let length = status.compute_size() as usize + fields[0].len() + fields[1].len();
    out.reserve(length + 4);
    let mut stream = CodedOutputStream::vec(out);
    stream.write_tag(CONTAINERS_FIELD, protobuf::rt::WireType::LengthDelimited)?;
    stream.write_raw_varint32(length as u32)?;
    status.write_to_with_cached_sizes(&mut stream)?;
    fields.into_iter().try_for_each(|bytes| stream.write_raw_bytes(bytes))?;
    Ok(stream.flush()?)
}

/// `ResourcePBImpl` gives memory and vcores twice: in their own fields, and by name.
fn as_hadoop_encodes(size: Resources) -> wire::Resource {
    let amount = |name: &str, value: u64, units: &str| wire::resource::ResourceInformation {
        key: Some(name.to_owned()),
        value: Some(value.cast_signed()),
        units: Some(units.to_owned()),
        type_: enumeration(wire::ResourceTypes::COUNTABLE),
        ..Default::default()
    };
    wire::Resource {
        memory: Some(size.memory_mb().cast_signed()),
        virtual_cores: Some(size.vcores() as i32),
        resource_value_map: vec![
            amount("memory-mb", size.memory_mb(), "Mi"),
            amount("vcores", size.vcores(), ""),
        ],
        ..Default::default()
    }
}
