//! Steps that derive new columns from those before them.

use serde::{Deserialize, Serialize};

use super::cache::Dictionary;
use super::fields::{DerivedFields, Fields};
use super::target_encoding::{LabelMask, Pairs, Rates};
use crate::data::Role;
use crate::io::cells;
use crate::io::table::Record;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub inputs: Vec<String>,
    /// An output shadows an earlier column of the same name.
    pub outputs: Vec<String>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Clean(Cleaning),
    /// The last output gets the remainder.
    Split {
        #[serde(rename = "at")]
        separator: String,
    },
    /// `values` has a row for each key. An absent key gives missing values.
    Join {
        /// For messages only.
        #[serde(default)]
        file: Option<String>,
        keys: Dictionary,
        values: Vec<Vec<String>>,
    },
    Rates(Rates),
    Pairs(Box<Pairs>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cleaning {
    #[serde(rename = "case")]
    pub is_lowercase: bool,
    #[serde(rename = "special")]
    pub is_alphanumeric: bool,
}

impl Cleaning {
    pub fn append(self, text: &[u8], cleaned: &mut Vec<u8>) {
        if text.is_ascii() {
            let retained =
                text.iter().filter(|byte| !self.is_alphanumeric || byte.is_ascii_alphanumeric());
            return cleaned.extend(
                retained.map(|b| if self.is_lowercase { b.to_ascii_lowercase() } else { *b }),
            );
        }
        let mut text = String::from_utf8_lossy(text).into_owned();
        if self.is_alphanumeric {
            text = cells::normalize_name(&text);
        }
        cleaned.extend(if self.is_lowercase { text.to_lowercase() } else { text }.bytes());
    }
}

/// The memory of one row of a side table, with the allocator's overhead and the index of its key.
pub fn measure_row_bytes<'a>(values: impl IntoIterator<Item = &'a String>) -> usize {
    96 + values.into_iter().map(|value| 56 + value.len()).sum::<usize>()
}

impl Step {
    /// The memory of what the step retains from side tables.
    pub fn measure_side_table_bytes(&self) -> usize {
        match &self.action {
            Action::Join { keys, values, .. } => {
                let rows = keys.strings.iter().zip(values);
                rows.map(|(key, row)| measure_row_bytes(row.iter().chain([key]))).sum()
            }
            Action::Pairs(pairs) => pairs.measure_side_table_bytes(),
            _ => 0,
        }
    }

    pub fn uses_labels(&self) -> bool {
        matches!(self.action, Action::Rates(_) | Action::Pairs(_))
    }

    /// Whether this is a rate that trees use in place of the levels of `column`.
    pub fn replaces_column(&self, column: &str) -> bool {
        matches!(&self.action, Action::Rates(rates) if rates.replaces_key)
            && self.inputs[0] == column
    }

    /// Returns the role of `output` if it is a statistic of labels that has a direction.
    pub fn get_monotone_role(&self, output: &str) -> Option<Role> {
        let is_increasing = match self.action {
            Action::Pairs(_) if !output.starts_with("mean(") => !output.ends_with(".no"),
            Action::Rates(_) => true,
            _ => return None,
        };
        self.outputs.iter().any(|name| name == output).then_some(Role::Monotone { is_increasing })
    }

    /// Adds the outputs to `derived`. `inputs` are the positions of [`Self::inputs`].
    pub fn apply(
        &self,
        inputs: &[usize],
        record: &Record,
        mask: LabelMask,
        derived: &mut DerivedFields,
        (text, numbers): &mut (Vec<u8>, Vec<Option<f64>>),
    ) {
        let fields = Fields { record, derived, fold: 0 };
        let first = fields.get_key(inputs[0]);
        text.clear();
        numbers.clear();
        match &self.action {
            Action::Clean(cleaning) => {
                cleaning.append(&first, text);
                derived.push_text(text);
            }
            Action::Split { separator } => {
                text.extend_from_slice(&first);
                let joined = String::from_utf8_lossy(text);
                let mut parts = joined.splitn(self.outputs.len(), separator);
                for _ in &self.outputs {
                    derived.push_text(parts.next().unwrap_or_default().as_bytes());
                }
            }
            Action::Join { keys, values, .. } => match keys.find(&first) {
                Some(row) => {
                    values[row as usize].iter().for_each(|text| derived.push_text(text.as_bytes()))
                }
                None => self.outputs.iter().for_each(|_| derived.push_text(b"")),
            },
            Action::Rates(rates) => {
                numbers.push(Some(rates.compute_feature(&fields, inputs, mask)))
            }
            Action::Pairs(pairs) => pairs.compute_features(&fields, inputs, mask, numbers),
        }
        numbers.iter().for_each(|number| derived.push_number(*number));
    }
}
