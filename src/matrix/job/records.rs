//! The job's records. Entries are exact: they are the base64 of their bytes.

use anyhow::{Result, ensure};

use crate::encoding::packed;
use crate::matrix::expression::Role;
use crate::matrix::kernels::{Entry, Shape};

/// Keys have three digits for each index.
pub const MAX_GRID_SIZE: u32 = 999;
/// Keeps a record under 400 KB.
pub const ENTRIES_PER_RECORD: usize = 1 << 14;
/// Its value is an expression as JSON, with the operands' statistics. It sorts after all blocks.
pub const STATISTICS_KEY: &[u8] = b"shapes";
/// Its value is entries of a result.
pub const RESULT_KEY: &str = "entries";

/// A mapper's record `i,j,k TAB role grid_size entries`, with indices relative to the block.
pub struct BlockRecord {
    pub key: [u32; 3],
    pub role: Role,
    pub grid_size: u32,
    pub entries: Vec<Entry>,
}

impl BlockRecord {
    pub fn parse(key: &[u8], value: &[u8]) -> Option<Self> {
        let key = str::from_utf8(key).ok()?.split(',').map(|index| index.parse().ok());
        let key: [u32; 3] = key.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let mut fields = str::from_utf8(value).ok()?.splitn(3, ' ');
        let (role, grid_size) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let entries = decode_entries(fields.next()?.as_bytes()).ok()?;
        let is_valid = grid_size <= MAX_GRID_SIZE && key.iter().all(|index| *index < grid_size);
        is_valid.then_some(Self { key, role, grid_size, entries })
    }
}

fn decode_entries(text: &[u8]) -> Result<Vec<Entry>> {
    let entries: Vec<Entry> = packed::decode(text)?;
    let is_valid = |entry: &Entry| entry.row.max(entry.column) < u32::MAX;
    ensure!(entries.iter().all(is_valid), "an index exceeds the limit of {}", u32::MAX);
    Ok(entries)
}

/// The entries in a record of a result, which must be within `shape`.
pub fn decode_result(key: &[u8], value: &[u8], shape: Shape) -> Result<Vec<Entry>> {
    let entries = if key == STATISTICS_KEY { Vec::new() } else { decode_entries(value)? };
    ensure!(shape.union(Shape::from_entries(&entries)) == shape, "an entry is outside {shape}");
    Ok(entries)
}
