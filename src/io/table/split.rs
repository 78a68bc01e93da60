//! Splitting delimited text into records and fields.

use memchr::{memchr, memchr_iter};

use super::{Layout, Record};
use crate::encoding::quote_bytes;
use crate::io::LineError;
use crate::io::quoting::{Quote, Quotes, starts_with_escape};

pub const MULTILINE_HINT: &str = "if quoted fields hold line breaks, add --multiline";

impl Record<'_> {
    /// Whether a blank record that ends at `end` is a row whose values are all missing.
    #[inline(never)]
    fn is_missing_row(&self, end: usize) -> bool {
        let is_empty_line = self.spans[0].0 as usize == end;
        self.layout.keeps_blank_rows
            && self.spans.len() >= self.layout.get_stored_names().len()
            && !(is_empty_line && self.layout.is_double_spaced)
    }

    fn push_quoted(&mut self, start: usize, end: usize, escape: u8) {
        let text = &self.bytes[start..end];
        if !text.iter().fold(false, |any, byte| any | matches!(byte, b'"' | b'\n' | b'\r')) {
            return self.spans.push((start as u32, end as u32));
        }
        let from = self.unescaped.len();
        let mut rest = text;
        while !rest.is_empty() {
            let is_pair = starts_with_escape(rest, escape) || rest.starts_with(b"\r\n");
            let byte = rest[usize::from(is_pair)];
            self.unescaped.push(if byte == b'\r' { b'\n' } else { byte });
            rest = &rest[1 + usize::from(is_pair)..];
        }
        self.line_breaks += memchr_iter(b'\n', &self.unescaped[from..]).count();
        let position = |offset: usize| (self.bytes.len() + offset) as u32;
        self.spans.push((position(from), position(self.unescaped.len())));
    }
}

/// The positions of delimiters, quotes and line ends, found 64 bytes at a time.
struct Scanner<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    base: usize,
    mask: u64,
}

impl Scanner<'_> {
    #[inline(always)]
    fn seek(&mut self, position: usize) {
        let rest = self.bytes.get(position..).unwrap_or_default();
        let mut padded = [b'\n'; 64];
        let block = rest.first_chunk::<64>().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let mut flags = [0; 64];
        for (flag, byte) in flags.iter_mut().zip(block) {
            let ends_line = (*byte == b'\n') | (*byte == b'\r');
            *flag = u8::from((*byte == self.delimiter) | (*byte == b'"') | ends_line);
        }
        (self.base, self.mask) = (position, 0);
        for (word, flags) in flags.as_chunks::<8>().0.iter().enumerate() {
            // The product gathers the lowest bit of each byte in the highest byte.
            let bits = u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            self.mask |= bits << (8 * word);
        }
    }

    /// The end of the text counts as a line end.
    #[inline(always)]
    fn next(&mut self) -> usize {
        while self.mask == 0 {
            self.seek(self.base + 64);
        }
        let position = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        position
    }

    #[inline(always)]
    fn skip_through(&mut self, position: usize) {
        match position + 1 - self.base {
            skipped @ ..64 => self.mask &= u64::MAX << skipped,
            _ => self.seek(position + 1),
        }
    }
}

/// Calls `visit` with each record, whatever its width. Blank ones are skipped, unless `layout` keeps
/// them.
#[inline(always)]
pub fn split_records(
    bytes: &[u8],
    layout: &Layout,
    mut visit: impl FnMut(&mut Record) -> Result<(), String>,
) -> Result<(), LineError> {
    let (delimiter, rules) = (layout.delimiter as u8, layout.get_quote_rules());
    let mut scanner = Scanner { bytes, delimiter, base: 0, mask: 0 };
    scanner.seek(0);
    let mut record = Record::new(layout, bytes, None);
    let mut start = 0;
    while start < bytes.len() || !record.spans.is_empty() {
        let mut end = scanner.next();
        if bytes.get(end) != Some(&b'"') {
            record.spans.push((start as u32, end as u32));
        } else if bytes[start..end].iter().any(|byte| *byte != b' ') {
            continue;
        } else {
            match rules.classify_quote(bytes, end) {
                Quote::Closed { close, end: after, escape } => {
                    record.push_quoted(end + 1, close, escape);
                    end = after;
                    scanner.skip_through(end);
                }
                Quote::Literal => continue,
                Quote::Open if delimiter == b'\t' && rules.quotes == Quotes::Auto => continue,
                quote => {
                    let cause = format_quote_error(&bytes[end..], &quote);
                    return Err(LineError { line: record.line + record.line_breaks, cause });
                }
            }
        }
        start = end + 1;
        if bytes.get(end) == Some(&delimiter) {
            continue;
        }
        if bytes[end..].starts_with(b"\r\n") {
            start = scanner.next() + 1;
        }
        if !record.is_blank() || record.is_missing_row(end) {
            visit(&mut record).map_err(|cause| LineError { line: record.line, cause })?;
        }
        record.line += 1 + std::mem::take(&mut record.line_breaks);
        record.spans.clear();
        record.unescaped.clear();
    }
    Ok(())
}

