//! Counts features, and gives each a provisional column: its index in an [`IndexedIdMap`].

use rayon::prelude::*;

use super::id_map::{DIRECT_ID_LIMIT, IdMap, IndexedIdMap};
use super::sparse::PREFETCH_DISTANCE;
use crate::encoding::entries::Entry;
use crate::linalg::{prefetch, vectorised};

const MERGED_RANGE_LENGTH: usize = 1 << 13;

#[derive(Default)]
pub struct FeatureCounts {
    pub by_id: IndexedIdMap<Occurrences>,
    pub distinct_count: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Occurrences {
    pub count: u32,
    /// The greatest key of a block that has the feature.
    pub last_block: u32,
}

impl Occurrences {
    #[inline(always)]
    fn add(&mut self, count: u32, block: u32) {
        (self.count, self.last_block) =
            (self.count.saturating_add(count), self.last_block.max(block));
    }
}

impl FeatureCounts {
    /// Counts one occurrence of each id, and returns their columns.
    pub fn count_ids(&mut self, ids: &[u64], block: u32) -> Vec<u32> {
        let (mut columns, mut new_count) = (Vec::with_capacity(ids.len() + PREFETCH_DISTANCE), 0);
        columns.extend(ids.iter().enumerate().map(|(entry, id)| {
            let ahead = ids.get(entry + PREFETCH_DISTANCE).map_or(0, |id| *id as usize);
            prefetch(self.by_id.as_direct_slice(), ahead);
            let (column, seen) = self.by_id.get_indexed_mut(*id);
            new_count += usize::from(seen.count == 0);
            seen.add(1, block);
            column
        }));
        self.distinct_count += new_count;
        columns
    }

    /// Counts the values that are not 0 in the row-major `dense`, whose columns have these `ids`.
    pub fn count_dense(&mut self, dense: &[f64], ids: &[u64], block: u32) {
        let mut counts = vec![0u64; ids.len()];
        vectorised(
            #[inline(always)]
            || {
                for row in dense.chunks_exact(ids.len()) {
                    counts
                        .iter_mut()
                        .zip(row)
                        .for_each(|(count, x)| *count += u64::from(*x != 0.0));
                }
            },
        );
        for (id, count) in ids.iter().zip(counts).filter(|(_, count)| *count > 0) {
            let (_, seen) = self.by_id.get_indexed_mut(*id);
            self.distinct_count += usize::from(seen.count == 0);
            seen.add(count as u32, block);
        }
    }

    /// Each feature's total count in `tables` and its last block, by ascending id.
    pub fn merge_tables(tables: &[&Self]) -> (Vec<Entry>, Vec<u32>) {
        let arrays = Vec::from_iter(tables.iter().map(|table| table.by_id.as_direct_slice()));
        let merge_range = |first: usize| {
            let mut totals = vec![(0.0, 0); MERGED_RANGE_LENGTH];
            for array in &arrays {
                for (total, seen) in totals.iter_mut().zip(array.get(first..).unwrap_or_default()) {
                    *total = (total.0 + f64::from(seen.count), seen.last_block.max(total.1));
                }
            }
            let present = (first as u64..).zip(totals).filter(|(_, (count, _))| *count > 0.0);
            present.map(|(id, (count, last_block))| ((id, count), last_block))
        };
        let mut hashed: Vec<_> =
            tables.par_iter().flat_map_iter(|table| table.by_id.iter_hashed_values()).collect();
        hashed.par_sort_unstable_by_key(|(id, _)| *id);
        let merge_id = |group: &[(u64, Occurrences)]| {
            let count = group.iter().map(|(_, seen)| f64::from(seen.count)).sum();
            ((group[0].0, count), group.iter().fold(0, |max, (_, seen)| seen.last_block.max(max)))
        };
        let length = arrays.iter().map(|array| array.len()).max().unwrap_or(0);
        let firsts = (0..length).into_par_iter().step_by(MERGED_RANGE_LENGTH);
        let direct = firsts.flat_map_iter(merge_range);
        direct.chain(hashed.par_chunk_by(|a, b| a.0 == b.0).map(merge_id)).unzip()
    }

    /// Maps the columns past the array of `indices` to their feature indices.
    pub fn into_hashed_index_map(self, indices: &IdMap<u32>) -> impl Fn(u32) -> u32 + Sync + use<> {
        let first = DIRECT_ID_LIMIT as u32;
        let mut table = vec![0; self.by_id.iter_hashed().len()];
        for (id, column) in self.by_id.iter_hashed() {
            table[(column - first) as usize] = indices.get(id);
        }
        move |column| column.checked_sub(first).map_or(0, |offset| table[offset as usize])
    }
}
