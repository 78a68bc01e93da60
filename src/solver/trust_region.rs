//! Trust-region Newton-CG: minimise g·p + ½ pᵀHp by conjugate gradients, and stop at the boundary
//! of the region pᵀMp ≤ Δ², where M is the preconditioner (Steihaug, 1983). Δ follows the ratio of
//! actual to predicted decrease. A rejected step is shortened instead of solved for again.

use serde::{Deserialize, Serialize};

use super::conjugate_gradient::ConjugateGradient;
use super::preconditioner::{Preconditioner, SLOW_SOLVE_STEPS};
use super::{LineSearch, LineSearchResult, Method, Problem, Request, Round, SolverStatus};
use crate::linalg::Vector;
use crate::linalg::vector::{combine_linearly, dot, scale_vector};

const MAX_CG_STEPS: usize = 500;
/// A solve ends when a step's decrease is below this fraction of the mean.
const MIN_DECREASE_RATIO: f64 = 0.2;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Step {
    /// √(pᵀMp), and the decrease of the model along p.
    length: f64,
    decrease: f64,
    is_interior: bool,
    /// gᵀM⁻¹g at its start.
    squared_gradient: f64,
}

/// With p the solution so far and d the next direction: pᵀMp, pᵀMd and dᵀMd.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Norms {
    pp: f64,
    pd: f64,
    dd: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TrustRegion {
    preconditioner: Preconditioner,
    radius: f64,
    solve: Option<(ConjugateGradient, Norms)>,
    step: Step,
    /// Whether some solve has been slow enough to justify a larger leading block.
    is_slow: bool,
}

impl TrustRegion {
    fn finish_trial(&mut self, round: &mut Round) -> LineSearchResult<SolverStatus> {
        let (evaluation, previous) = round.check_trial()?;
        self.preconditioner.set_diagonal(&evaluation.hessian_diagonal, 1.0);
        if !evaluation.hessian.is_empty() {
            self.preconditioner.set_leading_block(evaluation.hessian);
        }
        let negative_gradient = scale_vector(-1.0, &round.search.get_current().gradient);
        let solve = ConjugateGradient::new(negative_gradient, &self.preconditioner);
        let (squared_gradient, last) = (solve.squared_residual, &self.step);
        if squared_gradient == 0.0 || !squared_gradient.is_finite() {
            return Ok(SolverStatus::Stopped);
        }
        let was_full_step = round.search.step == 1.0;
        self.radius = match previous.map(|previous| previous.value - evaluation.value) {
            None => 2.0 * squared_gradient.sqrt(),
            Some(_) if !was_full_step => round.search.step * last.length,
            Some(actual) if actual < 0.25 * last.decrease => 0.5 * last.length,
            Some(actual) if actual > 0.75 * last.decrease => self.radius.max(4.0 * last.length),
            Some(_) => self.radius,
        };
        // The remainder lies in the directions that conjugate gradients find last, hence the factor.
        let remaining_fraction = (10.0 * squared_gradient / last.squared_gradient).max(0.2);
        let gap = remaining_fraction * last.decrease / evaluation.value;
        let gap = if last.is_interior && was_full_step { gap } else { f64::INFINITY };
        self.step.squared_gradient = squared_gradient;
        self.solve = Some((solve, Norms { pp: 0.0, pd: 0.0, dd: squared_gradient }));
        Ok(SolverStatus::from_gap(gap, round.problem))
    }

    /// Takes H·direction. Returns p once the solve has ended.
    fn continue_solve(&mut self, product: &[f64]) -> Option<Vector> {
        let (mut solve, Norms { pp, pd, dd }) = self.solve.take()?;
        let (rr, curvature) = (solve.squared_residual, dot(&solve.direction, product));
        let to_boundary = ((pd * pd + dd * (self.radius.powi(2) - pp)).sqrt() - pd) / dd;
        if curvature * to_boundary <= rr {
            let decrease = solve.decrease + to_boundary * (rr - 0.5 * to_boundary * curvature);
            self.step = Step { length: self.radius, decrease, is_interior: false, ..self.step };
            return Some(combine_linearly(&solve.solution, to_boundary, &solve.direction));
        }
        let can_continue = solve.advance(product, &self.preconditioner);
        let ConjugateGradient { step_count, decrease, squared_residual, .. } = solve;
        self.is_slow |= step_count >= SLOW_SOLVE_STEPS;
        let (alpha, beta) = (rr / curvature, squared_residual / rr);
        let norms = Norms {
            pp: pp + alpha * (2.0 * pd + alpha * dd),
            pd: beta * (pd + alpha * dd),
            dd: squared_residual + beta * beta * dd,
        };
        let is_improving = solve.estimate_remainder() > MIN_DECREASE_RATIO * decrease;
        if can_continue && is_improving && step_count < MAX_CG_STEPS && squared_residual > 1e-6 * rr
        {
            self.solve = Some((solve, norms));
            return None;
        }
        self.step = Step { length: norms.pp.sqrt(), decrease, is_interior: true, ..self.step };
        Some(solve.solution)
    }
}

impl Method for TrustRegion {
    fn ask(&self, problem: &Problem, search: &LineSearch) -> Vec<Request> {
        if let Some((solve, _)) = &self.solve {
            return vec![Request::for_product(&search.trial, &solve.direction)];
        }
        // The leading block is summed again while the objective decreases quickly.
        let current = search.current.as_ref();
        let is_stale = current.is_none_or(|current| self.step.decrease > 0.02 * current.value);
        let size = problem.shape.choose_leading_size(self.is_slow || problem.is_smoothed());
        let needs_block = is_stale || size > self.preconditioner.get_leading_size();
        vec![search.request_trial(true, if needs_block { size } else { 0 })]
    }

    fn tell(&mut self, round: &mut Round) -> LineSearchResult<SolverStatus> {
        if self.solve.is_none() {
            return self.finish_trial(round);
        }
        if let Some(direction) = self.continue_solve(&round.take_evaluation().product) {
            round.search.set_direction(direction);
        }
        Ok(SolverStatus::Running(None))
    }
}
