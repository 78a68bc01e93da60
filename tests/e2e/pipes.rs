//! The built-in jobs under the emulator, with and without fault injection.

use crate::support::{Sandbox, assert_close, gzip};
use crate::synthetic::{self, format_libsvm};

#[test]
fn jobs_tolerate_fault_injection() {
    let (sandbox, rows) = (Sandbox::new(), synthetic::generate_dense(300, 4));
    sandbox.write("rows", format_libsvm(&rows));
    let best = sandbox.run_driver("train --input rows --model best --json").parse_json();
    let optimum = best["objective"].as_f64().unwrap();
    for (seed, solver) in [(1, "newton"), (2, "few-rounds")] {
        let faulty = format!("--engine pipes --shards 2 --unkind={seed}");
        sandbox
            .run_driver(&format!("train --input rows --model m --solver {solver} {faulty}"))
            .expect_success();
        assert_close(
            synthetic::compute_objective(&rows, &sandbox.read_weights("m"), 1.0),
            optimum,
            1e-6 * optimum,
        );
        let predict = |engine| {
            sandbox.run_driver(&format!("predict --input rows --model m {engine}")).expect_success()
        };
        assert_eq!(predict(faulty.as_str()), predict(""));
        let eval = |engine| {
            sandbox.run_driver(&format!("eval --input rows --model m --json {engine}")).parse_json()
        };
        let (actual, expected) = (eval(faulty.as_str()), eval(""));
        for metric in ["rows", "auc", "log_loss"] {
            assert_close(
                actual[metric].as_f64().unwrap(),
                expected[metric].as_f64().unwrap(),
                1e-12,
            );
        }
    }
}

#[test]
fn special_characters_gzip_without_suffix_and_standard_input_are_read() {
    let (sandbox, rows) = (Sandbox::new(), synthetic::generate_dense(90, 3));
    sandbox
        .write("rows", format_libsvm(&rows))
        .write("a b,[c]*{d}%20#.txt", format_libsvm(&rows[..30]));
    sandbox
        .write("packed", gzip(format_libsvm(&rows[30..60])))
        .write("rest", format_libsvm(&rows[60..]));
    sandbox.run_driver("train --input rows --model m").expect_success();
    let options =
        "--input 'a b,[c]*{d}%20#.txt' packed - --engine pipes --work-dir 'w [1], 2' < rest";
    assert_eq!(
        sandbox.run_driver(&format!("predict --model m {options}")).expect_success(),
        sandbox.run_driver("predict --model m --input rows").expect_success()
    );
}

#[test]
fn a_bad_line_is_reported_once_with_the_tasks_message() {
    let sandbox = Sandbox::new();
    let rows = format_libsvm(&synthetic::generate_dense(200, 3));
    sandbox.write("rows", format!("{rows}1 2:oops\n{rows}"));
    let output = sandbox.run_driver("train --input rows --model m --engine pipes");
    assert!(!output.expect_failure(&["rows:201: ", "oops"]).stderr.contains("retrying"));
}

#[test]
fn a_killed_task_is_retried() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", format_libsvm(&synthetic::generate_dense(3000, 4)));
    let train = "driver train --input rows --engine pipes --solver newton";
    sandbox.run_shell(&format!("{train} --model expected")).expect_success();
    // A task may end just before the signal, so this repeats until the driver reports a retry.
    let script = format!(
        "touch log; {train} --model m 2> log &
        while kill -0 $! && [[ $(< log) != *retrying* ]]; do
            for child in $(cat /proc/$!/task/*/children); do
                if mapfile -d '' words < /proc/$child/cmdline && [[ ${{words[*]}} == *train-map* ]]; then
                    kill -9 $child || true
                fi
            done
        done
        wait $!"
    );
    sandbox.run_shell(&script).expect_success();
    assert!(sandbox.read("log").contains("killed by signal 9"));
    assert_eq!(sandbox.read_weights("m"), sandbox.read_weights("expected"));
}
