//! Vector arithmetic. Long vectors are processed in parallel, in chunks of a fixed length, so
//! results do not depend on the number of threads.

use std::ops::Deref;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::vectorised;
use crate::encoding::packed;
use crate::os::huge_pages::advise_huge_pages;

pub const CHUNK_LENGTH: usize = 1 << 15;

/// A vector that is cheap to clone and is serialised exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vector(#[serde(with = "packed")] Arc<Vec<f64>>);

impl Vector {
    pub fn zeros(length: usize) -> Self {
        vec![0.0; length].into()
    }

    /// Whether the two are clones of one vector, which implies equality.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Copies the entries first if they are shared.
    pub fn make_mut(&mut self) -> &mut [f64] {
        Arc::make_mut(&mut self.0).as_mut_slice()
    }
}

impl From<Vec<f64>> for Vector {
    fn from(values: Vec<f64>) -> Self {
        Self(Arc::new(values))
    }
}

impl FromIterator<f64> for Vector {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl Deref for Vector {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0
    }
}

/// The type of a stored entry. Arithmetic is always in double precision.
pub trait Float: Copy + Into<f64> + Sync {}

impl Float for f32 {}
impl Float for f64 {}

/// The nearest number of single precision, or `x` if it is outside that range.
pub fn round_to_single(x: f64) -> f64 {
    if (x as f32).is_normal() { (x as f32).into() } else { x }
}

