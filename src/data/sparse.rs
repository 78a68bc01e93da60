//! Compressed sparse rows, and products with them.

use std::ops::Range;

pub use super::values::Values;
use super::values::with_values;
use crate::linalg::{prefetch, vectorised};

/// A wider vector exceeds a core's cache, and products become memory-bound.
pub const MAX_CACHED_WIDTH: usize = 100_000;
/// The number of entries by which a prefetch precedes the access.
pub const PREFETCH_DISTANCE: usize = 256;

type Entry = ((usize, usize), f64);

#[derive(Clone)]
pub struct SparseRows {
    /// Row i is entries `starts[i]..starts[i + 1]`.
    starts: Vec<u32>,
    /// Each is below `width`, which the kernels rely on. `PREFETCH_DISTANCE` zeros follow the last.
    columns: Vec<u32>,
    width: usize,
    values: Values,
}

#[inline(always)]
fn to_float<T: Copy + Into<f64>>(stored: &T) -> f64 {
    (*stored).into()
}

fn compute_width(columns: &[u32]) -> usize {
    vectorised(
        #[inline(always)]
        || columns.iter().fold(0, |max, column| max.max(*column)) as usize + 1,
    )
}

impl SparseRows {
    pub fn new(ends: &[u32], mut columns: Vec<u32>, values: Values) -> Self {
        columns.reserve_exact(PREFETCH_DISTANCE);
        columns.extend([0; PREFETCH_DISTANCE]);
        Self { starts: [&[0], ends].concat(), width: compute_width(&columns), columns, values }
    }

    /// Replaces each column by its entry in `table`, or past its end by `map_other(column)`.
    pub fn remap_columns(&mut self, table: &[u32], map_other: impl Fn(u32) -> u32) {
        // If `map_other` panics, the kernels' bounds checks must fail.
        self.width = usize::MAX;
        for entry in 0..self.get_entry_count() {
            prefetch(table, self.columns[entry + PREFETCH_DISTANCE] as usize);
            let column = &mut self.columns[entry];
            *column = table.get(*column as usize).copied().unwrap_or_else(|| map_other(*column));
        }
        self.width = compute_width(&self.columns);
    }

    /// The arguments of [`Self::new`].
    pub fn as_parts(&self) -> (&[u32], &[u32], &Values) {
        (&self.starts[1..], &self.columns[..self.get_entry_count()], &self.values)
    }

    pub fn get_entry_count(&self) -> usize {
        self.columns.len() - PREFETCH_DISTANCE
    }

    pub fn has_values(&self) -> bool {
        !matches!(self.values, Values::Ones)
    }

    pub fn measure_bytes(&self) -> usize {
        let value_bytes = match self.values {
            Values::Ones => 0,
            Values::Decimals { .. } => 4,
            Values::Floats(_) => 8,
        };
        4 * self.starts.len() + (4 + value_bytes) * self.get_entry_count()
    }

