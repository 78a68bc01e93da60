//! The features outside the leading block, stored by column for coordinate descent.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::data::Block;
use crate::os::huge_pages::advise_huge_pages;

/// A range of rows has a cursor for every feature, so it must have this many entries per feature.
const MIN_ENTRIES_PER_FEATURE: usize = 8;

pub struct Columns {
    /// Feature j is entries `starts[j]..starts[j + 1]`.
    starts: Vec<usize>,
    rows: Vec<u32>,
    /// Empty if all are 1.
    values: Vec<f64>,
}

impl Columns {
    /// Features below `first_feature` are left empty. Threads transpose ranges of rows in parallel.
    pub fn new(blocks: &[&Block], first_feature: usize, width: usize) -> Self {
        let entry_count: usize = blocks.iter().map(|block| block.sparse.get_entry_count()).sum();
        let part_count = (entry_count / (MIN_ENTRIES_PER_FEATURE * width))
            .clamp(1, rayon::current_num_threads());
        let length = blocks.len().div_ceil(part_count);
        let count_entries = |blocks: &[&Block]| {
            let mut counts = vec![0; width];
            for_each_entry(blocks, first_feature, |_, j, _| counts[j] += 1);
            counts
        };
        let mut cursors: Vec<Vec<usize>> = blocks.par_chunks(length).map(count_entries).collect();
        let mut starts = vec![0; width + 1];
        for j in 0..width {
            let advance = |start: usize, part: &mut Vec<usize>| {
                start + std::mem::replace(&mut part[j], start)
            };
            starts[j + 1] = cursors.iter_mut().fold(starts[j], advance);
        }
        let has_values = blocks
            .iter()
            .any(|block| block.dense_width > first_feature || block.sparse.has_values());
        let mut rows = vec![0; starts[width]];
        let mut values = vec![0.0; if has_values { rows.len() } else { 0 }];
        advise_huge_pages(&rows);
        advise_huge_pages(&values);
        // The threads write disjoint entries.
        let row_cells = &*AtomicU32::from_mut_slice(&mut rows);
        let value_cells =
            &*AtomicU64::from_mut_slice(bytemuck::cast_slice_mut::<f64, _>(&mut values));
        blocks.par_chunks(length).zip(cursors).enumerate().for_each(
            |(index, (part, mut cursors))| {
                let first_row: usize =
                    blocks[..index * length].iter().map(|block| block.get_row_count()).sum();
                for_each_entry(part, first_feature, |row, j, value| {
                    row_cells[cursors[j]].store((first_row + row) as u32, Relaxed);
                    value_cells
                        .get(cursors[j])
                        .inspect(|cell| cell.store(value.to_bits(), Relaxed));
                    cursors[j] += 1;
                });
            },
        );
        Self { starts, rows, values }
    }

    #[inline(always)]
    pub fn for_each_entry(&self, j: usize, mut visit: impl FnMut(usize, f64)) {
        let span = self.starts[j]..self.starts[j + 1];
        let rows = self.rows[span.clone()].iter().map(|row| *row as usize);
        match self.values.get(span) {
            Some(values) => rows.zip(values).for_each(|(row, value)| visit(row, *value)),
            None => rows.for_each(|row| visit(row, 1.0)),
        }
    }
}

/// `first_feature` is at most the dense width, so that every sparse entry counts.
#[inline(always)]
fn for_each_entry(
    blocks: &[&Block],
    first_feature: usize,
    mut visit: impl FnMut(usize, usize, f64),
) {
    let mut row_index = 0;
    for block in blocks {
        for (row, dense) in block.iter_dense_rows(0..block.get_row_count()).enumerate() {
            (first_feature..)
                .zip(&dense[first_feature..])
                .for_each(|(j, value)| visit(row_index, j, *value));
            block
                .sparse
                .for_each_entry(block.sparse.get_range(row), |j, value| visit(row_index, j, value));
            row_index += 1;
        }
    }
}
