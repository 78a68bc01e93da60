//! The random subspace method (Ho, 1998), with logistic models and SVMs mixed (Tsai, 2010).

use anyhow::Result;

use super::config::DEFAULT_MEMBER_COUNT;
use super::context::FitContext;
use super::holdout::HoldoutSampler;
use super::member::{LinearSum, compute_margins, fit_linear_model};
use super::summary::ModelSelection;
use crate::data::sampling::draw_uniform;
use crate::loss::Loss;
use crate::model::Predictor;
use crate::os::console::Progress;

const DEFAULT_FRACTION: f64 = 0.8;

pub fn fit_subspace(context: &FitContext) -> Result<(Predictor, ModelSelection)> {
    let FitContext { config, examples, .. } = *context;
    let count = config.member_count.unwrap_or(DEFAULT_MEMBER_COUNT);
    let row_fraction = config.row_fraction.unwrap_or(DEFAULT_FRACTION);
    let feature_fraction = config.feature_fraction.unwrap_or(DEFAULT_FRACTION);
    let (mut random, mut sum) = (fastrand::Rng::with_seed(config.seed), LinearSum::default());
    // For each row, the sum and the count of its out-of-bag margins.
    let mut totals = vec![(0.0, 0.0); examples.count_rows()];
    let sampler = HoldoutSampler::new(examples, context.options);
    let (mut options, progress) = (context.options.clone(), Progress::new("fitting"));
    for index in 0..count {
        progress.update(index as f64 / count as f64, format_args!("{index} of {count} members"));
        let (row_seed, feature_seed) = (random.u64(..), random.u64(..));
        let is_out_of_bag = sampler.sample_rows(1.0 - row_fraction, row_seed)?;
        // Alternating mixes the two losses evenly, however few the members.
        options.weighted_loss.loss = [Loss::Logistic, Loss::SquaredHinge][index % 2];
        let is_selected = |id: u64| draw_uniform(feature_seed, id) < feature_fraction;
        let get_factor = |row: usize| f64::from(!is_out_of_bag[row]);
        let member = fit_linear_model(&options, examples, get_factor, is_selected)?;
        sum.add_member(1.0, &member);
        let margins = compute_margins(examples, member.create_scorer());
        // Rows are scored by different members, whose intercepts could mask a weak signal.
        let mean = margins.iter().sum::<f64>() / margins.len() as f64;
        let centre = if options.fit_intercept { mean } else { 0.0 };
        for (row, margin) in margins.into_iter().map(|margin| margin - centre).enumerate() {
            if is_out_of_bag[row] || row_fraction == 1.0 {
                totals[row] = (totals[row].0 + margin, totals[row].1 + 1.0);
            }
        }
    }
    let decisions: Vec<f64> = totals.into_iter().map(|(sum, count)| sum / count).collect();
    let selection = ModelSelection { member_count: Some(count), ..Default::default() };
    Ok((Predictor::Linear(sum.into_calibrated(context, examples, &decisions)?), selection))
}
