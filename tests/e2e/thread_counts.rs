//! One thread sums everything in one shard. Many threads sum rare features and large Hessians by
//! owner, and must take the same steps.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::support::{Sandbox, assert_close};

/// Twelve dense columns, then twelve draws from `width` features whose frequency falls as 1 / rank.
fn generate_rows(width: f64, has_values: bool) -> String {
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), String::new());
    for _ in 0..8000 {
        let sparse = BTreeSet::from_iter((0..12).map(|_| 12 + width.powf(random.f64()) as u64));
        let is_positive = random.f64() < if sparse.contains(&14) { 0.7 } else { 0.3 };
        write!(text, "{}", u8::from(is_positive)).unwrap();
        for id in (1..=12).filter(|_| has_values).chain(sparse) {
            let value = if has_values { f64::from(random.i8(..)) / 100.0 } else { 1.0 };
            write!(text, " {id}:{value}").unwrap();
        }
        text.push('\n');
    }
    text
}

/// The tolerance is loose, so that a wrong Hessian would end at other weights.
fn assert_same_fit(rows: &str, options: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("rows", rows);
    // Rows past the budget are summed without owners of rare features, and must round the same.
    for (model, resources) in [("one", "1"), ("many", "16"), ("spilled", "16 --memory 1M")] {
        let fit = format!("--model {model} --threads {resources} --tol 1e-3 {options}");
        sandbox.run_driver(&format!("train --input rows {fit}")).expect_success();
    }
    assert!(sandbox.read("many") == sandbox.read("spilled"));
    let [one, many] = ["one", "many"].map(|model| sandbox.read_weights(model));
    assert!(one.len() > 100 && one.len() == many.len());
    for (one, many) in one.iter().zip(&many) {
        assert_eq!(one.0, many.0);
        assert_close(many.1, one.1, 1e-7);
    }
}

#[test]
fn rare_features_with_values_are_summed_by_owner() {
    assert_same_fit(&generate_rows(1e5, true), "--solver newton-cg");
}

#[test]
fn rare_features_are_summed_by_owner_over_a_sample() {
    assert_same_fit(&generate_rows(1e5, false).repeat(2), "--solver batch-gd -c 0.02");
}

#[test]
fn a_large_hessian_is_summed_by_owner() {
    assert_same_fit(&generate_rows(300.0, true), "--solver newton");
}
