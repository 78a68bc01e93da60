//! How a row's features become one-byte bins.

use serde::{Deserialize, Serialize};

use crate::data::Role;
use crate::data::id_map::IdMap;
use crate::io::Rows;

/// A missing number, or a level that the column does not list.
pub const MISSING_BIN: u8 = 0;
/// The number of other bins.
pub const MAX_BINS: usize = 255;

pub type GetRole<'a> = &'a (dyn Fn(u64) -> Role + Sync);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Column {
    /// A value's bin is 1 + the number of `edges` below it.
    Number { id: u64, missing: Option<u64>, edges: Vec<f64> },
    /// Feature `levels[i]` has bin i + 1. A category of many levels takes several columns.
    Category { levels: Vec<u64> },
}

impl Column {
    /// Including [`MISSING_BIN`].
    pub fn get_bin_count(&self) -> usize {
        match self {
            Self::Number { edges, .. } => edges.len() + 2,
            Self::Category { levels } => levels.len() + 1,
        }
    }

    /// The bin of a row that has none of the column's features.
    pub fn get_absent_bin(&self) -> u8 {
        match self {
            Self::Number { edges, .. } => find_bin(edges, 0.0),
            Self::Category { .. } => MISSING_BIN,
        }
    }
}

#[inline(always)]
fn find_bin(edges: &[f64], value: f64) -> u8 {
    if value.is_nan() { MISSING_BIN } else { 1 + edges.partition_point(|edge| *edge < value) as u8 }
}

#[derive(Clone, Copy, Default)]
enum Encoding {
    #[default]
    Unused,
    Number(u32),
    Fixed(u32, u8),
}

/// Maps features to their columns and bins.
pub struct BinEncoder<'a> {
    encodings: IdMap<Encoding>,
    /// For each column: its edges, and the feature that marks it as missing.
    numeric_columns: Vec<(&'a [f64], Option<u64>)>,
}

impl<'a> BinEncoder<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        let (mut encodings, mut numeric_columns) = (Vec::new(), Vec::new());
        for (index, column) in (0..).zip(columns) {
            match column {
                Column::Number { id, missing, edges } => {
                    encodings.push((*id, Encoding::Number(index)));
                    encodings.extend(missing.map(|id| (id, Encoding::Fixed(index, MISSING_BIN))));
                    numeric_columns.push((&edges[..], *missing));
                }
                Column::Category { levels } => {
                    let bins = (1..=u8::MAX).map(|bin| Encoding::Fixed(index, bin));
                    encodings.extend(levels.iter().copied().zip(bins));
                    numeric_columns.push((&[], None));
                }
            }
        }
        Self { encodings: encodings.into_iter().collect(), numeric_columns }
    }

    /// Calls `set_bin` with the column and bin of each of the row's features that is in use.
    #[inline(always)]
    pub fn encode_row(&self, rows: &Rows, row: usize, mut set_bin: impl FnMut(usize, u8)) {
        let ids = &rows.ids[rows.get_range(row)];
        for (id, value) in rows.iter_features(row) {
            match self.encodings.get(id) {
                Encoding::Number(column) => {
                    let (edges, missing) = self.numeric_columns[column as usize];
                    if missing.is_none_or(|indicator| ids.binary_search(&indicator).is_err()) {
                        set_bin(column as usize, find_bin(edges, value));
                    }
                }
                Encoding::Fixed(column, bin) if value != 0.0 => set_bin(column as usize, bin),
                _ => {}
            }
        }
    }
}
