//! Solves that a mapper runs on its own rows. They only propose starting points and directions, which
//! the driver evaluates on all the rows, so an unrepresentative shard costs only rounds.

use itertools::izip;

use super::conjugate_gradient::{ConjugateGradient, solve_linear_system};
use super::coupled_preconditioner::{CoupledPreconditioner, create_sparse_ones};
use super::preconditioner::Preconditioner;
use super::request::LocalSolve;
use super::{Evaluation, Problem, Request, Sample};
use crate::linalg::vector::{combine_linearly, invert_or_zero, scale_vector, zip_map};
use crate::linalg::{Vector, fold_symmetric};

const START_NEWTON_STEPS: usize = 5;
const START_CG_STEPS: usize = 4;
/// The leading block is summed over this many rows for each of its features.
const ROWS_PER_LEADING_FEATURE: f64 = 50.0;
const MAX_DIRECTION_STEPS: usize = 28;
/// A solve ends once this fraction of its decrease remains.
const DIRECTION_TOLERANCE: f64 = 2e-3;

/// Approximately minimises ½‖v‖² + C·Σ loss on the shard. Returns v and the diagonal of C·XᵀDX there.
pub fn fit_shard(
    width: usize,
    c: f64,
    mut evaluate: impl FnMut(&Request) -> Evaluation,
) -> (Vector, Vec<f64>) {
    let mut point = Vector::zeros(width);
    let mut preconditioner = Preconditioner::default();
    for _ in 0..START_NEWTON_STEPS {
        let evaluation =
            evaluate(&Request { hessian_diagonal: true, ..Request::for_gradient(&point) });
        preconditioner
            .set_diagonal(&zip_map(&evaluation.hessian_diagonal, &point, |h, _| 1.0 + c * h), 1.0);
        let right_side = zip_map(&evaluation.gradient, &point, |g, v| -(v + c * g)).into();
        let multiply = |vector: &Vector| {
            let product = evaluate(&Request::for_product(&point, vector)).product;
            zip_map(&product, vector, |hv, v| v + c * hv)
        };
        let step = solve_linear_system(right_side, &preconditioner, START_CG_STEPS, multiply);
        point = combine_linearly(&point, 1.0, &step);
    }
    let diagonal = evaluate(&Request { hessian_diagonal: true, ..Request::for_value(&point) })
        .hessian_diagonal;
    (point, diagonal.iter().map(|h| c * h).collect())
}

impl LocalSolve {
    /// `expected_decrease` is that of the method's next step, relative to the objective.
    pub fn new(
        problem: &Problem,
        gradient: Vector,
        diagonal: Vector,
        expected_decrease: f64,
    ) -> Self {
        let &Problem { c, ridge, lasso, .. } = problem;
        let damping = if problem.is_penalised() { ridge.max(0.05 * lasso) } else { 1.0 };
        let leading_size = problem.shape.choose_local_block_size();
        // The gap that the shards prove is several times that decrease.
        let dual_scale = (expected_decrease <= 0.4 * problem.tolerance).then_some(1.0);
        let dense_width = problem.shape.dense_width;
        Self { gradient, diagonal, c, ridge, damping, leading_size, dense_width, dual_scale }
    }
}

/// Requests H·u if there is a direction u, and otherwise `solve`. One long solve in two rounds is
/// nearly as good as two, so a round has both only if it may end the fit.
pub fn request_direction(point: &Vector, solve: LocalSolve, u: &Vector) -> Request {
    let local_solve = (u.is_empty() || solve.dual_scale.is_some()).then_some(solve);
    Request {
        product: (!u.is_empty()).then(|| u.clone()),
        local_solve,
        ..Request::for_value(point)
    }
}

/// Turns the sum of the shards' solutions into u. `diagonal` is that of their [`LocalSolve`].
pub fn unscale_direction(mut sum: Vec<f64>, diagonal: &[f64]) -> Vec<f64> {
    sum.iter_mut().zip(diagonal).for_each(|(x, h)| *x *= invert_or_zero(h.sqrt()));
    sum
}

