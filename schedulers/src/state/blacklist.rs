//! The hosts and racks that an application's containers are kept off.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Node;

/// The longest lists that are compared by their contents. Longer ones count as different unless one
/// is a clone of the other, as each request would otherwise pay for a comparison of all their
/// names.
const LONGEST_COMPARED: usize = 64;

/// A set of host and rack names. It is cheap to clone, to hash and to compare, because it is part
/// of the [`Shape`](super::Shape) of each request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Blacklist {
    /// The exclusive or of the hashes of `locations`.
    fingerprint: u64,
    locations: Option<Arc<IndexSet<Arc<str>, FxBuildHasher>>>,
}

impl Blacklist {
    /// Adds and then removes names, and returns whether any was added or removed.
    pub fn update(&mut self, additions: &[String], removals: &[String]) -> bool {
        let mut has_changed = false;
        let additions = additions.iter().map(|location| (location.as_str(), true));
        let removals = removals.iter().map(|location| (location.as_str(), false));
        for (location, is_wanted) in additions.chain(removals) {
            if self.contains(location) == is_wanted {
                continue;
            }
            let locations = Arc::make_mut(self.locations.get_or_insert_default());
            match is_wanted {
                true => locations.insert(location.into()),
                false => locations.swap_remove(location),
            };
            self.fingerprint ^= FxBuildHasher.hash_one(location);
            has_changed = true;
        }
        self.locations.take_if(|locations| locations.is_empty());
        has_changed
    }

    pub fn excludes(&self, node: &Node) -> bool {
        self.contains(&node.id.host) || self.contains(&node.rack)
    }

    fn contains(&self, location: &str) -> bool {
        self.locations.as_ref().is_some_and(|locations| locations.contains(location))
    }

    pub fn len(&self) -> usize {
        self.locations.as_ref().map_or(0, |locations| locations.len())
    }

    /// The names, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<str>> {
        self.locations.iter().flat_map(|locations| locations.iter())
    }
}

impl PartialEq for Blacklist {
    fn eq(&self, other: &Self) -> bool {
        match (&self.locations, &other.locations) {
            (Some(own), Some(theirs)) => {
                Arc::ptr_eq(own, theirs) || (own.len() <= LONGEST_COMPARED && own == theirs)
            }
            (own, theirs) => own.is_none() && theirs.is_none(),
        }
    }
}

impl Eq for Blacklist {}

impl Hash for Blacklist {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}
