//! weight·½(z − y)²: linear regression.

use super::duality::{DualStep, DualTerms, DualVariable};
use super::function::{
    Derivatives, Family, LabelKind, Link, LossFunction, Smoothness, WeightedLabel,
};

pub struct Squared;

impl LossFunction for Squared {
    const LABEL_KIND: LabelKind = LabelKind::Numeric;
    const LINK: Link = Link::Identity;
    const SMOOTHNESS: Smoothness = Smoothness::Quadratic;
    const FAMILY: Option<Family> = Some(Family::Gaussian);
    const HAS_ASYMPTOTE: bool = false;

    #[inline(always)]
    fn compute_derivatives(z: f64, label: WeightedLabel, _: f64) -> Derivatives {
        let residual = z - label.target;
        let gradient = label.weight * residual;
        Derivatives { value: 0.5 * gradient * residual, gradient, hessian: label.weight }
    }

    fn compute_dual_terms(step: DualStep, label: WeightedLabel, _: f64) -> DualTerms {
        let change = step.scale_change(step.margin - label.target, step.margin_change);
        let gap = 0.5 * label.weight * change * change;
        DualTerms { change: label.weight * change, gap, smoothing_bias: 0.0 }
    }

    fn get_max_margin_step(_: f64) -> f64 {
        f64::INFINITY
    }

    fn split_label(label: WeightedLabel) -> [(f64, f64); 2] {
        [(label.target, label.weight), (0.0, 0.0)]
    }

    #[inline(always)]
    fn solve_dual_coordinate(variable: &DualVariable, z: f64, q: f64) -> (f64, f64) {
        let DualVariable { target, weight, .. } = *variable;
        let a = weight * (target - z + q * variable.a) / (1.0 + weight * q);
        (a, target - a / weight)
    }
}
