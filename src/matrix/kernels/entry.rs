//! Entries, and the shapes that contain them.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// Indices count from 0. Records and spill files hold these bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub column: u32,
    pub row: u32,
    pub value: f64,
}

impl Entry {
    pub fn new(row: usize, column: usize, value: f64) -> Self {
        Self { row: row as u32, column: column as u32, value }
    }

    pub fn transpose(self) -> Self {
        Self { row: self.column, column: self.row, ..self }
    }

    /// Orders entries by row and then column.
    #[inline(always)]
    pub fn get_sort_key(&self) -> u64 {
        u64::from(self.row) << 32 | u64::from(self.column)
    }

    pub fn get_position(self) -> (usize, usize) {
        (self.row as usize, self.column as usize)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    /// The smallest shape that contains `entries`.
    pub fn from_entries(entries: &[Entry]) -> Self {
        let widen = |(rows, columns): (u32, u32), entry: &Entry| {
            (rows.max(entry.row + 1), columns.max(entry.column + 1))
        };
        let (rows, columns) = entries.iter().fold((0, 0), widen);
        Self { rows: rows as usize, columns: columns as usize }
    }

    pub fn union(self, other: Self) -> Self {
        Self { rows: self.rows.max(other.rows), columns: self.columns.max(other.columns) }
    }

    pub fn transpose(self) -> Self {
        Self { rows: self.columns, columns: self.rows }
    }

    pub fn count_cells(self) -> usize {
        self.rows * self.columns
    }

    pub fn get_dense_bytes(self) -> usize {
        self.count_cells().saturating_mul(size_of::<f64>())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} × {}", self.rows, self.columns)
    }
}
