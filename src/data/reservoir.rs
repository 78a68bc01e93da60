//! Subsamples rows to fit a memory budget, with weights that keep every weighted sum unbiased.
//!
//! Sampling by threshold twice is the same as sampling once with the higher threshold. Rows with a
//! label above 0 are a stratum with its own threshold, so that rare clicks are retained.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::examples::{ExampleBatch, Examples, append_rows};
use super::sampling::sample_by_threshold;
use crate::io::Rows;

/// The approximate memory of a row, and of each of its features, while a learner works on it.
const ROW_BYTES: f64 = 150.0;
const FEATURE_BYTES: f64 = 40.0;
/// Subsampling fills this fraction of the budget, so that it is not needed again at once.
const LOAD_FACTOR: f64 = 0.8;

fn get_stratum(label: f64) -> usize {
    usize::from(label > 0.0)
}

/// The memory that rows need, by their weight.
#[derive(Default, Serialize, Deserialize)]
pub struct SizeHistogram {
    pub row_count: u64,
    /// For each stratum and binary exponent of the weight: bytes, and bytes times weight.
    strata: [BTreeMap<u16, [f64; 2]>; 2],
}

impl SizeHistogram {
    pub fn new(rows: &Rows) -> Self {
        let mut sizes = Self { row_count: rows.len() as u64, ..Self::default() };
        for (row, (label, weight)) in rows.labels.iter().zip(&rows.weights).enumerate() {
            let bytes = ROW_BYTES + FEATURE_BYTES * rows.get_range(row).len() as f64;
            let exponent = (weight.to_bits() >> 52) as u16;
            sizes.add_bucket(get_stratum(*label), (exponent, [bytes, bytes * weight]));
        }
        sizes
    }

    fn add_bucket(&mut self, stratum: usize, (exponent, [bytes, weighted]): (u16, [f64; 2])) {
        let bucket = self.strata[stratum].entry(exponent).or_default();
        *bucket = [bucket[0] + bytes, bucket[1] + weighted];
    }

    pub fn add_histogram(&mut self, other: Self) {
        self.row_count += other.row_count;
        for (stratum, buckets) in other.strata.into_iter().enumerate() {
            buckets.into_iter().for_each(|bucket| self.add_bucket(stratum, bucket));
        }
    }

    /// The expected size of a stratum's sample.
    fn estimate_bytes(&self, stratum: usize, threshold: f64) -> f64 {
        let buckets = self.strata[stratum].values();
        buckets.map(|[bytes, weighted]| bytes.min(weighted / threshold)).sum()
    }

    fn is_within_budget(&self, Thresholds([first, second]): Thresholds, bytes: usize) -> bool {
        self.estimate_bytes(0, first) + self.estimate_bytes(1, second) <= bytes as f64
    }

    /// The smaller stratum is not subsampled if it needs at most half of the capacity.
    pub fn find_thresholds(&self, budget_bytes: usize) -> Thresholds {
        if self.is_within_budget(Thresholds::default(), budget_bytes) {
            return Thresholds::default();
        }
        let capacity = LOAD_FACTOR * budget_bytes as f64;
        Thresholds([0, 1].map(|stratum| {
            let capacity = (capacity - self.estimate_bytes(1 - stratum, 0.0)).max(capacity / 2.0);
            let fits = |bits| self.estimate_bytes(stratum, f64::from_bits(bits)) <= capacity;
            // Positive numbers sort as their bits do.
            let (mut low, mut high) = (0, if fits(0) { 0 } else { f64::MAX.to_bits() });
            while high - low > 1 {
                let middle = u64::midpoint(low, high);
                (low, high) = if fits(middle) { (low, middle) } else { (middle, high) };
            }
            f64::from_bits(high)
        }))
    }
}

/// One for each stratum. The default selects every row.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Thresholds([f64; 2]);

impl Thresholds {
    /// Replaces the contents of `sample`.
    pub fn sample_rows(self, rows: &Rows, random: &mut fastrand::Rng, sample: &mut Rows) {
        let get_weight = |row: usize| {
            let threshold = self.0[get_stratum(rows.labels[row])];
            sample_by_threshold(random.f64(), rows.weights[row], threshold)
        };
        sample.clear();
        append_rows(rows, get_weight, |_| true, sample);
    }
}

/// Takes any number of rows, and retains as many as fit in its budget.
pub struct Reservoir {
    budget_bytes: usize,
    /// Of all rows that were added.
    pub sizes: SizeHistogram,
    thresholds: Thresholds,
    random: fastrand::Rng,
    /// Each with its position in the input.
    batches: Vec<([u64; 3], ExampleBatch)>,
}

impl Reservoir {
    pub fn new(budget_bytes: usize, seed: u64) -> Self {
        let (sizes, thresholds, batches) = Default::default();
        Self { budget_bytes, sizes, thresholds, random: fastrand::Rng::with_seed(seed), batches }
    }

    pub fn add_batch(&mut self, position: [u64; 3], batch: ExampleBatch, sizes: SizeHistogram) {
        self.sizes.add_histogram(sizes);
        self.batches.push((position, batch));
        if !self.sizes.is_within_budget(self.thresholds, self.budget_bytes) {
            let Thresholds(required) = self.sizes.find_thresholds(self.budget_bytes);
            self.thresholds.0 = [0, 1].map(|index| required[index].max(self.thresholds.0[index]));
            self.subsample_batches(0);
        } else if self.thresholds != Thresholds::default() {
            self.subsample_batches(self.batches.len() - 1);
        }
    }

    fn subsample_batches(&mut self, first_batch: usize) {
        let (mut rows, mut sample) = Default::default();
        for (_, batch) in &mut self.batches[first_batch..] {
            batch.unpack(&mut rows);
            self.thresholds.sample_rows(&rows, &mut self.random, &mut sample);
            *batch = ExampleBatch::new(&sample);
        }
        if first_batch == 0 {
            self.batches.retain(|(_, batch)| batch.get_row_count() > 0);
        }
    }

    /// The rows in input order, with their labels as they were read.
    pub fn into_examples(mut self) -> Examples {
        self.batches.sort_by_key(|(position, _)| *position);
        Examples { batches: self.batches.into_iter().map(|(_, batch)| batch).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::rows::RowMetadata;

    #[test]
    fn a_sample_fits_and_keeps_the_total_weight_and_every_rare_positive() {
        let (mut reservoir, mut total) = (Reservoir::new(5000 * ROW_BYTES as usize, 1), 0.0);
        for position in 0..100 {
            let mut rows = Rows::default();
            for line in 0..500 {
                let weight = if line == 7 { 1e3 } else { 1.0 + (line % 3) as f64 };
                rows.end_row(RowMetadata {
                    label: f64::from(line == 0),
                    weight,
                    offset: 0.0,
                    line,
                });
                total += weight;
            }
            reservoir.add_batch(
                [position, 0, 0],
                ExampleBatch::new(&rows),
                SizeHistogram::new(&rows),
            );
        }
        let sample = reservoir.into_examples();
        assert!((3500..5200).contains(&sample.count_rows()), "{} rows", sample.count_rows());
        assert_eq!(sample.collect_column(|batch| &batch.labels).iter().sum::<f64>(), 100.0);
        let weight: f64 = sample.collect_column(|batch| &batch.weights).iter().sum();
        assert!((weight / total - 1.0).abs() < 0.025, "{weight} for {total}");
    }
}
