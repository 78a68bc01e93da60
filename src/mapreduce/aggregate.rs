//! Jobs that fold all rows into one value. On `threads` that value is never encoded.

use std::sync::Mutex;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{
    BinaryRecords, Emit, Job, JobConfig, MapTask, Partitioner, Records, Shuffle, TaskContext,
};
use crate::io::{Chunk, Input, InputFormat, TextLines};

/// The driver merges the accumulators of fewer mappers than this itself, which saves the shuffle.
const MAPPERS_PER_REDUCER: usize = 8;
/// Threads accumulate many of the same keys, so together they get one part in this many of the budget.
const THREAD_BUDGET_DIVISOR: usize = 6;

pub trait Aggregate: Serialize + DeserializeOwned + Sync {
    /// Unique among all registered jobs.
    const NAME: &'static str;
    type Accumulator: Transfer;

    fn get_input_format(&self) -> &dyn InputFormat {
        &TextLines
    }

    fn create_accumulator(&self) -> Self::Accumulator;

    /// One thread's function for adding a chunk. It owns the buffers that it reuses.
    fn create_mapper(&self) -> impl FnMut(&mut Self::Accumulator, &Chunk) -> Result<()> + Send;

    /// Refuses a result that has grown too large for the driver's `budget_bytes`.
    fn check_size(&self, _total: &Self::Accumulator, _budget_bytes: usize) -> Result<()> {
        Ok(())
    }
}

pub trait Accumulator: Send {
    /// Set this if merging is costly, or if the size grows with the input. Each thread then has one
    /// accumulator. Otherwise each chunk has one, and they are merged in input order, so that sums
    /// of floats are repeatable.
    const IS_LARGE: bool = false;

    fn merge(&mut self, other: Self) -> Result<()>;

    /// Past its budget, a task emits a large accumulator and starts another.
    fn measure_bytes(&self) -> usize {
        0
    }
}

/// An accumulator as records. Implement it only to spread a large one over several keys.
pub trait Transfer: Accumulator + Sized {
    fn emit_records(self, emit: Emit) -> Result<()>;
    fn merge_record(&mut self, key: &[u8], value: &[u8]) -> Result<()>;
}

impl<A: Accumulator + Serialize + DeserializeOwned> Transfer for A {
    fn emit_records(self, emit: Emit) -> Result<()> {
        emit(b"", &postcard::to_vec(&self)?)
    }

    fn merge_record(&mut self, _: &[u8], value: &[u8]) -> Result<()> {
        self.merge(postcard::from_bytes(value)?)
    }
}

/// Folds `input` on all threads. `after_merge` sees the total whenever it has grown.
pub fn accumulate<A: Aggregate>(
    job: &A,
    input: &Input,
    budget_bytes: usize,
    after_merge: impl Fn(&mut A::Accumulator) -> Result<()> + Sync,
) -> Result<A::Accumulator> {
    let (format, total) = (job.get_input_format(), Mutex::new(job.create_accumulator()));
    let merge = |partial| {
        let mut total = total.lock().unwrap();
        total.merge(partial).and_then(|()| after_merge(&mut total))
    };
    if A::Accumulator::IS_LARGE {
        let max_bytes = budget_bytes / THREAD_BUDGET_DIVISOR / rayon::current_num_threads();
        let states = input.scan_chunks(
            format,
            || (job.create_mapper(), job.create_accumulator()),
            |(map, partial), chunk| {
                map(partial, chunk)?;
                if partial.measure_bytes() <= max_bytes {
                    return Ok(());
                }
                merge(std::mem::replace(partial, job.create_accumulator()))
            },
            Ok,
        )?;
        states.into_iter().try_for_each(|(_, partial)| merge(partial))?;
    } else {
        input.scan_chunks(
            format,
            || job.create_mapper(),
            |map, chunk| {
                let mut partial = job.create_accumulator();
                map(&mut partial, chunk).map(|()| partial)
            },
            merge,
        )?;
    }
    Ok(total.into_inner().unwrap())
}

/// An [`Aggregate`] as the job that a cluster runs.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct AggregateJob<A>(pub A);

impl<A: Aggregate> AggregateJob<A> {
    pub fn create_config(shard_count: usize) -> JobConfig {
        JobConfig::new(match shard_count / MAPPERS_PER_REDUCER {
            reducer_count @ 1.. if A::Accumulator::IS_LARGE => Shuffle::Sort {
                partitioner: Partitioner::WholeKey,
                reducer_count,
                has_combiner: false,
            },
            _ => Shuffle::None,
        })
    }

    fn take_if_full(
        &self,
        total: &mut A::Accumulator,
        context: &TaskContext,
    ) -> Option<A::Accumulator> {
        (total.measure_bytes() > context.budget.bytes / 2)
            .then(|| std::mem::replace(total, self.0.create_accumulator()))
    }
}

impl<A: Aggregate> Job for AggregateJob<A> {
    const NAME: &'static str = A::NAME;
    type Format = BinaryRecords;

    fn get_input_format(&self) -> &dyn InputFormat {
        self.0.get_input_format()
    }

    fn configure(&self, shard_count: usize) -> JobConfig {
        Self::create_config(shard_count)
    }

    fn map(&self, task: &MapTask) -> Result<()> {
        let emit = |total: A::Accumulator| task.emit_records(|emit| total.emit_records(emit));
        let flush_if_full =
            |total: &mut _| self.take_if_full(total, task.context).map_or(Ok(()), emit);
        emit(accumulate(&self.0, task.input, task.context.budget.bytes, flush_if_full)?)
    }

    fn reduce(&self, context: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        let mut total = self.0.create_accumulator();
        records.for_each(|key, value| {
            total.merge_record(key, value)?;
            self.take_if_full(&mut total, context).map_or(Ok(()), |full| full.emit_records(emit))
        })?;
        total.emit_records(emit)
    }
}
