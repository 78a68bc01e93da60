//! The objective: f(w) = lasso·‖w‖₁ + ½·ridge·‖w‖² + C·Σ loss, with the intercept left out of the norms.

use serde::{Deserialize, Serialize};

use super::request::Precision;
use super::{Evaluation, Request};
use crate::linalg::vector::{dot, sum_weighted_squares, zip_apply};
use crate::linalg::{fold_symmetric, iter_diagonal_mut};
use crate::loss::{Smoothness, WeightedLoss};

/// The largest dense Hessian, in features, that is summed unless `--solver` names a dense method.
pub const MAX_LEADING_BLOCK_SIZE: usize = 2000;
/// The largest width at which Newton's method replaces one that fails or is slow. Its Hessian
/// takes 100 MB.
pub const MAX_FALLBACK_WIDTH: usize = 3500;
/// Two values of the objective this close, relatively, may differ by rounding alone.
pub const OBJECTIVE_ROUNDING: f64 = 1e-14;
/// Problems are polished to full precision when a Newton step takes about this many nanoseconds or fewer.
const MAX_POLISH_STEP_NANOS: f64 = 2e7;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Problem {
    pub weighted_loss: WeightedLoss,
    pub c: f64,
    pub ridge: f64,
    pub lasso: f64,
    /// The relative distance from the optimum at which to stop.
    pub tolerance: f64,
    pub shape: Shape,
}

/// The sizes that decide what a method costs.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Shape {
    pub row_count: f64,
    /// The number of features with the intercept, of which the first `dense_width` are stored densely.
    pub width: usize,
    pub dense_width: usize,
    pub sparse_entry_count: f64,
}

impl Shape {
    /// `counts` is the number of rows that have each feature.
    pub fn new(counts: &[f64], dense_width: usize) -> Self {
        Self {
            row_count: counts[0],
            width: counts.len(),
            dense_width,
            sparse_entry_count: counts[dense_width..].iter().sum(),
        }
    }

    /// Approximate nanoseconds of one core for a gradient or a Hessian-vector product.
    pub fn estimate_pass_cost(&self) -> f64 {
        1.5 * self.sparse_entry_count
            + self.row_count * (5.0 + 0.7 * self.dense_width as f64)
            + 4.0 * self.width as f64
    }

    /// The same for summing the whole Hessian.
    pub fn estimate_hessian_cost(&self) -> f64 {
        let (sparse, dense) = (self.sparse_entry_count / self.row_count, self.dense_width as f64);
        self.row_count * (0.04 * dense * dense + 0.3 * sparse * dense + 0.6 * sparse * sparse)
    }

    /// The same for factoring a matrix of `size` features.
    pub fn estimate_factoring_cost(size: usize) -> f64 {
        (size as f64).powi(3) / 90.0 + 10.0 * (size as f64).powi(2)
    }

    /// The same for one step of Newton's method.
    pub fn estimate_newton_cost(&self) -> f64 {
        self.estimate_hessian_cost()
            + Self::estimate_factoring_cost(self.width)
            + self.estimate_pass_cost()
    }

    /// As many leading features as can be factored in about the time of a pass. Long rows make them
    /// costly to sum, so there it is only the dense ones, unless solving without them `is_slow`.
    pub fn choose_leading_size(&self, is_slow: bool) -> usize {
        let is_full = is_slow || self.estimate_hessian_cost() <= 10.0 * self.estimate_pass_cost();
        self.find_affordable_size(if is_full { self.estimate_pass_cost() + 1e5 } else { 0.0 })
    }

    /// The size of a leading block that all shards sum. It has about one number for each entry of X.
    pub fn choose_shared_block_size(&self) -> usize {
        let size = (1.5 * self.sparse_entry_count.sqrt()) as usize;
        (self.dense_width + size).min(MAX_LEADING_BLOCK_SIZE).min(self.width)
    }

    /// The size of the block that each shard sums and factors for itself. Long rows make it
    /// costly, and they are mostly text, which needs it least.
    pub fn choose_local_block_size(&self) -> usize {
        let is_costly = self.estimate_hessian_cost() > 20.0 * self.estimate_pass_cost();
        let max_size = if is_costly { 300 } else { MAX_LEADING_BLOCK_SIZE };
        let size = ((0.25 * self.sparse_entry_count.sqrt()) as usize).min(max_size);
        (self.dense_width + size).min(MAX_LEADING_BLOCK_SIZE).min(self.width)
    }

    /// The number of dense features, or more if they can be factored within `budget` nanoseconds.
    pub fn find_affordable_size(&self, budget: f64) -> usize {
        let sizes = (1..=MAX_LEADING_BLOCK_SIZE)
            .take_while(|size| Self::estimate_factoring_cost(*size) <= budget);
        sizes.count().max(self.dense_width.min(MAX_LEADING_BLOCK_SIZE)).min(self.width)
    }
}

impl Problem {
    pub fn is_penalised(&self) -> bool {
        self.ridge + self.lasso > 0.0
    }

