//! A shard as records. It is a series of groups of rows, each of which fits in a task's memory: the
//! group's labels, its dictionary of features, and its blocks, whose columns index that dictionary.

use std::io::BufReader;

use anyhow::{Result, anyhow, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

use crate::data::block_codec::{
    decode_block, encode_block, read_ids, read_integers, write_ids, write_integers,
};
use crate::data::{Block, Labels};
use crate::io::Source;
use crate::io::stream::open_stream;
use crate::mapreduce::{BinaryRecords, Emit, RecordFormat};
use crate::training::lr::statistics::IndexedGroup;

// The first byte of each record's key.
const LABELS: u8 = 0;
const DICTIONARY: u8 = 1;
const BLOCK: u8 = 2;
/// Bounds the length of a line.
const MAX_IDS_PER_RECORD: usize = 1 << 18;

#[derive(Default)]
pub struct StoredGroup {
    /// Ascending.
    pub ids: Vec<u64>,
    /// The column of each id, from 1.
    pub columns: Vec<u32>,
    pub blocks: Vec<Block>,
}

/// The key is `prefix` and the checksum of `value`.
pub fn emit_checked(prefix: &[u8], value: &[u8], emit: Emit) -> Result<()> {
    emit(&[prefix, &xxh3_64(value).to_le_bytes()].concat(), value)
}

/// The decoders trust their input, so this must precede them.
pub fn verify_checksum(key: &[u8], value: &[u8]) -> Result<()> {
    ensure!(key.ends_with(&xxh3_64(value).to_le_bytes()), "the packed rows are corrupt");
    Ok(())
}

pub fn write_group(group: &IndexedGroup, emit: Emit) -> Result<()> {
    emit_checked(&[LABELS], &postcard::to_vec(&group.labels)?, emit)?;
    for columns in group.space.sort_indices_by_id().chunks(MAX_IDS_PER_RECORD) {
        let ids = columns.iter().map(|column| group.space.ids[*column as usize - 1]);
        let mut bytes = Vec::new();
        write_ids(&mut bytes, &Vec::from_iter(ids));
        write_integers(&mut bytes, columns);
        emit_checked(&[DICTIONARY], &bytes, emit)?;
    }
    group.blocks.iter().try_for_each(|block| emit_checked(&[BLOCK], &encode_block(block), emit))
}

/// Visits each group, with the targets that `labels` gives.
pub fn read_groups(
    source: &Source,
    labels: Labels,
    mut visit: impl FnMut(StoredGroup) -> Result<()>,
) -> Result<()> {
    let (mut group, mut stored_labels) = (StoredGroup::default(), labels);
    let mut finish =
        |group: StoredGroup| if group.blocks.is_empty() { Ok(()) } else { visit(group) };
    let reader = BufReader::with_capacity(1 << 18, open_stream(source)?);
    BinaryRecords::read_records(reader, &source.get_name(), &mut |key, mut value| {
        verify_checksum(key, value)?;
        match key[0] {
            LABELS => {
                stored_labels = postcard::from_bytes(value)?;
                finish(std::mem::take(&mut group))?;
            }
            DICTIONARY => {
                read_ids(&mut value, &mut group.ids);
                group.columns.extend(read_integers(&mut value));
            }
            BLOCK => {
                relabel_block(group.blocks.push_mut(decode_block(value)), stored_labels, labels)?
            }
            kind => bail!("the packed rows are corrupt: a record has the kind {kind}"),
        }
        Ok(())
    })?;
    finish(group)
}

/// A group of one class had to guess whether that is the positive one.
fn relabel_block(block: &mut Block, guessed: Labels, labels: Labels) -> Result<()> {
    let Labels::Classes { negative, positive } = guessed else { return Ok(()) };
    for target in block.targets.iter_mut().filter(|_| guessed != labels) {
        let label = if *target == 1.0 { positive } else { negative };
        *target = labels.to_target(label).map_err(|cause| anyhow!(cause))?;
    }
    Ok(())
}
