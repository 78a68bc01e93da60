//! A copy of the entries of rare features, grouped so that one thread owns each range of features.

use std::ops::Range;

use super::Block;
use crate::linalg::prefetch;

/// The number of entries by which the prefetch of a row's factor precedes its use.
const PREFETCH_DISTANCE: usize = 48;

/// For each range of features, its entries in the order of their rows.
pub struct RareEntries {
    /// Range i is entries `starts[i]..starts[i + 1]`.
    starts: Vec<usize>,
    rows: Vec<u32>,
    /// Relative to the range's first feature.
    columns: Vec<u16>,
    /// The stored numbers, without their blocks' scales. Empty if all are 1.
    values: Vec<f64>,
}

impl RareEntries {
    /// Copies the entries of `features`, which are sparse and include the last one. `range_length`
    /// is a power of two, at most 2¹⁶.
    pub fn new(blocks: &[&Block], features: Range<usize>, range_length: usize) -> Self {
        let shift = range_length.ilog2();
        let mut starts = vec![0; features.len().div_ceil(range_length) + 2];
        for_each_entry(blocks, features.start, |_, j, _| starts[(j >> shift) + 2] += 1);
        (2..starts.len()).for_each(|range| starts[range] += starts[range - 1]);
        let entry_count = starts[starts.len() - 1];
        let has_values = blocks.iter().any(|block| block.sparse.has_values());
        let (mut rows, mut columns) = (vec![0; entry_count], vec![0; entry_count]);
        let mut values = vec![0.0; if has_values { entry_count } else { 0 }];
        // Filling advances each start to the next range's, which is its final value.
        for_each_entry(blocks, features.start, |row, j, value| {
            let entry = &mut starts[(j >> shift) + 1];
            (rows[*entry], columns[*entry]) = (row, (j & (range_length - 1)) as u16);
            values.get_mut(*entry).into_iter().for_each(|stored| *stored = value);
            *entry += 1;
        });
        Self { starts, rows, columns, values }
    }

    /// out += Xᵀ·factors for the features of one range, with every stored number raised to `POWER`.
    /// It rounds as if the product were summed alone and then added. `subtotals` is all zeros.
    pub fn add_transposed_product<const POWER: i32>(
        &self,
        range_index: usize,
        factors: &[f64],
        out: &mut [f64],
        subtotals: &mut [f64],
    ) {
        let length = out.len();
        let span = self.starts[range_index]..self.starts[range_index + 1];
        let entries = self.columns[span.clone()].iter().zip(&self.rows[span.clone()]);
        let terms = entries.zip(span.start + PREFETCH_DISTANCE..).map(|((j, row), ahead)| {
            prefetch(factors, self.rows.get(ahead).map_or(0, |row| *row as usize));
            (usize::from(*j), factors[*row as usize])
        });
        match self.values.get(span.clone()) {
            Some(values) => {
                terms
                    .zip(values)
                    .for_each(|((j, factor), x)| subtotals[j] += factor * x.powi(POWER));
            }
            None => terms.for_each(|(j, factor)| subtotals[j] += factor),
        }
        let mut flush = |j: usize| out[j] += std::mem::take(&mut subtotals[j]);
        if 2 * span.len() < length {
            self.columns[span].iter().for_each(|j| flush(usize::from(*j)));
        } else {
            (0..length).for_each(flush);
        }
    }
}

/// Calls `visit` with the row, the column minus `first_feature`, and the stored number.
#[inline(always)]
fn for_each_entry(blocks: &[&Block], first_feature: usize, mut visit: impl FnMut(u32, usize, f64)) {
    let (mut row_index, mut buffer) = (0, Vec::new());
    for block in blocks {
        for row in 0..block.get_row_count() {
            for (j, value) in block.sparse.select_entries(row, |j| j >= first_feature, &mut buffer)
            {
                visit(row_index, *j - first_feature, *value);
            }
            row_index += 1;
        }
    }
}