    /// Whether exact Newton steps should end the fit. They determine the weights to full precision,
    /// and they detect near collinearity and separation.
    pub fn should_polish(&self) -> bool {
        let shape = &self.shape;
        let cost = shape.estimate_newton_cost();
        let is_worthwhile =
            cost <= MAX_POLISH_STEP_NANOS && self.tolerance <= 1e-6 && !self.is_smoothed();
        shape.width <= MAX_LEADING_BLOCK_SIZE && (!self.is_penalised() || is_worthwhile)
    }

    /// Whether evaluations are of a smoothed version of the loss.
    pub fn is_smoothed(&self) -> bool {
        self.weighted_loss.loss.get_smoothness() == Smoothness::NonSmooth
    }

    /// Whether the Hessian is the same at every point.
    pub fn is_quadratic(&self) -> bool {
        self.weighted_loss.loss.get_smoothness() == Smoothness::Quadratic
    }

    /// Whether the second derivative of the loss is discontinuous.
    pub fn has_kink(&self) -> bool {
        matches!(
            self.weighted_loss.loss.get_smoothness(),
            Smoothness::Differentiable | Smoothness::NonSmooth
        )
    }

    /// What the penalty adds to the diagonal of C·XᵀDX.
    pub fn get_ridge(&self, j: usize) -> f64 {
        if j > 0 { self.ridge } else { 0.0 }
    }

    /// The errors that leave a method's steps as they are, near the objective `value`. Those of a
    /// gradient and a correction together add at most a tenth to the root of a gap at the tolerance.
    pub fn choose_precision(&self, value: Option<f64>) -> Precision {
        let max_gap = self.tolerance * value.unwrap_or(0.0);
        let error = 0.05 * (2.0 * max_gap * self.ridge / self.shape.width as f64).sqrt();
        let hessian_diagonal = 0.01 * self.ridge / self.c;
        Precision { gradient: error / self.c, hessian_diagonal, local_direction: error }
    }

    /// Whether the loss may keep decreasing as weights grow without bound.
    pub fn may_lack_optimum(&self) -> bool {
        !self.is_penalised() && self.weighted_loss.loss.has_asymptote()
    }

    /// Turns sums over rows into the same quantities for f. No other function adds the penalty.
    /// Its L1 term goes into the values alone.
    pub fn apply_penalty(&self, request: &Request, evaluation: &mut Evaluation) {
        let (c, ridge, w) = (self.c, self.ridge, &request.point[1..]);
        let add_penalty = |sum: &mut [f64], vector: &[f64]| {
            if let Some((intercept, weights)) = sum.split_first_mut() {
                *intercept *= c;
                zip_apply(weights, vector, |sum, x| c * sum + ridge * x);
            }
        };
        let squared_norm = if ridge == 0.0 { 0.0 } else { dot(w, w) };
        evaluation.value = c * evaluation.value + 0.5 * ridge * squared_norm;
        if self.lasso > 0.0 {
            evaluation.value += self.lasso * w.iter().map(|w| w.abs()).sum::<f64>();
        }
        add_penalty(&mut evaluation.gradient, w);
        if let Some(vector) = &request.product {
            add_penalty(&mut evaluation.product, &vector[1..]);
        }
        for (j, entry) in evaluation.hessian_diagonal.iter_mut().enumerate() {
            *entry = c * *entry + self.get_ridge(j);
        }
        // A margin is wrong by about ε·‖(wⱼ·xⱼ)‖, which matters where large terms cancel.
        // ℓ′ propagates that error to the objective. At a smoothed kink ℓ″ grows as 1 / μ, and ℓ′ does not.
        let smoothing_factor = if self.is_smoothed() { self.weighted_loss.smoothing } else { 1.0 };
        let squared_terms =
            smoothing_factor * sum_weighted_squares(&evaluation.hessian_diagonal, &request.point);
        let margin_error =
            f64::EPSILON * (squared_terms * evaluation.value / self.shape.row_count).sqrt();
        evaluation.rounding_error = OBJECTIVE_ROUNDING * evaluation.value + 16.0 * margin_error;
        evaluation.intercept_hessian *= c;
        evaluation.entry_error = c * request.precision.gradient;
        fold_symmetric(&mut evaluation.hessian);
        for part in [&mut evaluation.hessian, &mut evaluation.dual_change, &mut evaluation.dual_gap]
        {
            part.iter_mut().for_each(|entry| *entry *= c);
        }
        iter_diagonal_mut(&mut evaluation.hessian).skip(1).for_each(|entry| *entry += ridge);
        if let Some(line) = &request.line {
            let (wp, pp) =
                (dot(w, &line.direction[1..]), dot(&line.direction[1..], &line.direction[1..]));
            for (value, t) in evaluation.line.iter_mut().zip(&line.steps) {
                *value = c * *value + 0.5 * ridge * (squared_norm + 2.0 * t * wp + t * t * pp);
                if self.lasso > 0.0 {
                    let moved = w.iter().zip(&line.direction[1..]).map(|(w, p)| (w + t * p).abs());
                    *value += self.lasso * moved.sum::<f64>();
                }
            }
        }
    }
}
