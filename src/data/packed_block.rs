//! Compressed blocks, in memory or on disk, for inputs that exceed the memory budget.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::Block;
use super::block_codec::{decode_block, encode_block};
use crate::os::spill::SpillFile;

/// A block that may have to be read and decoded first.
pub trait BlockSource: Sync {
    fn load_block(&self) -> Result<Cow<'_, Block>>;

    /// The size of the decoded block.
    fn measure_bytes(&self) -> usize;

    /// Hints that the block will be read soon.
    fn prefetch_block(&self) {}
}

impl BlockSource for Block {
    fn load_block(&self) -> Result<Cow<'_, Block>> {
        Ok(Cow::Borrowed(self))
    }

    fn measure_bytes(&self) -> usize {
        self.measure_bytes()
    }
}

pub struct PackedBlock {
    decoded_bytes: usize,
    storage: Storage,
}

enum Storage {
    Cached(Box<[u8]>),
    Spilled(Arc<SpillFile>, Range<u64>),
}

impl PackedBlock {
    /// The block is spilled to `file` unless `try_reserve` grants its encoded size in bytes.
    pub fn new(
        block: &Block,
        file: &Arc<SpillFile>,
        try_reserve: impl FnOnce(usize) -> bool,
    ) -> Result<Self> {
        let bytes = encode_block(block);
        let storage = match try_reserve(bytes.len()) {
            true => Storage::Cached(bytes[..].into()),
            false => Storage::Spilled(file.clone(), file.append(&bytes)?),
        };
        Ok(Self { decoded_bytes: block.measure_bytes(), storage })
    }
}

impl BlockSource for PackedBlock {
    fn load_block(&self) -> Result<Cow<'_, Block>> {
        Ok(Cow::Owned(match &self.storage {
            Storage::Cached(bytes) => decode_block(bytes),
            Storage::Spilled(file, bytes) => decode_block(&file.read(bytes)?),
        }))
    }

    fn measure_bytes(&self) -> usize {
        self.decoded_bytes
    }

    fn prefetch_block(&self) {
        if let Storage::Spilled(file, bytes) = &self.storage {
            file.prefetch_range(bytes);
        }
    }
}
