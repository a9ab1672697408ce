//! The hosts and racks that a request prefers or requires.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use spinnery_records::{Ask, Location};

use super::Node;

/// A map by host or rack name. It is hashed, because a search looks up every node that it
/// considers.
type ByName<T> = IndexMap<Arc<str>, T, FxBuildHasher>;

/// The hosts and racks that a request names, with how many containers it wants at each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RequestedLocations {
    pub hosts: ByName<u32>,
    pub racks: ByName<RackAsk>,
    /// Whether a node in none of them will do.
    pub anywhere: bool,
    /// See [`RequestedLocations::take_widenings`].
    widenings: Vec<Location>,
}

/// How many containers a request wants in one rack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RackAsk {
    pub count: u32,
    /// False if only the named hosts in this rack will do.
    pub any_host: bool,
}

/// How close a node is to what a request names: Hadoop's node-local, rack-local and off-switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Locality {
    Host,
    Rack,
    Anywhere,
}

impl RequestedLocations {
    /// Locations without any host or rack. If `anywhere` is set any node will do, and otherwise
    /// none.
    pub fn unnamed(anywhere: bool) -> Self {
        RequestedLocations {
            hosts: ByName::default(),
            racks: ByName::default(),
            anywhere,
            widenings: Vec::new(),
        }
    }

    pub fn only_host(host: Arc<str>) -> Self {
        RequestedLocations {
            hosts: ByName::from_iter([(host, 1)]),
            ..RequestedLocations::unnamed(false)
        }
    }

    /// How many hosts and racks are named.
    pub fn len(&self) -> usize {
        self.hosts.len() + self.racks.len()
    }

    pub fn set(&mut self, ask: &Ask) {
        match &ask.location {
            Location::Host(host) => self.set_host(host, ask.count),
            Location::Rack(rack) => {
                self.set_rack(rack, RackAsk { count: ask.count, any_host: ask.relax_locality });
            }
            Location::Anywhere => {
                if ask.relax_locality && !self.anywhere {
                    self.widenings.push(Location::Anywhere);
                }
                self.anywhere = ask.relax_locality;
            }
        }
    }

    fn set_host(&mut self, host: &Arc<str>, count: u32) {
        if count == 0 {
            self.hosts.swap_remove(host);
        } else if self.hosts.insert(Arc::clone(host), count).is_none() {
            self.widenings.push(Location::Host(Arc::clone(host)));
        }
    }

    fn set_rack(&mut self, rack: &Arc<str>, ask: RackAsk) {
        let before = match ask.count {
            0 => self.racks.swap_remove(rack),
            _ => self.racks.insert(Arc::clone(rack), ask),
        };
        let was_whole = before.map(|before| before.any_host);
        if ask.count > 0 && ask.any_host && was_whole != Some(true) {
            self.widenings.push(Location::Rack(Arc::clone(rack)));
        } else if ask.count == 0 && was_whole == Some(false) {
            // The rack's other hosts were ruled out, and are now as good as any.
            self.widenings.push(Location::Anywhere);
        }
    }

    /// The locations at which more nodes are acceptable than at the last call. Failed searches
    /// there have to be repeated.
    pub fn take_widenings(&mut self) -> Vec<Location> {
        std::mem::take(&mut self.widenings)
    }

    /// The racks in which any host will do.
    pub fn whole_racks(&self) -> impl Iterator<Item = &Arc<str>> {
        self.racks.iter().filter(|(_, ask)| ask.any_host).map(|(rack, _)| rack)
    }

    /// How close `node` is, if it will do at all.
    pub fn locality(&self, node: &Node) -> Option<Locality> {
        if self.hosts.contains_key(&node.id.host) {
            return Some(Locality::Host);
        }
        match self.racks.get(&node.rack) {
            Some(ask) => ask.any_host.then_some(Locality::Rack),
            None => self.anywhere.then_some(Locality::Anywhere),
        }
    }

    /// Subtracts a granted container from the counts of its host and its rack.
    pub fn count_off(&mut self, host: &Arc<str>, rack: &Arc<str>) {
        if let Some(&count) = self.hosts.get(host) {
            self.set_host(host, count - 1);
        }
        if let Some(&ask) = self.racks.get(rack) {
            self.set_rack(rack, RackAsk { count: ask.count - 1, ..ask });
        }
    }

    /// Undoes [`RequestedLocations::count_off`] for a container that was this close.
    pub fn count_in(&mut self, host: &Arc<str>, rack: &Arc<str>, locality: Locality) {
        if locality == Locality::Host {
            let count = self.hosts.get(host).copied().unwrap_or(0);
            self.set_host(host, count.saturating_add(1));
        }
        if locality != Locality::Anywhere {
            let any_host = self.anywhere || locality == Locality::Rack;
            let ask = self.racks.get(rack).copied().unwrap_or(RackAsk { count: 0, any_host });
            self.set_rack(rack, RackAsk { count: ask.count.saturating_add(1), ..ask });
        }
    }
}

impl Default for RequestedLocations {
    fn default() -> Self {
        RequestedLocations::unnamed(true)
    }
}

/// The order of the names depends on their history, so the hash must not.
impl Hash for RequestedLocations {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let names = self.hosts.keys().chain(self.racks.keys());
        let sum = names.fold(0, |sum: u64, name| sum.wrapping_add(FxBuildHasher.hash_one(name)));
        sum.hash(state);
    }
}
