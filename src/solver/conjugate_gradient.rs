//! Preconditioned conjugate gradients for Hx = b, one product with H at a time.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::preconditioner::Preconditioner;
use crate::linalg::Vector;
use crate::linalg::vector::{
    CHUNK_LENGTH, collect_vector, combine_linearly, dot, sum_weighted_squares,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct ConjugateGradient {
    pub solution: Vector,
    /// The vector to multiply by H next.
    pub direction: Vector,
    pub residual: Vector,
    /// rᵀM⁻¹r.
    pub squared_residual: f64,
    pub step_count: usize,
    /// The decrease of ½xᵀHx − bᵀx, in total and in the last step.
    pub decrease: f64,
    last_decrease: f64,
}

impl ConjugateGradient {
    pub fn new(right_side: Vector, preconditioner: &Preconditioner) -> Self {
        let direction: Vector = preconditioner.apply(&right_side).into();
        Self {
            solution: Vector::zeros(right_side.len()),
            squared_residual: dot(&right_side, &direction),
            direction,
            residual: right_side,
            step_count: 0,
            decrease: 0.0,
            last_decrease: 0.0,
        }
    }

    /// Takes H·direction. Returns whether another step could make progress.
    pub fn advance(&mut self, product: &[f64], preconditioner: &Preconditioner) -> bool {
        let step_length = self.squared_residual / dot(&self.direction, product);
        if !(step_length.is_finite() && step_length > 0.0) {
            return false;
        }
        let trailing_norm = self.take_step(step_length, product, preconditioner);
        self.step_count += 1;
        self.last_decrease = 0.5 * step_length * self.squared_residual;
        self.decrease += self.last_decrease;

        let leading = preconditioner.apply_leading(&self.residual);
        let squared_residual = trailing_norm + dot(&leading, &self.residual[..leading.len()]);
        let ratio = squared_residual / self.squared_residual;
        let inverses = self.residual.par_iter().zip(preconditioner.get_inverse_diagonal());
        let terms = inverses.zip(&self.direction[..]);
        let mut direction = collect_vector(terms.map(|((r, inverse), d)| r * inverse + ratio * d));
        let leading = combine_linearly(&leading, ratio, &self.direction[..leading.len()]);
        direction[..leading.len()].copy_from_slice(&leading);
        (self.direction, self.squared_residual) = (direction.into(), squared_residual);
        self.last_decrease > 1e-30 * self.decrease && squared_residual > 0.0
    }

    /// Updates the solution and the residual, and returns rᵀM⁻¹r outside the leading block. Wide
    /// vectors exceed the cache, so this reads each once.
    fn take_step(&mut self, length: f64, product: &[f64], preconditioner: &Preconditioner) -> f64 {
        let (direction, inverses) = (&self.direction, preconditioner.get_inverse_diagonal());
        let update_chunk = |(index, (x, r)): (usize, (&mut [f64], &mut [f64]))| {
            let first = index * CHUNK_LENGTH;
            x.iter_mut().zip(&direction[first..]).for_each(|(x, d)| *x += length * d);
            r.iter_mut().zip(&product[first..]).for_each(|(r, hd)| *r -= length * hd);
            let skipped = preconditioner.get_leading_size().saturating_sub(first).min(r.len());
            sum_weighted_squares(&inverses[first..][skipped..r.len()], &r[skipped..])
        };
        let solution = self.solution.make_mut().par_chunks_mut(CHUNK_LENGTH);
        let chunks = solution.zip(self.residual.make_mut().par_chunks_mut(CHUNK_LENGTH));
        chunks.enumerate().map(update_chunk).collect::<Vec<_>>().iter().sum()
    }

    /// The decrease that remains if each step's is proportional to 1 / step_count².
    pub fn estimate_remainder(&self) -> f64 {
        self.step_count as f64 * self.last_decrease
    }
}

/// Runs up to `max_steps` steps. `multiply` gives products with H.
pub fn solve_linear_system(
    right_side: Vector,
    preconditioner: &Preconditioner,
    max_steps: usize,
    mut multiply: impl FnMut(&Vector) -> Vec<f64>,
) -> Vector {
    let mut state = ConjugateGradient::new(right_side, preconditioner);
    while state.step_count < max_steps && state.advance(&multiply(&state.direction), preconditioner)
    {
    }
    state.solution
}
