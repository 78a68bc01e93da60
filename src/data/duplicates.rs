//! Distinguishes duplicated rows from independent observations that have the same features.
//!
//! Validation must keep the former together, or it rewards memorising them. It must spread the
//! latter, or a frequent feature vector is never seen on both sides. The labels tell which is
//! which: copies always agree, and independent observations disagree at a predictable rate.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use hashbrown::DefaultHashBuilder;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::encoding::packed;
use crate::io::Rows;

/// Up to 2^`RANK_BITS` distinct vectors are all counted; beyond that, a sample of them by hash.
const RANK_BITS: u32 = 16;
const MAX_SAMPLED_VECTORS: usize = 1 << RANK_BITS;
/// Rows are also counted in buckets, which reveal the frequent vectors that a sample misses.
const BUCKET_COUNT: usize = 1 << 14;
/// A table with at most `MAX_ENUMERATED_VECTORS` vectors that average `MIN_FREQUENT_ROWS` rows
/// enumerates its feature space, so new rows repeat the same vectors whatever their labels.
const MAX_ENUMERATED_VECTORS: usize = 256;
const MIN_FREQUENT_ROWS: u64 = 8;
/// A vector with more than this fraction of the rows would unbalance the folds.
const MAX_GROUP_FRACTION: f64 = 0.02;

/// Hashes the features and the offset of a row, but not its label or weight.
#[inline]
pub fn hash_features(rows: &Rows, row: usize) -> u64 {
    hash_entries(rows, row, rows.get_range(row))
}

/// [`hash_features`] of the features with ids below `id_limit`.
#[inline]
pub fn hash_features_below(rows: &Rows, row: usize, id_limit: u64) -> u64 {
    let range = rows.get_range(row);
    let count = rows.ids[range.clone()].partition_point(|id| *id < id_limit);
    hash_entries(rows, row, range.start..range.start + count)
}

#[inline]
fn hash_entries(rows: &Rows, row: usize, range: Range<usize>) -> u64 {
    let ids = xxh3_64(bytemuck::cast_slice(&rows.ids[range.clone()]));
    let seed = ids ^ (rows.offsets[row] + 0.0).to_bits();
    xxh3_64_with_seed(bytemuck::cast_slice(&rows.values[range]), seed)
}

fn get_bucket(hash: u64) -> usize {
    (hash >> RANK_BITS) as usize % BUCKET_COUNT
}

/// The rows of one feature vector.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct VectorCounts {
    row_count: u64,
    min_label: f64,
    min_label_row_count: u64,
    max_label: f64,
}

impl VectorCounts {
    fn add(&mut self, other: Self) {
        if other.min_label < self.min_label {
            (self.min_label, self.min_label_row_count) = (other.min_label, 0);
        }
        if other.min_label == self.min_label {
            self.min_label_row_count += other.min_label_row_count;
        }
        self.row_count += other.row_count;
        self.max_label = self.max_label.max(other.max_label);
    }
}

/// Counts of feature vectors in bounded memory. The order of rows and of merges has no effect.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RepeatCounter {
    /// `vectors` has the hashes with at least this many leading zeros.
    sampling_level: u32,
    vectors: HashMap<u64, VectorCounts, DefaultHashBuilder>,
    #[serde(with = "packed")]
    bucket_row_counts: Vec<u64>,
}

impl RepeatCounter {
    pub fn add_rows(&mut self, rows: &Rows) {
        (0..rows.len()).for_each(|row| self.add_row(hash_features(rows, row), rows.labels[row]));
    }

    #[inline]
    pub fn add_row(&mut self, hash: u64, label: f64) {
        self.bucket_row_counts.resize(BUCKET_COUNT, 0);
        self.bucket_row_counts[get_bucket(hash)] += 1;
        let (min_label, max_label) = (label + 0.0, label + 0.0);
        let counts = VectorCounts { row_count: 1, min_label, min_label_row_count: 1, max_label };
        self.add_vector(hash, counts);
    }

    #[inline]
    fn add_vector(&mut self, hash: u64, counts: VectorCounts) {
        if hash.leading_zeros() < self.sampling_level {
            return;
        }
        self.vectors.entry(hash).and_modify(|total| total.add(counts)).or_insert(counts);
        while self.vectors.len() > MAX_SAMPLED_VECTORS {
            self.raise_sampling_level(self.sampling_level + 1);
        }
    }

