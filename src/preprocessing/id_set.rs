//! A set of feature ids, as a bitmap of 64-bit words.

use crate::data::id_map::IdMap;

pub struct IdSet(IdMap<u64>);

impl Default for IdSet {
    /// The array of words takes 32 MB at most.
    fn default() -> Self {
        Self(IdMap::new(1 << 22))
    }
}

impl IdSet {
    pub fn extend(&mut self, ids: impl IntoIterator<Item = u64>) {
        ids.into_iter().for_each(|id| *self.0.get_mut(id / 64) |= 1 << (id % 64));
    }

    pub fn measure_bytes(&self) -> usize {
        self.0.measure_bytes()
    }

    pub fn into_ascending(self) -> impl Iterator<Item = u64> {
        let words = Vec::from_iter(self.0.iter().filter(|(_, word)| *word != 0));
        words.into_iter().flat_map(|(index, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * index + bit)
        })
    }
}
