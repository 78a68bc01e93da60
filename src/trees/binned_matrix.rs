//! The binned rows: row-major for histograms, and column-major for splitting.

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::column::{BinEncoder, Column};
use super::gradients::GradientSum;
use crate::data::Examples;
use crate::linalg::prefetch;
use crate::os::huge_pages::HugePageArray;
use crate::os::threads::count_useful_threads;

/// Dense columns are summed in groups of this size, so that their histograms stay in the L1 cache.
const GROUP_SIZE: usize = 8;
const BIN_CAPACITY: usize = 256;
/// The number of rows that are gathered at a time.
const TILE_ROWS: usize = 1024;
/// The number of rows that are transposed at a time, while they are in the L1 cache.
const SUBTILE_ROWS: usize = 64;
/// Fewer rows than this are not worth a thread's own histogram.
const MIN_ROWS_PER_THREAD: usize = 768;

pub struct BinnedMatrix<'a> {
    pub columns: &'a [Column],
    row_count: usize,
    /// The offset of each column's bins in a histogram, and then the histogram's length.
    column_offsets: Vec<u32>,
    dense_count: usize,
    /// Each row has `dense_count` bins, padded to whole groups.
    dense_rows: HugePageArray<u8>,
    dense_columns: Vec<u8>,
    /// Row i has the histogram cells `sparse_rows[row_starts[i]..row_starts[i + 1]]`.
    row_starts: Vec<usize>,
    sparse_rows: Vec<u32>,
    /// The same entries by cell: the rows that have each.
    cell_starts: Vec<usize>,
    sparse_cells: Vec<u32>,
}

#[derive(Default)]
struct EncodedRows {
    bins: Vec<[u8; GROUP_SIZE]>,
    ends: Vec<usize>,
    cells: Vec<u32>,
}

impl<'a> BinnedMatrix<'a> {
    /// Concatenates the rows of `parts`. The first `dense_count` columns are stored densely.
    pub fn new(columns: &'a [Column], dense_count: usize, parts: &[&Examples]) -> Result<Self> {
        let row_count: usize = parts.iter().map(|part| part.count_rows()).sum();
        let mut column_offsets: Vec<u32> =
            (0..dense_count).map(|column| (column * BIN_CAPACITY) as u32).collect();
        column_offsets.push((dense_count.next_multiple_of(GROUP_SIZE) * BIN_CAPACITY) as u32);
        for column in &columns[dense_count..] {
            let start = column_offsets[column_offsets.len() - 1];
            column_offsets.push(start + column.get_bin_count() as u32);
        }
        let byte_count = row_count * dense_count.next_multiple_of(GROUP_SIZE);
        let dense_rows = HugePageArray::try_zeroed(byte_count)
            .with_context(|| format!("cannot allocate {byte_count} bytes for the binned rows"))?;
        let mut matrix = Self {
            columns,
            row_count,
            column_offsets,
            dense_count,
            dense_rows,
            dense_columns: Vec::new(),
            row_starts: vec![0],
            sparse_rows: Vec::new(),
            cell_starts: Vec::new(),
            sparse_cells: Vec::new(),
        };
        let mut length = 0;
        for part in parts {
            for encoded in matrix.encode_rows(part) {
                let offset = matrix.sparse_rows.len();
                matrix.row_starts.extend(encoded.ends.iter().map(|end| offset + end));
                matrix.sparse_rows.extend(encoded.cells);
                let bins = encoded.bins.as_flattened();
                matrix.dense_rows[length..][..bins.len()].copy_from_slice(bins);
                length += bins.len();
            }
        }
        matrix.transpose_dense();
        matrix.transpose_sparse();
        Ok(matrix)
    }

    fn count_groups(&self) -> usize {
        self.dense_count.div_ceil(GROUP_SIZE)
    }

    fn encode_rows(&self, examples: &Examples) -> Vec<EncodedRows> {
        let encoder = BinEncoder::new(self.columns);
        let mut empty_row = vec![[0; GROUP_SIZE]; self.count_groups()];
        let dense_columns = &self.columns[..self.dense_count];
        for (bin, column) in empty_row.as_flattened_mut().iter_mut().zip(dense_columns) {
            *bin = column.get_absent_bin();
        }
        examples.fold_batches(EncodedRows::default, |encoded, _, rows| {
            for row in 0..rows.len() {
                let start = encoded.bins.len();
                encoded.bins.extend_from_slice(&empty_row);
                let bins = &mut encoded.bins[start..].as_flattened_mut()[..self.dense_count];
                encoder.encode_row(rows, row, |column, bin| match bins.get_mut(column) {
                    Some(cell) => *cell = bin,
                    None => encoded.cells.push(self.column_offsets[column] + u32::from(bin)),
                });
                encoded.ends.push(encoded.cells.len());
            }
        })
    }

    fn transpose_dense(&mut self) {
        let (row_count, group_count) = (self.row_count, self.count_groups());
        let groups = self.dense_rows.as_chunks::<GROUP_SIZE>().0;
        self.dense_columns = vec![0; self.dense_count * row_count];
        let column_groups = self.dense_columns.par_chunks_mut(GROUP_SIZE * row_count);
        column_groups.enumerate().for_each(|(group, columns)| {
            for (row, bins) in groups[group..].iter().step_by(group_count).enumerate() {
                let targets = columns[row..].iter_mut().step_by(row_count);
                targets.zip(bins).for_each(|(target, bin)| *target = *bin);
            }
        });
    }

