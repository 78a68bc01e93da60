//! Training on the packed shards of `pipes` and `hadoop`.

use std::fs;

use crate::recovery::kill_after_round;
use crate::support::{Sandbox, assert_close, list_engines};
use crate::synthetic::{self, Row, format_libsvm};

/// With ids of 20 digits, so that few rows fill three shards.
fn generate_hashed_clicks() -> Vec<Row> {
    let mut rows = synthetic::generate_clicks(9000);
    for (id, _) in rows.iter_mut().flat_map(|row| &mut row.features) {
        *id = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    rows
}

fn find_optimum(sandbox: &Sandbox, options: &str) -> f64 {
    let train = format!("train --input rows --model best --tol 1e-9 --json {options}");
    sandbox.run_driver(&train).parse_json()["objective"].as_f64().unwrap()
}

#[test]
fn sorted_rows_take_few_rounds_and_the_proven_gap_covers_rounded_sums() {
    let (sandbox, mut rows) = (Sandbox::new(), generate_hashed_clicks());
    rows.sort_by_key(|row| row.positive);
    sandbox.write("rows", format_libsvm(&rows));
    let optimum = find_optimum(&sandbox, "");
    for engine in list_engines().iter().filter(|engine| !engine.contains("threads")) {
        let train = format!("train --input rows --model m --tol 1e-4 --json {engine}");
        let summary = sandbox.run_driver(&train).parse_json();
        let history = summary["history"].as_array().unwrap();
        assert!(summary["rounds"] == history.len() && history.len() <= 8, "{history:?}");
        let objective = |round: &serde_json::Value| round.as_f64().unwrap_or(f64::INFINITY);
        assert!(history.iter().map(objective).is_sorted_by(|earlier, later| earlier >= later));
        let actual = synthetic::compute_objective(&rows, &sandbox.read_weights("m"), 1.0);
        assert_close(summary["objective"].as_f64().unwrap(), actual, 1e-9 * actual);
        let gap = summary["gap"].as_f64().unwrap();
        assert!(actual / optimum - 1.0 <= gap && gap <= 1e-4, "{actual} for {optimum}, gap {gap}");
    }
}

#[test]
fn the_order_of_tasks_changes_no_bit_of_a_model() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", format_libsvm(&generate_hashed_clicks()));
    let train = "train --input rows --tol 1e-2 --engine pipes --shards 2 --model";
    sandbox.run_driver(&format!("{train} first --threads 1")).expect_success();
    sandbox.run_driver(&format!("{train} second")).expect_success();
    assert_eq!(sandbox.read("first"), sandbox.read("second"));
}

#[test]
fn shards_that_exceed_the_memory_are_packed_in_groups() {
    let (sandbox, mut rows) = (Sandbox::new(), generate_hashed_clicks());
    // A timestamp is dense and centred.
    for (row, second) in rows.iter_mut().zip(0..) {
        row.features.push((7, 1.7e9 + f64::from(second)));
    }
    sandbox.write("rows", format_libsvm(&rows));
    for penalty in ["", "--l1-ratio 0.5"] {
        let options = "--tol 1e-3 --engine pipes --shards 1 --memory 1M --unkind --json";
        let train = format!("train --input rows --model m {options} {penalty}");
        let actual = sandbox.run_driver(&train).parse_json()["objective"].as_f64().unwrap();
        assert_close(actual, find_optimum(&sandbox, penalty), 1e-3 * actual);
    }
}

#[test]
fn a_shard_with_one_class_gets_the_labels_of_the_whole_input() {
    let (sandbox, rows) = (Sandbox::new(), generate_hashed_clicks());
    // Alone, the label 1 would be the positive class.
    let text = format_libsvm(&rows).replace("\n0 ", "\n1 ");
    sandbox.write("rows", format!("2{}", &text[1..]));
    let train = "train --input rows --model m --tol 1e-2 --engine pipes --shards 3 --json";
    let actual = sandbox.run_driver(train).parse_json()["objective"].as_f64().unwrap();
    assert_close(actual, find_optimum(&sandbox, ""), 1e-2 * actual);
}

#[test]
fn shards_are_private_and_a_corrupt_or_truncated_one_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", format_libsvm(&synthetic::generate_dense(600, 4)));
    let train = "train --input rows --model m --engine pipes --solver gd --work-dir work";
    kill_after_round(&sandbox, train, 1);
    assert_eq!(
        sandbox.run_shell("stat -c %a work/shardfit-checkpoint-*").expect_success(),
        "700\n"
    );
    let path = sandbox.run_shell("find work/shardfit-checkpoint-* -name 'part-*'").expect_success();
    let path = sandbox.path(path.trim());
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, [&bytes[..bytes.len() - 100], &bytes[bytes.len() - 99..]].concat()).unwrap();
    sandbox.run_driver(train).expect_failure(&["part-00000", "corrupt"]);
    fs::write(&path, "").unwrap();
    sandbox.run_driver(train).expect_failure(&["0 of 600 rows"]);
}
