//! Assigning rows to folds. A row's fold depends only on the rows before it in the input, so it is
//! the same on every engine and however the input is split.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::data::duplicates::{Duplicates, RepeatCounter, hash_features};
use crate::data::labels::{ClassCounts, check_labels};
use crate::data::{BlockLoader, Labels};
use crate::features::RowFormat;
use crate::io::rows::RowMetadata;
use crate::io::{Input, Rows};

/// Groups whose hashes are equal modulo this share a fold, which bounds the assigner's size.
const BUCKET_COUNT: u64 = 1 << 14;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FoldAssigner {
    pub fold_count: usize,
    pub seed: u64,
    /// Absent if labels are two classes.
    pub labels: Option<Labels>,
    /// Whether a row's group is its fold of target encoding, which maps to `group % fold_count`.
    pub has_encoding_folds: bool,
    /// The feature vectors whose rows share a fold, where rows have no groups.
    pub duplicates: Duplicates,
    /// The number of rows of each class so far.
    pub class_counts: BTreeMap<u64, u64>,
    /// The buckets of groups, ranked by first occurrence.
    pub bucket_ranks: BTreeMap<u64, u64>,
}

impl FoldAssigner {
    /// Round-robin over ranks. Each cycle starts at a random fold, in case the input is periodic.
    fn get_fold(&self, rank: u64, class: u64) -> usize {
        let count = self.fold_count as u64;
        let hash = xxh3_64_with_seed(bytemuck::bytes_of(&[rank / count, class]), self.seed);
        ((hash % count + rank) % count) as usize
    }

    pub fn rank_bucket(&mut self, bucket: u64) -> u64 {
        let next_rank = self.bucket_ranks.len() as u64;
        *self.bucket_ranks.entry(bucket).or_insert(next_rank)
    }

    /// Takes the next row of the input.
    fn assign_fold(&mut self, rows: &Rows, row: usize) -> usize {
        let class = match self.labels {
            Some(Labels::Numbers) => 0,
            Some(Labels::Rates) => u64::from(rows.labels[row] > 0.0),
            _ => (rows.labels[row] + 0.0).to_bits(),
        };
        if self.duplicates != Duplicates::None
            && let Some(group) = self.duplicates.find_group(hash_features(rows, row))
        {
            return self.get_fold(group, 0);
        }
        match rows.groups.get(row) {
            Some(group) if self.has_encoding_folds => *group as usize % self.fold_count,
            Some(group) => {
                let rank = self.rank_bucket(group % BUCKET_COUNT);
                self.get_fold(rank, 0)
            }
            None => {
                let count = self.class_counts.entry(class).or_default();
                let rank = std::mem::replace(count, *count + 1);
                self.get_fold(rank, class)
            }
        }
    }

    /// Replaces the contents of `folds` with the next rows of the input.
    fn partition_rows(&mut self, rows: &Rows, folds: &mut [Rows]) {
        folds.iter_mut().for_each(Rows::clear);
        for row in 0..rows.len() {
            let fold = &mut folds[self.assign_fold(rows, row)];
            fold.ids.extend(&rows.ids[rows.get_range(row)]);
            fold.values.extend(&rows.values[rows.get_range(row)]);
            let (label, weight, offset) = (rows.labels[row], rows.weights[row], rows.offsets[row]);
            fold.end_row(RowMetadata { label, weight, offset, line: rows.lines[row] as usize });
        }
    }

    pub fn create_loaders(&self) -> Vec<BlockLoader> {
        (0..self.fold_count).map(|_| BlockLoader::new(self.labels.is_none())).collect()
    }
}

/// Parses `input` into a loader for each fold. `after_chunk` may spill or replace the loaders.
/// The counter is empty unless `counts_repeats`.
pub fn load_folds(
    input: &Input,
    format: &RowFormat,
    assigner: &mut FoldAssigner,
    counts_repeats: bool,
    mut after_chunk: impl FnMut(&mut Vec<BlockLoader>) -> Result<()> + Send,
) -> Result<(Vec<BlockLoader>, RepeatCounter)> {
    let (mut loaders, has_classes) = (assigner.create_loaders(), assigner.labels.is_none());
    let (mut folds, buffer_pool) = (vec![Rows::default(); loaders.len()], Mutex::new(Vec::new()));
    let states = input.scan_chunks(
        format,
        || (has_classes.then(ClassCounts::default), RepeatCounter::default()),
        |(classes, repeats), chunk| {
            let mut rows = buffer_pool.lock().unwrap().pop().unwrap_or_default();
            format.parse(chunk, &mut rows)?;
            if counts_repeats {
                repeats.add_rows(&rows);
            }
            // Here a bad label can still be reported with its file and line.
            check_labels(classes, &rows).map_err(|error| chunk.locate_error(error))?;
            Ok((chunk.get_position(), rows))
        },
        |(position, rows)| {
            assigner.partition_rows(&rows, &mut folds);
            buffer_pool.lock().unwrap().push(rows);
            for (loader, rows) in loaders.iter_mut().zip(&folds) {
                loader.add_rows(position, rows).map_err(|error| anyhow!(error.cause))?;
            }
            after_chunk(&mut loaders)
        },
    )?;
    let mut total = RepeatCounter::default();
    states.into_iter().for_each(|(_, repeats)| total.merge(repeats));
    Ok((loaders, total))
}
