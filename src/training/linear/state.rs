//! Training as a series of rounds. `driver step` runs them as round files, on text, and
//! `driver train` as jobs on packed shards.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{RunLog, TrainOptions, TrainedModel};
use crate::data::{FeatureSpace, Labels};
use crate::encoding::document::Document;
use crate::linalg::Vector;
use crate::loss::Smoothness;
use crate::os::console;
use crate::solver::{DataAccess, MAX_LEADING_BLOCK_SIZE, Solver, SolverName, StartingPoint};
use crate::training::lr::query::{QueryBatch, ask_solver, tell_solvers};
use crate::training::lr::statistics::{StatisticsRequest, StatisticsResponse};
use crate::training::lr::{Round, RoundKind};
use crate::training::sums::RoundSums;

#[derive(Serialize, Deserialize)]
pub struct TrainingState {
    pub options: TrainOptions,
    pub log: RunLog,
    pub stage: Stage,
}

impl Document for TrainingState {
    const KIND: &'static str = "checkpoint";
    const VERSION: u32 = 2;
}

#[derive(Serialize, Deserialize)]
pub enum Stage {
    /// The round that `lr-map` runs without a round file.
    DefaultRound,
    Statistics(StatisticsRequest),
    Solve {
        space: FeatureSpace,
        labels: Labels,
        solver: Box<Solver>,
    },
}

impl Stage {
    pub fn get_solver(&self) -> Option<&Solver> {
        if let Self::Solve { solver, .. } = self { Some(solver) } else { None }
    }
}

impl TrainingState {
    pub fn new(options: &TrainOptions) -> Self {
        let uses_local_fits = matches!(options.solver, SolverName::Auto | SolverName::FewRounds)
            && options.l1_ratio == 0.0
            && options.initial_weights.is_none();
        let stage = Stage::Statistics(StatisticsRequest {
            weighted_loss: options.weighted_loss,
            fit_intercept: options.fit_intercept,
            labels: options.get_known_labels(),
            local_fit_c: uses_local_fits.then(|| options.c.unwrap_or(1.0)),
        });
        Self { options: options.clone(), log: RunLog::default(), stage }
    }

    /// Returns `None` once the solver has terminated.
    pub fn get_next_round(&self) -> Option<Round> {
        let kind = match &self.stage {
            Stage::DefaultRound => return Some(Round::default()),
            Stage::Statistics(request) => RoundKind::Statistics(*request),
            Stage::Solve { solver, .. } if solver.termination_reason.is_some() => return None,
            Stage::Solve { space, labels, solver } => {
                let queries = ask_solver(solver, None).collect();
                RoundKind::Evaluate(QueryBatch { space: space.clone(), labels: *labels, queries })
            }
        };
        Some(Round {
            name: self.format_round_name(&kind),
            format: self.options.format.clone(),
            kind,
        })
    }

    /// The round's number, and a hash that distinguishes it from that round of another run.
    fn format_round_name(&self, kind: &RoundKind) -> String {
        let mut hash = Xxh3::new();
        hash.update(&serde_json::to_vec(&self.options).expect("options can be serialised"));
        if let RoundKind::Evaluate(QueryBatch { space, queries, .. }) = kind {
            hash.update(bytemuck::cast_slice(&space.ids));
            for query in queries {
                hash.update(bytemuck::cast_slice(&query.request.point));
            }
        }
        format!("r{}-{:08x}", self.log.history.len() + 1, hash.digest() as u32)
    }

    pub fn finish_round(&mut self, sums: &RoundSums) -> Result<()> {
        sums.ensure_complete()?;
        match &mut self.stage {
            Stage::DefaultRound => self.stage = self.plan_next_stage(Default::default(), sums)?,
            &mut Stage::Statistics(request) => self.stage = self.plan_next_stage(request, sums)?,
            Stage::Solve { solver, .. } => {
                let row_count = solver.problem.shape.row_count as u64;
                tell_solvers([&mut **solver], sums, row_count)?;
            }
        }
        self.log.record_round(self.stage.get_solver());
        Ok(())
    }

    fn plan_next_stage(&self, request: StatisticsRequest, sums: &RoundSums) -> Result<Stage> {
        let (options, response) = (&self.options, StatisticsResponse(sums));
        let statistics = response.read_row_statistics()?;
        let layout = options.create_layout(&statistics)?;
        let (space, labels) = (&layout.space, layout.labels);
        let problem = options.create_problem(&layout);
        let is_same_problem = request.weighted_loss == options.weighted_loss
            && request.fit_intercept == options.fit_intercept
            && response.matches_labels(labels);
        let has_local_fits = is_same_problem && request.local_fit_c.is_some();
        let warm_start = (options.get_initial_point(space))
            .or_else(|| has_local_fits.then(|| response.average_local_fits(space)));
        let start = StartingPoint {
            value_at_zero: warm_start.is_some().then(|| problem.c * response.get_loss_at_zero()),
            point: warm_start.unwrap_or_else(|| Vector::zeros(space.get_width())),
        };
        let mut solver = Box::new(options.create_solver(&layout, start, DataAccess::Jobs)?);
        let (loss, width) = (options.weighted_loss.loss, problem.shape.width);
        if loss.get_smoothness() == Smoothness::NonSmooth && width > MAX_LEADING_BLOCK_SIZE {
            console::print_warning(format_args!(
                "with {} features the {loss} loss takes hundreds of rounds, and may not converge; \
                 --loss squared-hinge takes tens",
                width - 1
            ));
        }
        let requests = solver.ask();
        let evaluations = requests.iter().map(|request| response.find_evaluation(request, space));
        if is_same_problem && let Some(evaluations) = evaluations.collect() {
            solver.tell(requests, evaluations)?;
        }
        Ok(Stage::Solve { space: layout.space, labels, solver })
    }

    pub fn into_model(self) -> Result<TrainedModel> {
        let Stage::Solve { space, labels, solver } = &self.stage else {
            bail!("training has not started")
        };
        TrainedModel::new(&self.options, solver, space, *labels, self.log)
    }
}
