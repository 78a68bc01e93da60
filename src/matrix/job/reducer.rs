//! Multiplies pairs of blocks and adds them up, holding one pair at a time.

use std::mem::take;

use anyhow::{Context, Result, ensure};

use super::records::{BlockRecord, ENTRIES_PER_RECORD, RESULT_KEY, STATISTICS_KEY};
use crate::encoding::packed;
use crate::mapreduce::{Emit, Records};
use crate::matrix::expression::{Expression, Role};
use crate::matrix::format::Writer;
use crate::matrix::kernels::{Entry, Shape, Sum, multiply};

/// Emits TSV lines if there is a `writer`. Where a partitioner sends the keys of one block to
/// several reducers, each emits a partial sum, and readers add these up.
pub fn reduce_blocks(
    records: Records,
    writer: Option<Writer>,
    budget_bytes: usize,
    emit: Emit,
) -> Result<()> {
    let (mut block, mut measured) =
        (BlockSum { writer, ..BlockSum::default() }, None::<Expression>);
    records.for_each(|key, value| {
        if key != STATISTICS_KEY {
            let record = BlockRecord::parse(key, value);
            block.add_record(record.context("expected a record from matrix-map")?, emit)?;
            // A skewed block may exceed the budget, counting the copy that sorting makes.
            let is_full = block.sum.count_stored() * 2 * size_of::<Entry>() > budget_bytes;
            return if is_full && block.writer.is_none() { block.emit_sum(emit) } else { Ok(()) };
        }
        let partial: Expression = serde_json::from_slice(value)?;
        match &mut measured {
            Some(total) => (total.operands.iter_mut().zip(&partial.operands))
                .for_each(|(total, partial)| total.statistics.merge(&partial.statistics)),
            None => measured = Some(partial),
        }
        Ok(())
    })?;
    let shape = measured.as_ref().map(Expression::get_result_shape).transpose()?;
    block.multiply_pair()?;
    block.emit_sum(emit)?;
    let Some((measured, shape)) = measured.zip(shape) else { return Ok(()) };
    let Some(writer) = block.writer else {
        return emit(STATISTICS_KEY, &serde_json::to_vec(&measured)?);
    };
    let mut text = Vec::new();
    writer.write_trailer(shape, &mut text)?;
    emit(b"", &text)
}

/// The block of the result that is being summed.
#[derive(Default)]
struct BlockSum {
    key: [u32; 3],
    grid_size: u32,
    sum: Sum,
    left: Sum,
    right: Sum,
    writer: Option<Writer>,
}

impl BlockSum {
    fn add_record(&mut self, record: BlockRecord, emit: Emit) -> Result<()> {
        let BlockRecord { key, role, grid_size, entries } = record;
        ensure!(key >= self.key, "the records are not sorted; put `sort` before the reducer");
        ensure!(
            [0, grid_size].contains(&self.grid_size),
            "the mappers were given both --grid {} and --grid {grid_size}",
            self.grid_size
        );
        if key != self.key {
            self.multiply_pair()?;
        }
        if key[..2] != self.key[..2] {
            self.emit_sum(emit)?;
        }
        (self.key, self.grid_size) = (key, grid_size);
        let sum = match role {
            Role::Term => &mut self.sum,
            Role::Left => &mut self.left,
            Role::Right => &mut self.right,
        };
        sum.add_entries(Shape::from_entries(&entries), entries);
        Ok(())
    }

    fn multiply_pair(&mut self) -> Result<()> {
        let (left, right) = (take(&mut self.left).finish(), take(&mut self.right).finish());
        if left.count_stored() > 0 && right.count_stored() > 0 {
            self.sum.add(multiply(&left, &right, usize::MAX)?);
            // Otherwise the products of all pairs would be in memory at once.
            self.sum.compact();
        }
        Ok(())
    }

    fn emit_sum(&mut self, emit: Emit) -> Result<()> {
        let (block, [i, j, _], size) = (take(&mut self.sum).finish(), self.key, self.grid_size);
        let Shape { rows, columns } = block.get_shape();
        for (count, first) in [(rows, i), (columns, j)] {
            let last = count.saturating_sub(1) as u64 * u64::from(size) + u64::from(first);
            ensure!(last < u64::from(u32::MAX), "the index {last} exceeds the limit");
        }
        let mut text = Vec::new();
        for mut entries in block.to_sparse().iter_batches(ENTRIES_PER_RECORD) {
            for entry in &mut entries {
                (entry.row, entry.column) = (entry.row * size + i, entry.column * size + j);
            }
            match &mut self.writer {
                Some(writer) => {
                    text.clear();
                    writer.write_entries(&[entries], &mut text)?;
                }
                None => text = packed::encode(&entries).into_bytes(),
            }
            emit(RESULT_KEY.as_bytes(), &text)?;
        }
        Ok(())
    }
}
