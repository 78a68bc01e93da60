//! Counts of impressions, clicks and rows.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::encoding::entries::{push_varint, take_varint};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub impressions: usize,
    pub clicks: usize,
}

impl Counts {
    pub fn get_rate(self) -> Option<f64> {
        (self.impressions > 0).then(|| self.clicks as f64 / self.impressions as f64)
    }

    /// Saturates the clicks and the non-clicks separately. `part` may exceed `self`, because an ad
    /// may change its store.
    pub fn saturating_sub(self, part: Self) -> Self {
        let clicks = self.clicks.saturating_sub(part.clicks);
        let count_misses = |counts: Self| counts.impressions - counts.clicks;
        Self { impressions: clicks + count_misses(self).saturating_sub(count_misses(part)), clicks }
    }

    #[inline]
    pub fn encode(self, bytes: &mut Vec<u8>) {
        push_varint(bytes, self.impressions as u64);
        push_varint(bytes, self.clicks as u64);
    }

    #[inline]
    pub fn decode(bytes: &mut &[u8]) -> Self {
        let mut take_count = || take_varint(bytes).expect("the record is complete") as usize;
        Self { impressions: take_count(), clicks: take_count() }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.impressions += other.impressions;
        self.clicks += other.clicks;
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let impressions = self.impressions - other.impressions;
        Self { impressions, clicks: self.clicks - other.clicks }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Volume {
    pub row_count: usize,
    pub counts: Counts,
}

impl AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.row_count += other.row_count;
        self.counts += other.counts;
    }
}

impl Sub for Volume {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { row_count: self.row_count - other.row_count, counts: self.counts - other.counts }
    }
}
