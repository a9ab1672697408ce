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

/// A [`Presence`] in half the room: a time, or one of the three that never come.
#[derive(Clone, Copy)]
struct Packed(u64);

const TIMELESS: [Presence; 3] = [Presence::Granted, Presence::Running, Presence::Ended];
const FIRST_TIMELESS: u64 = u64::MAX - 2;

/// Up to this many are read in a row, which the processor fetches at once. Each step of a binary
/// search waits for memory.
const FEW: usize = 32;

#[derive(Default)]
pub struct Roster(Vec<(ContainerId, Packed)>);

impl From<Presence> for Packed {
    fn from(presence: Presence) -> Self {
        Packed(match presence {
            Presence::Awaited(since) => since.0.min(FIRST_TIMELESS - 1),
            Presence::Granted => FIRST_TIMELESS,
            Presence::Running => FIRST_TIMELESS + 1,
            Presence::Ended => FIRST_TIMELESS + 2,
        })
    }
}

impl From<Packed> for Presence {
    fn from(Packed(packed): Packed) -> Self {
        let timeless = packed.checked_sub(FIRST_TIMELESS).map(|index| TIMELESS[index as usize]);
        timeless.unwrap_or(Presence::Awaited(Timestamp(packed)))
    }
}

impl Roster {
    pub fn get(&self, id: ContainerId) -> Option<Presence> {
        self.place_of(id).ok().map(|place| self.0[place].1.into())
    }

    pub fn set(&mut self, id: ContainerId, presence: Presence) {
        match self.place_of(id) {
            Ok(place) => self.0[place].1 = presence.into(),
            Err(gap) => {
                // Doubling would leave a third of the cluster's entries unused.
                if self.0.len() == self.0.capacity() {
                    self.0.reserve_exact(2 + self.0.len() / 8);
                }
                self.0.insert(gap, (id, presence.into()));
            }
        }
    }

    pub fn remove(&mut self, id: ContainerId) -> Option<Presence> {
        self.place_of(id).ok().map(|place| self.0.remove(place).1.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ContainerId, Presence)> {
        self.0.iter().map(|&(id, packed)| (id, packed.into()))
    }

    fn place_of(&self, id: ContainerId) -> Result<usize, usize> {
        if self.0.len() > FEW {
            return self.0.binary_search_by(|entry| entry.0.cmp(&id));
        }
        let place = self.0.iter().filter(|entry| entry.0 < id).count();
        self.0.get(place).filter(|entry| entry.0 == id).map(|_| place).ok_or(place)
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
                let awaited = Presence::Awaited(Timestamp(step));
                let presence = TIMELESS.get(rng.usize(..4)).copied().unwrap_or(awaited);
                roster.set(id, presence);
                plain.insert(id, presence);
            } else {
                assert_eq!(roster.remove(id), plain.remove(&id));
            }
        }
        assert!(roster.iter().eq(plain));
    }
}
