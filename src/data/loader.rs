//! Packs parsed rows into blocks, first with provisional and then with final feature indices.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use hashbrown::HashMap;
use rayon::prelude::*;

use super::feature_counts::FeatureCounts;
use super::labels::{ClassCounts, check_labels};
use super::layout::{build_block, build_provisional_block, finalise_layout};
use super::packed_block::{BlockSource, PackedBlock};
use super::{Block, DataStatistics, FeatureSpace, Labels};
use crate::io::{LineError, Rows};
use crate::os::spill::SpillFile;

pub const MAX_FEATURES: usize = 1 << 31;
/// The memory for counting and indexing one feature.
const BYTES_PER_FEATURE: usize = 100;
/// Centring needs only a rough mean, so moments come from this many evenly spaced blocks.
const SAMPLED_BLOCK_COUNT: usize = 8;
/// The approximate number of rows sampled from each of those blocks.
const SAMPLED_ROW_COUNT: usize = 128;
/// A spilled block is prefetched this many blocks before it is read.
pub const PREFETCH_BLOCK_COUNT: usize = 48;

/// Collects rows under provisional columns.
#[derive(Default)]
pub struct BlockLoader {
    /// Present when labels are classes.
    classes: Option<ClassCounts>,
    counts: FeatureCounts,
    /// The feature id of each dense column. Empty if it is the column's index.
    dense_ids: Vec<u64>,
    /// Each block's position in the input. The spilled blocks come first.
    positions: Vec<u64>,
    spilled: Vec<PackedBlock>,
    cached: Vec<Block>,
    cached_bytes: usize,
    /// The size of the spilled blocks when decoded.
    spilled_bytes: usize,
    row_count: u64,
    has_values: bool,
}

impl BlockLoader {
    pub fn new(labels_are_classes: bool) -> Self {
        Self { classes: labels_are_classes.then(ClassCounts::default), ..Self::default() }
    }

    /// For [`Self::add_dense_rows`] with columns of these feature ids. The id 0 has only zeros.
    pub fn with_dense_ids(self, dense_ids: Vec<u64>) -> Self {
        Self { dense_ids, ..self }
    }

    /// The final blocks are ordered by `position`.
    pub fn add_rows(&mut self, position: u64, rows: &Rows) -> Result<(), LineError> {
        self.add_dense_rows(position, rows, Vec::new())
    }

    /// The row-major `dense`, which may be empty, is added to the features of `rows`.
    pub fn add_dense_rows(
        &mut self,
        position: u64,
        rows: &Rows,
        dense: Vec<f64>,
    ) -> Result<(), LineError> {
        if rows.is_empty() {
            return Ok(());
        }
        check_labels(&mut self.classes, rows)?;
        if self.get_feature_count() + rows.ids.len() > MAX_FEATURES {
            return Err(rows.create_error(0, format!("the feature count exceeds {MAX_FEATURES}")));
        }
        // The key only orders equally rare features, so it may wrap. A position has its file's
        // index in its high bits.
        let key = ((position >> 36 << 18) as u32).wrapping_add(position as u32);
        let columns = self.counts.count_ids(&rows.ids, key);
        let block = if self.dense_ids.is_empty() {
            build_provisional_block(rows, columns)
        } else {
            self.counts.count_dense(&dense, &self.dense_ids, key);
            build_block(rows, Some(columns), dense)
        };
        self.has_values |= block.dense_width > 0 || block.sparse.has_values();
        self.row_count += rows.len() as u64;
        self.cached_bytes += block.measure_bytes();
        self.positions.push(position);
        self.cached.push(block);
        Ok(())
    }

    /// Moves the blocks that are in memory to `file`.
    pub fn spill_blocks(&mut self, file: &Arc<SpillFile>) -> Result<()> {
        for block in self.cached.drain(..) {
            self.spilled.push(PackedBlock::new(&block, file, |_| false)?);
        }
        self.spilled_bytes += std::mem::take(&mut self.cached_bytes);
        Ok(())
    }

    /// The number of rows so far that have the feature.
    pub fn get_frequency(&self, id: u64) -> u32 {
        self.counts.by_id.get(id).count
    }

    pub fn get_row_count(&self) -> u64 {
        self.row_count
    }

    /// The number of distinct features so far.
    pub fn get_feature_count(&self) -> usize {
        self.counts.distinct_count
    }

    /// The memory in use.
    pub fn measure_bytes(&self) -> usize {
        self.cached_bytes + self.measure_table_bytes()
    }

    /// The memory for the counts of features.
    pub fn measure_table_bytes(&self) -> usize {
        self.counts.by_id.measure_bytes()
    }

    /// The memory in use once the features are indexed.
    pub fn estimate_peak_bytes(&self) -> usize {
        self.measure_bytes() + BYTES_PER_FEATURE * self.get_feature_count()
    }

    /// The memory that all the blocks would take.
    pub fn measure_block_bytes(&self) -> usize {
        self.cached_bytes + self.spilled_bytes
    }

