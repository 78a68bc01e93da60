//! Finding the layout at the start of a file.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::candidate::{Candidate, HIVE_DELIMITER};
use super::decimal_mark::detect_decimal_mark;
use super::split::split_records;
use super::{FilePrefix, Layout, Syntax, Thousands};
use crate::io::cells;
use crate::io::quoting::Quotes;

/// In a tie the later one wins, since commas also occur in numbers and text.
const DELIMITERS: [char; 5] = [',', '|', ';', '\t', HIVE_DELIMITER];

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    strum::EnumMessage,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The user's overrides for what is otherwise detected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub encoding: Option<String>,
    pub delimiter: Option<char>,
    pub decimal: Option<DecimalMark>,
    pub quotes: Option<Quotes>,
    /// Quoted fields may contain line breaks, so files are not split.
    pub multiline: bool,
    /// The names of the fields, for a file without a header.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
}

/// A file's position in its table.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// See `Layouts::sniff_related`.
    First { expected: &'a [&'a str], related: Option<&'a Layout> },
    /// With the layout of the first file.
    Later(&'a Layout),
}

/// Also returns whether the file must not be split among mappers.
pub fn sniff_file(prefix: &FilePrefix, dialect: &Dialect, part: Part) -> Result<(Layout, bool)> {
    let (expected, related, default) = match part {
        Part::First { expected, related } => (expected, related, None),
        Part::Later(default) => (&[][..], Some(default), Some(default)),
    };
    let keeps_blank_rows = default.is_some_and(|it| it.keeps_blank_rows);
    if prefix.syntax != Syntax::Delimited {
        // Any line of JSON may have any key.
        let inherited = default.filter(|_| prefix.syntax == Syntax::JsonLines);
        let names = inherited.map_or(&prefix.names[..], Layout::get_stored_names).into();
        let (syntax, nested_names) = (prefix.syntax, prefix.nested_names.clone());
        let layout = Layout { names, syntax, nested_names, keeps_blank_rows, ..Layout::default() };
        let layout = Layout { delimiter: ',', has_header: true, ..layout };
        if layout.names.is_empty() {
            // A syntax error explains more than a missing column does.
            prefix.for_each_record(&layout, |_| Ok(()))?;
        }
        return Ok((layout, false));
    }
    let related = related.filter(|it| it.syntax == Syntax::Delimited);
    let names: Vec<&str> = match default {
        Some(default) => default.list_header_names(),
        None if !dialect.columns.is_empty() => dialect.columns.iter().map(String::as_str).collect(),
        None => expected
            .iter()
            .copied()
            .filter(|it| !it.is_empty() && it.parse::<usize>().is_err())
            .collect(),
    };
    let default_width = default.map(|it| it.get_stored_names().len());
    let candidates = list_layouts(prefix, dialect, related).into_iter();
    let candidates: Result<Vec<_>> =
        candidates.map(|it| Candidate::new(prefix, it, &names)).collect();
    let candidate = (candidates?.into_iter())
        .max_by_key(|candidate| candidate.get_score(default_width))
        .expect("there is a delimiter");
    ensure!(candidate.width > 0 || default.is_some(), "{} has no rows", prefix.name);

    let has_names = default.is_some() || !dialect.columns.is_empty();
    let header = match candidate.find_named_header() {
        None if has_names => None,
        None => candidate.infer_header(expected),
        Some(index) if has_names || related.is_some_and(|it| !it.has_header) => {
            candidate.is_header_certain().then_some(index)
        }
        Some(index) => {
            candidate.ensure_no_data_above(index).map_err(|error| prefix.locate_error(error))?;
            Some(index)
        }
    };
    let (has_header, names) = match (header, default) {
        (Some(index), _) => (true, candidate.rows[index].clone()),
        (None, Some(default)) => (default.has_header, default.get_stored_names().into()),
        (None, None) if has_names => {
            let (count, width) = (dialect.columns.len(), candidate.width);
            ensure!(
                count == width,
                "{}: --columns has {count} names, but the rows have {width} fields",
                prefix.name
            );
            (false, dialect.columns.clone())
        }
        (None, None) => (false, (1..=candidate.width).map(|number| number.to_string()).collect()),
    };
    let rows = &candidate.rows[header.map_or(0, |index| index + 1)..];
    let (delimiter, is_one_column) = (candidate.layout.delimiter, names.len() == 1);
    let (decimal_comma, thousands) = match dialect.decimal {
        Some(mark) => (mark == DecimalMark::Comma, Thousands::Allowed),
        None => {
            let related = related.filter(|it| is_one_column || it.delimiter == delimiter);
            detect_decimal_mark(rows, delimiter, related)
        }
    };
    let is_text = |row: &Vec<String>| {
        *row != names
            && !cells::is_missing(row[0].as_bytes())
            && !cells::is_number(row[0].as_bytes())
    };
    // In a small file, a split could end between the title and the header.
    let has_title = prefix.is_complete && header.is_some_and(|index| candidate.lines[index] > 0);
    let layout = Layout {
        decimal_comma,
        thousands,
        has_header,
        starts_with_data: has_header && header.is_none(),
        keeps_repeated_header: is_one_column && rows.iter().any(is_text),
        keeps_blank_rows,
        is_double_spaced: is_one_column && memchr::memmem::find(&prefix.bytes, b"\r\r\n").is_some(),
        names,
        ..candidate.layout
    };
    let is_unsplittable = has_title || has_multiline_quotes(prefix, &layout);
    Ok((layout, is_unsplittable))
}

