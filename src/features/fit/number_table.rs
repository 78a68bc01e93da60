//! A table of nothing but numbers and missing values. One pass gives its statistics and its rows,
//! where a table with categories must be parsed again once its levels are known.

use anyhow::{Result, ensure};
use hashbrown::HashMap;

use super::column_type::may_need_levels;
use super::moments::Moments;
use super::request::{Statistic, StatisticsRequest};
use super::statistics::{ColumnStatistics, Entry};
use crate::features::TableEncoder;
use crate::features::binding::Binding;
use crate::features::column::{Column, Encoding};
use crate::features::fields::Cell;
use crate::io::rows::RowMetadata;
use crate::io::{Chunk, Rows};
use crate::linalg::vectorised;
use crate::os::memory::prefault_capacity;

pub struct NumberTable {
    pub names: Vec<String>,
    /// In input order.
    pub chunks: Vec<NumberChunk>,
}

/// Columns are numbered from 1, which leaves column 0 for the intercept.
pub struct NumberChunk {
    pub position: u64,
    /// The values that are not in `dense`, by column. A missing one is NaN.
    pub rows: Rows,
    /// Row-major. Empty if most values are 0.
    pub dense: Vec<f64>,
}

/// The feature id and the encoding of each column. An ignored column has the id 0.
pub struct NumberEncoder<'a> {
    pub ids: Vec<u64>,
    columns: Vec<Option<&'a Column>>,
}

impl StatisticsRequest {
    /// The queried columns, if [`Self::add_number_chunk`] can answer all queries.
    pub fn list_number_columns(&self) -> Option<Vec<String>> {
        let [queries @ .., (Statistic::Rows, _)] = &self.queries[..] else { return None };
        let has_only_types = queries.iter().all(|it| matches!(it.0, Statistic::Types { .. }));
        (has_only_types && self.table.steps.is_empty() && self.numeric_columns.is_empty())
            .then(|| queries.iter().map(|(_, columns)| columns[0].clone()).collect())
    }

    /// As [`Self::add_chunk`], but any text, code or bad row is an error. `matrix` is a buffer.
    pub fn add_number_chunk(
        &self,
        chunk: &Chunk,
        statistics: &mut [ColumnStatistics],
        matrix: &mut Vec<f64>,
    ) -> Result<NumberChunk> {
        let (row_statistics, statistics) = statistics.split_last_mut().expect("rows have a query");
        let (metadata, zero_weight_count) = self.read_matrix(chunk, statistics, matrix)?;
        let (width, row_count) = (statistics.len() + 1, metadata.len() + zero_weight_count);
        let entry = Entry { count: row_count as f64, value: zero_weight_count as f64 };
        row_statistics.push(0, entry, || None);
        row_statistics.summary.later_columns.add_chunk(&self.table, chunk);
        let is_unweighted = metadata.iter().all(|row| row.weight == 1.0);
        let moments = if is_unweighted { Moments::from_columns(matrix, width) } else { Vec::new() };
        for ((column, total), (query, _)) in (1..).zip(statistics).zip(&self.queries) {
            let values = matrix.iter().copied().skip(column).step_by(width);
            let types = &mut total.summary.types;
            match moments.get(column) {
                Some(moments) => types.push_numbers(values.filter(|x| !x.is_nan()), *moments),
                None => values
                    .zip(&metadata)
                    .filter(|(x, _)| !x.is_nan())
                    .for_each(|(x, row)| types.push_number(x, row.weight)),
            }
            types.has_dropped_levels = true;
            if let Statistic::Types { levels: Some((_, hint)) } = query {
                ensure!(!may_need_levels(types, *hint), "column {column} may hold codes");
            }
        }
        Ok(NumberChunk::new(chunk.get_position(), &metadata, matrix, width))
    }

    /// Leaves out the rows of weight 0, and returns their count. Adds the markers of missing values
    /// to `statistics`.
    fn read_matrix(
        &self,
        chunk: &Chunk,
        statistics: &mut [ColumnStatistics],
        matrix: &mut Vec<f64>,
    ) -> Result<(Vec<RowMetadata>, usize)> {
        let binding = Binding::for_chunk(&self.table, chunk)?;
        let positions = binding.find_positions(self.queries.iter().flat_map(|it| &it.1))?;
        let find_numbers =
            |position: &usize| Some(chunk.as_batch()?.get_column(*position)?.get_numbers());
        let typed_columns: Option<Vec<_>> = positions.iter().map(find_numbers).collect();
        let (mut workspace, mut metadata) = (binding.create_workspace(), Vec::new());
        let (width, mut zero_weight_count) = (positions.len() + 1, 0);
        matrix.clear();
        matrix.resize(chunk.as_batch().map_or(matrix.capacity(), |it| it.row_count * width), 0.0);
        let has_only_numbers =
            typed_columns.as_ref().is_some_and(|it| transpose_columns(it, matrix));
        binding.layout.for_each_record_strictly(
            chunk,
            #[inline(always)]
            |record| {
                let outcome = binding.outcome.parse_record(record)?;
                if record.has_unknown_key {
                    return Err("the row has a key that the first rows lack".into());
                } else if outcome.weight == 0.0 {
                    zero_weight_count += 1;
                    return Ok(());
                }
                let start = metadata.len() * width;
                metadata.push(outcome);
                if matrix.len() < start + width {
                    matrix.resize(2 * (start + width), 0.0);
                }
                let mut is_finite = has_only_numbers;
                if typed_columns.is_none() {
                    is_finite = true;
                    for (x, position) in matrix[start + 1..].iter_mut().zip(&positions) {
                        let number = record.parse_number_fast(*position);
                        is_finite &= number.is_some();
                        *x = number.unwrap_or(f64::NAN);
                    }
                } else if zero_weight_count > 0 {
                    matrix.copy_within(record.line * width..(record.line + 1) * width, start);
                }
                if is_finite {
                    return Ok(());
                }
                let row = &mut matrix[start + 1..start + width];
                let fields = binding.derive_fields(record, &mut workspace);
                for (index, x) in row.iter_mut().enumerate().filter(|(_, x)| !x.is_finite()) {
                    *x = match fields.parse_cell(positions[index]) {
                        Cell::Number(number) => number,
                        Cell::Missing(marker) => {
                            statistics[index].summary.types.push_missing(marker, 1);
                            f64::NAN
                        }
                        Cell::Text(_) => return Err("the row has text".into()),
                    };
                }
                Ok(())
            },
        )?;
        matrix.truncate(metadata.len() * width);
        Ok((metadata, zero_weight_count))
    }
}

