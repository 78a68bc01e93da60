//! Solving with a symmetric positive semidefinite matrix.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use serde::{Deserialize, Serialize};

use super::vector::dot_sequential;
use super::{Vector, vectorised};

/// Pivot j is vᵀAv, for the direction v that cancels column j against the earlier ones. Below this
/// multiple of vᵀv it has too few correct digits, given the rounding error in A.
const MIN_PIVOT: f64 = 1e-12;
/// vᵀv is estimated as the mean of (vᵀξ)² over this many vectors ξ of random signs.
const PROBE_COUNT: usize = 4;
/// The number of columns that one matrix product updates.
const PANEL_WIDTH: usize = 48;

/// LLᵀ = SAS, where the diagonal S gives SAS a unit diagonal, so that scales do not matter.
/// A dependent column of A becomes a zero column of L, which faer's own factorisation cannot do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cholesky {
    scales: Vector,
    /// Column-major. Entries above the diagonal are unused.
    lower: Vector,
}

impl Cholesky {
    /// Factors the full square `matrix`. `None` if an entry is not finite.
    pub fn new(mut matrix: Vec<f64>) -> Option<Self> {
        let n = matrix.len().isqrt();
        let scale = |diagonal: f64| if diagonal > 0.0 { diagonal.sqrt().recip() } else { 0.0 };
        let scales: Vector = (0..n).map(|i| scale(matrix[i * n + i])).collect();
        for (column, column_scale) in matrix.chunks_exact_mut(n.max(1)).zip(scales.iter()) {
            column.iter_mut().zip(scales.iter()).for_each(|(a, s)| *a = *a * s * column_scale);
        }
        let mut random = fastrand::Rng::with_seed(0);
        let mut probes: Vec<f64> =
            (0..PROBE_COUNT * n).map(|_| if random.bool() { 1.0 } else { -1.0 }).collect();
        for first in (0..n).step_by(PANEL_WIDTH) {
            let width = PANEL_WIDTH.min(n - first);
            let (factored, remaining) = matrix.split_at_mut(first * n);
            let factored = MatRef::from_column_major_slice(factored, n, first).get(first.., ..);
            let panel = &mut remaining[..width * n];
            matmul(
                MatMut::from_column_major_slice_mut(panel, n, width).get_mut(first.., ..),
                Accum::Add,
                factored,
                factored.get(..width, ..).transpose(),
                -1.0,
                if n > 500 { Par::rayon(0) } else { Par::Seq },
            );
            vectorised(
                #[inline(always)]
                || factor_panel(panel, n, first, &mut probes),
            );
        }
        let is_finite = matrix.iter().step_by(n + 1).all(|diagonal| diagonal.is_finite());
        is_finite.then(|| Self { scales, lower: matrix.into() })
    }

    /// Multiplies the diagonal by 1 + 1e-10 first, so that collinear columns are not dropped.
    pub fn with_damping(mut matrix: Vec<f64>) -> Option<Self> {
        iter_diagonal_mut(&mut matrix).for_each(|entry| *entry *= 1.0 + 1e-10);
        Self::new(matrix)
    }

    pub fn get_size(&self) -> usize {
        self.scales.len()
    }

    /// The columns that are combinations of earlier ones. Solutions are zero there.
    pub fn list_dependent_columns(&self) -> Vec<usize> {
        (0..self.get_size()).filter(|i| self.lower[i * self.get_size() + i] == 0.0).collect()
    }

    /// x ← A⁻¹x.
    pub fn solve(&self, x: &mut [f64]) {
        self.apply_scales(x);
        self.substitute_forward(x);
        self.list_dependent_columns().into_iter().for_each(|j| x[j] = 0.0);
        self.substitute_backward(x);
        self.apply_scales(x);
    }

    /// Each dependent column j that is not all zeros, with the residual of bⱼ / √Aⱼⱼ after forward
    /// substitution.
    pub fn compute_residuals(&self, b: &[f64]) -> Vec<(usize, f64)> {
        let mut x = b.to_vec();
        self.apply_scales(&mut x);
        self.substitute_forward(&mut x);
        let columns = self.list_dependent_columns().into_iter().filter(|j| self.scales[*j] > 0.0);
        columns.map(|j| (j, x[j])).collect()
    }

    /// The v with A·v ≈ 0 that combines the dependent `column` with earlier ones.
    pub fn find_weak_direction(&self, column: usize) -> Vec<f64> {
        let mut x = vec![0.0; self.get_size()];
        (0..column).for_each(|j| x[j] = -self.lower[j * self.get_size() + column]);
        self.substitute_backward(&mut x);
        x[column] = 1.0;
        self.apply_scales(&mut x);
        x
    }

    /// √(Σ Aⱼⱼ·xⱼ²).
    pub fn measure_norm(&self, x: &[f64]) -> f64 {
        let terms = x.iter().zip(self.scales.iter()).filter(|(_, scale)| **scale > 0.0);
        terms.map(|(x, scale)| (x / scale).powi(2)).sum::<f64>().sqrt()
    }

