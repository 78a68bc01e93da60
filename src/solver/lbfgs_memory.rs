//! The memory of L-BFGS: pairs (s, y) with y ≈ H·s (Nocedal, 1980).

use std::collections::VecDeque;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::line_search::{Iterate, LineSearchResult, Rejection};
use crate::encoding::packed;
use crate::linalg::Vector;
use crate::linalg::vector::{Float, add_scaled, dot, subtract_vectors};

/// A stored vector in half the memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SingleVector(#[serde(with = "packed")] Vec<f32>);

impl From<&[f64]> for SingleVector {
    fn from(values: &[f64]) -> Self {
        Self(values.iter().map(|x| *x as f32).collect())
    }
}

impl Deref for SingleVector {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SecantPair<V = Vector> {
    pub s: V,
    pub y: V,
    pub sy: f64,
}

impl SecantPair {
    /// `None` unless the curvature condition sᵀy > 0 holds.
    pub fn new(s: Vector, y: Vector) -> Option<Self> {
        let sy = dot(&s, &y);
        (sy > 0.0 && sy.is_finite()).then_some(Self { s, y, sy })
    }

    /// Conjugate to `other`, this pair preserves its secant equation. `None` if that leaves too little.
    pub fn make_conjugate(self, other: Option<&Self>) -> Option<Self> {
        let Some(other) = other else { return Some(self) };
        let Self { mut s, mut y, sy } = self;
        let coefficient = -dot(&other.y, &s) / other.sy;
        add_scaled(s.make_mut(), coefficient, &other.s);
        add_scaled(y.make_mut(), coefficient, &other.y);
        Self::new(s, y).filter(|conjugate| conjugate.sy >= 0.01 * sy)
    }

    /// Scaled so that sᵀy is 1, which keeps the entries within the range of single precision.
    pub fn to_single(&self) -> SecantPair<SingleVector> {
        let scale = self.sy.sqrt().recip();
        let convert = |x: &f64| (scale * x).clamp(f32::MIN.into(), f32::MAX.into()) as f32;
        let [s, y] = [&self.s, &self.y].map(|it| SingleVector(it.iter().map(convert).collect()));
        SecantPair { s, y, sy: 1.0 }
    }

    pub fn from_iterates(start: &Iterate, end: &Iterate) -> Option<Self> {
        let s = subtract_vectors(&end.point, &start.point);
        Self::new(s, subtract_vectors(&end.gradient, &start.gradient))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LbfgsMemory<V = Vector> {
    /// Newest first.
    pub pairs: VecDeque<SecantPair<V>>,
}

impl<T: Float, V: Deref<Target = [T]>> LbfgsMemory<V> {
    pub fn push(&mut self, pair: SecantPair<V>, capacity: usize) {
        self.pairs.truncate(capacity - 1);
        self.pairs.push_front(pair);
    }

    /// A line search that fails with pairs is retried without them. That gives `Ok(None)`.
    pub fn clear_on_failure<R>(
        &mut self,
        result: LineSearchResult<R>,
    ) -> LineSearchResult<Option<R>> {
        if matches!(result, Err(Rejection::Failed)) && !self.pairs.is_empty() {
            self.pairs.clear();
            return Ok(None);
        }
        result.map(Some)
    }

    /// The two-loop recursion: the estimate of H⁻¹·vector that satisfies every secant equation.
    /// `apply_initial` applies the initial estimate of H⁻¹ to the first loop's residual.
    pub fn solve(
        &self,
        vector: &[f64],
        apply_initial: impl FnOnce(Vec<f64>) -> Vec<f64>,
    ) -> Vec<f64> {
        let mut residual = vector.to_vec();
        let mut alphas = Vec::new();
        for pair in &self.pairs {
            let alpha = dot(&pair.s, &residual) / pair.sy;
            add_scaled(&mut residual, -alpha, &pair.y);
            alphas.push(alpha);
        }
        let mut solution = apply_initial(residual);
        for (pair, alpha) in self.pairs.iter().zip(alphas).rev() {
            let correction = alpha - dot(&pair.y, &solution) / pair.sy;
            add_scaled(&mut solution, correction, &pair.s);
        }
        solution
    }
}
