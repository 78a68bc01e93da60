//! Parsed rows, whatever their format.

use std::ops::Range;

use super::LineError;

/// The rows of one chunk. Within a row, ids are strictly ascending.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    /// NaN where a row has no label.
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
    /// A hash of each row's group, which cross-validation keeps in one fold. Empty without groups.
    pub groups: Vec<u64>,
    /// Each row's line within the chunk, for messages.
    pub lines: Vec<u32>,
    /// Where each row ends in `ids` and `values`.
    pub ends: Vec<u32>,
    pub ids: Vec<u64>,
    pub values: Vec<f64>,
}

/// What a row has besides its features.
#[derive(Clone, Copy, Debug)]
pub struct RowMetadata {
    pub label: f64,
    pub weight: f64,
    pub offset: f64,
    pub line: usize,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn clear(&mut self) {
        for column in [&mut self.labels, &mut self.weights, &mut self.offsets, &mut self.values] {
            column.clear();
        }
        self.groups.clear();
        self.lines.clear();
        self.ends.clear();
        self.ids.clear();
    }

    /// The range of row `row` in `ids` and `values`.
    #[inline]
    pub fn get_range(&self, row: usize) -> Range<usize> {
        row.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)
            ..self.ends[row] as usize
    }

    #[inline]
    pub fn iter_features(&self, row: usize) -> impl Iterator<Item = (u64, f64)> {
        let span = self.get_range(row);
        self.ids[span.clone()].iter().copied().zip(self.values[span].iter().copied())
    }

    /// Adds a feature to the current row. Ids may come in any order, and duplicates are summed.
    #[inline(always)]
    pub fn push_feature(&mut self, id: u64, value: f64) {
        self.ids.push(id);
        self.values.push(value);
    }

    #[inline]
    pub fn end_row(&mut self, metadata: RowMetadata) {
        let start = self.ends.last().map_or(0, |end| *end as usize);
        if !self.ids[start..].is_sorted_by(|a, b| a < b) {
            self.sort_features_from(start);
        }
        self.labels.push(metadata.label);
        self.weights.push(metadata.weight);
        self.offsets.push(metadata.offset);
        self.lines.push(metadata.line as u32);
        self.ends.push(self.ids.len() as u32);
    }

    /// Appends one row of `other`.
    #[inline]
    pub fn copy_row(&mut self, other: &Self, row: usize) {
        self.ids.extend_from_slice(&other.ids[other.get_range(row)]);
        self.values.extend_from_slice(&other.values[other.get_range(row)]);
        self.ends.push(self.ids.len() as u32);
        self.labels.push(other.labels[row]);
        self.weights.push(other.weights[row]);
        self.offsets.push(other.offsets[row]);
        self.groups.extend(other.groups.get(row));
        self.lines.push(other.lines[row]);
    }

    #[inline(never)]
    fn sort_features_from(&mut self, start: usize) {
        let mut features: Vec<_> =
            self.ids.drain(start..).zip(self.values.drain(start..)).collect();
        self.push_unsorted_features(&mut features);
    }

    /// Sorts in the caller's buffer, so that [`Self::end_row`] need not allocate one.
    pub fn push_unsorted_features(&mut self, features: &mut [(u64, f64)]) {
        features.sort_unstable_by_key(|feature| feature.0);
        for duplicates in features.chunk_by(|a, b| a.0 == b.0) {
            self.push_feature(duplicates[0].0, duplicates.iter().map(|feature| feature.1).sum());
        }
    }

    /// Moves the features with these ids into the weights and offsets. An absent one is 0.
    pub fn take_weights_and_offsets(&mut self, weight: Option<u64>, offset: Option<u64>) {
        let (mut retained, mut entry) = (0, 0);
        for row in 0..self.len() {
            self.weights[row] = f64::from(weight.is_none());
            while entry < self.ends[row] as usize {
                let (id, value) = (self.ids[entry], self.values[entry]);
                if Some(id) == weight {
                    self.weights[row] = value;
                } else if Some(id) == offset {
                    self.offsets[row] = value;
                } else {
                    (self.ids[retained], self.values[retained]) = (id, value);
                    retained += 1;
                }
                entry += 1;
            }
            self.ends[row] = retained as u32;
        }
        self.ids.truncate(retained);
        self.values.truncate(retained);
    }

    /// Removes the features of the current row.
    #[cold]
    pub fn discard_current_row(&mut self) {
        let end = self.ends.last().map_or(0, |end| *end as usize);
        self.ids.truncate(end);
        self.values.truncate(end);
    }

    /// Removes the rows for which `is_bad` holds, if `skip` accepts `cause` for each.
    pub fn drop_bad_rows(
        &mut self,
        is_bad: impl Fn(&Self, usize) -> bool,
        cause: &str,
        skip: impl Fn(LineError) -> Result<(), LineError>,
    ) -> Result<(), LineError> {
        if !(0..self.len()).any(|row| is_bad(self, row)) {
            return Ok(());
        }
        let all = std::mem::take(self);
        for row in 0..all.len() {
            if is_bad(&all, row) {
                skip(all.create_error(row, cause))?;
                continue;
            }
            self.copy_row(&all, row);
        }
        Ok(())
    }

    /// Removes the rows of weight 0, so that they affect no count, fold or sample.
    pub fn drop_zero_weights(&mut self) {
        self.drop_bad_rows(|rows, row| rows.weights[row] == 0.0, "", |_| Ok(()))
            .expect("every row may be skipped");
    }

    pub fn create_error(&self, row: usize, cause: impl Into<String>) -> LineError {
        LineError { line: self.lines[row] as usize, cause: cause.into() }
    }
}
