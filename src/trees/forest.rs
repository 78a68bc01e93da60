//! Fitted trees, as they are stored and scored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::column::{BinEncoder, Column, MAX_BINS};
use super::tree::{BinSet, RowPartition, Split, Tree};
use crate::io::Rows;

/// Rows are routed through a tree in batches of this size.
const BATCH_ROWS: usize = 2048;

/// The margin is `base`, plus one leaf of each tree, plus the row's offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "RawForest")]
pub struct Forest {
    base: f64,
    columns: Vec<Column>,
    trees: Vec<Tree>,
}

#[derive(Deserialize)]
struct RawForest {
    base: f64,
    columns: Vec<Column>,
    trees: Vec<Tree>,
}

impl TryFrom<RawForest> for Forest {
    type Error = String;

    fn try_from(RawForest { base, columns, trees }: RawForest) -> Result<Self, Self::Error> {
        for (index, Tree { splits, leaves }) in trees.iter().enumerate() {
            let is_valid = |(max_leaf, split): (usize, &Split)| {
                split.leaf <= max_leaf && split.column < columns.len()
            };
            if leaves.len() != splits.len() + 1 || !splits.iter().enumerate().all(is_valid) {
                return Err(format!("tree {index} refers to a leaf or column that does not exist"));
            }
        }
        match columns.iter().position(|column| column.get_bin_count() > MAX_BINS + 1) {
            Some(index) => Err(format!("tree column {index} has more than {MAX_BINS} bins")),
            None => Ok(Self { base, columns, trees }),
        }
    }
}

/// The gain importance of one column.
pub struct Importance<'a> {
    pub column: &'a Column,
    /// The column's fraction of the total gain of all splits.
    pub gain_fraction: f64,
    pub split_count: usize,
}

impl Forest {
    /// Keeps only the columns that the trees use.
    pub(super) fn new(base: f64, columns: &[Column], mut trees: Vec<Tree>) -> Self {
        let (mut new_indices, mut used) = (BTreeMap::new(), Vec::new());
        for split in trees.iter_mut().flat_map(|tree| &mut tree.splits) {
            split.column = *new_indices.entry(split.column).or_insert_with(|| {
                used.push(columns[split.column].clone());
                used.len() - 1
            });
        }
        Self { base, columns: used, trees }
    }

    pub fn get_tree_count(&self) -> usize {
        self.trees.len()
    }

    /// Whether no feature has any effect.
    pub fn is_constant(&self) -> bool {
        self.columns.is_empty()
    }

    /// A function that writes each row's margin, offset included, to its second argument.
    pub fn create_scorer(&self) -> impl Fn(&Rows, &mut Vec<f64>) + Sync {
        let encoder = BinEncoder::new(&self.columns);
        let absent_bins: Vec<u8> = self.columns.iter().map(Column::get_absent_bin).collect();
        let build_sets =
            |tree: &Tree| tree.splits.iter().map(|split| BinSet::new(&split.condition)).collect();
        let sets: Vec<Vec<BinSet>> = self.trees.iter().map(build_sets).collect();
        move |rows, margins| {
            margins.clear();
            margins.extend(rows.offsets.iter().map(|offset| offset + self.base));
            let (mut partition, mut bins) = (RowPartition::default(), Vec::new());
            for (batch, margins) in margins.chunks_mut(BATCH_ROWS).enumerate() {
                let row_count = margins.len();
                bins.clear();
                absent_bins.iter().for_each(|bin| bins.resize(bins.len() + row_count, *bin));
                for row in 0..row_count {
                    let set_bin = |column: usize, bin: u8| bins[column * row_count + row] = bin;
                    encoder.encode_row(rows, batch * BATCH_ROWS + row, set_bin);
                }
                for (tree, sets) in self.trees.iter().zip(&sets) {
                    partition.reset(0..row_count as u32);
                    for (split, set) in tree.splits.iter().zip(sets) {
                        let column_bins = &bins[split.column * row_count..][..row_count];
                        partition.split_leaf(split.leaf, set, column_bins);
                    }
                    partition.add_leaf_values(&tree.leaves, 0, margins);
                }
            }
        }
    }

    /// The most important column first.
    pub fn compute_importances(&self) -> Vec<Importance<'_>> {
        let create = |column| Importance { column, gain_fraction: 0.0, split_count: 0 };
        let mut importances = Vec::from_iter(self.columns.iter().map(create));
        let splits = || self.trees.iter().flat_map(|tree| &tree.splits);
        let total: f64 = splits().map(|split| f64::from(split.gain)).sum();
        for split in splits() {
            importances[split.column].gain_fraction +=
                f64::from(split.gain) / total.max(f64::MIN_POSITIVE);
            importances[split.column].split_count += 1;
        }
        importances.sort_by(|a, b| b.gain_fraction.total_cmp(&a.gain_fraction));
        importances
    }
}
