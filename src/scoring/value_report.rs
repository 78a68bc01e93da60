//! The report of unseen, missing and out-of-range values. Tasks send their counts as totals.

use hashbrown::HashMap;
use itertools::Itertools;
use serde::Serialize;

use crate::encoding::quote_bytes;
use crate::features::{Anomaly, ColumnCounts, RowFormat, ValueCounter};
use crate::mapreduce::TaskContext;
use crate::mapreduce::totals::Totals;
use crate::os::console;

/// `values/COLUMN/ANOMALY` is a count, and `level/COLUMN/HEX` names an unseen level.
const COUNT_PREFIX: &str = "values/";
const LEVEL_PREFIX: &str = "level/";
/// More than a message shows.
const MAX_LEVEL_BYTES: usize = 64;

/// The counts of one column that has any.
#[derive(Serialize)]
pub struct UnusualValues {
    pub column: String,
    pub unseen: u64,
    pub missing: u64,
    pub out_of_range: u64,
    #[serde(skip)]
    unseen_level: Option<Vec<u8>>,
    #[serde(skip)]
    range: Option<[f64; 2]>,
}

pub fn add_value_totals(context: &TaskContext, counter: &ValueCounter) {
    context.merge_totals(create_value_totals(counter));
}

pub fn create_value_totals(counter: &ValueCounter) -> Totals {
    let mut totals = Totals::new();
    for (index, ColumnCounts { counts, unseen_level }) in counter.columns.iter().enumerate() {
        for (anomaly, count) in counts.iter().enumerate() {
            totals.add(&format!("{COUNT_PREFIX}{index}/{anomaly}"), *count);
        }
        if let Some(level) = unseen_level {
            let digits = hex::encode(&level[..level.len().min(MAX_LEVEL_BYTES)]);
            totals.add(&format!("{LEVEL_PREFIX}{index}/{digits}"), 1);
        }
    }
    totals
}

/// In the order of the model's columns.
pub fn list_unusual_values(format: &RowFormat, totals: &Totals) -> Vec<UnusualValues> {
    let mut levels = HashMap::new();
    // Names ascend, so each column's smallest level comes first.
    for name in totals.iter().filter_map(|(name, _)| name.strip_prefix(LEVEL_PREFIX)) {
        let (index, digits) = name.split_once('/').unwrap_or_default();
        levels.entry(index).or_insert_with(|| hex::decode(digits).unwrap_or_default());
    }
    let (mut list, mut indices) = (Vec::new(), HashMap::new());
    for (index, column) in format.as_table().iter().flat_map(|it| &it.columns).enumerate() {
        let [unseen, missing, out_of_range] =
            [Anomaly::Unseen, Anomaly::Missing, Anomaly::OutOfRange]
                .map(|anomaly| totals.get(&format!("{COUNT_PREFIX}{index}/{}", anomaly as usize)));
        if unseen + missing + out_of_range == 0 {
            continue;
        }
        let (unseen_level, range) = (levels.remove(index.to_string().as_str()), column.range);
        let list_index = *indices.entry(&column.name).or_insert(list.len());
        let column = column.name.clone();
        let values = UnusualValues { column, unseen, missing, out_of_range, unseen_level, range };
        match list.get_mut(list_index) {
            None => list.push(values),
            Some(earlier) => earlier.merge(values),
        }
    }
    list
}

impl UnusualValues {
    /// Two encodings of one column, such as a number and its bins, count the same values.
    fn merge(&mut self, other: Self) {
        self.unseen = self.unseen.max(other.unseen);
        self.missing = self.missing.max(other.missing);
        self.out_of_range = self.out_of_range.max(other.out_of_range);
        self.unseen_level = self.unseen_level.take().or(other.unseen_level);
        self.range = self.range.or(other.range);
    }

    /// Prints a note, or a warning if the column has probably changed its meaning. Many columns
    /// are mostly missing in training too.
    pub fn print_message(&self, row_count: u64) {
        let level = self.unseen_level.as_deref().filter(|level| !level.is_empty());
        let example = level.map(|level| format!(" (such as {})", quote_bytes(level)));
        let range = self.range.map(|[min, max]| format!(" ({min} to {max})"));
        let parts = [
            (self.unseen, "a level that training never saw", example),
            (self.missing, "a missing value", None),
            (self.out_of_range, "a number far outside the training range", range),
        ];
        let parts = parts.into_iter().filter(|part| part.0 > 0).map(|(count, kind, detail)| {
            format!("{kind}{} in {count} of {row_count} rows", detail.unwrap_or_default())
        });
        let message = format!("column {:?} has {}", self.column, parts.format("; "));
        if 2 * (self.unseen + self.out_of_range) > row_count || self.missing == row_count {
            console::print_warning(message)
        } else {
            console::print_info(message)
        }
    }
}
