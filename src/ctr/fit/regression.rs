//! Sampled rows as examples for the general learners.

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::ctr::features::Row;
use crate::ctr::model::inputs::{Formula, Input};
use crate::ctr::model::push_example;
use crate::ctr::model::smoothing::Smoothing;
use crate::data::Examples;
use crate::data::examples::ExampleBatch;
use crate::features::RowFormat;
use crate::io::Rows;
use crate::loss::{Loss, WeightedLoss};
use crate::solver::SolverName;
use crate::training::learners::member::fit_linear_model;
use crate::training::linear::TrainOptions;

pub const BATCH_ROWS: usize = 2048;

/// A model that corrects `base`. Its feature i is `inputs[i]`.
pub struct Regression<'a> {
    pub smoothing: &'a Smoothing,
    pub base: &'a Formula,
    pub inputs: &'a [Input],
    /// Whether it is also fitted on ads without earlier impressions.
    pub has_new_ads: bool,
}

/// The log's clicks per sampled click. Penalties scale by this factor, since sample weights add no
/// information.
pub fn compute_sampling_factor(rows: &[Row]) -> f64 {
    let sampled_clicks: usize = rows.iter().map(|row| row.counts.clicks).sum();
    (rows.iter().map(|row| row.get_weighted_counts().1).sum::<f64>() / sampled_clicks.max(1) as f64)
        .max(1.0)
}

impl Regression<'_> {
    pub fn build_examples(&self, rows: &[Row]) -> Examples {
        let build_batch = |examples: &mut Rows, rows: &[Row]| {
            examples.clear();
            for row in rows {
                let mut statistics = self.smoothing.compute_statistics(row);
                if self.has_new_ads || !statistics.is_new_ad {
                    push_example(row, &mut statistics, self.base, self.inputs, examples);
                }
            }
            (!examples.is_empty()).then(|| ExampleBatch::new(examples))
        };
        let batches = rows.par_chunks(BATCH_ROWS).map_init(Rows::default, build_batch);
        Examples { batches: batches.flatten().collect() }
    }

    /// Returns the terms to add to `base`. Each weight has the prior N(0, `prior_std`²).
    pub fn fit_terms(&self, rows: &[Row], loss: Loss, prior_std: f64) -> Result<Vec<(Input, f64)>> {
        let examples = self.build_examples(rows);
        if examples.count_rows() == 0 {
            return Ok(Vec::new());
        }
        let options = TrainOptions {
            format: RowFormat::Libsvm,
            solver: SolverName::Auto,
            weighted_loss: WeightedLoss { loss, ..WeightedLoss::default() },
            c: Some(prior_std * prior_std / compute_sampling_factor(rows)),
            l1_ratio: 0.0,
            fit_intercept: false,
            tolerance: 1e-6,
            max_rounds: None,
            step_size: None,
            batch_fraction: None,
            initial_weights: None,
        };
        let linear = fit_linear_model(&options, &examples, |_| 1.0, |_| true)
            .context("cannot fit a regression to the log")?;
        let to_term = |(id, weight)| (self.inputs[id as usize], weight);
        Ok(linear.weights.into_iter().map(to_term).collect())
    }
}