/// The delimiters and quote styles that the file may have, with the most probable last.
fn list_layouts(prefix: &FilePrefix, dialect: &Dialect, related: Option<&Layout>) -> Vec<Layout> {
    let mut layouts = Vec::new();
    for &delimiter in dialect.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref) {
        let is_hive = delimiter == HIVE_DELIMITER && prefix.bytes.contains(&(delimiter as u8));
        let inherited = related.filter(|it| it.delimiter == delimiter).map(|it| it.quotes);
        let preferred = inherited.or(is_hive.then_some(Quotes::None));
        let other = preferred.filter(|it| *it != Quotes::Auto && dialect.quotes.is_none());
        for quotes in [dialect.quotes.unwrap_or_default()].into_iter().chain(other) {
            let encoding = dialect.encoding.clone();
            layouts.push(Layout { delimiter, quotes, encoding, ..Layout::default() });
        }
    }
    layouts
}

/// Whether a mapper would need later lines to read some field.
fn has_multiline_quotes(prefix: &FilePrefix, layout: &Layout) -> bool {
    if layout.quotes == Quotes::None || !prefix.bytes.contains(&b'"') {
        return false;
    }
    let is_stray = |field: &[u8]| matches!(field, [b'"', rest @ ..] if !rest.contains(&b'"'));
    let mut is_found = false;
    // Errors recur when the rows are read.
    let _ = split_records(prefix.get_records(layout), layout, |record| {
        is_found |= record.line_breaks > 0
            || (layout.delimiter != '\t' && record.iter_fields().any(is_stray));
        Ok(())
    });
    is_found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::stream::Opened;
    use crate::io::table::{Layouts, PREFIX_BYTES, Record};

    /// The last column of each row of data.
    fn read_table(text: &str, expected: &str) -> (Vec<String>, Vec<f64>) {
        let file = Opened::Text(Box::new(std::io::Cursor::new(text.to_owned())));
        let prefixes = [FilePrefix::read("t".into(), file, PREFIX_BYTES).unwrap()];
        let layout = Layouts::sniff(&prefixes, &Dialect::default(), &[expected]).unwrap().default;
        let (last, mut numbers) = (layout.names.len() - 1, Vec::new());
        let visit =
            |record: &Record| record.parse_number(last).map(|number| numbers.extend(number));
        prefixes[0].for_each_record(&layout, visit).unwrap();
        (layout.names, numbers)
    }

    #[test]
    fn detects_the_header_the_delimiter_and_the_decimal_mark() {
        for text in [
            "y,x\n1,2.5\n0,3\n",
            "\u{feff}\"y\";\"x\"\r\n1;2,5\r\n;\r\n0;3",
            "sep=;\ny;x\n1;2.5\n0;3\n",
            "Clicks, by day\n\ny\tx\n1\t2,5\ny\tx\n0\t3\n",
            "Report,\ny, x\n1, \"2,5\"\n0, 3,\n",
        ] {
            for expected in ["Y", "1"].iter().filter(|name| **name == "Y" || text.starts_with('y'))
            {
                assert_eq!(
                    read_table(text, expected),
                    (vec!["y".into(), "x".into()], vec![2.5, 3.0])
                );
            }
        }
        assert_eq!(
            read_table("no,2.5\nyes,3\n", "1"),
            (vec!["1".into(), "2".into()], vec![2.5, 3.0])
        );
    }
}
