//! Detects that a method has stopped making progress.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct StallDetector {
    /// The objective and the duality gap when each last improved.
    value: f64,
    gap: f64,
    /// The number of gradients summed since either did.
    pub idle_count: usize,
}

impl Default for StallDetector {
    fn default() -> Self {
        Self { value: f64::MAX, gap: f64::MAX, idle_count: 0 }
    }
}

impl StallDetector {
    /// A decrease of `resolution` or less is not progress.
    pub fn record_value(&mut self, value: f64, resolution: f64) {
        self.idle_count += 1;
        if value < self.value - resolution {
            (self.value, self.idle_count) = (value, 0);
        }
    }

    /// The gap still shrinks after the objective has converged to its last digit.
    pub fn record_gap(&mut self, gap: f64) {
        if (0.0..0.7 * self.gap).contains(&gap) {
            (self.gap, self.idle_count) = (gap, 0);
        }
    }
}
