//! Evaluating a request on all threads, with work and memory that hardly grow with their number.
//!
//! Each shard sums the frequent features privately. Rare features and large Hessians are summed
//! afterwards, by threads that each own a part of the result. Every sum has a fixed order, which
//! depends neither on which thread finishes first nor on whether the rows are packed.

use anyhow::Result;
use rayon::prelude::*;

use crate::data::Block;
use crate::data::gram::partition_columns;
use crate::data::packed_block::BlockSource;
use crate::data::rare_entries::RareEntries;
use crate::data::sparse::MAX_CACHED_WIDTH;
use crate::linalg::vector::{add_vectors, extend_with_zeros};
use crate::loss::WeightedLoss;
use crate::os::threads::count_useful_threads;
use crate::solver::{Evaluation, Request};
use crate::training::layout::DatasetLayout;
use crate::training::lr::{RowFactors, Shard};

/// Copies of an accumulator are made freely while the rows take this many times their memory.
const MIN_ROWS_TO_SUMS_RATIO: usize = 8;
/// The sums of this many features stay in a core's cache.
const CACHED_SUM_COUNT: usize = 1 << 15;
/// Each owner of a part of a Hessian reads all the rows that are summed into it.
const MAX_OWNERS_PER_HESSIAN: usize = 4;

pub struct ShardSet<'a, B> {
    shards: Vec<Shard<'a, B>>,
    /// The blocks of each shard.
    blocks: Vec<Vec<&'a B>>,
    /// How many shards have their sums in memory at a time.
    max_concurrent_shards: usize,
    read_error: Option<anyhow::Error>,
    row_bytes: usize,
    feature_counts: &'a [f64],
    /// The index of the first feature that shards do not sum, if there is one.
    first_rare: Option<usize>,
    /// For each shard, with `first_rare`.
    rare_entries: Vec<RareEntries>,
}

fn choose_shard_count(row_bytes: usize) -> usize {
    count_useful_threads(row_bytes, 200 << 10)
}

/// How many copies of an accumulator of `length` numbers are cheap.
fn count_affordable_copies(row_bytes: usize, length: usize) -> usize {
    (row_bytes / (MIN_ROWS_TO_SUMS_RATIO * size_of::<f64>() * length)).max(2)
}

fn find_first_rare(layout: &DatasetLayout, row_bytes: usize, shard_count: usize) -> Option<usize> {
    let (counts, dense_width) = (&layout.feature_counts, layout.space.centres.len());
    let sparse = &counts[dense_width..];
    // A feature in fewer rows than there are shards costs less to copy than to sum in every shard.
    let by_shard_count = (shard_count > count_affordable_copies(row_bytes, counts.len()))
        .then(|| sparse.partition_point(|count| *count >= shard_count as f64));
    // Sums by range miss the cache less on any number of threads, so a small copy is always worthwhile.
    let by_cache_size =
        (sparse.len() > 2 * MAX_CACHED_WIDTH).then_some(CACHED_SUM_COUNT).filter(|index| {
            let [frequent, rare] =
                [&sparse[..*index], &sparse[*index..]].map(|part| part.iter().sum::<f64>());
            rare <= 0.25 * frequent
        });
    let index = by_shard_count.into_iter().chain(by_cache_size).min()?;
    (index < sparse.len()).then_some(dense_width + index)
}

/// Roughly the memory that one fit on unpacked rows needs beyond that of two shards.
pub fn estimate_sharding_bytes(layout: &DatasetLayout, row_bytes: usize) -> usize {
    let (counts, shard_count) = (&layout.feature_counts, choose_shard_count(row_bytes));
    let first_rare = find_first_rare(layout, row_bytes, shard_count);
    let rare_bytes = first_rare
        .map_or(0.0, |first| 14.0 * counts[first..].iter().sum::<f64>() + 16.0 * counts[0]);
    rare_bytes as usize + 16 * shard_count.saturating_sub(2) * first_rare.unwrap_or(counts.len())
}

/// Consecutive parts of about equal size.
fn split_blocks<'a, B: BlockSource>(mut blocks: &[&'a B], part_count: usize) -> Vec<Vec<&'a B>> {
    let mut remaining_bytes = measure_blocks(blocks);
    let take_part = |remaining_count: usize| {
        let (end_bytes, mut length) = (remaining_bytes - remaining_bytes / remaining_count, 0);
        while remaining_bytes > end_bytes {
            remaining_bytes -= blocks[length].measure_bytes();
            length += 1;
        }
        blocks.split_off(..length).expect("the length is in range").to_vec()
    };
    (1..=part_count).rev().map(take_part).collect()
}

fn measure_blocks(blocks: &[&impl BlockSource]) -> usize {
    blocks.iter().map(|block| block.measure_bytes()).sum()
}

/// Short ranges balance the load of many threads. Long ones read the rows' factors more densely.
fn choose_range_length(shard_count: usize) -> usize {
    (2 * CACHED_SUM_COUNT / shard_count.clamp(2, 16)).next_power_of_two()
}

