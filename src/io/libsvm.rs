//! LIBSVM text: `label [qid:N] index:value ... [# comment]`.

use super::number::{
    POWERS_OF_TEN, parse_digits, parse_float, parse_float_at, parse_integer_at, scale_decimal,
};
use super::rows::RowMetadata;
use super::{LineError, Rows};
use crate::encoding::quote_bytes;
use crate::linalg::vectorised;

/// Continues after a bad line if `skip` returns `Ok`.
pub fn parse_rows(
    bytes: &[u8],
    rows: &mut Rows,
    skip: impl Fn(LineError) -> Result<(), LineError>,
) -> Result<(), LineError> {
    vectorised(
        #[inline(always)]
        || {
            let (mut offset, mut line) = (0, 0);
            while offset < bytes.len() {
                offset = match parse_line(bytes, offset, line, rows) {
                    Ok(end) => end,
                    Err(cause) => {
                        skip(LineError { line, cause })?;
                        rows.discard_current_row();
                        find_line_end(bytes, offset)
                    }
                };
                offset += if bytes[offset..].starts_with(b"\r\n") { 2 } else { 1 };
                line += 1;
            }
            Ok(())
        },
    )
}

fn find_line_end(bytes: &[u8], offset: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &bytes[offset..]).map_or(bytes.len(), |length| offset + length)
}

/// Returns the position of the line's end.
#[inline(always)]
fn parse_line(bytes: &[u8], start: usize, line: usize, rows: &mut Rows) -> Result<usize, String> {
    let mut offset = start;
    let mut label = None;
    if let Some((value, end)) =
        parse_float_at(bytes, offset).filter(|(_, end)| bytes.get(*end) == Some(&b' '))
    {
        (label, offset) = (Some(value), end + 1);
        offset = parse_features_fast(bytes, offset, rows);
    }
    loop {
        match bytes.get(offset) {
            None | Some(b'\n' | b'\r') => break,
            Some(b' ' | b'\t') => offset += 1,
            Some(b'#') => offset = find_line_end(bytes, offset),
            Some(_) => {
                offset = parse_token(bytes, offset, &mut label, rows)?;
                offset = parse_features_fast(
                    bytes,
                    offset + usize::from(bytes.get(offset) == Some(&b' ')),
                    rows,
                );
            }
        }
    }
    if let Some(label) = label {
        rows.end_row(RowMetadata { label, weight: 1.0, offset: 0.0, line });
    }
    Ok(offset)
}

/// The fast path: parses valid features with one space between them, and stops at anything else.
#[inline(always)]
fn parse_features_fast(bytes: &[u8], mut offset: usize, rows: &mut Rows) -> usize {
    loop {
        let short = match bytes[offset..].first_chunk() {
            Some(text) => parse_short_feature(text),
            None => None,
        };
        let Some((id, value, length)) = short.or_else(|| parse_long_feature(&bytes[offset..]))
        else {
            return offset;
        };
        rows.push_feature(id, value);
        offset += length;
        if bytes[offset] != b' ' {
            return offset;
        }
        offset += 1;
    }
}

/// The id, value and length of a feature like `1234:-0.567`, with at most 8 digits in each part and
/// blank space after it. All three parts are found at once, so that no step waits for another.
#[inline(always)]
fn parse_short_feature(text: &[u8; 48]) -> Option<(u64, f64, usize)> {
    let (mut non_digits, blanks) = classify_bytes(text.first_chunk()?);
    let length = blanks.trailing_zeros() as usize;
    let colon = non_digits.trailing_zeros() as usize;
    if !(1..=8).contains(&colon)
        || text[colon] != b':'
        || !matches!(text[length], b' ' | b'\n' | b'\r')
    {
        return None;
    }
    let parse_digits =
        |start: usize, count: usize| parse_digits(*text[start..].first_chunk().unwrap(), count);
    if length == colon + 2 && text[colon + 1] == b'1' {
        return Some((parse_digits(0, colon), 1.0, length));
    }
    let is_negative = text[colon + 1] == b'-';
    let start = colon + 1 + usize::from(is_negative);
    non_digits &= u32::MAX << start;
    let point = non_digits.trailing_zeros() as usize;
    let has_point = text[point] == b'.';
    let end =
        (non_digits & non_digits.wrapping_sub(u32::from(has_point))).trailing_zeros() as usize;
    let (integer_digits, decimals) = (point - start, end - point - usize::from(has_point));
    if end != length || !(1..8).contains(&integer_digits) || decimals > 8 {
        return None;
    }
    let mantissa = parse_digits(start, integer_digits) * POWERS_OF_TEN[decimals]
        + parse_digits(point + 1, decimals);
    Some((parse_digits(0, colon), scale_decimal(is_negative, mantissa, decimals), length))
}

