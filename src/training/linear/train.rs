//! Training on cached rows if the engine allows, and otherwise with one job for each round.

use std::time::Instant;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::state::{Stage, TrainingState};
use super::{TrainOptions, TrainedModel};
use crate::engine::checkpoint::Checkpoint;
use crate::engine::{Dataset, Engine};
use crate::features::fit::number_table::NumberTable;
use crate::io::bad_rows;
use crate::os::console::Progress;
use crate::os::memory::release_freed_memory;
use crate::training::cache::CacheBuilder;
use crate::training::packed::{PackJob, ShardRound};

/// `numbers` are the rows of `input`, if they are already parsed.
pub fn train_linear(
    engine: &Engine,
    options: &TrainOptions,
    input: &Dataset,
    numbers: Option<NumberTable>,
) -> Result<TrainedModel> {
    let trained = match CacheBuilder::new(engine, input, options)? {
        Some(builder) => builder.load_rows(numbers)?.fit_model(options)?,
        None => run_rounds(engine, options, input)?,
    };
    trained.with_feature_names(engine, input)
}

#[derive(Serialize, Deserialize)]
struct PackedTraining {
    training: TrainingState,
    shards: Dataset,
    /// A resumed run does not parse the input again, but must still report these.
    skipped_row_count: u64,
}

fn run_rounds(engine: &Engine, options: &TrainOptions, input: &Dataset) -> Result<TrainedModel> {
    let (start_time, progress) = (Instant::now(), Progress::new("training"));
    let (mut checkpoint, resumed) = Checkpoint::open(engine, "train", input, options)?;
    let mut state =
        resumed.map_or_else(|| run_first_round(engine, options, input, &mut checkpoint), Ok)?;
    if let Some(file) = input.files.first() {
        engine.bad_rows.add_job_count(&file.uri, state.skipped_row_count)?;
    }
    let mut sorted_indices = None;
    while let TrainingState { stage: Stage::Solve { space, labels, solver }, log, .. } =
        &mut state.training
        && solver.termination_reason.is_none()
    {
        progress.update(solver.estimate_progress(), &*log);
        let indices = sorted_indices.get_or_insert_with(|| space.sort_indices_by_id());
        let (name, requests) = (format!("r{}", log.history.len() + 1), solver.ask());
        let (evaluations, report) =
            ShardRound::new(name, &solver.problem, *labels, (space, indices), &requests)
                .run(engine, &state.shards)?;
        solver.tell(requests, evaluations)?;
        log.record_round(Some(solver));
        log.shuffled_bytes += report.shuffled_bytes;
        checkpoint.save(&state, std::slice::from_ref(&state.shards))?;
    }
    checkpoint.finish_with(&state)?;
    state.training.log.solve_seconds = start_time.elapsed().as_secs_f64();
    state.training.into_model()
}

fn run_first_round(
    engine: &Engine,
    options: &TrainOptions,
    input: &Dataset,
    checkpoint: &mut Checkpoint,
) -> Result<PackedTraining> {
    let mut training = TrainingState::new(options);
    let Stage::Statistics(request) = training.stage else { bail!("training has already started") };
    let job = PackJob::new("r1".into(), options.format.clone(), request, engine, input);
    let (shards, sums, report) = job.run(engine, input)?;
    training.finish_round(&{ sums })?;
    release_freed_memory();
    training.log.shuffled_bytes = report.shuffled_bytes;
    let (shards, skipped_row_count) =
        (checkpoint.retain_dataset(shards)?, report.totals.get(bad_rows::TOTAL_NAME));
    let state = PackedTraining { training, shards, skipped_row_count };
    checkpoint.save(&state, std::slice::from_ref(&state.shards)).map(|()| state)
}
