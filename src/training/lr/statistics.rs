//! The first round, which needs no knowledge of the data. Its sums are indexed by feature id.

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::Shard;
use crate::data::{Block, BlockLoader, DataStatistics, FeatureSpace, Labels};
use crate::linalg::{Vector, fold_symmetric};
use crate::loss::WeightedLoss;
use crate::solver::{Evaluation, MAX_LEADING_BLOCK_SIZE, Request, local};
use crate::training::sums::{RoundSums, SumWriter};

const MOMENT_NAMES: [&str; 3] = ["sampled", "sampled-sum", "sampled-squares"];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StatisticsRequest {
    pub weighted_loss: WeightedLoss,
    pub fit_intercept: bool,
    /// If absent, labels are two classes, and each shard guesses which is positive.
    pub labels: Option<Labels>,
    /// With this C, each shard fits a model of its own instead of summing derivatives at zero.
    pub local_fit_c: Option<f64>,
}

impl Default for StatisticsRequest {
    fn default() -> Self {
        let weighted_loss = WeightedLoss::default();
        Self { weighted_loss, fit_intercept: true, labels: None, local_fit_c: None }
    }
}

/// Some rows in an uncentred space of their own features.
pub struct IndexedGroup {
    pub space: FeatureSpace,
    pub labels: Labels,
    pub blocks: Vec<Block>,
}

impl StatisticsRequest {
    pub fn has_classes(&self) -> bool {
        matches!(self.labels, None | Some(Labels::Classes { .. }))
    }

    pub fn write_statistics(&self, group: BlockLoader, writer: &SumWriter) -> Result<IndexedGroup> {
        let statistics = BlockLoader::compute_statistics(std::slice::from_ref(&group))?;
        let labels = self.labels.unwrap_or_else(|| statistics.class_counts.guess_labels());
        write_row_statistics(&statistics, labels, writer)?;
        let space = FeatureSpace::new(&statistics, self.fit_intercept).0.into_uncentred();
        let blocks = BlockLoader::build_blocks(vec![group], &space, labels)?;
        self.write_derivatives(&space, &blocks, writer)?;
        Ok(IndexedGroup { space, labels, blocks })
    }

    fn write_derivatives(
        &self,
        space: &FeatureSpace,
        blocks: &[Block],
        writer: &SumWriter,
    ) -> Result<()> {
        let (mut shard, zero) = (Shard::new(blocks), Vector::zeros(space.get_width()));
        let mut evaluate = |request: &Request| shard.evaluate(&self.weighted_loss, request);
        let by_id = |values: &[f64]| -> Vec<_> {
            space.ids.iter().copied().zip(values[1..].iter().copied()).collect()
        };
        let write_by_id = |name: &str, values: &[f64]| {
            writer.write_scalar(&format!("{name}.intercept"), values[0])?;
            writer.write_vector(name, by_id(values))
        };

        if let Some(c) = self.local_fit_c {
            writer.write_scalar("loss", evaluate(&Request::for_value(&zero)).value)?;
            let (weights, diagonal) = local::fit_shard(space.get_width(), c, evaluate);
            let scaled = Vec::from_iter(weights.iter().zip(&diagonal).map(|(w, h)| (1.0 + h) * w));
            write_by_id("local-weights", &scaled)?;
            return write_by_id("local-diagonal", &diagonal);
        }
        let hessian_size = if zero.len() <= MAX_LEADING_BLOCK_SIZE { zero.len() } else { 0 };
        let request =
            Request { hessian_diagonal: true, hessian_size, ..Request::for_gradient(&zero) };
        let mut evaluation = evaluate(&request);
        writer.write_scalar("loss", evaluation.value)?;
        write_by_id("gradient", &evaluation.gradient)?;
        write_by_id("curvature", &evaluation.hessian_diagonal)?;
        if hessian_size > 0 {
            let row_count: usize = blocks.iter().map(Block::get_row_count).sum();
            writer.write_scalar("hessian-rows", row_count as f64)?;
            fold_symmetric(&mut evaluation.hessian);
            let mut rows = evaluation.hessian.chunks_exact(hessian_size);
            write_by_id("hessian.intercept", rows.next().unwrap_or_default())?;
            for (id, row) in space.ids.iter().zip(rows) {
                let upper = by_id(row).into_iter().filter(|(other, _)| other >= id);
                writer.write_vector(&format!("hessian.{id}"), upper)?;
            }
        }
        Ok(())
    }
}

