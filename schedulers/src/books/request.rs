//! What an application still waits for, where it would have it, and the room kept for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_records::{Ask, Location, RequestKey, Resources, Timestamp};

use super::{AppKey, Arrivals, ContainerKey, Lane, Node, NodeKey, PartitionKey, Shape};
use crate::collections::key;

key!(RequestSlot);
key!(ClaimKey);

/// One or more containers of one size.
pub(crate) struct Request {
    pub application: AppKey,
    pub purpose: Purpose,
    pub partition: PartitionKey,
    pub size: Resources,
    /// Stands for the part of `size` that the calculator counts.
    pub shape: Shape,
    pub count: u32,
    pub arrivals: Arrivals,
    pub places: Places,
    /// Never more than `count`.
    pub claims: Vec<ClaimKey>,
    /// When the request first passed over a node to wait for a closer one.
    pub waiting_since: Option<Timestamp>,
    /// The lanes that have room for its shape, but not where it may go. It stays out of them until
    /// one of its places gains room, or until `wake_at`.
    pub asleep_in: Vec<Lane>,
    pub wake_at: Option<Timestamp>,
}

/// Names a request within its application, in the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    /// What a running container is to grow by.
    Growth(ContainerKey),
    Containers(RequestKey),
}

/// A node held for one container of a request that does not fit yet.
pub(crate) struct Claim {
    pub request: RequestSlot,
    pub node: NodeKey,
    pub seniority: u64,
    /// Whether containers are being preempted for it. If not, it is a plain reservation.
    pub evicts: bool,
}

/// The hosts and racks that a request names, with how many containers it wants at each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Places {
    pub hosts: BTreeMap<Arc<str>, u32>,
    pub racks: BTreeMap<Arc<str>, RackAsk>,
    /// Whether a node in none of them will do.
    pub anywhere: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RackAsk {
    pub count: u32,
    /// False if only the named hosts in this rack will do.
    pub any_host: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Closeness {
    Host,
    Rack,
    Anywhere,
}

impl Request {
    pub fn unclaimed(&self) -> u32 {
        self.count.saturating_sub(self.claims.len() as u32)
    }
}

impl Places {
    pub fn only_host(host: Arc<str>) -> Self {
        Places { hosts: [(host, 1)].into(), racks: BTreeMap::new(), anywhere: false }
    }

    /// How many hosts and racks are named.
    pub fn len(&self) -> usize {
        self.hosts.len() + self.racks.len()
    }

    pub fn set(&mut self, ask: &Ask) {
        match (&ask.location, ask.count) {
            (Location::Anywhere, _) => self.anywhere = ask.relax_locality,
            (Location::Host(host), 0) => drop(self.hosts.remove(host)),
            (Location::Rack(rack), 0) => drop(self.racks.remove(rack)),
            (Location::Host(host), count) => drop(self.hosts.insert(host.clone(), count)),
            (Location::Rack(rack), count) => {
                self.racks.insert(rack.clone(), RackAsk { count, any_host: ask.relax_locality });
            }
        }
    }

    /// The racks in which any host will do.
    pub fn whole_racks(&self) -> impl Iterator<Item = &Arc<str>> {
        self.racks.iter().filter(|(_, ask)| ask.any_host).map(|(rack, _)| rack)
    }

    /// How close `node` is, if it will do at all.
    pub fn closeness(&self, node: &Node) -> Option<Closeness> {
        if self.hosts.contains_key(&node.id.host) {
            return Some(Closeness::Host);
        }
        match self.racks.get(&node.rack) {
            Some(ask) => ask.any_host.then_some(Closeness::Rack),
            None => self.anywhere.then_some(Closeness::Anywhere),
        }
    }

    /// Counts a container against its host and its rack.
    pub fn count_off(&mut self, host: &str, rack: &str) {
        match self.hosts.get_mut(host) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.hosts.remove(host)),
        }
        match self.racks.get_mut(rack) {
            Some(RackAsk { count: count @ 2.., .. }) => *count -= 1,
            _ => drop(self.racks.remove(rack)),
        }
    }

    /// Undoes [`Places::count_off`] for a container that was this close on `node`.
    pub fn count_in(&mut self, node: &Node, closeness: Closeness) {
        if closeness == Closeness::Host {
            let count = self.hosts.entry(node.id.host.clone()).or_default();
            *count = count.saturating_add(1);
        }
        if closeness != Closeness::Anywhere {
            let any_host = self.anywhere || closeness == Closeness::Rack;
            let ask = self.racks.entry(node.rack.clone()).or_insert(RackAsk { count: 0, any_host });
            ask.count = ask.count.saturating_add(1);
        }
    }
}

impl Default for Places {
    fn default() -> Self {
        Places { hosts: BTreeMap::new(), racks: BTreeMap::new(), anywhere: true }
    }
}
