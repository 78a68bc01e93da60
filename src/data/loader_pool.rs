//! Loaders that the parsing threads share. Each has a table of all the features, so one for each
//! thread could take several times the memory of the rows.

use std::sync::{Condvar, Mutex};

use super::BlockLoader;

/// Another loader is added only while the rows take this many times the memory of the tables.
const MIN_ROWS_TO_TABLES_RATIO: usize = 8;

pub struct LoaderPool {
    labels_are_classes: bool,
    /// A lower estimate of the size of all the rows.
    expected_row_bytes: usize,
    state: Mutex<PoolState>,
    loader_returned: Condvar,
}

#[derive(Default)]
struct PoolState {
    idle: Vec<BlockLoader>,
    loader_count: usize,
    /// These two are sums over the loaders, as each was last returned.
    row_bytes: usize,
    total_bytes: usize,
    max_table_bytes: usize,
}

impl LoaderPool {
    pub fn new(labels_are_classes: bool, expected_row_bytes: usize) -> Self {
        let (state, loader_returned) = Default::default();
        Self { labels_are_classes, expected_row_bytes, state, loader_returned }
    }

    /// Waits for a loader, and passes it to `load` with the memory that the others need.
    pub fn with_loader<T>(&self, load: impl FnOnce(&mut BlockLoader, usize) -> T) -> T {
        let must_wait = |state: &mut PoolState| state.idle.is_empty() && !self.can_grow(state);
        let mut state =
            self.loader_returned.wait_while(self.state.lock().unwrap(), must_wait).unwrap();
        state.loader_count += usize::from(state.idle.is_empty());
        let loader = state.idle.pop().unwrap_or_else(|| BlockLoader::new(self.labels_are_classes));
        let (row_bytes, total_bytes) = (loader.measure_block_bytes(), loader.estimate_peak_bytes());
        let other_bytes = state.total_bytes - total_bytes;
        drop(state);
        // The guard also returns the loader after a panic, so that no thread waits forever.
        let mut loader = std::mem::DropGuard::new(loader, |loader| {
            let mut state = self.state.lock().unwrap();
            state.row_bytes = state.row_bytes - row_bytes + loader.measure_block_bytes();
            state.total_bytes = state.total_bytes - total_bytes + loader.estimate_peak_bytes();
            state.max_table_bytes = state.max_table_bytes.max(loader.measure_table_bytes());
            state.idle.push(loader);
            let can_grow = self.can_grow(&state);
            drop(state);
            match can_grow {
                true => self.loader_returned.notify_all(),
                false => self.loader_returned.notify_one(),
            }
        });
        load(&mut loader, other_bytes)
    }

    /// The size of a table is unknown until some rows are loaded.
    fn can_grow(&self, state: &PoolState) -> bool {
        let table_bytes = (state.loader_count + 1) * state.max_table_bytes;
        let row_bytes = state.row_bytes.max(self.expected_row_bytes);
        state.loader_count < 2
            || (state.row_bytes > 0 && MIN_ROWS_TO_TABLES_RATIO * table_bytes <= row_bytes)
    }

    pub fn into_loaders(self) -> Vec<BlockLoader> {
        self.state.into_inner().unwrap().idle
    }
}
