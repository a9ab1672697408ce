//! An ordered map with little room to spare.

/// An insertion or removal moves at most this many entries.
const LONGEST_RUN: usize = 256;

/// Sorted lists that follow one another, none of them empty. A B-tree whose keys come in order and
/// go at random is half empty.
pub(crate) struct Runs<K, V>(Vec<Vec<(K, V)>>);

impl<K: Copy + Ord, V: Copy> Runs<K, V> {
    pub fn get(&self, key: K) -> Option<V> {
        let run = self.0.get(self.run_of(key))?;
        place_in(run, key).ok().map(|place| run[place].1)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let index = self.run_of(key);
        let Some(run) = self.0.get_mut(index) else { return self.0 = vec![vec![(key, value)]] };
        match place_in(run, key) {
            Ok(place) => run[place].1 = value,
            Err(gap) => {
                if run.len() == run.capacity() {
                    run.reserve_exact(2 + run.len() / 8);
                }
                run.insert(gap, (key, value));
            }
        }
        if run.len() > LONGEST_RUN {
            let later = run.split_off(LONGEST_RUN / 2);
            run.shrink_to_fit();
            self.0.insert(index + 1, later);
        }
    }

    pub fn remove(&mut self, key: K) {
        let index = self.run_of(key);
        let Some(run) = self.0.get_mut(index) else { return };
        let Ok(place) = place_in(run, key) else { return };
        run.remove(place);
        if run.is_empty() {
            self.0.remove(index);
        } else if run.len() < run.capacity() / 2 {
            run.shrink_to_fit();
        }
    }

    /// In the order of their keys.
    pub fn values(&self) -> impl Iterator<Item = V> {
        self.values_after(None)
    }

    pub fn values_after(&self, key: Option<K>) -> impl Iterator<Item = V> {
        let entries = self.0[key.map_or(0, |key| self.run_of(key))..].iter().flatten();
        entries.skip_while(move |entry| Some(entry.0) <= key).map(|entry| entry.1)
    }

    /// The last that begins at or before `key`, or else the first.
    fn run_of(&self, key: K) -> usize {
        self.0.get(1..).unwrap_or_default().partition_point(|run| run[0].0 <= key)
    }
}

fn place_in<K: Copy + Ord, V>(run: &[(K, V)], key: K) -> Result<usize, usize> {
    run.binary_search_by_key(&key, |entry| entry.0)
}

impl<K, V> Default for Runs<K, V> {
    fn default() -> Self {
        Runs(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::ops::Bound::{Excluded, Unbounded};

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_as_it_fills_and_empties() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut runs, mut plain) = (Runs::default(), BTreeMap::new());
        for step in 0..40_000 {
            let key = rng.u32(..1500);
            assert_eq!(runs.get(key), plain.get(&key).copied());
            if step % 20_000 < 5000 && rng.u8(..4) > 0 {
                runs.insert(key, step);
                plain.insert(key, step);
            } else {
                runs.remove(key);
                plain.remove(&key);
            }
            if step % 100 == 0 {
                let later = plain.range((Excluded(key), Unbounded)).map(|(_, &value)| value);
                assert!(runs.values_after(Some(key)).eq(later));
                assert!(runs.values().eq(plain.values().copied()));
                assert!(runs.0.iter().all(|run| (1..=LONGEST_RUN).contains(&run.len())));
            }
        }
    }
}
