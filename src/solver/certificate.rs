//! Lower bounds on the optimum f*. A fit converges only when its objective is within the tolerance
//! of one, whichever method ran.
//!
//! Dual variables α replace each row's loss by a line below it (see `loss::duality`). The
//! penalty plus those lines has a closed-form minimum, which is the bound. α is either the loss's
//! derivative at a point, for which the gradient suffices, or that derivative after a correction
//! that a method proposes. The rows measure the correction, so a poor one only gives a weak bound.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::lasso::minimise_coordinate;

use super::{Evaluation, Iterate, Problem};
use crate::linalg::Vector;
use crate::linalg::vector::{invert_or_zero, sum_weighted_squares};
use crate::loss::LabelKind;

/// A gradient entry below this multiple of √(Hⱼⱼ·f) is rounding error, and counts as zero.
pub const GRADIENT_ROUNDING: f64 = 1e-13;
/// Without a penalty, columns that agree to 11 digits are collinear, as they are in inference.
pub const COLLINEARITY: f64 = 1e-11;
/// Enlarges the intercept's terms: they are of second order, and Hⱼⱼ may be that of an earlier point.
const INTERCEPT_FACTOR: f64 = 2.0;
const CHUNK_LENGTH: usize = 1 << 15;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Certificate {
    /// On the optimum of the user's problem. No objective is negative, so it starts at 0.
    pub lower_bound: f64,
    /// On the optimum of the problem with the current smoothing.
    pub smoothed_lower_bound: f64,
    /// The difference of the two at the last correction.
    pub smoothing_bias: Option<f64>,
    /// From the last evaluation that had it.
    pub hessian_diagonal: Vector,
}

/// The penalty's part of a duality gap.
#[derive(Default)]
struct PenaltyGap {
    gap: f64,
    /// Without an L2 term, the largest amount by which an entry of Xᵀα exceeds the L1 factor.
    violation: f64,
}

impl Certificate {
    /// Uses the gradient at any point, accepted or not. Returns a bound on f − f* there, and whether
    /// a correction of zero would probably prove the tolerance, where the gradient cannot.
    pub fn add_gradient(
        &mut self,
        problem: &Problem,
        point: &[f64],
        evaluation: &Evaluation,
    ) -> (f64, bool) {
        if !evaluation.hessian_diagonal.is_empty()
            && evaluation.hessian_diagonal.iter().all(|entry| entry.is_finite())
        {
            self.hessian_diagonal = evaluation.hessian_diagonal.clone().into();
        }
        let gradient = (|j: usize| evaluation.gradient[j], evaluation.entry_error);
        let penalty = self.measure_penalty(problem, point, evaluation.value, evaluation, gradient);
        let gap = penalty.get_total(problem, evaluation.value);
        // Far above the optimum, the difference would be mostly rounding error.
        if gap <= 0.5 * evaluation.value {
            self.smoothed_lower_bound = self.smoothed_lower_bound.max(evaluation.value - gap);
        }
        if !problem.is_smoothed() {
            self.lower_bound = self.smoothed_lower_bound;
        }
        let max_gap = problem.tolerance * evaluation.value;
        let needs_correction = if problem.ridge > 0.0 {
            problem.is_smoothed() && gap <= max_gap
        } else {
            let scale = choose_dual_scale(problem, point, evaluation.value);
            penalty.gap <= 0.4 * max_gap && penalty.violation < (1.0 - scale) * problem.lasso
        };
        (gap, needs_correction)
    }

    /// Uses the evaluation of a request with a correction at `base`, whose gradient's entries are
    /// within `base_error`. Returns the bound on f − f* there.
    pub fn add_correction(
        &mut self,
        problem: &Problem,
        base: &Iterate,
        base_error: f64,
        evaluation: &Evaluation,
    ) -> f64 {
        let bias = evaluation.dual_gap[1];
        if !(evaluation.dual_gap[0] + bias).is_finite() {
            return f64::INFINITY;
        }
        let get_entry = |j: usize| base.gradient[j] + evaluation.dual_change[j];
        let gradient = (get_entry, base_error + evaluation.entry_error);
        let penalty = self.measure_penalty(problem, &base.point, base.value, evaluation, gradient);
        // The factor covers cancellation where `base` is far above the optimum.
        let gap = penalty.get_total(problem, base.value) * (1.0 + 1e-10);
        self.smoothed_lower_bound = self.smoothed_lower_bound.max(base.value - gap);
        self.lower_bound = self.lower_bound.max(base.value - gap - bias);
        self.smoothing_bias = Some(bias);
        gap
    }

