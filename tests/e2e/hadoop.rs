//! `--engine hadoop` and direct `hadoop jar` calls, which `scripts/test-hadoop.sh` runs.
//! A name starts with where the test runs; `yarn` is both the default and the production cluster.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGINT, SIGKILL};

use crate::background_driver::{
    BackgroundDriver, list_mappers, poll_until, send_signal, suspend_mapper,
};
use crate::recovery::{assert_same_weights, create_sandbox_with_sorted_rows, kill_after_round};
use crate::support::{
    CommandOutput, Sandbox, assert_close, get_hadoop_mode, get_test_data_path, gzip, require_hadoop,
};
use crate::synthetic::{self, format_libsvm};

/// Copies the directory `up` to Hadoop. Returns its path, and options with that `--hadoop-dir`.
pub fn upload_inputs(sandbox: &Sandbox) -> (String, String) {
    let name = sandbox.path("").file_name().unwrap().to_str().unwrap().replace('.', "");
    sandbox.run_shell(&format!("hadoop fs -put up {name}")).expect_success();
    let options = format!("--engine hadoop --hadoop-dir {name}");
    (name, options)
}

/// The names that `hadoop fs -ls ARGUMENTS` prints among the JVM's own lines.
#[track_caller]
pub fn list_names(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let listing = sandbox.run_shell(&format!("hadoop fs -ls {arguments}")).expect_success();
    let entries = listing.lines().filter(|line| line.starts_with("-r") || line.starts_with("dr"));
    entries.map(|entry| entry.rsplit('/').next().unwrap().to_owned()).collect()
}

#[track_caller]
pub fn assert_directory_entries(sandbox: &Sandbox, directory: &str, expected: &[&str]) {
    assert_eq!(list_names(sandbox, directory), expected);
}

#[track_caller]
pub fn read_files(sandbox: &Sandbox, pattern: &str) -> String {
    sandbox.run_shell(&format!("hadoop fs -getmerge '{pattern}' merged")).expect_success();
    sandbox.read("merged")
}

