//! Named sums as records: `ROUND/NAME[/BLOCK] TAB numbers TAB contributions`.
//!
//! `contributions` counts the mapper records that were added into this one, and each mapper writes
//! its record count under `ROUND/records`. So a lost or repeated line is always detected.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};

use crate::encoding::entries::{self, Entry, EntryFormat};
use crate::encoding::records::split_key;
use crate::encoding::{push_integer, quote_bytes};
use crate::mapreduce::{
    Emit, JobConfig, MapTask, Partitioner, RecordFormat, Records, Shuffle, TextRecords,
};

const RECORD_COUNT: &str = "records";
/// One reducer for this many numbers in the output of all mappers.
const NUMBERS_PER_REDUCER: usize = 16 << 20;

/// A block has 4,096 consecutive indices. Very large indices are hashes, so they are partitioned
/// into a fixed number of blocks instead.
fn get_block(index: u64) -> u64 {
    const CONTIGUOUS_BLOCKS: u64 = 1 << 16;
    match index >> 12 {
        block @ ..CONTIGUOUS_BLOCKS => block,
        _ => CONTIGUOUS_BLOCKS + index % 4093,
    }
}

/// The value of one record.
struct PartialSum {
    entries: Vec<Entry>,
    format: EntryFormat,
    contributions: u64,
}

impl PartialSum {
    fn decode(value: &[u8]) -> Result<Self> {
        let (numbers, count) = split_key(value);
        let contributions =
            str::from_utf8(count).ok().and_then(|count| count.trim_end().parse().ok());
        let contributions = contributions.with_context(|| {
            format!("expected key TAB numbers TAB count, but the count is {}", quote_bytes(count))
        })?;
        let (entries, format) = entries::decode_entries(numbers)?;
        Ok(Self { entries, format, contributions })
    }

    fn add(&mut self, other: Self) {
        self.entries = entries::add_entries(&self.entries, &other.entries);
        self.contributions = self.contributions.saturating_add(other.contributions);
        if self.format != other.format {
            self.format = EntryFormat::Packed;
        }
    }

    fn encode(&self) -> Vec<u8> {
        let mut value = Vec::new();
        entries::encode_entries(&mut value, &self.entries, self.format);
        value.push(b'\t');
        push_integer(&mut value, self.contributions);
        value
    }
}

type SharedEmit<'a> = Box<dyn Fn(&[u8], &[u8]) -> Result<()> + Sync + 'a>;

/// A mapper's output, which its threads share.
pub struct SumWriter<'a> {
    emit: SharedEmit<'a>,
    round_name: &'a str,
    vector_format: EntryFormat,
    record_count: AtomicU64,
}

impl<'a> SumWriter<'a> {
    pub fn new(emit: SharedEmit<'a>, round_name: &'a str, vector_format: EntryFormat) -> Self {
        Self { emit, round_name, vector_format, record_count: AtomicU64::new(0) }
    }

    pub fn for_task(task: &'a MapTask, round_name: &'a str, vector_format: EntryFormat) -> Self {
        let emit = |key: &[u8], value: &[u8]| task.emit_records(|emit| emit(key, value));
        Self::new(Box::new(emit), round_name, vector_format)
    }

    pub fn write_scalar(&self, name: &str, value: f64) -> Result<()> {
        self.write_record(name, vec![(0, value)], EntryFormat::Scalar)
    }

    /// Entries may come in any order, each index once. Zeros are omitted.
    pub fn write_vector(&self, name: &str, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
        let mut entries: Vec<Entry> = entries.into_iter().filter(|entry| entry.1 != 0.0).collect();
        entries.sort_unstable_by_key(|entry| (get_block(entry.0), entry.0));
        entries.chunk_by(|a, b| get_block(a.0) == get_block(b.0)).try_for_each(|block| {
            let name = format!("{name}/{}", get_block(block[0].0));
            self.write_record(&name, block.to_vec(), self.vector_format)
        })
    }

    fn write_record(&self, name: &str, entries: Vec<Entry>, format: EntryFormat) -> Result<()> {
        self.record_count.fetch_add(1, Relaxed);
        let key = format!("{}/{name}", self.round_name);
        (self.emit)(key.as_bytes(), &PartialSum { entries, format, contributions: 1 }.encode())
    }

    pub fn finish(self) -> Result<()> {
        self.write_scalar(RECORD_COUNT, (self.record_count.load(Relaxed) + 1) as f64)
    }
}

