//! Gradient-boosted trees, grown leaf by leaf from histograms (Ke et al., 2017).
//!
//! Features become [`Column`]s of one-byte bins. Fitting and scoring share the code that bins rows
//! and routes them to leaves.

mod binned_matrix;
mod binning;
mod boost;
mod column;
mod config;
mod forest;
mod gradients;
mod grow;
mod monotone;
mod split;
#[cfg(test)]
mod tests;
mod tree;

pub use boost::{BoostingResult, MeanLosses, fit_forest};
pub use column::Column;
pub use config::BoostingConfig;
pub use forest::{Forest, Importance};
