//! The feature indices that solvers work with.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::id_map::IdMap;
use super::statistics::{DataStatistics, PowerSums};
use crate::encoding::entries::Entry;
use crate::encoding::packed;
use crate::linalg::Vector;

/// Index 0 is the intercept, and index i + 1 is feature `ids[i]`. Frequent features come first: their
/// weights then share cache lines, and form the leading block of a problem.
#[derive(Clone, Serialize, Deserialize)]
pub struct FeatureSpace {
    /// Without an intercept, column 0 is all zeros.
    pub has_intercept: bool,
    #[serde(with = "packed")]
    pub ids: Vec<u64>,
    /// What is subtracted from each of the leading columns, which are stored densely. The unpenalised
    /// intercept absorbs the shift, so the problem stays the same.
    pub centres: Vector,
}

impl FeatureSpace {
    /// Also returns the number of rows that have each feature index.
    pub fn new(statistics: &DataStatistics, intercept: bool) -> (Self, Vec<f64>) {
        let DataStatistics { feature_counts: counts, moments, last_blocks, .. } = statistics;
        let row_count = statistics.row_count as f64;
        let get_centre = |(id, count): &Entry| {
            let mean = moments.get(id).and_then(PowerSums::get_significant_mean);
            mean.filter(|_| intercept && *count >= 0.9 * row_count).unwrap_or(0.0)
        };
        let is_frequent =
            |(id, count): &Entry| 2.0 * count >= row_count && moments.contains_key(id);
        let frequent = counts.iter().filter(|feature| is_frequent(feature));
        let frequent_entries: f64 = frequent.map(|feature| feature.1).sum();
        // A few frequent features among many rare ones stay sparse, unless they need centring.
        let is_mostly_dense = frequent_entries >= 0.25 * statistics.count_entries();
        let is_dense = |feature: &Entry| {
            is_frequent(feature) && (is_mostly_dense || get_centre(feature) != 0.0)
        };
        // Dense columns keep the order of their ids, so that of two collinear ones the later is dropped.
        let dense: Vec<_> = counts.iter().copied().filter(is_dense).collect();
        // Equally frequent features are ordered by last block, so a pass reads weights in order.
        let get_key = |(index, feature): (usize, &Entry)| {
            let last_block = last_blocks.get(index).copied().unwrap_or(0);
            [!(feature.1 as u32), last_block, index as u32]
        };
        let sparse = counts.par_iter().enumerate().filter(|(_, feature)| !is_dense(feature));
        let mut keys: Vec<[u32; 3]> = sparse.map(get_key).collect();
        keys.par_sort_unstable_by_key(|key| {
            key.iter().fold(0, |all, x| all << 32 | u128::from(*x))
        });
        let sparse = keys.par_iter().map(|key| counts[key[2] as usize]);
        let (ids, mut counts): (_, Vec<_>) = dense.par_iter().copied().chain(sparse).unzip();
        counts.insert(0, row_count);
        let centres = [0.0].into_iter().chain(dense.iter().map(get_centre)).collect();
        (Self { has_intercept: intercept, ids, centres }, counts)
    }

    /// The same space without shifts, for sums that must be in the original coordinates.
    pub fn into_uncentred(self) -> Self {
        Self { centres: Vector::zeros(self.centres.len()), ..self }
    }

    pub fn is_centred(&self) -> bool {
        self.centres.iter().any(|centre| *centre != 0.0)
    }

    pub fn get_width(&self) -> usize {
        self.ids.len() + 1
    }

    /// The subspace of `indices`, which are ascending and include all the dense ones.
    pub fn select_indices(&self, indices: &[usize]) -> Self {
        let ids = indices[1..].iter().map(|index| self.ids[index - 1]).collect();
        Self { has_intercept: self.has_intercept, ids, centres: self.centres.clone() }
    }

    /// The feature indices in ascending order of their ids.
    pub fn sort_indices_by_id(&self) -> Vec<u32> {
        let mut pairs: Vec<(u64, u32)> = self.ids.iter().copied().zip(1..).collect();
        pairs.par_sort_unstable_by_key(|pair| pair.0);
        pairs.iter().map(|pair| pair.1).collect()
    }

    /// Maps ids to feature indices, and unknown ids to 0.
    pub fn build_index_map(&self) -> IdMap<u32> {
        self.ids.iter().copied().zip(1..).collect()
    }

    /// The intercept and the weights by ascending id, in the original coordinates.
    pub fn to_weights(&self, point: &[f64]) -> (f64, Vec<(u64, f64)>) {
        let mut weights: Vec<_> =
            self.ids.iter().copied().zip(point[1..].iter().copied()).collect();
        weights.par_sort_unstable_by_key(|weight| weight.0);
        (point[0] - self.compute_shift(point), weights)
    }

    /// The inverse of [`Self::to_weights`].
    pub fn build_point(&self, intercept: f64, weight: impl Fn(u64) -> f64) -> Vector {
        let mut point: Vec<f64> =
            [0.0].into_iter().chain(self.ids.iter().map(|id| weight(*id))).collect();
        point[0] = if self.has_intercept { intercept + self.compute_shift(&point) } else { 0.0 };
        point.into()
    }

    fn compute_shift(&self, point: &[f64]) -> f64 {
        self.centres.iter().zip(point).map(|(centre, weight)| centre * weight).sum()
    }
}
