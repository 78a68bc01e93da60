//! The methods by name, the problems that each supports, and what `auto` selects.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::Problem;
use super::problem::{MAX_FALLBACK_WIDTH, MAX_LEADING_BLOCK_SIZE};
use crate::loss::{Loss, Smoothness};

/// A dense matrix of this width takes 800 MB.
const MAX_DENSE_WIDTH: usize = 10_000;
/// The Hessian of a batch of this size is within about a tenth of the full one in every direction.
pub const ROWS_PER_FEATURE: f64 = 500.0;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumMessage,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum SolverName {
    /// The fastest for the problem, the data's shape and the engine
    #[default]
    Auto,
    /// Gradient descent, with a line search or a fixed --step
    Gd,
    /// Mini-batch gradient descent
    BatchGd,
    /// Newton's method on the summed Hessian
    Newton,
    /// Newton's method on the Hessian of a batch of rows
    BatchNewton,
    /// Newton's method with conjugate gradients and a line search
    NewtonCg,
    /// Newton's method with conjugate gradients in a trust region
    TrustRegion,
    /// Davidon-Fletcher-Powell
    Dfp,
    /// Broyden-Fletcher-Goldfarb-Shanno
    Bfgs,
    /// Limited-memory BFGS
    Lbfgs,
    /// Preconditioned L-BFGS with Newton directions from the shards
    FewRounds,
    /// Newton's method with coordinate descent, for L1; threads only
    Coordinate,
    /// Dual coordinate descent; threads only
    Dual,
}

/// How to solve a problem.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SolverConfig {
    pub name: SolverName,
    /// A fixed step for `gd`.
    pub fixed_step: Option<f64>,
    /// The fraction of the rows in a batch.
    pub batch_fraction: Option<f64>,
    pub access: DataAccess,
    pub max_rounds: usize,
}

/// How a method can access the rows.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum DataAccess {
    /// In any order, since they are in memory.
    Rows,
    /// Through evaluations, each of which is a pass in this process.
    #[default]
    Passes,
    /// Through evaluations, each round of which is a MapReduce job.
    Jobs,
}

impl DataAccess {
    /// Without a penalty a sample may be separable. On disk it costs a whole pass, but the model must
    /// not depend on `--memory`.
    pub fn supports_warm_up(self, problem: &Problem) -> bool {
        self != Self::Jobs
            && problem.is_penalised()
            && problem.weighted_loss.loss.get_smoothness() == Smoothness::Smooth
    }
}

impl SolverName {
    /// Whether the method reads the rows itself, instead of requesting evaluations.
    pub fn reads_rows(self) -> bool {
        matches!(self, Self::Coordinate | Self::Dual)
    }

    /// Fails for a method that cannot stream rows from disk.
    pub fn ensure_can_stream(self) -> Result<()> {
        ensure!(
            !self.reads_rows(),
            "--solver {self} needs all the rows in memory, and they exceed --memory; raise it, or use --solver auto"
        );
        Ok(())
    }

    /// Roughly the memory of the method's vectors and matrices, with the sums of `shard_count` shards.
    pub fn estimate_memory_bytes(self, problem: &Problem, shard_count: usize) -> usize {
        let width = problem.shape.width;
        let stores_pairs = matches!(self, Self::Lbfgs | Self::FewRounds) || problem.lasso > 0.0;
        let vector_count = 2 * shard_count + if stores_pairs { 70 } else { 18 };
        let may_be_dense = self.is_dense() || width <= MAX_FALLBACK_WIDTH;
        let block_size =
            width.min(if may_be_dense { MAX_DENSE_WIDTH } else { MAX_LEADING_BLOCK_SIZE });
        size_of::<f64>() * (vector_count * width + (shard_count + 1) * block_size * block_size)
    }

    fn is_dense(self) -> bool {
        matches!(self, Self::Newton | Self::BatchNewton | Self::Dfp | Self::Bfgs)
    }

    /// Whether the method stops on a heuristic estimate of the gap, so that another must prove it.
    pub fn estimates_gap(self, problem: &Problem) -> bool {
        match self {
            Self::Gd | Self::BatchGd | Self::Dfp | Self::Bfgs | Self::TrustRegion => true,
            Self::Lbfgs => problem.lasso == 0.0,
            _ => false,
        }
    }

    /// Higher for methods that ill-conditioning slows less.
    fn rank_robustness(self, problem: &Problem) -> u8 {
        match self {
            Self::Newton => 3,
            Self::NewtonCg | Self::Coordinate => 2,
            Self::FewRounds | Self::Lbfgs if !self.estimates_gap(problem) => 1,
            _ => 0,
        }
    }

    /// The fallback for when this method has stopped without a proof.
    pub fn choose_fallback(self, problem: &Problem, access: DataAccess) -> Option<Self> {
        let candidates = [
            problem.should_polish().then_some(Self::Newton),
            Some(Self::choose_primal(problem, access)),
            (problem.shape.width <= MAX_FALLBACK_WIDTH).then_some(Self::Newton),
            (problem.lasso == 0.0).then_some(Self::NewtonCg),
        ];
        let rank = self.rank_robustness(problem);
        candidates.into_iter().flatten().find(|other| other.rank_robustness(problem) > rank)
    }

