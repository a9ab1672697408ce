//! The containers of one node. They are few, so a sorted list is both the smallest and the quickest.

use spinnery_records::{ContainerId, Timestamp};

/// How far a container has come on its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Nobody has its token yet, or it has outlived an earlier run.
    Granted,
    /// Its token went out at this time, and the node has not told of it.
    Awaited(Timestamp),
    Running,
    /// The node remembers it until its master has confirmed the news.
    Ended,
}

#[derive(Default)]
pub struct Roster(Vec<(ContainerId, Presence)>);

impl Roster {
    pub fn get(&self, id: ContainerId) -> Option<Presence> {
        self.place_of(id).ok().map(|place| self.0[place].1)
    }

    pub fn set(&mut self, id: ContainerId, presence: Presence) {
        match self.place_of(id) {
            Ok(place) => self.0[place].1 = presence,
            Err(gap) => {
                // Doubling would leave a third of the cluster's entries unused.
                if self.0.len() == self.0.capacity() {
                    self.0.reserve_exact(2 + self.0.len() / 8);
                }
                self.0.insert(gap, (id, presence));
            }
        }
    }

    pub fn remove(&mut self, id: ContainerId) -> Option<Presence> {
        self.place_of(id).ok().map(|place| self.0.remove(place).1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ContainerId, Presence)> {
        self.0.iter().copied()
    }

    fn place_of(&self, id: ContainerId) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry.0.cmp(&id))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use spinnery_records::ApplicationId;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut roster, mut plain) = (Roster::default(), BTreeMap::new());
        for step in 0..2000 {
            let application = ApplicationId { cluster_timestamp: 1, number: rng.u32(..5) };
            let id = application.attempt(1).container(0, rng.u64(..20));
            assert_eq!(roster.get(id), plain.get(&id).copied());
            if rng.bool() {
                roster.set(id, Presence::Awaited(Timestamp(step)));
                plain.insert(id, Presence::Awaited(Timestamp(step)));
            } else {
                assert_eq!(roster.remove(id), plain.remove(&id));
            }
        }
        assert!(roster.iter().eq(plain));
    }
}