/// `text` starts with the quote.
#[cold]
fn format_quote_error(text: &[u8], quote: &Quote) -> String {
    let text = quote_bytes(&text[..memchr(b'\n', text).unwrap_or(text.len())]);
    let cause = match quote {
        Quote::Ambiguous { line_count, .. } => format!(
            "opens a field of {line_count} lines that look like rows; if it is one field, add --quotes csv"
        ),
        _ => format!("is never closed; {MULTILINE_HINT}"),
    };
    format!("the quote in {text} {cause}; if quotes are ordinary characters, add --quotes none")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_layout(delimiter: char, quotes: Quotes) -> Layout {
        Layout { delimiter, quotes, names: vec!["name".into(); 3], ..Layout::default() }
    }

    /// Checks the rows of `text`, and of the two chunks that each line end would give.
    #[track_caller]
    fn assert_rows(text: &[u8], quotes: Quotes, expected: &[Vec<String>]) {
        let layout = create_layout(',', quotes);
        let (read, rules) = (|text| read_rows(text, &layout).unwrap(), layout.get_quote_rules());
        assert_eq!(read(&text[..text.len() - 1]), expected);
        for line_end in memchr_iter(b'\n', text) {
            let (first, second) = text.split_at(rules.find_records_end(&text[..=line_end]));
            assert_eq!([read(first), read(second)].concat(), expected);
        }
    }

    fn read_rows(text: &[u8], layout: &Layout) -> Result<Vec<Vec<String>>, LineError> {
        let mut rows = Vec::new();
        let visit = |record: &mut Record| {
            rows.push(record.iter_fields().map(|f| String::from_utf8_lossy(f).into()).collect());
            Ok(())
        };
        split_records(text, layout, visit).map(|()| rows)
    }

    #[test]
    fn reads_what_the_csv_crate_writes_at_every_chunk_boundary() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut field = |_| {
                let tokens = ["a", "bcdefghijklmnop", "\"", ",", "\n", " ", "é"];
                let length = rng.usize(..6);
                let text: String = (0..length).map(|_| tokens[rng.usize(..7)]).collect();
                text.trim().to_owned()
            };
            let mut rows: Vec<Vec<String>> =
                (0..12).map(|_| (0..3).map(&mut field).collect()).collect();
            let mut writer = csv::Writer::from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = writer.into_inner().unwrap();
            rows.retain(|row| row.iter().any(|field| !field.is_empty()));
            assert_rows(&text, Quotes::Csv, &rows);
            match read_rows(&text, &create_layout(',', Quotes::Auto)) {
                Ok(_) => assert_rows(&text, Quotes::Auto, &rows),
                Err(error) => assert!(error.cause.contains("look like rows"), "{error:?}"),
            }
        }
    }

    #[test]
    fn a_backslash_escapes_a_quote_unless_it_ends_the_field() {
        let values = [
            "12\" pan, red",
            "pan 12\", red",
            "12\"",
            "\"red\"",
            "say \"hi\", then\nleave",
            "a\nb 5\"",
            "C:\\",
            "{\"k\":\"say \\\"hi\\\"\",\"n\":1}",
        ];
        for is_spark in [false, true] {
            let rows = Vec::from_iter(
                itertools::iproduct!(values, ["", "x", ",x"])
                    .filter(|(value, _)| !is_spark || value.contains('"'))
                    .map(|(value, next)| vec![value.to_owned(), "5".into(), next.into()]),
            );
            let quote = |value: &String| match is_spark {
                true => format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"")),
                false => format!("\"{}\"", value.replace('"', "\"\"")),
            };
            let lines = rows.iter().map(|row| format!("{},5,{}\n", quote(&row[0]), quote(&row[2])));
            assert_rows(String::from_iter(lines).as_bytes(), Quotes::Auto, &rows);
        }
    }

    #[test]
    fn stray_quotes_among_numbers_merge_no_rows() {
        for (open, close) in [(0, 4), (3, 11), (7, 99)] {
            let mut rows =
                Vec::from_iter((0..12).map(|n| vec![n.to_string(), "q".into(), "z".into()]));
            rows[open][1] = "\"red".into();
            rows.get_mut(close).into_iter().for_each(|row| row[1] = "27\"".into());
            let text = String::from_iter(rows.iter().map(|row| row.join(",") + "\n"));
            assert_rows(text.as_bytes(), Quotes::Auto, &rows);
        }
    }

    #[test]
    fn stray_quotes_among_words_are_an_error_but_prose_is_one_field() {
        let layout = create_layout(',', Quotes::Auto);
        let error = read_rows(b"a,b,c\nspam,\"red,x\nham,tv 27\",y\n", &layout).unwrap_err();
        assert!(
            error.line == 1 && error.cause.contains("2 lines that look like rows"),
            "{error:?}"
        );
        let rows = read_rows(b"spam,\"1 High St, Leeds\nYorkshire, UK\",y\n", &layout).unwrap();
        assert_eq!(rows, [["spam", "1 High St, Leeds\nYorkshire, UK", "y"]]);
    }

    #[test]
    fn stray_quotes_in_a_log_merge_no_rows() {
        let text = b"\"kettle\t1\r\n\"red\" lid\t2\rnail 5\"\t3\n4\t\"open";
        let rows = read_rows(text, &create_layout('\t', Quotes::Auto)).unwrap();
        let expected =
            [["\"kettle", "1"], ["\"red\" lid", "2"], ["nail 5\"", "3"], ["4", "\"open"]];
        assert_eq!(rows, expected);
    }
}
