//! Sums of Xᵀ·diag(factors)·X for the leading features. Each pair is added on one side of the
//! diagonal; `fold_symmetric` completes the matrix.

use std::ops::Range;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};

use super::Block;
use crate::linalg::vectorised;

/// Cuts the square `matrix` into at most `part_count` ranges of columns that cost about the same
/// to sum. `counts` is the number of rows that have each feature.
pub fn partition_columns<'a>(
    mut matrix: &'a mut [f64],
    counts: &[f64],
    part_count: usize,
) -> Vec<(Range<usize>, &'a mut [f64])> {
    // A column costs about as much for each row that has its feature.
    let total: f64 = counts.iter().sum();
    let (mut parts, mut start, mut sum) = (Vec::new(), 0, 0.0);
    for (end, count) in (1..).zip(counts) {
        sum += count;
        let is_full = sum / total * part_count as f64 >= (parts.len() + 1) as f64;
        if is_full || end == counts.len() {
            let out = matrix.split_off_mut(..(end - start) * counts.len());
            parts.push((start..end, out.expect("the matrix is square")));
            start = end;
        }
    }
    parts
}

/// Adds the sum over `rows` to `out`, which holds these `columns` of the matrix.
pub fn add_gram_columns(
    block: &Block,
    rows: Range<usize>,
    factors: &[f64],
    columns: Range<usize>,
    out: &mut [f64],
    scratch: &mut Vec<f64>,
) {
    let (size, dense_width) = (out.len() / columns.len(), block.dense_width);
    if columns.start < dense_width {
        let dense = columns.start..columns.end.min(dense_width);
        let out = MatMut::from_column_major_slice_mut(out, size, columns.len());
        add_dense_columns(block, rows.clone(), factors, dense, out, scratch);
    }
    if columns.end <= dense_width || block.sparse.get_entry_count() == 0 {
        return;
    }
    let (mut buffer, scale) = (Vec::new(), block.sparse.get_scale());
    let rows = rows.clone().zip(block.iter_dense_rows(rows)).zip(factors);
    for ((row, dense), factor) in rows.filter(|(_, factor)| **factor != 0.0) {
        let entries = block.sparse.select_entries(row, |j| j < size, &mut buffer);
        entries.iter_mut().for_each(|entry| entry.1 *= scale);
        for (position, &(j, value)) in entries.iter().enumerate() {
            if !columns.contains(&j) {
                continue;
            }
            let (column, scaled) = (&mut out[(j - columns.start) * size..][..size], factor * value);
            column.iter_mut().zip(dense).for_each(|(sum, x)| *sum += scaled * x);
            entries[..=position].iter().for_each(|(i, x)| column[*i] += scaled * x);
        }
    }
}

/// `out` starts with the first of the dense `columns`.
fn add_dense_columns(
    block: &Block,
    rows: Range<usize>,
    factors: &[f64],
    columns: Range<usize>,
    mut out: MatMut<f64>,
    scratch: &mut Vec<f64>,
) {
    scratch.resize(rows.len() * columns.len(), 0.0);
    vectorised(
        #[inline(always)]
        || {
            let scaled_rows = scratch.chunks_exact_mut(columns.len());
            for ((scaled, row), factor) in
                scaled_rows.zip(block.iter_dense_rows(rows.clone())).zip(factors)
            {
                let pairs = scaled.iter_mut().zip(&row[columns.start..]);
                pairs.for_each(|(scaled, value)| *scaled = factor * value);
            }
        },
    );
    let x = MatRef::from_row_major_slice(&block.dense, block.get_row_count(), block.dense_width);
    let scaled = MatRef::from_row_major_slice(scratch, rows.len(), columns.len());
    let above = (0..columns.start, BlockStructure::Rectangular);
    for (features, structure) in [above, (columns.clone(), BlockStructure::TriangularLower)] {
        matmul(
            out.as_mut().get_mut(features.clone(), ..columns.len()),
            structure,
            Accum::Add,
            x.get(rows.clone(), features).transpose(),
            BlockStructure::Rectangular,
            scaled,
            BlockStructure::Rectangular,
            1.0,
            Par::Seq,
        );
    }
}
