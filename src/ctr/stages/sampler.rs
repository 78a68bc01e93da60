//! Importance sampling of the rows that the learners are fitted and tested on.

use serde::{Deserialize, Serialize};

use crate::ctr::features::{Row, Volume};
use crate::ctr::log::DailyTotals;
use crate::data::sampling::{draw_uniform, sample_by_threshold};

#[derive(Clone, Serialize, Deserialize)]
pub struct Sampler {
    pub test_from: i32,
    sample_size: usize,
    /// Before the test days and in them: the inclusion probability per row, impression and click.
    inclusion_rates: [[f64; 3]; 2],
}

impl Sampler {
    /// Samples about `sample_size` rows before `test_from`, and half as many from it on.
    pub fn new(days: &DailyTotals, test_from: i32, sample_size: usize) -> Self {
        let before = days.get_total_through(test_from - 1);
        let mut sampler = Self { test_from, sample_size, inclusion_rates: Default::default() };
        sampler.set_volumes([before, days.get_total() - before]);
        sampler
    }

    /// A third of the sample is spread evenly, a third by impressions, and a third by clicks.
    pub fn set_volumes(&mut self, [training, test]: [Volume; 2]) {
        let splits = [(training, self.sample_size), (test, self.sample_size.div_ceil(2))];
        self.inclusion_rates = splits.map(|(Volume { row_count, counts }, size)| {
            let totals = [row_count, counts.impressions, counts.clicks];
            let rates = totals.map(|total| size as f64 / 3.0 / total.max(1) as f64);
            if row_count <= size { [1.0, 0.0, 0.0] } else { rates }
        });
    }

    /// The inverse of the inclusion probability, or 0 if `row` is not sampled.
    pub fn compute_weight(&self, row: &Row) -> f32 {
        let [per_row, per_impression, per_click] =
            self.inclusion_rates[usize::from(row.day >= self.test_from)];
        let (impressions, clicks) = (row.counts.impressions as f64, row.counts.clicks as f64);
        let probability = per_row + per_impression * impressions + per_click * clicks;
        let uniform = draw_uniform(row.query, row.ad.wrapping_add(row.day as u64));
        let weight = sample_by_threshold(uniform, probability, 1.0).filter(|_| impressions > 0.0);
        weight.map_or(0.0, |weight| (weight / probability) as f32)
    }
}
