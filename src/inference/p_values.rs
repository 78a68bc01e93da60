//! Two-sided p-values.

use std::f64::consts::SQRT_2;

use libm::{erfc, lgamma};

pub fn compute_normal_p(z: f64) -> f64 {
    erfc(z.abs() / SQRT_2)
}

/// P(|T| > |t|) = Iₓ(ν/2, ½) at x = ν / (ν + t²).
pub fn compute_student_p(t: f64, degrees: f64) -> f64 {
    // Beyond this the two differ by less than `lgamma` loses to rounding.
    if degrees > 1e8 || !t.is_finite() {
        return compute_normal_p(t);
    }
    let (a, b, total) = (degrees / 2.0, 0.5, degrees + t * t);
    let (x, complement) = (degrees / total, t * t / total);
    let log_prefactor = lgamma(a + b) - lgamma(a) - lgamma(b) - a * (t * t / degrees).ln_1p();
    let prefactor = (log_prefactor + b * complement.ln()).exp();
    if x < (a + 1.0) / (a + b + 2.0) {
        prefactor / (a * evaluate_beta_fraction(a, b, x))
    } else {
        1.0 - prefactor / (b * evaluate_beta_fraction(b, a, complement))
    }
}

/// 1 + d₁/(1 + d₂/(1 + …)) of the incomplete beta function (DLMF 8.17.22), by Lentz's method.
fn evaluate_beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let (mut value, mut upper, mut lower) = (1.0, 1.0, 0.0);
    for term in 1..100_000 {
        let (m, n) = (f64::from(term / 2), f64::from(term));
        let numerator = if term % 2 == 0 { m * (b - m) } else { -(a + m) * (a + b + m) };
        let d = numerator * x / ((a + n - 1.0) * (a + n));
        (upper, lower) = (1.0 + d / upper, (1.0 + d * lower).recip());
        value *= upper * lower;
        if term % 2 == 1 && (upper * lower - 1.0).abs() < 1e-15 {
            break;
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn student_agrees_with_its_closed_forms() {
        for t in [0.0, 0.01, 0.7, -2.0, 9.0, 300.0f64] {
            let cauchy = 1.0 - t.abs().atan() * std::f64::consts::FRAC_2_PI;
            assert!((compute_student_p(t, 1.0) / cauchy - 1.0).abs() < 1e-10, "{t}");
            let two_degrees = 1.0 - t.abs() / (2.0 + t * t).sqrt();
            assert!((compute_student_p(t, 2.0) / two_degrees - 1.0).abs() < 1e-9, "{t}");
            assert!((compute_student_p(t, 1e7) - compute_normal_p(t)).abs() < 1e-6, "{t}");
        }
    }
}