impl<'a> ShardSet<'a, Block> {
    pub fn from_unpacked(blocks: &[&'a Block], layout: &'a DatasetLayout) -> Self {
        let mut set = Self::new(blocks, layout, usize::MAX, true);
        let (shard_count, width) = (set.shards.len(), layout.feature_counts.len());
        set.first_rare = find_first_rare(layout, set.row_bytes, shard_count);
        if let Some(first_rare) = set.first_rare {
            let range_length = choose_range_length(shard_count);
            let copy =
                |blocks: &Vec<&Block>| RareEntries::new(blocks, first_rare..width, range_length);
            set.rare_entries = set.blocks.par_iter().map(copy).collect();
        }
        set
    }
}

impl<'a, B: BlockSource> ShardSet<'a, B> {
    /// Each shard sums all the features.
    pub fn new(
        blocks: &[&'a B],
        layout: &'a DatasetLayout,
        max_concurrent_shards: usize,
        caches_derivatives: bool,
    ) -> Self {
        let row_bytes = measure_blocks(blocks);
        let blocks = split_blocks(blocks, choose_shard_count(row_bytes));
        let mut shards = Vec::from_iter(blocks.iter().map(|blocks| Shard::new(blocks.clone())));
        shards.iter_mut().for_each(|shard| shard.caches_derivatives = caches_derivatives);
        Self {
            shards,
            blocks,
            max_concurrent_shards,
            read_error: None,
            row_bytes,
            feature_counts: &layout.feature_counts,
            first_rare: None,
            rare_entries: Vec::new(),
        }
    }

    /// The sums over all rows, without C or the penalty. The loss is NaN once a block could not be read.
    pub fn evaluate(&mut self, loss: &WeightedLoss, request: &Request) -> Evaluation {
        let matrix_count =
            count_affordable_copies(self.row_bytes, request.hessian_size.pow(2).max(1));
        if request.hessian_size == 0 || self.shards.len() <= matrix_count {
            return self.sum_shards(loss, request);
        }
        let mut total = self.sum_shards(loss, &Request { hessian_size: 0, ..request.clone() });
        match self.sum_hessian(loss, request, matrix_count) {
            Ok(hessian) => total.hessian = hessian,
            Err(error) => {
                (self.read_error, total.value) = (Some(error), f64::NAN);
                total.hessian = vec![0.0; request.hessian_size.pow(2)];
            }
        }
        total
    }

    /// Fails if a block could not be read.
    pub fn check_reads(self) -> Result<()> {
        let error = self.shards.into_iter().find_map(|shard| shard.read_error);
        error.or(self.read_error).map_or(Ok(()), Err)
    }

    fn sum_shards(&mut self, loss: &WeightedLoss, request: &Request) -> Evaluation {
        let (mut total, mut factors, first_rare) = (None, Vec::new(), self.first_rare);
        for shards in self.shards.chunks_mut(self.max_concurrent_shards) {
            let shards = shards.par_iter_mut().with_max_len(1);
            let (mut parts, row_factors): (Vec<_>, Vec<_>) =
                shards.map(|shard| shard.evaluate_frequent(loss, request, first_rare)).unzip();
            factors.extend(row_factors);
            let total: &mut Evaluation = total.get_or_insert_with(|| parts.remove(0));
            let parts = Vec::from_iter(parts.iter_mut().map(Evaluation::list_parts_mut));
            for (index, (.., sum)) in total.list_parts_mut().into_iter().enumerate() {
                add_vectors(sum, &Vec::from_iter(parts.iter().map(|part| &*part[index].2)));
            }
        }
        let mut total = total.expect("there is a shard");
        self.add_rare_sums::<1>(&mut total.gradient, &factors, |it| &it.gradient);
        self.add_rare_sums::<2>(&mut total.hessian_diagonal, &factors, |it| &it.hessian_diagonal);
        self.add_rare_sums::<1>(&mut total.product, &factors, |it| &it.product);
        self.add_rare_sums::<1>(&mut total.dual_change, &factors, |it| &it.dual_change);
        total
    }

    /// Extends `sums`, if they were requested, from the frequent features to all.
    fn add_rare_sums<const POWER: i32>(
        &self,
        sums: &mut Vec<f64>,
        factors: &[RowFactors],
        select: fn(&RowFactors) -> &[f64],
    ) {
        let Some(first_rare) = self.first_rare.filter(|_| !sums.is_empty()) else { return };
        let (length, rare_entries) = (choose_range_length(factors.len()), &self.rare_entries);
        *sums = extend_with_zeros(&sums[..first_rare], self.feature_counts.len());
        let ranges = sums[first_rare..].par_chunks_mut(length).enumerate().with_max_len(1);
        ranges.for_each(|(index, sums)| {
            let mut subtotals = vec![0.0; sums.len()];
            for (entries, factors) in rare_entries.iter().zip(factors) {
                entries.add_transposed_product::<POWER>(
                    index,
                    select(factors),
                    sums,
                    &mut subtotals,
                );
            }
        });
    }

    /// Divides the shards among `matrix_count` matrices, and each matrix among several owners.
    fn sum_hessian(
        &self,
        loss: &WeightedLoss,
        request: &Request,
        matrix_count: usize,
    ) -> Result<Vec<f64>> {
        let (size, group_size) = (request.hessian_size, self.blocks.len().div_ceil(matrix_count));
        let (counts, owner_count) =
            (&self.feature_counts[..size], group_size.min(MAX_OWNERS_PER_HESSIAN));
        let sum_group = |group: &[Vec<&B>]| -> Result<Vec<f64>> {
            let mut matrix = extend_with_zeros(&[], size * size);
            let parts = partition_columns(&mut matrix, counts, owner_count);
            parts.into_par_iter().try_for_each(|(columns, out)| {
                let mut shard = Shard::new(group.iter().flatten().copied());
                shard.add_hessian_columns(loss, request, columns, out);
                shard.read_error.map_or(Ok(()), Err)
            })?;
            Ok(matrix)
        };
        let mut total = None;
        for wave in self.blocks.chunks(group_size.saturating_mul(self.max_concurrent_shards)) {
            let mut matrices: Vec<_> =
                wave.par_chunks(group_size).map(sum_group).collect::<Result<_>>()?;
            let total: &mut Vec<f64> = total.get_or_insert_with(|| matrices.remove(0));
            add_vectors(total, &Vec::from_iter(matrices.iter().map(Vec::as_slice)));
        }
        Ok(total.expect("there is a shard"))
    }
}
