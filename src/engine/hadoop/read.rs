//! Reading input files and job outputs in the driver.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::Result;

use super::{Hadoop, SequenceFiles};
use crate::engine::Cluster;
use crate::engine::cluster::open_local_files;
use crate::io::Input;
use crate::io::codec::decompress;
use crate::io::stream::open_concatenated;
use crate::mapreduce::uri::{escape_glob, to_local_path};

const BUFFER_BYTES: usize = 1 << 16;

type Reader = Box<dyn BufRead + Send>;

impl Hadoop {
    /// `fs -text` takes text that starts with `SEQ` or `Obj` for a SequenceFile or Avro, so it is
    /// used only on files that only Hadoop can decode.
    pub(super) fn open_uri(&self, uri: &str) -> Result<Reader> {
        if let Some(path) = to_local_path(uri).filter(|_| !self.must_stream(uri)) {
            return Ok(open_concatenated(Input::resolve(&[path])?.sources));
        }
        if !self.lock_cache().file_bytes.contains_key(uri) {
            return self.open_parts(uri);
        }
        if !self.must_stream(uri) {
            let (_, bytes) = decompress(uri, self.open_pattern("-cat", &escape_glob(uri))?)?;
            return Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, bytes)));
        }
        let text = self.open_pattern("-text", &escape_glob(uri))?;
        Ok(match self.options.sequence_files {
            Some(SequenceFiles::Values) => {
                Box::new(BufReader::new(ValueReader { text, is_in_key: true }))
            }
            _ => text,
        })
    }

    /// Parts are compressed only if the user, or a final property of the site, asks for it.
    fn open_parts(&self, output: &str) -> Result<Reader> {
        let open = |action, names| -> Result<Reader> {
            let mut reader =
                self.open_pattern(action, &format!("{}/{names}", escape_glob(output)))?;
            reader.fill_buf()?;
            Ok(reader)
        };
        open("-cat", "part-{?????,??????,???????,*-*[0-9],*.parquet}")
            .or_else(|error| open("-text", "part-*.*").map_err(|_| error))
    }

    fn open_pattern(&self, action: &str, pattern: &str) -> Result<Reader> {
        let files = self.client.read_files(action, pattern)?;
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, files)))
    }

    pub(super) fn open_by_prefix(&self, output: &str, prefix: &str) -> Result<Reader> {
        if let Some(directory) = to_local_path(output) {
            return open_local_files(directory, prefix);
        }
        // A glob must match some file, and `_SUCCESS` is empty.
        self.open_pattern("-cat", &format!("{}/{{_SUCCESS,{prefix}*}}", escape_glob(output)))
    }
}

/// Turns lines of `key TAB value` into their values.
struct ValueReader<R> {
    text: R,
    is_in_key: bool,
}

impl<R: BufRead> Read for ValueReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_in_key {
            self.text.skip_until(b'\t')?;
        }
        let available = self.text.fill_buf()?;
        let line = memchr::memchr(b'\n', available).map_or(available, |end| &available[..=end]);
        let length = line.len().min(buffer.len());
        buffer[..length].copy_from_slice(&line[..length]);
        self.text.consume(length);
        self.is_in_key = buffer[..length].ends_with(b"\n");
        Ok(length)
    }
}
