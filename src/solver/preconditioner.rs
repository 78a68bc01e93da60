//! M ≈ H: the exact block of the most frequent features, and the diagonal elsewhere.

use serde::{Deserialize, Serialize};

use crate::linalg::vector::{invert_or_zero, zip_map};
use crate::linalg::{Cholesky, Vector};

/// The features of a row are correlated, so steps from the diagonal alone overshoot. Outside a
/// leading block it is multiplied by this.
pub const DIAGONAL_FACTOR: f64 = 2.0;
/// A solve of this many steps justifies adding frequent sparse features to the leading block.
pub const SLOW_SOLVE_STEPS: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Preconditioner {
    leading_block: Cholesky,
    inverse_diagonal: Vector,
}

impl Preconditioner {
    /// `hessian` is a full square block. If it cannot be factored, only the diagonal is used.
    pub fn set_leading_block(&mut self, hessian: Vec<f64>) {
        // Unlike an exact solve, a preconditioner must not drop nearly dependent columns.

        self.leading_block = Cholesky::with_damping(hessian).unwrap_or_default();
    }

    /// Outside the leading block, M is `factor` times `diagonal`.
    pub fn set_diagonal(&mut self, diagonal: &[f64], factor: f64) {
        self.inverse_diagonal =
            zip_map(diagonal, diagonal, |h, _| invert_or_zero(factor * h)).into();
    }

    pub fn get_leading_size(&self) -> usize {
        self.leading_block.get_size()
    }

    /// M⁻¹ outside the leading block.
    pub fn get_inverse_diagonal(&self) -> &[f64] {
        &self.inverse_diagonal
    }

    /// The leading entries of M⁻¹·vector.
    pub fn apply_leading(&self, vector: &[f64]) -> Vec<f64> {
        let mut solution = vector[..self.get_leading_size()].to_vec();
        self.leading_block.solve(&mut solution);
        solution
    }

    /// M⁻¹·vector.
    pub fn apply(&self, vector: &[f64]) -> Vec<f64> {
        let mut solution = zip_map(vector, &self.inverse_diagonal, |x, inverse| x * inverse);
        solution[..self.get_leading_size()].copy_from_slice(&self.apply_leading(vector));
        solution
    }
}
