//! One tree, and the routing of rows to its leaves.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::column::MISSING_BIN;
use crate::os::threads::count_useful_threads;

/// Fewer rows than this are not worth a second thread.
const MIN_ROWS_PER_THREAD: usize = 4096;

/// All rows start in leaf 0. Split i moves those of its leaf that fail its condition to leaf i + 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub splits: Vec<Split>,
    /// What each leaf adds to the margin.
    pub leaves: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub leaf: usize,
    pub column: usize,
    #[serde(rename = "test")]
    pub condition: Condition,
    /// The expected decrease of the loss.
    pub gain: f32,
}

/// The bins that go left, and so stay in their leaf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    UpTo { bin: u8, missing: bool },
    Among(Vec<u8>),
}

#[derive(Clone, Copy)]
pub struct BinSet([u64; 4]);

impl BinSet {
    pub fn new(condition: &Condition) -> Self {
        let mut set = [0; 4];
        let mut add = |bin: u8| set[usize::from(bin >> 6)] |= 1 << (bin & 63);
        match condition {
            Condition::UpTo { bin, missing } => {
                (MISSING_BIN + u8::from(!missing)..=*bin).for_each(add)
            }
            Condition::Among(bins) => bins.iter().for_each(|bin| add(*bin)),
        }
        Self(set)
    }

    /// Moves the rows in this set to the front of `rows`, copies the others to the front of `right`,
    /// and counts the former. It does not branch, since the outcome is unpredictable.
    #[inline]
    fn partition_rows(&self, bins: &[u8], rows: &mut [u32], right: &mut [u32]) -> usize {
        let mut left_count = 0;
        for index in 0..rows.len() {
            let row = rows[index];
            let bin = bins[row as usize];
            (rows[left_count], right[index - left_count]) = (row, row);
            left_count += (self.0[usize::from(bin >> 6)] >> (bin & 63)) as usize & 1;
        }
        left_count
    }
}

/// Row indices grouped by leaf, ascending within each leaf.
#[derive(Default)]
pub struct RowPartition {
    rows: Vec<u32>,
    leaves: Vec<Range<usize>>,
    scratch: Vec<u32>,
}

impl RowPartition {
    /// Puts these ascending row indices in leaf 0.
    pub fn reset(&mut self, rows: impl Iterator<Item = u32>) {
        self.rows.clear();
        self.rows.extend(rows);
        self.scratch.resize(self.rows.len(), 0);
        self.leaves.clear();
        self.leaves.push(0..self.rows.len());
    }

    pub fn get_rows(&self, leaf: usize) -> &[u32] {
        &self.rows[self.leaves[leaf].clone()]
    }

    /// Moves the rows of `leaf` whose entry in `bins` is not in `set` to a new leaf.
    pub fn split_leaf(&mut self, leaf: usize, set: &BinSet, bins: &[u8]) {
        let range = self.leaves[leaf].clone();
        let (rows, right) = (&mut self.rows[range.clone()], &mut self.scratch[..range.len()]);
        let left_count = if rows.len() < 2 * MIN_ROWS_PER_THREAD {
            let left_count = set.partition_rows(bins, rows, right);
            rows[left_count..].copy_from_slice(&right[..range.len() - left_count]);
            left_count
        } else {
            partition_in_parallel(set, bins, rows, right)
        };
        self.leaves[leaf].end = range.start + left_count;
        self.leaves.push(range.start + left_count..range.end);
    }

    /// Adds its leaf's value to the margin of each row from index `offset` on that `margins` covers.
    pub fn add_leaf_values(&self, values: &[f64], offset: usize, margins: &mut [f64]) {
        for (leaf, value) in values.iter().enumerate() {
            let rows = self.get_rows(leaf);
            let start =
                if offset == 0 { 0 } else { rows.partition_point(|row| (*row as usize) < offset) };
            for row in &rows[start..] {
                let Some(margin) = margins.get_mut(*row as usize - offset) else { break };
                *margin += value;
            }
        }
    }
}

fn partition_in_parallel(set: &BinSet, bins: &[u8], rows: &mut [u32], right: &mut [u32]) -> usize {
    let length = rows.len().div_ceil(count_useful_threads(rows.len(), MIN_ROWS_PER_THREAD));
    let chunks = rows.par_chunks_mut(length).zip(right.par_chunks_mut(length));
    let counts: Vec<usize> =
        chunks.map(|(rows, right)| set.partition_rows(bins, rows, right)).collect();
    let mut end = counts[0];
    for (index, count) in counts.iter().enumerate().skip(1) {
        rows.copy_within(index * length..index * length + count, end);
        end += count;
    }
    let left_count = end;
    for (right, count) in right.chunks(length).zip(counts) {
        let right = &right[..right.len() - count];
        rows[end..end + right.len()].copy_from_slice(right);
        end += right.len();
    }
    left_count
}
