//! Newton's method with H·p = −g solved inexactly by conjugate gradients: the fastest method for
//! wide data in memory. The preconditioner starts cheap, and adds the exact block of the most
//! frequent features once conjugate gradients prove slow.
//!
//! The constants here affect only the cost. The certificate decides when the fit ends.

use serde::{Deserialize, Serialize};

use super::certificate::compute_residual_weights;
use super::conjugate_gradient::ConjugateGradient;
use super::correction::Combination;
use super::lbfgs_memory::SecantPair;
use super::preconditioner::{DIAGONAL_FACTOR, Preconditioner, SLOW_SOLVE_STEPS};
use super::{
    LineSearch, LineSearchResult, Method, Problem, Request, Round, Sample, Shape, SolverStatus,
};
use crate::linalg::Vector;
use crate::linalg::vector::{combine_linearly, scale_vector};

/// The leading block is summed over at most this many rows.
const MAX_SAMPLE_ROWS: f64 = 150_000.0;
/// After a solve of this many steps, the preconditioner is summed again.
const VERY_SLOW_SOLVE_STEPS: usize = 80;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NewtonCg {
    preconditioner: Preconditioner,
    residual_weights: Vector,
    phase: Phase,
    /// The diagonal is summed again only after a long step or a very slow solve.
    reuses_diagonal: bool,
    /// The objective where the leading block was last summed.
    value_at_block: Option<f64>,
    last_step_count: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
enum Phase {
    #[default]
    Trial,
    LeadingBlock(usize),
    /// With the step from the solution to the best correction so far.
    Solve(ConjugateGradient, Option<SecantPair>),
}

impl NewtonCg {
    fn start_solve(&mut self, search: &LineSearch) {
        let right_side = scale_vector(-1.0, &search.get_current().gradient);
        self.phase = Phase::Solve(ConjugateGradient::new(right_side, &self.preconditioner), None);
    }

    fn finish_trial(&mut self, round: &mut Round) -> LineSearchResult<()> {
        let (evaluation, _) = round.check_trial()?;
        if !evaluation.hessian_diagonal.is_empty() {
            self.preconditioner.set_diagonal(&evaluation.hessian_diagonal, DIAGONAL_FACTOR);
            self.residual_weights =
                compute_residual_weights(round.problem, &evaluation.hessian_diagonal);
        }
        let old_size = self.preconditioner.get_leading_size();
        let size = old_size.max(choose_block_size(self.last_step_count, &round.problem.shape));
        let is_stale = self.last_step_count >= VERY_SLOW_SOLVE_STEPS
            || self.value_at_block.is_none_or(|value| value > 1.05 * evaluation.value);
        if size > 1 && (is_stale || size > old_size) {
            self.phase = Phase::LeadingBlock(size);
        } else {
            self.start_solve(round.search);
        }
        Ok(())
    }

    fn continue_solve(&mut self, round: &mut Round) -> SolverStatus {
        let Phase::Solve(solve, correction) = &mut self.phase else { unreachable!() };
        let (problem, value) = (round.problem, round.search.get_current().value);
        let (direction, product) = (solve.direction.clone(), round.take_evaluation().product);
        // A limit that doubles lets the preconditioner improve, and wastes at most half the steps.
        let can_continue = solve.advance(&product, &self.preconditioner)
            && solve.step_count < VERY_SLOW_SOLVE_STEPS.max(2 * self.last_step_count);
        // The quadratic model misses the optimum by about its relative decrease squared.
        let (decrease, max_gap) = (solve.decrease / value, problem.tolerance * value);
        let is_solved = if decrease * decrease <= 0.1 * problem.tolerance {
            // The bound is worth its cost once the estimate is near the tolerance.
            let gap = if correction.is_some() || solve.estimate_remainder() <= 3.0 * max_gap {
                let latest = SecantPair { s: direction, y: product.into(), sy: 0.0 };
                improve_correction(correction, &latest, &solve.residual, &self.residual_weights)
            } else {
                f64::INFINITY
            };
            let needs_larger_block = solve.step_count >= SLOW_SOLVE_STEPS
                && 2 * self.preconditioner.get_leading_size()
                    < choose_block_size(solve.step_count, &problem.shape);
            gap <= 0.7 * max_gap || (needs_larger_block && gap > 10.0 * max_gap)
        } else {
            // More Newton steps must follow, so truncate the solve (Nash and Sofer, 1990).
            *correction = None;
            solve.estimate_remainder() <= decrease.powf(0.25).clamp(0.1, 0.5) * solve.decrease
        };
        if can_continue && !is_solved {
            return SolverStatus::Running(None);
        }
        let status = correction.as_ref().map_or(SolverStatus::Running(Some(decrease)), |pair| {
            SolverStatus::Correcting(combine_linearly(&solve.solution, 1.0, &pair.s), None)
        });
        let step = if solve.step_count == 0 { &solve.direction } else { &solve.solution };
        round.search.set_direction(step.clone());
        self.reuses_diagonal = !(decrease > 0.02 || solve.step_count >= VERY_SLOW_SOLVE_STEPS);
        (self.last_step_count, self.phase) = (solve.step_count, Phase::Trial);
        status
    }
}

/// Replaces `correction` by its best combination with `latest`, and returns the predicted gap.
fn improve_correction(
    correction: &mut Option<SecantPair>,
    latest: &SecantPair,
    residual: &[f64],
    weights: &[f64],
) -> f64 {
    let pairs: Vec<&SecantPair> = correction.iter().chain([latest]).collect();
    let best = Combination::minimise_gap(residual, weights, &pairs);
    let s = best.combine_vectors(pairs.iter().map(|pair| &pair.s));
    let y = best.combine_vectors(pairs.iter().map(|pair| &pair.y));
    *correction = Some(SecantPair { s, y, sy: 0.0 });
    best.gap
}

/// The size of the leading block that is worth factoring after a solve of `step_count` steps.
fn choose_block_size(step_count: usize, shape: &Shape) -> usize {
    let pass_count = 2.0 * (step_count / SLOW_SOLVE_STEPS) as f64;
    shape.find_affordable_size(pass_count * shape.estimate_pass_cost())
}

/// Enough rows to estimate a block of `size` features, but for long rows only a few passes' cost.
fn choose_sample(size: usize, shape: &Shape) -> Option<Sample> {
    let row_count =
        4.0 * shape.estimate_pass_cost() / shape.estimate_hessian_cost() * shape.row_count;
    let fraction = row_count.max(10.0 * size as f64).min(MAX_SAMPLE_ROWS) / shape.row_count;
    (fraction < 0.7).then_some(Sample { fraction, seed: 0 })
}

impl Method for NewtonCg {
    fn ask(&self, problem: &Problem, search: &LineSearch) -> Vec<Request> {
        vec![match &self.phase {
            Phase::Trial => search.request_trial(!self.reuses_diagonal, 0),
            Phase::LeadingBlock(size) => {
                // Slow solves may mean that the sample misses influential rows.
                let sample = choose_sample(*size, &problem.shape)
                    .filter(|_| self.last_step_count < VERY_SLOW_SOLVE_STEPS);
                Request { hessian_size: *size, sample, ..Request::for_value(&search.trial) }
            }
            Phase::Solve(solve, _) => Request::for_product(&search.trial, &solve.direction),
        }]
    }

    fn tell(&mut self, round: &mut Round) -> LineSearchResult<SolverStatus> {
        match self.phase {
            Phase::Trial => self.finish_trial(round)?,
            Phase::Solve(..) => return Ok(self.continue_solve(round)),
            Phase::LeadingBlock(_) => {
                self.preconditioner.set_leading_block(round.take_evaluation().hessian);
                self.value_at_block = Some(round.search.get_current().value);
                self.start_solve(round.search);
            }
        }
        Ok(SolverStatus::Running(None))
    }
}