/// One bit for each byte: whether it is not a digit, and whether it is a space or a control character.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn classify_bytes(text: &[u8; 32]) -> (u32, u32) {
    use std::arch::x86_64::{
        __m128i, _mm_cmpeq_epi8, _mm_min_epu8, _mm_movemask_epi8, _mm_set1_epi8, _mm_sub_epi8,
    };
    let match_range = |half: __m128i, low: u8, high: u8| {
        // SAFETY: every x86-64 processor has these SSE2 instructions, and they touch no memory.
        unsafe {
            let above = _mm_sub_epi8(half, _mm_set1_epi8(low as i8));
            _mm_movemask_epi8(_mm_cmpeq_epi8(
                _mm_min_epu8(above, _mm_set1_epi8((high - low) as i8)),
                above,
            )) as u32
        }
    };
    let [first, second]: [__m128i; 2] = bytemuck::cast(*text);
    let both = |low, high| match_range(first, low, high) | match_range(second, low, high) << 16;
    (!both(b'0', b'9'), both(0, b' '))
}

#[cfg(not(target_arch = "x86_64"))]
use classify_scalar as classify_bytes;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn classify_scalar(text: &[u8; 32]) -> (u32, u32) {
    let bits = |test: fn(&u8) -> bool| {
        text.iter().rev().fold(0, |bits, byte| bits << 1 | u32::from(test(byte)))
    };
    (bits(|byte| !byte.is_ascii_digit()), bits(|byte| *byte <= b' '))
}

/// Like [`parse_short_feature`], for any id and any number format.
#[inline(never)]
fn parse_long_feature(text: &[u8]) -> Option<(u64, f64, usize)> {
    let (id, colon) = parse_integer_at(text, 0).filter(|(_, end)| text.get(*end) == Some(&b':'))?;
    let (value, end) = parse_float_at(text, colon + 1)?;
    matches!(text.get(end), Some(b' ' | b'\t' | b'\n' | b'\r')).then_some((id, value, end))
}

/// The slow path for one token, which also produces the error messages.
#[inline(never)]
fn parse_token(
    bytes: &[u8],
    offset: usize,
    label: &mut Option<f64>,
    rows: &mut Rows,
) -> Result<usize, String> {
    let token = bytes[offset..].split(|byte| b" \t\r\n#".contains(byte)).next().unwrap_or_default();
    match token.iter().position(|byte| *byte == b':') {
        None if label.is_none() => {
            *label = Some(parse_float(token).ok_or_else(|| {
                format!("the label {} is not a finite number", quote_bytes(token))
            })?);
        }
        None => return Err(format!("expected index:value, found {}", quote_bytes(token))),
        Some(colon) => {
            let (index, value) = (&token[..colon], &token[colon + 1..]);
            label.get_or_insert(f64::NAN);
            if index != b"qid" {
                let Some((id, _)) = parse_integer_at(index, 0).filter(|(_, end)| *end == colon)
                else {
                    return Err(format!(
                        "the index in {} is not an integer from 0 to 2^64 - 1",
                        quote_bytes(token)
                    ));
                };
                let bad_value = || {
                    format!(
                        "the value of feature {id} is {}, not a finite number",
                        quote_bytes(value)
                    )
                };
                rows.push_feature(id, parse_float(value).ok_or_else(bad_value)?);
            }
        }
    }
    Ok(offset + token.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn simd_and_scalar_classification_agree_at_every_offset() {
        for first in 0..=u8::MAX {
            let text = std::array::from_fn(|offset| first.wrapping_add(7 * offset as u8));
            assert_eq!(super::classify_bytes(&text), super::classify_scalar(&text));
        }
    }
}
