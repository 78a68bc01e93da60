//! The settings of a grid search, and those of each fit in it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::folds::FoldAssigner;
use super::{Grid, Metric};
use crate::data::duplicates::Duplicates;
use crate::features::{RowFormat, TableEncoder};
use crate::training::layout::DatasetLayout;
use crate::training::linear::TrainOptions;

#[derive(Clone, Serialize)]
pub struct TuneOptions {
    pub train: TrainOptions,
    pub grid: Grid,
    /// Whether to try further values of C while the best is at an edge of `grid`.
    pub extends_grid: bool,
    pub fold_count: usize,
    pub seed: u64,
    pub metric: Metric,
    /// The tolerance of the fits that are only scored.
    pub fold_tolerance: f64,
}

impl TuneOptions {
    pub(super) fn validate(&self) -> Result<()> {
        self.metric.validate(self.train.weighted_loss.loss)?;
        let mut ratios = self.grid.ratios.iter();
        ratios.try_for_each(|ratio| self.train.validate_class_weight("C+/C-", *ratio))
    }

    pub(super) fn get_candidate(&self, index: usize) -> TrainOptions {
        let (c, ratio) = self.grid.get_parameters(index);
        let mut options = TrainOptions { c: Some(c), ..self.train.clone() };
        options.weighted_loss.negative_weight /= ratio;
        options
    }

    /// Small problems keep the full tolerance, since it costs them little.
    pub(super) fn get_fold_candidate(&self, index: usize, layout: &DatasetLayout) -> TrainOptions {
        let mut options = self.get_candidate(index);
        if !options.create_problem(layout).should_polish() {
            options.tolerance = self.fold_tolerance;
        }
        options
    }

    pub(super) fn ensure_fold_has_rows(&self, has_rows: bool) -> Result<()> {
        let count = self.fold_count;
        ensure!(has_rows, "too few rows or groups to fill {count} folds; use fewer --folds");
        Ok(())
    }

    /// Groups, and the folds of features made from labels, already keep duplicates together.
    pub(super) fn needs_duplicate_search(&self) -> bool {
        let table = self.train.format.as_table();
        !self.has_label_features() && table.is_none_or(|table| table.outcome.group.is_none())
    }

    pub(super) fn create_assigner(&self, duplicates: Duplicates) -> FoldAssigner {
        FoldAssigner {
            fold_count: self.fold_count,
            seed: self.seed,
            labels: self.train.get_known_labels(),
            has_encoding_folds: self.has_label_features(),
            duplicates,
            ..FoldAssigner::default()
        }
    }

    /// Whether some features are made from labels, and so differ between folds.
    pub(super) fn has_label_features(&self) -> bool {
        self.train.format.as_table().is_some_and(|table| table.folds.is_some())
    }

    /// Returns these options with features that do not depend on the labels of `fold`.
    pub(super) fn exclude_fold_labels(&self, fold: usize) -> Self {
        let mut options = self.clone();
        if let RowFormat::Table(table) = &mut options.train.format
            && let TableEncoder { folds: Some(encoding_folds), .. } = Arc::make_mut(table)
        {
            let excluded = (fold..encoding_folds.count.into()).step_by(self.fold_count);
            encoding_folds.held_out = excluded.map(|index| 1 << index).sum();
        }
        options
    }
}
