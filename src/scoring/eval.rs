//! Evaluating a model on labelled rows. One reducer sees all scores in ascending order, and
//! buffers only those of one key.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::margins::compute_margins;
use super::value_report::{UnusualValues, add_value_totals, list_unusual_values};
use crate::data::Labels;
use crate::engine::{Dataset, Engine};
use crate::features::{RowFormat, ValueCounter};
use crate::io::{Chunk, InputFormat, Rows};
use crate::loss::Link;
use crate::mapreduce::{
    BinaryRecords, Emit, Job, JobConfig, MapTask, Partitioner, Records, Shuffle, TaskContext,
};
use crate::metrics::{
    ClassificationAccumulator, Metrics, RegressionAccumulator, ScoreKind, ScoreSorter,
    WeightedScore, to_sort_key,
};
use crate::model::{MarginFn, Model, Predictor};

/// Sorts before every key of scores.
const SUMS_KEY: &[u8] = b"";
/// Scores whose sort keys share this many leading bytes share a record key.
const KEY_BYTES: usize = 3;
const MAX_SCORES_PER_RECORD: usize = 1 << 14;
/// [`ScoreSorter`] fills half of the budget that it is given, and a mapper holds little else.
const SORT_BUDGET_FACTOR: f64 = 1.5;
const NO_ROWS: &str = "the input has no rows";

#[derive(Serialize, Deserialize)]
pub struct EvalJob {
    pub model: Model,
}

#[derive(Default, Serialize, Deserialize)]
struct RowSums {
    row_count: u64,
    weight: f64,
    /// Only for a regression.
    residuals: RegressionAccumulator,
}

impl RowSums {
    fn add(&mut self, other: Self) {
        self.row_count += other.row_count;
        self.weight += other.weight;
        self.residuals.merge(other.residuals);
    }
}

impl EvalJob {
    pub fn run(&self, engine: &Engine, input: &Dataset) -> Result<(Metrics, Vec<UnusualValues>)> {
        let mut evaluation = None;
        let report = engine.run_job(self, input, |_, value| {
            evaluation = Some(match self.model.labels {
                Labels::Numbers => Metrics::Regression(postcard::from_bytes(value)?),
                _ => Metrics::Classification(postcard::from_bytes(value)?),
            });
            Ok(())
        })?;
        Ok((evaluation.context(NO_ROWS)?, list_unusual_values(&self.model.input, &report.totals)))
    }

    fn score_chunk(
        &self,
        scorer: &MarginFn,
        chunk: &Chunk,
        (rows, counter): &mut (Rows, ValueCounter),
    ) -> Result<(RowSums, Vec<WeightedScore>)> {
        self.model.input.parse_and_count(chunk, rows, counter)?;
        let (mut sums, mut scores) = (RowSums::default(), Vec::new());
        for (row, margin) in compute_margins(scorer, chunk, rows)?.into_iter().enumerate() {
            let target = match self.model.labels.to_target(rows.labels[row]) {
                Ok(target) => target,
                Err(cause) => {
                    let error = rows.create_error(row, cause);
                    chunk.skip_row(error).map_err(|error| chunk.locate_error(error))?;
                    continue;
                }
            };
            sums.row_count += 1;
            sums.weight += rows.weights[row];
            match self.model.labels {
                Labels::Numbers => sums.residuals.push(margin, target, rows.weights[row]),
                _ => scores.push(WeightedScore::new(margin, target, rows.weights[row])),
            }
        }
        Ok((sums, scores))
    }
}

impl Job for EvalJob {
    const NAME: &'static str = "eval";
    type Format = BinaryRecords;

    fn get_input_format(&self) -> &dyn InputFormat {
        &self.model.input
    }

    fn configure(&self, _: usize) -> JobConfig {
        let partitioner = Partitioner::All;
        let shuffle = Shuffle::Sort { partitioner, reducer_count: 1, has_combiner: false };
        JobConfig { has_totals: self.model.input.as_table().is_some(), ..JobConfig::new(shuffle) }
    }

