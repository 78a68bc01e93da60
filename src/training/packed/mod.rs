//! The jobs of `driver train` on a cluster. The first parses the input, shuffles its rows and packs
//! them into shards. Each later one evaluates the solver's requests on those.

mod broadcast;
mod pack;
mod round;
mod shard_file;
mod sum_block;

pub use pack::PackJob;
pub use round::ShardRound;
