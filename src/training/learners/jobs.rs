//! The jobs that measure the input's rows, and send the driver a sample that fits its budget.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::parser::RowParser;
use crate::data::reservoir::{SizeHistogram, Thresholds};
use crate::io::packed_rows::pack_row;
use crate::io::{Chunk, InputFormat, Rows};
use crate::mapreduce::{Accumulator, Aggregate, BinaryRecords, Job, JobConfig, MapTask, Shuffle};
use crate::scoring::add_value_totals;

/// A record ends with the row that takes it past this many bytes.
const RECORD_BYTES: usize = 1 << 20;

/// Measures the rows.
impl Aggregate for RowParser {
    const NAME: &'static str = "sample-size";
    type Accumulator = SizeHistogram;

    fn get_input_format(&self) -> &dyn InputFormat {
        &self.format
    }

    fn create_accumulator(&self) -> SizeHistogram {
        SizeHistogram::default()
    }

    fn create_mapper(&self) -> impl FnMut(&mut SizeHistogram, &Chunk) -> Result<()> + Send {
        let (mut rows, mut classes) = Default::default();
        move |sizes, chunk| {
            self.parse_chunk(chunk, &mut rows, &mut classes)?;
            sizes.merge(SizeHistogram::new(&rows))
        }
    }
}

impl Accumulator for SizeHistogram {
    fn merge(&mut self, other: Self) -> Result<()> {
        self.add_histogram(other);
        Ok(())
    }
}

/// A record's key is a [`ChunkPosition`] as JSON, and its value is packed rows.
#[derive(Serialize, Deserialize)]
pub struct SampleJob {
    pub parser: RowParser,
    pub thresholds: Thresholds,
    pub seed: u64,
}

/// The file's URI, the split's offset, and the chunk's index within the split.
pub type ChunkPosition = (String, u64, u64);

impl Job for SampleJob {
    const NAME: &'static str = "sample";
    type Format = BinaryRecords;

    fn get_input_format(&self) -> &dyn InputFormat {
        &self.parser.format
    }

    /// The driver orders the records in memory, which saves sending every row through one reducer.
    fn configure(&self, _: usize) -> JobConfig {
        let has_totals = self.parser.format.as_new_table().is_some();
        JobConfig { has_totals, ..JobConfig::new(Shuffle::None) }
    }

    fn map(&self, task: &MapTask) -> Result<()> {
        let create_state = || (self.parser.create_state(), Rows::default(), Vec::new());
        let states = task.map_chunks(create_state, |(state, sample, record), chunk, emit| {
            self.parser.parse_and_count(chunk, state)?;
            let (source, name) = (chunk.get_source(), chunk.get_source().get_name());
            let (file, start) = source.get_split().unwrap_or((&name, 0));
            let key = serde_json::to_vec(&(file, start, chunk.index))?;
            // Seeded by the position, a task that runs twice selects the same rows twice.
            let mut random = fastrand::Rng::with_seed(xxh3_64_with_seed(&key, self.seed));
            self.thresholds.sample_rows(&state.rows, &mut random, sample);
            for row in 0..sample.len() {
                pack_row(sample, row, record);
                if record.len() >= RECORD_BYTES || row + 1 == sample.len() {
                    emit(&key, record)?;
                    record.clear();
                }
            }
            Ok(())
        })?;
        states.iter().for_each(|(state, ..)| add_value_totals(task.context, &state.counter));
        Ok(())
    }
}
