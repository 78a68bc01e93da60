//! Metrics for numeric targets.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegressionMetrics {
    #[serde(rename = "rows")]
    pub row_count: u64,
    pub rmse: f64,
    pub mean_absolute_error: f64,
    /// Absent when all targets are equal.
    pub r_squared: Option<f64>,
}

/// Weighted sums over rows.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RegressionAccumulator {
    weight: f64,
    squared: f64,
    absolute: f64,
    /// Of the targets.
    mean: f64,
    /// Σ w·(y − mean)², which keeps a small variance from being lost to rounding.
    variation: f64,
}

impl RegressionAccumulator {
    pub fn push(&mut self, prediction: f64, target: f64, weight: f64) {
        let error = prediction - target;
        let (squared, absolute) = (weight * error * error, weight * error.abs());
        self.merge(Self { weight, squared, absolute, mean: target, variation: 0.0 });
    }

    /// Variations combine as in Chan, Golub and LeVeque (1979).
    pub fn merge(&mut self, other: Self) {
        if other.weight > 0.0 {
            let fraction = other.weight / (self.weight + other.weight);
            let delta = other.mean - self.mean;
            self.variation += other.variation;
            self.variation += delta * delta * self.weight * fraction;
            self.mean += delta * fraction;
            self.weight += other.weight;
            self.squared += other.squared;
            self.absolute += other.absolute;
        }
    }

    pub fn finish(&self, row_count: u64) -> RegressionMetrics {
        RegressionMetrics {
            row_count,
            rmse: (self.squared / self.weight).sqrt(),
            mean_absolute_error: self.absolute / self.weight,
            r_squared: (self.variation > 0.0).then(|| 1.0 - self.squared / self.variation),
        }
    }
}
