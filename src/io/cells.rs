//! What the text of one field means.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::io::number::parse_float;

const MISSING: [&[u8]; 6] = [b"na", b"n/a", b"nan", b"null", b"#n/a", b"\\n"];
const TRUE_WORDS: [&str; 5] = ["yes", "true", "y", "t", "是"];
const FALSE_WORDS: [&str; 5] = ["no", "false", "n", "f", "否"];

#[inline(always)]
pub fn is_missing(text: &[u8]) -> bool {
    match text {
        [] | b"?" => true,
        [b'n' | b'N' | b'#' | b'\\', ..] => {
            MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
        }
        _ => false,
    }
}

/// Whether `text` is the spelling of a missing value that is also a common code, as of Namibia.
pub fn is_ambiguous_marker(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"na")
}

/// Parses yes, no and their synonyms, in any letter case.
pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|w| text.eq_ignore_ascii_case(w.as_bytes()));
    is_among(TRUE_WORDS).then_some(true).or_else(|| is_among(FALSE_WORDS).then_some(false))
}

/// The finite number that is all of `text`. Thousands separators are refused, never guessed at.
pub fn parse_number(text: &[u8], decimal_comma: bool) -> Option<f64> {
    if !text.is_ascii() {
        let normalized: String = str::from_utf8(text).ok()?.nfkc().collect();
        let normalized = normalized.trim().replace('−', "-");
        return normalized
            .is_ascii()
            .then(|| parse_number(normalized.as_bytes(), decimal_comma))?;
    }
    if !decimal_comma {
        return parse_float(text);
    }
    let Some(comma) = text.iter().position(|byte| *byte == b',') else {
        return parse_float(text).filter(|_| !may_be_thousands(text, b'.'));
    };
    let mut buffer = [0; 128];
    let copy = buffer.get_mut(..text.len())?;
    copy.copy_from_slice(text);
    copy[comma] = b'.';
    parse_float(copy)
}

/// Whether `text` is a number with either decimal mark.
pub fn is_number(text: &[u8]) -> bool {
    parse_number(text, false).or_else(|| parse_number(text, true)).is_some()
}

/// The number whose integer part is in groups of three digits, as in `1.234,5` or `1 234,5`.
pub fn parse_grouped_number(text: &[u8], decimal_comma: bool) -> Option<f64> {
    let (mark, separator) = if decimal_comma { (',', '.') } else { ('.', ',') };
    let text = str::from_utf8(text).ok()?;
    let (integer, fraction) = text.split_once(mark).unwrap_or((text, "0"));
    let mut groups = integer.split([separator, ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let mut digits = groups.next()?.replace('−', "-");
    matches!(digits.trim_start_matches(['-', '+']).as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3)
        .then_some(())?;
    for group in groups {
        (group.len() == 3).then(|| digits.push_str(group))?;
    }
    digits.extend([".", fraction]);
    parse_float(digits.as_bytes())
}

/// Whether `text` is like `1,234`, which is a thousand times larger in some countries than in others.
pub fn may_be_thousands(text: &[u8], separator: u8) -> bool {
    let digits = text.trim_prefix(b"-").trim_prefix(b"+");
    matches!(digits, [b'1'..=b'9', .., found, _, _, _] if *found == separator && digits.len() <= 7)
        && digits.iter().filter(|byte| !byte.is_ascii_digit()).count() == 1
}

/// If `text` is a number with a currency symbol, unit, trailing sign or thousands separator, or is
/// infinite, returns advice for the error message.
pub fn diagnose_formatted_number(text: &[u8]) -> Option<&'static str> {
    let text = str::from_utf8(text).ok()?;
    if ["inf", "infinity"].contains(&text.trim_start_matches(['-', '+']).to_lowercase().as_str()) {
        return Some("it is infinite");
    }
    let unsigned = text.trim_matches(['(', ')', '-', '−', '+']);
    let unit_offset = unsigned.rfind(' ').filter(|space| {
        let unit = &unsigned[space + 1..];
        unit.chars().count() <= 5 && !unit.contains(|c: char| c.is_ascii_digit())
    });
    let digits = unsigned[..unit_offset.unwrap_or(unsigned.len())]
        .trim_matches(['$', '€', '£', '¥', '￥', '%', '元', ' ', '\u{a0}', '-']);
    let groups: Vec<_> = digits.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let is_digits = |group: &&str| !group.is_empty() && group.bytes().all(|b| b.is_ascii_digit());
    // Addresses such as 192.168.100.200 and dates such as 31.01.2024 are not numbers.
    let is_grouped = groups.len() <= 2
        || (groups[1..groups.len() - 1].iter().all(|group| group.len() == 3)
            && (groups.len() < 4 || digits.contains(',')));
    if !groups.iter().all(is_digits) || !is_grouped {
        None
    } else if digits.len() < unsigned.len() {
        Some("remove the unit")
    } else if unsigned.len() < text.len() {
        Some("put the minus sign in front")
    } else {
        Some("save numbers without thousands separators, or give the decimal mark with --decimal")
    }
}

/// The error message for text where a number is expected.
pub fn format_number_error(text: &[u8]) -> String {
    let advice = diagnose_formatted_number(text).map(|advice| format!(" ({advice})"));
    format!("which is not a number{}", advice.unwrap_or_default())
}

/// The text as a category, or `None` if it is missing.
#[inline(always)]
pub fn to_category(text: &[u8]) -> Option<Cow<'_, [u8]>> {
    if is_missing(text) { None } else { Some(normalize_category(text)) }
}

