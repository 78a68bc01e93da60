//! Fitting a linear model.

mod options;
pub mod shard_set;
mod solve;
mod state;
pub mod step;
pub mod summary;
mod train;

pub use options::{InitialWeights, TrainOptions};
pub use solve::solve_shards;
pub use summary::{RunLog, TrainSummary, TrainedModel};
pub use train::train_linear;
