//! The correction with the minimum duality gap in a subspace, for methods that never solve H·p = −g exactly.
//!
//! With r = −g − H·p, the gap of the quadratic model is −gᵀp − ½pᵀHp + ½rᵀWr, where W = 1 / ridge.
//! Its minimum over a Krylov subspace is the Gauss-Radau bound on ½gᵀH⁻¹g. It is far below the gap
//! at the iterates themselves, whose residuals are large along the most curved directions.

use rayon::prelude::*;

use super::lbfgs_memory::SecantPair;
use crate::linalg::vector::{add_scaled, dot_sequential};
use crate::linalg::{Cholesky, Vector, vectorised};

/// All the inner products of one chunk are taken while it is in cache.
const CHUNK_LENGTH: usize = 4096;

pub struct Combination {
    coefficients: Vec<f64>,
    /// The predicted gap, minus the decrease of the model up to the point with the given residual.
    pub gap: f64,
}

impl Combination {
    /// Minimises the gap over steps Σ θᵢ·sᵢ from a point with `residual`, where yᵢ ≈ H·sᵢ.
    pub fn minimise_gap(residual: &[f64], weights: &[f64], pairs: &[&SecantPair]) -> Self {
        // The gap is ½·(1, θ)ᵀ·A·(1, θ). A is summed in its lower triangle.
        let size = pairs.len() + 1;
        let sum_chunk = |first: usize| {
            let range = first..residual.len().min(first + CHUNK_LENGTH);
            let (r, weights) = (&residual[range.clone()], &weights[range.clone()]);
            let mut form = vec![0.0; size * size];
            let mut column: Vec<f64> = r.iter().zip(weights).map(|(r, w)| r * w).collect();
            vectorised(
                #[inline(always)]
                || {
                    form[0] = dot_sequential(&column, r);
                    for (i, pair) in (1..).zip(pairs) {
                        let terms = pair.y[range.clone()].iter().zip(&pair.s[range.clone()]);
                        for ((entry, (y, s)), w) in column.iter_mut().zip(terms).zip(weights) {
                            *entry = w * y - s;
                        }
                        form[i * size] = -dot_sequential(&column, r);
                        for (j, other) in (1..=i).zip(pairs) {
                            form[i * size + j] = dot_sequential(&column, &other.y[range.clone()]);
                        }
                    }
                },
            );
            form
        };
        let mut form = vec![0.0; size * size];
        let starts = (0..residual.len()).into_par_iter().step_by(CHUNK_LENGTH);
        for part in starts.map(sum_chunk).collect::<Vec<_>>() {
            add_scaled(&mut form, 1.0, &part);
        }
        let linear: Vec<f64> = (1..size).map(|i| -form[i * size]).collect();
        let get_entry = |(i, j): (usize, usize)| form[i.max(j) * size + i.min(j)];
        let quadratic = (1..size).flat_map(|i| (1..size).map(move |j| (i, j))).map(get_entry);
        let mut coefficients = linear.clone();
        match Cholesky::new(quadratic.collect()) {
            Some(factors) => factors.solve(&mut coefficients),
            None => coefficients.fill(0.0),
        }
        // The subtraction resolves only 14 digits.
        let gap = 0.5 * (form[0] - dot_sequential(&linear, &coefficients)).max(1e-14 * form[0]);
        Self { coefficients, gap }
    }

    /// Σ θᵢ·vectorᵢ.
    pub fn combine_vectors<'a>(&self, vectors: impl IntoIterator<Item = &'a Vector>) -> Vector {
        let vectors = Vec::from_iter(vectors);
        let mut sum = vec![0.0; vectors.first().map_or(0, |vector| vector.len())];
        sum.par_chunks_mut(CHUNK_LENGTH).enumerate().for_each(|(index, chunk)| {
            for (coefficient, vector) in self.coefficients.iter().zip(&vectors) {
                add_scaled(chunk, *coefficient, &vector[index * CHUNK_LENGTH..][..chunk.len()]);
            }
        });
        sum.into()
    }
}
