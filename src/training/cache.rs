//! Rows that are parsed once and cached in the driver, so that a solver's round needs no job.
//! Past the memory budget they are packed, and spill to disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Result;
use rayon::prelude::*;

use super::layout::DatasetLayout;
use super::linear::TrainOptions;
use super::linear::shard_set::estimate_sharding_bytes;
use crate::data::loader_pool::LoaderPool;
use crate::data::packed_block::PackedBlock;
use crate::data::{Block, BlockLoader};
use crate::engine::{Dataset, Engine};
use crate::features::fit::number_table::{NumberEncoder, NumberTable};
use crate::io::{Chunk, Input, Rows};
use crate::os::console;
use crate::os::memory::{Budget, format_size, release_freed_memory, reuse_large_allocations};
use crate::os::spill::SpillFile;

/// The rest of the budget is for buffers, and for pages that are not yet written to disk.
const USABLE_FRACTION: f64 = 0.85;
/// The part of the budget that the sums of more than two shards of packed rows may take.
const SHARD_FRACTION: f64 = 0.2;

pub struct RowCache {
    pub folds: CachedFolds,
    pub layout: DatasetLayout,
    /// How many folds the budget allows to be fitted at a time.
    pub max_concurrent_fits: usize,
    pub parse_seconds: f64,
    /// The time from parsed rows to blocks.
    pub index_seconds: f64,
}

/// The blocks of each fold. Without cross-validation there is one fold.
pub enum CachedFolds {
    Unpacked(Vec<Vec<Block>>),
    Packed { folds: Vec<Vec<PackedBlock>>, caches_derivatives: bool, max_shard_count: usize },
}

pub struct CacheBuilder<'a> {
    pub input: Input,
    options: &'a TrainOptions,
    budget: &'a Budget,
    usable_bytes: usize,
    start_time: Instant,
    /// For blocks whose features have no indices yet.
    spill_file: Arc<SpillFile>,
    is_full: AtomicBool,
}

impl<'a> CacheBuilder<'a> {
    /// Returns `None` if only jobs can read `input`. Refuses `options` that need a cache then.
    pub fn new(
        engine: &'a Engine,
        input: &Dataset,
        options: &'a TrainOptions,
    ) -> Result<Option<Self>> {
        let input = engine.get_local_input(input);
        options.validate(input.is_none())?;
        Ok(input.map(|input| Self {
            input,
            options,
            budget: &engine.budget,
            usable_bytes: engine.budget.scale(USABLE_FRACTION).bytes,
            start_time: Instant::now(),
            spill_file: Arc::new(SpillFile::new(&engine.budget.spill_directory)),
            is_full: AtomicBool::new(false),
        }))
    }

    /// Caches all rows as one fold. `numbers` are those rows, if the pass for statistics retained them.
    pub fn load_rows(self, numbers: Option<NumberTable>) -> Result<RowCache> {
        reuse_large_allocations();
        if let Some(loaders) = numbers.and_then(|numbers| self.load_numbers(numbers)) {
            return self.finish(loaders, 1);
        }
        let format = &self.options.format;
        // Blocks take at least about a third of the size of their text.
        let expected_bytes = (self.input.get_stored_bytes() as usize / 3).min(self.usable_bytes);
        let pool = LoaderPool::new(self.options.get_known_labels().is_none(), expected_bytes);
        let load_chunk = |rows: &mut Rows, chunk: &Chunk| {
            format.parse(chunk, rows)?;
            pool.with_loader(|loader, other_bytes| {
                let result = loader.add_rows(chunk.get_position(), rows);
                result.map_err(|error| chunk.locate_error(error))?;
                self.spill_if_full(std::slice::from_mut(loader), other_bytes)
            })
        };
        self.input.scan_chunks(format, Rows::default, load_chunk, Ok)?;
        self.finish(pool.into_loaders(), 1)
    }

    /// `None` if the input must be read again: for another encoding, or for the line of a bad label.
    fn load_numbers(&self, NumberTable { names, chunks }: NumberTable) -> Option<Vec<BlockLoader>> {
        let encoder = NumberEncoder::new(self.options.format.as_table()?, &names)?;
        let group_size = chunks.len().div_ceil(rayon::current_num_threads()).max(1);
        let loaders = chunks.into_par_iter().chunks(group_size).map(|chunks| {
            let loader = BlockLoader::new(self.options.get_known_labels().is_none());
            let mut loader = loader.with_dense_ids(encoder.ids.clone());
            for mut chunk in chunks {
                encoder.encode_chunk(&mut chunk);
                loader.add_dense_rows(chunk.position, &chunk.rows, chunk.dense).ok()?;
            }
            Some(loader)
        });
        loaders.collect()
    }

    /// Other loaders need `other_bytes`. Once the budget is full, all later blocks spill.
    pub fn spill_if_full(&self, loaders: &mut [BlockLoader], other_bytes: usize) -> Result<()> {
        let bytes: usize = loaders.iter().map(BlockLoader::estimate_peak_bytes).sum();
        if self.is_full.load(Relaxed) || bytes + other_bytes > self.usable_bytes {
            self.spill_blocks(loaders)?;
        }
        Ok(())
    }

