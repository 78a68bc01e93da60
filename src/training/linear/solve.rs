//! Running a solver on blocks of rows in this process.

use std::time::Instant;

use anyhow::Result;

use super::shard_set::ShardSet;
use super::{RunLog, TrainOptions, TrainedModel};
use crate::data::Block;
use crate::data::packed_block::BlockSource;
use crate::linalg::Vector;
use crate::os::console::Progress;
use crate::solver::{DataAccess, Problem, Request, Solver, StartingPoint};
use crate::training::cache::{CachedFolds, RowCache};
use crate::training::layout::DatasetLayout;
use crate::training::lr::select_training_blocks;

impl RowCache {
    /// Fits all rows.
    pub fn fit_model(&self, options: &TrainOptions) -> Result<TrainedModel> {
        let (start_time, progress) = (Instant::now(), Progress::new("solving"));
        let mut log = RunLog { read_seconds: self.parse_seconds, ..RunLog::default() };
        let solver = self.run_solver(options, None, None, |solver| {
            log.record_round(Some(solver));
            progress.update(solver.estimate_progress(), &log);
        })?;
        log.solve_seconds = self.index_seconds + start_time.elapsed().as_secs_f64();
        TrainedModel::new(options, &solver, &self.layout.space, self.layout.labels, log)
    }

    /// As [`solve_shards`], on all rows outside `validation_fold`.
    pub fn run_solver(
        &self,
        options: &TrainOptions,
        validation_fold: Option<usize>,
        warm_start: Option<Vector>,
        after_round: impl FnMut(&Solver) + Send,
    ) -> Result<Solver> {
        match &self.folds {
            CachedFolds::Unpacked(folds) => {
                let blocks = select_training_blocks(folds, validation_fold);
                let shards = ShardSet::from_unpacked(&blocks, &self.layout);
                solve_shards(shards, Some(&blocks), options, &self.layout, warm_start, after_round)
            }
            CachedFolds::Packed { folds, caches_derivatives, max_shard_count } => {
                let blocks = select_training_blocks(folds, validation_fold);
                let shards =
                    ShardSet::new(&blocks, &self.layout, *max_shard_count, *caches_derivatives);
                solve_shards(shards, None, options, &self.layout, warm_start, after_round)
            }
        }
    }
}

/// Runs a solver until it terminates. It starts from `warm_start`, the options' weights, or zero.
/// `blocks` are those of the shards, if they are unpacked.
pub fn solve_shards(
    mut shards: ShardSet<impl BlockSource>,
    blocks: Option<&[&Block]>,
    options: &TrainOptions,
    layout: &DatasetLayout,
    warm_start: Option<Vector>,
    after_round: impl FnMut(&Solver) + Send,
) -> Result<Solver> {
    let mut evaluate =
        |problem: &Problem, request: &Request| shards.evaluate(&problem.weighted_loss, request);
    let (zero, problem) = (Vector::zeros(layout.space.get_width()), options.create_problem(layout));
    let start = match warm_start.or_else(|| options.get_initial_point(&layout.space)) {
        Some(point) => {
            let value = problem.c * evaluate(&problem, &Request::for_value(&zero)).value;
            StartingPoint { point, value_at_zero: Some(value) }
        }
        None => StartingPoint { point: zero, value_at_zero: None },
    };
    let access = if blocks.is_some() { DataAccess::Rows } else { DataAccess::Passes };
    let mut solver = options.create_solver(layout, start, access)?;
    // Inside the pool, submitting work does not have to wake a sleeping thread each time.
    let result = rayon::scope(|_| solver.run(blocks.unwrap_or_default(), evaluate, after_round));
    shards.check_reads().and(result).map(|()| solver)
}
