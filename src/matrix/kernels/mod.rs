//! Sparse and dense matrices in memory. One may be a whole operand, or one block of it in a task.

mod dense;
mod entry;
mod matrix;
mod product;
mod sparse;

pub use dense::Dense;
pub use entry::{Entry, Shape};
pub use matrix::{CELLS_PER_ENTRY, Matrix, Sum};
pub use product::multiply;
pub use sparse::Sparse;
