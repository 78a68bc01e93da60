//! Trees and ensembles fit interactions, and support the same commands as linear models.

use crate::support::{Sandbox, assert_close, list_engines};
use crate::synthetic::{self, Row, format_libsvm};

/// The signs of features 1 and 2 agree in nine tenths of the positive rows; 3 is noise.
fn generate_interaction(row_count: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let generate_row = |_| {
        let x = [(); 3].map(|()| f64::from(random.i32(-300..700)) / 100.0);
        let positive = (x[0] * x[1] > 0.0) == (random.f64() < 0.9);
        Row { positive, features: (1..).zip(x).collect() }
    };
    format_libsvm(&(0..row_count).map(generate_row).collect::<Vec<_>>())
}

fn evaluate_metric(sandbox: &Sandbox, model: &str, metric: &str) -> f64 {
    sandbox.run_driver(&format!("eval --model {model} --input test --json")).parse_json()[metric]
        .as_f64()
        .unwrap()
}

#[test]
fn trees_find_an_interaction_and_are_the_same_on_every_engine() {
    let sandbox = Sandbox::new();
    sandbox
        .write("b", generate_interaction(1500, 1))
        .write("a", generate_interaction(500, 2))
        .write("test", generate_interaction(2000, 3));
    let train = "train --input b a --learner trees --leaves 4 --learning-rate 0.3 --patience 5";
    let summary = sandbox.run_driver(&format!("{train} --model first --json")).parse_json();
    assert_eq!(summary["rows"], 2000);
    assert_eq!(summary["losses"].as_array().unwrap().len() as u64 - 6, summary["trees"]);
    // The entropy of a label that is wrong one time in ten is 0.325.
    assert_close(evaluate_metric(&sandbox, "first", "log_loss"), 0.325, 0.04);
    let importance = sandbox.read_weights("first");
    assert!(
        importance[0].1 + importance[1].1 > 0.9
            && importance.iter().take(2).all(|column| column.0 != "3")
    );
    let predictions = sandbox.run_driver("predict --model first --input test").parse_numbers();
    for engine in list_engines() {
        sandbox.run_driver(&format!("{train} --model m {engine}")).expect_success();
        assert_eq!(sandbox.read("m"), sandbox.read("first"));
        let actual =
            sandbox.run_driver(&format!("predict --model m --input test {engine}")).parse_numbers();
        assert_eq!(actual, predictions);
    }
}

#[test]
fn rows_over_the_memory_budget_are_sampled_with_a_warning_and_without_bias() {
    let sandbox = Sandbox::new();
    let generate_row = |row: usize| {
        format!("{} 1:{}\n", u8::from((row / 2).is_multiple_of([50, 10][row % 2])), row % 2)
    };
    sandbox
        .write("rows", (0..60_000).map(generate_row).collect::<String>())
        .write("new", "0 1:0\n0 1:1\n");
    for engine in ["--engine threads", "--engine pipes --shards 3"] {
        let run = sandbox.run_driver(&format!(
            "train --input rows --model m --learner trees --trees 10 --learning-rate 0.5 --memory 2M --json -q {engine}"
        ));
        assert!(run.stderr.contains("of the 60000 rows"), "{}", run.stderr);
        assert!(run.parse_json()["kept_rows"].as_u64().unwrap() < 12_000);
        let rates = sandbox.run_driver("predict --model m --input new").parse_numbers();
        assert_close(rates[0], 0.02, 0.002);
        assert_close(rates[1], 0.1, 0.01);
    }
}

#[test]
fn trees_fit_a_regression_on_sparse_rows() {
    let sandbox = Sandbox::new();
    let generate_row = |row: u64| format!("{} {}:1\n", 1e6 + (row % 20) as f64, (row % 20) << 40);
    sandbox.write("test", (0..600).map(generate_row).collect::<String>());
    sandbox.run_driver("train --input test --model m --learner trees --loss squared --trees 20 --learning-rate 0.5").expect_success();
    assert!(evaluate_metric(&sandbox, "m", "rmse") < 1e-3);
}

#[test]
fn trees_split_on_categories_and_missing_values() {
    let sandbox = Sandbox::new();
    // A missing price is not like the mean price of 2, and it matters in one store only.
    let clicks = [("a", [10, 10, 10, 10]), ("b", [300, 100, 50, 600]), ("c", [20, 40, 80, 40])];
    let mut table = String::from("store,price,clicks,shown\n");
    for (store, clicks) in clicks {
        for (price, clicks) in ["1", "2", "3", ""].into_iter().zip(clicks) {
            table += &format!("{store},{price},{clicks},1000\n");
        }
    }
    sandbox.write("t.csv", table);
    for engine in ["--engine threads", "--engine pipes --shards 2"] {
        let trees = "--learner trees --trees 40 --learning-rate 0.5";
        let columns = "--clicks clicks --impressions shown";
        sandbox
            .run_driver(&format!("train --input t.csv --model m {columns} {trees} {engine}"))
            .expect_success();
        let rates = sandbox.run_driver("predict --model m --input t.csv").parse_numbers();
        for (row, clicks) in clicks.iter().flat_map(|store| store.1).enumerate() {
            assert_close(rates[row], f64::from(clicks) / 1000.0, 1e-4);
        }
        let mut names: Vec<_> =
            sandbox.read_weights("m").into_iter().map(|column| column.0).collect();
        names.sort();
        assert_eq!(names, ["price", "store"]);
    }
}

