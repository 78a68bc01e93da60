//! The linear members of ensembles: fitting, scoring and averaging them.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};

use super::context::FitContext;
use crate::data::examples::{ExampleBatch, append_rows};
use crate::data::{BlockLoader, Examples, Labels};
use crate::features::fit::moments::Moments;
use crate::io::Rows;
use crate::io::rows::RowMetadata;
use crate::model::Linear;
use crate::solver::{SolverName, TerminationReason};
use crate::training::layout::DatasetLayout;
use crate::training::linear::shard_set::ShardSet;
use crate::training::linear::{TrainOptions, solve_shards};

/// Decisions that vary less than this are constant but for rounding.
const MIN_DECISION_DEVIATION: f64 = 1e-12;

/// Fits the selected features. Each row's weight is multiplied by its factor; 0 drops the row.
pub fn fit_linear_model(
    options: &TrainOptions,
    examples: &Examples,
    get_factor: impl Fn(usize) -> f64 + Sync,
    is_selected: impl Fn(u64) -> bool + Sync,
) -> Result<Linear> {
    let create_state = || (BlockLoader::new(false), Rows::default(), Ok(()));
    let states =
        examples.fold_batches(create_state, |(loader, selected, result), first_row, rows| {
            let get_weight = |row: usize| {
                Some(rows.weights[row] * get_factor(first_row + row)).filter(|w| *w > 0.0)
            };
            selected.clear();
            append_rows(rows, get_weight, &is_selected, selected);
            if result.is_ok() {
                *result = loader.add_rows(first_row as u64, selected);
            }
        });
    let loaders = states.into_iter().map(|(loader, _, result)| result.map(|()| loader));
    let loaders: Vec<BlockLoader> =
        loaders.collect::<Result<_, _>>().map_err(|error| anyhow!(error.cause))?;
    let labels = options.get_known_labels().unwrap_or(Labels::Rates);
    let statistics = BlockLoader::compute_statistics(&loaders)?;
    let layout = DatasetLayout::new(&statistics, Some(labels), options.fit_intercept)?;
    let blocks = BlockLoader::build_blocks(loaders, &layout.space, labels)?;
    let blocks = Vec::from_iter(&blocks);
    let shards = ShardSet::from_unpacked(&blocks, &layout);
    let solver = solve_shards(shards, Some(&blocks), options, &layout, None, |_| {})?;
    ensure!(
        solver.termination_reason == Some(TerminationReason::Converged),
        "a linear model of the ensemble did not converge; unless a class has hardly any rows, lower -c, or raise --tol or --max-rounds"
    );
    let (intercept, weights) = layout.space.to_weights(&solver.get_best().unwrap().point);
    Ok(Linear { intercept: options.fit_intercept.then_some(intercept), weights })
}

/// Every row's margin, offset included.
pub fn compute_margins(
    examples: &Examples,
    scorer: impl Fn(&Rows, &mut Vec<f64>) + Sync,
) -> Vec<f64> {
    let states = examples.fold_batches(<[Vec<f64>; 2]>::default, |[margins, batch], _, rows| {
        scorer(rows, batch);
        margins.append(batch);
    });
    states.into_iter().flat_map(|[margins, _]| margins).collect()
}

/// A weighted sum of linear models, which is itself one. Calibration gives it its intercept.
#[derive(Clone, Default)]
pub struct LinearSum {
    weights: BTreeMap<u64, f64>,
    pub total_weight: f64,
}

impl LinearSum {
    pub fn add_member(&mut self, ensemble_weight: f64, member: &Linear) {
        self.total_weight += ensemble_weight;
        for (id, weight) in &member.weights {
            *self.weights.entry(*id).or_default() += ensemble_weight * weight;
        }
    }

    /// The mean, scaled and shifted into log odds (Platt, 1999), which preserves the order of its
    /// scores. The scale comes from `decisions`: the mean's margins on the rows of `validation` that
    /// it was not fitted on, and NaN on the others. The shift matches the total of the positives over
    /// all rows.
    pub(super) fn into_calibrated(
        self,
        context: &FitContext,
        validation: &Examples,
        decisions: &[f64],
    ) -> Result<Linear> {
        // Small weights or a small C shrink the decisions, and the line's penalty must not keep them so.
        let offsets = validation.collect_column(|batch| &batch.offsets);
        let mut moments = Moments::default();
        let values = decisions.iter().zip(offsets).map(|(decision, offset)| decision - offset);
        values.filter(|value| !value.is_nan()).for_each(|value| moments.push_unweighted(value));
        let deviation = moments.compute_deviation();
        let unit = if deviation > MIN_DECISION_DEVIATION { deviation.min(1.0) } else { 1.0 };
        let line = fit_line(context.options, validation, |row, offset| {
            ((decisions[row] - offset) / unit, offset)
        })?;
        // Decisions that are anticorrelated with the labels are noise, so the scale stays positive.
        let scale = line.build_id_map().get(0).max(f64::EPSILON) / unit / self.total_weight;
        let weights = self.weights.into_iter().map(|(id, sum)| (id, scale * sum)).collect();
        let scaled = Linear { intercept: None, weights };
        let margins = compute_margins(context.examples, scaled.create_scorer());
        let intercept =
            fit_line(context.options, context.examples, |row, _| (0.0, margins[row]))?.intercept;
        Ok(Linear { intercept, ..scaled })
    }
}

/// Fits the labels to one feature. `transform` maps a row's index and offset to that feature, or NaN
/// to skip the row, and a new offset.
fn fit_line(
    options: &TrainOptions,
    examples: &Examples,
    transform: impl Fn(usize, f64) -> (f64, f64),
) -> Result<Linear> {
    let (mut line, mut rows, mut first_row) = (Examples::default(), Rows::default(), 0);
    for batch in &examples.batches {
        rows.clear();
        for row in 0..batch.get_row_count() {
            let (value, offset) = transform(first_row + row, batch.offsets[row]);
            if !value.is_nan() {
                rows.push_feature(0, value);
                let (label, weight) = (batch.labels[row], batch.weights[row]);
                rows.end_row(RowMetadata { label, weight, offset, line: 0 });
            }
        }
        line.batches.push(ExampleBatch::new(&rows));
        first_row += batch.get_row_count();
    }
    let mean_weight = examples.collect_column(|batch| &batch.weights).iter().sum::<f64>()
        / examples.count_rows() as f64;
    let options = TrainOptions {
        solver: SolverName::Auto,
        c: Some(mean_weight.recip().max(1.0)),
        l1_ratio: 0.0,
        step_size: None,
        batch_fraction: None,
        initial_weights: None,
        ..options.clone()
    };
    fit_linear_model(&options, &line, |_| 1.0, |_| true)
}
