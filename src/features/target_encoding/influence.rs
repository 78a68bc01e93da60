//! The influence on an item of its predecessors in a graph, as of a package on its dependencies.
//! The spec calls this feature `pull`.
//!
//! Each source contributes the probability that the user's label on it is positive, times the
//! squared positive rate of its other targets, since users differ in how often they follow edges.

use crate::loss::sigmoid;

/// If a source has no label, each positive target adds this multiple of −ln p to its log odds, where
/// p is the target's expected rate. Each negative target subtracts `NEGATIVE_WEIGHT`.
const POSITIVE_WEIGHT: f64 = 0.7;
const NEGATIVE_WEIGHT: f64 = 2.0;

/// The term of one source. `label` gives the user's label on an item unless it is masked, and
/// `margin` gives the expected log odds.
pub fn compute_source_influence(
    source: u32,
    other_targets: impl Iterator<Item = u32>,
    label: impl Fn(u32) -> Option<f64>,
    margin: impl Fn(u32) -> f64,
) -> f64 {
    let source_label = label(source);
    if source_label == Some(0.0) {
        return 0.0;
    }
    let (mut total, mut positives, mut log_loss) = (0.0, 0.0, 0.0);
    for (target, rate) in other_targets.filter_map(|target| Some((target, label(target)?))) {
        (total, positives) = (total + 1.0, positives + rate);
        if rate > 0.0 && source_label.is_none() {
            log_loss -= rate * sigmoid(margin(target)).ln();
        }
    }
    let shift = |z: f64| z + POSITIVE_WEIGHT * log_loss - NEGATIVE_WEIGHT * (total - positives);
    let rate = (positives + 0.5) / (total + 1.0);
    source_label.unwrap_or_else(|| sigmoid(shift(margin(source)))) * rate * rate
}
