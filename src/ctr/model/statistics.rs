//! A row's counts and smoothed rates, from which its inputs are computed.

use crate::ctr::features::{Counts, History, Level, WINDOW_COUNT, Window, WindowCounts};

pub struct RowStatistics {
    pub overall_rate: f64,
    pub title_fraction: Option<f64>,
    pub has_same_category: Option<bool>,
    pub is_new_ad: bool,
    /// Whether any level has a history.
    pub has_context: bool,
    pub pair: History,
    /// The value of the formula that a learner corrects.
    pub base_margin: f64,
    pub levels: [LevelStatistics; Level::ALL.len()],
}

#[derive(Clone, Copy, Default)]
pub struct LevelStatistics {
    pub counts: WindowCounts,
    pub prior: f64,
    /// Impressions/(impressions + k), over all time.
    pub data_weight: f64,
    pub all_time_rate: f64,
    /// What each window adds to the log odds.
    pub lifts: [f32; WINDOW_COUNT],
}

impl RowStatistics {
    #[inline]
    pub fn get_counts(&self, level: Level, window: Window) -> Counts {
        self.levels[level as usize].counts[window as usize]
    }

    #[inline]
    pub fn get_lift(&self, level: Level, window: Window) -> f64 {
        f64::from(self.levels[level as usize].lifts[window as usize])
    }

    pub fn get_prior(&self, level: Level) -> f64 {
        self.levels[level as usize].prior
    }
}