    #[inline(always)]
    pub fn get_range(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// The columns and exact values of a row.
    #[inline(always)]
    pub fn iter_row(&self, row: usize) -> impl Iterator<Item = (u32, f64)> {
        self.get_range(row).map(|entry| (self.columns[entry], self.values.get(entry)))
    }

    /// Each of a row's columns with the one `PREFETCH_DISTANCE` entries later, and its stored number.
    #[inline(always)]
    fn iter_ahead<T: Copy + Into<f64>>(
        &self,
        row: usize,
        stored: &[T],
    ) -> impl Iterator<Item = Entry> {
        let span = self.get_range(row);
        let ahead = &self.columns[span.start + PREFETCH_DISTANCE..span.end + PREFETCH_DISTANCE];
        let columns = self.columns[span.clone()].iter().zip(ahead);
        let columns = columns.map(|(column, ahead)| (*column as usize, *ahead as usize));
        columns.zip(stored[span].iter().map(to_float))
    }

    /// out[i] += xᵢ·vector, for the rows from `start` on.
    pub fn add_product(&self, start: usize, vector: &[f64], out: &mut [f64]) {
        with_values!(&self.values, |stored, scale| {
            for (row, out) in (start..).zip(out) {
                let span = self.get_range(row);
                let ahead = span.start + PREFETCH_DISTANCE..span.end + PREFETCH_DISTANCE;
                self.prefetch_elements(ahead, vector);
                *out += scale * self.sum_terms(span, stored, vector);
            }
        });
    }

    /// x·vector, for the row x with these entries.
    #[inline(always)]
    pub fn dot(&self, entries: Range<usize>, vector: &[f64]) -> f64 {
        with_values!(&self.values, |stored, scale| scale * self.sum_terms(entries, stored, vector))
    }

    /// Four running sums shorten the chain of dependent additions.
    #[inline(always)]
    fn sum_terms<T: Copy + Into<f64>>(
        &self,
        span: Range<usize>,
        stored: &[T],
        vector: &[f64],
    ) -> f64 {
        assert!(self.width <= vector.len());
        // SAFETY: columns are below `width`, checked above. `iter_row` is the checked version.
        let load = |column: u32| unsafe { *vector.get_unchecked(column as usize) };
        let ((quads, tail), mut lanes) = (self.columns[span.clone()].as_chunks::<4>(), [0.0; 4]);
        let (stored_quads, stored_tail) = stored[span].as_chunks::<4>();
        for (columns, x) in quads.iter().zip(stored_quads) {
            lanes = std::array::from_fn(|lane| lanes[lane] + load(columns[lane]) * x[lane].into());
        }
        let remainder: f64 = tail.iter().zip(stored_tail).map(|(j, &x)| load(*j) * x.into()).sum();
        (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]) + remainder
    }

    /// Calls `visit` with the column and the value of each entry, to within a rounding error.
    #[inline(always)]
    pub fn for_each_entry(&self, entries: Range<usize>, mut visit: impl FnMut(usize, f64)) {
        with_values!(&self.values, |stored, scale| {
            for (column, value) in self.columns[entries.clone()].iter().zip(&stored[entries]) {
                visit(*column as usize, scale * to_float(value));
            }
        });
    }

    /// Prefetches the columns and values of `entries`.
    #[inline(always)]
    pub fn prefetch_entries(&self, entries: Range<usize>) {
        for entry in (entries.start..entries.end + 15).step_by(16) {
            prefetch(&self.columns, entry);
            match &self.values {
                Values::Ones => {}
                Values::Decimals { mantissas, .. } => prefetch(mantissas, entry),
                Values::Floats(values) => {
                    [0, 8].into_iter().for_each(|half| prefetch(values, entry + half))
                }
            }
        }
    }

    /// Prefetches the elements of `vector` that `entries` multiply, unless it fits in the cache.
    #[inline(always)]
    pub fn prefetch_elements(&self, entries: Range<usize>, vector: &[f64]) {
        if self.width > MAX_CACHED_WIDTH {
            self.columns[entries].iter().for_each(|column| prefetch(vector, *column as usize));
        }
    }

    /// out += Σ factors[i] · xᵢ, with every value raised to `POWER`, for the rows from `start` on.
    /// Columns past the end of `out` are added to its last entry.
    pub fn add_transposed_product<const POWER: i32>(
        &self,
        start: usize,
        factors: &[f64],
        out: &mut [f64],
    ) {
        match (self.width.min(out.len()) > MAX_CACHED_WIDTH, self.width > out.len()) {
            (false, false) => self.scatter::<POWER, false, false>(start, factors, out),
            (false, true) => self.scatter::<POWER, false, true>(start, factors, out),
            (true, false) => self.scatter::<POWER, true, false>(start, factors, out),
            (true, true) => self.scatter::<POWER, true, true>(start, factors, out),
        }
    }

