//! A trained model.

mod file;
mod importance;
pub mod liblinear;
mod linear;
mod predictor;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use importance::{NamedImportance, compute_importances};
pub use linear::Linear;
pub use predictor::{BlendMember, MarginFn, Predictor};

use crate::data::Labels;
use crate::features::RowFormat;
use crate::loss::Loss;

#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    pub loss: Loss,
    pub labels: Labels,
    /// How the model was fitted, for display. Prediction does not use it.
    pub training: serde_json::Value,
    pub input: RowFormat,
    pub predictor: Predictor,
}
