//! One phase of a job as a streaming program, from standard input to standard output.

use std::env;
use std::io::{BufRead, BufReader, Write, stdin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::heartbeat::start_heartbeat;
use super::manifest::{MANIFEST_SUFFIX, open_manifest};
use super::task_files::{write_hidden_file, write_side_file};
use super::totals;
use super::{
    Emit, Job, MapOutput, MapTask, Output, OutputFormat, Partitioner, RecordFormat, Records,
    Shuffle, ShuffleSorter, TaskContext,
};
use crate::encoding::quote_bytes;
use crate::io::bad_rows::{self, BadRows};
use crate::io::columnar::PARQUET_SUFFIX;
use crate::io::{Input, Source};
use crate::os::console;
use crate::os::memory::Budget;

const STANDARD_INPUT: &str = "standard input";

/// A job property, which Hadoop gives under its new name, its old one or both.
fn get_property(names: [&str; 2]) -> Option<String> {
    names.into_iter().find_map(|name| env::var(name).ok())
}

fn parse_property<T: std::str::FromStr>(names: [&str; 2]) -> Option<T> {
    get_property(names)?.parse().ok()
}

/// Whether Hadoop or its emulator started this process, and so reads its reports.
fn is_supervised() -> bool {
    get_property(["mapreduce_task_partition", "mapred_task_partition"]).is_some()
}

/// Standard input, named after the split that it carries if that is known.
pub fn get_input_source() -> Source {
    let start = parse_property(["mapreduce_map_input_start", "map_input_start"]).unwrap_or(0);
    let file = get_property(["mapreduce_map_input_file", "map_input_file"]);
    file.map_or(Source::Stdin, |file| Source::Split { file, start })
}

/// Such as `hdfs://host:8020`. It is empty outside Hadoop.
pub fn get_default_file_system() -> String {
    get_property(["fs_defaultFS", "fs_default_name"]).unwrap_or_default()
}

/// This process as one task.
pub struct StreamingTask {
    pub context: TaskContext,
    pub input: Input,
    pub(super) broadcast: Bytes,
    output: crate::os::output::Output,
}

impl StreamingTask {
    pub fn start(memory_bytes: usize) -> Result<Self> {
        // A task is given one core, and its standard error is Hadoop's channel for reports.
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
        console::set_quiet(true);
        if is_supervised() {
            let timeout = parse_property(["mapreduce_task_timeout", "mapred_task_timeout"]);
            start_heartbeat(
                timeout.filter(|ms| *ms > 0).map_or(Duration::MAX, Duration::from_millis),
            );
        }
        let limit = env::var(bad_rows::LIMIT_VARIABLE).unwrap_or("0".into());
        let limit = limit.parse().with_context(|| {
            format!("{} must be a number of rows, not {limit:?}", bad_rows::LIMIT_VARIABLE)
        })?;
        let reducer_count = parse_property(["mapreduce_job_reduces", "mapred_reduce_tasks"]);
        let budget = Budget { bytes: memory_bytes, spill_directory: env::temp_dir() };
        Ok(Self {
            context: TaskContext::new(budget, reducer_count.unwrap_or(1).max(1)),
            input: Input::new(vec![get_input_source()], Arc::new(BadRows::new(limit))),
            broadcast: Bytes::new(),
            output: crate::os::output::Output::stdout(),
        })
    }

    /// `input_uris` are the job's input files, which only [`Shuffle::InputOrder`] needs.
    pub fn run_mapper<J: Job>(mut self, job: &J, input_uris: &[String]) -> Result<()> {
        let (config, mut _downloads) = (job.configure(1), None);
        if self.input.sources[0].get_name().ends_with(MANIFEST_SUFFIX) {
            (self.input.sources, _downloads) = open_manifest(open_stdin())?;
        }
        let format = match config.shuffle {
            Shuffle::Sort { .. } => OutputFormat::Records,
            _ => config.output_format,
        };
        let map = |writer: &mut (dyn Write + Send)| {
            let mut write = |bytes: &[u8]| Ok(writer.write_all(bytes)?);
            let output = Output::Bytes(format.get_encoder::<J::Format>(), &mut write);
            job.map(&MapTask {
                context: &self.context,
                input: &self.input,
                input_format: job.get_input_format(),
                broadcast: &self.broadcast,
                output: MapOutput::Unordered(Mutex::new(output)),
            })
        };
        match config.shuffle {
            Shuffle::InputOrder => {
                write_part(&name_part(&self.input.sources[0], input_uris)?, format, map)
            }
            _ => map(&mut self.output),
        }?;
        self.finish()
    }

    pub fn run_reducer<J: Job>(self, job: &J) -> Result<()> {
        self.reduce_records(job, |visit| {
            J::Format::read_records(open_stdin(), STANDARD_INPUT, visit)
        })
    }

    /// As [`Self::run_reducer`], but in a shell pipe the records are sorted again, because `sort`
    /// in most locales interleaves keys that differ in case, spaces or punctuation.
    pub fn run_sorting_reducer<J: Job>(mut self, job: &J) -> Result<()> {
        if is_supervised() {
            return self.run_reducer(job);
        }
        self.context.budget.bytes /= 2;
        let shuffle = ShuffleSorter::new(Partitioner::All, &self.context.budget);
        shuffle
            .write_records(|emit| J::Format::read_records(open_stdin(), STANDARD_INPUT, emit))?;
        self.reduce_records(job, |visit| {
            shuffle.read_partition(0, &mut |key, value| {
                visit(key, value)
                    .with_context(|| format!("{STANDARD_INPUT}, at the key {}", quote_bytes(key)))
            })
        })
    }

    fn reduce_records<J: Job>(
        mut self,
        job: &J,
        read: impl FnOnce(Emit) -> Result<()>,
    ) -> Result<()> {
        let encode = job.configure(1).output_format.get_encoder::<J::Format>();
        let mut write = |bytes: &[u8]| Ok(self.output.write_all(bytes)?);
        Output::Bytes(encode, &mut write)
            .write_records(|emit| job.reduce(&self.context, Records::new(read), emit))?;
        self.finish()
    }

    /// The mapper of a job whose input is already records.
    pub fn copy_input(mut self) -> Result<()> {
        std::io::copy(&mut stdin(), &mut self.output)?;
        self.finish()
    }

    fn finish(self) -> Result<()> {
        self.output.commit()?;
        self.context.add_total(bad_rows::TOTAL_NAME, self.input.bad_rows.get_count());
        self.context.add_counter("rows", self.input.row_count.into_inner());
        self.input.bad_rows.summarize().into_iter().for_each(console::print_warning);
        for (name, amount) in self.context.take_counters().iter().filter(|_| is_supervised()) {
            console::print_message(format_args!("reporter:counter:shardfit,{name},{amount}"));
        }
        let text = self.context.into_totals().to_text();
        if text.is_empty() || env::var_os(totals::VARIABLE).is_none() {
            return Ok(());
        }
        write_hidden_file(totals::FILE_PREFIX, |file| Ok(file.write_all(text.as_bytes())?))
    }
}

fn open_stdin() -> impl BufRead {
    BufReader::with_capacity(1 << 16, stdin())
}

/// Text is gzip if the job's output is to be compressed, whichever codec the job names.
fn write_part(
    name: &str,
    format: OutputFormat,
    produce: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let compress = ["mapreduce_output_fileoutputformat_compress", "mapred_output_compress"];
    if format == OutputFormat::Parquet {
        return write_side_file(&format!("{name}{PARQUET_SUFFIX}"), produce);
    } else if parse_property(compress) != Some(true) {
        return write_side_file(name, produce);
    }
    write_side_file(&format!("{name}.gz"), |file| {
        let mut encoder = GzEncoder::new(file, Compression::default());
        produce(&mut encoder).and_then(|()| Ok(encoder.try_finish()?))
    })
}

/// Hadoop numbers its own parts by descending size of the split. These names sort in input order.
fn name_part(source: &Source, input_uris: &[String]) -> Result<String> {
    let (file, start) = source.get_split().context("the task has no split")?;
    let index = input_uris.iter().position(|uri| uri == file);
    let index = index.with_context(|| format!("{file} is not an input of this job"))?;
    Ok(format!("part-{index:07}-{start:015}"))
}
