//! Additive smoothing of click rates: (clicks + k·prior)/(impressions + k), with pseudo-count k.
//!
//! The category is the prior of the store and of the query, and the query is the prior of the
//! category under it. These levels exclude the ad's own counts, so they predict every ad as if it
//! were new, and can be fitted on a log without new ads. Within a level, each window is the prior
//! of the next shorter one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::inputs::Formula;
use super::statistics::{LevelStatistics, RowStatistics};
use crate::ctr::features::{Counts, Level, PackedHistory, Row, WINDOW_COUNT, Window, WindowCounts};
use crate::loss::sigmoid;

/// Keeps log odds finite.
const MIN_RATE: f64 = 1e-9;

pub fn clamp_rate(rate: f64) -> f64 {
    rate.clamp(MIN_RATE, 1.0 - MIN_RATE)
}

pub fn smooth_rate(counts: Counts, prior: f64, pseudo_count: f64) -> f64 {
    let (impressions, clicks) = (counts.impressions as f64, counts.clicks as f64);
    clamp_rate((clicks + pseudo_count * prior) / (impressions + pseudo_count))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Smoothing {
    #[serde(rename = "overall")]
    pub overall_rate: f64,
    /// One for each window, longest first. An absent level keeps its prior.
    #[serde(rename = "strengths")]
    pub pseudo_counts: BTreeMap<Level, [f64; WINDOW_COUNT]>,
    /// The log odds of an ad, from its store and category.
    pub ad_prior: Formula,
    /// The log odds of a pair, from all but the history of its ad.
    pub pair_prior: Formula,
}

impl Smoothing {
    pub fn compute_statistics(&self, row: &Row) -> RowStatistics {
        let histories = PackedHistory::split_levels(&row.histories);
        let totals = histories.map(PackedHistory::sum_windows);
        let [ad, pair] = [Level::Ad, Level::Pair].map(|level| &totals[level as usize]);
        let has_impressions = |sums: &WindowCounts| sums[Window::Ever as usize].impressions > 0;
        // In a log without ads, a query is its own ad.
        let ad = if has_impressions(ad) { ad } else { pair };
        let mut statistics = RowStatistics {
            overall_rate: self.overall_rate,
            title_fraction: row.title_match.get_fraction(),
            has_same_category: row.has_same_category(),
            is_new_ad: !has_impressions(ad),
            has_context: totals.iter().any(has_impressions),
            pair: histories[Level::Pair as usize].unpack(),
            base_margin: 0.0,
            levels: Default::default(),
        };
        for level in Level::ALL {
            let get_rate = |level: Level| statistics.levels[level as usize].all_time_rate;
            let (prior, excluded) = match level {
                Level::Category => (self.overall_rate, ad),
                Level::Store => (get_rate(Level::Category), ad),
                Level::Query => (get_rate(Level::Category), pair),
                Level::QueryAndCategory => (get_rate(Level::Query), pair),
                Level::Ad => (sigmoid(self.ad_prior.evaluate(&statistics)), pair),
                Level::Pair => {
                    let ad_lift = statistics.get_lift(Level::Ad, Window::Ever);
                    (sigmoid(self.pair_prior.evaluate(&statistics) + ad_lift), &Default::default())
                }
            };
            let total = &totals[level as usize];
            let counts = std::array::from_fn(|index| total[index].saturating_sub(excluded[index]));
            statistics.levels[level as usize] = self.smooth_level(level, counts, clamp_rate(prior));
        }
        statistics
    }

    fn smooth_level(&self, level: Level, counts: WindowCounts, prior: f64) -> LevelStatistics {
        let mut result =
            LevelStatistics { counts, prior, all_time_rate: prior, ..Default::default() };
        let Some(pseudo_counts) = self.pseudo_counts.get(&level) else { return result };
        let all_time = counts[Window::Ever as usize];
        let impressions = all_time.impressions as f64;
        result.data_weight = impressions / (impressions + pseudo_counts[0]);
        result.all_time_rate = smooth_rate(all_time, prior, pseudo_counts[0]);
        let mut rate = prior;
        for window in (0..WINDOW_COUNT).filter(|window| counts[*window].impressions > 0) {
            let longer_rate = rate;
            rate = smooth_rate(counts[window], longer_rate, pseudo_counts[window]);
            result.lifts[window] =
                ((rate * (1.0 - longer_rate) / (longer_rate * (1.0 - rate))) as f32).ln();
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ctr::features::Timeline;
    use crate::ctr::model::inputs::Input;

    /// Every pseudo-count is 100, and both formulas give a rate of 0.5.
    fn create_smoothing() -> Smoothing {
        let pseudo_counts = Level::ALL.map(|level| (level, [100.0; WINDOW_COUNT])).into();
        let (ad_prior, pair_prior) = Default::default();
        Smoothing { overall_rate: 0.1, pseudo_counts, ad_prior, pair_prior }
    }

    /// Each history is a level, a lag in days, impressions and clicks.
    fn create_row(histories: &[(Level, i32, usize, usize)]) -> Row {
        let mut row = Row::default();
        for &(level, lag, impressions, clicks) in histories {
            let mut timeline = Timeline::default();
            timeline.add(-lag, Counts { impressions, clicks });
            timeline.append_history(level, 0, &mut row.histories);
        }
        row
    }

    #[track_caller]
    fn assert_close(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-6, "{actual} differs from {expected}");
    }

    #[test]
    fn each_window_is_the_prior_of_the_next_shorter_one() {
        let row = create_row(&[(Level::Category, 40, 100, 30)]);
        let statistics = create_smoothing().compute_statistics(&row);
        // (30 + 100·0.1)/200 = 1/5 over all time, then (30 + 100·0.2)/200 = 1/4 over 60 days.
        let expected = [(9.0f64 / 4.0).ln(), (4.0f64 / 3.0).ln(), 0.0, 0.0, 0.0, 0.0, 0.0];
        for (window, expected) in Window::ALL.into_iter().zip(expected) {
            assert_close(statistics.get_lift(Level::Category, window), expected);
        }
        for level in [Level::Store, Level::Query, Level::QueryAndCategory] {
            assert_close(statistics.get_prior(level), 0.2);
        }
        assert_close(Input::NewAd.compute_value(&statistics), 1.0);
    }

    #[test]
    fn wider_levels_exclude_the_counts_of_the_ad_and_the_pair() {
        let row = create_row(&[
            (Level::Category, 99, 300, 90),
            (Level::Store, 99, 150, 70),
            (Level::Query, 99, 400, 20),
            (Level::Ad, 99, 200, 60),
            (Level::Pair, 99, 100, 10),
        ]);
        let statistics = create_smoothing().compute_statistics(&row);
        for (level, impressions, clicks) in [
            (Level::Category, 100, 30),
            // The ad has more non-clicks than its current store.
            (Level::Store, 10, 10),
            (Level::Query, 300, 10),
            (Level::Ad, 100, 50),
            (Level::Pair, 100, 10),
        ] {
            assert_eq!(statistics.get_counts(level, Window::Ever), Counts { impressions, clicks });
        }
        let category_within_query = Input::CategoryWithin(Level::Query).compute_value(&statistics);
        assert_close(category_within_query, 0.75 * (9.0f64 / 4.0).ln());
        assert!(!statistics.is_new_ad);
    }

    #[test]
    fn the_ad_lift_moves_the_pair_prior_unless_the_level_is_absent() {
        let (mut smoothing, row) = (create_smoothing(), create_row(&[(Level::Ad, 99, 100, 10)]));
        assert_close(smoothing.compute_statistics(&row).get_prior(Level::Pair), 0.3);
        smoothing.pseudo_counts.remove(&Level::Ad);
        assert_close(smoothing.compute_statistics(&row).get_prior(Level::Pair), 0.5);
    }
}
