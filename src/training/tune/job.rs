//! One round of cross-validation, shared by many models that each exclude one fold.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::folds::{FoldAssigner, load_folds};
use super::validation_sums::ValidationSums;
use crate::data::BlockLoader;
use crate::encoding::entries::EntryFormat;
use crate::features::RowFormat;
use crate::io::{InputFormat, Source};
use crate::linalg::Vector;
use crate::linalg::vector::gather;
use crate::loss::Loss;
use crate::mapreduce::{Emit, Job, JobConfig, MapTask, Records, TaskContext, TextRecords};
use crate::training::lr::GROUP_FRACTION;
use crate::training::lr::query::QueryBatch;
use crate::training::lr::statistics::write_row_statistics;
use crate::training::sums::{RoundSums, SumWriter, configure_sums, reduce_sums};

#[derive(Default, Serialize, Deserialize)]
pub struct TuneRound {
    pub name: String,
    format: RowFormat,
    plan: FoldPlan,
    /// Absent in the first round, which collects statistics and each split's counts.
    pub batch: Option<QueryBatch>,
    pub score_requests: Vec<ScoreRequest>,
}

/// A model to score on `fold`.
#[derive(Serialize, Deserialize)]
pub struct ScoreRequest {
    pub fold: usize,
    pub loss: Loss,
    pub point: Vector,
}

/// What a mapper needs to assign folds as if it had read all the rows before its split.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FoldPlan {
    pub input_uris: Vec<String>,
    pub assigner: FoldAssigner,
    /// For each split, the number of rows of each class that precede it.
    pub preceding_counts: BTreeMap<String, BTreeMap<u64, u64>>,
}

impl FoldPlan {
    /// The names of splits sort in input order.
    fn get_split_name(&self, source: Option<&Source>) -> Result<String> {
        let Some((file, start)) = source.and_then(Source::get_split) else { return Ok("0".into()) };
        let index = self.input_uris.iter().position(|uri| uri == file);
        let index = index.with_context(|| format!("{file} is not an input of this job"))?;
        Ok(format!("{index:010}-{start:020}"))
    }

    /// Takes the sums of the first round.
    pub fn read_split_counts(&mut self, sums: &RoundSums) {
        let mut class_counts = BTreeMap::new();
        for split in sums.iter_names().filter_map(|name| name.strip_prefix("split.")) {
            self.preceding_counts.insert(split.to_owned(), class_counts.clone());
            for (class, row_count) in sums.iter_entries(&format!("class-counts.{split}")) {
                *class_counts.entry(class).or_default() += row_count as u64;
            }
            let mut buckets: Vec<_> = sums.iter_entries(&format!("bucket-ranks.{split}")).collect();
            buckets.sort_by(|a, b| a.1.total_cmp(&b.1));
            for (bucket, _) in buckets {
                self.assigner.rank_bucket(bucket);
            }
        }
    }
}

fn write_split_counts(split: &str, assigner: &FoldAssigner, writer: &SumWriter) -> Result<()> {
    writer.write_scalar(&format!("split.{split}"), 1.0)?;
    let counts = assigner.class_counts.iter().map(|(class, count)| (*class, *count as f64));
    writer.write_vector(&format!("class-counts.{split}"), counts)?;
    // Zeros are not written, so these ranks start at 1.
    let ranks = assigner.bucket_ranks.iter().map(|(bucket, rank)| (*bucket, (rank + 1) as f64));
    writer.write_vector(&format!("bucket-ranks.{split}"), ranks)
}

impl TuneRound {
    pub(super) fn new(round_number: usize, format: &RowFormat, plan: &FoldPlan) -> Self {
        let (name, format, plan) = (format!("tune{round_number}"), format.clone(), plan.clone());
        Self { name, format, plan, batch: None, score_requests: Vec::new() }
    }

    /// Takes a loader for each fold.
    fn map_group(&self, loaders: Vec<BlockLoader>, writer: &SumWriter) -> Result<()> {
        let Some(batch) = &self.batch else {
            let statistics = BlockLoader::compute_statistics(&loaders)?;
            let labels = statistics.class_counts.guess_labels();
            return write_row_statistics(&statistics, labels, writer);
        };
        let (folds, feature_indices) = batch.write_evaluations(loaders, writer)?;
        for (index, ScoreRequest { fold, loss, point }) in self.score_requests.iter().enumerate() {
            let point = gather(point, &feature_indices);
            ValidationSums::new(&folds[*fold], &point, *loss)?.write(index, writer)?;
        }
        Ok(())
    }
}

impl Job for TuneRound {
    const NAME: &'static str = "tune";
    type Format = TextRecords;

    fn get_input_format(&self) -> &dyn InputFormat {
        &self.format
    }

    fn configure(&self, shard_count: usize) -> JobConfig {
        configure_sums(
            &self.name,
            shard_count,
            self.batch.as_ref().map_or(0, QueryBatch::estimate_sum_count),
        )
    }

    fn map(&self, task: &MapTask) -> Result<()> {
        let (plan, split) = (&self.plan, self.plan.get_split_name(task.input.sources.first())?);
        let class_counts = plan.preceding_counts.get(&split).cloned();
        ensure!(
            self.batch.is_none() || class_counts.is_some(),
            "the input's splits have changed: the first round had no split {split}"
        );
        let mut assigner = plan.assigner.clone();
        assigner.class_counts = class_counts.unwrap_or_default();
        let writer = SumWriter::for_task(task, &self.name, EntryFormat::Packed);
        let max_bytes = task.context.budget.scale(GROUP_FRACTION).bytes;
        let (loaders, _) = load_folds(task.input, &self.format, &mut assigner, false, |loaders| {
            if loaders.iter().map(BlockLoader::measure_bytes).sum::<usize>() > max_bytes {
                let group = std::mem::replace(loaders, plan.assigner.create_loaders());
                self.map_group(group, &writer)?;
            }
            Ok(())
        })?;
        self.map_group(loaders, &writer)?;
        if self.batch.is_none() {
            write_split_counts(&split, &assigner, &writer)?;
        }
        writer.finish()
    }

    fn to_reducer_job(&self) -> Option<Self> {
        Some(Self::default())
    }

    fn reduce(&self, _: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        reduce_sums(records, emit)
    }
}
