//! Streams of records, and where they end.

use anyhow::Result;

use crate::sort::record;

/// Records are passed on once this many bytes of them are buffered.
const FLUSH_BYTES: usize = 1 << 16;

/// Takes a key and a value.
pub type Emit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;
type SendEmit<'a> = &'a mut (dyn FnMut(&[u8], &[u8]) -> Result<()> + Send);
/// Appends a key and a value to a buffer.
pub type Encode = fn(&[u8], &[u8], &mut Vec<u8>);

/// A reducer's input.
pub struct Records<'a>(Box<dyn FnOnce(Emit) -> Result<()> + 'a>);

impl<'a> Records<'a> {
    pub fn new(produce: impl FnOnce(Emit) -> Result<()> + 'a) -> Self {
        Self(Box::new(produce))
    }

    pub fn for_each(self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        (self.0)(&mut visit)
    }
}

/// The consumer of a task's records. Threads encode in parallel, and write one at a time.
pub enum Output<'a> {
    Records(SendEmit<'a>),
    Bytes(Encode, &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send)),
}

impl Output<'_> {
    /// Each record as its lengths, its key and its value, which [`Self::unpack`] reads.
    pub const PACK: Encode = |key, value, bytes| record::push_record(bytes, key, value);

    pub fn unpack(bytes: &[u8], visit: Emit) -> Result<()> {
        let mut position = 0;
        while position < bytes.len() {
            let (key, value) = record::locate_record(bytes, position);
            position = value.end;
            visit(&bytes[key], &bytes[value])?;
        }
        Ok(())
    }

    pub fn get_encoder(&self) -> Encode {
        match self {
            Self::Records(_) => Self::PACK,
            Self::Bytes(encode, _) => *encode,
        }
    }

    /// Takes complete records that [`Self::get_encoder`] encoded.
    pub fn write_encoded(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Records(visit) => Self::unpack(bytes, visit),
            Self::Bytes(_, write) => write(bytes),
        }
    }

    pub fn write_records(&mut self, produce: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
        match self {
            Self::Records(visit) => produce(visit),
            Self::Bytes(encode, write) => RecordBuffer::new(*encode).write_records(produce, write),
        }
    }
}

pub struct RecordBuffer {
    encode: Encode,
    bytes: Vec<u8>,
}

impl RecordBuffer {
    pub fn new(encode: Encode) -> Self {
        Self { encode, bytes: Vec::new() }
    }

    /// Passes all that `produce` emits to `write`, encoded and in batches.
    pub fn write_records(
        &mut self,
        produce: impl FnOnce(Emit) -> Result<()>,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut flush = |bytes: &mut Vec<u8>| write(bytes).map(|()| bytes.clear());
        produce(&mut |key, value| {
            (self.encode)(key, value, &mut self.bytes);
            if self.bytes.len() < FLUSH_BYTES { Ok(()) } else { flush(&mut self.bytes) }
        })?;
        if self.bytes.is_empty() { Ok(()) } else { flush(&mut self.bytes) }
    }
}