    fn scatter<const POWER: i32, const PREFETCH: bool, const CLAMP: bool>(
        &self,
        start: usize,
        factors: &[f64],
        out: &mut [f64],
    ) {
        assert!(out.len() >= if CLAMP { 1 } else { self.width });
        let last = out.len() - 1;
        let clamp = |column: usize| if CLAMP { column.min(last) } else { column };
        with_values!(&self.values, |stored, scale| {
            for (row, factor) in (start..).zip(factors).filter(|(_, factor)| **factor != 0.0) {
                let factor = factor * f64::powi(scale, POWER);
                for ((column, ahead), value) in self.iter_ahead(row, stored) {
                    if PREFETCH {
                        prefetch(out, clamp(ahead));
                    }
                    // SAFETY: the index is at most `last` or below `width`, which is checked above.
                    // `iter_row` is the checked version.
                    let sum = unsafe { out.get_unchecked_mut(clamp(column)) };
                    *sum += factor * f64::powi(value, POWER);
                }
            }
        });
    }

    /// A value is its stored number times this, to within a rounding error.
    pub fn get_scale(&self) -> f64 {
        with_values!(&self.values, |_stored, scale| scale)
    }

    /// The row's selected columns with their stored numbers, which are written to `buffer`.
    #[inline(always)]
    pub fn select_entries<'a>(
        &self,
        row: usize,
        is_selected: impl Fn(usize) -> bool,
        buffer: &'a mut Vec<(usize, f64)>,
    ) -> &'a mut [(usize, f64)] {
        buffer.resize(self.get_range(row).len().max(buffer.len()), (0, 0.0));
        let (entries, mut count) = (&mut buffer[..], 0);
        with_values!(&self.values, |stored, _scale| {
            for ((column, _), number) in self.iter_ahead(row, stored) {
                // The test is unpredictable, so this does not branch on it.
                entries[count] = (column, number);
                count += usize::from(is_selected(column));
            }
        });
        &mut entries[..count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unchecked_products_match_checked_ones() {
        let mut random = fastrand::Rng::with_seed(4);
        for (width, divisor) in [
            (50, 0.0),
            (50, 8.0),
            (50, 3.0),
            (2 * MAX_CACHED_WIDTH, 0.0),
            (2 * MAX_CACHED_WIDTH, 8.0),
        ] {
            let ends: Vec<u32> = (0..12).map(|row| row * (row + 1) / 2).collect();
            let columns: Vec<u32> = (0..66).map(|_| random.u32(..width as u32)).collect();
            let value = |_| if divisor == 0.0 { 1.0 } else { f64::from(random.i8(..)) / divisor };
            let x = SparseRows::new(
                &ends,
                columns,
                Values::from_floats(&Vec::from_iter((0..66).map(value))),
            );
            let vector = Vec::from_iter((0..width).map(|_| random.f64()));
            let (mut margins, mut expected) = (vec![0.0; 12], vec![0.0; width]);
            x.add_product(0, &vector, &mut margins);
            for (row, actual) in margins.iter().enumerate() {
                let dot: f64 =
                    x.iter_row(row).map(|(column, value)| vector[column as usize] * value).sum();
                assert!((actual - dot).abs() < 1e-11);
                x.iter_row(row)
                    .for_each(|(column, value)| expected[column as usize] += 0.5 * dot * value);
            }
            let factors = Vec::from_iter(margins.iter().map(|dot| 0.5 * dot));
            for length in [width, 3 * width / 4, 1] {
                let mut actual = vec![0.0; length];
                x.add_transposed_product::<1>(0, &factors, &mut actual);
                let last = [expected[length - 1..].iter().sum()];
                let mut pairs = actual.iter().zip(expected[..length - 1].iter().chain(&last));
                assert!(pairs.all(|(actual, expected)| (actual - expected).abs() < 1e-9));
            }
        }
    }
}
