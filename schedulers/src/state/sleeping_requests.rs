//! The requests that wait for room on the hosts and racks that they name.
//!
//! When the cluster has room for a request but its own locations have none, it sleeps: it leaves
//! the index until one of those locations gains room. The simple way is to list it under each
//! location as it falls asleep, and to wake all that are listed when a node there gains room. That
//! is quadratic in two ways. A MapReduce job names thousands of hosts and sleeps between any two
//! grants, and thousands of requests may name the same rack.
//!
//! So a request stays listed while it is awake, and when it sleeps again it is added only to the
//! lists that it has been taken off since. And a node wakes a few requests at a time, the longest
//! listed first, for as long as it has room left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem::take;
use std::ops::Bound;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_records::Location;

use super::{Locality, Node, RequestSlot, RequestedLocations, Shape};
use crate::work;

/// How many locations that a request no longer names may stay listed, beyond as many as it does
/// name.
const STALE_LOCATIONS_ALLOWED: usize = 64;

/// The order in which requests fell asleep. A request gets a new number each time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SleepOrder(u64);

/// The lists of the requests to wake when a host or a rack gains room.
#[derive(Default)]
pub(crate) struct SleepingRequests {
    /// The lists by host, rack or `*`. Each is sorted by shape first, so that a shape that does not
    /// fit is skipped at once.
    by_location: FxHashMap<Arc<str>, BTreeMap<(Shape, SleepOrder), RequestSlot>>,
    listings: FxHashMap<RequestSlot, Listing>,
    last_sleep_order: SleepOrder,
}

/// The lists that one request is on, and those that it is missing from.
struct Listing {
    shape: Shape,
    listed: FxHashMap<Arc<str>, SleepOrder>,
    /// The hosts that it names and is not listed at. The racks follow.
    unlisted_hosts: FxHashSet<Arc<str>>,
    unlisted_racks: FxHashSet<Arc<str>>,
}

impl Listing {
    fn new(shape: Shape, locations: &RequestedLocations) -> Self {
        Listing {
            shape,
            listed: FxHashMap::default(),
            unlisted_hosts: locations.hosts.keys().cloned().collect(),
            unlisted_racks: locations.whole_racks().cloned().collect(),
        }
    }

    fn len(&self) -> usize {
        self.listed.len() + self.unlisted_hosts.len() + self.unlisted_racks.len()
    }

    fn note_unlisted(&mut self, location: Location) {
        match location {
            Location::Host(host) => self.unlisted_hosts.insert(host),
            Location::Rack(rack) => self.unlisted_racks.insert(rack),
            Location::Anywhere => return,
        };
    }
}

impl SleepingRequests {
    /// Lists a request at all of its locations within `allowed_locality`.
    pub fn list(
        &mut self,
        slot: RequestSlot,
        shape: Shape,
        locations: &RequestedLocations,
        allowed_locality: Locality,
    ) {
        self.last_sleep_order.0 += 1;
        let listing = self.listings.entry(slot).or_insert_with(|| Listing::new(shape, locations));
        let hosts = take(&mut listing.unlisted_hosts);
        let racks = (allowed_locality >= Locality::Rack).then(|| take(&mut listing.unlisted_racks));
        let is_anywhere = allowed_locality == Locality::Anywhere && locations.anywhere;
        let anywhere = is_anywhere.then(|| Location::Anywhere.name().into());
        for location in hosts.into_iter().chain(racks.into_iter().flatten()).chain(anywhere) {
            work::count(1);
            if !listing.listed.contains_key(&location) {
                listing.listed.insert(Arc::clone(&location), self.last_sleep_order);
                self.by_location
                    .entry(location)
                    .or_default()
                    .insert((shape, self.last_sleep_order), slot);
            }
        }
    }

    /// Notes the locations that a request has started to name. `locations` are all that it names
    /// now.
    pub fn widen(
        &mut self,
        slot: RequestSlot,
        widenings: Vec<Location>,
        locations: &RequestedLocations,
    ) {
        let Some(listing) = self.listings.get_mut(&slot) else { return };
        for location in widenings {
            if !listing.listed.contains_key(location.name()) {
                listing.note_unlisted(location);
            }
        }
        if listing.len() > 2 * locations.len() + STALE_LOCATIONS_ALLOWED {
            self.forget(slot);
        }
    }

    /// Takes a request off all lists. That must be done before its shape changes or it is closed.
    pub fn forget(&mut self, slot: RequestSlot) {
        let Some(Listing { shape, listed, .. }) = self.listings.remove(&slot) else { return };
        work::count(listed.len());
        for (location, sleep_order) in listed {
            self.unlist(&location, (shape, sleep_order));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_location.is_empty()
    }

    /// The newest number. A request that falls asleep after this gets a later one.
    pub fn last_sleep_order(&self) -> SleepOrder {
        self.last_sleep_order
    }

    /// Takes up to `most` requests off the lists of `node`'s host and rack, and of `*`. They are
    /// the longest listed of those that were listed by `until`, and whose shape `suits` the node.
    pub fn take_for(
        &mut self,
        node: &Node,
        until: SleepOrder,
        most: usize,
        suits: impl Fn(Shape) -> bool,
    ) -> Vec<RequestSlot> {
        let host = Location::Host(Arc::clone(&node.id.host));
        let locations = [host, Location::Rack(Arc::clone(&node.rack)), Location::Anywhere];
        let mut heads = BinaryHeap::new();
        for (index, location) in locations.iter().enumerate() {
            let mut after = Bound::Unbounded;
            while let Some((shape, sleep_order)) = self.first_at(location, after) {
                work::count(1);
                if suits(shape) {
                    heads.push(Reverse((sleep_order, shape, index)));
                }
                after = Bound::Excluded((shape, SleepOrder(u64::MAX)));
            }
        }

        let mut taken = Vec::new();
        while taken.len() < most
            && let Some(Reverse((sleep_order, shape, index))) = heads.pop()
            && sleep_order <= until
        {
            let location = &locations[index];
            if let Some(slot) = self.unlist(location.name(), (shape, sleep_order))
                && let Some(listing) = self.listings.get_mut(&slot)
            {
                listing.listed.remove(location.name());
                listing.note_unlisted(location.clone());
                taken.push(slot);
            }
            let next = self.first_at(location, Bound::Excluded((shape, sleep_order)));
            if let Some((_, sleep_order)) = next.filter(|next| next.0 == shape) {
                heads.push(Reverse((sleep_order, shape, index)));
            }
        }
        taken
    }

    fn first_at(
        &self,
        location: &Location,
        after: Bound<(Shape, SleepOrder)>,
    ) -> Option<(Shape, SleepOrder)> {
        let listed = self.by_location.get(location.name())?;
        listed.range((after, Bound::Unbounded)).next().map(|(&key, _)| key)
    }

    fn unlist(&mut self, location: &str, key: (Shape, SleepOrder)) -> Option<RequestSlot> {
        let listed = self.by_location.get_mut(location)?;
        let slot = listed.remove(&key);
        if listed.is_empty() {
            self.by_location.remove(location);
        }
        slot
    }
}