    fn raise_sampling_level(&mut self, level: u32) {
        if level > self.sampling_level {
            self.sampling_level = level;
            self.vectors.retain(|hash, _| hash.leading_zeros() >= level);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.bucket_row_counts.resize(BUCKET_COUNT, 0);
        let buckets = self.bucket_row_counts.iter_mut().zip(other.bucket_row_counts);
        buckets.for_each(|(total, row_count)| *total += row_count);
        self.raise_sampling_level(other.sampling_level);
        other.vectors.into_iter().for_each(|(hash, counts)| self.add_vector(hash, counts));
    }

    pub fn count_rows(&self) -> u64 {
        self.bucket_row_counts.iter().sum()
    }

    /// Estimates the fraction of the rows whose vector is repeated but is not in `duplicates`.
    pub fn estimate_independent_fraction(&self, duplicates: &Duplicates) -> f64 {
        let (mut repeated, mut total) = (0, 0);
        for (hash, counts) in &self.vectors {
            total += counts.row_count;
            if counts.row_count > 1 && duplicates.find_group(*hash).is_none() {
                repeated += counts.row_count;
            }
        }
        repeated as f64 / total.max(1) as f64
    }

    /// Vectors are stratified by their number of rows: 2, 3–4, 5–8 and so on. The strata below the
    /// first that looks independent are duplicates. A vector's own labels must not decide for it,
    /// or a held-out row would see its repeats only when they disagree with it.
    pub fn find_duplicates(&self) -> Duplicates {
        let (row_count, vector_count) = (self.count_rows(), self.vectors.len());
        if vector_count <= MAX_ENUMERATED_VECTORS
            && row_count >= MIN_FREQUENT_ROWS * vector_count as u64
        {
            return Duplicates::None;
        }
        let max_group_size = MIN_FREQUENT_ROWS.max((MAX_GROUP_FRACTION * row_count as f64) as u64);
        let mut repeated: Vec<_> = (self.vectors.iter().map(|(hash, counts)| (*hash, *counts)))
            .filter(|(_, counts)| (2..=max_group_size).contains(&counts.row_count))
            .collect();
        repeated.sort_unstable_by_key(|(hash, counts)| (counts.row_count, *hash));
        let get_stratum = |counts: &VectorCounts| counts.row_count.next_power_of_two();
        let strata = repeated.chunk_by(|a, b| get_stratum(&a.1) == get_stratum(&b.1));
        let duplicate_count =
            strata.take_while(|stratum| !is_independent(stratum)).map(<[_]>::len).sum();
        let (duplicated, independent) = repeated.split_at_mut(duplicate_count);
        if duplicated.is_empty() {
            Duplicates::None
        } else if self.sampling_level == 0 {
            Duplicates::rank_vectors(duplicated)
        } else {
            self.extrapolate_sample(duplicated, independent)
        }
    }

    /// A sample cannot list the duplicates, so all vectors but the frequent ones are grouped, or none.
    fn extrapolate_sample(&self, duplicated: &[Vector], independent: &[Vector]) -> Duplicates {
        let max_group_size = duplicated.last().map_or(0, |(_, counts)| counts.row_count);
        let max_bucket_size = 2 * self.count_rows() / BUCKET_COUNT as u64 + 8 * max_group_size;
        let is_frequent = |bucket: usize| self.bucket_row_counts[bucket] > max_bucket_size;
        let count_grouped_rows = |vectors: &[Vector]| -> u64 {
            let grouped = vectors.iter().filter(|(hash, _)| !is_frequent(get_bucket(*hash)));
            grouped.map(|(_, counts)| counts.row_count).sum()
        };
        // Grouping many independent rows for the sake of a few duplicates would do more harm.
        if 3 * count_grouped_rows(duplicated) <= count_grouped_rows(independent) {
            return Duplicates::None;
        }
        let frequent_buckets = (0..BUCKET_COUNT).filter(|bucket| is_frequent(*bucket)).collect();
        Duplicates::AllExcept { frequent_buckets }
    }
}

type Vector = (u64, VectorCounts);

/// With label frequencies p, a vector of m independent rows has several labels with probability
/// 1 − Σ pᵐ. Informative features lower that, so 1/m of it is required.
fn is_independent(stratum: &[Vector]) -> bool {
    let mut label_row_counts = BTreeMap::<u64, u64>::new();
    for (_, counts) in stratum {
        *label_row_counts.entry(counts.min_label.to_bits()).or_default() +=
            counts.min_label_row_count;
        *label_row_counts.entry(counts.max_label.to_bits()).or_default() +=
            counts.row_count - counts.min_label_row_count;
    }
    let row_count = label_row_counts.values().sum::<u64>() as f64;
    let mean_size = row_count / stratum.len() as f64;
    let agreement: f64 =
        label_row_counts.values().map(|count| (*count as f64 / row_count).powf(mean_size)).sum();
    let mixed_count = stratum.iter().filter(|(_, it)| it.min_label < it.max_label).count();
    mixed_count > 0 && mixed_count as f64 * mean_size > (1.0 - agreement) * stratum.len() as f64
}

/// The feature vectors whose rows must stay on one side of every split.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Duplicates {
    #[default]
    None,
    /// Ascending hashes, each with its rank by label in its low `RANK_BITS`.
    Listed(#[serde(with = "packed")] Vec<u64>),
    /// Every vector outside these ascending buckets.
    AllExcept { frequent_buckets: Vec<usize> },
}

impl Duplicates {
    fn rank_vectors(vectors: &mut [Vector]) -> Self {
        vectors.sort_by(|a, b| a.1.max_label.total_cmp(&b.1.max_label));
        let ranked = vectors.iter().zip(0..);
        let mut entries: Vec<u64> =
            ranked.map(|((hash, _), rank)| hash >> RANK_BITS << RANK_BITS | rank).collect();
        entries.sort_unstable();
        Self::Listed(entries)
    }

