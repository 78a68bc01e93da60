//! A block of a sparse vector as the value of one record.

use anyhow::{Context, Result, bail};

use super::{packed, push_integer, push_number, quote_bytes};

/// An index and its value. Lists of entries are in strictly ascending order of index.
pub type Entry = (u64, f64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryFormat {
    /// One number, which is the entry at index 0.
    Scalar,
    /// `index:value`, separated by spaces.
    Text,
    /// `=`, then base64 of each entry's distance from the previous index (LEB128) and 8-byte value.
    Packed,
}

pub fn encode_entries(text: &mut Vec<u8>, entries: &[Entry], format: EntryFormat) {
    match format {
        EntryFormat::Scalar => push_number(text, entries[0].1),
        EntryFormat::Text => {
            for (position, &(index, value)) in entries.iter().enumerate() {
                text.extend((position > 0).then_some(b' '));
                push_integer(text, index);
                text.push(b':');
                push_number(text, value);
            }
        }
        EntryFormat::Packed => {
            let mut bytes = Vec::with_capacity(entries.len() * 10);
            let mut previous = 0;
            for &(index, value) in entries {
                push_varint(&mut bytes, index - previous);
                bytes.extend_from_slice(&value.to_le_bytes());
                previous = index;
            }
            text.push(b'=');
            text.extend_from_slice(packed::encode(&bytes).as_bytes());
        }
    }
}

pub fn decode_entries(text: &[u8]) -> Result<(Vec<Entry>, EntryFormat)> {
    let (entries, format) = if let Some(base64) = text.strip_prefix(b"=") {
        let entries = unpack_entries(&packed::decode(base64)?);
        (entries.context("the packed entries are truncated")?, EntryFormat::Packed)
    } else if text.contains(&b':') {
        let entries = text.split(|byte| *byte == b' ').map(parse_entry);
        (entries.collect::<Result<_>>()?, EntryFormat::Text)
    } else {
        (vec![(0, parse_number(text)?)], EntryFormat::Scalar)
    };
    if let Some([a, b]) = entries.array_windows().find(|[a, b]| a.0 >= b.0) {
        bail!("indices must be ascending: {} follows {}", b.0, a.0);
    }
    Ok((entries, format))
}

fn parse_number(text: &[u8]) -> Result<f64> {
    fast_float2::parse(text).ok().with_context(|| format!("{} is not a number", quote_bytes(text)))
}

fn parse_entry(pair: &[u8]) -> Result<Entry> {
    let split = || {
        let (index, value) = str::from_utf8(pair).ok()?.split_once(':')?;
        Some((index.parse().ok()?, value))
    };
    let (index, value) =
        split().with_context(|| format!("{} is not index:value", quote_bytes(pair)))?;
    Ok((index, parse_number(value.as_bytes())?))
}

fn unpack_entries(mut bytes: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::with_capacity(bytes.len() / 9);
    let mut index = 0u64;
    while !bytes.is_empty() {
        index = index.checked_add(take_varint(&mut bytes)?)?;
        entries.push((index, take_f64(&mut bytes)?));
    }
    Some(entries)
}

#[inline]
pub fn push_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
pub fn take_f64(bytes: &mut &[u8]) -> Option<f64> {
    let (number, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(f64::from_le_bytes(*number))
}

/// The sum of two sparse vectors.
pub fn add_entries(a: &[Entry], b: &[Entry]) -> Vec<Entry> {
    let mut sum = Vec::with_capacity(a.len() + b.len());
    let (mut i, mut j) = (0, 0);
    while i < a.len() && j < b.len() {
        let index = a[i].0.min(b[j].0);
        let (in_a, in_b) = (a[i].0 == index, b[j].0 == index);
        sum.push((index, if in_a { a[i].1 } else { 0.0 } + if in_b { b[j].1 } else { 0.0 }));
        i += usize::from(in_a);
        j += usize::from(in_b);
    }
    sum.extend_from_slice(&a[i..]);
    sum.extend_from_slice(&b[j..]);
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corrupt_entries_are_reported_with_their_values() {
        for (text, expected) in [
            ("12:1 7:1", "7 follows 12"),
            ("1:1 x:2", "\"x:2\" is not index:value"),
            ("1:one", "\"one\" is not a number"),
            ("=AQAA", "truncated"),
        ] {
            let message = decode_entries(text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
