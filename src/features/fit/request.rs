//! One pass over a table that computes some statistics of its columns.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::column_type::NameHint;
use super::statistics::{ColumnStatistics, Entry, MergeRule};
use super::values::{LevelKeys, get_level_name};
use crate::features::TableEncoder;
use crate::features::binding::Binding;
use crate::features::column::signed_log;
use crate::features::fields::Fields;
use crate::features::step::Action;
use crate::features::target_encoding::FOLD_BITS;
use crate::io::rows::RowMetadata;
use crate::io::{Chunk, ChunkReader, InputFormat, Source};
use crate::os::memory::format_size;

/// Separates the levels of several columns in one name. It is rare in UTF-8 tables.
pub const LEVEL_SEPARATOR: char = '\u{1f}';
/// Buckets get their names from this many first chunks, and then from one in this many. Naming
/// every rare bucket would cost the time and the memory that hashing saves.
const NAMING_CHUNKS: usize = 64;
/// The process itself takes about this much, so a smaller budget is not enforced.
pub const MIN_BUDGET_BYTES: usize = 16 << 20;

/// Runs a request over all the rows, and returns a result for each query.
pub type StatisticsFn<'a> = dyn FnMut(StatisticsRequest) -> Result<Vec<ColumnStatistics>> + 'a;

/// A statistic, and the columns from which it is computed.
pub type Query = (Statistic, Vec<String>);

#[derive(Clone, Serialize, Deserialize)]
pub struct StatisticsRequest {
    /// Partly fitted.
    pub table: TableEncoder,
    pub queries: Vec<Query>,
    /// A row is bad if one of these has a value that is not a number.
    pub numeric_columns: Vec<String>,
    side_table_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Statistic {
    /// One entry, whose count is that of all rows, and whose value is that of rows of weight 0.
    Rows,
    /// The type statistics of a column and, unless it appears to be numeric, its `levels`.
    Types { levels: Option<(LevelKeys, NameHint)> },
    /// Of the numbers of the preceding `Types` query, or of their [`signed_log`].
    Moments { log: bool },
    /// The weight in each interval of the numbers of the preceding `Types` query.
    Quantiles,
    /// The levels of a categorical column.
    Categories(LevelKeys),
    /// The row count and the weight of each combination of levels.
    Levels,
    /// The rows whose key is not in the side table of this step, and one such key.
    UnmatchedKeys { step_index: usize },
    /// The weight of each label.
    Labels,
    /// How often rows repeat, in all their columns or in those that features use.
    Repeats { includes_unused: bool },
    /// Σ w and Σ w·y for each combination of levels in each fold.
    LabelSums { has_names: bool },
}

impl Statistic {
    /// How it collects the levels of one column, if it does.
    pub fn get_level_keys(self) -> Option<LevelKeys> {
        match self {
            Self::Types { levels: Some((keys, _)) } | Self::Categories(keys) => Some(keys),
            _ => None,
        }
    }

    fn has_buckets(self) -> bool {
        matches!(self.get_level_keys(), Some(LevelKeys::Buckets { .. }))
    }
}

impl StatisticsRequest {
    pub fn new(table: &TableEncoder, queries: Vec<Query>) -> Self {
        let side_table_bytes = table.measure_side_table_bytes();
        Self { table: table.clone(), queries, numeric_columns: Vec::new(), side_table_bytes }
    }

    /// Returns empty statistics for each query.
    pub fn create_statistics(&self) -> Vec<ColumnStatistics> {
        let create = |(statistic, _): &Query| {
            let mut statistics = ColumnStatistics::new(match statistic {
                Statistic::Quantiles | Statistic::Labels => MergeRule::Min,
                Statistic::UnmatchedKeys { .. } => MergeRule::Sample,
                _ if statistic.has_buckets() => MergeRule::Sample,
                _ => MergeRule::Sum,
            });
            statistics.summary.types.has_dropped_levels =
                *statistic == Statistic::Types { levels: None };
            statistics
        };
        self.queries.iter().map(create).collect()
    }

    /// Refuses statistics above 5/8 of the budget that the side tables leave. The rest is for the
    /// encodings that are built from them.
    pub fn check_size(&self, statistics: &[ColumnStatistics], budget_bytes: usize) -> Result<()> {
        let sizes = statistics.iter().map(ColumnStatistics::measure_bytes);
        let bytes: usize = sizes.clone().sum();
        let available_bytes = budget_bytes.saturating_sub(self.side_table_bytes);
        if bytes <= (available_bytes / 8 * 5).max(MIN_BUDGET_BYTES) {
            return Ok(());
        }
        let largest = sizes.zip(&self.queries).max_by_key(|(bytes, _)| *bytes);
        let (_, (statistic, columns)) = largest.expect("there are queries");
        let advice = match statistic {
            _ if statistic.has_buckets() => "use fewer `hash-bits`",
            Statistic::Types { .. } | Statistic::Categories(_) | Statistic::Levels => {
                "--ignore it, or hash it in a spec: [[categories]] with `hash-bits = 20`"
            }
            _ => "remove it from the spec",
        };
        let [mut needed, budget] = [bytes / 5 * 8, budget_bytes].map(format_size);
        if self.side_table_bytes > 0 {
            needed += &format!(" besides {} of side tables", format_size(self.side_table_bytes));
        }
        bail!(
            "the levels of {:?} need at least {needed}, which exceeds --memory {budget}; raise it, or {advice}",
            columns.join(" × ")
        )
    }

