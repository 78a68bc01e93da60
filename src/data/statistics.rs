//! Statistics from one pass over the rows.

use std::collections::BTreeMap;

use super::labels::ClassCounts;
use crate::encoding::entries::Entry;

#[derive(Default)]
pub struct DataStatistics {
    pub row_count: u64,
    /// Empty unless labels are classes.
    pub class_counts: ClassCounts,
    /// The number of rows that have each feature, by ascending id.
    pub feature_counts: Vec<Entry>,
    /// For each of those, the key of the last block that has it. Empty if unknown.
    pub last_blocks: Vec<u32>,
    /// For the features that most rows have, unless all values are 1.
    pub moments: BTreeMap<u64, PowerSums>,
}

/// Σ1, Σx and Σx² over a sample of a feature's values.
#[derive(Clone, Copy, Default)]
pub struct PowerSums(pub [f64; 3]);

impl PowerSums {
    pub fn add(&mut self, other: [f64; 3]) {
        self.0 = std::array::from_fn(|power| self.0[power] + other[power]);
    }

    /// The mean, if it is more than two standard deviations from zero.
    pub fn get_significant_mean(&self) -> Option<f64> {
        let [count, sum, squares] = self.0;
        let mean = sum / count;
        (mean * mean > 0.8 * squares / count).then_some(mean)
    }
}

impl DataStatistics {
    /// The number of stored values.
    pub fn count_entries(&self) -> f64 {
        self.feature_counts.iter().map(|count| count.1).sum()
    }
}
