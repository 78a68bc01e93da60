//! The statistics from which a column's type is inferred. Their size is bounded, and they do not
//! depend on the order of the rows.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::distinct_sample::DistinctSample;
use super::moments::Moments;
use crate::io::cells;

/// A mostly numeric column may have this many distinct words, however few its distinct numbers.
const MAX_OUTLIER_WORDS: u64 = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TypeStatistics {
    pub number_count: u64,
    /// Without the squares.
    pub moments: Moments,
    /// Their bits.
    pub numbers: DistinctSample,
    /// Whether some number is not an integer.
    pub has_fractions: bool,
    /// The rows whose value is neither a number nor missing.
    pub text_count: u64,
    /// Their hashes.
    pub texts: DistinctSample,
    /// Those of `texts` that are numbers with a unit or a separator, such as `12 kg`.
    formatted_numbers: DistinctSample,
    /// Each spelling of a missing value, with its row count.
    markers: Vec<(String, u64)>,
    /// Whether the pass stopped collecting levels, because the column appeared to be numeric.
    pub has_dropped_levels: bool,
}

/// The higher the rank, the more likely that the marker is a real value.
fn rank_marker(marker: &str) -> u8 {
    match marker {
        "" | "\\N" => 0,
        _ if cells::is_ambiguous_marker(marker.as_bytes()) => 2,
        _ => 1,
    }
}

impl TypeStatistics {
    #[inline(always)]
    pub fn push_number(&mut self, x: f64, weight: f64) {
        self.number_count += 1;
        self.moments.push_without_square(x, weight);
        self.sample_number(x);
    }

    /// As [`Self::push_number`] for unweighted `numbers` whose `moments` are known. Sampling ends at
    /// the first fraction, since without text such a column is a quantity whatever its sample.
    pub fn push_numbers(&mut self, numbers: impl Iterator<Item = f64>, moments: Moments) {
        self.number_count += moments.weight as u64;
        self.moments.merge(moments);
        // A column of counts repeats a few values, which this direct-mapped cache finds first.
        let mut recent = [f64::NAN.to_bits(); 256];
        for x in numbers {
            let index = x.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
            if recent[index as usize] != x.to_bits() {
                recent[index as usize] = x.to_bits();
                if self.has_fractions {
                    break;
                }
                self.sample_number(x);
            }
        }
    }

    #[inline(always)]
    fn sample_number(&mut self, x: f64) {
        // `fract` would be a call. Floats from 2^52 on are integers.
        self.has_fractions |= x.abs() < 4.5e15 && x != x as i64 as f64;
        self.numbers.insert((x + 0.0).to_bits());
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: &[u8], hash: u64) {
        self.text_count += 1;
        if self.texts.insert(hash) && cells::diagnose_formatted_number(text).is_some() {
            self.formatted_numbers.insert(hash);
        }
    }

    pub fn push_missing(&mut self, marker: &[u8], row_count: u64) {
        match self.markers.iter_mut().find(|(known, _)| known.as_bytes() == marker) {
            Some((_, count)) => *count += row_count,
            None => self.markers.push((String::from_utf8_lossy(marker).into(), row_count)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.number_count += other.number_count;
        self.moments.merge(other.moments);
        self.numbers.merge(&other.numbers);
        self.has_fractions |= other.has_fractions;
        self.text_count += other.text_count;
        self.texts.merge(&other.texts);
        self.formatted_numbers.merge(&other.formatted_numbers);
        for (marker, row_count) in &other.markers {
            self.push_missing(marker.as_bytes(), *row_count);
        }
        self.has_dropped_levels |= other.has_dropped_levels;
    }

    pub fn is_blank(&self) -> bool {
        self.number_count + self.text_count == 0
    }

    /// Whether every row has the same number.
    pub fn is_constant(&self) -> bool {
        self.text_count == 0 && self.markers.is_empty() && self.moments.min == self.moments.max
    }

    /// A sample of the distinct numbers.
    pub fn iter_numbers(&self) -> impl Iterator<Item = f64> + Clone {
        self.numbers.iter_keys().map(f64::from_bits)
    }

    /// Formatted numbers count as numbers, and so does a tie, since a word then gives an error and
    /// not a wrong model.
    pub fn is_mostly_numbers(&self) -> bool {
        let formatted = self.texts.estimate_count_where(|key| self.formatted_numbers.contains(key));
        let word_count = self.texts.estimate_count() - formatted;
        word_count <= self.numbers.estimate_count() + formatted
            || (word_count <= MAX_OUTLIER_WORDS && self.text_count < self.number_count)
    }

    /// The markers that are levels, because the column has a less ambiguous one for missing values.
    pub fn list_literal_markers(&self) -> Vec<String> {
        let markers = self.markers.iter().map(|(marker, _)| marker);
        let min_rank = markers.clone().map(|marker| rank_marker(marker)).min();
        let literal = markers.filter(|marker| Some(rank_marker(marker)) > min_rank);
        BTreeSet::from_iter(literal).into_iter().cloned().collect()
    }

    /// The level of each marker, with its row count. That of a missing value is empty.
    pub fn list_marker_levels(&self) -> Vec<(&str, u64)> {
        let literal = self.list_literal_markers();
        let levels = self.markers.iter().map(|(marker, row_count)| {
            (if literal.contains(marker) { marker.as_str() } else { "" }, *row_count)
        });
        levels.collect()
    }
}
