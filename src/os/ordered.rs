//! Formatting on all threads, and writing in order.

use std::collections::BTreeMap;
use std::io::Write;
use std::mem::DropGuard;
use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::Result;
use rayon::prelude::*;

/// Writes the text that `format` produces for each item. One batch is written while the next is
/// formatted.
pub fn write_in_order<T: Sync>(
    items: &[T],
    output: &mut (impl Write + Send),
    format: impl Fn(&T, &mut Vec<u8>) -> Result<()> + Sync,
) -> Result<()> {
    let buffer_pool = Mutex::new(Vec::new());
    let format_item = |item: &T| {
        let mut text: Vec<u8> = buffer_pool.lock().unwrap().pop().unwrap_or_default();
        text.clear();
        format(item, &mut text).map(|()| text)
    };
    let mut ready: Vec<Vec<u8>> = Vec::new();
    for batch in items.chunks(16 * rayon::current_num_threads()).chain([&[][..]]) {
        let (written, formatted) = rayon::join(
            || ready.iter().try_for_each(|text| output.write_all(text)),
            || batch.par_iter().with_max_len(1).map(format_item).collect::<Result<_>>(),
        );
        written?;
        buffer_pool.lock().unwrap().append(&mut std::mem::replace(&mut ready, formatted?));
    }
    Ok(())
}

/// Takes parts 0, 1, 2 … from several threads, and passes their messages on in that order. Threads
/// must start parts in ascending order.
pub struct OrderedSink<F> {
    state: Mutex<SinkState<F>>,
    state_changed: Condvar,
    budget_bytes: usize,
}

struct SinkState<F> {
    sink: F,
    current_index: usize,
    buffered_parts: BTreeMap<usize, BufferedPart>,
    buffered_bytes: usize,
    has_failed: bool,
}

#[derive(Default)]
struct BufferedPart {
    messages: Vec<Vec<u8>>,
    is_complete: bool,
}

impl<F: FnMut(&[u8]) -> Result<()>> OrderedSink<F> {
    /// Later parts are buffered up to `budget_bytes`, and then their threads wait.
    pub fn new(sink: F, budget_bytes: usize) -> Self {
        let (current_index, buffered_parts, buffered_bytes, has_failed) = Default::default();
        let state = SinkState { sink, current_index, buffered_parts, buffered_bytes, has_failed };
        Self { state: Mutex::new(state), state_changed: Condvar::new(), budget_bytes }
    }

    /// Once a part has failed, the messages of all others are dropped.
    pub fn write_part(
        &self,
        index: usize,
        produce: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let mut has_succeeded = DropGuard::new(false, |has_succeeded| {
            self.state.lock().unwrap_or_else(PoisonError::into_inner).has_failed |= !has_succeeded;
            self.state_changed.notify_all();
        });
        produce(&mut |message| self.write_message(index, message))?;
        self.state.lock().unwrap().complete_part(index)?;
        *has_succeeded = true;
        Ok(())
    }

    fn write_message(&self, index: usize, message: &[u8]) -> Result<()> {
        let must_wait = |state: &mut SinkState<F>| {
            let is_full = state.buffered_bytes > self.budget_bytes;
            is_full && index != state.current_index && !state.has_failed
        };
        let mut state =
            self.state_changed.wait_while(self.state.lock().unwrap(), must_wait).unwrap();
        if state.has_failed {
            return Ok(());
        } else if index == state.current_index {
            return (state.sink)(message);
        }
        state.buffered_bytes += message.len();
        state.buffered_parts.entry(index).or_default().messages.push(message.to_vec());
        Ok(())
    }
}

impl<F: FnMut(&[u8]) -> Result<()>> SinkState<F> {
    fn complete_part(&mut self, index: usize) -> Result<()> {
        self.buffered_parts.entry(index).or_default().is_complete = true;
        while let Some(part) = self.buffered_parts.remove(&self.current_index) {
            for message in part.messages {
                self.buffered_bytes -= message.len();
                (self.sink)(&message)?;
            }
            self.current_index += usize::from(part.is_complete);
        }
        Ok(())
    }
}