/// x·y on one thread, for use inside [`vectorised`] kernels.
#[inline(always)]
pub fn dot_sequential<T: Float>(x: &[T], y: &[f64]) -> f64 {
    let ((xs, x_remainder), (ys, y_remainder)) =
        (x.as_chunks::<8>(), y[..x.len()].as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (x, y) in xs.iter().zip(ys) {
        for lane in 0..8 {
            lanes[lane] += x[lane].into() * y[lane];
        }
    }
    let remainder: f64 = x_remainder.iter().zip(y_remainder).map(|(&x, y)| x.into() * y).sum();
    let [a, b, c, d, e, f, g, h] = lanes;
    ((a + e) + (c + g)) + ((b + f) + (d + h)) + remainder
}

pub fn dot<T: Float>(x: &[T], y: &[f64]) -> f64 {
    let kernel = |x: &[T], y: &[f64]| {
        vectorised(
            #[inline(always)]
            || dot_sequential(x, y),
        )
    };
    if x.len() <= CHUNK_LENGTH {
        return kernel(x, y);
    }
    let chunks = x.par_chunks(CHUNK_LENGTH).zip(y.par_chunks(CHUNK_LENGTH));
    chunks.map(|(x, y)| kernel(x, y)).collect::<Vec<_>>().iter().sum()
}

/// yᵢ ← f(yᵢ, xᵢ).
pub fn zip_apply<T: Float>(y: &mut [f64], x: &[T], f: impl Fn(f64, f64) -> f64 + Sync) {
    assert_eq!(x.len(), y.len());
    let kernel =
        |(y, x): (&mut [f64], &[T])| y.iter_mut().zip(x).for_each(|(y, &x)| *y = f(*y, x.into()));
    if x.len() <= CHUNK_LENGTH {
        kernel((y, x));
    } else {
        y.par_chunks_mut(CHUNK_LENGTH).zip(x.par_chunks(CHUNK_LENGTH)).for_each(kernel);
    }
}

/// y ← y + a·x.
pub fn add_scaled<T: Float>(y: &mut [f64], a: f64, x: &[T]) {
    zip_apply(y, x, |y, x| y + a * x);
}

/// y ← y + Σ vectors, added in order.
pub fn add_vectors(y: &mut [f64], vectors: &[&[f64]]) {
    let (chunk_length, total_length) = (CHUNK_LENGTH / 8, y.len() * vectors.len());
    let kernel = |(index, y): (usize, &mut [f64])| {
        for x in vectors {
            y.iter_mut().zip(&x[index * chunk_length..]).for_each(|(y, x)| *y += x);
        }
    };
    if total_length <= CHUNK_LENGTH {
        kernel((0, y));
    } else {
        y.par_chunks_mut(chunk_length).enumerate().for_each(kernel);
    }
}

/// `prefix`, followed by zeros up to `length`.
pub fn extend_with_zeros(prefix: &[f64], length: usize) -> Vec<f64> {
    let zeros = rayon::iter::repeat_n(0.0, length - prefix.len());
    collect_vector(prefix.par_iter().copied().chain(zeros))
}

/// A long vector gets huge pages, since products with sparse rows access it at random.
pub fn collect_vector(entries: impl IndexedParallelIterator<Item = f64>) -> Vec<f64> {
    let mut vector = Vec::with_capacity(entries.len());
    advise_huge_pages(vector.spare_capacity_mut());
    entries.with_min_len(CHUNK_LENGTH).collect_into_vec(&mut vector);
    vector
}

/// The vector of f(xᵢ, yᵢ).
pub fn zip_map(x: &[f64], y: &[f64], f: impl Fn(f64, f64) -> f64 + Sync) -> Vec<f64> {
    if x.len() <= CHUNK_LENGTH {
        x.iter().zip(y).map(|(x, y)| f(*x, *y)).collect()
    } else {
        collect_vector(x.par_iter().zip(y).map(|(x, y)| f(*x, *y)))
    }
}

/// x + a·y.
pub fn combine_linearly(x: &[f64], a: f64, y: &[f64]) -> Vector {
    zip_map(x, y, |x, y| x + a * y).into()
}

/// x − y.
pub fn subtract_vectors(x: &[f64], y: &[f64]) -> Vector {
    combine_linearly(x, -1.0, y)
}

/// 1 / x, or 0 if x is not positive, so that no step is taken along a direction without curvature.
pub fn invert_or_zero(x: f64) -> f64 {
    if x > f64::MIN_POSITIVE { x.recip() } else { 0.0 }
}

/// The vector of a·xᵢ / divisorsᵢ, with [`invert_or_zero`].
pub fn divide_or_zero(a: f64, x: &[f64], divisors: &[f64]) -> Vec<f64> {
    zip_map(x, divisors, |x, divisor| a * x * invert_or_zero(divisor))
}

/// Σ weightsᵢ·xᵢ².
pub fn sum_weighted_squares(weights: &[f64], x: &[f64]) -> f64 {
    let sum_chunk = |(weights, x): (&[f64], &[f64])| {
        // Separate running sums shorten the chain of dependent additions.
        let mut lanes = [0.0; 8];
        for (weights, x) in weights.chunks(8).zip(x.chunks(8)) {
            lanes.iter_mut().zip(weights).zip(x).for_each(|((sum, w), x)| *sum += w * x * x);
        }
        lanes.iter().sum::<f64>()
    };
    let chunks = weights.par_chunks(CHUNK_LENGTH).zip(x.par_chunks(CHUNK_LENGTH));
    chunks.map(sum_chunk).collect::<Vec<_>>().iter().sum()
}

/// The entries of `x` at `indices`.
pub fn gather(x: &[f64], indices: &[usize]) -> Vec<f64> {
    indices.iter().map(|index| x[*index]).collect()
}

/// A vector of `length` entries that has `values` at `indices`, and zeros elsewhere.
pub fn scatter(values: &[f64], indices: &[usize], length: usize) -> Vector {
    let mut vector = vec![0.0; length];
    indices.iter().zip(values).for_each(|(index, value)| vector[*index] = *value);
    vector.into()
}

/// a·x.
pub fn scale_vector(a: f64, x: &[f64]) -> Vector {
    zip_map(x, x, |x, _| a * x).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small integers make every sum exact, in any order.
    #[test]
    fn sequential_and_parallel_kernels_match_integer_arithmetic() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [0, 7, 8, 21, CHUNK_LENGTH, 2 * CHUNK_LENGTH + 3] {
            let pairs = Vec::from_iter((0..length).map(|_| (random.i32(-9..9), random.i32(-9..9))));
            let (mut x, y): (Vec<_>, Vec<_>) =
                pairs.iter().map(|(x, y)| (f64::from(*x), f64::from(*y))).unzip();
            assert_eq!(dot(&x, &y), f64::from(pairs.iter().map(|(x, y)| x * y).sum::<i32>()));
            let expected = Vector::from_iter(pairs.iter().map(|(x, y)| f64::from(x + 3 * y)));
            assert_eq!(combine_linearly(&x, 3.0, &y), expected);
            add_scaled(&mut x, 3.0, &y);
            assert_eq!(x, *expected);
        }
    }
}
