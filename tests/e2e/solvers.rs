//! Every solver, loss and penalty reaches the optimum that a peer finds, or reports that it did not.
//!
//! The optima are the objective at the weights of scikit-learn 1.9.1 (`LogisticRegression`, `Ridge`,
//! `LinearRegression`, `ElasticNet`, and `SVC` with a linear kernel) and of LIBLINEAR 2.50 (`-s 2`,
//! `-s 5` and `-s 6` with `-B 1 -R`), each run on these rows with a tolerance of 1e-9 or less.

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Sandbox, assert_close, list_engines, require_hadoop};
use crate::synthetic::{self, Row, format_libsvm};

/// At this tolerance no exact Newton steps polish the fit, so the method itself is tested.
const UNPOLISHED: &str = "--tol 1.01e-6";
const PIPES: &str = "--engine pipes --shards 2";

/// Lehmer's generator, which is easy to reproduce in the peers' language.
fn create_uniform_generator() -> impl FnMut() -> f64 {
    let mut state = 1u64;
    move || {
        state = state * 48271 % 2_147_483_647;
        state as f64 / 2_147_483_647.0
    }
}

fn generate_narrow_rows() -> Vec<Row> {
    let mut next = create_uniform_generator();
    let generate_row = |_| {
        let common = next();
        let x = [(); 6].map(|()| ((common + next()) * 100.0).floor() / 50.0 - 2.0);
        let positive = x[0] - 0.5 * x[1] + 0.3 * x[2] + 4.0 * next() > 2.5;
        Row { positive, features: (1..).zip(x).collect() }
    };
    (0..200).map(generate_row).collect()
}

/// Three one-hot fields, with more features than rows.
fn generate_wide_rows() -> Vec<Row> {
    let mut next = create_uniform_generator();
    let generate_row = |_| {
        let ids = [
            (next() * 5.0) as u64,
            10 + (next() * next() * 900.0) as u64,
            1000 + (next() * 1500.0) as u64,
        ];
        let positive = ids.iter().map(|id| id % 3).sum::<u64>() as f64 + 6.0 * next() > 6.5;
        Row { positive, features: ids.map(|id| (id + 1, 1.0)).into() }
    };
    (0..900).map(generate_row).collect()
}

fn create_sandbox(rows: &[Row]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("rows", format_libsvm(rows));
    sandbox
}

#[track_caller]
fn assert_reaches_optimum(sandbox: &Sandbox, options: &str, optimum: f64) -> Value {
    let output = sandbox.run_driver(&format!("train --input rows --model m --json {options}"));
    assert_eq!(output.code, Some(0), "{options}: {}", output.stderr);
    let summary = output.parse_json();
    let gap = summary["objective"].as_f64().unwrap() / optimum - 1.0;
    assert!((-1e-8..1.02e-6).contains(&gap), "{options}: the gap is {gap}");
    summary
}

#[test]
fn every_solver_fits_every_smooth_loss() {
    let sandbox = create_sandbox(&generate_narrow_rows());
    let problems = [
        ("", 111.687465),
        ("--positive-weight 3 --negative-weight 0.5", 129.6408365),
        ("--loss squared", 18.88724887),
        ("--loss squared-hinge", 150.4294481),
    ];
    let solvers = "gd,gd --step 0.0008,batch-gd,newton,batch-newton --batch 0.3,newton-cg,trust-region,\
                   dfp,bfgs,lbfgs,few-rounds,coordinate,dual";
    for (problem, optimum) in problems {
        for solver in solvers.split(',') {
            let summary = assert_reaches_optimum(
                &sandbox,
                &format!("{problem} --solver {solver} {UNPOLISHED}"),
                optimum,
            );
            let unpolished_objective =
                summary["history"].as_array().unwrap().iter().rev().nth(3).and_then(Value::as_f64);
            if !summary["finished_by"].is_null() {
                assert_close(unpolished_objective.unwrap(), optimum, 1e-4 * optimum);
            }
        }
    }
    assert_reaches_optimum(&sandbox, "--loss squared --no-penalty", 18.84791614);
}

