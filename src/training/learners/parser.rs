//! Parses rows and validates their labels.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::data::labels::{ClassCounts, Labels, MISSING_LABEL_MESSAGE};
use crate::features::{RowFormat, ValueCounter};
use crate::io::{Chunk, Rows};
use crate::training::linear::TrainOptions;

#[derive(Serialize, Deserialize)]
pub struct RowParser {
    pub format: RowFormat,
    /// Absent for two classes that are to be inferred from the rows.
    pub labels: Option<Labels>,
}

#[derive(Default)]
pub struct ParserState {
    pub rows: Rows,
    classes: ClassCounts,
    pub counter: ValueCounter,
}

impl RowParser {
    pub fn new(options: &TrainOptions) -> Self {
        Self { format: options.format.clone(), labels: options.get_known_labels() }
    }

    /// Fails at a missing label or a third class. Without `labels`, it adds to `classes`.
    pub fn parse_chunk(
        &self,
        chunk: &Chunk,
        rows: &mut Rows,
        classes: &mut ClassCounts,
    ) -> Result<()> {
        self.format.parse(chunk, rows)?;
        self.check_labels(chunk, rows, classes)
    }

    pub fn create_state(&self) -> ParserState {
        ParserState {
            counter: ValueCounter::new(self.format.as_new_table()),
            ..ParserState::default()
        }
    }

    /// As [`Self::parse_chunk`], and counts the unusual values of validation rows.
    pub fn parse_and_count(&self, chunk: &Chunk, state: &mut ParserState) -> Result<()> {
        self.format.parse_and_count(chunk, &mut state.rows, &mut state.counter)?;
        self.check_labels(chunk, &state.rows, &mut state.classes)
    }

    fn check_labels(&self, chunk: &Chunk, rows: &Rows, classes: &mut ClassCounts) -> Result<()> {
        for (row, label) in rows.labels.iter().enumerate() {
            let result = match self.labels {
                Some(labels) => labels.to_target(*label).map(drop),
                None if label.is_nan() => Err(MISSING_LABEL_MESSAGE.into()),
                None => classes.add_label(*label, 1),
            };
            result.map_err(|cause| chunk.locate_error(rows.create_error(row, cause)))?;
        }
        Ok(())
    }
}
