//! Applying a model to rows: predictions and evaluation.

mod eval;
mod kept_columns;
mod margins;
mod output_rows;
mod predict;
mod score_file;
mod value_report;

pub use eval::EvalJob;
pub use predict::PredictJob;
pub use score_file::evaluate_scores;
pub use value_report::{UnusualValues, add_value_totals, create_value_totals, list_unusual_values};

use crate::mapreduce::{Registration, register_job};

pub const JOBS: &[Registration] = &[register_job::<EvalJob>(), register_job::<PredictJob>()];
