//! `lr-map`, `lr-reduce` and `driver step` in shell pipes.

use crate::support::{Sandbox, assert_close};
use crate::synthetic::{self, format_libsvm};

#[test]
fn with_no_options_the_pipe_prints_the_sums_at_zero() {
    let sums = Sandbox::new()
        .write("rows", "1 1:2 5:1\n0 1:1\n0 5:3\n")
        .run_shell("lr-map < rows | sort | lr-reduce")
        .expect_success();
    let loss = sums.lines().find_map(|line| line.strip_prefix("start/loss\t")?.strip_suffix("\t1"));
    assert_close(loss.unwrap().parse().unwrap(), 3.0 * std::f64::consts::LN_2, 1e-14);
    // At zero, ℓ′ is ½ − y and ℓ″ is ¼.
    for line in [
        "start/rows\t3\t1",
        "start/gradient.intercept\t0.5\t1",
        "start/gradient/0\t1:-0.5 5:1\t1",
        "start/hessian.intercept/0\t1:0.75 5:1\t1",
        "start/hessian.1/0\t1:1.25 5:0.5\t1",
        "start/hessian.5/0\t5:2.5\t1",
    ] {
        assert!(sums.lines().any(|actual| actual == line), "{line:?} is not in\n{sums}");
    }
}

#[test]
fn a_shell_loop_with_combiners_and_small_memory_reaches_the_optimum() {
    let sandbox = Sandbox::new();
    sandbox
        .write("rows", format_libsvm(&synthetic::generate_dense(12_000, 3)))
        .run_driver("train --input rows --model best")
        .expect_success();
    let script = r#"
        head -n 100 rows > a; tail -n +101 rows > b
        map() { lr-map --memory 1K ${round:+--round "$round"} < "$1" | sort | lr-reduce; }
        round=
        for _ in $(seq 20); do
            round=$({ map a; map b; } | sort | lr-reduce | driver step --sums - --solver newton --work-dir run --model m)
            [[ $round ]] || break
        done"#;
    sandbox.run_shell(script).expect_success();
    for (actual, expected) in sandbox.read_weights("m").iter().zip(sandbox.read_weights("best")) {
        assert_close(actual.1, expected.1, 1e-9);
    }
}

#[test]
fn step_refuses_sums_that_are_incomplete_repeated_or_of_another_round() {
    let sandbox = Sandbox::new();
    let step = |sums: &str| {
        sandbox.run_shell(&format!(
            "{sums} | driver step --sums - --solver newton --work-dir run --model m"
        ))
    };
    sandbox.write("rows", format_libsvm(&synthetic::generate_dense(50, 3)));
    let round = step("lr-map < rows | tee first").expect_success();
    let map = format!("lr-map --round {}", round.trim());
    sandbox.run_shell(&format!("{map} < rows | sort | lr-reduce > second")).expect_success();
    step("cat first").expect_failure(&["another round"]);
    step("grep -v gradient second").expect_failure(&["incomplete"]);
    step("head -c -4 second").expect_failure(&["standard input"]);
    step("true").expect_failure(&["incomplete"]);
    step("cat second second").expect_failure(&["100 rows"]);
    step(&format!("head -n 30 rows | {map}")).expect_failure(&["30 rows"]);
    assert_ne!(step("cat second").expect_success(), round);
}
