//! Standard errors, p-values, deviance and AIC of an unpenalised fit, defined as in R's `glm`.
//!
//! A [`GramRequest`] sums XᵀWX at the fitted weights. [`NewtonStep`] solves with it in 32-digit
//! arithmetic, which also corrects the weights where the columns are too collinear for a solver.

mod gram;
mod newton_step;
mod p_values;

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

pub use gram::{Gram, GramRequest};
pub use newton_step::NewtonStep;

use crate::linalg::double_double::DoubleDouble;
use crate::loss::Family;

#[derive(Clone, Serialize, Deserialize)]
pub struct Inference {
    pub intercept_error: Option<f64>,
    /// By ascending id. Collinear features have none.
    pub standard_errors: Vec<(u64, f64)>,
    /// For least squares, the residual sum of squares.
    pub deviance: f64,
    /// That of the intercept alone. Absent for a logistic model with offsets.
    pub null_deviance: Option<f64>,
    pub residual_degrees: f64,
    /// Present for least squares, whose test statistic is then t and not z.
    pub residual_error: Option<f64>,
    /// Absent for a perfect fit.
    pub aic: Option<f64>,
}

/// Wald's test that one weight is zero.
#[derive(Clone, Copy, Serialize)]
pub struct WaldTest {
    pub standard_error: f64,
    pub statistic: f64,
    pub p: f64,
}

impl Inference {
    /// `None` if least squares leaves no degree of freedom to estimate the noise with.
    pub fn new(request: &GramRequest, gram: &Gram, step: &NewtonStep) -> Option<Self> {
        let (totals, rank) = (&gram.totals, step.variances.iter().flatten().count() as f64);
        let residual_degrees = totals.count.0 - rank;
        let (residual_error, deviance, null_deviance, aic);
        match request.get_family() {
            Family::Gaussian => {
                deviance = step.residual_sum_of_squares;
                let explained = totals.targets * totals.targets / totals.weight;
                let null = totals.squares
                    - if request.has_intercept { explained } else { DoubleDouble::default() };
                null_deviance = Some(null.0);
                residual_error = Some((deviance / residual_degrees).sqrt());
                residual_error.filter(|_| residual_degrees > 0.0)?;
                let n = totals.count.0;
                aic =
                    n * ((TAU * deviance / n).ln() + 1.0) - totals.constant.0 + 2.0 * (rank + 1.0);
            }
            Family::Binomial => {
                let twice_loss = 2.0 * step.loss;
                let saturated = totals.saturated_loss.0;
                deviance = (twice_loss - 2.0 * saturated).max(0.0);
                let null = match request.has_intercept {
                    true => gram::compute_entropy((totals.targets / totals.weight).0),
                    false => 2f64.ln(),
                };
                null_deviance = (totals.offset_count.0 == 0.0)
                    .then_some(2.0 * (totals.weight.0 * null - saturated));
                residual_error = None;
                aic = twice_loss - 2.0 * totals.constant.0 + 2.0 * rank;
            }
        }
        let to_error =
            |variance: &Option<f64>| Some((*variance)?.sqrt() * residual_error.unwrap_or(1.0));
        let errors = request.ids.iter().zip(step.variances[1..].iter().map(to_error));
        Some(Self {
            intercept_error: to_error(&step.variances[0]),
            standard_errors: errors.filter_map(|(id, error)| Some((*id, error?))).collect(),
            deviance,
            null_deviance,
            residual_degrees,
            residual_error,
            aic: Some(aic).filter(|aic| aic.is_finite()),
        })
    }

    /// The test of the feature `id`, or else of the intercept.
    pub fn test_weight(&self, id: Option<u64>, weight: f64) -> Option<WaldTest> {
        let find_error = |id| {
            let index = self.standard_errors.binary_search_by_key(&id, |error| error.0).ok()?;
            Some(self.standard_errors[index].1)
        };
        let standard_error = id.map_or(self.intercept_error, find_error)?;
        let statistic = weight / standard_error;
        let p = match self.residual_error {
            Some(_) => p_values::compute_student_p(statistic, self.residual_degrees),
            None => p_values::compute_normal_p(statistic),
        };
        Some(WaldTest { standard_error, statistic, p })
    }
}
