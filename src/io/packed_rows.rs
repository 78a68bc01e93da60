//! Parsed rows as bytes, one at a time, for samples and shuffles of single rows.

use super::Rows;
use super::rows::RowMetadata;
use crate::encoding::entries::{push_varint, take_f64, take_varint};

const HAS_VALUES: u64 = 1;
const HAS_WEIGHT_AND_OFFSET: u64 = 2;

/// Appends one row to the bytes of a record.
pub fn pack_row(rows: &Rows, row: usize, bytes: &mut Vec<u8>) {
    let has_values = rows.iter_features(row).any(|(_, value)| value != 1.0);
    let is_weighted = rows.weights[row] != 1.0 || rows.offsets[row] != 0.0;
    let flags = u64::from(has_values) * HAS_VALUES + u64::from(is_weighted) * HAS_WEIGHT_AND_OFFSET;
    push_varint(bytes, (rows.get_range(row).len() as u64) << 2 | flags);
    bytes.extend(rows.labels[row].to_le_bytes());
    if is_weighted {
        bytes.extend([rows.weights[row], rows.offsets[row]].map(f64::to_le_bytes).as_flattened());
    }
    let mut previous_id = 0;
    let span = rows.get_range(row);
    for (ids, values) in rows.ids[span.clone()].chunks(8).zip(rows.values[span].chunks(8)) {
        // One bit for each value that is stored. A value of 1 is not.
        let mask = values.iter().rev().fold(0, |mask, value| mask << 1 | u8::from(*value != 1.0));
        bytes.extend(has_values.then_some(mask));
        for (id, value) in ids.iter().zip(values) {
            push_varint(bytes, id - std::mem::replace(&mut previous_id, *id));
            if *value != 1.0 {
                bytes.extend(value.to_le_bytes());
            }
        }
    }
}

pub fn unpack_row(bytes: &mut &[u8], line: usize, rows: &mut Rows) -> Option<()> {
    let header = take_varint(bytes)?;
    let mut metadata = RowMetadata { label: take_f64(bytes)?, weight: 1.0, offset: 0.0, line };
    if header & HAS_WEIGHT_AND_OFFSET != 0 {
        (metadata.weight, metadata.offset) = (take_f64(bytes)?, take_f64(bytes)?);
    }
    let (mut id, mut mask) = (0u64, 0);
    for index in 0..header >> 2 {
        if header & HAS_VALUES != 0 && index % 8 == 0 {
            mask = *bytes.split_off_first()?;
        }
        id = id.checked_add(take_varint(bytes)?)?;
        rows.push_feature(id, if mask >> (index % 8) & 1 == 1 { take_f64(bytes)? } else { 1.0 });
    }
    rows.end_row(metadata);
    Some(())
}
