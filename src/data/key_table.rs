//! A hash table from byte strings to numbers, which all threads update at once.
//!
//! With millions of keys, a lookup is two cache misses. Keys therefore come in a [`KeyBatch`], so
//! that their misses overlap, and so that they share one acquisition of each lock.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use xxhash_rust::xxh3::xxh3_64;

use crate::linalg::prefetch;
use crate::os::huge_pages::HugePageArray;

/// How many keys ahead a record is prefetched. Its slot is prefetched twice as far ahead.
const PREFETCH_DISTANCE: usize = 16;
/// Records start at multiples of this, which lets 32 bits address more of them.
const ALIGNMENT: usize = 4;
pub const MAX_SHARD_BYTES: usize = ALIGNMENT << 31;
const SHARDS_PER_THREAD: usize = 4;

fn get_shard_count() -> usize {
    (SHARDS_PER_THREAD * rayon::current_num_threads()).next_power_of_two()
}

/// Keys to look up, of under 4 GB in all. Either all are copies, or all are ranges of one text.
pub struct KeyBatch {
    shards: Vec<Vec<Probe>>,
    copied_keys: Vec<u8>,
    key_count: u32,
}

struct Probe {
    hash: u32,
    start: u32,
    end: u32,
    key_index: u32,
}

impl Default for KeyBatch {
    fn default() -> Self {
        let shards = (0..get_shard_count()).map(|_| Vec::new()).collect();
        Self { shards, copied_keys: Vec::new(), key_count: 0 }
    }
}

impl KeyBatch {
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        // Hashing the original does not have to wait for the copy.
        let (start, hash) = (self.copied_keys.len(), xxh3_64(key));
        self.copied_keys.extend_from_slice(key);
        self.push_probe(hash, start..start + key.len());
    }

    #[inline(always)]
    pub fn push_range(&mut self, text: &[u8], key: Range<usize>) {
        self.push_probe(xxh3_64(&text[key.clone()]), key);
    }

    #[inline(always)]
    fn push_probe(&mut self, hash: u64, key: Range<usize>) {
        let shard = (hash >> 32) as usize & (self.shards.len() - 1);
        let (hash, start, end) = (hash as u32, key.start as u32, key.end as u32);
        self.shards[shard].push(Probe { hash, start, end, key_index: self.key_count });
        self.key_count += 1;
    }

    pub fn clear(&mut self) {
        self.shards.iter_mut().for_each(Vec::clear);
        self.copied_keys.clear();
        self.key_count = 0;
    }
}

pub struct KeyTable<V> {
    shards: Vec<Mutex<Shard<V>>>,
    max_shard_bytes: usize,
}

impl<V: Pod> KeyTable<V> {
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            shards: (0..get_shard_count()).map(|_| Mutex::new(Shard::new())).collect(),
            max_shard_bytes: (budget_bytes / get_shard_count()).clamp(32 << 10, MAX_SHARD_BYTES),
        }
    }

    /// Sets each key's value to `update(index in the batch, old value)`, and clears the batch.
    /// `text` is what [`KeyBatch::push_range`] was given. A shard over its budget goes to `evict`.
    pub fn update_values(
        &self,
        batch: &mut KeyBatch,
        text: Option<&[u8]>,
        mut update: impl FnMut(usize, Option<V>) -> V,
        mut evict: impl FnMut(Shard<V>) -> Result<()>,
    ) -> Result<()> {
        let text = text.unwrap_or(&batch.copied_keys);
        ensure!(u32::try_from(text.len()).is_ok(), "a line holds more than 4 GB of keys");
        // Threads start at different shards, so that they seldom wait for each other.
        let first = SHARDS_PER_THREAD * rayon::current_thread_index().unwrap_or(0);
        for index in (first..first + self.shards.len()).map(|index| index % self.shards.len()) {
            let mut shard = self.shards[index].lock().unwrap();
            for probes in batch.shards[index].chunks(1 << 12) {
                shard.update_values(probes, text, &mut update);
                if size_of_val(&*shard.slots) + shard.records_end > self.max_shard_bytes {
                    evict(std::mem::replace(&mut shard, Shard::new()))?;
                }
            }
        }
        batch.clear();
        Ok(())
    }

    pub fn into_shards(self) -> impl Iterator<Item = Shard<V>> {
        self.shards.into_iter().map(|shard| shard.into_inner().unwrap())
    }
}

/// The keys whose hashes share some bits.
pub struct Shard<V> {
    /// Linear probing. A slot holds a hash above the offset of its record, or is 0.
    slots: HugePageArray<u64>,
    /// Each is a value, the key's length in four bytes, and the key. None is at offset 0.
    records: HugePageArray<u8>,
    records_end: usize,
    key_count: usize,
    value: PhantomData<V>,
}

impl<V: Pod> Shard<V> {
    const HEADER_BYTES: usize = size_of::<V>() + 4;

