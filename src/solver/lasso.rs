//! The step of a proximal Newton method: minimise g·d + ½ dᵀHd + λ‖w + d‖₁ over d, for a dense H.
//! Feature 0, the intercept, is not penalised.
//!
//! Coordinate descent finds which weights are zero, but converges slowly along correlated columns. So it
//! alternates with an exact solve for the weights that are not zero.

use std::cmp::Ordering;

use crate::linalg::vector::{add_scaled, combine_linearly, dot, gather};
use crate::linalg::{Cholesky, vectorised};

const MAX_ALTERNATIONS: usize = 100;

/// The x that minimises gradient·(x − w) + ½·hessian·(x − w)² + λ|x|, and the decrease.
#[inline]
pub fn minimise_coordinate(w: f64, gradient: f64, hessian: f64, lambda: f64) -> (f64, f64) {
    let linear_term = hessian * w - gradient;
    // Without the tolerance, rounding error would activate the duplicate of an active column.
    let x = if linear_term.abs() <= lambda * (1.0 + 1e-11) && lambda > 0.0 {
        0.0
    } else if hessian > 0.0 {
        w - (gradient + lambda.copysign(linear_term)) / hessian
    } else {
        w
    };
    let d = x - w;
    (x, -(gradient + 0.5 * hessian * d) * d - lambda * (x.abs() - w.abs()))
}

pub struct Lasso<'a> {
    /// Full and square.
    pub hessian: &'a [f64],
    pub lambda: f64,
    /// w + d so far, and the gradient of the quadratic there.
    pub point: &'a mut [f64],
    pub gradient: Vec<f64>,
}

impl Lasso<'_> {
    /// Alternates until the signs or the model stop changing. Returns the decrease of the model.
    pub fn minimise(&mut self) -> f64 {
        let mut decrease = self.run_sweeps();
        for _ in 0..MAX_ALTERNATIONS {
            let signs = self.list_signs();
            let step_decrease = self.solve_for_support() + self.run_sweeps();
            decrease += step_decrease;
            if step_decrease <= 0.03 * decrease || signs == self.list_signs() {
                break;
            }
        }
        decrease
    }

    /// One alternation, with about as much time spent on either half.
    pub fn improve(&mut self) -> f64 {
        self.run_sweeps() + self.solve_for_support()
    }

    fn run_sweeps(&mut self) -> f64 {
        (0..3 + self.point.len() / 200).map(|_| self.run_sweep()).sum()
    }

    fn list_signs(&self) -> Vec<Option<Ordering>> {
        self.point.iter().map(|weight| weight.partial_cmp(&0.0)).collect()
    }

    fn get_lambda(&self, j: usize) -> f64 {
        if j == 0 { 0.0 } else { self.lambda }
    }

    fn get_column(&self, j: usize) -> &[f64] {
        &self.hessian[j * self.point.len()..][..self.point.len()]
    }

    fn run_sweep(&mut self) -> f64 {
        vectorised(
            #[inline(always)]
            || {
                let mut decrease = 0.0;
                for (j, column) in self.hessian.chunks_exact(self.point.len()).enumerate() {
                    let (w, lambda) = (self.point[j], self.get_lambda(j));
                    let (x, step_decrease) =
                        minimise_coordinate(w, self.gradient[j], column[j], lambda);
                    if x != w {
                        self.gradient.iter_mut().zip(column).for_each(|(g, h)| *g += (x - w) * h);
                        (self.point[j], decrease) = (x, decrease + step_decrease);
                    }
                }
                decrease
            },
        )
    }

    /// The intercept, and the weights that are not zero.
    pub fn find_support(&self) -> Vec<usize> {
        (0..self.point.len()).filter(|j| *j == 0 || self.point[*j] != 0.0).collect()
    }

    pub fn copy_block(&self, support: &[usize]) -> Vec<f64> {
        let mut block = Vec::with_capacity(support.len().pow(2));
        for column in support.iter().map(|j| self.get_column(*j)) {
            block.extend(support.iter().map(|j| column[*j]));
        }
        block
    }

    /// Minus the gradient of the model, L1 term included, on `support`.
    pub fn compute_negative_gradient(&self, support: &[usize]) -> Vec<f64> {
        let compute_entry =
            |j: &usize| -(self.gradient[*j] + self.get_lambda(*j).copysign(self.point[*j]));
        support.iter().map(compute_entry).collect()
    }

    /// With signs fixed, the model is a quadratic in the weights that are not zero.
    fn solve_for_support(&mut self) -> f64 {
        let support = self.find_support();
        // Damping keeps the solution finite when columns are collinear.
        let Some(factors) = Cholesky::with_damping(self.copy_block(&support)) else { return 0.0 };
        let start = gather(self.point, &support);
        let solve = |vector: &mut [f64]| factors.solve(vector);
        let (step, _) =
            solve_within_orthant(solve, &start, &self.compute_negative_gradient(&support));
        let weights = combine_linearly(&start, 1.0, &step);

        let mut gradient = self.gradient.clone();
        for (j, x) in support.iter().zip(weights.iter()) {
            add_scaled(&mut gradient, x - self.point[*j], self.get_column(*j));
        }
        let compute_decrease = |(j, x): (&usize, &f64)| {
            let (w, mean_gradient) = (self.point[*j], 0.5 * (self.gradient[*j] + gradient[*j]));
            -mean_gradient * (x - w) - self.get_lambda(*j) * (x.abs() - w.abs())
        };
        let decrease: f64 = support.iter().zip(weights.iter()).map(compute_decrease).sum();
        if decrease.is_nan() || decrease <= 0.0 {
            return 0.0;
        }
        support.iter().zip(weights.iter()).for_each(|(j, x)| self.point[*j] = *x);
        self.gradient = gradient;
        decrease
    }
}