/// The text as the input of a step or a side table's value. Of the missing ones, `NA` keeps its
/// spelling, and the others are empty.
#[inline(always)]
pub fn to_key(text: &[u8]) -> Cow<'_, [u8]> {
    if is_ambiguous_marker(text) { text.into() } else { to_category(text).unwrap_or_default() }
}

/// Normalises a category. Texts that render the same become equal, and so do `3` and the `3.0` that
/// pandas writes once a column has a missing value.
#[inline(always)]
pub fn normalize_category(text: &[u8]) -> Cow<'_, [u8]> {
    if may_need_normalization(text) { normalize_slow(text) } else { Cow::Borrowed(text) }
}

#[inline(always)]
pub fn may_need_normalization(text: &[u8]) -> bool {
    let high_bits = match (text.first_chunk(), text.last_chunk()) {
        (Some(first), Some(last)) if text.len() <= 16 => {
            u64::from_le_bytes(*first) | u64::from_le_bytes(*last)
        }
        _ => text.iter().fold(0, |all, byte| all | byte).into(),
    };
    high_bits & 0x8080_8080_8080_8080 != 0 || matches!(text, [.., b'.' | b',', b'0'])
}

#[inline(never)]
fn normalize_slow(text: &[u8]) -> Cow<'_, [u8]> {
    match text {
        [integer @ .., b'.' | b',', b'0'] if parse_float(integer).is_some() => integer.into(),
        _ if text.is_ascii() => text.into(),
        _ => match String::from_utf8_lossy(text) {
            Cow::Borrowed(text) if is_nfc(text) => text.trim().as_bytes().into(),
            text => text.trim().nfc().collect::<String>().into_bytes().into(),
        },
    }
}

/// The text in lower case, with nothing but its letters and digits.
pub fn normalize_name(text: &str) -> String {
    text.nfkc().flat_map(char::to_lowercase).filter(|c| c.is_alphanumeric()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ambiguous_numbers_are_rejected() {
        let cases = [
            ("1,5", true, Some(1.5)),
            ("1,5", false, None),
            ("1.234", false, Some(1.234)),
            ("1.234", true, None),
            ("0.234", true, Some(0.234)),
            ("1.234,5", true, None),
            ("−２.５", false, Some(-2.5)),
            ("inf", false, None),
        ];
        for (text, decimal_comma, expected) in cases {
            assert_eq!(parse_number(text.as_bytes(), decimal_comma), expected, "{text}");
        }
    }

    #[test]
    fn thousands_come_in_groups_of_three_digits() {
        let cases = [
            ("1.234", true, Some(1234.0)),
            ("-1.234.567,25", true, Some(-1_234_567.25)),
            ("12\u{a0}000,5", true, Some(12000.5)),
            ("1,234.5", false, Some(1234.5)),
            ("1,234.5", true, None),
            ("1,5", false, None),
            ("0,123", false, None),
            ("1234,567", false, None),
        ];
        for (text, decimal_comma, expected) in cases {
            assert_eq!(parse_grouped_number(text.as_bytes(), decimal_comma), expected, "{text}");
        }
    }

    #[test]
    fn formatted_numbers_are_distinguished_from_categories() {
        for text in ["1,234.5", "12 kg", "$3", "(0.5)", "0.5-", "15%", "1\u{a0}234,5", "-Inf"] {
            assert!(diagnose_formatted_number(text.as_bytes()).is_some(), "{text}");
        }
        for text in ["18-24", "2024-03-01", "31.01.2024", "192.168.100.200", "68fd1e64", "09:10"] {
            assert_eq!(diagnose_formatted_number(text.as_bytes()), None, "{text}");
        }
    }
}
