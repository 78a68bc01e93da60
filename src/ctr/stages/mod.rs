//! The jobs that give each row of a click log its histories.
//!
//! Each [`Stage`] sorts the rows by an entity and then by day, and its reducer appends the counts
//! of earlier days. The totals of wider levels sort before the rows that need them, so a reducer
//! never buffers the rows of a popular query.

mod feature_table;
mod fraud;
mod job;
mod join;
mod mapper;
mod plan;
mod reducer;
mod sampler;
mod score_table;
mod shuffle;

pub use fraud::FraudSummary;
pub use job::{StageJob, run_stages};
pub use plan::{OutputKind, PairFiles, Plan, Stage};
pub use sampler::Sampler;