/// Follows p = H⁻¹·negative_gradient. A weight that reaches zero is fixed there, and the rest of p is
/// corrected with a column of H⁻¹, so one factorisation serves for many such breakpoints.
/// Returns the total step from `start`, and the decrease of the quadratic along it.
pub fn solve_within_orthant(
    solve: impl Fn(&mut [f64]),
    start: &[f64],
    negative_gradient: &[f64],
) -> (Vec<f64>, f64) {
    let (mut step, mut total) = (negative_gradient.to_vec(), vec![0.0; start.len()]);
    solve(&mut step);
    let mut fixed: Vec<(usize, Vec<f64>)> = Vec::new();
    // The fraction of `negative_gradient` that remains in the free weights.
    let (mut remaining_fraction, mut decrease) = (1.0, 0.0);
    while fixed.len() < 30 + start.len() / 20 && dot(&step, &step).is_finite() {
        let crossings = (1..start.len()).filter(|i| start[*i] * step[*i] < 0.0);
        let first = crossings
            .map(|i| (i, (-(start[i] + total[i]) / step[i]).max(0.0)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|(_, fraction)| *fraction < 1.0);
        let fraction = first.map_or(1.0, |(_, fraction)| fraction);
        decrease +=
            remaining_fraction * dot(&step, negative_gradient) * fraction * (1.0 - 0.5 * fraction);
        add_scaled(&mut total, fraction, &step);
        let Some((crossing, _)) = first else { break };
        (total[crossing], remaining_fraction) =
            (-start[crossing], remaining_fraction * (1.0 - fraction));
        let mut column = vec![0.0; start.len()];
        column[crossing] = 1.0;
        solve(&mut column);
        for (earlier, other) in &fixed {
            let coefficient = column[*earlier] / other[*earlier];
            add_scaled(&mut column, -coefficient, other);
        }
        let coefficient = step[crossing] / column[crossing];
        step.iter_mut()
            .zip(&column)
            .for_each(|(p, z)| *p = (1.0 - fraction) * (*p - coefficient * z));
        fixed.push((crossing, column));
        fixed.iter().for_each(|(j, _)| step[*j] = 0.0);
    }
    (total, decrease)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_meets_the_optimality_conditions_on_collinear_columns() {
        let (n, lambda, mut random) = (30, 0.3, fastrand::Rng::with_seed(3));
        let mut draw_column = || (0..50).map(|_| 1.0 + random.f64()).collect::<Vec<f64>>();
        let (mut columns, targets): (Vec<_>, _) =
            ((0..n).map(|_| draw_column()).collect(), draw_column());
        columns[5] = columns[3].iter().zip(&columns[4]).map(|(a, b)| a + b).collect();
        let hessian: Vec<f64> = (0..n * n).map(|k| dot(&columns[k / n], &columns[k % n])).collect();
        let start: Vec<f64> = columns.iter().map(|column| -dot(column, &targets)).collect();
        let mut point = vec![0.0; n];
        let mut lasso =
            Lasso { hessian: &hessian, lambda, point: &mut point, gradient: start.clone() };
        assert!((0..4).map(|_| lasso.minimise()).sum::<f64>() > 0.0);
        assert!((5..25).contains(&point.iter().filter(|w| **w == 0.0).count()));
        for (j, w) in point.iter().enumerate().skip(1) {
            let gradient = start[j] + dot(&hessian[j * n..][..n], &point);
            let excess = if *w == 0.0 {
                gradient.abs() - lambda
            } else {
                (gradient + lambda.copysign(*w)).abs()
            };
            assert!(excess < 1e-8, "feature {j}: {excess}");
        }
    }
}
