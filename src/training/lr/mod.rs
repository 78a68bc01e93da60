//! The job that `lr-map` and `lr-reduce` run: one round of fitting a linear model.

mod job;
pub mod query;
mod shard;
pub mod statistics;

pub use job::{GROUP_FRACTION, Round, RoundKind};
pub use shard::{RowFactors, Shard, select_training_blocks};
