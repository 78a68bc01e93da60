//! Parsed rows kept in memory without loss, for learners that read them several times.

use rayon::prelude::*;

use super::sparse::Values;
use crate::io::Rows;
use crate::io::rows::RowMetadata;

enum Ids {
    U32(Vec<u32>),
    U64(Vec<u64>),
}

/// [`Rows`] in about half the space.
pub struct ExampleBatch {
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
    ends: Vec<u32>,
    ids: Ids,
    values: Values,
}

impl ExampleBatch {
    pub fn new(rows: &Rows) -> Self {
        let fits_u32 = rows.ids.iter().fold(0, |bits, id| bits | id) <= u64::from(u32::MAX);
        Self {
            labels: rows.labels.clone(),
            weights: rows.weights.clone(),
            offsets: rows.offsets.clone(),
            ends: rows.ends.clone(),
            ids: if fits_u32 {
                Ids::U32(rows.ids.iter().map(|id| *id as u32).collect())
            } else {
                Ids::U64(rows.ids.clone())
            },
            values: Values::from_floats(&rows.values),
        }
    }

    pub fn get_row_count(&self) -> usize {
        self.ends.len()
    }

    /// Replaces the contents of `rows`.
    pub fn unpack(&self, rows: &mut Rows) {
        rows.clear();
        rows.labels.extend(&self.labels);
        rows.weights.extend(&self.weights);
        rows.offsets.extend(&self.offsets);
        rows.ends.extend(&self.ends);
        rows.lines.resize(self.ends.len(), 0);
        match &self.ids {
            Ids::U32(ids) => rows.ids.extend(ids.iter().map(|id| u64::from(*id))),
            Ids::U64(ids) => rows.ids.extend(ids),
        }
        rows.values.extend((0..rows.ids.len()).map(|entry| self.values.get(entry)));
    }
}

/// Rows whose labels are targets: for a classifier, the fraction of the weight that is positive.
#[derive(Default)]
pub struct Examples {
    /// The unit of parallel work, so each should have a few thousand rows.
    pub batches: Vec<ExampleBatch>,
}

impl Examples {
    pub fn count_rows(&self) -> usize {
        self.batches.iter().map(ExampleBatch::get_row_count).sum()
    }

    /// One of the batches' columns, for all rows.
    pub fn collect_column(&self, get_column: fn(&ExampleBatch) -> &Vec<f64>) -> Vec<f64> {
        self.batches.iter().flat_map(get_column).copied().collect()
    }

    /// Partitions the batches among the threads, and folds each partition into a state. `visit` also
    /// gets the index of the batch's first row. The states are returned in row order.
    pub fn fold_batches<S: Send>(
        &self,
        create_state: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, usize, &Rows) + Sync,
    ) -> Vec<S> {
        let length = self.batches.len().div_ceil(rayon::current_num_threads()).max(1);
        let fold_partition = |(index, batches): (usize, &[ExampleBatch])| {
            let mut first_row: usize =
                self.batches[..index * length].iter().map(ExampleBatch::get_row_count).sum();
            let (mut state, mut rows) = (create_state(), Rows::default());
            for batch in batches {
                batch.unpack(&mut rows);
                visit(&mut state, first_row, &rows);
                first_row += rows.len();
            }
            state
        };
        self.batches.par_chunks(length).enumerate().map(fold_partition).collect()
    }

    /// The rows whose indices satisfy `is_selected`.
    pub fn filter_rows(&self, is_selected: impl Fn(usize) -> bool + Sync) -> Self {
        let states = self.fold_batches(
            <(Vec<ExampleBatch>, Rows)>::default,
            |(batches, output), first, rows| {
                let get_weight = |row| is_selected(first + row).then_some(rows.weights[row]);
                output.clear();
                append_rows(rows, get_weight, |_| true, output);
                batches.push(ExampleBatch::new(output));
            },
        );
        Self { batches: states.into_iter().flat_map(|(batches, _)| batches).collect() }
    }
}

/// Appends to `output` the rows for which `get_weight` returns a weight, and of those the features
/// that satisfy `is_selected`.
pub fn append_rows(
    rows: &Rows,
    mut get_weight: impl FnMut(usize) -> Option<f64>,
    is_selected: impl Fn(u64) -> bool,
    output: &mut Rows,
) {
    for row in 0..rows.len() {
        let Some(weight) = get_weight(row) else { continue };
        for (id, value) in rows.iter_features(row).filter(|(id, _)| is_selected(*id)) {
            output.push_feature(id, value);
        }
        let (label, offset) = (rows.labels[row], rows.offsets[row]);
        output.end_row(RowMetadata { label, weight, offset, line: rows.lines[row] as usize });
    }
}
