//! Reading `key TAB value` lines.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};

use super::{LINE_TOO_LONG, MAX_LINE_BYTES};

/// The part before the first tab, and the part after it.
pub fn split_key(line: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\t', line).map_or((line, &[]), |tab| (&line[..tab], &line[tab + 1..]))
}

/// Calls `visit` with the key and value of each line that is not empty. Its errors gain the
/// source's name and the line number.
pub fn for_each_record(
    mut reader: impl BufRead,
    source: &str,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = Vec::new();
    for line_number in 1u64.. {
        buffer.clear();
        let read = reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut buffer);
        if read.with_context(|| format!("cannot read {source}"))? == 0 {
            break;
        }
        ensure!(buffer.len() < MAX_LINE_BYTES, "{source}:{line_number}: {LINE_TOO_LONG}");
        let line = buffer.trim_suffix(b"\n");
        let line = line.trim_suffix(b"\r");
        if !line.is_empty() {
            let (key, value) = split_key(line);
            visit(key, value).with_context(|| format!("{source}:{line_number}"))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader};

    use super::*;

    #[test]
    fn records_split_at_the_first_tab_and_end_at_lf_or_crlf() {
        let text = b"a\t1\t2\r\n\n\r\nkey only\n\tvalue only\nb\tx\ry\nlast\t3";
        let expected =
            [["a", "1\t2"], ["key only", ""], ["", "value only"], ["b", "x\ry"], ["last", "3"]];
        for capacity in [1, 7, 100] {
            let mut actual = Vec::new();
            let collect = |key: &[u8], value: &[u8]| {
                actual.push([String::from_utf8(key.into())?, String::from_utf8(value.into())?]);
                Ok(())
            };
            for_each_record(BufReader::with_capacity(capacity, &text[..]), "part", collect)
                .unwrap();
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn an_error_names_the_source_and_counts_empty_lines() {
        let check = |key: &[u8], _: &[u8]| (key != b"bad").ok_or(anyhow::anyhow!("invalid key"));
        let error = for_each_record(&b"a\n\r\nbad\t1\n"[..], "part", check).unwrap_err();
        assert_eq!(format!("{error:#}"), "part:3: invalid key");
    }

    #[test]
    fn an_endless_line_is_rejected() {
        let reader = BufReader::new(b"a\t1\n".chain(io::repeat(b'x')));
        let error = for_each_record(reader, "part", |_, _| Ok(())).unwrap_err();
        assert_eq!(error.to_string(), "part:2: a line is longer than the limit of 256 MB");
    }
}
