//! Partitions a block's features into its dense and its sparse part.

use super::id_map::DIRECT_ID_LIMIT;
use super::sparse::{PREFETCH_DISTANCE, SparseRows, Values};
use super::{Block, FeatureSpace};
use crate::io::Rows;

/// The block of `rows` in the smaller layout, for entries in the provisional `columns`. A dense
/// column's index is its id.
pub fn build_provisional_block(rows: &Rows, columns: Vec<u32>) -> Block {
    let last_ids = rows.ends.iter().filter_map(|end| rows.ids.get((*end as usize).checked_sub(1)?));
    let width = last_ids.max().map_or(1, |id| id.min(&DIRECT_ID_LIMIT) + 1) as usize;
    let is_dense = 2 * width * rows.len() < 3 * columns.len() && width <= DIRECT_ID_LIMIT as usize;
    if !is_dense || rows.values.iter().all(|value| *value == 1.0) {
        return build_block(rows, Some(columns), Vec::new());
    }
    let mut dense = vec![0.0; width * rows.len()];
    for (row, cells) in dense.chunks_exact_mut(width).enumerate() {
        rows.iter_features(row).for_each(|(id, value)| cells[id as usize] = value);
    }
    build_block(rows, None, dense)
}

/// With `columns`, the features of `rows` are the sparse part.
pub fn build_block(rows: &Rows, columns: Option<Vec<u32>>, dense: Vec<f64>) -> Block {
    let omit_if_default = |default: f64, column: &Vec<f64>| {
        if column.iter().all(|value| *value == default) { Vec::new() } else { column.clone() }
    };
    let (weights, offsets) =
        (omit_if_default(1.0, &rows.weights), omit_if_default(0.0, &rows.offsets));
    let sparse = match columns {
        Some(columns) => SparseRows::new(&rows.ends, columns, Values::from_floats(&rows.values)),
        None => SparseRows::new(&vec![0; rows.len()], Vec::new(), Values::Ones),
    };
    let (targets, dense_width) = (rows.labels.clone(), dense.len() / rows.len());
    Block { targets, weights, offsets, dense_width, dense, sparse }
}

/// Moves a block of another, uncentred space into `space`, where its columns have these `indices`.
pub fn reindex_block(block: &mut Block, space: &FeatureSpace, indices: &[u32]) {
    block.dense.iter_mut().step_by(block.dense_width).for_each(|intercept| *intercept = 0.0);
    block.sparse.remap_columns(indices, |column| panic!("column {column} has no index"));
    finalise_layout(block, space, indices);
}

/// Makes the dense features of `space`, centred, the dense part of a provisional block. Its sparse
/// part already has final indices, and `indices` gives those of its dense columns.
pub fn finalise_layout(block: &mut Block, space: &FeatureSpace, indices: &[u32]) {
    let mut empty_row: Vec<f64> = space.centres.iter().map(|centre| 0.0 - centre).collect();
    empty_row[0] = f64::from(space.has_intercept);
    let is_in_place = block.dense_width == empty_row.len()
        && block.sparse.as_parts().1.iter().fold(u32::MAX, |min, j| min.min(*j)) as usize
            >= empty_row.len()
        && indices.iter().copied().take(empty_row.len()).eq(0..empty_row.len() as u32);
    if is_in_place {
        let shifts = if space.is_centred() { &empty_row[..] } else { &empty_row[..1] };
        for cells in block.dense.chunks_exact_mut(empty_row.len()) {
            cells.iter_mut().zip(shifts).for_each(|(element, shift)| *element += shift);
        }
        return;
    }
    let mut dense = empty_row.repeat(block.get_row_count());
    if empty_row.len() > 1 || block.dense_width > 0 {
        let (mut ends, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (row, cells) in dense.chunks_exact_mut(empty_row.len()).enumerate() {
            let mut add_entry = |(index, value): (u32, f64)| match cells.get_mut(index as usize) {
                Some(element) => *element += value,
                None if value == 0.0 => {}
                None => {
                    columns.push(index);
                    values.push(value);
                }
            };
            let values_by_id = &block.dense[row * block.dense_width..][..block.dense_width];
            indices.iter().copied().zip(values_by_id.iter().copied()).for_each(&mut add_entry);
            block.sparse.iter_row(row).for_each(add_entry);
            ends.push(columns.len() as u32);
        }
        columns.shrink_to(columns.len() + PREFETCH_DISTANCE);
        block.sparse = SparseRows::new(&ends, columns, Values::from_floats(&values));
    }
    (block.dense_width, block.dense) = (empty_row.len(), dense);
}
