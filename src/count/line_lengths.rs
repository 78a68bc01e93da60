//! The architecture page's worked example: how many lines have each length.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::io::lines::for_each_line;
use crate::mapreduce::{
    Emit, Job, JobConfig, MapTask, Partitioner, Records, Shuffle, TaskContext, TextRecords,
};

#[derive(Serialize, Deserialize)]
pub struct LineLengthsJob {
    pub max_length: usize,
}

impl Job for LineLengthsJob {
    const NAME: &'static str = "line-lengths";
    type Format = TextRecords;

    fn configure(&self, shard_count: usize) -> JobConfig {
        let (partitioner, reducer_count) = (Partitioner::WholeKey, shard_count);
        JobConfig::new(Shuffle::Sort { partitioner, reducer_count, has_combiner: true })
    }

    fn map(&self, task: &MapTask) -> Result<()> {
        let count_lengths = |counts: &mut Vec<u64>, chunk: &_| {
            for_each_line(chunk, |line| {
                counts[line.len().min(self.max_length)] += 1;
                Ok(())
            })
        };
        let histograms = task.fold_chunks(|| vec![0; self.max_length + 1], count_lengths, Ok)?;
        let mut bins = histograms.iter().flat_map(|counts| counts.iter().enumerate());
        task.emit_records(|emit| {
            bins.try_for_each(|(length, count)| emit_count(length, *count, emit))
        })
    }

    fn reduce(&self, _: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        let mut counts = vec![0; self.max_length + 1];
        records.for_each(|length, count| {
            let length: usize = str::from_utf8(length)?.parse()?;
            counts[length] += str::from_utf8(count)?.parse::<u64>()?;
            Ok(())
        })?;
        (0..).zip(counts).try_for_each(|(length, count)| emit_count(length, count, emit))
    }
}

fn emit_count(length: usize, count: u64, emit: Emit) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    emit(length.to_string().as_bytes(), count.to_string().as_bytes())
}
