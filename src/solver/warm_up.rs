//! Newton's method on a sample of the rows alone. Its optimum is a starting point that saves the
//! first passes over all rows. An unrepresentative sample costs only time, since they judge it.

use serde::{Deserialize, Serialize};

use super::line_search::Rejection;
use super::{LineSearch, Problem, Request, Round, Sample, SolverConfig, StartingPoint};
use crate::linalg::vector::{dot, scale_vector};
use crate::linalg::{Cholesky, Vector};

/// A step on a larger fraction of the rows saves too little.
const MAX_FRACTION: f64 = 0.25;
const MAX_ROUNDS: usize = 10;
/// The sample grows by this factor whenever the objective has fallen by it.
const GROWTH_FACTOR: f64 = 3.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct WarmUp {
    search: LineSearch,
    round_count: usize,
    value_at_zero: Option<f64>,
    /// The objective below which the sample grows, relative to `value_at_zero`.
    growth_threshold: f64,
}

impl WarmUp {
    /// `None` unless the fit starts at zero, and has rounds to spare.
    pub fn new(
        problem: &Problem,
        config: &SolverConfig,
        start: &StartingPoint,
        sample: Sample,
    ) -> Option<Self> {
        let is_useful = config.access.supports_warm_up(problem)
            && sample.fraction <= MAX_FRACTION
            && config.max_rounds >= 3 * MAX_ROUNDS
            && start.point.iter().all(|weight| *weight == 0.0);
        is_useful.then(|| Self {
            search: LineSearch::new(StartingPoint {
                point: start.point.clone(),
                value_at_zero: None,
            }),
            round_count: 0,
            value_at_zero: None,
            growth_threshold: GROWTH_FACTOR.recip(),
        })
    }

    pub fn ask(&self, problem: &Problem, sample: Sample) -> Request {
        Request { sample: Some(sample), ..self.search.request_trial(false, problem.shape.width) }
    }

    /// Returns the starting point after the last round.
    pub fn tell(&mut self, round: &mut Round, sample: &mut Sample) -> Option<StartingPoint> {
        let (mut evaluation, shape) = (round.take_evaluation(), round.problem.shape);
        let value_at_zero = *self.value_at_zero.get_or_insert(evaluation.value);
        self.round_count += 1;
        let is_finished = match self.search.check_trial(&mut evaluation) {
            Err(rejection) => matches!(rejection, Rejection::Failed),
            Ok(_) => solve_newton_system(&self.search, evaluation.hessian).is_none_or(|step| {
                self.search.set_direction(step.direction);
                // The step leaves about gap², and the sample's optimum has a gap of width / rows.
                let noise = shape.width as f64 / (sample.fraction * shape.row_count);
                let has_converged = step.gap * step.gap <= 0.1 * noise;
                // That noise is inverse to the mean loss, which is small where positives are rare.
                if evaluation.value >= self.growth_threshold * value_at_zero {
                    return has_converged;
                }
                self.growth_threshold /= GROWTH_FACTOR;
                sample.fraction = (GROWTH_FACTOR * sample.fraction).min(1.0);
                self.search = LineSearch::new(self.get_starting_point());
                sample.fraction > MAX_FRACTION
            }),
        };
        (is_finished || self.round_count == MAX_ROUNDS).then(|| self.get_starting_point())
    }

    fn get_starting_point(&self) -> StartingPoint {
        StartingPoint { point: self.search.trial.clone(), value_at_zero: self.value_at_zero }
    }
}

pub struct NewtonDirection {
    pub direction: Vector,
    /// The predicted decrease, relative to the objective.
    pub gap: f64,
}

/// Solves H·p = −g at the current iterate.
pub fn solve_newton_system(search: &LineSearch, hessian: Vec<f64>) -> Option<NewtonDirection> {
    let (factors, current) = (Cholesky::new(hessian)?, search.get_current());
    let mut direction = scale_vector(-1.0, &current.gradient);
    factors.solve(direction.make_mut());
    let gap = -0.5 * dot(&current.gradient, &direction) / current.value;
    Some(NewtonDirection { direction, gap })
}
