//! The first round. Mappers parse the rows and send each to a random reducer, so that every shard
//! resembles the whole input. A reducer packs its shard, and gives the driver its statistics.

use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::shard_file::{emit_checked, verify_checksum, write_group};
use crate::data::BlockLoader;
use crate::data::block_codec::{decode_rows, encode_rows};
use crate::data::duplicates::hash_features;
use crate::data::labels::{ClassCounts, check_labels};
use crate::encoding::entries::EntryFormat;
use crate::engine::{Dataset, Engine, JobReport};
use crate::features::RowFormat;
use crate::io::{Chunk, InputFormat, Rows};
use crate::mapreduce::{
    BinaryRecords, Emit, Job, JobConfig, KEY_PREFIX_BYTES, MapTask, Partitioner, RecordFormat,
    Records, Shuffle, TaskContext, TextRecords, find_key_prefixes, write_hidden_file,
};
use crate::os::memory::reuse_large_allocations;
use crate::training::lr::GROUP_FRACTION;
use crate::training::lr::statistics::StatisticsRequest;
use crate::training::sums::{RoundSums, SumWriter};

const SUMS_FILE_PREFIX: &str = "_sums-";
/// Less input than this takes less time than starting its task.
const MIN_SHARD_BYTES: u64 = 256 << 10;
/// The size of a block's parsed rows, which then stay in a core's own cache.
const BLOCK_BYTES: usize = 512 << 10;
/// The fraction of a mapper's memory for the buffers of all shards. A buffer's capacity may be
/// twice its size.
const BUFFER_FRACTION: f64 = 0.2;

#[derive(Serialize, Deserialize)]
pub struct PackJob {
    name: String,
    format: RowFormat,
    request: StatisticsRequest,
    shard_count: usize,
}

impl PackJob {
    pub fn new(
        name: String,
        format: RowFormat,
        request: StatisticsRequest,
        engine: &Engine,
        input: &Dataset,
    ) -> Self {
        let bytes: u64 = input.files.iter().map(|file| file.bytes).sum();
        let shard_count = engine.get_shard_count().min((bytes / MIN_SHARD_BYTES).max(1) as usize);
        Self { name, format, request, shard_count }
    }

    /// Returns the shards and the sums of the statistics.
    pub fn run(&self, engine: &Engine, input: &Dataset) -> Result<(Dataset, RoundSums, JobReport)> {
        let (shards, report) = engine.store_job(self, input)?;
        let mut sums = RoundSums::new(&self.name);
        sums.read_records(engine.open_hidden_files(&shards, SUMS_FILE_PREFIX)?, "the statistics")?;
        let [parsed, packed] = ["parsed-rows", "rows"].map(|name| sums.get_scalar(name));
        ensure!(parsed == packed, "the mappers parsed {parsed} rows, but the shards have {packed}");
        Ok((shards, sums, report))
    }

    /// Packs one group of rows at a time, so that a shard of any size fits in the task's budget.
    fn pack_groups(
        &self,
        records: Records,
        max_bytes: usize,
        writer: &SumWriter,
        emit: Emit,
    ) -> Result<()> {
        let create_group = || BlockLoader::new(self.request.has_classes());
        let (mut group, mut rows) = (create_group(), Rows::default());
        let mut add_block = |rows: &mut Rows, is_last: bool| {
            group.add_rows(group.get_row_count(), rows).map_err(|error| anyhow!(error.cause))?;
            rows.clear();
            if group.get_row_count() == 0 || !(is_last || group.measure_bytes() > max_bytes) {
                return Ok(());
            }
            let full = std::mem::replace(&mut group, create_group());
            write_group(&self.request.write_statistics(full, writer)?, emit)
        };
        records.for_each(|key, value| {
            if key.len() == KEY_PREFIX_BYTES {
                return writer.write_scalar("parsed-rows", f64::from_le_bytes(value.try_into()?));
            }
            verify_checksum(key, value)?;
            decode_rows(value, &mut rows);
            if measure_rows(&rows) < BLOCK_BYTES { Ok(()) } else { add_block(&mut rows, false) }
        })?;
        add_block(&mut rows, true)
    }
}

