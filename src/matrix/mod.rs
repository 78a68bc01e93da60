//! Sums, products, transposes and inverses, from files to a file.

mod banded_product;
pub mod evaluate;
pub mod expression;
pub mod format;
mod in_memory;
pub mod inverse;
pub mod job;
mod kernels;
pub mod options;
mod planner;
mod spilled;

use crate::mapreduce::{Registration, register_job};

pub const JOBS: &[Registration] = &[register_job::<job::MatrixJob>()];