    fn map(&self, task: &MapTask) -> Result<()> {
        let scorer = self.model.predictor.create_scorer();
        let budget = task.context.budget.scale(SORT_BUDGET_FACTOR);
        let (mut sums, mut scores) = (RowSums::default(), ScoreSorter::new(&budget));
        let states = task.fold_chunks(
            || (Rows::default(), ValueCounter::new(self.model.input.as_table())),
            |state, chunk| self.score_chunk(&scorer, chunk, state),
            |(chunk_sums, chunk_scores)| {
                sums.add(chunk_sums);
                scores.extend(chunk_scores)
            },
        )?;
        states.into_iter().for_each(|(_, counter)| add_value_totals(task.context, &counter));
        task.emit_grouped_records(|emit| {
            emit(SUMS_KEY, &postcard::to_vec(&sums)?)?;
            emit_scores(scores, emit)
        })
    }

    fn to_reducer_job(&self) -> Option<Self> {
        let (input, predictor) = (RowFormat::default(), Predictor::Blend(Vec::new()));
        Some(Self { model: Model { input, predictor, training: Default::default(), ..self.model } })
    }

    fn reduce(&self, _: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        let kind = match self.model.loss.get_link() {
            Link::Logit => ScoreKind::LogOdds,
            Link::Identity => ScoreKind::Margins,
        };
        let (mut sums, mut accumulator) = (RowSums::default(), None);
        let (mut group_key, mut group) = (Vec::new(), Vec::new());
        let mut flush_group = |group: &mut Vec<WeightedScore>, weight| {
            let accumulator =
                accumulator.get_or_insert_with(|| ClassificationAccumulator::new(kind, weight));
            // Each record is sorted, and a stable sort only merges such runs.
            group.sort_by_key(|scored| to_sort_key(scored.score));
            WeightedScore::merge_ties(group).for_each(|tied| accumulator.push(tied));
            group.clear();
        };
        records.for_each(|key, value| {
            if key == SUMS_KEY {
                sums.add(postcard::from_bytes(value)?);
                return Ok(());
            } else if key != group_key {
                flush_group(&mut group, sums.weight);
                key.clone_into(&mut group_key);
            }
            let (encoded, _) = value.as_chunks::<{ size_of::<WeightedScore>() }>();
            group.extend(encoded.iter().copied().map(bytemuck::cast::<_, WeightedScore>));
            Ok(())
        })?;
        ensure!(sums.weight > 0.0, NO_ROWS);
        flush_group(&mut group, sums.weight);
        // Not JSON, which has no infinity.
        let metrics = match accumulator.filter(|_| self.model.labels != Labels::Numbers) {
            Some(accumulator) => postcard::to_vec(&accumulator.finish(sums.row_count))?,
            None => postcard::to_vec(&sums.residuals.finish(sums.row_count))?,
        };
        emit(b"", &metrics)
    }
}

fn emit_scores(scores: ScoreSorter, emit: Emit) -> Result<()> {
    let get_key = |scored: &WeightedScore| to_sort_key(scored.score) >> (64 - 8 * KEY_BYTES);
    let mut flush = |record: &mut Vec<WeightedScore>| {
        let Some(first) = record.first() else { return Ok(()) };
        let key = &get_key(first).to_be_bytes()[8 - KEY_BYTES..];
        emit(key, bytemuck::cast_slice(record)).map(|()| record.clear())
    };
    let mut record = Vec::new();
    scores.drain(|scored| {
        let has_other_key = record.first().is_some_and(|first| get_key(first) != get_key(&scored));
        if has_other_key || record.len() == MAX_SCORES_PER_RECORD {
            flush(&mut record)?;
        }
        record.push(scored);
        Ok(())
    })?;
    flush(&mut record)
}
