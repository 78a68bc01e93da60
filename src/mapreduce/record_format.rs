//! Records as the lines of `key TAB value` that Hadoop Streaming carries.

use std::io::BufRead;

use anyhow::{Context, Result};
use memchr::{memchr, memchr3_iter};

use super::{Emit, KEY_PREFIX_BYTES};
use crate::encoding::quote_bytes;
use crate::encoding::records::for_each_record;

pub trait RecordFormat {
    /// Appends one line, with its line feed.
    fn encode_record(key: &[u8], value: &[u8], text: &mut Vec<u8>);

    /// Takes the two parts of a line. `buffer` is empty, and is there to be reused.
    fn decode_record(key: &[u8], value: &[u8], buffer: &mut Vec<u8>, visit: Emit) -> Result<()>;

    /// Errors gain `source_name` and the line number.
    fn read_records(reader: impl BufRead, source_name: &str, visit: Emit) -> Result<()> {
        let mut buffer = Vec::new();
        for_each_record(reader, source_name, |key, value| {
            buffer.clear();
            Self::decode_record(key, value, &mut buffer, visit)
        })
    }
}

/// For keys without tabs or line breaks, and values without line breaks.
pub struct TextRecords;

impl RecordFormat for TextRecords {
    #[inline]
    fn encode_record(key: &[u8], value: &[u8], text: &mut Vec<u8>) {
        text.extend_from_slice(key);
        text.push(b'\t');
        text.extend_from_slice(value);
        text.push(b'\n');
    }

    fn decode_record(key: &[u8], value: &[u8], _: &mut Vec<u8>, visit: Emit) -> Result<()> {
        visit(key, value)
    }
}

/// For any bytes. The key is hexadecimal, which sorts as its bytes do, with a comma after the
/// prefix that [`super::Partitioner::KeyPrefix`] uses. Streaming copies bytes without decoding
/// them, so only the value's line breaks are escaped.
pub struct BinaryRecords;

/// Rare in text and in small numbers. The byte after it has its [`ESCAPE_BIT`] inverted.
const ESCAPE: u8 = 0xf5;
const ESCAPE_BIT: u8 = 0x40;

impl RecordFormat for BinaryRecords {
    fn encode_record(key: &[u8], value: &[u8], text: &mut Vec<u8>) {
        let (prefix, suffix) = key.split_at(key.len().min(KEY_PREFIX_BYTES));
        for (part, separator) in [(prefix, b','), (suffix, b'\t')] {
            hex::encode_to_slice(part, extend_by(text, 2 * part.len()))
                .expect("the length is exact");
            text.push(separator);
        }
        let mut start = 0;
        for position in memchr3_iter(b'\n', b'\r', ESCAPE, value) {
            text.extend_from_slice(&value[start..position]);
            text.extend([ESCAPE, value[position] ^ ESCAPE_BIT]);
            start = position + 1;
        }
        text.extend_from_slice(&value[start..]);
        text.push(b'\n');
    }

    fn decode_record(key: &[u8], value: &[u8], buffer: &mut Vec<u8>, visit: Emit) -> Result<()> {
        for digits in key.splitn(2, |byte| *byte == b',') {
            hex::decode_to_slice(digits, extend_by(buffer, digits.len() / 2))
                .with_context(|| format!("the key {} is not hexadecimal", quote_bytes(key)))?;
        }
        let (key_length, mut rest) = (buffer.len(), value);
        while let Some(position) = memchr(ESCAPE, rest) {
            let escaped = rest.get(position + 1).context("the value is truncated")?;
            buffer.extend_from_slice(&rest[..position]);
            buffer.push(escaped ^ ESCAPE_BIT);
            rest = &rest[position + 2..];
        }
        buffer.extend_from_slice(rest);
        visit(&buffer[..key_length], &buffer[key_length..])
    }
}

fn extend_by(bytes: &mut Vec<u8>, length: usize) -> &mut [u8] {
    let start = bytes.len();
    bytes.resize(start + length, 0);
    &mut bytes[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_line(key: &[u8], value: &[u8]) -> Vec<u8> {
        let mut line = Vec::new();
        BinaryRecords::encode_record(key, value, &mut line);
        line
    }

    #[test]
    fn binary_records_round_trip_and_sort_as_their_keys_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut generate_bytes = || -> Vec<u8> {
            (0..random.usize(..12)).map(|_| b"\0\t\n\r,\xf5\xb5"[random.usize(..7)]).collect()
        };
        let mut records = Vec::from_iter((0..3000).map(|_| (generate_bytes(), generate_bytes())));
        records.sort();
        let lines = Vec::from_iter(records.iter().map(|(key, value)| encode_line(key, value)));
        assert!(lines.is_sorted_by_key(|line| line.split(|byte| *byte == b'\t').next()));

        let mut decoded = Vec::new();
        let mut visit = |key: &[u8], value: &[u8]| {
            decoded.push((key.to_vec(), value.to_vec()));
            Ok(())
        };
        BinaryRecords::read_records(&lines.concat()[..], "part", &mut visit).unwrap();
        assert!(decoded == records);
    }

    #[test]
    fn a_corrupt_line_is_reported_with_its_number() {
        for (text, expected) in
            [(&b"00,\t\nzz,\t\n"[..], "part:2: the key"), (b"00,\t\xf5\n", "part:1: the value")]
        {
            let result = BinaryRecords::read_records(text, "part", &mut |_, _| Ok(()));
            assert!(format!("{:#}", result.unwrap_err()).starts_with(expected));
        }
    }
}
