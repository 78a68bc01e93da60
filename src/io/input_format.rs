//! How an input is divided into chunks and splits.

use anyhow::Result;

use super::{ChunkReader, Source};

/// The provided methods suit text in which each line is a record.
pub trait InputFormat: Sync {
    /// A reader whose chunks can be parsed independently.
    fn open(&self, source: &Source) -> Result<ChunkReader> {
        ChunkReader::open(source)
    }

    /// Whether a map task can start at any line of a file.
    fn is_splittable(&self) -> bool {
        true
    }

    /// Whether `--skip-bad-rows` applies, so that the driver must collect the tasks' counts.
    fn may_have_bad_rows(&self) -> bool {
        true
    }

    /// Whether Streaming may feed the lines of this file to mappers. In an input of few files, the
    /// driver has examined each.
    fn can_stream(&self, _name: &str, _is_among_few: bool) -> bool {
        true
    }
}

pub struct TextLines;

impl InputFormat for TextLines {}