    fn iter_blocks(&self) -> impl Iterator<Item = (u64, &dyn BlockSource, &Self)> {
        let spilled = self.spilled.iter().map(|block| block as &dyn BlockSource);
        let blocks = spilled.chain(self.cached.iter().map(|block| block as _));
        self.positions.iter().zip(blocks).map(move |(position, block)| (*position, block, self))
    }

    /// The statistics of all rows, independent of how they were partitioned among `loaders`.
    pub fn compute_statistics(loaders: &[Self]) -> Result<DataStatistics> {
        let tables = Vec::from_iter(loaders.iter().map(|loader| &loader.counts));
        let (feature_counts, last_blocks) = FeatureCounts::merge_tables(&tables);
        let mut statistics = DataStatistics { feature_counts, last_blocks, ..Default::default() };
        for loader in loaders {
            statistics.row_count += loader.row_count;
            statistics.class_counts.merge(loader.classes.clone().unwrap_or_default())?;
        }
        let DataStatistics { row_count, feature_counts: counts, moments, .. } = &mut statistics;
        ensure!(counts.len() <= MAX_FEATURES, "the feature count exceeds {MAX_FEATURES}");
        if !loaders.iter().any(|loader| loader.has_values) {
            return Ok(statistics);
        }
        let frequent = counts.iter().filter(|(_, count)| 2.0 * count >= *row_count as f64);
        *moments = frequent.map(|(id, _)| (*id, Default::default())).collect();
        let mut blocks: Vec<_> = loaders.iter().flat_map(Self::iter_blocks).collect();
        blocks.sort_by_key(|(position, ..)| *position);
        let stride = blocks.len().div_ceil(SAMPLED_BLOCK_COUNT);
        for (_, block, loader) in blocks.iter().step_by(stride) {
            let find_column = |id: u64| loader.counts.by_id.find_index(id);
            let mut by_column: HashMap<u32, _> = moments
                .iter_mut()
                .filter_map(|(id, sums)| Some((find_column(*id)?, sums)))
                .collect();
            let block = block.load_block()?;
            let rows =
                (0..block.get_row_count()).step_by((block.get_row_count() / SAMPLED_ROW_COUNT) | 1);
            for (entry, (column, x)) in rows.flat_map(|row| block.iter_row(row).enumerate()) {
                let dense_id = loader.dense_ids.get(entry).filter(|_| entry < block.dense_width);
                let column = dense_id.map_or(Some(column as u32), |id| find_column(*id));
                if let Some(sums) =
                    column.filter(|_| x != 0.0).and_then(|it| by_column.get_mut(&it))
                {
                    sums.add([1.0, x, x * x]);
                }
            }
        }
        Ok(statistics)
    }

    /// The rows of all the loaders in `space`, with labels turned into targets.
    pub fn build_blocks(
        loaders: Vec<Self>,
        space: &FeatureSpace,
        labels: Labels,
    ) -> Result<Vec<Block>> {
        Self::build_blocks_with(loaders, space, labels, Ok)
    }

    /// The same, with each block passed through `store` as soon as it is ready.
    pub fn build_blocks_with<T: Send>(
        loaders: Vec<Self>,
        space: &FeatureSpace,
        labels: Labels,
        store: impl Fn(Block) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let indices = space.build_index_map();
        let finish_loader = |Self { counts, dense_ids, positions, spilled, cached, .. }| {
            let by_id = Vec::from_iter(dense_ids.iter().map(|id| indices.get(*id)));
            let dense_indices = if by_id.is_empty() { indices.as_direct_slice() } else { &by_id };
            let get_hashed_index = counts.into_hashed_index_map(&indices);
            let finish_block = |mut block: Block| {
                for target in &mut block.targets {
                    *target = labels.to_target(*target).map_err(|cause| anyhow!(cause))?;
                }
                block.sparse.remap_columns(indices.as_direct_slice(), &get_hashed_index);
                finalise_layout(&mut block, space, dense_indices);
                store(block)
            };
            let load_spilled = |index: usize| {
                spilled.get(index + PREFETCH_BLOCK_COUNT).inspect(|block| block.prefetch_block());
                finish_block(spilled[index].load_block()?.into_owned())
            };
            let loaded = (0..spilled.len()).into_par_iter().map(load_spilled);
            let stored = loaded.chain(cached.into_par_iter().map(finish_block));
            Ok(positions.into_iter().zip(stored.collect::<Result<Vec<T>>>()?))
        };
        // In parallel, so that each thread's heap is freed as quickly as it is refilled.
        let finished: Vec<_> = loaders.into_par_iter().map(finish_loader).collect::<Result<_>>()?;
        let mut blocks: Vec<_> = finished.into_iter().flatten().collect();
        blocks.sort_by_key(|(position, _)| *position);
        Ok(blocks.into_iter().map(|(_, block)| block).collect())
    }
}
