//! `lr-map` and `lr-reduce`.

use std::path::PathBuf;

use anyhow::Result;

use super::task::TaskMemory;
use crate::encoding::document::Document;
use crate::mapreduce::streaming::StreamingTask;
use crate::training::lr::Round;

#[derive(clap::Subcommand)]
pub enum Program {
    /// Mapper: sum a round's loss and derivatives over the rows on standard input
    #[command(after_help = "Example:\n  lr-map < examples/clicks/train.libsvm | sort | lr-reduce")]
    LrMap {
        /// A round file from `driver step` [default: the sums at zero weights]
        #[arg(long, value_name = "FILE")]
        round: Option<PathBuf>,
        #[command(flatten)]
        task: TaskMemory,
    },
    /// Reducer and combiner: add up lr-map's records that have equal keys
    #[command(after_help = "Example:\n  lr-map < examples/clicks/train.libsvm | sort | lr-reduce")]
    LrReduce,
}

impl Program {
    pub fn run(self) -> Result<()> {
        match self {
            Self::LrMap { round, task } => {
                let task = task.start()?;
                let round = round.as_deref().map(Round::load).transpose()?;
                task.run_mapper(&round.unwrap_or_default(), &[])
            }
            // The reducer holds one record at a time, so it needs no budget.
            Self::LrReduce => StreamingTask::start(0)?.run_reducer(&Round::default()),
        }
    }
}
