//! Every method, on dense rows that an unoptimised loop evaluates.

use faer::Mat;
use faer::linalg::solvers::Solve;

use super::conjugate_gradient::solve_linear_system;
use super::lbfgs_memory::{LbfgsMemory, SecantPair};
use super::preconditioner::Preconditioner;
use super::*;
use crate::data::Block;
use crate::data::sparse::{SparseRows, Values};
use crate::linalg::Vector;
use crate::linalg::vector::{add_scaled, dot, subtract_vectors};
use crate::loss::{DualStep, Loss, WeightedLoss};

/// Above 1e-6, so that Newton's method does not polish the fit.
const TOLERANCE: f64 = 1.01e-6;

/// The features, starting with the intercept's, and the target.
pub type Row = (Vec<f64>, f64);

pub fn create_problem(rows: &[Row], loss: Loss, l1_ratio: f64) -> Problem {
    let width = rows[0].0.len();
    Problem {
        weighted_loss: WeightedLoss { loss, ..WeightedLoss::default() },
        c: 0.5,
        ridge: 1.0 - l1_ratio,
        lasso: l1_ratio,
        tolerance: TOLERANCE,
        shape: Shape::new(&vec![rows.len() as f64; width], width),
    }
}

/// The sums over `rows`, without C or the penalty.
pub fn sum_rows(problem: &Problem, rows: &[Row], request: &Request) -> Evaluation {
    let mut evaluation = Evaluation::zeros(request);
    let (stride, seed) =
        request.sample.map_or((1, 0), |sample| (sample.fraction.recip() as usize, sample.seed));
    let weight = stride as f64;
    for (x, target) in rows.iter().skip(seed as usize % stride).step_by(stride) {
        let margin = dot(x, &request.point);
        let row = problem.weighted_loss.compute_derivatives(margin, *target, weight);
        let add_row = |part: &mut [f64], factor: f64| {
            part.iter_mut().zip(x).for_each(|(sum, x)| *sum += factor * x);
        };
        evaluation.value += row.value;
        evaluation.intercept_hessian += row.hessian;
        add_row(&mut evaluation.gradient, row.gradient);
        for (sum, x) in evaluation.hessian_diagonal.iter_mut().zip(x) {
            *sum += row.hessian * x * x;
        }
        for i in 0..request.hessian_size {
            add_row(&mut evaluation.hessian[i * request.hessian_size..][..=i], row.hessian * x[i]);
        }
        if let Some(vector) = &request.product {
            add_row(&mut evaluation.product, row.hessian * dot(x, vector));
        }
        if let Some(Line { direction, steps }) = &request.line {
            for (sum, step) in evaluation.line.iter_mut().zip(steps) {
                *sum += problem
                    .weighted_loss
                    .compute_derivatives(margin + step * dot(x, direction), *target, weight)
                    .value;
            }
        }
        if let Some(Correction { direction, scale }) = &request.correction {
            let margin_change = weight * dot(x, direction);
            let step = DualStep { margin, margin_change, scale: *scale };
            let terms = problem.weighted_loss.compute_dual_terms(step, *target, 1.0);
            add_row(&mut evaluation.dual_change, terms.change);
            add_scaled(&mut evaluation.dual_gap, 1.0, &[terms.gap, terms.smoothing_bias]);
        }
    }
    let evaluate = |request: &Request| sum_rows(problem, rows, request);
    local::add_local_solution(request, rows.len(), &mut evaluation, evaluate);
    evaluation
}

/// The minimiser over an intercept and one weight, by nested ternary search.
pub fn search_optimum(objective: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    fn minimise_convex(function: impl Fn(f64) -> f64) -> f64 {
        let (mut low, mut high) = (-30.0, 30.0);
        for _ in 0..60 {
            let (left, right) = ((2.0 * low + high) / 3.0, (low + 2.0 * high) / 3.0);
            let is_left = function(left) < function(right);
            (low, high) = if is_left { (low, right) } else { (left, high) };
        }
        low
    }
    let find_intercept = |w| minimise_convex(|b| objective(&[b, w]));
    let weight = minimise_convex(|w| objective(&[find_intercept(w), w]));
    vec![find_intercept(weight), weight]
}

