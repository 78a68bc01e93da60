//! The method for clusters, where a round costs far more than the arithmetic in it.
//!
//! It is L-BFGS, preconditioned by the exact Hessian of the most frequent features. On alternate rounds
//! the shards propose a Newton direction u from their own rows. The next trial includes u, and that
//! round evaluates H·u too, which gives one more secant pair.

use serde::{Deserialize, Serialize};

use super::coupled_preconditioner::{CoupledPreconditioner, create_sparse_ones};
use super::lbfgs_memory::{LbfgsMemory, SecantPair, SingleVector};
use super::line_search::{Rejection, SUFFICIENT_DECREASE};
use super::local::{request_direction, unscale_direction};
use super::problem::OBJECTIVE_ROUNDING;
use super::request::{Line, LocalSolve};
use super::{
    Evaluation, Iterate, LineSearch, LineSearchResult, Method, Problem, Request, Round,
    SolverStatus, StartingPoint,
};
use crate::linalg::Vector;
use crate::linalg::vector::{
    add_scaled, combine_linearly, dot, round_to_single, subtract_vectors, zip_map,
};

/// More pairs save no rounds, and each takes 8 bytes for a feature.
const MAX_PAIRS: usize = 6;
/// The line is evaluated at ½, ¼, … of the step, this many times.
const HALVING_COUNT: i32 = 20;
/// The features of a row are correlated, so outside the leading block M has this multiple of the
/// loss's diagonal.
const DIAGONAL_FACTOR: f64 = 3.0;

/// It backtracks by its own rule, and uses the [`LineSearch`] only to store w and the trial.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FewRounds {
    value_at_zero: Option<f64>,
    /// diag(H) at w.
    diagonal: Vector,
    preconditioner: CoupledPreconditioner,
    /// Roughly the relative decrease of the objective since the leading block was summed.
    staleness: f64,
    memory: LbfgsMemory<SingleVector>,
    /// u, conjugate to the pairs. It is empty unless the shards have just proposed one.
    local_direction: Vector,
    /// The multiples of M⁻¹·g and of u in a step. Each shard sees too little curvature, so u is
    /// several times too long. Its scale is 0 until the first one arrives.
    preconditioned_scale: f64,
    local_scale: f64,
    /// The relative decrease of the objective that the last step is expected to give.
    expected_decrease: f64,
    /// In the objective at w.
    rounding_error: f64,
    rejection_count: u32,
}

impl FewRounds {
    pub fn new(&StartingPoint { value_at_zero, .. }: &StartingPoint) -> Self {
        Self {
            value_at_zero,
            rounding_error: OBJECTIVE_ROUNDING * value_at_zero.unwrap_or(0.0),
            staleness: 1.0,
            preconditioned_scale: 1.0,
            expected_decrease: 1.0,
            ..Self::default()
        }
    }

    /// From w to the trial, where w is zero before the first acceptance.
    fn compute_step(search: &LineSearch) -> Vector {
        let current = search.current.as_ref();
        current
            .map_or(search.trial.clone(), |current| subtract_vectors(&search.trial, &current.point))
    }

    /// Shortens the step to the lowest point of `line` that is below `value`.
    fn backtrack(&mut self, line: &[f64], value: f64, search: &mut LineSearch) -> Rejection {
        let lower = (1..).zip(line).filter(|(_, other)| **other < value);
        let fraction = match lower.min_by(|a, b| a.1.total_cmp(b.1)) {
            _ if self.rejection_count > 8 => return Rejection::Failed,
            _ if line.is_empty() => 0.25,
            Some((halving_count, _)) => 0.5f64.powi(halving_count),
            None if search.current.is_none() => 0.0,
            None if self.rejection_count > 3 => return Rejection::Failed,
            None => 0.5f64.powi(HALVING_COUNT + 1),
        };
        let start = search
            .current
            .as_ref()
            .map_or_else(|| Vector::zeros(search.trial.len()), |it| it.point.clone());
        let shorten =
            |w: f64, trial: f64| if fraction == 0.0 { w } else { w + fraction * (trial - w) };
        (search.trial, self.staleness) = (zip_map(&start, &search.trial, shorten).into(), 1.0);
        Rejection::Backtracked
    }

    /// Adds the pair of `step`, and that of u and `product`, H·u. Moves the scales towards those
    /// that would have been best.
    fn add_pairs(
        &mut self,
        step: Vector,
        start_gradient: &[f64],
        end_gradient: &[f64],
        product: Vec<f64>,
    ) {
        let u = std::mem::take(&mut self.local_direction);
        let Some(pair) = SecantPair::new(step, subtract_vectors(end_gradient, start_gradient))
        else {
            return;
        };
        let best_length = -dot(start_gradient, &pair.s) / pair.sy;
        self.preconditioned_scale =
            (self.preconditioned_scale * best_length.clamp(0.25, 1.5)).clamp(1e-3, 1.2);
        self.memory.push(pair.to_single(), MAX_PAIRS);
        let Some(local) = SecantPair::new(u, product.into()) else { return };
        let best_scale = self.local_scale + dot(end_gradient, &local.s) / local.sy;
        self.local_scale = best_scale.max(0.1 * self.local_scale).clamp(1e-3, 1.0);
        if let Some(conjugate) = local.make_conjugate(Some(&pair)) {
            self.memory.push(conjugate.to_single(), MAX_PAIRS);
        }
    }

