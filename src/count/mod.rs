//! Counting equal lines, fields or words.

pub mod decimal;
mod job;
mod keys;
mod line_lengths;
mod record;

pub use job::CountJob;
pub use keys::KeyExtractor;
pub use line_lengths::LineLengthsJob;

use crate::mapreduce::{Registration, register_job};

pub const JOBS: &[Registration] = &[register_job::<CountJob>(), register_job::<LineLengthsJob>()];