/// Writes `columns` to the row-major `matrix`, from its column 1 on. Returns whether all are finite.
fn transpose_columns(columns: &[&[f64]], matrix: &mut [f64]) -> bool {
    /// A tile of this many rows stays in the first-level cache.
    const TILE_ROWS: usize = 64;
    let (width, mut is_finite) = (columns.len() + 1, true);
    for (tile, first_row) in matrix.chunks_mut(TILE_ROWS * width).zip((0..).step_by(TILE_ROWS)) {
        let row_count = tile.len() / width;
        for (column, index) in columns.iter().zip(1..) {
            let values = &column[first_row..][..row_count];
            is_finite &= values.iter().fold(true, |all, x| all & (x.abs() <= f64::MAX));
            values.iter().enumerate().for_each(|(row, x)| tile[row * width + index] = *x);
        }
    }
    is_finite
}

impl NumberChunk {
    /// May take the contents of `matrix`, and leave a buffer of a similar capacity.
    fn new(position: u64, metadata: &[RowMetadata], matrix: &mut Vec<f64>, width: usize) -> Self {
        let add_value = |(nonzero_count, nan_count): (usize, usize), x: &f64| {
            (nonzero_count + usize::from(*x != 0.0), nan_count + usize::from(x.is_nan()))
        };
        let (nonzero_count, nan_count) = vectorised(
            #[inline(always)]
            || matrix.iter().fold((0, 0), add_value),
        );
        let is_dense = 3 * nonzero_count >= matrix.len();
        let is_complete = is_dense && nan_count == 0;
        let mut rows = Rows::default();
        for (row, metadata) in matrix.chunks_exact_mut(width).zip(metadata) {
            for (column, x) in (0..).zip(row).take_while(|_| !is_complete) {
                if x.is_nan() || (!is_dense && *x != 0.0) {
                    rows.push_feature(column, std::mem::take(x));
                }
            }
            rows.end_row(*metadata);
        }
        let mut dense = Vec::new();
        if is_dense {
            dense = std::mem::replace(matrix, Vec::with_capacity(matrix.len() + matrix.len() / 16));
            dense.shrink_to_fit();
            prefault_capacity(matrix);
        }
        Self { position, rows, dense }
    }

    pub fn measure_bytes(&self) -> usize {
        8 * self.dense.len() + 32 * self.rows.ids.len() + 64 * self.rows.len()
    }
}

impl<'a> NumberEncoder<'a> {
    /// `None` unless `table` gives each of its columns' numbers unchanged, and nothing else.
    pub fn new(table: &'a TableEncoder, names: &[String]) -> Option<Self> {
        let indices: HashMap<&String, usize> = names.iter().zip(1..).collect();
        let (mut ids, mut columns) = (vec![0; names.len() + 1], vec![None; names.len() + 1]);
        for column in &table.columns {
            let Encoding::Number { log: false, centre: 0.0, factor: 1.0, .. } = column.encoding
            else {
                return None;
            };
            let index = *indices.get(&column.name).filter(|index| ids[**index] == 0)?;
            (ids[index], columns[index]) = (column.first_id, Some(column));
        }
        (table.crosses.is_empty() && table.first_square_id.is_none())
            .then_some(Self { ids, columns })
    }

    /// Gives the chunk's rows feature ids in place of columns, and clears the ignored columns.
    pub fn encode_chunk(&self, NumberChunk { rows, dense, .. }: &mut NumberChunk) {
        for column in (1..self.ids.len()).filter(|column| self.ids[*column] == 0) {
            dense.iter_mut().skip(column).step_by(self.ids.len()).for_each(|x| *x = 0.0);
        }
        let (columns, values) = (std::mem::take(&mut rows.ids), std::mem::take(&mut rows.values));
        let mut start = 0;
        for row in 0..rows.len() {
            for entry in std::mem::replace(&mut start, rows.ends[row] as usize)..start {
                if let Some(column) = self.columns[columns[entry] as usize] {
                    column.encode_number(Some(values[entry]).filter(|x| !x.is_nan()), rows);
                }
            }
            rows.ends[row] = rows.ids.len() as u32;
        }
    }
}
