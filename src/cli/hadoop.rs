//! The options of `--engine hadoop`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::choices::create_enum_parser;
use crate::engine::hadoop::{HadoopOptions, SequenceFiles};

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct HadoopArgs {
    /// A property for every Hadoop command and job; may be repeated
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = parse_property)]
    properties: Vec<(String, String)>,
    /// Hadoop's streaming jar [default: found beside the `hadoop` command]
    #[arg(long, value_name = "FILE", env = "HADOOP_STREAMING_JAR", hide_env_values = true)]
    streaming_jar: Option<PathBuf>,
    /// The driver executable that tasks run, if the nodes cannot run this one
    #[arg(long, value_name = "FILE")]
    task_driver: Option<PathBuf>,
    /// Where on Hadoop to keep intermediate results [default: your home directory there]
    #[arg(long, value_name = "DIR")]
    hadoop_dir: Option<String>,
    /// The input on Hadoop is SequenceFiles, whose records are read as text
    #[arg(long, value_parser = create_enum_parser::<SequenceFiles>(), value_name = "PART", num_args = 0..=1, require_equals = true, default_missing_value = "values")]
    sequence_files: Option<SequenceFiles>,
}

fn parse_property(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

impl HadoopArgs {
    pub fn to_options(&self, shards: Option<usize>, task_memory: Option<usize>) -> HadoopOptions {
        HadoopOptions {
            properties: self.properties.clone(),
            streaming_jar: self.streaming_jar.clone(),
            task_driver: self.task_driver.clone(),
            base_directory: self.hadoop_dir.clone(),
            sequence_files: self.sequence_files,
            shards,
            task_memory,
        }
    }

    pub fn ensure_unused(&self) -> Result<()> {
        ensure!(
            self.properties.is_empty()
                && self.hadoop_dir.is_none()
                && self.task_driver.is_none()
                && self.sequence_files.is_none(),
            "-D, --hadoop-dir, --task-driver and --sequence-files need --engine hadoop"
        );
        Ok(())
    }
}
