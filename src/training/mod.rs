//! Fitting models: linear ones, their cross-validation, and the other learners.

mod cache;
mod feature_names;
pub mod infer;
pub mod layout;
pub mod learners;
pub mod linear;
pub mod lr;
mod packed;
pub mod sums;
pub mod tune;

use crate::inference::GramRequest;
use crate::mapreduce::{Registration, register_aggregate, register_job};

pub const JOBS: &[Registration] = &[
    register_job::<packed::PackJob>(),
    register_job::<packed::ShardRound>(),
    register_job::<tune::TuneRound>(),
    register_aggregate::<tune::RepeatsJob>(),
    register_aggregate::<GramRequest>(),
    register_aggregate::<feature_names::FeatureNamesJob>(),
];