#[test]
fn a_blend_is_a_weighted_mean_that_favours_the_better_model() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", generate_interaction(1000, 1)).write("test", generate_interaction(50, 2));
    let compute_margins = |options: &str| {
        sandbox.run_driver(&format!("train --input rows --model m {options}")).expect_success();
        let rates = sandbox.run_driver("predict --model m --input test").parse_numbers();
        rates.into_iter().map(|p| (p / (1.0 - p)).ln()).collect::<Vec<_>>()
    };
    let (linear, trees) = (compute_margins(""), compute_margins("--learner trees --trees 5"));
    for (row, blend) in
        compute_margins("--learner blend --trees 5 --tree-share 0.3").iter().enumerate()
    {
        assert_close(*blend, 0.7 * linear[row] + 0.3 * trees[row], 1e-6);
    }
    sandbox.write("linear", format_libsvm(&synthetic::generate_dense(3000, 20)));
    let fit_tree_fraction = |input: &str| {
        let options = "--learner blend --leaves 4 --patience 3 --holdout 0.3 --json";
        sandbox.run_driver(&format!("train --input {input} --model m {options}")).parse_json()["tree_share"]
            .as_f64()
    };
    assert!(fit_tree_fraction("rows") > Some(0.7) && fit_tree_fraction("linear") < Some(0.5));
}

#[test]
fn linear_ensembles_are_seeded_and_match_the_metrics_of_one_model() {
    let (sandbox, rows) = (Sandbox::new(), synthetic::generate_dense(4000, 12));
    sandbox.write("rows", format_libsvm(&rows[..2000])).write("test", format_libsvm(&rows[2000..]));
    sandbox.run_driver("train --input rows --model one").expect_success();
    for learner in ["subspace", "auc-boost"] {
        let predictions = ["--seed 2", "--seed 1", "--seed 1 --engine pipes"].map(|options| {
            let learner = format!("--learner {learner} --members 8");
            sandbox
                .run_driver(&format!("train --input rows --model m {learner} {options}"))
                .expect_success();
            sandbox.run_driver("predict --model m --input test").parse_numbers()
        });
        assert_ne!(predictions[0], predictions[1]);
        predictions[1].iter().zip(&predictions[2]).for_each(|(a, b)| assert_close(*a, *b, 1e-6));
        for metric in ["auc", "log_loss"] {
            assert_close(
                evaluate_metric(&sandbox, "m", metric),
                evaluate_metric(&sandbox, "one", metric),
                0.015,
            );
        }
        let metrics = sandbox.run_driver("eval --model m --input rows --json").parse_json();
        assert_close(metrics["calibration"].as_f64().unwrap(), 1.0, 1e-3);
    }
}

#[test]
fn every_subspace_member_samples_a_rare_class() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "1 1:1\n".repeat(2) + &"0 1:-1\n".repeat(100));
    sandbox
        .run_driver("train --input rows --model m --learner subspace --row-share 0.3")
        .expect_success();
    let rates = sandbox.run_driver("predict --model m --input rows").parse_numbers();
    assert!(rates[0] > 10.0 * rates[2], "{rates:?}");
}

#[test]
fn errors_name_their_cause() {
    let sandbox = Sandbox::new();
    sandbox
        .write("rows", generate_interaction(200, 1))
        .write("three", "0 1:1\n1 1:2\n2 1:3\n")
        .write("empty", "");
    for (options, cause) in [
        ("rows --leaves 8", "--leaves has no effect without --learner trees or blend"),
        ("rows --learner trees --leaves 1", "--leaves must be from 2 to"),
        ("rows --learner trees -c 3", "-c has no effect on trees"),
        ("rows --learner trees --tol 1e-6", "--tol has no effect on trees"),
        ("rows --learner trees --max-rounds 5", "--max-rounds has no effect on trees"),
        ("rows --learner trees --trees 5 --patience 2", "--patience has no effect with --trees"),
        ("rows --learner blend --no-penalty --no-inference", "--no-inference has no effect"),
        ("rows --learner subspace --loss squared", "needs --loss logistic"),
        ("three --learner trees", "three:3: there are more than two classes"),
        ("three --learner trees --engine pipes --shards 1", "three:3: there are more than two"),
        ("rows --learner trees --valid three", "three:3: the label is 2"),
        ("empty --learner trees", "no rows"),
    ] {
        sandbox.run_driver(&format!("train --model m --input {options}")).expect_failure(&[cause]);
    }
    let run = sandbox.run_driver("train --model m --input rows --learner trees --min-leaf 500 -q");
    assert!(run.stderr.contains("every row the same score"));
    sandbox.run_driver("train --model m --input rows --learner trees --trees 1").expect_success();
    sandbox.write("m", sandbox.read("m").replace("\"column\":0", "\"column\":9"));
    sandbox.run_driver("predict --model m --input rows").expect_failure(&["corrupt"]);
}

#[test]
fn unseen_levels_of_validation_rows_are_reported() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "y,site\n".to_owned() + &"1,news\n0,mail\n".repeat(40));
    sandbox.write("v.csv", "y,site\n1,news\n0,mail\n1,shop\n");
    for engine in ["threads", "pipes --shards 1"] {
        let output = sandbox.run_driver(&format!(
            "train --input t.csv --valid v.csv --label y --model m --learner trees --engine {engine}"
        ));
        let expected = "training never saw (such as \"shop\") in 1 of 3 rows";
        assert_eq!(output.stderr.matches(expected).count(), 1, "{}", output.stderr);
    }
}
