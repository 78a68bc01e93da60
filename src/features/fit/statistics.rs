//! The accumulator of one statistic. Those of shards can be merged in any order.

use hashbrown::{HashMap, hash_map};
use serde::{Deserialize, Serialize};

use super::later_columns::LaterColumns;
use super::moments::Moments;
use super::type_statistics::TypeStatistics;
use crate::data::duplicates::RepeatCounter;

/// The limit on the intervals in a histogram of numbers.
const MAX_INTERVALS: usize = 1 << 14;
const ENTRIES_PER_RECORD: usize = 1 << 12;
/// Large statistics are shuffled in this many partitions. It is prime, since keys may have their
/// low bits in common.
const PARTITION_COUNT: u64 = 61;

/// How two entries of one key are merged.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum MergeRule {
    /// Counts and values are summed.
    #[default]
    Sum,
    /// A key is an interval of numbers, and its value their minimum. Counts are summed.
    Min,
    /// A key is a bucket, and its value the minimum hash, whose level names the bucket. The count
    /// is 1 if the bucket has other levels.
    Sample,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub count: f64,
    pub value: f64,
}

type NamedEntry = (u64, Entry, Option<Box<str>>);
/// A chunk of [`ColumnStatistics`] in the shuffle.
pub type Record<E = Vec<NamedEntry>> = (Summary, E);

/// The statistics that have no key.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    pub moments: Moments,
    pub types: TypeStatistics,
    /// Counted for labels, whose `moments` hold the weight, and for unmatched keys.
    pub row_count: u64,
    pub repeats: Option<RepeatCounter>,
    /// Set in the first query of a pass that saw a JSON key which the table's layout lacks.
    pub has_unknown_keys: bool,
    /// Collected in the query for rows.
    pub later_columns: LaterColumns,
    /// An interval's key is the bits of its numbers, shifted right by this.
    key_shift: u32,
}

#[derive(Clone, Default)]
pub struct ColumnStatistics {
    pub summary: Summary,
    rule: MergeRule,
    entries: HashMap<u64, Entry>,
    names: HashMap<u64, Box<str>>,
    name_bytes: usize,
}

impl ColumnStatistics {
    pub fn new(rule: MergeRule) -> Self {
        Self { rule, ..Self::default() }
    }

    /// `get_name` is called only if the entry needs a name.
    #[inline(always)]
    pub fn push(&mut self, key: u64, new: Entry, get_name: impl FnOnce() -> Option<Box<str>>) {
        let needs_name = match self.entries.entry(key) {
            hash_map::Entry::Vacant(vacant) => {
                vacant.insert(new);
                true
            }
            hash_map::Entry::Occupied(mut occupied) => {
                let old = *occupied.get();
                let (count, value) = match self.rule {
                    MergeRule::Sum => (old.count + new.count, old.value + new.value),
                    MergeRule::Min => (old.count + new.count, old.value.min(new.value)),
                    MergeRule::Sample => {
                        let collides = f64::from(old.value != new.value);
                        (old.count.max(new.count).max(collides), old.value.min(new.value))
                    }
                };
                occupied.insert(Entry { count, value });
                self.rule == MergeRule::Sample && new.value < old.value
            }
        };
        if let Some(name) = needs_name.then(get_name).flatten() {
            self.name_bytes += name.len();
            self.name_bytes -= self.names.insert(key, name).map_or(0, |old| old.len());
        }
    }

    /// Adds the level with `hash` to the bucket `key`, by [`MergeRule::Sample`].
    #[inline(always)]
    pub fn push_sample(
        &mut self,
        key: u64,
        hash: u64,
        get_name: impl FnOnce() -> Option<Box<str>>,
    ) {
        self.push(key, Entry { count: 0.0, value: (hash >> 11) as f64 }, get_name);
    }

    #[inline(always)]
    pub fn get_entry_mut(&mut self, key: u64) -> Option<&mut Entry> {
        self.entries.get_mut(&key)
    }

