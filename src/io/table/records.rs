//! One row of a table, whether it is delimited text, JSON or typed columns.

use std::borrow::Cow;

use super::json::{self, Value};
use super::{Layout, Syntax, Thousands};
use crate::encoding::quote_bytes;
use crate::io::cells;
use crate::io::columnar::{Batch, Column};
use crate::io::number::parse_float_at;

/// The fields of one row. They are UTF-8, without their quotes and the spaces around them.
pub struct Record<'a> {
    pub(super) layout: &'a Layout,
    pub(super) bytes: &'a [u8],
    /// Positions past the end of `bytes` continue in `unescaped`.
    pub(super) spans: Vec<(u32, u32)>,
    pub(super) unescaped: Vec<u8>,
    /// Holds the fields in place of `spans`. Then `line` is the row within it.
    batch: Option<&'a Batch>,
    /// Where the record starts, counting from 0 within the chunk.
    pub line: usize,
    /// The line breaks inside its quoted fields.
    pub line_breaks: usize,
    /// Whether it is a JSON object with a key that is not among the layout's names.
    pub has_unknown_key: bool,
}

impl<'a> Record<'a> {
    pub(super) fn new(layout: &'a Layout, bytes: &'a [u8], batch: Option<&'a Batch>) -> Self {
        Self {
            layout,
            bytes,
            spans: Vec::new(),
            unescaped: Vec::new(),
            batch,
            line: 0,
            line_breaks: 0,
            has_unknown_key: false,
        }
    }

    /// Of a line of text, before its width is checked.
    pub fn get_field_count(&self) -> usize {
        self.spans.len()
    }

    /// Drops the empty fields after the file's last column, where its partitions follow.
    pub(super) fn truncate(&mut self, field_count: usize) {
        self.spans.truncate(field_count);
    }

    /// Replaces the fields with the members of the object at `line`. `find_column` gives a key's index.
    #[inline(always)]
    pub(super) fn parse_json(
        &mut self,
        line: std::ops::Range<usize>,
        name: &mut String,
        mut find_column: impl FnMut(&str) -> Option<usize>,
    ) -> Result<(), String> {
        self.has_unknown_key = false;
        self.unescaped.clear();
        self.spans.clear();
        self.spans.resize(self.layout.get_stored_names().len(), (0, 0));
        json::visit_members(&self.bytes[line.clone()], name, &mut |key, value| {
            let Some(column) = find_column(key) else {
                self.has_unknown_key = true;
                return Ok(());
            };
            let (start, length) = match value {
                Value::Verbatim(range) => (line.start + range.start, range.len()),
                Value::Unescaped(text) => {
                    self.unescaped.extend(text.bytes());
                    (self.bytes.len() + self.unescaped.len() - text.len(), text.len())
                }
            };
            let previous =
                std::mem::replace(&mut self.spans[column], (start as u32, (start + length) as u32));
            (previous == (0, 0)).ok_or_else(|| format!("the object has the key {key:?} twice"))
        })
    }

    #[inline(always)]
    fn get_typed_column(&self, column: usize) -> Option<&Column> {
        self.batch?.get_column(column)
    }

    /// A field that is not in a line of text.
    #[inline(never)]
    fn get_external_field(&self, column: usize) -> &[u8] {
        match column.checked_sub(self.layout.get_stored_names().len()) {
            Some(partition) => self.layout.partition_values[partition].as_bytes(),
            None => self.get_typed_column(column).map_or(b"", |it| it.get_text(self.line)),
        }
    }

    /// The xxh3 of [`Self::get_category`], if a dictionary already has it.
    #[inline(always)]
    pub fn get_cached_hash(&self, column: usize) -> Option<u64> {
        self.get_typed_column(column)?.get_level_hash(self.line)
    }

    #[inline(always)]
    pub fn get_field(&self, column: usize) -> &[u8] {
        let Some(span) = self.spans.get(column) else { return self.get_external_field(column) };
        self.get_span(*span).trim_ascii()
    }

