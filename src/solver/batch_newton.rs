//! Subsampled Newton: solve H_B·p = −g, with the gradient of all the rows and the Hessian of a new
//! batch B in each round (Roosta-Khorasani and Mahoney, 2019). Correcting the dual variables of the
//! batch alone gives a gap of the decrement divided by the batch's fraction of the rows.

use serde::{Deserialize, Serialize};

use super::choice::ROWS_PER_FEATURE;
use super::warm_up::{NewtonDirection, WarmUp, solve_newton_system};
use super::{
    DataAccess, LineSearch, LineSearchResult, Method, Problem, Request, Round, Sample,
    SolverConfig, SolverName, SolverStatus, StartingPoint,
};
use crate::linalg::iter_diagonal_mut;

/// The default batch is large enough to prove this gap in two passes.
const TWO_PASS_GAP: f64 = 1e-4;

#[derive(Clone, Serialize, Deserialize)]
pub struct BatchNewton {
    sample: Sample,
    warm_up: Option<WarmUp>,
    last_gap: f64,
    was_close: bool,
    /// In one process a correction is far cheaper than a trial, so it has a round of its own.
    is_local: bool,
    awaits_correction: bool,
    /// A rejected trial shows that a few rows outweigh a batch. `auto` then turns to the full Hessian.
    is_auto: bool,
    has_rejection: bool,
}

impl BatchNewton {
    pub fn new(problem: &Problem, config: &SolverConfig, start: &StartingPoint) -> Self {
        let (width, row_count) = (problem.shape.width as f64, problem.shape.row_count);
        // With n rows, the warm-up leaves a gap near width / n, a step multiplies it by about
        // 4·width / n, and the proof divides it by n / row_count.
        let two_pass_size = (4.0 * width * width * row_count / TWO_PASS_GAP).cbrt();
        let default = two_pass_size.max(ROWS_PER_FEATURE * width) / row_count;
        let sample =
            Sample { fraction: config.batch_fraction.unwrap_or(default.min(1.0)), seed: 0 };
        Self {
            sample,
            warm_up: WarmUp::new(problem, config, start, sample),
            last_gap: f64::MAX,
            was_close: false,
            is_local: config.access != DataAccess::Jobs,
            awaits_correction: false,
            is_auto: config.name == SolverName::Auto,
            has_rejection: false,
        }
    }
}

impl Method for BatchNewton {
    fn ask(&self, problem: &Problem, search: &LineSearch) -> Vec<Request> {
        if let Some(warm_up) = &self.warm_up {
            return vec![warm_up.ask(problem, self.sample)];
        } else if self.awaits_correction {
            return Vec::new();
        }
        let (sample, width) = (Some(self.sample), problem.shape.width);
        let batch = Request { hessian_size: width, sample, ..Request::for_value(&search.trial) };
        vec![search.request_trial(width > problem.shape.dense_width, 0), batch]
    }

    fn tell(&mut self, round: &mut Round) -> LineSearchResult<SolverStatus> {
        if let Some(warm_up) = &mut self.warm_up {
            if let Some(start) = warm_up.tell(round, &mut self.sample) {
                (*round.search, self.warm_up) = (LineSearch::new(start), None);
            }
            return Ok(SolverStatus::Running(None));
        } else if std::mem::take(&mut self.awaits_correction) {
            return Ok(SolverStatus::Running(None));
        }
        let (problem, sample) = (round.problem, self.sample);
        self.sample.seed += 1;
        let mut trial = round.take_evaluation();
        // A start at which sums overflow is replaced by zero, where that is reported.
        if !trial.is_finite() {
            trial.value = f64::NAN;
        }
        let result = round.search.check_trial(&mut trial);
        self.has_rejection |= result.is_err();
        if self.is_auto && self.has_rejection && round.search.current.is_some() {
            return Ok(SolverStatus::Stopped);
        }
        result?;
        let mut hessian = round.take_evaluation().hessian;
        // A rare feature that is absent from the batch would otherwise take a huge step.
        for (sampled, full) in iter_diagonal_mut(&mut hessian).zip(trial.hessian_diagonal) {
            *sampled = if *sampled < 0.6 * full { full } else { *sampled };
        }
        let Some(NewtonDirection { direction, gap }) = solve_newton_system(round.search, hessian)
        else {
            return Ok(SolverStatus::Stopped);
        };
        // Slow progress shows that batches of this size miss influential rows.
        if gap > 0.3 * self.last_gap {
            self.sample.fraction = (2.0 * sample.fraction).min(1.0);
        }
        self.last_gap = gap.min(f64::MAX);
        round.search.set_direction(direction.clone());
        let is_close = gap / sample.fraction <= problem.tolerance;
        // If the last correction proved nothing, the batch's Hessian is not accurate enough.
        Ok(match (std::mem::replace(&mut self.was_close, is_close), is_close) {
            (true, _) => SolverStatus::Stopped,
            // A batch cannot measure the smoothing bias of all the rows.
            (_, true) if !problem.is_smoothed() => {
                self.awaits_correction = self.is_local;
                SolverStatus::Correcting(direction, Some(sample))
            }
            _ if gap.is_finite() => SolverStatus::Running(Some(gap)),
            _ => SolverStatus::Stopped,
        })
    }
}