    /// Frees the entries, which would be incomplete from now on.
    pub fn drop_levels(&mut self) {
        self.summary.types.has_dropped_levels = true;
        (self.entries, self.names, self.name_bytes) = Default::default();
    }

    /// Adds `weight` to the interval of x. Intervals double in width whenever there are too many,
    /// so the final ones depend on the set of numbers, and not on their order.
    #[inline]
    pub fn push_number(&mut self, x: f64, weight: f64) {
        let key = (x + 0.0).to_bits() >> self.summary.key_shift;
        self.push(key, Entry { count: weight, value: x + 0.0 }, || None);
        while self.entries.len() > MAX_INTERVALS {
            self.widen_intervals(self.summary.key_shift + 1);
        }
    }

    fn widen_intervals(&mut self, key_shift: u32) {
        self.summary.key_shift = key_shift;
        for (_, entry) in std::mem::take(&mut self.entries) {
            self.push(entry.value.to_bits() >> key_shift, entry, || None);
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        if other.entries.len() > self.entries.len() {
            std::mem::swap(self, &mut other);
        }
        self.merge_record((std::mem::take(&mut other.summary), other.into_named_entries()));
    }

    /// Merges one of the records of [`Self::into_records`].
    pub fn merge_record(&mut self, record: Record<impl IntoIterator<Item = NamedEntry>>) {
        let (summary, entries) = record;
        self.summary.moments.merge(summary.moments);
        self.summary.row_count += summary.row_count;
        self.summary.has_unknown_keys |= summary.has_unknown_keys;
        self.summary.later_columns.merge(summary.later_columns);
        if let Some(repeats) = summary.repeats {
            self.summary.repeats.get_or_insert_default().merge(repeats);
        }
        self.summary.types.merge(&summary.types);
        if self.summary.types.has_dropped_levels {
            return self.drop_levels();
        }
        if summary.key_shift > self.summary.key_shift {
            self.widen_intervals(summary.key_shift);
        }
        for (key, entry, name) in entries {
            match self.rule {
                MergeRule::Min => self.push_number(entry.value, entry.count),
                _ => self.push(key, entry, || name),
            }
        }
    }

    /// The peak, which is while its hash maps grow.
    pub fn measure_bytes(&self) -> usize {
        64 * self.entries.len() + 96 * self.names.len() + self.name_bytes
    }

    fn into_named_entries(mut self) -> impl Iterator<Item = NamedEntry> {
        self.entries.into_iter().map(move |(key, entry)| (key, entry, self.names.remove(&key)))
    }

    /// In arbitrary order. An entry with no name has an empty one.
    pub fn into_entries(self) -> impl Iterator<Item = (u64, Entry, String)> {
        let entries = self.into_named_entries();
        entries.map(|(key, entry, name)| (key, entry, name.unwrap_or_default().into()))
    }

    /// Each record with the partition of its keys. The first has the summary.
    pub fn into_records(mut self) -> impl Iterator<Item = (u64, Record)> {
        let (key_shift, summary) = (self.summary.key_shift, std::mem::take(&mut self.summary));
        let modulus = if self.entries.len() > ENTRIES_PER_RECORD { PARTITION_COUNT } else { 1 };
        let mut entries: Vec<_> = self.into_named_entries().collect();
        entries.sort_unstable_by_key(|entry| entry.0 % modulus);
        let mut entries = entries.into_iter().peekable();
        let batches = std::iter::from_fn(move || {
            let partition = entries.peek()?.0 % modulus;
            let batch = std::iter::from_fn(|| entries.next_if(|it| it.0 % modulus == partition));
            let batch = batch.take(ENTRIES_PER_RECORD).collect();
            Some((partition, (Summary { key_shift, ..Summary::default() }, batch)))
        });
        [(0, (summary, Vec::new()))].into_iter().chain(batches)
    }
}
