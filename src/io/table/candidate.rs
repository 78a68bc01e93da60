//! The first records of a file as one delimiter splits them, and which of them is the header.

use anyhow::Result;

use super::reader::MAX_TITLE_ROWS;
use super::split::split_records;
use super::{FilePrefix, Layout, is_same_name};
use crate::io::quoting::Quotes;
use crate::io::{LineError, cells};

pub const HIVE_DELIMITER: char = '\u{1}';
const SNIFFED_ROWS: usize = 1000;
/// A few names identify the header as well as thousands do.
const MAX_COMPARED_NAMES: usize = 8;

pub struct Candidate {
    pub layout: Layout,
    /// Without the blank ones.
    pub rows: Vec<Vec<String>>,
    /// Where each row starts, counting from 0.
    pub lines: Vec<usize>,
    /// The most common number of fields.
    pub width: usize,
    /// The index of the row with the most expected names, and their count.
    header: Option<(usize, usize)>,
}

impl Candidate {
    pub fn new(prefix: &FilePrefix, layout: Layout, names: &[&str]) -> Result<Self> {
        let text = layout
            .decode(prefix.get_records(&layout))
            .map_err(|error| prefix.locate_error(error))?;
        let (mut rows, mut lines) = (Vec::<Vec<String>>::new(), Vec::new());
        let mut widths = Vec::new();
        let with_blank_rows = Layout { keeps_blank_rows: true, ..layout.clone() };
        // An error stops the scan early. Real errors recur when the rows are read.
        let _ = split_records(text.as_bytes(), &with_blank_rows, |record| {
            if record.is_blank() {
                widths.extend(Some(record.get_field_count()).filter(|count| *count > 1));
                return Ok(());
            }
            rows.push(
                record.iter_fields().map(|field| String::from_utf8_lossy(field).into()).collect(),
            );
            lines.push(record.line);
            let is_enough =
                rows.len() >= SNIFFED_ROWS || rows.len() * record.get_field_count() > 20_000;
            if is_enough && rows.len() > MAX_TITLE_ROWS { Err(String::new()) } else { Ok(()) }
        });
        // Blank rows decide the width only where there are no others.
        if !rows.is_empty() {
            widths = rows.iter().map(Vec::len).collect();
        }
        widths.sort_unstable();
        let width = widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |r| r[0]);
        let names = &names[..names.len().min(MAX_COMPARED_NAMES)];
        let count_matches = |row: &[String]| {
            names.iter().filter(|name| row.iter().any(|field| is_same_name(field, name))).count()
        };
        let header = (rows.iter().take(MAX_TITLE_ROWS).enumerate().rev())
            .map(|(index, row)| (index, count_matches(row)))
            .filter(|(_, matched)| *matched > 0 && 2 * matched >= names.len())
            .max_by_key(|&(index, matched)| {
                (matched, rows[index].len() == width, !is_padded_title(&rows[index]))
            });
        Ok(Self { layout, rows, lines, width, header })
    }

    /// The best candidate has the highest. `default_width` is that of the table's first file.
    pub fn get_score(&self, default_width: Option<usize>) -> impl Ord + use<> {
        let regular_count = self.rows.iter().filter(|row| row.len() == self.width).count();
        let header_width = self.header.map(|(index, _)| self.rows[index].len());
        // One column with a header is CSV, even if a related file was Hive text.
        let misreads_quotes = self.layout.quotes == Quotes::None
            && header_width == Some(1)
            && self.layout.delimiter == HIVE_DELIMITER;
        (
            header_width > Some(1),
            self.header.map(|header| header.1),
            header_width.or(default_width) == Some(self.width),
            self.width > 1,
            !misreads_quotes,
            regular_count,
        )
    }

    /// The index of the row with the most expected names.
    pub fn find_named_header(&self) -> Option<usize> {
        self.header.map(|(index, _)| index)
    }

    /// In a file that needs no header, values may equal names by chance, and a header that `cat`
    /// left among the rows has no titles above it.
    pub fn is_header_certain(&self) -> bool {
        let Some((index, matched)) = self.header else { return false };
        let row = &self.rows[index];
        (matched > 1 || index == 0)
            && (matched >= row.len().min(MAX_COMPARED_NAMES) || !self.is_data(row, index))
            && self.ensure_no_data_above(index).is_ok()
    }

    /// Titles are dropped, so they must not be rows of data.
    pub fn ensure_no_data_above(&self, header: usize) -> Result<(), LineError> {
        let above = Vec::from_iter((0..header).filter(|it| self.is_data(&self.rows[*it], header)));
        // A few pairs such as `Year,2024` may precede a blank line and the header.
        let is_adjacent = above.last().is_some_and(|it| self.lines[*it] + 1 == self.lines[header]);
        if above.len() < 3 && !is_adjacent {
            return Ok(());
        }
        let cause = format!(
            "this row looks like data, but the header is below it, in line {}; \
             move the header to the first line, or remove the lines above it",
            self.lines[header] + 1
        );
        Err(LineError { line: self.lines[above[0]], cause })
    }

    /// The values of `column` below the row at `header`.
    fn iter_values(&self, header: usize, column: usize) -> impl Iterator<Item = &String> {
        let rows = self.rows[header + 1..].iter();
        rows.filter_map(move |row| row.get(column)).filter(|it| !cells::is_missing(it.as_bytes()))
    }

    /// Whether most of [`Self::iter_values`] are numbers, if there are any values.
    fn is_numeric(&self, header: usize, column: usize) -> Option<bool> {
        let votes = (self.iter_values(header, column).take(MAX_TITLE_ROWS))
            .map(|value| if cells::is_number(value.as_bytes()) { 1 } else { -1 });
        votes.reduce(|a, b| a + b).map(|sum| sum > 0)
    }

    /// Whether `row` has numbers where the rows below `header` do, and shares a value with them if
    /// it has none.
    fn is_data(&self, row: &[String], header: usize) -> bool {
        let mut values = (row.iter().enumerate())
            .filter(|(_, value)| !cells::is_missing(value.as_bytes()))
            .map(|(column, value)| (column, value, cells::is_number(value.as_bytes())));
        row.len() == self.width
            && !is_padded_title(row)
            && values.clone().all(|(column, _, is_number)| {
                self.is_numeric(header, column).is_none_or(|is_numeric| is_numeric == is_number)
            })
            && values.any(|(column, value, is_number)| {
                is_number || self.iter_values(header, column).any(|other| other == value)
            })
    }

    /// If no row has an expected name: the index of the first full row, if it looks like a header.
    pub fn infer_header(&self, expected: &[&str]) -> Option<usize> {
        let is_full = |row: &Vec<String>| {
            row.len() == self.width && 2 * row.iter().filter(|f| !f.is_empty()).count() > row.len()
        };
        let index = self.rows.iter().position(is_full)?;
        let first = &self.rows[index];
        let is_title = |column: usize| {
            let text = first[column].as_bytes();
            !cells::is_missing(text)
                && !cells::is_number(text)
                && cells::parse_boolean(text).is_none_or(|_| text.len() == 1)
                && (self.is_numeric(index, column) == Some(true)
                    || !self.iter_values(index, column).any(|value| *value == first[column]))
        };
        let numbered: Vec<usize> = expected.iter().filter_map(|name| name.parse().ok()).collect();
        let is_numbered_by_pandas =
            first.len() > 2 && first.iter().zip(0..).all(|(name, n)| *name == n.to_string());
        let is_header = match numbered[..] {
            [] if expected.is_empty() => false,
            // The first row's label may be a rare word.
            [number, ..] if (1..=self.width).contains(&number) => {
                is_title(number - 1) && !self.is_data(first, index)
            }
            _ => (0..self.width).all(|column| first[column].is_empty() || is_title(column)),
        };
        let is_header = is_header && self.ensure_no_data_above(index).is_ok();
        (is_header || (is_numbered_by_pandas && !expected.is_empty())).then_some(index)
    }
}

/// Whether only the first of several fields is filled, as a spreadsheet saves a title.
fn is_padded_title(row: &[String]) -> bool {
    row.len() > 1 && row[1..].iter().all(String::is_empty)
}