    /// Returns the index of the vector's group, or `None` if its rows are independent. Listed
    /// groups have consecutive indices within a class, so that folds can be stratified.
    #[inline]
    pub fn find_group(&self, hash: u64) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Listed(entries) => entries
                .binary_search_by_key(&(hash >> RANK_BITS), |entry| entry >> RANK_BITS)
                .ok()
                .map(|index| entries[index] % (1 << RANK_BITS)),
            Self::AllExcept { frequent_buckets } => frequent_buckets
                .binary_search(&get_bucket(hash))
                .is_err()
                .then_some(hash >> RANK_BITS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_id(id: u64) -> u64 {
        xxh3_64(&id.to_le_bytes())
    }

    /// `size` rows for each id, with one label each if `are_copies`.
    fn generate_rows(ids: Range<u64>, size: usize, are_copies: bool) -> Vec<(u64, f64)> {
        let mut random = fastrand::Rng::with_seed(ids.start);
        let mut rows = Vec::new();
        for id in ids {
            let first_label = random.f64() < 0.2;
            for _ in 0..size {
                let label = if are_copies { first_label } else { random.f64() < 0.2 };
                rows.push((hash_id(id), f64::from(label)));
            }
        }
        rows
    }

    fn count_repeats(rows: &[(u64, f64)]) -> RepeatCounter {
        let mut counter = RepeatCounter::default();
        rows.iter().for_each(|(hash, label)| counter.add_row(*hash, *label));
        counter
    }

    #[test]
    fn copies_are_grouped_and_independent_repeats_are_not() {
        for vector_count in [1000, 100_000] {
            for size in [2, 3, 12] {
                let find = |are_copies| {
                    count_repeats(&generate_rows(0..vector_count, size, are_copies))
                        .find_duplicates()
                };
                assert_eq!(find(false), Duplicates::None);
                let duplicates = find(true);
                assert!((0..vector_count).all(|id| duplicates.find_group(hash_id(id)).is_some()));
            }
        }
    }

    #[test]
    fn few_vectors_with_deterministic_labels_are_independent() {
        let counter = count_repeats(&generate_rows(0..100, 10, true));
        assert_eq!(counter.find_duplicates(), Duplicates::None);
    }

    #[test]
    fn frequent_vectors_beside_copies_are_independent_in_any_order() {
        for copy_count in [2000, 150_000] {
            let mut rows = generate_rows(0..20, 300, false);
            rows.extend(generate_rows(20..copy_count, 2, true));
            let duplicates = count_repeats(&rows).find_duplicates();
            let is_grouped = |id: &u64| duplicates.find_group(hash_id(*id)).is_some();
            assert_eq!((0..20).filter(is_grouped).count(), 0);
            assert!((20..copy_count).filter(is_grouped).count() as f64 > 0.98 * copy_count as f64);

            fastrand::Rng::with_seed(1).shuffle(&mut rows);
            let mut merged = RepeatCounter::default();
            rows.chunks(90_000).for_each(|shard| merged.merge(count_repeats(shard)));
            assert_eq!(merged.find_duplicates(), duplicates);
        }
    }
}
