//! `predict` and `eval` against direct formulas.

use crate::support::{Sandbox, assert_close, gzip, list_engines};
use crate::synthetic::{self, format_libsvm};

#[test]
fn predictions_come_in_input_order_and_metrics_are_exact_across_shards() {
    let (sandbox, mut rows) = (Sandbox::new(), synthetic::generate_clicks(1500));
    sandbox
        .write("train", format_libsvm(&rows[..1000]))
        .run_driver("train --input train --model m")
        .expect_success();
    // Few features a row make many ties. Some rows have none, and some have unseen ones.
    rows.iter_mut()
        .enumerate()
        .for_each(|(index, row)| row.features.truncate([0, 1, 1, 4][index % 4]));
    sandbox
        .write("z", format_libsvm(&rows[..100]))
        .write("a.gz", gzip(format_libsvm(&rows[100..300])))
        .write("b", format_libsvm(&rows[300..]));

    let expected: Vec<f64> = synthetic::compute_margins(&rows, &sandbox.read_weights("m"))
        .iter()
        .map(|z| 1.0 / (1.0 + (-z).exp()))
        .collect();
    let select_class = |positive| {
        rows.iter().zip(&expected).filter(move |(row, _)| row.positive == positive).map(|(_, p)| *p)
    };
    let count_concordant = |p: f64| {
        select_class(false).map(|q| f64::from(p > q) + 0.5 * f64::from(p == q)).sum::<f64>()
    };
    let (positives, total) = (select_class(true).count() as f64, rows.len() as f64);
    let metrics = [
        (
            "auc",
            select_class(true).map(count_concordant).sum::<f64>() / positives / (total - positives),
        ),
        (
            "log_loss",
            -select_class(true)
                .chain(select_class(false).map(|p| 1.0 - p))
                .map(f64::ln)
                .sum::<f64>()
                / total,
        ),
        (
            "accuracy",
            (select_class(true).filter(|p| *p > 0.5).count()
                + select_class(false).filter(|p| *p <= 0.5).count()) as f64
                / total,
        ),
        ("calibration", expected.iter().sum::<f64>() / positives),
    ];
    for engine in list_engines() {
        let predicted = sandbox
            .run_driver(&format!("predict --model m --input z a.gz b {engine}"))
            .parse_numbers();
        assert_eq!(predicted.len(), expected.len());
        predicted
            .iter()
            .zip(&expected)
            .for_each(|(actual, expected)| assert_close(*actual, *expected, 1e-14));
        let actual = sandbox
            .run_driver(&format!("eval --model m --input z a.gz b --json {engine}"))
            .parse_json();
        metrics
            .iter()
            .for_each(|(name, value)| assert_close(actual[name].as_f64().unwrap(), *value, 1e-12));
    }
}

#[test]
fn a_tie_counts_one_half_in_the_auc_of_a_score_file() {
    let sandbox = Sandbox::new();
    // Of the six pairs, three are in order and two are tied.
    sandbox.write("scores", "label\tscore\r\n1\t0.9\r\n0\t0.5\r\n1\t0.5\r\n0\t0.7\r\n0\t0.5\r\n");
    assert_close(
        sandbox.run_driver("eval --scores scores --json").parse_json()["auc"].as_f64().unwrap(),
        4.0 / 6.0,
        1e-15,
    );
    sandbox.write("margins", "-1\t-3\n1\t2\n1\t-1\n");
    let actual = sandbox.run_driver("eval --scores margins --json").parse_json();
    assert!(actual["auc"] == 1.0 && actual["log_loss"].is_null());
    for saved in ["y,p\r-1,-3\r1,2\r1,-1", "# Run 7\n\"-1\";\"-3\"\n1;2\n;\n1; -1\n"] {
        assert_eq!(
            sandbox.write("saved", saved).run_driver("eval --scores saved --json").parse_json(),
            actual
        );
    }
    sandbox
        .write("swapped", "score,other\n1,0\n")
        .run_driver("eval --scores swapped")
        .expect_failure(&["which column is the label"]);
    sandbox
        .write("bad", "1\t0.9\n0\tnan\n")
        .run_driver("eval --scores bad")
        .expect_failure(&["bad:2", "the score is \"nan\", which is not a number"]);
}

#[test]
fn predict_needs_no_labels_and_eval_needs_the_model_classes() {
    let sandbox = Sandbox::new();
    sandbox
        .write("rows", format_libsvm(&synthetic::generate_dense(50, 2)))
        .run_driver("train --input rows --model m")
        .expect_success();
    let predicted = sandbox
        .write("new", "1:0.5\n7 1:0.5 99:3\n")
        .run_driver("predict --model m --input new")
        .parse_numbers();
    assert_eq!(predicted, [predicted[0]; 2]);
    sandbox
        .write("other", "-1 1:1\n2 1:1\n")
        .run_driver("eval --model m --input other")
        .expect_failure(&["other:2", "label is 2"]);
    sandbox.write("bad", "1 1:1\n1 x\n").write("out", "earlier");
    sandbox.run_driver("predict --model m --input bad --output out").expect_failure(&["bad:2"]);
    assert_eq!(sandbox.read("out"), "earlier");
}

#[test]
fn no_output_replaces_an_input() {
    let (sandbox, rows) = (Sandbox::new(), format_libsvm(&synthetic::generate_dense(50, 2)));
    sandbox.write("rows", &rows).run_driver("train --input rows --model m").expect_success();
    for command in [
        "train --input rows --model ./rows",
        "predict --model m --input 'row*' --output rows",
        "predict --model m --input rows --output rows --engine pipes",
        "count --input rows --output rows",
    ] {
        sandbox.run_driver(command).expect_failure(&["is an input"]);
        assert_eq!(sandbox.read("rows"), rows);
    }
    sandbox
        .run_driver("predict --model m --input rows --output m")
        .expect_failure(&["is an input"]);
}

#[test]
fn a_dash_is_standard_output_and_an_infinite_error_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.write("m", "solver_type L2R_L2LOSS_SVR\nnr_class 2\nnr_feature 1\nbias -1\nw\n2 \n");
    sandbox.write("rows", "1 1:3\n").write("huge", "1 1:1e200\n2 1:1\n");
    for engine in list_engines() {
        let predict = format!("predict --model m --input rows --output - {engine}");
        assert_eq!(sandbox.run_driver(&predict).expect_success(), "6\n");
        let metrics =
            sandbox.run_driver(&format!("eval --model m --input huge {engine}")).expect_success();
        assert!(
            metrics.lines().any(|line| line.starts_with("RMSE") && line.ends_with("inf")),
            "{metrics}"
        );
    }
}

#[test]
fn features_can_be_fitted_on_the_stream_that_they_export() {
    let sandbox = Sandbox::new();
    sandbox.write("table", "y,x\n1,2\n0,3\n");
    let features = "features --label y --output -";
    let expected = sandbox.run_driver(&format!("{features} --input table")).expect_success();
    for engine in list_engines() {
        let actual =
            sandbox.run_driver(&format!("{features} --input - --fit-on - {engine} < table"));
        assert_eq!(actual.expect_success(), expected);
    }
}