    fn spill_blocks(&self, loaders: &mut [BlockLoader]) -> Result<()> {
        self.options.solver.ensure_can_stream()?;
        self.is_full.store(true, Relaxed);
        loaders.iter_mut().try_for_each(|loader| loader.spill_blocks(&self.spill_file))
    }

    /// Frees what was spilled, before the input is read again.
    pub fn clear(&mut self) {
        self.spill_file = Arc::new(SpillFile::new(&self.budget.spill_directory));
        self.is_full = AtomicBool::new(false);
    }

    /// Each fold has an equal number of consecutive `loaders`.
    pub fn finish(self, mut loaders: Vec<BlockLoader>, fold_count: usize) -> Result<RowCache> {
        let (options, parse_seconds) = (self.options, self.start_time.elapsed().as_secs_f64());
        let has_spilled = self.is_full.load(Relaxed);
        if has_spilled {
            self.spill_blocks(&mut loaders)?;
        }
        // Each thread's parsing buffers would otherwise stay resident beside the solver's.
        release_freed_memory();
        let layout = options.create_layout(&BlockLoader::compute_statistics(&loaders)?)?;
        let block_bytes: usize = loaders.iter().map(BlockLoader::measure_block_bytes).sum();
        let derivative_bytes = size_of::<f64>() * layout.get_row_count() as usize;
        let (problem, thread_count) =
            (options.create_problem(&layout), rayon::current_num_threads());
        let estimate_bytes =
            |shard_count| options.solver.estimate_memory_bytes(&problem, shard_count);
        let base_bytes = estimate_bytes(thread_count.min(2));
        let solver_bytes = base_bytes + estimate_sharding_bytes(&layout, block_bytes);
        let fits_budget = |fit_count: &usize| {
            let solver_count = thread_count.min(*fit_count);
            block_bytes + solver_count * (solver_bytes + derivative_bytes) <= self.usable_bytes
        };
        let max_concurrent_fits =
            (1..=fold_count).rfind(fits_budget).filter(|_| !has_spilled).unwrap_or(1);
        let free_bytes = self.usable_bytes.saturating_sub(solver_bytes);
        // If one solver alone fills the budget, spilling a few rows would save nothing.
        let max_bytes = free_bytes.max(self.budget.bytes / 8);
        let folds = if !has_spilled && block_bytes + derivative_bytes <= max_bytes {
            CachedFolds::Unpacked(finish_folds(loaders, fold_count, |loaders| {
                BlockLoader::build_blocks(loaders, &layout.space, layout.labels)
            })?)
        } else {
            self.spill_blocks(&mut loaders)?;
            console::print_info(format_args!(
                "the rows and the solver exceed --memory {}, so each round reads packed rows from disk",
                format_size(self.budget.bytes)
            ));
            let max_solver_bytes = base_bytes + self.budget.scale(SHARD_FRACTION).bytes;
            let max_shard_count = (1..=thread_count)
                .rfind(|shard_count| estimate_bytes(*shard_count) <= max_solver_bytes)
                .unwrap_or(1);
            let free_bytes = self.usable_bytes.saturating_sub(estimate_bytes(max_shard_count));
            let row_bytes = free_bytes.checked_sub(derivative_bytes);
            let fraction = row_bytes.unwrap_or(free_bytes) as f64 / block_bytes as f64;
            let folds = self.pack_folds(loaders, fold_count, &layout, fraction)?;
            CachedFolds::Packed { folds, caches_derivatives: row_bytes.is_some(), max_shard_count }
        };
        let index_seconds = self.start_time.elapsed().as_secs_f64() - parse_seconds;
        Ok(RowCache { folds, layout, max_concurrent_fits, parse_seconds, index_seconds })
    }

    /// Packed blocks stay in memory up to `resident_fraction` of the unpacked size. They are
    /// interleaved with the spilled ones, so that the disk reads while they are summed.
    fn pack_folds(
        &self,
        loaders: Vec<BlockLoader>,
        fold_count: usize,
        layout: &DatasetLayout,
        resident_fraction: f64,
    ) -> Result<Vec<Vec<PackedBlock>>> {
        release_freed_memory();
        let file = Arc::new(SpillFile::new(&self.budget.spill_directory));
        let free_bytes = AtomicUsize::new(0);
        let reserve =
            |bytes| free_bytes.try_update(Relaxed, Relaxed, |free| free.checked_sub(bytes)).is_ok();
        let pack = |block: Block| {
            free_bytes
                .fetch_add((resident_fraction * block.measure_bytes() as f64) as usize, Relaxed);
            PackedBlock::new(&block, &file, reserve)
        };
        finish_folds(loaders, fold_count, |loaders| {
            BlockLoader::build_blocks_with(loaders, &layout.space, layout.labels, pack)
        })
        .inspect(|_| release_freed_memory())
    }
}

fn finish_folds<B>(
    loaders: Vec<BlockLoader>,
    fold_count: usize,
    finish: impl Fn(Vec<BlockLoader>) -> Result<Vec<B>>,
) -> Result<Vec<Vec<B>>> {
    let (loaders_per_fold, mut loaders) = (loaders.len() / fold_count, loaders.into_iter());
    (0..fold_count).map(|_| finish(loaders.by_ref().take(loaders_per_fold).collect())).collect()
}