    fn transpose_sparse(&mut self) {
        let mut ends = vec![0; self.count_cells() + 1];
        self.sparse_rows.iter().for_each(|cell| ends[*cell as usize] += 1);
        (1..ends.len()).for_each(|cell| ends[cell] += ends[cell - 1]);
        let mut cells = vec![0; self.sparse_rows.len()];
        for row in (0..self.row_count).rev() {
            for cell in self.get_sparse_row(row) {
                ends[*cell as usize] -= 1;
                cells[ends[*cell as usize]] = row as u32;
            }
        }
        (self.cell_starts, self.sparse_cells) = (ends, cells);
    }

    fn count_cells(&self) -> usize {
        self.column_offsets[self.columns.len()] as usize
    }

    #[inline(always)]
    fn get_sparse_row(&self, row: usize) -> &[u32] {
        &self.sparse_rows[self.row_starts[row]..self.row_starts[row + 1]]
    }

    /// The range of the column's bins in a histogram.
    #[inline]
    pub fn get_histogram_range(&self, column: usize) -> std::ops::Range<usize> {
        let start = self.column_offsets[column] as usize;
        start..start + self.columns[column].get_bin_count()
    }

    /// Every row's bin in one column. A sparse column is expanded into `scratch`.
    pub fn get_column_bins<'s>(&'s self, column: usize, scratch: &'s mut Vec<u8>) -> &'s [u8] {
        if column < self.dense_count {
            return &self.dense_columns[column * self.row_count..][..self.row_count];
        }
        scratch.clear();
        scratch.resize(self.row_count, self.columns[column].get_absent_bin());
        for (bin, cell) in self.get_histogram_range(column).enumerate() {
            for row in &self.sparse_cells[self.cell_starts[cell]..self.cell_starts[cell + 1]] {
                scratch[*row as usize] = bin as u8;
            }
        }
        scratch
    }

    /// The sum of the rows' gradients in each bin. In a sparse column, rows that lack it are left
    /// out. Sums are integers, so the number of threads has no effect.
    pub fn build_histogram(&self, rows: &[u32], gradients: &[GradientSum]) -> Vec<GradientSum> {
        let length =
            rows.len().div_ceil(count_useful_threads(rows.len(), MIN_ROWS_PER_THREAD)).max(1);
        let sum_rows = |rows: &[u32]| {
            let mut histogram = vec![GradientSum::default(); self.count_cells()];
            self.add_dense(rows, gradients, &mut histogram);
            self.add_sparse(rows, gradients, &mut histogram);
            histogram
        };
        let add = |mut total: Vec<GradientSum>, part: Vec<GradientSum>| {
            total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
            total
        };
        rows.par_chunks(length).map(sum_rows).reduce_with(add).unwrap_or_else(|| sum_rows(&[]))
    }

    fn add_dense(&self, rows: &[u32], gradients: &[GradientSum], histogram: &mut [GradientSum]) {
        let (groups, dense_rows) =
            (self.count_groups(), self.dense_rows.as_chunks::<GROUP_SIZE>().0);
        let histograms =
            histogram.as_chunks_mut::<BIN_CAPACITY>().0.as_chunks_mut::<GROUP_SIZE>().0;
        // The padding keeps the groups of one row from landing in one set of the cache.
        let stride = rows.len().min(TILE_ROWS) + GROUP_SIZE;
        let (mut tile, mut tile_gradients) = (vec![[0; GROUP_SIZE]; groups * stride], Vec::new());
        let mut upcoming = rows.get(TILE_ROWS..).unwrap_or_default().iter();
        for rows in rows.chunks(TILE_ROWS) {
            tile_gradients.clear();
            tile_gradients.extend(rows.iter().map(|row| gradients[*row as usize]));
            let get_bins =
                |group: usize| move |row: &u32| dense_rows[*row as usize * groups + group];
            for (subtile, rows) in rows.chunks(SUBTILE_ROWS).enumerate() {
                for (group, tile) in tile.chunks_exact_mut(stride).enumerate() {
                    let bins = rows.iter().map(get_bins(group));
                    let targets = tile[subtile * SUBTILE_ROWS..].iter_mut();
                    targets.zip(bins).for_each(|(target, bins)| *target = bins);
                }
            }
            for (histograms, tile) in histograms.iter_mut().zip(tile.chunks_exact(stride)) {
                for (tile, tile_gradients) in tile.chunks(groups).zip(tile_gradients.chunks(groups))
                {
                    // The next tile's rows are prefetched while this one is summed.
                    if let Some(row) = upcoming.next().map(|row| *row as usize) {
                        prefetch(gradients, row);
                        prefetch(dense_rows, row * groups);
                        prefetch(dense_rows, row * groups + groups - 1);
                    }
                    for (bins, gradient) in tile.iter().zip(tile_gradients) {
                        let (bins, gradient) = (u64::from_le_bytes(*bins), *gradient);
                        for (column, histogram) in histograms.iter_mut().enumerate() {
                            histogram[usize::from((bins >> (8 * column)) as u8)] += gradient;
                        }
                    }
                }
            }
        }
    }

    fn add_sparse(&self, rows: &[u32], gradients: &[GradientSum], histogram: &mut [GradientSum]) {
        if self.sparse_rows.is_empty() {
            return;
        }
        for (index, row) in rows.iter().enumerate() {
            if let Some(ahead) = rows.get(index + 8) {
                prefetch(self.get_sparse_row(*ahead as usize), 0);
            }
            let gradient = gradients[*row as usize];
            for cell in self.get_sparse_row(*row as usize) {
                histogram[*cell as usize] += gradient;
            }
        }
    }
}
