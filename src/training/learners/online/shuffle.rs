//! A reproducible shuffle in bounded memory: an external sort by a hash of each row's index.

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::data::Labels;
use crate::data::labels::ClassCounts;
use crate::io::packed_rows::{pack_row, unpack_row};
use crate::io::{Input, Rows};
use crate::os::memory::Budget;
use crate::sort::{MergeReader, Sorter};
use crate::training::learners::parser::RowParser;

/// More would only duplicate the page cache.
const MAX_SORT_BYTES: usize = 512 << 20;

pub struct ShuffledRows {
    records: MergeReader,
    pub labels: Labels,
    pub row_count: usize,
}

impl ShuffledRows {
    pub fn read(parser: &RowParser, input: &Input, budget: &Budget) -> Result<Self> {
        let sorter =
            Sorter::new(1, (budget.bytes / 4).min(MAX_SORT_BYTES), &budget.spill_directory);
        let (mut writer, mut row_count) = (sorter.create_writer(0), 0usize);
        let states = input.scan_chunks(
            &parser.format,
            <(ClassCounts, Rows)>::default,
            |(classes, rows), chunk| {
                parser.parse_chunk(chunk, rows, classes)?;
                let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
                for row in 0..rows.len() {
                    pack_row(rows, row, &mut bytes);
                    offsets.push(bytes.len());
                }
                Ok((bytes, offsets))
            },
            |(bytes, offsets)| {
                for &[start, end] in offsets.array_windows() {
                    let key = xxh3_64(&row_count.to_le_bytes());
                    writer.push(0, &key.to_be_bytes(), &bytes[start..end])?;
                    row_count += 1;
                }
                Ok(())
            },
        )?;
        writer.finish()?;
        let mut all_classes = ClassCounts::default();
        states.into_iter().try_for_each(|(classes, _)| all_classes.merge(classes))?;
        let labels = parser.labels.map_or_else(|| all_classes.to_labels(), Ok)?;
        Ok(Self { records: sorter.merge_partition(0)?, labels, row_count })
    }

    /// Replaces `rows` with the next rows, until `is_full`. It is left empty at the end.
    pub fn read_batch(&mut self, rows: &mut Rows, is_full: fn(&Rows) -> bool) -> Result<()> {
        rows.clear();
        while !is_full(rows)
            && let Some((_, mut value)) = self.records.next_record()?
        {
            unpack_row(&mut value, 0, rows).context("a temporary file of rows is corrupt")?;
        }
        Ok(())
    }
}
