//! What a job is, whichever engine runs it. `docs/architecture.md` has a worked example.

mod aggregate;
mod context;
pub mod framed;
mod heartbeat;
mod job;
pub mod manifest;
mod map_task;
mod output;
mod part_files;
mod record_format;
mod registry;
mod shuffle;
pub mod streaming;
mod task_files;
pub mod totals;
pub mod uri;

pub use aggregate::{Accumulator, Aggregate, AggregateJob, Transfer, accumulate};
pub use context::TaskContext;
pub use job::{Job, JobConfig, OutputFormat};
pub use map_task::{MapOutput, MapTask};
pub use output::{Emit, Output, RecordBuffer, Records};
pub use part_files::merge_part_files;
pub use record_format::{BinaryRecords, RecordFormat, TextRecords};
pub use registry::{JOB_FILE, JobFile, Registration, register_aggregate, register_job};
pub use shuffle::{
    KEY_PREFIX_BYTES, Partitioner, Shuffle, ShuffleSorter, find_key_prefixes, hash_like_java,
};
pub use task_files::write_hidden_file;
