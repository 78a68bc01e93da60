//! What [`super::Engine`] needs from a backend that runs streaming jobs.

use std::fs;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result};

use super::work_dir::{DirectoryLock, WorkDir, generate_unique_name};
use super::{InputFile, JobSpec};
use crate::io::Source;
use crate::io::stream::open_concatenated;
use crate::mapreduce::manifest::MANIFEST_SUFFIX;
use crate::os::output::Output;

const RETAINED_OUTPUTS: &str = "outputs";

/// Writes a job's concatenated part files as one file.
pub type MergeParts<'a> = &'a dyn Fn(Box<dyn BufRead + Send>, &mut Output) -> Result<()>;

pub struct ClusterOutput {
    /// A directory of part files that the engine created, and removes when the run is over.
    pub output: String,
    /// What the reducers received, after combining. It is 0 if Hadoop printed no counters.
    pub shuffled_bytes: u64,
}

/// The provided methods suit an engine whose job outputs are directories in [`WorkDir::get_path`].
pub trait Cluster: Sync {
    fn get_work_dir(&self) -> &WorkDir;

    /// The number of map tasks to aim for.
    fn get_shard_count(&self) -> usize;

    /// The files behind users' paths, in input order.
    fn list_files(&self, paths: &[String]) -> Result<Vec<InputFile>>;

    fn submit(&self, job: &JobSpec) -> Result<ClusterOutput>;

    /// The part files of a job's output, or one input file, as one stream.
    fn open_file(&self, path: &str) -> Result<Box<dyn BufRead + Send>>;

    /// The side files of a job's output whose names start with `prefix`, as one stream.
    fn open_hidden_files(&self, output: &str, prefix: &str) -> Result<Box<dyn BufRead + Send>> {
        open_local_files(output, prefix)
    }

    /// Lets an engine that removes outputs in batches wait until they are large.
    fn record_output_size(&self, _output: &str, _bytes: u64) {}

    /// Frees a job's output early.
    fn remove_output(&self, output: &str) -> Result<()>;

    /// Makes a local file an input for jobs, and returns its URI. The file must stay as it is.
    fn upload_file(&self, file: &Path) -> Result<String> {
        Ok(format!("file:{}", std::path::absolute(file)?.display()))
    }

    /// Whether only Hadoop can decode the file.
    fn must_stream(&self, _uri: &str) -> bool {
        false
    }

    /// Stores manifests for files of `listed_bytes` in all, and returns the URI of their directory.
    fn store_manifests(&self, manifests: &[Vec<u8>], _listed_bytes: u64) -> Result<String> {
        let directory = self.get_work_dir().get_path().join(generate_unique_name());
        write_manifests(&directory, manifests).map(|()| directory.display().to_string())
    }

    /// Moves a job's output to where it lasts as long as `owner` does, and returns its new path.
    fn retain_output(&self, output: &str, owner: &DirectoryLock) -> Result<String> {
        let directory = owner.get_path().join(RETAINED_OUTPUTS);
        let target = directory.join(generate_unique_name());
        let moved = fs::create_dir_all(&directory).and_then(|()| fs::rename(output, &target));
        moved.with_context(|| format!("cannot write {}", target.display()))?;
        Ok(target.display().to_string())
    }

    /// Frees all that was retained for `owner`.
    fn remove_retained_outputs(&self, owner: &DirectoryLock) -> Result<()> {
        let directory = owner.get_path().join(RETAINED_OUTPUTS);
        Ok(if directory.exists() { fs::remove_dir_all(directory) } else { Ok(()) }?)
    }

    /// Fails now, before the work is done, if [`Self::export_output`] would refuse `destination`.
    fn check_destination(&self, _destination: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Hands a job's output to the user: at `destination`, or else on standard output.
    fn export_output(
        &self,
        output: &str,
        destination: Option<&str>,
        merge: MergeParts,
    ) -> Result<()> {
        let mut file = Output::create_or_stdout(destination.map(AsRef::as_ref))?;
        merge(self.open_file(output)?, &mut file)?;
        file.commit()
    }
}

pub(super) fn write_manifests(directory: &Path, manifests: &[Vec<u8>]) -> Result<()> {
    let write =
        |(index, bytes)| fs::write(directory.join(format!("{index:07}{MANIFEST_SUFFIX}")), bytes);
    let written =
        fs::create_dir(directory).and_then(|()| manifests.iter().enumerate().try_for_each(write));
    written.with_context(|| format!("cannot write {}", directory.display()))
}

pub(super) fn open_local_files(directory: &str, prefix: &str) -> Result<Box<dyn BufRead + Send>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| format!("cannot read {directory}"))? {
        let entry = entry?;
        paths.extend(entry.file_name().to_string_lossy().starts_with(prefix).then(|| entry.path()));
    }
    paths.sort();
    Ok(open_concatenated(paths.into_iter().map(Source::File).collect()))
}