#[test]
fn gradient_batch_and_quasi_newton_solvers_converge_on_pipes() {
    let sandbox = create_sandbox(&generate_narrow_rows());
    for solver in [
        "gd --step 0.008",
        "batch-gd --batch 0.5",
        "batch-newton --batch 0.5",
        "trust-region",
        "dfp",
        "bfgs",
    ] {
        assert_reaches_optimum(&sandbox, &format!("--solver {solver} {PIPES}"), 111.687465);
    }
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn each_solver_takes_the_same_steps_on_hadoop_as_on_pipes() {
    require_hadoop(&["local"]);
    let sandbox = create_sandbox(&generate_narrow_rows());
    // Together these request every kind of sum: batches, Hessians, products and gradients alone.
    for solver in ["batch-newton --batch 0.5", "trust-region", "bfgs"] {
        let [pipes, hadoop] = ["pipes", "hadoop"].map(|engine| {
            let options = format!("--solver {solver} --max-rounds 3 --engine {engine} --shards 1");
            let output =
                sandbox.run_driver(&format!("train --input rows --model m --json {options}"));
            serde_json::from_str::<Value>(&output.stdout).unwrap()["objective"].as_f64().unwrap()
        });
        assert!(pipes < 200.0 * 2f64.ln() - 1.0, "{solver}");
        assert_close(hadoop, pipes, 1e-9);
    }
}

#[test]
fn wide_problems_reach_the_peers_optima() {
    let sandbox = create_sandbox(&generate_wide_rows());
    let problems = [
        ("", 415.705125),
        ("--positive-weight 3 --negative-weight 0.5", 471.6966068),
        ("--loss squared", 36.96218362),
        ("--loss squared-hinge", 196.7111132),
    ];
    for (problem, optimum) in problems {
        for solver in ["auto", "trust-region", "lbfgs", "dual"] {
            assert_reaches_optimum(
                &sandbox,
                &format!("{problem} --solver {solver} {UNPOLISHED}"),
                optimum,
            );
        }
    }
}

#[test]
fn the_hinge_is_fitted_exactly_with_or_without_smoothing() {
    let sandbox = create_sandbox(&generate_narrow_rows());
    for solver in ["auto", "dual", "trust-region", "bfgs", &format!("auto {PIPES}")] {
        assert_reaches_optimum(&sandbox, &format!("--loss hinge --solver {solver}"), 129.9358475);
    }
    for solver in ["auto", "trust-region", "lbfgs"] {
        assert_reaches_optimum(
            &create_sandbox(&generate_wide_rows()),
            &format!("--loss hinge --solver {solver}"),
            263.1993327,
        );
    }
}

#[test]
fn l1_penalties_give_exact_zeros() {
    let sandbox = create_sandbox(&generate_narrow_rows());
    let problems = [
        ("--l1-ratio 1 -c 0.2", 24.03472296, 4),
        ("--l1-ratio 0.5 -c 0.2", 23.56725145, 5),
        ("--l1-ratio 0.5 --loss squared", 19.13782158, 5),
        ("--l1-ratio 1 -c 0.05 --loss squared-hinge", 8.29185099, 4),
    ];
    for (problem, optimum, nonzero) in problems {
        for solver in ["newton", "lbfgs", "coordinate"] {
            assert_reaches_optimum(
                &sandbox,
                &format!("{problem} --solver {solver} {UNPOLISHED}"),
                optimum,
            );
            let zeros =
                sandbox.read_weights("m").iter().filter(|(_, weight)| *weight == 0.0).count();
            assert_eq!(zeros, 6 - nonzero, "{problem} {solver}");
        }
    }
    for engine in list_engines() {
        assert_eq!(
            assert_reaches_optimum(&sandbox, &format!("--l1-ratio 1 -c 0.2 {engine}"), 24.03472296)
                ["nonzero"],
            4
        );
    }
}

#[test]
fn wide_l1_problems_reach_the_peers_optima() {
    let sandbox = create_sandbox(&generate_wide_rows());
    let problems = [
        ("--l1-ratio 1 -c 2", 938.9393443),
        ("--l1-ratio 0.5 -c 2", 858.3506705),
        ("--l1-ratio 0.5 --loss squared", 81.47074119),
    ];
    for (problem, optimum) in problems {
        let summary = assert_reaches_optimum(&sandbox, &format!("{problem} {UNPOLISHED}"), optimum);
        assert!(summary["nonzero"].as_u64().unwrap() < 800);
    }
    assert_reaches_optimum(
        &sandbox,
        &format!("--l1-ratio 1 -c 2 --solver lbfgs {UNPOLISHED} {PIPES}"),
        938.9393443,
    );
}

#[test]
fn no_solver_claims_convergence_on_unscaled_collinear_rows_without_reaching_it() {
    let mut rows = generate_narrow_rows();
    for (index, Row { positive, features }) in rows.iter_mut().enumerate() {
        // Only the small difference of two large columns predicts the label.
        let signal = if index % 3 == 0 { 0.0 } else { f64::from(*positive) };
        features[3].1 *= 1e4;
        features[4].1 = features[3].1 + signal;
        features[5].1 = 1e-4 * features[5].1 + 1e3;
    }
    let sandbox = create_sandbox(&rows);
    sandbox.run_driver("train --input rows --model best --solver newton").expect_success();
    let optimum = synthetic::compute_objective(&rows, &sandbox.read_weights("best"), 1.0);
    for solver in
        "gd batch-gd batch-newton newton-cg trust-region dfp bfgs lbfgs few-rounds coordinate dual"
            .split(' ')
    {
        let options = format!("--solver {solver} --tol 1e-4 --max-rounds 2000");
        let output = sandbox.run_driver(&format!("train --input rows --model m {options}"));
        if output.code == Some(0) {
            let gap = synthetic::compute_objective(&rows, &sandbox.read_weights("m"), 1.0)
                / optimum
                - 1.0;
            assert!(gap <= 1e-4, "{solver}: the gap is {gap}");
        } else {
            output.expect_failure(&["no convergence"]);
        }
    }
}

#[test]
fn no_solver_claims_an_optimum_for_separable_rows() {
    let mut rows = generate_narrow_rows();
    rows.iter_mut().filter(|row| row.positive).take(5).for_each(|row| row.features.push((7, 1.0)));
    let sandbox = create_sandbox(&rows);
    for solver in
        "gd batch-gd newton batch-newton trust-region dfp bfgs lbfgs coordinate".split(' ')
    {
        let options = format!("--no-penalty --solver {solver} --max-rounds 3000");
        sandbox
            .run_driver(&format!("train --input rows --model m {options}"))
            .expect_failure(&["no convergence"]);
    }
}

#[test]
fn a_warm_start_saves_rounds_and_a_bad_one_still_converges() {
    let sandbox = create_sandbox(&generate_narrow_rows());
    let mut opposite = generate_narrow_rows();
    opposite.iter_mut().for_each(|row| row.positive = row.features[0].1 < 0.0);
    sandbox.write("opposite", format_libsvm(&opposite));
    sandbox.run_driver("train --input opposite --model bad -c 1e6").expect_success();
    sandbox.run_driver("train --input rows --model good").expect_success();
    for engine in ["", PIPES] {
        let options = format!("--solver newton {UNPOLISHED} {engine}");
        let count_rounds = |init: &str| {
            assert_reaches_optimum(&sandbox, &format!("{options} {init}"), 111.687465)["rounds"]
                .as_u64()
        };
        assert!(count_rounds("--init good") < count_rounds(""));
        count_rounds("--init bad");
    }
}

#[test]
fn a_warm_start_matches_the_columns_of_a_table_by_name() {
    let sandbox = Sandbox::new();
    let format_table = |swap: bool| -> String {
        let format_line = |[y, a, b]: [String; 3]| {
            if swap { format!("{b},{a},{y}\n") } else { format!("{y},{a},{b}\n") }
        };
        let cells = |row: &Row| {
            [f64::from(row.positive), row.features[0].1, row.features[1].1].map(|x| x.to_string())
        };
        [["y", "a", "b"].map(String::from)]
            .into_iter()
            .chain(generate_narrow_rows().iter().map(cells))
            .map(format_line)
            .collect()
    };
    sandbox.write("one.csv", format_table(false)).write("other.csv", format_table(true));
    let first =
        sandbox.run_driver("train --input one.csv --label y --model first --json").parse_json();
    let second = sandbox
        .run_driver("train --input other.csv --label y --model m --init first --json")
        .parse_json();
    let start = second["history"].as_array().unwrap().iter().find_map(Value::as_f64).unwrap();
    assert_close(start, first["objective"].as_f64().unwrap(), 1e-9);
}

#[test]
fn unsupported_options_are_rejected_with_an_alternative() {
    let sandbox = create_sandbox(&generate_narrow_rows());
    let format_wide_row = |label| {
        format!("{label}{}\n", (1..=10_001).map(|id| format!(" {id}:1")).collect::<String>())
    };
    sandbox.write("many", format_wide_row(0) + &format_wide_row(1));
    for solver in ["newton", "batch-newton", "dfp", "bfgs"] {
        sandbox
            .run_driver(&format!("train --input many --model m --solver {solver}"))
            .expect_failure(&["10001 features", "lbfgs"]);
    }
    for (options, phrase) in [
        ("--solver dual --engine pipes", "--engine threads"),
        ("--solver dual --no-penalty", "needs a penalty"),
        ("--solver bfgs --l1-ratio 0.5", "coordinate"),
        ("--loss hinge --l1-ratio 1", "squared-hinge"),
        ("--loss squared --positive-weight 2", "no classes"),
        ("--l1-ratio 2", "from 0 to 1"),
        ("--step 0.1", "--solver gd"),
        ("--solver gd --step 10", "smaller --step"),
    ] {
        sandbox
            .run_driver(&format!("train --input rows --model m {options}"))
            .expect_failure(&[phrase]);
    }
    assert!(!sandbox.path("m").exists());
}

#[test]
fn a_sample_starts_tall_fits_and_misleads_none() {
    let rows = synthetic::generate_dense(12_000, 2);
    let mut sorted = rows.clone();
    sorted.sort_by(|a, b| a.features[0].1.total_cmp(&b.features[0].1));
    let (mut rare, mut heavy) = (rows.clone(), rows.clone());
    rare.iter_mut().zip(0..).for_each(|(row, index)| row.positive &= index % 500 == 0);
    heavy.iter_mut().step_by(4001).for_each(|row| row.features[1].1 *= 1e5);
    for (rows, max_pass_count) in [(rows, 3), (sorted, 4), (rare, 20), (heavy, 40)] {
        let sandbox = create_sandbox(&rows);
        let exact = sandbox.run_driver("train --input rows --model m --json --solver newton");
        let optimum = exact.parse_json()["objective"].as_f64().unwrap();
        let summary = assert_reaches_optimum(&sandbox, UNPOLISHED, optimum);
        let history = summary["history"].as_array().unwrap();
        assert!(summary["solver"] == "batch-newton" && history[0].is_null(), "{summary}");
        let objectives = history.iter().filter_map(Value::as_f64).dedup();
        assert!(objectives.count() <= max_pass_count, "{summary}");
    }
}
