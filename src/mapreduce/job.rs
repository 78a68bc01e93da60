//! The trait that every engine runs.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output::Encode;
use super::{Emit, MapTask, RecordFormat, Records, Shuffle, TaskContext};
use crate::io::{InputFormat, TextLines};

/// A MapReduce job, whose fields are its parameters. A record is a key and a value of any bytes.
///
/// Tasks may run twice, a combiner runs any number of times, the values of one key arrive in any
/// order, and a task's input may be empty.
pub trait Job: Serialize + DeserializeOwned + Sync {
    /// Unique among all registered jobs.
    const NAME: &'static str;
    /// How records are written where they pass through pipes and files.
    type Format: RecordFormat;

    fn get_input_format(&self) -> &dyn InputFormat {
        &TextLines
    }

    /// `shard_count` is the number of map tasks that the engine aims for.
    fn configure(&self, shard_count: usize) -> JobConfig;

    /// Writes large binary parameters, which mappers find in [`MapTask::broadcast`].
    fn write_broadcast(&self, _writer: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    /// Runs once in each process, so its local variables are shared by that process's threads.
    fn map(&self, task: &MapTask) -> Result<()>;

    /// Runs once for each partition of [`Shuffle::Sort`], with its records in key order.
    fn reduce(&self, _context: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        records.for_each(emit)
    }

    /// A job that reduces as this one does, without large parameters that only mappers need.
    fn to_reducer_job(&self) -> Option<Self> {
        None
    }
}

#[derive(Clone)]
pub struct JobConfig {
    pub shuffle: Shuffle,
    pub output_format: OutputFormat,
    /// Whether the driver needs what tasks pass to [`TaskContext::add_total`].
    pub has_totals: bool,
    /// Tells this round from others of the same job, in a cluster's list of jobs.
    pub label: Option<String>,
}

impl JobConfig {
    pub fn new(shuffle: Shuffle) -> Self {
        Self { shuffle, output_format: OutputFormat::Records, has_totals: false, label: None }
    }
}

/// What the last phase of a job emits.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputFormat {
    Records,
    /// Each value is one or more complete lines, and keys are dropped.
    Text,
    /// As `Text`, and each task first emits the same header, which equals no other line.
    TextWithHeader,
    /// Each task's values are the bytes of one Parquet file. Only for [`Shuffle::InputOrder`].
    Parquet,
}

impl OutputFormat {
    pub fn get_encoder<F: RecordFormat>(self) -> Encode {
        match self {
            Self::Records => F::encode_record,
            _ => |_, value, bytes| bytes.extend_from_slice(value),
        }
    }
}
