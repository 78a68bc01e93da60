//! `exp` and `log1p` on the ranges that the logistic loss needs. They have no branches or calls,
//! so loops over them vectorise. The standard library's versions are their oracle.

use std::f64::consts::LOG2_E;

/// Adding and subtracting 1.5 · 2⁵² rounds to an integer, which the sum holds in its low bits.
pub const ROUNDING_OFFSET: f64 = 6755399441055744.0;

/// e⁻ˣ for x ≥ 0, no smaller than e⁻⁷⁰⁰. NaN stays NaN.
#[inline(always)]
pub fn exp_negative(x: f64) -> f64 {
    const LN_2_HIGH: f64 = 0.6931471803691238;
    const LN_2_LOW: f64 = 1.9082149292705877e-10;
    const INVERSE_FACTORIALS: [f64; 14] = {
        let mut terms = [1.0; 14];
        let mut n = 1;
        while n < terms.len() {
            terms[n] = terms[n - 1] / n as f64;
            n += 1;
        }
        terms
    };
    // −x = k ln 2 + r, with |r| ≤ ½ ln 2.
    let exponent = if x > 700.0 { -700.0 } else { -x };
    let shifted = exponent * LOG2_E + ROUNDING_OFFSET;
    let k = shifted - ROUNDING_OFFSET;
    let r = (exponent - k * LN_2_HIGH) - k * LN_2_LOW;
    let two_to_k = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    evaluate_polynomial(&INVERSE_FACTORIALS, r) * two_to_k
}

/// ln(1 + x) for 0 ≤ x ≤ 1, as 2 atanh(u) = 2 (u + u³/3 + …) with u = x / (2 + x).
#[inline(always)]
pub fn ln_1p_unit(x: f64) -> f64 {
    const INVERSE_ODD_INTEGERS: [f64; 16] = {
        let mut terms = [1.0; 16];
        let mut n = 1;
        while n < terms.len() {
            terms[n] = 1.0 / (2 * n + 1) as f64;
            n += 1;
        }
        terms
    };
    let u = x / (2.0 + x);
    2.0 * u * evaluate_polynomial(&INVERSE_ODD_INTEGERS, u * u)
}

/// Horner's rule in x², which halves the chain of dependent operations. `N` is even.
#[inline(always)]
fn evaluate_polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let mut sum = 0.0;
    for pair in (0..N / 2).rev() {
        sum = sum * (x * x) + (coefficients[2 * pair] + coefficients[2 * pair + 1] * x);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_1p_match_the_standard_library() {
        for i in 0..70_000 {
            let x = f64::from(i) * 0.00999;
            let e = (-x).exp();
            assert!((exp_negative(x) / e - 1.0).abs() < 1e-15, "exp at {x}");
            assert!((ln_1p_unit(e) / e.ln_1p() - 1.0).abs() < 1e-15, "ln_1p at {e}");
        }
        assert!(exp_negative(f64::NAN).is_nan());
    }
}