    fn new() -> Self {
        let (slots, records) = (HugePageArray::zeroed(512), HugePageArray::zeroed(4096));
        Self { slots, records, records_end: ALIGNMENT, key_count: 0, value: PhantomData }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], V)> {
        let (records, mut offset) = (&self.records[..], ALIGNMENT);
        (0..self.key_count).map(move |_| {
            let (key, value) = (Self::read_key(records, offset), Self::read_value(records, offset));
            offset += Self::get_record_bytes(key.len());
            (key, value)
        })
    }

    fn get_record_bytes(key_bytes: usize) -> usize {
        (Self::HEADER_BYTES + key_bytes).next_multiple_of(ALIGNMENT)
    }

    #[inline(always)]
    fn read_key(records: &[u8], offset: usize) -> &[u8] {
        let length: u32 = pod_read_unaligned(&records[offset + size_of::<V>()..][..4]);
        &records[offset + Self::HEADER_BYTES..][..length as usize]
    }

    #[inline(always)]
    fn read_value(records: &[u8], offset: usize) -> V {
        pod_read_unaligned(&records[offset..][..size_of::<V>()])
    }

    /// Allocates for the case that all of `probes` are new.
    fn reserve(&mut self, probes: &[Probe]) {
        let capacity = (self.key_count + probes.len()) * 8 / 5 + 1;
        if capacity > self.slots.len() {
            let new = HugePageArray::zeroed(capacity.next_power_of_two());
            let old = std::mem::replace(&mut self.slots, new);
            let slots = &mut self.slots[..];
            for &slot in old.iter().filter(|slot| **slot != 0) {
                let mut index = get_home_slot((slot >> 32) as u32, slots);
                while slots[index] != 0 {
                    index = (index + 1) & (slots.len() - 1);
                }
                slots[index] = slot;
            }
        }
        let key_bytes: usize = probes.iter().map(|probe| (probe.end - probe.start) as usize).sum();
        let capacity =
            self.records_end + key_bytes + probes.len() * (Self::HEADER_BYTES + ALIGNMENT);
        if capacity > self.records.len() {
            let old = std::mem::replace(&mut self.records, HugePageArray::zeroed(capacity * 3));
            self.records[..self.records_end].copy_from_slice(&old[..self.records_end]);
        }
    }

    fn update_values(
        &mut self,
        probes: &[Probe],
        text: &[u8],
        update: &mut impl FnMut(usize, Option<V>) -> V,
    ) {
        self.reserve(probes);
        let (slots, records) = (&mut self.slots[..], &mut self.records[..]);
        let mask = slots.len() - 1;
        let get_offset = |slot: u64| slot as u32 as usize * ALIGNMENT;
        let mut start_slots = [0; PREFETCH_DISTANCE];
        // With many threads there are many shards, and each gets few probes from a batch.
        for probe in probes.iter().take(2 * PREFETCH_DISTANCE) {
            prefetch(slots, get_home_slot(probe.hash, slots));
        }
        for (position, probe) in probes.iter().enumerate() {
            if let Some(far) = probes.get(position + 2 * PREFETCH_DISTANCE) {
                prefetch(slots, get_home_slot(far.hash, slots));
            }
            // Slots never change once filled, so the search resumes where the lookahead ended.
            let mut index = if position < PREFETCH_DISTANCE {
                get_home_slot(probe.hash, slots)
            } else {
                start_slots[position % PREFETCH_DISTANCE]
            };
            if let Some(near) = probes.get(position + PREFETCH_DISTANCE) {
                let mut index = get_home_slot(near.hash, slots);
                while (slots[index] >> 32) as u32 != near.hash && slots[index] != 0 {
                    index = (index + 1) & mask;
                }
                let offset = get_offset(slots[index]);
                start_slots[position % PREFETCH_DISTANCE] = index;
                prefetch(records, offset);
                // The C library compares 32 bytes at once, however short the key is.
                let compared_bytes = 31.max(near.end - near.start) as usize;
                prefetch(records, offset + Self::HEADER_BYTES + compared_bytes);
                prefetch(text, near.start as usize);
                prefetch(text, near.start as usize + 31);
            }
            let key = &text[probe.start as usize..probe.end as usize];
            let (offset, old) = loop {
                let (hash, offset) = ((slots[index] >> 32) as u32, get_offset(slots[index]));
                if hash == probe.hash && offset != 0 && Self::read_key(records, offset) == key {
                    break (offset, Some(Self::read_value(records, offset)));
                }
                if offset == 0 {
                    let (offset, length) = (self.records_end, key.len() as u32);
                    records[offset + size_of::<V>()..][..4].copy_from_slice(bytes_of(&length));
                    records[offset + Self::HEADER_BYTES..][..key.len()].copy_from_slice(key);
                    slots[index] = u64::from(probe.hash) << 32 | (offset / ALIGNMENT) as u64;
                    self.records_end += Self::get_record_bytes(key.len());
                    self.key_count += 1;
                    break (offset, None);
                }
                index = (index + 1) & mask;
            };
            let new = update(probe.key_index as usize, old);
            // Writing would take the record out of the other cores' caches.
            if old.is_none_or(|old| bytes_of(&old) != bytes_of(&new)) {
                records[offset..][..size_of::<V>()].copy_from_slice(bytes_of(&new));
            }
        }
    }
}

/// Taken from the top bits, so that a growing table is copied in order.
#[inline(always)]
fn get_home_slot(hash: u32, slots: &[u64]) -> usize {
    ((u64::from(hash) * slots.len() as u64) >> 32) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn sums_match_a_hash_map_with_and_without_eviction() {
        for budget_bytes in [1, usize::MAX] {
            let (table, mut random) =
                (KeyTable::<u64>::new(budget_bytes), fastrand::Rng::with_seed(1));
            let (mut expected, mut actual) = (HashMap::new(), HashMap::new());
            let mut evict = |shard: Shard<u64>| {
                shard.iter().for_each(|(key, sum)| *actual.entry(key.to_vec()).or_insert(0) += sum);
                Ok(())
            };
            for size in [0, 1, 40_000, 300, 9000] {
                let mut batch = KeyBatch::default();
                for index in 0..size {
                    let key = random.u16(..).to_le_bytes().repeat(random.usize(..4).pow(2));
                    batch.push(&key);
                    *expected.entry(key).or_insert(0) += index;
                }
                let add = |index, sum: Option<u64>| sum.unwrap_or(0) + index as u64;
                table.update_values(&mut batch, None, add, &mut evict).unwrap();
            }
            table.into_shards().try_for_each(evict).unwrap();
            assert!(actual == expected);
        }
    }
}