/// For a job that is listed under `round_name`, whose mappers each write about `sum_count` numbers.
pub fn configure_sums(round_name: &str, shard_count: usize, sum_count: usize) -> JobConfig {
    let reducer_count =
        (shard_count.max(8) * sum_count / NUMBERS_PER_REDUCER).clamp(1, shard_count);
    let shuffle =
        Shuffle::Sort { partitioner: Partitioner::WholeKey, reducer_count, has_combiner: true };
    JobConfig { label: Some(round_name.into()), ..JobConfig::new(shuffle) }
}

/// Adds adjacent records with equal keys. The output has the form of the input.
pub fn reduce_sums(records: Records, emit: Emit) -> Result<()> {
    let mut current: Option<(Vec<u8>, PartialSum)> = None;
    let mut emit_total = |(key, total): (Vec<u8>, PartialSum)| emit(&key, &total.encode());
    records.for_each(|key, value| {
        let sum = PartialSum::decode(value)?;
        match &mut current {
            Some((current_key, total)) if current_key == key => total.add(sum),
            _ => current.replace((key.to_vec(), sum)).map_or(Ok(()), &mut emit_total)?,
        }
        Ok(())
    })?;
    current.map_or(Ok(()), emit_total)
}

/// [`reduce_sums`] from lines to lines.
pub fn reduce(input: impl BufRead, output: &mut Vec<u8>) -> Result<()> {
    let records = Records::new(|visit| TextRecords::read_records(input, "input", visit));
    reduce_sums(records, &mut |key, value| {
        TextRecords::encode_record(key, value, output);
        Ok(())
    })
}

/// The sums of one round, by name and then by block.
pub struct RoundSums {
    round_name: String,
    sums: BTreeMap<String, BTreeMap<String, PartialSum>>,
}

impl RoundSums {
    pub fn new(round_name: &str) -> Self {
        Self { round_name: round_name.to_owned(), sums: BTreeMap::new() }
    }

    pub fn read_records(&mut self, input: impl BufRead, source_name: &str) -> Result<()> {
        TextRecords::read_records(input, source_name, &mut |key, value| self.add_record(key, value))
    }

    /// Takes a mapper's record or a reducer's.
    pub fn add_record(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let sum = PartialSum::decode(value)?;
        let mut parts = str::from_utf8(key).unwrap_or_default().splitn(3, '/');
        let (Some(round_name), Some(name)) = (parts.next(), parts.next()) else {
            bail!("the key {} is not of the form ROUND/NAME", quote_bytes(key))
        };
        ensure!(
            round_name == self.round_name,
            "these sums belong to another round: {round_name:?}, not {:?}",
            self.round_name
        );
        let blocks = self.sums.entry(name.to_owned()).or_default();
        let block = parts.next().unwrap_or_default();
        match blocks.get_mut(block) {
            Some(total) => total.add(sum),
            None => drop(blocks.insert(block.to_owned(), sum)),
        }
        Ok(())
    }

    /// Fails unless every record that the mappers wrote has been read exactly once.
    pub fn ensure_complete(&self) -> Result<()> {
        let sums = self.sums.values().flat_map(BTreeMap::values);
        let actual: f64 = sums.map(|sum| sum.contributions as f64).sum();
        let (expected, round_name) = (self.get_scalar(RECORD_COUNT), &self.round_name);
        ensure!(expected > 0.0, "the sums are incomplete: no {round_name}/{RECORD_COUNT} line");
        ensure!(
            actual == expected,
            "the sums are incomplete or repeated: the mappers wrote {expected} records, but these \
             lines account for {actual}; give every part file exactly once"
        );
        Ok(())
    }

    pub fn iter_names(&self) -> impl Iterator<Item = &str> {
        self.sums.keys().map(String::as_str)
    }

    /// In no particular order.
    pub fn iter_entries(&self, name: &str) -> impl Iterator<Item = Entry> + use<'_> {
        let sums = self.sums.get(name).into_iter().flat_map(BTreeMap::values);
        sums.flat_map(|sum| sum.entries.iter().copied())
    }

    pub fn get_scalar(&self, name: &str) -> f64 {
        self.iter_entries(name).fold(0.0, |sum, entry| sum + entry.1)
    }

    /// Adds the vector `name` to `dense`.
    pub fn add_to_dense(&self, name: &str, dense: &mut [f64]) -> Result<()> {
        let length = dense.len();
        for (index, value) in self.iter_entries(name) {
            let describe = || format!("index {index} of {name} exceeds its length of {length}");
            *dense.get_mut(index as usize).with_context(describe)? += value;
        }
        Ok(())
    }
}
