//! The generator's own account of who holds what, so that a fast wrong answer fails.

use anyhow::{Context, Result, ensure};
use spinnery_protocol::security::{ContainerToken, MasterKey};
use spinnery_protocol::{Typed, wire};
use spinnery_records::{ContainerId, ResourceTypes, Resources};

use super::nodes;
use crate::queues;

/// Every grant is checked against the books, and one token in so many against its key and grant.
const TOKENS_PER_CHECK: u64 = 16;

pub struct Books {
    key: MasterKey,
    types: ResourceTypes,
    node_size: Resources,
    by_node: Vec<Resources>,
    by_leaf: Vec<Resources>,
    held: Resources,
    pub granted: u64,
    pub containers: u64,
}

/// One master's page of them.
pub struct Holdings {
    leaf: usize,
    pub size: Resources,
    /// With the number of each one's node.
    containers: Vec<(ContainerId, usize)>,
    /// By the container's number.
    was_granted: Vec<bool>,
}

impl Holdings {
    pub fn new(leaf: usize, size: Resources) -> Self {
        Holdings { leaf, size, containers: Vec::new(), was_granted: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.containers.len()
    }
}

impl Books {
    pub fn new(key: MasterKey, nodes: usize, node_size: Resources) -> Self {
        Books {
            key,
            types: ResourceTypes::default(),
            node_size,
            by_node: vec![Resources::ZERO; nodes],
            by_leaf: vec![Resources::ZERO; queues::LEAVES],
            held: Resources::ZERO,
            granted: 0,
            containers: 0,
        }
    }

    pub fn enter(&mut self, holdings: &mut Holdings, container: &wire::Container) -> Result<()> {
        let (id, size) = (container.id.decode(), holdings.size);
        ensure!(container.resources.decode(&self.types)? == size, "{id} has the wrong size");
        // The epoch is in the upper bits.
        let number = id.number as u32 as usize;
        holdings.was_granted.resize(holdings.was_granted.len().max(number + 1), false);
        ensure!(!std::mem::replace(&mut holdings.was_granted[number], true), "{id} came twice");

        let node = nodes::number_of(container.node.host()).filter(|&it| it < self.by_node.len());
        let node = node.with_context(|| format!("{id} is on no node of ours"))?;
        self.by_node[node] += size;
        ensure!(self.by_node[node].fits_in(&self.node_size), "{id} over-commits its node");
        if self.granted.is_multiple_of(TOKENS_PER_CHECK) {
            let grant = ContainerToken::parse(container.token.identifier(), &self.types)?.0.grant;
            let is_its_own =
                (grant.id, grant.resources, grant.node) == (id, size, nodes::id_of(node));
            ensure!(is_its_own && self.key.signed(&container.token), "{id} has a bad token");
        }
        self.by_leaf[holdings.leaf] += size;
        self.held += size;
        (self.granted, self.containers) = (self.granted + 1, self.containers + 1);
        holdings.containers.push((id, node));
        Ok(())
    }

    /// Strikes out the container at this position among the master's.
    pub fn strike(&mut self, holdings: &mut Holdings, position: usize) -> ContainerId {
        let (id, node) = holdings.containers.swap_remove(position);
        self.by_node[node] -= holdings.size;
        self.by_leaf[holdings.leaf] -= holdings.size;
        self.held -= holdings.size;
        self.containers -= 1;
        id
    }

    pub fn fullness(&self) -> f64 {
        self.dominant_share(self.held)
    }

    /// What the worst-off leaf holds, as a part of its due of all that is held.
    pub fn least_share(&self) -> f64 {
        let part = |(leaf, &held)| self.dominant_share(held) / self.fullness() / queues::due(leaf);
        self.by_leaf.iter().enumerate().map(part).fold(f64::INFINITY, f64::min)
    }

    fn dominant_share(&self, held: Resources) -> f64 {
        let part = |kind: usize| held[kind] as f64 / self.node_size[kind] as f64;
        part(Resources::MEMORY).max(part(Resources::VCORES)) / self.by_node.len() as f64
    }
}
