//! Mini-batch gradient descent. Each epoch starts at an anchor a with its full gradient, and steps
//!
//!   v ← β·v − α·(g_B(w) − g_B(a) + g(a)),  w ← w + v
//!
//! for one batch B after another, on features scaled to unit curvature. The anchor's terms cancel
//! the batch's noise, so α need not shrink to converge (Johnson and Zhang, 2013). The momentum β speeds
//! up the directions of low curvature.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::convergence_estimator::estimate_status;
use super::{
    Iterate, LineSearch, LineSearchResult, Method, Problem, Request, Round, Sample, SolverStatus,
};
use crate::linalg::Vector;
use crate::linalg::vector::{
    collect_vector, combine_linearly, dot, invert_or_zero, subtract_vectors,
};

const DEFAULT_FRACTION: f64 = 0.1;
const MOMENTUM: f64 = 0.7;

/// The line search's iterate is the anchor.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BatchGradient {
    hessian_diagonal: Vector,
    /// The diagonal is summed again only after an epoch with a large decrease.
    reuses_diagonal: bool,
    /// Empty if it is zero.
    velocity: Vector,
    step: f64,
    /// Multiplies α after an accepted epoch. It is large until α has once been too long.
    growth_factor: f64,
    sample: Sample,
    /// Within an epoch: w, and the number of remaining batches.
    epoch: Option<(Vector, usize)>,
}

impl BatchGradient {
    pub fn new(problem: &Problem, fraction: Option<f64>) -> Self {
        // No eigenvalue of the scaled Hessian exceeds the number of values in a row.
        let shape = &problem.shape;
        let row_length = shape.dense_width as f64 + shape.sparse_entry_count / shape.row_count;
        let sample = Sample { fraction: fraction.unwrap_or(DEFAULT_FRACTION), seed: 0 };
        Self { step: row_length.recip(), growth_factor: 3.0, sample, ..Self::default() }
    }

    fn take_step(
        &mut self,
        point: &[f64],
        gradient: impl IndexedParallelIterator<Item = f64>,
    ) -> Vector {
        let (step, velocity) = (self.step, &self.velocity[..]);
        let update = |(j, (gradient, hessian)): (usize, (f64, &f64))| {
            MOMENTUM * velocity.get(j).unwrap_or(&0.0) - step * gradient * invert_or_zero(*hessian)
        };
        self.velocity =
            collect_vector(gradient.zip(&self.hessian_diagonal[..]).enumerate().map(update)).into();
        combine_linearly(point, 1.0, &self.velocity)
    }

    /// At the anchor the batch's terms cancel, so the first step needs no batch.
    fn start_epoch(&mut self, anchor: &Iterate) {
        let batch_count = self.sample.fraction.recip().round() as usize;
        self.epoch =
            Some((self.take_step(&anchor.point, anchor.gradient.par_iter().copied()), batch_count));
    }

    fn finish_batch(&mut self, round: &mut Round, point: &[f64], remaining_count: usize) {
        let [at_point, at_anchor] = [(); 2].map(|()| round.take_evaluation().gradient);
        let anchor = round.search.get_current();
        let terms = at_point.par_iter().zip(&at_anchor).zip(&anchor.gradient[..]);
        let point = self.take_step(point, terms.map(|((w, a), full)| w - a + full));
        self.sample.seed += 1;
        if remaining_count > 1 {
            self.epoch = Some((point, remaining_count - 1));
            return;
        }
        let direction = subtract_vectors(&point, &anchor.point);
        if dot(&direction, &anchor.gradient) <= 0.0 {
            round.search.set_direction(direction);
        } else {
            self.shorten_step();
            self.start_epoch(anchor);
        }
    }

    fn shorten_step(&mut self) {
        (self.step, self.growth_factor) = (0.4 * self.step, 1.2);
        self.velocity = Vector::default();
    }
}

impl Method for BatchGradient {
    fn ask(&self, _: &Problem, search: &LineSearch) -> Vec<Request> {
        let Some((point, _)) = &self.epoch else {
            return vec![search.request_trial(!self.reuses_diagonal, 0)];
        };
        let request = |point| Request { sample: Some(self.sample), ..Request::for_gradient(point) };
        vec![request(point), request(&search.get_current().point)]
    }

    fn tell(&mut self, round: &mut Round) -> LineSearchResult<SolverStatus> {
        if let Some((point, remaining_count)) = self.epoch.take() {
            self.finish_batch(round, &point, remaining_count);
            return Ok(SolverStatus::Running(None));
        }
        let (evaluation, previous) = round.check_trial()?;
        if !evaluation.hessian_diagonal.is_empty() {
            self.hessian_diagonal = evaluation.hessian_diagonal.into();
        }
        let is_settled = previous.is_some_and(|previous| previous.value < 1.02 * evaluation.value);
        self.reuses_diagonal =
            is_settled && !round.problem.has_kink() && round.problem.is_penalised();
        if round.search.step < 1.0 {
            self.shorten_step();
        } else {
            self.step *= self.growth_factor;
        }
        self.start_epoch(round.search.get_current());
        Ok(estimate_status(round, &self.hessian_diagonal))
    }
}
