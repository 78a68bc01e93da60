//! A [`Preconditioner`] with a coupling of rank one between the leading block and the other features.
//!
//! Sparse features are not centred, so raising all the rare ones together moves every margin alike,
//! as the frequent ones can. With m = XᵀDX·1, the coupling m₁·m₂ᵀ / m₁ᵀH₁₁⁻¹m₁ models that, and the
//! leading weights then cancel the mean effect of a step in the others.

use serde::{Deserialize, Serialize};

use super::lbfgs_memory::SingleVector;
use super::preconditioner::Preconditioner;
use crate::linalg::Vector;
use crate::linalg::vector::{add_scaled, dot, invert_or_zero, scale_vector};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CoupledPreconditioner {
    pub blocks: Preconditioner,
    /// H₁₁⁻¹m₁ / m₁ᵀH₁₁⁻¹m₁, and m₂. Both are empty without a coupling.
    leading: Vector,
    trailing: SingleVector,
}

impl CoupledPreconditioner {
    /// `sums` is m. Call it after the leading block is set.
    pub fn set_coupling(&mut self, sums: &[f64]) {
        let size = self.blocks.get_leading_size();
        let solution = &self.blocks.apply_leading(sums);
        let leading = scale_vector(invert_or_zero(dot(solution, &sums[..size])), solution);
        let trailing = SingleVector::from(&sums[size..]);
        let is_finite =
            leading.iter().all(|x| x.is_finite()) && trailing.iter().all(|x| x.is_finite());
        (self.leading, self.trailing) =
            if is_finite { (leading, trailing) } else { Default::default() };
    }

    /// M⁻¹·vector, where M = L·blocks·Lᵀ.
    pub fn apply(&self, vector: Vec<f64>) -> Vec<f64> {
        self.substitute_backward(self.blocks.apply(&self.substitute_forward(vector)))
    }

    /// L⁻¹·vector.
    pub fn substitute_forward(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let (leading, trailing) = vector.split_at_mut(self.leading.len());
        add_scaled(
            &mut trailing[..self.trailing.len()],
            -dot(&self.leading, leading),
            &self.trailing,
        );
        vector
    }

    /// L⁻ᵀ·vector.
    pub fn substitute_backward(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let (leading, trailing) = vector.split_at_mut(self.leading.len());
        add_scaled(leading, -dot(&self.trailing, &trailing[..self.trailing.len()]), &self.leading);
        vector
    }
}

/// The vector 1 in m = XᵀDX·1. Dense columns have any scale, so it leaves them out.
pub fn create_sparse_ones(width: usize, dense_width: usize) -> Vector {
    (0..width).map(|j| f64::from(j >= dense_width)).collect()
}
