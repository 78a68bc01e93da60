//! Products with XᵀDX in two stages, D·X·d and Xᵀ·(that), so that coordinate descent can cache the first.

use rayon::prelude::*;

use super::Problem;

use crate::data::Block;
use crate::linalg::vector::{add_scaled, divide_or_zero, dot, gather, scatter};
use crate::linalg::{fold_symmetric, iter_diagonal_mut};
use crate::loss::RowDerivatives;

pub struct RowProducts<'a> {
    blocks: &'a [&'a Block],
    width: usize,
    /// D: each row's second derivative, with the factor C.
    pub row_hessians: Vec<f64>,
}

/// Each block with its first row's index, and its part of a vector that has one entry for each row.
fn split_by_block<'a, 'b>(
    blocks: &[&'a Block],
    mut remaining: &'b mut [f64],
) -> Vec<(&'a Block, usize, &'b mut [f64])> {
    let row_count = remaining.len();
    let split = |block: &&'a Block| {
        let first_row = row_count - remaining.len();
        let part = remaining
            .split_off_mut(..block.get_row_count())
            .expect("there is an entry for each row");
        (*block, first_row, part)
    };
    blocks.iter().map(split).collect()
}

impl<'a> RowProducts<'a> {
    pub fn new(blocks: &'a [&'a Block], width: usize) -> Self {
        Self {
            blocks,
            width,
            row_hessians: vec![0.0; blocks.iter().map(|block| block.get_row_count()).sum()],
        }
    }

    pub fn set_point(&mut self, problem: &Problem, point: &[f64]) {
        let parts = split_by_block(self.blocks, &mut self.row_hessians);
        parts.into_par_iter().for_each(|(block, _, output)| {
            let (mut margins, mut derivatives) = (Vec::new(), RowDerivatives::default());
            block.multiply_vector(0..block.get_row_count(), point, &mut margins);
            margins.iter_mut().zip(&block.offsets).for_each(|(margin, offset)| *margin += offset);
            output.fill(problem.c);
            output.iter_mut().zip(&block.weights).for_each(|(total, weight)| *total *= weight);
            problem.weighted_loss.differentiate_rows(
                &margins,
                &block.targets,
                output,
                &mut derivatives,
            );
            output.copy_from_slice(&derivatives.hessians);
        });
    }

    /// rows += D·X·change, for a change in the leading features.
    pub fn add_leading_change(&self, leading_change: &[f64], rows: &mut [f64]) {
        let (mut change, leading_size) = (vec![0.0; self.width], leading_change.len());
        change[..leading_size].copy_from_slice(leading_change);
        let parts = split_by_block(self.blocks, rows).into_par_iter();
        parts.for_each_init(Vec::new, |margin_changes, (block, first_row, rows)| {
            block.multiply_dense(0..block.get_row_count(), &change, margin_changes);
            if leading_size > block.dense_width {
                block.sparse.add_product(0, &change, margin_changes);
            }
            let terms = self.row_hessians[first_row..].iter().zip(margin_changes);
            rows.iter_mut().zip(terms).for_each(|(row, (h, change))| *row += h * *change);
        });
    }

    /// Xᵀ·rows, for the first `leading_size` features.
    pub fn multiply_transposed(&self, leading_size: usize, rows: &mut [f64]) -> Vec<f64> {
        let parts = split_by_block(self.blocks, rows);
        let sum_parts = |parts: &[(&Block, usize, &mut [f64])]| {
            // The last entry takes the other features.
            let mut sum = vec![0.0; leading_size + 1];
            for (block, _, rows) in parts {
                block.add_dense_transposed_product::<1>(0..block.get_row_count(), rows, &mut sum);
                if leading_size > block.dense_width {
                    block.sparse.add_transposed_product::<1>(0, rows, &mut sum);
                }
            }
            sum
        };
        let length = parts.len().div_ceil(rayon::current_num_threads());
        let mut total = vec![0.0; leading_size];
        for sum in parts.par_chunks(length).map(sum_parts).collect::<Vec<_>>() {
            add_scaled(&mut total, 1.0, &sum[..leading_size]);
        }
        total
    }

    /// H·vector, where both have one entry for each of `indices`.
    pub fn multiply_hessian(&self, ridge: f64, indices: &[usize], vector: &[f64]) -> Vec<f64> {
        let mut rows = vec![0.0; self.row_hessians.len()];
        self.add_leading_change(&scatter(vector, indices, self.width), &mut rows);
        let mut product = gather(&self.multiply_transposed(self.width, &mut rows), indices);
        add_scaled(&mut product[1..], ridge, &vector[1..]);
        product
    }

    /// The block of H for `indices`, which are ascending and start with 0, the intercept.
    pub fn sum_hessian(&self, ridge: f64, indices: &[usize]) -> Vec<f64> {
        let (size, mut positions) = (indices.len(), vec![None; self.width]);
        indices.iter().zip(0u32..).for_each(|(index, position)| positions[*index] = Some(position));
        let (mut gram, mut entries) = (vec![0.0; size * size], Vec::new());
        let rows = self
            .blocks
            .iter()
            .flat_map(|block| (0..block.get_row_count()).map(|row| block.iter_row(row)));
        for (row, hessian) in rows.zip(&self.row_hessians).filter(|(_, h)| **h > 0.0) {
            entries.clear();
            entries.extend(row.filter_map(|(index, x)| Some((positions[index]? as usize, x))));
            for (count, (i, x)) in (1..).zip(&entries) {
                entries[..count].iter().for_each(|(j, y)| gram[i * size + j] += hessian * x * y);
            }
        }
        fold_symmetric(&mut gram);
        iter_diagonal_mut(&mut gram).skip(1).for_each(|entry| *entry += ridge);
        gram
    }

    /// dᵀ·XᵀDX·d, given D·X·d.
    pub fn compute_quadratic_form(&self, rows: &[f64]) -> f64 {
        dot(rows, &divide_or_zero(1.0, rows, &self.row_hessians))
    }
}
