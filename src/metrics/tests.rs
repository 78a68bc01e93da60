//! Metrics against their definitions, on seeded rows with ties and weights.

use super::*;
use crate::os::memory::Budget;

/// Each row's score, target and weight. There are 41 distinct scores, among them both zeros.
fn generate_rows(seed: u64, row_count: usize) -> Vec<[f64; 3]> {
    let mut random = fastrand::Rng::with_seed(seed);
    let generate_row = |_| {
        let sign = if random.bool() { 1.0 } else { -1.0 };
        let target = [0.0, 1.0, 0.25][random.usize(..3)];
        [sign * f64::from(random.u8(..21)) / 5.0, target, 0.1 + 3.0 * random.f64()]
    };
    (0..row_count).map(generate_row).collect()
}

fn to_scored(rows: &[[f64; 3]]) -> Vec<WeightedScore> {
    rows.iter().map(|&[score, target, weight]| WeightedScore::new(score, target, weight)).collect()
}

fn compute_mean(rows: &[[f64; 3]], term: impl Fn(f64, f64) -> f64) -> f64 {
    let sum: f64 = rows.iter().map(|&[score, target, weight]| weight * term(score, target)).sum();
    sum / rows.iter().map(|row| row[2]).sum::<f64>()
}

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-9 * expected.abs(), "{actual} is not {expected}");
}

#[test]
fn auc_is_the_weighted_fraction_of_concordant_pairs() {
    for seed in 0..10 {
        let rows = generate_rows(seed, 200);
        let (mut concordant, mut total) = (0.0, 0.0);
        for [a, a_target, a_weight] in &rows {
            for [b, b_target, b_weight] in &rows {
                let weight = a_weight * a_target * b_weight * (1.0 - b_target);
                concordant += weight * (f64::from(a > b) + 0.5 * f64::from(a == b));
                total += weight;
            }
        }
        let metrics = ClassificationMetrics::from_scores(&mut to_scored(&rows), ScoreKind::Margins);
        assert_close(metrics.auc.unwrap(), concordant / total);
        assert_eq!((metrics.log_loss, metrics.calibration), (None, None));
    }
}

#[test]
fn auc_is_one_half_for_equal_scores_and_undefined_for_one_class() {
    let compute_auc =
        |rows| ClassificationMetrics::from_scores(&mut to_scored(rows), ScoreKind::Margins).auc;
    assert_eq!(compute_auc(&[[0.0, 1.0, 3.0], [-0.0, 0.0, 1.0]]), Some(0.5));
    assert_eq!(compute_auc(&[[1.0, 1.0, 1.0], [2.0, 1.0, 1.0]]), None);
}

#[test]
fn log_loss_accuracy_and_calibration_match_their_formulas() {
    let log_odds = generate_rows(1, 300);
    let rows: Vec<_> = log_odds.iter().map(|&[z, y, w]| [1.0 / (1.0 + (-z).exp()), y, w]).collect();
    let log_loss = compute_mean(&rows, |p, y| -y * p.ln() - (1.0 - y) * (1.0 - p).ln());
    let accuracy = compute_mean(&rows, |p, y| if p > 0.5 { y } else { 1.0 - y });
    let calibration = compute_mean(&rows, |p, _| p) / compute_mean(&rows, |_, y| y);
    for (rows, kind) in [(&log_odds, ScoreKind::LogOdds), (&rows, ScoreKind::Probabilities)] {
        let metrics = ClassificationMetrics::from_scores(&mut to_scored(rows), kind);
        assert_eq!(metrics.row_count, 300);
        assert_close(metrics.log_loss.unwrap(), log_loss);
        assert_close(metrics.accuracy, accuracy);
        assert_close(metrics.calibration.unwrap(), calibration);
    }
}

#[test]
fn calibration_bins_have_equal_weights() {
    let rows: Vec<_> = (0..1000).map(|n| [f64::from(n) / 1e3, f64::from(n >= 900), 1.0]).collect();
    let bins = ClassificationMetrics::from_scores(&mut to_scored(&rows), ScoreKind::Probabilities)
        .merge_bins(4);
    assert_eq!(Vec::from_iter(bins.iter().map(|bin| bin.weight)), [250.0; 4]);
    assert_eq!(Vec::from_iter(bins.iter().map(|bin| bin.observed)), [0.0, 0.0, 0.0, 100.0]);
    assert_close(bins[0].predicted, 249.0 * 250.0 / 2.0 / 1e3);
}

#[test]
fn merged_regression_metrics_match_their_formulas() {
    // With this mean, Σ y² − n·mean² would lose half of its digits.
    let rows: Vec<_> =
        generate_rows(2, 300).iter().map(|&[z, y, w]| [1e4 + z, 1e4 + y, w]).collect();
    let mean = compute_mean(&rows, |_, y| y);
    let variance = compute_mean(&rows, |_, y| (y - mean).powi(2));
    let squared_error = compute_mean(&rows, |z, y| (z - y).powi(2));
    for chunk_size in [1, 7, 300] {
        let mut total = RegressionAccumulator::default();
        for chunk in rows.chunks(chunk_size).rev() {
            let mut partial = RegressionAccumulator::default();
            chunk.iter().for_each(|&[z, y, weight]| partial.push(z, y, weight));
            total.merge(partial);
            total.merge(RegressionAccumulator::default());
        }
        let metrics = total.finish(300);
        assert_close(metrics.rmse, squared_error.sqrt());
        assert_close(metrics.mean_absolute_error, compute_mean(&rows, |z, y| (z - y).abs()));
        assert_close(metrics.r_squared.unwrap(), 1.0 - squared_error / variance);
    }
}

#[test]
fn r_squared_is_undefined_for_equal_targets() {
    let mut residuals = RegressionAccumulator::default();
    [0.0, 1.0, 5.0].into_iter().for_each(|prediction| residuals.push(prediction, 0.1, 0.7));
    assert_eq!(residuals.finish(3).r_squared, None);
}

#[test]
fn spilled_and_in_memory_scores_have_the_same_order() {
    // Integer weights make the sums exact in any order.
    let rows: Vec<_> = generate_rows(3, 2000).iter().map(|&[z, y, w]| [z, y, w.ceil()]).collect();
    let sum_class = |score: f64, class: fn(f64) -> f64| -> f64 {
        rows.iter().filter(|row| row[0] == score).map(|row| row[2] * class(row[1])).sum()
    };
    let scores = (-20..=20).map(|n| f64::from(n) / 5.0);
    let expected: Vec<_> =
        scores.map(|z| [z, sum_class(z, |y| y), sum_class(z, |y| 1.0 - y)]).collect();
    let directory = tempfile::tempdir().unwrap();
    // The first budget holds 42 scores.
    for bytes in [1 << 12, 1 << 24] {
        let mut sorter =
            ScoreSorter::new(&Budget { bytes, spill_directory: directory.path().into() });
        rows.chunks(30).for_each(|chunk| sorter.extend(to_scored(chunk)).unwrap());
        let mut actual = Vec::new();
        let visit = |scored: WeightedScore| {
            actual.push([scored.score, scored.positive, scored.negative]);
            Ok(())
        };
        sorter.drain(visit).unwrap();
        assert_eq!(actual, expected, "a budget of {bytes}");
    }
}
