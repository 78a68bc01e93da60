//! Double-double numbers: about 32 digits, each the unevaluated sum of two floats (Dekker 1971).

use std::ops::{Add, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DoubleDouble(pub f64, pub f64);

impl DoubleDouble {
    /// a + b, exactly.
    #[inline(always)]
    pub fn from_sum(a: f64, b: f64) -> Self {
        let rounded = a + b;
        let from_b = rounded - a;
        Self(rounded, (a - (rounded - from_b)) + (b - from_b))
    }

    /// a · b, exactly.
    #[inline(always)]
    pub fn from_product(a: f64, b: f64) -> Self {
        let rounded = a * b;
        Self(rounded, a.mul_add(b, -rounded))
    }
}

impl From<f64> for DoubleDouble {
    fn from(value: f64) -> Self {
        Self(value, 0.0)
    }
}

impl Add for DoubleDouble {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let Self(high, low) = Self::from_sum(self.0, other.0);
        Self::from_sum(high, low + self.1 + other.1)
    }
}

impl Sub for DoubleDouble {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + Self(-other.0, -other.1)
    }
}

impl Mul for DoubleDouble {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let Self(high, low) = Self::from_product(self.0, other.0);
        Self::from_sum(high, low + self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for DoubleDouble {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let estimate = self.0 / other.0;
        Self::from_sum(estimate, (self - other * estimate.into()).0 / other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_on_100_bit_integers_is_exact() {
        let mut random = fastrand::Rng::with_seed(1);
        let to_integer = |x: DoubleDouble| x.0 as i128 + x.1 as i128;
        for _ in 0..1000 {
            let [a, b, c] = [(); 3].map(|()| random.i128(1..1 << 50));
            let [x, y, z] = [a, b, c].map(|integer| DoubleDouble::from(integer as f64));
            assert_eq!(to_integer(x * y + z), a * b + c);
            assert_eq!(to_integer(x * y - y * z), a * b - b * c);
            assert_eq!((x * y / y).0, x.0);
        }
    }
}