impl Job for PackJob {
    const NAME: &'static str = "pack";
    type Format = BinaryRecords;

    fn get_input_format(&self) -> &dyn InputFormat {
        &self.format
    }

    fn configure(&self, _: usize) -> JobConfig {
        let (partitioner, reducer_count) = (Partitioner::KeyPrefix, self.shard_count);
        let shuffle = Shuffle::Sort { partitioner, reducer_count, has_combiner: false };
        JobConfig { label: Some(self.name.clone()), ..JobConfig::new(shuffle) }
    }

    /// A key ends with the checksum of its rows, so a shard's order does not depend on that of tasks.
    fn map(&self, task: &MapTask) -> Result<()> {
        reuse_large_allocations();
        let prefixes = find_key_prefixes(self.shard_count);
        let buffer_bytes = task.context.budget.scale(BUFFER_FRACTION).bytes / self.shard_count;
        let flush = |shard: usize, buffer: &mut Rows, emit: Emit| {
            emit_checked(&prefixes[shard], &encode_rows(buffer), emit).map(|()| buffer.clear())
        };
        let create_state = || {
            let classes = self.request.has_classes().then(ClassCounts::default);
            (vec![Rows::default(); self.shard_count], Rows::default(), classes, 0)
        };
        let states = task.map_chunks(create_state, |state, chunk, emit| {
            let (buffers, rows, classes, row_count) = state;
            self.format.parse(chunk, rows)?;
            check_labels(classes, rows).map_err(|error| chunk.locate_error(error))?;
            *row_count += rows.len();
            // The seed comes from the data, so a task that runs twice emits the same records.
            let mut random = fastrand::Rng::with_seed(hash_chunk(chunk, rows));
            for row in 0..rows.len() {
                let shard = random.usize(..self.shard_count);
                buffers[shard].copy_row(rows, row);
                if measure_rows(&buffers[shard]) >= buffer_bytes.min(BLOCK_BYTES) {
                    flush(shard, &mut buffers[shard], emit)?;
                }
            }
            Ok(())
        })?;
        task.emit_records(|emit| {
            states.into_iter().try_for_each(|(mut buffers, _, _, row_count)| {
                emit(&prefixes[0], &(row_count as f64).to_le_bytes())?;
                let mut remaining = buffers.iter_mut().enumerate().filter(|it| !it.1.is_empty());
                remaining.try_for_each(|(shard, buffer)| flush(shard, buffer, emit))
            })
        })
    }

    fn to_reducer_job(&self) -> Option<Self> {
        Some(Self { name: self.name.clone(), format: RowFormat::default(), ..*self })
    }

    fn reduce(&self, context: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        reuse_large_allocations();
        write_hidden_file(SUMS_FILE_PREFIX, |file| {
            let file = Mutex::new(file);
            let write_sum = |key: &[u8], value: &[u8]| {
                let mut line = Vec::new();
                TextRecords::encode_record(key, value, &mut line);
                Ok(file.lock().unwrap().write_all(&line)?)
            };
            let writer = SumWriter::new(Box::new(write_sum), &self.name, EntryFormat::Packed);
            self.pack_groups(records, context.budget.scale(GROUP_FRACTION).bytes, &writer, emit)?;
            writer.finish()
        })
    }
}

fn measure_rows(rows: &Rows) -> usize {
    16 * rows.ids.len() + 32 * rows.len()
}

/// A batch of a columnar file has no text, so its rows are hashed.
fn hash_chunk(chunk: &Chunk, rows: &Rows) -> u64 {
    let Some(batch) = chunk.as_batch() else { return xxh3_64(chunk.as_bytes()) };
    let add_row = |hash, row| xxh3_64_with_seed(&hash_features(rows, row).to_le_bytes(), hash);
    (0..rows.len()).fold(batch.first_row, add_row)
}
