//! Rows in memory. A [`BlockLoader`] packs parsed rows into [`Block`]s, indexed by a [`FeatureSpace`].

pub mod block;
pub mod block_codec;
pub mod duplicates;
pub mod examples;
mod feature_counts;
pub mod feature_space;
pub mod gram;
pub mod id_map;
pub mod key_table;
pub mod labels;
mod layout;
pub mod loader;
pub mod loader_pool;
pub mod packed_block;
pub mod quantiles;
pub mod rare_entries;
pub mod reservoir;
pub mod role;
pub mod sampling;
pub mod sparse;
pub mod statistics;
mod values;

pub use block::Block;
pub use examples::Examples;
pub use feature_space::FeatureSpace;
pub use labels::Labels;
pub use layout::reindex_block;
pub use loader::BlockLoader;
pub use role::Role;
pub use statistics::DataStatistics;