/// Dense rows in `up/rows`, and the model `best` that `threads` fits to them.
pub fn create_sandbox_with_model() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("up/rows", format_libsvm(&synthetic::generate_dense(400, 3)));
    sandbox.run_driver("train --input up/rows --model best").expect_success();
    sandbox
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn yarn_trains_predicts_and_evaluates_on_hdfs() {
    require_hadoop(&["yarn", "production"]);
    let (sandbox, rows) = (Sandbox::new(), synthetic::generate_dense(400, 3));
    sandbox.write("up/rows/a, [1]", format_libsvm(&rows[..300])).write("up/rows/_logs/x", "junk");
    sandbox.write("up/rows/b.gz", gzip(format_libsvm(&rows[300..])));
    let (remote_dir, engine) = upload_inputs(&sandbox);
    sandbox
        .run_shell(&format!("echo offsets | hadoop fs -put - {remote_dir}/rows/c.lzo.index"))
        .expect_success();
    let best = sandbox.run_driver("train --input up/rows --model best --json").parse_json();
    let (optimum, input) =
        (best["objective"].as_f64().unwrap(), format!("--input {remote_dir}/rows"));
    let train = format!("train {input} --model m --tol 1e-4 --json --engine hadoop");
    let summary =
        sandbox.run_shell(&format!("env -u HADOOP_STREAMING_JAR driver {train}")).parse_json();
    assert_eq!(summary["shuffled_bytes"].as_u64().unwrap() > 0, get_hadoop_mode() == "yarn");
    assert_close(
        synthetic::compute_objective(&rows, &sandbox.read_weights("m"), 1.0),
        optimum,
        1e-4 * optimum,
    );

    let predict = format!("predict --model m {input} --output {remote_dir}/new/scores {engine}");
    sandbox.run_driver(&predict).expect_success();
    sandbox.run_driver(&predict).expect_failure(&["new/scores already exists"]);
    assert_eq!(
        read_files(&sandbox, &format!("{remote_dir}/new/scores/part-*")),
        sandbox.run_driver("predict --model m --input up/rows").expect_success()
    );
    let actual =
        sandbox.run_driver(&format!("eval --model m {input} --json {engine}")).parse_json();
    let expected = sandbox.run_driver("eval --model m --input up/rows --json").parse_json();
    for metric in ["auc", "log_loss"] {
        assert_close(actual[metric].as_f64().unwrap(), expected[metric].as_f64().unwrap(), 1e-12);
    }
    assert_directory_entries(&sandbox, &remote_dir, &["new", "rows"]);
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn default_yarn_matches_threads_and_pipes_on_a9a() {
    require_hadoop(&["yarn"]);
    let (sandbox, data) = (Sandbox::new(), get_test_data_path("data/a9a/a9a.train.libsvm.gz"));
    sandbox
        .run_shell(&format!("mkdir up; gzip -dc '{}' >up/rows", data.display()))
        .expect_success();
    let (remote_dir, engine) = upload_inputs(&sandbox);
    let train = |model: &str, options: &str| {
        let summary =
            sandbox.run_driver(&format!("train --model {model} --json {options}")).parse_json();
        assert_eq!(summary["rows"], 32_561);
        // The objective of LIBLINEAR's weights, as in `public_data`.
        assert_close(summary["objective"].as_f64().unwrap(), 10528.572430543378, 1e-6 * 10528.0);
        summary["rounds"].clone()
    };
    train("threads", "--input up/rows");
    let rounds = train("pipes", "--input up/rows --engine pipes --shards 2");
    assert_eq!(train("yarn", &format!("--input {remote_dir}/rows {engine} --shards 2")), rounds);
    assert_same_weights(&sandbox, "yarn", "pipes", 1e-6);
    let [actual, expected] = ["yarn", "threads"].map(|model| {
        sandbox.run_driver(&format!("predict --input up/rows --model {model}")).parse_numbers()
    });
    actual
        .iter()
        .zip(expected)
        .for_each(|(actual, expected)| assert_close(*actual, expected, 1e-2));
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn default_yarn_runs_mapper_and_reducer_under_hadoop_jar() {
    require_hadoop(&["yarn"]);
    let sandbox = create_sandbox_with_model();
    let (remote_dir, _) = upload_inputs(&sandbox);
    let job = sandbox.run_shell(&format!(
        r#"hadoop jar "$HADOOP_STREAMING_JAR" -files "$(command -v lr-map),$(command -v lr-reduce)" \
             -input {remote_dir}/rows -output {remote_dir}/sums -mapper lr-map -reducer lr-reduce
           hadoop fs -cat '{remote_dir}/sums/part-*' | tee sums | driver step --sums - --work-dir w --model m"#
    ));
    assert!(job.stderr.contains("\trows=400"), "{}", job.stderr);
    job.expect_success();
    let sums = sandbox.read("sums");
    let loss = sums.lines().find_map(|line| line.strip_prefix("start/loss\t")).unwrap();
    assert_close(loss.split('\t').next().unwrap().parse().unwrap(), 400.0 * 2f64.ln(), 1e-9);
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn yarn_runs_the_shell_loops() {
    require_hadoop(&["yarn", "production"]);
    let (sandbox, rows) = (create_sandbox_with_model(), synthetic::generate_dense(400, 3));
    let (remote_dir, _) = upload_inputs(&sandbox);
    // A strong penalty reduces the number of rounds.
    let best =
        sandbox.run_driver("train --input up/rows --model best -c 0.002 --json").parse_json();
    let optimum = best["objective"].as_f64().unwrap();
    // The loops differ only in their solver, so each cluster runs one.
    let script = if get_hadoop_mode() == "yarn" { "newton" } else { "gradient-descent" };
    let script = format!("{}/scripts/{script}.sh", env!("CARGO_MANIFEST_DIR"));
    sandbox
        .run_shell(&format!("rm -f m; '{script}' {remote_dir}/rows m -c 0.002 --tol 1e-3"))
        .expect_success();
    let actual = synthetic::compute_objective(&rows, &sandbox.read_weights("m"), 0.002);
    assert_close(actual, optimum, 1e-3 * optimum);
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn yarn_multiplies_matrices() {
    require_hadoop(&["yarn", "production"]);
    let sandbox = Sandbox::new();
    let header = "%%MatrixMarket matrix array real general\n2 2\n";
    sandbox.write("up/a", format!("{header}1\n3\n2\n4\n"));
    let (remote_dir, engine) = upload_inputs(&sandbox);
    let square = sandbox
        .run_driver(&format!("matrix multiply {remote_dir}/a {remote_dir}/a {engine}"))
        .expect_success();
    assert_eq!(square, format!("{header}7\n15\n10\n22\n"));
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn yarn_counts_and_ranks() {
    require_hadoop(&["yarn", "production"]);
    let sandbox = Sandbox::new();
    sandbox.write("up/log", "red hat\n鞋\nred hat\n").write("up/edges", "a\tb\nb\ta\nc\ta\n");
    let (remote_dir, engine) = upload_inputs(&sandbox);
    let counts = sandbox
        .run_driver(&format!("count --input {remote_dir}/log --shards 1 {engine}"))
        .expect_success();
    assert_eq!(counts, "red hat\t2\n鞋\t1\n");
    let options = format!("--damping 0.5 --iterations 1 --shards 1 --work-dir work {engine}");
    let list =
        sandbox.run_driver(&format!("rank --input {remote_dir}/edges {options}")).expect_success();
    let ranks: Vec<_> = list.lines().map(|line| line.split_once('\t').unwrap()).collect();
    assert_eq!(ranks.len(), 3);
    for (actual, (node, sixths)) in ranks.into_iter().zip([("a", 3.0), ("b", 2.0), ("c", 1.0)]) {
        assert_eq!(actual.0, node);
        assert_close(actual.1.parse().unwrap(), sixths / 6.0, 1e-12);
    }
    assert_directory_entries(&sandbox, &remote_dir, &["edges", "log"]);
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn yarn_and_local_report_the_error_of_a_failed_task() {
    require_hadoop(&["local", "yarn", "production"]);
    let sandbox = Sandbox::new();
    sandbox.write("up/rows", "1 1:2\n0 2:oops\n");
    let (remote_dir, engine) = upload_inputs(&sandbox);
    let options = "--shards 1 -D mapreduce.map.maxattempts=1";
    sandbox
        .run_driver(&format!("train --input {remote_dir}/rows --model m {engine} {options}"))
        .expect_failure(&["pack-map failed", "rows:2", "oops"]);
    let missing = sandbox
        .run_driver(&format!("train --input {remote_dir}/absent --model m {engine}"))
        .expect_failure(&["absent", "No such file"]);
    assert_eq!(missing.stderr.lines().count(), 1, "JVM warnings in: {}", missing.stderr);
    assert_directory_entries(&sandbox, &remote_dir, &["rows"]);
}

/// Starts training, and suspends one mapper. Also returns its id and its environment marker.
fn start_with_suspended_mapper(
    sandbox: &Sandbox,
    remote_dir: &str,
    options: &str,
) -> (BackgroundDriver, u32, String) {
    let train =
        format!("train --input {remote_dir}/rows --model m --shards 1 -D test.mark={remote_dir}");
    let name = format!("-D mapreduce.job.name={remote_dir}");
    let mut driver = BackgroundDriver::start(sandbox, &format!("{train} {name} {options}"));
    let marker = format!("test_mark={remote_dir}");
    let mapper = driver.wait_until(|| suspend_mapper(&marker));
    (driver, mapper, marker)
}

/// Enough rows that a mapper runs long enough to be suspended.
fn create_sandbox_with_many_rows() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("up/rows", format_libsvm(&synthetic::generate_dense(500, 3)).repeat(200));
    sandbox
}

/// The state of the first job whose tasks had `marker`, which is also its name.
fn get_job_state(sandbox: &Sandbox, marker: &str) -> String {
    let table = sandbox.run_shell("hadoop job -list all").expect_success();
    let name = format!(" {}\t", marker.trim_start_matches("test_mark="));
    let row = table.lines().filter(|row| row.contains(&name)).min().expect(&table);
    row.split('\t').nth(2).unwrap().trim().to_owned()
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn yarn_stops_the_job_on_an_interrupt() {
    require_hadoop(&["yarn", "production"]);
    let sandbox = create_sandbox_with_many_rows();
    let (remote_dir, engine) = upload_inputs(&sandbox);
    let (driver, _, marker) = start_with_suspended_mapper(&sandbox, &remote_dir, &engine);
    // On the production cluster the directory inherits an ACL that lets everyone read.
    let listing = sandbox
        .run_shell(&format!("hadoop fs -ls -d '{remote_dir}/shardfit-run-*'"))
        .expect_success();
    assert!(listing.lines().any(|line| line.starts_with("drwx------")), "{listing}");
    assert_eq!(driver.stop_with_signal(SIGINT).signal(), Some(SIGINT));
    poll_until(|| list_mappers(&marker).is_empty().then_some(()));
    assert_eq!(get_job_state(&sandbox, &marker), "KILLED");
    assert_directory_entries(&sandbox, &remote_dir, &["rows"]);
    assert_eq!(sandbox.run_shell("ls tmp").expect_success(), "");
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn yarn_recovers_from_a_killed_driver_and_a_killed_task() {
    require_hadoop(&["yarn", "production"]);
    let sandbox = create_sandbox_with_many_rows();
    let (remote_dir, engine) = upload_inputs(&sandbox);
    // Uber mode does not retry a task.
    let options =
        format!("{engine} --work-dir work --tol 1e-3 -D mapreduce.job.ubertask.enable=false");
    let (driver, _, marker) = start_with_suspended_mapper(&sandbox, &remote_dir, &options);
    driver.stop_with_signal(SIGKILL);
    let orphans = list_mappers(&marker);

    // A run that cannot reach the ResourceManager must leave the job's record for the next one.
    let unreachable = "-D yarn.resourcemanager.address=localhost:1 -D ipc.client.connect.max.retries=0 \
        -D yarn.resourcemanager.connect.retry-interval.ms=100 -D yarn.resourcemanager.connect.max-wait.ms=100";
    sandbox
        .run_driver(&format!("train --input {remote_dir}/absent --model m {options} {unreachable}"))
        .expect_failure(&["cannot stop the jobs", "the next run will try again"]);

    let train =
        format!("train --input {remote_dir}/rows --model m --shards 1 -D test.mark={remote_dir}-2");
    let mut driver = BackgroundDriver::start(&sandbox, &format!("{train} {options}"));
    let mapper = driver.wait_until(|| suspend_mapper(&format!("{marker}-2")));
    assert!(send_signal(mapper, SIGKILL));
    assert!(driver.wait().success(), "{}", sandbox.read("log"));
    assert!(!orphans.is_empty() && list_mappers(&marker).is_empty());
    assert_eq!(get_job_state(&sandbox, &marker), "KILLED");
    sandbox.run_driver("train --input up/rows --model best").expect_success();
    assert_same_weights(&sandbox, "m", "best", 1e-2);
    assert_directory_entries(&sandbox, &remote_dir, &["rows"]);
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn local_resumes_from_rows_shuffled_before_a_crash() {
    require_hadoop(&["local"]);
    let sandbox = create_sandbox_with_sorted_rows();
    let train = "train --input rows --solver few-rounds --tol 1e-4 --shards 3 --json --model";
    let uninterrupted = sandbox.run_driver(&format!("{train} whole --engine pipes")).parse_json();
    let train = format!("{train} m --engine hadoop --hadoop-dir cluster --work-dir work");
    kill_after_round(&sandbox, &train, 2);
    assert_ne!(sandbox.run_shell("find cluster/*kept -name 'part-*'").expect_success(), "");
    let resumed = sandbox.run_driver(&train);
    assert!(resumed.stderr.contains("resuming from"), "{}", resumed.stderr);
    assert_eq!(resumed.parse_json()["rounds"], uninterrupted["rounds"]);
    assert_same_weights(&sandbox, "m", "whole", 1e-6);
    assert_directory_entries(&sandbox, "cluster", &[]);
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn local_reads_sequence_files_and_standard_input() {
    require_hadoop(&["local"]);
    let sandbox = create_sandbox_with_model();
    let expected = sandbox.run_driver("predict --model best --input up/rows").expect_success();
    // The keys are row numbers in one file, and labels in the other.
    sandbox
        .run_shell(
            r#"nl -nrz up/rows > numbered; sed 's/ /\t/' up/rows > labelled
               for name in numbered labelled; do
                 hadoop jar "$HADOOP_STREAMING_JAR" -input $name -output $name.seq -mapper cat \
                   -numReduceTasks 0 -outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat
               done"#,
        )
        .expect_success();
    for input in
        ["numbered.seq --sequence-files", "labelled.seq --sequence-files=pairs", "- < up/rows"]
    {
        let predict = format!("predict --model best --engine hadoop --shards 2 --input {input}");
        assert_eq!(sandbox.run_driver(&predict).expect_success(), expected);
    }
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn local_overwrites_no_file() {
    require_hadoop(&["local"]);
    let sandbox = create_sandbox_with_model();
    let predict = "predict --model best --input 'up/r*' --engine hadoop --shards 3 --output";
    sandbox
        .run_driver(&format!("{predict} 'the scores' --work-dir \"it's, a dir\""))
        .expect_success();
    sandbox.run_driver(&format!("{predict} 'the scores'")).expect_failure(&["already exists"]);
    assert_eq!(
        sandbox.read("the scores"),
        sandbox.run_driver("predict --model best --input up").expect_success()
    );
}

/// Runs the driver with a copy of the configuration that `edit` has changed in the directory `conf`.
fn run_with_site_settings(sandbox: &Sandbox, edit: &str, arguments: &str) -> CommandOutput {
    let copy = r#"rm -rf conf; cp -r "$HADOOP_CONF_DIR" conf"#;
    sandbox.run_shell(&format!("{copy}; {edit}; HADOOP_CONF_DIR=conf driver {arguments}"))
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn local_overrides_site_settings_that_lose_records_or_fails() {
    require_hadoop(&["local"]);
    let sandbox = create_sandbox_with_model();
    let add_property = |name: &str, value: &str, is_final: bool| {
        let fields = format!("<name>{name}</name><value>{value}</value><final>{is_final}</final>");
        format!("sed -i '1a <property>{fields}</property>' conf/mapred-site.xml")
    };
    let edits = [
        add_property("stream.map.output.field.separator", "0", false),
        add_property("stream.reduce.input.field.separator", ";", false),
        add_property("stream.num.map.output.key.fields", "2", false),
        add_property("mapreduce.input.linerecordreader.line.maxlength", "9", false),
    ];
    let predict = "predict --model best --input up/rows";
    let on_hadoop = format!("{predict} --engine hadoop");
    let actual = run_with_site_settings(&sandbox, &edits.join("; "), &on_hadoop).expect_success();
    assert_eq!(actual, sandbox.run_driver(predict).expect_success());

    let edit = add_property("mapreduce.input.linerecordreader.line.maxlength", "9", true);
    run_with_site_settings(&sandbox, &edit, &on_hadoop)
        .expect_failure(&["final", "line.maxlength"]);
}

#[test]
#[ignore = "needs Hadoop: run scripts/test-hadoop.sh"]
fn local_tasks_run_the_task_driver() {
    require_hadoop(&["local"]);
    let sandbox = create_sandbox_with_model();
    sandbox.write("other", "#!/bin/sh\necho \"the other build ran $*\" >&2; exit 1\n");
    sandbox
        .run_shell("chmod +x other; driver eval --model best --input up --engine hadoop --task-driver other")
        .expect_failure(&["the other build ran task eval-map"]);
}

#[test]
fn a_blocked_task_times_out() {
    let sandbox = Sandbox::new();
    // Opening a named pipe that has no writer blocks.
    sandbox.write("rows", "1 1:1\n").run_shell(
        r#"mkfifo round; driver stream -D mapreduce.task.timeout=500 -D mapreduce.map.maxattempts=1 \
             -input rows -output out -mapper "lr-map --round $PWD/round""#,
    ).expect_failure(&["timed out"]);
}

#[test]
fn missing_hadoop_command_or_engine_is_reported() {
    let sandbox = create_sandbox_with_model();
    sandbox
        .run_shell("PATH=${PATH%%:*} HADOOP_HOME=/absent driver eval --model best --input up --engine hadoop")
        .expect_failure(&["no `hadoop` command"]);
    sandbox
        .run_driver("eval --model best --input up -D a=b")
        .expect_failure(&["need --engine hadoop"]);
}
