//! Reading the records of a chunk: decoding, skipping headers and checking field counts.

use std::borrow::Cow;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8};
use hashbrown::HashMap;

use super::split::{MULTILINE_HINT, split_records};
use super::{Layout, Record, Syntax, is_same_name};
use crate::io::lines::iter_lines;
use crate::io::{Chunk, LineError};
use crate::linalg::vectorised;

/// The header is among this many first records.
pub const MAX_TITLE_ROWS: usize = 50;

impl Layout {
    /// Calls `visit` with each row of data, which has a field for every named column. Errors gain
    /// the file and the line, unless the row is skipped as a bad one.
    #[inline(always)]
    pub fn for_each_record(
        &self,
        chunk: &Chunk,
        visit: impl FnMut(&Record) -> Result<(), String>,
    ) -> Result<()> {
        self.read_chunk(chunk, |error| chunk.skip_row(error), visit)
    }

    /// Like [`Self::for_each_record`], but a bad row is always an error, as in a side table.
    #[inline(always)]
    pub fn for_each_record_strictly(
        &self,
        chunk: &Chunk,
        visit: impl FnMut(&Record) -> Result<(), String>,
    ) -> Result<()> {
        self.read_chunk(chunk, Err, visit)
    }

    #[inline(always)]
    fn read_chunk(
        &self,
        chunk: &Chunk,
        skip: impl Fn(LineError) -> Result<(), LineError>,
        mut visit: impl FnMut(&Record) -> Result<(), String>,
    ) -> Result<()> {
        let Some(batch) = chunk.as_batch() else {
            let result = self.read_records(chunk.as_bytes(), chunk.starts_file(), skip, visit);
            return result.map_err(|error| chunk.locate_error(error));
        };
        let mut record = Record::new(self, b"", Some(batch));
        for line in 0..batch.row_count {
            record.line = line;
            if let Err(cause) = visit(&record) {
                skip(LineError { line, cause }).map_err(|error| chunk.locate_error(error))?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn read_json_records(
        &self,
        text: &[u8],
        skip: impl Fn(LineError) -> Result<(), LineError>,
        visit: &mut dyn FnMut(&Record) -> Result<(), String>,
    ) -> Result<(), LineError> {
        let names = self.get_stored_names();
        let columns: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
        let (mut record, mut name) = (Record::new(self, text, None), String::new());
        // Objects mostly repeat one order of keys, so the last successor of a column saves the lookup.
        let (mut successors, mut previous) = (vec![0; names.len().max(1)], 0);
        let mut find_column = |key: &str| {
            if names.get(successors[previous]).is_none_or(|name| name != key) {
                successors[previous] = *columns.get(key)?;
            }
            previous = successors[previous];
            Some(previous)
        };
        for (line, range) in iter_lines(text) {
            if text[range.clone()].trim_ascii().is_empty() {
                continue;
            }
            record.line = line;
            let parsed = record.parse_json(range, &mut name, &mut find_column);
            if let Err(cause) = parsed.and_then(|()| visit(&record)) {
                skip(LineError { line, cause })?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn read_records(
        &self,
        bytes: &[u8],
        starts_file: bool,
        skip: impl Fn(LineError) -> Result<(), LineError>,
        mut visit: impl FnMut(&Record) -> Result<(), String>,
    ) -> Result<(), LineError> {
        if self.syntax == Syntax::JsonLines {
            return self.read_json_records(bytes, skip, &mut visit);
        }
        let (text, names) = (self.decode(bytes)?, self.get_stored_names());
        let first_line = if starts_file { self.find_first_data_line(text.as_bytes())? } else { 0 };
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |index| index + 1);
        vectorised(
            #[inline(always)]
            || {
                split_records(
                    text.as_bytes(),
                    self,
                    #[inline(always)]
                    |record| {
                        // Files that were joined with `cat` repeat their header.
                        if record.line < first_line || self.is_repeated_header(record, width) {
                            return Ok(());
                        }
                        let is_full = record.get_field_count() == names.len();
                        let checked =
                            if is_full { Ok(()) } else { self.check_width(record, width) };
                        let Err(cause) = (if checked.is_ok() { visit(record) } else { checked })
                        else {
                            return Ok(());
                        };
                        skip(LineError { line: record.line, cause }).map_err(|error| error.cause)
                    },
                )
            },
        )
    }

    pub(super) fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, LineError> {
        let configured =
            self.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
        let encoding = configured.unwrap_or(UTF_8);
        let decode = |bytes| encoding.decode_without_bom_handling_and_without_replacement(bytes);
        decode(bytes).ok_or_else(|| LineError {
            line: bytes.split(|byte| *byte == b'\n').position(|l| decode(l).is_none()).unwrap_or(0),
            cause: format!(
                "the text is not {}; name its encoding, as in --encoding gb18030 or --encoding latin1",
                encoding.name()
            ),
        })
    }

    #[inline(always)]
    fn is_repeated_header(&self, record: &Record, width: usize) -> bool {
        self.has_header
            && !self.keeps_repeated_header
            && (1..=record.get_field_count()).contains(&width)
            && record.get_field(width - 1) == self.names[width - 1].as_bytes()
            && self.is_header(record)
    }

    #[inline(never)]
    fn is_header(&self, record: &Record) -> bool {
        let is_name = |(field, name): (&[u8], &String)| {
            let field = String::from_utf8_lossy(field);
            is_same_name(field.trim_start_matches('\u{feff}').trim_matches('"'), name)
        };
        record.get_field_count() == self.get_stored_names().len()
            && record.iter_fields().zip(&self.names).all(is_name)
    }

    /// The line after the header. A later part of a table need not have one.
    fn find_first_data_line(&self, text: &[u8]) -> Result<usize, LineError> {
        if !self.has_header || self.starts_with_data {
            return Ok(0);
        }
        let (mut count, mut header, mut other_header) = (0, None, None);
        // An error stops the scan early. Real errors recur when the rows are read.
        let _ = split_records(text, self, |record| {
            count += usize::from(!record.is_blank());
            let is_name = |field: &&[u8]| {
                !field.is_empty() && self.names.iter().any(|name| name.as_bytes() == *field)
            };
            if self.is_header(record) {
                header = Some(record.line + record.line_breaks + 1);
            } else if count == 1
                && 2 * record.iter_fields().filter(is_name).count() > self.get_stored_names().len()
            {
                other_header = Some(record.line);
            }
            if header.is_some() || count > MAX_TITLE_ROWS { Err(String::new()) } else { Ok(()) }
        });
        match (header, other_header) {
            (None, Some(line)) => {
                Err(LineError { line, cause: "the header differs from the first file's".into() })
            }
            _ => Ok(header.unwrap_or(0)),
        }
    }

    #[inline(never)]
    fn check_width(&self, record: &mut Record, width: usize) -> Result<(), String> {
        let stored_count = self.get_stored_names().len();
        if record.get_field_count() >= width
            && record.iter_fields().skip(stored_count).all(<[u8]>::is_empty)
        {
            record.truncate(stored_count);
            return Ok(());
        }
        let advice = if record.line == 0 {
            format!("; {MULTILINE_HINT}")
        } else if record.get_field_count() > width {
            format!("; a field that holds {:?} needs quotes", self.delimiter)
        } else {
            String::new()
        };
        let first = crate::encoding::quote_bytes(record.get_field(0));
        Err(format!(
            "the row that starts with {first} has {} fields, but the table has {width} columns{advice}",
            record.get_field_count()
        ))
    }
}
