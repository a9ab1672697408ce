//! Storage indexed by small typed keys, so that records can refer to one another.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use slab::Slab;
use smallvec::SmallVec;

/// A typed index into an [`Arena`].
pub(crate) trait Key: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares a [`Key`].
macro_rules! key {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl $crate::collections::Key for $name {
            fn from_index(index: usize) -> Self {
                $name(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use key;

/// A slab of records with typed keys. The key of a removed record is used again.
pub(crate) struct Arena<K, T>(Slab<T>, PhantomData<K>);

impl<K: Key, T> Arena<K, T> {
    pub fn insert(&mut self, record: T) -> K {
        K::from_index(self.0.insert(record))
    }

    /// The key that the next record will get.
    pub fn next_key(&self) -> K {
        K::from_index(self.0.vacant_key())
    }

    pub fn remove(&mut self, key: K) -> T {
        self.0.remove(key.index())
    }

    pub fn contains(&self, key: K) -> bool {
        self.0.contains(key.index())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        self.0.iter().map(|(index, record)| (K::from_index(index), record))
    }

    /// A copy of the keys, for loops that change the records.
    pub fn keys(&self) -> Vec<K> {
        self.iter().map(|(key, _)| key).collect()
    }
}

impl<K, T> Default for Arena<K, T> {
    fn default() -> Self {
        Arena(Slab::new(), PhantomData)
    }
}

impl<K: Key, T> Index<K> for Arena<K, T> {
    type Output = T;

    fn index(&self, key: K) -> &T {
        &self.0[key.index()]
    }
}

impl<K: Key, T> IndexMut<K> for Arena<K, T> {
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.0[key.index()]
    }
}

/// Data that another module keeps for each record of an [`Arena`], under that record's key.
pub(crate) struct SideTable<K, T>(Vec<T>, PhantomData<K>);

impl<K: Key, T: Default> SideTable<K, T> {
    pub fn get(&self, key: K) -> Option<&T> {
        self.0.get(key.index())
    }

    pub fn at_mut(&mut self, key: K) -> &mut T {
        if key.index() >= self.0.len() {
            self.0.resize_with(key.index() + 1, T::default);
        }
        &mut self.0[key.index()]
    }

    /// Removes a value, and leaves the default for the next record that gets this key.
    pub fn take(&mut self, key: K) -> T {
        self.0.get_mut(key.index()).map(std::mem::take).unwrap_or_default()
    }
}

impl<K, T> Default for SideTable<K, T> {
    fn default() -> Self {
        SideTable(Vec::new(), PhantomData)
    }
}

/// A small sorted map, mostly by partition or scope, whose missing values are the default. Most
/// have only one entry, which is stored inline.
pub(crate) struct Table<K, T>(SmallVec<[(K, T); 1]>);

impl<K: Copy + Ord, T: Default> Table<K, T> {
    pub fn get(&self, key: K) -> Option<&T> {
        self.position(key).ok().map(|index| &self.0[index].1)
    }

    pub fn at(&self, key: K) -> T
    where
        T: Copy,
    {
        self.get(key).copied().unwrap_or_default()
    }

    pub fn at_mut(&mut self, key: K) -> &mut T {
        let index = self.position(key).unwrap_or_else(|gap| {
            self.0.insert(gap, (key, T::default()));
            gap
        });
        &mut self.0[index].1
    }

    /// A copy of the keys, for loops that change the values.
    pub fn keys(&self) -> impl Iterator<Item = K> + use<K, T> {
        self.iter().map(|(key, _)| key).collect::<SmallVec<[K; 2]>>().into_iter()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        self.0.iter().map(|(key, value)| (*key, value))
    }

    fn position(&self, key: K) -> Result<usize, usize> {
        match self.0.first() {
            Some((first, _)) if *first == key => Ok(0),
            _ => self.0.binary_search_by_key(&key, |&(key, _)| key),
        }
    }
}

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Table(SmallVec::new())
    }
}
