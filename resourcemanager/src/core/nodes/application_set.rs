//! A compressed set of application ids.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use spinnery_records::ApplicationId;

/// A set of application ids. It takes about two bytes for each, since on a busy cluster every node
/// comes to know every large application.
#[derive(Default)]
pub struct ApplicationSet {
    /// The numbers under each cluster timestamp. None of these sets is empty.
    numbers: BTreeMap<u64, RoaringBitmap>,
}

impl ApplicationSet {
    pub fn insert(&mut self, id: ApplicationId) {
        self.numbers.entry(id.cluster_timestamp).or_default().insert(id.number);
    }

    pub fn remove(&mut self, id: ApplicationId) {
        let Some(numbers) = self.numbers.get_mut(&id.cluster_timestamp) else { return };
        numbers.remove(id.number);
        if numbers.is_empty() {
            self.numbers.remove(&id.cluster_timestamp);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// The ids, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = ApplicationId> {
        self.numbers.iter().flat_map(|(&cluster_timestamp, numbers)| {
            numbers.iter().map(move |number| ApplicationId { cluster_timestamp, number })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_ids_of_several_runs_apart_and_in_order() {
        let id = |cluster_timestamp, number| ApplicationId { cluster_timestamp, number };
        let mut set = ApplicationSet::default();
        for added in [id(2, 1), id(1, u32::MAX), id(1, 1), id(2, 1)] {
            set.insert(added);
        }
        set.remove(id(3, 1));
        assert_eq!(Vec::from_iter(set.iter()), [id(1, 1), id(1, u32::MAX), id(2, 1)]);
        for removed in [id(1, 1), id(2, 1), id(1, u32::MAX)] {
            assert!(!set.is_empty());
            set.remove(removed);
        }
        assert!(set.is_empty());
    }
}
