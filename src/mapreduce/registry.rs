//! How a task process finds its job: by name, with the parameters from a shipped file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use serde::Serialize;

use super::streaming::StreamingTask;
use super::{Aggregate, AggregateJob, Job};
use crate::os::mapped_file::MappedFile;

/// Tasks find it in their working directory. Its first line is the JSON of the job for reducers, or
/// `null`. Its second has the job, and the input URIs if [`super::Shuffle::InputOrder`] needs them.
/// The rest is the job's broadcast.
pub const JOB_FILE: &str = "shardfit-job.json";

pub struct JobFile<'a, J> {
    pub job: &'a J,
    pub reducer_job: Option<J>,
    pub write_broadcast: fn(&J, &mut dyn Write) -> io::Result<()>,
}

impl<J: Serialize> JobFile<'_, J> {
    pub fn write(&self, path: &Path, input_uris: &[String]) -> Result<()> {
        let write = || {
            let mut file = BufWriter::with_capacity(1 << 16, File::create(path)?);
            writeln!(file, "{}", serde_json::to_string(&self.reducer_job)?)?;
            serde_json::to_writer(&mut file, &(self.job, input_uris))?;
            writeln!(file)?;
            (self.write_broadcast)(self.job, &mut file)?;
            file.flush()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Returns the job, the input URIs and the broadcast.
fn read_job_file<J: Job>(is_reducer: bool) -> Result<(J, Vec<String>, Bytes)> {
    let mut rest = Bytes::from_owner(MappedFile::open(JOB_FILE.as_ref())?);
    let mut take_line = || {
        let end = memchr::memchr(b'\n', &rest).context("it is truncated")?;
        anyhow::Ok(rest.split_to(end + 1))
    };
    let (job, input_uris) = match serde_json::from_slice(&take_line()?)? {
        Some(job) if is_reducer => (job, Vec::new()),
        _ => serde_json::from_slice(&take_line()?)?,
    };
    // Without a broadcast, the file need not stay mapped.
    Ok((job, input_uris, if rest.is_empty() { Bytes::new() } else { rest }))
}

/// An entry in an application's `JOBS`.
pub struct Registration {
    pub name: &'static str,
    pub run_phase: fn(StreamingTask, &str) -> Result<()>,
}

pub const fn register_job<J: Job>() -> Registration {
    Registration { name: J::NAME, run_phase: run_phase::<J> }
}

pub const fn register_aggregate<A: Aggregate>() -> Registration {
    register_job::<AggregateJob<A>>()
}

fn run_phase<J: Job>(mut task: StreamingTask, phase: &str) -> Result<()> {
    let read_job = |is_reducer| {
        read_job_file::<J>(is_reducer).with_context(|| format!("cannot read {JOB_FILE}"))
    };
    match phase {
        "map" => {
            let (job, input_uris);
            (job, input_uris, task.broadcast) = read_job(false)?;
            task.run_mapper(&job, &input_uris)
        }
        "reduce" => task.run_reducer(&read_job(true)?.0),
        "copy" => task.copy_input(),
        _ => bail!("unknown phase {phase:?}; expected map, reduce or copy"),
    }
}
