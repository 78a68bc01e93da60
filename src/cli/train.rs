//! `driver train`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::choices::create_enum_parser;
use super::learn::{self, LearnerArgs};
use super::report::ReportArgs;
use super::shared::{BadRowsArg, EngineArgs, OutputArgs, parse_positive_number, print_json};
use super::table::TableArgs;
use crate::data::Labels;
use crate::encoding::document::Document;
use crate::encoding::escape_controls;
use crate::features::RowFormat;
use crate::io::bad_rows::BadRows;
use crate::loss::{Loss, WeightedLoss};
use crate::model::{Model, Predictor};
use crate::os::console;
use crate::os::destination::Destination;
use crate::os::output::Output;
use crate::preprocessing::table::fit_format;
use crate::report::fitting;
use crate::solver::{SolverName, TerminationReason};
use crate::training::infer::{add_inference, supports_inference};
use crate::training::learners::{Learner, fit_learner};
use crate::training::linear::{
    InitialWeights, TrainOptions, TrainSummary, TrainedModel, train_linear,
};

/// Fit a model
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  driver train --input examples/clicks/train.libsvm --model clicks.model"
)]
pub struct Args {
    /// Files, directories, globs or -; may be compressed
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    input: Vec<String>,
    #[command(flatten)]
    bad_rows: BadRowsArg,
    /// Where to write the model
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    #[command(flatten)]
    fit: FitArgs,
    #[command(flatten)]
    inference: InferenceArg,
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    learn: LearnerArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Args)]
pub struct InferenceArg {
    /// With --no-penalty, skip the last rounds, which find standard errors and p-values
    #[arg(long, requires = "no_penalty", help_heading = "Model")]
    no_inference: bool,
}

/// The problem to solve, and how.
#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct FitArgs {
    /// The method
    #[arg(long, value_parser = create_enum_parser::<SolverName>(), default_value = "auto")]
    solver: SolverName,
    /// The loss function
    #[arg(long, value_parser = create_enum_parser::<Loss>(), default_value = "logistic")]
    loss: Loss,
    /// The weight of the summed loss against the penalty; larger fits more closely [default: 1]
    #[arg(short, value_name = "C", value_parser = parse_positive_number, allow_negative_numbers = true)]
    pub c: Option<f64>,
    /// Minimise the loss alone
    #[arg(long, conflicts_with = "c")]
    no_penalty: bool,
    /// The fraction of the penalty that is L1, which sets weights to zero: 1 is the lasso
    #[arg(long, value_name = "R", default_value = "0", value_parser = parse_fraction, allow_negative_numbers = true, conflicts_with = "no_penalty")]
    l1_ratio: f64,
    /// Multiply the loss of positive rows by this
    #[arg(long, value_name = "W", default_value = "1", value_parser = parse_positive_number, allow_negative_numbers = true)]
    positive_weight: f64,
    /// Multiply the loss of negative rows by this
    #[arg(long, value_name = "W", default_value = "1", value_parser = parse_positive_number, allow_negative_numbers = true)]
    negative_weight: f64,
    /// Start from this model's weights
    #[arg(long, value_name = "MODEL")]
    init: Option<PathBuf>,
    /// Fit no intercept
    #[arg(long)]
    no_intercept: bool,
    /// Stop once the objective is proven to be within this relative distance of its optimum
    #[arg(long, value_name = "T", default_value = "1e-6", value_parser = parse_positive_number, allow_negative_numbers = true)]
    tol: f64,
    /// Stop after this many rounds of the solver, not counting those that prepare for it [default: 100000 on threads, else 1000]
    #[arg(long, value_name = "N")]
    max_rounds: Option<usize>,
    /// For gd: move by this multiple of the gradient, instead of searching for a step
    #[arg(long, value_name = "ALPHA", value_parser = parse_positive_number, allow_negative_numbers = true)]
    step: Option<f64>,
    /// The fraction of the rows in a batch [default: 0.1 for batch-gd, at least 500 rows a feature for batch-newton]
    #[arg(long, value_name = "SHARE", value_parser = |text: &str| parse_positive_number(text).and(parse_fraction(text)), allow_negative_numbers = true)]
    batch: Option<f64>,
}

fn parse_fraction(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    ensure!((0.0..=1.0).contains(&number), "expected a number from 0 to 1");
    Ok(number)
}

fn load_initial_weights(path: &Path) -> Result<InitialWeights> {
    let model = Model::load(path)?;
    let Predictor::Linear(linear) = &model.predictor else {
        bail!("--init needs a linear model, which {} is not", path.display())
    };
    Ok(InitialWeights::new(linear, &model.input))
}

