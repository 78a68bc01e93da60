//! How records get from mappers to reducers.

use std::collections::BTreeMap;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::Emit;
use crate::os::memory::Budget;
use crate::sort::{SortWriter, Sorter};

pub const KEY_PREFIX_BYTES: usize = 8;
/// Partitions are concatenated, so a fixed count gives one output order on every machine.
const LOCAL_PARTITION_COUNT: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Shuffle {
    /// The mappers' records are the output, in any order.
    None,
    /// The mappers' records are the output, in the order of the input. It needs no reducer.
    InputOrder,
    /// `reducer_count` applies to clusters. With `has_combiner`, they may also reduce map output.
    Sort { partitioner: Partitioner, reducer_count: usize, has_combiner: bool },
}

/// Which keys go to the same reducer.
#[derive(Clone, Copy, PartialEq)]
pub enum Partitioner {
    All,
    /// Equal keys, by the hash of Hadoop's default partitioner.
    WholeKey,
    /// Binary keys whose first [`KEY_PREFIX_BYTES`] are equal. An empty key goes to reducer 0.
    KeyPrefix,
    /// Text keys whose first N comma-separated fields are equal.
    KeyFields(usize),
}

impl Partitioner {
    #[inline]
    fn hash_key(self, key: &[u8]) -> u64 {
        match self {
            Self::All => 0,
            Self::WholeKey => (hash_like_java(1, key) & i32::MAX) as u64,
            Self::KeyPrefix => key.first_chunk().copied().map_or(0, u64::from_be_bytes),
            Self::KeyFields(count) => {
                xxh3_64(&key[..memchr::memchr_iter(b',', key).nth(count - 1).unwrap_or(key.len())])
            }
        }
    }
}

/// For each of a cluster's reducers, a prefix that [`Partitioner::KeyPrefix`] assigns to it.
pub fn find_key_prefixes(reducer_count: usize) -> Vec<[u8; KEY_PREFIX_BYTES]> {
    let (mut prefixes, mut random) = (BTreeMap::new(), fastrand::Rng::with_seed(0));
    while prefixes.len() < reducer_count {
        let prefix = random.u64(..).to_be_bytes();
        // Hadoop's `KeyFieldBasedPartitioner` hashes the text of the first field.
        let hash = hash_like_java(0, hex::encode(prefix).as_bytes()) & i32::MAX;
        prefixes.insert(hash as usize % reducer_count, prefix);
    }
    prefixes.into_values().collect()
}

/// h ← 31·h + byte, with signed bytes.
#[inline]
pub fn hash_like_java(initial: i32, bytes: &[u8]) -> i32 {
    bytes.iter().fold(initial, |hash, byte| hash.wrapping_mul(31).wrapping_add(*byte as i8 as i32))
}

/// A shuffle within one process, which spills past its budget.
pub struct ShuffleSorter {
    sorter: Sorter,
    partitioner: Partitioner,
    pub partition_count: usize,
}

impl ShuffleSorter {
    pub fn new(partitioner: Partitioner, budget: &Budget) -> Self {
        let partition_count =
            if partitioner == Partitioner::All { 1 } else { LOCAL_PARTITION_COUNT };
        let sorter = Sorter::new(partition_count, budget.bytes, &budget.spill_directory);
        Self { sorter, partitioner, partition_count }
    }

    pub fn create_writer(&self) -> SortWriter<'_> {
        self.sorter.create_writer(0)
    }

    #[inline]
    pub fn push(&self, writer: &mut SortWriter, key: &[u8], value: &[u8]) -> Result<()> {
        // The count is a power of two.
        let partition = self.partitioner.hash_key(key) as usize & (self.partition_count - 1);
        writer.push(partition, key, value)
    }

    pub fn write_records(&self, produce: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
        let mut writer = self.create_writer();
        produce(&mut |key, value| self.push(&mut writer, key, value))?;
        writer.finish()
    }

    pub fn is_empty(&self) -> bool {
        self.sorter.is_empty()
    }

    /// Visits the records of all finished writers in key order.
    pub fn read_partition(&self, partition: usize, visit: Emit) -> Result<()> {
        let mut merge = self.sorter.merge_partition(partition)?;
        while let Some((key, value)) = merge.next_record()? {
            visit(key, value)?;
        }
        Ok(())
    }
}
