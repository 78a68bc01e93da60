//! Crashes, interrupts and full disks lose no progress and leave no temporary files.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Instant;

use libc::{SIGINT, SIGKILL, SIGTERM};

use crate::background_driver::{BackgroundDriver, list_mappers, poll_until, suspend_mapper};
use crate::support::{Sandbox, assert_close};
use crate::synthetic::{self, format_libsvm};

const TRAIN: &str = "train --input rows --model m --engine pipes --shards 3 --json";

pub fn create_sandbox_with_sorted_rows() -> Sandbox {
    let (sandbox, mut rows) = (Sandbox::new(), synthetic::generate_dense(600, 4));
    rows.sort_by_key(|row| row.positive);
    sandbox.write("rows", format_libsvm(&rows));
    sandbox
}

fn find_state_file(sandbox: &Sandbox) -> Option<PathBuf> {
    let pattern = sandbox.path("work/shardfit-checkpoint-*/state.json");
    glob::glob(pattern.to_str().unwrap()).unwrap().next()?.ok()
}

pub fn count_saved_rounds(sandbox: &Sandbox) -> usize {
    let read = || {
        let saved: serde_json::Value =
            serde_json::from_slice(&fs::read(find_state_file(sandbox)?).ok()?).unwrap();
        Some(saved["content"]["state"]["training"]["log"]["history"].as_array().unwrap().len())
    };
    read().unwrap_or(0)
}

pub fn kill_after_round(sandbox: &Sandbox, arguments: &str, round: usize) {
    let mut driver = BackgroundDriver::start(sandbox, arguments);
    driver.wait_until(|| (count_saved_rounds(sandbox) >= round).then_some(()));
    assert_eq!(driver.stop_with_signal(SIGKILL).signal(), Some(SIGKILL));
}

#[track_caller]
pub fn assert_same_weights(sandbox: &Sandbox, actual: &str, expected: &str, tolerance: f64) {
    let (actual, expected) = (sandbox.read_weights(actual), sandbox.read_weights(expected));
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(&expected) {
        assert_eq!(actual.0, expected.0);
        assert_close(actual.1, expected.1, tolerance);
    }
}

#[test]
fn a_run_that_is_killed_repeatedly_reaches_the_same_model() {
    let (sandbox, started) = (create_sandbox_with_sorted_rows(), Instant::now());
    let train = format!("{TRAIN} --solver few-rounds --work-dir work");
    let expected = sandbox.run_driver(&train).parse_json();
    let round_duration = started.elapsed() / expected["rounds"].as_u64().unwrap() as u32;
    sandbox
        .run_shell("mv m expected; rm -r work; mkdir work; echo mine > work/notes")
        .expect_success();

    kill_after_round(&sandbox, &train, 2);
    assert_ne!(
        sandbox.run_shell("find work/shardfit-checkpoint-* -name 'part-*'").expect_success(),
        ""
    );
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        let (before, driver) =
            (count_saved_rounds(&sandbox), BackgroundDriver::start(&sandbox, &train));
        std::thread::sleep(round_duration.mul_f64(1.5 * random.f64()));
        driver.stop_with_signal(SIGKILL);
        assert!(count_saved_rounds(&sandbox) >= before);
    }
    let resumed = sandbox.run_driver(&train);
    assert!(resumed.stderr.contains("resuming from"), "{}", resumed.stderr);
    assert_eq!(resumed.parse_json()["rounds"], expected["rounds"]);
    assert_same_weights(&sandbox, "m", "expected", 1e-9);
    assert_eq!(sandbox.read("work/notes"), "mine\n");
    assert_eq!(
        sandbox.run_shell("find work -name 'part-*' -o -name 'r*.json'").expect_success(),
        ""
    );
}

