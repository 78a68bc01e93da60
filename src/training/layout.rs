//! What a solver and a model need to know about the rows.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::data::{DataStatistics, FeatureSpace, Labels};

#[derive(Serialize, Deserialize)]
pub struct DatasetLayout {
    pub space: FeatureSpace,
    /// The number of rows that have each feature index. Index 0, the intercept, is in all rows.
    #[serde(with = "crate::encoding::packed")]
    pub feature_counts: Vec<f64>,
    pub labels: Labels,
}

impl DatasetLayout {
    /// Without `labels`, they are the two classes in `statistics`.
    pub fn new(
        statistics: &DataStatistics,
        labels: Option<Labels>,
        fit_intercept: bool,
    ) -> Result<Self> {
        ensure!(statistics.row_count > 0, "the input has no rows");
        let labels = labels.map_or_else(|| statistics.class_counts.to_labels(), Ok)?;
        let (space, feature_counts) = FeatureSpace::new(statistics, fit_intercept);
        Ok(Self { space, feature_counts, labels })
    }

    pub fn get_row_count(&self) -> u64 {
        self.feature_counts[0] as u64
    }
}