    fn apply_scales(&self, x: &mut [f64]) {
        x.iter_mut().zip(self.scales.iter()).for_each(|(x, scale)| *x *= scale);
    }

    /// The pivot of column j, and the entries below it.
    #[inline(always)]
    fn get_column(&self, j: usize) -> (f64, &[f64]) {
        let n = self.get_size();
        (self.lower[j * n + j], &self.lower[j * n + j + 1..(j + 1) * n])
    }

    /// x ← L⁻¹x. The entries of dependent columns keep their residuals.
    fn substitute_forward(&self, x: &mut [f64]) {
        vectorised(
            #[inline(always)]
            || {
                for j in 0..self.get_size() {
                    let (pivot, below) = self.get_column(j);
                    if pivot > 0.0 {
                        x[j] /= pivot;
                        subtract_scaled(x[j], below, &mut x[j + 1..]);
                    }
                }
            },
        );
    }

    /// x ← L⁻ᵀx, for an x that is zero in dependent columns.
    fn substitute_backward(&self, x: &mut [f64]) {
        vectorised(
            #[inline(always)]
            || {
                for j in (0..self.get_size()).rev() {
                    let (pivot, below) = self.get_column(j);
                    if pivot > 0.0 {
                        x[j] = (x[j] - dot_sequential(below, &x[j + 1..])) / pivot;
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn subtract_scaled(a: f64, x: &[f64], y: &mut [f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y -= a * x);
}

/// `panel` holds columns of length `n`, from column `first` on, with earlier panels subtracted.
/// `probes` holds the vectors ξ, each forward-substituted up to column `first`.
#[inline(always)]
fn factor_panel(panel: &mut [f64], n: usize, first: usize, probes: &mut [f64]) {
    for j in 0..panel.len() / n {
        let (earlier, remaining) = panel.split_at_mut(j * n);
        let column = &mut remaining[first + j..n];
        for earlier in earlier.chunks_exact(n) {
            subtract_scaled(earlier[first + j], &earlier[first + j..], column);
        }
        let squares: f64 = probes.chunks_exact(n).map(|probe| probe[first + j].powi(2)).sum();
        let squared_norm = (squares / PROBE_COUNT as f64).max(1.0);
        let is_dependent = column[0] <= MIN_PIVOT * squared_norm;
        let factor = if is_dependent { 0.0 } else { column[0].sqrt().recip() };
        column.iter_mut().for_each(|entry| *entry *= factor);
        for probe in probes.chunks_exact_mut(n) {
            subtract_scaled(factor * probe[first + j], column, &mut probe[first + j..]);
        }
    }
}

/// The diagonal of a square matrix.
pub fn iter_diagonal_mut(matrix: &mut [f64]) -> impl Iterator<Item = &mut f64> {
    let size = matrix.len().isqrt();
    matrix.iter_mut().step_by(size + 1)
}

/// Completes a square matrix in which each off-diagonal value was summed partly at (i, j) and
/// partly at (j, i).
pub fn fold_symmetric(matrix: &mut [f64]) {
    const TILE: usize = 32;
    let n = matrix.len().isqrt();
    for first_column in (0..n).step_by(TILE) {
        for i in first_column..n {
            for j in first_column..i.min(first_column + TILE) {
                let sum = matrix[i * n + j] + matrix[j * n + i];
                (matrix[i * n + j], matrix[j * n + i]) = (sum, sum);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The Gram matrix of random columns on scales from 1e-15 to 1e14; the third repeats the first.
    fn generate_gram_matrix(n: usize) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut columns: Vec<Vec<f64>> = (0..n as i32)
            .map(|j| (0..2 * n).map(|_| (random.f64() - 0.5) * 10f64.powi(j % 30 - 15)).collect())
            .collect();
        columns[2] = columns[0].clone();
        (0..n * n).map(|k| crate::linalg::vector::dot(&columns[k / n], &columns[k % n])).collect()
    }

    #[test]
    fn the_weak_direction_is_in_the_null_space() {
        let factors = Cholesky::new(vec![4.0, 2.0, 6.0, 2.0, 5.0, 7.0, 6.0, 7.0, 13.0]).unwrap();
        let v = factors.find_weak_direction(2);
        assert!((v[0] / v[2] + 1.0).abs() < 1e-14 && (v[1] / v[2] + 1.0).abs() < 1e-14, "{v:?}");
        assert!(Cholesky::new(vec![1.0, f64::NAN, f64::NAN, 1.0]).is_none());
    }

    #[test]
    fn solves_badly_scaled_systems_and_reports_the_dependent_column() {
        for n in [4, 150] {
            let matrix = generate_gram_matrix(n);
            let factors = Cholesky::new(matrix.clone()).unwrap();
            assert_eq!(factors.list_dependent_columns(), [2]);
            let mut x = matrix[n..2 * n].to_vec();
            factors.solve(&mut x);
            for (i, x) in x.iter().enumerate() {
                let scaled = x * (matrix[i * n + i] / matrix[n + 1]).sqrt();
                assert!((scaled - f64::from(i == 1)).abs() < 1e-9, "{n}: {i}");
            }
        }
    }
}
