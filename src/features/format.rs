//! How lines become rows. A model keeps its format, so that prediction reads as training did.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::TableEncoder;
use super::encoder::encode_chunk;
use super::value_counts::ValueCounter;
use crate::data::labels::MISSING_LABEL_MESSAGE;
use crate::data::{Labels, Role};
use crate::io::chunk::BYTE_ORDER_MARK;
use crate::io::{Chunk, ChunkReader, InputFormat, LineError, Rows, Source};
use crate::io::{libsvm, lines, vowpal_wabbit};
use crate::loss::{LabelKind, Loss};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RowFormat {
    #[default]
    Libsvm,
    /// LIBSVM in which these indices hold each row's weight and offset, and are not features.
    WeightedLibsvm { weight: Option<u64>, offset: Option<u64> },
    /// `names` is for display. It has some of the model's features, by ascending id.
    VowpalWabbit { names: Arc<Vec<(u64, String)>> },
    /// CSV or TSV.
    Table(#[serde(deserialize_with = "super::validation::deserialize")] Arc<TableEncoder>),
}

impl InputFormat for RowFormat {
    fn open(&self, source: &Source) -> Result<ChunkReader> {
        self.as_table().map_or_else(|| ChunkReader::open(source), |table| table.open(source, []))
    }

    fn is_splittable(&self) -> bool {
        self.as_table().is_none_or(|table| table.layouts.is_splittable())
    }

    fn can_stream(&self, name: &str, is_among_few: bool) -> bool {
        self.as_table().is_none_or(|table| table.layouts.can_stream(name, is_among_few))
    }
}

impl RowFormat {
    /// Replaces the contents of `rows`, for fitting or evaluating. Rows of weight 0 are dropped.
    pub fn parse(&self, chunk: &Chunk, rows: &mut Rows) -> Result<()> {
        self.parse_unlabelled(chunk, rows)?;
        rows.drop_zero_weights();
        // A table's own columns determine whether it needs labels.
        if self.as_table().is_some() {
            return Ok(());
        }
        let has_no_label = |rows: &Rows, row: usize| rows.labels[row].is_nan();
        let cause = match self {
            Self::VowpalWabbit { .. } => vowpal_wabbit::MISSING_LABEL_MESSAGE,
            _ => MISSING_LABEL_MESSAGE,
        };
        let dropped = rows.drop_bad_rows(has_no_label, cause, |error| chunk.skip_row(error));
        dropped.map_err(|error| chunk.locate_error(error))
    }

    /// As [`Self::parse`], and adds the unusual values of [`Self::as_new_table`] to `counter`.
    pub fn parse_and_count(
        &self,
        chunk: &Chunk,
        rows: &mut Rows,
        counter: &mut ValueCounter,
    ) -> Result<()> {
        let Some(table) = self.as_new_table() else { return self.parse(chunk, rows) };
        table.encode_new_rows(chunk, rows, counter, &mut |_| {}).map(|()| rows.drop_zero_weights())
    }

    /// The table, if it reads other files than its training input.
    pub fn as_new_table(&self) -> Option<&TableEncoder> {
        self.as_table().filter(|table| !table.is_training)
    }

    /// As [`Self::parse`], but a row need not have a label or a weight above 0.
    pub fn parse_unlabelled(&self, chunk: &Chunk, rows: &mut Rows) -> Result<()> {
        rows.clear();
        let skip = |error| chunk.skip_row(error);
        let skip_with_hint = |error| skip(self.add_format_hint(chunk, error));
        let parse_libsvm =
            |rows: &mut Rows| libsvm::parse_rows(chunk.as_bytes(), rows, skip_with_hint);
        let parsed = match self {
            Self::Libsvm => parse_libsvm(rows),
            Self::WeightedLibsvm { weight, offset } => parse_libsvm(rows).and_then(|()| {
                rows.take_weights_and_offsets(*weight, *offset);
                rows.drop_bad_rows(
                    |rows, row| rows.weights[row] < 0.0,
                    "the weight is negative",
                    skip,
                )
            }),
            Self::VowpalWabbit { .. } => {
                vowpal_wabbit::parse_rows(chunk.as_bytes(), rows, skip_with_hint)
            }
            Self::Table(table) => encode_chunk(table, chunk, rows).map(Ok)?,
        };
        chunk.row_count.set(rows.len());
        parsed.map_err(|error| chunk.locate_error(error))
    }

    pub fn as_table(&self) -> Option<&TableEncoder> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Refuses a regression if the spec has rules, whose offsets would distort its predictions.
    pub fn check_loss(&self, loss: Loss) -> Result<()> {
        let has_rules = self.as_table().is_some_and(|table| !table.rules.is_empty());
        let is_classifier = loss.get_label_kind() == LabelKind::Binary;
        ensure!(!has_rules || is_classifier, "[rules] are for classifiers only, not --loss {loss}");
        Ok(())
    }

    /// The meaning of labels, if the format determines it.
    pub fn get_labels(&self) -> Option<Labels> {
        self.as_table().filter(|table| table.has_rates()).map(|_| Labels::Rates)
    }

    pub fn get_feature_name(&self, id: u64) -> String {
        match self {
            Self::Table(table) => table.get_feature_name(id),
            Self::VowpalWabbit { names }
                if let Ok(index) = names.binary_search_by_key(&id, |entry| entry.0) =>
            {
                names[index].1.clone()
            }
            _ => id.to_string(),
        }
    }

    /// The name of the column that the feature came from.
    pub fn get_column_name(&self, id: u64) -> String {
        self.as_table().map_or_else(|| self.get_feature_name(id), |table| table.get_column_name(id))
    }

    pub fn get_role(&self, id: u64) -> Role {
        self.as_table().map_or(Role::Number, |table| table.get_role(id))
    }

    /// An error in the first row may mean that the file has another format.
    #[cold]
    fn add_format_hint(&self, chunk: &Chunk, mut error: LineError) -> LineError {
        let bytes = chunk.as_bytes();
        let mut lines = lines::iter_lines(bytes).map(|(index, range)| (index, &bytes[range]));
        let first = lines.find(|(_, line)| !line.trim_ascii().is_empty());
        let Some((_, line)) = first.filter(|(index, _)| *index == error.line) else { return error };
        if chunk.starts_file() && lines::is_utf16(bytes) {
            error.cause = format!("the file {}", lines::UTF16_ERROR);
        } else if let Self::VowpalWabbit { .. } = self {
            if chunk.starts_file() && !line.contains(&b':') {
                error.cause += "; to read a table, give `driver train` its --label column";
            }
        } else if is_vowpal_wabbit(line) {
            error.cause = "expected LIBSVM, but the row is Vowpal Wabbit text".into();
        } else if line.iter().any(|byte| b",;\t|".contains(byte)) {
            error.cause +=
                "; the rows are read as LIBSVM unless `driver train` is given a --label column";
            if line.contains(&b'|') {
                error.cause += ", or Vowpal Wabbit text such as `1 |namespace feature`";
            }
        }
        error
    }
}

/// Whether more of the rows in `start`, the start of a file, are Vowpal Wabbit text than LIBSVM.
pub fn is_vowpal_wabbit(start: &[u8]) -> bool {
    let start = start.trim_prefix(BYTE_ORDER_MARK);
    let mut rows = Rows::default();
    libsvm::parse_rows(start, &mut rows, |_| Ok(())).expect("every row may be skipped");
    vowpal_wabbit::count_labelled_rows(start) > rows.len()
}