pub fn write_row_statistics(
    statistics: &DataStatistics,
    labels: Labels,
    writer: &SumWriter,
) -> Result<()> {
    writer.write_scalar("rows", statistics.row_count as f64)?;
    for (label, row_count) in &statistics.class_counts.0 {
        let class = if labels.to_target(*label) == Ok(1.0) { "positive" } else { "negative" };
        writer.write_scalar(&format!("{class}={label:?}"), *row_count as f64)?;
    }
    writer.write_vector("count", statistics.feature_counts.iter().copied())?;
    for (power, name) in MOMENT_NAMES.iter().enumerate() {
        let moments = statistics.moments.iter().map(|(id, moments)| (*id, moments.0[power]));
        writer.write_vector(name, moments)?;
    }
    Ok(())
}

/// The first round's sums, as the driver reads them.
pub struct StatisticsResponse<'a>(pub &'a RoundSums);

impl StatisticsResponse<'_> {
    /// Each label, whether it was taken as positive, and in how many rows.
    fn iter_label_counts(&self) -> impl Iterator<Item = Result<(f64, bool, u64)>> {
        let names = self.0.iter_names().filter_map(|name| Some((name, name.split_once('=')?)));
        names.map(|(name, (class, label))| {
            let describe = || format!("the label in the key {name:?} is not a number");
            let label = label.parse().ok().with_context(describe)?;
            Ok((label, class == "positive", self.0.get_scalar(name) as u64))
        })
    }

    pub fn read_row_statistics(&self) -> Result<DataStatistics> {
        let row_count = self.0.get_scalar("rows") as u64;
        let mut statistics = DataStatistics { row_count, ..DataStatistics::default() };
        for label_count in self.iter_label_counts() {
            let (label, _, row_count) = label_count?;
            statistics.class_counts.add_label(label, row_count).map_err(|cause| anyhow!(cause))?;
        }
        statistics.feature_counts = self.0.iter_entries("count").collect();
        statistics.feature_counts.sort_unstable_by_key(|count| count.0);
        for (power, name) in MOMENT_NAMES.iter().enumerate() {
            for (id, sum) in self.0.iter_entries(name) {
                statistics.moments.entry(id).or_default().0[power] = sum;
            }
        }
        Ok(statistics)
    }

    /// Whether every shard read the labels as `labels` does. If not, only the row statistics hold.
    pub fn matches_labels(&self, labels: Labels) -> bool {
        let mut counts = self.iter_label_counts().flatten();
        counts.all(|(label, is_positive, _)| labels.to_target(label) == Ok(f64::from(is_positive)))
    }

    pub fn get_loss_at_zero(&self) -> f64 {
        self.0.get_scalar("loss")
    }

    /// Returns a function that reads a named vector by feature index.
    fn create_vector_reader(&self, space: &FeatureSpace) -> impl Fn(&str) -> Vec<f64> {
        let indices = space.build_index_map();
        move |name| {
            let mut values = vec![0.0; space.get_width()];
            self.0.iter_entries(name).for_each(|(id, sum)| values[indices.get(id) as usize] = sum);
            values[0] = self.0.get_scalar(&format!("{name}.intercept"));
            values
        }
    }

    /// The result of `request`, if this round has already computed it.
    pub fn find_evaluation(&self, request: &Request, space: &FeatureSpace) -> Option<Evaluation> {
        let Request { point, hessian_size, product, line, local_solve, correction, .. } = request;
        let has_direction = product.is_some() || line.is_some() || correction.is_some();
        if has_direction || local_solve.is_some() || request.sample.is_some() {
            return None;
        }
        let has_hessian = *hessian_size == space.get_width()
            && self.0.get_scalar("hessian-rows") == self.0.get_scalar("rows");
        let has_gradient = self.0.iter_entries("gradient.intercept").next().is_some();
        let is_at_zero = !space.is_centred() && point.iter().all(|weight| *weight == 0.0);
        if !(has_gradient && is_at_zero && (*hessian_size == 0 || has_hessian)) {
            return None;
        }
        let read = self.create_vector_reader(space);
        let ids = space.ids.iter().map(u64::to_string);
        let rows = ["intercept".into()].into_iter().chain(ids).take(*hessian_size);
        Some(Evaluation {
            value: self.get_loss_at_zero(),
            gradient: read("gradient"),
            hessian_diagonal: read("curvature"),
            intercept_hessian: self.0.get_scalar("curvature.intercept"),
            hessian: rows.flat_map(|row| read(&format!("hessian.{row}"))).collect(),
            ..Evaluation::default()
        })
    }

    /// The mean of the shards' own models, weighted by the diagonals of their Hessians.
    pub fn average_local_fits(&self, space: &FeatureSpace) -> Vector {
        let read = self.create_vector_reader(space);
        let sums = read("local-weights").into_iter().zip(read("local-diagonal"));
        let mean: Vec<f64> = sums.map(|(sum, h)| sum / (1.0 + h)).collect();
        let indices = space.build_index_map();
        space.build_point(mean[0], |id| mean[indices.get(id) as usize])
    }
}
