//! positive·ln(1 + e⁻ᶻ) + negative·ln(1 + eᶻ): logistic regression.

use super::duality::{DualStep, DualTerms, DualVariable};
use super::function::{
    Derivatives, Family, LabelKind, Link, LossFunction, Smoothness, WeightedLabel, sigmoid,
};
use crate::linalg::elementary::{exp_negative, ln_1p_unit};

pub struct Logistic;

impl LossFunction for Logistic {
    const LABEL_KIND: LabelKind = LabelKind::Binary;
    const LINK: Link = Link::Logit;
    const SMOOTHNESS: Smoothness = Smoothness::Smooth;
    const FAMILY: Option<Family> = Some(Family::Binomial);
    const HAS_ASYMPTOTE: bool = true;

    #[inline(always)]
    fn compute_derivatives(z: f64, label: WeightedLabel, _: f64) -> Derivatives {
        differentiate_logistic(z, label.positive, label.negative)
    }

    fn compute_dual_terms(step: DualStep, label: WeightedLabel, _: f64) -> DualTerms {
        let (z, WeightedLabel { positive, negative, .. }) = (step.margin, label);
        let (p, q, total) = (sigmoid(z), sigmoid(-z), positive + negative);
        let clipped = (p * q * step.margin_change).clamp(-p, q);
        let change = step.scale_change((negative * p - positive * q) / total, clipped);
        let divergence = bound_entropy(z, p, change) + bound_entropy(-z, q, -change);
        DualTerms { change: total * change, gap: total * divergence, smoothing_bias: 0.0 }
    }

    fn get_max_margin_step(_: f64) -> f64 {
        1.0
    }

    fn split_label(label: WeightedLabel) -> [(f64, f64); 2] {
        let total = label.positive + label.negative;
        [(label.positive / total, total), (0.0, 0.0)]
    }

    /// Newton's method on θ − z − q·(a(θ) − a_old) = 0, with bisection where that leaves the bracket.
    #[inline(always)]
    fn solve_dual_coordinate(variable: &DualVariable, z: f64, q: f64) -> (f64, f64) {
        let DualVariable { target, weight, a, theta: old_theta } = *variable;
        let (positive, negative) = (weight * target, weight * (1.0 - target));
        let (mut low, mut high) = (z - q * (negative + a), z + q * (positive - a));
        let (mut theta, mut tolerance) = (z, 0.01);
        if !old_theta.is_nan() {
            let hessian = (positive - a) * (negative + a) / weight;
            theta = (old_theta + (z - old_theta) / (1.0 + q * hessian)).max(low).min(high);
            tolerance = 0.1 * (z - old_theta).abs() + 1e-12;
        }
        for iteration in 1.. {
            let derivatives = differentiate_logistic(theta, positive, negative);
            let residual = theta - z + q * (derivatives.gradient + a);
            if residual.abs() <= tolerance || iteration == 100 {
                return (-derivatives.gradient, theta);
            }
            *(if residual > 0.0 { &mut high } else { &mut low }) = theta;
            let next = theta - residual / (1.0 + q * derivatives.hessian);
            let is_valid = low < next && next < high && iteration % 8 != 0;
            theta = if is_valid { next } else { 0.5 * (low + high) };
        }
        unreachable!("iteration 100 returns")
    }
}

/// The loss of a row that has weight `positive` in one class and `negative` in the other.
#[inline(always)]
pub fn differentiate_logistic(z: f64, positive: f64, negative: f64) -> Derivatives {
    let e = exp_negative(z.abs());
    let larger = 1.0 / (1.0 + e);
    let (p, q) = if z >= 0.0 { (larger, e * larger) } else { (e * larger, larger) };
    let misclassified = if z >= 0.0 { negative } else { positive };
    Derivatives {
        value: (positive + negative) * ln_1p_unit(e) + misclassified * z.abs(),
        gradient: negative * p - positive * q,
        hessian: (positive + negative) * p * q,
    }
}

/// An upper bound on (p + change)·ln(1 + change / p) − change, where p = sigmoid(z).
/// Its sum over both classes is the Kullback-Leibler divergence.
fn bound_entropy(z: f64, p: f64, change: f64) -> f64 {
    if change.abs() < 0.25 * p {
        let t = change / p;
        change * t * (0.5 - t / 6.0 + t * t / 9.0)
    } else if p + change > 0.0 {
        // p may have underflowed, but −ln p, the loss of a positive row, has not.
        (p + change) * ((p + change).ln() + differentiate_logistic(z, 1.0, 0.0).value) - change
    } else {
        p
    }
}