#[test]
fn changed_input_or_options_restart_and_retain_the_checkpoint() {
    let (sandbox, train) =
        (create_sandbox_with_sorted_rows(), format!("{TRAIN} --solver lbfgs --work-dir work"));
    kill_after_round(&sandbox, &train, 2);
    let unfinished = find_state_file(&sandbox).unwrap();
    let check = |options: &str| {
        let output = sandbox.run_driver(&format!("{train} {options}"));
        assert!(output.stderr.contains("input or options have changed"), "{}", output.stderr);
        let best = sandbox.run_driver(&format!("train --input rows --model best --json {options}"));
        let optimum = best.parse_json()["objective"].as_f64().unwrap();
        assert_close(output.parse_json()["objective"].as_f64().unwrap(), optimum, 1e-6 * optimum);
        assert!(unfinished.exists());
    };
    check("-c 0.01");
    // The size stays the same.
    sandbox.write("rows", sandbox.read("rows").replacen("\n0 ", "\n1 ", 50));
    check("");
}

#[test]
fn a_corrupt_checkpoint_is_reported_with_its_path() {
    let (sandbox, train) =
        (create_sandbox_with_sorted_rows(), format!("{TRAIN} --solver gd --work-dir work"));
    kill_after_round(&sandbox, &train, 1);
    fs::write(find_state_file(&sandbox).unwrap(), "{\"format\":").unwrap();
    sandbox.run_driver(&train).expect_failure(&["cannot resume; delete", "state.json", "corrupt"]);
}

#[test]
fn an_interrupt_stops_the_tasks_and_removes_temporary_files() {
    for signal in [SIGINT, SIGTERM] {
        let sandbox = create_sandbox_with_sorted_rows();
        let marker = format!("TMPDIR={}", sandbox.path("tmp").display());
        let mut driver =
            BackgroundDriver::start(&sandbox, &format!("{TRAIN} --solver gd --tol 1e-14"));
        // A suspended task would never detect that its input has closed.
        driver.wait_until(|| suspend_mapper(&marker));
        assert_eq!(driver.stop_with_signal(signal).signal(), Some(signal));
        poll_until(|| list_mappers(&marker).is_empty().then_some(()));
        assert_eq!(
            sandbox.run_shell("find . -type f -o -path './tmp/*' | sort").expect_success(),
            "./log\n./rows\n"
        );
        assert!(!sandbox.read("log").contains("error"));
    }
}

#[test]
fn a_model_that_could_not_be_written_is_not_trained_again() {
    let sandbox = create_sandbox_with_sorted_rows();
    let train =
        |model| format!("train --input rows --engine pipes --work-dir work --model {model}");
    sandbox.run_driver(&train("/dev/full")).expect_failure(&["/dev/full", "No space left"]);
    let rounds = count_saved_rounds(&sandbox);
    let second_run = sandbox.run_driver(&format!("{} --json", train("m")));
    assert!(second_run.stderr.contains("resuming from"));
    assert_eq!(second_run.parse_json()["rounds"], rounds);
}

#[test]
#[ignore = "needs user namespaces, to mount a small file system"]
fn a_full_work_dir_is_reported_and_the_run_resumes_once_space_is_freed() {
    let sandbox = create_sandbox_with_sorted_rows();
    let in_namespace = "mkdir -p work; unshare --map-root-user --mount bash -euc";
    let train = format!("driver {TRAIN} --solver few-rounds");
    sandbox.write("m", "earlier\n");
    let script = format!(
        "mount -t tmpfs -o size=4M none work
         head -c $((4096 - 40))K /dev/zero > work/filler
         if {train} --work-dir work 2> full; then exit 1; fi
         cp m after-failure; rm work/filler
         {train} --work-dir work; mv m resumed; {train}"
    );
    sandbox.run_shell(&format!("{in_namespace} '{script}'")).expect_success();
    let message = sandbox.read("full");
    assert!(message.contains("No space left") && message.contains("/work/"), "{message}");
    assert_eq!(sandbox.read("after-failure"), "earlier\n");
    assert_same_weights(&sandbox, "resumed", "m", 1e-9);
}
