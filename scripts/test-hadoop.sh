#!/usr/bin/env bash
# The tests that need Hadoop. usage: test-hadoop.sh [quick | local|yarn|production [FILTER...]]
# A job takes seconds, so only selected tests run by default. Any test that loops over `list_engines()`
# can be named as a FILTER for `local`.
set -euo pipefail
cd "$(dirname "$0")/.."

local_filters=(
  hadoop::local_
  hadoop::yarn_and_local_
  bad_rows::a_skipped_row_is_predicted_as_nan_at_its_index
  codecs::the_files_that_hadoop
  command_line::names_with_special_characters_reach_tasks_unchanged
  count::every_engine_
  count::mapper_and_reducer_run_under_hadoop_jar
  ctr::every_engine_
  features::label_features_exclude_the_rows_own_label_on_every_engine
  features_at_scale::many_mappers_
  inference::two_groups_give_the_log_odds_ratio_and_its_closed_form_standard_error
  jobs::every_engine_
  manual::commands_for_hadoop_run
  matrix::every_engine_multiplies_and_adds
  matrix_inverse::every_engine_sums_the_unscaled_series
  packed_shards::sorted_rows_
  predictions::typed_columns_
  predictions::unusual_values_
  rank::every_engine_computes_the_same_iterations
  rank::the_shell_loop_runs_streaming_jobs_on_hadoop
  scoring::predictions_come_in_input_order
  solvers::each_solver_takes_the_same_steps
  tables::a_table_matches_its_libsvm_equivalent_on_every_engine
  trees::trees_find_an_interaction_and_are_the_same_on_every_engine
  tune::folds_do_not_depend
  stream_vs_hadoop::
)
# `hadoop::yarn_` can run here too, but is slower than on the production cluster, which has uber mode.
yarn_filters=(hadoop::default_yarn_ predictions::hadoop_yarn_)
production_filters=(hadoop::yarn_ hadoop_manifests::yarn_ hadoop_production::)
# `quick` leaves these out, which halves the time. Most repeat on Hadoop what `pipes` has shown.
slow_filters=(
  ctr::every_engine_gives_
  features::label_features_
  features_at_scale::many_mappers_
  inference::two_groups_
  matrix_inverse::every_engine_
  predictions::unusual_values_
  rank::the_shell_loop_
  solvers::each_solver_
  tables::a_table_matches_
  tune::folds_do_not_depend
  hadoop::default_yarn_matches_
  predictions::hadoop_yarn_
  hadoop::yarn_counts_and_ranks
  hadoop::yarn_multiplies_
  hadoop_production::bad_rows_
  hadoop_production::ctr_
  hadoop_production::equal_paths_
  hadoop_production::output_on_another_mount_
  hadoop_production::relative_home_
  hadoop_production::the_rank_and_inverse_loops_
  hadoop_production::the_result_is_retained_
)
skip_options=()

list_tests() {
  cargo test --quiet --all-features --test e2e -- --list "$@" | sed -n 's/: test$//p' | sort
}

check_all_tests_run() {
  local omitted
  omitted=$(comm -23 <(list_tests --ignored hadoop) \
    <(list_tests "${local_filters[@]}" "${yarn_filters[@]}" "${production_filters[@]}"))
  [[ -z $omitted ]] || { printf 'no configuration runs these tests:\n%s\n' "$omitted" >&2; exit 1; }
}

run_tests() {
  local mode=$1 filter listed
  listed=$(list_tests)
  for filter in "${@:2}"; do
    [[ $listed == *"$filter"* ]] || { echo "no test matches $filter" >&2; exit 1; }
  done
  SHARDFIT_TEST_HADOOP=$mode scripts/hadoop-cluster.sh "$mode" \
    cargo test --all-features --test e2e -- --include-ignored --test-threads 2 "${skip_options[@]}" "${@:2}"
}

case ${1:-all}/$# in
  all/0 | quick/1)
    (($# == 0)) || skip_options=("${slow_filters[@]/#/--skip=}")
    check_all_tests_run
    run_tests local "${local_filters[@]}"
    run_tests yarn "${yarn_filters[@]}"
    run_tests production "${production_filters[@]}"
    ;;
  local/1) run_tests local "${local_filters[@]}" ;;
  yarn/1) run_tests yarn "${yarn_filters[@]}" ;;
  production/1) run_tests production "${production_filters[@]}" ;;
  local/* | yarn/* | production/*) run_tests "$@" ;;
  *) echo "usage: $0 [quick | local|yarn|production [FILTER...]]" >&2; exit 2 ;;
esac
