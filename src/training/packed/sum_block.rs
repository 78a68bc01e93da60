//! One block of several sparse vectors, as the value of a record. The vectors share their indices.
//!
//! A vector is rounded once, by its mapper, to multiples of a power of two, and stored as integers of
//! variable length. Sums of such multiples are exact, so they do not depend on the order of records.

use anyhow::{Context, Result};

use crate::encoding::entries::{push_varint, take_f64, take_varint};
use crate::linalg::elementary::ROUNDING_OFFSET;

pub const BLOCK_LENGTH: usize = 4096;
const BITMAP_BYTES: usize = BLOCK_LENGTH / 8;
/// Up to this magnitude, [`ROUNDING_OFFSET`] rounds to an integer.
const MAX_MULTIPLE: f64 = (1u64 << 50) as f64;

#[derive(Debug, Default, PartialEq)]
pub struct SumBlock {
    /// The number of mappers' records that were added into this one.
    pub contributions: u64,
    /// Ascending, and below [`BLOCK_LENGTH`].
    offsets: Vec<u16>,
    columns: Vec<Column>,
}

#[derive(Debug, PartialEq)]
struct Column {
    /// Divides every value. It is 0 if they were not rounded.
    resolution: f64,
    values: Vec<f64>,
}

impl SumBlock {
    /// Each of `vectors` has a value for each offset, and the largest error that rounding may add.
    pub fn new<'a>(offsets: Vec<u16>, vectors: impl IntoIterator<Item = (&'a [f64], f64)>) -> Self {
        let round_column = |(values, max_error): (&[f64], f64)| {
            // Clearing the mantissa rounds down to a power of two.
            let resolution = f64::from_bits((2.0 * max_error).to_bits() & 0x7ff << 52);
            if !are_in_range(values, resolution) {
                return Column { resolution: 0.0, values: values.to_vec() };
            }
            let round = |x: &f64| (x / resolution + ROUNDING_OFFSET - ROUNDING_OFFSET) * resolution;
            Column { resolution, values: values.iter().map(round).collect() }
        };
        let columns = vectors.into_iter().map(round_column).collect();
        Self { contributions: 1, offsets, columns }.without_zeros()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    fn without_zeros(mut self) -> Self {
        let mut is_retained = vec![false; self.offsets.len()];
        for column in &self.columns {
            is_retained.iter_mut().zip(&column.values).for_each(|(any, x)| *any |= *x != 0.0);
        }
        compact_items(&mut self.offsets, &is_retained);
        self.columns.iter_mut().for_each(|column| compact_items(&mut column.values, &is_retained));
        self
    }

    /// Adds each vector to one of `totals`, in which this block begins at `start`.
    pub fn add_to_dense<'a>(
        &self,
        start: usize,
        totals: impl IntoIterator<Item = &'a mut [f64]>,
    ) -> Result<()> {
        for (column, total) in self.columns.iter().zip(totals) {
            for (offset, value) in self.offsets.iter().zip(&column.values) {
                let index = start + usize::from(*offset);
                *total.get_mut(index).context("a sum's index exceeds its length")? += value;
            }
        }
        Ok(())
    }

    /// Offsets are a bitmap, or two bytes each if that is shorter.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes =
            Vec::with_capacity(BITMAP_BYTES + 3 * self.columns.len() * self.offsets.len());
        push_varint(&mut bytes, self.contributions);
        push_varint(&mut bytes, self.offsets.len() as u64);
        if size_of_val(&self.offsets[..]) < BITMAP_BYTES {
            bytes.extend(self.offsets.iter().flat_map(|offset| offset.to_le_bytes()));
        } else {
            let mut bitmap = [0u8; BITMAP_BYTES];
            self.offsets.iter().for_each(|at| bitmap[usize::from(at / 8)] |= 1 << (at % 8));
            bytes.extend(bitmap);
        }
        for Column { resolution, values } in &self.columns {
            if !are_in_range(values, *resolution) {
                bytes.extend(0f64.to_le_bytes());
                bytes.extend_from_slice(bytemuck::cast_slice(values));
                continue;
            }
            bytes.extend(resolution.to_le_bytes());
            for multiple in values.iter().map(|x| (x / resolution) as i64) {
                push_varint(&mut bytes, (multiple << 1 ^ multiple >> 63) as u64);
            }
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::take_block(&mut &*bytes).context("the sums are corrupt")
    }

    fn take_block(bytes: &mut &[u8]) -> Option<Self> {
        let (contributions, count) = (take_varint(bytes)?, take_varint(bytes)? as usize);
        let mut offsets = Vec::with_capacity(count.min(BLOCK_LENGTH));
        if count < BITMAP_BYTES / 2 {
            let pairs = bytes.split_off(..2 * count)?.as_chunks().0;
            offsets.extend(pairs.iter().map(|pair| u16::from_le_bytes(*pair)));
        } else {
            for (word, first) in bytes.split_off(..BITMAP_BYTES)?.as_chunks().0.iter().zip(0..) {
                let mut bits = u64::from_le_bytes(*word);
                while bits != 0 {
                    offsets.push(64 * first + bits.trailing_zeros() as u16);
                    bits &= bits - 1;
                }
            }
        }
        let mut columns = Vec::new();
        while !bytes.is_empty() {
            let (resolution, mut values) = (take_f64(bytes)?, vec![0.0; offsets.len()]);
            for value in &mut values {
                *value = match resolution {
                    0.0 => take_f64(bytes)?,
                    _ => {
                        take_varint(bytes).map(|n| (n >> 1) as i64 ^ -(n as i64 & 1))? as f64
                            * resolution
                    }
                };
            }
            columns.push(Column { resolution, values });
        }
        Some(Self { contributions, offsets, columns })
    }
}

