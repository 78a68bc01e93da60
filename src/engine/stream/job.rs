//! A job's definition, and the settings of the emulator that runs it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{FaultInjector, InputFile, Properties};

/// A mapper, combiner or reducer.
#[derive(Clone, Debug, PartialEq)]
pub enum Operator {
    Identity,
    Aggregate,
    /// A program and its arguments.
    Command(Vec<OsString>),
}

pub struct Job {
    pub inputs: Vec<InputFile>,
    /// A directory that does not exist yet.
    pub output: PathBuf,
    pub mapper: Operator,
    pub combiner: Operator,
    pub reducer: Operator,
    /// Files and directories to ship, each with its name in a task's working directory.
    pub files: Vec<(PathBuf, OsString)>,
    pub environment: Vec<(String, String)>,
    pub properties: Properties,
}

pub struct Settings<'a> {
    /// The sort's budget in bytes. Child processes have no limit.
    pub memory: usize,
    pub scratch_directory: &'a Path,
    pub fault_injector: Option<FaultInjector>,
    /// Shardfit's own programs do not modify shipped files, have associative combiners, and fail
    /// deterministically. So files are linked, a combiner is skipped if all keys are distinct, and
    /// only killed tasks are retried. The caller reports progress.
    pub has_builtin_programs: bool,
}

/// A job that cannot start because of its input or output. Hadoop exits with 5.
#[derive(Debug)]
pub struct LaunchError(pub String);

impl std::fmt::Display for LaunchError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for LaunchError {}
