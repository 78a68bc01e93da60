//! The weighted mean, variance and range of some numbers, in double-double arithmetic.

use serde::{Deserialize, Serialize};

use crate::linalg::double_double::DoubleDouble;
use crate::linalg::vectorised;

/// Values are clamped to this before they are squared, so that the sum stays finite.
const MAX_SQUARED_VALUE: f64 = 1e140;
/// The columns that one vector instruction updates.
const LANE_COUNT: usize = 4;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moments {
    pub weight: f64,
    sum: DoubleDouble,
    squares: DoubleDouble,
    pub min: f64,
    pub max: f64,
}

impl Default for Moments {
    fn default() -> Self {
        let zero = DoubleDouble::default();
        Self { weight: 0.0, sum: zero, squares: zero, min: f64::MAX, max: f64::MIN }
    }
}

/// A sum whose low part is not normalised.
#[inline(always)]
fn add_compensated(total: DoubleDouble, term: DoubleDouble) -> DoubleDouble {
    let DoubleDouble(high, low) = DoubleDouble::from_sum(total.0, term.0);
    DoubleDouble(high, total.1 + (low + term.1))
}

impl Moments {
    /// [`Self::push_without_square`] with a weight of 1 for each column of the row-major `matrix`,
    /// leaving out NaN.
    pub fn from_columns(matrix: &[f64], width: usize) -> Vec<Self> {
        let groups = (0..width).step_by(LANE_COUNT);
        groups.flat_map(|first| Self::from_lanes(matrix, first, width)).take(width).collect()
    }

    /// For the columns from `first` on, with all sums in registers. Lanes past `width` mean nothing.
    fn from_lanes(matrix: &[f64], first: usize, width: usize) -> [Self; LANE_COUNT] {
        let mut sums = [0.0, 0.0, 0.0, f64::MAX, f64::MIN].map(|start| [start; LANE_COUNT]);
        let output = &mut sums;
        vectorised(
            #[inline(always)]
            || {
                let [mut count, mut high, mut low, mut min, mut max] = *output;
                let (mut start, mut padded) = (first, [0.0; LANE_COUNT]);
                while let Some(rest @ [_, ..]) = matrix.get(start..) {
                    let lanes: &[f64; LANE_COUNT] = rest.first_chunk().unwrap_or_else(|| {
                        padded[..rest.len()].copy_from_slice(rest);
                        &padded
                    });
                    for (j, &x) in lanes.iter().enumerate() {
                        let (weight, term) = if x.is_nan() { (0.0, 0.0) } else { (1.0, x) };
                        let DoubleDouble(sum, error) = DoubleDouble::from_sum(high[j], term);
                        (high[j], low[j], count[j]) = (sum, low[j] + error, count[j] + weight);
                        min[j] = if x < min[j] { x } else { min[j] };
                        max[j] = if x > max[j] { x } else { max[j] };
                    }
                    start += width;
                }
                *output = [count, high, low, min, max];
            },
        );
        let [count, high, low, min, max] = sums;
        std::array::from_fn(|j| {
            let sum = DoubleDouble::from_sum(high[j], low[j]);
            Self { weight: count[j], sum, min: min[j], max: max[j], ..Self::default() }
        })
    }

    #[inline(always)]
    pub fn push(&mut self, x: f64, weight: f64) {
        let clamped = x.clamp(-MAX_SQUARED_VALUE, MAX_SQUARED_VALUE);
        let squares = DoubleDouble::from_product(clamped, weight) * clamped.into();
        self.merge(Self {
            weight,
            sum: DoubleDouble::from_product(x, weight),
            squares,
            min: x,
            max: x,
        });
    }

    /// [`Self::push`] for a weight of 1, with a third of the arithmetic.
    #[inline(always)]
    pub fn push_unweighted(&mut self, x: f64) {
        let clamped = x.clamp(-MAX_SQUARED_VALUE, MAX_SQUARED_VALUE);
        self.squares = add_compensated(self.squares, DoubleDouble::from_product(clamped, clamped));
        self.push_without_square(x, 1.0);
    }

    /// Updates all but the deviation.
    #[inline(always)]
    pub fn push_without_square(&mut self, x: f64, weight: f64) {
        let term = if weight == 1.0 { x.into() } else { DoubleDouble::from_product(x, weight) };
        self.weight += weight;
        self.sum = add_compensated(self.sum, term);
        // One instruction each, unlike `f64::min`, which must handle NaN.
        self.min = if x < self.min { x } else { self.min };
        self.max = if x > self.max { x } else { self.max };
    }

    #[inline(always)]
    pub fn merge(&mut self, other: Self) {
        self.weight += other.weight;
        (self.sum, self.squares) = (self.sum + other.sum, self.squares + other.squares);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    pub fn compute_mean(&self) -> f64 {
        let sum = DoubleDouble::from_sum(self.sum.0, self.sum.1);
        if self.weight > 0.0 { (sum / self.weight.into()).0 } else { 0.0 }
    }

    pub fn compute_deviation(&self) -> f64 {
        ((self.squares - self.sum * self.sum / self.weight.into()).0 / self.weight).sqrt()
    }
}
