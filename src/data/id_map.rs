//! A map from feature ids to values: an array for small ids, and a hash table for the others.

use hashbrown::HashMap;
use rayon::prelude::*;

/// By default, ids below this index the array, which is several times faster than hashing them.
pub const DIRECT_ID_LIMIT: u64 = 1 << 24;
/// With the table's spare capacity.
const HASHED_ID_BYTES: usize = 40;

/// Absent ids have the default value. `I` is for [`IndexedIdMap`]: storing an index in every map
/// made look-ups of hashed ids 6 to 10% slower.
pub struct IdMap<T, I = ()> {
    direct_limit: u64,
    direct: Vec<T>,
    hashed: HashMap<u64, (I, T)>,
}

/// Also gives each id a 32-bit index. An id below the limit is its own index, and the others get
/// consecutive indices from the limit on, in order of insertion.
pub type IndexedIdMap<T> = IdMap<T, u32>;

impl<T: Copy + Default + Send, I: Copy> IdMap<T, I> {
    pub fn new(direct_limit: u64) -> Self {
        Self { direct_limit, direct: Vec::new(), hashed: HashMap::new() }
    }

    /// The values of the small ids, indexed by id.
    pub fn as_direct_slice(&self) -> &[T] {
        &self.direct
    }

    #[inline(always)]
    pub fn get(&self, id: u64) -> T {
        match self.direct.get(id as usize) {
            Some(value) => *value,
            None => self.hashed.get(&id).map_or_default(|(_, value)| *value),
        }
    }

    /// By ascending id. It includes the absent ids within the array.
    pub fn iter(&self) -> impl Iterator<Item = (u64, T)> {
        let mut hashed = Vec::from_iter(self.iter_hashed_values());
        hashed.par_sort_unstable_by_key(|(id, _)| *id);
        (0..).zip(self.direct.iter().copied()).chain(hashed)
    }

    /// The ids from the limit on, in any order.
    pub fn iter_hashed_values(&self) -> impl Iterator<Item = (u64, T)> {
        self.hashed.iter().map(|(id, (_, value))| (*id, *value))
    }

    pub fn measure_bytes(&self) -> usize {
        size_of_val(self.as_direct_slice()) + HASHED_ID_BYTES * self.hashed.len()
    }

    #[inline(always)]
    fn find_or_insert(&mut self, id: u64, to_index: impl Fn(u64) -> I) -> (I, &mut T) {
        match id < self.direct.len() as u64 {
            true => (to_index(id), &mut self.direct[id as usize]),
            false => self.find_past_array(id, to_index),
        }
    }

    #[inline(never)]
    fn find_past_array(&mut self, id: u64, to_index: impl Fn(u64) -> I) -> (I, &mut T) {
        if id < self.direct_limit {
            self.direct.resize(id as usize + 1, T::default());
            return (to_index(id), &mut self.direct[id as usize]);
        }
        let next_index = to_index(self.direct_limit + self.hashed.len() as u64);
        let (index, value) = self.hashed.entry(id).or_insert((next_index, T::default()));
        (*index, value)
    }
}

impl<T: Copy + Default + Send> IdMap<T> {
    /// Inserts an absent id.
    #[inline(always)]
    pub fn get_mut(&mut self, id: u64) -> &mut T {
        self.find_or_insert(id, drop).1
    }
}

impl<T: Copy + Default + Send> IndexedIdMap<T> {
    /// Inserts an absent id.
    #[inline(always)]
    pub fn get_indexed_mut(&mut self, id: u64) -> (u32, &mut T) {
        self.find_or_insert(id, |index| index as u32)
    }

    pub fn find_index(&self, id: u64) -> Option<u32> {
        if id < self.direct_limit { Some(id as u32) } else { Some(self.hashed.get(&id)?.0) }
    }

    /// The ids from the limit on, with their indices, in any order.
    pub fn iter_hashed(&self) -> impl ExactSizeIterator<Item = (u64, u32)> {
        self.hashed.iter().map(|(id, (index, _))| (*id, *index))
    }
}

impl<T: Copy + Default + Send, I: Copy> Default for IdMap<T, I> {
    fn default() -> Self {
        Self::new(DIRECT_ID_LIMIT)
    }
}

impl<T: Copy + Default + Send> FromIterator<(u64, T)> for IdMap<T> {
    fn from_iter<P: IntoIterator<Item = (u64, T)>>(pairs: P) -> Self {
        let mut map = Self::default();
        pairs.into_iter().for_each(|(id, value)| *map.get_mut(id) = value);
        map
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn counts_match_a_btree_map_on_both_sides_of_the_limit() {
        let (mut map, mut expected) = (IdMap::<u32>::new(100), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for id in (0..500).map(|_| random.u64(..200)).chain([u64::MAX]) {
            *map.get_mut(id) += 1;
            *expected.entry(id).or_default() += 1;
        }
        assert!((0..300).all(|id| map.get(id) == expected.get(&id).copied().unwrap_or(0)));
        assert!(map.iter().filter(|(_, count)| *count > 0).eq(expected));
    }

    #[test]
    fn large_ids_get_consecutive_indices_from_the_limit() {
        let mut map = IndexedIdMap::<()>::new(10);
        let indices = [77, 9, 10, 77, 1 << 40, 0].map(|id| map.get_indexed_mut(id).0);
        assert_eq!(indices, [10, 9, 11, 10, 12, 0]);
        assert_eq!([3, 10, 11].map(|id| map.find_index(id)), [Some(3), Some(11), None]);
    }
}
