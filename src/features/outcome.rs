//! The columns that are not features: label, weight, offset and group.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::io::cells;
use crate::io::rows::RowMetadata;
use crate::io::table::{Record, is_same_name};

/// `C` identifies a column: by name when stored, and by position while a file is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutcomeColumns<C = String> {
    /// Absent where rows are only to be predicted.
    pub target: Option<Target<C>>,
    pub weight: Option<C>,
    pub offset: Option<C>,
    pub group: Option<C>,
    /// Whether clicks are capped at the row's impressions. Otherwise an excess is an error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub caps_clicks: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target<C = String> {
    /// With `positive`, that value is the label 1 and every other is 0.
    Label { column: C, positive: Option<String> },
    /// The label is the click rate, and the impressions are its weight.
    Counts { clicks: C, impressions: C },
}

impl<C> Target<C> {
    pub fn list_columns(&self) -> Vec<&C> {
        match self {
            Self::Label { column, .. } => vec![column],
            Self::Counts { clicks, impressions } => vec![clicks, impressions],
        }
    }
}

impl<C> OutcomeColumns<C> {
    pub fn iter_columns(&self) -> impl Iterator<Item = &C> {
        let others = [&self.weight, &self.offset, &self.group].into_iter().flatten();
        self.target.iter().flat_map(Target::list_columns).chain(others)
    }

    pub fn try_map<D>(&self, find: impl Fn(&C) -> Result<D>) -> Result<OutcomeColumns<D>> {
        let target = match &self.target {
            Some(Target::Label { column, positive }) => {
                Some(Target::Label { column: find(column)?, positive: positive.clone() })
            }
            Some(Target::Counts { clicks, impressions }) => {
                Some(Target::Counts { clicks: find(clicks)?, impressions: find(impressions)? })
            }
            None => None,
        };
        let find_optional = |column: &Option<C>| column.as_ref().map(&find).transpose();
        Ok(OutcomeColumns {
            target,
            weight: find_optional(&self.weight)?,
            offset: find_optional(&self.offset)?,
            group: find_optional(&self.group)?,
            caps_clicks: self.caps_clicks,
        })
    }
}

impl OutcomeColumns<usize> {
    #[inline]
    pub fn parse_record(&self, record: &Record) -> Result<RowMetadata, String> {
        let (label, mut weight) = match &self.target {
            Some(Target::Label { column, positive }) => {
                (parse_label(record, *column, positive.as_deref())?, 1.0)
            }
            Some(Target::Counts { clicks, impressions }) => {
                let successes = parse_non_negative(record, *clicks)?;
                let trials = parse_non_negative(record, *impressions)?;
                if successes > trials && !self.caps_clicks {
                    let cause = format!(
                        "which is more than the row's {trials} impressions; unless the columns are swapped, train with --cap-clicks"
                    );
                    return Err(record.format_error(*clicks, &cause));
                }
                (if trials > 0.0 { successes.min(trials) / trials } else { 0.0 }, trials)
            }
            None => (f64::NAN, 1.0),
        };
        if let Some(column) = self.weight {
            weight *= parse_non_negative(record, column)?;
        }
        let offset = self.offset.map_or(Ok(0.0), |column| parse_required(record, column))?;
        Ok(RowMetadata { label, weight, offset, line: record.line })
    }

    #[inline]
    pub fn hash_group(&self, record: &Record) -> Option<u64> {
        self.group.map(|column| xxh3_64(&record.get_category(column).unwrap_or_default()))
    }
}

fn parse_required(record: &Record, column: usize) -> Result<f64, String> {
    let number = record.parse_number(column)?;
    number.ok_or_else(|| record.format_error(column, "but every row needs a number here"))
}

fn parse_non_negative(record: &Record, column: usize) -> Result<f64, String> {
    let number = parse_required(record, column)?;
    if number >= 0.0 { Ok(number) } else { Err(record.format_error(column, "which is negative")) }
}

/// Ignores letter case, quotes and final punctuation. Signs count, as in `>50K` or `A+`.
#[inline]
fn is_same_label(text: &[u8], positive: &str) -> bool {
    let is_bare = |label: &[u8]| label.iter().all(u8::is_ascii_alphanumeric);
    if is_bare(text) && is_bare(positive.as_bytes()) {
        return text.eq_ignore_ascii_case(positive.as_bytes());
    }
    let text = String::from_utf8_lossy(text);
    let [text, positive] = [&text, positive].map(trim_punctuation);
    if text.is_ascii() { text.eq_ignore_ascii_case(positive) } else { is_same_name(text, positive) }
}

/// A label of punctuation alone stays whole.
fn trim_punctuation(label: &str) -> &str {
    let is_quote = |character| "'\"‘’“”".contains(character);
    let is_final = |character| is_quote(character) || ".,;:! 。！".contains(character);
    let trimmed = label.trim_start_matches(is_quote).trim_end_matches(is_final);
    if trimmed.is_empty() { label } else { trimmed }
}

#[inline]
fn parse_label(record: &Record, column: usize, positive: Option<&str>) -> Result<f64, String> {
    if positive.is_none()
        && let Some(label) = record.parse_number_fast(column)
    {
        return Ok(label);
    }
    let Some(text) = record.get_category(column) else {
        return Err(record.format_error(column, "but every row needs a label; remove this row"));
    };
    match (positive, cells::parse_boolean(&text)) {
        (Some(positive), _) => Ok(is_same_label(&text, positive).into()),
        (None, Some(boolean)) => Ok(boolean.into()),
        (None, None) => parse_required(record, column).map_err(|cause| {
            format!("{cause}, nor yes or no; if labels are other words, name one with --positive")
        }),
    }
}
