//! L-BFGS with an L1 penalty. Each round minimises g·d + ½ dᵀBd + λ‖w + d‖₁ in the driver, which
//! gives exact zeros and needs no rows (Scheinberg and Tang, 2016). B starts as M, the exact Hessian
//! of the most frequent features and the diagonal elsewhere, and each pair (s, y) adds
//! yyᵀ/sᵀy − (Bs)(Bs)ᵀ/sᵀBs.
//!
//! Where rounds are jobs, the shards also propose a Newton direction u for the weights that are not
//! zero, as in [`super::few_rounds`], and the next round's H·u gives one more pair.

use serde::{Deserialize, Serialize};

use super::certificate::choose_dual_scale;
use super::coupled_preconditioner::create_sparse_ones;
use super::lasso::{Lasso, minimise_coordinate};
use super::lbfgs_memory::{LbfgsMemory, SecantPair};
use super::local::{request_direction, unscale_direction};
use super::preconditioner::DIAGONAL_FACTOR;
use super::request::LocalSolve;
use super::{
    DataAccess, Iterate, LineSearch, LineSearchResult, Method, Problem, Request, Round,
    SolverStatus,
};
use crate::linalg::Vector;
use crate::linalg::vector::{add_scaled, dot, scale_vector, subtract_vectors, zip_map};

const MAX_PAIRS: usize = 15;
const MAX_LEADING_SIZE: usize = 1000;
const MAX_ALTERNATIONS: usize = 10;
const TRAILING_SWEEP_COUNT: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ProximalLbfgs {
    memory: LbfgsMemory,
    leading_block: Vector,
    hessian_diagonal: Vector,
    /// The relative decrease of the objective since the leading block was summed.
    staleness: f64,
    runs_as_jobs: bool,
    /// The terms that add the coupling of [`super::coupled_preconditioner`] to M, on a cluster.
    coupling: Vec<(f64, Vector)>,
    /// u, or empty.
    local_direction: Vector,
    /// The relative decrease that the last model predicted.
    expected_decrease: f64,
}

impl ProximalLbfgs {
    pub fn new(access: DataAccess) -> Self {
        Self { runs_as_jobs: access == DataAccess::Jobs, ..Self::default() }
    }

    /// The weights that are not zero are free, and so is the intercept.
    fn create_local_solve(&self, problem: &Problem, current: &Iterate) -> LocalSolve {
        let Iterate { point, gradient, value } = current;
        let mut gradient = zip_map(gradient, point, |g, w| g + problem.lasso.copysign(w));
        let mut diagonal =
            zip_map(&self.hessian_diagonal, point, |h, w| if w == 0.0 { 0.0 } else { h });
        (gradient[0], diagonal[0]) = (current.gradient[0], self.hessian_diagonal[0]);
        let solve =
            LocalSolve::new(problem, gradient.into(), diagonal.into(), self.expected_decrease);
        let dual_scale = solve.dual_scale.map(|_| choose_dual_scale(problem, point, *value));
        LocalSolve { dual_scale, ..solve }
    }

    /// Adds (mmᵀ − m₁m₁ᵀ) / 1ᵀm, where m₁ is the leading part of m. `product` is H·1.
    fn set_coupling(&mut self, problem: &Problem, mut product: Vec<f64>) {
        let ones = create_sparse_ones(product.len(), problem.shape.dense_width);
        add_scaled(&mut product, -problem.ridge, &ones);
        let mut all = scale_vector(dot(&ones, &product).sqrt().recip(), &product);
        self.coupling.clear();
        if all.iter().all(|entry| entry.is_finite()) {
            self.coupling.push((1.0, all.clone()));
            all.make_mut()[self.leading_block.len().isqrt()..].fill(0.0);
            self.coupling.push((-1.0, all));
        }
    }

    /// `product` is H·u.
    fn add_local_pair(&mut self, product: Vec<f64>) {
        let pair = SecantPair::new(std::mem::take(&mut self.local_direction), product.into());
        if let Some(pair) = pair.and_then(|pair| pair.make_conjugate(self.memory.pairs.front())) {
            self.memory.push(pair, MAX_PAIRS);
        }
    }

    fn multiply_leading(&self, vector: &[f64]) -> impl Iterator<Item = f64> {
        let size = self.leading_block.len().isqrt();
        self.leading_block.chunks_exact(size).map(move |row| dot(row, &vector[..size]))
    }

    /// Each (sign, u) of B = M + Σ sign·uuᵀ.
    fn compute_updates(&self) -> Vec<(f64, Vector)> {
        let mut updates = self.coupling.clone();
        for SecantPair { s, y, sy } in self.memory.pairs.iter().rev() {
            let mut bs = zip_map(s, &self.hessian_diagonal, |s, h| DIAGONAL_FACTOR * h * s);
            bs.iter_mut().zip(self.multiply_leading(s)).for_each(|(entry, exact)| *entry = exact);
            for (sign, u) in &updates {
                add_scaled(&mut bs, sign * dot(u, s), u);
            }
            let sbs = dot(s, &bs);
            if sbs > 1e-10 * sy {
                updates.push((1.0, scale_vector(sy.sqrt().recip(), y)));
                updates.push((-1.0, scale_vector(sbs.sqrt().recip(), &bs)));
            }
        }
        updates
    }

