//! MapReduce jobs for one machine and for Hadoop Streaming. The command line is the public
//! interface; `docs/architecture.md` explains these modules and the order in which they import.

pub mod cli;
pub mod count;
pub mod ctr;
pub mod data;
pub mod encoding;
pub mod engine;
pub mod features;
pub mod inference;
pub mod io;
pub mod linalg;
pub mod loss;
pub mod mapreduce;
pub mod matrix;
pub mod metrics;
pub mod model;
pub mod os;
pub mod preprocessing;
pub mod rank;
pub mod report;
pub mod scoring;
pub mod solver;
pub mod sort;
pub mod text;
pub mod training;
pub mod trees;
