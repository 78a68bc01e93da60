//! The local directories for round files, intermediate results and checkpoints.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::os::scratch::ScratchDirectory;
pub use crate::os::scratch::{DirectoryLock, generate_unique_name};

/// Several runs may share one `--work-dir`: each has its own scratch directory in it.
pub struct WorkDir {
    scratch: ScratchDirectory,
    persistent: Option<PathBuf>,
}

impl WorkDir {
    /// Also removes the scratch directories that killed runs left there.
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let persistent = path.map(Self::create_persistent).transpose()?;
        let parent = persistent.clone().unwrap_or_else(std::env::temp_dir);
        Ok(Self { persistent, ..Self::create_temporary(&parent)? })
    }

    /// Has no persistent directory, so nothing can be resumed from it.
    pub fn create_temporary(parent: &Path) -> Result<Self> {
        let parent = std::path::absolute(parent)?;
        let scratch = ScratchDirectory::create(&parent)
            .with_context(|| format!("cannot create a directory in {}", parent.display()))?;
        Ok(Self { scratch, persistent: None })
    }

    /// Creates the user's directory if it is missing, and returns its canonical path.
    pub fn create_persistent(path: &Path) -> Result<PathBuf> {
        crate::os::output::ensure_not_dash(path)?;
        let create = || fs::create_dir_all(path).and_then(|()| path.canonicalize());
        create().with_context(|| format!("cannot create {}", path.display()))
    }

    /// This run's scratch directory. It is removed however the run ends.
    pub fn get_path(&self) -> &Path {
        self.scratch.get_path()
    }

    /// The user's `--work-dir`, which holds what a later run resumes from.
    pub fn get_persistent_path(&self) -> Option<&Path> {
        self.persistent.as_deref()
    }
}
