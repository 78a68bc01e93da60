//! The `-k` options of KeyFieldBasedPartitioner and KeyFieldBasedComparator.

use anyhow::{Context, Result, ensure};

use super::Properties;
use super::records::find_separator;

/// `-kF[.C][,F[.C]]`. Fields and characters count from 1. An end of 0 means the last one.
#[derive(Clone, Copy)]
struct KeySpec {
    start: (usize, usize),
    end: (usize, usize),
    is_numeric: bool,
    is_reversed: bool,
}

impl KeySpec {
    const ENTIRE_KEY: Self =
        Self { start: (1, 1), end: (0, 0), is_numeric: false, is_reversed: false };

    fn parse(text: &str) -> Option<Self> {
        let parse_position = |text: &str, default_character| {
            let text = text.trim_end_matches(['n', 'r']);
            Some(match text.split_once('.') {
                Some((field, character)) => (field.parse().ok()?, character.parse().ok()?),
                None => (text.parse().ok()?, default_character),
            })
        };
        let (start, end) = text.split_once(',').unwrap_or((text, "0"));
        let (start, end) = (parse_position(start, 1)?, parse_position(end, 0)?);
        let (is_numeric, is_reversed) = (text.contains('n'), text.contains('r'));
        (start.1 > 0).then_some(Self { start, end, is_numeric, is_reversed })
    }
}

pub struct KeyFields {
    separator: Vec<u8>,
    specs: Vec<KeySpec>,
}

impl KeyFields {
    /// None if there are no options.
    pub fn parse(options: &str, properties: &Properties) -> Result<Option<Self>> {
        if options.is_empty() {
            return Ok(None);
        }
        let (mut words, mut specs) = (options.split_whitespace(), Vec::new());
        let mut global = KeySpec::ENTIRE_KEY;
        while let Some(word) = words.next() {
            if matches!(word, "-n" | "-r" | "-nr") {
                global.is_numeric |= word.contains('n');
                global.is_reversed |= word.contains('r');
                continue;
            }
            let text = if word == "-k" { words.next() } else { word.strip_prefix("-k") };
            specs.push(text.and_then(KeySpec::parse).with_context(|| {
                format!(
                    "expected -n, -r, -nr or -kF[.C][,F[.C]][n][r], found {word} in {options:?}"
                )
            })?);
        }
        for unmodified in specs.iter_mut().filter(|s| !s.is_numeric && !s.is_reversed) {
            *unmodified = KeySpec { start: unmodified.start, end: unmodified.end, ..global };
        }
        if specs.is_empty() {
            specs.push(global);
        }
        let separator = properties.get_separator("mapreduce.map.output.key.field.separator");
        ensure!(!separator.is_empty(), "mapreduce.map.output.key.field.separator is empty");
        Ok(Some(Self { separator, specs }))
    }

    /// The start and end of a field, whose `number` counts from 1. Like Hadoop, this counts all but
    /// the first byte of each separator twice.
    fn find_field(&self, key: &[u8], number: usize) -> Option<(usize, usize)> {
        let mut start = 0;
        for _ in 1..number {
            start += find_separator(&key[start..], &self.separator)? + 1;
        }
        let length = find_separator(&key[start..], &self.separator).unwrap_or(key.len() - start);
        start += number.saturating_sub(1) * (self.separator.len() - 1);
        Some((start, start + length))
    }

    fn select_part<'a>(&self, key: &'a [u8], spec: &KeySpec) -> Option<&'a [u8]> {
        let start = self.find_field(key, spec.start.0)?.0 + spec.start.1 - 1;
        let end = match (self.find_field(key, spec.end.0), spec.end) {
            (None, _) | (_, (0, _)) => key.len(),
            (Some((_, end)), (_, 0)) => end,
            (Some((start, _)), (_, character)) => start + character,
        };
        (start < key.len()).then(|| &key[start..end.clamp(start, key.len())])
    }

    /// The selected parts that the key has.
    pub fn iter_parts<'a>(&self, key: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.specs.iter().filter_map(|spec| self.select_part(key, spec))
    }

    /// Appends a sort key whose byte order is the comparator's order of keys.
    pub fn encode_key(&self, key: &[u8], bytes: &mut Vec<u8>) {
        for spec in &self.specs {
            let (start, part) = (bytes.len(), self.select_part(key, spec));
            bytes.push(part.is_some().into());
            match part {
                Some(part) if spec.is_numeric => encode_number(part, bytes),
                Some(part) => encode_text(part, bytes),
                None => {}
            }
            if spec.is_reversed {
                invert_bits(&mut bytes[start..]);
            }
        }
    }
}

fn invert_bits(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// Escapes each zero byte and ends with two zeros, so that a prefix sorts first.
pub fn encode_text(text: &[u8], bytes: &mut Vec<u8>) {
    for segment in text.split(|byte| *byte == 0) {
        bytes.extend_from_slice(segment);
        bytes.extend([0, 1]);
    }
    *bytes.last_mut().expect("a text has at least one segment") = 0;
}

/// A minus sign, digits and a fraction count; an exponent does not.
fn encode_number(text: &[u8], bytes: &mut Vec<u8>) {
    fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
    }
    let (integer, rest) = split_digits(text.trim_prefix(b"-"));
    let (fraction, _) = split_digits(rest.strip_prefix(b".").unwrap_or_default());
    let integer = &integer[integer.iter().take_while(|digit| **digit == b'0').count()..];
    let fraction =
        &fraction[..fraction.iter().rposition(|d| *d != b'0').map_or(0, |index| index + 1)];
    let start = bytes.len();
    bytes.extend((1 << 31 | integer.len() as u32).to_be_bytes());
    bytes.extend(integer.iter().chain(fraction).chain(&[0]));
    if text.starts_with(b"-") && integer.len() + fraction.len() > 0 {
        invert_bits(&mut bytes[start..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoded_keys_are_in_the_order_of_their_options() {
        let orders: [(&str, &[&str]); 4] = [
            ("-n", &["-10", "-9.5", "-9", "-.01", "x", ".05", "0.5", "1e9", "2.5e-7", "010"]),
            ("-r", &["b", "a\0\0", "a\0", "a", ""]),
            ("-k2,2nr -k 1.2", &["ya\t10", "xb\t10", "a\t9", "a\t-1", "a"]),
            ("-r -k1,1 -k2n", &["b\t2", "ab\t1", "a\t9", "a\t10"]),
        ];
        for (options, keys) in orders {
            let fields = KeyFields::parse(options, &Properties::default()).unwrap().unwrap();
            let encode_key = |key: &&str| {
                let mut bytes = Vec::new();
                fields.encode_key(key.as_bytes(), &mut bytes);
                bytes
            };
            assert!(keys.iter().map(encode_key).is_sorted_by(|a, b| a < b), "{options}");
        }
    }
}
