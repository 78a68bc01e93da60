//! Reading numbers from the middle of a buffer, eight digits at a time.

pub const POWERS_OF_TEN: [u64; 16] = {
    let mut powers = [1; 16];
    let mut n = 1;
    while n < powers.len() {
        powers[n] = powers[n - 1] * 10;
        n += 1;
    }
    powers
};

/// The value and the count of the digits that `word` starts with.
#[inline(always)]
fn parse_leading_digits(word: [u8; 8]) -> (u64, usize) {
    let digits = u64::from_le_bytes(word) ^ 0x3030_3030_3030_3030;
    let above_nine = (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080;
    let count = above_nine.trailing_zeros() / 8;
    (parse_digits(word, count as usize), count as usize)
}

/// The value of the first `count` bytes of `word`, which must be digits.
#[inline(always)]
pub fn parse_digits(word: [u8; 8], count: usize) -> u64 {
    // Shifting pads with leading zeros. Each multiplication then joins neighbouring groups.
    let aligned =
        (u64::from_le_bytes(word) & 0x0f0f_0f0f_0f0f_0f0f).unbounded_shl(64 - 8 * count as u32);
    let pairs = (aligned.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    quads.wrapping_mul(10000 << 32 | 1) >> 32
}

/// ±digits / 10^decimals. Up to 15 digits, both numbers are exact as floats, so that the one
/// division rounds correctly.
#[inline(always)]
pub fn scale_decimal(is_negative: bool, digits: u64, decimals: usize) -> f64 {
    let magnitude = digits as i64 as f64 / POWERS_OF_TEN[decimals] as i64 as f64;
    f64::from_bits(magnitude.to_bits() | u64::from(is_negative) << 63)
}

/// The unsigned integer at `start`, and the position after it.
#[inline(always)]
pub fn parse_integer_at(bytes: &[u8], start: usize) -> Option<(u64, usize)> {
    let rest = bytes.get(start..)?;
    let (mut value, mut count) =
        rest.first_chunk().map_or((0, 0), |word| parse_leading_digits(*word));
    if count == 0 || count == 8 {
        while let Some(digit @ b'0'..=b'9') = rest.get(count) {
            value = value.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?;
            count += 1;
        }
    }
    (count > 0).then_some((value, start + count))
}

/// The finite number at `start`, correctly rounded, and the position after it.
#[inline(always)]
pub fn parse_float_at(bytes: &[u8], start: usize) -> Option<(f64, usize)> {
    let rest = bytes.get(start..)?;
    if let Some(text) = rest.first_chunk()
        && let Some((value, length)) = parse_short_decimal(text)
    {
        return Some((value, start + length));
    }
    let (value, length) = parse_float_prefix(rest)?;
    Some((value, start + length))
}

/// The finite number that is all of `text`.
pub fn parse_float(text: &[u8]) -> Option<f64> {
    parse_float_prefix(text).filter(|(_, length)| *length == text.len()).map(|(value, _)| value)
}

#[inline(never)]
fn parse_float_prefix(text: &[u8]) -> Option<(f64, usize)> {
    fast_float2::parse_partial::<f64, _>(text).ok().filter(|(value, _)| value.is_finite())
}

/// Up to 7 digits, a point and up to 8 more.
#[inline(always)]
fn parse_short_decimal(text: &[u8; 32]) -> Option<(f64, usize)> {
    let parse_word = |offset: usize| parse_leading_digits(*text[offset..].first_chunk().unwrap());
    let sign = usize::from(text[0] == b'-');
    let (mut digits, integer_digits) = parse_word(sign);
    let (mut length, mut decimals) = (sign + integer_digits, 0);
    if text[length] == b'.' {
        let fraction;
        (fraction, decimals) = parse_word(length + 1);
        digits = digits * POWERS_OF_TEN[decimals] + fraction;
        length += 1 + decimals;
    }
    if integer_digits == 0 || integer_digits == 8 || text[length].is_ascii_alphanumeric() {
        return None;
    }
    Some((scale_decimal(sign == 1, digits, decimals), length))
}