/// The sum of the blocks that have one key.
#[derive(Default)]
pub struct BlockTotal(SumBlock);

impl BlockTotal {
    pub fn add_block(&mut self, block: &SumBlock) -> Result<()> {
        let SumBlock { contributions, columns, .. } = &mut self.0;
        *contributions = contributions.saturating_add(block.contributions);
        let create = || Column { resolution: f64::MAX, values: vec![0.0; BLOCK_LENGTH] };
        columns.resize_with(columns.len().max(block.columns.len()), create);
        for (total, column) in columns.iter_mut().zip(&block.columns) {
            total.resolution = total.resolution.min(column.resolution);
        }
        block.add_to_dense(0, columns.iter_mut().map(|column| &mut column.values[..]))
    }

    pub fn into_block(self) -> SumBlock {
        SumBlock { offsets: (0..BLOCK_LENGTH as u16).collect(), ..self.0 }.without_zeros()
    }
}

/// False for a `resolution` of 0, and for values that are not finite.
fn are_in_range(values: &[f64], resolution: f64) -> bool {
    resolution > 0.0
        && values.iter().fold(true, |all, x| all & (x.abs() < MAX_MULTIPLE * resolution))
}

/// As `retain`, without its unpredictable branch.
fn compact_items<T: Copy>(items: &mut Vec<T>, is_retained: &[bool]) {
    let mut length = 0;
    for (position, is_retained) in is_retained.iter().enumerate() {
        items[length] = items[position];
        length += usize::from(*is_retained);
    }
    items.truncate(length);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_of_encoded_blocks_are_within_the_sum_of_their_errors_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for (density, scale) in [(0.001, 1.0), (0.06, 1e6), (0.9, 1e-3), (0.5, 1e30)] {
            let (max_errors, mut expected) = ([1e-4, 3e-3, 0.02], vec![0.0; BLOCK_LENGTH]);
            let encode_part = |max_error| {
                let offsets = (0..BLOCK_LENGTH as u16).filter(|_| random.f64() < density);
                let offsets = Vec::from_iter(offsets);
                let values = Vec::from_iter(offsets.iter().map(|_| scale * (random.f64() - 0.5)));
                offsets.iter().zip(&values).for_each(|(at, x)| expected[usize::from(*at)] += x);
                SumBlock::new(offsets, [(&values[..], max_error), (&values[..], 0.0)]).encode()
            };
            let records = max_errors.map(encode_part);
            let add_records = |order: [usize; 3]| {
                let (mut total, mut dense) = (BlockTotal::default(), [[0.0; BLOCK_LENGTH]; 2]);
                for index in order {
                    total.add_block(&SumBlock::decode(&records[index]).unwrap()).unwrap();
                }
                let block = SumBlock::decode(&total.into_block().encode()).unwrap();
                assert_eq!(block.contributions, 3);
                block.add_to_dense(0, dense.iter_mut().map(|it| &mut it[..])).unwrap();
                dense
            };
            let [rounded, exact] = add_records([0, 1, 2]);
            assert_eq!(exact[..], expected);
            let max_error: f64 = max_errors.iter().sum();
            assert!(rounded.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= max_error));
            assert!(scale == 1e30 || add_records([2, 0, 1])[0] == rounded);
            assert!(SumBlock::decode(&records[0][..records[0].len() - 1]).is_err());
        }
    }

    #[test]
    fn values_that_are_not_finite_are_preserved() {
        let block = SumBlock::new(vec![1, 5], [(&[f64::INFINITY, f64::NAN][..], 0.1)]);
        let values = &SumBlock::decode(&block.encode()).unwrap().columns[0].values;
        assert!(values[0] == f64::INFINITY && values[1].is_nan());
    }
}