pub fn compute_objective(problem: &Problem, rows: &[Row], w: &[f64]) -> f64 {
    let loss: f64 = rows
        .iter()
        .map(|(x, y)| problem.weighted_loss.compute_derivatives(dot(x, w), *y, 1.0).value)
        .sum();
    let penalty = |w: &f64| problem.lasso * w.abs() + 0.5 * problem.ridge * w * w;
    problem.c * loss + w[1..].iter().map(penalty).sum::<f64>()
}

/// Correlated features, of which only the first affects the label.
fn generate_rows(width: usize) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(1);
    let draw_row = |_| {
        let common = random.f64() - 1.0;
        let mut x = Vec::from_iter((0..width).map(|_| 2.0 * (common + random.f64())));
        x[0] = 1.0;
        let is_positive = x[1] + 3.0 * random.f64() > 1.8;
        (x, f64::from(is_positive))
    };
    (0..80).map(draw_row).collect()
}

/// XᵀX + `ridge`·I, except for the intercept.
fn sum_gram(rows: &[Row], ridge: f64) -> Mat<f64> {
    let width = rows[0].0.len();
    Mat::from_fn(width, width, |i, j| {
        rows.iter().map(|(x, _)| x[i] * x[j]).sum::<f64>() + ridge * f64::from(i == j && i > 0)
    })
}

fn multiply_dense(matrix: &Mat<f64>, vector: &[f64]) -> Vec<f64> {
    (0..vector.len()).map(|j| dot(matrix.col_as_slice(j), vector)).collect()
}

fn solve_dense(matrix: &Mat<f64>, right_side: &[f64]) -> Vec<f64> {
    let column = Mat::from_fn(right_side.len(), 1, |i, _| right_side[i]);
    matrix.partial_piv_lu().solve(column).col_as_slice(0).to_vec()
}

/// Proximal gradient descent with a step that is below 1 / λ_max(H).
fn minimise_by_ista(problem: &Problem, rows: &[Row]) -> Vec<f64> {
    let step = (1.0 + 2.0 * problem.c * rows.iter().map(|(x, _)| dot(x, x)).sum::<f64>()).recip();
    let mut w = vec![0.0; problem.shape.width];
    for _ in 0..5000 {
        let mut next = w.clone();
        for (x, y) in rows {
            add_scaled(
                &mut next,
                -step
                    * problem.c
                    * problem.weighted_loss.compute_derivatives(dot(x, &w), *y, 1.0).gradient,
                x,
            );
        }
        for entry in &mut next[1..] {
            let shrunk = (entry.abs() - step * problem.lasso).max(0.0).copysign(*entry);
            *entry = shrunk / (1.0 + step * problem.ridge);
        }
        w = next;
    }
    w
}

/// Every method that supports `problem`, and `gd` with a fixed step.
fn list_plans(problem: &Problem) -> Vec<SolverConfig> {
    let create = |(name, step): (SolverName, _)| {
        let access = if name.reads_rows() { DataAccess::Rows } else { DataAccess::Jobs };
        SolverConfig {
            name,
            fixed_step: step,
            batch_fraction: Some(0.5),
            access,
            max_rounds: 20_000,
        }
    };
    let names = <SolverName as strum::VariantArray>::VARIANTS.iter().map(|name| (*name, None));
    let fixed_step = (!problem.is_smoothed()).then_some((SolverName::Gd, Some(0.003)));
    let plans = names.chain(fixed_step).map(create);
    plans.filter(|plan| plan.name.resolve_auto(problem, plan.access).is_ok()).collect()
}

fn create_solver(problem: &Problem, plan: SolverConfig) -> Solver {
    let Shape { row_count, width, .. } = problem.shape;
    let start = StartingPoint { point: Vector::zeros(width), value_at_zero: None };
    Solver::new(problem.clone(), plan, start, &vec![row_count; width]).unwrap()
}

fn run_round(solver: &mut Solver, rows: &[Row]) {
    let requests = solver.ask();
    let evaluations = requests.iter().map(|request| sum_rows(&solver.problem, rows, request));
    let evaluations = evaluations.collect();
    solver.tell(requests, evaluations).unwrap();
}

