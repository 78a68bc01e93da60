//! Discounts second derivatives that were taken at earlier weights.
//!
//! With well-separated classes the weights keep growing, and the larger hessians at smaller weights
//! would freeze them. So when the mean hessian decreases between two periods, all earlier rows lose
//! weight. The penalty loses the same fraction as the rows, which keeps the meaning of C.

use super::dense_block::DenseBlock;

/// Each later period doubles the row count.
const FIRST_PERIOD_ROWS: u64 = 32;
const MIN_HESSIAN_RATIO: f64 = 0.5;
/// Along the weights, the hessian decreases as the cube of its mean. One more power offsets the lag.
const RATIO_EXPONENT: i32 = 4;

#[derive(Default)]
pub struct Discount {
    /// 1/C.
    penalty: f64,
    /// The part of `penalty` that the block holds.
    penalty_fraction: f64,
    row_count: u64,
    /// The sum of the fractions that the rows have retained.
    effective_row_count: f64,
    period_hessian: f64,
    period_weight: f64,
    previous_mean_hessian: Option<f64>,
}

impl Discount {
    pub fn new(prior_variance: f64) -> Self {
        Self { penalty: prior_variance.recip(), penalty_fraction: 1.0, ..Self::default() }
    }

    #[inline]
    pub fn add_row(&mut self, hessian: f64, weight: f64, block: &mut DenseBlock) {
        self.row_count += 1;
        self.effective_row_count += 1.0;
        self.period_hessian += hessian;
        self.period_weight += weight;
        if self.row_count >= FIRST_PERIOD_ROWS && self.row_count.is_power_of_two() {
            self.end_period(block);
        }
    }

    #[cold]
    fn end_period(&mut self, block: &mut DenseBlock) {
        self.restore_penalty(block);
        let mean = self.period_hessian / self.period_weight;
        let ratio = mean / self.previous_mean_hessian.replace(mean).unwrap_or(mean);
        (self.period_hessian, self.period_weight) = (0.0, 0.0);
        if ratio < 1.0 {
            let retained = ratio.max(MIN_HESSIAN_RATIO).powi(RATIO_EXPONENT);
            block.discount_precision(retained);
            self.effective_row_count *= retained;
            self.penalty_fraction *= retained;
        }
    }

    /// Raises the penalty to match the rows that were added since the last discount.
    pub fn restore_penalty(&mut self, block: &mut DenseBlock) {
        let increase = self.effective_row_count / self.row_count as f64 - self.penalty_fraction;
        if increase > 0.0 {
            block.add_penalty(increase * self.penalty);
            self.penalty_fraction += increase;
        }
    }
}
