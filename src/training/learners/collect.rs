//! Collects rows in the driver's memory: all of them, or a weighted sample.

use anyhow::{Context, Error, Result, ensure};
use hashbrown::HashMap;

use super::jobs::{ChunkPosition, SampleJob};
use super::parser::RowParser;
use crate::data::examples::{ExampleBatch, Examples};
use crate::data::labels::{ClassCounts, Labels};
use crate::data::reservoir::{Reservoir, SizeHistogram};
use crate::engine::{Dataset, Engine};
use crate::io::Rows;
use crate::io::packed_rows::unpack_row;
use crate::mapreduce::totals::Totals;
use crate::os::memory::format_size;
use crate::scoring::{create_value_totals, list_unusual_values};

/// Rows take at most this many times their stored size, so a small input need not be measured.
const MAX_EXPANSION: u64 = 32;

pub struct CollectedRows {
    pub examples: Examples,
    pub labels: Labels,
    /// Of the whole input.
    pub row_count: u64,
    /// The number of jobs that were run.
    pub round_count: usize,
}

pub fn collect_rows(
    engine: &Engine,
    parser: RowParser,
    input: &Dataset,
    budget_bytes: usize,
    seed: u64,
) -> Result<CollectedRows> {
    let (mut reservoir, known_labels) = (Reservoir::new(budget_bytes, seed), parser.labels);
    let (mut sizes, mut round_count) = (None, 0);
    let (format, mut totals) = (parser.format.clone(), Totals::new());
    // Training's in-memory exception. The jobs would read the input twice, which a stream does not
    // allow, and decode every row on one thread. The reservoir applies the same thresholds in one pass.
    if let Some(input) = engine.get_local_input(input) {
        let states = input.scan_chunks(
            &parser.format,
            || parser.create_state(),
            |state, chunk| {
                parser.parse_and_count(chunk, state)?;
                let rows = &state.rows;
                Ok((chunk.get_position(), ExampleBatch::new(rows), SizeHistogram::new(rows)))
            },
            |(position, batch, sizes)| {
                reservoir.add_batch([position, 0, 0], batch, sizes);
                Ok(())
            },
        )?;
        states.iter().for_each(|state| totals.merge(create_value_totals(&state.counter)));
    } else {
        let stored_bytes: u64 = input.files.iter().map(|file| file.bytes).sum();
        if stored_bytes > budget_bytes as u64 / MAX_EXPANSION {
            sizes = Some(engine.aggregate(&parser, input)?);
        }
        let thresholds = sizes.as_ref().map_or_default(|sizes| sizes.find_thresholds(budget_bytes));
        totals =
            fetch_sample(engine, &SampleJob { parser, thresholds, seed }, input, &mut reservoir)?;
        round_count = 1 + usize::from(sizes.is_some());
    }
    let row_count = sizes.as_ref().unwrap_or(&reservoir.sizes).row_count;
    ensure!(row_count > 0, "the input has no rows");
    list_unusual_values(&format, &totals).iter().for_each(|it| it.print_message(row_count));
    let (mut examples, size) = (reservoir.into_examples(), format_size(budget_bytes));
    ensure!(examples.count_rows() > 0, "no row fits in the {size} for rows; raise --memory");
    let labels = known_labels.map_or_else(|| infer_classes(&examples), Ok)?;
    for label in examples.batches.iter_mut().flat_map(|batch| &mut batch.labels) {
        *label = labels.to_target(*label).map_err(Error::msg)?;
    }
    Ok(CollectedRows { examples, labels, row_count, round_count })
}

fn infer_classes(examples: &Examples) -> Result<Labels> {
    let mut classes = ClassCounts::default();
    let mut labels = examples.batches.iter().flat_map(|batch| &batch.labels);
    labels.try_for_each(|label| classes.add_label(*label, 1)).map_err(Error::msg)?;
    classes.to_labels()
}

fn fetch_sample(
    engine: &Engine,
    job: &SampleJob,
    input: &Dataset,
    reservoir: &mut Reservoir,
) -> Result<Totals> {
    let file_indices: HashMap<String, u64> = input.list_uris().into_iter().zip(0..).collect();
    let mut rows = Rows::default();
    let report = engine.run_job(job, input, |key, mut value| {
        let (uri, offset, chunk): ChunkPosition = serde_json::from_slice(key)?;
        let file = *file_indices.get(&uri).with_context(|| format!("{uri} is not an input"))?;
        rows.clear();
        while !value.is_empty() {
            unpack_row(&mut value, 0, &mut rows).context("the sampled rows are corrupt")?;
        }
        let (batch, sizes) = (ExampleBatch::new(&rows), SizeHistogram::new(&rows));
        reservoir.add_batch([file, offset, chunk], batch, sizes);
        Ok(())
    })?;
    Ok(report.totals)
}
