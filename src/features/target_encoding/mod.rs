//! Target encoding: features that are computed from the labels of training rows.
//!
//! Each training row belongs to one fold, by a hash that excludes its label. A training row sees
//! the labels of the other folds only, so its own cannot leak into its features. New rows see all.
//!
//! Equal rows share a fold. If they are independent observations, that would mask most or all of a
//! key's labels, so a rate then leaves out only the row itself.

mod factors;
mod influence;
mod neighbours;
mod pairs;
mod rates;
mod residuals;

use serde::{Deserialize, Serialize};

use crate::data::duplicates::Duplicates;

pub use factors::Factors;
pub use neighbours::{Graph, Grouping};
pub use pairs::Pairs;
pub use rates::Rates;

/// A fold fits in this many bits, and a set of folds in a `u64`.
pub const FOLD_BITS: u32 = 6;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Folds {
    pub count: u8,
    /// Whether the labels of a row's own fold are masked.
    pub out_of_fold: bool,
    /// The folds that no row sees, since cross-validation holds them out. One bit for each.
    pub held_out: u64,
    /// The columns that determine a row's fold. If none, all but the outcome do.
    pub key: Vec<String>,
    /// The columns that no feature uses, such as a row's id. Duplicates may differ in them.
    #[serde(default)]
    pub unused_columns: Vec<String>,
    /// Their fold follows from the used columns alone.
    #[serde(default)]
    pub duplicates: Duplicates,
    /// Present if rows other than duplicates see their own fold: the labels that rates map to 0 and 1.
    #[serde(default)]
    pub leave_one_out: Option<[f64; 2]>,
}

/// All the training rows of one user and one item in one fold. It is stored as an array.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "(u32, u32, u8, f32)")]
pub struct Pair {
    pub user: u32,
    pub item: u32,
    pub fold: u8,
    /// The positive fraction of their weight.
    pub rate: f32,
}

impl From<Pair> for (u32, u32, u8, f32) {
    fn from(pair: Pair) -> Self {
        (pair.user, pair.item, pair.fold, pair.rate)
    }
}

/// Which labels a row may see.
#[derive(Clone, Copy, Default)]
pub struct LabelMask {
    held_out: u64,
    own: Option<u8>,
    /// The row's w and w·y, if it sees its own fold without itself.
    own_sums: Option<[f64; 2]>,
}

impl Folds {
    /// The mask of a training row. A held-out row sees what a new row would.
    pub fn create_mask(&self, fold: u8) -> LabelMask {
        let is_fitted = self.held_out >> fold & 1 == 0;
        let own = (self.out_of_fold && is_fitted).then_some(fold);
        LabelMask { held_out: self.held_out, own, own_sums: None }
    }

    /// The mask of a training row that sees its own fold, less its own `weight` and `target`.
    /// In a held-out fold, that gives a row the labels that a new row has, and no fitted row sees it.
    pub fn create_leave_one_out_mask(&self, fold: u8, weight: f64, target: f64) -> LabelMask {
        let own_sums = Some([weight, weight * target]);
        LabelMask { held_out: self.held_out & !(1 << fold), own: None, own_sums }
    }
}

impl LabelMask {
    #[inline(always)]
    fn includes_fold(self, fold: u8) -> bool {
        self.held_out >> fold & 1 == 0 && self.own != Some(fold)
    }
}

/// The log odds of `positive` in `total`, after adding `smoothing` rows at the rate `prior`.
fn compute_log_odds(positive: f64, total: f64, prior: f64, smoothing: f64) -> f64 {
    ((positive + smoothing * prior) / ((total - positive).max(0.0) + smoothing * (1.0 - prior)))
        .ln()
}
