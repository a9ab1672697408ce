//! The names and racks of simulated nodes. Each has a loopback address of its own.

use std::net::Ipv4Addr;

use spinnery_records::NodeId;

const FIRST_ADDRESS: u32 = Ipv4Addr::new(127, 1, 0, 0).to_bits();
pub const NODES_PER_RACK: usize = 40;

pub fn host(node: usize) -> String {
    Ipv4Addr::from_bits(FIRST_ADDRESS + node as u32).to_string()
}

pub fn id_of(node: usize) -> NodeId {
    NodeId::new(&host(node), 8041)
}

pub fn number_of(host: &str) -> Option<usize> {
    Some(host.parse::<Ipv4Addr>().ok()?.to_bits().checked_sub(FIRST_ADDRESS)? as usize)
}

pub fn rack_of(node: usize) -> usize {
    node / NODES_PER_RACK
}

pub fn rack_name(rack: usize) -> String {
    format!("/rack{rack}")
}

/// The file that Hadoop's `TableMapping` reads.
pub fn table(nodes: usize) -> String {
    (0..nodes).map(|node| format!("{} {}\n", host(node), rack_name(rack_of(node)))).collect()
}

/// Where HDFS would put a block: on one node, and on two in another rack. Only the first half of
/// each rack has data.
pub fn replicas(nodes: usize, rng: &mut fastrand::Rng) -> [usize; 3] {
    let racks = nodes / NODES_PER_RACK;
    let with_data = NODES_PER_RACK / 2;
    let first_rack = rng.usize(..racks);
    let second_rack = (first_rack + rng.usize(1..racks)) % racks;
    let second = rng.usize(..with_data);
    let third = (second + rng.usize(1..with_data)) % with_data;
    [
        first_rack * NODES_PER_RACK + rng.usize(..with_data),
        second_rack * NODES_PER_RACK + second,
        second_rack * NODES_PER_RACK + third,
    ]
}