/// Returns the solver, and the last objective before any fallback replaced the named method.
fn run_solver(problem: &Problem, rows: &[Row], plan: SolverConfig) -> (Solver, f64) {
    let (mut solver, mut own_value) = (create_solver(problem, plan), f64::INFINITY);
    let mut is_own_round = true;
    let mut record_value = |solver: &Solver| {
        own_value = solver.get_best().filter(|_| is_own_round).map_or(own_value, |best| best.value);
        is_own_round = solver.current_name == solver.name;
    };
    if plan.name.reads_rows() {
        let block = Block {
            targets: rows.iter().map(|(_, y)| *y).collect(),
            weights: Vec::new(),
            offsets: Vec::new(),
            dense_width: problem.shape.width,
            dense: rows.iter().flat_map(|(x, _)| x.clone()).collect(),
            sparse: SparseRows::new(&vec![0; rows.len()], Vec::new(), Values::Ones),
        };
        let evaluate = |problem: &Problem, request: &Request| sum_rows(problem, rows, request);
        solver.run(&[&block], evaluate, &mut record_value).unwrap();
    }
    while solver.termination_reason.is_none() {
        run_round(&mut solver, rows);
        record_value(&solver);
    }
    (solver, own_value)
}

/// Returns the number of methods that support `problem`.
fn assert_methods_reach(problem: &Problem, rows: &[Row], optimum: &[f64]) -> usize {
    let exact = Problem {
        weighted_loss: WeightedLoss { smoothing: 0.0, ..problem.weighted_loss },
        ..problem.clone()
    };
    let (expected, plans) = (compute_objective(&exact, rows, optimum), list_plans(problem));
    for plan in &plans {
        let (solver, own_value) = run_solver(problem, rows, *plan);
        let (best, case) = (
            solver.require_best().unwrap(),
            (problem.weighted_loss.loss, plan.name, plan.fixed_step),
        );
        let actual = compute_objective(&exact, rows, &best.point);
        assert_eq!(solver.termination_reason, Some(TerminationReason::Converged), "{case:?}");
        assert!((best.value / actual - 1.0).abs() < 1e-12, "{case:?}: {}", best.value);
        let gap = actual / expected - 1.0;
        assert!((-1e-8..=solver.bound_gap().unwrap() + 1e-12).contains(&gap), "{case:?}: {gap}");
        assert!(gap <= TOLERANCE, "{case:?}: {gap}");
        // With a smoothed loss, a method may be replaced in an early stage.
        assert!(problem.is_smoothed() || own_value / expected < 1.0001, "{case:?}: {own_value}");
        let mut weights = optimum.iter().zip(best.point.iter());
        assert!(weights.all(|(a, b)| (*a == 0.0) == (*b == 0.0)), "{case:?}: {:?}", best.point);
    }
    plans.len()
}

#[track_caller]
fn assert_vectors_close(actual: &[f64], expected: &[f64]) {
    let error = subtract_vectors(actual, expected);
    assert!(dot(&error, &error) < 1e-18 * dot(expected, expected), "{actual:?}, {expected:?}");
}

#[test]
fn every_method_solves_the_normal_equations_of_ridge_regression() {
    let rows = generate_rows(5);
    let problem = create_problem(&rows, Loss::Squared, 0.0);
    let right_side = Vec::from_iter((0..5).map(|j| rows.iter().map(|(x, y)| x[j] * y).sum()));
    let optimum = solve_dense(&sum_gram(&rows, problem.c.recip()), &right_side);
    assert_eq!(assert_methods_reach(&problem, &rows, &optimum), 14);
}

#[test]
fn every_method_reaches_the_optimum_of_proximal_gradient_descent() {
    let rows = generate_rows(5);
    for loss in [Loss::Logistic, Loss::Squared, Loss::SquaredHinge] {
        for (l1_ratio, method_count) in [(0.0, 14), (0.5, 4), (1.0, 4)] {
            let problem = Problem { c: 0.2, ..create_problem(&rows, loss, l1_ratio) };
            let optimum = minimise_by_ista(&problem, &rows);
            assert!(l1_ratio < 1.0 || optimum.contains(&0.0), "{loss}: {optimum:?}");
            assert_eq!(assert_methods_reach(&problem, &rows, &optimum), method_count);
        }
    }
}

