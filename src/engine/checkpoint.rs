//! Resuming a chain of rounds after a crash. Without `--work-dir` nothing is saved.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Cluster, Dataset, DirectoryLock, Engine};
use crate::encoding::document::Document;
use crate::os::console;
use crate::os::mapped_file::MappedFile;

const STATE_FILE: &str = "state.json";
/// Marks a checkpoint that any later run may remove.
const FINISHED_FILE: &str = "finished";

pub struct Checkpoint<'a> {
    engine: &'a Engine,
    directory: Option<DirectoryLock>,
    /// The job outputs that the last saved state needs.
    outputs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedState<S> {
    outputs: Vec<String>,
    state: S,
}

impl<S: Serialize + DeserializeOwned> Document for SavedState<S> {
    const KIND: &'static str = "checkpoint";
    const VERSION: u32 = 1;
}

impl<'a> Checkpoint<'a> {
    /// Also returns the state that an earlier run saved, if its input and options were the same.
    pub fn open<S: Serialize + DeserializeOwned>(
        engine: &'a Engine,
        command: &str,
        input: &Dataset,
        options: &impl Serialize,
    ) -> Result<(Self, Option<S>)> {
        let mut checkpoint = Self { engine, directory: None, outputs: Vec::new() };
        let Some(parent) =
            engine.get_cluster().and_then(|cluster| cluster.get_work_dir().get_persistent_path())
        else {
            return Ok((checkpoint, None));
        };
        let run = (env!("CARGO_PKG_VERSION"), engine.get_shard_count(), &input.files, options);
        let command_prefix = format!("shardfit-checkpoint-{command}-");
        let prefix = format!("{command_prefix}{:016x}-", xxh3_64(&serde_json::to_vec(&run)?));
        let mut stale_directories = Vec::new();
        for directory in DirectoryLock::lock_abandoned(parent, &command_prefix) {
            let has_file = |file| directory.get_path().join(file).exists();
            if checkpoint.directory.is_none() && directory.get_name().starts_with(&prefix) {
                checkpoint.directory = Some(directory);
            } else if has_file(STATE_FILE) && !has_file(FINISHED_FILE) {
                stale_directories.push(directory);
            } else {
                fs::remove_dir_all(directory.get_path())?;
            }
        }
        if checkpoint.directory.is_none() {
            for other in stale_directories {
                console::print_warning(format_args!(
                    "the input or options have changed since the unfinished run in {}, so this \
                     one starts from the beginning; delete that directory if you will not resume it",
                    other.get_path().display()
                ));
            }
            let create = || format!("cannot create a directory in {}", parent.display());
            checkpoint.directory =
                Some(DirectoryLock::create(parent, &prefix).with_context(create)?);
        }
        let Some(file) = checkpoint.get_file_path(STATE_FILE).filter(|file| file.exists()) else {
            return Ok((checkpoint, None));
        };
        let state = checkpoint.restore(&file);
        let state = state.with_context(|| {
            format!("cannot resume; delete {} to start from the beginning", file.display())
        })?;
        console::print_info(format_args!("resuming from {}", file.display()));
        Ok((checkpoint, Some(state)))
    }

    fn restore<S: Serialize + DeserializeOwned>(&mut self, file: &Path) -> Result<S> {
        // The text is larger than the state, so it is mapped and not copied.
        let saved = SavedState::decode(&MappedFile::open(file)?)?;
        if !saved.outputs.is_empty() {
            self.engine.open_dataset(&saved.outputs)?;
        }
        self.outputs = saved.outputs;
        Ok(saved.state)
    }

    fn get_file_path(&self, name: &str) -> Option<PathBuf> {
        self.directory.as_ref().map(|directory| directory.get_path().join(name))
    }

    /// Makes a job's output outlive a crash, and returns its new location.
    pub fn retain_dataset(&self, output: Dataset) -> Result<Dataset> {
        let Some((cluster, directory)) = self.get_owner() else { return Ok(output) };
        cluster.retain_output(&output.files[0].uri, directory).map(Dataset::from_output)
    }

    fn get_owner(&self) -> Option<(&dyn Cluster, &DirectoryLock)> {
        self.engine.get_cluster().zip(self.directory.as_ref())
    }

    /// Ends a round. `outputs` are the results of [`Self::retain_dataset`] that `state` needs; those that
    /// only the state before it needed are discarded.
    pub fn save(&mut self, state: &impl Serialize, outputs: &[Dataset]) -> Result<()> {
        let outputs = Dataset::union(outputs).list_uris();
        if let Some(file) = self.get_file_path(STATE_FILE) {
            SavedState::<()>::save_content(&SavedState { outputs: outputs.clone(), state }, &file)?;
        }
        let previous = std::mem::replace(&mut self.outputs, outputs.to_vec());
        let mut unneeded = previous.iter().filter(|output| !outputs.contains(output));
        unneeded
            .try_for_each(|output| self.engine.remove_dataset(Dataset::from_output(output.clone())))
    }

    /// Removes the checkpoint and the outputs that it kept, once the user has the result.
    pub fn finish(self) -> Result<()> {
        let Some((cluster, directory)) = self.get_owner() else { return Ok(()) };
        let _ = fs::remove_file(directory.get_path().join(STATE_FILE));
        cluster.remove_retained_outputs(directory)?;
        Ok(fs::remove_dir_all(directory.get_path())?)
    }

    /// For a result that is still to be written: `state` stays, in case writing it fails.
    pub fn finish_with(mut self, state: &impl Serialize) -> Result<()> {
        self.outputs.clear();
        self.save(state, &[])?;
        let Some((cluster, directory)) = self.get_owner() else { return Ok(()) };
        cluster.remove_retained_outputs(directory)?;
        let marker = directory.get_path().join(FINISHED_FILE);
        fs::write(&marker, "").with_context(|| format!("cannot write {}", marker.display()))
    }
}