impl FitArgs {
    pub fn to_options(&self) -> Result<TrainOptions> {
        Ok(TrainOptions {
            format: RowFormat::Libsvm,
            solver: self.solver,
            weighted_loss: WeightedLoss {
                loss: self.loss,
                positive_weight: self.positive_weight,
                negative_weight: self.negative_weight,
                ..WeightedLoss::default()
            },
            c: (!self.no_penalty).then_some(self.c.unwrap_or(1.0)),
            l1_ratio: self.l1_ratio,
            fit_intercept: !self.no_intercept,
            tolerance: self.tol,
            max_rounds: self.max_rounds,
            step_size: self.step,
            batch_fraction: self.batch,
            initial_weights: self.init.as_deref().map(load_initial_weights).transpose()?,
        })
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        // Fail before the fit if the model cannot be written.
        Output::check_writable(&self.model)?;
        let report = self.report.prepare_report(Some(&self.model), &self.input)?;
        let config = self.learn.to_config()?;
        let (engine, mut options) = (self.engine.start(&self.bad_rows)?, self.fit.to_options()?);
        let input = engine.open_dataset(&self.input)?;
        let mut table = self.table.to_options();
        table.has_intercept = options.fit_intercept;
        let (references, is_linear) =
            (options.get_reference_levels(), config.learner == Learner::Linear);
        let mut prepared = fit_format(&engine, &table, &input, references, is_linear)?;
        options.format = prepared.format.clone();
        options.format.check_loss(options.weighted_loss.loss)?;
        if !is_linear {
            let mut learned = fit_learner(&engine, &config, &options, &input, &self.learn.valid)?;
            learned.summary.round_count += prepared.round_count;
            learned.summary.read_seconds += prepared.seconds;
            learn::save_and_report(&learned, &self.model, self.output.json, &self.bad_rows)?;
            let fill = |page: &mut _| fitting::add_learner_summary(page, &learned.summary);
            return report.write_page("Training", Some(&learned.model), fill);
        }
        let needs_inference = !self.inference.no_inference && supports_inference(&options);
        if needs_inference {
            engine.cache_streams(&input)?;
        }
        let mut trained = train_linear(&engine, &options, &input, prepared.numbers.take())?;
        if needs_inference {
            add_inference(&engine, &input, &mut trained)?;
        }
        trained.summary.add_preprocessing(&prepared);
        let fill = |page: &mut _| fitting::add_linear_summary(page, &trained.summary);
        save_and_summarize(&trained, &self.model, self.output.json, &self.bad_rows)
            .and(report.write_page("Training", Some(&trained.model), fill))
    }
}

/// A model that did not converge is saved as `path` with the extension `.unconverged`.
pub fn save_and_summarize(
    TrainedModel { model, summary }: &TrainedModel,
    path: &Path,
    json: bool,
    bad_rows: &BadRows,
) -> Result<()> {
    let saved_path = match Destination::resolve(path) {
        _ if summary.converged => Some(path.to_owned()),
        // A stream has no sibling path, and its reader expects a converged model.
        Ok(Destination::Descriptor(_) | Destination::Stream(_)) => None,
        _ => Some(path.with_added_extension("unconverged")),
    };
    saved_path.iter().try_for_each(|path| model.save(path))?;

    let classes = match model.labels {
        Labels::Classes { negative, positive } => {
            format!("; label {positive} is positive and {negative} negative")
        }
        _ => String::new(),
    };
    let zeros = match summary.feature_count - summary.nonzero_count {
        0 => String::new(),
        count => format!(" ({count} with weight 0)"),
    };
    console::print_info(format_args!(
        "{} rows, {} features{zeros}{classes}",
        summary.row_count, summary.feature_count
    ));
    if !summary.collinear.is_empty() {
        const MAX_LISTED: usize = 20;
        let more = if summary.collinear.len() > MAX_LISTED { ", …" } else { "" };
        console::print_warning(format_args!(
            "these features are collinear with earlier ones, so their weights are not identifiable: {}{more}",
            escape_controls(
                &summary.collinear[..summary.collinear.len().min(MAX_LISTED)].join(", ")
            )
        ));
    }
    if json {
        print_json(summary, bad_rows)?;
    }
    if !summary.converged {
        let TrainSummary { termination_reason: reason, gap, round_count, .. } = *summary;
        bail!(NotConverged { reason, gap, round_count, saved_path });
    }
    let finished_by =
        summary.finished_by.map(|name| format!(", finished by {name},")).unwrap_or_default();
    console::print_info(format_args!(
        "{}{finished_by} converged in {} rounds and {:.2} s, at objective {}; wrote {}",
        summary.solver,
        summary.round_count,
        summary.log.read_seconds + summary.log.solve_seconds,
        summary.objective,
        path.display()
    ));
    Ok(())
}

#[derive(Debug)]
pub struct NotConverged {
    reason: TerminationReason,
    gap: Option<f64>,
    round_count: usize,
    saved_path: Option<PathBuf>,
}

impl fmt::Display for NotConverged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cause = match self.reason {
            TerminationReason::Separable => {
                "the data are separable, wholly or in part, so the weights diverge; use a penalty (-c)"
            }
            TerminationReason::Diverged => {
                "the objective keeps increasing; use a smaller --step, or none"
            }
            TerminationReason::MaxRounds => {
                "the round limit was reached; raise --max-rounds or --tol, lower -c, or leave --solver to auto"
            }
            _ => {
                "rounding error prevents a proof of --tol; raise it, or replace columns that are \
                 nearly equal by their difference"
            }
        };
        write!(f, "no convergence after {} rounds: {cause}", self.round_count)?;
        let is_separable = self.reason == TerminationReason::Separable;
        if let Some(gap) = self.gap.filter(|gap| *gap < 1.0 && !is_separable) {
            write!(f, ". The relative distance from the optimum is at most {gap:.1e}")?;
        }
        let Some(path) = &self.saved_path else { return Ok(()) };
        write!(f, ". The last weights are in {}", path.display())
    }
}
