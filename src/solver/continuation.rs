//! Continuation for a non-smooth loss: methods minimise a smoothed loss, whose width μ shrinks from
//! stage to stage. It lies above the loss, so its objective is an upper bound, and the certificate
//! gives the lower one.

use serde::{Deserialize, Serialize};

use super::certificate::Certificate;
use super::{Iterate, Problem};
use crate::linalg::Vector;
use crate::linalg::vector::zip_map;

/// Each stage's μ, relative to the one before.
const SHRINK_FACTOR: f64 = 0.2;
const FIRST_TOLERANCE: f64 = 1e-2;
/// Rounding error in the margins rules out a smaller μ.
const MIN_SMOOTHING: f64 = 1e-16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Continuation {
    /// Where the previous stage ended.
    previous_point: Option<Vector>,
}

impl Continuation {
    /// Sets `problem.tolerance` to that of the first stage.
    pub fn new(problem: &mut Problem) -> Self {
        problem.tolerance = FIRST_TOLERANCE;
        Self { previous_point: None }
    }

    /// A stage ends once its own gap is below the bias that smoothing causes. Then this turns
    /// `problem` into the next stage's, and returns the point to start from.
    pub fn advance_stage(
        &mut self,
        problem: &mut Problem,
        certificate: &mut Certificate,
        best: &Iterate,
    ) -> Option<Vector> {
        let bias = certificate.smoothing_bias?;
        problem.tolerance = (0.5 * bias / best.value).clamp(f64::EPSILON, FIRST_TOLERANCE);
        if best.value - certificate.smoothed_lower_bound > bias
            || problem.weighted_loss.smoothing < MIN_SMOOTHING
        {
            return None;
        }
        problem.weighted_loss.smoothing *= SHRINK_FACTOR;
        problem.tolerance *= SHRINK_FACTOR;
        (certificate.smoothed_lower_bound, certificate.smoothing_bias) =
            (certificate.lower_bound, None);
        // The optimum moves almost linearly with μ. Following it keeps the same rows at the kink.
        let extrapolate = |current: f64, previous: f64| {
            if current == 0.0 { current } else { current + SHRINK_FACTOR * (current - previous) }
        };
        Some(match self.previous_point.replace(best.point.clone()) {
            Some(previous) => zip_map(&best.point, &previous, extrapolate).into(),
            None => best.point.clone(),
        })
    }
}