/// Answers the `local_solve` of `request`, if it has one. With f the shard's fraction of each entry
/// of diag(XᵀDX), it solves (C·XᵀDX + damping·diag(f))·e = f·g on its own rows. The sum u of all f·e estimates
/// H⁻¹g. It is multiplied by √diag(H), so that an error costs the same in every entry.
///
/// The corrections −e of all shards leave the residual g − Σ C·XᵀDX·e = damping·u, which unlike g is small
/// for frequent features. So their duality gap is a small multiple of the true gap.
pub fn add_local_solution(
    request: &Request,
    row_count: usize,
    total: &mut Evaluation,
    mut evaluate: impl FnMut(&Request) -> Evaluation,
) {
    const EPSILON: f64 = 1e-9;
    let Request { point, local_solve: Some(local), .. } = request else { return };
    // XᵀDX has no higher rank than the rows, so a larger leading block costs much and adds little.
    let (c, size) = (local.c, point.len().min(local.leading_size.max(1)).min(row_count + 1));
    let diagonal =
        evaluate(&Request { hessian_diagonal: true, ..Request::for_value(point) }).hessian_diagonal;
    let fraction = ROWS_PER_LEADING_FEATURE * size as f64 / row_count as f64;
    let sample = (fraction < 0.7).then_some(Sample { fraction, seed: 0 });
    let mut hessian =
        evaluate(&Request { hessian_size: size, sample, ..Request::for_value(point) }).hessian;
    let compute_fraction =
        |part: f64, total: f64| ((c * part + EPSILON) / (total.max(0.0) + EPSILON)).min(1.0);
    let mut fraction =
        zip_map(&diagonal, &local.diagonal, |part, h| compute_fraction(part, h - local.ridge));
    fraction[0] = compute_fraction(diagonal[0], local.diagonal[0]);

    // The preconditioner is 0 for fixed weights, so no step moves them.
    let is_free = |j: usize| f64::from(local.diagonal[j] > 0.0);
    let shifts = scale_vector(local.damping, &fraction);
    fold_symmetric(&mut hessian);
    for (i, row) in hessian.chunks_exact_mut(size).enumerate() {
        // A feature that the sample misses would otherwise take a huge step.
        row[i] = shifts[i] / c + if row[i] < 0.5 * diagonal[i] { diagonal[i] } else { row[i] };
        row.iter_mut().enumerate().for_each(|(j, entry)| *entry *= c * is_free(i) * is_free(j));
    }
    let mut preconditioner = CoupledPreconditioner::default();
    preconditioner.blocks.set_leading_block(hessian);
    let trailing = (0..point.len()).map(|j| is_free(j) * (1.5 * c * diagonal[j] + shifts[j]));
    preconditioner.blocks.set_diagonal(&Vec::from_iter(trailing), 1.0);
    let ones = create_sparse_ones(point.len(), local.dense_width);
    preconditioner
        .set_coupling(&scale_vector(c, &evaluate(&Request::for_product(point, &ones)).product));

    let right_side = zip_map(&fraction, &local.gradient, |fraction, g| fraction * g);
    let solution = solve_coupled_system(right_side, &preconditioner, |vector| {
        let mut product = evaluate(&Request::for_product(point, vector)).product;
        izip!(&mut product, &shifts[..], &vector[..])
            .for_each(|(hv, shift, v)| *hv = c * *hv + shift * v);
        product
    });
    let weights = zip_map(&fraction, &local.diagonal, |fraction, h| fraction * h.sqrt());
    total.local_direction = zip_map(&weights, &solution, |weight, e| weight * e);
    total.local_count = 1.0;
    if let Some(scale) = local.dual_scale {
        let dual = evaluate(&Request::for_correction(point, scale_vector(-1.0, &solution), scale));
        (total.dual_change, total.dual_gap) = (dual.dual_change, dual.dual_gap);
        total.intercept_hessian = dual.intercept_hessian;
    }
}

/// Conjugate gradients on L⁻¹·A·L⁻ᵀ, where `multiply` gives products with A.
fn solve_coupled_system(
    right_side: Vec<f64>,
    preconditioner: &CoupledPreconditioner,
    mut multiply: impl FnMut(&Vector) -> Vec<f64>,
) -> Vec<f64> {
    let right_side = preconditioner.substitute_forward(right_side).into();
    let mut solve = ConjugateGradient::new(right_side, &preconditioner.blocks);
    while solve.step_count < MAX_DIRECTION_STEPS {
        let product =
            multiply(&preconditioner.substitute_backward(solve.direction.to_vec()).into());
        if !solve.advance(&preconditioner.substitute_forward(product), &preconditioner.blocks)
            || solve.estimate_remainder() <= DIRECTION_TOLERANCE * solve.decrease
        {
            break;
        }
    }
    preconditioner.substitute_backward(solve.solution.to_vec())
}
