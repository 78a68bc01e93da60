//! One round on text, which is the round file of `lr-map --round`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::query::QueryBatch;
use super::statistics::StatisticsRequest;
use crate::data::BlockLoader;
use crate::encoding::document::Document;
use crate::encoding::entries::EntryFormat;
use crate::features::RowFormat;
use crate::io::{InputFormat, Rows};
use crate::mapreduce::{Emit, Job, JobConfig, MapTask, Records, TaskContext, TextRecords};
use crate::os::memory::reuse_large_allocations;
use crate::training::sums::{SumWriter, configure_sums, reduce_sums};

/// The fraction of a mapper's memory for a group of rows. The rest is for vectors and Hessians.
pub const GROUP_FRACTION: f64 = 0.4;

#[derive(Serialize, Deserialize)]
pub struct Round {
    /// The prefix of every key, so that sums cannot be mistaken for another round's.
    pub name: String,
    pub format: RowFormat,
    pub kind: RoundKind,
}

#[derive(Serialize, Deserialize)]
pub enum RoundKind {
    Statistics(StatisticsRequest),
    Evaluate(QueryBatch),
}

impl Document for Round {
    const KIND: &'static str = "round";
    const VERSION: u32 = 2;
}

/// What `lr-map` does without a round file.
impl Default for Round {
    fn default() -> Self {
        let kind = RoundKind::Statistics(StatisticsRequest::default());
        Self { name: "start".into(), format: RowFormat::default(), kind }
    }
}

impl Job for Round {
    const NAME: &'static str = "lr";
    type Format = TextRecords;

    fn get_input_format(&self) -> &dyn InputFormat {
        &self.format
    }

    fn configure(&self, shard_count: usize) -> JobConfig {
        configure_sums(&self.name, shard_count, 0)
    }

    fn map(&self, task: &MapTask) -> Result<()> {
        reuse_large_allocations();
        match &self.kind {
            RoundKind::Statistics(request) => {
                let format = request.local_fit_c.map_or(EntryFormat::Text, |_| EntryFormat::Packed);
                self.map_groups(task, request.has_classes(), format, |group, writer| {
                    request.write_statistics(group, writer).map(drop)
                })
            }
            RoundKind::Evaluate(batch) => {
                batch.validate()?;
                self.map_groups(task, false, EntryFormat::Packed, |group, writer| {
                    batch.write_evaluations(vec![group], writer).map(drop)
                })
            }
        }
    }

    fn reduce(&self, _: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        reduce_sums(records, emit)
    }
}

impl Round {
    /// Maps one group of rows at a time, so that a split of any size fits in the task's budget.
    fn map_groups(
        &self,
        task: &MapTask,
        has_classes: bool,
        vector_format: EntryFormat,
        map_group: impl Fn(BlockLoader, &SumWriter) -> Result<()> + Sync,
    ) -> Result<()> {
        let writer = SumWriter::for_task(task, &self.name, vector_format);
        let max_bytes =
            task.context.budget.scale(GROUP_FRACTION).bytes / rayon::current_num_threads();
        let states = task.fold_chunks(
            || (BlockLoader::new(has_classes), Rows::default()),
            |(group, rows), chunk| {
                self.format.parse(chunk, rows)?;
                group
                    .add_rows(chunk.get_position(), rows)
                    .map_err(|error| chunk.locate_error(error))?;
                if group.measure_bytes() > max_bytes {
                    map_group(std::mem::replace(group, BlockLoader::new(has_classes)), &writer)?;
                }
                Ok(())
            },
            Ok,
        )?;
        let mut groups = states.into_iter().filter(|(group, _)| group.get_row_count() > 0);
        groups.try_for_each(|(group, _)| map_group(group, &writer))?;
        writer.finish()
    }
}