    /// For a line of text.
    pub fn get_untrimmed_field(&self, column: usize) -> &[u8] {
        self.get_span(self.spans[column])
    }

    /// The field with the spaces around it, or `None` for a null. In delimited text, that is an
    /// empty field or `\N`.
    pub fn get_verbatim_field(&self, column: usize) -> Option<&[u8]> {
        let text = match (self.spans.get(column), self.get_typed_column(column)) {
            (Some(span), _) if self.layout.syntax == Syntax::JsonLines => {
                return (*span != (0, 0)).then(|| self.get_span(*span));
            }
            (Some(span), _) => self.get_span(*span),
            (None, Some(typed)) => return typed.get_verbatim_text(self.line),
            (None, None) => self.get_external_field(column),
        };
        (!matches!(text, b"" | br"\N")).then_some(text)
    }

    #[inline(always)]
    fn get_span(&self, span: (u32, u32)) -> &[u8] {
        let (start, end) = (span.0 as usize, span.1 as usize);
        let get_unescaped = || &self.unescaped[start - self.bytes.len()..end - self.bytes.len()];
        self.bytes.get(start..end).unwrap_or_else(get_unescaped)
    }

    pub fn iter_fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.get_field_count()).map(|column| self.get_field(column))
    }

    /// The field as a category, or `None` if it is missing.
    #[inline(always)]
    pub fn get_category(&self, column: usize) -> Option<Cow<'_, [u8]>> {
        cells::to_category(self.get_field(column))
    }

    /// The field as a finite number, or `None` if it is missing. The error names the column.
    #[inline(always)]
    pub fn parse_number(&self, column: usize) -> Result<Option<f64>, String> {
        match self.parse_number_fast(column) {
            Some(number) => Ok(Some(number)),
            None => self.parse_number_slow(column),
        }
    }

    /// The fast path of [`Self::parse_number`]. `None` means only that the slow path must decide.
    #[inline(always)]
    pub fn parse_number_fast(&self, column: usize) -> Option<f64> {
        let Some(&(start, end)) = self.spans.get(column) else {
            return self.get_typed_column(column)?.get_number(self.line);
        };
        let (value, after) = parse_float_at(self.bytes, start as usize)?;
        (after == end as usize && !self.layout.decimal_comma).then_some(value)
    }

    #[inline(never)]
    fn parse_number_slow(&self, column: usize) -> Result<Option<f64>, String> {
        let text = self.get_field(column);
        if cells::is_missing(text) {
            return Ok(None);
        }
        self.parse_field_as_number(column).map(Some).ok_or_else(|| {
            let reason = match b",.".iter().find(|mark| cells::may_be_thousands(text, **mark)) {
                Some(mark) => format!(
                    "in which {:?} is either a thousands separator or the decimal mark; \
                     give --decimal point or --decimal comma",
                    char::from(*mark)
                ),
                None => cells::format_number_error(text),
            };
            self.format_error(column, &reason)
        })
    }

    /// Whether the user gave the decimal mark, so that `1.000` has one meaning.
    pub fn has_explicit_decimal_mark(&self) -> bool {
        self.layout.thousands == Thousands::Allowed
    }

    /// Whether every field is empty.
    #[inline(always)]
    pub(super) fn is_blank(&self) -> bool {
        self.iter_fields().all(<[u8]>::is_empty)
    }

    /// As [`Self::parse_number`], but with no error message, which is costly to format.
    pub fn parse_field_as_number(&self, column: usize) -> Option<f64> {
        // A directory's name does not share the file's decimal mark.
        match column < self.spans.len() {
            true => self.layout.parse_number(self.get_field(column)),
            false => cells::parse_number(self.get_field(column), false),
        }
    }

    /// `column "NAME" has "TEXT", REASON`.
    pub fn format_error(&self, column: usize, reason: &str) -> String {
        let name = &self.layout.names[column];
        format!("column {name:?} has {}, {reason}", quote_bytes(self.get_field(column)))
    }
}