    /// Minimises the model alternately over the leading weights together, and over each other one.
    /// Returns w + d, and the decrease of the model.
    fn minimise_model(&self, current: &Iterate, lambda: f64) -> (Vec<f64>, f64) {
        let Iterate { point: w, gradient: g, .. } = current;
        let (updates, size) = (self.compute_updates(), self.leading_block.len().isqrt());
        let mut block = self.leading_block.to_vec();
        for (i, row) in block.chunks_exact_mut(size).enumerate() {
            updates.iter().for_each(|(sign, u)| add_scaled(row, sign * u[i], &u[..size]));
        }
        // For each free weight: B's diagonal, and its entries of every u, stored contiguously.
        let is_free = |j: &usize| w[*j] != 0.0 || g[*j].abs() > lambda;
        let gather_entries = |j: usize| {
            let u: Vec<f64> = updates.iter().map(|(_, u)| u[j]).collect();
            let added: f64 = updates.iter().map(|(sign, u)| sign * u[j] * u[j]).sum();
            (j, DIAGONAL_FACTOR * self.hessian_diagonal[j] + added, u)
        };
        let trailing: Vec<_> = (size..w.len()).filter(is_free).map(gather_entries).collect();

        // `projections` holds sign·uᵀd for each update.
        let (mut target, mut projections, mut total) = (w.to_vec(), vec![0.0; updates.len()], 0.0);
        for _ in 0..MAX_ALTERNATIONS {
            let previous = target[..size].to_vec();
            let step = subtract_vectors(&previous, &w[..size]);
            let mut gradient: Vec<f64> =
                self.multiply_leading(&step).zip(g.iter()).map(|(h, g)| h + g).collect();
            for ((_, u), projection) in updates.iter().zip(&projections) {
                add_scaled(&mut gradient, *projection, &u[..size]);
            }
            let mut decrease =
                Lasso { hessian: &block, lambda, point: &mut target[..size], gradient }.improve();
            let change = subtract_vectors(&target[..size], &previous);
            for ((sign, u), projection) in updates.iter().zip(&mut projections) {
                *projection += sign * dot(&u[..size], &change);
            }
            for (j, diagonal, u) in (0..TRAILING_SWEEP_COUNT).flat_map(|_| &trailing) {
                let (old, initial) = (target[*j], DIAGONAL_FACTOR * self.hessian_diagonal[*j]);
                let low_rank: f64 = u.iter().zip(&projections).map(|(u, p)| u * p).sum();
                let gradient = g[*j] + initial * (old - w[*j]) + low_rank;
                let (new, step_decrease) = minimise_coordinate(old, gradient, *diagonal, lambda);
                for (((sign, _), u), projection) in updates.iter().zip(u).zip(&mut projections) {
                    *projection += sign * u * (new - old);
                }
                (target[*j], decrease) = (new, decrease + step_decrease);
            }
            total += decrease;
            if decrease <= 0.02 * total {
                break;
            }
        }
        (target, total)
    }
}

impl Method for ProximalLbfgs {
    fn ask(&self, problem: &Problem, search: &LineSearch) -> Vec<Request> {
        let is_stale = self.leading_block.is_empty() || self.staleness > 0.005;
        let size = if is_stale { problem.shape.width.min(MAX_LEADING_SIZE) } else { 0 };
        let local = search.current.as_ref().filter(|_| self.runs_as_jobs).map(|current| {
            request_direction(
                &current.point,
                self.create_local_solve(problem, current),
                &self.local_direction,
            )
        });
        let (width, dense_width) = (problem.shape.width, problem.shape.dense_width);
        let product =
            (is_stale && self.runs_as_jobs).then(|| create_sparse_ones(width, dense_width));
        [Request { product, ..search.request_trial(true, size) }].into_iter().chain(local).collect()
    }

    fn tell(&mut self, round: &mut Round) -> LineSearchResult<SolverStatus> {
        let accepted = self.memory.clear_on_failure(round.check_trial())?;
        let local = round.evaluations.next().unwrap_or_default();
        let direction = unscale_direction(local.local_direction, &self.hessian_diagonal);
        let (current, lasso) = (round.search.get_current(), round.problem.lasso);
        if let Some((evaluation, previous)) = accepted {
            self.hessian_diagonal = evaluation.hessian_diagonal.into();
            if !evaluation.hessian.is_empty() {
                (self.leading_block, self.staleness) = (evaluation.hessian.into(), 0.0);
                if !evaluation.product.is_empty() {
                    self.set_coupling(round.problem, evaluation.product);
                }
            }
            let decrease = previous.as_ref().map_or(1.0, |last| 1.0 - current.value / last.value);
            self.staleness += decrease.clamp(0.0, 1.0);
            // Over a long step the Hessian changes too much for a secant pair.
            if let Some(previous) = previous.filter(|_| decrease < 0.05)
                && let Some(pair) = SecantPair::from_iterates(&previous, current)
            {
                self.memory.push(pair, MAX_PAIRS);
                self.add_local_pair(local.product);
            }
        }
        self.local_direction = direction.into();
        let (target, decrease) = self.minimise_model(current, lasso);
        let gap = decrease / current.value;
        self.expected_decrease = gap.min(1.0);
        round.search.set_proximal_direction(subtract_vectors(&target, &current.point), lasso);
        Ok(if gap.is_finite() { SolverStatus::Running(Some(gap)) } else { SolverStatus::Stopped })
    }
}
