//! An external sort of scores.

use anyhow::Result;

use super::{WeightedScore, to_sort_key};
use crate::os::memory::Budget;
use crate::sort::Sorter;

/// Sorts in memory up to a quarter of the budget, and then on disk.
pub struct ScoreSorter {
    buffer: Vec<WeightedScore>,
    capacity: usize,
    sorter: Sorter,
    run_count: usize,
}

impl ScoreSorter {
    pub fn new(budget: &Budget) -> Self {
        Self {
            buffer: Vec::new(),
            capacity: budget.bytes / 4 / size_of::<WeightedScore>(),
            sorter: Sorter::new(1, budget.bytes / 4, &budget.spill_directory),
            run_count: 0,
        }
    }

    pub fn extend(&mut self, scored: impl IntoIterator<Item = WeightedScore>) -> Result<()> {
        self.buffer.extend(scored);
        if self.buffer.len() < self.capacity { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> Result<()> {
        let mut writer = self.sorter.create_writer(self.run_count);
        for scored in WeightedScore::sort_and_merge(&mut self.buffer) {
            writer.push(
                0,
                &to_sort_key(scored.score).to_be_bytes(),
                bytemuck::bytes_of(&scored),
            )?;
        }
        self.buffer.clear();
        self.run_count += 1;
        writer.finish()
    }

    /// Visits each distinct score once, in ascending order.
    pub fn drain(mut self, mut visit: impl FnMut(WeightedScore) -> Result<()>) -> Result<()> {
        if self.run_count == 0 {
            return WeightedScore::sort_and_merge(&mut self.buffer).try_for_each(visit);
        }
        self.spill()?;
        let (mut merge, mut tied) = (self.sorter.merge_partition(0)?, None::<WeightedScore>);
        while let Some((_, value)) = merge.next_record()? {
            let next: WeightedScore = bytemuck::pod_read_unaligned(value);
            if let Some(tied) = tied.as_mut().filter(|tied| tied.score == next.score) {
                tied.positive += next.positive;
                tied.negative += next.negative;
            } else if let Some(previous) = tied.replace(next) {
                visit(previous)?;
            }
        }
        tied.into_iter().try_for_each(visit)
    }
}
