//! One solver update at a time, for loops that run the jobs themselves.

use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::state::{Stage, TrainingState};
use super::{TrainOptions, TrainedModel};
use crate::encoding::document::Document;
use crate::io::Input;
use crate::io::stream::open_stream;
use crate::os::console;
use crate::training::lr::Round;
use crate::training::sums::RoundSums;

const STATE_FILE: &str = "step-state.json";

/// Continues with the path of the next round file, or breaks with the model.
/// Without `sums`, returns the pending round: the first one, or where an earlier loop stopped.
pub fn run_step(
    directory: &Path,
    options: &TrainOptions,
    sums: Option<&Input>,
) -> Result<ControlFlow<TrainedModel, PathBuf>> {
    options.validate(true)?;
    let state_file = directory.join(STATE_FILE);
    let mut state = TrainingState::new(options);
    if state_file.exists() {
        state = TrainingState::load(&state_file)?;
    } else if sums.is_some() {
        state.stage = Stage::DefaultRound;
    }
    ensure!(
        state.options == *options,
        "{} holds a run with other options; give the same ones at every step, or use another --work-dir",
        directory.display()
    );
    let get_path = |round: &Round| directory.join(format!("{}.json", round.name));
    let mut finished_file = None;
    if let Some(Input { sources, .. }) = sums {
        let round = state.get_next_round();
        let round = round.context("this run has ended, so these sums belong to another round")?;
        let mut sums = RoundSums::new(&round.name);
        for source in sources {
            sums.read_records(BufReader::new(open_stream(source)?), &source.get_name())?;
        }
        state.finish_round(&sums)?;
        if let Some(Some(_)) = state.log.history.last() {
            console::print_info(&state.log);
        }
        finished_file = Some(get_path(&round)).filter(|file| file.exists());
    }
    let save_round = |round: Round| round.save(&get_path(&round)).map(|()| get_path(&round));
    let next_file = state.get_next_round().map(save_round).transpose()?;
    state.save(&state_file)?;
    finished_file.map(std::fs::remove_file).transpose()?;
    Ok(match next_file {
        Some(file) => ControlFlow::Continue(file),
        None => ControlFlow::Break(state.into_model()?),
    })
}
