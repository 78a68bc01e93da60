//! Runs methods until the certificate proves the tolerance. A method that stalls, or that is slow,
//! is replaced by a more robust one.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::any_method::AnyMethod;
use super::certificate::{Certificate, choose_dual_scale};
use super::continuation::Continuation;
use super::coordinate::Coordinate;
use super::dual::Dual;
use super::line_search::{LineSearch, Rejection};
use super::method::{Method, Round, SolverStatus};
use super::problem::{MAX_LEADING_BLOCK_SIZE, Problem};
use super::separation::SingleFeatureTest;
use super::stall::StallDetector;
use super::{Evaluation, Iterate, Request, SolverConfig, SolverName, StartingPoint};
use crate::data::Block;
use crate::linalg::Vector;

/// An objective this far below its first value means that the data is fitted perfectly.
const VANISHING_RATIO: f64 = 1e-9;
/// Rounding error prevents the proof of a smaller relative gap.
const MIN_TOLERANCE: f64 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TerminationReason {
    Converged,
    /// Without a penalty, some weights would grow without bound.
    Separable,
    /// Rounding error or overflow stopped progress short of the tolerance.
    #[serde(rename = "stuck")]
    Stalled,
    /// A fixed step is too long.
    Diverged,
    #[serde(rename = "out-of-rounds")]
    MaxRounds,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Solver {
    pub problem: Problem,
    /// Never `auto`.
    pub name: SolverName,
    /// The current method: `name`, or a fallback that has replaced it.
    pub current_name: SolverName,
    pub termination_reason: Option<TerminationReason>,
    pub round_count: usize,
    /// The user's. The problem's own may be that of one stage of smoothing.
    tolerance: f64,
    /// The running method's latest estimate of (f − f*) / f, which only the progress display uses.
    estimated_gap: Option<f64>,
    config: SolverConfig,
    method: AnyMethod,
    search: LineSearch,
    /// The passes over the rows that all methods have made.
    pass_count: usize,
    /// The best point of the method before this one, until this one has its own.
    previous_best: Option<Iterate>,
    /// The proven point, once there is one. With a smoothed loss, one more round measures its objective.
    solution: Option<Iterate>,
    continuation: Option<Continuation>,
    certificate: Certificate,
    /// A correction at the best point, for the next round to measure.
    correction: Option<Request>,
    /// The [`Evaluation::entry_error`] of the best point's gradient.
    gradient_error: f64,
    stall_detector: StallDetector,
    first_value: Option<f64>,
    /// Present for unpenalised problems too wide for a Hessian.
    single_feature_test: Option<SingleFeatureTest>,
}

impl Solver {
    /// `counts` is the number of rows that have each feature.
    pub fn new(
        mut problem: Problem,
        config: SolverConfig,
        start: StartingPoint,
        counts: &[f64],
    ) -> Result<Self> {
        let name = config.name.resolve_auto(&problem, config.access)?;
        let is_wide = problem.shape.width > MAX_LEADING_BLOCK_SIZE && name != SolverName::Newton;
        let single_feature_test =
            (problem.may_lack_optimum() && is_wide).then(|| SingleFeatureTest::new(counts));
        problem.tolerance = problem.tolerance.max(MIN_TOLERANCE);
        let tolerance = problem.tolerance;
        let mut solver =
            Self { problem, name, tolerance, config, single_feature_test, ..Self::default() };
        solver.start_method(name, start);
        Ok(solver)
    }

    pub fn ask(&self) -> Vec<Request> {
        self.collect_requests(None)
    }

    /// Takes the evaluations over all rows of `requests`, which [`Self::ask`] returned.
    pub fn tell(&mut self, requests: Vec<Request>, evaluations: Vec<Evaluation>) -> Result<()> {
        self.finish_round(requests, evaluations, None)
    }

    /// Runs until termination. `evaluate` answers a request. `blocks` are needed
    /// only with [`super::DataAccess::Rows`].
    pub fn run(
        &mut self,
        blocks: &[&Block],
        mut evaluate: impl FnMut(&Problem, &Request) -> Evaluation,
        mut after_round: impl FnMut(&Self),
    ) -> Result<()> {
        let mut row_method: Option<Box<dyn Method>> = None;
        while self.termination_reason.is_none() {
            if matches!(self.method, AnyMethod::PendingRowAccess) {
                self.method = AnyMethod::RowAccess;
                row_method = Some(match self.current_name {
                    SolverName::Dual => Box::new(Dual::new(&self.problem, blocks)),
                    _ => Box::new(Coordinate::new(&self.problem, blocks)),
                });
            }
            row_method.take_if(|_| !self.current_name.reads_rows());
            let requests = self.collect_requests(row_method.as_deref());
            let evaluations =
                requests.iter().map(|request| evaluate(&self.problem, request)).collect();
            self.finish_round(requests, evaluations, row_method.as_deref_mut())?;
            after_round(self);
        }
        Ok(())
    }

    /// The supervisor's own requests, then the method's.
    fn collect_requests<'a>(&self, row_method: Option<&(dyn Method + 'a)>) -> Vec<Request> {
        if let Some(solution) = &self.solution {
            return vec![Request::for_value(&solution.point)];
        }
        let method = row_method.unwrap_or_else(|| self.method.as_method());
        let mut requests = method.ask(&self.problem, &self.search);
        let test = self.single_feature_test.as_ref();
        for request in requests.iter_mut().filter(|request| request.has_full_gradient()) {
            request.hessian_diagonal |=
                self.certificate.hessian_diagonal.is_empty() || test.is_some();
        }
        let baseline = test.and_then(SingleFeatureTest::request_baseline);
        self.correction.iter().cloned().chain(baseline).chain(requests).collect()
    }

    fn finish_round<'a>(
        &mut self,
        requests: Vec<Request>,
        mut evaluations: Vec<Evaluation>,
        row_method: Option<&mut (dyn Method + 'a)>,
    ) -> Result<()> {
        self.round_count += 1;
        self.pass_count += requests.len();
        for (request, evaluation) in requests.iter().zip(&mut evaluations) {
            self.problem.apply_penalty(request, evaluation);
            let is_start = self.first_value.is_none() && request.point.iter().all(|w| *w == 0.0);
            ensure!(
                !is_start || evaluation.is_finite(),
                "the sums overflow; scale down the input values, which must stay below about 1e150"
            );
        }
        if let Some(solution) = &mut self.solution {
            (solution.value, self.termination_reason) =
                (evaluations[0].value, Some(TerminationReason::Converged));
            return Ok(());
        }
        for evaluation in evaluations.iter_mut().filter(|it| !it.dual_gap.is_empty()) {
            let base =
                self.search.current.as_ref().expect("a correction starts from an accepted point");
            let gap = self.certificate.add_correction(
                &self.problem,
                base,
                self.gradient_error,
                evaluation,
            );
            self.stall_detector.record_gap(gap);
            evaluation.dual_change = Vec::new();
        }
        if self.correction.take().is_some() {
            evaluations.remove(0);
        }
        if let Some(test) = &mut self.single_feature_test
            && test.request_baseline().is_some()
        {
            test.set_baseline(self.problem.weighted_loss.loss, evaluations.remove(0));
        }
        let mut needs_correction = false;
        let answered = requests[requests.len() - evaluations.len()..].iter().zip(&evaluations);
        for (request, evaluation) in answered.filter(|(request, _)| request.has_full_gradient()) {
            needs_correction |= self.observe_gradient(&request.point, evaluation);
            let (point, value) = (request.point.clone(), evaluation.value);
            // The method need not compute a next step, unless the weights are to be polished.
            if self.is_proven(value) && self.problem.is_penalised() && !self.needs_polishing() {
                let solution = Iterate { point, value, gradient: Vector::default() };
                self.termination_reason = self.accept_solution(solution);
                return Ok(());
            }
        }
        // The method replaces their vectors, which must then be freed.
        drop(requests);
        let entry_error = evaluations.iter().fold(0.0, |max, it| it.entry_error.max(max));
        let previous_value = self.search.current.as_ref().map(|current| current.value);
        let method: &mut dyn Method = match row_method {
            Some(method) => method,
            None => self.method.as_method_mut(),
        };
        let (search, evaluations) = (&mut self.search, evaluations.into_iter());
        let (problem, pass_count) = (&self.problem, &mut self.pass_count);
        let status = match method.tell(&mut Round { problem, search, evaluations, pass_count }) {
            Ok(status) => status,
            Err(Rejection::Backtracked) => SolverStatus::Running(None),
            Err(Rejection::Failed) => SolverStatus::Stopped,
        };
        let has_moved = self.search.current.as_ref().map(|current| current.value) != previous_value;
        self.gradient_error =
            if has_moved { entry_error } else { self.gradient_error.max(entry_error) };
        self.first_value = self.first_value.or(self.get_best().map(|best| best.value));
        if self.search.current.is_some() {
            self.previous_best = None;
        }
        let reason = self.handle_status(status, needs_correction);
        let is_at_limit = self.round_count >= self.config.max_rounds && self.solution.is_none();
        self.termination_reason = reason.or(is_at_limit.then_some(TerminationReason::MaxRounds));
        if let Some(test) = &self.single_feature_test
            && test.has_found_feature
            && self
                .termination_reason
                .map_or(test.has_converged, |reason| reason != TerminationReason::Diverged)
        {
            self.termination_reason = Some(TerminationReason::Separable);
        }
        Ok(())
    }

    /// Returns whether a correction of zero is worth measuring.
    fn observe_gradient(&mut self, point: &[f64], evaluation: &Evaluation) -> bool {
        let (gap, needs_correction) =
            self.certificate.add_gradient(&self.problem, point, evaluation);
        let resolution =
            evaluation.rounding_error + 1e-5 * self.problem.tolerance * evaluation.value;
        self.stall_detector.record_value(evaluation.value, resolution);
        self.stall_detector.record_gap(gap);
        self.single_feature_test.iter_mut().for_each(|test| test.observe_gradient(evaluation));
        needs_correction
    }

    fn is_proven(&self, value: f64) -> bool {
        self.certificate.bound_relative_gap(value) <= self.tolerance
    }

    /// Whether exact Newton steps continue after the proof.
    fn needs_polishing(&self) -> bool {
        self.problem.should_polish()
            || (self.current_name == SolverName::Newton && !self.problem.is_penalised())
    }

    /// Ends the fit at `solution`, unless its objective is that of a smoothed loss.
    fn accept_solution(&mut self, solution: Iterate) -> Option<TerminationReason> {
        (self.solution, self.problem.weighted_loss.smoothing) = (Some(solution), 0.0);
        self.continuation.is_none().then_some(TerminationReason::Converged)
    }

    fn handle_status(
        &mut self,
        status: SolverStatus,
        needs_correction: bool,
    ) -> Option<TerminationReason> {
        let max_idle_count = if self.current_name == SolverName::Newton { 20 } else { 60 };
        let mut has_stopped = self.stall_detector.idle_count > max_idle_count;
        let mut correction = None;
        match status {
            SolverStatus::Separable => return Some(TerminationReason::Separable),
            SolverStatus::Diverged => return Some(TerminationReason::Diverged),
            SolverStatus::Running(gap) => self.estimated_gap = gap.or(self.estimated_gap),
            SolverStatus::Correcting(direction, sample) => correction = Some((direction, sample)),
            SolverStatus::Bounded { lower_bound, is_slow } => {
                self.certificate.lower_bound = self.certificate.lower_bound.max(lower_bound);
                has_stopped = is_slow;
            }
            SolverStatus::Stopped => has_stopped = true,
        }
        let Some(best) = self.search.current.clone() else {
            return has_stopped.then_some(TerminationReason::Stalled);
        };
        let has_vanished =
            self.first_value.is_some_and(|first| best.value <= VANISHING_RATIO * first);
        if self.problem.may_lack_optimum() && has_vanished {
            return Some(TerminationReason::Separable);
        }
        let is_exact = self.certificate.is_perfect_fit(&self.problem, &best);
        if is_exact || self.is_proven(best.value) {
            match &self.method {
                _ if !self.needs_polishing() => return self.accept_solution(best),
                AnyMethod::Newton(newton) if newton.is_polished || has_stopped || is_exact => {
                    return self.accept_solution(best);
                }
                AnyMethod::Newton(_) => {}
                _ => self.restart_method(SolverName::Newton, best.point),
            }
            return None;
        }
        if let Some(continuation) = &mut self.continuation
            && let Some(start) =
                continuation.advance_stage(&mut self.problem, &mut self.certificate, &best)
        {
            let name =
                if self.name.estimates_gap(&self.problem) { self.name } else { self.current_name };
            self.restart_method(name, start);
            return None;
        }
        let (problem, access) = (&self.problem, self.config.access);
        let create_zeros = || Vector::zeros(best.point.len());
        if has_stopped {
            let Some(fallback) = self.current_name.choose_fallback(problem, access) else {
                return Some(TerminationReason::Stalled);
            };
            // The primal points of a dual method can be far worse than zero.
            let is_far = self.current_name == SolverName::Dual
                && self.certificate.bound_relative_gap(best.value) > 1.0;
            self.restart_method(fallback, if is_far { create_zeros() } else { best.point });
        } else if self.current_name.is_slower_than_newton(
            problem,
            access,
            self.round_count,
            self.pass_count,
        ) {
            self.restart_method(SolverName::Newton, best.point);
        } else if correction.is_some() || needs_correction {
            let (direction, sample) = correction.unwrap_or_else(|| (create_zeros(), None));
            let scale = choose_dual_scale(problem, &best.point, best.value);
            let request = Request::for_correction(&best.point, direction, scale);
            self.correction = Some(Request { sample, ..request });
        }
        None
    }

    fn restart_method(&mut self, name: SolverName, point: Vector) {
        self.start_method(name, StartingPoint { point, value_at_zero: None });
    }

    fn start_method(&mut self, name: SolverName, start: StartingPoint) {
        if self.problem.is_smoothed() && self.continuation.is_none() && name != SolverName::Dual {
            self.continuation = Some(Continuation::new(&mut self.problem));
        }
        self.previous_best = self.get_best().cloned();
        self.method = AnyMethod::new(name, &self.problem, &self.config, &start);
        self.search = LineSearch::new(start);
        (self.current_name, self.stall_detector) = (name, StallDetector::default());
    }

    pub fn get_best(&self) -> Option<&Iterate> {
        self.solution.as_ref().or(self.search.current.as_ref()).or(self.previous_best.as_ref())
    }

    /// The best point of a solver that has terminated.
    pub fn require_best(&self) -> Result<&Iterate> {
        self.get_best().context("no point with a finite objective was found")
    }

    /// A proven bound on (f − f*) / f* at the best point, if there is one.
    pub fn bound_gap(&self) -> Option<f64> {
        Some(self.certificate.bound_relative_gap(self.get_best()?.value))
            .filter(|gap| gap.is_finite())
    }

    /// The indices of the features found to be combinations of earlier ones.
    pub fn get_dependent_columns(&self) -> &[usize] {
        match &self.method {
            AnyMethod::Newton(newton) => &newton.dependent_columns,
            _ => &[],
        }
    }

    /// From 0 to 1, by the number of digits gained.
    pub fn estimate_progress(&self) -> f64 {
        let gap = self.estimated_gap.into_iter().chain(self.bound_gap()).reduce(f64::min);
        gap.map_or(0.0, |gap| (gap.ln() / self.tolerance.ln()).clamp(0.0, 1.0))
    }
}
