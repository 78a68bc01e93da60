//! A mapper's input and output. In a streaming task the input is one split and there is one thread.

use std::sync::Mutex;

use anyhow::Result;

use super::{Emit, Output, RecordBuffer, Records, ShuffleSorter, TaskContext};
use crate::io::{Chunk, Input, InputFormat};

pub struct MapTask<'a, 'b> {
    pub context: &'a TaskContext,
    pub input: &'a Input,
    pub input_format: &'a dyn InputFormat,
    /// What [`super::Job::write_broadcast`] wrote. On a cluster it is a mapped file, so a task
    /// loads only the pages that it reads.
    pub broadcast: &'a [u8],
    pub output: MapOutput<'a, 'b>,
}

pub enum MapOutput<'a, 'b> {
    /// Records are written as they come.
    Unordered(Mutex<Output<'b>>),
    /// Each chunk's records are buffered until those of earlier chunks are written.
    Ordered(Mutex<Output<'b>>),
    /// The function reduces records that need no sort.
    Shuffled(&'a ShuffleSorter, &'a (dyn Fn(Records) -> Result<()> + Sync)),
}

impl MapTask<'_, '_> {
    /// Maps every chunk, on all threads. Each thread has its own state, and these are returned.
    pub fn map_chunks<S: Send>(
        &self,
        create_state: impl Fn() -> S + Sync,
        map: impl Fn(&mut S, &Chunk, Emit) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let (input, format) = (self.input, self.input_format);
        match &self.output {
            MapOutput::Unordered(output) => {
                let encode = output.lock().unwrap().get_encoder();
                let write = |bytes: &[u8]| output.lock().unwrap().write_encoded(bytes);
                let map_chunk = |(state, buffer): &mut (S, RecordBuffer), chunk: &Chunk| {
                    buffer.write_records(|emit| map(state, chunk, emit), write)
                };
                let create = || (create_state(), RecordBuffer::new(encode));
                let states = input.scan_chunks(format, create, map_chunk, Ok)?;
                Ok(states.into_iter().map(|(state, _)| state).collect())
            }
            MapOutput::Ordered(output) => {
                let encode = output.lock().unwrap().get_encoder();
                let map_chunk = |state: &mut S, chunk: &Chunk| {
                    let mut bytes = Vec::new();
                    map(state, chunk, &mut |key, value| {
                        encode(key, value, &mut bytes);
                        Ok(())
                    })?;
                    Ok(bytes)
                };
                let write = |bytes: Vec<u8>| output.lock().unwrap().write_encoded(&bytes);
                input.scan_chunks(format, create_state, map_chunk, write)
            }
            MapOutput::Shuffled(shuffle, _) => {
                let states = input.scan_chunks(
                    format,
                    || (create_state(), shuffle.create_writer()),
                    |(state, writer), chunk| {
                        map(state, chunk, &mut |key, value| shuffle.push(writer, key, value))
                    },
                    Ok,
                )?;
                states.into_iter().map(|(state, writer)| writer.finish().map(|()| state)).collect()
            }
        }
    }

    /// Computes a value from each chunk on all threads, and consumes the values in input order.
    pub fn fold_chunks<S: Send, T: Send>(
        &self,
        create_state: impl Fn() -> S + Sync,
        compute: impl Fn(&mut S, &Chunk) -> Result<T> + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Vec<S>> {
        self.input.scan_chunks(self.input_format, create_state, compute, consume)
    }

    /// Emits records that belong to no single chunk. Not for use inside [`Self::map_chunks`].
    pub fn emit_records(&self, produce: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
        match &self.output {
            MapOutput::Unordered(output) | MapOutput::Ordered(output) => {
                output.lock().unwrap().write_records(produce)
            }
            MapOutput::Shuffled(shuffle, _) => shuffle.write_records(produce),
        }
    }

    /// Emits this mapper's last records, in an order that the reducer accepts. If they are the
    /// job's only records, `threads` gives them to one reducer unsorted.
    pub fn emit_grouped_records(&self, produce: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
        match &self.output {
            MapOutput::Shuffled(shuffle, reduce) if shuffle.is_empty() => {
                reduce(Records::new(produce))
            }
            _ => self.emit_records(produce),
        }
    }
}