    /// Whether the cost so far exceeds that of a complete fit by Newton's method.
    pub fn is_slower_than_newton(
        self,
        problem: &Problem,
        access: DataAccess,
        round_count: usize,
        pass_count: usize,
    ) -> bool {
        let shape = &problem.shape;
        // Each step of Newton's method finds only a few of the rows that cross a kink of the loss.
        let step_count = if problem.has_kink() { 20.0 } else { 5.0 };
        let newton_pass_count =
            100.0 + step_count * shape.estimate_newton_cost() / shape.estimate_pass_cost();
        shape.width <= MAX_FALLBACK_WIDTH
            && match self.rank_robustness(problem) {
                2 if access != DataAccess::Jobs => pass_count as f64 > newton_pass_count,
                1 | 2 => round_count > 30,
                _ => false,
            }
    }

    /// Fails for options that the method does not support, whatever the data.
    pub fn validate_options(
        self,
        loss: Loss,
        ridge: f64,
        lasso: f64,
        runs_as_jobs: bool,
    ) -> Result<()> {
        let is_differentiable = |loss: &Loss| loss.get_smoothness() != Smoothness::NonSmooth;
        if !is_differentiable(&loss) && ridge == 0.0 {
            let alternatives = Loss::VARIANTS.iter().filter(|other| {
                is_differentiable(other) && other.get_label_kind() == loss.get_label_kind()
            });
            bail!(
                "--loss {loss} needs an L2 penalty; use -c with an --l1-ratio below 1, or --loss {}",
                Vec::from_iter(alternatives.map(Loss::to_string)).join(" or ")
            );
        }
        ensure!(
            !(self.reads_rows() && runs_as_jobs),
            "--solver {self} needs all the rows in one process; use --engine threads, or --solver auto"
        );
        match self {
            Self::Auto | Self::Newton | Self::Lbfgs | Self::Coordinate => Ok(()),
            _ if lasso > 0.0 => {
                bail!(
                    "--solver {self} cannot fit --l1-ratio {lasso}; use --solver auto, newton, lbfgs or coordinate"
                )
            }
            Self::Dual if ridge == 0.0 => {
                bail!("--solver dual needs a penalty; use -c, or --solver auto")
            }
            _ => Ok(()),
        }
    }

    /// Replaces `auto` by a method, and fails if the problem exceeds its limits.
    pub fn resolve_auto(self, problem: &Problem, access: DataAccess) -> Result<Self> {
        let runs_as_jobs = access == DataAccess::Jobs;
        self.validate_options(
            problem.weighted_loss.loss,
            problem.ridge,
            problem.lasso,
            runs_as_jobs,
        )?;
        let feature_count = problem.shape.width - 1;
        ensure!(
            !self.is_dense() || feature_count <= MAX_DENSE_WIDTH,
            "--solver {self} stores a dense matrix, and {feature_count} features exceed its limit of \
             {MAX_DENSE_WIDTH}; use --solver auto or lbfgs"
        );
        let primal = Self::choose_primal(problem, access);
        let shape = &problem.shape;
        // Without a warm-up, a batch saves only on the Hessian, which must then be the main cost.
        let has_costly_hessian = shape.sparse_entry_count < shape.row_count
            && shape.estimate_hessian_cost() >= shape.estimate_pass_cost();
        let is_tall = problem.weighted_loss.loss.get_smoothness() == Smoothness::Smooth
            && problem.lasso == 0.0
            && shape.row_count >= 4.0 * ROWS_PER_FEATURE * shape.width as f64
            && (access.supports_warm_up(problem) || has_costly_hessian);
        let name = match self {
            Self::Auto
                if primal == Self::NewtonCg
                    && problem.is_smoothed()
                    && access == DataAccess::Rows =>
            {
                Self::Dual
            }
            Self::Auto if primal == Self::Newton && !runs_as_jobs && is_tall => Self::BatchNewton,
            Self::Auto => primal,
            explicit => explicit,
        };
        ensure!(
            !name.reads_rows() || shape.row_count < f64::from(i32::MAX),
            "--solver {name} supports fewer than {} rows, not {}; use --solver lbfgs",
            i32::MAX,
            shape.row_count
        );
        Ok(name)
    }

    /// The fastest primal method.
    pub fn choose_primal(problem: &Problem, access: DataAccess) -> Self {
        let shape = &problem.shape;
        let is_newton_faster =
            shape.estimate_newton_cost() <= 9.0 * shape.estimate_pass_cost() + 1e6;
        let prefers_newton =
            access == DataAccess::Jobs || is_newton_faster || !problem.is_penalised();
        match (problem.lasso > 0.0, access) {
            _ if shape.width <= MAX_LEADING_BLOCK_SIZE && prefers_newton => Self::Newton,
            (true, DataAccess::Rows) => Self::Coordinate,
            (true, _) => Self::Lbfgs,
            (false, DataAccess::Jobs) => Self::FewRounds,
            (false, _) => Self::NewtonCg,
        }
    }
}
