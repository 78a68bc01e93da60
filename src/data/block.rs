//! Consecutive rows of the design matrix X, and products with them.

use std::ops::Range;

use super::sparse::SparseRows;
use crate::linalg::vector::dot_sequential;
use crate::linalg::{prefetch, vectorised};

const PREFETCH_FLOATS: usize = 512;

/// The first `dense_width` columns are stored row-major; the others are sparse. Column 0 is the
/// intercept, and is all 1 or all 0.
#[derive(Clone)]
pub struct Block {
    pub targets: Vec<f64>,
    /// Empty if all are 1.
    pub weights: Vec<f64>,
    /// Empty if all are 0.
    pub offsets: Vec<f64>,
    pub dense_width: usize,
    pub dense: Vec<f64>,
    pub sparse: SparseRows,
}

impl Block {
    pub fn get_row_count(&self) -> usize {
        self.targets.len()
    }

    pub fn measure_bytes(&self) -> usize {
        8 * (self.targets.len() + self.weights.len() + self.offsets.len() + self.dense.len())
            + self.sparse.measure_bytes()
    }

    #[inline(always)]
    pub fn iter_dense_rows(&self, rows: Range<usize>) -> std::slice::ChunksExact<'_, f64> {
        self.dense[rows.start * self.dense_width..rows.end * self.dense_width]
            .chunks_exact(self.dense_width)
    }

    /// The feature indices and values of one row.
    pub fn iter_row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let dense =
            self.dense[row * self.dense_width..][..self.dense_width].iter().copied().enumerate();
        dense.chain(self.sparse.iter_row(row).map(|(index, value)| (index as usize, value)))
    }

    /// out ← X·vector, over `rows`.
    pub fn multiply_vector(&self, rows: Range<usize>, vector: &[f64], out: &mut Vec<f64>) {
        self.multiply_dense(rows.clone(), vector, out);
        self.sparse.add_product(rows.start, vector, out);
    }

    /// The same for the dense columns only.
    pub fn multiply_dense(&self, rows: Range<usize>, vector: &[f64], out: &mut Vec<f64>) {
        out.resize(rows.len(), 0.0);
        vectorised(
            #[inline(always)]
            || {
                if self.dense_width == 1 {
                    out.fill(self.dense[0] * vector[0]);
                } else {
                    for (out, row) in out.iter_mut().zip(self.iter_dense_rows(rows.clone())) {
                        // The processor's own prefetching stops at the end of each page.
                        (0..row.len()).step_by(8).for_each(|j| prefetch(row, j + PREFETCH_FLOATS));
                        *out = dot_sequential(row, vector);
                    }
                }
            },
        );
    }

    /// out += Xᵀ·factors over `rows`, with every value of X raised to `POWER`. Sparse columns past
    /// the end of `out` are added to its last entry.
    pub fn add_transposed_product<const POWER: i32>(
        &self,
        rows: Range<usize>,
        factors: &[f64],
        out: &mut [f64],
    ) {
        self.add_dense_transposed_product::<POWER>(rows.clone(), factors, out);
        self.sparse.add_transposed_product::<POWER>(rows.start, factors, out);
    }

    /// The same for the dense columns only.
    pub fn add_dense_transposed_product<const POWER: i32>(
        &self,
        rows: Range<usize>,
        factors: &[f64],
        out: &mut [f64],
    ) {
        // The block's subtotal is added once, so rounding error does not grow with the row count.
        let mut total = vec![0.0; self.dense_width];
        vectorised(
            #[inline(always)]
            || {
                if self.dense_width == 1 {
                    return total[0] = dot_sequential(factors, &self.dense[rows.clone()]);
                }
                for (row, factor) in self.iter_dense_rows(rows.clone()).zip(factors) {
                    for (total, value) in total.iter_mut().zip(row) {
                        *total += factor * value.powi(POWER);
                    }
                }
            },
        );
        out.iter_mut().zip(total).for_each(|(out, total)| *out += total);
    }

    /// Sets `products` to diag(factors)·X·vector over `rows`, and adds Xᵀ·products to `out`.
    pub fn add_gram_product(
        &self,
        rows: Range<usize>,
        factors: &[f64],
        vector: &[f64],
        out: &mut [f64],
        products: &mut Vec<f64>,
    ) {
        self.multiply_vector(rows.clone(), vector, products);
        products.iter_mut().zip(factors).for_each(|(product, factor)| *product *= factor);
        self.add_transposed_product::<1>(rows, products, out);
    }
}
