//! Click-through rates from raw logs: features, fitting and scoring.

mod click_log;
mod features;
pub mod fit;
pub mod log;
pub mod model;
pub mod report;
mod stages;
mod summary;

pub use click_log::{ClickLog, ColumnSource};
pub use stages::OutputKind;
pub use summary::LogSummary;

use crate::mapreduce::{Registration, register_aggregate, register_job};

pub const JOBS: &[Registration] =
    &[register_aggregate::<log::LogStatisticsJob>(), register_job::<stages::StageJob>()];