    /// (f − f*) / f* is at most this, for a point with objective `value`.
    pub fn bound_relative_gap(&self, value: f64) -> f64 {
        if value <= self.lower_bound { 0.0 } else { value / self.lower_bound - 1.0 }
    }

    /// Whether the objective is no more than the rounding error of the margins would leave in a perfect
    /// fit. A relative gap means nothing when the optimum is zero.
    pub fn is_perfect_fit(&self, problem: &Problem, iterate: &Iterate) -> bool {
        let may_vanish = match problem.weighted_loss.loss.get_label_kind() {
            // The intercept alone fits a constant label.
            LabelKind::Numeric => true,
            LabelKind::Binary => !problem.is_penalised(),
        };
        may_vanish
            && iterate.value
                <= (4.0 * f64::EPSILON).powi(2)
                    * sum_weighted_squares(&self.hessian_diagonal, &iterate.point)
    }

    /// `gradient` gives Xᵀα plus the gradient of the L2 term, within `entry_error` but for the intercept.
    ///
    /// The intercept has no penalty, so Σα must be 0. A Newton step in the intercept alone makes it
    /// so, and by Cauchy-Schwarz moves entry j of the gradient by at most |g₀|·√(Hⱼⱼ / H₀₀).
    fn measure_penalty(
        &self,
        problem: &Problem,
        point: &[f64],
        value: f64,
        evaluation: &Evaluation,
        (gradient, entry_error): (impl Fn(usize) -> f64 + Sync, f64),
    ) -> PenaltyGap {
        let (diagonal, ridge, lasso) = (&self.hessian_diagonal, problem.ridge, problem.lasso);
        let unbounded = PenaltyGap { gap: f64::INFINITY, violation: f64::INFINITY };
        let Some(intercept_diagonal) = diagonal.first() else { return unbounded };
        // A longer step in the intercept would take α out of its domain.
        let max_step =
            problem.weighted_loss.loss.get_max_margin_step(problem.weighted_loss.smoothing);
        let (intercept_gap, intercept_norm) = match INTERCEPT_FACTOR * gradient(0).abs() {
            0.0 => (0.0, 0.0),
            entry if entry <= max_step * evaluation.intercept_hessian => (
                0.5 * entry * entry / evaluation.intercept_hessian,
                entry / intercept_diagonal.sqrt(),
            ),
            _ => return unbounded,
        };
        let loss_gap = evaluation.dual_gap.first().map_or(0.0, |gap| gap.max(0.0));
        let rounding = get_rounding_level(problem) * (value - loss_gap).max(0.0).sqrt();
        let measure_chunk = |first: usize| {
            let mut part = PenaltyGap::default();
            for j in first..point.len().min(first + CHUNK_LENGTH) {
                let (w, entry, norm) = (point[j], gradient(j), diagonal[j].sqrt());
                if !entry.is_finite() {
                    part.gap = f64::INFINITY;
                }
                // The gap is convex in the entry, so one end of its interval is the worst.
                let [low, high] = [-1.0, 1.0].map(|sign| {
                    let entry = entry + sign * (intercept_norm * norm + entry_error);
                    let optimal =
                        if w == 0.0 { entry.max(-lasso).min(lasso) } else { -lasso.copysign(w) };
                    let excess = ((entry - optimal).abs() - rounding * norm).max(0.0);
                    optimal + excess.copysign(entry - optimal)
                });
                if ridge > 0.0 {
                    let decrease = |entry| minimise_coordinate(w, entry, ridge, lasso).1;
                    part.gap += decrease(low).max(decrease(high));
                } else {
                    part.gap += lasso * w.abs() + (low * w).max(high * w);
                    part.violation = part.violation.max(low.abs().max(high.abs()) - lasso);
                }
            }
            part
        };
        let starts = (1..point.len()).into_par_iter().step_by(CHUNK_LENGTH);
        let mut total =
            PenaltyGap { gap: (loss_gap.sqrt() + intercept_gap.sqrt()).powi(2), violation: 0.0 };
        for part in starts.map(measure_chunk).collect::<Vec<_>>() {
            (total.gap, total.violation) =
                (total.gap + part.gap, total.violation.max(part.violation));
        }
        if (total.gap + value).is_finite() { total } else { unbounded }
    }
}

impl PenaltyGap {
    /// Dividing α by 1 + violation / lasso makes it feasible, and by concavity divides the dual
    /// objective by no more than that.
    fn get_total(&self, problem: &Problem, value: f64) -> f64 {
        if self.violation == 0.0 {
            self.gap
        } else if problem.lasso > 0.0 {
            self.gap + (value - self.gap).abs() * self.violation / problem.lasso
        } else {
            f64::INFINITY
        }
    }
}