    fn update_preconditioner(&mut self, problem: &Problem, trial: &mut Evaluation) {
        let scale = |h: f64, _| problem.ridge + DIAGONAL_FACTOR * (h - problem.ridge).max(0.0);
        self.preconditioner
            .blocks
            .set_diagonal(&zip_map(&self.diagonal, &self.diagonal, scale), 1.0);
        if !trial.hessian.is_empty() {
            self.preconditioner.blocks.set_leading_block(std::mem::take(&mut trial.hessian));
            let mut sums = std::mem::take(&mut trial.product);
            sums[problem.shape.dense_width..].iter_mut().for_each(|sum| *sum -= problem.ridge);
            self.preconditioner.set_coupling(&sums);
        }
    }

    fn choose_trial(&mut self, current: &Iterate, mut u: Vec<f64>) -> Vector {
        if !u.is_empty() {
            for pair in self.memory.pairs.iter().rev() {
                let coefficient = dot(&pair.y, &u) / pair.sy;
                add_scaled(&mut u, -coefficient, &pair.s);
            }
            let derivative = dot(&u, &current.gradient);
            u.iter_mut().for_each(|x| *x = round_to_single(derivative.signum() * *x));
            u.truncate(if derivative.is_finite() { u.len() } else { 0 });
        }
        let mut ascent = self.memory.solve(&current.gradient, |mut residual| {
            residual.iter_mut().for_each(|entry| *entry *= self.preconditioned_scale);
            self.preconditioner.apply(residual)
        });
        add_scaled(&mut ascent[..u.len()], self.local_scale, &u);
        self.expected_decrease = (0.5 * dot(&ascent, &current.gradient) / current.value).min(1.0);
        self.local_direction = u.into();
        combine_linearly(&current.point, -1.0, &ascent)
    }
}

impl Method for FewRounds {
    fn ask(&self, problem: &Problem, search: &LineSearch) -> Vec<Request> {
        let (shape, current) = (&problem.shape, search.current.as_ref());
        let precision = problem.choose_precision(current.map(|it| it.value).or(self.value_at_zero));
        let mut trial =
            Request { hessian_diagonal: true, precision, ..Request::for_gradient(&search.trial) };
        if self.staleness > if problem.has_kink() { 0.02 } else { 0.1 } {
            trial.hessian_size = shape.choose_shared_block_size();
            trial.product = Some(create_sparse_ones(shape.width, shape.dense_width));
        }
        if self.expected_decrease > 0.1 || self.rejection_count > 0 {
            let steps = (1..=HALVING_COUNT).map(|count| 0.5f64.powi(count) - 1.0).collect();
            trial.line = Some(Line { direction: Self::compute_step(search), steps });
        }
        let local = current.map(|current| {
            let (gradient, diagonal) = (current.gradient.clone(), self.diagonal.clone());
            let solve = LocalSolve::new(problem, gradient, diagonal, self.expected_decrease);
            Request { precision, ..request_direction(&current.point, solve, &self.local_direction) }
        });
        [trial].into_iter().chain(local).collect()
    }

    fn tell(&mut self, round: &mut Round) -> LineSearchResult<SolverStatus> {
        let (problem, mut trial) = (round.problem, round.take_evaluation());
        let Evaluation { product, local_direction, local_count, .. } =
            round.evaluations.next().unwrap_or_default();
        let (search, local_direction) =
            (&mut *round.search, unscale_direction(local_direction, &self.diagonal));
        if self.local_scale == 0.0 && local_count > 0.0 {
            // On click logs the best first scale is ¼ for 8 shards, and near 0 for 48.
            self.local_scale = (16.0 / local_count.powi(2)).min(0.25);
        }
        let (step, current) = (Self::compute_step(search), search.current.as_ref());
        let (value, derivative) = match current {
            Some(current) => (current.value, dot(&current.gradient, &step)),
            None => (self.value_at_zero.unwrap_or(f64::MAX), 0.0),
        };
        let is_accepted =
            trial.value <= value + SUFFICIENT_DECREASE * derivative + 10.0 * self.rounding_error;
        self.rejection_count = if is_accepted { 0 } else { self.rejection_count + 1 };
        // A first, narrow rejection still gives a valid secant pair.
        let is_narrow = current.is_some() && self.rejection_count == 1 && trial.value < 1.1 * value;
        if !is_accepted && !is_narrow {
            return Err(self.backtrack(&trial.line, value, search));
        }
        // A warm start is usually near the optimum.
        let decrease =
            current.map_or(f64::from(self.value_at_zero.is_none()), |_| 1.0 - trial.value / value);
        match current {
            Some(current) if decrease <= 0.1 => {
                self.add_pairs(step, &current.gradient, &trial.gradient, product)
            }
            _ => self.memory.pairs.clear(),
        }
        if is_accepted {
            self.staleness =
                if trial.hessian.is_empty() { self.staleness + decrease } else { 0.5 * decrease };
            self.rounding_error = trial.rounding_error.min(trial.value);
            let (point, gradient) =
                (search.trial.clone(), std::mem::take(&mut trial.gradient).into());
            search.current = Some(Iterate { point, value: trial.value, gradient });
            trial.hessian_diagonal.iter_mut().for_each(|h| *h = round_to_single(*h));
            self.diagonal = std::mem::take(&mut trial.hessian_diagonal).into();
            self.update_preconditioner(problem, &mut trial);
        }
        search.trial = self.choose_trial(search.get_current(), local_direction);
        Ok(SolverStatus::Running(Some(self.expected_decrease.abs())))
    }
}