#[test]
fn every_method_reaches_the_optimum_of_the_unsmoothed_hinge() {
    let rows = generate_rows(2);
    let problem = create_problem(&rows, Loss::Hinge, 0.0);
    let exact = Problem {
        weighted_loss: WeightedLoss { smoothing: 0.0, ..problem.weighted_loss },
        ..problem.clone()
    };
    let optimum = search_optimum(|w| compute_objective(&exact, &rows, w));
    assert_eq!(assert_methods_reach(&problem, &rows, &optimum), 13);
}

#[test]
fn a_solver_that_is_serialised_after_every_round_takes_the_same_steps() {
    let rows = generate_rows(5);
    for (loss, l1_ratio) in [(Loss::Logistic, 0.0), (Loss::Squared, 1.0), (Loss::Hinge, 0.0)] {
        let problem = create_problem(&rows, loss, l1_ratio);
        for plan in list_plans(&problem).into_iter().filter(|plan| !plan.name.reads_rows()) {
            let plan = SolverConfig { max_rounds: 150, ..plan };
            let [mut expected, mut resumed] = [(); 2].map(|()| create_solver(&problem, plan));
            while expected.termination_reason.is_none() {
                resumed = serde_json::from_str(&serde_json::to_string(&resumed).unwrap()).unwrap();
                let [left, right] = [&mut expected, &mut resumed].map(|solver| {
                    run_round(solver, &rows);
                    (
                        solver.termination_reason,
                        solver.get_best().map(|best| (best.value, best.point.clone())),
                    )
                });
                assert_eq!(left, right, "{loss}, {}", plan.name);
            }
        }
    }
}

#[test]
fn separable_rows_have_no_unpenalised_optimum() {
    let mut rows = generate_rows(3);
    rows.iter_mut().for_each(|(x, y)| *y = f64::from(x[1] > x[2]));
    let problem = Problem { ridge: 0.0, ..create_problem(&rows, Loss::Logistic, 0.0) };
    let (solver, _) = run_solver(&problem, &rows, list_plans(&problem)[0]);
    assert_eq!(solver.termination_reason, Some(TerminationReason::Separable));
}

#[test]
fn conjugate_gradients_match_a_dense_solve_with_any_leading_block() {
    let (matrix, right_side) = (sum_gram(&generate_rows(8), 1.0), generate_rows(8).remove(0).0);
    // With M⁻¹H = I one step suffices, and otherwise as many as there are unknowns.
    for (size, max_steps) in [(0, 9), (3, 9), (8, 1)] {
        let mut preconditioner = Preconditioner::default();
        let block = (0..size * size).map(|k| matrix[(k / size, k % size)]);
        preconditioner.set_leading_block(block.collect());
        preconditioner.set_diagonal(&Vec::from_iter((0..8).map(|j| matrix[(j, j)])), 1.0);
        let multiply = |vector: &Vector| multiply_dense(&matrix, vector);
        let actual =
            solve_linear_system(right_side.clone().into(), &preconditioner, max_steps, multiply);
        assert_vectors_close(&actual, &solve_dense(&matrix, &right_side));
    }
}

/// The two-loop recursion applies B⁻¹, where each pair adds yyᵀ/sᵀy − (Bs)(Bs)ᵀ/sᵀBs to B = I.
#[test]
fn lbfgs_matches_a_dense_solve_with_the_bfgs_matrix_of_the_newest_pairs() {
    let rows = generate_rows(6);
    let (hessian, mut bfgs) = (sum_gram(&rows, 1.0), Mat::<f64>::identity(6, 6));
    let mut memory = LbfgsMemory::default();
    for (index, (s, _)) in rows[..7].iter().enumerate() {
        let (y, bs) = (multiply_dense(&hessian, s), multiply_dense(&bfgs, s));
        if index >= 3 {
            bfgs +=
                Mat::from_fn(6, 6, |i, j| y[i] * y[j] / dot(s, &y) - bs[i] * bs[j] / dot(s, &bs));
        }
        memory.push(SecantPair::new(s.clone().into(), y.into()).unwrap(), 4);
    }
    let actual = memory.solve(&rows[7].0, |residual| residual.to_vec());
    assert_vectors_close(&actual, &solve_dense(&bfgs, &rows[7].0));
}