fn get_rounding_level(problem: &Problem) -> f64 {
    if problem.is_penalised() { GRADIENT_ROUNDING } else { COLLINEARITY }
}

/// The factor 1 − δ for α under a pure L1 penalty. It absorbs violations up to δ, and costs
/// δ·‖w‖₁ + O(δ²·f), which is about half the tolerance.
pub fn choose_dual_scale(problem: &Problem, point: &[f64], value: f64) -> f64 {
    if problem.ridge > 0.0 || problem.lasso == 0.0 {
        return 1.0;
    }
    let penalty = problem.lasso * point[1..].iter().map(|w| w.abs()).sum::<f64>();
    1.0 - (0.5 * problem.tolerance * value / penalty).min(0.3 * problem.tolerance.min(1.0).sqrt())
}

/// The weights W for which ½·Σ Wⱼ·rⱼ² predicts the penalty's part of the gap, where r is the
/// residual of a correction and there is no L1 term.
pub fn compute_residual_weights(problem: &Problem, hessian_diagonal: &[f64]) -> Vector {
    let floor = get_rounding_level(problem).powi(2) / problem.tolerance.max(f64::EPSILON);
    let compute_weight = |hessian: &f64| invert_or_zero(problem.ridge.max(floor * hessian));
    let mut weights: Vec<f64> = hessian_diagonal.iter().map(compute_weight).collect();
    let trace: f64 = weights.iter().zip(hessian_diagonal).skip(1).map(|(w, h)| w * h).sum();
    weights[0] =
        2.0 * INTERCEPT_FACTOR.powi(2) * (1.0 + trace) * invert_or_zero(hessian_diagonal[0]);
    weights.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loss::Loss;
    use crate::solver::Request;
    use crate::solver::tests::{Row, compute_objective, create_problem, search_optimum, sum_rows};

    fn evaluate(problem: &Problem, rows: &[Row], request: &Request) -> Evaluation {
        let mut evaluation = sum_rows(problem, rows, request);
        problem.apply_penalty(request, &mut evaluation);
        evaluation
    }

    /// Points and corrections are arbitrary, from 1e-8 to 1e12 away from the optimum.
    #[test]
    fn no_point_or_correction_raises_the_bound_above_the_optimum() {
        let mut random = fastrand::Rng::with_seed(1);
        let losses = [Loss::Logistic, Loss::Squared, Loss::SquaredHinge, Loss::Hinge];
        for (loss, lasso) in losses.into_iter().flat_map(|loss| [0.0, 0.5, 1.0].map(|r| (loss, r)))
        {
            let draw_row = |row: u32| {
                (
                    vec![1.0, 3.0 * random.f64() - f64::from(row % 4)],
                    f64::from(row.is_multiple_of(8)),
                )
            };
            let rows: Vec<_> = (0..24).map(draw_row).collect();
            let mut problem = create_problem(&rows, loss, lasso);
            (problem.c, problem.weighted_loss.smoothing) =
                ([0.01, 1.0, 30.0][random.usize(..3)], 0.1);
            problem.tolerance = 1e-6;
            let best = search_optimum(|w| compute_objective(&problem, &rows, w));

            let mut certificate = Certificate::default();
            for index in 0..1000 {
                let scale = 10f64.powf(20.0 * random.f64() - 8.0);
                let mut draw_offset = || scale * (random.f64() - 0.5) * f64::from(random.bool());
                let point: Vector = best.iter().map(|entry| entry + draw_offset()).collect();
                let request =
                    Request { hessian_diagonal: index % 50 == 0, ..Request::for_gradient(&point) };
                let evaluation = evaluate(&problem, &rows, &request);
                certificate.add_gradient(&problem, &point, &evaluation);
                let direction =
                    best.iter().zip(point.iter()).map(|(best, x)| best - x + draw_offset());
                let request = Request::for_correction(&point, direction.collect(), 1.0);
                let base = Iterate {
                    point,
                    value: evaluation.value,
                    gradient: evaluation.gradient.into(),
                };
                certificate.add_correction(
                    &problem,
                    &base,
                    0.0,
                    &evaluate(&problem, &rows, &request),
                );
            }
            let ratio =
                certificate.smoothed_lower_bound / compute_objective(&problem, &rows, &best);
            assert!((0.9999..1.0 + 1e-9).contains(&ratio), "{loss:?}, lasso {lasso}: {ratio}");
        }
    }
}