    pub fn add_chunk(&self, chunk: &Chunk, statistics: &mut [ColumnStatistics]) -> Result<()> {
        let binding = Binding::for_chunk(&self.table, chunk)?;
        let names_buckets =
            chunk.index < NAMING_CHUNKS || chunk.index.is_multiple_of(NAMING_CHUNKS);
        let steps = Vec::from_iter(binding.iter_steps());
        let mut active = Vec::new();
        for ((statistic, columns), total) in self.queries.iter().zip(statistics) {
            let inputs = match statistic {
                // A later step may shadow the name of the key.
                Statistic::UnmatchedKeys { step_index } => steps[*step_index].1.clone(),
                _ => binding.find_positions(columns)?,
            };
            active.push((*statistic, inputs.first().copied().unwrap_or(0), inputs, total));
        }
        let checked_positions = binding.find_positions(&self.numeric_columns)?;
        let (mut workspace, mut rows) = (binding.create_workspace(), [0u64; 2]);
        let mut has_unknown_keys = false;
        binding.layout.for_each_record(
            chunk,
            #[inline(always)]
            |record| {
                has_unknown_keys |= record.has_unknown_key;
                let RowMetadata { label, weight, .. } = binding.outcome.parse_record(record)?;
                let fields = binding.derive_fields(record, &mut workspace);
                if weight == 0.0 {
                    rows = rows.map(|count| count + 1);
                    return Ok(());
                }
                for (position, name) in checked_positions.iter().zip(&self.numeric_columns) {
                    fields.parse_number(*position, name)?;
                }
                rows[0] += 1;
                let mut number = None;
                for (statistic, position, inputs, total) in &mut active {
                    let get_name = || Some(join_levels(&fields, inputs));
                    match *statistic {
                        Statistic::Rows => {}
                        Statistic::Types { levels } => {
                            number = total.push_value(
                                (&fields, *position, weight),
                                levels,
                                names_buckets,
                            );
                        }
                        Statistic::Moments { log } => {
                            match (number.map(|x| if log { signed_log(x) } else { x }), weight) {
                                (Some(x), 1.0) => total.summary.moments.push_unweighted(x),
                                (Some(x), _) => total.summary.moments.push(x, weight),
                                (None, _) => {}
                            }
                        }
                        Statistic::Quantiles => {
                            if let Some(x) = number {
                                total.push_number(x, weight);
                            }
                        }
                        Statistic::Categories(keys) => {
                            total.push_category((&fields, *position), keys, names_buckets);
                        }
                        Statistic::Levels => {
                            let entry = Entry { count: 1.0, value: weight };
                            total.push(fields.hash_levels(inputs), entry, get_name);
                        }
                        Statistic::UnmatchedKeys { step_index } => {
                            let hash = fields.hash_level(*position);
                            if let Action::Join { keys, .. } = &steps[step_index].0.action
                                && keys.find_hash(hash).is_none()
                                && !fields.get_level(*position).is_empty()
                            {
                                total.summary.row_count += 1;
                                total.push_sample(0, hash, || get_level_name(&fields, *position));
                            }
                        }
                        Statistic::Labels => {
                            total.push_number(label, weight);
                            total.summary.moments.push(label, weight);
                            total.summary.row_count += 1;
                        }
                        Statistic::Repeats { includes_unused } => {
                            let row = fields.derived.identity;
                            let hash =
                                if includes_unused { row.row_hash } else { row.feature_hash };
                            total.summary.repeats.get_or_insert_default().add_row(hash, label);
                        }
                        Statistic::LabelSums { has_names } => {
                            let key = fields.hash_levels(inputs) << FOLD_BITS | fields.fold as u64;
                            let entry = Entry { count: weight, value: weight * label };
                            total.push(key, entry, || has_names.then(get_name).flatten());
                        }
                    }
                }
                Ok(())
            },
        )?;
        active[0].3.summary.has_unknown_keys |= has_unknown_keys;
        for (.., total) in active.iter_mut().filter(|query| query.0 == Statistic::Rows) {
            total.push(0, Entry { count: rows[0] as f64, value: rows[1] as f64 }, || None);
            total.summary.later_columns.add_chunk(&self.table, chunk);
        }
        Ok(())
    }
}

impl InputFormat for StatisticsRequest {
    fn open(&self, source: &Source) -> Result<ChunkReader> {
        let queried = self.queries.iter().flat_map(|(_, columns)| columns);
        self.table.open(source, queried.chain(&self.numeric_columns))
    }

    fn is_splittable(&self) -> bool {
        self.table.layouts.is_splittable()
    }

    fn can_stream(&self, name: &str, is_among_few: bool) -> bool {
        self.table.layouts.can_stream(name, is_among_few)
    }
}

#[cold]
fn join_levels(fields: &Fields, positions: &[usize]) -> Box<str> {
    let levels: Vec<_> = positions.iter().map(|position| fields.get_level(*position)).collect();
    String::from_utf8_lossy(&levels.join(&(LEVEL_SEPARATOR as u8))).into()
}
